// SPDX-License-Identifier: GPL-2.0
/* A connection's life: connecting, losing its device, and closing. */
#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/inet.h>

#include "p9fb.h"

#define RESOLVE_MS	30000

static unsigned int depth = 32;
module_param(depth, uint, 0644);
MODULE_PARM_DESC(depth, "Requests that a new mount may have under way, 1 to 1024 (default 32)");

static unsigned int max_sge = 16;
module_param(max_sge, uint, 0644);
MODULE_PARM_DESC(max_sge, "SGEs that a new mount uses before it registers instead (default 16)");

static bool is_quiet(struct p9fb_conn *conn)
{
	bool quiet;

	spin_lock_irq(&conn->lock);
	quiet = !conn->users && !conn->recvs;
	spin_unlock_irq(&conn->lock);
	return quiet;
}

/* Frees all that a failed connection has on its device, apart from the ID. */
static void teardown(struct p9fb_conn *conn)
{
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };

	mutex_lock(&conn->teardown_mutex);
	if (!conn->pd)
		goto out;

	if (conn->id->qp) {
		/* From here on, whatever is posted is flushed. */
		rdma_disconnect(conn->id);
		ib_modify_qp(conn->id->qp, &error, IB_QP_STATE);
		wait_event(conn->wait, is_quiet(conn));
		fragbuf_sq_destroy(conn->sq);
		rdma_destroy_qp(conn->id);
	}
	if (conn->cq)
		ib_free_cq(conn->cq);
	p9fb_buffers_exit(conn);
	ib_dealloc_pd(conn->pd);
	conn->pd = NULL;
out:
	mutex_unlock(&conn->teardown_mutex);
}

static void teardown_work(struct work_struct *work)
{
	teardown(container_of(work, struct p9fb_conn, teardown_work));
}

static int cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct p9fb_conn *conn = id->context;

	if (!conn->established) {
		if (event->event == RDMA_CM_EVENT_REJECTED)
			conn->event_err = -ECONNREFUSED;
		else if (event->event == RDMA_CM_EVENT_ESTABLISHED)
			conn->established = true;
		else if (event->event != RDMA_CM_EVENT_ADDR_RESOLVED &&
			 event->event != RDMA_CM_EVENT_ROUTE_RESOLVED)
			conn->event_err = -EHOSTUNREACH;
		complete(&conn->event);
		return 0;
	}

	if (event->event == RDMA_CM_EVENT_DISCONNECTED)
		p9fb_fail(conn, "the server has gone");
	if (event->event != RDMA_CM_EVENT_DEVICE_REMOVAL)
		return 0;

	/* The mount stays, but must let go of the device. On an error, rdma_cm destroys the ID. */
	p9fb_fail(conn, "the device has gone");
	teardown(conn);
	return atomic_xchg(&conn->id_taken, 1) ? 0 : -ENODEV;
}

static int await_event(struct p9fb_conn *conn)
{
	return wait_for_completion_killable(&conn->event) ? -EINTR : conn->event_err;
}

static int create_pd(struct p9fb_conn *conn)
{
	struct ib_device *dev = conn->id->device;
	struct ib_pd *pd = ib_alloc_pd(dev, 0);
	u32 sge = max(READ_ONCE(max_sge), 1U);

	if (IS_ERR(pd))
		return PTR_ERR(pd);
	conn->pd = pd;

	/* One RECV is kept for a Tflush, so there are at least two. */
	conn->max_recvs = clamp(READ_ONCE(depth), 2U, 1024U);
	conn->send_sge = min_t(u32, sge, dev->attrs.max_send_sge);
	conn->recv_sge = min_t(u32, sge, dev->attrs.max_recv_sge);
	return 0;
}

static void send_failed(void *conn, const char *why)
{
	p9fb_fail(conn, why);
}

static int create_qp(struct p9fb_conn *conn)
{
	/* An operation is a REG_MR and a SEND at most. */
	struct fragbuf_sq_attr sq = {
		.max_send_wr = 2 * P9FB_MAX_SENDS + 1, .failed = send_failed, .ctx = conn,
	};
	struct ib_qp_init_attr attr = {
		.cap		= {
			.max_send_wr	= sq.max_send_wr,
			.max_recv_wr	= conn->max_recvs,
			.max_send_sge	= conn->send_sge,
			.max_recv_sge	= conn->recv_sge,
		},
		.sq_sig_type	= IB_SIGNAL_REQ_WR,
		.qp_type	= IB_QPT_RC,
	};
	struct ib_cq *cq;
	int err;

	cq = ib_alloc_cq_any(conn->pd->device, conn, attr.cap.max_send_wr + attr.cap.max_recv_wr,
			     IB_POLL_SOFTIRQ);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	conn->cq = cq;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	err = rdma_create_qp(conn->id, conn->pd, &attr);
	if (err)
		return err;
	conn->sq = fragbuf_sq_create(conn->id->qp, &sq);
	return PTR_ERR_OR_ZERO(conn->sq);
}

static int establish(struct p9fb_conn *conn, struct sockaddr *server)
{
	struct rdma_conn_param param = { .retry_count = 7, .rnr_retry_count = 7 };
	int err;

	err = rdma_resolve_addr(conn->id, NULL, server, RESOLVE_MS) ?: await_event(conn);
	if (err)
		return err;
	err = rdma_resolve_route(conn->id, RESOLVE_MS) ?: await_event(conn);
	if (err)
		return err;
	err = create_pd(conn) ?: p9fb_buffers_init(conn) ?: create_qp(conn);
	if (err)
		return err;
	return rdma_connect(conn->id, &param) ?: await_event(conn);
}

int p9fb_connect(struct p9_client *client, struct net *net, const char *address, u16 port)
{
	struct sockaddr_storage server = {};
	struct p9fb_conn *conn;
	char service[8];
	int err;

	snprintf(service, sizeof(service), "%u", port);
	if (!address || inet_pton_with_scope(net, AF_UNSPEC, address, service, &server)) {
		pr_err("the source of the mount must be an IP address\n");
		return -EINVAL;
	}

	conn = kzalloc(sizeof(*conn), GFP_KERNEL);
	if (!conn)
		return -ENOMEM;
	conn->client = client;
	spin_lock_init(&conn->lock);
	INIT_LIST_HEAD(&conn->calls);
	init_waitqueue_head(&conn->wait);
	INIT_WORK(&conn->flush_work, p9fb_use_up_recvs);
	init_completion(&conn->event);
	mutex_init(&conn->teardown_mutex);
	INIT_WORK(&conn->teardown_work, teardown_work);

	conn->id = rdma_create_id(net, cm_event, conn, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(conn->id)) {
		err = PTR_ERR(conn->id);
		kfree(conn);
		return err;
	}
	client->trans = conn;
	client->status = Connected;

	err = establish(conn, (struct sockaddr *)&server);
	if (err)
		p9fb_close(client);
	return err;
}

void p9fb_close(struct p9_client *client)
{
	struct p9fb_conn *conn = client->trans;

	p9fb_fail(conn, NULL);
	teardown(conn);
	if (!atomic_xchg(&conn->id_taken, 1))
		rdma_destroy_id(conn->id);
	cancel_work_sync(&conn->flush_work);
	cancel_work_sync(&conn->teardown_work);
	kfree(conn);
	client->trans = NULL;
}
