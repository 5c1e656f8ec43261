// SPDX-License-Identifier: GPL-2.0
/*
 * From an iterator or an array of pages to the runs of memory behind it.
 *
 * Memory that is physically adjacent joins the last run, up to the length that
 * the device can map. The helpers here stop without an error when the list is
 * full, and map->len then tells how much they have added.
 */
#include <linux/bvec.h>
#include <linux/mm.h>
#include <linux/sched/task_stack.h>
#include <linux/vmalloc.h>

#include "../core/stats.h"
#include "map.h"

/* This many pages are extracted at a time, into an array on the stack. */
#define PAGE_BATCH	32

/* The state of the map before a call, which roll_back() restores if the call fails. */
struct mark {
	struct scatterlist *last;
	u32 last_len;
	u32 nents;
	u32 len;
	u32 nr_pinned;
	u32 nr_aliases;
};

static bool joins_last_run(const struct fragbuf_map *map, struct page *page, phys_addr_t phys)
{
	if (phys != map->join_at || !map->join_room)
		return false;
	if (PAGE_ALIGNED(phys))
		return fragbuf_page_adjoins(PHYS_PFN(phys));
	/* A copy to user space must not run from one slab object into the next in its page. */
	return !PageSlab(compound_head(page));
}

/* Adds as much contiguous memory as one run takes, and returns that. @offset is within @page. */
static int add_to_run(struct fragbuf_map *map, struct page *page, u32 offset, u32 len)
{
	phys_addr_t phys = PFN_PHYS(page_to_pfn(page)) + offset;
	bool p2pdma = is_pci_p2pdma_page(page);
	u32 room;

	if (unlikely(p2pdma) && !map->allow_p2pdma)
		return -EREMOTEIO;

	if (!p2pdma && joins_last_run(map, page, phys)) {
		room = map->join_room;
		len = min(len, room);
		map->last->length += len;
	} else {
		struct scatterlist *sg;

		if (unlikely(map->nents == map->max_nents))
			return 0;
		/* A full run ends on a page boundary, so that it leaves no gap. */
		room = map->dev->max_run - offset;
		len = min(len, room);
		sg = map->nents++ ? fragbuf_sg_next(map->last) : map->sgl;
		sg_set_page(sg, page, len, offset);
		map->last = sg;
	}

	/* The next page may belong to another provider, which is mapped in another way. */
	if (unlikely(p2pdma))
		room = len;
	map->join_at = phys + len;
	map->join_room = room - len;
	map->len += len;
	return len;
}

/* Adds contiguous memory from @offset bytes past the start of @page, and returns how much. */
static int add_contiguous(struct fragbuf_map *map, struct page *page, size_t offset, u32 len)
{
	u32 done = 0;

	while (done < len) {
		struct page *first = fragbuf_nth_page(page, PFN_DOWN(offset + done));
		int added = add_to_run(map, first, offset_in_page(offset + done), len - done);

		if (added < 0)
			return added;
		if (!added)
			break;
		done += added;
	}
	return done;
}

/*
 * File data is nearly all whole pages. A loop adds those through this copy of the
 * end of the list, which stays in registers. It leaves any other to add_to_run(),
 * and also the step to the next page of the table.
 */
struct appender {
	struct scatterlist *last;
	struct scatterlist *limit;
	struct page *next;
	u32 max_run;
};

/* For a list that has a run already. */
static inline struct appender start_appending(const struct fragbuf_map *map)
{
	u32 in_page = FRAGBUF_RUNS_PER_PAGE - 1 - (map->nents - 1) % FRAGBUF_RUNS_PER_PAGE;
	struct scatterlist *last = map->last;
	bool open = map->join_room && PAGE_ALIGNED(map->join_at);

	return (struct appender){
		.last		= last,
		.limit		= last + min(in_page, map->max_nents - map->nents),
		.next		= open ? sg_page(last) + fragbuf_run_pages(last) : NULL,
		.max_run	= map->dev->max_run,
	};
}

