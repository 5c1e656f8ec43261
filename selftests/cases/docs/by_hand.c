// SPDX-License-Identifier: GPL-2.0
/* The client of docs/by-hand.md, and cases that run it. */
#include "file_server.h"

/* A signaled work request, and its completion. */
struct my_op {
	struct ib_cqe cqe;
	struct completion done;
	struct ib_wc wc;
};

struct my_conn {
	struct ib_qp *qp;
	struct fragbuf *in, *out;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_io *io;
	struct my_op send, recv;
	struct my_header reply;
	bool has_local_inv;
	bool drained;
};

static void op_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct my_op *op = container_of(wc->wr_cqe, struct my_op, cqe);

	op->wc = *wc;
	complete(&op->done);
}

static int wait_for_op(struct my_op *op)
{
	if (wait_for_completion_killable(&op->done))
		return -EINTR;
	return op->wc.status == IB_WC_SUCCESS ? 0 : -ECONNABORTED;
}

static int post_recv(struct my_conn *conn)
{
	struct ib_recv_wr wr = { .wr_cqe = &conn->recv.cqe };
	int err = fragbuf_prep_recv(conn->in, &wr);

	if (err)
		return err;
	return ib_post_recv(conn->qp, &wr, NULL);
}

/* Without its RECV the connection could only hang, so a failed post is an error of the read. */
static int receive_reply(struct my_conn *conn)
{
	int err = wait_for_op(&conn->recv);

	if (err)
		return err;
	if (fragbuf_received_wc(conn->in, &conn->recv.wc) ||
	    fragbuf_read(conn->in, 0, &conn->reply, sizeof(conn->reply)))
		return -EPROTO;
	fragbuf_io_invalidated_by(conn->io, &conn->recv.wc);
	return post_recv(conn);
}

/* @conn starts zeroed. Call close_conn() after an error too. */
static int open_conn(struct my_conn *conn, struct ib_pd *pd)
{
	struct fragbuf_attr msg = { .size = MY_MAX_MESSAGE, .max_sge = 1 };
	struct ib_qp_cap cap = { .max_send_sge = 1, .max_recv_sge = 1 };
	struct fragbuf_io_attr io = { .max_len = SZ_64K };
	struct fragbuf_mr_pool_attr mrs = {};
	struct fragbuf_device_limits device;
	struct fragbuf_io_limits limits;
	int err;

	err = fragbuf_io_query(pd->device, &io, NULL, &limits);
	if (err)
		return err;
	if (!limits.max_mrs)
		return -EOPNOTSUPP;
	mrs.count = limits.max_mrs;
	mrs.max_len = limits.mr_len;
	/* Each queue needs one entry more than the client uses, for ib_drain_qp(). */
	cap.max_send_wr = limits.max_send_wr + 1 + 1;
	cap.max_recv_wr = 1 + 1;
	fragbuf_query_device(pd->device, &device);
	conn->has_local_inv = device.local_inv;

	conn->send.cqe.done = op_done;
	conn->recv.cqe.done = op_done;
	init_completion(&conn->send.done);
	init_completion(&conn->recv.done);
	conn->in = fragbuf_alloc(pd, &msg, GFP_KERNEL);
	if (IS_ERR(conn->in))
		return PTR_ERR(conn->in);
	conn->out = fragbuf_alloc(pd, &msg, GFP_KERNEL);
	if (IS_ERR(conn->out))
		return PTR_ERR(conn->out);
	conn->mrs = fragbuf_mr_pool_create(pd, &mrs);
	if (IS_ERR(conn->mrs))
		return PTR_ERR(conn->mrs);
	conn->io = fragbuf_io_alloc(pd, &io, GFP_KERNEL);
	if (IS_ERR(conn->io))
		return PTR_ERR(conn->io);
	conn->qp = create_my_qp(pd, &cap);
	if (IS_ERR(conn->qp))
		return PTR_ERR(conn->qp);
	return post_recv(conn);
}

/* Also for a device's removal. Once the QP has gone, no work request names a buffer. */
static void close_conn(struct my_conn *conn)
{
	destroy_my_qp(conn->qp);
	fragbuf_io_free(conn->io);
	fragbuf_mr_pool_destroy(conn->mrs);
	fragbuf_free(conn->out);
	fragbuf_free(conn->in);
}

