// SPDX-License-Identifier: GPL-2.0
/* A channel's RECVs: enough of them for the peer, and what received() may do with a message. */
#include "buffer/pool.h"
#include "callbacks.h"
#include "channel.h"
#include "kmsg.h"
#include "queue/rq.h"

/* The peer answers every call at once, while the client polls only when it has to. */
static void answer_at_the_edge(u32 depth, u32 nr_recvs, u32 flags)
{
	struct test_chan *c = NEW_CHAN(.depth = depth, .nr_recvs = nr_recvs, .flags = flags,
				       .poll_ctx = IB_POLL_DIRECT);
	u32 round, count, i;

	for (round = 0; round < 4; round++) {
		count = round % 3 ? 1 + random_below(depth) : depth;
		for (i = 0; i < count; i++) {
			start_call(c, i, NULL, false);
			serve_call(c, false);
		}
		for (i = 0; i < count; i++)
			CHECK_OK(await_call(&c->calls[i]));
	}
	CHECK(!c->qp || atomic_read(&c->posted) == c->qp->recv_head);
	close_chan(c);
}

static void peer_at_the_edge_of_its_credits(void)
{
	answer_at_the_edge(1, 0, 0);
	answer_at_the_edge(1, 0, FRAGBUF_CHAN_RECV_PER_REQUEST);
	answer_at_the_edge(20, 0, 0);
	answer_at_the_edge(20, 0, FRAGBUF_CHAN_RECV_PER_REQUEST);
}

static u32 recvs_out(struct test_chan *c)
{
	return READ_ONCE(c->qp->recv_head) - c->qp->recv_next;
}

static enum fragbuf_rq_action reply_or_ignore(struct test_chan *c, struct fragbuf *msg)
{
	if (fragbuf_len(msg) == HEADER_LEN)
		pass_reply_on(c, msg);
	return FRAGBUF_RQ_REPOST;
}

static void recvs_follow_the_requests(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 256, .nr_recvs = 2, .poll_ctx = IB_POLL_DIRECT,
				       .flags = FRAGBUF_CHAN_RECV_PER_REQUEST);
	u32 i;

	c->on_message = reply_or_ignore;
	CHECK(recvs_out(c) >= 2 && recvs_out(c) <= 2 + 17);
	for (i = 0; i < 256; i++) {
		start_call(c, i, NULL, false);
		take_call(c);
		CHECK(recvs_out(c) >= 2 + i + 1);
	}

	/* Messages that are no reply use up none of the replies' RECVs. */
	for (i = 0; i < 40; i++) {
		CHECK_OK(far_send(c->far, "x", 1, 0));
		if (i % 2)
			fragbuf_chan_poll(c->chan);
	}
	for (i = 0; i < 256; i++)
		send_reply(&c->calls[i], 0);
	for (i = 0; i < 256; i++)
		CHECK_OK(await_call(&c->calls[i]));
	CHECK(recvs_out(c) >= 2 && recvs_out(c) <= 2 + 17);
	close_chan(c);
}

/* The client cannot know whether those replies will come, so each keeps its RECV. */
static void cancelled_requests_keep_their_recvs(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 40, .poll_ctx = IB_POLL_DIRECT,
				       .flags = FRAGBUF_CHAN_RECV_PER_REQUEST);
	u32 round, i;

	for (round = 0; round < 4; round++) {
		for (i = 0; i < 40; i++) {
			struct call *call = start_call(c, i, NULL, false);

			take_call(c);
			atomic_set(&call->open, 0);
			CHECK_OK(fragbuf_chan_cancel(c->chan, &call->test.req));
			CHECK_EQ(await_call(call), -ECANCELED);
		}
		for (i = 0; i < 40; i++) {
			if (round % 2)
				CHECK_OK(fragbuf_chan_reply(c->chan, NULL));
			else
				send_reply(&c->calls[i], 0);
		}
		fragbuf_chan_poll(c->chan);
		CHECK(round % 2 || recvs_out(c) <= 17);
	}
	close_chan(c);
}

static enum fragbuf_rq_action reply_to_first_call(struct test_chan *c, struct fragbuf *msg)
{
	if (fragbuf_chan_reply(c->chan, &c->calls[0].test.req) != -EINVAL)
		c->fault = "the reply of a cancelled request was taken";
	return FRAGBUF_RQ_REPOST;
}

