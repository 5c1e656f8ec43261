// SPDX-License-Identifier: GPL-2.0
/* Ending a send queue's requests: by a reply, without one, and when things fail. */
#include <linux/delay.h>
#include <linux/wait_bit.h>

#include "queue.h"

static bool is_driver(enum rdma_driver_id id)
{
	return env.dev->ops.driver_id == id;
}

static void step(struct test_queue *q, u32 count)
{
	while (count--)
		CHECK(adapter_qp_step(q->qp) >= 0);
}

/* The common case costs a REG_MR and a SEND, no completion, and no worker. */
static void remote_invalidation(void)
{
	bool awaits = is_driver(RDMA_DRIVER_QEDR) || is_driver(RDMA_DRIVER_HNS);
	struct test_io *sink = new_sink(1);
	struct test_req *req = new_req(sink, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 32, .max_unsignaled = 15);
	struct ib_wc wc;

	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	step(q, 2);
	remote_reply(sink->segs[0].rkey, &wc);
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, &wc));
	CHECK_EQ(atomic_read(&req->dones), !awaits);
	CHECK_EQ(poll_queue(q, U32_MAX), awaits);
	CHECK(atomic_read(&req->dones) == 1 && !req->err);
	CHECK_EQ(q->qp->head, 2);
	close_queue(q);
}

/* As when a task is killed. The connection goes on. */
static void no_reply(void)
{
	struct test_io *sink = new_sink(3);
	struct test_req *req = new_req(sink, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 32, .max_unsignaled = 15);

	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	step(q, 4);
	CHECK(!atomic_read(&req->dones));
	CHECK_OK(remote_touch(&sink->segs[2], 0, true));
	run_queue(q);
	CHECK_OK(await_done(q, req));
	check_keys_dead(sink);
	CHECK_EQ(q->qp->head, has_local_inv() ? 7 : 4);
	CHECK_EQ(q->qp->completions, 1 + is_driver(RDMA_DRIVER_QEDR));
	CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
	close_queue(q);
}

/* After that many of REG_MR, REG_MR, SEND, LOCAL_INV and LOCAL_INV. */
static void flush_after(u32 steps, enum adapter_polling polling)
{
	struct test_io *sink = new_sink(2);
	struct test_req *req = new_req(sink, NULL);
	struct test_queue *q = new_queue(env.pd, polling, (struct fragbuf_sq_attr){
		.max_send_wr = 16, .max_unsignaled = 7,
	});
	bool flushed;
	u32 i;

	req->req.sent = count_sent;
	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	for (i = 0; i < steps; i++) {
		adapter_qp_step(q->qp);
		poll_queue(q, U32_MAX);
	}
	flushed = q->qp->next != q->qp->head;
	break_queue(q);
	/* Nobody drains. Once the SEND has gone, the keys die one way or the other. */
	CHECK_EQ(await_done(q, req), steps < 3 ? -ECONNABORTED : 0);
	CHECK(atomic_read(&req->sents) == 1 && req->sent_err == req->err && !req->sent_late);
	check_keys_dead(sink);
	CHECK_EQ(atomic_read(&q->failures), flushed);
	CHECK(!flushed || !strcmp(q->why, ib_wc_status_msg(IB_WC_WR_FLUSH_ERR)));
	close_queue(q);
}

static void flush_at_each_step(void)
{
	u32 steps;

	for (steps = 0; steps <= 5; steps++)
		flush_after(steps, random_below(NR_POLLINGS));
}

static void flushed_reply(void)
{
	const struct ib_wc wc = { .status = IB_WC_WR_FLUSH_ERR, .wc_flags = ~0 };
	struct test_req *req = new_req(NULL, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);

	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, &wc));
	CHECK_EQ(await_done(q, req), -ECONNABORTED);
	close_queue(q);
}

static void stuck_keys(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct test_io *sink = new_sink(1);
	struct test_req *with_io = new_req(sink, NULL), *with_mr = new_req(NULL, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);
	void *refusal = refuse_deregs(env.adapter);

	with_mr->req.mr = MUST(try_pool_mr(mrs, buf, IB_ACCESS_REMOTE_WRITE, GFP_KERNEL));
	CHECK_OK(send_some(q, with_io, GFP_NOWAIT));
	CHECK_OK(send_some(q, with_mr, GFP_NOWAIT));
	run_queue(q);
	close_queue(q);
	CHECK(atomic_read(&with_io->dones) == 1 && with_io->err == -EBUSY);
	CHECK(atomic_read(&with_mr->dones) == 1 && with_mr->err == -EBUSY);
	CHECK_EQ(usage().stuck_mrs, 2);

	drop(refusal);
	CHECK_OK(fragbuf_io_abort(sink->io));
	EVENTUALLY(!fragbuf_mr_pool_flush(mrs));
	check_keys_dead(sink);
}

