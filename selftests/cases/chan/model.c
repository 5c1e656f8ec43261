// SPDX-License-Identifier: GPL-2.0
/* Random requests on random channels, with the device, the peer and failures in random order. */
#include "channel.h"

#define MAX_DEPTH	6
#define MAX_IO		SZ_32K
#define MAX_MESSAGE	10000
/* A non-coherent device takes no destination that shares a cache line. */
#define GRAIN		256

/* What the case knows of one call. It is free again once it is over and no reply is owed. */
struct slot {
	struct call *call;
	struct area *area[2];
	enum iter_kind kind[2];
	size_t offset[2];
	u8 *want[2];
	bool sent, arrived, answered, cancelled, one_way;
	bool owed;			/* the far end may still reply */
};

/* What has been sent, and what the far end has sent: a stretch of the model's random bytes. */
struct message {
	struct slot *slot;
	u32 offset, len;
};

static struct model {
	struct test_chan *c;
	struct slot slots[MAX_DEPTH];
	struct message flying[FAR_RECVS];
	struct message replies[MAX_DEPTH];
	u32 sent, arrived;
	u8 *bytes, *buffer, *received;
	int rooms_at_refusal;		/* -1 if there was none */
	bool held, broken;
	u32 successes;
} *m;

static enum fragbuf_rq_action check_reply(struct test_chan *c, struct fragbuf *msg)
{
	const struct call_header *header = (struct call_header *)m->received;
	size_t len = fragbuf_len(msg);
	struct message *reply;

	if (len < HEADER_LEN || fragbuf_read(msg, 0, m->received, len) ||
	    header->index >= MAX_DEPTH) {
		c->fault = "a reply has no header";
		return FRAGBUF_RQ_REPOST;
	}
	reply = &m->replies[header->index];
	if (len - HEADER_LEN != reply->len ||
	    memcmp(header + 1, m->bytes + reply->offset, reply->len))
		c->fault = "a reply's bytes are wrong";
	pass_reply_on(c, msg);
	return FRAGBUF_RQ_REPOST;
}

/* Mostly short, and now and then the longest. */
static size_t random_len(size_t max)
{
	if (!random_below(8))
		return max;
	return random_below(1 + (max >> random_below(8)));
}

static void note_refusal(int err, int rooms)
{
	if (err == -EAGAIN) {
		m->rooms_at_refusal = rooms;
		return;
	}
	/* This driver refuses a post itself, before the channel knows that the QP is broken. */
	if (err == -EINVAL && m->broken && env.adapter && env.adapter->profile->no_posts_in_error)
		return;
	CHECK_EQ(err, -ENOTCONN);
	if (!m->broken) {
		AWAIT(m->c, atomic_read(&m->c->failures));
		test_log("the channel has failed: %s", m->c->why);
	}
	CHECK(m->broken);
}

static bool map_random(struct slot *s, enum call_io which)
{
	size_t max = m->c->attr.io.max_len, offset = GRAIN * random_below(PAGE_SIZE / GRAIN);
	size_t len = clamp_t(size_t, round_up(random_len(max), GRAIN), GRAIN, max);
	int rw = which == SOURCE ? WRITE : READ, rooms = atomic_read(&m->c->rooms);
	struct iovec user = { s->area[which]->user + offset, len };
	struct kvec kernel = { s->area[which]->kernel + offset, len };
	struct iov_iter iter;
	ssize_t got;

	s->kind[which] = random_below(4) ? KIND_VMALLOC : KIND_IOVEC;
	s->offset[which] = offset;
	if (which == SOURCE) {
		randomize(s->want[which], len);
		area_put(s->area[which], s->kind[which], offset, s->want[which], len);
	}
	if (s->kind[which] == KIND_IOVEC)
		iov_iter_init(&iter, rw, &user, 1, len);
	else
		iov_iter_kvec(&iter, rw, &kernel, 1, len);

	got = map_iter(s->call, which, &iter, s->want[which], GFP_KERNEL);
	if (got < 0)
		note_refusal(got, rooms);
	else
		CHECK_EQ(got, len);
	CHECK_EQ(iov_iter_count(&iter), got < 0 ? len : 0);
	return got >= 0;
}

