// SPDX-License-Identifier: GPL-2.0
/* Two RC QPs of one PD, connected to each other. */
#include <linux/inetdevice.h>
#include <linux/rtnetlink.h>
#include <rdma/ib_cache.h>
#include <rdma/rdma_cm.h>

#include "link.h"

#define LINK_DEPTH	64
#define LINK_TIMEOUT	(60 * HZ)
#define MAX_ADDRESSES	32

static struct ib_qp_init_attr qp_attr(struct link *link)
{
	const struct ib_device_attr *dev = &link->pd->device->attrs;

	return (struct ib_qp_init_attr){
		.send_cq	= link->cq,
		.recv_cq	= link->cq,
		.qp_type	= IB_QPT_RC,
		.sq_sig_type	= IB_SIGNAL_REQ_WR,
		.cap		= {
			.max_send_wr	= LINK_DEPTH,
			.max_recv_wr	= LINK_DEPTH,
			.max_send_sge	= dev->max_send_sge,
			.max_recv_sge	= dev->max_recv_sge,
		},
	};
}

/* The last GID in the table, since RoCE lists the routable ones after the link-local. */
static int set_roce_route(struct ib_device *dev, u32 port, int entries, struct rdma_ah_attr *ah)
{
	while (entries--) {
		const struct ib_gid_attr *gid = rdma_get_gid_attr(dev, port, entries);
		int err;

		if (IS_ERR(gid))
			continue;
		rdma_ah_set_grh(ah, (union ib_gid *)&gid->gid, 0, entries, 64, 0);
		err = rdma_read_gid_l2_fields(gid, NULL, ah->roce.dmac);
		rdma_put_gid_attr(gid);
		if (!err)
			return 0;
	}
	return -EADDRNOTAVAIL;
}

static int find_route(struct ib_device *dev, struct ib_qp_attr *attr)
{
	struct ib_port_attr info;
	unsigned int port;

	rdma_for_each_port(dev, port) {
		if (ib_query_port(dev, port, &info) || info.state != IB_PORT_ACTIVE)
			continue;
		attr->port_num = port;
		attr->path_mtu = info.active_mtu;
		attr->ah_attr.type = rdma_ah_find_type(dev, port);
		rdma_ah_set_port_num(&attr->ah_attr, port);
		if (rdma_protocol_roce(dev, port))
			return set_roce_route(dev, port, info.gid_tbl_len, &attr->ah_attr);
		rdma_ah_set_dlid(&attr->ah_attr, info.lid);
		return 0;
	}
	return -ENETDOWN;
}

int link_connect_qp(struct ib_qp *qp, u32 other)
{
	struct ib_qp_attr attr = {
		.qp_state		= IB_QPS_INIT,
		.qp_access_flags	= IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE,
		.dest_qp_num		= other,
		.max_rd_atomic		= 1,
		.max_dest_rd_atomic	= 1,
		.min_rnr_timer		= 12,
		.timeout		= 19,
		.retry_cnt		= 7,
		.rnr_retry		= 7,
	};
	int err;

	err = find_route(qp->device, &attr) ?:
	      ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT |
			   IB_QP_ACCESS_FLAGS);
	if (err)
		return err;

	attr.qp_state = IB_QPS_RTR;
	err = ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
			   IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
	if (err)
		return err;

	attr.qp_state = IB_QPS_RTS;
	return ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
			    IB_QP_RNR_RETRY | IB_QP_SQ_PSN | IB_QP_MAX_QP_RD_ATOMIC);
}

static int create_qp(struct link *link, enum link_side side)
{
	struct ib_qp_init_attr attr = qp_attr(link);
	struct ib_qp *qp;
	int err;

	if (link->id[side]) {
		err = rdma_create_qp(link->id[side], link->pd, &attr);
		link->qp[side] = link->id[side]->qp;
		return err;
	}
	qp = ib_create_qp(link->pd, &attr);
	if (!IS_ERR(qp))
		link->qp[side] = qp;
	return PTR_ERR_OR_ZERO(qp);
}

static int connect_directly(struct link *link, struct ib_qp *near)
{
	int err = create_qp(link, LINK_FAR);

	if (err)
		return err;
	err = link_connect_qp(near, link->qp[LINK_FAR]->qp_num);
	if (err)
		return err;
	return link_connect_qp(link->qp[LINK_FAR], near->qp_num);
}

