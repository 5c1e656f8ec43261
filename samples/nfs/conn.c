// SPDX-License-Identifier: GPL-2.0
/* A connection's life: connecting and closing. */
#include <rdma/ib_cm.h>

#include "rpcfb.h"

#define RESOLVE_MS	5000
/* For each step of connecting. rdma_cm itself tries a silent server for over a minute. */
#define STEP_TIMEOUT	(20 * HZ)

/* What each side says of itself while connecting (RFC 8797). Sizes are in KiB, less one. */
struct greeting {
	__be32 magic;
	u8 version;
	u8 flags;
	u8 send_size;
	u8 recv_size;
} __packed;

#define GREETING_MAGIC		0xf6ab0e18
#define GREETING_VERSION	1
#define GREETING_INVALIDATE	BIT(0)

static void read_greeting(struct rpcfb_conn *conn, const struct rdma_conn_param *param)
{
	size_t at;

	conn->send_inline = RPCFB_INLINE_MIN;
	conn->recv_inline = RPCFB_INLINE_MIN;
	conn->wants_pad = true;

	/* A lower layer may have put data of its own in front. */
	for (at = 0; at + sizeof(struct greeting) <= param->private_data_len; at++) {
		const struct greeting *theirs = param->private_data + at;

		if (be32_to_cpu(theirs->magic) != GREETING_MAGIC ||
		    theirs->version != GREETING_VERSION)
			continue;
		conn->send_inline = min((theirs->recv_size + 1) * SZ_1K, RPCFB_INLINE);
		conn->recv_inline = min((theirs->send_size + 1) * SZ_1K, RPCFB_INLINE);
		conn->wants_pad = false;
		break;
	}
}

static int cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct rpcfb_conn *conn = id->context;

	if (conn->established) {
		if (event->event == RDMA_CM_EVENT_DISCONNECTED ||
		    event->event == RDMA_CM_EVENT_DEVICE_REMOVAL ||
		    event->event == RDMA_CM_EVENT_ADDR_CHANGE)
			rpcfb_conn_fail(conn, rdma_event_msg(event->event));
		return 0;
	}

	switch (event->event) {
	case RDMA_CM_EVENT_ADDR_RESOLVED:
	case RDMA_CM_EVENT_ROUTE_RESOLVED:
		break;
	case RDMA_CM_EVENT_ESTABLISHED:
		read_greeting(conn, &event->param.conn);
		conn->established = true;
		break;
	case RDMA_CM_EVENT_REJECTED:
		conn->event_err = event->status == IB_CM_REJ_STALE_CONN ? -ESTALE : -ECONNREFUSED;
		break;
	default:
		conn->event_err = -EHOSTUNREACH;
	}
	complete(&conn->event);
	return 0;
}

static int await_event(struct rpcfb_conn *conn)
{
	if (!wait_for_completion_timeout(&conn->event, STEP_TIMEOUT))
		return -ETIMEDOUT;
	return conn->event_err;
}

static int resolve(struct rpcfb_conn *conn)
{
	struct sockaddr *server = (struct sockaddr *)&conn->fx->xprt.addr;

	return rdma_resolve_addr(conn->id, NULL, server, RESOLVE_MS) ?: await_event(conn) ?:
	       rdma_resolve_route(conn->id, RESOLVE_MS) ?: await_event(conn);
}