static inline bool append_page(struct appender *to, struct page *page)
{
	if (unlikely(is_pci_p2pdma_page(page)))
		return false;

	if (page == to->next && to->last->offset + to->last->length < to->max_run &&
	    fragbuf_page_adjoins(page_to_pfn(page)))
		to->last->length += PAGE_SIZE;
	else if (likely(to->last < to->limit))
		sg_set_page(++to->last, page, PAGE_SIZE, 0);
	else
		return false;
	to->next = page + 1;
	return true;
}

/* Stores the copy back after @count pages, and returns their bytes. */
static inline u32 end_appending(struct fragbuf_map *map, const struct appender *to, u32 count)
{
	if (count) {
		map->nents += to->last - map->last;
		map->last = to->last;
		map->join_at = PFN_PHYS(page_to_pfn(to->next - 1) + 1);
		map->join_room = to->max_run - to->last->offset - to->last->length;
		map->len += count << PAGE_SHIFT;
	}
	return count << PAGE_SHIFT;
}

/* Adds up to @max whole pages, and returns how many. */
static inline u32 append_array(struct fragbuf_map *map, struct page **start, u32 max)
{
	struct page **array = start, **end = start + max;
	struct appender to = start_appending(map);

	while (array < end && *array && append_page(&to, *array))
		array++;
	return PFN_DOWN(end_appending(map, &to, array - start));
}

static inline int add_array(struct fragbuf_map *map, struct page **array, u32 offset, u32 len)
{
	for (; len; offset = 0) {
		int added;
		u32 count;

		if (!*array)
			return -EFAULT;
		added = add_to_run(map, *array++, offset, min_t(u32, len, PAGE_SIZE - offset));
		if (added <= 0)
			return added;
		len -= added;

		count = len < PAGE_SIZE ? 0 : append_array(map, array, PFN_DOWN(len));
		array += count;
		len -= count << PAGE_SHIFT;
	}
	return 0;
}

/* Adds up to @max bvecs that are one whole page each, and returns their bytes. */
static u32 add_page_bvecs(struct fragbuf_map *map, const struct bio_vec *start, u32 max)
{
	const struct bio_vec *bvec = start, *end = start + max;
	struct appender to = start_appending(map);

	while (bvec < end && bvec->bv_len == PAGE_SIZE && !bvec->bv_offset &&
	       append_page(&to, bvec->bv_page))
		bvec++;
	return end_appending(map, &to, bvec - start);
}

