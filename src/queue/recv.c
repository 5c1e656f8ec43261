// SPDX-License-Identifier: GPL-2.0
/* The receive queue: keeping RECVs posted, and delivering what they bring. */
#include "rq.h"

/* How soon the worker tries again what has failed, and how often a driver may refuse a post. */
#define RETRY_PERIOD	DIV_ROUND_UP(HZ, 50)
#define MAX_REFUSALS	10

static void stop_locked(struct fragbuf_rq *rq, const char *why)
{
	lockdep_assert_held(&rq->queue.lock);

	if (rq->stopped)
		return;
	WRITE_ONCE(rq->stopped, true);
	wake_up_all(&rq->wait);
	rq->why = why;
	if (why)
		mod_delayed_work(fragbuf_free_wq, &rq->work, 0);
}

/* Ends posting and delivery. Unless @why is NULL, the worker calls failed(). */
void fragbuf_rq_stop(struct fragbuf_rq *rq, const char *why)
{
	unsigned long flags;

	spin_lock_irqsave(&rq->queue.lock, flags);
	stop_locked(rq, why);
	spin_unlock_irqrestore(&rq->queue.lock, flags);
}

static void retry_later(struct fragbuf_rq *rq)
{
	WRITE_ONCE(rq->is_short, true);
	if (!rq->stopped && rq->connected)
		queue_delayed_work(fragbuf_free_wq, &rq->work, RETRY_PERIOD);
}

/* siw refuses a post while its QP changes state, so a refusal is no failure at first. */
static noinline void keep_refused(struct fragbuf_rq *rq, struct fragbuf_recv *first)
{
	struct fragbuf_recv *slot;

	rq->idle = first;
	for (slot = first; slot; slot = fragbuf_recv_next(slot))
		rq->nr_idle++;
	WRITE_ONCE(rq->is_short, true);
	queue_delayed_work(fragbuf_free_wq, &rq->work, RETRY_PERIOD);
	if (!rq->nr_refusals)
		rq->nr_refusals = 1;
}

/* Posts every idle slot. Returns how many the driver has taken. */
static u32 post_idle(struct fragbuf_rq *rq)
{
	struct fragbuf_recv *first = rq->idle;
	const struct ib_recv_wr *bad_wr = NULL;
	u32 count = rq->nr_idle;

	lockdep_assert_held(&rq->queue.lock);

	if (!first || rq->stopped)
		return 0;
	rq->idle = NULL;
	rq->nr_idle = 0;
	if (likely(!ib_post_recv(rq->queue.qp, &first->wr, &bad_wr)))
		rq->nr_refusals = 0;
	else if (bad_wr)
		keep_refused(rq, container_of(bad_wr, struct fragbuf_recv, wr));
	else
		stop_locked(rq, "the driver refused a RECV, and did not say which");

	count -= rq->nr_idle;
	WRITE_ONCE(rq->nr_posted, rq->nr_posted + count);
	if (unlikely(!rq->primed) && rq->nr_posted + rq->nr_in_stream >= rq->attr.nr_recvs)
		WRITE_ONCE(rq->primed, true);
	return count;
}

static void add_idle(struct fragbuf_rq *rq, struct fragbuf_recv *slot)
{
	fragbuf_recv_push(&rq->idle, slot);
	rq->nr_idle++;
}

static void tell_of_posts(struct fragbuf_rq *rq, u32 count)
{
	if (count && rq->attr.posted) {
		unsigned long outer = fragbuf_enter_callback();

		rq->attr.posted(rq->attr.ctx, count);
		fragbuf_leave_callback(outer);
	}
}

/* Nothing orders a QP's two queues, so a RECV is posted only once its REG_MR has completed. */
static void reg_mr_done(struct fragbuf_req *req, int err)
{
	struct fragbuf_recv *slot = container_of(req, struct fragbuf_recv_reg, req)->slot;
	struct fragbuf_rq *rq = slot->rq;
	unsigned long flags;
	u32 count = 0;

	spin_lock_irqsave(&rq->queue.lock, flags);
	rq->nr_coming--;
	if (err) {
		stop_locked(rq, "a RECV's MR could not be registered");
	} else {
		add_idle(rq, slot);
		count = post_idle(rq);
		if (!rq->stopped)
			mod_delayed_work(fragbuf_free_wq, &rq->work, 0);
	}
	spin_unlock_irqrestore(&rq->queue.lock, flags);
	tell_of_posts(rq, count);
}

