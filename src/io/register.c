// SPDX-License-Identifier: GPL-2.0
/* Giving an I/O its keys. */
#include "../mr/list.h"
#include "io.h"

static void write_list(struct fragbuf_list *list, const void *arg)
{
	const struct fragbuf_span *span = arg;
	struct fragbuf_cursor cursor = span->start;
	u32 left, len;
	u64 dma;

	for (left = span->len; left; left -= len) {
		len = fragbuf_cursor_take(&cursor, left, &dma);
		fragbuf_list_add(list, dma, len);
	}
}

static noinline int map_copy(struct fragbuf_io *io, struct fragbuf_mr *mr,
			     const struct fragbuf_span *span, gfp_t gfp)
{
	bool has_room = !io->map.nents && span->nents <= io->map.max_nents;

	return fragbuf_mr_map_pieces(mr, span->nents, span->len, has_room ? io->map.sgl : NULL,
				      write_list, span, gfp);
}

/* siw refuses a list that is longer than its MR, whatever the entries hold, and takes no offset. */
static __always_inline int map_mr(struct fragbuf_io *io, struct fragbuf_mr *mr,
				   const struct fragbuf_span *span, int access, gfp_t gfp)
{
	struct scatterlist *sg = span->start.sg;

	mr->access = access;
	mr->io = io;
	if (unlikely(!span->exact || span->nents > mr->shape.entries)) {
		if (span->nents > 1)
			return map_copy(io, mr, span, gfp);
		fragbuf_sg_set_dma(mr->short_list, sg_dma_address(sg) + span->start.skip,
				   span->len);
		sg = mr->short_list;
	}
	return fragbuf_mr_map_sg(mr, sg, span->nents, span->len, gfp);
}

static inline void bind_mr(struct fragbuf_io_mr *slot, struct fragbuf_mr *mr,
			    struct fragbuf_seg *seg)
{
	const struct ib_mr *ib = mr->ib;

	fragbuf_mr_bind(mr);
	slot->mr = mr;
	slot->rkey = ib->rkey;
	*seg = (struct fragbuf_seg){ .addr = ib->iova, .len = mr->len, .rkey = ib->rkey };
}

/* Splits the I/O at gaps and at the MRs' limits, and returns how many keys that takes. */
static u32 plan_mrs(struct fragbuf_io *io, const struct fragbuf_mr_pool *pool, u32 room,
		     u32 *covered)
{
	struct fragbuf_cursor cursor = io->span.start;
	u32 left = io->span.len, count;

	for (count = 0; left && count < room; count++) {
		struct fragbuf_span *span = &io->mrs[count].span;

		fragbuf_plan_span(span, &cursor, min(left, pool->max_len), &pool->shape);
		left -= span->len;
		/* An adopted list may have empty entries, which a driver must not see. */
		span->exact &= io->map.nents || io->region;
	}
	*covered = io->span.len - left;
	return count;
}

static int make_mrs(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, u32 count, int access,
		     struct fragbuf_seg *segs, gfp_t gfp)
{
	struct fragbuf_mr *mr, *next;
	LIST_HEAD(mrs);
	u32 i = 0;
	int err;

	err = fragbuf_mr_take_bulk(pool, count, access, gfp, !(gfp & __GFP_NORETRY), &mrs);
	if (err)
		return err;

	list_for_each_entry(mr, &mrs, item.link)
		err = err ?: map_mr(io, mr, &io->mrs[i++].span, access, gfp);
	if (err)
		fragbuf_pool_core_failed(&pool->core, count, err);

	i = 0;
	list_for_each_entry_safe(mr, next, &mrs, item.link) {
		if (err)
			fragbuf_io_put_mr(io, mr);
		else
			bind_mr(&io->mrs[i], mr, &segs[i]);
		i++;
	}
	return err;
}

static inline ssize_t set_registered(struct fragbuf_io *io, u32 count, u32 covered, u32 *nr)
{
	/* Pairs with show(), which follows the slots to their MRs. */
	smp_store_release(&io->nr_mrs, count);
	*nr = count;
	fragbuf_io_set_state(io, FRAGBUF_IO_REGISTERED);
	trace_fragbuf_io_register(io, covered, count, 0);
	return covered;
}

/* @tried is the driver's error for all of the I/O in one key, or 0. */
static noinline ssize_t register_split(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
				       int access, struct fragbuf_seg *segs, u32 *nr, gfp_t gfp,
				       u32 *fits, int tried)
{
	u32 covered, count = plan_mrs(io, pool, min(*nr, io->max_mrs), &covered);
	int err;

	/* Unless the walk has found a gap, the driver has failed. */
	if (tried && io->mrs[0].span.len == io->span.len)
		return fragbuf_pool_core_failed(&pool->core, 1, tried);
	if (covered < io->span.len && (fits || !io->partial)) {
		if (fits)
			*fits = covered;
		return -EMSGSIZE;
	}

	err = make_mrs(io, pool, count, access, segs, gfp);
	return err ?: set_registered(io, count, covered, nr);
}

/*
 * Most I/Os have no gap and fit one MR. If the size is right, that is tried without
 * a walk through the list: the driver stops short at a gap anyway.
 */
static __always_inline ssize_t do_register(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
					   int access, struct fragbuf_seg *segs, u32 *nr, gfp_t gfp,
					   u32 *fits)
{
	const struct fragbuf_span *span = &io->span;
	struct fragbuf_mr *mr;
	int err;

	if (unlikely(io->state != FRAGBUF_IO_MAPPED))
		return fragbuf_io_out_of_order(io);
	if (unlikely(!pool || pool->pd != io->pd || !*nr || fragbuf_check_access(io->dir, &access)))
		return -EINVAL;
	if (span->len > pool->max_len || span->nents > pool->shape.entries ||
	    !fragbuf_pages_hold(&pool->shape, sg_dma_address(span->start.sg) + span->start.skip,
				span->len))
		return register_split(io, pool, access, segs, nr, gfp, fits, 0);

	/* Whoever may have to wait first counts the MRs that it needs, so as to wait only once. */
	mr = fragbuf_mr_take_cached(pool, access, gfp);
	if (unlikely(!mr))
		return register_split(io, pool, access, segs, nr, gfp, fits, 0);
	if (IS_ERR(mr))
		return PTR_ERR(mr);
	err = map_mr(io, mr, span, access, gfp);
	if (unlikely(err)) {
		fragbuf_io_put_mr(io, mr);
		return register_split(io, pool, access, segs, nr, gfp, fits, err);
	}
	bind_mr(io->mrs, mr, segs);
	return set_registered(io, 1, span->len, nr);
}

/* Whole or not at all. If the segments run out, @fits receives what they would have held. */
ssize_t __fragbuf_io_register(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, int access,
			      struct fragbuf_seg *segs, u32 *nr, gfp_t gfp, u32 *fits)
{
	return do_register(io, pool, access, segs, nr, gfp, fits);
}

ssize_t fragbuf_io_register(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, int access,
			    struct fragbuf_seg *segs, u32 *nr, gfp_t gfp)
{
	ssize_t covered = do_register(io, pool, access, segs, nr, gfp, NULL);

	if (likely(covered >= 0))
		return covered;
	trace_fragbuf_io_register(io, io->span.len, 0, covered);
	return fragbuf_failed(covered);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_register);