/* The client passes each late reply on, and need not say that it was one. */
static void late_replies_free_their_recvs(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 40, .poll_ctx = IB_POLL_DIRECT,
				       .flags = FRAGBUF_CHAN_RECV_PER_REQUEST);
	u32 i;

	c->on_message = reply_to_first_call;
	for (i = 0; i < 40; i++) {
		struct call *call = start_call(c, 0, NULL, false);

		take_call(c);
		CHECK_OK(fragbuf_chan_cancel(c->chan, &call->test.req));
		CHECK_EQ(await_call(call), -ECANCELED);
		send_reply(call, 0);
		AWAIT(c, atomic_read(&c->messages) > i);
	}
	CHECK(recvs_out(c) <= 17);
	close_chan(c);
}

/* Its RECVs are too long to go in batches, so it should have one for each request and no more. */
static struct test_chan *new_exact_chan(u32 depth)
{
	return NEW_CHAN(.depth = depth, .recv_size = SZ_32K, .poll_ctx = IB_POLL_DIRECT,
			.flags = FRAGBUF_CHAN_RECV_PER_REQUEST);
}

static void send_from_received(struct test_chan *c)
{
	c->on_message = NULL;
	if (send_call(c->arg, NULL, 0, GFP_NOWAIT))
		c->fault = "received() could not send";
	else if (!recvs_out(c))
		c->fault = "a request has been sent without a RECV";
}

static enum fragbuf_rq_action send_then_reply(struct test_chan *c, struct fragbuf *msg)
{
	send_from_received(c);
	pass_reply_on(c, msg);
	return FRAGBUF_RQ_REPOST;
}

static enum fragbuf_rq_action reply_then_send(struct test_chan *c, struct fragbuf *msg)
{
	pass_reply_on(c, msg);
	send_from_received(c);
	return FRAGBUF_RQ_REPOST;
}

static void send_during_a_reply(u32 depth, bool is_late, bool sends_first)
{
	struct test_chan *c = new_exact_chan(depth);
	u32 round;

	for (round = 0; round < 2; round++) {
		struct call *call = start_call(c, 0, NULL, false);

		take_call(c);
		if (is_late) {
			atomic_set(&call->open, 0);
			CHECK_OK(fragbuf_chan_cancel(c->chan, &call->test.req));
		}
		c->arg = new_call(c, 1, false);
		c->on_message = sends_first ? send_then_reply : reply_then_send;
		send_reply(call, 0);
		CHECK_EQ(await_call(call), is_late ? -ECANCELED : 0);
		CHECK_EQ(recvs_out(c), 1);
		CHECK_OK(await_call(serve_call(c, false)));
		CHECK_EQ(recvs_out(c), 0);
	}
	close_chan(c);
}

static void send_in_received_brings_one_recv(void)
{
	u32 i;

	for (i = 0; i < 4; i++)
		send_during_a_reply(4, i / 2, i % 2);
	send_during_a_reply(1, false, false);
	send_during_a_reply(1, true, false);
	send_during_a_reply(1, true, true);
}

/* Memory for RECVs that handles the waiting replies first, as another CPU could meanwhile. */
struct polling_backing {
	struct fragbuf_backing backing;
	struct test_chan *c;
};

static void *poll_and_alloc(struct fragbuf_backing *backing, size_t size, gfp_t gfp, int node)
{
	poll_chan(container_of(backing, struct polling_backing, backing)->c);
	return fragbuf_backing_alloc(backing->lower, size, gfp, node);
}

/* A RECV cannot be taken back, so one too many would stay for as long as the channel is idle. */
static void replies_overtake_a_send(void)
{
	static const struct fragbuf_backing_ops ops = {
		.alloc = poll_and_alloc, .free = free_to_lower,
	};
	struct polling_backing *memory = (struct polling_backing *)scratch(sizeof(*memory));
	struct test_chan *c = new_exact_chan(16);
	u32 i;

	for (i = 0; i < 15; i++)
		start_call(c, i, NULL, false);
	for (i = 0; i < 15; i++)
		serve_call(c, false);
	*memory = (struct polling_backing){ { .ops = &ops, .lower = &fragbuf_backing_kmalloc }, c };
	c->chan->rq->pool->layout.backing = &memory->backing;

	start_call(c, 15, NULL, false);
	CHECK_EQ(atomic_read(&c->messages), 15);
	CHECK_EQ(recvs_out(c), 1);
	serve_call(c, false);
	for (i = 0; i < 16; i++)
		CHECK_OK(await_call(&c->calls[i]));
	CHECK_EQ(recvs_out(c), 0);
	close_chan(c);
}

#define CALLERS		6
#define CALLS_EACH	8

static int call_in_turn(struct job *job)
{
	struct call *call = job->arg;
	int err = 0, i;

	for (i = 0; !err && i < CALLS_EACH; i++) {
		err = send_call(call, NULL, 0, GFP_KERNEL);
		if (!err)
			err = fragbuf_chan_wait(call->c->chan, &call->test.req, PATIENCE);
	}
	return err;
}

