// SPDX-License-Identifier: GPL-2.0
/* The RPC layer's side: the transport class that "proto=rdma" selects, and its operations. */
#include <linux/debugfs.h>
#include <linux/sched/mm.h>
#include <linux/sunrpc/addr.h>

#include "compat/compat.h"

/* The RPCs whose slots never need allocating, and the most that the RPC layer may have. */
#define MIN_SLOTS	4
#define MAX_SLOTS	(2 * RPCFB_CREDITS)
/* Holds a READ, WRITE or COMMIT of any version, with its reply. */
#define SPARE_SIZE	SZ_8K

#define IDLE_TIMEOUT	(300 * HZ)
/* The pause before connecting doubles between these, until a call is answered. */
#define MIN_BACKOFF	(HZ / 2)
#define MAX_BACKOFF	(15 * HZ)
/* Attempts without a pause. The limit is for a server that calls every request stale. */
#define STALE_TRIES	64

static struct xprt_class rpcfb_class;
static struct dentry *debugfs_dir;

/*
 * Write-back may be waiting for the transport, so its allocations must not enter a filesystem.
 * With a swap file on it, reclaim itself may be waiting, so they use the emergency reserves.
 */
static unsigned int enter_memalloc_scope(struct rpcfb_xprt *fx)
{
	unsigned int flags = current->flags;

	memalloc_nofs_save();
	if (atomic_read(&fx->xprt.swapper))
		memalloc_noreclaim_save();
	return flags;
}

static void leave_memalloc_scope(unsigned int flags)
{
	current_restore_flags(flags, PF_MEMALLOC_NOFS | PF_MEMALLOC);
}

/*
 * After a reboot or the loss of a device, our QPs get numbers that the server still knows from old
 * connections. It rejects each of those once, as stale, so waiting would gain nothing.
 */
static struct rpcfb_conn *connect_past_stale(struct rpcfb_xprt *fx)
{
	struct rpcfb_conn *conn;
	int i;

	for (i = 0; i < STALE_TRIES; i++) {
		conn = rpcfb_conn_create(fx);
		if (conn != ERR_PTR(-ESTALE))
			return conn;
	}
	return ERR_PTR(-ENOTCONN);
}

static void connect_work(struct work_struct *work)
{
	struct rpcfb_xprt *fx = container_of(work, struct rpcfb_xprt, connect_work.work);
	unsigned int flags = enter_memalloc_scope(fx);
	struct rpcfb_conn *conn = connect_past_stale(fx);
	struct rpc_xprt *xprt = &fx->xprt;
	int status = PTR_ERR_OR_ZERO(conn);

	leave_memalloc_scope(flags);
	if (!status) {
		mutex_lock(&fx->mutex);
		fx->conn = conn;
		WRITE_ONCE(fx->max_callback,
			   min(conn->send_inline, conn->recv_inline) - RPCFB_HEADER_MIN);
		fx->local_port = rpc_get_port((struct sockaddr *)&conn->id->route.addr.src_addr);
		mutex_unlock(&fx->mutex);
		xprt->connect_cookie++;
		xprt->stat.connect_count++;
		xprt->stat.connect_time += jiffies - xprt->stat.connect_start;
		xprt_set_connected(xprt);
		status = -EAGAIN;
	} else if (status == -ENOMEM) {
		status = -ENOBUFS;
	} else if (status != -ECONNREFUSED && status != -ETIMEDOUT && status != -ENOTCONN) {
		/* An error that the RPC layer does not know would end a hard mount's writes. */
		status = -EHOSTUNREACH;
	}
	xprt_clear_connecting(xprt);
	xprt_wake_pending_tasks(xprt, status);
	xprt_unlock_connect(xprt, fx);
}

/* The work keeps the RPC layer's send lock, which also holds off closing and destroying. */
static void rpcfb_connect(struct rpc_xprt *xprt, struct rpc_task *task)
{
	struct rpcfb_xprt *fx = rpcfb_xprt(xprt);
	unsigned long delay = xprt_reconnect_delay(xprt);

	WARN_ON_ONCE(!xprt_lock_connect(xprt, task, fx));
	xprt_reconnect_backoff(xprt, MIN_BACKOFF);
	queue_delayed_work(system_long_wq, &fx->connect_work, delay);
}

