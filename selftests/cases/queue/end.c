// SPDX-License-Identifier: GPL-2.0
/* Ending a send queue's requests: by a reply, without one, and when things fail. */
#include <linux/delay.h>
#include <linux/wait_bit.h>

#include "queue.h"

/* The common case costs a REG_MR and a SEND, no completion, and no worker. */
static void remote_invalidation(void)
{
	bool awaits = is_driver(RDMA_DRIVER_QEDR);
	struct test_io *sink = new_sink(1);
	struct test_req *req = new_req(sink, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 32, .max_unsignaled = 15);
	struct ib_wc wc;

	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	step_queue(q, 2);
	remote_reply(sink->segs[0].rkey, &wc);
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, &wc));
	CHECK_EQ(atomic_read(&req->dones), !awaits);
	CHECK_EQ(poll_queue(q, U32_MAX), awaits || !q->own_mr);
	CHECK(atomic_read(&req->dones) == 1 && !req->err);
	CHECK_EQ(count_posted(q), 2);
	close_queue(q);
}

/* As when a task is killed. The connection goes on. */
static void no_reply(void)
{
	bool signals_send = is_driver(RDMA_DRIVER_QEDR) || is_driver(RDMA_DRIVER_OCRDMA);
	bool invalidates = has_local_inv() && !is_driver(RDMA_DRIVER_HFI1);
	struct test_io *sink = new_sink(3);
	struct test_req *req = new_req(sink, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 32, .max_unsignaled = 15);

	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	step_queue(q, 4);
	CHECK(!atomic_read(&req->dones));
	CHECK_OK(remote_touch(&sink->segs[2], 0, true));
	run_queue(q);
	CHECK_OK(await_done(q, req));
	check_keys_dead(sink);
	CHECK_EQ(count_posted(q), invalidates ? 7 : 4);
	/* If the queue fell idle between the two calls, it has had a completion of its own. */
	CHECK(q->qp->completions <= 1 + signals_send + q->qp->head - count_posted(q));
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
	EVENTUALLY(atomic_read_acquire(&q->failures) == flushed);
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

static void end_from_failed(struct test_queue *q)
{
	fragbuf_sq_end(q->sq, q->arg, NULL);
}

enum end_time { END_BEFORE_THE_BREAK, END_IN_FAILED, END_AFTER_FAILED, NR_END_TIMES };

static void end_a_flushed_send(enum end_time when, u32 max_unsignaled, bool with_key)
{
	struct test_req *req = new_req(with_key ? new_sink(1) : NULL, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 32, .max_unsignaled = max_unsignaled);

	q->arg = &req->req;
	if (when == END_IN_FAILED)
		q->on_failure = end_from_failed;
	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	if (when == END_BEFORE_THE_BREAK)
		CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	fail_queue(q);
	if (when == END_AFTER_FAILED)
		CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	CHECK_EQ(await_done(q, req), -ECONNABORTED);
	close_queue(q);
}

/* The peer has never seen the message, however and whenever the client gives up. */
static void flushed_send_is_no_success(void)
{
	enum end_time when;
	u32 i;

	for (when = 0; when < NR_END_TIMES; when++)
		for (i = 0; i < 4; i++)
			end_a_flushed_send(when, i & 1 ? 15 : 0, i & 2);
}

/* The peer has seen both messages, and has answered only one before the connection broke. */
static void only_a_reply_outlives_a_failure(void)
{
	struct test_req *answered = new_req(new_sink(1), NULL), *lost = new_req(new_sink(1), NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 16);

	CHECK_OK(send_some(q, answered, GFP_NOWAIT));
	CHECK_OK(send_some(q, lost, GFP_NOWAIT));
	run_queue(q);
	CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
	fail_queue(q);
	CHECK_OK(fragbuf_sq_end(q->sq, &lost->req, NULL));
	CHECK_EQ(await_done(q, lost), -ECONNABORTED);
	CHECK_OK(fragbuf_sq_end(q->sq, &answered->req, &plain_reply));
	CHECK_OK(await_done(q, answered));
	close_queue(q);
}

static void one_way_request_waits_for_its_send(void)
{
	struct test_req *req = new_req(NULL, NULL);
	u32 i;

	for (i = 0; i < 2; i++) {
		struct test_queue *q = NEW_QUEUE(.max_send_wr = 32, .max_unsignaled = 15 * i);
		u32 round;

		for (round = 0; round < 4; round++) {
			CHECK_OK(send_some(q, req, GFP_NOWAIT));
			CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
			CHECK(!atomic_read(&req->dones));
			run_queue(q);
			CHECK_OK(await_done(q, req));
		}
		close_queue(q);
	}
}

struct relay {
	struct test_req test;
	struct test_queue *q;
	const struct ib_wc *reply;
	struct task_struct *inside;
	u32 left;
	bool nested;
};

/* Sends and ends the same request again. It gives up when it finds itself on the stack. */
static void relay_done(struct fragbuf_req *req, int err)
{
	struct relay *r = container_of(req, struct relay, test.req);

	/* The queue knows a done() by its CPU, so a move to another would let the next one nest. */
	r->nested = READ_ONCE(r->inside) == current || preemptible();
	if (!err && !r->nested && r->left--) {
		WRITE_ONCE(r->inside, current);
		err = send_some(r->q, &r->test, GFP_ATOMIC);
		if (!err)
			fragbuf_sq_end(r->q->sq, req, r->reply);
		cmpxchg(&r->inside, current, NULL);
		if (!err)
			return;
	}
	count_done(req, err);
}

static void done_does_not_nest(void)
{
	struct relay *r = (struct relay *)scratch(sizeof(*r));
	u32 i;

	for (i = 0; i < 2; i++) {
		r->q = NEW_QUEUE(.max_send_wr = 512, .max_unsignaled = 15);
		r->test.req.done = relay_done;
		r->reply = i ? &plain_reply : NULL;
		r->left = 200;
		CHECK_OK(send_some(r->q, &r->test, GFP_NOWAIT));
		CHECK_OK(fragbuf_sq_end(r->q->sq, &r->test.req, r->reply));
		EVENTUALLY((run_queue(r->q), atomic_read_acquire(&r->test.dones)));
		CHECK_OK(await_done(r->q, &r->test));
		CHECK(!r->nested);
		close_queue(r->q);
	}
}

/* Posts an empty SEND for @buf, and ends it. Returns the length that @buf then has. */
static size_t length_after(struct fragbuf *buf, size_t received, const struct ib_wc *reply)
{
	struct test_req *req = new_req(NULL, NULL);
	struct ib_send_wr *wr = empty_sends(1);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);

	req->req.buf[0] = buf;
	CHECK_OK(fragbuf_sq_post(q->sq, &req->req, wr, GFP_NOWAIT));
	run_queue(q);
	req->req.received = received;
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, reply));
	CHECK_EQ(await_done(q, req), reply->status ? -ECONNABORTED : 0);
	close_queue(q);
	return fragbuf_len(buf);
}

