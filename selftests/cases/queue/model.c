// SPDX-License-Identifier: GPL-2.0
/* Random requests through a send queue, with the device, the peer and failures in random order. */
#include "hooks/link.h"
#include "queue.h"

#define NR_SLOTS	6
#define MAX_KEYS	2		/* of one I/O */
#define MIN_DEPTH	(2 * (2 * MAX_KEYS + 1))
#define MAX_FLYING	32
#define MESSAGE_LEN	24

enum kind {
	CALL,		/* a SEND behind up to two I/Os, which the peer uses */
	OWN_WRITE,	/* through an I/O's key, with a SEND behind it */
	OWN_READ,	/* into a buffer, through a pooled MR */
	OFFER,		/* such a key alone, for the peer to write */
	NR_REQUEST_KINDS
};

struct slot {
	struct test_req test;
	enum kind kind;
	struct test_io *io[2];		/* a source and a sink */
	struct page_set *set[2];
	struct fragbuf *buf;
	u8 want[ISLAND_LEN];		/* in @buf, or at the target */
	struct fragbuf_seg keys[2 * MAX_KEYS];
	u32 nr_keys;
	u64 target;
	bool posted, arrived, ended, robbed, reachable;
	int want_err;
};

struct message {
	struct slot *slot;
	u8 data[MESSAGE_LEN];
	struct fragbuf *far_buf;	/* on a real device */
	struct link_op far_op;
};

static struct model {
	struct test_queue *q;
	struct fragbuf_pool *pool;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_mr *target;
	struct slot slots[NR_SLOTS];
	struct message flying[MAX_FLYING];
	u32 sent, arrived, far_recvs;
	int rooms_at_refusal;		/* -1 if there was none */
	bool broken, stuck;
	u32 dones;
} *m;

/* While done() tries a key, the case cannot get so far as to destroy that key's MR. */
static DEFINE_SPINLOCK(probe_lock);

static bool key_works(const struct fragbuf_seg *key)
{
	return !remote_touch(key, 0, true) || !remote_touch(key, 0, false);
}

static void done(struct fragbuf_req *req, int err)
{
	struct slot *s = container_of(req, struct slot, test.req);
	unsigned long flags;
	u32 i;

	spin_lock_irqsave(&probe_lock, flags);
	for (i = 0; env.adapter && err != -EBUSY && i < s->nr_keys; i++)
		s->reachable |= key_works(&s->keys[i]);
	spin_unlock_irqrestore(&probe_lock, flags);
	count_done(req, err);
}

static void give_up_parts(struct slot *s)
{
	CHECK_OK(fragbuf_io_cancel(s->io[0]->io, NULL));
	CHECK_OK(fragbuf_io_cancel(s->io[1]->io, NULL));
	fragbuf_mr_put(s->test.req.mr);
	s->test.req.mr = NULL;
}

/* A stuck MR keeps its memory, so it has to go before the slot is used again. */
static void unstick(struct slot *s)
{
	WRITE_ONCE(env.adapter->dereg_error, 0);
	CHECK_OK(fragbuf_io_abort(s->io[0]->io));
	CHECK_OK(fragbuf_io_abort(s->io[1]->io));
	EVENTUALLY(!fragbuf_mr_pool_flush(m->mrs));
}

static void reap(struct slot *s)
{
	int err;

	if (!s->posted || !atomic_read_acquire(&s->test.dones))
		return;
	CHECK_EQ(atomic_xchg(&s->test.dones, 0), 1);
	err = s->test.err;
	CHECK(s->ended && !s->reachable && !s->test.req.mr);
	if (!(m->broken && !s->want_err && err == -ECONNABORTED) && !(m->stuck && err == -EBUSY))
		CHECK_EQ(err, s->want_err);
	CHECK_EQ(atomic_xchg(&s->test.sents, 0), !!s->test.req.sent);
	CHECK(!s->test.sent_late);

	if (err == -EBUSY)
		unstick(s);
	/* Each refusal costs a real device a connection. */
	if (!env.adapter && s->nr_keys && !random_below(8))
		CHECK_EQ(remote_touch(&s->keys[s->nr_keys - 1], 0, true), -EIO);
	CHECK_PAGES(s->set[1]);
	if (s->test.req.received && !err)
		CHECK_MESSAGE(s->buf, s->want, ISLAND_LEN);
	/* This is -EBUSY while the device owns it. */
	CHECK_OK(fragbuf_set_len(s->buf, 0));
	s->posted = false;
	m->dones++;
}

