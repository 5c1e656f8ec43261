// SPDX-License-Identifier: GPL-2.0
/* The send queue: a request's way from its end, through its completions, to its done(). */
#include "../io/end.h"
#include "sq.h"

static void post_invs(struct fragbuf_sq *sq, struct fragbuf_req *req, u32 nr_mrs)
{
	struct fragbuf_chain chain = { .req = req, .nr_wrs = nr_mrs, .invalidates = true };
	struct ib_send_wr *first = NULL, *last = NULL;
	struct fragbuf_mr *mr;

	for (mr = req->mrs; mr; mr = mr->next) {
		if (!fragbuf_mr_may_be_valid(mr))
			continue;
		mr->wr.wr.next = first;
		mr->wr.wr.wr_id = fragbuf_io_wr_id(&sq->quiet);
		mr->wr.wr.send_flags = 0;
		fragbuf_mr_build_inv(mr, &mr->wr.wr);
		first = &mr->wr.wr;
		if (!last)
			last = first;
	}
	req->flags |= FRAGBUF_REQ_RUNNING;
	fragbuf_sq_append(sq, first, last, chain);
	fragbuf_sq_post_batch(sq);
}

/* Posts the LOCAL_INVs that wait for room. Returns whether that was all of them. */
bool fragbuf_sq_post_waiting_invs(struct fragbuf_sq *sq)
{
	struct fragbuf_req *req, *next;

	list_for_each_entry_safe(req, next, &sq->ended, link) {
		u32 nr_mrs = fragbuf_req_count_valid_mrs(req);

		if (fragbuf_sq_has_failed(sq) || nr_mrs > sq->room)
			return false;
		if (nr_mrs) {
			list_del(&req->link);
			post_invs(sq, req, nr_mrs);
		} else {
			/* A late reply has invalidated them meanwhile. */
			list_move_tail(&req->link, &sq->to_finish);
			queue_work(fragbuf_free_wq, &sq->finish_work);
		}
	}
	return !fragbuf_sq_has_failed(sq);
}

/* Whether only their destruction keeps the peer out of the memory of @req's valid MRs. */
static bool needs_dereg(const struct fragbuf_req *req)
{
	const struct fragbuf_mr *mr;

	for (mr = req->mrs; mr; mr = mr->next)
		if (!fragbuf_mr_inv_suffices(mr, req->flags & FRAGBUF_REQ_REPLIED))
			return true;
	return false;
}

/* Has a request wait for the completion of its post. Returns false if that has come. */
static bool wait_for_post(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	struct fragbuf_chain *chain = fragbuf_sq_chain(sq, req->chain);

	/* The count of chains wraps, so the place may be another request's by now. */
	if (!fragbuf_req_in_ring(sq, req) || chain->req)
		return false;
	chain->req = req;
	req->flags |= FRAGBUF_REQ_RUNNING;
	if (sq->head - req->chain <= sq->unsignaled)
		fragbuf_sq_signal(sq);
	return true;
}

static void invalidate_or_wait(struct fragbuf_sq *sq, struct fragbuf_req *req, u32 nr_mrs)
{
	/* Each LOCAL_INV takes the place of its MR's REG_MR, which may still be in the batch. */
	fragbuf_sq_post_batch(sq);
	if (!fragbuf_sq_has_failed(sq) && nr_mrs <= sq->room && list_empty(&sq->ended)) {
		post_invs(sq, req, nr_mrs);
		return;
	}
	list_add_tail(&req->link, &sq->ended);
	if (!fragbuf_sq_has_failed(sq))
		fragbuf_sq_set_state(sq, FRAGBUF_SQ_FULL);
}

/* Takes an ENDED request a step further. Returns true if the caller is to finish it. */
bool fragbuf_sq_advance_slow(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	bool confirmed = req->flags & (FRAGBUF_REQ_REPLIED | FRAGBUF_REQ_COMPLETED);
	u32 nr_mrs = fragbuf_req_count_valid_mrs(req);

	lockdep_assert_held(&sq->queue.lock);

	if (req->flags & FRAGBUF_REQ_RUNNING)
		return false;
	if (sq->state == FRAGBUF_SQ_FLUSHED) {
		if (!confirmed && !req->err)
			req->err = -ECONNABORTED;
	} else if (nr_mrs && !needs_dereg(req)) {
		invalidate_or_wait(sq, req, nr_mrs);
		return false;
	} else if ((nr_mrs || (!confirmed && !req->err)) && wait_for_post(sq, req)) {
		return false;
	}

	if (nr_mrs)
		req->flags |= FRAGBUF_REQ_DEREG;
	if (!req->waiter)
		return true;
	req->state = FRAGBUF_REQ_HANDED_OVER;
	wake_up_process(req->waiter);
	return false;
}

