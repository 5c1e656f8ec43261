/* SPDX-License-Identifier: GPL-2.0 */
/* 9P over RDMA, on a fragbuf channel. On the wire it is the kernel's trans=rdma. */
#ifndef P9FB_P9FB_H
#define P9FB_P9FB_H

#include <linux/module.h>
#include <linux/semaphore.h>
#include <net/9p/9p.h>
#include <net/9p/client.h>
#include <net/9p/transport.h>
#include <fragbuf/fragbuf.h>

#define P9FB_MAX_MSIZE	SZ_1M
/* A request and its Tflush each need a place. */
#define P9FB_MIN_DEPTH	2U

/* Every message starts with this. */
struct p9fb_header {
	__le32 size;
	u8 type;
	__le16 tag;
} __packed;

/**
 * struct p9fb_conn - a mount's connection
 * @client: the 9P core's side
 * @id: the connection manager's side
 * @pd: the channel's protection domain
 * @chan: sends the requests and receives the replies
 * @depth: the most calls that the server may have to answer
 * @failed: set once; no request is taken from then on
 * @users: one for each thread that uses @chan, and one until the connection fails
 * @release_work: frees @chan and @pd after the last user, even if the mount stays
 * @released: @release_work has done that
 * @writers: limits the requests whose payload is user memory
 * @lock: protects @calls and @nr_calls
 * @calls: the requests that the server has yet to answer
 * @nr_calls: the length of @calls
 * @wait: woken when @nr_calls falls, or the connection fails
 * @event: a step of connecting has ended
 * @event_err: that step's result
 * @established: connecting is over
 * @id_taken: the unmount or a device's removal has taken @id, to destroy it
 */
struct p9fb_conn {
	struct p9_client *client;
	struct rdma_cm_id *id;
	struct ib_pd *pd;
	struct fragbuf_chan *chan;
	u32 depth;

	int failed;
	refcount_t users;
	struct work_struct release_work;
	struct completion released;

	struct semaphore writers;
	spinlock_t lock;	/* see above */
	struct list_head calls;
	u32 nr_calls;
	wait_queue_head_t wait;

	struct completion event;
	int event_err;
	bool established;
	atomic_t id_taken;
};

/**
 * struct p9fb_waiter - the thread that sends a request and waits for its reply
 * @chan_req: the channel's side of the request
 * @reply: receives the reply to a zero-copy request, for this thread to drain and free
 */
struct p9fb_waiter {
	struct fragbuf_req chan_req;
	struct fragbuf *reply;
};

/* conn.c */
int p9fb_connect(struct p9_client *client, struct net *net, const char *address, u16 port);
void p9fb_close(struct p9_client *client);
void p9fb_fail(struct p9fb_conn *conn, const char *why);
void p9fb_put(struct p9fb_conn *conn);

/* request.c */
int p9fb_request(struct p9_client *client, struct p9_req_t *req);
int p9fb_zc_request(struct p9_client *client, struct p9_req_t *req, struct iov_iter *to,
		    struct iov_iter *from, int in_len, int out_len, int in_header_len);

/* calls.c */
int p9fb_add_call(struct p9fb_conn *conn, struct p9_req_t *req, struct p9fb_waiter *waiter,
		  bool zero_copy);
void p9fb_stop_waiting(struct p9fb_conn *conn, struct p9_req_t *req, bool was_sent);
void p9fb_free_calls(struct p9fb_conn *conn);
int p9fb_copy_reply(struct p9fb_conn *conn, struct p9_req_t *req, struct fragbuf *msg, size_t len);
enum fragbuf_rq_action p9fb_received(void *ctx, struct fragbuf *msg, const struct ib_wc *wc);

#endif /* P9FB_P9FB_H */
