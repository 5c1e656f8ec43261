/* SPDX-License-Identifier: GPL-2.0 */
/*
 * RPC-over-RDMA for the kernel's NFS client, on a fragbuf channel.
 *
 * Three parties share a connection:
 *
 * - The sender holds the transport's mutex. It never waits for the server.
 * - The channel's callbacks do not take the mutex.
 * - Whoever destroys the connection holds the mutex.
 */
#ifndef RPCFB_RPCFB_H
#define RPCFB_RPCFB_H

#include <linux/module.h>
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

/* Calls that a transport keeps, each with a flat buffer for the RPC layer to encode into. */
#define RPCFB_SPARES		2

/* Sending must not wait for memory: it may be what frees some. */
#define RPCFB_GFP		(GFP_NOWAIT | __GFP_NOWARN)

/**
 * struct rpcfb_call - the transport's side of an RPC, which lies in front of its rq_buffer
 * @req: the channel's side
 * @conn: the connection that it was last sent on
 * @busy: bit 0 is set from its SEND until the channel has ended its rkeys
 * @set_aside: it lacked memory, and has not been sent, though the RPC layer thinks so
 * @reply: the buffer of its reply, or NULL
 * @hdr: that reply's header
 * @source: what the server may read
 * @sink: what the server may write
 */
struct rpcfb_call {
	struct fragbuf_req req;
	struct rpcfb_conn *conn;
	unsigned long busy;
	bool set_aside;
	struct fragbuf *reply;
	struct rpcfb_header hdr;
	struct rpcfb_offer source;
	struct rpcfb_offer sink;
};

/* The CPU writes to a call while the device writes behind it, so they share no cache line. */
#define RPCFB_CALL_SIZE		ALIGN(sizeof(struct rpcfb_call), dma_get_cache_alignment())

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
 * @lock: protects the fields from here on
 * @credits: the server's latest grant
 * @nr_busy: how many calls are busy
 * @nr_xids: the length of @xids
 * @xids: the calls that hold a credit until their reply comes, even if their RPC has ended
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

	spinlock_t lock;	/* see above */
	u32 credits;
	u32 nr_busy;
	u32 nr_xids;
	__be32 xids[RPCFB_CREDITS];
};

/* docs/nfs.md explains these. Each has one writer at a time, unless it is atomic. */
struct rpcfb_stats {
	struct rpcfb_chunk_stats {
		unsigned long chunks, segments;
	} read, write, reply;
	u64 offered, written, copied_out, copied_in;
	atomic_long_t allocated, local_invalidations;
	unsigned long remote_invalidations, long_calls, callbacks, batched;
	unsigned long waits, set_aside, refused, bad_messages;
};

/**
 * struct rpcfb_xprt - a transport, which outlives its connections and their devices
 * @xprt: the RPC layer's side; it must come first
 * @mutex: protects @conn and @message
 * @conn: NULL while there is none. Clearing it also takes the RPC layer's transport_lock.
 * @connect_work: makes a connection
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
	struct delayed_work connect_work;
	u32 max_callback;
	atomic_t nr_callbacks;
	struct rpcfb_call *spares[RPCFB_SPARES];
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

static inline struct rpcfb_xprt *rpcfb_xprt(struct rpc_xprt *xprt)
{
	return container_of(xprt, struct rpcfb_xprt, xprt);
}

static inline struct rpcfb_call *rpcfb_call(const struct rpc_rqst *req)
{
	return req->rq_buffer - RPCFB_CALL_SIZE;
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

/* conn.c: connecting and closing */
struct rpcfb_conn *rpcfb_conn_create(struct rpcfb_xprt *fx);
void rpcfb_conn_destroy(struct rpcfb_conn *conn);

/* send.c: calls, and replies to callbacks */
int rpcfb_send(struct rpcfb_conn *conn, struct rpc_rqst *req);
void rpcfb_wait_for_reply(struct rpc_task *task);

/* receive.c: replies */
enum fragbuf_rq_action rpcfb_received(void *ctx, struct fragbuf *msg, const struct ib_wc *wc);
void rpcfb_call_done(struct fragbuf_req *req, int err);
void rpcfb_deliver(struct rpcfb_conn *conn, const struct rpcfb_header *hdr);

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
struct dentry *rpcfb_create_counters(struct rpcfb_xprt *fx, struct dentry *directory);

#endif /* RPCFB_RPCFB_H */
