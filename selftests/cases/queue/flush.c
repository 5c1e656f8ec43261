// SPDX-License-Identifier: GPL-2.0
/* Draining a send queue, where the driver flushes late or never, and while others are inside it. */
#include <linux/delay.h>

#include "queue.h"

#define READ_LEN	64

/* An RDMA READ that has been posted and ended, and has not run. */
struct read {
	struct test_queue *q;
	struct test_req *req;
	struct fragbuf *sink;
	u8 *data;
};

static struct read *post_read(enum adapter_polling polling)
{
	struct read *r = (struct read *)scratch(sizeof(*r));
	struct fragbuf *source = NEW_BUF(.size = READ_LEN);
	struct fragbuf_mr *far = live_mr(source, 0, READ_LEN, ANY_ACCESS);
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, READ_LEN, 0);
	struct ib_rdma_wr wr = {
		.wr.opcode	= IB_WR_RDMA_READ,
		.remote_addr	= fragbuf_mr_iova(far),
		.rkey		= fragbuf_mr_rkey(far),
	};

	r->data = fill_random(source, READ_LEN);
	CHECK_OK(fragbuf_prep_remote(source));
	r->sink = NEW_BUF(.size = READ_LEN);
	r->req = new_req(NULL, NULL);
	r->q = new_queue(env.pd, polling, (struct fragbuf_sq_attr){ .max_send_wr = 8 });

	r->req->req.mr = MUST(try_pool_mr(mrs, r->sink, IB_ACCESS_REMOTE_WRITE, GFP_KERNEL));
	r->req->req.buf[0] = r->sink;
	r->req->req.received = READ_LEN;
	CHECK_OK(fragbuf_mr_prep_read(r->req->req.mr, READ_LEN, &wr));
	CHECK_OK(fragbuf_sq_post(r->q->sq, &r->req->req, &wr.wr, GFP_NOWAIT));
	CHECK_OK(fragbuf_sq_end(r->q->sq, &r->req->req, NULL));
	step_queue(r->q, 1);
	return r;
}

/* The drain has to be over by a flush, and not by its timeout, which leaves the queue behind. */
static void close_flushed(struct test_queue *q)
{
	close_queue(q);
	CHECK(!nr_listed("sq"));
}

static void check_done(struct test_req *req, int err)
{
	CHECK_EQ(atomic_xchg(&req->dones, 0), 1);
	CHECK_EQ(req->err, err);
}

/* As cxgb4 in TERMINATE: it refuses the move, goes on for a while, and then flushes by itself. */
static void error_state_refused(void)
{
	enum adapter_polling polling;

	for (polling = 0; polling < NR_POLLINGS; polling++) {
		struct read *r = post_read(polling);
		struct job *drain;

		r->q->qp->refuses_error = true;
		drain = start_drain(r->q);
		check_job_waits(drain);
		CHECK(!atomic_read(&r->req->dones));
		CHECK_EQ(adapter_qp_step(r->q->qp), IB_WR_RDMA_READ);
		adapter_qp_break(r->q->qp);
		CHECK_OK(join_job(drain));
		CHECK_EQ(atomic_read(&r->req->dones), 1);
		if (r->req->err)
			CHECK_EQ(r->req->err, -ECONNABORTED);
		CHECK_MESSAGE(r->sink, r->data, r->req->err ? 0 : READ_LEN);
		close_flushed(r->q);
	}
}

/* As hns and irdma during a reset, which then ends. */
static void error_state_refused_at_first(void)
{
	struct read *r = post_read(POLLED_BY_CORE);
	struct job *drain;

	r->q->qp->refuses_error = true;
	drain = start_drain(r->q);
	check_job_waits(drain);
	CHECK(!atomic_read(&r->req->dones));
	WRITE_ONCE(r->q->qp->refuses_error, false);
	CHECK_OK(join_job(drain));
	check_done(r->req, -ECONNABORTED);
	close_flushed(r->q);
}

