// SPDX-License-Identifier: GPL-2.0
/* A connection's life: connecting, failing, losing its device, and closing. */
#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/inet.h>

#include "p9fb.h"

#define RESOLVE_MS	30000
#define MAX_DEPTH	1024U

static unsigned int depth = 32;
module_param(depth, uint, 0644);
MODULE_PARM_DESC(depth, "Requests that a new mount may have under way, 2 to 1024 (default 32)");

static unsigned int max_sge = 16;
module_param(max_sge, uint, 0644);
MODULE_PARM_DESC(max_sge, "SGEs that a new mount uses before it registers instead (default 16)");

static unsigned int frag_size;
module_param(frag_size, uint, 0644);
MODULE_PARM_DESC(frag_size, "Fragment size of a new mount (default 0: as large as comes cheaply)");

static bool reserve;
module_param(reserve, bool, 0644);
MODULE_PARM_DESC(reserve, "A new mount keeps buffers of msize for when memory runs out (default N)");

/* Frees all that a failed connection has on its device, apart from the ID. */
static void release_work(struct work_struct *work)
{
	struct p9fb_conn *conn = container_of(work, struct p9fb_conn, release_work);

	if (conn->chan) {
		rdma_disconnect(conn->id);
		fragbuf_chan_destroy(conn->chan);
	}
	if (conn->pd)
		ib_dealloc_pd(conn->pd);
	p9fb_free_calls(conn);
	complete_all(&conn->released);
}

void p9fb_put(struct p9fb_conn *conn)
{
	if (refcount_dec_and_test(&conn->users))
		queue_work(system_long_wq, &conn->release_work);
}

/* Ends every request with an error, from any context. @why is NULL for an unmount. */
void p9fb_fail(struct p9fb_conn *conn, const char *why)
{
	if (xchg(&conn->failed, true))
		return;
	if (why)
		pr_err("connection lost: %s\n", why);
	p9_client_disconnect(conn->client);
	if (conn->chan)
		fragbuf_chan_fail(conn->chan, why);
	wake_up_all(&conn->wait);
	p9fb_put(conn);
}

static void chan_failed(void *ctx, const char *why)
{
	p9fb_fail(ctx, why);
}

static int cm_event(struct rdma_cm_id *id, struct rdma_cm_event *event)
{
	struct p9fb_conn *conn = id->context;

	if (!conn->established) {
		if (event->event == RDMA_CM_EVENT_REJECTED)
			conn->event_err = -ECONNREFUSED;
		else if (event->event == RDMA_CM_EVENT_ESTABLISHED)
			conn->established = true;
		else if (event->event != RDMA_CM_EVENT_ADDR_RESOLVED &&
			 event->event != RDMA_CM_EVENT_ROUTE_RESOLVED)
			conn->event_err = -EHOSTUNREACH;
		complete(&conn->event);
		return 0;
	}

	if (event->event == RDMA_CM_EVENT_DISCONNECTED)
		p9fb_fail(conn, "the server has gone");
	if (event->event != RDMA_CM_EVENT_DEVICE_REMOVAL)
		return 0;

	/* The mount stays, but must let go of the device. On an error, rdma_cm destroys the ID. */
	p9fb_fail(conn, "the device has gone");
	wait_for_completion(&conn->released);
	return atomic_xchg(&conn->id_taken, 1) ? 0 : -ENODEV;
}

/* Waits for the end of a step of connecting, unless @err says that it has not begun. */
static int await_step(struct p9fb_conn *conn, int err)
{
	if (err)
		return err;
	if (wait_for_completion_killable(&conn->event))
		return -EINTR;
	return conn->event_err;
}

/* Lowers msize to what the device can still post when memory is at its most fragmented. */
static void limit_msize(struct p9_client *client, struct ib_device *dev,
			const struct fragbuf_chan_attr *attr)
{
	u32 sges = min_t(u32, attr->max_sge, min(dev->attrs.max_send_sge, dev->attrs.max_recv_sge));
	u64 longest = (u64)sges * max_t(size_t, attr->frag_size, PAGE_SIZE);
	struct fragbuf_device_limits limits;

	/* The server never learns the key of a message's MR, so only a LOCAL_INV can end it. */
	fragbuf_query_device(dev, &limits);
	if (limits.local_inv)
		longest = max_t(u64, longest, limits.max_mr_len);
	if (client->msize <= longest)
		return;
	pr_info("limiting msize to %llu, the most that %s can always post\n", longest,
		dev_name(&dev->dev));
	client->msize = longest;
}

