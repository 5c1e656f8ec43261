// SPDX-License-Identifier: GPL-2.0
/* Ownership, direction and SGE lists. */
#include "helpers.h"
#include "hooks/link.h"

static void send_and_receive(void)
{
	static const size_t lengths[] = { 1, 4095, 4096, 4097, 10000, 0, 64 };
	struct fragbuf *out = NEW_BUF(.size = 10000, .frag_size = 4096, .dir = DMA_TO_DEVICE);
	struct fragbuf *in = NEW_BUF(.size = 10000, .frag_size = recv_frag_size(10000, 4096),
				     .dir = DMA_FROM_DEVICE);
	int i;

	for (i = 0; i < ARRAY_SIZE(lengths); i++) {
		CHECK_SENDS(out, fill_random(out, lengths[i]), lengths[i]);
		CHECK_MESSAGE(in, deliver(in, lengths[i]), lengths[i]);
	}
}

static void sets_only_the_list(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 8192, .frag_size = 4096);
	struct ib_send_wr send, send_want;
	struct ib_recv_wr recv, recv_want;

	memset(&send, 0xa5, sizeof(send));
	memset(&send_want, 0xa5, sizeof(send));
	fill_random(buf, 4097);
	CHECK_OK(fragbuf_prep_send(buf, &send));
	send_want.sg_list = send.sg_list;
	send_want.num_sge = 2;
	CHECK(!memcmp(&send, &send_want, sizeof(send)));
	CHECK(send.sg_list[0].length == 4096 && send.sg_list[1].length == 1);
	CHECK_EQ(send.sg_list[1].lkey, env.pd->local_dma_lkey);
	fragbuf_sent(buf);

	memset(&recv, 0xa5, sizeof(recv));
	memset(&recv_want, 0xa5, sizeof(recv));
	CHECK_OK(fragbuf_prep_recv(buf, &recv));
	recv_want.sg_list = recv.sg_list;
	recv_want.num_sge = 2;
	CHECK(!memcmp(&recv, &recv_want, sizeof(recv)));
	CHECK_EQ(recv.sg_list[1].length, 4096);
	fragbuf_sent(buf);

	CHECK_EQ(fill_from(buf, NULL, 0), 0);
	CHECK_OK(fragbuf_prep_send(buf, &send));
	CHECK_EQ(send.num_sge, 0);
}

static void check_recv_list(struct fragbuf *buf, const struct ib_pd *pd, u32 first_len)
{
	struct ib_recv_wr wr = {};

	CHECK_OK(fragbuf_prep_recv(buf, &wr));
	CHECK(wr.sg_list[0].length == first_len && wr.sg_list[1].length == 1024);
	CHECK(wr.sg_list[0].lkey == pd->local_dma_lkey && wr.sg_list[1].lkey == pd->local_dma_lkey);
	fragbuf_sent(buf);
}

/* A whole list is kept from one prep to the next, for as long as it is right. */
static void list_follows_changes(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 2040, 1024, .headroom = 8 }, 1, 1);
	struct ib_pd *other = new_pd(env.dev);
	struct fragbuf *buf = pool_buf(pool);

	check_recv_list(buf, env.pd, 1016);
	CHECK_SENDS(buf, fill_random(buf, 1020), 1020);
	check_recv_list(buf, env.pd, 1016);
	MUST(fragbuf_push(buf, 8));
	check_recv_list(buf, env.pd, 1024);
	CHECK_OK(fragbuf_reset(buf));
	check_recv_list(buf, env.pd, 1016);
	drop(buf);
	check_recv_list(kept_buf(fragbuf_pool_get(pool, other, GFP_KERNEL)), other, 1016);
}

