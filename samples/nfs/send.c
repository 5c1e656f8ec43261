// SPDX-License-Identifier: GPL-2.0
/*
 * Sending. What fits is copied and goes inline; the rest stays where it is, and goes as a
 * chunk. A message gets all that it needs or nothing, and the RPC layer offers it again later.
 */
#include "rpcfb.h"

#define RETRY_DELAY	(HZ / 4)

/* Copies whatever of @xdr is not in the Read chunk @source. */
static u32 copy_inline(void *to, struct xdr_buf *xdr, const struct rpcfb_offer *source)
{
	/* The tail starts with the payload's padding, which is left out with the payload. */
	size_t pad = min(xdr_pad_size(xdr->page_len), xdr->tail->iov_len);

	if (!source->nr) {
		read_bytes_from_xdr_buf(xdr, 0, to, rpcfb_xdr_size(xdr));
		return rpcfb_xdr_size(xdr);
	}
	if (source->whole)
		return 0;
	memcpy(to, xdr->head->iov_base, xdr->head->iov_len);
	memcpy(to + xdr->head->iov_len, xdr->tail->iov_base + pad, xdr->tail->iov_len - pad);
	return xdr->head->iov_len + xdr->tail->iov_len - pad;
}

/* Sends @req behind its header. @call is NULL for the reply to a callback. */
static int send_message(struct rpcfb_conn *conn, struct rpc_rqst *req, struct rpcfb_call *call,
			u32 flags)
{
	static const struct rpcfb_offer nothing;
	const struct rpcfb_offer *source = call ? &call->source : &nothing;
	const struct rpcfb_offer *sink = call ? &call->sink : &nothing;
	u32 credits = call ? RPCFB_CREDITS : RPCFB_CALLBACKS;
	void *message = conn->fx->message;
	u32 header_len, inline_len;
	int err;

	header_len = rpcfb_header_encode(message, req->rq_xid, credits, source, sink);
	inline_len = copy_inline(message + header_len, &req->rq_snd_buf, source);
	err = fragbuf_chan_send(conn->chan, call ? &call->req : NULL, message,
				header_len + inline_len, NULL, flags, RPCFB_GFP);

	/* The message has been checked, so any other error is the channel's or the driver's. */
	if (err && err != -EAGAIN)
		return -EIO;
	if (!err)
		conn->fx->stats.copied_out += inline_len;
	return err;
}

static void count_chunk(struct rpcfb_stats *stats, struct rpcfb_chunk_stats *kind,
			const struct rpcfb_offer *offer)
{
	u32 i;

	for (i = 0; i < offer->nr; i++)
		stats->offered += offer->seg[i].len;
	kind->chunks += offer->nr > 0;
	kind->segments += offer->nr;
}

/* Returns 0 if there is a credit; -EAGAIN if an RPC awaits a reply that brings one; or -EBUSY. */
static int check_credit(struct rpcfb_conn *conn)
{
	int err = 0;

	spin_lock(&conn->lock);
	if (conn->nr_xids >= conn->credits)
		err = conn->nr_busy ? -EAGAIN : -EBUSY;
	spin_unlock(&conn->lock);
	return err;
}

static int send_call(struct rpcfb_conn *conn, struct rpc_rqst *req, u32 flags)
{
	struct rpcfb_stats *stats = &conn->fx->stats;
	struct rpcfb_call *call = rpcfb_call(req);
	int err;

	err = check_credit(conn);
	if (err)
		return err;
	call->conn = conn;
	call->set_aside = false;
	call->reply = NULL;
	err = rpcfb_offer_chunks(call, req);
	if (err)
		return err;

	/* The reply can come before the send returns, and has to find its XID. */
	spin_lock(&conn->lock);
	err = send_message(conn, req, call, flags);
	if (!err) {
		conn->xids[conn->nr_xids++] = req->rq_xid;
		conn->nr_busy++;
		call->busy = 1;
	}
	spin_unlock(&conn->lock);
	if (err)
		return err;

	count_chunk(stats, &stats->read, &call->source);
	count_chunk(stats, call->sink.whole ? &stats->reply : &stats->write, &call->sink);
	stats->long_calls += call->source.whole;
	return 0;
}

/* Returns 0, -EAGAIN or -ENOTCONN. Another error would go to whichever RPC sends for the rest. */
static int try_send(struct rpcfb_conn *conn, struct rpc_rqst *req, u32 flags)
{
	struct rpcfb_header refusal = { .xid = req->rq_xid, .proc = RPCFB_ERROR };
	int err;

	req->rq_xtime = ktime_get();
	if (!bc_prealloc(req))
		err = send_call(conn, req, flags);
	else if (RPCFB_HEADER_MIN + rpcfb_xdr_size(&req->rq_snd_buf) <= conn->send_inline)
		err = send_message(conn, req, NULL, flags);
	else
		err = -EMSGSIZE;

	switch (err) {
	case 0:
		req->rq_xmit_bytes_sent += req->rq_snd_buf.len;
		conn->fx->stats.batched += !!(flags & FRAGBUF_SEND_MORE);
		return 0;
	case -EAGAIN:
		return err;
	case -ENOMEM:
		/* A busy call gives its DMA addresses back when it ends. */
		if (READ_ONCE(conn->nr_busy))
			return -EAGAIN;
		rpcfb_call(req)->set_aside = true;
		conn->fx->stats.set_aside++;
		return 0;
	case -EBUSY:
		/* No timer runs for those calls, so a server that drops them would stop us. */
		rpcfb_conn_fail(conn, "abandoned calls hold every credit");
		return -ENOTCONN;
	case -EMSGSIZE:
	case -EINVAL:
	case -EREMOTEIO:
		/* Another connection would do no better. */
		pr_err_ratelimited("a message of %u bytes, with a reply of %u, cannot be sent: %d\n",
				   req->rq_snd_buf.len, req->rq_rcv_buf.buflen, err);
		conn->fx->stats.refused++;
		if (!bc_prealloc(req))
			rpcfb_deliver(conn, &refusal);
		return 0;
	default:
		rpcfb_conn_fail(conn, "the device refuses work");
		return -ENOTCONN;
	}
}

/* Whether the RPC layer has other messages queued, which it will offer right after @req. */
static bool more_follows(struct rpc_rqst *req)
{
	/* The answer is only a hint, so the queue's lock is not worth taking. */
	return data_race(!list_is_singular(&req->rq_xprt->xmit_queue) ||
			 !list_empty(&req->rq_xmit2));
}

int rpcfb_send(struct rpcfb_conn *conn, struct rpc_rqst *req)
{
	u32 flags = more_follows(req) ? FRAGBUF_SEND_MORE : 0;
	int err = try_send(conn, req, flags);

	if (err != -EAGAIN)
		return err;

	/* Room that came before this mark has woken nobody, so there is one more attempt. */
	conn->fx->stats.waits++;
	xprt_wait_for_buffer_space(req->rq_xprt);
	err = try_send(conn, req, flags);
	if (err != -EAGAIN)
		xprt_write_space(req->rq_xprt);
	return err;
}

/*
 * The RPC layer sends in order, so a call that lacks memory or DMA addresses would stop all
 * behind it. Such a call is set aside: it passes for one that was lost with an earlier
 * connection, and the RPC layer sends it again after a pause.
 */
void rpcfb_wait_for_reply(struct rpc_task *task)
{
	struct rpc_rqst *req = task->tk_rqstp;

	if (rpcfb_call(req)->set_aside) {
		req->rq_connect_cookie--;
		rpc_delay(task, RETRY_DELAY);
	} else {
		xprt_wait_for_reply_request_def(task);
	}
}
