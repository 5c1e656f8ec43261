// SPDX-License-Identifier: GPL-2.0
/* QPs that cost little more than a driver's locks. Their verbs have the newest kernel's types. */
#include "instant.h"

/* More than any queue of the benchmark holds. */
#define RING	512

struct instant_cqe {
	u64 wr_id;
	u32 rkey;
	u8 opcode, status;
};

struct instant_cq {
	struct ib_cq ib;
	struct instant_qp *qp;
	u32 head ____cacheline_aligned;
	spinlock_t lock ____cacheline_aligned;	/* for tail */
	u32 tail;
	struct instant_cqe ring[RING] ____cacheline_aligned;
};

struct instant_qp {
	struct ib_qp ib;
	u32 reply_len;
	bool invalidates;
	spinlock_t lock ____cacheline_aligned;	/* for the rest, and for its CQs' heads */
	bool in_error;
	u32 recvs_in, recvs_out, keys_in, keys_out;
	u64 recvs[RING];
	u32 keys[RING];
};

static struct instant_cq *to_cq(struct ib_cq *ib)
{
	return container_of(ib, struct instant_cq, ib);
}

static struct instant_qp *to_qp(struct ib_qp *ib)
{
	return container_of(ib, struct instant_qp, ib);
}

static void add_cqe(struct instant_qp *qp, struct ib_cq *ib, u64 wr_id, u8 opcode, u32 rkey)
{
	struct instant_cq *cq = to_cq(ib);

	cq->ring[cq->head % RING] = (struct instant_cqe){
		wr_id, rkey, opcode, qp->in_error ? IB_WC_WR_FLUSH_ERR : IB_WC_SUCCESS
	};
	/* Pairs with the load in poll_cq(). */
	smp_store_release(&cq->head, cq->head + 1);
}

static bool complete_recv(struct instant_qp *qp)
{
	u32 rkey = 0;

	if (qp->recvs_out == qp->recvs_in)
		return false;
	if (qp->keys_out != qp->keys_in)
		rkey = qp->keys[qp->keys_out++ % RING];
	add_cqe(qp, qp->ib.recv_cq, qp->recvs[qp->recvs_out++ % RING], IB_WC_RECV, rkey);
	return true;
}

static int post_send(struct ib_qp *ib, const struct ib_send_wr *wr, const struct ib_send_wr **bad)
{
	struct instant_qp *qp = to_qp(ib);
	unsigned long flags;

	spin_lock_irqsave(&qp->lock, flags);
	for (; wr; wr = wr->next) {
		if (wr->opcode == IB_WR_REG_MR && qp->invalidates)
			qp->keys[qp->keys_in++ % RING] = reg_wr(wr)->key;
		if (wr->send_flags & IB_SEND_SIGNALED || qp->in_error)
			add_cqe(qp, ib->send_cq, wr->wr_id,
				wr->opcode == IB_WR_LOCAL_INV ? IB_WC_LOCAL_INV : IB_WC_SEND, 0);
		if (wr->opcode == IB_WR_SEND)
			complete_recv(qp);
	}
	spin_unlock_irqrestore(&qp->lock, flags);
	return 0;
}

static int post_recv(struct ib_qp *ib, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad)
{
	struct instant_qp *qp = to_qp(ib);
	unsigned long flags;

	spin_lock_irqsave(&qp->lock, flags);
	for (; wr; wr = wr->next) {
		qp->recvs[qp->recvs_in++ % RING] = wr->wr_id;
		if (qp->in_error)
			complete_recv(qp);
	}
	spin_unlock_irqrestore(&qp->lock, flags);
	return 0;
}

static int poll_cq(struct ib_cq *ib, int max, struct ib_wc *wc)
{
	struct instant_cq *cq = to_cq(ib);
	unsigned long flags;
	int count;

	spin_lock_irqsave(&cq->lock, flags);
	/* Pairs with the store in add_cqe(). */
	for (count = 0; count < max && cq->tail != smp_load_acquire(&cq->head); count++, wc++) {
		const struct instant_cqe *cqe = &cq->ring[cq->tail++ % RING];

		wc->wr_id = cqe->wr_id;
		wc->status = cqe->status;
		wc->opcode = cqe->opcode;
		wc->qp = &cq->qp->ib;
		wc->byte_len = cq->qp->reply_len;
		wc->wc_flags = cqe->rkey ? IB_WC_WITH_INVALIDATE : 0;
		wc->ex.invalidate_rkey = cqe->rkey;
	}
	spin_unlock_irqrestore(&cq->lock, flags);
	return count;
}

static int modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask, struct ib_udata *udata)
{
	struct instant_qp *qp = to_qp(ib);

	spin_lock_irq(&qp->lock);
	qp->in_error |= mask & IB_QP_STATE && attr->qp_state == IB_QPS_ERR;
	while (qp->in_error && complete_recv(qp))
		;
	spin_unlock_irq(&qp->lock);
	return 0;
}

static int create_qp(struct ib_qp *ib, struct ib_qp_init_attr *attr, struct ib_udata *udata)
{
	static u32 last_qpn = 1;

	if (attr->cap.max_send_wr + attr->cap.max_recv_wr > RING)
		return -EINVAL;
	ib->qp_num = ++last_qpn;
	spin_lock_init(&to_qp(ib)->lock);
	to_cq(attr->send_cq)->qp = to_qp(ib);
	to_cq(attr->recv_cq)->qp = to_qp(ib);
	return 0;
}

static int destroy_qp(struct ib_qp *ib, struct ib_udata *udata)
{
	return 0;
}

static int create_cq(struct ib_cq *ib, const struct ib_cq_init_attr *attr,
		     struct uverbs_attr_bundle *attrs)
{
	ib->cqe = RING;
	spin_lock_init(&to_cq(ib)->lock);
	return 0;
}

static int destroy_cq(struct ib_cq *ib, struct ib_udata *udata)
{
	return 0;
}

static typeof_member(struct ib_device, ops) adapters_ops;

void instant_begin(struct ib_device *dev)
{
	adapters_ops = dev->ops;
	dev->ops.create_cq = create_cq;
	dev->ops.destroy_cq = destroy_cq;
	dev->ops.poll_cq = poll_cq;
	dev->ops.create_qp = create_qp;
	dev->ops.modify_qp = modify_qp;
	dev->ops.destroy_qp = destroy_qp;
	dev->ops.post_send = post_send;
	dev->ops.post_recv = post_recv;
	dev->ops.drain_sq = NULL;
	dev->ops.drain_rq = NULL;
	dev->ops.size_ib_cq = sizeof(struct instant_cq);
	dev->ops.size_ib_qp = sizeof(struct instant_qp);
}

void instant_end(struct ib_device *dev)
{
	dev->ops = adapters_ops;
}

void instant_connect(struct ib_qp *qp, u32 reply_len, bool invalidates)
{
	to_qp(qp)->reply_len = reply_len;
	to_qp(qp)->invalidates = invalidates;
}
