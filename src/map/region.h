/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A region: a map that stays, with an index by offset.
 *
 * Its mapping stands from the pin to the free, or until the device has gone. Behind
 * a bounce buffer it has none, which would use up that space, and each I/O maps its
 * part. An I/O writes nothing here but its own CPU's counts.
 */
#ifndef FRAGBUF_REGION_H
#define FRAGBUF_REGION_H

#include <fragbuf/region.h>

#include "../core/object.h"
#include "memlock.h"
#include "span.h"

/* Where each entry of a list starts. One more, with no entry, has the end. */
struct fragbuf_index {
	struct fragbuf_mark {
		struct scatterlist *sg;
		u32 start;
	} *marks;
	u32 count;
};

/* Neither ever falls, so that a sum over the CPUs cannot miss an I/O that has moved. */
struct fragbuf_uses {
	unsigned long begun;
	unsigned long ended;
};

/**
 * struct fragbuf_region - a region
 * @object: its device
 * @uses: I/Os
 * @len: its length
 * @dir: what I/Os may do
 * @sync: its mapping needs syncs
 * @segments: the DMA segments; empty if each I/O has to map
 * @runs: the runs, if I/Os map, sync or check them
 * @memlock: what its user pages are charged
 * @bytes: its own memory
 * @since: when it was made
 * @map: the memory. An adopted list is its segments, and it has no runs.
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

/* The mark of the entry that holds @offset, which is no earlier than @first. */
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

/* A part of a region that has segments. */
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
	/* The I/O's use of the region comes before a free that sees this; see count_ios(). */
	smp_mb__before_atomic();
	this_cpu_inc(region->uses->ended);
}

#endif /* FRAGBUF_REGION_H */