/* With @s NULL, it is a message alone. */
static bool send_random(struct slot *s, u32 flags)
{
	struct message *msg = &m->flying[m->sent % FAR_RECVS];
	int rooms = atomic_read(&m->c->rooms), err;
	struct iov_iter iter;
	struct kvec vec;

	msg->slot = s;
	msg->len = random_len(m->c->attr.send_size - HEADER_LEN);
	msg->offset = random_below(MAX_MESSAGE);
	vec = (struct kvec){ m->bytes + msg->offset, msg->len };
	iov_iter_kvec(&iter, WRITE, &vec, 1, msg->len);
	if (!random_below(3))
		flags |= FRAGBUF_SEND_MORE;

	/* A send that waited could be waiting for the case to step the QP. */
	if (s)
		err = send_call(s->call, &iter, flags, GFP_NOWAIT);
	else
		err = fragbuf_chan_send(m->c->chan, NULL, NULL, 0, &iter, flags, GFP_NOWAIT);
	CHECK_EQ(iov_iter_count(&iter), err ? msg->len : 0);
	if (err)
		note_refusal(err, rooms);
	else
		m->sent++;
	return !err;
}

static bool is_flying(struct slot *s)
{
	u32 i;

	for (i = m->arrived; i != m->sent; i++)
		if (m->flying[i % FAR_RECVS].slot == s)
			return true;
	return false;
}

static void op_start(struct slot *s)
{
	u32 ios = m->c->attr.io.max_len ? m->c->attr.max_ios : 0, flags = 0, i;
	enum call_io first = random_below(2);

	if (s->owed && s->answered && atomic_read_acquire(&s->call->replies))
		s->owed = false;
	if (s->sent || s->owed || is_flying(s) || m->sent - m->arrived == FAR_RECVS)
		return;
	s->call = new_call(m->c, s - m->slots, random_below(2));
	s->one_way = !random_below(8);
	for (i = 0; ios && !s->one_way && i < 2 && random_below(4); i++, ios--)
		if (!map_random(s, first ^ i))
			return;
	if (!random_below(16)) {
		CHECK_EQ(fragbuf_chan_cancel(m->c->chan, &s->call->test.req), i ? 0 : -EINVAL);
		return;
	}

	if (s->one_way)
		flags |= FRAGBUF_SEND_NO_REPLY;
	if (ios && !random_below(3))
		flags |= FRAGBUF_SEND_ZERO_COPY;
	s->arrived = false;
	s->answered = false;
	s->cancelled = false;
	s->sent = send_random(s, flags);
	s->owed = s->sent && !s->one_way;
}

static void op_send_alone(struct slot *s)
{
	if (m->sent - m->arrived < FAR_RECVS)
		send_random(NULL, 0);
}

/* The far end takes a message. Unless the QP is held, one that has been sent has to come. */
static void op_take(struct slot *unused)
{
	struct message *msg = &m->flying[m->arrived % FAR_RECVS];
	size_t header = msg->slot ? HEADER_LEN : 0;
	ssize_t len;

	if (m->arrived == m->sent || m->broken)
		return;
	fragbuf_chan_flush(m->c->chan);
	len = far_take(m->c->far, m->buffer, m->held ? 0 : PATIENCE);
	if (m->held && len == -ETIMEDOUT)
		return;
	CHECK_EQ(len, header + msg->len);
	CHECK_BYTES(m->buffer + header, m->bytes + msg->offset, msg->len);
	m->arrived++;
	if (msg->slot) {
		CHECK_BYTES(m->buffer, (u8 *)&msg->slot->call->header, HEADER_LEN);
		msg->slot->arrived = true;
	}
}

