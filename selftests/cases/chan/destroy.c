// SPDX-License-Identifier: GPL-2.0
/* One call ends a channel, whatever its QP, its driver, its requests and its waiters are doing. */
#include "channel.h"
#include "mlx5.h"

#define BUSY_CHAN	.depth = 6, .io = { .max_len = PAGE_SIZE }

static const enum ib_poll_context pollings[] = {
	IB_POLL_SOFTIRQ, IB_POLL_WORKQUEUE, IB_POLL_UNBOUND_WORKQUEUE, IB_POLL_DIRECT,
};

enum { MAPPED, SERVED, WAITED, REPLIED, CANCELLED, UNSENT, NR_BUSY };

/* A channel with a request in each state. On the test adapter, the last three are stuck. */
static struct test_chan *new_busy_chan(enum ib_poll_context polling)
{
	struct page_set *set = new_page_set(NR_BUSY * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(BUSY_CHAN, .poll_ctx = polling);
	u32 i;

	CHECK_EQ(map_range(new_call(c, MAPPED, false), SINK, set, 0, PAGE_SIZE, GFP_KERNEL),
		 PAGE_SIZE);
	for (i = SERVED; i < UNSENT; i++) {
		start_call(c, i, set, i == WAITED);
		move_data(take_call(c));
	}
	if (c->qp)
		far_hold(c->far, true);
	send_reply(&c->calls[REPLIED], 0);
	AWAIT(c, atomic_read(&c->calls[REPLIED].replies));
	CHECK_OK(fragbuf_chan_cancel(c->chan, &c->calls[CANCELLED].test.req));
	start_call(c, UNSENT, set, false);
	return c;
}

static void check_over(struct call *call, int err, int or_err)
{
	CHECK_EQ(atomic_xchg(&call->test.dones, 0), 1);
	if (call->test.err != or_err)
		CHECK_EQ(call->test.err, err);
	CHECK(!env.adapter || !keys_reach(call));
}

static void check_busy_chan_is_over(struct test_chan *c)
{
	CHECK(!atomic_read(&c->calls[MAPPED].test.dones));
	check_over(&c->calls[SERVED], -ECONNABORTED, -ECONNABORTED);
	CHECK(!env.adapter || !keys_reach(&c->calls[WAITED]));
	check_over(&c->calls[REPLIED], 0, 0);
	check_over(&c->calls[CANCELLED], -ECANCELED, -ECONNABORTED);
	check_over(&c->calls[UNSENT], -ECONNABORTED, -ECONNABORTED);
	CHECK(!nr_listed("chan") && !nr_listed("sq") && !nr_listed("rq"));
	CHECK_EQ(usage().ios, 0);
}

static void destroy_busy_chan(struct test_chan *c)
{
	destroy_chan(c);
	check_busy_chan_is_over(c);
}

static void with_requests_in_every_state(void)
{
	struct test_chan *c = new_busy_chan(pollings[random_below(ARRAY_SIZE(pollings))]);

	destroy_busy_chan(c);
	CHECK(!atomic_read(&c->failures));
}

static void drain_ends_requests_and_refuses_more(void)
{
	struct test_chan *c = new_busy_chan(pollings[random_below(ARRAY_SIZE(pollings))]);

	fragbuf_chan_drain(c->chan);
	CHECK_EQ(atomic_read(&c->calls[SERVED].test.dones), 1);
	CHECK_EQ(atomic_read(&c->calls[UNSENT].test.dones), 1);
	CHECK_EQ(await_call(&c->calls[WAITED]), -ECONNABORTED);
	CHECK_EQ(send_call(&c->calls[MAPPED], NULL, 0, GFP_KERNEL), -ENOTCONN);
	CHECK_EQ(fragbuf_chan_send(c->chan, NULL, "x", 1, NULL, 0, GFP_KERNEL), -ENOTCONN);
	fragbuf_chan_drain(c->chan);
	destroy_busy_chan(c);
	CHECK(!atomic_read(&c->failures));
}

static void after_a_lost_connection(void)
{
	u32 i;

	for (i = 0; i < 2 * ARRAY_SIZE(pollings); i++) {
		struct test_chan *c = new_busy_chan(pollings[i / 2]);

		break_chan(c);
		if (i % 2) {
			/* The channel ends its requests by itself. */
			AWAIT(c, atomic_read(&c->calls[UNSENT].test.dones));
			CHECK_EQ(atomic_read(&c->failures), 1);
			CHECK_EQ(await_call(&c->calls[WAITED]), -ECONNABORTED);
		}
		destroy_busy_chan(c);
	}
}

/* A request that was mapped on the old channel, or never waited for there, works on the new one. */
static void requests_outlive_their_channel(void)
{
	struct page_set *set = new_page_set(NR_BUSY * PAGE_SIZE, 0);
	struct test_chan *old = new_busy_chan(IB_POLL_SOFTIRQ), *c;
	u32 i;

	destroy_busy_chan(old);
	c = NEW_CHAN(BUSY_CHAN);
	for (i = 0; i < NR_BUSY; i++) {
		c->calls[i].test.req = old->calls[i].test.req;
		start_call(c, i, set, i % 2);
		CHECK_OK(await_call(serve_call(c, false)));
	}
	CHECK_PAGES(set);
	close_chan(c);
}

/* qedr flushes nothing on such a QP. A destroy that waited for that would take seconds. */
static void never_connected(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	unsigned long since = jiffies;
	u32 i;

	for (i = 0; i < 4; i++) {
		struct test_chan *c = new_unconnected_chan((struct fragbuf_chan_attr){
			BUSY_CHAN, .poll_ctx = pollings[i], .frag_size = PAGE_SIZE,
			.recv_size = i % 2 ? 2 * PAGE_SIZE : 0, .max_sge = 1,
		}, i == 2);

		MUST(c->chan);
		CHECK_EQ(map_range(new_call(c, 0, false), SINK, set, 0, PAGE_SIZE, GFP_KERNEL),
			 PAGE_SIZE);
		if (i == 3)
			fragbuf_chan_fail(c->chan, "the connect was refused");
		close_chan(c);
	}
	CHECK(time_before(jiffies, since + 2 * FRAGBUF_FLUSH_TIMEOUT));
	fragbuf_chan_destroy(NULL);
	fragbuf_chan_destroy(ERR_PTR(-EINVAL));
}

static void reset_qp(void)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_RESET };
	u32 i;

	for (i = 0; i < ARRAY_SIZE(pollings); i++) {
		struct test_chan *c = new_busy_chan(pollings[i]);

		CHECK_OK(ib_modify_qp(c->chan->qp, &attr, IB_QP_STATE));
		destroy_busy_chan(c);
	}
}

