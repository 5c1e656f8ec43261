/* SPDX-License-Identifier: GPL-2.0 */
/* 9P over RDMA, on fragbuf. On the wire it is the kernel's trans=rdma. */
#ifndef P9FB_P9FB_H
#define P9FB_P9FB_H

#include <linux/module.h>
#include <net/9p/9p.h>
#include <net/9p/client.h>
#include <net/9p/transport.h>
#include <rdma/rdma_cm.h>
#include <fragbuf/fragbuf.h>

/* Holds any request but those with a long name or a payload. */
#define P9FB_SMALL	2048

/*
 * How many operations may use the send queue at once. One is done there after a
 * round trip, however long the server works on the request, so a few are enough.
 */
#define P9FB_MAX_SENDS	7

/* How every message starts. */
struct p9fb_header {
	__le32 size;
	u8 type;
	__le16 tag;
} __packed;

struct p9fb_tflush {
	struct p9fb_header header;
	__le16 old_tag;
} __packed;

/**
 * struct p9fb_conn - a mount's connection
 * @client: the 9P core's side
 * @id: the connection manager's side
 * @pd: its own; the buffer pools serve every PD of the device
 * @cq: for both queues
 * @sq: does all the posting but that of RECVs
 * @max_recvs: the most requests under way, each of which has a RECV
 * @send_sge: the send queue's limit
 * @recv_sge: the receive queue's
 * @frag_size: of the pools' buffers; 0 for automatic
 * @max_mr_len: the longest registration; 0 if none can be used
 * @small: buffers for short requests
 * @tx: for long ones; like the three below, made once msize is agreed
 * @rx: for replies
 * @tx_mrs: NULL if no request can or need be registered
 * @rx_mrs: NULL if no reply's buffer can outnumber @recv_sge
 * @lock: for the fields from here to @calls
 * @failed: no request is taken any more
 * @users: threads that are using the QP or holding a buffer
 * @recvs: RECVs under way
 * @long_requests: requests that hold a buffer of @tx, or their caller's pages
 * @calls: requests that await a reply
 * @wait: for a change of @failed or of one of the three counts
 * @flush_work: uses up the RECVs of requests that the server has dropped
 * @event: a step of connecting has ended
 * @event_err: that step's result
 * @established: connecting is over
 * @id_taken: the unmount or a device removal has taken @id, to destroy it
 * @teardown_mutex: makes one teardown wait for another
 * @teardown_work: frees a failed connection's resources before the unmount
 */
struct p9fb_conn {
	struct p9_client *client;
	struct rdma_cm_id *id;
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct fragbuf_sq *sq;
	u32 max_recvs;
	u32 send_sge;
	u32 recv_sge;
	size_t frag_size;
	size_t max_mr_len;
	struct fragbuf_pool *small, *tx, *rx;
	struct fragbuf_mr_pool *tx_mrs, *rx_mrs;

	spinlock_t lock;	/* taken in completion handlers too */
	bool failed;
	u32 users;
	u32 recvs;
	u32 long_requests;
	struct list_head calls;
	wait_queue_head_t wait;
	struct work_struct flush_work;

	struct completion event;
	int event_err;
	bool established;
	atomic_t id_taken;
	struct mutex teardown_mutex;	/* protects pd */
	struct work_struct teardown_work;
};

/**
 * struct p9fb_call - a request that awaits its reply
 * @link: in the connection's list, whose lock covers the other fields
 * @req: with the reference that the core gives a transport
 * @zero_copy: it came through zc_request
 * @reply: where zc_request wants the reply; NULL once it has given up
 * @flush: the Tflush that has been sent for it, while that awaits its own reply
 * @flushed: the server has dropped the request
 * @recv_unused: and nothing has been sent yet to use up its RECV
 */
struct p9fb_call {
	struct list_head link;
	struct p9_req_t *req;
	bool zero_copy;
	struct fragbuf **reply;
	struct p9fb_call *flush;
	bool flushed;
	bool recv_unused;
};

struct p9fb_op;

/* Each file calls only those that come before it here. */

/* state.c */
int p9fb_acquire(struct p9fb_conn *conn, u32 *count, u32 max);
void p9fb_release(struct p9fb_conn *conn, u32 *count);
void p9fb_fail(struct p9fb_conn *conn, const char *why);

/* From a successful enter to the leave, the connection's resources stay. */
static inline int p9fb_enter(struct p9fb_conn *conn)
{
	return p9fb_acquire(conn, &conn->users, U32_MAX);
}

static inline void p9fb_leave(struct p9fb_conn *conn)
{
	p9fb_release(conn, &conn->users);
}

/* calls.c */
void p9fb_add_call(struct p9fb_conn *conn, struct p9_req_t *req, struct fragbuf **reply);
bool p9fb_stop_waiting(struct p9fb_conn *conn, struct p9_req_t *req);
int p9fb_next_flushed_tag(struct p9fb_conn *conn);
int p9fb_copy_reply(struct p9fb_conn *conn, struct p9_req_t *req, struct fragbuf *buf, size_t len);
void p9fb_reply(struct p9fb_conn *conn, struct fragbuf *buf);

/* buffers.c */
int p9fb_buffers_init(struct p9fb_conn *conn);
int p9fb_use_msize(struct p9fb_conn *conn);
struct fragbuf *p9fb_get_buffer(struct p9fb_conn *conn, struct fragbuf_pool *pool);
void p9fb_buffers_exit(struct p9fb_conn *conn);

/* wire.c */
struct p9fb_op *p9fb_new_op(struct p9fb_conn *conn, u32 *count);
int p9fb_prep_payload(struct p9fb_op *op, struct fragbuf *payload, struct completion *ended);
int p9fb_prep_send(struct p9fb_op *op, struct fragbuf *buf);
int p9fb_post_recv(struct p9fb_op *send, u32 max_recvs);
void p9fb_post_send(struct p9fb_op *op);
void p9fb_end_op(struct p9fb_op *op);
void p9fb_wait_for_device(struct p9fb_conn *conn, struct completion *done);

/* request.c */
int p9fb_request(struct p9_client *client, struct p9_req_t *req);
int p9fb_zc_request(struct p9_client *client, struct p9_req_t *req, struct iov_iter *to,
		    struct iov_iter *from, int in_len, int out_len, int in_header_len);
void p9fb_use_up_recvs(struct work_struct *work);

/* conn.c */
int p9fb_connect(struct p9_client *client, struct net *net, const char *address, u16 port);
void p9fb_close(struct p9_client *client);

#endif /* P9FB_P9FB_H */
