// SPDX-License-Identifier: GPL-2.0
/* The test adapter's send queues, which note every rule of a real driver that is broken. */
#include <linux/mm.h>

#include "peer.h"
#include "qp.h"

static struct adapter_qp *to_qp(struct ib_qp *ib)
{
	return container_of(ib, struct adapter_qp, ib);
}

static struct adapter *adapter_of(struct adapter_qp *qp)
{
	return to_adapter(qp->ib.device);
}

static struct adapter_wqe *wqe_at(struct adapter_qp *qp, u32 count)
{
	return &qp->wqes[count % qp->depth];
}

static int broken_rule(struct adapter_qp *qp, const char *fault)
{
	qp->fault = qp->fault ?: fault;
	return -EINVAL;
}

static void check_mr_is_there(struct adapter_qp *qp, struct adapter_wqe *wqe, const char *fault)
{
	struct adapter_mr *mr;

	if (wqe->wr.opcode != IB_WR_REG_MR)
		return;
	mr = xa_load(&adapter_of(qp)->mrs, wqe->reg.key >> 8);
	if (!mr || &mr->ib != wqe->reg.mr || mr->ib.rkey != wqe->reg.key)
		broken_rule(qp, fault);
}

static void flush(struct adapter_qp *qp)
{
	qp->in_error = true;
	for (; qp->next != qp->head; qp->next++) {
		struct adapter_wqe *wqe = wqe_at(qp, qp->next);

		check_mr_is_there(qp, wqe, "an MR has ended while its REG_MR was queued");
		wqe->status = IB_WC_WR_FLUSH_ERR;
		wqe->completes = true;
	}
	if (qp->cq.wc && qp->cq.poll_ctx != IB_POLL_DIRECT)
		queue_work(system_unbound_wq, &qp->flush_work);
}

static bool key_is_in_use(struct adapter_qp *qp, u32 rkey)
{
	u32 count;
	int i;

	for (count = qp->next; count != qp->head; count++)
		for (i = 0; i < wqe_at(qp, count)->wr.num_sge; i++)
			if ((wqe_at(qp, count)->sge[i].lkey & ~ADAPTER_LKEY_BIT) == rkey)
				return true;
	return false;
}

static int post_one(struct adapter_qp *qp, const struct ib_send_wr *wr)
{
	struct adapter_wqe *wqe = wqe_at(qp, qp->head);

	if (qp->dead || (qp->refuse_at && !--qp->refuse_at))
		return -ENOMEM;
	if (qp->head - qp->tail == qp->depth)
		return broken_rule(qp, "the send queue has overflowed");
	if (wr->num_sge > qp->ib.max_write_sge)
		return broken_rule(qp, "too many SGEs");
	if (wr->opcode == IB_WR_LOCAL_INV && adapter_of(qp)->profile->no_local_inv)
		return broken_rule(qp, "a LOCAL_INV, which this device lacks");
	if (wr->opcode == IB_WR_LOCAL_INV && key_is_in_use(qp, wr->ex.invalidate_rkey))
		return broken_rule(qp, "a LOCAL_INV could overtake a use of its key");

	*wqe = (struct adapter_wqe){ .wr = *wr };
	if (wr->opcode == IB_WR_REG_MR)
		wqe->reg = *reg_wr(wr);
	if (wr->opcode == IB_WR_RDMA_WRITE || wr->opcode == IB_WR_RDMA_READ)
		wqe->rdma = *rdma_wr(wr);
	if (wr->num_sge)
		memcpy(wqe->sge, wr->sg_list, wr->num_sge * sizeof(*wqe->sge));
	wqe->wr.sg_list = wqe->sge;
	wqe->completes = qp->signal_all || (wr->send_flags & IB_SEND_SIGNALED);
	qp->head++;
	return 0;
}

static void post_measured(struct adapter_qp *qp, const struct ib_send_wr *wr)
{
	for (; wr; wr = wr->next) {
		if (wr->send_flags & IB_SEND_SIGNALED) {
			struct adapter_wqe *wqe = wqe_at(qp, qp->head);

			wqe->wr.wr_id = wr->wr_id;
			wqe->wr.opcode = wr->opcode;
			wqe->completes = true;
			qp->next = ++qp->head;
		}
	}
}

static int post_send(struct ib_qp *ib, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct adapter_qp *qp = to_qp(ib);
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&qp->lock, flags);
	if (adapter_of(qp)->measured && !qp->in_error) {
		post_measured(qp, wr);
	} else {
		while (wr && !(err = post_one(qp, wr)))
			wr = wr->next;
		if (err)
			*bad = wr;
		if (qp->in_error)
			flush(qp);
	}
	spin_unlock_irqrestore(&qp->lock, flags);
	return err;
}

static int modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct adapter_qp *qp = to_qp(ib);

	might_sleep();
	if (qp->dead || mask != IB_QP_STATE || attr->qp_state != IB_QPS_ERR)
		return -EINVAL;
	spin_lock_irq(&qp->lock);
	flush(qp);
	spin_unlock_irq(&qp->lock);
	return 0;
}

