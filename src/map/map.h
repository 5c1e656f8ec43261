/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A map holds the caller's memory for a wrap, an I/O or a region, which is its owner.
 *
 *   FILLING --- map ---> MAPPED --- detach ---> DETACHED
 *      ^                   |                        |
 *      +------ unmap ------+------------------------+
 *
 * The map is a scatterlist with one entry for each run, a stretch of memory that is
 * physically contiguous. The list is also the only record of which pages are pinned.
 *
 * The owner holds one reference. An MR that may still reach the memory after its user has
 * let go of it holds another, until it has been deregistered. If the owner ends before such
 * an MR does, it detaches the map and the caller has its memory back. A detached map is
 * never synced, because that would copy a bounce buffer over the next user's bytes.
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

/* Up to this many runs fit into the map itself, and need no table. */
#define FRAGBUF_INLINE_RUNS	3
/* A long table is chained from pages, each of which spends one entry on the link. */
#define FRAGBUF_RUNS_PER_PAGE	((u32)SG_MAX_SINGLE_ALLOC - 1)

enum fragbuf_map_state {
	FRAGBUF_MAP_FILLING,
	FRAGBUF_MAP_MAPPED,
	FRAGBUF_MAP_DETACHED,
};

/**
 * struct fragbuf_map - a map
 * @dev: the device that the memory is mapped for
 * @sgl: the first entry. The end marker is on the table's last entry, so go by @nents.
 * @last: the last entry in use
 * @nents: the entries in use
 * @len: the bytes in those entries
 * @join_at: the physical address at which @last ends
 * @join_room: how many more bytes can be joined to @last
 * @max_nents: the entries that the table has room for
 * @dma_nents: the DMA segments that mapping has made of the runs
 * @nr_pinned: the pinned user pages. A pinned run has one pin on each of its pages.
 * @state: &enum fragbuf_map_state
 * @dir: the direction of the mapping
 * @as_page: the one run is mapped with dma_map_page(), and not as a list
 * @written: the device may have written to the memory, so user pages must be dirtied
 * @exposed: an MR that holds the map has remote access
 * @revoked: the map is detached, and its DMA addresses were unmapped from the IOMMU
 * @allow_p2pdma: peer-to-peer pages may be added
 * @longterm: user pages are pinned with FOLL_LONGTERM
 * @bits: a bitmap of the pinned runs, followed by one of the runs that detach.c holds
 * @aliases: the vmalloc ranges among the memory, if fragbuf_vmap_aliases()
 * @nr_aliases: how many there are. Each has at least one run, so @max_nents bounds them.
 * @tail_len: the length of @tail, or 0
 * @tail: the caller's last page, if another stands in for it in the list; see tail.c
 * @refs: the owner, and the MRs that hold the map
 * @release: frees the map's container, once the map is unmapped and unpinned
 * @unpin_work: see fragbuf_map_unpin_async()
 * @unpinned: the callback of that function
 * @inline_bits: @bits for up to BITS_PER_LONG runs
 * @inline_sgl: @sgl for up to FRAGBUF_INLINE_RUNS runs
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

/* table.c: room for the list */
void fragbuf_map_init(struct fragbuf_map *map, struct fragbuf_dev *dev,
		      void (*release)(struct fragbuf_map *map, enum fragbuf_context ctx));
int fragbuf_map_reserve(struct fragbuf_map *map, u32 nents, gfp_t gfp);
size_t fragbuf_map_table_bytes(u32 nents);
void fragbuf_map_free_table(struct fragbuf_map *map);
bool fragbuf_map_shorten(struct fragbuf_map *map);

/* pin.c: dirtying and unpinning user pages */
void fragbuf_map_unpin(struct fragbuf_map *map, u32 first, bool dirty, enum fragbuf_context ctx);
bool fragbuf_map_unpin_if_dirty(struct fragbuf_map *map);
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

/* map.c: the slow paths of dma.h, and the end of a map */
bool fragbuf_map_cache_aligned(const struct fragbuf_map *map);
int fragbuf_map_why_failed(struct fragbuf_map *map, int err);
void fragbuf_map_end(struct fragbuf_map *map, enum fragbuf_context ctx);

/* detach.c: memory that an MR may still reach */
void fragbuf_map_detach(struct fragbuf_map *map);
void fragbuf_map_unmap_detached(struct fragbuf_map *map);

/* Takes a reference for an MR that awaits deregistration. @remote says if a peer can use it. */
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

/* A source's pages may be read-only, so only a destination may be mapped for writing. */
static inline bool fragbuf_dir_suits(enum dma_data_direction iter_dir, enum dma_data_direction dir)
{
	return valid_dma_direction(dir) &&
	       (iter_dir == DMA_NONE || (iter_dir == DMA_TO_DEVICE) == (dir == DMA_TO_DEVICE));
}

/* An inline sg_next() that ignores end markers, for a list that is walked by its count. */
static inline struct scatterlist *fragbuf_sg_next(struct scatterlist *sg)
{
	sg++;
	if (unlikely(sg_is_chain(sg))) {
		/* Keep this a branch. With a conditional move, each step waits for a load. */
		barrier();
		sg = sg_chain_ptr(sg);
	}
	return sg;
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

/* Returns the head of the folio that has page *@index of a pinned run, and steps past it. */
static inline struct page *fragbuf_run_next_folio(struct scatterlist *sg, u32 *index)
{
	struct page *head = compound_head(fragbuf_nth_page(sg_page(sg), *index));

	*index = page_to_pfn(head) + compound_nr(head) - page_to_pfn(sg_page(sg));
	return head;
}

/* The fast path of a small I/O: makes contiguous memory an empty map's one run, if it fits. */
static inline bool fragbuf_map_first_run(struct fragbuf_map *map, struct page *page, u32 offset,
					 u32 len)
{
	u32 room;

	/* A bvec's offset can lie anywhere in its folio. */
	if (offset >= PAGE_SIZE) {
		page = fragbuf_nth_page(page, PFN_DOWN(offset));
		offset = offset_in_page(offset);
	}
	room = map->dev->max_run - offset;
	if (map->nents || len > room || is_zone_device_page(page))
		return false;
	sg_set_page(map->sgl, page, len, offset);
	map->last = map->sgl;
	map->nents = 1;
	map->len = len;
	map->join_at = PFN_PHYS(page_to_pfn(page)) + offset + len;
	map->join_room = room - len;
	return true;
}

/* Makes the next @len bytes of @iter that run and advances @iter, if they lie in one bvec. */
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
