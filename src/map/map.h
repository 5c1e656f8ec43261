/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A map: someone else's memory under a wrap, an I/O or a region.
 *
 *   FILLING --- map ---> MAPPED --- abandon ---> ABANDONED
 *      ^                   |                         |
 *      +------ unmap ------+-------------------------+
 *
 * It is a scatterlist with an entry for each physically contiguous run, which is
 * also the record of what is pinned. It is empty while it is FILLING with no run.
 *
 * Its owner holds one reference, and each doomed key that may reach it another. An
 * owner that has to go on without them abandons it. The caller then has its memory
 * back, so nothing is synced any more: that would copy a bounce buffer over the
 * bytes of the next owner.
 */
#ifndef FRAGBUF_MAP_H
#define FRAGBUF_MAP_H

#include <linux/mm.h>
#include <linux/refcount.h>
#include <linux/scatterlist.h>
#include <linux/uio.h>

#include "../compat/extract.h"
#include "../core/dev.h"
#include "../core/work.h"

/* Memory in this many runs needs no table. */
#define FRAGBUF_INLINE_RUNS	3
/* Each page of a table but the last spends an entry on the link. */
#define FRAGBUF_RUNS_PER_PAGE	((u32)SG_MAX_SINGLE_ALLOC - 1)

enum fragbuf_map_state {
	FRAGBUF_MAP_FILLING,
	FRAGBUF_MAP_MAPPED,
	FRAGBUF_MAP_DETACHED,
};

/**
 * struct fragbuf_map - a map
 * @dev: the device that it is for
 * @sgl: the first entry. The list has no end marker of its own; go by @nents.
 * @last: the last entry in use
 * @nents: entries in use
 * @len: the bytes in them
 * @join_at: the physical address at which @last ends
 * @join_room: how many more bytes @last can take
 * @max_nents: entries that there is room for
 * @dma_nents: the segments that the mapping has made of the runs
 * @nr_pinned: user pages. A pinned run has one pin on each of its pages.
 * @state: &enum fragbuf_map_state
 * @dir: the direction of the mapping
 * @as_page: it is mapped as a page, and not as a list
 * @written: the device may have written to it
 * @exposed: a doomed key with remote access may reach it
 * @revoked: it is abandoned, and the IOMMU no longer translates it
 * @allow_p2pdma: peer-to-peer pages are taken
 * @longterm: user pages are pinned for the long term
 * @bits: a bitmap of the runs that are pinned, then one of those that are kept
 * @aliases: where fragbuf_vmap_aliases(), the vmalloc ranges among the memory
 * @nr_aliases: how many; each has at least one run
 * @tail_len: the length of @tail, or 0
 * @tail: the caller's last run, if a page of ours stands in for it in the list
 * @refs: see above
 * @release: called once it is empty after fragbuf_map_put() or fragbuf_map_end()
 * @unpin_work: see fragbuf_map_unpin_async()
 * @unpinned: the callback of that function
 * @inline_bits: @bits, if the runs are few
 * @inline_sgl: the entries, likewise
 */
struct fragbuf_map {
	struct fragbuf_dev *dev;
	struct scatterlist *sgl;
	struct scatterlist *last;
	u32 nents;
	u32 len;
	phys_addr_t join_at;
	u32 join_room;
	u32 max_nents;
	u32 dma_nents;
	u32 nr_pinned;
	u8 state;
	u8 dir;
	bool as_page;
	bool written;
	bool exposed;
	bool revoked;
	bool allow_p2pdma;
	bool longterm;
	unsigned long *bits;
	struct kvec *aliases;
	u32 nr_aliases;
	u32 tail_len;
	struct page *tail;
	refcount_t refs;
	void (*release)(struct fragbuf_map *map, enum fragbuf_context ctx);
	struct work_struct unpin_work;
	void (*unpinned)(struct fragbuf_map *map);
	unsigned long inline_bits[2];
	struct scatterlist inline_sgl[FRAGBUF_INLINE_RUNS];
};

/* Each of these files calls only those before it. */

/* table.c: room for the list */
void fragbuf_map_init(struct fragbuf_map *map, struct fragbuf_dev *dev,
		      void (*release)(struct fragbuf_map *map, enum fragbuf_context ctx));
int fragbuf_map_reserve(struct fragbuf_map *map, u32 nents, gfp_t gfp);
size_t fragbuf_map_table_bytes(u32 nents);
void fragbuf_map_free_table(struct fragbuf_map *map);
bool fragbuf_map_shorten(struct fragbuf_map *map);

/* pin.c: the hold on the pages */
void fragbuf_map_unpin(struct fragbuf_map *map, u32 first, bool dirty, enum fragbuf_context ctx);
void fragbuf_map_unpin_async(struct fragbuf_map *map, void (*unpinned)(struct fragbuf_map *map));