static int cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct link *link = id->context;

	switch (event->event) {
	case RDMA_CM_EVENT_CONNECT_REQUEST:
		if (cmpxchg(&link->id[LINK_FAR], NULL, id))
			return -EBUSY;
		break;
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
	case RDMA_CM_EVENT_ESTABLISHED:
		break;
	default:
		link->cm_error = -ECONNABORTED;
	}
	complete(&link->event);
	return 0;
}

static int cm_wait(struct link *link)
{
	return wait_for_completion_timeout(&link->event, LINK_TIMEOUT) ? link->cm_error :
									 -ETIMEDOUT;
}

/* Tries this machine's own addresses until one belongs to the device. */
static int cm_listen(struct link *link)
{
	__be32 addresses[MAX_ADDRESSES];
	const struct in_ifaddr *ifa;
	struct net_device *netdev;
	int count = 0;

	rtnl_lock();
	for_each_netdev(&init_net, netdev) {
		struct in_device *in = __in_dev_get_rtnl(netdev);

		ifa = in ? rtnl_dereference(in->ifa_list) : NULL;
		if (ifa && count < MAX_ADDRESSES)
			addresses[count++] = ifa->ifa_local;
	}
	rtnl_unlock();

	while (count--) {
		struct sockaddr_in sin = { .sin_family = AF_INET,
					   .sin_addr.s_addr = addresses[count] };
		struct rdma_cm_id *id;

		id = rdma_create_id(&init_net, cm_event, link, RDMA_PS_TCP, IB_QPT_RC);
		if (IS_ERR(id))
			return PTR_ERR(id);
		if (!rdma_bind_addr(id, (struct sockaddr *)&sin) &&
		    id->device == link->pd->device) {
			link->listener = id;
			return rdma_listen(id, 1);
		}
		rdma_destroy_id(id);
	}
	return -EADDRNOTAVAIL;
}

static int cm_accept(struct rdma_cm_id *id, struct rdma_conn_param *param)
{
	int err;

	rdma_lock_handler(id);
	err = rdma_accept(id, param);
	rdma_unlock_handler(id);
	return err;
}

static int cm_resolve(struct link *link)
{
	struct sockaddr_in from, to;
	struct rdma_cm_id *id;
	int err;

	err = cm_listen(link);
	if (err)
		return err;
	id = rdma_create_id(&init_net, cm_event, link, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(id))
		return PTR_ERR(id);
	link->id[LINK_NEAR] = id;

	to = *(struct sockaddr_in *)&link->listener->route.addr.src_addr;
	from = to;
	from.sin_port = 0;
	err = rdma_resolve_addr(id, (struct sockaddr *)&from, (struct sockaddr *)&to, 5000);
	if (!err)
		err = cm_wait(link);
	if (!err)
		err = rdma_resolve_route(id, 5000);
	return err ? err : cm_wait(link);
}

static int connect_by_cm(struct link *link)
{
	struct rdma_conn_param param = {
		.responder_resources = 1, .initiator_depth = 1, .retry_count = 7,
		.rnr_retry_count = 7,
	};
	int err;

	err = rdma_connect(link->id[LINK_NEAR], &param);
	if (!err)
		err = cm_wait(link);
	if (!err)
		err = create_qp(link, LINK_FAR);
	if (!err)
		err = cm_accept(link->id[LINK_FAR], &param);
	/* Each side hears that the connection is established. */
	if (!err)
		err = cm_wait(link);
	return err ? err : cm_wait(link);
}

static void op_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct link_op *op = container_of(wc->wr_cqe, struct link_op, cqe);

	op->wc = *wc;
	complete(&op->done);
}

struct ib_cqe *link_op_init(struct link_op *op)
{
	op->cqe.done = op_done;
	init_completion(&op->done);
	return &op->cqe;
}

/* Every work request that was posted has completed when this returns. */
void link_break(struct link *link)
{
	int side;

	if (link->broken)
		return;
	link->broken = true;
	for (side = 0; side < 2; side++)
		if (link->qp[side])
			ib_drain_qp(link->qp[side]);
}

static bool is_in_error(struct ib_qp *qp)
{
	struct ib_qp_init_attr init;
	struct ib_qp_attr attr = {};

	return qp && !ib_query_qp(qp, &attr, IB_QP_STATE, &init) && attr.qp_state == IB_QPS_ERR;
}