static void registration_ended(struct fragbuf_req *req, int err)
{
	struct fragbuf_recv_reg *reg = container_of(req, struct fragbuf_recv_reg, req);
	struct fragbuf_recv *slot = reg->slot;
	struct fragbuf_rq *rq = slot->rq;
	unsigned long flags;

	spin_lock_irqsave(&rq->queue.lock, flags);
	if (err || !reg->ending) {
		stop_locked(rq, "the send queue has failed");
	} else {
		reg->slot = NULL;
		fragbuf_recv_push(&rq->empty, slot);
		if (rq->is_short && !rq->stopped)
			mod_delayed_work(fragbuf_free_wq, &rq->work, 0);
	}
	spin_unlock_irqrestore(&rq->queue.lock, flags);
}

/* Returns -EINPROGRESS, and reg_mr_done() takes the slot from there; or an error. */
static int start_registration(struct fragbuf_rq *rq, struct fragbuf_recv *slot)
{
	struct fragbuf_recv_reg *reg = &rq->regs[slot - rq->slots];
	struct fragbuf_mr *mr;
	int err;

	if (!READ_ONCE(rq->connected))
		return -EAGAIN;
	mr = fragbuf_mr_pool_prep_recv(rq->mrs, slot->buf, &slot->wr, GFP_NOWAIT);
	if (IS_ERR(mr))
		return PTR_ERR(mr);

	*reg = (struct fragbuf_recv_reg){
		.req	= { .done = registration_ended, .sent = reg_mr_done, .mr = mr },
		.sge	= *slot->wr.sg_list,
		.slot	= slot,
	};
	slot->wr.sg_list = &reg->sge;
	err = fragbuf_sq_post(rq->attr.sq, &reg->req, NULL, GFP_NOWAIT);
	if (!err)
		return -EINPROGRESS;
	reg->slot = NULL;
	fragbuf_mr_put(mr);
	return err;
}

/* Gives an empty slot a buffer, and prepares its RECV. It does not wait for the pool. */
static int supply(struct fragbuf_rq *rq, struct fragbuf_recv *slot, gfp_t gfp)
{
	struct fragbuf *buf = fragbuf_pool_get_timeout(rq->pool, rq->pd, gfp, 0);
	int err;

	if (IS_ERR(buf))
		return PTR_ERR(buf);
	slot->buf = buf;
	if (rq->mrs)
		fragbuf_set_max_sge(buf, rq->attr.max_recv_sge);
	err = fragbuf_prep_recv(buf, &slot->wr);
	if (err == -EMSGSIZE && rq->mrs)
		err = start_registration(rq, slot);
	if (err && err != -EINPROGRESS) {
		slot->buf = NULL;
		fragbuf_free(buf);
	}
	return err;
}

/* Whether another slot should get a buffer, for @more requests and @ahead RECVs to spare. */
static bool needs_buffer(const struct fragbuf_rq *rq, u32 more, u32 ahead)
{
	u32 unposted = rq->nr_idle + rq->nr_coming;

	if (!fragbuf_rq_on_demand(rq))
		return rq->nr_posted + unposted + rq->nr_in_stream < rq->nr_slots;
	return fragbuf_rq_nr_lacking(rq, more) + (int)ahead > (int)unposted;
}

static bool is_low(const struct fragbuf_rq *rq)
{
	return rq->nr_posted + rq->nr_in_stream < fragbuf_rq_nr_wanted(rq, 0);
}

static bool needs_post(const struct fragbuf_rq *rq, u32 more)
{
	if (fragbuf_rq_on_demand(rq))
		return fragbuf_rq_nr_lacking(rq, more) > 0;
	return is_low(rq) || fragbuf_rq_nr_unused(rq) < (int)rq->attr.nr_recvs;
}

/**
 * fragbuf_rq_fill() - replace the buffers that are missing, and post what is due
 * @rq: the queue
 * @more: for a queue that posts on demand, the requests that the caller is about to send
 * @gfp: for buffers. Nothing waits for one to come back; the worker tries again instead.
 *
 * Return: False if the queue has stopped; or if RECVs are missing, and refilled() will follow.
 */
