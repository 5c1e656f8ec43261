// SPDX-License-Identifier: GPL-2.0
/* From an iterator to a table of the memory behind it. */
#include <linux/bvec.h>
#include <linux/highmem.h>
#include <linux/mm.h>
#include <linux/sched/task_stack.h>
#include <linux/vmalloc.h>

#include "../compat/extract.h"
#include "extract.h"
#include "../base/memory.h"
#include "../base/stats.h"

/* Pages that are pinned or unpinned at a time, from an array on the stack. */
#define PAGE_BATCH	32

/**
 * struct builder - a table that is being filled
 * @buf: has the table
 * @whole: the iterator, as it was at the start
 * @gfp: for a larger table
 * @slots: entries that the table has room for
 * @max_frag: the longest fragment
 * @end: where the last fragment ends
 * @room: how many more bytes it can take
 */
struct builder {
	struct fragbuf *buf;
	const struct iov_iter *whole;
	gfp_t gfp;
	u32 slots;
	u32 max_frag;
	const void *end;
	u32 room;
};

/* Memory in a few runs needs no table of its own. Any other gets an entry for each page. */
static noinline int grow(struct builder *b)
{
	u32 slots = iov_iter_npages(b->whole, FRAGBUF_MAX_FRAGS);

	if (slots <= b->slots)
		return -E2BIG;
	b->slots = slots;
	return fragbuf_grow_table(b->buf, slots, b->gfp);
}

/* Adds physically contiguous memory, from @offset bytes past the start of @page. */
static __always_inline int add_run(struct builder *b, struct page *page, size_t offset, u32 len)
{
	struct fragbuf *buf = b->buf;
	u32 room = b->room;
	void *addr;

	if (PageHighMem(page) || is_pci_p2pdma_page(page))
		return -EINVAL;

	/* A copy to user space must not run from one slab object into the next in its page. */
	addr = page_address(page) + offset;
	if (addr != b->end || (!PAGE_ALIGNED(addr) && PageSlab(virt_to_head_page(addr))))
		room = 0;

	do {
		u32 part;

		if (room) {
			part = min(len, room);
			buf->frag[buf->nr_frags - 1].len += part;
		} else {
			int err = unlikely(buf->nr_frags == b->slots) ? grow(b) : 0;

			if (err)
				return err;
			/* A full fragment ends on a page boundary, so that it leaves no gap. */
			room = b->max_frag - offset_in_page(addr);
			part = min(len, room);
			buf->frag[buf->nr_frags++] = (struct fragbuf_frag){ addr, buf->size, part };
		}
		buf->size += part;
		room -= part;
		addr += part;
		len -= part;
	} while (len);

	b->end = addr;
	b->room = room;
	return 0;
}

static int add_bvecs(struct builder *b, const struct iov_iter *iter)
{
	const struct bio_vec *bvec = iter->bvec;
	u32 skip = iter->iov_offset, left = iter->count;
	int err = 0;

	for (; !err && left; bvec++, skip = 0) {
		u32 len = min(left, bvec->bv_len - skip);

		if (len)
			err = add_run(b, bvec->bv_page, (size_t)bvec->bv_offset + skip, len);
		left -= len;
	}
	return err;
}

/* An address in the kernel's image can pass virt_addr_valid() too. */
static bool is_linear(const void *addr)
{
	return virt_addr_valid(addr) &&
	       page_address(virt_to_page(addr)) + offset_in_page(addr) == addr;
}

static int add_kernel_range(struct builder *b, const void *addr, u32 len)
{
	if (object_is_on_stack(addr))
		return -EINVAL;
	if (is_linear(addr) && is_linear(addr + len - 1))
		return add_run(b, virt_to_page(addr), offset_in_page(addr), len);

	while (len) {
		struct page *page = is_vmalloc_addr(addr) ? vmalloc_to_page(addr) : NULL;
		u32 part = min_t(u32, len, PAGE_SIZE - offset_in_page(addr));
		int err;

		/* Some architectures have the kernel's image here, in reserved pages. */
		if (!page || !pfn_valid(page_to_pfn(page)) || PageReserved(page))
			return -EINVAL;
		err = add_run(b, page, offset_in_page(addr), part);
		if (err)
			return err;
		addr += part;
		len -= part;
	}
	return 0;
}

