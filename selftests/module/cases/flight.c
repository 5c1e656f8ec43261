// SPDX-License-Identifier: GPL-2.0
/* Faults while buffers are posted. */
#include "helpers.h"
#include "link.h"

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

const struct test_case flight_cases[] = {
	CASE(qp_in_error, ON_WIRE),
	CASE(peer_gone, ON_WIRE),
	{}
};
