// SPDX-License-Identifier: GPL-2.0
/* Posts buffers, through a registration where they have too many fragments. */
#include "p9fb.h"

/* How long a killed thread waits for the device, before it breaks the connection. */
#define KILLED_WAIT	(5 * HZ)

/**
 * struct p9fb_op - a SEND or a RECV, from its registration to its invalidation
 * @req: its MR; and a SEND's buffers, the second being the caller's memory
 * @cqe: for a RECV
 * @conn: the connection
 * @count: a count of @conn's to release at the end, or NULL
 * @reply: a RECV's buffer
 * @done: completed at the end, or NULL; for a RECV, once it is registered
 * @nr_sge: the length of @sge
 * @sge: a SEND's list
 */
struct p9fb_op {
	struct fragbuf_req req;
	struct ib_cqe cqe;
	struct p9fb_conn *conn;
	u32 *count;
	struct fragbuf *reply;
	struct completion *done;
	u32 nr_sge;
	struct ib_sge sge[];
};

/* No peer knows these keys, so not even one that lives on needs more than fragbuf does. */
static void free_op(struct fragbuf_req *req, int err)
{
	struct p9fb_op *op = container_of(req, struct p9fb_op, req);

	fragbuf_mr_put(req->mr);
	fragbuf_free(req->buf[0]);
	fragbuf_free(req->buf[1]);
	fragbuf_free(op->reply);
	if (op->done)
		complete(op->done);
	if (op->count)
		p9fb_release(op->conn, op->count);
	kfree(op);
}

/* The operation takes over @count, which the caller has acquired. */
struct p9fb_op *p9fb_new_op(struct p9fb_conn *conn, u32 *count)
{
	struct p9fb_op *op;

	/* Small, and an error would disconnect the mount. */
	op = kmalloc(struct_size(op, sge, conn->send_sge), GFP_NOFS | __GFP_NOFAIL);
	*op = (struct p9fb_op){ .req.done = free_op, .conn = conn, .count = count };
	return op;
}

/* Frees an operation: at once if it has not been posted, and else when the device is done. */
void p9fb_end_op(struct p9fb_op *op)
{
	if (fragbuf_sq_end(op->conn->sq, &op->req, NULL))
		free_op(&op->req, 0);
}

/*
 * Waits for an entry of the send queue, which not even a killed thread can leave behind. Only a
 * server that posts no more RECVs holds that queue up, and then a flush is the only way out.
 */
void p9fb_wait_for_device(struct p9fb_conn *conn, struct completion *done)
{
	if (!wait_for_completion_killable(done) || wait_for_completion_timeout(done, KILLED_WAIT))
		return;
	p9fb_fail(conn, "the server takes no more requests");
	wait_for_completion(done);
}

static void registered(struct fragbuf_req *req, int err)
{
	complete(container_of(req, struct p9fb_op, req)->done);
}

/* Nothing orders the two queues, so this waits for the REG_MR. */
static int register_for_recv(struct p9fb_op *op)
{
	DECLARE_COMPLETION_ONSTACK(done);
	int err;

	op->req.sent = registered;
	op->done = &done;
	err = fragbuf_sq_post(op->conn->sq, &op->req, NULL, GFP_NOFS);
	if (!err)
		p9fb_wait_for_device(op->conn, &done);
	op->done = NULL;
	return READ_ONCE(op->conn->failed) ? -EIO : err;
}

static void received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct p9fb_op *op = container_of(wc->wr_cqe, struct p9fb_op, cqe);

	if (fragbuf_received_wc(op->reply, wc)) {
		p9fb_fail(op->conn, ib_wc_status_msg(wc->status));
	} else {
		p9fb_reply(op->conn, op->reply);
		op->reply = NULL;
	}
	p9fb_end_op(op);
}

static int prep_recv(struct p9fb_op *op, struct ib_recv_wr *wr)
{
	struct p9fb_conn *conn = op->conn;

	/* Replies come in any order, so each RECV holds msize; Rversion comes alone. */
	op->reply = p9fb_get_buffer(conn, conn->rx ?: conn->small);
	if (IS_ERR(op->reply))
		return PTR_ERR(op->reply);
	fragbuf_set_max_sge(op->reply, conn->recv_sge);
	op->req.mr = fragbuf_mr_pool_prep_recv(conn->rx_mrs, op->reply, wr, GFP_NOFS);
	return IS_ERR_OR_NULL(op->req.mr) ? PTR_ERR(op->req.mr) : register_for_recv(op);
}

/*
 * Posts the RECV for the reply to @send, once fewer than @max_recvs are under way. A RECV cannot
 * be taken back, so this first gets @send its room: after success, nothing waits any more.
 */
int p9fb_post_recv(struct p9fb_op *send, u32 max_recvs)
{
	struct p9fb_conn *conn = send->conn;
	struct ib_recv_wr wr = {};
	struct p9fb_op *op;
	int err;

	err = p9fb_acquire(conn, &conn->recvs, max_recvs);
	if (err)
		return err;
	op = p9fb_new_op(conn, &conn->recvs);

	err = prep_recv(op, &wr) ?: fragbuf_sq_reserve(conn->sq, &send->req, 1, GFP_NOFS);
	if (!err) {
		op->cqe.done = received;
		wr.wr_cqe = &op->cqe;
		err = ib_post_recv(conn->id->qp, &wr, NULL);
	}
	if (err)
		p9fb_end_op(op);
	return err;
}

/* Lists @buf in op->sge, from entry @first on. */
static int prep_part(struct p9fb_op *op, struct fragbuf *buf, u32 first)
{
	struct ib_send_wr wr;
	struct fragbuf_mr *mr;

	fragbuf_set_max_sge(buf, op->conn->send_sge - first);
	mr = fragbuf_mr_pool_prep_send(op->conn->tx_mrs, buf, &wr, GFP_NOFS);
	if (IS_ERR(mr))
		return PTR_ERR(mr);
	if (mr)
		op->req.mr = mr;
	memcpy(&op->sge[first], wr.sg_list, wr.num_sge * sizeof(op->sge[0]));
	op->nr_sge += wr.num_sge;
	return 0;
}

/*
 * Takes over @payload on success, and completes @ended when its memory is free again.
 * The first SGE is left for p9fb_prep_send(), whose buffer must then be a small one.
 */
int p9fb_prep_payload(struct p9fb_op *op, struct fragbuf *payload, struct completion *ended)
{
	int err = op->conn->send_sge > 1 ? prep_part(op, payload, 1) : -EMSGSIZE;

	if (!err) {
		op->req.buf[1] = payload;
		op->done = ended;
	}
	return err;
}

/* Takes over @buf, on failure too. */
int p9fb_prep_send(struct p9fb_op *op, struct fragbuf *buf)
{
	op->req.buf[0] = buf;
	return prep_part(op, buf, 0);
}

/* Takes over @op, which has its room. An error fails the connection. */
void p9fb_post_send(struct p9fb_op *op)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .sg_list = op->sge, .num_sge = op->nr_sge };

	if (fragbuf_sq_post(op->conn->sq, &op->req, &wr, GFP_NOFS))
		p9fb_fail(op->conn, "cannot post a request");
	p9fb_end_op(op);
}