static int create_qp(struct rpcfb_conn *conn)
{
	struct ib_qp_init_attr attr = {
		.qp_type	= IB_QPT_RC,
		.sq_sig_type	= IB_SIGNAL_REQ_WR,
		.cap = {
			.max_send_wr	= RPCFB_SEND_WRS,
			/* Draining takes one more. */
			.max_recv_wr	= RPCFB_RECVS + 1,
			.max_send_sge	= 1,
			.max_recv_sge	= 1,
		},
	};
	struct ib_pd *pd;
	struct ib_cq *cq;

	pd = ib_alloc_pd(conn->id->device, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	conn->pd = pd;

	cq = ib_alloc_cq_any(pd->device, conn, attr.cap.max_send_wr + attr.cap.max_recv_wr,
			     IB_POLL_WORKQUEUE);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	conn->cq = cq;

	attr.send_cq = cq;
	attr.recv_cq = cq;
	return rdma_create_qp(conn->id, pd, &attr);
}

/*
 * An idle connection holds buffers, in posted RECVs and unsignaled SENDs, so in a shared pool
 * it would use up another's reserve. Each reserve here is one more than that can be.
 */
static int create_pools(struct rpcfb_conn *conn)
{
	struct fragbuf_pool_attr attr = {
		.name	= "nfs-send",
		.buf	= { .size = RPCFB_INLINE, .frag_size = RPCFB_INLINE, .dir = DMA_TO_DEVICE },
		.min	= RPCFB_UNSIGNALED + 1,
	};

	conn->send_pool = fragbuf_pool_create(conn->pd->device, &attr);
	if (IS_ERR(conn->send_pool))
		return PTR_ERR(conn->send_pool);

	attr.name = "nfs-recv";
	attr.buf.dir = DMA_FROM_DEVICE;
	attr.min = RPCFB_CALLBACKS + 1;
	conn->recv_pool = fragbuf_pool_create(conn->pd->device, &attr);
	return PTR_ERR_OR_ZERO(conn->recv_pool);
}

static void sq_failed(void *conn, const char *why)
{
	rpcfb_conn_fail(conn, why);
}

static int create_sq(struct rpcfb_conn *conn)
{
	struct fragbuf_sq_attr attr = {
		.max_send_wr	= RPCFB_SEND_WRS,
		.max_unsignaled	= RPCFB_UNSIGNALED,
		.mr_pool	= conn->mrs,
		.has_room	= rpcfb_has_room,
		.failed		= sq_failed,
		.ctx		= conn,
	};

	conn->sq = fragbuf_sq_create(conn->id->qp, &attr);
	return PTR_ERR_OR_ZERO(conn->sq);
}

static int connect(struct rpcfb_conn *conn)
{
	static const struct greeting ours = {
		.magic		= cpu_to_be32(GREETING_MAGIC),
		.version	= GREETING_VERSION,
		.flags		= GREETING_INVALIDATE,
		.send_size	= RPCFB_INLINE / SZ_1K - 1,
		.recv_size	= RPCFB_INLINE / SZ_1K - 1,
	};
	/* Only the server reads, and credits see to it that it always finds a RECV. */
	struct rdma_conn_param param = {
		.private_data		= &ours,
		.private_data_len	= sizeof(ours),
		.responder_resources	= min_t(int, conn->pd->device->attrs.max_qp_rd_atom, 255),
		.retry_count		= 7,
	};

	return rdma_connect(conn->id, &param) ?: await_event(conn);
}

static struct rpcfb_conn *conn_alloc(struct rpcfb_xprt *fx)
{
	struct rpcfb_conn *conn = kzalloc(sizeof(*conn), GFP_KERNEL);

	if (!conn)
		return NULL;
	conn->fx = fx;
	init_completion(&conn->event);
	INIT_KFIFO(conn->aside);
	init_waitqueue_head(&conn->keys_ended);
	conn->received.done = rpcfb_received;
	atomic_set(&conn->recvs_owed, RPCFB_CALLBACKS);
	spin_lock_init(&conn->lock);
	/* Until the first reply grants more. */
	conn->credits = 1;
	return conn;
}

struct rpcfb_conn *rpcfb_conn_create(struct rpcfb_xprt *fx)
{
	struct rpcfb_conn *conn = conn_alloc(fx);
	int err;

	if (!conn)
		return ERR_PTR(-ENOMEM);
	conn->id = rdma_create_id(fx->xprt.xprt_net, cm_event, conn, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(conn->id)) {
		err = PTR_ERR(conn->id);
		kfree(conn);
		return ERR_PTR(err);
	}

	err = resolve(conn) ?: create_qp(conn) ?: create_pools(conn) ?: rpcfb_chunks_create(conn) ?:
	      create_sq(conn) ?: connect(conn);
	if (err) {
		rpcfb_conn_destroy(conn);
		return ERR_PTR(err);
	}
	return conn;
}

/* Needs nothing of the server. Afterwards no key reaches any RPC's memory. */
void rpcfb_conn_destroy(struct rpcfb_conn *conn)
{
	int i;

	WRITE_ONCE(conn->failed, true);
	if (conn->id->qp) {
		rdma_disconnect(conn->id);
		/*
		 * A handler that missed the failure has returned by the end of the drain. A QP that
		 * never connected has no RECVs, and qedr would never flush the drain's own.
		 */
		if (conn->established)
			ib_drain_rq(conn->id->qp);
		fragbuf_sq_destroy(conn->sq);
		rdma_destroy_qp(conn->id);
	}
	if (conn->cq)
		ib_free_cq(conn->cq);
	rpcfb_chunks_destroy(conn);
	for (i = 0; i < RPCFB_RECVS; i++)
		fragbuf_free(conn->recvs[i]);
	fragbuf_free(conn->spare);
	fragbuf_pool_destroy(conn->recv_pool);
	fragbuf_pool_destroy(conn->send_pool);
	if (conn->pd)
		ib_dealloc_pd(conn->pd);
	rdma_destroy_id(conn->id);
	kfree(conn);
}