/* Advances @iter, unless it fails. */
static int add_bvecs(struct fragbuf_map *map, struct iov_iter *iter, u32 len)
{
	const struct bio_vec *bvec = iter->bvec;
	u32 skip = iter->iov_offset, left = len;

	while (left) {
		u32 offset, part;
		int added;

		if (!skip && bvec->bv_len == PAGE_SIZE && map->nents) {
			added = add_page_bvecs(map, bvec, PFN_DOWN(left));
			bvec += PFN_DOWN(added);
			left -= added;
			if (!left)
				break;
		}

		part = min(left, bvec->bv_len - skip);
		offset = bvec->bv_offset + skip;
		if (part && offset < PAGE_SIZE)
			added = add_to_run(map, bvec->bv_page, offset, part);
		else
			added = add_contiguous(map, bvec->bv_page, offset, part);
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

	fragbuf_bvec_iter_seek(iter, bvec, skip, len - left);
	return 0;
}

/* virt_addr_valid() alone would also accept an address in the kernel's image. */
static bool is_linear(const void *addr)
{
	return virt_addr_valid(addr) &&
	       page_address(virt_to_page(addr)) + offset_in_page(addr) == addr;
}

static int add_vmalloc(struct fragbuf_map *map, void *addr, u32 len)
{
	u32 done = 0;

	if (fragbuf_vmap_aliases())
		map->join_room = 0;

	while (done < len) {
		void *at = addr + done;
		struct page *page = is_vmalloc_addr(at) ? vmalloc_to_page(at) : NULL;
		int added;

		/* Some architectures have the kernel's image here, in reserved pages. */
		if (!page || !pfn_valid(page_to_pfn(page)) || PageReserved(page))
			return -EINVAL;
		added = add_contiguous(map, page, offset_in_page(at),
				       min_t(u32, len - done, PAGE_SIZE - offset_in_page(at)));
		if (added < 0)
			return added;
		if (!added)
			break;
		done += added;
	}

	if (fragbuf_vmap_aliases() && done)
		map->aliases[map->nr_aliases++] = (struct kvec){ addr, done };
	return done;
}

static int add_kernel_range(struct fragbuf_map *map, void *addr, u32 len)
{
	if (object_is_on_stack(addr))
		return -EINVAL;
	if (is_linear(addr) && is_linear(addr + len - 1))
		return add_contiguous(map, virt_to_page(addr), offset_in_page(addr), len);
	return add_vmalloc(map, addr, len);
}

static noinline int add_kvecs(struct fragbuf_map *map, const struct iov_iter *iter, u32 len)
{
	const struct kvec *kvec = iter->kvec;
	size_t skip = iter->iov_offset;

	for (; len; kvec++, skip = 0) {
		u32 part = min_t(size_t, len, kvec->iov_len - skip);
		int added = part ? add_kernel_range(map, kvec->iov_base + skip, part) : 0;

		if (added != part)
			return min(added, 0);
		len -= part;
	}
	return 0;
}

/* Adds pinned pages. The list is the only record of the pins, so any other pin is dropped. */
static int add_pinned(struct fragbuf_map *map, struct page **array, u32 offset, u32 len)
{
	struct page **end = array + PFN_UP(offset + len);
	u32 first = map->nents, pinned = 0;
	int added = 0;

	for (; len; offset = 0) {
		u32 nents = map->nents, count;

		added = add_to_run(map, *array, offset, min_t(u32, len, PAGE_SIZE - offset));
		if (added <= 0)
			break;
		len -= added;
		/* A run that goes on in the middle of a page has that page's pin already. */
		if (offset && map->nents == nents)
			unpin_user_page(*array);
		else
			pinned++;
		array++;

		count = len < PAGE_SIZE ? 0 : append_array(map, array, PFN_DOWN(len));
		array += count;
		pinned += count;
		len -= count << PAGE_SHIFT;
	}
	if (unlikely(array < end))
		unpin_user_pages(array, end - array);

	for (; first < map->nents; first++)
		__set_bit(first, map->bits);
	map->nr_pinned += pinned;
	fragbuf_count(FRAGBUF_PINNED, pinned);
	return min(added, 0);
}

/* Adds from the kinds of iterator that only iov_iter_extract_pages() can walk, and advances. */
static int add_extracted(struct fragbuf_map *map, struct iov_iter *iter, u32 len)
{
	bool user = user_backed_iter(iter);
	struct iov_iter rest = *iter;
	u32 start = map->len;

	while (len) {
		struct page *batch[PAGE_BATCH], **array = batch;
		u32 before = map->len;
		size_t offset;
		ssize_t got;
		int err;

		/* A hole in an xarray is counted, but gives no page. */
		if (!user)
			memset(batch, 0, sizeof(batch));
		if (user && map->longterm)
			got = fragbuf_pin_longterm(&rest, array, len, PAGE_BATCH, &offset);
		else
			got = iov_iter_extract_pages(&rest, &array, len, PAGE_BATCH,
						     map->allow_p2pdma ? ITER_ALLOW_P2PDMA : 0,
						     &offset);
		if (got < 0)
			return got;
		if (!got)
			return -EFAULT;
		if (user)
			err = add_pinned(map, array, offset, got);
		else
			err = add_array(map, array, offset, got);
		if (err)
			return err;
		if (map->len - before < got) {
			iov_iter_advance(iter, map->len - start);
			return 0;
		}

		len -= got;
		if (user && len)
			cond_resched();
	}
	*iter = rest;
	return 0;
}

/* A run is pinned as a whole or not at all, so user memory joins no run of another call. */
static int add_user(struct fragbuf_map *map, struct iov_iter *iter, u32 len)
{
	int err;

	map->join_room = 0;
	err = add_extracted(map, iter, len);
	map->join_room = 0;
	return err;
}

static struct mark set_mark(const struct fragbuf_map *map)
{
	return (struct mark){
		.last		= map->last,
		.last_len	= map->nents ? map->last->length : 0,
		.nents		= map->nents,
		.len		= map->len,
		.nr_pinned	= map->nr_pinned,
		.nr_aliases	= map->nr_aliases,
	};
}

static int roll_back(struct fragbuf_map *map, struct mark mark, int err)
{
	if (map->nr_pinned != mark.nr_pinned)
		fragbuf_map_unpin(map, mark.nents, false, FRAGBUF_MAY_SLEEP);
	if (mark.nents)
		mark.last->length = mark.last_len;
	map->last = mark.last;
	map->nents = mark.nents;
	map->len = mark.len;
	map->nr_aliases = mark.nr_aliases;
	map->join_room = 0;
	return err;
}

/* The most runs that @iter can need, even after fragbuf_map_shorten(), but no more than @max. */
u32 fragbuf_map_runs_in(const struct fragbuf_map *map, const struct iov_iter *iter, u32 max)
{
	size_t len = iov_iter_count(iter);

	/* The number of bvecs gives a bound without a walk, unless many lie past the end. */
	if (iov_iter_is_bvec(iter) && iter->nr_segs <= PFN_UP(len) + 1 && !map->dev->may_bounce)
		return min_t(size_t, max,
			     iter->nr_segs + (len + iter->nr_segs * PAGE_SIZE) / map->dev->max_run);
	return iov_iter_npages(iter, max);
}

/*
 * Adds up to @len bytes, which @iter must hold, and advances @iter by the number returned.
 * User memory is pinned. With @whole, it returns -EMSGSIZE unless all @len bytes fit, and
 * may then have advanced @iter.
 */
ssize_t fragbuf_map_add_iter(struct fragbuf_map *map, struct iov_iter *iter, u32 len, bool whole)
{
	struct mark mark = set_mark(map);
	int err;

	if (iov_iter_is_bvec(iter))
		err = add_bvecs(map, iter, len);
	else if (iov_iter_is_kvec(iter))
		err = add_kvecs(map, iter, len);
	else if (user_backed_iter(iter))
		err = add_user(map, iter, len);
	else
		err = add_extracted(map, iter, len);
	if (unlikely(err))
		return roll_back(map, mark, err);
	if (unlikely(whole && map->len - mark.len < len))
		return roll_back(map, mark, -EMSGSIZE);

	if (iov_iter_is_kvec(iter))
		iov_iter_advance(iter, map->len - mark.len);
	return map->len - mark.len;
}

ssize_t fragbuf_map_add_array(struct fragbuf_map *map, struct page **array, size_t offset, u32 len)
{
	struct mark mark = set_mark(map);
	int err = add_array(map, array + PFN_DOWN(offset), offset_in_page(offset), len);

	if (unlikely(err))
		return roll_back(map, mark, err);
	return map->len - mark.len;
}

/* Adds @len bytes of another map's runs, from @skip bytes into @sg on, or nothing. */
int fragbuf_map_add_runs(struct fragbuf_map *map, struct scatterlist *sg, u32 skip, u32 len)
{
	struct mark mark = set_mark(map);

	for (;; sg = fragbuf_sg_next(sg), skip = 0) {
		u32 part = min(len, sg->length - skip);

		if (add_contiguous(map, sg_page(sg), sg->offset + skip, part) != part)
			return roll_back(map, mark, -EMSGSIZE);
		len -= part;
		if (!len)
			return 0;
	}
}