/* The error of an attempt to end a request that is not OPEN. */
int fragbuf_sq_why_not_open(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	u8 state = READ_ONCE(req->state);

	if (state == FRAGBUF_REQ_ENDED || state == FRAGBUF_REQ_HANDED_OVER)
		return req->sq == sq ? -EBUSY : -EINVAL;
	return -EINVAL;
}

/* Notes what the end of a request says. Returns -EPROTO if the reply has named a wrong key. */
static int take_reply(struct fragbuf_sq *sq, struct fragbuf_req *req, const struct ib_wc *reply)
{
	if (!reply) {
		/* The client may be giving up on a reply because of that very failure. */
		if (fragbuf_sq_has_failed(sq))
			req->err = -ECONNABORTED;
		return 0;
	}
	if (unlikely(reply->status != IB_WC_SUCCESS)) {
		req->err = -ECONNABORTED;
		return 0;
	}
	if (reply->wc_flags & IB_WC_WITH_INVALIDATE &&
	    unlikely(!fragbuf_req_invalidated(req, reply->ex.invalidate_rkey))) {
		req->err = -EPROTO;
		return -EPROTO;
	}
	req->flags |= FRAGBUF_REQ_REPLIED;
	return 0;
}

int fragbuf_sq_end(struct fragbuf_sq *sq, struct fragbuf_req *req, const struct ib_wc *reply)
{
	bool finish = false;
	unsigned long flags;
	int err;

	spin_lock_irqsave(&sq->queue.lock, flags);
	if (unlikely(req->flags & FRAGBUF_REQ_CHAN)) {
		err = -EINVAL;
	} else if (likely(fragbuf_req_is_open(sq, req))) {
		err = take_reply(sq, req, reply);
		finish = fragbuf_sq_end_locked(sq, req);
	} else {
		/* A reply that comes before the post is forged, and must change nothing. */
		if (!reply && req->state == FRAGBUF_REQ_PREPARED && req->sq_id == sq->id)
			fragbuf_sq_unreserve(sq, req);
		err = fragbuf_sq_why_not_open(sq, req);
	}
	spin_unlock_irqrestore(&sq->queue.lock, flags);

	if (finish)
		fragbuf_sq_finish(sq, req, FRAGBUF_ATOMIC);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_end);

static void free_message(struct fragbuf_sq *sq, struct fragbuf *msg)
{
	if (unlikely(sq->flush.driver_runs))
		list_add(&msg->item.link, &sq->flush.held_bufs);
	else
		fragbuf_put(msg, FRAGBUF_ATOMIC);
}

/* Tells a request that the chain which it waits for is over. True if it is to be finished. */
static bool chain_is_over(struct fragbuf_sq *sq, const struct fragbuf_chain *chain, int err)
{
	struct fragbuf_req *req = chain->req;
	struct fragbuf_mr *mr;

	req->flags &= ~FRAGBUF_REQ_RUNNING;
	if (!err) {
		req->flags |= FRAGBUF_REQ_COMPLETED;
		for (mr = req->mrs; chain->invalidates && mr; mr = mr->next)
			fragbuf_mr_inv_done(mr);
	} else if (!chain->invalidates && !req->err) {
		req->err = err;
	}
	return req->state == FRAGBUF_REQ_ENDED && fragbuf_sq_advance_slow(sq, req);
}

/* Retires the oldest chains while they are unsignaled and hold only room, except for the last. */
static inline void retire_plain_chains(struct fragbuf_sq *sq)
{
	u32 tail = sq->tail, nr_wrs = 0;

	for (; tail + 1 != sq->head; tail++) {
		const struct fragbuf_chain *chain = fragbuf_sq_chain(sq, tail);

		if ((uintptr_t)chain->msg | (uintptr_t)chain->req | chain->signaled)
			break;
		nr_wrs += chain->nr_wrs;
	}
	sq->tail = tail;
	sq->room += nr_wrs;
	sq->in_flight -= nr_wrs;
}

/*
 * Retires the oldest chains up to a signaled one, whose completion has come. With @err the
 * queue is FLUSHED, and this retires them all.
 */