static int post_and_wait(struct my_conn *conn, struct ib_send_wr *wr)
{
	int err;

	if (IS_ERR(wr))
		return PTR_ERR(wr);
	err = ib_post_send(conn->qp, wr, NULL);
	if (err)
		return err;
	return wait_for_op(&conn->send);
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
	struct ib_send_wr wr = {
		.opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED, .wr_cqe = &conn->send.cqe,
	};
	int err;

	fragbuf_sent(conn->out);
	err = fragbuf_write(conn->out, 0, &header, sizeof(header));
	if (!err)
		err = fragbuf_prep_send(conn->out, &wr);
	if (err)
		return err;
	return post_and_wait(conn, fragbuf_io_prep_reg(conn->io, &wr));
}

/* Ends the keys that the reply has left valid, and empties the I/O. */
static int end_io(struct my_conn *conn)
{
	struct ib_send_wr *wr;
	int err;

	if (!fragbuf_io_finish(conn->io, NULL))
		return 0;
	if (!conn->has_local_inv)
		return fragbuf_io_abort(conn->io);

	wr = fragbuf_io_prep_inv(conn->io, NULL, fragbuf_io_wr_id(&conn->send.cqe));
	err = post_and_wait(conn, wr);
	if (err)
		return err;
	return fragbuf_io_finish(conn->io, &conn->send.wc);
}

/* Advances @to by what the server has written, and returns that. One call runs at a time. */
static ssize_t read_by_hand(struct my_conn *conn, u64 pos, struct iov_iter *to)
{
	struct iov_iter rest = *to;
	struct fragbuf_seg seg;
	u32 moved, nr_segs = 1;
	ssize_t ret;

	if (iov_iter_rw(to) != READ)
		return -EINVAL;
	if (conn->drained)
		return -ENOTCONN;
	ret = fragbuf_io_register_iter(conn->io, conn->mrs, &rest, SIZE_MAX, &seg, &nr_segs,
				       GFP_NOFS);
	if (ret <= 0)
		return ret;

	ret = send_request(conn, pos, &seg);
	if (!ret)
		ret = receive_reply(conn);
	if (!ret)
		ret = end_io(conn);
	if (ret)
		goto err_drain;

	moved = le32_to_cpu(conn->reply.len);
	if (moved > seg.len)
		return -EPROTO;
	iov_iter_advance(to, moved);
	return moved;

err_drain:
	conn->drained = true;
	ib_drain_qp(conn->qp);		/* Now no work request names the I/O's MRs. */
	if (fragbuf_io_abort(conn->io))
		return -EBUSY;
	return ret;
}

static ssize_t call(void *conn, u64 pos, struct iov_iter *iter)
{
	return read_by_hand(conn, pos, iter);
}

static void end_session(void *io)
{
	close_conn(container_of(io, struct my_conn, io));
}

static struct file_server *new_session(void)
{
	struct my_conn *conn = (struct my_conn *)scratch(sizeof(*conn));
	struct file_server *server = new_file_server();

	/* By an inner address, since the struct itself is kept already. */
	keep(&conn->io, end_session);
	CHECK_OK(open_conn(conn, env.pd));
	connect_file_server(server, conn->qp, conn, call);
	return server;
}

static void whole_client(void)
{
	struct file_server *server = new_session();

	aim_at_page(server, WRITE);
	CHECK_EQ(read_by_hand(server->client, 0, &server->iter), -EINVAL);
	check_whole_transfers(server, READ);
	check_bad_reads(server);
	check_read_on_lost_connection(server);
}

static void entry_for_the_drain(void)
{
	struct adapter_qp *qp = to_adapter_qp(new_session()->qp);

	CHECK(qp->recv_head - qp->recv_tail < qp->recv_depth);
}

static void killed(void)
{
	check_read_can_be_killed(new_session());
}

/* A RECV that cannot be posted again ends the connection, so that no later read hangs. */
static void refused_recv(void)
{
	struct file_server *server = new_session();
	struct my_conn *conn = server->client;
	struct job *job;

	aim_at_page(server, READ);
	job = start_file_call(server);
	WRITE_ONCE(to_adapter_qp(conn->qp)->refuse_recv_at, 1);
	reply_to_file_call(server, 0, true);
	CHECK(join_job(job) < 0);
	CHECK_EQ(read_by_hand(conn, 0, &server->iter), -ENOTCONN);
}

const struct test_case docs_by_hand_cases[] = {
	CASE(whole_client, ON_ANY, "hns"),
	CASE(entry_for_the_drain, ON_ADAPTER),
	CASE(killed, ON_ADAPTER),
	CASE(refused_recv, ON_ADAPTER),
	{}
};
