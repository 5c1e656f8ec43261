/* SPDX-License-Identifier: GPL-2.0 */
/*
 * RPC-over-RDMA for the kernel's NFS client, on a fragbuf channel.
 *
 * Three parties share a connection:
 *
 * - The sender holds the transport's mutex. It never waits for the server.
 * - The channel's callbacks do not take the mutex, and deliver nothing once the
 *   connection has failed.
 * - Whoever destroys the connection holds the mutex.
 */
#ifndef RPCFB_RPCFB_H
#define RPCFB_RPCFB_H

#include <linux/kfifo.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/sunrpc/clnt.h>
#include <linux/sunrpc/xprt.h>
#include <fragbuf/fragbuf.h>

#include "header.h"

#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#define RPCFB_MAX_PAYLOAD	SZ_1M
/* The longest SEND in either direction, and what holds unless both sides agree on more. */
#define RPCFB_INLINE		SZ_4K
#define RPCFB_INLINE_MIN	SZ_1K

/* The most calls, and the most callbacks, that are under way at once. */
#define RPCFB_CREDITS		64
#define RPCFB_CALLBACKS		2
/* RPCs that the RPC layer may have at once. */
#define RPCFB_SLOTS		(2 * RPCFB_CREDITS)

/* Flat buffers that a transport keeps for the RPC layer to encode into. */
#define RPCFB_SPARES		2

/* Sending must not wait for memory: it may be what frees some. */
#define RPCFB_GFP		(GFP_NOWAIT | __GFP_NOWARN)

/**
 * struct rpcfb_call - one credit, from a call's SEND until its reply is delivered
 * @link: in one of the connection's two lists, whose lock covers @abandoned to @reply
 * @conn: its connection
 * @xid: the RPC
 * @abandoned: the RPC has ended without its reply
 * @done: the channel has ended @req, so the server cannot reach the RPC's memory
 * @reply: the buffer of a reply that has to wait for @done, or NULL
 * @hdr: the reply's header
 * @req: the channel's side
 * @source: what the server may read
 * @sink: what the server may write
 */
struct rpcfb_call {
	struct list_head link;
	struct rpcfb_conn *conn;
	__be32 xid;
	bool abandoned;
	bool done;
	struct fragbuf *reply;
	struct rpcfb_header hdr;
	struct fragbuf_req req;
	struct rpcfb_offer source;
	struct rpcfb_offer sink;
};

/**
 * struct rpcfb_conn - one connection, and all that lives on its device
 * @fx: its transport
 * @id: destroyed last, which makes a device's removal wait for the rest
 * @pd: its own, so that its rkeys are of no use on another connection
 * @chan: registers, sends and receives
 * @failed: set once; nothing is sent or delivered from then on
 * @event: a step of connecting has ended
 * @event_err: that step's result
 * @established: connecting is over
 * @send_inline: the longest message that the server takes
 * @recv_inline: the longest message that the server sends
 * @wants_pad: the server may be older than RFC 8166, and write XDR padding into a Write chunk
 * @aside: the XIDs of calls that found no memory, and wait outside the RPC layer's queue
 * @call_done: woken when the channel has ended a call's request
 * @lock: protects the fields from here on
 * @releases: counts the times that something came back which a sender may wait for
 * @credits: the server's latest grant
 * @active: the calls that have been sent
 * @nr_active: the length of @active
 * @nr_abandoned: how many of those are abandoned
 * @idle: the other calls. None is freed before the connection, or reused without the mutex.
 */
struct rpcfb_conn {
	struct rpcfb_xprt *fx;
	struct rdma_cm_id *id;
	struct ib_pd *pd;
	struct fragbuf_chan *chan;
	int failed;

	struct completion event;
	int event_err;
	bool established;
	u32 send_inline;
	u32 recv_inline;
	bool wants_pad;
	DECLARE_KFIFO(aside, __be32, RPCFB_SLOTS);
	wait_queue_head_t call_done;

	spinlock_t lock;	/* see above */
	u32 releases;
	u32 credits;
	struct list_head active;
	u32 nr_active;
	u32 nr_abandoned;
	struct list_head idle;
};

/* docs/nfs.md explains these. Each has one writer at a time, unless it is atomic. */
struct rpcfb_stats {
	struct rpcfb_chunk_stats {
		unsigned long chunks, segments;
	} read, write, reply;
	u64 offered, written, copied_out, copied_in;
	atomic_long_t allocated;
	unsigned long long_calls, callbacks, batched;
	unsigned long local_invalidations, remote_invalidations;
	unsigned long waits, set_aside, refused, bad_messages;
};

/**
 * struct rpcfb_xprt - a transport, which outlives its connections and their devices
 * @xprt: the RPC layer's side; it must come first
 * @mutex: protects @conn and @message
 * @conn: NULL while there is none
 * @unflushed: the channel of @conn, while it may hold back SENDs; otherwise NULL
 * @connect_work: makes a connection
 * @retry_work: sends the calls that the connection has set aside
 * @max_callback: the longest callback, or reply to one, on the latest connection
 * @nr_callbacks: callbacks that the NFS client has not finished with
 * @spares: see RPCFB_SPARES
 * @spares_taken: a bit for each
 * @port: the server's, as text
 * @hex_port: the same in hexadecimal
 * @hex_addr: and the server's address
 * @local_port: of the latest connection
 * @release_ciphertext: what RPCSEC_GSS frees an encrypted call with
 * @stats: over all of its connections
 * @counters: its file in debugfs
 * @message: the header and the inline part that are being sent
 */