/* The QP stops, and its completions are late. None may find the queue freed. */
static void last_post_refused(void)
{
	u32 i;

	for (i = 0; i < 2 * NR_POLLINGS; i++) {
		struct read *r = post_read(i % NR_POLLINGS);
		struct adapter_qp *qp = r->q->qp;
		struct job *drain;

		if (i < NR_POLLINGS)
			qp->refuses_posts = true;
		else
			qp->refuse_at = 1;
		qp->mute = true;
		drain = start_drain(r->q);
		check_job_waits(drain);
		WRITE_ONCE(qp->mute, false);
		adapter_qp_break(qp);
		CHECK_OK(join_job(drain));
		check_done(r->req, -ECONNABORTED);
		close_flushed(r->q);
	}
}

/* Unsignaled SENDs have run, and nothing behind them will ever complete by itself. */
static void drain_behind_unsignaled(void)
{
	enum adapter_polling polling;
	u32 i;

	for (polling = 0; polling < NR_POLLINGS; polling++) {
		struct test_req *req = new_req(new_sink(1), NULL);
		struct test_queue *q = new_queue(env.pd, polling, (struct fragbuf_sq_attr){
			.max_send_wr = 32, .max_unsignaled = 15,
		});

		CHECK_OK(send_some(q, req, GFP_NOWAIT));
		for (i = 0; i < 3; i++)
			CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
		step_queue(q, 2 + polling);
		close_flushed(q);
		check_done(req, -ECONNABORTED);
	}
}

static void die(enum adapter_polling polling, bool after_an_error)
{
	struct test_io *sink = new_sink(1);
	struct test_req *req = new_req(sink, NULL);
	struct test_queue *q = new_queue(env.pd, polling, (struct fragbuf_sq_attr){
		.max_send_wr = 16, .max_unsignaled = 7,
	});

	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
	step_queue(q, 2);
	WRITE_ONCE(q->qp->dead, true);
	if (after_an_error)
		CHECK_EQ(poll_queue(q, 1), 1);
	close_flushed(q);
	check_done(req, -ECONNABORTED);
	check_keys_dead(sink);
}

/* A dead mlx5 refuses posts, raises no interrupt, and makes up completions when it is polled. */
static void dead_device(void)
{
	u32 i;

	for (i = 0; i < 2 * NR_POLLINGS; i++)
		die(i % NR_POLLINGS, i >= NR_POLLINGS);
}

/* Nobody drains. The refused LOCAL_INV is all that tells the queue. */
static void dead_device_at_an_end(void)
{
	enum adapter_polling polling;

	for (polling = 0; polling < NR_POLLINGS; polling++) {
		struct test_io *sink = new_sink(1);
		struct test_req *req = new_req(sink, NULL);
		struct test_queue *q = new_queue(env.pd, polling, (struct fragbuf_sq_attr){
			.max_send_wr = 8, .max_unsignaled = 3,
		});

		CHECK_OK(send_some(q, req, GFP_NOWAIT));
		step_queue(q, 2);
		WRITE_ONCE(q->qp->dead, true);
		CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
		CHECK_EQ(await_done(q, req), -ECONNABORTED);
		check_keys_dead(sink);
		CHECK(!fragbuf_sq_completed(q->sq, &(struct ib_wc){ .wr_id = 1 }));
		close_flushed(q);
	}
}

/* Such a QP has forgotten its work requests, and cannot go to the error state. */
static void reset_qp(void)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RESET };
	enum adapter_polling polling;

	for (polling = 0; polling < NR_POLLINGS; polling++) {
		struct read *r = post_read(polling);
		struct test_queue *empty = NEW_QUEUE(.max_send_wr = 8, .max_unsignaled = 3);

		CHECK_OK(ib_modify_qp(&empty->qp->ib, &attr, IB_QP_STATE));
		close_queue(empty);
		CHECK_OK(ib_modify_qp(&r->q->qp->ib, &attr, IB_QP_STATE));
		close_flushed(r->q);
		check_done(r->req, -ECONNABORTED);
	}
}

