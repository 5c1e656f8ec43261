// SPDX-License-Identifier: GPL-2.0
/* The code that docs/ quotes, and cases that run it. */
#include "hooks/link.h"
#include "request.h"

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
	attr->max_sge = geo.max_sge;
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
	CHECK(cap.max_send_sge == 2 && attr.max_sge == 2);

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
	struct fragbuf *flow;
	struct ib_send_wr flow_wr;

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
	const u8 *bytes;
	enum { SERVER_REPLIES, SERVER_INVALIDATES, SERVER_DIES } server;
};

/* After an error, free both as usual. */
static int set_up_io(struct my_conn *conn, size_t max_len)
{
	struct fragbuf_mr_pool_attr mrs = { .name = "myfs-mrs" };
	struct fragbuf_io_attr io = { .max_len = max_len };
	struct fragbuf_io_limits limits;
	int err;

	err = fragbuf_io_query(conn->pd->device, &io, NULL, &limits);
	if (err || !limits.max_mrs)
		return err ?: -EOPNOTSUPP;

	mrs.count = limits.max_mrs;	/* enough for one request; the pool can grow */
	mrs.max_len = limits.mr_len;
	conn->mrs = fragbuf_mr_pool_create(conn->pd, &mrs);
	conn->io = fragbuf_io_alloc(conn->pd, &io, GFP_KERNEL);
	return PTR_ERR_OR_ZERO(conn->mrs) ?: PTR_ERR_OR_ZERO(conn->io) ?:
	       fragbuf_mr_pool_set_max(conn->mrs, 64 * limits.max_mrs);
}

static int set_up_flow_control(struct my_conn *conn)
{
	struct fragbuf_attr attr = { .size = 1, .dir = DMA_TO_DEVICE };

	conn->flow_wr = (struct ib_send_wr){ .opcode = IB_WR_SEND };
	conn->flow = fragbuf_alloc(conn->pd, &attr, GFP_NOFS);
	return PTR_ERR_OR_ZERO(conn->flow) ?: fragbuf_set_len(conn->flow, 1) ?:
	       fragbuf_prep_send(conn->flow, &conn->flow_wr);
}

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

	CHECK_OK(fragbuf_reset(conn->file));
	CHECK_OK(fragbuf_write(conn->file, 0, conn->bytes, conn->offered.len));
	conn->bytes += conn->offered.len;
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