static u32 random_key(struct call *call)
{
	struct call_memory *io = &call->io[random_below(2)];

	return io->nr ? io->segs[random_below(io->nr)].rkey : 0;
}

static void op_reply(struct slot *s)
{
	struct message *reply = &m->replies[s - m->slots];
	u32 rkey = 0;

	if (!s->owed || !s->arrived || s->answered || m->broken)
		return;
	if (s->cancelled && random_below(2)) {
		CHECK_OK(fragbuf_chan_reply(m->c->chan, NULL));
		s->owed = false;
		return;
	}
	if (!s->cancelled) {
		move_data(s->call);
		rkey = random_key(s->call);
	}
	reply->len = random_len(m->c->attr.recv_size - HEADER_LEN);
	reply->offset = random_below(MAX_MESSAGE);
	memcpy(m->buffer, &s->call->header, HEADER_LEN);
	memcpy(m->buffer + HEADER_LEN, m->bytes + reply->offset, reply->len);
	s->answered = true;
	CHECK_OK(far_send(m->c->far, m->buffer, HEADER_LEN + reply->len, rkey));
}

/* It may race with a reply that is on its way. */
static void op_cancel(struct slot *s)
{
	int err;

	if (!s->sent || s->one_way || random_below(3) || !atomic_xchg(&s->call->open, 0))
		return;
	s->cancelled = true;
	err = fragbuf_chan_cancel(m->c->chan, &s->call->test.req);
	if (!m->broken)
		CHECK_OK(err);
}

static void hold(bool held)
{
	if (!m->c->qp)
		return;
	m->held = held;
	far_hold(m->c->far, held);
}

static void op_step(struct slot *s)
{
	if (!random_below(12))
		hold(!m->held);
	else if (m->held && !m->broken)
		CHECK(adapter_qp_step(m->c->qp) != -EIO);
}

static void op_poll(struct slot *s)
{
	CHECK(m->broken || !(fragbuf_chan_poll(m->c->chan) & (EPOLLERR | EPOLLIN)));
}

static void check_result(struct slot *s, int err)
{
	struct call_memory *sink = &s->call->io[SINK];

	s->sent = false;
	CHECK(!env.adapter || !keys_reach(s->call));
	if (m->broken && err == -ECONNABORTED)
		return;
	CHECK_EQ(err, s->cancelled ? -ECANCELED : 0);
	if (err)
		return;
	CHECK(s->one_way || atomic_read(&s->call->open) == 0);
	CHECK(s->one_way || s->answered);
	if (sink->len) {
		area_get(s->area[SINK], s->kind[SINK], s->offset[SINK], m->buffer, sink->len);
		CHECK_BYTES(m->buffer, sink->want, sink->len);
	}
	m->successes++;
}

static bool will_end(struct slot *s)
{
	return m->broken || s->one_way || s->answered || s->cancelled;
}

static void await_slot(struct slot *s)
{
	hold(false);
	fragbuf_chan_flush(m->c->chan);
	check_result(s, await_call(s->call));
}

static void op_reap(struct slot *s)
{
	if (!s->sent)
		return;
	if (atomic_read(&s->call->test.dones))
		check_result(s, await_call(s->call));
	else if (will_end(s) && (!m->held || !random_below(4)))
		await_slot(s);
}

static void (*const operations[])(struct slot *) = {
	op_start, op_start, op_start, op_send_alone, op_take, op_take, op_take, op_reply, op_reply,
	op_reply, op_cancel, op_step, op_step, op_step, op_poll, op_reap, op_reap, op_reap,
};

static struct fragbuf_chan_attr random_attr(void)
{
	static const enum ib_poll_context pollings[] = {
		IB_POLL_SOFTIRQ, IB_POLL_WORKQUEUE, IB_POLL_UNBOUND_WORKQUEUE, IB_POLL_DIRECT,
	};
	struct fragbuf_chan_attr attr = {
		.depth		= 1 + random_below(MAX_DEPTH),
		.send_size	= HEADER_LEN + random_len(MAX_MESSAGE),
		.recv_size	= HEADER_LEN + random_len(MAX_MESSAGE),
		.max_ios	= 1 + random_below(2),
		.max_sge	= random_below(4),
		.poll_ctx	= pollings[random_below(ARRAY_SIZE(pollings))],
	};