static int add_kvecs(struct builder *b, const struct iov_iter *iter)
{
	const struct kvec *kvec = iter->kvec;
	size_t skip = iter->iov_offset;
	int err = 0;

	for (; !err && b->buf->size < iter->count; kvec++, skip = 0) {
		u32 len = min(iter->count - b->buf->size, kvec->iov_len - skip);

		if (len)
			err = add_kernel_range(b, kvec->iov_base + skip, len);
	}
	return err;
}

/*
 * Adds a batch. The table is the only record of the pins, and stands for one on
 * each page of each fragment, so any other pin is dropped here.
 */
static int add_batch(struct builder *b, struct page **pages, size_t offset, size_t len)
{
	bool pinned = b->buf->flags & FRAGBUF_F_PINNED;
	int err = 0;

	for (; len; pages++, offset = 0) {
		u32 part = min_t(size_t, len, PAGE_SIZE - offset);
		u32 frags = b->buf->nr_frags;

		/* A hole in an xarray is counted, but gives no page. */
		if (!err)
			err = *pages ? add_run(b, *pages, offset, part) : -EFAULT;
		if (pinned && (err || (offset && frags == b->buf->nr_frags)))
			unpin_user_page(*pages);
		else if (pinned)
			fragbuf_count(FRAGBUF_PINNED, 1);
		len -= part;
	}
	return err;
}

static int add_extracted(struct builder *b)
{
	struct iov_iter iter = *b->whole;
	int err = 0;

	while (!err && iov_iter_count(&iter)) {
		struct page *batch[PAGE_BATCH] = {}, **pages = batch;
		size_t offset;
		ssize_t len;

		len = iov_iter_extract_pages(&iter, &pages, SIZE_MAX, PAGE_BATCH, 0, &offset);
		if (len <= 0)
			return len ?: -EFAULT;
		err = add_batch(b, pages, offset, len);
		fragbuf_breathe(b->buf->nr_frags, gfpflags_allow_blocking(b->gfp));
	}
	return err;
}

bool fragbuf_can_extract(const struct iov_iter *iter)
{
	return user_backed_iter(iter) || iov_iter_is_bvec(iter) || iov_iter_is_kvec(iter) ||
	       iov_iter_is_xarray(iter) || iov_iter_is_folioq(iter);
}

/*
 * Fills an empty table of @slots, or a larger one, with all of @iter. On failure
 * the table holds a part of it, for fragbuf_unpin().
 */
int fragbuf_extract(struct fragbuf *buf, u32 slots, const struct iov_iter *iter, gfp_t gfp)
{
	struct builder b = { buf, iter, gfp, slots, fragbuf_max_frag(buf->dev) };
	unsigned int scope;
	int err;

	if (iov_iter_is_bvec(iter))
		return add_bvecs(&b, iter);
	if (iov_iter_is_kvec(iter))
		return add_kvecs(&b, iter);
	if (!user_backed_iter(iter))
		return add_extracted(&b);

	buf->flags |= FRAGBUF_F_PINNED;
	scope = fragbuf_scope_enter(gfp);
	err = add_extracted(&b);
	fragbuf_scope_exit(gfp, scope);
	return err;
}

/* Sleeps if it has to @dirty the pages. */
void fragbuf_unpin(struct fragbuf *buf, bool dirty, bool may_sleep)
{
	struct page *batch[PAGE_BATCH];
	u32 count = 0, i;

	for (i = 0; i < buf->nr_frags; i++) {
		const void *addr = buf->frag[i].addr - offset_in_page(buf->frag[i].addr);
		const void *end = buf->frag[i].addr + buf->frag[i].len;

		for (; addr < end; addr += PAGE_SIZE) {
			batch[count++] = virt_to_page(addr);
			if (count < PAGE_BATCH && (i + 1 < buf->nr_frags || addr + PAGE_SIZE < end))
				continue;
			unpin_user_pages_dirty_lock(batch, count, dirty);
			fragbuf_count(FRAGBUF_PINNED, -(long)count);
			count = 0;
		}
		fragbuf_breathe(i, may_sleep);
	}
}
