// SPDX-License-Identifier: GPL-2.0
/* The CPU's access to a buffer: copying in and out, and reading and writing in place. */
#include <linux/uaccess.h>
#include <fragbuf/copy.h>

#include "../compat/extract.h"
#include "dma.h"

static inline int may_write(const struct fragbuf *buf)
{
	if (unlikely(buf->layout.dir == DMA_FROM_DEVICE))
		return -EINVAL;
	if (unlikely(buf->flags & FRAGBUF_F_WRAPPED))
		return -EPERM;
	return unlikely(fragbuf_busy(buf)) ? -EBUSY : 0;
}

/* Records a write by the CPU. The bytes before @offset are zeroed and synced already. */
static inline void wrote(struct fragbuf *buf, u32 offset, u32 len)
{
	if (!len)
		return;
	buf->zeroed_to = max(buf->zeroed_to, offset + len);
	fragbuf_mark_dirty(buf, offset, len);
}

/*
 * Hardened usercopy aborts a copy that leaves the object that it starts in. A
 * wrapped fragment may join several objects, though only at page boundaries.
 */
static size_t wrapped_to_user(const void *addr, size_t len, struct iov_iter *to)
{
	size_t done = 0;

	while (done < len) {
		size_t part = min_t(size_t, len - done, PAGE_SIZE - offset_in_page(addr + done));
		size_t copied = copy_to_iter(addr + done, part, to);

		done += copied;
		if (copied < part)
			break;
	}
	return done;
}

/* The table already bounds the copy, so only user memory gets hardened usercopy's check. */
static inline size_t copy_from(void *addr, u32 len, struct iov_iter *from)
{
	if (user_backed_iter(from))
		return copy_from_iter(addr, len, from);
	return _copy_from_iter(addr, len, from);
}

static size_t copy_to(const struct fragbuf *buf, const void *addr, u32 len, struct iov_iter *to)
{
	if (!user_backed_iter(to))
		return _copy_to_iter(addr, len, to);
	if (buf->flags & FRAGBUF_F_WRAPPED)
		return wrapped_to_user(addr, len, to);
	return copy_to_iter(addr, len, to);
}

/* A copy from or to user memory may sleep, unless the caller has disabled page faults. */
static void resched_in_copy(const struct fragbuf_piece *p, const struct iov_iter *iter)
{
	if (user_backed_iter(iter) && !pagefault_disabled())
		fragbuf_cond_resched(p->index, FRAGBUF_MAY_SLEEP);
}

static inline int may_fill(const struct fragbuf *buf, const struct iov_iter *from)
{
	return iov_iter_rw(from) == WRITE ? may_write(buf) : -EINVAL;
}

static noinline ssize_t append_pieces(struct fragbuf *buf, struct iov_iter *from, u32 len)
{
	struct fragbuf_piece p;
	u32 copied = 0;

	for (p = fragbuf_piece_first(buf, buf->len, len); p.len; fragbuf_piece_next(buf, &p)) {
		size_t part = copy_from(fragbuf_piece_addr(buf, &p), p.len, from);

		copied += part;
		if (part < p.len || !p.rest)
			break;
		resched_in_copy(&p, from);
	}

	wrote(buf, buf->len, copied);
	if (unlikely(copied < len)) {
		iov_iter_revert(from, copied);
		return -EFAULT;
	}
	buf->len += len;
	return len;
}

/* A header or a small message usually goes from one kvec into the first fragment. */
static __always_inline ssize_t append(struct fragbuf *buf, struct iov_iter *from, size_t count)
{
	u32 offset = buf->len, len = min_t(size_t, count, buf->size - offset);
	const void *src;

	src = offset + len <= buf->frag[0].len ? fragbuf_kvec_iter_take(from, len) : NULL;
	if (!src)
		return append_pieces(buf, from, len);
	wrote(buf, offset, len);
	buf->len = offset + len;
	memcpy(buf->frag[0].addr + offset, src, len);
	return len;
}

ssize_t fragbuf_fill(struct fragbuf *buf, struct iov_iter *from)
{
	int err = may_fill(buf, from);

	if (err)
		return err;
	fragbuf_rewind(buf);
	return append(buf, from, iov_iter_count(from));
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_fill);

ssize_t fragbuf_append_max(struct fragbuf *buf, struct iov_iter *from, size_t max_len)
{
	int err = may_fill(buf, from);

	if (err)
		return err;
	return append(buf, from, min(iov_iter_count(from), max_len));
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_append_max);

static noinline ssize_t drain_pieces(struct fragbuf *buf, u32 offset, u32 len, struct iov_iter *to)
{
	struct fragbuf_piece p;
	u32 copied = 0;

	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p)) {
		size_t part = copy_to(buf, fragbuf_piece_addr(buf, &p), p.len, to);

		copied += part;
		if (part < p.len || !p.rest)
			break;
		resched_in_copy(&p, to);
	}

	/* A pipe can fill up before its count is reached, which is no fault. */
	if (likely(copied == len) || (copied && iov_iter_is_pipe(to)))
		return copied;
	iov_iter_revert(to, copied);
	return -EFAULT;
}

