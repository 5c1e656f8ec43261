// SPDX-License-Identifier: GPL-2.0
/*
 * A client in the manner of BeeGFS: its QP signals every work request, and the one thread
 * that uses it polls by wr_id whenever it has to wait. Here the QP is connected to itself.
 */
#include "hooks/link.h"
#include "request.h"

#define SEND_DEPTH	4
#define RECV_DEPTH	16

struct my_conn {
	struct ib_cq *cq;
	struct ib_qp *qp;
	struct fragbuf_sq *sq;
	struct fragbuf *recvs[RECV_DEPTH];
	u32 nr_received;
};

struct my_fetch {
	struct fragbuf_req req;
	bool over;
	int err;
};

/* A RECV's wr_id is its index. */
static void handle_own(struct my_conn *conn, const struct ib_wc *wc)
{
	if (!fragbuf_received_wc(conn->recvs[wc->wr_id], wc))
		conn->nr_received++;
}

static void poll_conn(void *ctx)
{
	struct my_conn *conn = ctx;
	struct ib_wc wc;

	while (ib_poll_cq(conn->cq, 1, &wc) == 1)
		if (!fragbuf_sq_completed(conn->sq, &wc))
			handle_own(conn, &wc);
}

static int open_conn(struct my_conn *conn, struct ib_pd *pd)
{
	struct ib_cq_init_attr cq_attr = { .cqe = SEND_DEPTH + RECV_DEPTH };
	struct ib_qp_init_attr qp_attr = {
		.cap		= { SEND_DEPTH, RECV_DEPTH, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_type	= IB_SIGNAL_ALL_WR,
		.qp_type	= IB_QPT_RC,
	};
	struct fragbuf_sq_attr sq_attr = {
		.max_send_wr = SEND_DEPTH, .max_unsignaled = 1, .poll = poll_conn, .ctx = conn,
	};

	conn->cq = ib_create_cq(pd->device, NULL, NULL, conn, &cq_attr);
	if (IS_ERR(conn->cq))
		return PTR_ERR(conn->cq);
	qp_attr.send_cq = conn->cq;
	qp_attr.recv_cq = conn->cq;
	conn->qp = ib_create_qp(pd, &qp_attr);
	if (IS_ERR(conn->qp))
		return PTR_ERR(conn->qp);
	conn->sq = fragbuf_sq_create(conn->qp, &sq_attr);
	if (IS_ERR(conn->sq))
		return PTR_ERR(conn->sq);
	return link_connect_qp(conn->qp, conn->qp->qp_num);
}

static void close_conn(void *data)
{
	struct my_conn *conn = data;

	fragbuf_sq_destroy(conn->sq);
	if (!IS_ERR_OR_NULL(conn->qp))
		ib_destroy_qp(conn->qp);
	if (!IS_ERR_OR_NULL(conn->cq))
		ib_destroy_cq(conn->cq);
}

static void fetched(struct fragbuf_req *req, int err)
{
	struct my_fetch *fetch = container_of(req, struct my_fetch, req);

	fetch->err = err;
	smp_store_release(&fetch->over, true);	/* a worker may be calling this */
}

/* An RDMA READ into all of @buf, through a key that the queue registers and invalidates. */
static int fetch(struct my_conn *conn, struct fragbuf_mr_pool *mrs, struct fragbuf *buf, u32 rkey,
		 u64 addr)
{
	struct ib_rdma_wr wr = { .wr.opcode = IB_WR_RDMA_READ, .remote_addr = addr, .rkey = rkey };
	size_t len = fragbuf_size(buf);
	struct my_fetch f = { .req = { .done = fetched, .buf[0] = buf, .received = len } };
	int err;

	f.req.mr = fragbuf_mr_pool_get(mrs, buf, 0, len, IB_ACCESS_REMOTE_WRITE, GFP_NOFS);
	if (IS_ERR(f.req.mr))
		return PTR_ERR(f.req.mr);
	err = fragbuf_mr_prep_read(f.req.mr, len, &wr);
	if (!err)
		err = fragbuf_sq_post(conn->sq, &f.req, &wr.wr, GFP_NOFS);
	if (err) {
		fragbuf_mr_put(f.req.mr);
		fragbuf_sent(buf);
		return err;
	}
	fragbuf_sq_end(conn->sq, &f.req, NULL);
	while (!smp_load_acquire(&f.over)) {	/* see fetched() */
		poll_conn(conn);
		schedule_timeout_idle(1);
	}
	return f.err;
}

static struct my_conn *new_conn(void)
{
	struct my_conn *conn = (struct my_conn *)scratch(sizeof(*conn));
	u32 i;

	if (rdma_protocol_iwarp(env.dev, rdma_start_port(env.dev)))
		test_leave_out("needs a QP that connects without rdma_cm");
	for (i = 0; i < RECV_DEPTH; i++)
		conn->recvs[i] = NEW_BUF(.size = sizeof(i));
	CHECK_OK(open_conn(keep(conn, close_conn), env.pd));
	return conn;
}

/* More than the queue holds, so that a post has to poll; and an odd number, for the drain. */
static void messages(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf = { .size = sizeof(u32) });
	struct my_conn *conn = new_conn();
	u32 i;

	for (i = 0; i < RECV_DEPTH - 1; i++) {
		struct ib_recv_wr recv = { .wr_id = i };
		struct fragbuf *msg = pool_buf(pool);

		CHECK_OK(fragbuf_prep_recv(conn->recvs[i], &recv));
		CHECK_OK(ib_post_recv(conn->qp, &recv, NULL));
		CHECK_OK(fragbuf_write(msg, 0, &i, sizeof(i)));
		CHECK_OK(fragbuf_sq_send(conn->sq, NULL, msg, GFP_NOFS));
		forget(msg);
	}
	EVENTUALLY((poll_conn(conn), conn->nr_received == RECV_DEPTH - 1));
	for (i = 0; i < RECV_DEPTH - 1; i++)
		CHECK_MESSAGE(conn->recvs[i], (u8 *)&i, sizeof(i));
}

static void reads(void)
{
	struct fragbuf *file = NEW_BUF(.size = 5000), *buf = NEW_BUF(.size = 5000);
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, 5000, 0);
	u8 *want = fill_random(file, 5000);
	struct fragbuf_mr *mr = live_mr(file, 0, 5000, IB_ACCESS_REMOTE_READ);
	struct my_conn *conn = new_conn();

	CHECK_OK(fragbuf_prep_remote(file));
	CHECK_OK(fetch(conn, mrs, buf, fragbuf_mr_rkey(mr), fragbuf_mr_iova(mr)));
	CHECK_MESSAGE(buf, want, 5000);
	/* The far end refuses this one, which ends the connection. */
	CHECK_EQ(fetch(conn, mrs, buf, fragbuf_mr_rkey(mr), fragbuf_mr_iova(mr) + 1),
		 -ECONNABORTED);
	CHECK_EQ(fetch(conn, mrs, buf, fragbuf_mr_rkey(mr), fragbuf_mr_iova(mr)), -ENOTCONN);
}

const struct test_case docs_polling_cases[] = {
	CASE(messages, ON_WIRE),
	CASE(reads, ON_WIRE),
	{}
};
