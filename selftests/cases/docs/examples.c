// SPDX-License-Identifier: GPL-2.0
/* The code that docs/ quotes, and cases that run it. */
#include "helpers.h"
#include "hooks/link.h"

static int size_my_qp(struct ib_device *dev, struct fragbuf_attr *attr, struct ib_qp_cap *cap)
{
	struct fragbuf_geometry geo;
	int err;

	attr->max_sge = min(dev->attrs.max_send_sge, dev->attrs.max_recv_sge);
	err = fragbuf_query(dev, attr, &geo);
	if (err) {
		pr_err("cannot post my buffers: %s\n", fragbuf_limit_text(geo.limit));
		return err;
	}
	cap->max_send_sge = geo.max_sge;
	cap->max_recv_sge = geo.max_sge;
	return 0;
}

static int build_request(struct fragbuf *buf, struct iov_iter *payload)
{
	ssize_t len = fragbuf_fill(buf, payload);
	__le32 *header;

	if (len < 0)
		return len;
	header = fragbuf_push(buf, sizeof(*header));
	if (IS_ERR(header))
		return PTR_ERR(header);
	*header = cpu_to_le32(len);
	return 0;
}

static struct fragbuf_mr *offer_to_peer(struct fragbuf *buf, struct ib_reg_wr *wr)
{
	struct fragbuf_mr *mr;
	int err;

	mr = fragbuf_register(buf, 0, fragbuf_size(buf), IB_ACCESS_REMOTE_WRITE, GFP_NOFS);
	if (IS_ERR(mr))
		return mr;
	err = fragbuf_mr_prep_reg(mr, wr) ?: fragbuf_prep_remote(buf);
	if (err) {
		fragbuf_deregister(mr);
		return ERR_PTR(err);
	}
	return mr;	/* post wr, and send the peer the rkey and the iova */
}

static struct fragbuf_pool *make_pool(struct ib_device *dev)
{
	struct fragbuf_pool_attr attr = {
		.name	= "myfs-tx",
		.buf	= { .size = SZ_8K, .dir = DMA_TO_DEVICE, .headroom = 16 },
		.min	= 4,
		.max	= 1024,
	};

	return fragbuf_pool_share(dev, &attr);
}

static void destroy_pool(void *pool)
{
	fragbuf_pool_destroy(pool);
}

static void api_guide(void)
{
	struct fragbuf *buf = pool_buf(keep(MUST(make_pool(env.dev)), destroy_pool));
	u8 *want = random_data(304);
	struct kvec kvec = { .iov_base = want + 4, .iov_len = 300 };
	struct ib_reg_wr wr = {};
	struct fragbuf_mr *mr;
	struct iov_iter iter;

	iov_iter_kvec(&iter, WRITE, &kvec, 1, 300);
	CHECK_OK(build_request(buf, &iter));
	*(__le32 *)want = cpu_to_le32(300);
	CHECK_SENDS(buf, want, 304);

	buf = NEW_BUF(.size = 304, .dir = DMA_FROM_DEVICE);
	mr = kept_mr(offer_to_peer(buf, &wr));
	CHECK_OK(peer()->ops->post(peer(), &wr.wr));
	CHECK_OK(peer_write(mr, 0, want, 304));
	CHECK_OK(fragbuf_received(buf, 304));
	CHECK_MESSAGE(buf, want, 304);
}

/* Whatever memory is like, the buffer then fits a QP that the device can make. */
static void sizing_a_qp(void)
{
	struct fragbuf_attr attr = { .size = SZ_8K, .frag_size = SZ_4K };
	const struct ib_device_attr *dev = &env.dev->attrs;
	struct ib_recv_wr wr = {};
	struct ib_qp_cap cap = {};

	CHECK_OK(size_my_qp(env.dev, &attr, &cap));
	CHECK_EQ(cap.max_send_sge, 2);

	attr = (struct fragbuf_attr){ .size = SZ_256K };
	CHECK_OK(size_my_qp(env.dev, &attr, &cap));
	CHECK(cap.max_send_sge <= dev->max_send_sge && cap.max_recv_sge <= dev->max_recv_sge);
	CHECK_OK(fragbuf_prep_recv(kept_buf(MUST(try_alloc(&attr))), &wr));
	CHECK(wr.num_sge <= cap.max_recv_sge);

	attr = (struct fragbuf_attr){ .size = SZ_1M, .frag_size = SZ_4K };
	CHECK_EQ(size_my_qp(env.dev, &attr, &cap), -EMSGSIZE);
}

struct my_recv {
	struct ib_cqe cqe;
	struct my_conn *conn;
	struct fragbuf *buf;
};

struct my_conn {
	struct ib_pd *pd;
	struct ib_qp *qp;
	struct fragbuf_pool *pool;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_io *io;

