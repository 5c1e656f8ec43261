// SPDX-License-Identifier: GPL-2.0
/*
 * Sending. What fits is copied and goes inline; the rest stays where it is, and goes as a
 * chunk. A message gets all that it needs or nothing, and the RPC layer offers it again later.
 */
#include "rpcfb.h"

#define RETRY_DELAY	(HZ / 4)

/* Copies whatever of @xdr is not in the Read chunk @source, which may be NULL. */
static u32 copy_inline(void *to, struct xdr_buf *xdr, const struct rpcfb_offer *source)
{
	/* The tail starts with the payload's padding, which is left out with the payload. */
	size_t pad = min(xdr_pad_size(xdr->page_len), xdr->tail->iov_len);

	if (!source) {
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
	const struct rpcfb_offer *source = NULL, *sink = NULL;
	struct fragbuf_req *chan_req = NULL;
	u32 credits = RPCFB_CALLBACKS;
	void *message = conn->fx->message;
	u32 header_len, inline_len;
	int err;

	if (call) {
		source = rpcfb_offered(&call->source);
		sink = rpcfb_offered(&call->sink);
		chan_req = &call->req;
		credits = RPCFB_CREDITS;
	}
	header_len = rpcfb_header_encode(message, req->rq_xid, credits, source, sink);
	inline_len = copy_inline(message + header_len, &req->rq_snd_buf, source);

	/* The reply can come before the send returns, and has to find an active call. */
	spin_lock(&conn->lock);
	err = fragbuf_chan_send(conn->chan, chan_req, message, header_len + inline_len, NULL, flags,
				RPCFB_GFP);
	if (!err && call) {
		list_move_tail(&call->link, &conn->active);
		conn->nr_active++;
	}
	spin_unlock(&conn->lock);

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

/* Returns a call that stays idle until it is sent; -EBUSY if there is no credit; or -ENOMEM. */
static struct rpcfb_call *find_credit(struct rpcfb_conn *conn)
{
	struct rpcfb_call *call = ERR_PTR(-EBUSY);

	spin_lock(&conn->lock);
	if (conn->nr_active < conn->credits)
		call = list_first_entry_or_null(&conn->idle, struct rpcfb_call, link);
	if (!call) {
		call = kmem_cache_zalloc(rpcfb_call_cache, RPCFB_GFP);
		if (call)
			list_add(&call->link, &conn->idle);
		else
			call = ERR_PTR(-ENOMEM);
	}
	spin_unlock(&conn->lock);
	return call;
}

static int send_call(struct rpcfb_conn *conn, struct rpc_rqst *req, u32 flags)
{
	struct rpcfb_stats *stats = &conn->fx->stats;
	struct rpcfb_call *call = find_credit(conn);
	int err;

	if (IS_ERR(call))
		return PTR_ERR(call);
	call->conn = conn;
	call->xid = req->rq_xid;
	call->abandoned = false;
	call->done = false;
	call->req.done = rpcfb_call_done;

	err = rpcfb_offer_chunks(call, req);
	if (err)
		return err;
	err = send_message(conn, req, call, flags);
	if (err)
		return err;

	count_chunk(stats, &stats->read, &call->source);
	count_chunk(stats, call->sink.whole ? &stats->reply : &stats->write, &call->sink);
	stats->long_calls += call->source.nr && call->source.whole;
	return 0;
}

/* @err says what has run out since @releases was read. Tells the RPC layer when to try again. */
static int wait_for_room(struct rpcfb_conn *conn, u32 releases, int err)
{
	conn->fx->stats.waits++;
	spin_lock(&conn->lock);
	if (conn->releases != releases) {
		err = -EAGAIN;
	} else if (err == -EAGAIN || conn->nr_active > conn->nr_abandoned) {
		xprt_wait_for_buffer_space(&conn->fx->xprt);
		err = -EAGAIN;
	}
	spin_unlock(&conn->lock);
	if (err == -ENOMEM)
		return -ENOBUFS;
	if (err == -EAGAIN)
		return err;

	/* No timer runs for those calls, so a server that has dropped them would stop us. */
	rpcfb_conn_fail(conn, "abandoned calls hold every credit");
	return -ENOTCONN;
}

/* Returns 0; -EAGAIN until there is room; -ENOBUFS if nothing will say when; or -ENOTCONN. */
static int try_send(struct rpcfb_conn *conn, struct rpc_rqst *req, u32 flags)
{
	u32 releases = READ_ONCE(conn->releases);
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
	case -EBUSY:
	case -EAGAIN:
	case -ENOMEM:
		return wait_for_room(conn, releases, err);
	case -EMSGSIZE:
	case -EINVAL:
	case -EREMOTEIO:
		/* Another connection would do no better. */
		pr_err_ratelimited("a message of %u bytes, with a reply of %u, cannot be sent: %d\n",
				   req->rq_snd_buf.len, req->rq_rcv_buf.buflen, err);
		conn->fx->stats.refused++;
		if (!bc_prealloc(req))
			rpcfb_refuse(conn, req->rq_xid);
		return 0;
	default:
		rpcfb_conn_fail(conn, "the device refuses work");
		return -ENOTCONN;
	}
}

static bool set_aside(struct rpcfb_conn *conn, __be32 xid)
{
	queue_delayed_work(xprtiod_workqueue, &conn->fx->retry_work, RETRY_DELAY);
	return kfifo_put(&conn->aside, xid);
}

/*
 * The RPC layer sends in order, so a call that lacks memory or DMA addresses would stop all
 * behind it. Such a call counts as sent, and rpcfb_retry() tries it again. This returns only
 * the errors of try_send(), since any other would go to whichever RPC is sending for the rest.
 *
 * With @more, the doorbell waits for the next message, or for the RPC layer to stop sending.
 */
int rpcfb_send(struct rpcfb_conn *conn, struct rpc_rqst *req, bool more)
{
	int err = try_send(conn, req, more ? FRAGBUF_SEND_MORE : 0);

	if (more)
		WRITE_ONCE(conn->fx->unflushed, conn->chan);
	if (err != -ENOBUFS || bc_prealloc(req) || !set_aside(conn, req->rq_xid))
		return err;
	conn->fx->stats.set_aside++;
	return 0;
}

static void retry_calls(struct rpcfb_conn *conn)
{
	struct rpc_xprt *xprt = &conn->fx->xprt;
	u32 left = kfifo_len(&conn->aside);
	struct rpc_rqst *req;
	__be32 xid;

	while (left-- && !READ_ONCE(conn->failed) && kfifo_get(&conn->aside, &xid)) {
		req = rpcfb_pin(xprt, xid);
		if (!req)
			continue;
		if (try_send(conn, req, 0))
			set_aside(conn, xid);
		spin_lock(&xprt->queue_lock);
		xprt_unpin_rqst(req);
		spin_unlock(&xprt->queue_lock);
	}
}

void rpcfb_retry(struct work_struct *work)
{
	struct rpcfb_xprt *fx = container_of(work, struct rpcfb_xprt, retry_work.work);
	unsigned int flags = rpcfb_memalloc_save(fx);

	mutex_lock(&fx->mutex);
	if (fx->conn)
		retry_calls(fx->conn);
	mutex_unlock(&fx->mutex);
	rpcfb_memalloc_restore(flags);
}