/* Needs the mutex. */
static void drop_conn(struct rpcfb_xprt *fx)
{
	unsigned int flags = enter_memalloc_scope(fx);
	struct rpcfb_conn *conn = fx->conn;

	/* rpcfb_release_xprt() uses the connection under this lock, and without the mutex. */
	spin_lock(&fx->xprt.transport_lock);
	fx->conn = NULL;
	spin_unlock(&fx->xprt.transport_lock);

	if (conn)
		rpcfb_conn_destroy(conn);
	leave_memalloc_scope(flags);
}

static void rpcfb_close(struct rpc_xprt *xprt)
{
	struct rpcfb_xprt *fx = rpcfb_xprt(xprt);

	mutex_lock(&fx->mutex);
	drop_conn(fx);
	mutex_unlock(&fx->mutex);
	xprt->connect_cookie++;
	xprt_disconnect_done(xprt);
}

/* A reply is overdue. A server that has crashed sends no word, and only a new call finds out. */
static void rpcfb_timer(struct rpc_xprt *xprt, struct rpc_task *task)
{
	struct rpcfb_xprt *fx = rpcfb_xprt(xprt);

	mutex_lock(&fx->mutex);
	if (fx->conn)
		rpcfb_conn_fail(fx->conn, "a reply is overdue");
	mutex_unlock(&fx->mutex);
}

/* Ends the rkeys of a call that has no reply. It keeps its credit until that comes. */
static void cancel_call(struct rpcfb_conn *conn, struct rpcfb_call *call)
{
	if (!fragbuf_chan_cancel(conn->chan, &call->req))
		atomic_long_add(call->sink.nr + call->source.nr,
				&conn->fx->stats.local_invalidations);
	if (wait_on_bit_timeout(&call->busy, 0, TASK_UNINTERRUPTIBLE, FRAGBUF_CANCEL_TIMEOUT))
		rpcfb_conn_fail(conn, "the rkeys of an abandoned call have not ended");
	/* Pairs with the xchg() in rpcfb_conn_fail(), which a stuck MR has caused by now. */
	smp_rmb();
}

/* Afterwards the server cannot reach @req's memory, even if it has not replied. */
static void take_back(struct rpc_rqst *req)
{
	struct rpcfb_xprt *fx = rpcfb_xprt(req->rq_xprt);

	if (req->rq_reply_bytes_recvd || !req->rq_buffer)
		return;
	mutex_lock(&fx->mutex);
	if (fx->conn) {
		cancel_call(fx->conn, rpcfb_call(req));
		if (READ_ONCE(fx->conn->failed))
			drop_conn(fx);
	}
	mutex_unlock(&fx->mutex);
}

/* RPCSEC_GSS frees an encrypted call's pages to encode it again, which nothing else tells us. */
static void release_ciphertext(struct rpc_rqst *req)
{
	take_back(req);
	rpcfb_xprt(req->rq_xprt)->release_ciphertext(req);
}

/* The RPC layer can stop sending before its queue is empty, and then always comes here. */
static void rpcfb_release_xprt(struct rpc_xprt *xprt, struct rpc_task *task)
{
	struct rpcfb_xprt *fx = rpcfb_xprt(xprt);

	if (xprt->snd_task == task && fx->conn)
		fragbuf_chan_flush(fx->conn->chan);
	xprt_release_xprt(xprt, task);
}

static int rpcfb_send_request(struct rpc_rqst *req)
{
	struct rpcfb_xprt *fx = rpcfb_xprt(req->rq_xprt);
	int err = -ENOTCONN;

	if (bc_prealloc(req) && rpcfb_callback_is_stale(req))
		return 0;

	if (req->rq_release_snd_buf && req->rq_release_snd_buf != release_ciphertext) {
		fx->release_ciphertext = req->rq_release_snd_buf;
		req->rq_release_snd_buf = release_ciphertext;
	}

	mutex_lock(&fx->mutex);
	if (fx->conn) {
		/* The first call may still hold its credit, and the server its keys. */
		if (RPC_WAS_SENT(req->rq_task) && req->rq_connect_cookie == fx->xprt.connect_cookie)
			rpcfb_conn_fail(fx->conn, "a call has to be sent again");
		if (!READ_ONCE(fx->conn->failed))
			err = rpcfb_send(fx->conn, req);
	}
	mutex_unlock(&fx->mutex);
	return err;
}

/*
 * These buffers are needed before there is a connection, and outlast a change of device, so
 * they are not fragbuf's. The spares keep write-back going when nothing can be allocated.
 */
