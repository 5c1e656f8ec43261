// SPDX-License-Identifier: GPL-2.0
/* Sending the 9P core's request, and moving its reply to the caller's memory. */
#include "compat/compat.h"
#include "p9fb.h"

/* Pinning and mapping a shorter payload would cost more than copying it. */
#define MIN_ZERO_COPY	SZ_16K

/* An Rread and an Rreaddir start with this. */
struct data_header {
	struct p9fb_header header;
	__le32 count;
} __packed;

/* Sends @req and then @payload, which may be NULL, in one message. */
static int send_message(struct p9fb_conn *conn, struct p9_req_t *req, struct p9fb_waiter *waiter,
			struct iov_iter *payload)
{
	struct p9fb_header *header = (struct p9fb_header *)req->tc.sdata;
	size_t len = payload ? iov_iter_count(payload) : 0;
	u32 flags = len >= MIN_ZERO_COPY ? FRAGBUF_SEND_ZERO_COPY : 0;
	int err;

	header->size = cpu_to_le32(req->tc.size + len);
	err = fragbuf_chan_send(conn->chan, &waiter->chan_req, header, req->tc.size, payload, flags,
				GFP_NOFS);
	/* The core checks this field against its own length before it sends a Tflush. */
	header->size = cpu_to_le32(req->tc.size);

	if (!err || err == -EINTR || err == -EFAULT)
		return err;
	/* A channel that has failed reports its own reason. */
	if (err != -ENOTCONN)
		p9fb_fail(conn, "cannot send a request");
	return -EIO;
}

/*
 * Sends a request and waits for its reply. Returns 0; -ERESTARTSYS if the thread was killed
 * while it waited; -EINTR if it was killed before the request was sent; -EFAULT; or -EIO.
 */
static int round_trip(struct p9fb_conn *conn, struct p9_req_t *req, struct p9fb_waiter *waiter,
		      struct iov_iter *payload, bool zero_copy)
{
	int err;

	err = p9fb_add_call(conn, req, waiter, zero_copy);
	if (err)
		return err;

	err = send_message(conn, req, waiter, payload);
	if (err) {
		p9fb_stop_waiting(conn, req, false);
		return err;
	}

	err = fragbuf_chan_wait(conn->chan, &waiter->chan_req, MAX_SCHEDULE_TIMEOUT);
	if (!err)
		return 0;
	p9fb_stop_waiting(conn, req, true);
	return err == -EINTR ? -ERESTARTSYS : -EIO;
}

int p9fb_request(struct p9_client *client, struct p9_req_t *req)
{
	struct p9fb_conn *conn = client->trans;
	struct p9fb_waiter waiter = {};
	int err;

	if (!refcount_inc_not_zero(&conn->users))
		return -EIO;
	err = round_trip(conn, req, &waiter, NULL, false);
	p9fb_put(conn);

	/* The core would take -EINTR for the end of the mount. */
	if (err == -EINTR)
		return -ERESTARTSYS;
	if (err == -EIO)
		return err;

	/* The request was sent. The core now finds the reply, or finds the signal and flushes. */
	p9_req_put(client, req);
	return 0;
}

/* Sends a copy of the payload, which has taken its page faults before it takes a place. */
static int write_copy(struct p9fb_conn *conn, struct p9_req_t *req, struct p9fb_waiter *waiter,
		      struct iov_iter *payload)
{
	size_t len = iov_iter_count(payload);
	struct kvec copy = { .iov_base = kvmalloc(len, GFP_KERNEL), .iov_len = len };
	int err = -EFAULT;

	if (!copy.iov_base)
		return -ENOMEM;
	if (copy_from_iter_full(copy.iov_base, len, payload)) {
		iov_iter_kvec(payload, WRITE, &copy, 1, len);
		err = round_trip(conn, req, waiter, payload, true);
	}
	kvfree(copy.iov_base);
	return err;
}

/*
 * User memory can be a mapping of a file on this very mount, so a fault on it may need another
 * request. Its writers therefore leave a place free, or else fault before they take theirs.
 */
static int write_payload(struct p9fb_conn *conn, struct p9_req_t *req, struct p9fb_waiter *waiter,
			 struct iov_iter *from, size_t len)
{
	struct iov_iter payload = *from;
	int err;

	iov_iter_truncate(&payload, len);
	if (!user_backed_iter(from)) {
		err = round_trip(conn, req, waiter, &payload, true);
	} else if (conn->depth == P9FB_MIN_DEPTH) {
		err = write_copy(conn, req, waiter, &payload);
	} else if (down_killable(&conn->writers)) {
		err = -EINTR;
	} else {
		err = round_trip(conn, req, waiter, &payload, true);
		up(&conn->writers);
	}

	if (!err)
		iov_iter_advance(from, len);
	return err;
}

/*
 * Gives the reply's header to the core, and its payload to the caller. The payload has to be
 * copied, because nothing says beforehand which RECV a reply will arrive in.
 */
static int deliver(struct p9fb_conn *conn, struct p9_req_t *req, struct fragbuf *msg,
		   struct iov_iter *to, size_t max_len)
{
	struct data_header *data = (struct data_header *)req->rc.sdata;
	size_t len = fragbuf_len(msg);
	ssize_t copied;
	int err;

	/* The core always has room for this much. */
	p9fb_copy_reply(conn, req, msg, min(len, sizeof(*data)));
	if (!to || data->header.type == P9_RLERROR)
		return p9fb_copy_reply(conn, req, msg, len);
	if (data->header.type == P9_RERROR) {
		err = p9fb_copy_reply(conn, req, msg, len);
		if (err)
			return err;
		return p9fb_pass_rerror(msg, sizeof(*data), to);
	}

	if (len < sizeof(*data) || len - sizeof(*data) > max_len ||
	    len - sizeof(*data) != le32_to_cpu(data->count)) {
		p9fb_fail(conn, "a reply does not hold the data that it should");
		return -EIO;
	}
	copied = fragbuf_drain(msg, sizeof(*data), to);
	if (copied < 0)
		return copied;

	/* A pipe may have taken less, which makes this a short read. */
	data->count = cpu_to_le32(copied);
	return 0;
}

int p9fb_zc_request(struct p9_client *client, struct p9_req_t *req, struct iov_iter *to,
		    struct iov_iter *from, int in_len, int out_len, int in_header_len)
{
	struct p9fb_conn *conn = client->trans;
	struct p9fb_waiter waiter = {};
	struct iov_iter copy;
	int err = -EIO;

	if (!refcount_inc_not_zero(&conn->users))
		goto out;

	if (from)
		err = write_payload(conn, req, &waiter, p9fb_payload(from, &copy), out_len);
	else
		err = round_trip(conn, req, &waiter, NULL, true);
	if (!err)
		err = deliver(conn, req, waiter.reply, p9fb_payload(to, &copy), in_len);

	fragbuf_free(waiter.reply);
	p9fb_put(conn);
out:
	/* Unlike for p9fb_request(), the core never drops the transport's reference itself. */
	p9_req_put(client, req);
	return err;
}
