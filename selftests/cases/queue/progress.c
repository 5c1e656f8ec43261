// SPDX-License-Identifier: GPL-2.0
/* Nobody waits for ever on a send queue: turns for room, has_room(), and idle buffers. */
#include <linux/delay.h>
#include <linux/sched/signal.h>

#include "hooks/link.h"
#include "queue.h"

/* A post of empty SENDs that waits beside the case. The first one's immediate data names it. */
struct poster {
	struct test_queue *q;
	struct test_req *req;
	struct ib_send_wr *wr;
	struct job *job;
};

static int post_and_wait(struct job *job)
{
	struct poster *p = job->arg;

	return fragbuf_sq_post(p->q->sq, &p->req->req, p->wr, GFP_KERNEL);
}

/* Make them before the queue, which ends their requests. */
static struct poster *new_posters(u32 count, const u32 *lengths)
{
	struct poster *posters = (struct poster *)scratch(count * sizeof(*posters));
	u32 i;

	for (i = 0; i < count; i++) {
		posters[i].req = new_req(NULL, NULL);
		posters[i].wr = empty_sends(lengths ? lengths[i] : 1);
		posters[i].wr->ex.imm_data = cpu_to_be32(i + 1);
	}
	return posters;
}

static void start_poster(struct poster *p, struct test_queue *q)
{
	p->q = q;
	p->job = start_job(post_and_wait, p, -1);
}

/* Runs and polls one work request. Returns the number of its poster, from 1, or else 0. */
static u32 run_one(struct test_queue *q)
{
	u32 number;

	EVENTUALLY(adapter_qp_step(q->qp) >= 0);
	number = be32_to_cpu(adapter_wqe_at(q->qp, q->qp->next - 1)->wr.ex.imm_data);
	poll_queue(q, U32_MAX);
	return number;
}

static bool all_asleep(struct poster *posters, u32 count)
{
	while (count--)
		if (task_state_to_char(posters[count].job->task) != 'D' &&
		    !completion_done(&posters[count].job->done))
			return false;
	return true;
}

static void send_until_refused(struct test_queue *q)
{
	while (!send_some(q, NULL, GFP_ATOMIC))
		;
}

/* A client that sends from has_room() always comes before a task that has to be woken. */
static void long_post_is_not_passed(void)
{
	struct poster *p = new_posters(1, (u32[]){ 8 });
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 16);
	u32 ahead = 0;

	q->on_room = send_until_refused;
	fill_queue(q);
	start_poster(p, q);
	check_job_waits(p->job);
	/* Those that filled the queue are ahead of it, and so is one turn of has_room(). */
	while (!run_one(q)) {
		CHECK(++ahead <= 2 * 15);
		EVENTUALLY(all_asleep(p, 1));
	}
	CHECK_OK(join_job(p->job));

	/* Nor does has_room() lose its own turn. */
	EVENTUALLY((run_one(q), q->qp->next > ahead + 8 + 15));
	close_queue(q);
}

static void posts_are_served_in_turn(void)
{
	/* No completion makes room for two of these at once. */
	static const u32 lengths[] = { 4, 1, 3, 4, 1, 3 };
	struct poster *p = new_posters(ARRAY_SIZE(lengths), lengths);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);
	u32 i, number;

	while (q->qp->head < 7)
		CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
	for (i = 0; i < ARRAY_SIZE(lengths); i++) {
		start_poster(&p[i], q);
		check_job_waits(p[i].job);
	}

	/* The first in line dies, and the room that was saved for it is enough for the next. */
	run_one(q);
	check_job_waits(p[1].job);
	send_sig(SIGKILL, p[0].job->task, 1);
	CHECK_EQ(join_job(p[0].job), -EINTR);
	CHECK_OK(join_job(p[1].job));

	for (i = 1; i < ARRAY_SIZE(lengths); i++) {
		do {
			/* Two that have both been given their room could post in either order. */
			EVENTUALLY(all_asleep(p, ARRAY_SIZE(lengths)));
			number = run_one(q);
		} while (!number);
		CHECK_EQ(number, i + 1);
		CHECK_OK(join_job(p[i].job));
	}
	close_queue(q);
}

#define CROWD	40

static unsigned long count_sleeps(struct poster *posters, u32 count)
{
	unsigned long sleeps = 0;

	while (count--)
		sleeps += READ_ONCE(posters[count].job->task->nvcsw);
	return sleeps;
}

