// SPDX-License-Identifier: GPL-2.0
/* The send queue: ending a request, and its keys. */
#include "sq.h"

static u32 live_keys(const struct fragbuf_req *req)
{
	u32 i, count = req->mr_live;

	for (i = 0; i < FRAGBUF_REQ_IOS; i++)
		if (req->io[i])
			count += req->io[i]->nr_live;
	return count;
}

static void invalidate(struct fragbuf_sq *sq, struct fragbuf_req *req, u32 nr_keys)
{
	struct ib_send_wr inv = {}, *wr = NULL;
	u32 i;

	if (req->mr_live) {
		fragbuf_mr_prep_inv(req->mr, &inv);
		wr = &inv;
	}
	for (i = 0; i < FRAGBUF_REQ_IOS; i++)
		if (req->io[i] && req->io[i]->nr_live)
			wr = fragbuf_io_prep_inv(req->io[i], wr, 0);
	fragbuf_sq_label(sq, wr, true);

	req->running = true;
	fragbuf_sq_push(sq, (struct fragbuf_chain){
		.req = req, .nr_wrs = nr_keys, .signaled = true, .invalidates = true,
	});
	if (ib_post_send(sq->qp, wr, NULL))
		fragbuf_sq_fail(sq, "the driver refused a LOCAL_INV");
}

/* Moves a request on that is ended and not running. True if the caller is to finish it. */
bool fragbuf_sq_advance(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	u32 nr_keys = live_keys(req);

	lockdep_assert_held(&sq->lock);
	if (!nr_keys || sq->state == FRAGBUF_SQ_FLUSHED ||
	    (sq->object.dev->quirks & FRAGBUF_NO_LOCAL_INV))
		return true;

	if (fragbuf_sq_has_failed(sq)) {
		list_add_tail(&req->link, &sq->ended);
	} else if (nr_keys > sq->room || !list_empty(&sq->ended)) {
		list_add_tail(&req->link, &sq->ended);
		fragbuf_sq_set_state(sq, FRAGBUF_SQ_FULL);
	} else {
		invalidate(sq, req, nr_keys);
	}
	return false;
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

static bool ended_own_key(struct fragbuf_req *req, const struct ib_wc *reply)
{
	u32 i;

	for (i = 0; i < FRAGBUF_REQ_IOS; i++)
		if (req->io[i] && fragbuf_io_invalidated_by(req->io[i], reply))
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

/* For a request that is not open. */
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

int fragbuf_sq_end(struct fragbuf_sq *sq, struct fragbuf_req *req, const struct ib_wc *reply)
{
	bool finish = false;
	unsigned long flags;
	int err;

	spin_lock_irqsave(&sq->lock, flags);
	if (unlikely(READ_ONCE(req->sq) != sq || req->reserved || req->ended)) {
		err = end_unposted(sq, req, reply);
	} else {
		err = reply ? take_reply(req, reply) : 0;
		req->ended = true;
		list_del(&req->link);
		finish = !req->running && fragbuf_sq_advance(sq, req);
	}
	spin_unlock_irqrestore(&sq->lock, flags);

	if (finish)
		fragbuf_sq_finish(req);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_end);
