// SPDX-License-Identifier: GPL-2.0
/* Waiting for a channel's requests, giving them up, and callbacks that call the channel. */
#include <linux/sched/signal.h>

#include "channel.h"

#define PAGE_IO		.io = { .max_len = PAGE_SIZE }

static void check_channel_works(struct test_chan *c, struct page_set *set)
{
	start_call(c, 0, set, true);
	CHECK_OK(await_call(serve_call(c, false)));
	CHECK_PAGES(set);
	CHECK(!atomic_read(&c->failures));
}

static void silent_peer(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	u32 i;

	for (i = 0; i < 2; i++) {
		struct test_chan *c = NEW_CHAN(.depth = 1, PAGE_IO,
					       .poll_ctx = i ? IB_POLL_DIRECT : IB_POLL_SOFTIRQ);
		struct call *call = start_call(c, 0, set, true);

		take_call(c);
		CHECK_EQ(fragbuf_chan_wait(c->chan, &call->test.req, 2 * i), -ETIMEDOUT);
		CHECK_EQ(fragbuf_chan_wait(c->chan, &call->test.req, 0), -EINVAL);
		CHECK(!env.adapter || !keys_reach(call));

		/* A reply after all does no harm. */
		send_reply(call, 0);
		AWAIT(c, atomic_read(&call->replies));
		check_channel_works(c, set);
		close_chan(c);
	}
}

/* It writes after the client has given up. That costs the connection, and no byte. */
static void slow_peer(void)
{
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 2, PAGE_IO);
	struct call *late = start_call(c, 0, set, true), *next;
	struct call_memory keys = late->io[SINK];

	take_call(c);
	CHECK_EQ(fragbuf_chan_wait(c->chan, &late->test.req, 1), -ETIMEDOUT);
	next = start_call(c, 1, set, false);
	take_call(c);
	/* On iWARP a WRITE has completed before it is refused. */
	far_access(c->far, keys.segs, keys.nr, random_data(64), 64, true);
	CHECK_EQ(await_call(next), -ECONNABORTED);
	CHECK_PAGES(set);
	close_chan(c);
}

static int wait_for_call(struct job *job)
{
	struct call *call = job->arg;

	return fragbuf_chan_wait(call->c->chan, &call->test.req, MAX_SCHEDULE_TIMEOUT);
}

static void killed_in_a_wait(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 1, PAGE_IO);
	struct call *call = start_call(c, 0, set, true);
	struct job *job = start_job(wait_for_call, call, -1);

	take_call(c);
	check_job_waits(job);
	/* Even then it does not return while a key reaches the memory. */
	far_hold(c->far, has_local_inv());
	send_sig(SIGKILL, job->task, 1);
	if (has_local_inv())
		check_job_waits(job);
	far_hold(c->far, false);
	CHECK_EQ(join_job(job), -EINTR);
	CHECK(!keys_reach(call));
	check_channel_works(c, set);
	close_chan(c);
}

/* The peer posts no RECV, so the LOCAL_INV stays behind the SEND. This takes five seconds. */
static void keys_that_cannot_end(void)
{
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 2, PAGE_IO);
	struct call *other = start_call(c, 1, set, false), *call;
	u32 i;

	for (i = 1; i < FAR_RECVS; i++)
		CHECK_OK(fragbuf_chan_send(c->chan, NULL, "x", 1, NULL, 0, GFP_KERNEL));
	call = start_call(c, 0, set, true);
	CHECK(keys_reach(call));
	CHECK_EQ(fragbuf_chan_wait(c->chan, &call->test.req, 1), -ETIMEDOUT);
	CHECK(!keys_reach(call));
	CHECK_EQ(await_call(other), -ECONNABORTED);
	CHECK_EQ(atomic_read(&c->failures), 1);
	close_chan(c);
}

/* After that many of REG_MR and SEND have run. */
static void cancel_after(struct test_chan *c, struct page_set *set, u32 steps, bool waited)
{
	struct call *call;

	CHECK_OK(fragbuf_chan_wait(c->chan, NULL, PATIENCE));
	far_hold(c->far, true);
	call = start_call(c, 0, set, waited);
	while (steps--)
		adapter_qp_step(c->qp);
	CHECK_OK(fragbuf_chan_cancel(c->chan, &call->test.req));
	if (has_local_inv()) {
		CHECK_EQ(fragbuf_chan_cancel(c->chan, &call->test.req), -EBUSY);
		CHECK_EQ(fragbuf_chan_reply(c->chan, &call->test.req), -EBUSY);
	}
	far_hold(c->far, false);
	CHECK_EQ(await_call(call), -ECANCELED);
	CHECK(!keys_reach(call));
	take_call(c);
	CHECK_OK(fragbuf_chan_reply(c->chan, NULL));
}

