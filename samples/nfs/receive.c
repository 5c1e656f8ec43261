// SPDX-License-Identifier: GPL-2.0
/*
 * Receiving. An RPC sees its reply only when the server can no longer reach its memory.
 * A message that breaks the protocol ends the connection, and the RPC layer sends every
 * unanswered call again on the next.
 */
#include "rpcfb.h"

/* A LOCAL_INV can wait behind a SEND that nobody acknowledges. */
#define INVALIDATE_TIMEOUT	(5 * HZ)

/* Posts the RECVs that are owed, and @extra for the reply to a call that is about to go. */
int rpcfb_post_recvs(struct rpcfb_conn *conn, int extra)
{
	while (atomic_read_acquire(&conn->recvs_owed) + extra > 0) {
		struct fragbuf *buf = xchg(&conn->spare, NULL);
		struct ib_recv_wr wr = { .wr_cqe = &conn->received };

		buf = buf ?: fragbuf_pool_get(conn->recv_pool, conn->pd, RPCFB_GFP);
		if (IS_ERR(buf))
			return PTR_ERR(buf);
		conn->recvs[conn->recv_head] = buf;
		conn->recv_head = (conn->recv_head + 1) % RPCFB_RECVS;
		atomic_dec(&conn->recvs_owed);
		if (fragbuf_prep_recv(buf, &wr) || ib_post_recv(conn->id->qp, &wr, NULL))
			return -EIO;
	}
	return 0;
}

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
	return write_bytes_to_xdr_buf(&req->rq_rcv_buf, 0, body, sizeof(body)) ?: sizeof(body);
}

