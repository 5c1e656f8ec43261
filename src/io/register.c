// SPDX-License-Identifier: GPL-2.0
/* Registering an I/O: taking MRs from a pool, and mapping a part of the I/O into each. */
#include "../mr/list.h"
#include "add.h"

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

/* An I/O on a region or an adopted list does not use its own list, which can hold the copy. */
static noinline int map_copy_of_list(struct fragbuf_io *io, struct fragbuf_mr *mr,
				     const struct fragbuf_span *span, gfp_t gfp)
{
	bool has_room = !io->map.nents && span->nents <= io->map.max_nents;

	return fragbuf_mr_map_pieces(mr, span->nents, span->len, has_room ? io->map.sgl : NULL,
				     write_list, span, gfp);
}

/*
 * The driver gets the I/O's own entries only if they are exactly the span. siw takes no offset
 * into a list, and refuses one that is longer than the MR, whatever its entries hold.
 */
static __always_inline int map_mr(struct fragbuf_io *io, struct fragbuf_mr *mr,
				  const struct fragbuf_span *span, int access, gfp_t gfp)
{
	struct scatterlist *sg = span->start.sg;

	mr->access = access;
	mr->io = io;
	if (unlikely(!span->exact || span->nents > mr->shape.entries)) {
		if (span->nents > 1)
			return map_copy_of_list(io, mr, span, gfp);
		fragbuf_sg_set_dma(mr->short_list, sg_dma_address(sg) + span->start.skip,
				   span->len);
		sg = mr->short_list;
	}
	return fragbuf_mr_map_sg(mr, sg, span->nents, span->len, gfp);
}

static __always_inline void bind_mr(struct fragbuf_io_mr *slot, struct fragbuf_mr *mr,
				    struct fragbuf_seg *seg)
{
	const struct ib_mr *ib = mr->ib;

	fragbuf_mr_bind(mr);
	slot->mr = mr;
	slot->rkey = ib->rkey;
	*seg = (struct fragbuf_seg){ .addr = ib->iova, .len = mr->len, .rkey = ib->rkey };
}

/* Splits the I/O at gaps and at the MRs' limits, and returns how many MRs that takes. */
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

/* Takes an MR for each of the @count spans that have been planned, or none. */
static int take_and_map_mrs(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, u32 count,
			    int access, struct fragbuf_seg *segs, gfp_t gfp)
{
	struct fragbuf_mr *mr, *next;
	LIST_HEAD(mrs);
	u32 i = 0;
	int err;

	err = fragbuf_mr_take_bulk(pool, count, access, gfp, !(gfp & __GFP_NORETRY), &mrs);
	if (err)
		return err;

	list_for_each_entry(mr, &mrs, item.link) {
		err = map_mr(io, mr, &io->mrs[i++].span, access, gfp);
		if (err)
			goto err_put;
	}
	i = 0;
	list_for_each_entry(mr, &mrs, item.link) {
		bind_mr(&io->mrs[i], mr, &segs[i]);
		i++;
	}
	return 0;

err_put:
	list_for_each_entry_safe(mr, next, &mrs, item.link)
		fragbuf_io_put_mr(io, mr);
	return fragbuf_pool_core_failed(&pool->core, count, err);
}

static __always_inline ssize_t set_registered(struct fragbuf_io *io, u32 count, u32 covered,
					      u32 *nr)
{
	/* Pairs with show(), which follows the slots to their MRs. */
	smp_store_release(&io->nr_mrs, count);
	*nr = count;
	fragbuf_io_set_state(io, FRAGBUF_IO_REGISTERED);
	trace_fragbuf_io_register(io, covered, count, 0);
	return covered;
}

/*
 * Registers an I/O in as many MRs as its layout needs. @tried is the driver's error for all of
 * it in one MR, or 0. If the segments run out, @fits, unless it is NULL, receives the length
 * that they would have held.
 */
