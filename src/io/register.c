// SPDX-License-Identifier: GPL-2.0
/* Registering an I/O: taking MRs from a pool, and mapping a part of the I/O into each. */
#include "../mr/list.h"
#include "register.h"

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
int fragbuf_io_map_copy_of_list(struct fragbuf_io *io, struct fragbuf_mr *mr,
				const struct fragbuf_span *span, gfp_t gfp)
{
	bool has_room = !io->map.nents && span->nents <= io->map.max_nents;

	return fragbuf_mr_map_pieces(mr, span->nents, span->len, has_room ? io->map.sgl : NULL,
				     write_list, span, gfp);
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
		err = fragbuf_io_map_mr(io, mr, &io->mrs[i++].span, access, gfp);
		if (err)
			goto err_put;
	}
	i = 0;
	list_for_each_entry(mr, &mrs, item.link) {
		fragbuf_io_bind_mr(&io->mrs[i], mr, &segs[i]);
		i++;
	}
	return 0;

err_put:
	list_for_each_entry_safe(mr, next, &mrs, item.link)
		fragbuf_io_put_mr(io, mr);
	return fragbuf_pool_core_failed(&pool->core, count, err);
}

/*
 * Registers an I/O in as many MRs as its layout needs. @tried is the driver's error for all of
 * it in one MR, or 0. With @whole, the caller wants all or nothing even of a partial I/O. If the
 * segments then run out, the I/O's reach is the length that they would have held.
 */
ssize_t fragbuf_io_register_split(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, int access,
				  struct fragbuf_seg *segs, u32 *nr, gfp_t gfp, bool whole,
				  int tried)
{
	u32 room = min(*nr, io->max_mrs), covered, count;
	int err;

	if (whole)
		room = min(room, READ_ONCE(pool->core.max));
	count = plan_mrs(io, pool, room, &covered);

	/* If the plan has found no gap, it was the driver that failed. */
	if (tried && io->mrs[0].span.len == io->span.len)
		return fragbuf_pool_core_failed(&pool->core, 1, tried);
	if (covered < io->span.len && (whole || !io->partial)) {
		if (whole)
			io->reach = covered;
		return -EMSGSIZE;
	}

	err = take_and_map_mrs(io, pool, count, access, segs, gfp);
	if (err)
		return err;
	return fragbuf_io_set_registered(io, count, covered, nr);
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
		covered = fragbuf_io_register_mapped(io, pool, access, segs, nr, gfp, false);

	if (likely(covered >= 0))
		return covered;
	trace_fragbuf_io_register(io, io->span.len, 0, covered);
	return fragbuf_failed(covered);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_register);

/*
 * Follows an attempt that has failed with @len, and empties the I/O. Only the mapping shows how
 * far the segments reach. If they end short, this starts again with just that much.
 * The rest would otherwise stay mapped, and behind a bounce buffer its old bytes would come
 * back over those that the caller's next I/O has put there.
 */
ssize_t fragbuf_io_register_less(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
				 struct iov_iter *iter, const struct iov_iter *start,
				 struct fragbuf_seg *segs, u32 *nr, gfp_t gfp, ssize_t len)
{
	while (len < 0) {
		u32 fits = len == -EMSGSIZE ? io->reach : 0;

		fragbuf_io_empty(io);
		*iter = *start;
		io->reach = 0;
		if (!fits) {
			trace_fragbuf_io_register(io, 0, 0, len);
			return fragbuf_failed(len);
		}
		len = fragbuf_io_add_and_register(io, pool, iter, fits, segs, nr, gfp);
	}
	return len;
}

ssize_t fragbuf_io_register_iter(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
				 struct iov_iter *iter, size_t max_len, struct fragbuf_seg *segs,
				 u32 *nr, gfp_t gfp)
{
	if (unlikely(io->state != FRAGBUF_IO_EMPTY))
		return fragbuf_failed(-EBUSY);
	if (unlikely(!pool || pool->pd != io->pd || !*nr))
		return fragbuf_failed(-EINVAL);
	return __fragbuf_io_register_iter(io, pool, iter, min_t(size_t, max_len, io->max_len), segs,
					  nr, gfp);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_register_iter);