static int rpcfb_buf_alloc(struct rpc_task *task)
{
	struct rpc_rqst *req = task->tk_rqstp;
	struct rpcfb_xprt *fx = rpcfb_xprt(req->rq_xprt);
	size_t size = RPCFB_CALL_SIZE + req->rq_callsize + req->rq_rcvsize;
	struct rpcfb_call *call = NULL;
	int i;

	for (i = 0; i < RPCFB_SPARES && size <= SPARE_SIZE && !call; i++)
		if (!test_and_set_bit_lock(i, &fx->spares_taken))
			call = fx->spares[i];
	if (!call) {
		call = kmalloc(size, GFP_NOFS | __GFP_NORETRY | __GFP_NOWARN);
		if (!call)
			return -ENOMEM;
		atomic_long_add(size, &fx->stats.allocated);
	}

	call->req = (struct fragbuf_req){ .done = rpcfb_call_done };
	call->busy = 0;
	req->rq_buffer = (void *)call + RPCFB_CALL_SIZE;
	req->rq_rbuffer = req->rq_buffer + req->rq_callsize;
	return 0;
}

/* The last that the transport sees of an RPC before its pages go back to their owner. */
static void rpcfb_buf_free(struct rpc_task *task)
{
	struct rpc_rqst *req = task->tk_rqstp;
	struct rpcfb_xprt *fx = rpcfb_xprt(req->rq_xprt);
	struct rpcfb_call *call = rpcfb_call(req);
	int i;

	take_back(req);
	req->rq_buffer = NULL;
	for (i = 0; i < RPCFB_SPARES; i++) {
		if (call == fx->spares[i]) {
			clear_bit_unlock(i, &fx->spares_taken);
			return;
		}
	}
	kfree(call);
}

static void rpcfb_set_port(struct rpc_xprt *xprt, unsigned short port)
{
	struct rpcfb_xprt *fx = rpcfb_xprt(xprt);

	rpc_set_port((struct sockaddr *)&xprt->addr, port);
	snprintf(fx->port, sizeof(fx->port), "%hu", port);
	snprintf(fx->hex_port, sizeof(fx->hex_port), "%4hx", port);
}

/* While the count is above 0, the RPC layer sends with PF_MEMALLOC, and connecting uses it too. */
static int rpcfb_enable_swap(struct rpc_xprt *xprt)
{
	atomic_inc(&xprt->swapper);
	return 0;
}

/* This is also called for a transport that joined the mount after swapon. */
static void rpcfb_disable_swap(struct rpc_xprt *xprt)
{
	atomic_dec_if_positive(&xprt->swapper);
}

static void free_xprt(struct rpcfb_xprt *fx)
{
	int i;

	for (i = 0; i < RPCFB_SPARES; i++)
		kfree(fx->spares[i]);
	kfree(fx->xprt.address_strings[RPC_DISPLAY_ADDR]);
	xprt_free(&fx->xprt);
}

static void rpcfb_destroy(struct rpc_xprt *xprt)
{
	struct rpcfb_xprt *fx = rpcfb_xprt(xprt);

	debugfs_remove(fx->counters);
	cancel_delayed_work_sync(&fx->connect_work);
	rpcfb_close(xprt);
	free_xprt(fx);
	module_put(THIS_MODULE);
}

static const struct rpc_xprt_ops rpcfb_ops = {
	.reserve_xprt		= xprt_reserve_xprt,
	.release_xprt		= rpcfb_release_xprt,
	.alloc_slot		= xprt_alloc_slot,
	.free_slot		= xprt_free_slot,
	.wait_for_reply_request	= rpcfb_wait_for_reply,
	.rpcbind		= rpcb_getport_async,
	.inject_disconnect	= xprt_force_disconnect,
	.set_port		= rpcfb_set_port,
	.connect		= rpcfb_connect,
	.buf_alloc		= rpcfb_buf_alloc,
	.buf_free		= rpcfb_buf_free,
	.send_request		= rpcfb_send_request,
	.timer			= rpcfb_timer,
	.close			= rpcfb_close,
	.destroy		= rpcfb_destroy,
	.print_stats		= rpcfb_print_stats,
	.enable_swap		= rpcfb_enable_swap,
	.disable_swap		= rpcfb_disable_swap,
	.bc_setup		= rpcfb_bc_setup,
	.bc_destroy		= rpcfb_bc_destroy,
	.bc_maxpayload		= rpcfb_bc_maxpayload,
	.bc_num_slots		= rpcfb_bc_num_slots,
	.bc_free_rqst		= rpcfb_bc_free_rqst,
};