static void reused_buffer_forgets_its_length(void)
{
	const struct ib_wc flushed = { .status = IB_WC_WR_FLUSH_ERR };
	struct fragbuf *source = NEW_BUF(.size = 64, .dir = DMA_TO_DEVICE);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct ib_send_wr unposted = {};

	fill_random(buf, 40);
	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_EQ(length_after(buf, 0, &plain_reply), 0);
	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_EQ(length_after(buf, 24, &plain_reply), 24);
	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_EQ(length_after(buf, 16, &flushed), 0);

	/* A message that the device could only read is still there. */
	fill_random(buf, 40);
	CHECK_OK(fragbuf_prep_send(buf, &unposted));
	CHECK_EQ(length_after(buf, 0, &plain_reply), 40);
	fill_random(source, 40);
	CHECK_OK(fragbuf_prep_remote(source));
	CHECK_EQ(length_after(source, 0, &plain_reply), 40);
}

/* hfi1 checks a key only at a WRITE's first packet. Only destroying the MR waits for the rest. */
static void write_under_way(void)
{
	struct test_io *answered = new_sink(2), *given_up = new_sink(1);
	struct test_req *first = new_req(answered, NULL), *second = new_req(given_up, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 16);
	int deregs = atomic_read(&env.adapter->deregs_begun);

	CHECK_OK(send_some(q, first, GFP_NOWAIT));
	CHECK_OK(send_some(q, second, GFP_NOWAIT));
	run_queue(q);
	/* A reply comes behind the peer's WRITEs, so a LOCAL_INV is enough there. */
	CHECK_OK(fragbuf_sq_end(q->sq, &first->req, &plain_reply));
	run_queue(q);
	CHECK_OK(await_done(q, first));
	CHECK_EQ(atomic_read(&env.adapter->deregs_begun), deregs);

	CHECK_OK(adapter_begin_write(env.adapter, given_up->segs[0].rkey));
	CHECK_OK(fragbuf_sq_end(q->sq, &second->req, NULL));
	run_queue(q);
	CHECK_OK(await_done(q, second));
	CHECK_EQ(adapter_finish_write(env.adapter, "late", 4), -EIO);
	close_queue(q);
}