static void cancel_at_each_step(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 1, PAGE_IO);
	u32 i;

	for (i = 0; i < 6; i++)
		cancel_after(c, set, i / 2, i % 2);
	check_channel_works(c, set);
	close_chan(c);
}

/* No worker still holds the pages when the wait returns, or when done() runs. */
static void user_pages(void)
{
	struct area *area = new_area(4 * PAGE_SIZE);
	struct iovec vec = { .iov_base = area->user, .iov_len = area->size };
	u8 *want = scratch(area->size), *got = scratch(area->size);
	struct test_chan *c = NEW_CHAN(.depth = 1, .io.max_len = area->size);
	struct iov_iter iter;
	u32 i;

	for (i = 0; i < 4; i++) {
		struct call *call = new_call(c, 0, i < 2);

		iov_iter_init(&iter, READ, &vec, 1, area->size);
		CHECK_EQ(map_iter(call, SINK, &iter, want, GFP_KERNEL), area->size);
		CHECK_OK(send_call(call, NULL, 0, GFP_KERNEL));
		serve_call(c, i % 2);
		CHECK_OK(await_call(call));
		CHECK_EQ(read_counter("pinned_pages "), 0);
		area_get(area, KIND_IOVEC, 0, got, area->size);
		CHECK_BYTES(got, want, area->size);
	}
	close_chan(c);
}

static int reply_errand(void *arg)
{
	struct call *call = arg;

	return fragbuf_chan_reply(call->c->chan, &call->test.req);
}

static int cancel_errand(void *arg)
{
	struct call *call = arg;

	return fragbuf_chan_cancel(call->c->chan, &call->test.req);
}

/* Dirtying can sleep, so the request has to leave the interrupt, and once for each I/O. */
static void two_user_sinks_end_in_an_interrupt(void)
{
	struct area *area = new_area(2 * PAGE_SIZE);
	struct page *pages[] = { user_page(area->user), user_page(area->user + PAGE_SIZE) };
	struct test_chan *c = NEW_CHAN(.depth = 4, PAGE_IO, .max_ios = 2);
	struct iov_iter iter;
	u32 i, j;

	for (i = 0; i < 4; i++) {
		struct call *call = new_call(c, i, i & 1);
		struct iovec vec = { .iov_base = area->user, .iov_len = area->size };

		iov_iter_init(&iter, READ, &vec, 1, area->size);
		for (j = 0; j < 2; j++)
			CHECK_EQ(map_iter(call, SINK, &iter, NULL, GFP_KERNEL), PAGE_SIZE);
		for (j = 0; j < 2; j++)
			ClearPageDirty(compound_head(pages[j]));
		CHECK_OK(send_call(call, NULL, 0, GFP_KERNEL));
		CHECK_OK(in_interrupt_do(true, i & 2 ? cancel_errand : reply_errand, call));
		CHECK_EQ(await_call(call), i & 2 ? -ECANCELED : 0);
		CHECK(PageDirty(pages[0]) && PageDirty(pages[1]));
		CHECK_EQ(usage().pinned_pages, 0);
	}
	close_chan(c);
}

#define RELAYED		40

struct relay {
	struct page_set *set;
	atomic_t left, over;
	int err;
};

static void call_again(struct call *call)
{
	struct relay *r = call->c->arg;
	ssize_t err = call->test.err;

	atomic_set(&call->test.dones, 0);
	if (!err && atomic_dec_if_positive(&r->left) >= 0) {
		call->header.serial++;
		err = map_range(call, SINK, r->set, call->header.index * PAGE_SIZE, PAGE_SIZE,
				GFP_ATOMIC);
		if (err > 0)
			err = send_call(call, NULL, 0, GFP_ATOMIC);
	}
	if (err)
		r->err = err;
	atomic_inc_return(&r->over);
}

/* Each done() starts the next call, and the peer answers at once, on its last credit. */
static void relay_calls(u32 flags)
{
	struct relay *r = (struct relay *)scratch(sizeof(*r));
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 1, PAGE_IO, .flags = flags);
	u32 i;

	r->set = set;
	atomic_set(&r->left, RELAYED);
	c->arg = r;
	start_call(c, 0, set, false)->on_done = call_again;
	for (i = 0; i <= RELAYED; i++) {
		AWAIT(c, atomic_read_acquire(&r->over) == i);
		CHECK_OK(r->err);
		serve_call(c, i % 3);
	}
	AWAIT(c, atomic_read_acquire(&r->over) == i);
	CHECK_PAGES(set);
	close_chan(c);
}

static void done_sends_the_next(void)
{
	relay_calls(0);
	relay_calls(FRAGBUF_CHAN_RECV_PER_REQUEST);
}

enum { WAIT_FOR_ONE, WAIT_FOR_ALL, READ_STREAM, SEND_TO_FULL, NR_TRIES };

