// SPDX-License-Identifier: GPL-2.0
/*
 * From an iterator or an array of pages to the runs of memory behind it.
 *
 * Memory that is physically adjacent joins the last run, up to the length that
 * the device can map. The helpers here stop without an error when the list is
 * full; pages->len tells how far they came.
 */
#include <linux/bvec.h>
#include <linux/mm.h>
#include <linux/sched/task_stack.h>
#include <linux/vmalloc.h>

#include "../compat/extract.h"
#include "pages.h"
#include "stats.h"

/* Pages that are pinned at a time, into an array on the stack. */
#define PAGE_BATCH	32

/* What a failed call has to put back. */
struct mark {
	struct scatterlist *last;
	u32 last_len;
	u32 nents;
	u32 len;
	u32 nr_pinned;
	u32 nr_aliases;
};

static bool joins_last_run(const struct fragbuf_pages *pages, struct page *page, phys_addr_t phys)
{
	if (phys != pages->join_at || !pages->join_room)
		return false;
	/* A copy to user space must not run from one slab object into the next in its page. */
	return PAGE_ALIGNED(phys) || !PageSlab(compound_head(page));
}

/* Adds contiguous memory that starts within @page, as far as one run takes it. */
static int add_to_run(struct fragbuf_pages *pages, struct page *page, u32 offset, u32 len)
{
	phys_addr_t phys = PFN_PHYS(page_to_pfn(page)) + offset;
	bool p2pdma = is_pci_p2pdma_page(page);
	u32 room;

	if (unlikely(p2pdma) && !pages->allow_p2pdma)
		return -EREMOTEIO;

	if (!p2pdma && joins_last_run(pages, page, phys)) {
		room = pages->join_room;
		len = min(len, room);
		pages->last->length += len;
	} else {
		struct scatterlist *sg;

		if (unlikely(pages->nents == pages->max_nents))
			return 0;
		/* A full run ends on a page boundary, so that it leaves no gap. */
		room = pages->max_run - offset;
		len = min(len, room);
		sg = pages->nents++ ? fragbuf_sg_next(pages->last) : pages->sgl;
		sg_set_page(sg, page, len, offset);
		pages->last = sg;
	}

	/* The next page may belong to another provider, which is mapped in another way. */
	if (unlikely(p2pdma)) {
		pages->has_p2pdma = true;
		room = len;
	}
	pages->join_at = phys + len;
	pages->join_room = room - len;
	pages->len += len;
	return len;
}

/* Adds contiguous memory from @offset bytes past the start of @page, and returns how much. */
static int add_contiguous(struct fragbuf_pages *pages, struct page *page, size_t offset, u32 len)
{
	u32 done = 0;

	while (done < len) {
		struct page *first = pfn_to_page(page_to_pfn(page) + PFN_DOWN(offset + done));
		int added = add_to_run(pages, first, offset_in_page(offset + done), len - done);

		if (added <= 0)
			return added ?: done;
		done += added;
	}
	return done;
}

/*
 * File data is nearly all whole pages. A loop adds those through this copy of the
 * end of the list, which stays in registers, and leaves any other to add_to_run().
 */
struct appender {
	struct scatterlist *last;
	unsigned long next_pfn;
	u32 join_room;
	u32 free;
	u32 max_run;
};

static inline struct appender start_appending(const struct fragbuf_pages *pages)
{
	return (struct appender){
		.last		= pages->nents ? pages->last : NULL,
		.next_pfn	= PHYS_PFN(pages->join_at),
		.join_room	= PAGE_ALIGNED(pages->join_at) ? pages->join_room : 0,
		.free		= pages->max_nents - pages->nents,
		.max_run	= pages->max_run,
	};
}

static inline bool append_page(struct appender *to, struct scatterlist *sgl, struct page *page)
{
	if (unlikely(is_pci_p2pdma_page(page)))
		return false;

	if (page_to_pfn(page) == to->next_pfn && to->join_room) {
		to->last->length += PAGE_SIZE;
	} else {
		if (unlikely(!to->free))
			return false;
		to->free--;
		to->last = likely(to->last) ? fragbuf_sg_next(to->last) : sgl;
		sg_set_page(to->last, page, PAGE_SIZE, 0);
		to->join_room = to->max_run;
	}
	to->join_room -= PAGE_SIZE;
	to->next_pfn = page_to_pfn(page) + 1;
	return true;
}

/* Stores the copy back after @count pages, and returns their bytes. */
static inline u32 end_appending(struct fragbuf_pages *pages, const struct appender *to, u32 count)
{
	if (count) {
		pages->last = to->last;
		pages->join_at = PFN_PHYS(to->next_pfn);
		pages->join_room = to->join_room;
		pages->nents = pages->max_nents - to->free;
		pages->len += count << PAGE_SHIFT;
	}
	return count << PAGE_SHIFT;
}