static void aborts_are_counted(void)
{
	struct test_req *good = new_req(new_sink(1), NULL), *bare = new_req(NULL, NULL);
	struct test_req *aborted = new_req(new_sink(1), new_sink(2));
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 16);
	long before = read_counter("io_aborts ");

	CHECK_OK(send_some(q, good, GFP_NOWAIT));
	CHECK_OK(send_some(q, bare, GFP_NOWAIT));
	CHECK_OK(send_some(q, aborted, GFP_NOWAIT));
	run_queue(q);
	CHECK_OK(fragbuf_sq_end(q->sq, &good->req, &plain_reply));
	run_queue(q);
	CHECK_OK(await_done(q, good));
	CHECK_EQ(read_counter("io_aborts "), before);
	close_queue(q);
	CHECK_EQ(read_counter("io_aborts "), before + 2);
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
static void wait_for_a_wrap(bool sliced)
{
	struct kvec vec = { .iov_base = scratch(64), .iov_len = 64 };
	struct test_req *req = new_req(NULL, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 32, .max_unsignaled = 15);
	long mappings = usage().mappings;
	struct iov_iter iter;
	struct fragbuf *wrap, *msg;

	iov_iter_kvec(&iter, WRITE, &vec, 1, 64);
	wrap = new_wrap(env.pd, &iter);
	msg = wrap;
	if (sliced) {
		msg = new_slice(wrap, 8, 32);
		drop(wrap);
	}
	CHECK_EQ(fragbuf_sq_send(q->sq, NULL, msg, GFP_NOWAIT), -EINVAL);
	CHECK_OK(fragbuf_sq_send(q->sq, &req->req, msg, GFP_NOWAIT));
	forget(msg);
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, &plain_reply));
	CHECK(!atomic_read(&req->dones));
	run_queue(q);
	CHECK_OK(await_done(q, req));
	CHECK_EQ(usage().mappings, mappings);
	close_queue(q);
}

static void done_waits_for_a_wrap(void)
{
	wait_for_a_wrap(false);
	wait_for_a_wrap(true);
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
	CASE(flushed_send_is_no_success, ON_ADAPTER, "hns"),
	CASE(only_a_reply_outlives_a_failure, ON_ADAPTER, "hns"),
	CASE(one_way_request_waits_for_its_send, ON_ADAPTER, "no-fastreg"),
	CASE(done_does_not_nest, ON_ADAPTER),
	CASE(reused_buffer_forgets_its_length, ON_ADAPTER),
	CASE(write_under_way, ON_ADAPTER, "hfi1"),
	CASE(aborts_are_counted, ON_ADAPTER),
	CASE(stuck_keys, ON_ADAPTER, "hns"),
	CASE(user_pages_in_an_interrupt, ON_ADAPTER),
	CASE(done_waits_for_a_wrap, ON_ADAPTER),
	CASE(message_too_long_for_its_buffer, ON_ADAPTER),
	CASE(threads_and_a_drain, ON_ADAPTER, "hns"),
	CASE(device_removed, ON_ADAPTER, "qedr"),
	{}
};
