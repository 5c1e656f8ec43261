// SPDX-License-Identifier: GPL-2.0
/* The 9P core's side: from a request to a message, and from a message to its reply. */
#include "compat/compat.h"
#include "p9fb.h"

struct header {
	__le32 size;
	u8 type;
	__le16 tag;
} __packed;

/* How Rread and Rreaddir start. */
struct data_header {
	struct header header;
	__le32 count;
} __packed;

/* A request that awaits its reply. It holds the reference that the core gives a transport. */
struct call {
	struct list_head link;
	struct p9_req_t *req;
	bool zero_copy;
	/* Where zc_request() wants the reply; NULL once it has given up. */
	struct fragbuf **reply;
};

static struct call *find_call(struct p9fb_conn *conn, u16 tag)
{
	struct call *call;

	list_for_each_entry(call, &conn->calls, link)
		if (call->req->tc.tag == tag)
			return call;
	return NULL;
}

static void end_call(struct p9fb_conn *conn, struct call *call, int err)
{
	call->req->t_err = err;
	p9_client_cb(conn->client, call->req, err ? REQ_STATUS_ERROR : REQ_STATUS_RCVD);
	kfree(call);
}

void p9fb_fail_calls(struct p9fb_conn *conn)
{
	struct call *call, *next;
	unsigned long flags;
	LIST_HEAD(calls);

	spin_lock_irqsave(&conn->lock, flags);
	list_splice_init(&conn->calls, &calls);
	spin_unlock_irqrestore(&conn->lock, flags);

	list_for_each_entry_safe(call, next, &calls, link)
		end_call(conn, call, -EIO);
}

/* Gives the core the first @len bytes of a reply. */
static int copy_reply(struct p9fb_conn *conn, struct p9_req_t *req, struct fragbuf *buf, size_t len)
{
	if (len > req->rc.capacity) {
		p9fb_fail(conn, "a reply is too long");
		return -EIO;
	}
	req->rc.size = fragbuf_len(buf);
	return fragbuf_read(buf, 0, req->rc.sdata, len);
}

/* Takes over a message that has arrived. Runs in the completion handler. */
void p9fb_reply(struct p9fb_conn *conn, struct fragbuf *buf)
{
	struct header header;
	unsigned long flags;
	struct call *call;

	if (fragbuf_read(buf, 0, &header, sizeof(header)) ||
	    le32_to_cpu(header.size) != fragbuf_len(buf)) {
		p9fb_fail(conn, "a reply is not as long as it says");
		goto out;
	}

	spin_lock_irqsave(&conn->lock, flags);
	call = find_call(conn, le16_to_cpu(header.tag));
	if (call) {
		list_del(&call->link);
		if (call->reply) {
			*call->reply = buf;
			buf = NULL;
		}
	}
	spin_unlock_irqrestore(&conn->lock, flags);

	if (!call) {
		p9fb_fail(conn, "a reply has an unknown tag");
	} else if (!call->zero_copy) {
		end_call(conn, call, copy_reply(conn, call->req, buf, fragbuf_len(buf)));
	} else {
		/* Not marked as received: if its caller has given up, nothing was delivered. */
		wake_up(&call->req->wq);
		p9_req_put(conn->client, call->req);
		kfree(call);
	}
out:
	fragbuf_free(buf);
}

/* The request's own bytes, and then @len of @payload. */
static struct fragbuf *build_message(struct p9fb_conn *conn, struct p9_req_t *req,
				     struct iov_iter *payload, size_t len)
{
	size_t size = req->tc.size + len;
	struct fragbuf *buf;
	ssize_t err;

	buf = fragbuf_pool_get(size <= P9FB_SMALL ? conn->small : conn->tx, conn->pd, GFP_NOFS);
	if (IS_ERR(buf))
		return buf;

	((struct header *)req->tc.sdata)->size = cpu_to_le32(size);
	err = fragbuf_write(buf, 0, req->tc.sdata, req->tc.size);
	/* The core parses its own header again to flush the request. */
	((struct header *)req->tc.sdata)->size = cpu_to_le32(req->tc.size);
	if (!err && len)
		err = fragbuf_append_max(buf, payload, len);
	if (err < 0 || fragbuf_len(buf) != size) {
		fragbuf_free(buf);
		return ERR_PTR(err < 0 ? err : -EMSGSIZE);
	}
	return buf;
}

/* Makes sure of a RECV for one more reply, and leaves an operation reserved for the SEND. */
static int expect_reply(struct p9fb_conn *conn)
{
	struct fragbuf *buf;
	bool spare;
	int err;

	err = p9fb_reserve_ops(conn, 2);
	if (err)
		return err;

	spin_lock_irq(&conn->lock);
	spare = conn->spare_recvs;
	conn->spare_recvs -= spare;
	spin_unlock_irq(&conn->lock);

	/* Replies come in any order, so each RECV holds msize; Rversion comes alone. */
	buf = spare ? NULL : fragbuf_pool_get(conn->rx ?: conn->small, conn->pd, GFP_NOFS);
	if (IS_ERR_OR_NULL(buf)) {
		err = PTR_ERR_OR_ZERO(buf);
		p9fb_release_ops(conn, 1);
	} else {
		err = p9fb_post_recv(conn, buf);
	}
	if (err)
		p9fb_release_ops(conn, 1);
	return err;
}