static void one_owner(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 5000, .frag_size = 4096, .headroom = 8);
	u8 *data = fill_random(buf, 5000), byte = 0;
	struct ib_send_wr send = {};
	struct ib_recv_wr recv = {};
	int way;

	for (way = 0; way < 3; way++) {
		CHECK_OK(way == 0 ? fragbuf_prep_send(buf, &send) :
			 way == 1 ? fragbuf_prep_recv(buf, &recv) : fragbuf_prep_remote(buf));
		CHECK_EQ(fill_from(buf, &byte, 1), -EBUSY);
		CHECK_EQ(drain_to(buf, 0, &byte, 1), -EBUSY);
		CHECK_EQ(fragbuf_write(buf, 0, &byte, 1), -EBUSY);
		CHECK_EQ(fragbuf_read(buf, 0, &byte, 1), -EBUSY);
		CHECK_ERR(fragbuf_peek(buf, 0, 1), -EBUSY);
		CHECK_ERR(fragbuf_poke(buf, 0, 1), -EBUSY);
		CHECK_ERR(fragbuf_push(buf, 1), -EBUSY);
		CHECK_EQ(fragbuf_set_len(buf, 1), -EBUSY);
		CHECK_EQ(fragbuf_reset(buf), -EBUSY);
		CHECK_EQ(fragbuf_resize(buf, 1, GFP_KERNEL), -EBUSY);
		CHECK_EQ(fragbuf_prep_send(buf, &send), -EBUSY);
		CHECK_EQ(fragbuf_prep_recv(buf, &recv), -EBUSY);
		CHECK_EQ(fragbuf_prep_remote(buf), -EBUSY);
		fragbuf_sent(buf);
		fragbuf_sent(buf);
		CHECK_MESSAGE(buf, data, 5000);
	}

	CHECK_EQ(fragbuf_received(buf, 1), -EINVAL);
	CHECK_MESSAGE(buf, data, 5000);
	CHECK_OK(fragbuf_prep_recv(buf, &recv));
	CHECK_EQ(fragbuf_received(buf, 5001), -EINVAL);
	CHECK_MESSAGE(buf, data, 0);
}

static int take_back(struct fragbuf *buf, enum ib_wc_status status, enum ib_wc_opcode opcode,
		     u32 len)
{
	struct ib_wc wc = { .status = status, .opcode = opcode, .byte_len = len };
	struct ib_recv_wr wr;

	fill_random(buf, 100);
	CHECK_OK(fragbuf_prep_recv(buf, &wr));
	return fragbuf_received_wc(buf, &wc);
}

static void take_back_by_completion(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 100);
	u8 *data = random_data(60);
	struct ib_recv_wr wr = {};
	struct ib_wc wc;

	CHECK_OK(fragbuf_prep_recv(buf, &wr));
	CHECK_OK(peer()->ops->give(peer(), &wr, data, 60, 0, &wc));
	CHECK_OK(fragbuf_received_wc(buf, &wc));
	CHECK_EQ(fragbuf_received_wc(buf, &wc), -EINVAL);
	CHECK_MESSAGE(buf, data, 60);

	/* A failed completion's opcode and length mean nothing. */
	CHECK_EQ(take_back(buf, IB_WC_WR_FLUSH_ERR, IB_WC_RECV, 60), -EIO);
	CHECK_MESSAGE(buf, NULL, 0);
	CHECK_EQ(take_back(buf, IB_WC_SUCCESS, IB_WC_RECV, 101), -EINVAL);
	CHECK_MESSAGE(buf, NULL, 0);
	/* This length is the WRITE's, which may be far more than the buffer. */
	CHECK_OK(take_back(buf, IB_WC_SUCCESS, IB_WC_RECV_RDMA_WITH_IMM, SZ_1M));
	CHECK_MESSAGE(buf, NULL, 0);
}

static void direction(void)
{
	struct fragbuf *out = NEW_BUF(.size = 100, .dir = DMA_TO_DEVICE);
	struct fragbuf *in = NEW_BUF(.size = 100, .dir = DMA_FROM_DEVICE);
	struct kvec kvec = { fill_random(out, 100), 100 };
	struct ib_send_wr send = {};
	struct ib_recv_wr recv = {};
	struct iov_iter iter;

	CHECK_EQ(fill_from(in, kvec.iov_base, 1), -EINVAL);
	CHECK_EQ(fragbuf_write(in, 0, kvec.iov_base, 1), -EINVAL);
	CHECK_EQ(fragbuf_prep_send(in, &send), -EINVAL);
	CHECK_EQ(fragbuf_prep_recv(out, &recv), -EINVAL);
	CHECK_OK(fragbuf_prep_remote(out));
	CHECK_EQ(fragbuf_received(out, 1), -EINVAL);
	fragbuf_sent(out);

	iov_iter_kvec(&iter, READ, &kvec, 1, 100);
	CHECK_EQ(fragbuf_fill(out, &iter), -EINVAL);
	CHECK_EQ(fragbuf_append(out, &iter), -EINVAL);
	iov_iter_kvec(&iter, WRITE, &kvec, 1, 100);
	CHECK_EQ(fragbuf_drain(out, 0, &iter), -EINVAL);
	CHECK_EQ(iov_iter_count(&iter), 100);
	CHECK_MESSAGE(out, kvec.iov_base, 100);
}