	/* The rest is how the cases play the transport and the server. */
	struct link *link;
	struct my_recv recv;
	u8 message[64];
	size_t message_len;
	struct completion handled;
	struct link_op request, inv, reply;
	struct ib_send_wr request_wr;
	struct fragbuf_seg offered;
	struct fragbuf *file;
	enum { SERVER_REPLIES, SERVER_INVALIDATES, SERVER_DIES } server;
};

static void handle_message(struct my_conn *conn, struct fragbuf *buf)
{
	conn->message_len = fragbuf_len(buf);
	fragbuf_read(buf, 0, conn->message, min(fragbuf_len(buf), sizeof(conn->message)));
	complete(&conn->handled);
}

static void post_recv(struct my_recv *recv)
{
	struct ib_recv_wr wr = { .wr_cqe = &recv->cqe };

	if (fragbuf_prep_recv(recv->buf, &wr) || ib_post_recv(recv->conn->qp, &wr, NULL))
		fragbuf_free(recv->buf);
}

static void recv_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct my_recv *recv = container_of(wc->wr_cqe, struct my_recv, cqe);

	if (fragbuf_received_wc(recv->buf, wc)) {
		fragbuf_free(recv->buf);	/* flushed: the connection is ending */
		return;
	}
	handle_message(recv->conn, recv->buf);
	post_recv(recv);
}

/* The request is an empty SEND; the server learns of the segment through @conn. */
static struct ib_send_wr *encode_request(struct my_conn *conn, const struct fragbuf_seg *seg)
{
	conn->offered = *seg;
	conn->request_wr = (struct ib_send_wr){
		.opcode		= IB_WR_SEND,
		.send_flags	= IB_SEND_SIGNALED,
		.wr_cqe		= link_op_init(&conn->request),
	};
	link_op_init(&conn->inv);
	return &conn->request_wr;
}

static int wait_for_reply(struct my_conn *conn, struct ib_wc *wc)
{
	struct ib_send_wr reply = { .opcode = IB_WR_SEND };
	struct ib_rdma_wr write = {};
	struct ib_recv_wr recv = {};

	CHECK_OK(link_op_wait(conn->link, &conn->request));
	CHECK_OK(link_op_wait(conn->link, &conn->reply));
	if (conn->server == SERVER_DIES)
		return -ECONNRESET;

	CHECK_OK(fragbuf_prep_send(conn->file, &write.wr));
	CHECK_OK(link_rdma(conn->link, LINK_FAR, &write, IB_WR_RDMA_WRITE, conn->offered.rkey,
			   conn->offered.addr));
	fragbuf_sent(conn->file);
	if (conn->server == SERVER_INVALIDATES) {
		reply.opcode = IB_WR_SEND_WITH_INV;
		reply.ex.invalidate_rkey = conn->offered.rkey;
	}
	return link_send(conn->link, LINK_FAR, &reply, &recv, wc);
}

static int wait_for_inv(struct my_conn *conn, struct ib_wc *wc)
{
	int err = link_op_wait(conn->link, &conn->inv);

	*wc = conn->inv.wc;
	return err;
}

/* Has the server write into @to, and returns how many bytes it was offered. */
static ssize_t read_file(struct my_conn *conn, struct iov_iter *to)
{
	struct fragbuf_io *io = conn->io;
	struct fragbuf_seg seg;
	struct ib_send_wr *wr;
	struct ib_wc wc;
	ssize_t len;
	u32 nr = 1;
	int err;

	len = fragbuf_io_add_iter(io, to, SIZE_MAX);
	err = len < 0 ? len : fragbuf_io_map(io, DMA_FROM_DEVICE);
	if (!err)
		len = fragbuf_io_register(io, conn->mrs, IB_ACCESS_REMOTE_WRITE, &seg, &nr,
					  GFP_NOFS);
	if (err || len < 0)
		return fragbuf_io_abort(io) ?: err ?: len;	/* nothing was posted */

	wr = fragbuf_io_prep_reg(io, encode_request(conn, &seg));
	err = ib_post_send(conn->qp, wr, NULL) ?: wait_for_reply(conn, &wc);
	if (err)
		goto broken;

	fragbuf_io_invalidated_by(io, &wc);
	wr = fragbuf_io_prep_inv(io, NULL, fragbuf_io_wr_id(&conn->inv.cqe));
	if (wr)
		err = ib_post_send(conn->qp, wr, NULL) ?: wait_for_inv(conn, &wc);
	err = err ?: fragbuf_io_finish(io, &wc);
	if (!err)
		return len;
broken:
	ib_drain_qp(conn->qp);		/* now nothing names the I/O's MRs */
	return fragbuf_io_abort(io) ?: err;
}

static void destroy_my_qp(struct my_conn *conn)
{
	conn->link->broken = true;
	link_close(conn->link);
}

static void my_remove(struct ib_device *dev, void *data)
{
	struct my_conn *conn = data;

	ib_drain_qp(conn->qp);		/* each flushed request frees its buffer */
	destroy_my_qp(conn);
	fragbuf_io_free(conn->io);
	fragbuf_mr_pool_destroy(conn->mrs);
	fragbuf_pool_destroy(conn->pool);
	ib_dealloc_pd(conn->pd);
}

