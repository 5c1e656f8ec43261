// SPDX-License-Identifier: GPL-2.0
/* A connection's life: connecting, failing and closing. */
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

/* While a thread is inside, the connection's resources stay. */
bool p9fb_enter(struct p9fb_conn *conn)
{
	bool alive;

	spin_lock_irq(&conn->lock);
	alive = !conn->failed;
	conn->users += alive;
	spin_unlock_irq(&conn->lock);
	return alive;
}

void p9fb_leave(struct p9fb_conn *conn)
{
	spin_lock_irq(&conn->lock);
	if (!--conn->users && conn->failed)
		wake_up_all(&conn->wait);
	spin_unlock_irq(&conn->lock);
}

/* Ends every request with an error, from any context. @why is NULL for an unmount. */
void p9fb_fail(struct p9fb_conn *conn, const char *why)
{
	unsigned long flags;
	bool first;

	spin_lock_irqsave(&conn->lock, flags);
	first = !conn->failed;
	conn->failed = true;
	spin_unlock_irqrestore(&conn->lock, flags);
	if (!first)
		return;

	conn->client->status = Disconnected;
	p9fb_fail_calls(conn);
	wake_up_all(&conn->wait);
	if (why) {
		pr_err("connection lost: %s\n", why);
		queue_work(system_long_wq, &conn->teardown_work);
	}
}

static bool is_quiet(struct p9fb_conn *conn)
{
	bool quiet;

	spin_lock_irq(&conn->lock);
	quiet = !conn->users && !conn->ops;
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
		rdma_destroy_qp(conn->id);
	}
	if (conn->cq)
		ib_free_cq(conn->cq);
	/* First, since a discarded MR holds a buffer until it has been destroyed. */
	fragbuf_mr_pool_destroy(conn->mrs);
	p9fb_pool_put(conn->rx);
	p9fb_pool_put(conn->tx);
	p9fb_pool_put(conn->small);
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

	/* The mount stays, but must let go of the device. An error has rdma_cm destroy the ID. */
	p9fb_fail(conn, "the device has gone");
	teardown(conn);
	return atomic_xchg(&conn->id_taken, 1) ? 0 : -ENODEV;
}

static int await_event(struct p9fb_conn *conn)
{
	return wait_for_completion_killable(&conn->event) ? -EINTR : conn->event_err;
}

static int create_qp(struct p9fb_conn *conn)
{
	struct ib_device *dev = conn->id->device;
	struct ib_qp_init_attr attr = { .qp_type = IB_QPT_RC, .sq_sig_type = IB_SIGNAL_REQ_WR };
	struct ib_pd *pd;
	struct ib_cq *cq;

	conn->max_ops = 2 * clamp(READ_ONCE(depth), 1U, 1024U);
	conn->max_sge = clamp_t(u32, READ_ONCE(max_sge), 1,
				min(dev->attrs.max_send_sge, dev->attrs.max_recv_sge));

	pd = ib_alloc_pd(dev, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	conn->pd = pd;

	/* An operation has at most two requests queued: a REG_MR and its SEND. */
	cq = ib_alloc_cq_any(dev, conn, 2 * conn->max_ops, IB_POLL_SOFTIRQ);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	conn->cq = cq;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	attr.cap.max_send_wr = 2 * conn->max_ops;
	attr.cap.max_recv_wr = conn->max_ops;
	attr.cap.max_send_sge = conn->max_sge;
	attr.cap.max_recv_sge = conn->max_sge;
	return rdma_create_qp(conn->id, pd, &attr) ?:
	       p9fb_pool_get(&conn->small, dev, "9p-small", P9FB_SMALL, DMA_BIDIRECTIONAL);
}

/* Called once the version has been agreed, which may have lowered msize. */
int p9fb_use_msize(struct p9fb_conn *conn)
{
	struct ib_device *dev = conn->pd->device;
	struct fragbuf_attr attr = { .size = conn->client->msize };
	struct fragbuf_mr_pool_attr mr_attr = { "9p-mrs", conn->max_ops, attr.size };
	struct fragbuf_geometry geo;
	struct fragbuf_mr_pool *mrs;
	int err;

	err = fragbuf_query(dev, &attr, &geo);
	if (!err && geo.max_sge > conn->max_sge) {
		mrs = fragbuf_mr_pool_create(conn->pd, &mr_attr);
		err = PTR_ERR_OR_ZERO(mrs);
		conn->mrs = err ? NULL : mrs;
	}
	err = err ?: p9fb_pool_get(&conn->tx, dev, "9p-tx", attr.size, DMA_TO_DEVICE) ?:
	      p9fb_pool_get(&conn->rx, dev, "9p-rx", attr.size, DMA_FROM_DEVICE);
	if (err)
		pr_err("no buffers for msize %zu on %s (error %d); try a smaller one\n",
		       attr.size, dev_name(&dev->dev), err);
	return err;
}

int p9fb_connect(struct p9_client *client, struct net *net, const char *address, u16 port)
{
	struct rdma_conn_param param = { .retry_count = 7, .rnr_retry_count = 7 };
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

	err = rdma_resolve_addr(conn->id, NULL, (struct sockaddr *)&server, RESOLVE_MS) ?:
	      await_event(conn) ?: rdma_resolve_route(conn->id, RESOLVE_MS) ?: await_event(conn) ?:
	      create_qp(conn) ?: rdma_connect(conn->id, &param) ?: await_event(conn);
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
	cancel_work_sync(&conn->teardown_work);
	kfree(conn);
	client->trans = NULL;
}