static void sge_limits(void)
{
	u32 limit = max(env.dev->attrs.max_send_sge, env.dev->attrs.max_recv_sge);
	size_t fits = env.dev->attrs.max_send_sge * 128;
	struct fragbuf *buf = NEW_BUF(.size = (limit + 1) * 128, .frag_size = 128);
	struct ib_send_wr send = {};
	struct ib_recv_wr recv = {};
	u8 *data = fill_random(buf, fits + 1);

	CHECK_EQ(fragbuf_prep_send(buf, &send), -EMSGSIZE);
	CHECK_EQ(fragbuf_prep_recv(buf, &recv), -EMSGSIZE);
	CHECK(!send.sg_list && !recv.sg_list);
	CHECK_OK(fragbuf_set_len(buf, fits));
	CHECK_SENDS(buf, data, fits);

	fragbuf_set_max_sge(buf, 2);
	CHECK_OK(fragbuf_set_len(buf, 257));
	CHECK_EQ(fragbuf_prep_send(buf, &send), -EMSGSIZE);
	fragbuf_set_max_sge(buf, 0);
	CHECK_SENDS(buf, data, 257);
}

static void two_buffers_one_send(void)
{
	struct fragbuf *bufs[] = {
		NEW_BUF(.size = 64), NEW_BUF(.size = 64), NEW_BUF(.size = 8192, .frag_size = 4096),
	};
	struct fragbuf *odd[2] = { bufs[0], bufs[0] };
	u8 *data = random_data(5023);
	struct ib_send_wr wr = {};
	struct ib_sge sge[3];

	CHECK_EQ(fill_from(bufs[0], data, 23), 23);
	CHECK_EQ(fill_from(bufs[2], data + 23, 5000), 5000);

	CHECK_EQ(fragbuf_prep_sendv(bufs, 0, sge, 3, &wr), -EINVAL);
	CHECK_EQ(fragbuf_prep_sendv(bufs, 3, sge, 2, &wr), -EMSGSIZE);
	CHECK_EQ(fragbuf_prep_sendv(odd, 2, sge, 3, &wr), -EBUSY);
	odd[1] = NEW_BUF(.size = 64, .dir = DMA_FROM_DEVICE);
	CHECK_EQ(fragbuf_prep_sendv(odd, 2, sge, 3, &wr), -EINVAL);
	odd[1] = kept_buf(fragbuf_alloc(new_pd(env.dev), &(struct fragbuf_attr){ 64 }, GFP_KERNEL));
	CHECK_EQ(fragbuf_prep_sendv(odd, 2, sge, 3, &wr), -EINVAL);
	CHECK(!wr.sg_list);

	CHECK_OK(fragbuf_prep_sendv(bufs, 3, sge, 3, &wr));
	CHECK_TAKEN(&wr, data, 5023);
	CHECK_EQ(fragbuf_reset(bufs[0]), -EBUSY);
	CHECK_EQ(fragbuf_reset(bufs[2]), -EBUSY);
}

static void read_into(size_t size, size_t len)
{
	struct fragbuf *buf = NEW_BUF(.size = size, .frag_size = PAGE_SIZE, .dir = DMA_FROM_DEVICE,
				      .backing = &new_backing(NULL)->backing);
	bool iwarp = rdma_protocol_iwarp(env.dev, 1);
	int access = fragbuf_read_access(buf, len);
	struct ib_rdma_wr wr = {};
	u8 *data = scratch(size);
	struct fragbuf_mr *mr;

	CHECK_EQ(!!access, iwarp || PFN_UP(len) > env.dev->attrs.max_sge_rd);
	CHECK_EQ(fragbuf_prep_read(buf, 0, &wr), -EINVAL);
	CHECK_EQ(fragbuf_prep_read(buf, size + 1, &wr), -EINVAL);
	if (access) {
		CHECK_EQ(fragbuf_prep_read(buf, len, &wr), iwarp ? -EOPNOTSUPP : -EMSGSIZE);
		mr = live_mr(buf, 0, len, iwarp ? IB_ACCESS_LOCAL_WRITE : 0);
		CHECK_EQ(fragbuf_mr_prep_read(mr, len, &wr), -EINVAL);
		mr = live_mr(buf, 0, len, access);
		CHECK_EQ(fragbuf_mr_prep_read(mr, len + 1, &wr), -EMSGSIZE);
		CHECK_OK(fragbuf_mr_prep_read(mr, len, &wr));
	} else {
		CHECK_OK(fragbuf_prep_read(buf, len, &wr));
	}

	randomize(data, len);
	CHECK_OK(peer()->ops->serve(peer(), &wr, data, len));
	/* What a caller claims beyond the READ is zero. */
	CHECK_OK(fragbuf_received(buf, size));
	CHECK_MESSAGE(buf, data, size);
}

static void read_sink(void)
{
	read_into(3 * PAGE_SIZE, 100);
	read_into(3 * PAGE_SIZE, 2 * PAGE_SIZE + 1);
	read_into(mr_bytes(40), mr_bytes(40) - 1);
}