static void add_io(struct slot *s, u32 which, u32 keys)
{
	s->test.req.io[which] = keys || random_below(2) ? s->io[which]->io : NULL;
	s->io[which]->nr = 0;
	if (!keys)
		return;
	register_islands(s->io[which], s->set[which], keys,
			 which ? DMA_FROM_DEVICE : DMA_TO_DEVICE);
	memcpy(&s->keys[s->nr_keys], s->io[which]->segs, keys * sizeof(s->keys[0]));
	s->nr_keys += keys;
}

static struct fragbuf_mr *add_mr(struct slot *s)
{
	struct fragbuf_mr *mr = try_pool_mr(m->mrs, s->buf, IB_ACCESS_REMOTE_WRITE, GFP_KERNEL);

	s->test.req.mr = MUST(mr);
	s->test.req.buf[0] = s->buf;
	s->keys[s->nr_keys++] = (struct fragbuf_seg){
		.addr = fragbuf_mr_iova(mr), .len = ISLAND_LEN, .rkey = fragbuf_mr_rkey(mr),
	};
	return mr;
}

/* The far side of a real device needs a RECV for the next message. */
static struct message *next_message(struct slot *s)
{
	struct message *msg = &m->flying[m->sent % MAX_FLYING];
	struct ib_recv_wr recv = {};

	if (m->q->link && m->far_recvs == m->sent && !m->broken) {
		recv.wr_cqe = link_op_init(&msg->far_op);
		fragbuf_sent(msg->far_buf);
		CHECK_OK(fragbuf_prep_recv(msg->far_buf, &recv));
		CHECK_OK(ib_post_recv(m->q->link->qp[LINK_FAR], &recv, NULL));
		m->far_recvs++;
	}
	msg->slot = s;
	randomize(msg->data, MESSAGE_LEN);
	return msg;
}

/* The queue's worker may be posting. */
static u32 swap_refusal(u32 at)
{
	spin_lock_irq(&m->q->qp->lock);
	swap(at, m->q->qp->refuse_at);
	spin_unlock_irq(&m->q->qp->lock);
	return at;
}

/* Now and then, has the driver refuse one of the next few work requests. */
static bool arm_refusal(void)
{
	return m->q->qp && !m->broken && !random_below(48) && !swap_refusal(1 + random_below(4));
}

static bool was_refused(bool armed)
{
	return armed && !swap_refusal(0);
}

/* Posts @wr, or else sends @buf. Returns whether the queue took it. */
static bool submit(struct slot *s, struct ib_send_wr *wr, struct fragbuf *buf)
{
	struct fragbuf_req *req = s ? &s->test.req : NULL;
	int rooms = atomic_read(&m->q->rooms), err = 0;
	bool reserved = s && !random_below(4);
	bool armed = arm_refusal();

	local_irq_disable();
	if (reserved)
		err = fragbuf_sq_reserve(m->q->sq, req, 2 - !!buf, GFP_NOWAIT);
	reserved &= !err;
	err = err ?: buf ? fragbuf_sq_send(m->q->sq, req, buf, GFP_NOWAIT) :
			   fragbuf_sq_post(m->q->sq, req, wr, GFP_NOWAIT);
	local_irq_enable();

	if (was_refused(armed)) {
		/* Only the refusal of a post's first work request leaves the queue whole. */
		m->broken = err != -ENOMEM;
	} else if (err == -EAGAIN) {
		CHECK(!reserved);
		m->rooms_at_refusal = rooms;
	} else if (!m->broken) {
		CHECK_OK(err);
	}
	return !err;
}

static bool send(struct slot *s)
{
	struct message *msg = next_message(s);
	struct fragbuf *buf = pool_buf(m->pool);

	CHECK_OK(fragbuf_write(buf, 0, msg->data, MESSAGE_LEN));
	if (!submit(s, NULL, buf)) {
		CHECK_MESSAGE(buf, msg->data, MESSAGE_LEN);
		drop(buf);
		return false;
	}
	forget(buf);
	m->sent++;
	return true;
}

