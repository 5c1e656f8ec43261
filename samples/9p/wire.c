// SPDX-License-Identifier: GPL-2.0
/* Posts buffers, through a registration where they have too many fragments. */
#include "p9fb.h"

/* A SEND or a RECV, from its registration to its invalidation. */
struct op {
	struct ib_cqe cqe;
	struct p9fb_conn *conn;
	struct fragbuf *buf;
	struct fragbuf_mr *mr;
	struct completion registered;
};

static bool try_reserve(struct p9fb_conn *conn, u32 count, int *err)
{
	spin_lock_irq(&conn->lock);
	*err = conn->failed ? -EIO : conn->ops + count > conn->max_ops ? -EAGAIN : 0;
	if (!*err)
		conn->ops += count;
	spin_unlock_irq(&conn->lock);
	return *err != -EAGAIN;
}

/* The queues have room for whatever the reserved operations post. */
int p9fb_reserve_ops(struct p9fb_conn *conn, u32 count)
{
	int err;

	return wait_event_killable(conn->wait, try_reserve(conn, count, &err)) ? -EINTR : err;
}

void p9fb_release_ops(struct p9fb_conn *conn, u32 count)
{
	unsigned long flags;

	spin_lock_irqsave(&conn->lock, flags);
	conn->ops -= count;
	if (wq_has_sleeper(&conn->wait))
		wake_up_all(&conn->wait);
	spin_unlock_irqrestore(&conn->lock, flags);
}

static struct op *new_op(struct p9fb_conn *conn, struct fragbuf *buf)
{
	/* Small, and bounded by max_ops; an error would disconnect the mount. */
	struct op *op = kmalloc(sizeof(*op), GFP_NOFS | __GFP_NOFAIL);

	op->conn = conn;
	op->buf = buf;
	fragbuf_set_max_sge(buf, conn->max_sge);
	return op;
}

/* An MR that the operation still has may be valid, so it is not used again. */
static int end_op(struct op *op, int err)
{
	fragbuf_mr_discard(op->mr);
	fragbuf_free(op->buf);
	p9fb_release_ops(op->conn, 1);
	kfree(op);
	return err;
}

static bool succeeded(struct op *op, const struct ib_wc *wc)
{
	if (wc->status != IB_WC_SUCCESS)
		p9fb_fail(op->conn, ib_wc_status_msg(wc->status));
	return wc->status == IB_WC_SUCCESS;
}

static void invalidated(struct ib_cq *cq, struct ib_wc *wc)
{
	struct op *op = container_of(wc->wr_cqe, struct op, cqe);

	if (succeeded(op, wc)) {
		fragbuf_mr_put(op->mr);
		op->mr = NULL;
	}
	end_op(op, 0);
}

/* The transfer is over. An MR goes back to its pool once it has been invalidated. */
static void finish_op(struct op *op)
{
	struct ib_send_wr wr = { .wr_cqe = &op->cqe, .send_flags = IB_SEND_SIGNALED };

	if (op->mr && !READ_ONCE(op->conn->failed)) {
		op->cqe.done = invalidated;
		fragbuf_mr_prep_inv(op->mr, &wr);
		if (!ib_post_send(op->conn->id->qp, &wr, NULL))
			return;
	}
	end_op(op, 0);
}

static void registered(struct ib_cq *cq, struct ib_wc *wc)
{
	struct op *op = container_of(wc->wr_cqe, struct op, cqe);

	succeeded(op, wc);
	complete(&op->registered);
}

/* Nothing orders the two queues, so this waits. A failed connection flushes it. */
static int register_for_recv(struct op *op)
{
	struct ib_reg_wr reg = { .wr = { .wr_cqe = &op->cqe, .send_flags = IB_SEND_SIGNALED } };
	int err;

	op->cqe.done = registered;
	init_completion(&op->registered);
	fragbuf_mr_prep_reg(op->mr, &reg);
	err = ib_post_send(op->conn->id->qp, &reg.wr, NULL);
	if (err)
		return err;
	wait_for_completion(&op->registered);
	return READ_ONCE(op->conn->failed) ? -EIO : 0;
}

static void received(struct ib_cq *cq, struct ib_wc *wc)
{
	struct op *op = container_of(wc->wr_cqe, struct op, cqe);

	if (succeeded(op, wc)) {
		fragbuf_received(op->buf, wc->byte_len);
		p9fb_reply(op->conn, op->buf);
		op->buf = NULL;
	}
	finish_op(op);
}

int p9fb_post_recv(struct p9fb_conn *conn, struct fragbuf *buf)
{
	struct op *op = new_op(conn, buf);
	struct ib_recv_wr wr = { .wr_cqe = &op->cqe };
	int err;

	op->mr = fragbuf_mr_pool_prep_recv(conn->mrs, buf, &wr, GFP_NOFS);
	err = PTR_ERR_OR_ZERO(op->mr);
	if (!err && op->mr)
		err = register_for_recv(op);
	if (!err) {
		op->cqe.done = received;
		err = ib_post_recv(conn->id->qp, &wr, NULL);
	}
	return err ? end_op(op, err) : 0;
}

static void sent(struct ib_cq *cq, struct ib_wc *wc)
{
	struct op *op = container_of(wc->wr_cqe, struct op, cqe);

	succeeded(op, wc);
	finish_op(op);
}

/* Completes only with an error, which the SEND behind it reports too. */
static void unsignaled(struct ib_cq *cq, struct ib_wc *wc)
{
}

int p9fb_post_send(struct p9fb_conn *conn, struct fragbuf *buf)
{
	static struct ib_cqe unsignaled_cqe = { .done = unsignaled };
	struct op *op = new_op(conn, buf);
	struct ib_send_wr wr = {
		.wr_cqe		= &op->cqe,
		.opcode		= IB_WR_SEND,
		.send_flags	= IB_SEND_SIGNALED,
	};
	struct ib_reg_wr reg = { .wr = { .next = &wr, .wr_cqe = &unsignaled_cqe } };
	int err;

	op->cqe.done = sent;
	op->mr = fragbuf_mr_pool_prep_send(conn->mrs, buf, &wr, GFP_NOFS);
	if (IS_ERR(op->mr))
		return end_op(op, PTR_ERR(op->mr));
	if (op->mr)
		fragbuf_mr_prep_reg(op->mr, &reg);
	err = ib_post_send(conn->id->qp, op->mr ? &reg.wr : &wr, NULL);
	return err ? end_op(op, err) : 0;
}
