// SPDX-License-Identifier: GPL-2.0
/* The test adapter's work queues, which note every rule of a real driver that is broken. */
#include "peer.h"
#include "qp.h"

static struct adapter *adapter_of(struct adapter_qp *qp)
{
	return to_adapter(qp->ib.device);
}

static int broken_rule(struct adapter_qp *qp, const char *fault)
{
	if (!qp->fault)
		qp->fault = fault;
	return -EINVAL;
}

void adapter_check_mr_is_there(struct adapter_qp *qp, struct adapter_wqe *wqe, const char *fault)
{
	struct adapter_mr *mr;

	if (wqe->wr.opcode != IB_WR_REG_MR)
		return;
	mr = xa_load(&adapter_of(qp)->mrs, wqe->reg.key >> 8);
	if (!mr || &mr->ib != wqe->reg.mr || mr->ib.rkey != wqe->reg.key)
		broken_rule(qp, fault);
}

static void check_sges(struct adapter_qp *qp, const struct ib_sge *sge, int count)
{
	u8 byte;

	for (; count--; sge++)
		if (sge->lkey == qp->ib.pd->local_dma_lkey &&
		    adapter_reach(adapter_of(qp), sge->addr, &byte, 1, false))
			broken_rule(qp, "memory was unmapped while a work request named it");
}

/* Until a QP stops, it may use any work request that has not run. An IOMMU shows if it could. */
void adapter_check_memory_is_there(struct adapter_qp *qp)
{
	u32 i;

	if (qp->state == IB_QPS_ERR || qp->dead || adapter_of(qp)->measured)
		return;
	for (i = qp->next; i != qp->head; i++)
		check_sges(qp, adapter_wqe_at(qp, i)->wr.sg_list,
			   adapter_wqe_at(qp, i)->wr.num_sge);
	for (i = qp->recv_next; i != qp->recv_head; i++)
		check_sges(qp, adapter_rwqe_at(qp, i)->wr.sg_list,
			   adapter_rwqe_at(qp, i)->wr.num_sge);
}

/* Returns the completion's place in the order of both queues. */
static u32 add_completion(struct adapter_qp *qp, struct ib_cq *ib)
{
	struct adapter_cq *cq = to_adapter_cq(ib);

	if (++cq->unpolled > cq->capacity)
		broken_rule(qp, "the CQ has overflowed");
	if (!qp->mute && atomic_xchg(&cq->armed, 0))
		ib->comp_handler(ib, ib->cq_context);
	return ++qp->events;
}

static void end_wqe(struct adapter_qp *qp, enum ib_wc_status status)
{
	struct adapter_wqe *wqe = adapter_wqe_at(qp, qp->next++);

	wqe->status = status;
	wqe->completes |= status != IB_WC_SUCCESS;
	if (wqe->completes)
		wqe->order = add_completion(qp, qp->ib.send_cq);
}

static void end_rwqe(struct adapter_qp *qp, enum ib_wc_status status)
{
	struct adapter_rwqe *rwqe = adapter_rwqe_at(qp, qp->recv_next++);

	rwqe->wc.status = status;
	rwqe->order = add_completion(qp, qp->ib.recv_cq);
}

static void flush(struct adapter_qp *qp)
{
	adapter_check_memory_is_there(qp);
	qp->state = IB_QPS_ERR;
	while (qp->next != qp->head) {
		adapter_check_mr_is_there(qp, adapter_wqe_at(qp, qp->next),
					  "an MR has ended while its REG_MR was queued");
		end_wqe(qp, IB_WC_WR_FLUSH_ERR);
	}
	while (qp->recv_next != qp->recv_head)
		end_rwqe(qp, IB_WC_WR_FLUSH_ERR);
	if (qp->cq.ib.comp_handler)
		qp->cq.ib.comp_handler(&qp->cq.ib, NULL);
}

static bool is_connected(struct adapter_qp *qp)
{
	return qp->state == IB_QPS_RTS && !qp->dead;
}

static int reach_far_end(struct adapter_qp *qp)
{
	struct adapter_far *far = qp->far;
	u32 slot;

	if (!far)
		return 0;
	if (qp->message_len > far->slot_size)
		return -EIO;
	slot = far->arrived % far->nr_slots;
	memcpy(far->inbox + slot * far->slot_size, qp->message, qp->message_len);
	far->lens[slot] = qp->message_len;
	/* Whoever sees the count sees the message. */
	smp_store_release(&far->arrived, far->arrived + 1);
	wake_up(&far->wait);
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
		if (len < 0)
			return len;
		qp->message_len = len;
		if (wqe->wr.opcode == IB_WR_SEND)
			return reach_far_end(qp);
		/* A responder checks no key for an empty WRITE. */
		if (!len)
			return 0;
		return ops->access(qp->peer, rdma->rkey, rdma->remote_addr, qp->message, len, true);
	case IB_WR_RDMA_READ:
		for (i = 0; i < wqe->wr.num_sge; i++)
			len += wqe->wr.sg_list[i].length;
		if (ops->access(qp->peer, rdma->rkey, rdma->remote_addr, qp->message, len, false))
			return -EIO;
		return ops->serve(qp->peer, rdma, qp->message, len);
	default:
		adapter_check_mr_is_there(qp, wqe, "an MR has ended while its REG_MR was queued");
		return ops->post(qp->peer, &wqe->wr);
	}
}

