// SPDX-License-Identifier: GPL-2.0
/* From the 9P core's request to a message, and from a reply to the caller's memory. */
#include "compat/compat.h"
#include "p9fb.h"

/* How Rread and Rreaddir start. */
struct data_header {
	struct p9fb_header header;
	__le32 count;
} __packed;

/**
 * struct transfer - what a zero-copy request has besides its own bytes
 * @from: the payload of a write, or NULL
 * @len: its length
 * @wrapped: the payload is sent from where it lies
 * @sent: then tells when the device is done with it
 * @reply: receives the reply
 */
struct transfer {
	struct iov_iter *from;
	size_t len;
	bool wrapped;
	struct completion sent;
	struct fragbuf *reply;
};

/* A buffer with the request's own bytes, whose size field counts @payload_len more. */
static struct fragbuf *start_message(struct p9fb_conn *conn, struct fragbuf_pool *pool,
				     const struct p9_req_t *req, size_t payload_len)
{
	struct fragbuf *buf = p9fb_get_buffer(conn, pool);
	__le32 size = cpu_to_le32(req->tc.size + payload_len);
	int err;

	if (IS_ERR(buf))
		return buf;
	err = fragbuf_write(buf, 0, req->tc.sdata, req->tc.size);
	if (!err && payload_len)
		err = fragbuf_write(buf, 0, &size, sizeof(size));
	if (err) {
		fragbuf_free(buf);
		return ERR_PTR(err);
	}
	return buf;
}

/* The caller of a wrapped write has to wait for the SEND's completion, so short ones are copied. */
#define MIN_WRAP	SZ_16K

/* Returns false, with the iterator where it was, if the payload has to be copied instead. */
static bool wrap_payload(struct p9fb_conn *conn, struct p9fb_op *op, struct transfer *transfer)
{
	struct fragbuf *buf;

	if (transfer->len < MIN_WRAP)
		return false;
	buf = fragbuf_wrap(conn->pd, transfer->from, transfer->len, GFP_NOFS);
	if (IS_ERR(buf))
		return false;

	transfer->wrapped = !p9fb_prep_payload(op, buf, &transfer->sent);
	if (!transfer->wrapped) {
		iov_iter_revert(transfer->from, fragbuf_len(buf));
		fragbuf_free(buf);
	}
	return transfer->wrapped;
}

static int build_message(struct p9fb_conn *conn, struct p9fb_op *op, const struct p9_req_t *req,
			 struct transfer *transfer)
{
	size_t len = transfer ? transfer->len : 0;
	size_t to_copy = len && wrap_payload(conn, op, transfer) ? 0 : len;
	bool is_small = req->tc.size + to_copy <= P9FB_SMALL;
	struct fragbuf *buf;
	ssize_t copied;

	buf = start_message(conn, is_small ? conn->small : conn->tx, req, len);
	if (IS_ERR(buf))
		return PTR_ERR(buf);

	copied = to_copy ? fragbuf_append_max(buf, transfer->from, to_copy) : 0;
	if (copied != to_copy) {
		fragbuf_free(buf);
		return copied < 0 ? copied : -EMSGSIZE;
	}
	return p9fb_prep_send(op, buf);
}

static int try_submit(struct p9fb_conn *conn, struct p9_req_t *req, struct transfer *transfer)
{
	/* The last RECV is kept for a Tflush, so that a request can always be cancelled. */
	u32 max_recvs = conn->max_recvs - (req->tc.id != P9_TFLUSH);
	bool is_long = req->tc.size + (transfer ? transfer->len : 0) > P9FB_SMALL;
	struct p9fb_op *op;
	int err = 0;

	/* The mount's Tattach comes before any other thread can send. */
	if (!conn->rx && req->tc.id != P9_TVERSION)
		err = p9fb_use_msize(conn);
	/* However many threads write, no more payloads are mapped than can be sent at once. */
	if (!err && is_long)
		err = p9fb_acquire(conn, &conn->long_requests, P9FB_MAX_SENDS);
	if (err)
		return err;

	/* The message comes first: a fault on its payload may need a RECV of this very mount. */
	op = p9fb_new_op(conn, is_long ? &conn->long_requests : NULL);
	err = build_message(conn, op, req, transfer) ?: p9fb_post_recv(op, max_recvs);
	if (err) {
		p9fb_end_op(op);
		return err;
	}
	p9fb_add_call(conn, req, transfer ? &transfer->reply : NULL);
	p9fb_post_send(op);
	return 0;
}

/* On success the request is sure to end, which drops the transport's reference to it. */
static int submit(struct p9fb_conn *conn, struct p9_req_t *req, struct transfer *transfer)
{
	int err = try_submit(conn, req, transfer);

	if (!err || err == -EINTR || err == -EFAULT)
		return err;
	p9fb_fail(conn, err == -ENODEV ? "the device has gone" : "cannot post a request");
	return -EIO;
}