/* The peer answers at once, so no RECV may come late. Nor may one be left over. */
static void threads_get_a_recv_each(void)
{
	struct job *jobs[CALLERS];
	u32 round, i;

	for (round = 0; round < 8 + env.calls / 5000; round++) {
		struct test_chan *c = NEW_CHAN(.depth = round % 2 ? CALLERS - 2 : CALLERS,
					       .recv_size = SZ_32K, .poll_ctx = IB_POLL_WORKQUEUE,
					       .flags = FRAGBUF_CHAN_RECV_PER_REQUEST);

		for (i = 0; i < CALLERS; i++)
			jobs[i] = start_job(call_in_turn, new_call(c, i, true), -1);
		for (i = 0; i < CALLERS * CALLS_EACH; i++)
			serve_call(c, false);
		for (i = 0; i < CALLERS; i++)
			CHECK_OK(join_job(jobs[i]));
		CHECK_EQ(recvs_out(c), 0);
		close_chan(c);
	}
}

static void recvs_go_back_in_batches(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 64, .poll_ctx = IB_POLL_DIRECT);
	u32 doorbells = c->qp->recv_doorbells, i;

	for (i = 0; i < 256; i++) {
		start_call(c, 0, NULL, true);
		CHECK_OK(await_call(serve_call(c, false)));
		CHECK(recvs_out(c) >= 64);
	}
	CHECK(c->qp->recv_doorbells - doorbells <= 256 / 4);
	close_chan(c);
}

static bool has_failed_or_refilled(struct test_chan *c)
{
	bool refilled;

	mutex_lock(&c->far->adapter.lock);
	refilled = c->far->adapter.qp && !c->qp->refuse_recv_at && recvs_out(c) >= c->attr.depth;
	mutex_unlock(&c->far->adapter.lock);
	return refilled || atomic_read(&c->failures);
}

/* No RECV is lost in silence. */
static void recv_cannot_be_posted(void)
{
	u32 at, i;

	for (at = 1; at <= 3; at++) {
		struct test_chan *c = NEW_CHAN(.depth = 4, .poll_ctx = IB_POLL_DIRECT);

		c->on_message = reply_or_ignore;
		c->qp->refuse_recv_at = at;
		c->qp->refuses_recvs = at == 3;
		for (i = 0; i < 40 && !far_send(c->far, "x", 1, 0); i++)
			fragbuf_chan_poll(c->chan);
		EVENTUALLY(has_failed_or_refilled(c));
		CHECK(at < 3 || atomic_read(&c->failures));
		close_chan(c);
	}
}

static enum fragbuf_rq_action keep_message(struct test_chan *c, struct fragbuf *msg)
{
	((struct fragbuf **)c->arg)[atomic_read(&c->messages)] = msg;
	return FRAGBUF_RQ_KEEP;
}

static void free_kept_messages(void *msgs)
{
	struct fragbuf **msg;

	for (msg = msgs; *msg; msg++)
		fragbuf_free(*msg);
}

/* Far more than the channel has RECVs, and for longer than it lives. */
static void keep_messages(size_t size, u32 max_sge)
{
	struct fragbuf **msgs = keep(scratch(41 * sizeof(*msgs)), free_kept_messages);
	u8 *data = random_data(size + 40);
	struct test_chan *c = NEW_CHAN(.depth = 2, .recv_size = size, .frag_size = PAGE_SIZE,
				       .max_sge = max_sge);
	u32 i;

	c->on_message = keep_message;
	c->arg = msgs;
	CHECK_OK(fragbuf_chan_send(c->chan, NULL, "x", 1, NULL, 0, GFP_KERNEL));
	CHECK_EQ(far_take(c->far, c->taken, PATIENCE), 1);
	for (i = 0; i < 40; i++) {
		AWAIT(c, atomic_read(&c->posted) > i);
		CHECK_OK(far_send(c->far, data + i, size - i, 0));
	}
	AWAIT(c, atomic_read_acquire(&c->messages) == 40);
	CHECK(!atomic_read(&c->failures));
	close_chan(c);
	for (i = 0; i < 40; i++)
		CHECK_MESSAGE(msgs[i], data + i, size - i);
	drop(msgs);
}

static void received_keeps_its_buffers(void)
{
	struct file *log = watch_log();

	keep_messages(100, 0);
	keep_messages(3 * PAGE_SIZE, 2);
	CHECK(!was_logged(log, "destroyed"));
}

static enum fragbuf_rq_action reply_and_free(struct test_chan *c, struct fragbuf *msg)
{
	pass_reply_on(c, msg);
	fragbuf_free(msg);
	return FRAGBUF_RQ_KEEP;
}

