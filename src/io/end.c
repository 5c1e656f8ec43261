// SPDX-License-Identifier: GPL-2.0
/* The end of an I/O's request: finishing, cancelling and aborting it. */
#include "end.h"

static inline void unpin(struct fragbuf_io *io)
{
	struct fragbuf_map *map = &io->map;

	if (!map->nr_pinned)
		return;
	might_sleep_if(map->written);
	fragbuf_map_unpin(map, 0, map->written,
			  map->written ? FRAGBUF_MAY_LOCK_PAGES : FRAGBUF_ATOMIC);
}

/* Empties an I/O of which nothing was posted. No page is dirtied, so any context will do. */
void fragbuf_io_empty(struct fragbuf_io *io)
{
	fragbuf_io_return_mrs(io);
	fragbuf_io_unmap(io, false);
	io->map.written = false;
	unpin(io);
	fragbuf_io_set_empty(io);
}

/* Whether @wc shows that the LOCAL_INVs have run. A RECV's completion shows nothing of the kind. */
static inline bool completes_invs(const struct fragbuf_io *io, const struct ib_wc *wc)
{
	if (!wc || wc->status != IB_WC_SUCCESS)
		return false;
	if (io->signaled)
		return wc->wr_id == io->inv_id && wc->opcode == IB_WC_LOCAL_INV;
	return !(wc->opcode & IB_WC_RECV);
}

/* Records what @wc shows of the MRs, and returns whether none may be valid any more. */
static inline bool mrs_have_ended(struct fragbuf_io *io, const struct ib_wc *wc)
{
	struct fragbuf_io_mr *slot;

	for (slot = io->mrs; slot < io->mrs + io->nr_mrs; slot++) {
		struct fragbuf_mr *mr = slot->mr;

		if (!fragbuf_mr_may_be_valid(mr))
			continue;
		if (mr->state != FRAGBUF_MR_INVALIDATING || !completes_invs(io, wc) ||
		    !fragbuf_mr_inv_suffices(mr, io->replied))
			return false;
		fragbuf_mr_inv_done(mr);
	}
	return true;
}

int fragbuf_io_finish(struct fragbuf_io *io, const struct ib_wc *wc)
{
	if (unlikely(io->state >= FRAGBUF_IO_STUCK || io->queued || !mrs_have_ended(io, wc))) {
		trace_fragbuf_io_finish(io, io->span.len, io->nr_mrs, -EBUSY);
		return -EBUSY;
	}

	trace_fragbuf_io_finish(io, io->span.len, io->nr_mrs, 0);
	fragbuf_io_return_mrs(io);
	fragbuf_io_unmap(io, false);
	unpin(io);
	fragbuf_io_set_empty(io);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_finish);

int fragbuf_io_cancel(struct fragbuf_io *io, const struct ib_send_wr *unposted)
{
	struct fragbuf_io_mr *slot;

	if (io->state > FRAGBUF_IO_REGISTERED || io->queued)
		return -EBUSY;
	if (fragbuf_io_was_posted(io)) {
		/* Nothing of it was posted if its first REG_MR was not. */
		while (unposted && unposted != &io->mrs[0].mr->wr.wr)
			unposted = unposted->next;
		if (!unposted || fragbuf_io_mr_states(io) != BIT(FRAGBUF_MR_LIVE))
			return -EBUSY;
		for (slot = io->mrs; slot < io->mrs + io->nr_mrs; slot++)
			fragbuf_mr_reg_not_posted(slot->mr);
	}

	trace_fragbuf_io_finish(io, io->span.len, io->nr_mrs, 0);
	fragbuf_io_empty(io);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_cancel);

/* Returns or destroys the MR of @slot. One that the driver will not destroy stays there. */
static int abort_mr(struct fragbuf_io *io, struct fragbuf_io_mr *slot)
{
	struct fragbuf_mr *mr = slot->mr;
	int err;

	WRITE_ONCE(slot->mr, NULL);
	if (!fragbuf_mr_may_be_valid(mr)) {
		fragbuf_io_return_mr(io, mr);
		return 0;
	}

	err = fragbuf_mr_destroy(mr);
	if (err) {
		WRITE_ONCE(slot->mr, mr);
		fragbuf_mr_mark_dereg_failed(mr, err);
		io->map.exposed |= !!(mr->access & FRAGBUF_REMOTE_ACCESS);
	}
	return err;
}

/* These MRs reach no memory, so the caller need not know if the driver keeps one. */
static void dereg_unpooled(struct fragbuf_io *io)
{
	struct fragbuf_mr *mr, *next;

	list_for_each_entry_safe(mr, next, &io->to_dereg, item.link) {
		int err = fragbuf_mr_destroy(mr);

		if (err)
			fragbuf_mr_retry_or_leak(mr, err);
	}
	INIT_LIST_HEAD(&io->to_dereg);
}

/* Gives the caller its memory back, though the adapter may still reach it. */
static void detach(struct fragbuf_io *io)
{
	if (io->was_stuck)
		return;
	if (io->region)
		fragbuf_io_sync_region(io);
	if (io->map.state == FRAGBUF_MAP_MAPPED && io->map.written)
		fragbuf_map_sync_for_cpu(&io->map);
	fragbuf_map_detach(&io->map);
	io->was_stuck = true;
}