static bool post_write(struct slot *s, struct ib_rdma_wr *wr)
{
	struct ib_send_wr send = { .opcode = IB_WR_SEND };
	struct message *msg = next_message(s);
	struct ib_sge sge;

	add_io(s, 0, 1);
	CHECK_OK(fragbuf_io_key_sge(s->io[0]->io, 0, &sge));
	wr->wr = (struct ib_send_wr){
		.next = &send, .opcode = IB_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1,
	};
	CHECK_OK(fragbuf_write(s->buf, 0, msg->data, MESSAGE_LEN));
	CHECK_OK(fragbuf_prep_send(s->buf, &send));
	s->test.req.buf[1] = s->buf;
	if (!submit(s, &wr->wr, NULL))
		return false;
	m->sent++;
	return true;
}

static bool post_kind(struct slot *s)
{
	struct ib_rdma_wr wr = { .remote_addr = s->target, .rkey = fragbuf_mr_rkey(m->target) };

	switch (s->kind) {
	case CALL:
		add_io(s, 0, random_below(MAX_KEYS + 1));
		add_io(s, 1, random_below(MAX_KEYS + 1));
		return send(s);
	case OWN_WRITE:
		return post_write(s, &wr);
	case OWN_READ:
		randomize(s->want, ISLAND_LEN);
		CHECK_OK(peer_write(m->target, s->target - fragbuf_mr_iova(m->target), s->want,
				    ISLAND_LEN));
		wr.wr.opcode = IB_WR_RDMA_READ;
		CHECK_OK(fragbuf_mr_prep_read(add_mr(s), ISLAND_LEN, &wr));
		s->test.req.received = ISLAND_LEN;
		return submit(s, &wr.wr, NULL);
	default:
		CHECK_OK(fragbuf_mr_prep_remote(add_mr(s)));
		s->test.req.sent = count_sent;
		return submit(s, NULL, NULL);
	}
}

/* Whether a message of the slot's last request has yet to arrive, and to be checked. */
static bool is_flying(struct slot *s)
{
	u32 i;

	for (i = m->arrived; i != m->sent; i++)
		if (m->flying[i % MAX_FLYING].slot == s)
			return true;
	return false;
}

static void op_start(struct slot *s)
{
	struct fragbuf_req *req = &s->test.req;

	if (s->posted || is_flying(s) || m->sent - m->arrived == MAX_FLYING)
		return;
	s->kind = random_below(2) ? CALL : random_below(NR_REQUEST_KINDS);
	s->nr_keys = 0;
	s->arrived = false;
	s->ended = false;
	s->robbed = false;
	s->want_err = 0;
	memset(req->io, 0, sizeof(req->io));
	memset(req->buf, 0, sizeof(req->buf));
	req->received = 0;
	req->sent = random_below(4) ? NULL : count_sent;

	s->posted = post_kind(s);
	if (!s->posted) {
		CHECK_EQ(fragbuf_sq_end(m->q->sq, req, NULL), -EINVAL);
		give_up_parts(s);
		fragbuf_sent(s->buf);
		CHECK_OK(fragbuf_set_len(s->buf, 0));
	}
}

static void op_send_alone(struct slot *s)
{
	if (m->sent - m->arrived < MAX_FLYING)
		send(NULL);
}

static void arrive(const u8 *data, size_t len)
{
	struct message *msg = &m->flying[m->arrived++ % MAX_FLYING];
	struct slot *s = msg->slot;

	CHECK_EQ(len, MESSAGE_LEN);
	CHECK_BYTES(data, msg->data, len);
	if (!s)
		return;
	s->arrived = true;
	if (s->kind == OWN_WRITE) {
		CHECK_OK(peer_read(m->target, s->target - fragbuf_mr_iova(m->target), s->want,
				   ISLAND_LEN));
		CHECK_BYTES(s->want, s->set[0]->want + ISLAND_AT(0), ISLAND_LEN);
	}
}