static int set_address(struct rpcfb_xprt *fx, const struct xprt_create *args)
{
	const char **strings = fx->xprt.address_strings;
	unsigned short port = rpc_get_port(args->dstaddr);
	char text[RPCBIND_MAXUADDRLEN];

	if (args->addrlen > sizeof(fx->xprt.addr) || !rpc_ntop(args->dstaddr, text, sizeof(text)))
		return -EAFNOSUPPORT;
	memcpy(&fx->xprt.addr, args->dstaddr, args->addrlen);
	fx->xprt.addrlen = args->addrlen;
	rpcfb_set_port(&fx->xprt, port);
	if (port)
		xprt_set_bound(&fx->xprt);

	if (args->dstaddr->sa_family == AF_INET6)
		sprintf(fx->hex_addr, "%16phN", &((struct sockaddr_in6 *)args->dstaddr)->sin6_addr);
	else
		sprintf(fx->hex_addr, "%4phN", &((struct sockaddr_in *)args->dstaddr)->sin_addr);
	strings[RPC_DISPLAY_HEX_ADDR] = fx->hex_addr;
	strings[RPC_DISPLAY_HEX_PORT] = fx->hex_port;
	strings[RPC_DISPLAY_PORT] = fx->port;
	strings[RPC_DISPLAY_PROTO] = "rdma";
	strings[RPC_DISPLAY_NETID] = args->dstaddr->sa_family == AF_INET6 ? "rdma6" : "rdma";
	/* The address is allocated, because a write to sysfs frees and replaces it. */
	strings[RPC_DISPLAY_ADDR] = kstrdup(text, GFP_KERNEL);
	if (!strings[RPC_DISPLAY_ADDR])
		return -ENOMEM;
	return 0;
}

static struct rpc_xprt *rpcfb_setup(struct xprt_create *args)
{
	static const struct rpc_timeout timeout = { .to_initval = 60 * HZ, .to_maxval = 60 * HZ };
	struct rpc_xprt *xprt;
	struct rpcfb_xprt *fx;
	int err, i;

	xprt = xprt_alloc(args->net, sizeof(*fx), MIN_SLOTS, MAX_SLOTS);
	if (!xprt)
		return ERR_PTR(-ENOMEM);
	fx = rpcfb_xprt(xprt);
	mutex_init(&fx->mutex);
	INIT_DELAYED_WORK(&fx->connect_work, connect_work);
	fx->max_callback = RPCFB_INLINE_MIN - RPCFB_HEADER_MIN;

	rpcfb_set_class(xprt, &rpcfb_class);
	xprt->ops = &rpcfb_ops;
	/* The protocol is only for rpcbind, which is asked over TCP. */
	xprt->prot = IPPROTO_TCP;
	xprt->max_payload = RPCFB_MAX_PAYLOAD;
	xprt->timeout = &timeout;
	xprt->bind_timeout = timeout.to_initval;
	xprt->idle_timeout = IDLE_TIMEOUT;
	xprt->max_reconnect_timeout = MAX_BACKOFF;

	err = set_address(fx, args);
	for (i = 0; i < RPCFB_SPARES && !err; i++) {
		fx->spares[i] = kmalloc(SPARE_SIZE, GFP_KERNEL);
		if (!fx->spares[i])
			err = -ENOMEM;
	}
	if (err) {
		free_xprt(fx);
		return ERR_PTR(err);
	}
	fx->counters = rpcfb_create_counters(fx, debugfs_dir);
	__module_get(THIS_MODULE);
	return xprt;
}

static struct xprt_class rpcfb_class = {
	.list	= LIST_HEAD_INIT(rpcfb_class.list),
	.name	= "rdma (fragbuf)",
	.owner	= THIS_MODULE,
	/* NFS would turn any other number into TCP. */
	.ident	= XPRT_TRANSPORT_RDMA,
	.setup	= rpcfb_setup,
	.netid	= { "rdma", "rdma6", "" },
};

static int __init rpcfb_init(void)
{
	debugfs_dir = debugfs_create_dir(KBUILD_MODNAME, NULL);
	if (!xprt_register_transport(&rpcfb_class))
		return 0;
	debugfs_remove(debugfs_dir);
	pr_err("another module serves proto=rdma; unmount what uses it, then \"rmmod rpcrdma\"\n");
	return -EBUSY;
}
module_init(rpcfb_init);

static void __exit rpcfb_exit(void)
{
	xprt_unregister_transport(&rpcfb_class);
	debugfs_remove(debugfs_dir);
}
module_exit(rpcfb_exit);

/* The module has no alias, so that no mount loads it unasked. */
MODULE_DESCRIPTION("RPC-over-RDMA for the NFS client, on fragbuf");
MODULE_LICENSE("GPL");
