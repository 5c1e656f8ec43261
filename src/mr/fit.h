/* SPDX-License-Identifier: GPL-2.0 */
/* Kinds of MR, and how much of a list of DMA ranges one holds. */
#ifndef FRAGBUF_FIT_H
#define FRAGBUF_FIT_H

#include <fragbuf/mr_pool.h>

#include "../map/span.h"

/* Each page costs the driver some work, and two are the fewest that suit any alignment. */
#define FRAGBUF_SHORT_LIST	2
/* A peer learns the offset within a page from the iova, so pages are kept this small. */
#define FRAGBUF_MAX_PAGE_SIZE	SZ_2M

/**
 * struct fragbuf_shape - a kind of MR
 * @type: an IB_MR_TYPE_SG_GAPS MR spends an entry on each run of DMA addresses.
 *	Any other spends one on each page that it touches, and can go from one
 *	run to the next only at a page boundary.
 * @entries: the length of its page list
 * @page_size: the size of its pages, by which ranges are planned
 * @page_sizes: @page_size, and the larger ones that a registration may choose
 */
struct fragbuf_shape {
	enum ib_mr_type type;
	u32 entries;
	u32 page_size;
	u32 page_sizes;
};

/* shape.c */
int fragbuf_shape_init(struct fragbuf_shape *shape, const struct fragbuf_dev *dev, bool gaps,
		       u32 max_page_size);
int fragbuf_shape_for_pool(struct fragbuf_shape *shape, const struct fragbuf_dev *dev,
			   const struct fragbuf_mr_pool_attr *attr);
int fragbuf_shape_limit(struct fragbuf_shape *shape, size_t max_len);
u32 fragbuf_choose_page_size(struct scatterlist *sg, u32 nents, u32 len, u32 sizes);

/* plan.c */
void fragbuf_plan_span(struct fragbuf_span *span, struct fragbuf_cursor *cursor, u32 max,
		       const struct fragbuf_shape *shape);

/* Returns the most that an MR holds, for a range that starts on a page boundary. */
static inline size_t fragbuf_shape_max_len(const struct fragbuf_shape *shape)
{
	return min_t(u64, (u64)shape->entries * shape->page_size, FRAGBUF_MAX_SIZE);
}

/* Whether an MR has enough pages for @len bytes from @dma on, if they have no gap. */
static inline bool fragbuf_pages_hold(const struct fragbuf_shape *shape, u64 dma, u32 len)
{
	return (dma & (shape->page_size - 1)) + len <= (u64)shape->entries * shape->page_size;
}

/**
 * struct fragbuf_fit - what an MR would hold so far; starts zeroed
 * @len: bytes
 * @entries: entries of its page list
 * @end: the DMA address after the last byte
 */
struct fragbuf_fit {
	u32 len;
	u32 entries;
	u64 end;
};

/* Appends as much of a range as fits, and returns how much. If that is less, the MR is full. */
static inline u32 fragbuf_fit_add(struct fragbuf_fit *fit, const struct fragbuf_shape *shape,
				  u64 dma, u32 len)
{
	u32 shift = __ffs(shape->page_size), free = shape->entries - fit->entries;
	bool joined = dma == fit->end && fit->len;
	u64 mask = shape->page_size - 1;

	if (shape->type == IB_MR_TYPE_SG_GAPS) {
		if (!joined && !free)
			return 0;
		fit->entries += !joined;
	} else if (likely(!((dma | fit->end) & mask))) {
		len = min_t(u64, len, (u64)free << shift);
		fit->entries += (len + mask) >> shift;
	} else {
		/* This is the start of the first page that is not in the list yet. */
		u64 page = (joined ? dma + mask : dma) & ~mask;

		if (fit->len && !joined)
			return 0;
		len = min_t(u64, len, page - dma + ((u64)free << shift));
		fit->entries += (dma + len + mask - page) >> shift;
	}
	fit->len += len;
	fit->end = dma + len;
	return len;
}

#endif /* FRAGBUF_FIT_H */