/* Each of these would wait for the very thread that it is in. */
static void try_to_wait(struct test_chan *c)
{
	int *results = c->arg, err;
	struct iov_iter iter;
	u8 byte;

	iov_iter_kvec(&iter, READ, &(struct kvec){ &byte, 1 }, 1, 1);
	results[WAIT_FOR_ONE] = fragbuf_chan_wait(c->chan, &c->calls[1].test.req, HZ);
	results[WAIT_FOR_ALL] = fragbuf_chan_wait(c->chan, NULL, HZ);
	results[READ_STREAM] = fragbuf_rq_read(c->chan->rq, &iter, HZ);
	do
		err = fragbuf_chan_send(c->chan, NULL, "x", 1, NULL, 0, GFP_KERNEL);
	while (!err);
	results[SEND_TO_FULL] = err;
}

static enum fragbuf_rq_action wait_in_received(struct test_chan *c, struct fragbuf *msg)
{
	try_to_wait(c);
	return FRAGBUF_RQ_REPOST;
}

static void wait_in_done(struct call *call)
{
	try_to_wait(call->c);
}

static void wait_in_callback(enum ib_poll_context polling, bool in_done)
{
	int *results = (int *)scratch(NR_TRIES * sizeof(*results));
	struct test_chan *c = NEW_CHAN(.depth = 2, .poll_ctx = polling);
	struct call *call = start_call(c, 0, NULL, false);

	start_call(c, 1, NULL, true);
	take_call(c);
	c->arg = results;
	if (in_done)
		call->on_done = wait_in_done;
	else
		c->on_message = wait_in_received;
	far_hold(c->far, true);
	send_reply(call, 0);
	AWAIT(c, READ_ONCE(results[SEND_TO_FULL]));
	CHECK_EQ(results[WAIT_FOR_ONE], -EDEADLK);
	CHECK_EQ(results[WAIT_FOR_ALL], -EDEADLK);
	CHECK_EQ(results[READ_STREAM], -EDEADLK);
	CHECK_EQ(results[SEND_TO_FULL], -EAGAIN);
	call->on_done = NULL;
	close_chan(c);
}

static void callbacks_cannot_wait(void)
{
	u32 i;

	for (i = 0; i < 2; i++) {
		wait_in_callback(IB_POLL_WORKQUEUE, i);
		wait_in_callback(IB_POLL_DIRECT, i);
	}
}

/* This done() runs in the case's own thread, and not in the CQ's handler or a worker. */
static void done_within_a_cancel_cannot_wait(void)
{
	int *results = (int *)scratch(NR_TRIES * sizeof(*results));
	struct test_chan *c = NEW_CHAN(.depth = 2);
	struct call *call = start_call(c, 0, NULL, false);

	c->arg = results;
	call->on_done = wait_in_done;
	start_call(c, 1, NULL, true);
	far_hold(c->far, true);
	CHECK_OK(fragbuf_chan_cancel(c->chan, &call->test.req));
	CHECK_EQ(await_call(call), -ECANCELED);
	CHECK_EQ(results[WAIT_FOR_ONE], -EDEADLK);
	CHECK_EQ(results[WAIT_FOR_ALL], -EDEADLK);
	CHECK_EQ(results[READ_STREAM], -EDEADLK);
	CHECK_EQ(results[SEND_TO_FULL], -EAGAIN);
	close_chan(c);
}

/* Each takes more than the channel has in reserve, so that it has to allocate. */
static void allocate_in_done(struct call *call)
{
	struct test_chan *c = call->c;
	struct area *area = c->arg;
	struct iovec user = { .iov_base = area->user, .iov_len = area->size };
	struct kvec vec = { .iov_base = area->kernel, .iov_len = area->size };
	struct iov_iter iter;
	int err;
	u32 i;

	for (i = 1; i < c->attr.depth; i++) {
		iov_iter_kvec(&iter, WRITE, &vec, 1, area->size);
		if (i & 1)
			err = map_iter(&c->calls[i], SOURCE, &iter, NULL, GFP_KERNEL);
		else
			err = send_call(&c->calls[i], &iter, 0, GFP_KERNEL);
		if (err < 0 && err != -EAGAIN)
			c->fault = "done() cannot map or send";
	}
	iov_iter_init(&iter, WRITE, &user, 1, area->size);
	if (send_call(&c->calls[i], &iter, 0, GFP_KERNEL) != -EINVAL ||
	    map_iter(&c->calls[i], SOURCE, &iter, NULL, GFP_KERNEL) != -EINVAL)
		c->fault = "done() has been allowed to fault in user memory";
}