int __adapter_qp_step(struct adapter_qp *qp)
{
	struct adapter_wqe *wqe = adapter_wqe_at(qp, qp->next);
	struct adapter_far *far = qp->far;

	lockdep_assert_held(&qp->lock);
	if (qp->next == qp->head || !is_connected(qp))
		return -ENOENT;
	if (wqe->wr.opcode == IB_WR_SEND && far &&
	    far->arrived - READ_ONCE(far->taken) == far->nr_slots)
		return -EAGAIN;
	if (run(qp, wqe)) {
		end_wqe(qp, IB_WC_LOC_PROT_ERR);
		flush(qp);
		return -EIO;
	}
	end_wqe(qp, IB_WC_SUCCESS);
	return wqe->wr.opcode;
}

int adapter_qp_step(struct adapter_qp *qp)
{
	unsigned long flags;
	int result;

	spin_lock_irqsave(&qp->lock, flags);
	result = __adapter_qp_step(qp);
	spin_unlock_irqrestore(&qp->lock, flags);
	return result;
}

/* Does what the hardware does by itself once there is more to do. */
static void move_on(struct adapter_qp *qp)
{
	if (qp->state == IB_QPS_ERR)
		flush(qp);
	while (qp->runs && __adapter_qp_step(qp) >= 0)
		;
}

void adapter_qp_run(struct adapter_qp *qp, bool runs)
{
	unsigned long flags;

	spin_lock_irqsave(&qp->lock, flags);
	qp->runs = runs;
	move_on(qp);
	spin_unlock_irqrestore(&qp->lock, flags);
}

void adapter_qp_break(struct adapter_qp *qp)
{
	spin_lock_irq(&qp->lock);
	flush(qp);
	spin_unlock_irq(&qp->lock);
}

int adapter_qp_deliver(struct adapter_qp *qp, const void *data, size_t len, u32 rkey)
{
	struct adapter_rwqe *rwqe;
	int err;

	spin_lock_irq(&qp->lock);
	if (!is_connected(qp)) {
		err = -ENOTCONN;
	} else if (qp->recv_next == qp->recv_head) {
		err = -EAGAIN;
	} else {
		rwqe = adapter_rwqe_at(qp, qp->recv_next);
		err = qp->peer->ops->give(qp->peer, &rwqe->wr, data, len, rkey, &rwqe->wc);
		end_rwqe(qp, err ? IB_WC_LOC_LEN_ERR : IB_WC_SUCCESS);
		if (err)
			flush(qp);
	}
	spin_unlock_irq(&qp->lock);
	return err;
}

int adapter_qp_access(struct adapter_qp *qp, u32 rkey, u64 iova, void *data, size_t len, bool write)
{
	int err = -ENOTCONN;

	spin_lock_irq(&qp->lock);
	if (is_connected(qp))
		err = qp->peer->ops->access(qp->peer, rkey, iova, data, len, write);
	if (err == -EIO)
		flush(qp);
	spin_unlock_irq(&qp->lock);
	return err;
}

static bool key_is_in_use(struct adapter_qp *qp, u32 rkey)
{
	const struct ib_send_wr *wr;
	u32 count;
	int i;

	for (count = qp->next; count != qp->head; count++) {
		wr = &adapter_wqe_at(qp, count)->wr;
		for (i = 0; i < wr->num_sge; i++)
			if ((wr->sg_list[i].lkey & ~ADAPTER_LKEY_BIT) == rkey)
				return true;
	}
	return false;
}

static bool takes_posts(struct adapter_qp *qp, enum ib_qp_state earliest)
{
	if (qp->state == IB_QPS_ERR && adapter_qp_profile(qp)->no_posts_in_error)
		return false;
	return qp->state >= earliest;
}

static int post_one(struct adapter_qp *qp, const struct ib_send_wr *wr)
{
	struct ib_sge *sges = qp->sges + qp->head % qp->depth * qp->max_sge;
	struct adapter_wqe *wqe = adapter_wqe_at(qp, qp->head);

	if (qp->dead || qp->refuses_posts || (qp->refuse_at && !--qp->refuse_at))
		return -ENOMEM;
	if (!takes_posts(qp, IB_QPS_RTS))
		return -EINVAL;
	if (qp->head - qp->tail == qp->depth)
		return broken_rule(qp, "the send queue has overflowed");
	if (wr->num_sge > qp->max_sge)
		return broken_rule(qp, "too many SGEs");
	if (wr->send_flags & IB_SEND_INLINE)
		return broken_rule(qp, "inline data, for which this QP has no room");
	if (wr->opcode == IB_WR_LOCAL_INV && adapter_qp_profile(qp)->no_local_inv)
		return broken_rule(qp, "a LOCAL_INV, which this device lacks");
	if (wr->opcode == IB_WR_LOCAL_INV && key_is_in_use(qp, wr->ex.invalidate_rkey))
		return broken_rule(qp, "a LOCAL_INV could overtake a use of its key");

	*wqe = (struct adapter_wqe){ .wr = *wr };
	if (wr->opcode == IB_WR_REG_MR)
		wqe->reg = *reg_wr(wr);
	if (wr->opcode == IB_WR_RDMA_WRITE || wr->opcode == IB_WR_RDMA_READ)
		wqe->rdma = *rdma_wr(wr);
	if (wr->num_sge)
		memcpy(sges, wr->sg_list, wr->num_sge * sizeof(*sges));
	wqe->wr.sg_list = sges;
	wqe->completes = qp->signal_all || (wr->send_flags & IB_SEND_SIGNALED);
	qp->head++;
	return 0;
}

