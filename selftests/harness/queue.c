// SPDX-License-Identifier: GPL-2.0
/* A send queue for a case, and requests for it. */
#include <linux/wait_bit.h>

#include "hooks/link.h"
#include "queue.h"

static void count_room(void *ctx)
{
	atomic_inc(&((struct test_queue *)ctx)->rooms);
}

static void count_failure(void *ctx, const char *why)
{
	struct test_queue *q = ctx;

	q->why = why;
	atomic_inc_return(&q->failures);
}

u32 poll_queue(struct test_queue *q, u32 max)
{
	struct ib_wc wc;
	u32 count;

	if (!q->qp)
		return 0;
	if (q->polling == POLLED_BY_CORE)
		return adapter_qp_dispatch(q->qp, max);
	if (q->polling == POLLED_DIRECT)
		return ib_process_cq_direct(&q->qp->cq.ib, min_t(u32, max, INT_MAX));
	for (count = 0; count < max && ib_poll_cq(&q->qp->cq.ib, 1, &wc) == 1; count++)
		if (!fragbuf_sq_completed(q->sq, &wc))
			q->qp->fault = "the queue does not know its own completion";
	return count;
}

static void poll_all(void *q)
{
	poll_queue(q, U32_MAX);
}

static void end_queue(void *data)
{
	struct test_queue *q = data;

	fragbuf_sq_destroy(q->sq);
	if (!IS_ERR_OR_NULL(q->qp))
		adapter_qp_close(q->qp);
	if (!IS_ERR_OR_NULL(q->link))
		link_close(q->link);
	kfree(q);
}

struct test_queue *new_queue(struct ib_pd *pd, enum adapter_polling polling,
			     struct fragbuf_sq_attr attr)
{
	struct test_queue *q = keep(MUST(kzalloc(sizeof(*q), GFP_KERNEL)), end_queue);

	if (env.adapter)
		q->qp = MUST(adapter_qp_open(pd, attr.max_send_wr, polling));
	else
		q->link = MUST(link_open(pd));
	q->polling = polling;
	attr.has_room = count_room;
	attr.failed = count_failure;
	attr.poll = q->qp && polling == POLLED_BY_WR_ID ? poll_all : NULL;
	attr.ctx = q;
	q->sq = MUST(fragbuf_sq_create(q->qp ? &q->qp->ib : q->link->qp[LINK_NEAR], &attr));
	return q;
}

void close_queue(struct test_queue *q)
{
	fragbuf_sq_drain(q->sq);
	if (q->qp && q->qp->fault)
		FAIL("%s", q->qp->fault);
	CHECK(!q->qp || q->qp->dead || (q->qp->in_error && q->qp->tail == q->qp->head));
	CHECK(atomic_read(&q->failures) <= 1);
	drop(q);
}

bool run_queue(struct test_queue *q)
{
	bool empty = true;

	while (q->qp && (adapter_qp_step(q->qp) != -ENOENT || poll_queue(q, U32_MAX)))
		empty = false;
	return empty;
}

void break_queue(struct test_queue *q)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	CHECK_OK(ib_modify_qp(q->qp ? &q->qp->ib : q->link->qp[LINK_NEAR], &attr, IB_QP_STATE));
}

void count_done(struct fragbuf_req *req, int err)
{
	struct test_req *test = container_of(req, struct test_req, req);

	test->err = err;
	atomic_inc_return(&test->dones);
	wake_up_var(&test->dones);
}

void count_sent(struct fragbuf_req *req, int err)
{
	struct test_req *test = container_of(req, struct test_req, req);

	test->sent_err = err;
	test->sent_late = atomic_read(&test->dones);
	atomic_inc_return(&test->sents);
}

struct test_req *new_req(struct test_io *first, struct test_io *second)
{
	struct test_req *test = (struct test_req *)scratch(sizeof(*test));

	test->req.done = count_done;
	test->req.io[0] = first ? first->io : NULL;
	test->req.io[1] = second ? second->io : NULL;
	return test;
}

void register_islands(struct test_io *io, struct page_set *set, u32 count,
		      enum dma_data_direction dir)
{
	add_islands(io, set, count);
	CHECK_OK(fragbuf_io_map(io->io, dir));
	CHECK_EQ(try_register(io, access_for(dir), GFP_KERNEL), count * ISLAND_LEN);
	CHECK_EQ(io->nr, count);
}

struct test_io *new_sink(u32 keys)
{
	struct page_set *set = new_page_set(keys * PAGE_SIZE, 0);
	struct test_io *io = NEW_REQUEST(new_mr_pool(env.pd, keys, ISLAND_LEN, 0),
					 .max_len = PAGE_SIZE, .max_parts = keys);

	register_islands(io, set, keys, DMA_FROM_DEVICE);
	return io;
}

int send_some(struct test_queue *q, struct test_req *req, gfp_t gfp)
{
	struct ib_pd *pd = q->qp ? q->qp->ib.pd : env.pd;
	struct fragbuf *msg = fragbuf_alloc(pd, &(struct fragbuf_attr){ .size = 8 }, GFP_KERNEL);
	int err;

	if (IS_ERR(msg))
		return PTR_ERR(msg);
	err = fragbuf_set_len(msg, 8) ?: fragbuf_sq_send(q->sq, req ? &req->req : NULL, msg, gfp);
	if (err)
		fragbuf_free(msg);
	return err;
}

int await_done(struct test_queue *q, struct test_req *req)
{
	EVENTUALLY((poll_queue(q, U32_MAX), atomic_read_acquire(&req->dones)));
	CHECK_EQ(atomic_xchg(&req->dones, 0), 1);
	return req->err;
}