static inline int add_array(struct fragbuf_pages *pages, struct page **array, u32 offset, u32 len)
{
	for (; len; array++, offset = 0) {
		int added;

		if (!offset) {
			struct page **start = array, **end = array + PFN_DOWN(len);
			struct appender to = start_appending(pages);
			struct scatterlist *sgl = pages->sgl;

			while (array < end && *array && append_page(&to, sgl, *array))
				array++;
			len -= end_appending(pages, &to, array - start);
			if (!len)
				break;
		}

		if (!*array)
			return -EFAULT;
		added = add_to_run(pages, *array, offset, min_t(u32, len, PAGE_SIZE - offset));
		if (added <= 0)
			return added;
		len -= added;
	}
	return 0;
}

/* Adds up to @max bvecs that are one whole page each, and returns their bytes. */
static u32 add_page_bvecs(struct fragbuf_pages *pages, const struct bio_vec *start, u32 max)
{
	const struct bio_vec *bvec = start, *end = start + max;
	struct appender to = start_appending(pages);
	struct scatterlist *sgl = pages->sgl;

	while (bvec < end && bvec->bv_len == PAGE_SIZE && !bvec->bv_offset &&
	       append_page(&to, sgl, bvec->bv_page))
		bvec++;
	return end_appending(pages, &to, bvec - start);
}

/* Advances @iter on the way, since iov_iter_advance() would walk every bvec again. */
static int add_bvecs(struct fragbuf_pages *pages, struct iov_iter *iter, u32 len)
{
	const struct bio_vec *bvec = iter->bvec;
	u32 skip = iter->iov_offset, left = len;

	while (left) {
		u32 offset, part;
		int added;

		if (!skip && bvec->bv_len == PAGE_SIZE) {
			added = add_page_bvecs(pages, bvec, PFN_DOWN(left));
			bvec += PFN_DOWN(added);
			left -= added;
			if (!left)
				break;
		}

		part = min(left, bvec->bv_len - skip);
		offset = bvec->bv_offset + skip;
		if (part && offset < PAGE_SIZE)
			added = add_to_run(pages, bvec->bv_page, offset, part);
		else
			added = add_contiguous(pages, bvec->bv_page, offset, part);
		if (added < 0)
			return added;
		if (part && !added)
			break;

		left -= added;
		skip += added;
		if (skip == bvec->bv_len) {
			bvec++;
			skip = 0;
		}
	}

	iter->nr_segs -= bvec - iter->bvec;
	iter->bvec = bvec;
	iter->iov_offset = skip;
	iter->count -= len - left;
	return 0;
}

/* An address in the kernel's image can pass virt_addr_valid() too. */
static bool is_linear(const void *addr)
{
	return virt_addr_valid(addr) &&
	       page_address(virt_to_page(addr)) + offset_in_page(addr) == addr;
}

static int add_vmalloc(struct fragbuf_pages *pages, void *addr, u32 len)
{
	u32 done = 0;

	if (fragbuf_vmap_aliases())
		pages->join_room = 0;

	while (done < len) {
		void *at = addr + done;
		struct page *page = is_vmalloc_addr(at) ? vmalloc_to_page(at) : NULL;
		int added;

		/* Some architectures have the kernel's image here, in reserved pages. */
		if (!page || !pfn_valid(page_to_pfn(page)) || PageReserved(page))
			return -EINVAL;
		added = add_contiguous(pages, page, offset_in_page(at),
				       min_t(u32, len - done, PAGE_SIZE - offset_in_page(at)));
		if (added < 0)
			return added;
		if (!added)
			break;
		done += added;
	}

	if (fragbuf_vmap_aliases() && done)
		pages->aliases[pages->nr_aliases++] = (struct kvec){ addr, done };
	return done;
}

static int add_kernel_range(struct fragbuf_pages *pages, void *addr, u32 len)
{
	if (object_is_on_stack(addr))
		return -EINVAL;
	if (is_linear(addr) && is_linear(addr + len - 1))
		return add_contiguous(pages, virt_to_page(addr), offset_in_page(addr), len);
	return add_vmalloc(pages, addr, len);
}

static noinline int add_kvecs(struct fragbuf_pages *pages, const struct iov_iter *iter, u32 len)
{
	const struct kvec *kvec = iter->kvec;
	size_t skip = iter->iov_offset;

	for (; len; kvec++, skip = 0) {
		u32 part = min_t(size_t, len, kvec->iov_len - skip);
		int added = part ? add_kernel_range(pages, kvec->iov_base + skip, part) : 0;

		if (added != part)
			return min(added, 0);
		len -= part;
	}
	return 0;
}

