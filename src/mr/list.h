/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Writing a scatterlist for the driver, when a range has none that it could be given.
 *
 * Most registrations need none, or only the short one within the MR. A pool's MRs therefore
 * share the room for a long one, unless their driver sleeps to map.
 */
#ifndef FRAGBUF_LIST_H
#define FRAGBUF_LIST_H

#include "mr_pool.h"

/* A scatterlist that is being written. Only its DMA addresses and lengths are set. */
struct fragbuf_list {
	struct scatterlist *sgl;
	struct scatterlist *last;
	u32 nents;
};

/* Joins adjacent ranges, so that the list has no more entries than fragbuf_fit_add() counted. */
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
 * that fit the MR. @room is a list of the caller's that holds so many, or NULL.
 */
static __always_inline int
fragbuf_mr_map_pieces(struct fragbuf_mr *mr, u32 pieces, u32 len, struct scatterlist *room,
		      void (*write)(struct fragbuf_list *list, const void *arg), const void *arg,
		      gfp_t gfp)
{
	struct fragbuf_list list = { .sgl = room ? room : mr->list.sgl };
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
