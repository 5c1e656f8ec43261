// SPDX-License-Identifier: GPL-2.0
/*
 * Sending. What fits is copied into one buffer and goes inline; the rest stays where it
 * is, and goes as a chunk. A message gets all that it needs or nothing, and the RPC layer
 * offers it again later.
 */
#include "rpcfb.h"

/* A SEND, and the REG_MRs of two chunks. */
#define MAX_CHAIN	(1 + 2 * RPCFB_MAX_SEGS)

#define RETRY_DELAY	(HZ / 4)

/**
 * struct message - what is being put together
 * @req: the RPC
 * @is_call: it is not the reply to a callback
 * @source: the chunk that the server reads, or NULL
 * @sink: the chunk that it writes, or NULL
 * @buf: the inline part
 */
struct message {
	struct rpc_rqst *req;
	bool is_call;
	struct rpcfb_chunk *source;
	struct rpcfb_chunk *sink;
	struct fragbuf *buf;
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
	return (xdr->flags & (XDRBUF_READ | XDRBUF_WRITE)) &&
	       !test_bit(RPCAUTH_AUTH_DATATOUCH, &req->rq_cred->cr_auth->au_flags);
}

/* If the longest reply would not fit inline: a Write chunk for file data, or a Reply chunk. */
static int offer_sink(struct rpcfb_conn *conn, struct message *msg)
{
	struct xdr_buf *xdr = &msg->req->rq_rcv_buf;
	u32 len = RPCFB_HEADER_MIN + rpcfb_xdr_size(xdr);
	struct rpcfb_chunk *chunk;
	bool whole;

	if ((xdr->flags & XDRBUF_SPARSE_PAGES) && fill_sparse_pages(xdr))
		return -ENOMEM;
	if (len <= conn->recv_inline)
		return 0;

	whole = !has_payload(msg->req, xdr) ||
		len - xdr->page_len + RPCFB_WRITE_LEN(RPCFB_MAX_SEGS) > conn->recv_inline;
	chunk = rpcfb_chunk_get(conn, xdr, whole, DMA_FROM_DEVICE);
	if (IS_ERR(chunk))
		return PTR_ERR(chunk);
	msg->sink = chunk;
	return 0;
}

/* If the call does not fit inline: a Read chunk for file data, or for all of a long call. */
static int offer_source(struct rpcfb_conn *conn, struct message *msg)
{
	struct xdr_buf *xdr = &msg->req->rq_snd_buf;
	u32 len = rpcfb_header_len(NULL, rpcfb_offer(msg->sink)) + rpcfb_xdr_size(xdr);
	struct rpcfb_chunk *chunk;
	bool whole;

	if (len <= conn->send_inline)
		return 0;
	if (!msg->is_call)
		return -EMSGSIZE;

	whole = !has_payload(msg->req, xdr) ||
		len - xdr->page_len + RPCFB_READ_LEN(RPCFB_MAX_SEGS) > conn->send_inline;
	chunk = rpcfb_chunk_get(conn, xdr, whole, DMA_TO_DEVICE);
	if (IS_ERR(chunk))
		return PTR_ERR(chunk);
	msg->source = chunk;
	return 0;
}

/* Writes the header, and whatever of the RPC message is in no chunk. */
static int encode(struct message *msg)
{
	const struct rpcfb_offer *source = rpcfb_offer(msg->source), *sink = rpcfb_offer(msg->sink);
	u32 header_len = rpcfb_header_len(source, sink), body_len;
	struct xdr_buf body = msg->req->rq_snd_buf;
	void *p;

	if (source && !source->whole) {
		/* The tail starts with the payload's padding, which is left out with it. */
		u32 pad = xdr_pad_size(body.page_len);

		body.tail->iov_base += pad;
		body.tail->iov_len -= pad;
		body.page_len = 0;
	}
	body_len = source && source->whole ? 0 : rpcfb_xdr_size(&body);

	p = fragbuf_poke(msg->buf, 0, header_len + body_len);
	if (IS_ERR(p))
		return PTR_ERR(p);
	rpcfb_header_encode(p, msg->req->rq_xid, msg->is_call ? RPCFB_CREDITS : RPCFB_CALLBACKS,
			    source, sink);
	if (read_bytes_from_xdr_buf(&body, 0, p + header_len, body_len))
		return -EINVAL;
	rpcfb_xprt(msg->req->rq_xprt)->stats.copied_out += body_len;
	return fragbuf_set_len(msg->buf, header_len + body_len);
}

static int prepare(struct rpcfb_conn *conn, struct message *msg)
{
	int err = rpcfb_post_recvs(conn, msg->is_call);

	if (err)
		return err;
	msg->buf = fragbuf_pool_get(conn->send_pool, conn->pd, RPCFB_GFP);
	if (IS_ERR(msg->buf))
		return PTR_ERR(msg->buf);
	return (msg->is_call ? offer_sink(conn, msg) : 0) ?: offer_source(conn, msg) ?: encode(msg);
}

static u32 count_chunk(struct rpcfb_stats *stats, struct rpcfb_chunk_stats *kind,
		       const struct rpcfb_offer *offer)
{
	u32 i;

	for (i = 0; i < offer->nr; i++)
		stats->offered += offer->seg[i].len;
	kind->chunks++;
	kind->keys += offer->nr;
	return offer->nr;
}

