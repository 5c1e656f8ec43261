// SPDX-License-Identifier: GPL-2.0
/* The CPU's side: copying in and out, and access in place. */
#include <linux/uaccess.h>
#include <fragbuf/copy.h>

#include "dma.h"

static __always_inline int may_write(const struct fragbuf *buf)
{
	if (unlikely(buf->shape.dir == DMA_FROM_DEVICE))
		return -EINVAL;
	if (unlikely(buf->flags & FRAGBUF_F_WRAPPED))
		return -EPERM;
	return unlikely(fragbuf_busy(buf)) ? -EBUSY : 0;
}

/* The CPU has written a range that starts within the clean bytes. */
static __always_inline void wrote(struct fragbuf *buf, u32 offset, u32 len)
{
	if (!len)
		return;
	buf->clean = max(buf->clean, offset + len);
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

static __always_inline size_t copy_piece(const struct fragbuf *buf, void *addr, u32 len,
					 struct iov_iter *iter, bool in, bool user)
{
	/* The table gives the bounds, so checking the object only pays against user space. */
	if (!user)
		return in ? _copy_from_iter(addr, len, iter) : _copy_to_iter(addr, len, iter);
	if (in)
		return copy_from_iter(addr, len, iter);
	if (buf->flags & FRAGBUF_F_WRAPPED)
		return wrapped_to_user(addr, len, iter);
	return copy_to_iter(addr, len, iter);
}

static __always_inline u32 copy_range(const struct fragbuf *buf, u32 offset, u32 len,
				      struct iov_iter *iter, bool in)
{
	bool user = user_backed_iter(iter);
	struct fragbuf_piece p;

	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p)) {
		size_t copied = copy_piece(buf, fragbuf_piece_addr(buf, &p), p.len, iter, in, user);

		if (unlikely(copied < p.len))
			return len - p.rest - p.len + copied;
		if (user)
			fragbuf_breathe(p.index, !pagefault_disabled());
	}
	return len;
}

static __always_inline ssize_t copy_in(struct fragbuf *buf, struct iov_iter *from, size_t count,
				       bool replace)
{
	int err = iov_iter_rw(from) == WRITE ? may_write(buf) : -EINVAL;
	u32 offset, len, copied;

	if (unlikely(err))
		return err;
	if (replace)
		fragbuf_rewind(buf);

	offset = replace ? 0 : buf->len;
	len = min_t(size_t, count, buf->size - offset);
	copied = copy_range(buf, offset, len, from, true);
	wrote(buf, offset, copied);
	if (unlikely(copied < len)) {
		iov_iter_revert(from, copied);
		return -EFAULT;
	}
	buf->len = offset + len;
	return len;
}

ssize_t fragbuf_fill(struct fragbuf *buf, struct iov_iter *from)
{
	return copy_in(buf, from, iov_iter_count(from), true);
}
EXPORT_SYMBOL_GPL(fragbuf_fill);

ssize_t fragbuf_append_max(struct fragbuf *buf, struct iov_iter *from, size_t max_len)
{
	return copy_in(buf, from, min(iov_iter_count(from), max_len), false);
}
EXPORT_SYMBOL_GPL(fragbuf_append_max);

ssize_t fragbuf_append(struct fragbuf *buf, struct iov_iter *from)
{
	return fragbuf_append_max(buf, from, SIZE_MAX);
}
EXPORT_SYMBOL_GPL(fragbuf_append);

ssize_t fragbuf_drain(struct fragbuf *buf, size_t offset, struct iov_iter *to)
{
	u32 len, copied;

	if (unlikely(iov_iter_rw(to) != READ))
		return -EINVAL;
	if (unlikely(buf->device_owns))
		return -EBUSY;
	if (unlikely(offset > buf->len))
		return -EINVAL;

	len = min_t(size_t, iov_iter_count(to), buf->len - offset);
	copied = copy_range(buf, offset, len, to, false);

	/* A pipe can fill up before its count is reached, which is no fault. */
	if (likely(copied == len) || (copied && iov_iter_is_pipe(to)))
		return copied;
	iov_iter_revert(to, copied);
	return -EFAULT;
}
EXPORT_SYMBOL_GPL(fragbuf_drain);

int fragbuf_write(struct fragbuf *buf, size_t offset, const void *src, size_t len)
{
	int err = may_write(buf);
	struct fragbuf_piece p;

	if (err)
		return err;
	if (!fragbuf_within(offset, len, buf->size))
		return -EMSGSIZE;

	fragbuf_clear(buf, offset, false);
	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p)) {
		memcpy(fragbuf_piece_addr(buf, &p), src, p.len);
		src += p.len;
	}
	wrote(buf, offset, len);
	buf->len = max_t(u32, buf->len, offset + len);
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_write);

static int may_read(const struct fragbuf *buf, size_t offset, size_t len)
{
	if (buf->device_owns)
		return -EBUSY;
	return fragbuf_within(offset, len, buf->len) ? 0 : -EINVAL;
}

int fragbuf_read(struct fragbuf *buf, size_t offset, void *dst, size_t len)
{
	int err = may_read(buf, offset, len);
	struct fragbuf_piece p;

	if (err)
		return err;
	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p)) {
		memcpy(dst, fragbuf_piece_addr(buf, &p), p.len);
		dst += p.len;
	}
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_read);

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

	return err ? ERR_PTR(err) : in_place(buf, offset, len);
}
EXPORT_SYMBOL_GPL(fragbuf_peek);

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
		/* The caller may leave padding unwritten. */
		fragbuf_clear(buf, offset + len, false);
		fragbuf_mark_dirty(buf, offset, len);
	}
	return addr;
}
EXPORT_SYMBOL_GPL(fragbuf_poke);

void *fragbuf_push(struct fragbuf *buf, size_t len)
{
	int err = len ? may_write(buf) : -EINVAL;

	if (err)
		return ERR_PTR(err);
	if (!buf->grain || len > fragbuf_origin(buf))
		return ERR_PTR(-ENOSPC);

	fragbuf_move_head(buf, fragbuf_origin(buf) - len);
	buf->flags |= FRAGBUF_F_PUSHED;
	buf->len += len;
	buf->clean += len;
	if (buf->dirty_end)
		buf->dirty_end += len;
	fragbuf_mark_dirty(buf, 0, len);
	return memset(buf->frag[0].addr, 0, len);
}
EXPORT_SYMBOL_GPL(fragbuf_push);

int fragbuf_set_len(struct fragbuf *buf, size_t len)
{
	if (fragbuf_busy(buf))
		return -EBUSY;
	if (len > buf->size)
		return -EINVAL;

	fragbuf_clear(buf, len, false);
	buf->len = len;
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_set_len);

int fragbuf_reset(struct fragbuf *buf)
{
	if (fragbuf_busy(buf))
		return -EBUSY;
	fragbuf_rewind(buf);
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_reset);