	if (env.dev->attrs.max_fast_reg_page_list_len) {
		attr.io.max_len = MAX_IO >> random_below(3);
		attr.io.max_segs = CALL_SEGS;
		/* Then one I/O takes several keys. */
		if (random_below(2))
			attr.mr_len = max_t(size_t, attr.io.max_len / 2, PAGE_SIZE);
	}
	if (random_below(2))
		attr.frag_size = PAGE_SIZE;
	if (random_below(2))
		attr.flags |= FRAGBUF_CHAN_RECV_PER_REQUEST;
	if (!random_below(4))
		attr.flags |= FRAGBUF_CHAN_NO_RESERVE;
	return attr;
}

static void finish_in_peace(void)
{
	struct slot *s;

	hold(false);
	while (m->arrived != m->sent)
		op_take(NULL);
	for (s = m->slots; s < m->slots + MAX_DEPTH; s++) {
		op_reply(s);
		if (s->sent)
			await_slot(s);
	}
	CHECK_OK(fragbuf_chan_wait(m->c->chan, NULL, PATIENCE));
	AWAIT(m->c, atomic_read(&m->c->rooms) > m->rooms_at_refusal);
	CHECK(!atomic_read(&m->c->failures));
}

static void run_operations(u32 count)
{
	while (count--) {
		operations[random_below(ARRAY_SIZE(operations))]
			(&m->slots[random_below(m->c->attr.depth)]);
		cond_resched();
	}
}

static void run_round(u32 count)
{
	u32 ending = random_below(4);
	struct slot *s;

	m->c = new_unconnected_chan(random_attr(), !random_below(4));
	connect_chan(m->c);
	m->c->on_message = check_reply;
	m->sent = 0;
	m->arrived = 0;
	m->rooms_at_refusal = -1;
	m->held = false;
	m->broken = false;

	run_operations(count);
	if (ending == 0)
		finish_in_peace();
	m->broken = true;
	if (ending == 1)
		break_chan(m->c);
	if (ending == 2)
		fragbuf_chan_fail(m->c->chan, "the model's choice");
	if (ending == 1 || ending == 2)
		run_operations(random_below(20));

	destroy_chan(m->c);
	for (s = m->slots; s < m->slots + MAX_DEPTH; s++) {
		if (s->sent && s->call->test.req.done) {
			CHECK_EQ(atomic_read(&s->call->test.dones), 1);
			check_result(s, await_call(s->call));
		}
		s->sent = false;
		s->owed = false;
	}
	close_chan(m->c);
}

static void run_model(u32 rounds)
{
	struct slot *s;
	u32 i;

	m = (struct model *)scratch(sizeof(*m));
	m->bytes = random_data(2 * MAX_MESSAGE);
	m->buffer = scratch(MAX_IO);
	m->received = scratch(HEADER_LEN + MAX_MESSAGE);
	for (s = m->slots; s < m->slots + MAX_DEPTH; s++) {
		for (i = SOURCE; i <= SINK; i++) {
			s->area[i] = new_area(MAX_IO + PAGE_SIZE);
			s->want[i] = scratch(MAX_IO);
		}
	}
	while (rounds--)
		run_round(250);
	CHECK(m->successes);
}

static void random_requests(void)
{
	run_model(DIV_ROUND_UP(env.calls, 2000));
}

static void fewer_random_requests(void)
{
	run_model(4 + env.calls / 50000);
}

const struct test_case chan_model_cases[] = {
	CASE(random_requests, ON_ADAPTER),
	CASE(fewer_random_requests, ON_EVERY, "no-fastreg"),
	{}
};
