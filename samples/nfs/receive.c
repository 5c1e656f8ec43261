// SPDX-License-Identifier: GPL-2.0
/*
 * Receiving. An RPC sees its reply only when the server can no longer reach its memory.
 * A message that breaks the protocol ends the connection, and the RPC layer sends every
 * unanswered call again on the next.
 */
#include "rpcfb.h"

/* A LOCAL_INV can wait behind a SEND that nobody acknowledges. */
#define INVALIDATE_TIMEOUT	(5 * HZ)

static void bad_message(struct rpcfb_conn *conn, const char *fault)
{
	conn->fx->stats.bad_messages++;
	rpcfb_conn_fail(conn, fault);
}

/*
 * The payload is in the pages already. It is the last item of every reply that has a Write
 * chunk, so the inline part becomes the head, whatever length was expected for that.
 */
static int place_around_payload(struct rpc_rqst *req, const struct rpcfb_header *hdr)
{
	struct xdr_buf *xdr = &req->rq_rcv_buf;
	u32 flat = xdr->head->iov_len + xdr->tail->iov_len;
	u32 written = min(hdr->written, xdr->page_len), pad = xdr_pad_size(written);
	__be32 zero = 0;

	if (hdr->body_len + pad > flat)
		return -EMSGSIZE;

	memcpy(xdr->head->iov_base, hdr->body, hdr->body_len);
	xdr->head->iov_len = hdr->body_len;
	xdr->tail->iov_base = xdr->head->iov_base + hdr->body_len;
	xdr->tail->iov_len = flat - hdr->body_len;
	*req->rq_private_buf.head = *xdr->head;
	*req->rq_private_buf.tail = *xdr->tail;

	/* The server need not have written padding, but its message could count that as data. */
	if (pad && write_bytes_to_xdr_buf(xdr, hdr->body_len + written, &zero, pad))
		return -EMSGSIZE;
	return hdr->body_len + written + pad;
}

/* Ends @req with EIO, by a reply of SYSTEM_ERR. Sending it again would be refused again. */
static int place_error(struct rpc_rqst *req)
{
	__be32 body[] = {
		req->rq_xid, rpc_reply, rpc_msg_accepted, rpc_auth_null, xdr_zero, rpc_system_err,
	};

	req->rq_task->tk_garb_retry = 0;
	if (write_bytes_to_xdr_buf(&req->rq_rcv_buf, 0, body, sizeof(body)))
		return -EMSGSIZE;
	return sizeof(body);
}

/* Completes the reply in @req's memory. Returns its length, or a negative error. */
static int place(struct rpc_rqst *req, const struct rpcfb_header *hdr)
{
	struct xdr_buf *xdr = &req->rq_rcv_buf;
	u32 len;

	if (hdr->proc == RPCFB_ERROR)
		return place_error(req);
	if (hdr->proc == RPCFB_NOMSG) {
		if (*(__be32 *)xdr->head->iov_base != hdr->xid)
			return -EBADMSG;
		return hdr->written;
	}
	if (hdr->written)
		return place_around_payload(req, hdr);

	if (hdr->body_len <= xdr->head->iov_len) {
		memcpy(xdr->head->iov_base, hdr->body, hdr->body_len);
		return hdr->body_len;
	}
	/* As over TCP, what the caller has left no room for is dropped. */
	len = min(hdr->body_len, rpcfb_xdr_size(xdr));
	if (write_bytes_to_xdr_buf(xdr, 0, (void *)hdr->body, len))
		return -EMSGSIZE;
	return len;
}

static void deliver(struct rpcfb_conn *conn, const struct rpcfb_header *hdr)
{
	struct rpc_xprt *xprt = &conn->fx->xprt;
	struct rpc_rqst *req = rpcfb_pin(xprt, hdr->xid);
	int len;

	if (!req)
		return;

	len = place(req, hdr);
	if (len < 0)
		bad_message(conn, "a reply does not fit its call");
	else
		xprt->reestablish_timeout = 0;

	spin_lock(&xprt->queue_lock);
	if (len >= 0)
		xprt_complete_rqst(req->rq_task, len);
	xprt_unpin_rqst(req);
	spin_unlock(&xprt->queue_lock);
}

void rpcfb_refuse(struct rpcfb_conn *conn, __be32 xid)
{
	deliver(conn, &(struct rpcfb_header){ .xid = xid, .proc = RPCFB_ERROR });
}

void rpcfb_has_room(void *ctx)
{
	struct rpcfb_conn *conn = ctx;

	spin_lock(&conn->lock);
	conn->releases++;
	spin_unlock(&conn->lock);
	xprt_write_space(&conn->fx->xprt);
}

/* Delivers the reply of a call whose rkeys have ended, and returns its credit. */
static void finish_call(struct rpcfb_conn *conn, struct rpcfb_call *call)
{
	if (!READ_ONCE(call->abandoned) && !READ_ONCE(conn->failed))
		deliver(conn, &call->hdr);

	spin_lock(&conn->lock);
	call->reply = NULL;
	list_move(&call->link, &conn->idle);
	conn->nr_active--;
	conn->nr_abandoned -= call->abandoned;
	conn->releases++;
	spin_unlock(&conn->lock);
	xprt_write_space(&conn->fx->xprt);
}