struct ending {
	struct test_queue *q;
	struct test_req *req;
	struct ib_wc wc;
};

static int end_errand(void *arg)
{
	struct ending *e = arg;

	return fragbuf_sq_end(e->q->sq, &e->req->req, &e->wc);
}

static void end_user_pages(bool by_peer)
{
	int deregs = atomic_read(&env.adapter->deregs_begun);
	struct area *area = new_area(PAGE_SIZE);
	struct test_io *sink = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);
	u8 *want = scratch(PAGE_SIZE), *got = scratch(PAGE_SIZE);
	struct ending e = { .req = new_req(sink, NULL), .q = NEW_QUEUE(.max_send_wr = 8) };
	struct iovec vec = { .iov_base = area->user, .iov_len = PAGE_SIZE };
	struct iov_iter iter;

	iov_iter_init(&iter, READ, &vec, 1, PAGE_SIZE);
	sink->nr = 1;
	CHECK_EQ(fragbuf_io_register_iter(sink->io, sink->mrs, &iter, PAGE_SIZE, sink->segs,
					  &sink->nr, GFP_KERNEL), PAGE_SIZE);
	CHECK_OK(send_some(e.q, e.req, GFP_NOWAIT));
	run_queue(e.q);
	remote_scribble(sink, 0, want, PAGE_SIZE);
	remote_reply(by_peer ? sink->segs[0].rkey : 0, &e.wc);
	CHECK_OK(in_interrupt_do(true, end_errand, &e));
	run_queue(e.q);
	CHECK_OK(await_done(e.q, e.req));
	CHECK_EQ(usage().pinned_pages, 0);
	CHECK_EQ(atomic_read(&env.adapter->deregs_begun), deregs);
	area_get(area, KIND_IOVEC, 0, got, PAGE_SIZE);
	CHECK_BYTES(got, want, PAGE_SIZE);
	close_queue(e.q);
}

/* Dirtying them sleeps, but is no reason to destroy an MR. */
static void user_pages_in_an_interrupt(void)
{
	end_user_pages(true);
	end_user_pages(false);
}

/* The memory of any other message is the queue's own. */
static void done_waits_for_a_wrap(void)
{
	struct kvec vec = { .iov_base = scratch(64), .iov_len = 64 };
	struct test_req *req = new_req(NULL, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 32, .max_unsignaled = 15);
	struct iov_iter iter;
	struct fragbuf *wrap;

	iov_iter_kvec(&iter, WRITE, &vec, 1, 64);
	wrap = new_wrap(env.pd, &iter);
	CHECK_OK(fragbuf_sq_send(q->sq, &req->req, wrap, GFP_NOWAIT));
	forget(wrap);
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	CHECK(!atomic_read(&req->dones));
	run_queue(q);
	CHECK_OK(await_done(q, req));
	EVENTUALLY(!usage().mappings);
	close_queue(q);
}

static void message_too_long_for_its_buffer(void)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND };
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct test_req *req = new_req(NULL, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);

	CHECK_OK(fragbuf_prep_remote(buf));
	req->req.buf[0] = buf;
	CHECK_OK(fragbuf_sq_post(q->sq, &req->req, &wr, GFP_NOWAIT));
	req->req.received = 65;
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	run_queue(q);
	CHECK_EQ(await_done(q, req), -EINVAL);
	CHECK_EQ(fragbuf_len(buf), 0);
	close_queue(q);
}

/* No completion will ever come, and none that does come later is believed. */
static void dead_device(void)
{
	struct test_io *sink = new_sink(1);
	struct test_req *req = new_req(sink, NULL);
	struct test_queue *q = new_queue(env.pd, POLLED_BY_WR_ID,
					 (struct fragbuf_sq_attr){ .max_send_wr = 8 });

	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	step(q, 2);
	q->qp->dead = true;
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	EVENTUALLY(atomic_read_acquire(&req->dones));
	check_keys_dead(sink);
	CHECK_EQ(poll_queue(q, U32_MAX), 1);
	CHECK(!fragbuf_sq_completed(q->sq, &(struct ib_wc){ .wr_id = 1 }));
	close_queue(q);
	CHECK_EQ(atomic_read(&req->dones), 1);
}

struct racer {
	struct test_queue *q;
	struct test_io *io;
	struct page_set *set;
	struct test_req *req;
	atomic_t *rounds;
};