bool fragbuf_rq_fill(struct fragbuf_rq *rq, u32 more, gfp_t gfp)
{
	u32 nr_posted = 0, ahead = 0;
	unsigned long flags;
	int err = 0;
	bool filled;

	spin_lock_irqsave(&rq->queue.lock, flags);
	/* A client that keeps its messages leaves no idle slots, so this makes it a batch. */
	if (fragbuf_rq_on_demand(rq) && READ_ONCE(rq->has_kept) && needs_buffer(rq, more, 0))
		ahead = max(rq->max_idle, 1U) - 1;
	while (!rq->stopped && rq->empty && needs_buffer(rq, more, ahead)) {
		struct fragbuf_recv *slot = rq->empty;

		rq->empty = fragbuf_recv_next(slot);
		rq->nr_coming++;
		spin_unlock_irqrestore(&rq->queue.lock, flags);
		err = supply(rq, slot, gfp);
		spin_lock_irqsave(&rq->queue.lock, flags);

		if (err == -EINPROGRESS) {
			err = 0;
			continue;
		}
		rq->nr_coming--;
		if (err) {
			fragbuf_recv_push(&rq->empty, slot);
			break;
		}
		add_idle(rq, slot);
		/* Another sender may have counted on this slot, and be waiting for it. */
		if (unlikely(rq->is_short) && fragbuf_rq_on_demand(rq) && !rq->stopped)
			mod_delayed_work(fragbuf_free_wq, &rq->work, 0);
	}

	if (err && err != -EAGAIN && err != -ENOMEM)
		stop_locked(rq, "a RECV could not be prepared");
	if ((err && !ahead) || needs_buffer(rq, more, 0))
		retry_later(rq);
	else if (!fragbuf_rq_on_demand(rq) || rq->nr_coming)
		WRITE_ONCE(rq->is_short, rq->nr_coming);
	if (needs_post(rq, more) || rq->nr_refusals)
		nr_posted = post_idle(rq);
	filled = !rq->is_short && !rq->stopped;
	spin_unlock_irqrestore(&rq->queue.lock, flags);
	tell_of_posts(rq, nr_posted);
	return filled;
}

void fragbuf_rq_work(struct work_struct *work)
{
	struct fragbuf_rq *rq = container_of(work, struct fragbuf_rq, work.work);
	const char *why = NULL;

	spin_lock_irq(&rq->queue.lock);
	if (rq->nr_refusals && rq->nr_refusals++ == MAX_REFUSALS)
		stop_locked(rq, "the driver refuses RECVs");
	/* On demand, only a sender knows how many are wanted, and it fills again. */
	if (fragbuf_rq_on_demand(rq))
		WRITE_ONCE(rq->is_short, false);
	swap(why, rq->why);
	spin_unlock_irq(&rq->queue.lock);

	if (why && rq->attr.failed)
		rq->attr.failed(rq->attr.ctx, why);
	fragbuf_rq_fill(rq, 0, GFP_NOIO);
	if (rq->refilled)
		rq->refilled(rq->attr.ctx);
}

/* On demand, the buffers that no request is likely to want go back to the pool. */
static bool has_enough_buffers(const struct fragbuf_rq *rq)
{
	int wanted;

	if (READ_ONCE(rq->nr_idle) < rq->max_idle)
		return false;
	wanted = fragbuf_rq_nr_wanted(rq, 0);
	return READ_ONCE(rq->nr_posted) > wanted;
}

/* Makes the slots idle that the handler has kept to itself. Only the handler calls this. */
static void make_used_idle(struct fragbuf_rq *rq)
{
	struct fragbuf_recv *slot = rq->idle, *next;

	rq->idle = rq->used;
	for (; slot; slot = next) {
		next = fragbuf_recv_next(slot);
		fragbuf_recv_push(&rq->idle, slot);
	}
	rq->nr_idle += rq->nr_used;
	WRITE_ONCE(rq->nr_posted, rq->nr_posted - rq->nr_used);
	rq->used = NULL;
	/* Pairs with fragbuf_rq_nr_unused(). */
	smp_store_release(&rq->nr_used, 0);
}

/* Takes a slot off the count of those that are posted, or in the stream. */
static __always_inline void leave_place(struct fragbuf_rq *rq, bool in_stream)
{
	lockdep_assert_held(&rq->queue.lock);

	if (in_stream) {
		WRITE_ONCE(rq->nr_in_stream, rq->nr_in_stream - 1);
		return;
	}
	if (rq->used)
		make_used_idle(rq);
	WRITE_ONCE(rq->nr_posted, rq->nr_posted - 1);
	/* Pairs with fragbuf_rq_nr_unused(). */
	smp_store_release(&rq->delivering, false);
	/* Pairs with fragbuf_rq_nr_lacking(). */
	smp_store_release(&rq->unmatched, !rq->attr.nr_recvs);
	if (unlikely(rq->stopped) && !rq->nr_posted) {
		wake_up_all(&rq->wait);
		fragbuf_queue_end_lingering(&rq->queue);
	}
}

