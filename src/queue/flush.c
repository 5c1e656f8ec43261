// SPDX-License-Identifier: GPL-2.0
/*
 * The send queue: its failure, the flush of its QP, and the drain.
 *
 * The worker moves the QP to the error state, and posts one last work request, whose
 * completion comes after all others. A driver may refuse both: cxgb4 the first, ocrdma and a
 * dead mlx5 the second. So the queue also counts the flushed work requests, and the worker
 * tries again until one of the two tells that the driver has none left. If neither does in
 * time, a channel destroys its QP, and any other queue lingers as queue.h describes.
 */
#include "sq.h"

static u32 count_wrs(const struct ib_send_wr *wr)
{
	u32 count = 0;

	for (; wr; wr = wr->next)
		count++;
	return count;
}

/* @why is NULL for a drain. */
void fragbuf_sq_fail(struct fragbuf_sq *sq, const char *why)
{
	struct fragbuf_sq_waiter *waiter;

	lockdep_assert_held(&sq->queue.lock);

	if (fragbuf_sq_has_failed(sq))
		return;
	sq->in_flight -= count_wrs(sq->batch);
	sq->batch = NULL;
	sq->flush.why = why;
	sq->flush.since = jiffies;
	fragbuf_sq_set_state(sq, FRAGBUF_SQ_FAILED);

	list_for_each_entry(waiter, &sq->line, link)
		if (waiter->task)
			wake_up_process(waiter->task);
	wake_up_all(&sq->wait);
	queue_delayed_work(fragbuf_free_wq, &sq->flush.work, 0);
}

/* The driver has refused the batch from @bad_wr on. One that does not say where may have all. */
void fragbuf_sq_fail_batch(struct fragbuf_sq *sq)
{
	sq->in_flight -= count_wrs(sq->bad_wr);
	fragbuf_sq_fail(sq, "the driver refused a work request");
}

static void start_counting(struct fragbuf_sq *sq)
{
	if (sq->flush.counting)
		return;
	sq->flush.nr_out = sq->in_flight;
	sq->flush.next = sq->tail;
	WRITE_ONCE(sq->flush.counting, true);
}

/* Whether the driver has completed every work request that it was given. */
static bool is_flushed(const struct fragbuf_sq *sq)
{
	const struct fragbuf_sq_flush *flush = &sq->flush;

	/* On a QP that still runs, siw can complete the last work request before a READ. */
	if (flush->last_completed && (sq->queue.stopped || !sq->reads))
		return true;
	if (flush->counting)
		return flush->nr_over >= flush->nr_out + flush->last_posted;
	return !sq->in_flight && flush->last_posted == flush->last_completed;
}

static void check_flushed(struct fragbuf_sq *sq)
{
	if (!is_flushed(sq))
		return;
	if (sq->state == FRAGBUF_SQ_FLUSHING)
		mod_delayed_work(fragbuf_free_wq, &sq->flush.work, 0);
	fragbuf_queue_end_lingering(&sq->queue);
}

/*
 * Notes an error, or any completion after one. From the first error on, each work request
 * has a completion of its own. Unsignaled ones before it have none, and are known to be over
 * only once a signaled one behind them is.
 */
void fragbuf_sq_count_completion(struct fragbuf_sq *sq, const struct ib_wc *wc)
{
	struct fragbuf_sq_flush *flush = &sq->flush;
	unsigned long flags;

	spin_lock_irqsave(&sq->queue.lock, flags);
	if (wc->status != IB_WC_SUCCESS) {
		fragbuf_sq_fail(sq, ib_wc_status_msg(wc->status));
		sq->queue.stopped = true;
	} else if (sq->counts_reads && wc->opcode == IB_WC_RDMA_READ) {
		sq->reads--;
	}
	start_counting(sq);

	flush->nr_over++;
	while (wc->wr_id == fragbuf_io_wr_id(&sq->signal) && flush->next != sq->head) {
		struct fragbuf_chain *chain = fragbuf_sq_chain(sq, flush->next++);

		flush->nr_before_next += chain->nr_wrs;
		if (chain->signaled)
			break;
	}
	if (sq->queue.stopped || !sq->reads)
		flush->nr_over = max(flush->nr_over, flush->nr_before_next);
	check_flushed(sq);
	spin_unlock_irqrestore(&sq->queue.lock, flags);
}