int link_op_wait(struct link *link, struct link_op *op)
{
	unsigned long deadline = jiffies + link->patience;

	/* Linux 5.10's rxe does not always report that the other side has refused a request. */
	while (!wait_for_completion_timeout(&op->done, min_t(long, link->patience, 2 * HZ)))
		if (time_after_eq(jiffies, deadline) || is_in_error(link->qp[LINK_NEAR]) ||
		    is_in_error(link->qp[LINK_FAR]))
			link_break(link);
	if (op->wc.status == IB_WC_SUCCESS)
		return 0;
	link->status = link->status ?: op->wc.status;
	link_break(link);
	return -EIO;
}

/* While a connection is closing, siw rejects the requests that it would flush a moment later. */
static int post_failed(struct link *link, int err)
{
	link_break(link);
	return err == -ENOTCONN ? -EIO : err;
}

int link_post(struct link *link, enum link_side side, struct ib_send_wr *wr)
{
	struct link_op op;
	int err;

	if (link->broken)
		return -EIO;
	wr->wr_cqe = link_op_init(&op);
	wr->send_flags = IB_SEND_SIGNALED;
	wr->next = NULL;
	err = ib_post_send(link->qp[side], wr, NULL);
	return err ? post_failed(link, err) : link_op_wait(link, &op);
}

int link_send(struct link *link, enum link_side side, struct ib_send_wr *send,
	      struct ib_recv_wr *recv, struct ib_wc *wc)
{
	struct link_op op;
	int err, recv_err;

	if (link->broken)
		return -EIO;
	recv->wr_cqe = link_op_init(&op);
	recv->next = NULL;
	err = ib_post_recv(link->qp[!side], recv, NULL);
	if (err)
		return post_failed(link, err);

	err = link_post(link, side, send);
	recv_err = link_op_wait(link, &op);
	if (wc)
		*wc = op.wc;
	return err ?: recv_err;
}

static int ping(struct link *link, enum link_side side)
{
	struct ib_send_wr send = { .opcode = IB_WR_SEND };
	struct ib_recv_wr recv = {};

	return link_send(link, side, &send, &recv, NULL);
}

int link_rdma(struct link *link, enum link_side side, struct ib_rdma_wr *wr,
	      enum ib_wr_opcode opcode, u32 rkey, u64 iova)
{
	wr->wr.opcode = opcode;
	wr->rkey = rkey;
	wr->remote_addr = iova;
	return link_post(link, side, &wr->wr) ?: opcode == IB_WR_RDMA_WRITE ? ping(link, side) : 0;
}

struct link *link_prepare(struct ib_pd *pd, bool by_cm)
{
	struct ib_device *dev = pd->device;
	struct link *link = kzalloc(sizeof(*link), GFP_KERNEL);
	int err;

	if (!link)
		return ERR_PTR(-ENOMEM);
	link->pd = pd;
	link->patience = LINK_TIMEOUT;
	init_completion(&link->event);

	link->cq = ib_alloc_cq(dev, NULL, 4 * LINK_DEPTH, 0, IB_POLL_WORKQUEUE);
	if (IS_ERR(link->cq)) {
		err = PTR_ERR(link->cq);
		kfree(link);
		return ERR_PTR(err);
	}

	/* Until it is connected, nothing has been posted and there is nothing to drain. */
	link->broken = true;
	if (!by_cm && !rdma_protocol_iwarp(dev, rdma_start_port(dev)))
		return link;
	err = cm_resolve(link);
	if (err) {
		link_close(link);
		return ERR_PTR(err);
	}
	return link;
}

int link_connect(struct link *link, struct ib_qp *near)
{
	int err = link->id[LINK_NEAR] ? connect_by_cm(link) : connect_directly(link, near);

	link->broken = err;
	return err;
}

struct link *link_open(struct ib_pd *pd)
{
	struct link *link = link_prepare(pd, false);
	int err;

	if (IS_ERR(link))
		return link;
	err = create_qp(link, LINK_NEAR);
	if (!err)
		err = link_connect(link, link->qp[LINK_NEAR]);
	/* On iWARP the side that connected has to speak first. */
	if (!err)
		err = ping(link, LINK_NEAR);
	if (err) {
		link_close(link);
		return ERR_PTR(err);
	}
	return link;
}

void link_close(struct link *link)
{
	int side;

	link_break(link);
	if (link->listener)
		rdma_destroy_id(link->listener);
	for (side = 0; side < 2; side++) {
		if (link->id[side]) {
			rdma_disconnect(link->id[side]);
			if (link->qp[side])
				rdma_destroy_qp(link->id[side]);
			rdma_destroy_id(link->id[side]);
		} else if (link->qp[side]) {
			ib_destroy_qp(link->qp[side]);
		}
	}
	ib_free_cq(link->cq);
	kfree(link);
}