static noinline ssize_t register_split(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
				       int access, struct fragbuf_seg *segs, u32 *nr, gfp_t gfp,
				       u32 *fits, int tried)
{
	u32 covered, count = plan_mrs(io, pool, min(*nr, io->max_mrs), &covered);
	int err;

	/* If the plan has found no gap, it was the driver that failed. */
	if (tried && io->mrs[0].span.len == io->span.len)
		return fragbuf_pool_core_failed(&pool->core, 1, tried);
	if (covered < io->span.len && (fits || !io->partial)) {
		if (fits)
			*fits = covered;
		return -EMSGSIZE;
	}

	err = take_and_map_mrs(io, pool, count, access, segs, gfp);
	if (err)
		return err;
	return set_registered(io, count, covered, nr);
}

/*
 * Most I/Os have no gap, and fit one MR. If the length allows it, this tries one without a
 * walk through the list, since the driver stops short at a gap anyway.
 */
static __always_inline ssize_t register_mapped(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
					       int access, struct fragbuf_seg *segs, u32 *nr,
					       gfp_t gfp, u32 *fits)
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
	err = map_mr(io, mr, span, access, gfp);
	if (likely(!err)) {
		bind_mr(io->mrs, mr, segs);
		return set_registered(io, 1, span->len, nr);
	}
	fragbuf_io_put_mr(io, mr);
split:
	return register_split(io, pool, access, segs, nr, gfp, fits, err);
}

ssize_t fragbuf_io_register(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, int access,
			    struct fragbuf_seg *segs, u32 *nr, gfp_t gfp)
{
	ssize_t covered;

	if (unlikely(io->state != FRAGBUF_IO_MAPPED || io->queued))
		covered = fragbuf_io_out_of_order(io);
	else if (unlikely(!pool || pool->pd != io->pd || !*nr ||
			  fragbuf_check_access(io->dir, &access)))
		covered = -EINVAL;
	else
		covered = register_mapped(io, pool, access, segs, nr, gfp, NULL);

	if (likely(covered >= 0))
		return covered;
	trace_fragbuf_io_register(io, io->span.len, 0, covered);
	return fragbuf_failed(covered);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_register);

/* Adds, maps and registers up to @len bytes. After an error the I/O may not be empty. */
static __always_inline ssize_t add_and_register(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
						struct iov_iter *iter, u32 len,
						struct fragbuf_seg *segs, u32 *nr, gfp_t gfp,
						u32 *fits)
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
		if (ret <= 0)
			return ret;
	}
	ret = __fragbuf_io_map(io, dir);
	if (unlikely(ret))
		return ret;
	return register_mapped(io, pool, access, segs, nr, gfp, fits);
}

/*
 * Only the mapping shows how far the segments reach. If they end short, this starts again with
 * just that much. The rest would otherwise stay mapped, and behind a bounce buffer its old
 * bytes would come back over those that the caller's next I/O has put there.
 */
ssize_t fragbuf_io_register_iter(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
				 struct iov_iter *iter, size_t max_len, struct fragbuf_seg *segs,
				 u32 *nr, gfp_t gfp)
{
	const struct iov_iter start = *iter;
	u32 room = min(*nr, io->max_mrs), fits;
	ssize_t len;

	if (unlikely(io->state != FRAGBUF_IO_EMPTY))
		return fragbuf_failed(-EBUSY);
	if (unlikely(!pool || pool->pd != io->pd || !room))
		return fragbuf_failed(-EINVAL);

	room = min(room, READ_ONCE(pool->core.max));
	fits = min3(iov_iter_count(iter), max_len, (size_t)io->max_len);
	fits = min((u64)fits, (u64)room * pool->max_len);
	do {
		u32 want = fits;

		fits = 0;
		len = add_and_register(io, pool, iter, want, segs, &room, gfp, &fits);
		if (likely(len >= 0)) {
			*nr = len ? room : 0;
			return len;
		}
		fragbuf_io_empty(io);
		*iter = start;
	} while (fits);

	trace_fragbuf_io_register(io, 0, 0, len);
	return fragbuf_failed(len);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_register_iter);