static void dead_device(void)
{
	u32 i;

	for (i = 0; i < ARRAY_SIZE(pollings); i++) {
		struct test_chan *c = new_busy_chan(pollings[i]);

		WRITE_ONCE(c->qp->dead, true);
		destroy_busy_chan(c);
	}
}

static void dead_mlx5(void)
{
	u32 i;

	for (i = 0; i < ARRAY_SIZE(pollings); i++) {
		struct test_chan *c = new_busy_chan(pollings[i]);

		/* The LOCAL_INVs have run by now, or are flushed. */
		kill_model();
		if (i % 2)
			AWAIT(c, atomic_read(&c->failures));
		destroy_busy_chan(c);
		revive_model();
	}
}

static int destroy(struct job *job)
{
	struct test_chan *c = job->arg;

	fragbuf_chan_destroy(c->chan);
	c->chan = NULL;
	return 0;
}

/*
 * The first driver flushes late, the second never, and the third has stopped its QP and says no
 * more. The last two take seconds, so they run side by side.
 */
static void driver_refuses_to_flush(void)
{
	struct test_chan *late = new_busy_chan(IB_POLL_SOFTIRQ);
	struct test_chan *never = new_busy_chan(IB_POLL_DIRECT);
	struct test_chan *mute = new_busy_chan(IB_POLL_WORKQUEUE);
	struct test_chan *chans[] = { late, never, mute };
	struct job *jobs[ARRAY_SIZE(chans)];
	u32 i;

	late->qp->refuses_error = true;
	never->qp->refuses_error = true;
	mute->qp->mute = true;
	for (i = 0; i < ARRAY_SIZE(chans); i++)
		jobs[i] = start_job(destroy, chans[i], -1);

	/* While the QP runs, the peer may use the keys, so their requests are not over. */
	check_job_waits(jobs[0]);
	mutex_lock(&late->far->adapter.lock);
	i = late->far->adapter.qp && atomic_read(&late->calls[UNSENT].test.dones);
	mutex_unlock(&late->far->adapter.lock);
	CHECK(!i);
	break_chan(late);
	for (i = 0; i < ARRAY_SIZE(chans); i++)
		CHECK_OK(join_job(jobs[i]));
	for (i = 0; i < ARRAY_SIZE(chans); i++)
		destroy_busy_chan(chans[i]);
}

static void driver_keeps_its_mrs(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(BUSY_CHAN);
	struct call *call = start_call(c, 0, set, false);
	void *refusal = refuse_deregs(env.adapter);

	take_call(c);
	fragbuf_chan_fail(c->chan, "a test");
	CHECK_EQ(await_call(call), -EBUSY);
	drop(refusal);
	close_chan(c);
}