/* Each drain waits out its timeout, so the three run side by side. */
static void driver_never_flushes(void)
{
	struct removable *second = move_to_removable(env.adapter->profile);
	struct read *late = post_read(POLLED_BY_CORE), *stopped = post_read(POLLED_DIRECT);
	struct test_io *sink = new_sink(1);
	struct test_req *never = new_req(sink, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);
	struct job *drains[3];
	u32 i;

	CHECK_OK(send_some(q, never, GFP_NOWAIT));
	step_queue(q, 1);
	late->q->qp->refuses_error = true;
	stopped->q->qp->mute = true;
	q->qp->refuses_error = true;
	drains[0] = start_drain(late->q);
	drains[1] = start_drain(stopped->q);
	drains[2] = start_drain(q);
	for (i = 0; i < ARRAY_SIZE(drains); i++)
		CHECK_OK(join_job(drains[i]));
	check_done(late->req, -EBUSY);
	check_done(stopped->req, -ECONNABORTED);
	check_done(never, -EBUSY);
	CHECK_OK(fragbuf_set_len(stopped->sink, 0));

	/* The client frees what it may. Behind an IOMMU, the READ fails if that unmaps it. */
	fragbuf_sq_destroy(xchg(&late->q->sq, NULL));
	fragbuf_sq_destroy(xchg(&stopped->q->sq, NULL));
	drop(late->sink);
	CHECK_EQ(adapter_qp_step(late->q->qp), IB_WR_RDMA_READ);
	CHECK(nr_listed("sq"));
	adapter_qp_break(late->q->qp);
	WRITE_ONCE(stopped->q->qp->mute, false);
	CHECK(poll_queue(stopped->q, U32_MAX));
	EVENTUALLY(READ_ONCE(late->q->qp->tail) == late->q->qp->head);
	CHECK(!late->q->qp->fault && !stopped->q->qp->fault);
	CHECK(!atomic_read(&late->req->dones) && !atomic_read(&stopped->req->dones));
	/* A worker frees those two queues. */
	EVENTUALLY(nr_listed("sq") == 1);

	/* The third queue's completions never come. It goes with its device. */
	fragbuf_sq_destroy(xchg(&q->sq, NULL));
	CHECK_EQ(adapter_qp_step(q->qp), IB_WR_SEND);
	CHECK_LISTED("sq", " state=lingering");
	/* Behind an IOMMU, a freed I/O loses its mapping, as under a key that will not die. */
	((struct adapter_mr *)xa_load(&env.adapter->mrs, sink->segs[0].rkey >> 8))->refused = true;
	drop_after(second);
	start_removal(second);
	drop(second);
	CHECK_OK(join_job(second->removal));
	CHECK(!nr_listed("sq"));
}

/* The client destroys its QP and CQ, and a straggler still calls the queue. */
static void qp_is_gone_after_a_drain(void)
{
	struct ib_qp *saved = (struct ib_qp *)scratch(sizeof(*saved));
	struct test_req *req = new_req(new_sink(1), NULL), *bare = new_req(NULL, NULL);
	struct ib_send_wr *wr = empty_sends(1);
	struct fragbuf *msg = NEW_BUF(.size = 8);
	struct test_queue *q = new_queue(env.pd, POLLED_DIRECT, (struct fragbuf_sq_attr){
		.max_send_wr = 8, .max_unsignaled = 3,
	});
	struct ib_sge sge = {};
	int results[5];
	u32 polls, i;

	wr->sg_list = &sge;
	wr->num_sge = 1;
	fill_random(msg, 8);
	CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
	fragbuf_sq_drain(q->sq);

	polls = q->qp->polls;
	*saved = q->qp->ib;
	memset(&q->qp->ib, 0, sizeof(*saved));
	results[0] = fragbuf_sq_send(q->sq, NULL, msg, GFP_KERNEL);
	results[1] = fragbuf_sq_send(q->sq, &req->req, msg, GFP_NOWAIT);
	results[2] = fragbuf_sq_send(q->sq, &bare->req, msg, GFP_KERNEL);
	results[3] = fragbuf_sq_post(q->sq, &req->req, wr, GFP_KERNEL);
	results[4] = fragbuf_sq_reserve(q->sq, &req->req, 1, GFP_KERNEL);
	/* By now an idle queue would have posted for its unsignaled SEND. */
	msleep(40);
	fragbuf_sq_drain(q->sq);
	fragbuf_sq_destroy(xchg(&q->sq, NULL));
	q->qp->ib = *saved;

	for (i = 0; i < ARRAY_SIZE(results); i++)
		CHECK_EQ(results[i], -ENOTCONN);
	CHECK_EQ(q->qp->polls, polls);
}

