// SPDX-License-Identifier: GPL-2.0
/* The requests that await a reply, and matching each reply to its request. */
#include "compat/compat.h"
#include "p9fb.h"

static struct p9fb_call *find_call(struct p9fb_conn *conn, u16 tag)
{
	struct p9fb_call *call;

	lockdep_assert_held(&conn->lock);
	list_for_each_entry(call, &conn->calls, link)
		if (call->req->tc.tag == tag)
			return call;
	return NULL;
}

/* Takes over the transport's reference to @req. A zero-copy request gives a @reply. */
void p9fb_add_call(struct p9fb_conn *conn, struct p9_req_t *req, struct fragbuf **reply)
{
	/* Small, and bounded by max_recvs; an error would disconnect the mount. */
	struct p9fb_call *call = kzalloc(sizeof(*call), GFP_NOFS | __GFP_NOFAIL);
	const struct p9fb_tflush *tflush = (void *)req->tc.sdata;
	struct p9fb_call *old;

	call->req = req;
	call->zero_copy = reply;
	call->reply = reply;
	WRITE_ONCE(req->status, REQ_STATUS_SENT);

	spin_lock_irq(&conn->lock);
	old = req->tc.id == P9_TFLUSH ? find_call(conn, le16_to_cpu(tflush->old_tag)) : NULL;
	if (old)
		old->flush = call;
	list_add_tail(&call->link, &conn->calls);
	spin_unlock_irq(&conn->lock);

	/* An earlier failure has not seen this call. */
	if (READ_ONCE(conn->failed))
		p9fb_fail(conn, NULL);
}

/* Makes a zero-copy request's reply go nowhere. Returns whether one is still to come. */
bool p9fb_stop_waiting(struct p9fb_conn *conn, struct p9_req_t *req)
{
	struct p9fb_call *call;

	spin_lock_irq(&conn->lock);
	call = find_call(conn, req->tc.tag);
	if (call)
		call->reply = NULL;
	spin_unlock_irq(&conn->lock);
	return call;
}

/* A Tflush has been answered. If the request that it names has not, it never will be. */
static void note_flushed(struct p9fb_conn *conn, const struct p9fb_call *flush)
{
	struct p9fb_call *call;

	list_for_each_entry(call, &conn->calls, link) {
		if (call->flush != flush)
			continue;
		call->flush = NULL;
		call->flushed = true;
		call->recv_unused = true;
		queue_work(system_long_wq, &conn->flush_work);
	}
}

/* Returns the tag of each flushed request once, and then -ENOENT. */
int p9fb_next_flushed_tag(struct p9fb_conn *conn)
{
	struct p9fb_call *call;
	int tag = -ENOENT;

	spin_lock_irq(&conn->lock);
	list_for_each_entry(call, &conn->calls, link) {
		if (call->recv_unused) {
			call->recv_unused = false;
			tag = call->req->tc.tag;
			break;
		}
	}
	spin_unlock_irq(&conn->lock);
	return tag;
}

/* Gives the core the first @len bytes of a reply. */
int p9fb_copy_reply(struct p9fb_conn *conn, struct p9_req_t *req, struct fragbuf *buf, size_t len)
{
	if (len > req->rc.capacity) {
		p9fb_fail(conn, "a reply is too long");
		return -EIO;
	}
	req->rc.size = fragbuf_len(buf);
	return fragbuf_read(buf, 0, req->rc.sdata, len);
}

static void end_call(struct p9fb_conn *conn, struct p9fb_call *call, struct fragbuf *buf)
{
	struct p9_req_t *req = call->req;

	if (call->flushed) {
		p9_client_cb(conn->client, req, REQ_STATUS_FLSHD);
	} else if (call->zero_copy) {
		/* Not marked as received: if its caller has given up, nothing was delivered. */
		wake_up(&req->wq);
		p9_req_put(conn->client, req);
	} else {
		req->t_err = p9fb_copy_reply(conn, req, buf, fragbuf_len(buf));
		p9_client_cb(conn->client, req, req->t_err ? REQ_STATUS_ERROR : REQ_STATUS_RCVD);
	}
	kfree(call);
}

/* Takes over a message that has arrived. Runs in the completion handler. */
void p9fb_reply(struct p9fb_conn *conn, struct fragbuf *buf)
{
	struct p9fb_header header;
	struct p9fb_call *call;
	unsigned long flags;

	if (fragbuf_read(buf, 0, &header, sizeof(header)) ||
	    le32_to_cpu(header.size) != fragbuf_len(buf)) {
		p9fb_fail(conn, "a reply is not as long as it says");
		goto out;
	}

	spin_lock_irqsave(&conn->lock, flags);
	call = find_call(conn, le16_to_cpu(header.tag));
	if (call) {
		list_del(&call->link);
		if (call->req->tc.id == P9_TFLUSH)
			note_flushed(conn, call);
		if (call->reply) {
			WRITE_ONCE(*call->reply, buf);
			buf = NULL;
		}
	}
	spin_unlock_irqrestore(&conn->lock, flags);

	if (call)
		end_call(conn, call, buf);
	else
		p9fb_fail(conn, "a reply has an unknown tag");
out:
	fragbuf_free(buf);
}