void fragbuf_sq_last_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct fragbuf_sq *sq = container_of(wc->wr_cqe, struct fragbuf_sq, last);
	unsigned long flags;

	spin_lock_irqsave(&sq->queue.lock, flags);
	sq->flush.last_completed = true;
	sq->queue.stopped |= wc->status != IB_WC_SUCCESS;
	check_flushed(sq);
	spin_unlock_irqrestore(&sq->queue.lock, flags);
}

/*
 * Posts the last work request unless the QP is flushed, and returns whether it is. That is a
 * WRITE of no bytes, which does no harm if the QP still runs.
 */
static bool post_last(struct fragbuf_sq *sq)
{
	struct ib_rdma_wr wr = {
		.wr.wr_id	= fragbuf_io_wr_id(&sq->last),
		.wr.opcode	= IB_WR_RDMA_WRITE,
		.wr.send_flags	= IB_SEND_SIGNALED,
	};
	bool flushed;

	spin_lock_irq(&sq->queue.lock);
	flushed = sq->queue.reset || is_flushed(sq);
	if (!flushed && !sq->flush.last_posted)
		sq->flush.last_posted = !ib_post_send(sq->queue.qp, &wr.wr, &sq->bad_wr);
	spin_unlock_irq(&sq->queue.lock);
	return flushed;
}

/* Makes one attempt, and returns whether the QP is flushed. */
static bool try_flush(struct fragbuf_sq *sq)
{
	struct fragbuf_queue *queue = &sq->queue;

	/* ocrdma takes the last work request only before the move. */
	if (queue->object.dev->quirks & FRAGBUF_NO_POST_IN_ERROR)
		post_last(sq);
	fragbuf_queue_stop_qp(queue);
	if (post_last(sq))
		return true;
	fragbuf_poller_kick(queue->poller);
	return false;
}

static void mark_if_held(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	if (fragbuf_req_in_ring(sq, req) && !(req->flags & FRAGBUF_REQ_COMPLETED))
		req->flags |= FRAGBUF_REQ_HELD;
}

/* The driver has not flushed the QP in time, and nothing can make it. */
static void give_up(struct fragbuf_sq *sq)
{
	struct fragbuf_req *req;
	u32 i;

	fragbuf_queue_linger(&sq->queue);
	/* The last completion may have come just now. */
	check_flushed(sq);
	if (sq->queue.stopped || !sq->queue.lingers)
		return;

	sq->flush.driver_runs = true;
	hlist_for_each_entry(req, &sq->open, node)
		mark_if_held(sq, req);
	list_for_each_entry(req, &sq->ended, link)
		mark_if_held(sq, req);
	for (i = sq->tail; i != sq->head; i++) {
		struct fragbuf_chain *chain = fragbuf_sq_chain(sq, i);

		if (chain->req)
			mark_if_held(sq, chain->req);
		else if (!chain->msg)
			sq->flush.holds_signal_mr = true;
	}
}

