// SPDX-License-Identifier: GPL-2.0
/*
 * Sending. What fits is copied into one buffer and goes inline; the rest stays where it
 * is, and goes as a chunk. A message gets all that it needs or nothing, and the RPC layer
 * offers it again later.
 */
#include "rpcfb.h"

#define RETRY_DELAY	(HZ / 4)

/**
 * struct message - what is being put together
 * @req: the RPC
 * @call: its credit; NULL for the reply to a callback
 * @buf: the inline part
 * @sink: the chunk that the server writes, or NULL
 * @source: the chunk that it reads, or NULL
 */
struct message {
	struct rpc_rqst *req;
	struct rpcfb_call *call;
	struct fragbuf *buf;
	const struct rpcfb_offer *sink;
	const struct rpcfb_offer *source;
};

/* Some callers leave it to the transport to allocate the reply's pages, and free them later. */
static int fill_sparse_pages(struct xdr_buf *xdr)
{
	u32 i, nr = DIV_ROUND_UP(xdr->page_base + xdr->page_len, PAGE_SIZE);

	for (i = 0; i < nr; i++) {
		xdr->pages[i] = xdr->pages[i] ?: alloc_page(RPCFB_GFP | __GFP_ZERO);
		if (!xdr->pages[i])
			return -ENOMEM;
	}
	return 0;
}

/* Whether @xdr's pages hold file data as it is. Kerberos may sign or encrypt the whole message. */
static bool has_payload(const struct rpc_rqst *req, const struct xdr_buf *xdr)
{
	/* Not RPCAUTH_AUTH_DATATOUCH: the kernel leaves that bit uninitialized for plain krb5. */
	rpc_authflavor_t flavor = req->rq_cred->cr_auth->au_flavor;

	return (xdr->flags & (XDRBUF_READ | XDRBUF_WRITE)) &&
	       (flavor < RPC_AUTH_GSS || flavor == RPC_AUTH_GSS_KRB5);
}

/* If the longest reply would not fit inline: a Write chunk for file data, or a Reply chunk. */
static int offer_sink(struct rpcfb_conn *conn, struct message *msg)
{
	struct xdr_buf *xdr = &msg->req->rq_rcv_buf;
	u32 len = RPCFB_HEADER_MIN + rpcfb_xdr_size(xdr);
	bool whole;

	if ((xdr->flags & XDRBUF_SPARSE_PAGES) && fill_sparse_pages(xdr))
		return -ENOMEM;
	if (len <= conn->recv_inline)
		return 0;

	whole = !has_payload(msg->req, xdr) ||
		len - xdr->page_len + RPCFB_WRITE_LEN(RPCFB_MAX_SEGS) > conn->recv_inline;
	msg->sink = &msg->call->sink;
	return rpcfb_register(msg->call, RPCFB_SINK, xdr, whole, &msg->call->sink);
}

/* If the call does not fit inline: a Read chunk for file data, or for all of a long call. */
static int offer_source(struct rpcfb_conn *conn, struct message *msg)
{
	struct xdr_buf *xdr = &msg->req->rq_snd_buf;
	u32 len = RPCFB_HEADER_MIN + rpcfb_xdr_size(xdr);
	bool whole;

	if (msg->sink)
		len += RPCFB_WRITE_LEN(msg->sink->nr);
	if (len <= conn->send_inline)
		return 0;
	if (!msg->call)
		return -EMSGSIZE;

	whole = !has_payload(msg->req, xdr) ||
		len - xdr->page_len + RPCFB_READ_LEN(RPCFB_MAX_SEGS) > conn->send_inline;
	msg->source = &conn->source;
	return rpcfb_register(msg->call, RPCFB_SOURCE, xdr, whole, &conn->source);
}

static int append_pages(struct fragbuf *buf, struct xdr_buf *xdr)
{
	size_t at = fragbuf_len(buf);
	void *p = fragbuf_poke(buf, at, xdr->page_len);

	if (IS_ERR(p) || read_bytes_from_xdr_buf(xdr, xdr->head->iov_len, p, xdr->page_len))
		return -EINVAL;
	return fragbuf_set_len(buf, at + xdr->page_len);
}

/* Writes the header, and whatever of the RPC message is in no chunk. */
static int encode(struct rpcfb_conn *conn, const struct message *msg)
{
	struct xdr_buf *xdr = &msg->req->rq_snd_buf;
	u32 len = rpcfb_header_encode(conn->header, msg->req->rq_xid,
				      msg->call ? RPCFB_CREDITS : RPCFB_CALLBACKS,
				      msg->source, msg->sink);
	/* The tail starts with the payload's padding, which is left out with it. */
	u32 skip = msg->source ? xdr_pad_size(xdr->page_len) : 0;
	int err = fragbuf_write(msg->buf, 0, conn->header, len);

	if (err || (msg->source && msg->source->whole))
		return err;
	err = fragbuf_write(msg->buf, len, xdr->head->iov_base, xdr->head->iov_len);
	if (!err && xdr->page_len && !msg->source)
		err = append_pages(msg->buf, xdr);
	if (!err && xdr->tail->iov_len > skip)
		err = fragbuf_write(msg->buf, fragbuf_len(msg->buf), xdr->tail->iov_base + skip,
				    xdr->tail->iov_len - skip);
	conn->fx->stats.copied_out += fragbuf_len(msg->buf) - len;
	return err;
}

static int prepare(struct rpcfb_conn *conn, struct message *msg)
{
	int err = rpcfb_post_recvs(conn, !!msg->call);

	if (err)
		return err;
	msg->buf = fragbuf_pool_get(conn->send_pool, conn->pd, RPCFB_GFP);
	if (IS_ERR(msg->buf))
		return PTR_ERR(msg->buf);
	return (msg->call ? offer_sink(conn, msg) : 0) ?: offer_source(conn, msg) ?:
	       encode(conn, msg);
}

