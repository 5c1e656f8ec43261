// SPDX-License-Identifier: GPL-2.0
/* The client of docs/queue.md, and cases that run it. */
#include "file_server.h"

struct my_conn {
	struct ib_pd *pd;
	struct ib_qp *qp;
	struct fragbuf_pool *pool;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_sq *sq;
	struct fragbuf_rq *rq;
	bool broken;
	/* The one read that is under way. */
	struct fragbuf_req req;
	struct completion wake;
	u32 moved;
	int err;
};

static enum fragbuf_rq_action received(void *ctx, struct fragbuf *msg, const struct ib_wc *wc)
{
	struct my_conn *conn = ctx;
	struct my_header reply;

	/* A reply that is too short counts as a false one. */
	if (fragbuf_read(msg, 0, &reply, sizeof(reply)))
		reply.len = cpu_to_le32(U32_MAX);
	WRITE_ONCE(conn->moved, le32_to_cpu(reply.len));
	fragbuf_sq_end(conn->sq, &conn->req, wc);
	return FRAGBUF_RQ_REPOST;
}

static void read_done(struct fragbuf_req *req, int err)
{
	struct my_conn *conn = container_of(req, struct my_conn, req);

	conn->err = err;
	complete(&conn->wake);
}

static void failed(void *ctx, const char *why)
{
	struct my_conn *conn = ctx;

	WRITE_ONCE(conn->broken, true);
	complete(&conn->wake);
}

/* @conn starts zeroed. Call close_conn() after an error too. */
static int open_conn(struct my_conn *conn, struct ib_pd *pd)
{
	struct ib_qp_cap cap = {
		.max_send_wr = 16, .max_recv_wr = 4, .max_send_sge = 1, .max_recv_sge = 1,
	};
	struct fragbuf_pool_attr pool = {
		.buf = { .size = MY_MAX_MESSAGE, .max_sge = cap.max_send_sge }, .min = 1,
	};
	struct fragbuf_sq_attr sq = {
		.max_send_wr = cap.max_send_wr, .failed = failed, .ctx = conn,
	};
	struct fragbuf_rq_attr rq = {
		.nr_recvs = 1, .max_recv_wr = cap.max_recv_wr, .size = MY_MAX_MESSAGE,
		.received = received, .failed = failed, .ctx = conn,
	};
	struct fragbuf_io_attr io = { .max_len = SZ_64K };
	struct fragbuf_mr_pool_attr mrs = {};
	struct fragbuf_io_limits limits;
	int err;

	/* The same attributes size the MR pool and make the I/O. */
	err = fragbuf_io_query(pd->device, &io, NULL, &limits);
	if (err)
		return err;
	if (!limits.max_mrs)
		return -EOPNOTSUPP;
	mrs.count = limits.max_mrs;
	mrs.max_len = limits.mr_len;

	init_completion(&conn->wake);
	conn->pd = pd;
	conn->req.done = read_done;
	conn->req.io[0] = fragbuf_io_alloc(pd, &io, GFP_KERNEL);
	if (IS_ERR(conn->req.io[0]))
		return PTR_ERR(conn->req.io[0]);
	conn->mrs = fragbuf_mr_pool_create(pd, &mrs);
	if (IS_ERR(conn->mrs))
		return PTR_ERR(conn->mrs);
	conn->pool = fragbuf_pool_share(pd->device, &pool);
	if (IS_ERR(conn->pool))
		return PTR_ERR(conn->pool);
	conn->qp = create_my_qp(pd, &cap);
	if (IS_ERR(conn->qp))
		return PTR_ERR(conn->qp);
	conn->sq = fragbuf_sq_create(conn->qp, &sq);
	if (IS_ERR(conn->sq))
		return PTR_ERR(conn->sq);
	conn->rq = fragbuf_rq_create(conn->qp, &rq);
	return PTR_ERR_OR_ZERO(conn->rq);
}

/* Also for a device's removal. The receive queue goes first, since received() uses the other. */
static void close_conn(struct my_conn *conn)
{
	fragbuf_rq_destroy(conn->rq);
	fragbuf_sq_destroy(conn->sq);
	destroy_my_qp(conn->qp);
	fragbuf_io_free(conn->req.io[0]);
	fragbuf_mr_pool_destroy(conn->mrs);
	fragbuf_pool_destroy(conn->pool);
}

static int send_request(struct my_conn *conn, u64 pos, const struct fragbuf_seg *seg)
{
	struct my_header header = {
		.opcode	= cpu_to_le32(MY_READ),
		.pos	= cpu_to_le64(pos),
		.addr	= cpu_to_le64(seg->addr),
		.rkey	= cpu_to_le32(seg->rkey),
		.len	= cpu_to_le32(seg->len),
	};
	struct fragbuf *msg = fragbuf_pool_get(conn->pool, conn->pd, GFP_NOFS);
	int err;

	if (IS_ERR(msg))
		return PTR_ERR(msg);
	err = fragbuf_write(msg, 0, &header, sizeof(header));
	if (!err)
		err = fragbuf_sq_send(conn->sq, &conn->req, msg, GFP_NOFS);
	if (err)
		fragbuf_free(msg);
	return err;
}

/* Advances @to by what the server has written, and returns that. One call runs at a time. */
static ssize_t read_into(struct my_conn *conn, u64 pos, struct iov_iter *to)
{
	struct fragbuf_io *io = conn->req.io[0];
	struct iov_iter rest = *to;
	struct fragbuf_seg seg;
	u32 moved, nr_segs = 1;
	ssize_t ret;

	if (iov_iter_rw(to) != READ)
		return -EINVAL;
	ret = fragbuf_io_register_iter(io, conn->mrs, &rest, SIZE_MAX, &seg, &nr_segs, GFP_NOFS);
	if (ret <= 0)
		return ret;
	ret = send_request(conn, pos, &seg);
	if (ret) {
		WARN_ON_ONCE(fragbuf_io_cancel(io, NULL));
		return ret;
	}

	/* Only a drain is sure to end a request whose SEND the server may never take. */
	ret = wait_for_completion_killable(&conn->wake);
	if (ret || READ_ONCE(conn->broken))
		fragbuf_sq_drain(conn->sq);
	if (ret && conn->err != -EBUSY)
		return -EINTR;
	if (conn->err)
		return conn->err;

	moved = READ_ONCE(conn->moved);
	if (moved > seg.len)
		return -EPROTO;
	iov_iter_advance(to, moved);
	return moved;
}

static ssize_t call(void *conn, u64 pos, struct iov_iter *iter)
{
	return read_into(conn, pos, iter);
}

static void end_session(void *qp)
{
	close_conn(container_of(qp, struct my_conn, qp));
}

static struct file_server *new_session(void)
{
	struct my_conn *conn = (struct my_conn *)scratch(sizeof(*conn));
	struct file_server *server = new_file_server();

	/* By an inner address, since the struct itself is kept already. */
	keep(&conn->qp, end_session);
	CHECK_OK(open_conn(conn, env.pd));
	connect_file_server(server, conn->qp, conn, call);
	return server;
}

static void whole_client(void)
{
	struct file_server *server = new_session();

	aim_at_page(server, WRITE);
	CHECK_EQ(read_into(server->client, 0, &server->iter), -EINVAL);
	check_whole_transfers(server, READ);
	check_bad_reads(server);
	check_read_on_lost_connection(server);
}

static void killed(void)
{
	check_read_can_be_killed(new_session());
}

const struct test_case docs_queue_cases[] = {
	CASE(whole_client, ON_ANY, "hns"),
	CASE(killed, ON_ADAPTER),
	{}
};
