// SPDX-License-Identifier: GPL-2.0
/* The requests that the server has yet to answer, and matching each reply to one of them. */
#include "compat/compat.h"
#include "p9fb.h"

struct tflush {
	struct p9fb_header header;
	__le16 old_tag;
} __packed;

/**
 * struct p9fb_call - a request, until the server has answered or dropped it
 * @link: in the connection's list, whose lock covers the other fields
 * @req: the core's request. The call holds a reference, which keeps the tag from being reused.
 * @zero_copy: the reply goes to @waiter, and not to the core
 * @waiter: NULL once the thread has been killed, or the connection has failed
 * @flush: the Tflush that names this call, or NULL
 */
struct p9fb_call {
	struct list_head link;
	struct p9_req_t *req;
	bool zero_copy;
	struct p9fb_waiter *waiter;
	const struct p9fb_call *flush;
};

static struct p9fb_call *find_call(struct p9fb_conn *conn, u16 tag)
{
	struct p9fb_call *call;

	lockdep_assert_held(&conn->lock);
	list_for_each_entry(call, &conn->calls, link)
		if (call->req->tc.tag == tag)
			return call;
	return NULL;
}

/* If @call is a Tflush, this returns the unanswered call that it names. */
static struct p9fb_call *find_flushed(struct p9fb_conn *conn, const struct p9fb_call *call)
{
	const struct tflush *tflush = (void *)call->req->tc.sdata;

	if (call->req->tc.id != P9_TFLUSH)
		return NULL;
	return find_call(conn, le16_to_cpu(tflush->old_tag));
}

static bool try_link_call(struct p9fb_conn *conn, struct p9fb_call *call)
{
	/* The last place is kept for a Tflush, so that a request can always be cancelled. */
	u32 max = conn->depth - (call->req->tc.id != P9_TFLUSH);
	struct p9fb_call *old;
	bool linked = false;

	spin_lock_irq(&conn->lock);
	/* After a failure no call makes room, but the send that follows returns an error. */
	if (conn->nr_calls < max || READ_ONCE(conn->failed)) {
		old = find_flushed(conn, call);
		if (old)
			old->flush = call;
		WRITE_ONCE(call->req->status, REQ_STATUS_SENT);
		list_add_tail(&call->link, &conn->calls);
		conn->nr_calls++;
		linked = true;
	}
	spin_unlock_irq(&conn->lock);
	return linked;
}

static void unlink_call(struct p9fb_conn *conn, struct p9fb_call *call)
{
	lockdep_assert_held(&conn->lock);
	list_del(&call->link);
	conn->nr_calls--;
	wake_up_all(&conn->wait);
}

static void free_call(struct p9fb_conn *conn, struct p9fb_call *call)
{
	p9_req_put(conn->client, call->req);
	kfree(call);
}

/* Waits until the server has room for @req, and lets a reply find it. Returns 0 or -EINTR. */
int p9fb_add_call(struct p9fb_conn *conn, struct p9_req_t *req, struct p9fb_waiter *waiter,
		  bool zero_copy)
{
	/* A call is small, and the core would take an error for the end of the mount. */
	struct p9fb_call *call = kmalloc(sizeof(*call), GFP_NOFS | __GFP_NOFAIL);

	*call = (struct p9fb_call){ .req = req, .zero_copy = zero_copy, .waiter = waiter };
	p9_req_get(req);
	if (wait_event_killable(conn->wait, try_link_call(conn, call))) {
		free_call(conn, call);
		return -EINTR;
	}
	return 0;
}

/* The waiter leaves without a reply. A call that was sent stays, since one may still come. */
void p9fb_stop_waiting(struct p9fb_conn *conn, struct p9_req_t *req, bool was_sent)
{
	struct p9fb_call *call;

	spin_lock_irq(&conn->lock);
	call = find_call(conn, req->tc.tag);
	if (call && was_sent)
		call->waiter = NULL;
	else if (call)
		unlink_call(conn, call);
	spin_unlock_irq(&conn->lock);

	if (call && !was_sent)
		free_call(conn, call);
}

/* Frees the calls that were never answered, once nothing else uses the connection. */
void p9fb_free_calls(struct p9fb_conn *conn)
{
	struct p9fb_call *call, *next;

	list_for_each_entry_safe(call, next, &conn->calls, link)
		free_call(conn, call);
}

/* Gives the core the first @len bytes of a reply. */
int p9fb_copy_reply(struct p9fb_conn *conn, struct p9_req_t *req, struct fragbuf *msg, size_t len)
{
	if (len > req->rc.capacity) {
		p9fb_fail(conn, "a reply is too long");
		return -EIO;
	}
	req->rc.size = fragbuf_len(msg);
	return fragbuf_read(msg, 0, req->rc.sdata, len);
}

/* The core gets a reply even after a kill, since it has to know of a fid that the server made. */
static void pass_to_core(struct p9fb_conn *conn, struct p9_req_t *req, struct fragbuf *msg)
{
	/* p9_client_cb() drops a reference. */
	p9_req_get(req);
	req->t_err = p9fb_copy_reply(conn, req, msg, fragbuf_len(msg));
	if (req->t_err)
		p9_client_cb(conn->client, req, REQ_STATUS_ERROR);
	else
		p9_client_cb(conn->client, req, REQ_STATUS_RCVD);
}

/* Takes a call off the list, and tells the channel that it needs no RECV any more. */
static void end_call(struct p9fb_conn *conn, struct p9fb_call *call)
{
	/* If the thread has been killed, the channel has cancelled its request. */
	fragbuf_chan_reply(conn->chan, call->waiter ? &call->waiter->chan_req : NULL);
	unlink_call(conn, call);
}

enum fragbuf_rq_action p9fb_received(void *ctx, struct fragbuf *msg, const struct ib_wc *wc)
{
	enum fragbuf_rq_action action = FRAGBUF_RQ_REPOST;
	struct p9fb_call *call, *dropped;
	struct p9fb_conn *conn = ctx;
	struct p9fb_header header;
	unsigned long flags;

	if (fragbuf_read(msg, 0, &header, sizeof(header)) ||
	    le32_to_cpu(header.size) != fragbuf_len(msg)) {
		p9fb_fail(conn, "a reply is not as long as it says");
		return action;
	}

	spin_lock_irqsave(&conn->lock, flags);
	call = find_call(conn, le16_to_cpu(header.tag));
	if (!call) {
		spin_unlock_irqrestore(&conn->lock, flags);
		p9fb_fail(conn, "a reply has an unknown tag");
		return action;
	}

	/* A request that is still unanswered when its Tflush is will never get a reply. */
	dropped = find_flushed(conn, call);
	if (dropped && dropped->flush == call)
		end_call(conn, dropped);
	else
		dropped = NULL;

	if (call->zero_copy && call->waiter) {
		call->waiter->reply = msg;
		action = FRAGBUF_RQ_KEEP;
	}
	end_call(conn, call);
	spin_unlock_irqrestore(&conn->lock, flags);

	if (dropped)
		free_call(conn, dropped);
	if (!call->zero_copy)
		pass_to_core(conn, call->req, msg);
	free_call(conn, call);
	return action;
}