/* The channel has ended a call's rkeys: after its reply, its abandoning, or a failure. */
void rpcfb_call_done(struct fragbuf_req *req, int err)
{
	struct rpcfb_call *call = container_of(req, struct rpcfb_call, req);
	struct rpcfb_conn *conn = call->conn;
	struct fragbuf *reply;

	/* The server can still reach the RPC's memory, until the connection has been closed. */
	if (err == -EBUSY)
		rpcfb_conn_fail(conn, "the driver will not destroy an MR");

	spin_lock(&conn->lock);
	WRITE_ONCE(call->done, true);
	reply = call->reply;
	spin_unlock(&conn->lock);

	if (reply) {
		finish_call(conn, call);
		fragbuf_free(reply);
	}
	if (wq_has_sleeper(&conn->call_done))
		wake_up(&conn->call_done);
}

static struct rpcfb_call *find_call(struct rpcfb_conn *conn, __be32 xid)
{
	struct rpcfb_call *call;

	lockdep_assert_held(&conn->lock);
	list_for_each_entry(call, &conn->active, link)
		if (call->xid == xid)
			return call;
	return NULL;
}

static bool has_rkey(const struct rpcfb_offer *offer, u32 rkey)
{
	u32 i;

	for (i = 0; i < offer->nr; i++)
		if (offer->seg[i].rkey == rkey)
			return true;
	return false;
}

/* Notes a reply in @call, which may be NULL. Returns NULL, or what is wrong with the reply. */
static const char *match_reply(struct rpcfb_conn *conn, struct rpcfb_call *call,
			       const struct rpcfb_header *hdr, const struct ib_wc *wc)
{
	bool remote = wc->wc_flags & IB_WC_WITH_INVALIDATE;
	struct rpcfb_stats *stats = &conn->fx->stats;
	const char *fault;

	if (!call || call->reply)
		return "a reply has an unknown XID";
	if (remote && !has_rkey(&call->sink, wc->ex.invalidate_rkey) &&
	    !has_rkey(&call->source, wc->ex.invalidate_rkey))
		return "a reply invalidated a key that is not its call's";
	call->hdr = *hdr;
	fault = rpcfb_header_match(&call->hdr, rpcfb_offered(&call->sink));
	if (fault)
		return fault;

	conn->credits = min_t(u32, hdr->credits, RPCFB_CREDITS);
	stats->written += call->hdr.written;
	stats->copied_in += hdr->body_len;
	if (!call->abandoned) {
		stats->remote_invalidations += remote;
		stats->local_invalidations += call->sink.nr + call->source.nr - remote;
	}
	return NULL;
}

static enum fragbuf_rq_action take_reply(struct rpcfb_conn *conn, struct fragbuf *msg,
					 const struct rpcfb_header *hdr, const struct ib_wc *wc)
{
	struct rpcfb_call *call;
	const char *fault;
	bool done;

	spin_lock(&conn->lock);
	call = find_call(conn, hdr->xid);
	fault = match_reply(conn, call, hdr, wc);
	spin_unlock(&conn->lock);
	if (fault) {
		bad_message(conn, fault);
		return FRAGBUF_RQ_REPOST;
	}

	/* If the call has been abandoned, its request has been cancelled. */
	if (fragbuf_chan_reply(conn->chan, &call->req))
		fragbuf_chan_reply(conn->chan, NULL);

	/* Unless an rkey needs a LOCAL_INV, the request is done by now. */
	spin_lock(&conn->lock);
	done = call->done;
	if (!done)
		call->reply = msg;
	spin_unlock(&conn->lock);
	if (!done)
		return FRAGBUF_RQ_KEEP;

	finish_call(conn, call);
	return FRAGBUF_RQ_REPOST;
}

enum fragbuf_rq_action rpcfb_received(void *ctx, struct fragbuf *msg, const struct ib_wc *wc)
{
	const __be32 *p = fragbuf_peek(msg, 0, fragbuf_len(msg));
	struct rpcfb_conn *conn = ctx;
	struct rpcfb_header hdr;
	const char *fault;

	if (READ_ONCE(conn->failed))
		return FRAGBUF_RQ_REPOST;

	if (IS_ERR(p))
		fault = "a message is empty";
	else
		fault = rpcfb_header_parse(&hdr, p, fragbuf_len(msg));
	if (fault)
		goto out;
	if (!hdr.callback)
		return take_reply(conn, msg, &hdr, wc);

	if (wc->wc_flags & IB_WC_WITH_INVALIDATE)
		fault = "a callback invalidated a key";
	else
		fault = rpcfb_callback(conn, &hdr);
out:
	if (fault)
		bad_message(conn, fault);
	return FRAGBUF_RQ_REPOST;
}

/*
 * An RPC is ending without its reply. Its call loses its rkeys, and keeps the credit until the
 * reply comes. Needs the mutex. Returns false if the server may still reach the RPC's memory.
 */
bool rpcfb_abandon(struct rpcfb_conn *conn, __be32 xid)
{
	struct rpcfb_call *call;

	spin_lock(&conn->lock);
	call = find_call(conn, xid);
	if (call && !call->abandoned) {
		if (!call->reply && !call->done)
			conn->fx->stats.local_invalidations += call->sink.nr + call->source.nr;
		WRITE_ONCE(call->abandoned, true);
		conn->nr_abandoned++;
	}
	spin_unlock(&conn->lock);

	if (call) {
		/* A sender that waits for a credit has to see whether all are abandoned now. */
		rpcfb_has_room(conn);
		fragbuf_chan_cancel(conn->chan, &call->req);
		if (!wait_event_timeout(conn->call_done, READ_ONCE(call->done), INVALIDATE_TIMEOUT))
			return false;
	}
	/* Pairs with the xchg() in rpcfb_conn_fail(), which precedes done for a stuck MR. */
	smp_rmb();
	return !READ_ONCE(conn->failed);
}