ssize_t fragbuf_drain(struct fragbuf *buf, size_t offset, struct iov_iter *to)
{
	void *dst;
	u32 len;

	if (unlikely(iov_iter_rw(to) != READ))
		return -EINVAL;
	if (unlikely(buf->owner != FRAGBUF_CPU))
		return -EBUSY;
	if (unlikely(offset > buf->len))
		return -EINVAL;

	len = min_t(size_t, iov_iter_count(to), buf->len - offset);
	dst = offset + len <= buf->frag[0].len ? fragbuf_kvec_iter_take(to, len) : NULL;
	if (!dst)
		return drain_pieces(buf, offset, len, to);
	memcpy(dst, buf->frag[0].addr + offset, len);
	return len;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_drain);

int fragbuf_write(struct fragbuf *buf, size_t offset, const void *src, size_t len)
{
	int err = may_write(buf);
	struct fragbuf_piece p;

	if (err)
		return err;
	if (!fragbuf_within(offset, len, buf->size))
		return -EMSGSIZE;

	fragbuf_zero_for_cpu(buf, offset, FRAGBUF_ATOMIC);
	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p)) {
		memcpy(fragbuf_piece_addr(buf, &p), src, p.len);
		src += p.len;
	}
	wrote(buf, offset, len);
	buf->len = max_t(u32, buf->len, offset + len);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_write);

static int may_read(const struct fragbuf *buf, size_t offset, size_t len)
{
	if (buf->owner != FRAGBUF_CPU)
		return -EBUSY;
	return fragbuf_within(offset, len, buf->len) ? 0 : -EINVAL;
}

static noinline void read_pieces(const struct fragbuf *buf, u32 offset, void *dst, u32 len)
{
	struct fragbuf_piece p;

	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p)) {
		memcpy(dst, fragbuf_piece_addr(buf, &p), p.len);
		dst += p.len;
	}
}

int fragbuf_read(struct fragbuf *buf, size_t offset, void *dst, size_t len)
{
	int err = may_read(buf, offset, len);

	if (err)
		return err;
	if (likely(offset + len <= buf->frag[0].len))
		memcpy(dst, buf->frag[0].addr + offset, len);
	else
		read_pieces(buf, offset, dst, len);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_read);

static void *in_place(const struct fragbuf *buf, u32 offset, u32 len)
{
	struct fragbuf_piece p = fragbuf_piece_first(buf, offset, len);

	if (!len)
		return ERR_PTR(-EINVAL);
	return p.rest ? ERR_PTR(-ERANGE) : fragbuf_piece_addr(buf, &p);
}

const void *fragbuf_peek(struct fragbuf *buf, size_t offset, size_t len)
{
	int err = may_read(buf, offset, len);

	if (err)
		return ERR_PTR(err);
	return in_place(buf, offset, len);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_peek);

void *fragbuf_poke(struct fragbuf *buf, size_t offset, size_t len)
{
	int err = may_write(buf);
	void *addr;

	if (err)
		return ERR_PTR(err);
	if (!fragbuf_within(offset, len, buf->size))
		return ERR_PTR(-EINVAL);

	addr = in_place(buf, offset, len);
	if (!IS_ERR(addr)) {
		/* The caller may leave padding unwritten, which must not keep old bytes. */
		fragbuf_zero_for_cpu(buf, offset + len, FRAGBUF_ATOMIC);
		fragbuf_mark_dirty(buf, offset, len);
	}
	return addr;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_poke);

void *fragbuf_push(struct fragbuf *buf, size_t len)
{
	int err = len ? may_write(buf) : -EINVAL;

	if (err)
		return ERR_PTR(err);
	if (buf->kind != FRAGBUF_KIND_ALLOCATED || len > fragbuf_origin(buf))
		return ERR_PTR(-ENOSPC);

	fragbuf_shift(buf, len);
	buf->flags |= FRAGBUF_F_PUSHED;
	buf->len += len;
	fragbuf_mark_dirty(buf, 0, len);
	return memset(buf->frag[0].addr, 0, len);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_push);

int fragbuf_set_len(struct fragbuf *buf, size_t len)
{
	if (fragbuf_busy(buf))
		return -EBUSY;
	if (len > buf->size)
		return -EINVAL;

	fragbuf_zero_for_cpu(buf, len, FRAGBUF_ATOMIC);
	buf->len = len;
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_set_len);

int fragbuf_reset(struct fragbuf *buf)
{
	if (fragbuf_busy(buf))
		return -EBUSY;
	fragbuf_rewind(buf);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_reset);
