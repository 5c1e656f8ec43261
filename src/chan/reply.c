// SPDX-License-Identifier: GPL-2.0
/*
 * A channel's request after its send: its reply, its cancelling, and waiting for its end.
 *
 * A message that invalidates a key is nearly always the reply of that key's request. So the
 * channel only keeps the key while received() runs, for fragbuf_chan_reply() to find it among
 * the request's own. Only if that has not happened is the MR looked up in the pools.
 */
#include "chan.h"

/* A cancel may destroy an MR whose invalidation by the peer is still in the CQ. */
static bool was_cancelled(const struct fragbuf_channel *chan, u32 rkey)
{
	u32 i;

	for (i = 0; i < FRAGBUF_CHAN_OLD_RKEYS && i < chan->nr_cancelled_rkeys; i++)
		if (chan->cancelled_rkeys[i] == rkey)
			return true;
	return false;
}

static noinline void note_invalidation(struct fragbuf_channel *chan)
{
	struct fragbuf_sq *sq = chan->pub.sq;
	unsigned long flags;
	u32 i;

	spin_lock_irqsave(&sq->queue.lock, flags);
	for (i = 0; chan->rkey_pending && i < ARRAY_SIZE(chan->stages); i++) {
		struct fragbuf_mr_pool *mrs = chan->stages[i].mrs;

		if (mrs && fragbuf_mr_pool_invalidated(mrs, chan->rkey))
			chan->rkey_pending = false;
	}
	if (chan->rkey_pending && !was_cancelled(chan, chan->rkey)) {
		fragbuf_rq_stop(chan->pub.rq, NULL);
		fragbuf_sq_fail(sq, "the peer has invalidated a key that is not the channel's");
	}
	chan->rkey_pending = false;
	spin_unlock_irqrestore(&sq->queue.lock, flags);
}

void fragbuf_chan_recv_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct fragbuf_recv *slot = fragbuf_rq_start_delivery(wc);
	enum fragbuf_rq_action action = FRAGBUF_RQ_STREAM;
	struct fragbuf_channel *chan;

	if (!slot)
		return;
	chan = slot->rq->attr.ctx;
	if (wc->wc_flags & IB_WC_WITH_INVALIDATE) {
		chan->rkey = wc->ex.invalidate_rkey;
		/* Pairs with fragbuf_chan_reply(), which another CPU may be calling. */
		smp_store_release(&chan->rkey_pending, true);
	}
	WRITE_ONCE(chan->pub.sq->receiver, fragbuf_this_context());
	if (likely(chan->attr.received))
		action = chan->attr.received(chan->attr.ctx, slot->buf, wc);
	WRITE_ONCE(chan->pub.sq->receiver, 0);
	/* Pairs with fragbuf_chan_reply(), whose last look at the key precedes the next one. */
	if (unlikely(smp_load_acquire(&chan->rkey_pending)))
		note_invalidation(chan);
	if (action != FRAGBUF_RQ_REPOST || !fragbuf_rq_try_keep_used(slot->rq, slot))
		fragbuf_rq_end_delivery(slot, action);
}

static inline bool awaits_reply(const struct fragbuf_sq *sq, const struct fragbuf_req *req)
{
	return fragbuf_req_is_open(sq, req) && req->flags & FRAGBUF_REQ_CHAN;
}

static inline void count_off_reply(struct fragbuf_channel *chan)
{
	WRITE_ONCE(chan->nr_replies, chan->nr_replies - 1);
	fragbuf_rq_matched(chan->pub.rq);
}

/* Returns true if the caller is to finish the request. */
static __always_inline bool end_request(struct fragbuf_channel *chan, struct fragbuf_req *req)
{
	fragbuf_chan_end_turn(chan);
	return fragbuf_sq_end_locked(chan->pub.sq, req);
}

int fragbuf_chan_reply(struct fragbuf_chan *pub, struct fragbuf_req *req)
{
	struct fragbuf_channel *chan = to_fragbuf_channel(pub);
	struct fragbuf_sq *sq = pub->sq;
	bool finish = false;
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&sq->queue.lock, flags);
	if (likely(req && awaits_reply(sq, req))) {
		/* Both pair with fragbuf_chan_recv_done(). */
		if (smp_load_acquire(&chan->rkey_pending) &&
		    fragbuf_req_invalidated(req, chan->rkey))
			smp_store_release(&chan->rkey_pending, false); /* see above */
		req->flags |= FRAGBUF_REQ_REPLIED;
		count_off_reply(chan);
		finish = end_request(chan, req);
	} else {
		/* This is the late reply of a cancelled request, and has used up its RECV. */
		if (chan->nr_cancelled) {
			WRITE_ONCE(chan->nr_cancelled, chan->nr_cancelled - 1);
			count_off_reply(chan);
		}
		if (req)
			err = fragbuf_sq_why_not_open(sq, req);
	}
	spin_unlock_irqrestore(&sq->queue.lock, flags);

	if (finish)
		fragbuf_sq_finish(sq, req, FRAGBUF_ATOMIC);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_chan_reply);

static bool cancel_request(struct fragbuf_channel *chan, struct fragbuf_req *req)
{
	const struct fragbuf_mr *mr;

	for (mr = req->mrs; mr; mr = mr->next)
		chan->cancelled_rkeys[chan->nr_cancelled_rkeys++ % FRAGBUF_CHAN_OLD_RKEYS] =
			mr->ib->rkey;
	/* Its reply may still come. At the depth, every RECV that can be wanted is posted. */
	if (chan->nr_cancelled < chan->attr.depth)
		WRITE_ONCE(chan->nr_cancelled, chan->nr_cancelled + 1);
	else
		count_off_reply(chan);
	if (!req->err)
		req->err = -ECANCELED;
	return end_request(chan, req);
}