/* extract.c: filling the list. Each appends what fits, or fails and changes nothing. */
u32 fragbuf_map_runs_in(const struct fragbuf_map *map, const struct iov_iter *iter, u32 max);
ssize_t fragbuf_map_add_iter(struct fragbuf_map *map, struct iov_iter *iter, u32 len, bool whole);
ssize_t fragbuf_map_add_array(struct fragbuf_map *map, struct page **array, size_t offset, u32 len);
int fragbuf_map_add_runs(struct fragbuf_map *map, struct scatterlist *sg, u32 skip, u32 len);

/* tail.c: the stand-in for a wrap's short last page */
int fragbuf_map_replace_tail(struct fragbuf_map *map, gfp_t gfp);
void fragbuf_map_restore_tail(struct fragbuf_map *map);
void fragbuf_map_copy_tail(struct fragbuf_map *map, u32 start, u32 len, bool to_caller);

/* map.c: its states, beside the fast paths in dma.h */
bool fragbuf_map_cache_aligned(const struct fragbuf_map *map);
int fragbuf_map_why_failed(struct fragbuf_map *map, int err);
void fragbuf_map_detach(struct fragbuf_map *map);
void fragbuf_map_unmap_detached(struct fragbuf_map *map);
void fragbuf_map_end(struct fragbuf_map *map, enum fragbuf_context ctx);

/* For a doomed key, from the map's owner. @remote says whether a peer can use it. */
static inline struct fragbuf_map *fragbuf_map_hold(struct fragbuf_map *map, bool remote)
{
	if (remote)
		WRITE_ONCE(map->exposed, true);
	refcount_inc(&map->refs);
	return map;
}

static inline bool fragbuf_can_extract(const struct iov_iter *iter)
{
	return iov_iter_is_bvec(iter) || user_backed_iter(iter) || iov_iter_is_kvec(iter) ||
	       iov_iter_is_xarray(iter) || iov_iter_is_folioq(iter);
}

static inline enum dma_data_direction fragbuf_iter_dir(const struct iov_iter *iter)
{
	return iov_iter_rw(iter) == WRITE ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
}

/* A source's pages may be read-only, and a destination is there to be written. */
static inline bool fragbuf_dir_suits(enum dma_data_direction iter_dir, enum dma_data_direction dir)
{
	return valid_dma_direction(dir) &&
	       (iter_dir == DMA_NONE || (iter_dir == DMA_TO_DEVICE) == (dir == DMA_TO_DEVICE));
}

/* sg_next() for a list that is walked by its count. Most kernels have that out of line. */
static inline struct scatterlist *fragbuf_sg_next(struct scatterlist *sg)
{
	sg++;
	return unlikely(sg_is_chain(sg)) ? sg_chain_ptr(sg) : sg;
}

static inline u32 fragbuf_run_pages(const struct scatterlist *sg)
{
	return PFN_UP(sg->offset + sg->length);
}

/* The page that lies @index pages past @page in physical memory. */
static inline struct page *fragbuf_nth_page(struct page *page, unsigned long index)
{
	return pfn_to_page(page_to_pfn(page) + index);
}

/* The short way for a small I/O: makes contiguous memory the first run, if one holds it. */
static inline bool fragbuf_map_first_run(struct fragbuf_map *map, struct page *page, u32 offset,
					 u32 len)
{
	u32 room = map->dev->max_run - offset;

	if (map->nents || offset >= PAGE_SIZE || len > room || is_zone_device_page(page))
		return false;
	sg_set_page(map->sgl, page, len, offset);
	map->last = map->sgl;
	map->nents = 1;
	map->len = len;
	map->join_at = PFN_PHYS(page_to_pfn(page)) + offset + len;
	map->join_room = room - len;
	return true;
}

/* The same for the next @len bytes of an iterator, which it advances, if they lie in one bvec. */
static inline bool fragbuf_map_first_bvec(struct fragbuf_map *map, struct iov_iter *iter, u32 len)
{
	const struct bio_vec *bvec = iter->bvec;
	u32 skip = iter->iov_offset;

	if (!iov_iter_is_bvec(iter) || skip + len > bvec->bv_len ||
	    !fragbuf_map_first_run(map, bvec->bv_page, bvec->bv_offset + skip, len))
		return false;
	if (skip + len == bvec->bv_len)
		fragbuf_bvec_iter_seek(iter, bvec + 1, 0, len);
	else
		fragbuf_bvec_iter_seek(iter, bvec, skip + len, len);
	return true;
}

/* Forgets the runs, which are neither mapped nor pinned any more. */
static inline void fragbuf_map_reset(struct fragbuf_map *map)
{
	map->nents = 0;
	map->len = 0;
	map->join_room = 0;
	map->written = false;
	if (fragbuf_vmap_aliases())
		map->nr_aliases = 0;
}

#endif /* FRAGBUF_MAP_H */