/* If each completion woke every waiter, they would sleep CROWD / 2 times each. */
static void a_completion_wakes_one_post(void)
{
	struct poster *p = new_posters(CROWD, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 2);
	unsigned long sleeps;
	u32 i;

	CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
	for (i = 0; i < CROWD; i++)
		start_poster(&p[i], q);
	EVENTUALLY(all_asleep(p, CROWD));
	sleeps = count_sleeps(p, CROWD);
	for (i = 0; i < CROWD; i++) {
		run_one(q);
		EVENTUALLY(all_asleep(p, CROWD));
	}
	for (i = 0; i < CROWD; i++)
		CHECK_OK(join_job(p[i].job));
	sleeps = count_sleeps(p, CROWD) - sleeps;
	if (sleeps > 4 * CROWD)
		FAIL("%d posts have slept %lu times", CROWD, sleeps);
	close_queue(q);
}

static void only_the_first_post_polls(void)
{
	struct poster *p = new_posters(8, NULL);
	struct test_queue *q = new_queue(env.pd, POLLED_DIRECT,
					 (struct fragbuf_sq_attr){ .max_send_wr = 2 });
	unsigned long sleeps;
	u32 polls, i;

	CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
	start_poster(p, q);
	EVENTUALLY(READ_ONCE(q->qp->polls));
	for (i = 1; i < 8; i++)
		start_poster(&p[i], q);
	EVENTUALLY(all_asleep(p + 1, 7));

	sleeps = count_sleeps(p + 1, 7);
	polls = READ_ONCE(q->qp->polls);
	msleep(50);
	EVENTUALLY(READ_ONCE(q->qp->polls) > polls + 20);
	/* One that was seen asleep may only have been on its way there. */
	CHECK(count_sleeps(p + 1, 7) - sleeps <= 7);

	/* Each hands the polling on. */
	adapter_qp_run(q->qp, true);
	for (i = 0; i < 8; i++)
		CHECK_OK(join_job(p[i].job));
	close_queue(q);
}

/* Each completion comes just after a poll that has found nothing, as behind a fast wire. */
static void full_queue_polls_before_it_sleeps(void)
{
	struct test_queue *q = new_queue(env.pd, POLLED_DIRECT,
					 (struct fragbuf_sq_attr){ .max_send_wr = 4 });
	unsigned long sleeps = current->nvcsw;
	u32 i;

	q->qp->runs_at_poll = 2;
	for (i = 0; i < 200; i++)
		CHECK_OK(send_some(q, NULL, GFP_KERNEL));
	sleeps = current->nvcsw - sleeps;
	if (sleeps > 100)
		FAIL("200 posts have slept %lu times", sleeps);
	close_queue(q);
}

static void send_and_would_wait(struct test_queue *q)
{
	int *result = q->arg, err;

	do
		err = send_some(q, NULL, GFP_KERNEL);
	while (!err);
	WRITE_ONCE(*result, err);
}

/* It would wait for a completion that only its own thread can handle. */
static void no_wait_in_the_cqs_handler(void)
{
	int *result = (int *)scratch(sizeof(*result));
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 4);
	struct ib_cq *cq = &q->qp->cq.ib;

	q->on_room = send_and_would_wait;
	q->arg = result;
	fill_queue(q);
	step_queue(q, 1);
	cq->comp_handler(cq, NULL);
	EVENTUALLY(READ_ONCE(*result));
	CHECK_EQ(*result, -EAGAIN);
	close_queue(q);
}

/* The MR never comes back, so only the failure can tell the client to try again. */
static void has_room_follows_an_mr_pools_refusal(void)
{
	struct test_io *holder = new_sink(1), *next = mapped_islands(holder->mrs, 1);
	u32 by_drain;

	for (by_drain = 0; by_drain < 2; by_drain++) {
		struct test_queue *q = NEW_QUEUE(.max_send_wr = 8, .mr_pool = holder->mrs);

		CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
		CHECK_EQ(try_register(next, IB_ACCESS_REMOTE_READ, GFP_NOWAIT), -EAGAIN);
		if (!by_drain)
			fail_queue(q);
		else
			fragbuf_sq_drain(q->sq);
		EVENTUALLY(atomic_read(&q->rooms));
		close_queue(q);
	}
}

static void has_room_comes_with_a_failure(void)
{
	u32 by_drain;

	for (by_drain = 0; by_drain < 2; by_drain++) {
		struct test_queue *q = NEW_QUEUE(.max_send_wr = 4);

		fill_queue(q);
		if (!by_drain)
			fail_queue(q);
		else
			fragbuf_sq_drain(q->sq);
		EVENTUALLY(atomic_read(&q->rooms));
		CHECK_EQ(send_some(q, NULL, GFP_NOWAIT), -ENOTCONN);
		close_queue(q);
	}
}

static void send_buffer(struct test_queue *q, struct fragbuf *msg)
{
	kept_buf(msg);
	CHECK_OK(fragbuf_set_len(msg, 8));
	CHECK_OK(fragbuf_sq_send(q->sq, NULL, msg, GFP_KERNEL));
	forget(msg);
}