static int run(struct adapter_qp *qp, struct adapter_wqe *wqe)
{
	const struct peer_ops *ops = qp->peer->ops;
	struct ib_rdma_wr *rdma = &wqe->rdma;
	ssize_t len = 0;
	int i;

	switch (wqe->wr.opcode) {
	case IB_WR_SEND:
	case IB_WR_RDMA_WRITE:
		len = ops->take(qp->peer, &wqe->wr, qp->message);
		qp->message_len = len;
		if (len < 0 || wqe->wr.opcode == IB_WR_SEND)
			return min_t(ssize_t, len, 0);
		return ops->access(qp->peer, rdma->rkey, rdma->remote_addr, qp->message, len, true);
	case IB_WR_RDMA_READ:
		for (i = 0; i < wqe->wr.num_sge; i++)
			len += wqe->sge[i].length;
		return ops->access(qp->peer, rdma->rkey, rdma->remote_addr, qp->message, len, 0) ?:
		       ops->serve(qp->peer, rdma, qp->message, len);
	default:
		check_mr_is_there(qp, wqe, "an MR has ended while its REG_MR was queued");
		return ops->post(qp->peer, &wqe->wr);
	}
}

int adapter_qp_step(struct adapter_qp *qp)
{
	struct adapter_wqe *wqe;
	int result = -ENOENT;
	unsigned long flags;

	spin_lock_irqsave(&qp->lock, flags);
	if (qp->next != qp->head) {
		wqe = wqe_at(qp, qp->next++);
		result = run(qp, wqe) ? -EIO : (int)wqe->wr.opcode;
		if (result < 0) {
			wqe->status = IB_WC_LOC_PROT_ERR;
			wqe->completes = true;
			flush(qp);
		}
	}
	spin_unlock_irqrestore(&qp->lock, flags);
	return result;
}

static bool poll_one(struct adapter_qp *qp, struct ib_wc *wc)
{
	bool is_qedr = adapter_of(qp)->profile->driver_id == RDMA_DRIVER_QEDR;
	struct adapter_wqe *wqe;
	u32 end = qp->tail;

	do {
		if (end == qp->next)
			return false;
		wqe = wqe_at(qp, end++);
	} while (!wqe->completes);

	for (; is_qedr && qp->tail != end; qp->tail++)
		check_mr_is_there(qp, wqe_at(qp, qp->tail), "an MR has ended before its poll");
	qp->tail = end;
	qp->completions++;
	*wc = (struct ib_wc){
		.wr_id	= wqe->wr.wr_id,
		.status	= wqe->status,
		.opcode	= wqe->wr.opcode == IB_WR_LOCAL_INV ? IB_WC_LOCAL_INV : IB_WC_SEND,
		.qp	= &qp->ib,
	};
	return true;
}

static int poll_cq(struct ib_cq *cq, int max, struct ib_wc *wc)
{
	struct adapter_qp *qp = container_of(cq, struct adapter_qp, cq);
	unsigned long flags;
	int count = 0;

	spin_lock_irqsave(&qp->lock, flags);
	while (count < max && poll_one(qp, &wc[count]))
		count++;
	spin_unlock_irqrestore(&qp->lock, flags);
	return count;
}

u32 adapter_qp_dispatch(struct adapter_qp *qp, u32 max)
{
	struct ib_wc wc;
	u32 count;

	mutex_lock(&qp->dispatching);
	for (count = 0; count < max && poll_cq(&qp->cq, 1, &wc); count++) {
		local_irq_disable();
		wc.wr_cqe->done(&qp->cq, &wc);
		local_irq_enable();
	}
	mutex_unlock(&qp->dispatching);
	return count;
}

static void dispatch_flush(struct work_struct *work)
{
	adapter_qp_dispatch(container_of(work, struct adapter_qp, flush_work), U32_MAX);
}

const struct ib_device_ops adapter_qp_ops = {
	.post_send	= post_send,
	.modify_qp	= modify_qp,
	.poll_cq	= poll_cq,
};

struct adapter_qp *adapter_qp_open(struct ib_pd *pd, u32 depth, enum adapter_polling polling)
{
	const struct adapter_profile *profile = to_adapter(pd->device)->profile;
	struct adapter_qp *qp = kvzalloc(struct_size(qp, wqes, depth), GFP_KERNEL);
	static struct ib_wc unused_batch;

	if (!qp)
		return ERR_PTR(-ENOMEM);
	qp->depth = depth;
	spin_lock_init(&qp->lock);
	mutex_init(&qp->dispatching);
	INIT_WORK(&qp->flush_work, dispatch_flush);
	qp->cq.device = pd->device;
	qp->cq.cqe = depth;
	qp->cq.poll_ctx = polling == POLLED_DIRECT ? IB_POLL_DIRECT : IB_POLL_SOFTIRQ;
	qp->cq.wc = polling == POLLED_BY_WR_ID ? NULL : &unused_batch;
	qp->ib.device = pd->device;
	qp->ib.pd = pd;
	qp->ib.real_qp = &qp->ib;
	qp->ib.qp_type = IB_QPT_RC;
	qp->ib.port = 1;
	qp->ib.send_cq = &qp->cq;
	qp->ib.max_write_sge = min_t(u32, profile->max_sge, ADAPTER_QP_SGES);
	qp->ib.max_read_sge = min(qp->ib.max_write_sge, profile->max_sge_rd);

	qp->peer = adapter_peer_open(pd);
	qp->message = kvmalloc(PEER_MAX_LEN, GFP_KERNEL);
	if (IS_ERR(qp->peer) || !qp->message) {
		adapter_qp_close(qp);
		return ERR_PTR(-ENOMEM);
	}
	return qp;
}

void adapter_qp_close(struct adapter_qp *qp)
{
	cancel_work_sync(&qp->flush_work);
	if (!IS_ERR(qp->peer))
		qp->peer->ops->close(qp->peer);
	kvfree(qp->message);
	kvfree(qp);
}

const struct adapter_qps adapter_qps = { &adapter_qp_ops, adapter_qp_open, adapter_qp_close };
EXPORT_SYMBOL_GPL(adapter_qps);