/* The device runs a work request; or a real one is given the time for a SEND. */
static void op_step(struct slot *s)
{
	struct message *msg = &m->flying[m->arrived % MAX_FLYING];
	struct adapter_qp *qp = m->q->qp;
	int opcode;

	if (qp) {
		opcode = adapter_qp_step(qp);
		CHECK(opcode != -EIO);
		if (opcode == IB_WR_SEND)
			arrive(qp->message, qp->message_len);
	} else if (m->arrived != m->sent && !m->broken) {
		CHECK_OK(link_op_wait(m->q->link, &msg->far_op));
		CHECK_OK(fragbuf_received_wc(msg->far_buf, &msg->far_op.wc));
		arrive(MUST(fragbuf_peek(msg->far_buf, 0, MESSAGE_LEN)), fragbuf_len(msg->far_buf));
	}
}

static void op_poll(struct slot *s)
{
	bool armed = arm_refusal();

	poll_queue(m->q, 1 + random_below(3));
	m->broken |= was_refused(armed);
}

static void end(struct slot *s, const struct ib_wc *reply)
{
	bool armed = arm_refusal();
	int err, again;

	s->ended = true;
	local_irq_disable();
	err = fragbuf_sq_end(m->q->sq, &s->test.req, reply);
	again = fragbuf_sq_end(m->q->sq, &s->test.req, reply);
	local_irq_enable();
	m->broken |= was_refused(armed);
	CHECK_EQ(err, s->want_err);
	CHECK(again == -EBUSY || again == -EINVAL);
}

static bool peer_knows_keys(struct slot *s)
{
	if (!s->posted || s->ended || s->robbed)
		return false;
	if (s->kind == OFFER)
		return atomic_read_acquire(&s->test.sents) && !s->test.sent_err;
	return s->kind == CALL && s->arrived;
}

static void use_keys(struct slot *s)
{
	struct fragbuf_req *req = &s->test.req;
	u32 i;

	if (s->kind == OFFER) {
		randomize(s->want, ISLAND_LEN);
		CHECK_OK(peer_write(req->mr, 0, s->want, ISLAND_LEN));
		req->received = ISLAND_LEN;
		return;
	}
	for (i = 0; i < s->io[0]->nr; i++)
		CHECK_REMOTE(s->io[0], i * ISLAND_LEN, s->set[0]->want + ISLAND_AT(i), ISLAND_LEN);
	for (i = 0; i < s->io[1]->nr; i++)
		remote_scribble(s->io[1], i * ISLAND_LEN, s->set[1]->want + ISLAND_AT(i),
				ISLAND_LEN);
}

static void op_reply(struct slot *s)
{
	struct slot *other = &m->slots[random_below(NR_SLOTS)];
	struct ib_wc wc;
	u32 rkey = 0;

	if (!peer_knows_keys(s))
		return;
	use_keys(s);
	if (other != s && peer_knows_keys(other) && other->nr_keys && !random_below(3)) {
		rkey = other->keys[0].rkey;
		other->robbed = true;
		s->want_err = -EPROTO;
	} else if (s->nr_keys && random_below(2)) {
		rkey = s->keys[random_below(s->nr_keys)].rkey;
	}
	remote_reply(rkey, &wc);
	end(s, &wc);
}

static void op_no_reply(struct slot *s)
{
	if (s->posted && !s->ended && (s->kind == OWN_WRITE || s->kind == OWN_READ || s->robbed ||
				       !random_below(4)))
		end(s, NULL);
}

static void (*const operations[])(struct slot *) = {
	op_start, op_start, op_start, op_send_alone, op_step, op_step, op_step, op_step, op_step,
	op_poll, op_poll, op_reply, op_reply, op_reply, op_no_reply,
};

static bool all_done(bool may_step)
{
	bool all = true;
	struct slot *s;

	do {
		while (may_step && !m->broken && (m->q->qp ? READ_ONCE(m->q->qp->head) !=
						  m->q->qp->next : m->arrived != m->sent))
			op_step(NULL);
	} while (poll_queue(m->q, U32_MAX));
	for (s = m->slots; s < m->slots + NR_SLOTS; s++) {
		reap(s);
		all &= !s->posted;
	}
	return all;
}

