// SPDX-License-Identifier: GPL-2.0
/* A connection's counts of what is in use, and its failure, which ends every wait. */
#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "p9fb.h"

/* Returns false if the caller has to wait. */
static bool try_acquire(struct p9fb_conn *conn, u32 *count, u32 max, int *err)
{
	bool has_room;

	spin_lock_irq(&conn->lock);
	*err = conn->failed ? -EIO : 0;
	has_room = *count < max;
	if (has_room && !*err)
		++*count;
	spin_unlock_irq(&conn->lock);
	return has_room || *err;
}

/* Raises one of the connection's counts, once it is below @max. Returns 0, -EINTR or -EIO. */
int p9fb_acquire(struct p9fb_conn *conn, u32 *count, u32 max)
{
	int err;

	return wait_event_killable(conn->wait, try_acquire(conn, count, max, &err)) ? -EINTR : err;
}

void p9fb_release(struct p9fb_conn *conn, u32 *count)
{
	unsigned long flags;

	spin_lock_irqsave(&conn->lock, flags);
	--*count;
	if (wq_has_sleeper(&conn->wait))
		wake_up_all(&conn->wait);
	spin_unlock_irqrestore(&conn->lock, flags);
}

/* Ends every request with an error, from any context. @why is NULL for an unmount. */
void p9fb_fail(struct p9fb_conn *conn, const char *why)
{
	struct p9fb_call *call, *next;
	unsigned long flags;
	LIST_HEAD(calls);
	bool first;

	spin_lock_irqsave(&conn->lock, flags);
	first = !conn->failed;
	WRITE_ONCE(conn->failed, true);
	list_splice_init(&conn->calls, &calls);
	spin_unlock_irqrestore(&conn->lock, flags);

	p9_client_disconnect(conn->client);
	if (first && why) {
		pr_err("connection lost: %s\n", why);
		queue_work(system_long_wq, &conn->teardown_work);
	}
	list_for_each_entry_safe(call, next, &calls, link) {
		call->req->t_err = -EIO;
		p9_client_cb(conn->client, call->req, REQ_STATUS_ERROR);
		kfree(call);
	}
	wake_up_all(&conn->wait);
}