/* Keeps all that a HELD request's work requests name from being unmapped, reused or destroyed. */
void fragbuf_sq_hold_memory(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	LIST_HEAD(bufs);
	LIST_HEAD(ios);
	u32 i;

	for (i = 0; i < FRAGBUF_REQ_IOS; i++) {
		if (req->io[i] && req->io[i]->state != FRAGBUF_IO_EMPTY) {
			fragbuf_io_hold_for_driver(req->io[i]);
			list_add(&req->io[i]->item.link, &ios);
		}
	}
	for (i = 0; i < FRAGBUF_REQ_BUFS; i++) {
		if (req->buf[i]) {
			refcount_inc(&req->buf[i]->refs);
			list_add(&req->buf[i]->item.link, &bufs);
		}
	}
	if (req->mr)
		fragbuf_mr_hold_for_driver(req->mr);
	req->mr = NULL;
	req->err = -EBUSY;

	spin_lock_irq(&sq->queue.lock);
	list_splice(&bufs, &sq->flush.held_bufs);
	list_splice(&ios, &sq->flush.held_ios);
	spin_unlock_irq(&sq->queue.lock);
}

/* The driver has let go of the queue. */
void fragbuf_sq_release_held(struct fragbuf_sq *sq)
{
	struct fragbuf_io *io, *next_io;
	struct fragbuf *buf, *next_buf;

	list_for_each_entry_safe(io, next_io, &sq->flush.held_ios, item.link)
		fragbuf_map_put(&io->map, FRAGBUF_MAY_SLEEP);
	list_for_each_entry_safe(buf, next_buf, &sq->flush.held_bufs, item.link) {
		buf->queued = false;
		/* The client's own backing may have gone with its module. */
		if (!buf->layout.backing || fragbuf_is_builtin(buf->layout.backing))
			fragbuf_put(buf, FRAGBUF_MAY_SLEEP);
	}
}

/* Requests are aborted in the order in which they were posted. */
static void put_oldest_first(struct fragbuf_sq *sq)
{
	struct fragbuf_req *req;
	struct hlist_node *next;
	HLIST_HEAD(newest_first);

	hlist_move_list(&sq->open, &newest_first);
	hlist_for_each_entry_safe(req, next, &newest_first, node)
		hlist_add_head(&req->node, &sq->open);
}

/* Retires all that a FLUSHED queue has left. With @all, that ends its OPEN requests too. */
static void abort_requests(struct fragbuf_sq *sq, bool all)
{
	struct fragbuf_req *req;
	bool finish;

	fragbuf_sq_retire(sq, -ECONNABORTED);

	spin_lock_irq(&sq->queue.lock);
	for (;;) {
		if (!list_empty(&sq->ended)) {
			req = list_first_entry(&sq->ended, struct fragbuf_req, link);
			list_del(&req->link);
			finish = fragbuf_sq_advance_slow(sq, req);
		} else if (all && !hlist_empty(&sq->open)) {
			req = hlist_entry(sq->open.first, struct fragbuf_req, node);
			req->err = -ECONNABORTED;
			finish = fragbuf_sq_end_locked(sq, req);
		} else {
			break;
		}
		spin_unlock_irq(&sq->queue.lock);
		if (finish)
			fragbuf_sq_finish(sq, req, FRAGBUF_ATOMIC);
		spin_lock_irq(&sq->queue.lock);
	}
	spin_unlock_irq(&sq->queue.lock);
}

static void tell_of_failure(struct fragbuf_sq *sq, bool refused)
{
	if (sq->flush.why && sq->attr.failed)
		sq->attr.failed(sq->attr.ctx, sq->flush.why);
	/* The queue does not know who has got -EAGAIN from the MR pool, or from a channel. */
	if (sq->attr.has_room && (refused || sq->attr.mr_pool || sq->destroy_qp))
		sq->attr.has_room(sq->attr.ctx);
}