struct rpcfb_xprt {
	struct rpc_xprt xprt;
	struct mutex mutex;	/* see above */
	struct rpcfb_conn *conn;
	struct fragbuf_chan *unflushed;
	struct delayed_work connect_work;
	struct delayed_work retry_work;
	u32 max_callback;
	atomic_t nr_callbacks;
	void *spares[RPCFB_SPARES];
	unsigned long spares_taken;
	char port[sizeof("65535")];
	char hex_port[sizeof("ffff")];
	char hex_addr[2 * sizeof(struct in6_addr) + 1];
	u16 local_port;
	void (*release_ciphertext)(struct rpc_rqst *req);
	struct rpcfb_stats stats;
	struct dentry *counters;
	__be32 message[RPCFB_INLINE / sizeof(__be32)];
};

extern struct kmem_cache *rpcfb_call_cache;

static inline struct rpcfb_xprt *rpcfb_xprt(struct rpc_xprt *xprt)
{
	return container_of(xprt, struct rpcfb_xprt, xprt);
}

/*
 * Write-back may be waiting for the transport, so its allocations must not enter a filesystem.
 * With a swap file on it, reclaim itself may be waiting, so they use the emergency reserves.
 */
static inline unsigned int rpcfb_memalloc_save(struct rpcfb_xprt *fx)
{
	unsigned int flags = current->flags;

	memalloc_nofs_save();
	if (atomic_read(&fx->xprt.swapper))
		memalloc_noreclaim_save();
	return flags;
}

static inline void rpcfb_memalloc_restore(unsigned int flags)
{
	current_restore_flags(flags, PF_MEMALLOC_NOFS | PF_MEMALLOC);
}

/* The bytes that @xdr has, or has room for. */
static inline u32 rpcfb_xdr_size(const struct xdr_buf *xdr)
{
	return xdr->head->iov_len + xdr->page_len + xdr->tail->iov_len;
}

/* Has the RPC layer close the connection, and make another when it needs one. */
static inline void rpcfb_conn_fail(struct rpcfb_conn *conn, const char *why)
{
	struct rpc_xprt *xprt = &conn->fx->xprt;

	if (xchg(&conn->failed, true))
		return;
	pr_notice_ratelimited("connection to %pISpc ends: %s\n", &xprt->addr, why);
	xprt_force_disconnect(xprt);
}

/* Returns the RPC that awaits the reply to @xid, or NULL. It cannot end until it is unpinned. */
static inline struct rpc_rqst *rpcfb_pin(struct rpc_xprt *xprt, __be32 xid)
{
	struct rpc_rqst *req;

	spin_lock(&xprt->queue_lock);
	req = xprt_lookup_rqst(xprt, xid);
	if (req)
		xprt_pin_rqst(req);
	spin_unlock(&xprt->queue_lock);
	return req;
}

/* conn.c: connecting and closing */
struct rpcfb_conn *rpcfb_conn_create(struct rpcfb_xprt *fx);
void rpcfb_conn_destroy(struct rpcfb_conn *conn);

/* send.c: calls, and replies to callbacks */
int rpcfb_send(struct rpcfb_conn *conn, struct rpc_rqst *req, bool more);
void rpcfb_retry(struct work_struct *work);

/* receive.c: replies, and calls that will not get theirs */
enum fragbuf_rq_action rpcfb_received(void *ctx, struct fragbuf *msg, const struct ib_wc *wc);
void rpcfb_call_done(struct fragbuf_req *req, int err);
void rpcfb_has_room(void *ctx);
void rpcfb_refuse(struct rpcfb_conn *conn, __be32 xid);
bool rpcfb_abandon(struct rpcfb_conn *conn, __be32 xid);

/* chunk.c: an RPC's memory, registered */
int rpcfb_limit_chunks(struct rpcfb_conn *conn, struct fragbuf_chan_attr *attr);
int rpcfb_offer_chunks(struct rpcfb_call *call, struct rpc_rqst *req);

/* callback.c: the backchannel of NFS 4.1 */
const char *rpcfb_callback(struct rpcfb_conn *conn, const struct rpcfb_header *hdr);
bool rpcfb_callback_is_stale(struct rpc_rqst *req);
int rpcfb_bc_setup(struct rpc_xprt *xprt, unsigned int nr);
void rpcfb_bc_destroy(struct rpc_xprt *xprt, unsigned int nr);
size_t rpcfb_bc_maxpayload(struct rpc_xprt *xprt);
unsigned int rpcfb_bc_num_slots(struct rpc_xprt *xprt);
void rpcfb_bc_free_rqst(struct rpc_rqst *req);

/* stats.c: the counters */
void rpcfb_print_stats(struct rpc_xprt *xprt, struct seq_file *seq);
void rpcfb_stats_add(struct rpcfb_xprt *fx);
void rpcfb_stats_remove(struct rpcfb_xprt *fx);
void rpcfb_stats_init(void);
void rpcfb_stats_exit(void);

#endif /* RPCFB_RPCFB_H */