/* A request waits for its buffers, so buffers that cannot be had at all must fail the mount. */
static int try_buffer(struct ib_pd *pd, size_t size, size_t frag_len)
{
	struct fragbuf_attr attr = { .size = size, .frag_size = frag_len, .dir = DMA_FROM_DEVICE };
	struct fragbuf *buf = fragbuf_alloc(pd, &attr, GFP_KERNEL | __GFP_NOWARN);

	if (IS_ERR(buf)) {
		pr_err("no buffers for msize %zu on %s (%pe); try a smaller one\n", size,
		       dev_name(&pd->device->dev), buf);
		return PTR_ERR(buf);
	}
	fragbuf_free(buf);
	return 0;
}

static int create_chan(struct p9fb_conn *conn)
{
	struct fragbuf_chan_attr attr = {
		.name		= "9p",
		.depth		= conn->depth,
		/* An MR can hold only fragments of whole pages. */
		.frag_size	= PAGE_ALIGN((size_t)READ_ONCE(frag_size)),
		.max_sge	= max(READ_ONCE(max_sge), 1U),
		.flags		= FRAGBUF_CHAN_RECV_PER_REQUEST,
		.received	= p9fb_received,
		.failed		= chan_failed,
		.ctx		= conn,
	};
	struct fragbuf_chan *chan;
	struct ib_pd *pd;
	int err;

	pd = ib_alloc_pd(conn->id->device, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);
	conn->pd = pd;

	/* The core checks msize only after this, and the server can then only lower it. */
	limit_msize(conn->client, pd->device, &attr);
	attr.send_size = clamp_t(size_t, conn->client->msize, SZ_4K, P9FB_MAX_MSIZE);
	attr.recv_size = attr.send_size;
	if (!READ_ONCE(reserve))
		attr.flags |= FRAGBUF_CHAN_NO_RESERVE;
	err = try_buffer(pd, attr.recv_size, attr.frag_size);
	if (err)
		return err;

	chan = fragbuf_chan_create(pd, conn->id, &attr);
	if (IS_ERR(chan))
		return PTR_ERR(chan);
	conn->chan = chan;
	return 0;
}

static int establish(struct p9fb_conn *conn, struct sockaddr *server)
{
	struct rdma_conn_param param = { .retry_count = 7, .rnr_retry_count = 7 };
	int err;

	err = await_step(conn, rdma_resolve_addr(conn->id, NULL, server, RESOLVE_MS));
	if (err)
		return err;
	err = await_step(conn, rdma_resolve_route(conn->id, RESOLVE_MS));
	if (err)
		return err;
	err = create_chan(conn);
	if (err)
		return err;
	return await_step(conn, rdma_connect(conn->id, &param));
}

int p9fb_connect(struct p9_client *client, struct net *net, const char *address, u16 port)
{
	struct sockaddr_storage server = {};
	struct p9fb_conn *conn;
	char service[8];
	int err;

	snprintf(service, sizeof(service), "%u", port);
	if (!address || inet_pton_with_scope(net, AF_UNSPEC, address, service, &server)) {
		pr_err("the source of the mount must be an IP address\n");
		return -EINVAL;
	}

	conn = kzalloc(sizeof(*conn), GFP_KERNEL);
	if (!conn)
		return -ENOMEM;
	conn->client = client;
	conn->depth = clamp(READ_ONCE(depth), P9FB_MIN_DEPTH, MAX_DEPTH);
	/* This thread is a user until it has finished connecting. */
	refcount_set(&conn->users, 2);
	INIT_WORK(&conn->release_work, release_work);
	init_completion(&conn->released);
	sema_init(&conn->writers, conn->depth - P9FB_MIN_DEPTH);
	spin_lock_init(&conn->lock);
	INIT_LIST_HEAD(&conn->calls);
	init_waitqueue_head(&conn->wait);
	init_completion(&conn->event);

	conn->id = rdma_create_id(net, cm_event, conn, RDMA_PS_TCP, IB_QPT_RC);
	if (IS_ERR(conn->id)) {
		err = PTR_ERR(conn->id);
		kfree(conn);
		return err;
	}
	client->trans = conn;
	client->status = Connected;

	err = establish(conn, (struct sockaddr *)&server);
	p9fb_put(conn);
	if (err)
		p9fb_close(client);
	return err;
}

void p9fb_close(struct p9_client *client)
{
	struct p9fb_conn *conn = client->trans;

	p9fb_fail(conn, NULL);
	wait_for_completion(&conn->released);
	flush_work(&conn->release_work);
	if (!atomic_xchg(&conn->id_taken, 1))
		rdma_destroy_id(conn->id);
	kfree(conn);
	client->trans = NULL;
}