int fragbuf_chan_cancel(struct fragbuf_chan *pub, struct fragbuf_req *req)
{
	struct fragbuf_channel *chan = to_fragbuf_channel(pub);
	bool finish = false, unsent = false;
	struct fragbuf_sq *sq = pub->sq;
	unsigned long flags;
	int err = 0;

	if (!req)
		return -EINVAL;

	spin_lock_irqsave(&sq->queue.lock, flags);
	fragbuf_sq_post_batch(sq);
	if (awaits_reply(sq, req))
		finish = cancel_request(chan, req);
	else if (fragbuf_chan_has_prepared(chan, req))
		unsent = true;
	else
		err = fragbuf_sq_why_not_open(sq, req);
	spin_unlock_irqrestore(&sq->queue.lock, flags);

	if (finish)
		fragbuf_sq_finish(sq, req, FRAGBUF_ATOMIC);
	if (unsent)
		fragbuf_chan_unprepare(req);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_chan_cancel);

/* Returns 0 once the waiter has the request or its result; or -EINTR or -ETIMEDOUT. */
static int sleep_until_over(struct fragbuf_sq *sq, struct fragbuf_req *req, unsigned int state,
			    unsigned long timeout)
{
	struct fragbuf_wait wait = FRAGBUF_WAIT(state, timeout);
	int err = 0;

	while (!err && req->state < FRAGBUF_REQ_HANDED_OVER)
		err = fragbuf_wait_step(&wait, sq->queue.poller, &sq->queue.lock);
	return err;
}

/* The request has a waiter, so none of these leaves it for the caller to finish. */
static void stop_request(struct fragbuf_channel *chan, struct fragbuf_req *req)
{
	struct fragbuf_sq *sq = chan->pub.sq;

	if (awaits_reply(sq, req)) {
		cancel_request(chan, req);
	} else if (req->state == FRAGBUF_REQ_OPEN) {
		req->err = -ECANCELED;
		fragbuf_sq_end_locked(sq, req);
	} else if (req->flags == (FRAGBUF_REQ_CHAN | FRAGBUF_REQ_RUNNING) && !req->io[0] &&
		   !req->mr) {
		/* A message that was copied can still go, and its sender need not wait for that. */
		fragbuf_sq_chain(sq, req->chain)->req = NULL;
		req->flags &= ~FRAGBUF_REQ_RUNNING;
		req->err = -ECANCELED;
		fragbuf_sq_advance_slow(sq, req);
	}
}

/* Not even a killed task may have its memory back while the adapter can reach it. */
static void give_up_request(struct fragbuf_channel *chan, struct fragbuf_req *req)
{
	struct fragbuf_sq *sq = chan->pub.sq;

	stop_request(chan, req);
	if (!sleep_until_over(sq, req, TASK_UNINTERRUPTIBLE, FRAGBUF_CANCEL_TIMEOUT))
		return;
	fragbuf_rq_stop(chan->pub.rq, NULL);
	fragbuf_sq_fail(sq, "a request that was given up could not be ended in time");
	sleep_until_over(sq, req, TASK_UNINTERRUPTIBLE, MAX_SCHEDULE_TIMEOUT);
}

static int wait_for_request(struct fragbuf_channel *chan, struct fragbuf_req *req,
			    unsigned long timeout)
{
	struct fragbuf_sq *sq = chan->pub.sq;
	int why;

	if (req->done || req->waiter || req->state < FRAGBUF_REQ_OPEN || req->sq != sq)
		return -EINVAL;

	req->waiter = current;
	why = sleep_until_over(sq, req, TASK_KILLABLE, timeout);
	if (why)
		give_up_request(chan, req);
	if (req->state == FRAGBUF_REQ_HANDED_OVER) {
		spin_unlock_irq(&sq->queue.lock);
		fragbuf_sq_finish(sq, req, FRAGBUF_MAY_LOCK_PAGES);
		spin_lock_irq(&sq->queue.lock);
	}
	req->waiter = NULL;
	req->state = FRAGBUF_REQ_IDLE;

	if (why && (req->err == -ECANCELED || req->err == -ECONNABORTED))
		return why;
	return req->err;
}

static int wait_until_all_sent(struct fragbuf_sq *sq, unsigned long timeout)
{
	struct fragbuf_wait wait = FRAGBUF_WAIT(TASK_KILLABLE, timeout);
	DECLARE_WAITQUEUE(entry, current);
	u32 end = sq->head;
	int err = 0;

	fragbuf_sq_signal(sq);
	add_wait_queue(&sq->wait, &entry);
	while (!err && !fragbuf_sq_has_failed(sq) && (s32)(end - sq->tail) > 0)
		err = fragbuf_wait_step(&wait, sq->queue.poller, &sq->queue.lock);
	remove_wait_queue(&sq->wait, &entry);
	return fragbuf_sq_has_failed(sq) ? -ECONNABORTED : err;
}

int fragbuf_chan_wait(struct fragbuf_chan *pub, struct fragbuf_req *req, unsigned long timeout)
{
	struct fragbuf_channel *chan = to_fragbuf_channel(pub);
	struct fragbuf_sq *sq = pub->sq;
	int err;

	if (fragbuf_chan_in_callback(chan))
		return -EDEADLK;
	might_sleep();

	spin_lock_irq(&sq->queue.lock);
	sq->nr_waiting++;
	fragbuf_sq_post_batch(sq);
	if (req)
		err = wait_for_request(chan, req, timeout);
	else
		err = wait_until_all_sent(sq, timeout);
	fragbuf_sq_stop_waiting(sq);
	spin_unlock_irq(&sq->queue.lock);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_chan_wait);
