/* SPDX-License-Identifier: GPL-2.0 */
/*
 * RPC-over-RDMA for the kernel's NFS client, on fragbuf.
 *
 * Three actors share a connection:
 *
 * - The sender holds the transport's mutex. It never waits for the server.
 * - The receive handler and the send queue's callbacks do not take the mutex, and
 *   deliver nothing once the connection has failed.
 * - Whoever destroys the connection holds the mutex, and stops those first.
 *   It frees all that the other two have left, so neither cleans up after a failure.
 */
#ifndef RPCFB_RPCFB_H
#define RPCFB_RPCFB_H

#include <linux/kfifo.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/sunrpc/clnt.h>
#include <linux/sunrpc/xprt.h>
#include <rdma/rdma_cm.h>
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
#define RPCFB_RECVS		(RPCFB_CREDITS + RPCFB_CALLBACKS)
/* RPCs that the RPC layer may have at once. */
#define RPCFB_SLOTS		(2 * RPCFB_CREDITS)

#define RPCFB_SEND_WRS		128
#define RPCFB_MRS		128
/* Work requests in a row that have no completion. */
#define RPCFB_UNSIGNALED	15

/* Flat buffers that a transport keeps for the RPC layer to encode into. */
#define RPCFB_SPARES		2

/* Sending must not wait for memory: it may be what frees some. */
#define RPCFB_GFP		(GFP_NOWAIT | __GFP_NOWARN)

/* A call's two I/Os: what the server reads, and what it writes. */
enum { RPCFB_SOURCE, RPCFB_SINK };

/**
 * struct rpcfb_call - one credit, from a call's SEND until its reply is delivered
 * @conn: its connection
 * @index: its place in there
 * @xid: the RPC
 * @abandoned: the RPC has ended without its reply
 * @keys: how many it has; 0 once the RPC's memory is out of the server's reach
 * @req: the send queue's side, if it has keys
 * @sink: what the server may write
 * @reply: the buffer that the reply came in; NULL until then
 * @hdr: its header
 */
struct rpcfb_call {
	struct rpcfb_conn *conn;
	u32 index;
	__be32 xid;
	bool abandoned;
	u32 keys;
	struct fragbuf_req req;
	struct rpcfb_offer sink;
	struct fragbuf *reply;
	struct rpcfb_header hdr;
};

/**
 * struct rpcfb_conn - one connection, and all that lives on its device
 * @fx: its transport
 * @id: destroyed last, which makes a device's removal wait for the rest
 * @pd: its own, so that its keys are of no use on another connection
 * @cq: for both queues
 * @sq: does all the posting to the send queue
 * @send_pool: buffers for inline messages to the server
 * @recv_pool: and from it
 * @mrs: for chunks
 * @failed: set once; nothing is sent or delivered from then on
 * @event: a step of connecting has ended
 * @event_err: how
 * @established: connecting is over
 * @send_inline: the longest message that the server takes
 * @recv_inline: the longest that it sends
 * @wants_pad: it may be from before RFC 8166, and write XDR padding into a Write chunk
 * @source: what the server may read, for the message that is being sent
 * @header: and that message's header
 * @aside: the XIDs of calls that found no memory, and wait outside the RPC layer's queue
 * @keys_ended: woken when an abandoned call's have
 * @received: for RECVs
 * @recvs_owed: RECVs to post before the server has one for each message that it may send
 * @recv_head: where in @recvs the sender puts the next buffer
 * @recv_tail: where the handler finds the next
 * @recvs: the buffers of posted RECVs, in order
 * @spare: the latest reply's buffer, for the next RECV; from the pool it would be cleared
 * @lock: for the fields from here on
 * @releases: counts the times that something came back which a sender may wait for
 * @credits: the server's latest grant
 * @nr_active: calls that were sent
 * @nr_abandoned: how many of those are abandoned
 * @active: a bit for each of them
 * @calls: one for each credit, made when it is first needed
 */
struct rpcfb_conn {
	struct rpcfb_xprt *fx;
	struct rdma_cm_id *id;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct fragbuf_sq *sq;
	struct fragbuf_pool *send_pool;
	struct fragbuf_pool *recv_pool;
	struct fragbuf_mr_pool *mrs;
	int failed;

	struct completion event;
	int event_err;
	bool established;
	u32 send_inline;
	u32 recv_inline;
	bool wants_pad;
	struct rpcfb_offer source;
	__be32 header[RPCFB_HEADER_MAX / 4];
	DECLARE_KFIFO(aside, __be32, RPCFB_SLOTS);
	wait_queue_head_t keys_ended;

	struct ib_cqe received;
	atomic_t recvs_owed;
	u32 recv_head;
	u32 recv_tail;
	struct fragbuf *recvs[RPCFB_RECVS];
	struct fragbuf *spare;

	spinlock_t lock;	/* see above */
	u32 releases;
	u32 credits;
	u32 nr_active;
	u32 nr_abandoned;
	DECLARE_BITMAP(active, RPCFB_CREDITS);
	struct rpcfb_call *calls[RPCFB_CREDITS];
};

/* docs/nfs.md explains these. Each has one writer at a time, unless it is atomic. */
struct rpcfb_stats {
	struct rpcfb_chunk_stats {
		unsigned long chunks, keys;
	} read, write, reply;
	u64 offered, written, copied_out, copied_in;
	atomic_long_t allocated;
	unsigned long long_calls, callbacks;
	unsigned long local_invalidations, remote_invalidations;
	unsigned long waits, set_aside, refused, bad_messages;
};

/**
 * struct rpcfb_xprt - a transport, which outlives its connections and their devices
 * @xprt: the RPC layer's side; it must come first
 * @mutex: for @conn
 * @conn: NULL while there is none
 * @connect_work: makes one
 * @retry_work: sends the calls that it has set aside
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
 */
struct rpcfb_xprt {
	struct rpc_xprt xprt;
	struct mutex mutex;	/* see above */
	struct rpcfb_conn *conn;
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
};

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

/* The RPC that awaits the reply to @xid, or NULL. It stays as it is until it is unpinned. */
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
int rpcfb_send(struct rpcfb_conn *conn, struct rpc_rqst *req);
void rpcfb_retry(struct work_struct *work);

/* receive.c: replies, and calls that will not get theirs */
int rpcfb_post_recvs(struct rpcfb_conn *conn, int extra);
void rpcfb_received(struct ib_cq *cq, struct ib_wc *wc);
void rpcfb_has_room(void *ctx);
void rpcfb_keys_ended(struct fragbuf_req *req, int err);
void rpcfb_refuse(struct rpcfb_conn *conn, __be32 xid);
bool rpcfb_abandon(struct rpcfb_conn *conn, __be32 xid);

/* chunk.c: an RPC's memory, registered */
struct rpcfb_call *rpcfb_call_alloc(struct rpcfb_conn *conn, u32 index, gfp_t gfp);
int rpcfb_chunks_create(struct rpcfb_conn *conn);
void rpcfb_chunks_destroy(struct rpcfb_conn *conn);
int rpcfb_register(struct rpcfb_call *call, int which, const struct xdr_buf *xdr, bool whole,
		   struct rpcfb_offer *offer);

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
