/* SPDX-License-Identifier: GPL-2.0 */
/* How much of a list of DMA ranges one MR holds, and the scatterlist that tells its driver. */
#ifndef FRAGBUF_FIT_H
#define FRAGBUF_FIT_H

#include "../base/pages.h"

/**
 * struct fragbuf_mr_size - a kind of MR
 * @type: an IB_MR_TYPE_SG_GAPS MR spends an entry on each run of DMA addresses.
 *	Any other spends one on each page that it touches, and can go from one
 *	run to the next only at a page boundary.
 * @entries: the length of its page list
 * @page_size: the size of its pages
 */
struct fragbuf_mr_size {
	enum ib_mr_type type;
	u32 entries;
	u32 page_size;
};

/* Whether an MR has enough pages for @len bytes from @dma on, if they have no gap. */
static inline bool fragbuf_pages_hold(const struct fragbuf_mr_size *size, u64 dma, u32 len)
{
	return (dma & (size->page_size - 1)) + len <= (u64)size->entries * size->page_size;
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

/* Appends as much of a range as fits, and returns that. After less than @len, the MR is full. */
static inline u32 fragbuf_fit_add(struct fragbuf_fit *fit, struct fragbuf_mr_size size, u64 dma,
				  u32 len)
{
	u32 shift = __ffs(size.page_size), free = size.entries - fit->entries;
	bool joined = dma == fit->end && fit->len;
	u64 mask = size.page_size - 1;

	if (size.type == IB_MR_TYPE_SG_GAPS) {
		if (!joined && !free)
			return 0;
		fit->entries += !joined;
	} else if (likely(!((dma | fit->end) & mask))) {
		len = min_t(u64, len, (u64)free << shift);
		fit->entries += (len + mask) >> shift;
	} else {
		/* The start of the first page that is not in the list yet. */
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

/* A scatterlist that is being written. Only its DMA addresses and lengths are set. */
struct fragbuf_dma_list {
	struct scatterlist *sgl;
	struct scatterlist *last;
	u32 nents;
};

/* Joins what is adjacent, so that the list is no longer than the fit's count of entries. */
static inline void fragbuf_dma_list_add(struct fragbuf_dma_list *list, u64 dma, u32 len)
{
	struct scatterlist *sg = list->last;

	if (list->nents && dma == sg_dma_address(sg) + sg->length) {
		len += sg->length;
	} else {
		sg = list->nents++ ? fragbuf_sg_next(sg) : list->sgl;
		sg_dma_address(sg) = dma;
		list->last = sg;
	}
	sg->length = len;
	sg_dma_len(sg) = len;
}

#endif /* FRAGBUF_FIT_H */
