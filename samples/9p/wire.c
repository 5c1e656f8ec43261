// SPDX-License-Identifier: GPL-2.0
/*
 * Posts buffers, through a registration where they have too many fragments.
 *
 * An operation that is counted in conn->sends has room for two entries in the
 * send queue: a REG_MR and a SEND, and later a LOCAL_INV. It waits for no buffer
 * or MR while it has that room, because giving back an MR needs room too.
 */
#include "p9fb.h"

/* How long a killed thread waits for the device, before it breaks the connection. */
#define KILLED_WAIT	(5 * HZ)

/**
 * struct p9fb_op - a SEND or a RECV, from its registration to its invalidation
 * @cqe: for the one signaled work request that it has posted at a time
 * @link: in conn->invalidations
 * @conn: the connection
 * @count: a count of @conn's to release at the end, or NULL
 * @has_room: it is counted in conn->sends
 * @buf: the message, or its start if there is a payload
 * @payload: the caller's memory, which is sent behind @buf; or NULL
 * @mr: of @payload or else of @buf; NULL if a list of SGEs does
 * @key_valid: the key of @mr may be valid
 * @done: completed at the end, or NULL; for a RECV, once it is registered
 * @nr_sge: the length of @sge
 * @sge: a SEND's list
 */
struct p9fb_op {
	struct ib_cqe cqe;
	struct list_head link;
	struct p9fb_conn *conn;
	u32 *count;
	bool has_room;
	struct fragbuf *buf, *payload;
	struct fragbuf_mr *mr;
	bool key_valid;
	struct completion *done;
	u32 nr_sge;
	struct ib_sge sge[];
};

/* The operation takes over @count, which the caller has acquired. */
struct p9fb_op *p9fb_new_op(struct p9fb_conn *conn, u32 *count)
{
	struct p9fb_op *op;

	/* Small, and an error would disconnect the mount. */
	op = kmalloc(struct_size(op, sge, conn->send_sge), GFP_NOFS | __GFP_NOFAIL);
	*op = (struct p9fb_op){ .conn = conn, .count = count };
	return op;
}

static bool succeeded(struct p9fb_op *op, const struct ib_wc *wc)
{
	if (wc->status != IB_WC_SUCCESS)
		p9fb_fail(op->conn, ib_wc_status_msg(wc->status));
	return wc->status == IB_WC_SUCCESS;
}

static void invalidated(struct ib_cq *cq, struct ib_wc *wc)
{
	struct p9fb_op *op = container_of(wc->wr_cqe, struct p9fb_op, cqe);

	op->key_valid = !succeeded(op, wc);
	p9fb_end_op(op);
}

/* Returns whether a completion will follow. */
static bool post_invalidation(struct p9fb_op *op)
{
	struct ib_send_wr wr = { .wr_cqe = &op->cqe, .send_flags = IB_SEND_SIGNALED };

	if (READ_ONCE(op->conn->failed))
		return false;
	op->cqe.done = invalidated;
	fragbuf_mr_prep_inv(op->mr, &wr);
	return !ib_post_send(op->conn->id->qp, &wr, NULL);
}

/* Gives up room in the send queue. Returns the waiting RECV that has it now, if any. */
static struct p9fb_op *pass_on_room(struct p9fb_conn *conn)
{
	struct p9fb_op *next;
	unsigned long flags;

	spin_lock_irqsave(&conn->lock, flags);
	next = list_first_entry_or_null(&conn->invalidations, struct p9fb_op, link);
	if (next) {
		list_del(&next->link);
		next->has_room = true;
	} else {
		conn->sends--;
		if (wq_has_sleeper(&conn->wait))
			wake_up_all(&conn->wait);
	}
	spin_unlock_irqrestore(&conn->lock, flags);
	return next;
}

/* Frees an operation that has nothing posted. */
void p9fb_end_op(struct p9fb_op *op)
{
	struct p9fb_conn *conn = op->conn;
	struct p9fb_op *next;

	do {
		if (op->key_valid)
			fragbuf_mr_discard(op->mr);
		else
			fragbuf_mr_put(op->mr);
		fragbuf_free(op->buf);
		fragbuf_free(op->payload);
		if (op->done)
			complete(op->done);
		if (op->count)
			p9fb_release(conn, op->count);
		next = op->has_room ? pass_on_room(conn) : NULL;
		kfree(op);
		op = next;
	} while (op && !post_invalidation(op));
}