/* From here on the chunks belong to the call. Returns how many keys they have. */
static u32 activate_call(struct rpcfb_conn *conn, const struct message *msg)
{
	struct rpcfb_call *call = list_first_entry(&conn->idle_calls, struct rpcfb_call, link);
	struct rpcfb_stats *stats = &conn->fx->stats;

	call->xid = msg->req->rq_xid;
	call->abandoned = false;
	call->source = msg->source;
	call->sink = msg->sink;
	list_move_tail(&call->link, &conn->active_calls);
	conn->nr_active++;
	atomic_inc(&conn->recvs_owed);

	call->keys = 0;
	if (msg->source) {
		call->keys += count_chunk(stats, &stats->read, &msg->source->offer);
		stats->long_calls += msg->source->offer.whole;
	}
	if (msg->sink)
		call->keys += count_chunk(stats,
					  msg->sink->offer.whole ? &stats->reply : &stats->write,
					  &msg->sink->offer);
	return call->keys;
}

/* Keeps @buf until a completion shows that the device has finished with it. */
static void queue_send(struct rpcfb_conn *conn, struct fragbuf *buf, u32 wrs, struct ib_send_wr *wr)
{
	struct rpcfb_send *send = &conn->sends[conn->send_head];

	conn->send_head = (conn->send_head + 1) % RPCFB_SEND_WRS;
	conn->queued_wrs += wrs;
	conn->unsignaled_wrs += wrs;
	*send = (struct rpcfb_send){
		.buf		= buf,
		.wrs		= wrs,
		.signaled	= conn->unsignaled_wrs >= RPCFB_SIGNAL_PERIOD,
	};
	if (send->signaled) {
		conn->unsignaled_wrs = 0;
		wr->wr_cqe = &conn->sent;
		wr->send_flags = IB_SEND_SIGNALED;
	}
}

static struct ib_send_wr *chain_regs(struct rpcfb_chunk *chunk, struct ib_send_wr *next)
{
	return chunk && !IS_ERR(next) ? fragbuf_io_prep_reg(chunk->io, next) : next;
}

/* Hands all of @msg to the connection, even if it fails. */
static int post(struct rpcfb_conn *conn, const struct message *msg, struct ib_send_wr *wr)
{
	struct ib_send_wr *first = chain_regs(msg->source, chain_regs(msg->sink, wr));
	int err;

	/* Under the lock, so that not even a forged reply finds the call before it is posted. */
	spin_lock(&conn->lock);
	queue_send(conn, msg->buf, 1 + (msg->is_call ? activate_call(conn, msg) : 0), wr);
	err = IS_ERR(first) ? PTR_ERR(first) : ib_post_send(conn->id->qp, first, NULL);
	spin_unlock(&conn->lock);

	if (!err)
		return 0;
	rpcfb_conn_fail(conn, "a SEND could not be posted");
	return -ENOTCONN;
}

void rpcfb_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct rpcfb_conn *conn = cq->cq_context;
	struct rpcfb_send *send;

	if (wc->status != IB_WC_SUCCESS)
		rpcfb_conn_fail(conn, ib_wc_status_msg(wc->status));
	if (READ_ONCE(conn->failed))
		return;

	spin_lock(&conn->lock);
	do {
		send = &conn->sends[conn->send_tail];
		conn->send_tail = (conn->send_tail + 1) % RPCFB_SEND_WRS;
		conn->queued_wrs -= send->wrs;
		fragbuf_sent(send->buf);
		fragbuf_free(send->buf);
		send->buf = NULL;
	} while (!send->signaled);
	conn->releases++;
	spin_unlock(&conn->lock);
	xprt_write_space(&conn->fx->xprt);
}

/* Something has run out since @releases was read. Tells the RPC layer when to try again. */
static int wait_for_room(struct rpcfb_conn *conn, u32 releases)
{
	int err = -EAGAIN;

	conn->fx->stats.waits++;
	spin_lock(&conn->lock);
	if (conn->releases == releases) {
		if (conn->nr_active > conn->nr_abandoned || conn->queued_wrs > conn->unsignaled_wrs)
			xprt_wait_for_buffer_space(&conn->fx->xprt);
		else
			err = conn->nr_active < conn->credits ? -ENOBUFS : -ENOTCONN;
	}
	spin_unlock(&conn->lock);

	/* No timer runs for those calls, so a server that has dropped them would stop us. */
	if (err == -ENOTCONN)
		rpcfb_conn_fail(conn, "abandoned calls hold every credit");
	return err;
}

/* Returns 0; -EAGAIN until there is room; -ENOBUFS if nothing will say when; or -ENOTCONN. */
static int try_send(struct rpcfb_conn *conn, struct rpc_rqst *req)
{
	struct message msg = { .req = req, .is_call = !bc_prealloc(req) };
	struct ib_send_wr wr = { .opcode = IB_WR_SEND };
	u32 releases;
	bool room;
	int err;

	spin_lock(&conn->lock);
	releases = conn->releases;
	room = conn->queued_wrs + MAX_CHAIN <= RPCFB_SEND_WRS &&
	       (!msg.is_call || conn->nr_active < conn->credits);
	spin_unlock(&conn->lock);
	if (!room)
		return wait_for_room(conn, releases);

	req->rq_xtime = ktime_get();
	err = prepare(conn, &msg) ?: fragbuf_prep_send(msg.buf, &wr);
	if (!err) {
		req->rq_xmit_bytes_sent += req->rq_snd_buf.len;
		return post(conn, &msg, &wr);
	}

	rpcfb_chunk_put(conn, &msg.source, NULL);
	rpcfb_chunk_put(conn, &msg.sink, NULL);
	fragbuf_free(msg.buf);

	switch (err) {
	case -EAGAIN:
	case -ENOMEM:
		return wait_for_room(conn, releases);
	case -EMSGSIZE:
	case -EINVAL:
	case -EFAULT:
	case -EREMOTEIO:
		/* Another connection would do no better. */
		pr_err_ratelimited("a message of %u bytes, with a reply of %u, cannot be sent: %d\n",
				   req->rq_snd_buf.len, req->rq_rcv_buf.buflen, err);
		conn->fx->stats.refused++;
		if (msg.is_call)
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
}