void fragbuf_sq_retire(struct fragbuf_sq *sq, int err)
{
	struct fragbuf_req *req, *next;
	bool has_room = false;
	unsigned long flags;
	LIST_HEAD(finished);

	spin_lock_irqsave(&sq->queue.lock, flags);
	while (sq->tail != sq->head && (err || !sq->flush.counting)) {
		struct fragbuf_chain chain;

		retire_plain_chains(sq);
		chain = *fragbuf_sq_chain(sq, sq->tail++);
		sq->room += chain.nr_wrs;
		sq->in_flight -= chain.nr_wrs;
		if (chain.msg)
			free_message(sq, chain.msg);

		req = chain.req;
		if (req && req->sent && !chain.invalidates) {
			/* An end meanwhile still finds it RUNNING, so done() comes after this. */
			spin_unlock_irqrestore(&sq->queue.lock, flags);
			req->sent(req, err);
			spin_lock_irqsave(&sq->queue.lock, flags);
		}
		if (req && chain_is_over(sq, &chain, err))
			list_add_tail(&req->link, &finished);
		if (chain.signaled && !err)
			break;
	}
	/* Each waiter has taken the lock since it joined. */
	if (unlikely(waitqueue_active(&sq->wait)))
		wake_up_all(&sq->wait);
	if (unlikely(sq->state == FRAGBUF_SQ_FULL)) {
		has_room = fragbuf_sq_hand_out_room(sq);
		sq->nr_entered += has_room;
	}
	spin_unlock_irqrestore(&sq->queue.lock, flags);

	list_for_each_entry_safe(req, next, &finished, link)
		fragbuf_sq_finish(sq, req, FRAGBUF_ATOMIC);
	if (has_room) {
		sq->attr.has_room(sq->attr.ctx);
		fragbuf_sq_leave(sq);
	}
}

/*
 * siw completes what follows a READ before the READ, so nothing is retired while one is out.
 * A fence would also stop siw's answers to the peer's READs, and so could deadlock.
 */
static noinline void retire_after_reads(struct fragbuf_sq *sq, const struct ib_wc *wc, bool signal)
{
	unsigned long flags;
	u32 count = 0;

	spin_lock_irqsave(&sq->queue.lock, flags);
	sq->reads -= wc->opcode == IB_WC_RDMA_READ;
	sq->held_signals += signal;
	if (!sq->reads)
		swap(count, sq->held_signals);
	spin_unlock_irqrestore(&sq->queue.lock, flags);

	while (count--)
		fragbuf_sq_retire(sq, 0);
}

static __always_inline void completed(struct fragbuf_sq *sq, const struct ib_wc *wc, bool signal)
{
	if (unlikely(wc->status != IB_WC_SUCCESS || READ_ONCE(sq->flush.counting)))
		fragbuf_sq_count_completion(sq, wc);
	else if (unlikely(sq->counts_reads))
		retire_after_reads(sq, wc, signal);
	else if (signal)
		fragbuf_sq_retire(sq, 0);
}

void fragbuf_sq_signal_done(struct ib_cq *cq, struct ib_wc *wc)
{
	completed(container_of(wc->wr_cqe, struct fragbuf_sq, signal), wc, true);
}

void fragbuf_sq_quiet_done(struct ib_cq *cq, struct ib_wc *wc)
{
	completed(container_of(wc->wr_cqe, struct fragbuf_sq, quiet), wc, false);
}

bool fragbuf_sq_completed(struct fragbuf_sq *sq, const struct ib_wc *wc)
{
	if (wc->wr_id != fragbuf_io_wr_id(&sq->signal) &&
	    wc->wr_id != fragbuf_io_wr_id(&sq->quiet) && wc->wr_id != fragbuf_io_wr_id(&sq->last))
		return false;
	/* None of the three handlers writes to the completion. */
	wc->wr_cqe->done(NULL, (struct ib_wc *)wc);
	return true;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_completed);

static noinline void finish_later(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	unsigned long flags;

	spin_lock_irqsave(&sq->queue.lock, flags);
	list_add_tail(&req->link, &sq->to_finish);
	queue_work(fragbuf_free_wq, &sq->finish_work);
	spin_unlock_irqrestore(&sq->queue.lock, flags);
}

void fragbuf_sq_finish_work(struct work_struct *work)
{
	struct fragbuf_sq *sq = container_of(work, struct fragbuf_sq, finish_work);
	struct fragbuf_req *req, *next;
	LIST_HEAD(requests);

	spin_lock_irq(&sq->queue.lock);
	list_splice_init(&sq->to_finish, &requests);
	spin_unlock_irq(&sq->queue.lock);

	list_for_each_entry_safe(req, next, &requests, link) {
		fragbuf_sq_finish(sq, req, FRAGBUF_MAY_SLEEP);
		cond_resched();
	}
}