/* The transfer is over. An MR goes back to its pool once its key has been invalidated. */
static void finish_op(struct p9fb_op *op)
{
	struct p9fb_conn *conn = op->conn;
	bool queued = false;
	unsigned long flags;

	/* A completion handler cannot wait for room, so the next operation to end passes it on. */
	if (op->mr && !op->has_room) {
		spin_lock_irqsave(&conn->lock, flags);
		queued = conn->sends == P9FB_MAX_SENDS;
		if (queued) {
			list_add_tail(&op->link, &conn->invalidations);
		} else {
			conn->sends++;
			op->has_room = true;
		}
		spin_unlock_irqrestore(&conn->lock, flags);
	}
	if (!queued && !(op->mr && post_invalidation(op)))
		p9fb_end_op(op);
}

static int wait_for_room(struct p9fb_op *op)
{
	int err = op->has_room ? 0 : p9fb_acquire(op->conn, &op->conn->sends, P9FB_MAX_SENDS);

	op->has_room = !err;
	return err;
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

static void registered(struct ib_cq *cq, struct ib_wc *wc)
{
	struct p9fb_op *op = container_of(wc->wr_cqe, struct p9fb_op, cqe);

	succeeded(op, wc);
	complete(op->done);
}

/* Nothing orders the two queues, so this waits for the REG_MR. */
static int register_for_recv(struct p9fb_op *op)
{
	struct ib_reg_wr reg = { .wr = { .wr_cqe = &op->cqe, .send_flags = IB_SEND_SIGNALED } };
	DECLARE_COMPLETION_ONSTACK(done);
	int err;

	op->cqe.done = registered;
	op->done = &done;
	op->key_valid = true;
	fragbuf_mr_prep_reg(op->mr, &reg);
	err = ib_post_send(op->conn->id->qp, &reg.wr, NULL);
	if (!err)
		p9fb_wait_for_device(op->conn, &done);
	op->done = NULL;
	return READ_ONCE(op->conn->failed) ? -EIO : err;
}

static void received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct p9fb_op *op = container_of(wc->wr_cqe, struct p9fb_op, cqe);

	if (fragbuf_received_wc(op->buf, wc)) {
		p9fb_fail(op->conn, ib_wc_status_msg(wc->status));
	} else {
		p9fb_reply(op->conn, op->buf);
		op->buf = NULL;
	}
	finish_op(op);
}

static int prep_recv(struct p9fb_op *op, struct ib_recv_wr *wr)
{
	struct p9fb_conn *conn = op->conn;

	/* Replies come in any order, so each RECV holds msize; Rversion comes alone. */
	op->buf = p9fb_get_buffer(conn, conn->rx ?: conn->small);
	if (IS_ERR(op->buf))
		return PTR_ERR(op->buf);
	fragbuf_set_max_sge(op->buf, conn->recv_sge);
	op->mr = fragbuf_mr_pool_prep_recv(conn->rx_mrs, op->buf, wr, GFP_NOFS);
	return PTR_ERR_OR_ZERO(op->mr);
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

	err = prep_recv(op, &wr) ?: wait_for_room(send);
	/* This borrows the room of @send. */
	if (!err && op->mr)
		err = register_for_recv(op);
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
		op->mr = mr;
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
		op->payload = payload;
		op->done = ended;
	}
	return err;
}

/* Takes over @buf, on failure too. */
int p9fb_prep_send(struct p9fb_op *op, struct fragbuf *buf)
{
	op->buf = buf;
	return prep_part(op, buf, 0);
}

static void sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct p9fb_op *op = container_of(wc->wr_cqe, struct p9fb_op, cqe);

	succeeded(op, wc);
	finish_op(op);
}

/* Completes only with an error, which the SEND behind it reports too. */
static void unsignaled(struct ib_cq *cq, struct ib_wc *wc)
{
}

/* Takes over @op. An error fails the connection. */
void p9fb_post_send(struct p9fb_op *op)
{
	static struct ib_cqe unsignaled_cqe = { .done = unsignaled };
	struct ib_send_wr wr = {
		.wr_cqe		= &op->cqe,
		.sg_list	= op->sge,
		.num_sge	= op->nr_sge,
		.opcode		= IB_WR_SEND,
		.send_flags	= IB_SEND_SIGNALED,
	};
	struct ib_reg_wr reg = { .wr = { .next = &wr, .wr_cqe = &unsignaled_cqe } };
	const struct ib_send_wr *bad = NULL;
	struct p9fb_conn *conn = op->conn;
	int err = wait_for_room(op);

	op->cqe.done = sent;
	if (!err && op->mr) {
		fragbuf_mr_prep_reg(op->mr, &reg);
		op->key_valid = true;
	}
	if (!err && !ib_post_send(conn->id->qp, op->mr ? &reg.wr : &wr, &bad))
		return;

	p9fb_fail(conn, "cannot post a request");
	/* The REG_MR has been posted, and its MR has to outlast it. */
	if (op->mr && bad == &wr)
		ib_drain_sq(conn->id->qp);
	p9fb_end_op(op);
}