static void kept_replies_are_replaced_in_batches(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 64, .poll_ctx = IB_POLL_DIRECT,
				       .flags = FRAGBUF_CHAN_RECV_PER_REQUEST);
	u32 doorbells = c->qp->recv_doorbells, i;

	c->on_message = reply_and_free;
	for (i = 0; i < 256; i++) {
		start_call(c, 0, NULL, true);
		CHECK_OK(await_call(serve_call(c, false)));
		CHECK(recvs_out(c) <= 17);
	}
	CHECK(c->qp->recv_doorbells - doorbells <= 256 / 3);
	close_chan(c);
}

/* A reply could give the peer all its credits back, so their RECVs must be there by now. */
static enum fragbuf_rq_action repost_or_keep(struct test_chan *c, struct fragbuf *msg)
{
	if (recvs_out(c) < c->attr.nr_recvs)
		c->fault = "a peer that keeps to its credits could find no RECV";
	if (random_below(20))
		return FRAGBUF_RQ_REPOST;
	fragbuf_free(msg);
	return FRAGBUF_RQ_KEEP;
}

static void credits_are_always_there(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 1, .nr_recvs = 5, .poll_ctx = IB_POLL_DIRECT);
	u32 i;

	c->on_message = repost_or_keep;
	for (i = 0; i < 200; i++) {
		CHECK_OK(far_send(c->far, "x", 1, 0));
		AWAIT(c, atomic_read(&c->messages) > i);
	}
	close_chan(c);
}

static enum fragbuf_rq_action stream_message(struct test_chan *c, struct fragbuf *msg)
{
	return FRAGBUF_RQ_STREAM;
}

static void more_fragments_than_sges(void)
{
	size_t size = min_t(size_t, 10 * PAGE_SIZE, SZ_64K);
	u8 *want = scratch(size), *got = scratch(size);
	struct test_chan *c = NEW_CHAN(.depth = 2, .recv_size = size, .frag_size = PAGE_SIZE);
	struct kvec vec = { got, size };
	struct iov_iter iter;
	u32 i;

	c->on_message = stream_message;
	fragbuf_chan_flush(c->chan);
	CHECK_OK(fragbuf_chan_send(c->chan, NULL, "x", 1, NULL, 0, GFP_KERNEL));
	CHECK_EQ(far_take(c->far, c->taken, PATIENCE), 1);
	for (i = 0; i < 8; i++) {
		size_t len = i % 2 ? size : 1 + random_below(size);

		randomize(want, len);
		CHECK_OK(far_send(c->far, want, len, 0));
		AWAIT(c, fragbuf_chan_poll(c->chan) & EPOLLIN);
		iov_iter_kvec(&iter, READ, &vec, 1, size);
		CHECK_EQ(fragbuf_rq_read(c->chan->rq, &iter, 0), len);
		CHECK_BYTES(got, want, len);
		CHECK(!(fragbuf_chan_poll(c->chan) & EPOLLIN));
	}
	close_chan(c);
}

static int send_too_much(struct job *job)
{
	struct test_chan *c = job->arg;

	return far_send(c->far, c->taken, c->attr.send_size, 0);
}

static void message_too_long(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 1, .send_size = SZ_8K, .recv_size = 64);
	struct call *call = start_call(c, 0, NULL, false);
	struct job *job;

	take_call(c);
	job = start_job(send_too_much, c, -1);
	CHECK_EQ(await_call(call), -ECONNABORTED);
	/* rxe does not always tell the sender. */
	far_hang_up(c->far);
	join_job(job);
	CHECK(atomic_read(&c->failures) == 1 && !atomic_read(&c->messages));
	close_chan(c);
}

const struct test_case chan_recv_cases[] = {
	CASE(peer_at_the_edge_of_its_credits, ON_ANY),
	CASE(recvs_follow_the_requests, ON_ADAPTER),
	CASE(cancelled_requests_keep_their_recvs, ON_ADAPTER),
	CASE(late_replies_free_their_recvs, ON_ADAPTER),
	CASE(send_in_received_brings_one_recv, ON_ADAPTER),
	CASE(replies_overtake_a_send, ON_ADAPTER),
	CASE(threads_get_a_recv_each, ON_ADAPTER),
	CASE(recvs_go_back_in_batches, ON_ADAPTER),
	CASE(kept_replies_are_replaced_in_batches, ON_ADAPTER),
	CASE(credits_are_always_there, ON_ADAPTER),
	CASE(recv_cannot_be_posted, ON_ADAPTER),
	CASE(received_keeps_its_buffers, ON_ANY, "hns"),
	CASE(more_fragments_than_sges, ON_EVERY, "no-fastreg"),
	CASE(message_too_long, ON_ANY),
	{}
};