/* Destroys the MRs that may still be valid. What a driver will not destroy keeps its memory. */
static noinline void destroy_mrs(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	u32 i;

	for (i = 0; i < FRAGBUF_REQ_IOS; i++)
		if (req->io[i] && fragbuf_io_destroy_valid_mrs(req->io[i]))
			req->err = -EBUSY;
	if (req->mr && fragbuf_mr_may_be_valid(req->mr)) {
		if (fragbuf_deregister(req->mr))
			req->err = -EBUSY;
		req->mr = NULL;
	}

	/* A channel has lost an I/O of its reserve, and its QP is the peer's way to the key. */
	if (req->err == -EBUSY && req->flags & FRAGBUF_REQ_CHAN) {
		spin_lock_irq(&sq->queue.lock);
		fragbuf_sq_fail(sq, "the driver will not destroy an MR");
		spin_unlock_irq(&sq->queue.lock);
	}
}

static noinline void give_back_mr_and_bufs(struct fragbuf_req *req)
{
	struct fragbuf *sink = req->buf[0];
	u32 i;

	if (req->mr) {
		req->mr->queued = false;
		fragbuf_mr_put(req->mr);
		req->mr = NULL;
	}
	if (req->flags & FRAGBUF_REQ_HELD)
		return;

	if (sink && (sink->owner == FRAGBUF_DEVICE_WRITES || req->received)) {
		if (req->err)
			fragbuf_received(sink, 0);
		else
			req->err = fragbuf_received(sink, req->received);
	}
	for (i = 0; i < FRAGBUF_REQ_BUFS; i++) {
		if (req->buf[i]) {
			req->buf[i]->queued = false;
			fragbuf_sent(req->buf[i]);
		}
	}
}

static void pages_are_dirty(void *ctx, int err)
{
	struct fragbuf_req *req = ctx;

	fragbuf_sq_finish(req->sq, req, FRAGBUF_MAY_SLEEP);
}

/* Empties an I/O of the request. Returns false if a worker does that, and then finishes. */
static __always_inline bool finish_io(struct fragbuf_req *req, u32 index, enum fragbuf_context ctx)
{
	struct fragbuf_io *io = req->io[index];

	if (likely(io->queued) && !fragbuf_io_finish_queued(io, ctx, pages_are_dirty, req))
		return false;
	if (req->flags & FRAGBUF_REQ_CHAN) {
		req->io[index] = NULL;
		fragbuf_io_pool_put(io);
	}
	return true;
}

static noinline void leave_result_for_waiter(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	unsigned long flags;

	spin_lock_irqsave(&sq->queue.lock, flags);
	req->flags = 0;
	req->state = FRAGBUF_REQ_FINISHED;
	if (req->waiter)
		wake_up_process(req->waiter);
	spin_unlock_irqrestore(&sq->queue.lock, flags);
}

/**
 * fragbuf_sq_finish() - give a request's memory back, and call its done()
 * @sq: the queue
 * @req: a request that is on no list, and so needs no lock
 * @ctx: what the caller allows. What it does not goes to a worker, which calls this again.
 */
void fragbuf_sq_finish(struct fragbuf_sq *sq, struct fragbuf_req *req, enum fragbuf_context ctx)
{
	/* A done() that ends a request must not run the next done() too, or the stack overflows. */
	if (unlikely(req->flags & (FRAGBUF_REQ_DEREG | FRAGBUF_REQ_HELD) ||
		     fragbuf_in_callback())) {
		if (ctx == FRAGBUF_ATOMIC) {
			finish_later(sq, req);
			return;
		}
		if (req->flags & FRAGBUF_REQ_HELD)
			fragbuf_sq_hold_memory(sq, req);
		else if (req->flags & FRAGBUF_REQ_DEREG)
			destroy_mrs(sq, req);
		req->flags &= ~FRAGBUF_REQ_DEREG;
	}

	if ((req->io[0] && !finish_io(req, 0, ctx)) || (req->io[1] && !finish_io(req, 1, ctx)))
		return;
	if (unlikely(fragbuf_req_has_mr_or_bufs(req)))
		give_back_mr_and_bufs(req);

	if (req->done) {
		unsigned long outer = fragbuf_enter_callback();

		req->flags = 0;
		WRITE_ONCE(req->state, FRAGBUF_REQ_IDLE);
		req->done(req, req->err);
		fragbuf_leave_callback(outer);
	} else {
		leave_result_for_waiter(sq, req);
	}

	/* A drain waits for a channel's handler anyway, so that needs no atomic operation. */
	if (READ_ONCE(sq->receiver) == fragbuf_this_context())
		WRITE_ONCE(sq->nr_left, sq->nr_left + 1);
	else
		fragbuf_sq_leave(sq);
}