static void post_measured(struct adapter_qp *qp, const struct ib_send_wr *wr)
{
	for (; wr; wr = wr->next) {
		if (wr->send_flags & IB_SEND_SIGNALED) {
			struct adapter_wqe *wqe = adapter_wqe_at(qp, qp->head);

			wqe->wr.wr_id = wr->wr_id;
			wqe->wr.opcode = wr->opcode;
			wqe->completes = true;
			to_adapter_cq(qp->ib.send_cq)->unpolled++;
			qp->next = ++qp->head;
		}
	}
}

int adapter_post_send(struct ib_qp *ib, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct adapter_qp *qp = to_adapter_qp(ib);
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&qp->lock, flags);
	if (adapter_of(qp)->measured && qp->state != IB_QPS_ERR) {
		post_measured(qp, wr);
	} else {
		qp->doorbells++;
		while (wr && !(err = post_one(qp, wr)))
			wr = wr->next;
		if (err)
			*bad = wr;
		move_on(qp);
	}
	spin_unlock_irqrestore(&qp->lock, flags);
	return err;
}

static int post_one_recv(struct adapter_qp *qp, const struct ib_recv_wr *wr)
{
	struct ib_sge *sges = qp->sges + qp->depth * qp->max_sge;
	struct adapter_rwqe *rwqe;

	if (qp->dead || qp->refuses_recvs || (qp->refuse_recv_at && !--qp->refuse_recv_at))
		return -ENOMEM;
	if (!takes_posts(qp, IB_QPS_INIT))
		return -EINVAL;
	if (qp->recv_head - qp->recv_tail == qp->recv_depth)
		return broken_rule(qp, "the receive queue has overflowed");
	if (wr->num_sge > qp->max_recv_sge)
		return broken_rule(qp, "too many SGEs in a RECV");

	sges += qp->recv_head % qp->recv_depth * qp->max_recv_sge;
	rwqe = adapter_rwqe_at(qp, qp->recv_head++);
	*rwqe = (struct adapter_rwqe){ .wr = *wr };
	if (wr->num_sge)
		memcpy(sges, wr->sg_list, wr->num_sge * sizeof(*sges));
	rwqe->wr.sg_list = sges;
	return 0;
}

int adapter_post_recv(struct ib_qp *ib, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	struct adapter_qp *qp = to_adapter_qp(ib);
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&qp->lock, flags);
	qp->recv_doorbells++;
	while (wr && !(err = post_one_recv(qp, wr)))
		wr = wr->next;
	if (err)
		*bad = wr;
	move_on(qp);
	spin_unlock_irqrestore(&qp->lock, flags);
	return err;
}

/* The queues are emptied without a completion. */
static void reset(struct adapter_qp *qp)
{
	adapter_check_memory_is_there(qp);
	qp->state = IB_QPS_RESET;
	qp->next = qp->head;
	qp->tail = qp->head;
	qp->recv_next = qp->recv_head;
	qp->recv_tail = qp->recv_head;
	to_adapter_cq(qp->ib.send_cq)->unpolled = 0;
	to_adapter_cq(qp->ib.recv_cq)->unpolled = 0;
}

static int move_to(struct adapter_qp *qp, enum ib_qp_state state)
{
	const struct adapter_profile *profile = adapter_qp_profile(qp);

	/* A dead mlx5 answers for its firmware that such a command has succeeded. */
	if (qp->dead)
		return profile->flushes_when_dead && state == IB_QPS_ERR ? 0 : -EIO;

	switch (state) {
	case IB_QPS_RESET:
		reset(qp);
		return 0;
	case IB_QPS_INIT:
		if (qp->state > IB_QPS_INIT)
			return -EINVAL;
		qp->state = state;
		return 0;
	case IB_QPS_ERR:
		if (qp->state == IB_QPS_RESET || qp->refuses_error)
			return -EINVAL;
		if (qp->state == IB_QPS_INIT && profile->no_flush_before_rtr)
			qp->mute = true;
		flush(qp);
		return 0;
	default:
		return -EINVAL;
	}
}

int adapter_modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct adapter_qp *qp = to_adapter_qp(ib);
	int err = -EINVAL;

	might_sleep();
	spin_lock_irq(&qp->lock);
	if (mask & IB_QP_STATE && ib_modify_qp_is_ok(qp->state, attr->qp_state, IB_QPT_RC, mask))
		err = move_to(qp, attr->qp_state);
	spin_unlock_irq(&qp->lock);
	return err;
}
