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

#define P9FB_PORT	5640
/* Holds any request but those with a long name or a payload. */
#define P9FB_SMALL	2048

/**
 * struct p9fb_conn - a mount's connection
 * @client: the 9P core's side
 * @id: destroyed by whoever sets @id_taken
 * @pd: its own; the buffer pools serve every PD of the device
 * @cq: for both queues
 * @max_sge: the QP's limit
 * @max_ops: how many SENDs and RECVs may be under way
 * @small: buffers for short requests
 * @tx: for long ones; like @rx, it waits for msize to be agreed
 * @rx: for replies
 * @mrs: NULL if no buffer can outnumber @max_sge
 * @lock: for the fields from here to @calls
 * @failed: no request is taken any more
 * @users: threads that are using the QP or holding a buffer
 * @ops: SENDs and RECVs under way
 * @spare_recvs: posted for requests that were flushed, and will get no reply
 * @calls: requests that await a reply
 * @wait: for a change of @failed, @users or @ops
 * @event: a step of connecting has ended
 * @event_err: how
 * @established: connecting is over
 * @id_taken: see @id
 * @teardown_mutex: makes one teardown wait for another
 * @teardown_work: frees a failed connection's resources before the unmount
 */
struct p9fb_conn {
	struct p9_client *client;
	struct rdma_cm_id *id;
	struct ib_pd *pd;
	struct ib_cq *cq;
	u32 max_sge;
	u32 max_ops;
	struct fragbuf_pool *small, *tx, *rx;
	struct fragbuf_mr_pool *mrs;

	spinlock_t lock;	/* see above */
	bool failed;
	u32 users;
	u32 ops;
	u32 spare_recvs;
	struct list_head calls;
	wait_queue_head_t wait;

	struct completion event;
	int event_err;
	bool established;
	atomic_t id_taken;
	struct mutex teardown_mutex;	/* see above */
	struct work_struct teardown_work;
};

/* trans.c: the 9P core's side */
void p9fb_reply(struct p9fb_conn *conn, struct fragbuf *buf);
void p9fb_fail_calls(struct p9fb_conn *conn);

/* wire.c: work requests. Each post takes over one of the reserved operations, and @buf. */
int p9fb_reserve_ops(struct p9fb_conn *conn, u32 count);
void p9fb_release_ops(struct p9fb_conn *conn, u32 count);
int p9fb_post_recv(struct p9fb_conn *conn, struct fragbuf *buf);
int p9fb_post_send(struct p9fb_conn *conn, struct fragbuf *buf);

/* conn.c: connecting, failing and closing */
int p9fb_connect(struct p9_client *client, struct net *net, const char *address, u16 port);
int p9fb_use_msize(struct p9fb_conn *conn);
bool p9fb_enter(struct p9fb_conn *conn);
void p9fb_leave(struct p9fb_conn *conn);
void p9fb_fail(struct p9fb_conn *conn, const char *why);
void p9fb_close(struct p9_client *client);

/* pools.c: one pool for each device, size and direction */
int p9fb_pool_get(struct fragbuf_pool **pool, struct ib_device *dev, const char *name, size_t size,
		  enum dma_data_direction dir);
void p9fb_pool_put(struct fragbuf_pool *pool);

#endif /* P9FB_P9FB_H */
