// SPDX-License-Identifier: GPL-2.0
/* The send queue: retiring chains, by their completions or once the QP has been flushed. */
#include "sq.h"

static inline struct fragbuf_chain *pop(struct fragbuf_sq *sq)
{
	struct fragbuf_chain *chain = &sq->ring[sq->tail++ & sq->mask];

	lockdep_assert_held(&sq->lock);
	sq->room += chain->nr_wrs;
	if (chain->msg)
		fragbuf_put(chain->msg, FRAGBUF_ATOMIC);
	return chain;
}

static __always_inline void io_keys_ended(struct fragbuf_io *io)
{
	struct fragbuf_io_mr *slot;

	fragbuf_io_for_each_mr(slot, io)
		fragbuf_mr_inv_done(slot->mr);
}

static __always_inline void keys_ended(struct fragbuf_req *req)
{
	if (req->io[0])
		io_keys_ended(req->io[0]);
	if (req->io[1])
		io_keys_ended(req->io[1]);
	if (req->mr)
		fragbuf_mr_inv_done(req->mr);
	req->mr_live = false;
}

/* An end meanwhile still finds it running, and so done() comes after this. */
static noinline void call_sent(struct fragbuf_sq *sq, struct fragbuf_req *req, int err,
			       unsigned long flags)
	__must_hold(&sq->lock)
{
	spin_unlock_irqrestore(&sq->lock, flags);
	req->sent(req, err);
	spin_lock_irqsave(&sq->lock, flags);
}

/* The chain that @req waits for is over. May drop the lock. True if @req is to be finished. */
static __always_inline bool stop_running(struct fragbuf_sq *sq, struct fragbuf_req *req,
					 bool invalidates, int err, unsigned long flags)
	__must_hold(&sq->lock)
{
	if (invalidates) {
		/* Whatever keys a flush has left are destroyed. */
		if (!err)
			keys_ended(req);
		req->running = false;
		return true;
	}
	req->err = req->err ?: err;
	if (req->sent)
		call_sent(sq, req, err, flags);
	req->running = false;
	return !req->is_open && fragbuf_sq_advance(sq, req);
}

static void retire(struct fragbuf_sq *sq)
{
	bool has_room = false, finish;
	struct fragbuf_chain *chain;
	struct fragbuf_req *req;
	unsigned long flags;

	spin_lock_irqsave(&sq->lock, flags);
	/* With two pollers, the last completion can overtake this one. */
	if (unlikely(sq->state == FRAGBUF_SQ_FLUSHED)) {
		spin_unlock_irqrestore(&sq->lock, flags);
		return;
	}
	do
		chain = pop(sq);
	while (!chain->signaled);

	req = chain->req;
	finish = req && stop_running(sq, req, chain->invalidates, 0, flags);
	if (unlikely(sq->state == FRAGBUF_SQ_FULL)) {
		has_room = fragbuf_sq_reopen(sq);
		sq->entered += has_room;
	}
	spin_unlock_irqrestore(&sq->lock, flags);

	if (finish)
		fragbuf_sq_finish(sq, req);
	if (has_room) {
		sq->attr.has_room(sq->attr.ctx);
		fragbuf_sq_leave(sq);
	}
}

/* Retires all that a FLUSHED queue has left, and finishes the requests that have been ended. */
void fragbuf_sq_sweep(struct fragbuf_sq *sq)
{
	struct fragbuf_chain *chain;
	struct fragbuf_req *req;
	unsigned long flags;

	spin_lock_irqsave(&sq->lock, flags);
	sq->unsignaled = 0;
	while (sq->tail != sq->head) {
		chain = pop(sq);
		req = chain->req;
		if (req && stop_running(sq, req, chain->invalidates, -ECONNABORTED, flags))
			list_add_tail(&req->link, &sq->ended);
	}
	while ((req = list_first_entry_or_null(&sq->ended, struct fragbuf_req, link))) {
		list_del(&req->link);
		spin_unlock_irqrestore(&sq->lock, flags);
		__fragbuf_sq_finish(req);
		spin_lock_irqsave(&sq->lock, flags);
	}
	spin_unlock_irqrestore(&sq->lock, flags);
}

static noinline void fail_by(struct fragbuf_sq *sq, const struct ib_wc *wc)
{
	unsigned long flags;

	spin_lock_irqsave(&sq->lock, flags);
	fragbuf_sq_fail(sq, ib_wc_status_msg(wc->status));
	spin_unlock_irqrestore(&sq->lock, flags);
}

/*
 * siw completes what follows a READ before the READ, so nothing is retired while one is out.
 * A fence would also stop its answers to the peer's READs, and so could deadlock.
 */
static noinline void retire_after_reads(struct fragbuf_sq *sq, const struct ib_wc *wc, bool signal)
{
	unsigned long flags;
	u32 count = 0;

	spin_lock_irqsave(&sq->lock, flags);
	sq->reads -= wc->opcode == IB_WC_RDMA_READ;
	sq->held += signal;
	if (!sq->reads)
		swap(count, sq->held);
	spin_unlock_irqrestore(&sq->lock, flags);

	while (count--)
		retire(sq);
}

static void on_signal(struct ib_cq *cq, struct ib_wc *wc)
{
	struct fragbuf_sq *sq = container_of(wc->wr_cqe, struct fragbuf_sq, signal);

	if (unlikely(wc->status != IB_WC_SUCCESS))
		fail_by(sq, wc);
	else if (unlikely(sq->counts_reads))
		retire_after_reads(sq, wc, true);
	else
		retire(sq);
}

static void on_quiet(struct ib_cq *cq, struct ib_wc *wc)
{
	struct fragbuf_sq *sq = container_of(wc->wr_cqe, struct fragbuf_sq, quiet);

	if (wc->status != IB_WC_SUCCESS)
		fail_by(sq, wc);
	else if (sq->counts_reads)
		retire_after_reads(sq, wc, false);
}

static void on_flushed(struct ib_cq *cq, struct ib_wc *wc)
{
	struct fragbuf_sq *sq = container_of(wc->wr_cqe, struct fragbuf_sq, flushed);
	unsigned long flags;

	spin_lock_irqsave(&sq->lock, flags);
	fragbuf_sq_set_state(sq, FRAGBUF_SQ_FLUSHED);
	queue_work(fragbuf_free_wq, &sq->flush_work);
	spin_unlock_irqrestore(&sq->lock, flags);
}

void fragbuf_sq_init_completions(struct fragbuf_sq *sq)
{
	sq->signal.done = on_signal;
	sq->quiet.done = on_quiet;
	sq->flushed.done = on_flushed;
}

bool fragbuf_sq_completed(struct fragbuf_sq *sq, const struct ib_wc *wc)
{
	if (wc->wr_id != fragbuf_io_wr_id(&sq->signal) &&
	    wc->wr_id != fragbuf_io_wr_id(&sq->quiet) &&
	    wc->wr_id != fragbuf_io_wr_id(&sq->flushed))
		return false;
	/* None of the three writes to it. */
	wc->wr_cqe->done(NULL, (struct ib_wc *)wc);
	return true;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_completed);
