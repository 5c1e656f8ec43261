/* SPDX-License-Identifier: GPL-2.0 */
/* The caller's memory as a scatterlist, for wraps and I/Os alike. */
#ifndef FRAGBUF_PAGES_H
#define FRAGBUF_PAGES_H

#include <linux/scatterlist.h>
#include <linux/uio.h>

#include "device.h"
#include "work.h"

/* Memory in this many runs needs no table. */
#define FRAGBUF_INLINE_RUNS	3

/**
 * struct fragbuf_pages - a list with an entry for each physically contiguous run
 * @sgl: the first entry. The list has no end marker of its own; go by @nents.
 * @last: the last entry in use
 * @nents: entries in use
 * @max_nents: entries that there is room for
 * @len: the bytes in them
 * @max_run: the longest run that the device can map
 * @join_at: the physical address at which @last ends
 * @join_room: how many more bytes @last can take
 * @nr_pinned: user pages. A pinned run has one pin on each of its pages.
 * @pinned: if not NULL, has a bit for each run that is pinned; else all are or none
 * @may_bounce: the device may go through a bounce buffer
 * @allow_p2pdma: peer-to-peer pages are taken
 * @has_p2pdma: some have been
 * @dir: the direction of the mapping
 * @dma_nents: the segments that the mapping has made of the runs
 * @aliases: where fragbuf_vmap_aliases(), the vmalloc ranges among the memory
 * @nr_aliases: how many; each has at least one run
 * @table: the entries, if they take more than a page
 * @inline_sgl: the entries, if they are few
 */
struct fragbuf_pages {
	struct scatterlist *sgl;
	struct scatterlist *last;
	u32 nents;
	u32 max_nents;
	u32 len;
	u32 max_run;
	phys_addr_t join_at;
	u32 join_room;
	u32 nr_pinned;
	unsigned long *pinned;
	bool may_bounce;
	bool allow_p2pdma;
	bool has_p2pdma;
	u8 dir;
	u32 dma_nents;
	struct kvec *aliases;
	u32 nr_aliases;
	struct sg_table table;
	struct scatterlist inline_sgl[FRAGBUF_INLINE_RUNS];
};

/* pages.c: room and unpinning */
void fragbuf_pages_init(struct fragbuf_pages *pages, struct ib_device *dev);
int fragbuf_pages_reserve(struct fragbuf_pages *pages, u32 nents, gfp_t gfp);
size_t fragbuf_pages_table_bytes(u32 nents);
void fragbuf_pages_free(struct fragbuf_pages *pages);
bool fragbuf_pages_cache_aligned(const struct fragbuf_pages *pages);
void fragbuf_pages_unpin(struct fragbuf_pages *pages, u32 first, bool dirty,
			 enum fragbuf_context ctx);

/* extract.c: filling the list. Both append what fits, or fail and change nothing. */
u32 fragbuf_pages_runs_in(const struct fragbuf_pages *pages, const struct iov_iter *iter, u32 max);
ssize_t fragbuf_pages_add_iter(struct fragbuf_pages *pages, struct iov_iter *iter, u32 len);
ssize_t fragbuf_pages_add_array(struct fragbuf_pages *pages, struct page **array, size_t offset,
				u32 len);

static inline bool fragbuf_can_extract(const struct iov_iter *iter)
{
	return user_backed_iter(iter) || iov_iter_is_bvec(iter) || iov_iter_is_kvec(iter) ||
	       iov_iter_is_xarray(iter) || iov_iter_is_folioq(iter);
}

/* sg_next() for a list that is walked by its count. Most kernels have that out of line. */
static inline struct scatterlist *fragbuf_sg_next(struct scatterlist *sg)
{
	sg++;
	return unlikely(sg_is_chain(sg)) ? sg_chain_ptr(sg) : sg;
}

/* Forgets the runs, which are neither mapped nor pinned any more. */
static inline void fragbuf_pages_reset(struct fragbuf_pages *pages)
{
	pages->nents = 0;
	pages->len = 0;
	pages->join_room = 0;
	pages->has_p2pdma = false;
	pages->nr_aliases = 0;
}

#endif /* FRAGBUF_PAGES_H */
