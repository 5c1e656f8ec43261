/* SPDX-License-Identifier: GPL-2.0 */
/* Registering an I/O in one MR. That is inline, since nearly every request does it. */
#ifndef FRAGBUF_IO_REGISTER_H
#define FRAGBUF_IO_REGISTER_H

#include "add.h"

int fragbuf_io_map_copy_of_list(struct fragbuf_io *io, struct fragbuf_mr *mr,
				const struct fragbuf_span *span, gfp_t gfp);
ssize_t fragbuf_io_register_split(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, int access,
				  struct fragbuf_seg *segs, u32 *nr, gfp_t gfp, bool whole,
				  int tried);
ssize_t fragbuf_io_register_less(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
				 struct iov_iter *iter, const struct iov_iter *start,
				 struct fragbuf_seg *segs, u32 *nr, gfp_t gfp, ssize_t len);

/*
 * The driver gets the I/O's own entries only if they are exactly the span. siw takes no offset
 * into a list, and refuses one that is longer than the MR, whatever its entries hold.
 */
static __always_inline int fragbuf_io_map_mr(struct fragbuf_io *io, struct fragbuf_mr *mr,
					     const struct fragbuf_span *span, int access, gfp_t gfp)
{
	struct scatterlist *sg = span->start.sg;

	mr->access = access;
	mr->io = io;
	if (unlikely(!span->exact || span->nents > mr->shape.entries)) {
		if (span->nents > 1)
			return fragbuf_io_map_copy_of_list(io, mr, span, gfp);
		fragbuf_sg_set_dma(mr->short_list, sg_dma_address(sg) + span->start.skip,
				   span->len);
		sg = mr->short_list;
	}
	return fragbuf_mr_map_sg(mr, sg, span->nents, span->len, gfp);
}

static __always_inline void fragbuf_io_bind_mr(struct fragbuf_io_mr *slot, struct fragbuf_mr *mr,
					       struct fragbuf_seg *seg)
{
	const struct ib_mr *ib = mr->ib;

	fragbuf_mr_bind(mr);
	slot->mr = mr;
	slot->rkey = ib->rkey;
	*seg = (struct fragbuf_seg){ .addr = ib->iova, .len = mr->len, .rkey = ib->rkey };
}

static __always_inline ssize_t fragbuf_io_set_registered(struct fragbuf_io *io, u32 count,
							 u32 covered, u32 *nr)
{
	/* Pairs with show(), which follows the slots to their MRs. */
	smp_store_release(&io->nr_mrs, count);
	*nr = count;
	fragbuf_io_set_state(io, FRAGBUF_IO_REGISTERED);
	trace_fragbuf_io_register(io, covered, count, 0);
	return covered;
}

/*
 * Most I/Os have no gap, and fit one MR. If the length allows it, this tries one without a
 * walk through the list, since the driver stops short at a gap anyway.
 */
static __always_inline ssize_t
fragbuf_io_register_mapped(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, int access,
			   struct fragbuf_seg *segs, u32 *nr, gfp_t gfp, bool whole)
{
	const struct fragbuf_span *span = &io->span;
	struct fragbuf_mr *mr;
	int err = 0;

	if (unlikely(span->len > pool->max_len || span->nents > pool->shape.entries ||
		     !fragbuf_pages_hold(&pool->shape,
					 sg_dma_address(span->start.sg) + span->start.skip,
					 span->len)))
		goto split;

	/* A caller that may have to wait first counts the MRs that it needs, to wait only once. */
	mr = fragbuf_mr_take_cached(pool, access, gfp);
	if (unlikely(!mr))
		goto split;
	if (IS_ERR(mr))
		return PTR_ERR(mr);
	err = fragbuf_io_map_mr(io, mr, span, access, gfp);
	if (likely(!err)) {
		fragbuf_io_bind_mr(io->mrs, mr, segs);
		return fragbuf_io_set_registered(io, 1, span->len, nr);
	}
	fragbuf_io_put_mr(io, mr);
split:
	return fragbuf_io_register_split(io, pool, access, segs, nr, gfp, whole, err);
}

/* Adds, maps and registers up to @len bytes. After an error the I/O may not be empty. */
static __always_inline ssize_t
fragbuf_io_add_and_register(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
			    struct iov_iter *iter, u32 len, struct fragbuf_seg *segs, u32 *nr,
			    gfp_t gfp)
{
	int access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;
	enum dma_data_direction dir = DMA_FROM_DEVICE;
	ssize_t ret;

	if (iov_iter_rw(iter) == WRITE) {
		access = IB_ACCESS_REMOTE_READ;
		dir = DMA_TO_DEVICE;
	}
	if (!len || !fragbuf_map_first_bvec(&io->map, iter, len)) {
		ret = fragbuf_io_add_iter_gfp(io, iter, len, gfp);
		if (!ret)
			*nr = 0;
		if (ret <= 0)
			return ret;
	}
	ret = __fragbuf_io_map(io, dir);
	if (unlikely(ret))
		return ret;
	return fragbuf_io_register_mapped(io, pool, access, segs, nr, gfp, true);
}

/* Does what fragbuf_io_register_iter() does, without its checks. The I/O holds @max_len bytes. */
static __always_inline ssize_t
__fragbuf_io_register_iter(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
			   struct iov_iter *iter, u32 max_len, struct fragbuf_seg *segs, u32 *nr,
			   gfp_t gfp)
{
	u32 want = min_t(size_t, iov_iter_count(iter), max_len);
	const struct iov_iter start = *iter;
	ssize_t len;

	if (unlikely(want > pool->max_len)) {
		u64 nr_mrs = min3(*nr, io->max_mrs, READ_ONCE(pool->core.max));

		want = min_t(u64, want, nr_mrs * pool->max_len);
	}
	len = fragbuf_io_add_and_register(io, pool, iter, want, segs, nr, gfp);
	if (likely(len >= 0))
		return len;
	return fragbuf_io_register_less(io, pool, iter, &start, segs, nr, gfp, len);
}

#endif /* FRAGBUF_IO_REGISTER_H */