#define POSTED	16

struct posted {
	struct ib_cqe cqe;
	struct fragbuf *buf;
	struct fragbuf_mr *mr;
	atomic_t *failed;
};

/* What a client's completion handler does with a flush. */
static void posted_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct posted *p = container_of(wc->wr_cqe, struct posted, cqe);

	atomic_add(wc->status != IB_WC_SUCCESS, p->failed);
	fragbuf_mr_discard(p->mr);
	fragbuf_free(p->buf);
}

struct flight {
	struct link *link;
	struct fragbuf_pool *pool;
	struct fragbuf_mr_pool *mrs;
	struct posted posted[POSTED];
	atomic_t failed;
};

/* Posts receives on the near side, half of them through a registration. */
static struct flight *take_off(void)
{
	struct flight *f = (struct flight *)scratch(sizeof(*f));
	int i;

	f->pool = NEW_POOL(.buf = { 2 * PAGE_SIZE, PAGE_SIZE }, .max = POSTED);
	f->mrs = new_mr_pool(env.pd, POSTED / 2, 2 * PAGE_SIZE, 0);
	f->link = new_link();

	for (i = 0; i < POSTED; i++) {
		struct posted *p = &f->posted[i];
		struct ib_recv_wr wr = { .wr_cqe = &p->cqe };
		struct ib_reg_wr reg = {};

		*p = (struct posted){ { posted_done }, pool_buf(f->pool), .failed = &f->failed };
		if (i % 2) {
			p->mr = kept_mr(fragbuf_mr_pool_get(f->mrs, p->buf, 0, 2 * PAGE_SIZE,
							    IB_ACCESS_REMOTE_WRITE, GFP_KERNEL));
			fragbuf_mr_prep_reg(p->mr, &reg);
			CHECK_OK(link_post(f->link, LINK_NEAR, &reg.wr));
		}
		CHECK_OK(p->mr ? fragbuf_mr_prep_recv(p->mr, &wr) : fragbuf_prep_recv(p->buf, &wr));
		CHECK_OK(ib_post_recv(f->link->qp[LINK_NEAR], &wr, NULL));
		forget(p->buf);
		if (p->mr)
			forget(p->mr);
	}
	return f;
}

/* Everything has come back, and works on a new connection. */
static void check_landed(struct flight *f)
{
	struct fragbuf *buf = NULL;
	int i;

	link_break(f->link);
	CHECK_EQ(atomic_read(&f->failed), POSTED);
	usage();
	for (i = 0; i < POSTED; i++)
		buf = kept_buf(fragbuf_pool_get(f->pool, env.pd, GFP_NOWAIT));
	for (i = 0; i < POSTED / 2; i++)
		CHECK_OK(post_reg(kept_mr(fragbuf_mr_pool_get(f->mrs, buf, 0, 100, ANY_ACCESS,
							      GFP_NOWAIT))));
	CHECK_MESSAGE(buf, deliver(buf, 5000), 5000);
}

static void qp_in_error(void)
{
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };
	struct flight *f = take_off();

	CHECK_OK(ib_modify_qp(f->link->qp[LINK_NEAR], &error, IB_QP_STATE));
	check_landed(f);
}

static void peer_gone(void)
{
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };
	struct fragbuf *buf = NEW_BUF(.size = 5000, .frag_size = 4096);
	struct ib_rdma_wr wr = {};
	struct flight *f = take_off();
	u8 *data = fill_random(buf, 5000);

	CHECK_OK(ib_modify_qp(f->link->qp[LINK_FAR], &error, IB_QP_STATE));
	/* rxe retries for ever, so the client is the one to give up. */
	f->link->patience = HZ;
	CHECK_OK(fragbuf_prep_send(buf, &wr.wr));
	CHECK(link_rdma(f->link, LINK_NEAR, &wr, IB_WR_RDMA_WRITE, 0, 0));
	fragbuf_sent(buf);
	check_landed(f);
	CHECK_SENDS(buf, data, 5000);
}

const struct test_case buffer_handover_cases[] = {
	CASE(send_and_receive, ON_WIRE | ON_VARIED, "no-fastreg"),
	CASE(sets_only_the_list, ON_ANY),
	CASE(list_follows_changes, ON_ANY),
	CASE(one_owner, ON_ANY),
	CASE(take_back_by_completion, ON_ANY),
	CASE(direction, ON_ANY),
	CASE(sge_limits, ON_WIRE | ON_VARIED),
	CASE(two_buffers_one_send, ON_ANY, "x722"),
	CASE(read_sink, ON_EVERY),
	CASE(qp_in_error, ON_WIRE),
	CASE(peer_gone, ON_WIRE),
	{}
};
