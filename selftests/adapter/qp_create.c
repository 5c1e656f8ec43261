// SPDX-License-Identifier: GPL-2.0
/* Making and ending the test adapter's QPs and CQs, through the verbs or behind the core's back. */
#include <linux/mm.h>

#include "compat/create_qp.h"
#include "peer.h"

static atomic_t qps_made;

static void free_queues(struct adapter_qp *qp)
{
	if (!IS_ERR(qp->peer))
		qp->peer->ops->close(qp->peer);
	kvfree(qp->message);
	kvfree(qp->wqes);
	kvfree(qp->rwqes);
	kvfree(qp->sges);
}

int adapter_create_qp(struct adapter_qp *qp, struct ib_pd *pd, struct ib_qp_init_attr *attr)
{
	const struct ib_device_attr *limits = &pd->device->attrs;
	const struct ib_qp_cap *cap = &attr->cap;
	gfp_t gfp = GFP_KERNEL | __GFP_NOWARN;

	if (attr->qp_type != IB_QPT_RC || attr->srq || !cap->max_send_wr || cap->max_inline_data ||
	    cap->max_send_wr > ADAPTER_MAX_WR || cap->max_recv_wr > ADAPTER_MAX_WR ||
	    cap->max_send_sge > limits->max_send_sge || cap->max_recv_sge > limits->max_recv_sge ||
	    rcu_access_pointer(to_adapter_cq(attr->send_cq)->qp) ||
	    rcu_access_pointer(to_adapter_cq(attr->recv_cq)->qp))
		return -EINVAL;

	spin_lock_init(&qp->lock);
	qp->depth = cap->max_send_wr;
	qp->recv_depth = cap->max_recv_wr;
	qp->max_sge = cap->max_send_sge;
	qp->max_recv_sge = cap->max_recv_sge;
	qp->signal_all = attr->sq_sig_type == IB_SIGNAL_ALL_WR;
	qp->ib.device = pd->device;
	qp->ib.pd = pd;
	qp->ib.qp_num = 2 + (atomic_inc_return(&qps_made) & 0xffff);
	qp->ib.send_cq = attr->send_cq;
	qp->ib.recv_cq = attr->recv_cq;

	qp->peer = adapter_peer_open(pd);
	qp->wqes = kvcalloc(qp->depth, sizeof(*qp->wqes), gfp);
	qp->rwqes = kvcalloc(qp->recv_depth, sizeof(*qp->rwqes), gfp);
	qp->sges = kvcalloc(qp->depth * qp->max_sge + qp->recv_depth * qp->max_recv_sge,
			    sizeof(*qp->sges), gfp);
	if (IS_ERR(qp->peer) || !qp->wqes || !qp->rwqes || !qp->sges) {
		free_queues(qp);
		return -ENOMEM;
	}
	rcu_assign_pointer(to_adapter_cq(attr->send_cq)->qp, qp);
	rcu_assign_pointer(to_adapter_cq(attr->recv_cq)->qp, qp);
	return 0;
}

/* As in real drivers, the completions that have not been polled go with their QP. */
static int destroy_qp(struct ib_qp *ib, struct ib_udata *udata)
{
	struct adapter_qp *qp = to_adapter_qp(ib);
	struct adapter_far *far = qp->far;

	if (far) {
		mutex_lock(&far->lock);
		far->qp = NULL;
		mutex_unlock(&far->lock);
	}
	RCU_INIT_POINTER(to_adapter_cq(ib->send_cq)->qp, NULL);
	RCU_INIT_POINTER(to_adapter_cq(ib->recv_cq)->qp, NULL);
	synchronize_rcu_expedited();
	adapter_check_memory_is_there(qp);
	if (far)
		far->fault = qp->fault;
	else
		WARN(qp->fault, "%s\n", qp->fault);
	free_queues(qp);
	compat_free_qp(qp);
	return 0;
}

static int query_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask,
		    struct ib_qp_init_attr *init)
{
	struct adapter_qp *qp = to_adapter_qp(ib);