/* The list is the only record of the pins, so this drops each one that it does not stand for. */
static int add_pinned(struct fragbuf_pages *pages, struct page **array, u32 offset, u32 len)
{
	int added = 1;

	for (; len; array++, offset = 0) {
		u32 part = min_t(u32, len, PAGE_SIZE - offset), nents = pages->nents;

		if (added > 0)
			added = add_to_run(pages, *array, offset, part);
		len -= part;

		/* A run that goes on in the middle of a page has that page's pin already. */
		if (added <= 0 || (offset && pages->nents == nents)) {
			unpin_user_page(*array);
			continue;
		}
		if (pages->pinned)
			__set_bit(pages->nents - 1, pages->pinned);
		pages->nr_pinned++;
		fragbuf_count(FRAGBUF_PINNED, 1);
	}
	return min(added, 0);
}

/* For the kinds of iterator that only the kernel can walk. */
static int add_extracted(struct fragbuf_pages *pages, const struct iov_iter *iter, u32 len)
{
	bool user = user_backed_iter(iter);
	struct iov_iter rest = *iter;

	while (len) {
		/* Zeroed, because a hole in an xarray is counted but gives no page. */
		struct page *batch[PAGE_BATCH] = {}, **array = batch;
		u32 before = pages->len;
		size_t offset;
		ssize_t got;
		int err;

		got = iov_iter_extract_pages(&rest, &array, len, PAGE_BATCH,
					     pages->allow_p2pdma ? ITER_ALLOW_P2PDMA : 0, &offset);
		if (got <= 0)
			return got ?: -EFAULT;
		err = user ? add_pinned(pages, array, offset, got) :
			     add_array(pages, array, offset, got);
		if (err || pages->len - before < got)
			return err;

		len -= got;
		if (user && len)
			cond_resched();
	}
	return 0;
}

/* A run is pinned as a whole or not at all, so user memory joins no other. */
static int add_user(struct fragbuf_pages *pages, const struct iov_iter *iter, u32 len)
{
	int err;

	pages->join_room = 0;
	err = add_extracted(pages, iter, len);
	pages->join_room = 0;
	return err;
}

static struct mark set_mark(const struct fragbuf_pages *pages)
{
	return (struct mark){
		.last		= pages->last,
		.last_len	= pages->nents ? pages->last->length : 0,
		.nents		= pages->nents,
		.len		= pages->len,
		.nr_pinned	= pages->nr_pinned,
		.nr_aliases	= pages->nr_aliases,
	};
}

static int roll_back(struct fragbuf_pages *pages, struct mark mark, int err)
{
	if (pages->nr_pinned != mark.nr_pinned)
		fragbuf_pages_unpin(pages, mark.nents, false, FRAGBUF_MAY_SLEEP);
	if (mark.nents)
		mark.last->length = mark.last_len;
	pages->last = mark.last;
	pages->nents = mark.nents;
	pages->len = mark.len;
	pages->nr_aliases = mark.nr_aliases;
	pages->join_room = 0;
	return err;
}

/* The most runs that @iter adds to a list, or @max if that is less. */
u32 fragbuf_pages_runs_in(const struct fragbuf_pages *pages, const struct iov_iter *iter, u32 max)
{
	size_t len = iov_iter_count(iter);

	/* Unless many of them lie past its end, the count of bvecs tells without a walk. */
	if (iov_iter_is_bvec(iter) && iter->nr_segs <= PFN_UP(len) + 1)
		return min_t(size_t, max,
			     iter->nr_segs + (len + iter->nr_segs * PAGE_SIZE) / pages->max_run);
	return iov_iter_npages(iter, max);
}

/* @iter holds @len bytes or more, and is advanced by what is taken. User memory is pinned. */
ssize_t fragbuf_pages_add_iter(struct fragbuf_pages *pages, struct iov_iter *iter, u32 len)
{
	struct mark mark = set_mark(pages);
	int err;

	if (iov_iter_is_bvec(iter))
		err = add_bvecs(pages, iter, len);
	else if (iov_iter_is_kvec(iter))
		err = add_kvecs(pages, iter, len);
	else if (user_backed_iter(iter))
		err = add_user(pages, iter, len);
	else
		err = add_extracted(pages, iter, len);
	if (unlikely(err))
		return roll_back(pages, mark, err);

	if (!iov_iter_is_bvec(iter))
		iov_iter_advance(iter, pages->len - mark.len);
	return pages->len - mark.len;
}

ssize_t fragbuf_pages_add_array(struct fragbuf_pages *pages, struct page **array, size_t offset,
				u32 len)
{
	struct mark mark = set_mark(pages);
	int err = add_array(pages, array + PFN_DOWN(offset), offset_in_page(offset), len);

	if (unlikely(err))
		return roll_back(pages, mark, err);
	return pages->len - mark.len;
}