/* An rdma_cm client hears of it after fragbuf has, and destroys its channel then. */
static void device_removed(void)
{
	struct removable *second = move_to_removable(env.adapter->profile);
	struct fragbuf_mr_pool *witness = new_mr_pool(env.pd, 1, 64, 0);
	struct test_chan *c = new_busy_chan(IB_POLL_SOFTIRQ);

	start_removal(second);
	EVENTUALLY(fragbuf_mr_pool_set_max(witness, 1) == -ENODEV);
	destroy_busy_chan(c);
	CHECK_ERR(fragbuf_chan_create(env.pd, NULL, &c->attr), -ENODEV);
	drop_after(second);
	drop(second);
	CHECK_OK(join_job(second->removal));
}

static void mlx5_removed(void)
{
	struct test_chan *c = new_busy_chan(IB_POLL_SOFTIRQ);

	start_model_removal();
	destroy_busy_chan(c);
}

static int wait_for_reply(struct job *job)
{
	struct test_chan *c = job->arg;

	return fragbuf_chan_wait(c->chan, &c->calls[WAITED].test.req, MAX_SCHEDULE_TIMEOUT);
}

static int wait_until_sent(struct job *job)
{
	struct test_chan *c = job->arg;

	return fragbuf_chan_wait(c->chan, NULL, MAX_SCHEDULE_TIMEOUT);
}

static int wait_for_bytes(struct job *job)
{
	struct test_chan *c = job->arg;
	struct iov_iter iter;
	u8 byte;

	iov_iter_kvec(&iter, READ, &(struct kvec){ &byte, 1 }, 1, 1);
	return fragbuf_rq_read(c->chan->rq, &iter, MAX_SCHEDULE_TIMEOUT);
}

static int wait_for_room(struct job *job)
{
	struct test_chan *c = job->arg;

	return fragbuf_chan_send(c->chan, NULL, "x", 1, NULL, 0, GFP_KERNEL);
}

static void end_waits(enum ib_poll_context polling, bool by_destroy)
{
	static int (*const waits[])(struct job *job) = {
		wait_for_reply, wait_until_sent, wait_for_bytes, wait_for_room,
	};
	struct test_chan *c = new_busy_chan(polling);
	struct job *jobs[ARRAY_SIZE(waits)];
	u32 i;

	while (!fragbuf_chan_send(c->chan, NULL, "x", 1, NULL, 0, GFP_NOWAIT))
		;
	for (i = 0; i < ARRAY_SIZE(waits); i++)
		jobs[i] = start_job(waits[i], c, -1);
	for (i = 0; i < ARRAY_SIZE(waits); i++)
		check_job_waits(jobs[i]);
	if (by_destroy)
		destroy_chan(c);
	else
		fragbuf_chan_fail(c->chan, "a test");

	CHECK_EQ(join_job(jobs[0]), -ECONNABORTED);
	CHECK(join_job(jobs[1]) < 0);
	CHECK_EQ(join_job(jobs[2]), -ENOTCONN);
	CHECK_EQ(join_job(jobs[3]), -ENOTCONN);
	AWAIT(c, atomic_read(&c->rooms));
	destroy_busy_chan(c);
	CHECK_EQ(atomic_read(&c->failures), !by_destroy);
}

static void every_wait_ends(void)
{
	u32 i;

	for (i = 0; i < 4; i++)
		end_waits(i & 1 ? IB_POLL_DIRECT : IB_POLL_SOFTIRQ, i & 2);
}

static void check_order(struct call *call)
{
	struct test_chan *c = call->c;

	if (call != c->calls && !atomic_read(&call[-1].test.dones))
		c->fault = "a request was aborted before an older one";
}

/* A client that sends them again keeps their order that way. */
static void oldest_is_aborted_first(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 8);
	u32 i;

	for (i = 0; i < 8; i++)
		start_call(c, i, NULL, false)->on_done = check_order;
	fragbuf_chan_drain(c->chan);
	CHECK_EQ(atomic_read(&c->calls[7].test.dones), 1);
	close_chan(c);
}

const struct test_case chan_destroy_cases[] = {
	CASE(with_requests_in_every_state, ON_EVERY),
	CASE(drain_ends_requests_and_refuses_more, ON_ANY),
	CASE(oldest_is_aborted_first, ON_ADAPTER),
	CASE(after_a_lost_connection, ON_ANY, "ocrdma"),
	CASE(requests_outlive_their_channel, ON_ADAPTER),
	CASE(never_connected, ON_ANY, "qedr"),
	CASE(reset_qp, ON_ADAPTER | ON_MODEL),
	CASE(dead_device, ON_ADAPTER),
	CASE(dead_mlx5, ON_MODEL),
	CASE(driver_refuses_to_flush, 0, "cxgb4"),
	CASE(driver_keeps_its_mrs, ON_ADAPTER),
	CASE(device_removed, ON_ADAPTER),
	CASE(mlx5_removed, ON_MODEL),
	CASE(every_wait_ends, ON_ADAPTER),
	{}
};
