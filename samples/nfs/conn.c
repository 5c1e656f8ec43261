// SPDX-License-Identifier: GPL-2.0
/* A connection's life: connecting and closing. */
#include <rdma/ib_cm.h>

#include "rpcfb.h"

#define RESOLVE_MS	5000
/* Each step of connecting gets this long. rdma_cm would try a silent server for over a minute. */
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
		WRITE_ONCE(conn->established, true);
		break;
	case RDMA_CM_EVENT_REJECTED:
		if (event->status == IB_CM_REJ_STALE_CONN)
			conn->event_err = -ESTALE;
		else
			conn->event_err = -ECONNREFUSED;
		break;
	default:
		conn->event_err = -EHOSTUNREACH;
	}
	complete(&conn->event);
	return 0;
}

/* Waits for the end of a step of connecting, unless @err says that it has not begun. */
static int await_step(struct rpcfb_conn *conn, int err)
{
	if (err)
		return err;
	if (!wait_for_completion_timeout(&conn->event, STEP_TIMEOUT))
		return -ETIMEDOUT;
	return conn->event_err;
}

static void chan_failed(void *ctx, const char *why)
{
	struct rpcfb_conn *conn = ctx;

	/* A rejection also flushes the RECVs. That must not close the connection's next try. */
	if (READ_ONCE(conn->established))
		rpcfb_conn_fail(conn, why);
}

static void chan_has_room(void *ctx)
{
	struct rpcfb_conn *conn = ctx;

	xprt_write_space(&conn->fx->xprt);
}

static int create_chan(struct rpcfb_conn *conn)
{
	struct fragbuf_chan_attr attr = {
		.name		= "nfs",
		.depth		= RPCFB_CREDITS,
		.send_size	= RPCFB_INLINE,
		.recv_size	= RPCFB_INLINE,
		.nr_recvs	= RPCFB_CALLBACKS,
		/* A message is parsed in place, so it has to be in one fragment. */
		.frag_size	= RPCFB_INLINE,
		.flags		= FRAGBUF_CHAN_RECV_PER_REQUEST,
		/* The RPC layer's locks must not be taken in a softirq. */
		.poll_ctx	= IB_POLL_WORKQUEUE,
		.received	= rpcfb_received,
		.has_room	= chan_has_room,
		.failed		= chan_failed,
		.ctx		= conn,
	};
	int err;

	err = rpcfb_limit_chunks(conn, &attr);
	if (err)
		return err;

	conn->pd = ib_alloc_pd(conn->id->device, 0);
	if (IS_ERR(conn->pd))
		return PTR_ERR(conn->pd);
	conn->chan = fragbuf_chan_create(conn->pd, conn->id, &attr);
	return PTR_ERR_OR_ZERO(conn->chan);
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

	return await_step(conn, rdma_connect(conn->id, &param));
}

static int establish(struct rpcfb_conn *conn)
{
	struct sockaddr *server = (struct sockaddr *)&conn->fx->xprt.addr;
	int err;

	err = await_step(conn, rdma_resolve_addr(conn->id, NULL, server, RESOLVE_MS));
	if (err)
		return err;
	err = await_step(conn, rdma_resolve_route(conn->id, RESOLVE_MS));
	if (err)
		return err;
	err = create_chan(conn);
	if (err)
		return err;
	return connect(conn);
}

/* Returns -ESTALE if the server has rejected the connection as stale. */
struct rpcfb_conn *rpcfb_conn_create(struct rpcfb_xprt *fx)
{
	struct rpcfb_conn *conn = kzalloc(sizeof(*conn), GFP_KERNEL);
	int err;

	if (!conn)
		return ERR_PTR(-ENOMEM);
	conn->fx = fx;
	init_completion(&conn->event);
	spin_lock_init(&conn->lock);
	/* The first reply grants more. */
	conn->credits = 1;

	conn->id = rdma_create_id(fx->xprt.xprt_net, cm_event, conn, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(conn->id)) {
		err = PTR_ERR(conn->id);
		kfree(conn);
		return ERR_PTR(err);
	}

	err = establish(conn);
	if (err) {
		rpcfb_conn_destroy(conn);
		return ERR_PTR(err);
	}
	return conn;
}

/* This needs nothing of the server. Afterwards no rkey reaches any RPC's memory. */
void rpcfb_conn_destroy(struct rpcfb_conn *conn)
{
	WRITE_ONCE(conn->failed, true);
	rdma_disconnect(conn->id);
	fragbuf_chan_destroy(conn->chan);
	if (!IS_ERR_OR_NULL(conn->pd))
		ib_dealloc_pd(conn->pd);
	rdma_destroy_id(conn->id);
	kfree(conn);
}