static struct test_queue *new_running_queue(void)
{
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 64, .max_unsignaled = 31);

	adapter_qp_run(q->qp, true);
	return q;
}

/* Polls the queues until all of @pool could be had at once. */
static void await_whole_pool(struct fragbuf_pool *pool, u32 size, struct test_queue **queues,
			     u32 nr_queues)
{
	struct job *getter = start_getter(pool, env.pd, size, GFP_KERNEL, -1);
	u32 i;

	for (i = 0; !completion_done(&getter->done); i++) {
		poll_queue(queues[i % nr_queues], U32_MAX);
		if (i % nr_queues == 0)
			schedule_timeout_idle(1);
		CHECK(i / nr_queues < PATIENCE);
	}
	CHECK_OK(join_job(getter));
}

/* Three times, since the queue may get its completion in a different way each time. */
static void idle_queue_frees_a_capped_pool(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf = { .size = 8 }, .min = 4, .max = 4);
	struct test_queue *q = new_running_queue();
	u32 round, i;

	for (round = 0; round < 3; round++) {
		for (i = 0; i < 4; i++)
			send_buffer(q, fragbuf_pool_get(pool, env.pd, GFP_NOWAIT));
		await_whole_pool(pool, 4, &q, 1);
	}
	CHECK(!atomic_read(&q->failures));
	close_queue(q);
}

static void idle_queues_free_a_shared_pool(void)
{
	const struct fragbuf_pool_attr attr = {
		.name = "shared", .buf = { .size = 8 }, .min = 32, .max = 32,
	};
	struct test_queue *queues[16];
	struct fragbuf_pool *pool;
	u32 i;

	for (i = 0; i < ARRAY_SIZE(queues); i++)
		pool = kept_pool(fragbuf_pool_share(env.dev, &attr));
	for (i = 0; i < ARRAY_SIZE(queues); i++)
		queues[i] = new_running_queue();
	for (i = 0; i < attr.max; i++)
		send_buffer(queues[i / 2], fragbuf_pool_get(pool, env.pd, GFP_NOWAIT));
	await_whole_pool(pool, attr.max, queues, ARRAY_SIZE(queues));
	for (i = 0; i < ARRAY_SIZE(queues); i++)
		close_queue(queues[i]);
}

/* An arena cannot ask for its slots. */
static void idle_queue_frees_an_arena(void)
{
	struct fragbuf_arena *arena = new_arena(8, 3, DMA_TO_DEVICE);
	struct test_queue *q = new_running_queue();
	struct fragbuf *slot;
	u32 i;

	for (i = 0; i < 10; i++) {
		EVENTUALLY((poll_queue(q, U32_MAX), !IS_ERR(slot = fragbuf_arena_get(arena))));
		send_buffer(q, slot);
	}
	close_queue(q);
}

/* A real driver has to accept what an idle queue posts, and the peer must see none of it. */
static void idle_queue_on_the_wire(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf = { .size = 8 }, .min = 1, .max = 1);
	struct link_op *op = (struct link_op *)scratch(sizeof(*op));
	struct fragbuf *far = NEW_BUF(.size = 8);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 32, .max_unsignaled = 15);
	u32 i;

	for (i = 0; i < 4; i++) {
		struct ib_recv_wr recv = { .wr_cqe = link_op_init(op) };

		CHECK_OK(fragbuf_prep_recv(far, &recv));
		CHECK_OK(ib_post_recv(q->link->qp[LINK_FAR], &recv, NULL));
		send_buffer(q, fragbuf_pool_get_timeout(pool, env.pd, GFP_KERNEL, PATIENCE));
		CHECK_OK(link_op_wait(q->link, op));
		CHECK_OK(fragbuf_received_wc(far, &op->wc));
		CHECK_EQ(fragbuf_len(far), 8);
	}
	CHECK(!atomic_read(&q->failures));
	close_queue(q);
}

const struct test_case queue_progress_cases[] = {
	CASE(long_post_is_not_passed, ON_ADAPTER),
	CASE(posts_are_served_in_turn, ON_ADAPTER),
	CASE(a_completion_wakes_one_post, ON_ADAPTER),
	CASE(only_the_first_post_polls, ON_ADAPTER),
	CASE(full_queue_polls_before_it_sleeps, ON_ADAPTER),
	CASE(no_wait_in_the_cqs_handler, ON_ADAPTER),
	CASE(has_room_follows_an_mr_pools_refusal, ON_ADAPTER),
	CASE(has_room_comes_with_a_failure, ON_ADAPTER),
	CASE(idle_queue_frees_a_capped_pool, ON_PROFILES, "no-fastreg"),
	CASE(idle_queues_free_a_shared_pool, ON_ADAPTER),
	CASE(idle_queue_frees_an_arena, ON_ADAPTER),
	CASE(idle_queue_on_the_wire, ON_WIRE),
	{}
};