void fragbuf_sq_flush_work(struct work_struct *work)
{
	struct fragbuf_sq *sq = container_of(work, struct fragbuf_sq, flush.work.work);
	struct fragbuf_queue *queue = &sq->queue;
	enum fragbuf_sq_state state;
	bool flushed, refused;

	spin_lock_irq(&queue->lock);
	state = sq->state;
	refused = !list_empty(&sq->refused.link);
	if (state == FRAGBUF_SQ_FAILED)
		fragbuf_sq_set_state(sq, FRAGBUF_SQ_FLUSHING);
	spin_unlock_irq(&queue->lock);
	if (state == FRAGBUF_SQ_FLUSHED)
		return;
	if (state == FRAGBUF_SQ_FAILED)
		tell_of_failure(sq, refused);

	flushed = try_flush(sq);
	if (!flushed && time_before(jiffies, sq->flush.since + FRAGBUF_FLUSH_TIMEOUT)) {
		queue_delayed_work(fragbuf_free_wq, &sq->flush.work,
				   fragbuf_flush_retry_delay(sq->flush.since));
		return;
	}
	if (!flushed && sq->destroy_qp)
		flushed = sq->destroy_qp(sq->attr.ctx);

	/*
	 * Only the last work request's completion is sure to be the last. A dead mlx5 makes up
	 * completions with stale wr_ids, which can mislead the count. And a channel must not end
	 * its requests while received() may still be looking at them.
	 */
	if (sq->destroy_qp || (READ_ONCE(sq->in_flight) && !READ_ONCE(sq->flush.last_completed)))
		fragbuf_poller_sync(queue->poller);
	if (!flushed)
		fragbuf_object_watch(&queue->object);

	spin_lock_irq(&queue->lock);
	start_counting(sq);
	if (!flushed)
		give_up(sq);
	sq->unsignaled = 0;
	put_oldest_first(sq);
	fragbuf_sq_set_state(sq, FRAGBUF_SQ_FLUSHED);
	wake_up_all(&sq->wait);
	spin_unlock_irq(&queue->lock);

	abort_requests(sq, sq->destroy_qp);
}

/* Waits until the queue is FLUSHED, and no task sleeps in a call on it. */
static void wait_for_flush(struct fragbuf_sq *sq)
{
	struct fragbuf_wait wait = FRAGBUF_WAIT(TASK_UNINTERRUPTIBLE, MAX_SCHEDULE_TIMEOUT);
	DECLARE_WAITQUEUE(entry, current);

	add_wait_queue(&sq->wait, &entry);
	spin_lock_irq(&sq->queue.lock);
	fragbuf_sq_fail(sq, NULL);
	while (sq->state != FRAGBUF_SQ_FLUSHED)
		fragbuf_wait_step(&wait, sq->queue.poller, &sq->queue.lock);
	while (sq->nr_waiting)
		fragbuf_wait_step(&wait, NULL, &sq->queue.lock);

	/* Nobody enters a FLUSHED queue, and no received() runs any more. */
	atomic_add(sq->nr_entered - sq->nr_left, &sq->users);
	sq->nr_entered = 0;
	sq->nr_left = 0;
	spin_unlock_irq(&sq->queue.lock);
	remove_wait_queue(&sq->wait, &entry);
}

void fragbuf_sq_drain(struct fragbuf_sq *sq)
{
	struct fragbuf_mr_pool *mr_pool;
	struct fragbuf_mr *signal_mr;

	might_sleep();
	wait_for_flush(sq);
	flush_delayed_work(&sq->flush.work);
	abort_requests(sq, true);
	wait_var_event(&sq->users, !atomic_read_acquire(&sq->users));

	mr_pool = xchg(&sq->attr.mr_pool, NULL);
	if (mr_pool) {
		fragbuf_pool_core_unlisten(&sq->listener);
		/* Whoever has got -EAGAIN from the pool since the failure hears nothing later. */
		sq->attr.has_room(sq->attr.ctx);
	}
	cancel_delayed_work_sync(&sq->idle_work);
	flush_work(&sq->room_work);
	flush_work(&sq->finish_work);

	signal_mr = xchg(&sq->signal_mr, NULL);
	if (signal_mr && !sq->flush.holds_signal_mr)
		fragbuf_deregister(signal_mr);
	else if (signal_mr)
		fragbuf_mr_hold_for_driver(signal_mr);
	fragbuf_sq_forget_id(sq);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_drain);