static void end_round(bool by_drain)
{
	struct slot *s;

	for (s = m->slots; s < m->slots + NR_SLOTS; s++) {
		if (s->posted && !s->ended && by_drain) {
			s->ended = true;
			s->want_err = -ECONNABORTED;
		} else if (s->posted && !s->ended) {
			end(s, NULL);
		}
	}
	if (by_drain) {
		bool broken = m->broken;

		fragbuf_sq_drain(m->q->sq);
		m->broken = true;
		CHECK(all_done(false));
		CHECK(broken || !atomic_read(&m->q->failures));
	} else {
		EVENTUALLY(all_done(true));
		CHECK(m->broken || !atomic_read(&m->q->failures));
	}
	EVENTUALLY((all_done(true), atomic_read(&m->q->rooms) > m->rooms_at_refusal));
	close_queue(m->q);
}

static void run_round(u32 calls)
{
	u32 break_at = random_below(2 * calls);
	struct slot *s;

	m->stuck = env.adapter && !random_below(8);
	/* The queue's own MR is in no pool, so it would stay stuck until its device goes. */
	m->q = new_queue(env.pd, random_below(NR_POLLINGS), (struct fragbuf_sq_attr){
		.max_send_wr	= MIN_DEPTH + random_below(12),
		.max_unsignaled	= m->stuck ? 0 : random_below(16),
	});
	if (m->q->qp)
		m->q->qp->signal_all = !random_below(3);
	m->sent = 0;
	m->arrived = 0;
	m->far_recvs = 0;
	m->rooms_at_refusal = -1;
	m->broken = false;
	if (m->stuck)
		refuse_deregs(env.adapter);

	while (calls--) {
		s = &m->slots[random_below(NR_SLOTS)];
		if (calls == break_at) {
			m->broken = true;
			break_queue(m->q);
		}
		/* Little happens on a broken QP. */
		if (m->broken)
			calls = min(calls, 20U);
		spin_lock_irq(&probe_lock);
		spin_unlock_irq(&probe_lock);
		reap(s);
		operations[random_below(ARRAY_SIZE(operations))](s);
		cond_resched();
	}
	end_round(random_below(2));
	if (m->stuck)
		drop(&env.adapter->dereg_error);
}

static void run_model(u32 rounds)
{
	struct fragbuf *target = NEW_BUF(.size = NR_SLOTS * ISLAND_LEN);
	struct slot *s;
	u32 i;

	m = (struct model *)scratch(sizeof(*m));
	m->target = live_mr(target, 0, fragbuf_size(target), ANY_ACCESS);
	CHECK_OK(fragbuf_prep_remote(target));
	m->pool = NEW_POOL(.buf = { .size = MESSAGE_LEN, .dir = DMA_TO_DEVICE });
	m->mrs = new_mr_pool(env.pd, 2, ISLAND_LEN, 0);
	CHECK_OK(fragbuf_mr_pool_set_max(m->mrs, NR_SLOTS * 2 * MAX_KEYS));
	for (i = 0; !env.adapter && i < MAX_FLYING; i++)
		m->flying[i].far_buf = NEW_BUF(.size = MESSAGE_LEN);
	for (s = m->slots; s < m->slots + NR_SLOTS; s++) {
		s->test.req.done = done;
		s->target = fragbuf_mr_iova(m->target) + (s - m->slots) * ISLAND_LEN;
		s->buf = NEW_BUF(.size = ISLAND_LEN);
		for (i = 0; i < 2; i++) {
			s->set[i] = new_page_set(MAX_KEYS * PAGE_SIZE, 0);
			s->io[i] = NEW_REQUEST(m->mrs, .max_len = PAGE_SIZE, .max_parts = MAX_KEYS,
					       .max_segs = MAX_KEYS);
		}
	}

	while (rounds--)
		run_round(200);
	CHECK(m->dones);
}

static void random_requests(void)
{
	run_model(DIV_ROUND_UP(env.calls, 1000));
}

static void fewer_random_requests(void)
{
	run_model(4 + env.calls / (env.adapter ? 10000 : 50000));
}

const struct test_case queue_model_cases[] = {
	CASE(random_requests, ON_ADAPTER),
	CASE(fewer_random_requests, ON_EVERY),
	{}
};
