// SPDX-License-Identifier: GPL-2.0
/* The test adapter's CQs. They hold nothing themselves, and read their QP's entries. */
#include <linux/log2.h>

#include "qp.h"

/* A dead mlx5 makes up a flush error for each entry that is in use, whether it has run or not. */
static bool makes_up_errors(struct adapter_qp *qp)
{
	return qp->dead && adapter_qp_profile(qp)->flushes_when_dead;
}

/* Returns the send entry that completes next, and the count behind that one in @end. */
static struct adapter_wqe *next_send(struct adapter_qp *qp, struct ib_cq *cq, u32 *end)
{
	bool made_up = makes_up_errors(qp);
	struct adapter_wqe *wqe;

	if (cq != qp->ib.send_cq)
		return NULL;
	for (*end = qp->tail; *end != (made_up ? qp->head : qp->next);) {
		wqe = adapter_wqe_at(qp, (*end)++);
		if (wqe->completes || made_up)
			return wqe;
	}
	return NULL;
}

static struct adapter_rwqe *next_recv(struct adapter_qp *qp, struct ib_cq *cq)
{
	if (cq != qp->ib.recv_cq ||
	    qp->recv_tail == (makes_up_errors(qp) ? qp->recv_head : qp->recv_next))
		return NULL;
	return adapter_rwqe_at(qp, qp->recv_tail);
}

static void poll_send(struct adapter_qp *qp, struct adapter_wqe *wqe, u32 end, struct ib_wc *wc)
{
	bool is_qedr = adapter_qp_profile(qp)->driver_id == RDMA_DRIVER_QEDR;

	for (; is_qedr && qp->tail != end; qp->tail++)
		adapter_check_mr_is_there(qp, adapter_wqe_at(qp, qp->tail),
					  "an MR has ended before its poll");
	qp->tail = end;
	qp->completions++;
	*wc = (struct ib_wc){
		.wr_id	= wqe->wr.wr_id,
		.status	= wqe->status,
		.opcode	= wqe->wr.opcode == IB_WR_LOCAL_INV ? IB_WC_LOCAL_INV : IB_WC_SEND,
	};
}

static bool poll_one(struct adapter_qp *qp, struct adapter_cq *cq, struct ib_wc *wc)
{
	struct adapter_rwqe *rwqe = next_recv(qp, &cq->ib);
	struct adapter_wqe *wqe;
	u32 end;

	wqe = next_send(qp, &cq->ib, &end);
	if (qp->mute || (!wqe && !rwqe))
		return false;
	if (wqe && (!rwqe || makes_up_errors(qp) || wqe->order < rwqe->order)) {
		poll_send(qp, wqe, end, wc);
	} else {
		*wc = rwqe->wc;
		wc->wr_id = rwqe->wr.wr_id;
		qp->recv_tail++;
	}
	if (makes_up_errors(qp))
		wc->status = IB_WC_WR_FLUSH_ERR;
	else
		cq->unpolled--;
	/* A failed completion has no valid opcode, so its user must not tell the queues by that. */
	if (wc->status != IB_WC_SUCCESS)
		wc->opcode = IB_WC_SEND;
	wc->qp = &qp->ib;
	return true;
}

int adapter_poll_cq(struct ib_cq *ib, int max, struct ib_wc *wc)
{
	struct adapter_cq *cq = to_adapter_cq(ib);
	struct adapter_qp *qp;
	unsigned long flags;
	int count = 0;

	rcu_read_lock();
	qp = rcu_dereference(cq->qp);
	if (qp) {
		spin_lock_irqsave(&qp->lock, flags);
		while (count < max && poll_one(qp, cq, &wc[count]))
			count++;
		qp->polls++;
		if (qp->runs_at_poll && qp->polls % qp->runs_at_poll == 0)
			__adapter_qp_step(qp);
		spin_unlock_irqrestore(&qp->lock, flags);
	}
	rcu_read_unlock();
	return count;
}

int adapter_req_notify_cq(struct ib_cq *ib, enum ib_cq_notify_flags notify)
{
	struct adapter_cq *cq = to_adapter_cq(ib);
	struct adapter_qp *qp;
	unsigned long flags;
	bool missed = false;

	atomic_set(&cq->armed, 1);
	rcu_read_lock();
	qp = rcu_dereference(cq->qp);
	if (qp) {
		spin_lock_irqsave(&qp->lock, flags);
		missed = cq->unpolled && !qp->mute && !qp->dead;
		spin_unlock_irqrestore(&qp->lock, flags);
	}
	rcu_read_unlock();
	return missed && notify & IB_CQ_REPORT_MISSED_EVENTS;
}

void adapter_cq_init(struct adapter_cq *cq, struct ib_device *dev, u32 entries)
{
	cq->capacity = entries;
	cq->ib.cqe = entries;
	if (to_adapter(dev)->profile->cq_size_less_one) {
		cq->capacity = roundup_pow_of_two(entries);
		cq->ib.cqe = cq->capacity - 1;
	}
}

static u32 dispatch(struct adapter_qp *qp, u32 max, bool interrupts_off)
{
	struct ib_wc wc;
	u32 count;

	mutex_lock(&qp->dispatching);
	for (count = 0; count < max && adapter_poll_cq(&qp->cq.ib, 1, &wc); count++) {
		if (interrupts_off)
			local_irq_disable();
		wc.wr_cqe->done(&qp->cq.ib, &wc);
		if (interrupts_off)
			local_irq_enable();
	}
	mutex_unlock(&qp->dispatching);
	return count;
}

u32 adapter_qp_dispatch(struct adapter_qp *qp, u32 max)
{
	return dispatch(qp, max, true);
}

static void dispatch_all(struct work_struct *work)
{
	dispatch(container_of(work, struct adapter_qp, cq.ib.work), U32_MAX, false);
}

static void queue_dispatch(struct ib_cq *cq, void *context)
{
	queue_work(cq->comp_wq, &cq->work);
}

/* The core does not export its workqueue, whose flags decide who may flush a CQ's work. */
static struct workqueue_struct *core_workqueue(struct ib_device *dev)
{
	struct ib_cq *cq = ib_alloc_cq(dev, NULL, 1, 0, IB_POLL_UNBOUND_WORKQUEUE);
	struct workqueue_struct *wq;

	if (IS_ERR(cq))
		return NULL;
	wq = cq->comp_wq;
	ib_free_cq(cq);
	return wq;
}

/* Such a CQ is never armed. Its handler is called by a flush, or by whoever wants it polled. */
int adapter_cq_init_own(struct adapter_qp *qp, enum adapter_polling polling)
{
	static struct ib_wc unused_batch;
	struct ib_cq *cq = &qp->cq.ib;

	mutex_init(&qp->dispatching);
	INIT_WORK(&cq->work, dispatch_all);
	cq->device = qp->ib.device;
	if (polling == POLLED_BY_WR_ID)
		return 0;
	/* Only a CQ from ib_alloc_cq() has this array. */
	cq->wc = &unused_batch;
	cq->poll_ctx = IB_POLL_DIRECT;
	if (polling == POLLED_DIRECT)
		return 0;
	cq->poll_ctx = IB_POLL_WORKQUEUE;
	cq->comp_handler = queue_dispatch;
	cq->comp_wq = core_workqueue(cq->device);
	return cq->comp_wq ? 0 : -ENOMEM;
}
