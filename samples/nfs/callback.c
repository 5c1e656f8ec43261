// SPDX-License-Identifier: GPL-2.0
/* Calls from an NFS 4.1 server on the client's own connection (RFC 8167). They are all inline. */
#include "compat/compat.h"

/* The server may send the next callback before the NFS client has let go of the last. */
#define MAX_HELD	(2 * RPCFB_CALLBACKS)

/**
 * struct callback - one, from its arrival until its reply is sent
 * @req: the RPC layer's side
 * @cookie: names the connection that it came on
 * @reply: a page's worth, as the callback service expects
 * @body: the call
 */
struct callback {
	struct rpc_rqst req;
	unsigned int cookie;
	void *reply;
	__be32 body[];
};

static struct callback *callback_alloc(struct rpc_xprt *xprt, const struct rpcfb_header *hdr)
{
	gfp_t gfp = GFP_NOIO | __GFP_NORETRY | __GFP_NOWARN;
	struct callback *cb = kzalloc(sizeof(*cb) + hdr->body_len, gfp);
	struct rpc_rqst *req;

	if (!cb)
		return NULL;
	cb->reply = kzalloc(PAGE_SIZE, gfp);
	if (!cb->reply) {
		kfree(cb);
		return NULL;
	}
	cb->cookie = READ_ONCE(xprt->connect_cookie);
	memcpy(cb->body, hdr->body, hdr->body_len);

	req = &cb->req;
	req->rq_xprt = xprt;
	req->rq_xid = hdr->xid;
	xdr_buf_init(&req->rq_snd_buf, cb->reply, PAGE_SIZE);
	xdr_buf_init(&req->rq_rcv_buf, cb->body, hdr->body_len);
	req->rq_rcv_buf.len = hdr->body_len;
	req->rq_private_buf = req->rq_rcv_buf;
	set_bit(RPC_BC_PA_IN_USE, &req->rq_bc_pa_state);
	return cb;
}

static void callback_free(struct callback *cb)
{
	kfree(cb->reply);
	kfree(cb);
}

/* Passes a callback to the NFS client. Returns NULL, or why the connection has to end. */
const char *rpcfb_callback(struct rpcfb_conn *conn, const struct rpcfb_header *hdr)
{
	struct rpcfb_xprt *fx = conn->fx;
	struct rpc_xprt *xprt = &fx->xprt;
	struct callback *cb;
	bool wanted;

	if (atomic_read(&fx->nr_callbacks) >= MAX_HELD)
		return "the server sent too many callbacks";
	cb = callback_alloc(xprt, hdr);
	if (!cb) {
		/* A server sends a callback again only on a new connection. */
		rpcfb_conn_fail(conn, "there is no memory for a callback");
		return NULL;
	}

	/* The callback service outlives the sessions, and this lock keeps one of those. */
	spin_lock(&xprt->bc_pa_lock);
	wanted = xprt->bc_alloc_max && xprt->bc_serv && xprt_get(xprt);
	if (wanted) {
		atomic_inc(&fx->nr_callbacks);
		fx->stats.callbacks++;
		rpcfb_queue_callback(xprt->bc_serv, &cb->req);
	}
	spin_unlock(&xprt->bc_pa_lock);
	if (wanted)
		return NULL;

	callback_free(cb);
	return "a callback came without a session";
}

/* True if the connection that @req came on has gone, and its credit with it. */
bool rpcfb_callback_is_stale(struct rpc_rqst *req)
{
	return container_of(req, struct callback, req)->cookie != req->rq_xprt->connect_cookie;
}

void rpcfb_bc_free_rqst(struct rpc_rqst *req)
{
	struct rpc_xprt *xprt = req->rq_xprt;

	callback_free(container_of(req, struct callback, req));
	atomic_dec(&rpcfb_xprt(xprt)->nr_callbacks);
	xprt_put(xprt);
}

/* A session begins. */
int rpcfb_bc_setup(struct rpc_xprt *xprt, unsigned int nr)
{
	spin_lock(&xprt->bc_pa_lock);
	xprt->bc_alloc_max += nr;
	spin_unlock(&xprt->bc_pa_lock);
	return 0;
}

void rpcfb_bc_destroy(struct rpc_xprt *xprt, unsigned int nr)
{
	spin_lock(&xprt->bc_pa_lock);
	xprt->bc_alloc_max -= min(nr, xprt->bc_alloc_max);
	spin_unlock(&xprt->bc_pa_lock);
}

size_t rpcfb_bc_maxpayload(struct rpc_xprt *xprt)
{
	return READ_ONCE(rpcfb_xprt(xprt)->max_callback);
}

unsigned int rpcfb_bc_num_slots(struct rpc_xprt *xprt)
{
	return RPCFB_CALLBACKS;
}
