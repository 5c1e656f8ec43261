// SPDX-License-Identifier: GPL-2.0
/*
 * Receiving. An RPC sees its reply only when the server can no longer reach its memory.
 * A message that breaks the protocol ends the connection, and the RPC layer sends every
 * unanswered call again on the next.
 */
#include "rpcfb.h"

/* Returns the RPC that awaits the reply to @xid, or NULL. It cannot end until it is unpinned. */
static struct rpc_rqst *pin(struct rpc_xprt *xprt, __be32 xid)
{
	struct rpc_rqst *req;

	spin_lock(&xprt->queue_lock);
	req = xprt_lookup_rqst(xprt, xid);
	if (req)
		xprt_pin_rqst(req);
	spin_unlock(&xprt->queue_lock);
	return req;
}

static enum fragbuf_rq_action bad_message(struct rpcfb_conn *conn, const char *fault)
{
	conn->fx->stats.bad_messages++;
	rpcfb_conn_fail(conn, fault);
	return FRAGBUF_RQ_REPOST;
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

	/* As over TCP, what the caller has left no room for is dropped. */
	len = min(hdr->body_len, rpcfb_xdr_size(xdr));
	if (write_bytes_to_xdr_buf(xdr, 0, (void *)hdr->body, len))
		return -EMSGSIZE;
	return len;
}

/* Ends the RPC that awaits this reply, if one still does. */
void rpcfb_deliver(struct rpcfb_conn *conn, const struct rpcfb_header *hdr)
{
	struct rpc_xprt *xprt = &conn->fx->xprt;
	struct rpc_rqst *req = pin(xprt, hdr->xid);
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

/* The channel has ended a call's rkeys: after its reply, its cancelling, or a failure. */
void rpcfb_call_done(struct fragbuf_req *req, int err)
{
	struct rpcfb_call *call = container_of(req, struct rpcfb_call, req);
	struct rpcfb_header hdr = call->hdr;
	struct rpcfb_conn *conn = call->conn;
	struct fragbuf *reply = call->reply;

	/* The server can still reach the RPC's memory, until the connection has been closed. */
	if (err == -EBUSY)
		rpcfb_conn_fail(conn, "the driver will not destroy an MR");

	spin_lock(&conn->lock);
	conn->nr_busy--;
	spin_unlock(&conn->lock);
	/* From here on, an RPC whose task was killed may free the call. */
	clear_and_wake_up_bit(0, &call->busy);

	if (reply && !READ_ONCE(conn->failed))
		rpcfb_deliver(conn, &hdr);
	fragbuf_free(reply);
	xprt_write_space(&conn->fx->xprt);
}

/* Takes a reply's grant, and frees the credit of its call. Returns false if there is none. */
static bool return_credit(struct rpcfb_conn *conn, const struct rpcfb_header *hdr)
{
	bool found = false;
	u32 i;

	spin_lock(&conn->lock);
	for (i = 0; i < conn->nr_xids && !found; i++) {
		found = conn->xids[i] == hdr->xid;
		if (found)
			conn->xids[i] = conn->xids[--conn->nr_xids];
	}
	conn->credits = min_t(u32, hdr->credits, RPCFB_CREDITS);
	spin_unlock(&conn->lock);
	return found;
}

static bool has_rkey(const struct rpcfb_offer *offer, u32 rkey)
{
	u32 i;

	for (i = 0; i < offer->nr; i++)
		if (offer->seg[i].rkey == rkey)
			return true;
	return false;
}

/* Leaves the reply with its call, and has the channel end the call's rkeys. */
static enum fragbuf_rq_action take_reply(struct rpcfb_call *call, struct fragbuf *msg,
					 struct rpcfb_header *hdr, const struct ib_wc *wc)
{
	bool remote = wc->wc_flags & IB_WC_WITH_INVALIDATE;
	struct rpcfb_conn *conn = call->conn;
	struct rpcfb_stats *stats = &conn->fx->stats;
	const char *fault;

	if (remote && !has_rkey(&call->sink, wc->ex.invalidate_rkey) &&
	    !has_rkey(&call->source, wc->ex.invalidate_rkey))
		return bad_message(conn, "a reply invalidated a key that is not its call's");
	fault = rpcfb_header_match(hdr, &call->sink);
	if (fault)
		return bad_message(conn, fault);

	stats->written += hdr->written;
	stats->copied_in += hdr->body_len;
	stats->remote_invalidations += remote;
	atomic_long_add(call->sink.nr + call->source.nr - remote, &stats->local_invalidations);

	/* rpcfb_call_done() delivers the message and frees it, within this call or later. */
	call->reply = msg;
	call->hdr = *hdr;
	fragbuf_chan_reply(conn->chan, &call->req);
	return FRAGBUF_RQ_KEEP;
}

enum fragbuf_rq_action rpcfb_received(void *ctx, struct fragbuf *msg, const struct ib_wc *wc)
{
	const __be32 *p = fragbuf_peek(msg, 0, fragbuf_len(msg));
	enum fragbuf_rq_action action = FRAGBUF_RQ_REPOST;
	struct rpcfb_conn *conn = ctx;
	struct rpc_xprt *xprt = &conn->fx->xprt;
	struct rpcfb_header hdr;
	struct rpc_rqst *req;
	const char *fault;

	if (READ_ONCE(conn->failed))
		return action;
	if (IS_ERR(p))
		return bad_message(conn, "a message is empty");
	fault = rpcfb_header_parse(&hdr, p, fragbuf_len(msg));
	if (fault)
		return bad_message(conn, fault);

	if (hdr.callback) {
		if (wc->wc_flags & IB_WC_WITH_INVALIDATE)
			return bad_message(conn, "a callback invalidated a key");
		fault = rpcfb_callback(conn, &hdr);
		return fault ? bad_message(conn, fault) : action;
	}

	if (!return_credit(conn, &hdr))
		return bad_message(conn, "a reply has an unknown XID");
	req = pin(xprt, hdr.xid);
	if (req && test_bit(0, &rpcfb_call(req)->busy)) {
		action = take_reply(rpcfb_call(req), msg, &hdr, wc);
	} else {
		/* The call has been cancelled, so its reply brings only the credit. */
		fragbuf_chan_reply(conn->chan, NULL);
		xprt_write_space(xprt);
	}
	if (req) {
		spin_lock(&xprt->queue_lock);
		xprt_unpin_rqst(req);
		spin_unlock(&xprt->queue_lock);
	}
	return action;
}