/* One task lingers in a callback, while the case drains. */
static struct lingerer {
	struct test_queue *q;
	struct task_struct *task;
	bool inside, drained, overtaken;
} *lingerer;

static void linger(void)
{
	u32 ms;

	if (current != READ_ONCE(lingerer->task) || READ_ONCE(lingerer->inside))
		return;
	WRITE_ONCE(lingerer->inside, true);
	for (ms = 0; ms < 50 && !READ_ONCE(lingerer->drained); ms++)
		mdelay(1);
	lingerer->overtaken = READ_ONCE(lingerer->drained);
}

static void linger_in_queue(struct test_queue *q)
{
	linger();
}

static void linger_in_request(struct fragbuf_req *req, int err)
{
	linger();
}

static int post_and_poll(struct job *job)
{
	WRITE_ONCE(lingerer->task, current);
	return send_some(lingerer->q, NULL, GFP_KERNEL);
}

static int poll_once(struct job *job)
{
	WRITE_ONCE(lingerer->task, current);
	poll_queue(lingerer->q, 1);
	return 0;
}

enum callback { IN_POLL, IN_HAS_ROOM, IN_SENT, IN_DONE, NR_CALLBACKS };

static void drain_during(enum callback callback)
{
	struct test_req *req = new_req(NULL, NULL);
	struct ib_send_wr *wr = empty_sends(1);
	struct test_queue *q;
	struct job *job;

	lingerer = (struct lingerer *)scratch(sizeof(*lingerer));
	q = new_queue(env.pd, POLLED_BY_WR_ID, (struct fragbuf_sq_attr){ .max_send_wr = 4 });
	lingerer->q = q;
	if (callback == IN_POLL)
		q->on_poll = linger_in_queue;
	if (callback == IN_HAS_ROOM)
		q->on_room = linger_in_queue;
	if (callback == IN_SENT)
		req->req.sent = linger_in_request;
	if (callback == IN_DONE)
		req->req.done = linger_in_request;
	CHECK_OK(fragbuf_sq_post(q->sq, &req->req, wr, GFP_NOWAIT));
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	fill_queue(q);
	if (callback != IN_POLL)
		step_queue(q, 1);

	job = start_job(callback == IN_POLL ? post_and_poll : poll_once, NULL,
			cpumask_last(cpu_online_mask));
	EVENTUALLY(READ_ONCE(lingerer->inside));
	fragbuf_sq_drain(q->sq);
	WRITE_ONCE(lingerer->drained, true);
	CHECK_EQ(join_job(job), callback == IN_POLL ? -ENOTCONN : 0);
	if (lingerer->overtaken)
		FAIL("the drain has returned during callback %d", callback);
	close_queue(q);
}

static void drain_waits_for_callbacks(void)
{
	enum callback callback;

	if (num_online_cpus() < 2)
		test_leave_out("needs two CPUs");
	stay_on_one_cpu();
	for (callback = 0; callback < NR_CALLBACKS; callback++)
		drain_during(callback);
}

const struct test_case queue_flush_cases[] = {
	CASE(error_state_refused, ON_ADAPTER, "cxgb4"),
	CASE(error_state_refused_at_first, ON_ADAPTER, "hns"),
	CASE(last_post_refused, ON_ADAPTER, "ocrdma"),
	CASE(drain_behind_unsignaled, ON_PROFILES),
	CASE(dead_device, ON_ADAPTER),
	CASE(dead_device_at_an_end, ON_ADAPTER),
	CASE(reset_qp, ON_ADAPTER),
	CASE(driver_never_flushes, ON_ADAPTER),
	CASE(qp_is_gone_after_a_drain, ON_ADAPTER),
	CASE(drain_waits_for_callbacks, ON_ADAPTER),
	{}
};