static struct my_conn *the_conn;
static struct ib_client my_client;

static int my_add(struct ib_device *dev)
{
	if (dev != the_conn->pd->device)
		return -ENODEV;
	ib_set_client_data(dev, &my_client, the_conn);
	return 0;
}

static void unregister_my_client(void *conn)
{
	ib_unregister_client(&my_client);
}

/* A connection that my_remove() takes down, called by the core, when it is dropped. */
static struct my_conn *new_conn(void)
{
	struct fragbuf_pool_attr pool = { .buf = { .size = 64, .dir = DMA_FROM_DEVICE } };
	struct fragbuf_mr_pool_attr mrs = { .count = 1, .max_len = SZ_64K };
	struct my_conn *conn = (struct my_conn *)scratch(sizeof(*conn));
	struct fragbuf_io_attr io = { .max_len = SZ_64K };

	conn->pd = MUST(ib_alloc_pd(env.dev, 0));
	conn->link = MUST(link_open(conn->pd));
	conn->qp = conn->link->qp[LINK_NEAR];
	conn->pool = fragbuf_pool_share(env.dev, &pool);
	conn->mrs = fragbuf_mr_pool_create(conn->pd, &mrs);
	conn->io = fragbuf_io_alloc(conn->pd, &io, GFP_KERNEL);
	init_completion(&conn->handled);

	the_conn = conn;
	my_client = (struct ib_client){ .name = "myfs", .add = my_add, .remove = my_remove };
	CHECK_OK(ib_register_client(&my_client));
	keep(&my_client, unregister_my_client);
	CHECK(!IS_ERR(conn->pool) && !IS_ERR(conn->mrs) && !IS_ERR(conn->io));
	return conn;
}

static struct fragbuf *server_buffer(struct my_conn *conn, size_t size)
{
	struct fragbuf_attr attr = { .size = size, .dir = DMA_TO_DEVICE, .max_sge = 1 };

	return kept_buf(MUST(fragbuf_alloc(conn->pd, &attr, GFP_KERNEL)));
}

static void receive_loop_and_removal(void)
{
	long buffers = usage().buffers;
	struct my_conn *conn = new_conn();
	struct fragbuf *out = server_buffer(conn, 64);
	size_t len;

	conn->recv.conn = conn;
	conn->recv.cqe.done = recv_done;
	conn->recv.buf = MUST(fragbuf_pool_get(conn->pool, conn->pd, GFP_KERNEL));
	post_recv(&conn->recv);

	for (len = 1; len <= 64; len *= 4) {
		struct ib_send_wr wr = { .opcode = IB_WR_SEND };
		u8 *want = fill_random(out, len);

		CHECK_OK(fragbuf_prep_send(out, &wr));
		CHECK_OK(link_post(conn->link, LINK_FAR, &wr));
		CHECK(wait_for_completion_timeout(&conn->handled, conn->link->patience));
		/* iWARP does not wait for the buffer to be posted again. */
		flush_work(&conn->link->cq->work);
		fragbuf_sent(out);
		CHECK_EQ(conn->message_len, len);
		CHECK_BYTES(conn->message, want, len);
	}

	drop(out);
	drop(&my_client);
	CHECK_EQ(usage().buffers, buffers);
}

static ssize_t try_read_file(struct my_conn *conn, u8 *memory, size_t len)
{
	struct ib_recv_wr request = { .wr_cqe = link_op_init(&conn->reply) };
	struct kvec kvec = { .iov_base = memory, .iov_len = len };
	struct iov_iter to;

	iov_iter_kvec(&to, READ, &kvec, 1, len);
	CHECK_OK(ib_post_recv(conn->link->qp[LINK_FAR], &request, NULL));
	return read_file(conn, &to);
}

static void free_memory(void *memory)
{
	kfree(memory);
}

static void whole_request(void)
{
	u8 *memory = keep(MUST(kzalloc(SZ_16K, GFP_KERNEL)), free_memory), *want;
	struct my_conn *conn = new_conn();
	long mappings;

	conn->file = server_buffer(conn, SZ_16K);
	mappings = usage().mappings;
	for (conn->server = SERVER_REPLIES; conn->server != SERVER_DIES; conn->server++) {
		want = fill_random(conn->file, SZ_16K);
		CHECK_EQ(try_read_file(conn, memory, SZ_16K), SZ_16K);
		CHECK_BYTES(memory, want, SZ_16K);
	}

	CHECK_EQ(try_read_file(conn, memory, SZ_16K), -ECONNRESET);
	CHECK_BYTES(memory, want, SZ_16K);
	CHECK_EQ(usage().mappings, mappings);
}

const struct test_case docs_examples_cases[] = {
	CASE(api_guide, ON_ANY),
	CASE(sizing_a_qp, ON_ANY),
	CASE(receive_loop_and_removal, ON_WIRE),
	CASE(whole_request, ON_WIRE),
	{}
};
