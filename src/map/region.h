/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A region is a long-lived map with an index by offset, so that I/Os can use parts of it.
 *
 * A region stays mapped until it is freed or its device has gone. Behind a bounce buffer
 * that would use up the space, so there the region is only pinned and each I/O maps its own
 * part. An I/O writes nothing in the region but its own CPU's counters.
 */
#ifndef FRAGBUF_REGION_H
#define FRAGBUF_REGION_H

#include <fragbuf/region.h>

#include "../core/object.h"
#include "memlock.h"
#include "span.h"

/* The offset at which each entry of a list starts. marks[count] has the list's length. */
struct fragbuf_index {
	struct fragbuf_mark {
		struct scatterlist *sg;
		u32 start;
	} *marks;
	u32 count;
};

/* Both counters only grow, so that a sum cannot miss an I/O that ends on another CPU. */
struct fragbuf_uses {
	unsigned long begun;
	unsigned long ended;
};

/**
 * struct fragbuf_region - a region
 * @object: lists the region on its device
 * @uses: counts the I/Os that have begun and ended on it
 * @len: its length
 * @dir: the directions in which I/Os may use it
 * @sync: its mapping needs syncs
 * @segments: the index of the DMA segments; empty if each I/O has to map its part
 * @runs: the index of the runs; empty unless I/Os have to map or sync their parts
 * @memlock: what its user pages are charged
 * @bytes: the memory that the region's own bookkeeping takes
 * @since: when it was made, in jiffies
 * @map: the memory. An adopted region's map has DMA segments but no runs.
 */
struct fragbuf_region {
	struct fragbuf_object object;
	struct fragbuf_uses __percpu *uses;
	u32 len;
	u8 dir;
	bool sync;
	struct fragbuf_index segments;
	struct fragbuf_index runs;
	struct fragbuf_memlock memlock;
	size_t bytes;
	unsigned long since;
	struct fragbuf_map map;
};

/* region_part.c */
bool fragbuf_region_cache_aligned(const struct fragbuf_region *region, u32 offset, u32 len);
void fragbuf_region_sync(const struct fragbuf_region *region, u32 offset, u32 len, bool for_cpu);

/* Returns the mark of the entry that holds @offset, searching from @first on. */
static inline const struct fragbuf_mark *fragbuf_index_find(const struct fragbuf_index *index,
							    const struct fragbuf_mark *first,
							    u32 offset)
{
	u32 count = index->marks + index->count - first;

	if (offset < first[1].start)
		return first;
	while (count > 1) {
		u32 half = count / 2;

		if (first[half].start <= offset)
			first += half;
		count -= half;
	}
	return first;
}

static inline struct fragbuf_cursor fragbuf_index_seek(const struct fragbuf_index *index,
						       u32 offset)
{
	const struct fragbuf_mark *mark = fragbuf_index_find(index, index->marks, offset);

	return (struct fragbuf_cursor){ .sg = mark->sg, .skip = offset - mark->start };
}

/* Sets @span to a part of a region that is mapped. */
static inline void fragbuf_region_span(const struct fragbuf_region *region, u32 offset, u32 len,
				       struct fragbuf_span *span)
{
	const struct fragbuf_index *index = &region->segments;
	const struct fragbuf_mark *first = fragbuf_index_find(index, index->marks, offset);
	const struct fragbuf_mark *last = fragbuf_index_find(index, first, offset + len - 1);

	span->start.sg = first->sg;
	span->start.skip = offset - first->start;
	span->len = len;
	span->nents = last - first + 1;
	span->exact = offset == first->start && offset + len == last[1].start;
}

static inline void fragbuf_region_enter(struct fragbuf_region *region)
{
	this_cpu_inc(region->uses->begun);
}

static inline void fragbuf_region_leave(struct fragbuf_region *region)
{
	/* Orders the I/O's use of the region before a free. Pairs with count_ios(). */
	smp_mb__before_atomic();
	this_cpu_inc(region->uses->ended);
}

#endif /* FRAGBUF_REGION_H */