/* On success the request's end is certain, and takes over the transport's reference. */
static int submit(struct p9fb_conn *conn, struct p9_req_t *req, struct iov_iter *payload,
		  size_t len, struct fragbuf **reply)
{
	struct fragbuf *buf;
	struct call *call;
	int err;

	/* The mount's Tattach comes before any other thread can send. */
	err = conn->rx || req->tc.id == P9_TVERSION ? 0 : p9fb_use_msize(conn);
	buf = err ? ERR_PTR(err) : build_message(conn, req, payload, len);
	err = PTR_ERR_OR_ZERO(buf) ?: expect_reply(conn);
	if (err) {
		fragbuf_free(buf);
		if (err == -EINTR || err == -EFAULT)
			return err;
		p9fb_fail(conn, err == -ENODEV ? "the device has gone" : "cannot post a request");
		return -EIO;
	}

	call = kmalloc(sizeof(*call), GFP_NOFS | __GFP_NOFAIL);
	*call = (struct call){ .req = req, .zero_copy = reply, .reply = reply };
	WRITE_ONCE(req->status, REQ_STATUS_SENT);
	spin_lock_irq(&conn->lock);
	list_add_tail(&call->link, &conn->calls);
	spin_unlock_irq(&conn->lock);

	if (p9fb_post_send(conn, buf))
		p9fb_fail(conn, "cannot post a request");
	/* An earlier failure has not seen this call. */
	if (READ_ONCE(conn->failed))
		p9fb_fail_calls(conn);
	return 0;
}

static int p9fb_request(struct p9_client *client, struct p9_req_t *req)
{
	struct p9fb_conn *conn = client->trans;
	int err;

	if (!p9fb_enter(conn))
		return -EIO;
	err = submit(conn, req, NULL, 0, NULL);
	p9fb_leave(conn);
	/* The core takes any other error for the end of the mount. */
	return err == -EINTR ? -ERESTARTSYS : err;
}

/* The header goes to the core, and the payload straight to the caller. */
static int deliver(struct p9fb_conn *conn, struct p9_req_t *req, struct fragbuf *buf,
		   struct iov_iter *to, size_t max_len)
{
	struct data_header *data = (struct data_header *)req->rc.sdata;
	size_t len = fragbuf_len(buf);
	ssize_t copied;

	copy_reply(conn, req, buf, min(len, sizeof(*data)));
	if (!to || data->header.type == P9_RERROR || data->header.type == P9_RLERROR)
		return copy_reply(conn, req, buf, len);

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

static int p9fb_zc_request(struct p9_client *client, struct p9_req_t *req, struct iov_iter *to,
			   struct iov_iter *from, int in_len, int out_len, int in_header_len)
{
	struct p9fb_conn *conn = client->trans;
	struct fragbuf *reply = NULL;
	struct iov_iter copy;
	struct call *call;
	int err;

	if (!p9fb_enter(conn)) {
		p9_req_put(client, req);
		return -EIO;
	}
	err = submit(conn, req, p9fb_payload(from, &copy), from ? out_len : 0, &reply);
	if (err) {
		p9_req_put(client, req);
		goto out;
	}

	err = wait_event_killable(req->wq, READ_ONCE(reply) ||
				  READ_ONCE(req->status) == REQ_STATUS_ERROR);
	spin_lock_irq(&conn->lock);
	call = find_call(conn, req->tc.tag);
	if (call)
		call->reply = NULL;
	spin_unlock_irq(&conn->lock);

	if (reply)
		err = deliver(conn, req, reply, p9fb_payload(to, &copy), in_len);
	else if (!call)
		err = -EIO;
	fragbuf_free(reply);
out:
	p9fb_leave(conn);
	return err;
}

/* The request has been sent, so the core has to flush it. */
static int p9fb_cancel(struct p9_client *client, struct p9_req_t *req)
{
	return 1;
}

/* The server has confirmed the flush: if no reply has come, none will. */
static int p9fb_cancelled(struct p9_client *client, struct p9_req_t *req)
{
	struct p9fb_conn *conn = client->trans;
	struct call *call;

	spin_lock_irq(&conn->lock);
	call = find_call(conn, req->tc.tag);
	if (call) {
		list_del(&call->link);
		conn->spare_recvs++;
	}
	spin_unlock_irq(&conn->lock);

	if (call) {
		p9_client_cb(client, req, REQ_STATUS_FLSHD);
		kfree(call);
	}
	return 0;
}

static struct p9_trans_module p9fb_trans = {
	.name		= "fragbuf",
	.maxsize	= SZ_1M,
	.owner		= THIS_MODULE,
	.create		= p9fb_create,
	.close		= p9fb_close,
	.request	= p9fb_request,
	.zc_request	= p9fb_zc_request,
	.cancel		= p9fb_cancel,
	.cancelled	= p9fb_cancelled,
};

static int __init p9fb_init(void)
{
	v9fs_register_trans(&p9fb_trans);
	return 0;
}
module_init(p9fb_init);

static void __exit p9fb_exit(void)
{
	v9fs_unregister_trans(&p9fb_trans);
}
module_exit(p9fb_exit);

MODULE_ALIAS("9p-fragbuf");
MODULE_DESCRIPTION("9P over RDMA, on fragbuf");
MODULE_LICENSE("GPL");