/* The debug kernel warns if one of the allocations may sleep. */
static void done_does_not_sleep(void)
{
	struct area *area = new_area(2 * PAGE_SIZE);
	struct test_chan *c = NEW_CHAN(.depth = 7, .io.max_len = area->size,
				       .send_size = HEADER_LEN + area->size, .recv_size = SZ_16K,
				       .flags = FRAGBUF_CHAN_RECV_PER_REQUEST);
	struct call *call = start_call(c, 0, NULL, false);
	u32 i;

	for (i = 1; i <= c->attr.depth; i++)
		new_call(c, i, false);
	c->arg = area;
	call->on_done = allocate_in_done;
	CHECK_OK(fragbuf_chan_cancel(c->chan, &call->test.req));
	CHECK_EQ(await_call(call), -ECANCELED);
	close_chan(c);
}

static void wait_in_posted(struct test_chan *c)
{
	*(int *)c->arg = fragbuf_chan_wait(c->chan, NULL, 1);
}

/* On demand, posted() runs in the sender's own thread. */
static void posted_cannot_wait(void)
{
	int *result = (int *)scratch(sizeof(*result));
	struct test_chan *c = NEW_CHAN(.depth = 4, .recv_size = SZ_16K,
				       .flags = FRAGBUF_CHAN_RECV_PER_REQUEST);
	u32 i;

	c->arg = result;
	c->on_post = wait_in_posted;
	for (i = 0; i < c->attr.depth; i++)
		start_call(c, i, NULL, false);
	CHECK_EQ(*result, -EDEADLK);
	close_chan(c);
}

static void cancel_the_next(struct call *call)
{
	struct call *next = call + 1;

	if (next->c && atomic_xchg(&next->open, 0))
		fragbuf_chan_cancel(call->c->chan, &next->test.req);
}

/* One reply sets off a line of done()s, each of which cancels another request. */
static void done_cancels_another(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 300);
	u32 i;

	for (i = 0; i < c->attr.depth; i++) {
		start_call(c, i, NULL, false)->on_done = cancel_the_next;
		take_call(c);
	}
	send_reply(c->calls, 0);
	for (i = 0; i < c->attr.depth; i++)
		CHECK_EQ(await_call(&c->calls[i]), i ? -ECANCELED : 0);
	close_chan(c);
}

static enum fragbuf_rq_action reject_message(struct test_chan *c, struct fragbuf *msg)
{
	fragbuf_chan_fail(c->chan, "a bad message");
	fragbuf_chan_fail(c->chan, "a second reason");
	return FRAGBUF_RQ_REPOST;
}

static void send_in_failed(struct test_chan *c)
{
	*(int *)c->arg = fragbuf_chan_send(c->chan, NULL, "x", 1, NULL, 0, GFP_ATOMIC);
}

/* Both messages are in the CQ before the first is seen. */
static void received_fails_the_channel(void)
{
	int *result = (int *)scratch(sizeof(*result));
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 2, PAGE_IO, .poll_ctx = IB_POLL_DIRECT);
	struct call *first = start_call(c, 0, set, false), *second = start_call(c, 1, set, true);

	c->on_message = reject_message;
	c->on_failure = send_in_failed;
	c->arg = result;
	serve_call(c, false);
	serve_call(c, true);
	CHECK_EQ(await_call(second), -ECONNABORTED);
	CHECK_EQ(await_call(first), -ECONNABORTED);
	CHECK(!keys_reach(first) && !keys_reach(second));
	CHECK_EQ(atomic_read(&c->messages), 1);
	CHECK_EQ(atomic_read(&c->failures), 1);
	CHECK(!strcmp(c->why, "a bad message"));
	CHECK_EQ(*result, -ENOTCONN);
	CHECK_EQ(map_range(new_call(c, 0, false), SINK, set, 0, 64, GFP_KERNEL), -ENOTCONN);
	CHECK_EQ(send_call(first, NULL, 0, GFP_KERNEL), -ENOTCONN);
	fragbuf_chan_flush(c->chan);
	close_chan(c);
}

const struct test_case chan_waits_cases[] = {
	CASE(silent_peer, ON_ANY, "hns"),
	CASE(slow_peer, ON_ANY, "hfi1"),
	CASE(killed_in_a_wait, ON_ADAPTER, "hns"),
	CASE(keys_that_cannot_end, ON_ADAPTER),
	CASE(cancel_at_each_step, ON_ADAPTER, "hns"),
	CASE(user_pages, ON_ANY),
	CASE(two_user_sinks_end_in_an_interrupt, ON_ADAPTER),
	CASE(done_sends_the_next, ON_ANY),
	CASE(callbacks_cannot_wait, ON_ADAPTER),
	CASE(done_within_a_cancel_cannot_wait, ON_ADAPTER),
	CASE(done_does_not_sleep, ON_ADAPTER),
	CASE(posted_cannot_wait, ON_ADAPTER),
	CASE(done_cancels_another, ON_ADAPTER),
	CASE(received_fails_the_channel, ON_ADAPTER, "hns"),
	{}
};