/* Completes the reply in @req's memory. Returns its length, or a negative error. */
static int place(struct rpc_rqst *req, const struct rpcfb_header *hdr)
{
	struct xdr_buf *xdr = &req->rq_rcv_buf;
	u32 len;

	if (hdr->proc == RPCFB_ERROR)
		return place_error(req);
	if (hdr->proc == RPCFB_NOMSG)
		return *(__be32 *)xdr->head->iov_base == hdr->xid ? hdr->written : -EBADMSG;
	if (hdr->written)
		return place_around_payload(req, hdr);

	if (hdr->body_len <= xdr->head->iov_len) {
		memcpy(xdr->head->iov_base, hdr->body, hdr->body_len);
		return hdr->body_len;
	}
	/* As over TCP, what the caller has left no room for is dropped. */
	len = min(hdr->body_len, rpcfb_xdr_size(xdr));
	return write_bytes_to_xdr_buf(xdr, 0, (void *)hdr->body, len) ? -EMSGSIZE : len;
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

/* @call has its reply, and no keys. */
static void finish_call(struct rpcfb_conn *conn, struct rpcfb_call *call)
{
	if (!READ_ONCE(call->abandoned))
		deliver(conn, &call->hdr);
	fragbuf_free(xchg(&conn->spare, call->reply));

	spin_lock(&conn->lock);
	call->reply = NULL;
	call->keys = 0;
	__clear_bit(call->index, conn->active);
	conn->nr_active--;
	conn->nr_abandoned -= call->abandoned;
	conn->releases++;
	spin_unlock(&conn->lock);
	xprt_write_space(&conn->fx->xprt);
}

/* After any error the connection is closed, and only then does the RPC get its memory back. */
void rpcfb_keys_ended(struct fragbuf_req *req, int err)
{
	struct rpcfb_call *call = container_of(req, struct rpcfb_call, req);
	struct rpcfb_conn *conn = call->conn;
	bool replied;

	if (err == -EBUSY)
		rpcfb_conn_fail(conn, "the driver will not end a key");
	if (!err && !READ_ONCE(conn->failed)) {
		spin_lock(&conn->lock);
		replied = call->reply;
		if (!replied)
			call->keys = 0;
		spin_unlock(&conn->lock);
		if (replied)
			finish_call(conn, call);
	}
	if (wq_has_sleeper(&conn->keys_ended))
		wake_up(&conn->keys_ended);
}

/* Needs the lock. */
static struct rpcfb_call *find_call(struct rpcfb_conn *conn, __be32 xid)
{
	unsigned long i;

	for_each_set_bit(i, conn->active, RPCFB_CREDITS)
		if (conn->calls[i]->xid == xid)
			return conn->calls[i];
	return NULL;
}

/* Needs the lock. Gives @buf to @call, unless it returns what is wrong with the reply in there. */
static const char *match_reply(struct rpcfb_call *call, struct fragbuf *buf,
			       const struct rpcfb_header *hdr)
{
	const char *fault;

	if (!call || call->reply)
		return "a reply has an unknown XID";
	call->hdr = *hdr;
	fault = rpcfb_header_match(&call->hdr, call->sink.nr ? &call->sink : NULL);
	if (!fault)
		call->reply = buf;
	return fault;
}

/* Takes over @buf, unless it returns what is wrong with the reply in there. */
static const char *take_reply(struct rpcfb_conn *conn, struct fragbuf *buf,
			      struct rpcfb_header *hdr, const struct ib_wc *wc)
{
	struct rpcfb_stats *stats = &conn->fx->stats;
	bool remote = wc->wc_flags & IB_WC_WITH_INVALIDATE;
	struct rpcfb_call *call;
	const char *fault;
	bool abandoned;
	u32 keys;

	spin_lock(&conn->lock);
	call = find_call(conn, hdr->xid);
	conn->credits = min_t(u32, hdr->credits, RPCFB_CREDITS);
	fault = match_reply(call, buf, hdr);
	if (fault) {
		spin_unlock(&conn->lock);
		return fault;
	}
	keys = call->keys;
	abandoned = call->abandoned;
	stats->written += call->hdr.written;
	stats->copied_in += hdr->body_len;
	if (keys && !abandoned) {
		stats->remote_invalidations += remote;
		stats->local_invalidations += keys - remote;
	}
	spin_unlock(&conn->lock);

	/* An abandoned call's keys have been ended already. */
	if (!abandoned && (keys ? fragbuf_sq_end(conn->sq, &call->req, wc) : remote))
		bad_message(conn, "a reply invalidated a key that is not its call's");
	else if (!keys)
		finish_call(conn, call);
	return NULL;
}

/* As take_reply(). */
static const char *take_message(struct rpcfb_conn *conn, struct fragbuf *buf,
				const struct ib_wc *wc)
{
	struct rpcfb_header hdr;
	const char *fault;
	const __be32 *p;

	if (fragbuf_received_wc(buf, wc))
		return "a message is longer than its buffer";
	p = fragbuf_peek(buf, 0, fragbuf_len(buf));
	if (IS_ERR(p))
		return "a message is empty";
	fault = rpcfb_header_parse(&hdr, p, fragbuf_len(buf));
	if (fault)
		return fault;
	if (!hdr.callback)
		return take_reply(conn, buf, &hdr, wc);

	if (wc->wc_flags & IB_WC_WITH_INVALIDATE)
		return "a callback invalidated a key";
	/* The answer to it will replace this RECV. Its place in the ring is free by now. */
	atomic_inc_return_release(&conn->recvs_owed);
	fault = rpcfb_callback(conn, &hdr);
	if (!fault)
		fragbuf_free(buf);
	return fault;
}

void rpcfb_received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rpcfb_conn *conn = cq->cq_context;
	struct fragbuf *buf;
	const char *fault;

	if (wc->status != IB_WC_SUCCESS)
		rpcfb_conn_fail(conn, ib_wc_status_msg(wc->status));
	if (READ_ONCE(conn->failed))
		return;

	buf = conn->recvs[conn->recv_tail];
	conn->recvs[conn->recv_tail] = NULL;
	conn->recv_tail = (conn->recv_tail + 1) % RPCFB_RECVS;

	fault = take_message(conn, buf, wc);
	if (fault) {
		fragbuf_free(buf);
		bad_message(conn, fault);
	}
}

/*
 * An RPC is ending without its reply. Its call loses its keys, and keeps the credit until the
 * reply comes. Needs the mutex. Returns false if the server may still reach the RPC's memory.
 */
bool rpcfb_abandon(struct rpcfb_conn *conn, __be32 xid)
{
	struct rpcfb_call *call;
	bool end = false;

	spin_lock(&conn->lock);
	call = find_call(conn, xid);
	if (call && !call->abandoned) {
		end = call->keys && !call->reply;
		conn->fx->stats.local_invalidations += end ? call->keys : 0;
		call->abandoned = true;
		conn->nr_abandoned++;
	}
	spin_unlock(&conn->lock);
	if (!call)
		return true;

	rpcfb_has_room(conn);
	if (end)
		fragbuf_sq_end(conn->sq, &call->req, NULL);
	wait_event_timeout(conn->keys_ended, !READ_ONCE(call->keys) || READ_ONCE(conn->failed),
			   INVALIDATE_TIMEOUT);
	return !READ_ONCE(call->keys);
}