int p9fb_request(struct p9_client *client, struct p9_req_t *req)
{
	struct p9fb_conn *conn = client->trans;
	int err;

	err = p9fb_enter(conn);
	if (err)
		return err;
	err = submit(conn, req, NULL);
	p9fb_leave(conn);
	/* The core takes any other error for the end of the mount. */
	return err == -EINTR ? -ERESTARTSYS : err;
}

/*
 * The header goes to the core, and the payload to the caller. That takes a copy, since nothing
 * says beforehand which RECV a reply will arrive in.
 */
static int deliver(struct p9fb_conn *conn, struct p9_req_t *req, struct fragbuf *buf,
		   struct iov_iter *to, size_t max_len)
{
	struct data_header *data = (struct data_header *)req->rc.sdata;
	size_t len = fragbuf_len(buf);
	ssize_t copied;

	/* This much always fits. */
	p9fb_copy_reply(conn, req, buf, min(len, sizeof(*data)));
	if (!to || data->header.type == P9_RLERROR)
		return p9fb_copy_reply(conn, req, buf, len);
	if (data->header.type == P9_RERROR)
		return p9fb_copy_reply(conn, req, buf, len) ?:
		       p9fb_pass_rerror(buf, sizeof(*data), to);

	if (len < sizeof(*data) || len - sizeof(*data) > max_len ||
	    len - sizeof(*data) != le32_to_cpu(data->count)) {
		p9fb_fail(conn, "a reply does not hold the data that it should");
		return -EIO;
	}
	copied = fragbuf_drain(buf, sizeof(*data), to);
	if (copied < 0)
		return copied;

	/* A pipe may have taken less, which makes it a short read. */
	data->count = cpu_to_le32(copied);
	return 0;
}

int p9fb_zc_request(struct p9_client *client, struct p9_req_t *req, struct iov_iter *to,
		    struct iov_iter *from, int in_len, int out_len, int in_header_len)
{
	struct p9fb_conn *conn = client->trans;
	struct iov_iter copy;
	struct transfer transfer = { .from = p9fb_payload(from, &copy), .len = from ? out_len : 0 };
	bool pending;
	int err;

	err = p9fb_enter(conn);
	if (err) {
		p9_req_put(client, req);
		return err;
	}
	init_completion(&transfer.sent);
	err = submit(conn, req, &transfer);
	if (err) {
		p9_req_put(client, req);
		goto out;
	}

	err = wait_event_killable(req->wq, READ_ONCE(transfer.reply) ||
				  READ_ONCE(req->status) == REQ_STATUS_ERROR);
	/* Killed or not, the caller gets its memory back only when the device is done with it. */
	if (transfer.wrapped)
		p9fb_wait_for_device(conn, &transfer.sent);

	pending = p9fb_stop_waiting(conn, req);
	if (transfer.reply)
		err = deliver(conn, req, transfer.reply, p9fb_payload(to, &copy), in_len);
	else if (!pending)
		err = -EIO;
	fragbuf_free(transfer.reply);
out:
	p9fb_leave(conn);
	return err;
}

/* Sends a Tflush that names no request, which the server must answer at once. */
static int send_empty_flush(struct p9fb_conn *conn, u16 tag)
{
	struct p9fb_tflush tflush = {
		.header		= {
			.size	= cpu_to_le32(sizeof(tflush)),
			.type	= P9_TFLUSH,
			.tag	= cpu_to_le16(tag),
		},
		.old_tag	= cpu_to_le16(P9_NOTAG),
	};
	struct fragbuf *buf = p9fb_get_buffer(conn, conn->small);
	int err;

	if (IS_ERR(buf))
		return PTR_ERR(buf);
	err = fragbuf_write(buf, 0, &tflush, sizeof(tflush)) ?:
	      fragbuf_sq_send(conn->sq, NULL, buf, GFP_NOFS);
	if (err)
		fragbuf_free(buf);
	return err;
}

/*
 * A flushed request gets no reply, so its RECV would hold a shared buffer for as long as the mount
 * is idle. This has the server send something under that request's tag, which ends both.
 */
void p9fb_use_up_recvs(struct work_struct *work)
{
	struct p9fb_conn *conn = container_of(work, struct p9fb_conn, flush_work);
	int tag;

	if (p9fb_enter(conn))
		return;
	while ((tag = p9fb_next_flushed_tag(conn)) >= 0)
		if (send_empty_flush(conn, tag))
			p9fb_fail(conn, "cannot post a request");
	p9fb_leave(conn);
}