/* Posts and ends until the queue has failed. Returns 0 if each done() came once, and in time. */
static int race(struct job *job)
{
	struct racer *r = job->arg;
	struct fragbuf_io *io = r->io->io;
	int err;

	for (;;) {
		if (fragbuf_io_add_pages(io, r->set->pages, 0, ISLAND_LEN) != ISLAND_LEN ||
		    fragbuf_io_map(io, DMA_TO_DEVICE) ||
		    try_register(r->io, IB_ACCESS_REMOTE_READ, GFP_KERNEL) != ISLAND_LEN)
			return -EIO;
		err = send_some(r->q, NULL, GFP_KERNEL) ?: send_some(r->q, r->req, GFP_KERNEL);
		if (err)
			return err == -ENOTCONN ? fragbuf_io_cancel(io, NULL) : err;
		fragbuf_sq_end(r->q->sq, &r->req->req, NULL);
		wait_var_event(&r->req->dones, atomic_read_acquire(&r->req->dones));
		if (atomic_xchg(&r->req->dones, 0) != 1 || r->req->err == -EBUSY)
			return -EBADE;
		atomic_inc(r->rounds);
	}
}

/* Threads that wait for room, the completions, and at last a drain all meet. */
static void threads_and_a_drain(void)
{
	struct racer *racers = (struct racer *)scratch(3 * sizeof(*racers));
	atomic_t *rounds = (atomic_t *)scratch(sizeof(*rounds));
	unsigned long deadline = jiffies + PATIENCE;
	struct test_queue *q;
	struct job *jobs[3];
	u32 i;

	for (i = 0; i < ARRAY_SIZE(jobs); i++) {
		racers[i].set = new_page_set(PAGE_SIZE, 0);
		racers[i].io = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);
		racers[i].req = new_req(racers[i].io, NULL);
		racers[i].rounds = rounds;
	}
	q = NEW_QUEUE(.max_send_wr = 5, .max_unsignaled = 2);
	for (i = 0; i < ARRAY_SIZE(jobs); i++) {
		racers[i].q = q;
		jobs[i] = start_job(race, &racers[i], -1);
	}
	while (atomic_read(rounds) < 100 && time_before(jiffies, deadline)) {
		if (run_queue(q))
			usleep_range(50, 100);
	}
	fragbuf_sq_drain(q->sq);
	for (i = 0; i < ARRAY_SIZE(jobs); i++)
		CHECK_OK(join_job(jobs[i]));
	CHECK(atomic_read(rounds) >= 100 && !atomic_read(&q->failures));
	close_queue(q);
}

/* An rdma_cm client hears of it after fragbuf has, and drains then. */
static void device_removed(void)
{
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct removable *second = new_removable();
	struct fragbuf_mr_pool *mrs = new_mr_pool(second->pd, 2, PAGE_SIZE, 0);
	struct fragbuf_io_attr attr = { .max_len = PAGE_SIZE };
	struct test_io *ios = (struct test_io *)scratch(2 * sizeof(*ios));
	struct test_req *reqs[2];
	struct test_queue *q;
	u32 i;

	for (i = 0; i < 2; i++) {
		ios[i].mrs = mrs;
		ios[i].io = new_io(second->pd, &attr);
		register_islands(&ios[i], set, 1, DMA_TO_DEVICE);
		reqs[i] = new_req(&ios[i], NULL);
	}
	q = new_queue(second->pd, POLLED_BY_CORE,
		      (struct fragbuf_sq_attr){ .max_send_wr = 8, .mr_pool = mrs });
	CHECK_OK(send_some(q, reqs[0], GFP_NOWAIT));
	CHECK_OK(send_some(q, reqs[1], GFP_NOWAIT));
	start_removal(second);
	EVENTUALLY(fragbuf_mr_pool_set_max(mrs, 2) == -ENODEV);

	CHECK_OK(fragbuf_sq_end(q->sq, &reqs[0]->req, NULL));
	run_queue(q);
	CHECK_OK(await_done(q, reqs[0]));
	close_queue(q);
	CHECK(atomic_read(&reqs[1]->dones) == 1 && reqs[1]->err == -ECONNABORTED);
	drop(ios[0].io);
	drop(ios[1].io);
	drop(mrs);
	finish_removal(second);
}

const struct test_case queue_end_cases[] = {
	CASE(remote_invalidation, ON_PROFILES),
	CASE(no_reply, ON_PROFILES),
	CASE(flush_at_each_step, ON_PROFILES),
	CASE(flushed_reply, ON_ADAPTER),
	CASE(stuck_keys, ON_ADAPTER, "hns"),
	CASE(user_pages_in_an_interrupt, ON_ADAPTER),
	CASE(done_waits_for_a_wrap, ON_ADAPTER),
	CASE(message_too_long_for_its_buffer, ON_ADAPTER),
	CASE(dead_device, ON_ADAPTER),
	CASE(threads_and_a_drain, ON_ADAPTER, "hns"),
	CASE(device_removed, ON_ADAPTER, "qedr"),
	{}
};