	might_sleep();
	if (qp->dead)
		return -EIO;
	attr->qp_state = READ_ONCE(qp->state);
	/* This is cxgb4's name for TERMINATE. */
	if (qp->refuses_error && attr->qp_state == IB_QPS_RTS)
		attr->qp_state = IB_QPS_SQE;
	return 0;
}

int adapter_qp_connect(struct adapter_qp *qp, struct adapter_far *far)
{
	qp->message = kvmalloc(PEER_MAX_LEN, GFP_KERNEL);
	if (!qp->message)
		return -ENOMEM;
	if (far) {
		mutex_init(&far->lock);
		init_waitqueue_head(&far->wait);
		far->qp = qp;
	}
	spin_lock_irq(&qp->lock);
	qp->far = far;
	if (qp->state != IB_QPS_ERR)
		qp->state = IB_QPS_RTS;
	spin_unlock_irq(&qp->lock);
	return 0;
}

static int create_cq(struct ib_cq *cq, const struct ib_cq_init_attr *attr,
		     struct create_cq_args *args)
{
	if (!attr->cqe || attr->cqe > cq->device->attrs.max_cqe ||
	    attr->comp_vector >= cq->device->num_comp_vectors)
		return -EINVAL;
	adapter_cq_init(to_adapter_cq(cq), cq->device, attr->cqe);
	return 0;
}

static int destroy_cq(struct ib_cq *cq, struct ib_udata *udata)
{
	return 0;
}

const struct ib_device_ops adapter_qp_ops = {
	.post_send	= adapter_post_send,
	.post_recv	= adapter_post_recv,
	.modify_qp	= adapter_modify_qp,
	.query_qp	= query_qp,
	.destroy_qp	= destroy_qp,
	.poll_cq	= adapter_poll_cq,
	.req_notify_cq	= adapter_req_notify_cq,
	.create_cq	= create_cq,
	.destroy_cq	= destroy_cq,
	INIT_RDMA_OBJ_SIZE(ib_cq, adapter_cq, ib),
	CREATE_QP_OPS,
};

struct adapter_qp *adapter_qp_open(struct ib_pd *pd, u32 depth, enum adapter_polling polling)
{
	const struct adapter_profile *profile = to_adapter(pd->device)->profile;
	struct adapter_qp *qp = kzalloc(sizeof(*qp), GFP_KERNEL);
	struct ib_qp_init_attr attr = {
		.qp_type		= IB_QPT_RC,
		.sq_sig_type		= IB_SIGNAL_REQ_WR,
		.cap.max_send_wr	= depth,
		.cap.max_send_sge	= min_t(u32, profile->max_sge, ADAPTER_QP_SGES),
	};
	int err;

	if (!qp)
		return ERR_PTR(-ENOMEM);
	attr.send_cq = &qp->cq.ib;
	attr.recv_cq = &qp->cq.ib;
	adapter_cq_init(&qp->cq, pd->device, depth);
	err = adapter_create_qp(qp, pd, &attr);
	if (err) {
		kfree(qp);
		return ERR_PTR(err);
	}
	qp->ib.real_qp = &qp->ib;
	qp->ib.qp_type = IB_QPT_RC;
	qp->ib.port = 1;
	qp->ib.max_write_sge = qp->max_sge;
	qp->ib.max_read_sge = min(qp->max_sge, profile->max_sge_rd);

	err = adapter_cq_init_own(qp, polling);
	if (!err)
		err = adapter_qp_connect(qp, NULL);
	if (err) {
		adapter_qp_close(qp);
		return ERR_PTR(err);
	}
	return qp;
}

void adapter_qp_close(struct adapter_qp *qp)
{
	cancel_work_sync(&qp->cq.ib.work);
	free_queues(qp);
	kfree(qp);
}

const struct adapter_qps adapter_qps = { &adapter_qp_ops, adapter_qp_open, adapter_qp_close };
EXPORT_SYMBOL_GPL(adapter_qps);
