/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A scatterlist for a driver, written for a range that has none of its own.
 *
 * Most registrations need none, or the short one in the key. So a pool's keys share
 * the room for a long one, unless they sleep to map.
 */
#ifndef FRAGBUF_LIST_H
#define FRAGBUF_LIST_H

#include "mr_pool.h"

/* Only DMA addresses and lengths are set. */
struct fragbuf_list {
	struct scatterlist *sgl;
	struct scatterlist *last;
	u32 nents;
};

/* Joins what is adjacent, so that the list is no longer than the fit's count of entries. */
static inline void fragbuf_list_add(struct fragbuf_list *list, u64 dma, u32 len)
{
	struct scatterlist *sg = list->last;

	if (list->nents && dma == sg_dma_address(sg) + sg->length) {
		fragbuf_sg_set_dma(sg, sg_dma_address(sg), sg->length + len);
		return;
	}
	list->last = list->nents++ ? fragbuf_sg_next(sg) : list->sgl;
	fragbuf_sg_set_dma(list->last, dma, len);
}

/*
 * Maps @mr for the @len bytes that @write adds to a list, in up to @pieces pieces
 * that fit the key. @room is a list of the caller's that holds so many, or NULL.
 */
static __always_inline int
fragbuf_mr_map_pieces(struct fragbuf_mr *mr, u32 pieces, u32 len, struct scatterlist *room,
		       void (*write)(struct fragbuf_list *list, const void *arg), const void *arg,
		       gfp_t gfp)
{
	struct fragbuf_list list = { .sgl = room ?: mr->list.sgl };
	unsigned long flags;
	int err;

	if (!list.sgl && min(pieces, mr->shape.entries) <= FRAGBUF_MR_INLINE_SGS)
		list.sgl = mr->short_list;
	if (list.sgl) {
		write(&list, arg);
		return fragbuf_mr_map_sg(mr, list.sgl, list.nents, len, gfp);
	}

	spin_lock_irqsave(&mr->pool->list_lock, flags);
	list.sgl = mr->pool->list.sgl;
	write(&list, arg);
	err = fragbuf_mr_map_sg(mr, list.sgl, list.nents, len, GFP_NOWAIT);
	spin_unlock_irqrestore(&mr->pool->list_lock, flags);
	return err;
}

#endif /* FRAGBUF_LIST_H */