/* Has the server write into the start of @to, and returns by how much that has advanced. */
static ssize_t read_by_hand(struct my_conn *conn, struct iov_iter *to)
{
	struct fragbuf_io *io = conn->io;
	struct iov_iter rest = *to;
	struct fragbuf_seg seg;
	struct ib_send_wr *wr;
	struct ib_wc wc;
	ssize_t len;
	u32 nr = 1;
	int err;

	if (iov_iter_rw(to) != READ)
		return -EINVAL;
	len = fragbuf_io_register_iter(io, conn->mrs, &rest, SIZE_MAX, &seg, &nr, GFP_NOFS);
	if (len <= 0)
		return len;

	wr = fragbuf_io_prep_reg(io, encode_request(conn, &seg));
	err = PTR_ERR_OR_ZERO(wr) ?: ib_post_send(conn->qp, wr, NULL) ?: wait_for_reply(conn, &wc);
	if (err)
		goto broken;

	fragbuf_io_invalidated_by(io, &wc);
	wr = fragbuf_io_prep_inv(io, NULL, fragbuf_io_wr_id(&conn->inv.cqe));
	if (wr)
		err = PTR_ERR_OR_ZERO(wr) ?: ib_post_send(conn->qp, wr, NULL) ?:
		      wait_for_inv(conn, &wc);
	err = err ?: fragbuf_io_finish(io, &wc);
	if (err)
		goto broken;
	*to = rest;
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
	struct my_conn *conn = (struct my_conn *)scratch(sizeof(*conn));
	int err;

	conn->pd = MUST(ib_alloc_pd(env.dev, 0));
	conn->link = MUST(link_open(conn->pd));
	conn->qp = conn->link->qp[LINK_NEAR];
	conn->pool = fragbuf_pool_share(env.dev, &pool);
	err = set_up_io(conn, SZ_64K);
	init_completion(&conn->handled);

	the_conn = conn;
	my_client = (struct ib_client){ .name = "myfs", .add = my_add, .remove = my_remove };
	CHECK_OK(ib_register_client(&my_client));
	keep(&my_client, unregister_my_client);
	CHECK_OK(PTR_ERR_OR_ZERO(conn->pool) ?: err);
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

static ssize_t try_read(struct my_conn *conn, struct iov_iter *to)
{
	struct ib_recv_wr request = { .wr_cqe = link_op_init(&conn->reply) };

	CHECK_OK(ib_post_recv(conn->link->qp[LINK_FAR], &request, NULL));
	return read_by_hand(conn, to);
}

/* A range of 512 bytes, and then one that starts inside a page and is longer than the I/O. */
static void whole_request(void)
{
	struct page_set *set = new_page_set(SZ_256K, 0);
	const struct kvec ranges[] = {
		{ set->addr + 256, 512 }, { set->addr + PAGE_SIZE + 256, SZ_128K },
	};
	size_t len = 512 + SZ_128K;
	struct my_conn *conn = new_conn();
	struct iov_iter to;
	long mappings;

	conn->file = server_buffer(conn, SZ_64K);
	mappings = usage().mappings;
	for (conn->server = SERVER_REPLIES; conn->server != SERVER_DIES; conn->server++) {
		conn->bytes = random_data(len);
		memcpy(set->want + 256, conn->bytes, 512);
		memcpy(set->want + PAGE_SIZE + 256, conn->bytes + 512, SZ_128K);
		for (iov_iter_kvec(&to, READ, ranges, 2, len); iov_iter_count(&to); ) {
			size_t left = iov_iter_count(&to);
			ssize_t got = try_read(conn, &to);

			CHECK(got > 0 && got == left - iov_iter_count(&to));
		}
		CHECK_PAGES(set);
	}
	CHECK_EQ(read_by_hand(conn, &to), 0);
	iov_iter_kvec(&to, WRITE, ranges, 2, len);
	CHECK_EQ(read_by_hand(conn, &to), -EINVAL);

	iov_iter_kvec(&to, READ, ranges, 2, len);
	CHECK_EQ(try_read(conn, &to), -ECONNRESET);
	CHECK_EQ(iov_iter_count(&to), len);
	CHECK_PAGES(set);
	CHECK_EQ(usage().mappings, mappings);
}

static void flow_control(void)
{
	struct my_conn *conn = (struct my_conn *)scratch(sizeof(*conn));
	int err, i;

	conn->pd = env.pd;
	err = set_up_flow_control(conn);
	kept_buf(conn->flow);
	CHECK_OK(err);
	for (i = 0; i < 3; i++) {
		struct ib_send_wr wr = conn->flow_wr;
		u8 *got = random_data(1);

		CHECK_EQ(peer()->ops->take(peer(), &wr, got), 1);
		CHECK_EQ(*got, 0);
	}
}

struct my_file {
	struct rw_semaphore lock;
	struct ib_device *dev;
	struct fragbuf_region *region;
};

/* Replaces the file's buffer. Reads and writes start their I/Os under down_read(). */
static long ioctl_register_buffer(struct my_file *file, void __user *addr, size_t len)
{
	struct iovec iov = { .iov_base = addr, .iov_len = len };
	struct fragbuf_region *region;
	struct iov_iter iter;
	int err;

	if (!access_ok(addr, len))
		return -EFAULT;
	iov_iter_init(&iter, READ, &iov, 1, len);
	region = fragbuf_region_pin(file->dev, &iter, len, DMA_BIDIRECTIONAL, GFP_KERNEL_ACCOUNT);
	if (IS_ERR(region))
		return PTR_ERR(region);

	down_write(&file->lock);
	err = fragbuf_region_free(file->region);	/* -EBUSY while an I/O is on it */
	if (!err)
		file->region = region;
	up_write(&file->lock);
	if (err)
		fragbuf_region_free(region);
	return err;
}

static void release_file(void *data)
{
	struct my_file *file = data;

	fragbuf_region_free(file->region);
}

static void registering_a_buffer(void)
{
	struct my_file *file = (struct my_file *)scratch(sizeof(*file));
	struct area *area = new_area(4 * PAGE_SIZE);
	u8 *want = scratch(PAGE_SIZE), *got = scratch(PAGE_SIZE);
	struct test_io *req;

	init_rwsem(&file->lock);
	file->dev = env.dev;
	keep(file, release_file);
	req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);

	CHECK_EQ(ioctl_register_buffer(file, area->user, 0), -EINVAL);
	CHECK_EQ(ioctl_register_buffer(file, NULL, PAGE_SIZE), -EFAULT);
	CHECK_EQ(ioctl_register_buffer(file, (void __user __force *)file, 1), -EFAULT);
	CHECK_OK(ioctl_register_buffer(file, area->user, PAGE_SIZE));
	CHECK_OK(ioctl_register_buffer(file, area->user, area->size));

	start_on_region(req, file->region, PAGE_SIZE, PAGE_SIZE, DMA_FROM_DEVICE);
	CHECK_EQ(ioctl_register_buffer(file, area->user, PAGE_SIZE), -EBUSY);
	CHECK_EQ(usage().pinned_pages, 4);
	remote_scribble(req, 0, want, PAGE_SIZE);
	end_request(req);
	area_get(area, KIND_IOVEC, PAGE_SIZE, got, PAGE_SIZE);
	CHECK_BYTES(got, want, PAGE_SIZE);
}

const struct test_case docs_examples_cases[] = {
	CASE(api_guide, ON_ANY),
	CASE(sizing_a_qp, ON_ANY),
	CASE(receive_loop_and_removal, ON_WIRE),
	CASE(whole_request, ON_WIRE),
	CASE(flow_control, ON_ANY),
	CASE(registering_a_buffer, ON_ANY),
	{}
};