static void count_chunk(struct rpcfb_stats *stats, struct rpcfb_chunk_stats *kind,
			const struct rpcfb_offer *offer)
{
	u32 i;

	for (i = 0; i < offer->nr; i++)
		stats->offered += offer->seg[i].len;
	kind->chunks++;
	kind->keys += offer->nr;
}

/* From here on a reply can find the call. */
static void activate_call(struct rpcfb_conn *conn, const struct message *msg)
{
	const struct rpcfb_offer *source = msg->source, *sink = msg->sink;
	struct rpcfb_stats *stats = &conn->fx->stats;
	struct rpcfb_call *call = msg->call;

	call->xid = msg->req->rq_xid;
	call->abandoned = false;
	call->keys = (source ? source->nr : 0) + (sink ? sink->nr : 0);
	__set_bit(call->index, conn->active);
	conn->nr_active++;
	atomic_inc(&conn->recvs_owed);

	if (source) {
		count_chunk(stats, &stats->read, source);
		stats->long_calls += source->whole;
	}
	if (sink)
		count_chunk(stats, sink->whole ? &stats->reply : &stats->write, sink);
	else
		call->sink.nr = 0;
}

/* Returns 0; or with nothing changed -EAGAIN, or -EIO for whatever the driver says. */
static int post(struct rpcfb_conn *conn, const struct message *msg)
{
	struct fragbuf_req *req = msg->source || msg->sink ? &msg->call->req : NULL;
	int err;

	spin_lock(&conn->lock);
	err = fragbuf_sq_send(conn->sq, req, msg->buf, RPCFB_GFP);
	if (!err && msg->call)
		activate_call(conn, msg);
	spin_unlock(&conn->lock);
	return !err || err == -EAGAIN ? err : -EIO;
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
	if (err != -EBUSY)
		return err == -ENOMEM ? -ENOBUFS : err;

	/* No timer runs for those calls, so a server that has dropped them would stop us. */
	rpcfb_conn_fail(conn, "abandoned calls hold every credit");
	return -ENOTCONN;
}

/* Finds an idle call, which stays so until it is sent. With no credit, it is -EBUSY. */
static int find_credit(struct rpcfb_conn *conn, struct message *msg)
{
	u32 i = RPCFB_CREDITS;

	spin_lock(&conn->lock);
	if (conn->nr_active < conn->credits)
		i = find_first_zero_bit(conn->active, RPCFB_CREDITS);
	spin_unlock(&conn->lock);
	if (i == RPCFB_CREDITS)
		return -EBUSY;

	msg->call = conn->calls[i] ?: rpcfb_call_alloc(conn, i, RPCFB_GFP);
	return msg->call ? 0 : -ENOMEM;
}

/* Returns 0; -EAGAIN until there is room; -ENOBUFS if nothing will say when; or -ENOTCONN. */
static int try_send(struct rpcfb_conn *conn, struct rpc_rqst *req)
{
	u32 releases = READ_ONCE(conn->releases);
	struct message msg = { .req = req };
	int err = bc_prealloc(req) ? 0 : find_credit(conn, &msg);

	if (err)
		return wait_for_room(conn, releases, err);

	req->rq_xtime = ktime_get();
	err = prepare(conn, &msg) ?: post(conn, &msg);
	if (!err) {
		req->rq_xmit_bytes_sent += req->rq_snd_buf.len;
		return 0;
	}

	fragbuf_free(msg.buf);
	if (msg.call && (fragbuf_io_cancel(msg.call->req.io[RPCFB_SOURCE], NULL) ||
			 fragbuf_io_cancel(msg.call->req.io[RPCFB_SINK], NULL)))
		err = -EIO;

	switch (err) {
	case -EAGAIN:
	case -ENOMEM:
		return wait_for_room(conn, releases, err);
	case -EMSGSIZE:
	case -EINVAL:
	case -EFAULT:
	case -EREMOTEIO:
		/* Another connection would do no better. */
		pr_err_ratelimited("a message of %u bytes, with a reply of %u, cannot be sent: %d\n",
				   req->rq_snd_buf.len, req->rq_rcv_buf.buflen, err);
		conn->fx->stats.refused++;
		if (msg.call)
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
 * behind it. That one counts as sent, and is tried again from here. Returns as try_send(); any
 * other error would go to whichever RPC is sending for the rest.
 */
int rpcfb_send(struct rpcfb_conn *conn, struct rpc_rqst *req)
{
	int err = try_send(conn, req);

	if (err != -ENOBUFS || bc_prealloc(req) || !set_aside(conn, req->rq_xid))
		return err;
	conn->fx->stats.set_aside++;
	return 0;
}

void rpcfb_retry(struct work_struct *work)
{
	struct rpcfb_xprt *fx = container_of(work, struct rpcfb_xprt, retry_work.work);
	unsigned int flags = rpcfb_memalloc_save(fx);
	struct rpcfb_conn *conn;
	struct rpc_rqst *req;
	__be32 xid;
	u32 left;

	mutex_lock(&fx->mutex);
	conn = fx->conn;
	for (left = conn ? kfifo_len(&conn->aside) : 0; left && !READ_ONCE(conn->failed); left--) {
		req = kfifo_get(&conn->aside, &xid) ? rpcfb_pin(&fx->xprt, xid) : NULL;
		if (!req)
			continue;
		if (try_send(conn, req))
			set_aside(conn, xid);
		spin_lock(&fx->xprt.queue_lock);
		xprt_unpin_rqst(req);
		spin_unlock(&fx->xprt.queue_lock);
	}
	mutex_unlock(&fx->mutex);
	rpcfb_memalloc_restore(flags);
}