/* Returns or destroys each MR, and unmaps. If the driver keeps one, the memory is detached. */
static int end_mrs(struct fragbuf_io *io)
{
	/* Any other reference is from fragbuf_io_hold_for_driver(). */
	int err = refcount_read(&io->map.refs) > 1 ? -EBUSY : 0;
	struct fragbuf_io_mr *slot;

	for (slot = io->mrs; slot < io->mrs + io->nr_mrs; slot++) {
		int refusal = slot->mr ? abort_mr(io, slot) : 0;

		if (refusal)
			err = refusal;
	}
	dereg_unpooled(io);
	if (err) {
		detach(io);
		return err;
	}

	io->nr_mrs = 0;
	fragbuf_io_unmap(io, io->was_stuck);
	io->was_stuck = false;
	io->map.exposed = false;
	return 0;
}

/* The part of an abort that leaves the pages pinned. */
static int abort_mrs(struct fragbuf_io *io)
{
	u32 nr_mrs = io->nr_mrs;
	int err = end_mrs(io);

	if (io->state == FRAGBUF_IO_EMPTY)
		return 0;
	fragbuf_count(FRAGBUF_IO_ABORTS, 1);
	trace_fragbuf_io_abort(io, io->span.len, nr_mrs, err);
	if (err && io->state != FRAGBUF_IO_STUCK)
		fragbuf_io_set_state(io, FRAGBUF_IO_STUCK);
	return err;
}

int fragbuf_io_abort(struct fragbuf_io *io)
{
	int err;

	might_sleep();
	if (fragbuf_io_is_lent(io))
		return -EBUSY;

	err = abort_mrs(io);
	if (err || io->state == FRAGBUF_IO_EMPTY)
		return err;
	unpin(io);
	fragbuf_io_set_empty(io);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_abort);

/* The owner may reuse or free the I/O as soon as its state has changed. */
static void call_done(struct fragbuf_io *io, int err)
{
	void (*done)(void *ctx, int err) = io->done;
	void *ctx = io->done_ctx;

	if (!err) {
		fragbuf_map_reset(&io->map);
		io->dir = DMA_NONE;
		io->span.len = 0;
	}
	io->since = jiffies;
	/* Pairs with the owner's check of the state, after which it may free the I/O. */
	smp_store_release(&io->state, err ? FRAGBUF_IO_STUCK : FRAGBUF_IO_EMPTY);
	done(ctx, err);
}

static void call_done_unpinned(struct fragbuf_map *map)
{
	call_done(container_of(map, struct fragbuf_io, map), 0);
}

void fragbuf_io_end_work(struct work_struct *work)
{
	struct fragbuf_io *io = container_of(work, struct fragbuf_io, work);
	u32 nr_mrs = io->nr_mrs;
	int err = end_mrs(io);

	trace_fragbuf_io_abort(io, io->span.len, nr_mrs, err);
	if (!err && fragbuf_io_finish_sleeps(io)) {
		fragbuf_map_unpin_async(&io->map, call_done_unpinned);
		return;
	}
	if (!err)
		unpin(io);
	call_done(io, err);
}

static void lend_to_worker(struct fragbuf_io *io, void (*done)(void *ctx, int err), void *ctx)
{
	io->done = done;
	io->done_ctx = ctx;
	fragbuf_io_set_state(io, FRAGBUF_IO_ABORTING);
}

int fragbuf_io_abort_async(struct fragbuf_io *io, void (*done)(void *ctx, int err), void *ctx)
{
	if (!done)
		return -EINVAL;
	if (fragbuf_io_is_lent(io))
		return -EBUSY;

	fragbuf_count(FRAGBUF_IO_ABORTS, io->state != FRAGBUF_IO_EMPTY);
	lend_to_worker(io, done, ctx);
	queue_work(fragbuf_free_wq, &io->work);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_abort_async);

/* The rest of fragbuf_io_finish_queued(), for an I/O with user pages. */
bool fragbuf_io_finish_pinned(struct fragbuf_io *io, enum fragbuf_context ctx,
			      void (*done)(void *ctx, int err), void *done_ctx)
{
	if (fragbuf_io_finish_sleeps(io) && ctx != FRAGBUF_MAY_LOCK_PAGES &&
	    !fragbuf_map_unpin_if_dirty(&io->map)) {
		lend_to_worker(io, done, done_ctx);
		fragbuf_map_unpin_async(&io->map, call_done_unpinned);
		return false;
	}
	unpin(io);
	fragbuf_io_set_empty(io);
	return true;
}

/* Destroys the MRs of a send queue's I/O that are still valid. After an error the I/O is STUCK. */
int fragbuf_io_destroy_valid_mrs(struct fragbuf_io *io)
{
	return fragbuf_io_mr_states(io) >= BIT(FRAGBUF_MR_LIVE) ? abort_mrs(io) : 0;
}

/*
 * Makes an I/O STUCK whose work requests are in a QP that will not stop. Its MRs and the caller
 * each get a reference on its map, which stays mapped until they have dropped those.
 */
void fragbuf_io_hold_for_driver(struct fragbuf_io *io)
{
	struct fragbuf_io_mr *slot;

	fragbuf_map_hold(&io->map, true);
	for (slot = io->mrs; slot < io->mrs + io->nr_mrs; slot++) {
		struct fragbuf_mr *mr = slot->mr;

		WRITE_ONCE(slot->mr, NULL);
		mr->map = fragbuf_map_hold(&io->map, true);
		fragbuf_mr_hold_for_driver(mr);
	}
	abort_mrs(io);
}