/* Empties a slot whose buffer the client has kept, or has been freed. */
static noinline void replace_buffer(struct fragbuf_rq *rq, struct fragbuf_recv *slot,
				    bool in_stream)
{
	struct fragbuf_recv_reg *reg = rq->regs ? &rq->regs[slot - rq->slots] : NULL;
	unsigned long flags;
	bool enough;

	if (reg && !reg->slot)
		reg = NULL;
	slot->buf = NULL;
	spin_lock_irqsave(&rq->queue.lock, flags);
	leave_place(rq, in_stream);
	if (reg)
		reg->ending = true;
	else
		fragbuf_recv_push(&rq->empty, slot);
	if (rq->is_short && !rq->stopped)
		mod_delayed_work(fragbuf_free_wq, &rq->work, 0);
	/* On demand, a reply has used up the RECV that its request had brought along. */
	enough = !reg && fragbuf_rq_on_demand(rq) && rq->nr_posted >= fragbuf_rq_nr_wanted(rq, 0);
	rq->nr_users += !enough;
	spin_unlock_irqrestore(&rq->queue.lock, flags);
	if (enough)
		return;

	if (reg)
		fragbuf_sq_end(rq->attr.sq, &reg->req, NULL);
	fragbuf_rq_fill(rq, 0, GFP_NOWAIT);

	spin_lock_irqsave(&rq->queue.lock, flags);
	fragbuf_rq_drop_user(rq);
	spin_unlock_irqrestore(&rq->queue.lock, flags);
}

static __always_inline void recycle(struct fragbuf_rq *rq, struct fragbuf_recv *slot,
				    bool in_stream)
{
	unsigned long flags;
	u32 count = 0;

	if (unlikely(has_enough_buffers(rq) || !fragbuf_recv_prep_again(slot))) {
		fragbuf_free(slot->buf);
		replace_buffer(rq, slot, in_stream);
		return;
	}

	spin_lock_irqsave(&rq->queue.lock, flags);
	leave_place(rq, in_stream);
	add_idle(rq, slot);
	if (is_low(rq))
		count = post_idle(rq);
	if (unlikely(rq->is_short) && !rq->stopped && !rq->nr_refusals)
		mod_delayed_work(fragbuf_free_wq, &rq->work, 0);
	spin_unlock_irqrestore(&rq->queue.lock, flags);
	tell_of_posts(rq, count);
}

/* For a slot that has been taken off the stream. */
void fragbuf_rq_recycle(struct fragbuf_rq *rq, struct fragbuf_recv *slot)
{
	recycle(rq, slot, true);
}

static noinline void add_to_stream(struct fragbuf_rq *rq, struct fragbuf_recv *slot)
{
	unsigned long flags;

	slot->wr.next = NULL;
	spin_lock_irqsave(&rq->queue.lock, flags);
	if (rq->stream)
		rq->stream_end->wr.next = &slot->wr;
	else
		WRITE_ONCE(rq->stream, slot);
	rq->stream_end = slot;
	WRITE_ONCE(rq->nr_in_stream, rq->nr_in_stream + 1);
	leave_place(rq, false);
	wake_up_all(&rq->wait);
	spin_unlock_irqrestore(&rq->queue.lock, flags);
}

/* The slot keeps its buffer until the queue is freed. */
void fragbuf_rq_drop_message(struct fragbuf_rq *rq, const struct ib_wc *wc)
{
	unsigned long flags;

	spin_lock_irqsave(&rq->queue.lock, flags);
	if (wc->status == IB_WC_SUCCESS) {
		stop_locked(rq, "a message is longer than its buffer");
	} else {
		stop_locked(rq, ib_wc_status_msg(wc->status));
		rq->queue.stopped = true;
	}
	leave_place(rq, false);
	spin_unlock_irqrestore(&rq->queue.lock, flags);
}

/* Does with a slot what received() has said. */
void fragbuf_rq_end_delivery(struct fragbuf_recv *slot, enum fragbuf_rq_action action)
{
	struct fragbuf_rq *rq = slot->rq;

	WRITE_ONCE(rq->has_kept, action == FRAGBUF_RQ_KEEP);
	if (action == FRAGBUF_RQ_KEEP)
		replace_buffer(rq, slot, false);
	else if (action == FRAGBUF_RQ_STREAM && slot->buf->len)
		add_to_stream(rq, slot);
	else
		recycle(rq, slot, false);
}

void fragbuf_rq_recv_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct fragbuf_recv *slot = fragbuf_rq_start_delivery(wc);
	const struct fragbuf_rq_attr *attr;

	if (!slot)
		return;
	attr = &slot->rq->attr;
	fragbuf_rq_end_delivery(slot, attr->received(attr->ctx, slot->buf, wc));
}

bool fragbuf_rq_completed(struct fragbuf_rq *rq, const struct ib_wc *wc)
{
	if (wc->wr_id - (uintptr_t)rq->slots >= (u64)rq->nr_slots * sizeof(*rq->slots))
		return false;
	/* The handler does not write to the completion. */
	wc->wr_cqe->done(NULL, (struct ib_wc *)wc);
	return true;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_rq_completed);
