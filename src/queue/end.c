// SPDX-License-Identifier: GPL-2.0
/* The send queue: ending a request, and its keys. */
#include "sq.h"

static __always_inline u32 live_mrs_of(const struct fragbuf_io *io)
{
	const struct fragbuf_io_mr *slot;
	u32 count = 0;

	if (io)
		fragbuf_io_for_each_mr(slot, io)
			count += fragbuf_mr_may_be_valid(slot->mr);
	return count;
}

static __always_inline u32 live_keys(const struct fragbuf_req *req)
{
	return live_mrs_of(req->io[0]) + live_mrs_of(req->io[1]) + req->mr_live;
}

static __always_inline struct ib_send_wr *prep_invs(struct fragbuf_io *io, struct ib_send_wr *next)
{
	return io && io->nr_mrs ? fragbuf_io_prep_inv(io, next, 0) : next;
}

static __always_inline void invalidate(struct fragbuf_sq *sq, struct fragbuf_req *req, u32 nr_keys)
{
	struct ib_send_wr *wr = NULL;

	if (req->mr_live) {
		wr = &req->mr->wr.wr;
		wr->next = NULL;
		fragbuf_mr_prep_inv(req->mr, wr);
	}
	wr = prep_invs(req->io[1], prep_invs(req->io[0], wr));
	fragbuf_sq_label(sq, wr, true);

	req->running = true;
	fragbuf_sq_push(sq, (struct fragbuf_chain){
		.req = req, .nr_wrs = nr_keys, .signaled = true, .invalidates = true,
	});
	if (ib_post_send(sq->qp, wr, &sq->bad_wr))
		fragbuf_sq_fail(sq, "the driver refused a LOCAL_INV");
}

/* Moves a request on that is ended and not running. True if the caller is to finish it. */
static __always_inline bool advance(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	u32 nr_keys = live_keys(req);

	lockdep_assert_held(&sq->lock);
	if (!nr_keys)
		return true;
	if (unlikely(sq->state == FRAGBUF_SQ_FLUSHED ||
		     (sq->object.dev->quirks & FRAGBUF_NO_LOCAL_INV)))
		return true;

	if (likely(!fragbuf_sq_has_failed(sq) && nr_keys <= sq->room && list_empty(&sq->ended))) {
		invalidate(sq, req, nr_keys);
	} else {
		list_add_tail(&req->link, &sq->ended);
		if (!fragbuf_sq_has_failed(sq))
			fragbuf_sq_set_state(sq, FRAGBUF_SQ_FULL);
	}
	return false;
}

bool fragbuf_sq_advance(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	return advance(sq, req);
}

/* Hands out room that has come, to LOCAL_INVs first. True if has_room() is to be called. */
bool fragbuf_sq_reopen(struct fragbuf_sq *sq)
{
	struct fragbuf_req *req;
	bool refused = sq->refused;

	lockdep_assert_held(&sq->lock);
	while (sq->state == FRAGBUF_SQ_FULL && !list_empty(&sq->ended)) {
		req = list_first_entry(&sq->ended, struct fragbuf_req, link);
		if (live_keys(req) > sq->room)
			return false;
		list_del(&req->link);
		invalidate(sq, req, live_keys(req));
	}
	if (sq->state != FRAGBUF_SQ_FULL || sq->room < sq->wanted)
		return false;

	sq->wanted = 0;
	sq->refused = false;
	fragbuf_sq_set_state(sq, FRAGBUF_SQ_OPEN);
	return refused;
}

static __always_inline bool ended_own_key(struct fragbuf_req *req, const struct ib_wc *reply)
{
	if ((req->io[0] && fragbuf_io_invalidated_by(req->io[0], reply)) ||
	    (req->io[1] && fragbuf_io_invalidated_by(req->io[1], reply)))
		return true;
	if (!req->mr_live || !fragbuf_mr_invalidated_by(req->mr, reply))
		return false;
	req->mr_live = false;
	return true;
}

static int take_reply(struct fragbuf_req *req, const struct ib_wc *reply)
{
	if (unlikely(reply->status != IB_WC_SUCCESS)) {
		req->err = -ECONNABORTED;
	} else if ((reply->wc_flags & IB_WC_WITH_INVALIDATE) && !ended_own_key(req, reply)) {
		req->err = -EPROTO;
		return -EPROTO;
	}
	return 0;
}

static bool is_open(const struct fragbuf_sq *sq, const struct fragbuf_req *req)
{
	return req->is_open && req->sq == sq;
}

/* For a request that is not. */
static noinline int end_unposted(struct fragbuf_sq *sq, struct fragbuf_req *req,
				 const struct ib_wc *reply)
{
	if (READ_ONCE(req->sq) != sq)
		return -EINVAL;
	if (!req->reserved)
		return -EBUSY;
	if (!reply)
		fragbuf_sq_unreserve(sq, req);
	return -EINVAL;
}

static noinline int end_in_full(struct fragbuf_sq *sq, struct fragbuf_req *req,
				const struct ib_wc *reply)
{
	bool finish = false;
	unsigned long flags;
	int err;

	spin_lock_irqsave(&sq->lock, flags);
	if (likely(is_open(sq, req))) {
		err = reply ? take_reply(req, reply) : 0;
		fragbuf_req_close(req);
		finish = !req->running && advance(sq, req);
	} else {
		err = end_unposted(sq, req, reply);
	}
	spin_unlock_irqrestore(&sq->lock, flags);

	if (finish)
		fragbuf_sq_finish(sq, req);
	return err;
}

static noinline int end_bare(struct fragbuf_sq *sq, struct fragbuf_req *req,
			     const struct ib_wc *reply)
{
	unsigned long flags;

	spin_lock_irqsave(&sq->lock, flags);
	if (unlikely(!is_open(sq, req) || !req->bare)) {
		spin_unlock_irqrestore(&sq->lock, flags);
		return end_in_full(sq, req, reply);
	}
	fragbuf_req_close(req);
	spin_unlock_irqrestore(&sq->lock, flags);
	fragbuf_sq_call_done(sq, req, 0);
	return 0;
}

int fragbuf_sq_end(struct fragbuf_sq *sq, struct fragbuf_req *req, const struct ib_wc *reply)
{
	if (READ_ONCE(req->bare) &&
	    (!reply || (reply->status == IB_WC_SUCCESS && !fragbuf_wc_invalidates(reply))))
		return end_bare(sq, req, reply);
	return end_in_full(sq, req, reply);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_end);
