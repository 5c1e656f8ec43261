// SPDX-License-Identifier: GPL-2.0
/* A receive queue by itself, on a QP and a CQ of its client's. */
#include <linux/sched/signal.h>

#include "far_end.h"
#include "kmsg.h"
#include "queue.h"

#define SEND_WRS	32
/* In place of an ib_poll_context: the CQ is from ib_create_cq(), and its client polls by wr_id. */
#define BY_WR_ID	-1

static const int pollings[] = {
	IB_POLL_SOFTIRQ, IB_POLL_WORKQUEUE, IB_POLL_UNBOUND_WORKQUEUE, IB_POLL_DIRECT, BY_WR_ID,
};

struct receiver {
	struct fragbuf_rq_attr attr;
	struct fragbuf_rq *rq;
	struct fragbuf_sq *sq;
	struct far_end *far;
	struct ib_cq *cq;
	struct ib_qp *ib;
	struct adapter_qp *qp;		/* NULL on a real device */
	int polling;
	enum fragbuf_rq_action action;
	atomic_t messages, posted, failures;
	/* The messages so far, end to end. */
	u8 *seen;
	size_t seen_len;
	struct fragbuf *kept;
	const char *fault;
};

static enum fragbuf_rq_action take_message(void *ctx, struct fragbuf *msg, const struct ib_wc *wc)
{
	struct receiver *r = ctx;
	u32 used = atomic_read(&r->messages) + 1;

	if (r->action == FRAGBUF_RQ_REPOST && r->qp && !r->attr.sq &&
	    READ_ONCE(r->qp->recv_head) - used < r->attr.nr_recvs)
		r->fault = "received() has found too few RECVs posted";
	if (atomic_read(&r->failures))
		r->fault = "a message has been delivered after failed()";
	if (r->seen && !fragbuf_read(msg, 0, r->seen + r->seen_len, fragbuf_len(msg)))
		r->seen_len += fragbuf_len(msg);
	if (r->action == FRAGBUF_RQ_KEEP)
		r->kept = msg;
	atomic_inc_return(&r->messages);
	return r->action;
}

static void posted(void *ctx, u32 count)
{
	atomic_add(count, &((struct receiver *)ctx)->posted);
}

static void failed(void *ctx, const char *why)
{
	atomic_inc_return(&((struct receiver *)ctx)->failures);
}

static void poll_receiver(void *ctx)
{
	struct receiver *r = ctx;
	struct ib_wc wc;

	if (r->polling == IB_POLL_DIRECT)
		ib_process_cq_direct(r->cq, -1);
	while (r->polling == BY_WR_ID && ib_poll_cq(r->cq, 1, &wc) == 1)
		if (!(r->sq && fragbuf_sq_completed(r->sq, &wc)) &&
		    !(r->rq && fragbuf_rq_completed(r->rq, &wc)))
			r->fault = "neither queue knows a completion";
}

static void destroy_queues(struct receiver *r)
{
	if (r->sq)
		fragbuf_sq_drain(r->sq);
	fragbuf_rq_destroy(r->rq);
	r->rq = NULL;
	fragbuf_sq_destroy(r->sq);
	r->sq = NULL;
}

static void end_receiver(void *data)
{
	struct receiver *r = container_of(data, struct receiver, rq);

	destroy_queues(r);
	if (r->ib && far_cm_id(r->far))
		rdma_destroy_qp(far_cm_id(r->far));
	else if (r->ib)
		ib_destroy_qp(r->ib);
	if (r->cq && r->polling == BY_WR_ID)
		ib_destroy_cq(r->cq);
	else if (r->cq)
		ib_free_cq(r->cq);
	fragbuf_free(r->kept);
}

static void create_qp(struct receiver *r)
{
	struct ib_cq_init_attr cq_attr = { .cqe = SEND_WRS + r->attr.max_recv_wr };
	struct ib_qp_attr init = { .qp_state = IB_QPS_INIT, .port_num = 1 };
	struct ib_qp_init_attr attr = {
		.qp_type	= IB_QPT_RC,
		.sq_sig_type	= IB_SIGNAL_REQ_WR,
		.cap		= {
			.max_send_wr	= SEND_WRS,
			.max_recv_wr	= r->attr.max_recv_wr,
			.max_send_sge	= 1,
			.max_recv_sge	= 1,
		},
	};

	if (r->polling == BY_WR_ID)
		r->cq = MUST(ib_create_cq(env.dev, NULL, NULL, NULL, &cq_attr));
	else
		r->cq = MUST(ib_alloc_cq(env.dev, NULL, cq_attr.cqe, 0, r->polling));
	attr.send_cq = r->cq;
	attr.recv_cq = r->cq;
	if (far_cm_id(r->far)) {
		CHECK_OK(rdma_create_qp(far_cm_id(r->far), env.pd, &attr));
		r->ib = far_cm_id(r->far)->qp;
		return;
	}
	r->ib = MUST(ib_create_qp(env.pd, &attr));
	CHECK_OK(ib_modify_qp(r->ib, &init, IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT |
			      IB_QP_ACCESS_FLAGS));
	if (env.adapter)
		r->qp = to_adapter_qp(r->ib);
}

/* A QP and its CQ, with no queue yet. */
static struct receiver *new_qp(int polling, struct fragbuf_rq_attr attr)
{
	struct receiver *r = (struct receiver *)scratch(sizeof(*r));

	attr.received = take_message;
	attr.posted = posted;
	attr.failed = failed;
	attr.poll = polling == BY_WR_ID ? poll_receiver : NULL;
	attr.ctx = r;
	r->attr = attr;
	r->polling = polling;
	r->far = new_far_end(8, false);
	/* By an inner address, since the struct itself is kept already. */
	keep(&r->rq, end_receiver);
	create_qp(r);
	return r;
}

static void add_send_queue(struct receiver *r)
{
	struct fragbuf_sq_attr attr = { .max_send_wr = SEND_WRS, .poll = r->attr.poll, .ctx = r };

	r->sq = MUST(fragbuf_sq_create(r->ib, &attr));
}

/* On iWARP the side that has connected must speak first. */
static void say_hello(struct receiver *r)
{
	struct fragbuf *msg = NEW_BUF(.size = 8);
	u8 got[8];

	CHECK_OK(fragbuf_sq_send(r->sq, NULL, msg, GFP_KERNEL));
	forget(msg);
	CHECK_EQ(far_take(r->far, got, PATIENCE), 0);
}

static struct receiver *new_receiver(int polling, struct fragbuf_rq_attr attr)
{
	struct receiver *r = new_qp(polling, attr);

	r->rq = MUST(fragbuf_rq_create(r->ib, &r->attr));
	connect_far_end(r->far, r->ib);
	if (!env.adapter) {
		add_send_queue(r);
		say_hello(r);
	}
	return r;
}

#define NEW_RECEIVER(polling, ...) new_receiver(polling, (struct fragbuf_rq_attr){ __VA_ARGS__ })
#define POLL_UNTIL(r, cond) EVENTUALLY((poll_receiver(r), (cond)))

static void close_receiver(struct receiver *r)
{
	destroy_queues(r);
	CHECK(!r->qp || r->qp->recv_tail == r->qp->recv_head);
	drop(&r->rq);
	if (r->fault)
		FAIL("%s", r->fault);
	check_qp_kept_the_rules(r->far);
	CHECK(atomic_read(&r->failures) <= 1);
	CHECK(!nr_listed("rq"));
	drop_after(r);
	drop(r);
}

static ssize_t read_stream(struct receiver *r, void *data, size_t len, unsigned long timeout)
{
	struct kvec vec = { data, len };
	struct iov_iter iter;
	ssize_t got;

	iov_iter_kvec(&iter, READ, &vec, 1, len);
	got = fragbuf_rq_read(r->rq, &iter, timeout);
	if (iov_iter_count(&iter) != len - max_t(ssize_t, got, 0))
		r->fault = "a read has advanced its iterator by other than its result";
	return got;
}

static void bad_attributes(void)
{
	static const struct {
		struct fragbuf_rq_attr attr;
		const char *limit;
	} rows[] = {
		{ { .max_recv_wr = 8, .size = 64 }, "nr_recvs" },
		{ { .nr_recvs = 8, .max_recv_wr = 8, .size = 64 }, "max_recv_wr" },
		{ { .nr_recvs = 4, .max_recv_wr = U32_MAX, .size = 64 }, "max_recv_wr" },
		{ { .nr_recvs = 4, .max_recv_wr = 8 }, "size" },
		{ { .nr_recvs = 4, .max_recv_wr = 8, .size = SIZE_MAX }, "size" },
	};
	struct receiver *r = new_qp(IB_POLL_DIRECT, (struct fragbuf_rq_attr){ .max_recv_wr = 8 });
	struct file *log = watch_log();
	u32 i;

	for (i = 0; i < ARRAY_SIZE(rows); i++) {
		int err = PTR_ERR_OR_ZERO(r->rq = fragbuf_rq_create(r->ib, &rows[i].attr));

		if ((err != -EINVAL && err != -E2BIG) || !was_logged(log, rows[i].limit))
			FAIL("row %u is %d, or the log does not name %s", i, err, rows[i].limit);
	}
	CHECK_ERR(fragbuf_rq_create(NULL, &rows[0].attr), -EINVAL);
	CHECK_EQ(r->qp->recv_head, 0);
}

/* The peer keeps to what posted() has told, and uses all of that. */
static void send_pieces(struct receiver *r, const u8 *data, size_t len)
{
	int sent = 0;

	while (len) {
		size_t part = min_t(size_t, len, random_below(r->attr.size + 1));

		POLL_UNTIL(r, atomic_read(&r->posted) > sent);
		CHECK_OK(far_send(r->far, data, part, 0));
		sent++;
		data += part;
		len -= part;
	}
	POLL_UNTIL(r, atomic_read_acquire(&r->messages) == sent);
}

static void messages_in_order(void)
{
	u8 *data = random_data(2000), *seen = scratch(2000);
	u32 i;

	for (i = 0; i < ARRAY_SIZE(pollings); i++) {
		struct receiver *r = NEW_RECEIVER(pollings[i], .nr_recvs = 1 + 2 * i,
						  .max_recv_wr = 2 + 6 * i, .size = 100);

		r->seen = seen;
		send_pieces(r, data, 2000);
		CHECK_EQ(r->seen_len, 2000);
		CHECK_BYTES(seen, data, 2000);
		CHECK(!atomic_read(&r->failures));
		close_receiver(r);
	}
}

static void recvs_go_back_in_batches(void)
{
	struct receiver *r = NEW_RECEIVER(IB_POLL_DIRECT, .nr_recvs = 4, .max_recv_wr = 64,
					  .size = 8);
	u32 i;

	for (i = 0; i < 160; i++) {
		CHECK_OK(far_send(r->far, "x", 1, 0));
		poll_receiver(r);
		CHECK(r->qp->recv_head - r->qp->recv_next <= 4 + 1 + 16);
	}
	CHECK(r->qp->recv_doorbells <= 1 + 160 / 8);
	CHECK_EQ(atomic_read(&r->posted), r->qp->recv_head);
	close_receiver(r);
}

static void kept_buffer_is_replaced(void)
{
	struct receiver *r = NEW_RECEIVER(IB_POLL_SOFTIRQ, .nr_recvs = 1, .max_recv_wr = 2,
					  .size = 8);
	u8 *data = random_data(8 + 10);
	int i;

	r->action = FRAGBUF_RQ_KEEP;
	for (i = 0; i < 10; i++) {
		POLL_UNTIL(r, atomic_read(&r->posted) > i);
		CHECK_OK(far_send(r->far, data + i, 8, 0));
		POLL_UNTIL(r, atomic_read_acquire(&r->messages) > i);
		kept_buf(xchg(&r->kept, NULL));
	}
	POLL_UNTIL(r, atomic_read(&r->posted) > i);
	CHECK_OK(far_send(r->far, data + i, 8, 0));
	POLL_UNTIL(r, atomic_read_acquire(&r->messages) > i);
	destroy_queues(r);
	CHECK_MESSAGE(r->kept, data + i, 8);
	close_receiver(r);
}

/* Empty messages, reads that end inside a message, and reads that span several. */
static void stream_in_pieces(int polling)
{
	u8 *data = random_data(SZ_8K), *got = scratch(SZ_8K);
	struct receiver *r = new_qp(polling, (struct fragbuf_rq_attr){
		.nr_recvs = 4, .max_recv_wr = 6, .size = 300,
	});
	size_t sent = 0, read = 0, part;
	int messages = 0;
	ssize_t len;

	r->attr.received = NULL;
	r->rq = MUST(fragbuf_rq_create(r->ib, &r->attr));
	connect_far_end(r->far, r->ib);
	add_send_queue(r);
	say_hello(r);
	CHECK_EQ(read_stream(r, got, 1, 0), -EAGAIN);
	CHECK_EQ(read_stream(r, got, 1, 2), -ETIMEDOUT);
	CHECK_EQ(read_stream(r, got, 0, 0), 0);

	while (read < SZ_8K) {
		if (sent == read)
			POLL_UNTIL(r, atomic_read(&r->posted) > messages);
		while (sent < SZ_8K && atomic_read(&r->posted) > messages && random_below(4)) {
			part = random_below(8) ? min_t(size_t, SZ_8K - sent, random_below(301)) : 0;
			CHECK_OK(far_send(r->far, data + sent, part, 0));
			sent += part;
			messages++;
		}
		if (sent == read)
			continue;
		len = read_stream(r, got + read, min_t(size_t, SZ_8K - read, 1 + random_below(700)),
				  PATIENCE);
		CHECK(len > 0);
		read += len;
	}
	CHECK_BYTES(got, data, SZ_8K);
	close_receiver(r);
}

static void stream(void)
{
	stream_in_pieces(IB_POLL_SOFTIRQ);
	stream_in_pieces(IB_POLL_DIRECT);
	stream_in_pieces(BY_WR_ID);
}

/* No byte is lost to a bad read, or to the end of the connection. */
static void stream_keeps_its_bytes(void)
{
	struct area *area = new_area(2 * PAGE_SIZE);
	struct iovec vec = { area->user + PAGE_SIZE - 10, 100 };
	struct receiver *r = NEW_RECEIVER(IB_POLL_DIRECT, .nr_recvs = 4, .max_recv_wr = 5,
					  .size = 64);
	u8 *data = random_data(128), *got = scratch(128);
	struct iov_iter iter;
	ssize_t len;

	r->action = FRAGBUF_RQ_STREAM;
	CHECK_OK(far_send(r->far, data, 64, 0));
	CHECK_OK(far_send(r->far, data + 64, 64, 0));
	adapter_qp_break(r->qp);
	POLL_UNTIL(r, atomic_read(&r->failures));

	iov_iter_kvec(&iter, WRITE, &(struct kvec){ got, 8 }, 1, 8);
	CHECK_EQ(fragbuf_rq_read(r->rq, &iter, 0), -EINVAL);
	area_punch(area, PAGE_SIZE);
	iov_iter_init(&iter, READ, &vec, 1, 100);
	len = fragbuf_rq_read(r->rq, &iter, 0);
	if (len != 10)
		CHECK_EQ(len, -EFAULT);
	len = max_t(ssize_t, len, 0);
	CHECK_EQ(iov_iter_count(&iter), 100 - len);
	area_get(area, KIND_IOVEC, PAGE_SIZE - 10, got, len);

	CHECK_EQ(read_stream(r, got + len, 128 - len, 0), 128 - len);
	CHECK_BYTES(got, data, 128);
	CHECK_EQ(read_stream(r, got, 1, PATIENCE), -ENOTCONN);
	close_receiver(r);
}

static int read_a_byte(struct job *job)
{
	u8 byte;
	ssize_t len = read_stream(job->arg, &byte, 1, MAX_SCHEDULE_TIMEOUT);

	return len == 1 ? byte : len;
}

static void readers_wait(void)
{
	u32 i, j;

	for (i = 0; i < 2; i++) {
		struct receiver *r = NEW_RECEIVER(i ? IB_POLL_DIRECT : IB_POLL_SOFTIRQ,
						  .nr_recvs = 2, .max_recv_wr = 3, .size = 8);
		struct job *jobs[5];

		r->action = FRAGBUF_RQ_STREAM;
		for (j = 0; j < ARRAY_SIZE(jobs); j++) {
			jobs[j] = start_job(read_a_byte, r, -1);
			check_job_waits(jobs[j]);
		}
		send_sig(SIGKILL, jobs[0]->task, 1);
		CHECK_EQ(join_job(jobs[0]), -EINTR);
		send_sig(SIGKILL, jobs[4]->task, 1);
		CHECK_EQ(join_job(jobs[4]), -EINTR);

		/* Two of the others get a byte each, and the destroy ends the last one's wait. */
		CHECK_OK(far_send(r->far, "\1\2", 2, 0));
		EVENTUALLY(completion_done(&jobs[1]->done) + completion_done(&jobs[2]->done) +
			   completion_done(&jobs[3]->done) == 2);
		destroy_queues(r);
		CHECK_EQ(join_job(jobs[1]) + join_job(jobs[2]) + join_job(jobs[3]),
			 1 + 2 - ENOTCONN);
		CHECK(!atomic_read(&r->failures));
		close_receiver(r);
	}
}

static void receive_many_fragments(bool with_sq)
{
	size_t size = min_t(size_t, 6 * PAGE_SIZE, SZ_64K);
	u8 *data = random_data(4 * size), *seen = scratch(4 * size);
	struct receiver *r = new_qp(IB_POLL_SOFTIRQ, (struct fragbuf_rq_attr){
		.nr_recvs = 2, .max_recv_wr = 4, .size = size, .frag_size = PAGE_SIZE,
	});
	long mrs = usage().mrs;

	r->seen = seen;
	connect_far_end(r->far, r->ib);
	add_send_queue(r);
	r->attr.sq = with_sq ? r->sq : NULL;
	r->rq = MUST(fragbuf_rq_create(r->ib, &r->attr));
	say_hello(r);
	CHECK_EQ(usage().mrs > mrs, with_sq && size > PAGE_SIZE && has_local_inv());
	send_pieces(r, data, 4 * size);
	CHECK_BYTES(seen, data, 4 * size);
	close_receiver(r);
}

static void more_fragments_than_sges(void)
{
	receive_many_fragments(true);
	receive_many_fragments(false);
}

/* A RECV that the driver refuses is posted later, or the client hears of it. */
static void recv_cannot_be_posted(void)
{
	u32 at, i;

	for (at = 0; at <= 3; at++) {
		struct receiver *r = NEW_RECEIVER(IB_POLL_DIRECT, .nr_recvs = 2, .max_recv_wr = 8,
						  .size = 8);

		r->action = FRAGBUF_RQ_STREAM;
		r->qp->refuse_recv_at = at;
		r->qp->refuses_recvs = !at;
		for (i = 0; i < 20 && !far_send(r->far, "", 0, 0); i++)
			poll_receiver(r);
		POLL_UNTIL(r, atomic_read(&r->failures) ||
			   READ_ONCE(r->qp->recv_head) - r->qp->recv_next >= 2);
		CHECK(at || atomic_read(&r->failures));
		EVENTUALLY(atomic_read(&r->posted) == READ_ONCE(r->qp->recv_head));
		close_receiver(r);
	}
}

enum qp_fate { HEALTHY, BROKEN, RESET, DEAD, FLUSHES_LATE, NR_FATES };

static int destroy(struct job *job)
{
	destroy_queues(job->arg);
	return 0;
}

static void destroy_on(int polling, enum qp_fate fate)
{
	struct receiver *r = NEW_RECEIVER(polling, .nr_recvs = 3, .max_recv_wr = 4, .size = 8);
	struct ib_qp_attr reset = { .qp_state = IB_QPS_RESET };
	struct job *job;

	r->action = FRAGBUF_RQ_STREAM;
	CHECK_OK(far_send(r->far, "x", 1, 0));
	POLL_UNTIL(r, atomic_read(&r->messages));
	if (fate == BROKEN)
		adapter_qp_break(r->qp);
	if (fate == RESET)
		CHECK_OK(ib_modify_qp(r->ib, &reset, IB_QP_STATE));
	r->qp->dead = fate == DEAD;
	r->qp->refuses_error = fate == FLUSHES_LATE;

	job = start_job(destroy, r, -1);
	if (fate == FLUSHES_LATE) {
		check_job_waits(job);
		CHECK_OK(far_send(r->far, "y", 1, 0));
		adapter_qp_break(r->qp);
	}
	CHECK_OK(join_job(job));
	CHECK(fate == BROKEN || !atomic_read(&r->failures));
	close_receiver(r);
}

static void destroy_in_every_state(void)
{
	enum qp_fate fate;
	u32 i;

	for (fate = 0; fate < NR_FATES; fate++)
		for (i = 0; i < ARRAY_SIZE(pollings); i++)
			if (fate != DEAD || env.adapter->profile->flushes_when_dead)
				destroy_on(pollings[i], fate);
	fragbuf_rq_destroy(NULL);
	fragbuf_rq_destroy(ERR_PTR(-EINVAL));
}

/* The destroy gives up after five seconds. The peer can still send, into memory that is kept. */
static void driver_never_flushes(void)
{
	struct receiver *r = NEW_RECEIVER(IB_POLL_SOFTIRQ, .nr_recvs = 3, .max_recv_wr = 4,
					  .size = 8);

	r->qp->refuses_error = true;
	destroy_queues(r);
	CHECK(nr_listed("rq"));
	CHECK_OK(far_send(r->far, "late", 4, 0));
	adapter_qp_break(r->qp);
	EVENTUALLY(!nr_listed("rq"));
	CHECK(!atomic_read(&r->messages) && !atomic_read(&r->failures));
	close_receiver(r);
}

const struct test_case queue_recv_cases[] = {
	CASE(bad_attributes, ON_ADAPTER),
	CASE(messages_in_order, ON_ANY),
	CASE(recvs_go_back_in_batches, ON_ADAPTER),
	CASE(kept_buffer_is_replaced, ON_ANY),
	CASE(stream, ON_ANY),
	CASE(stream_keeps_its_bytes, ON_ADAPTER),
	CASE(readers_wait, ON_ADAPTER),
	CASE(more_fragments_than_sges, ON_WIRE | ON_VARIED, "hns"),
	CASE(recv_cannot_be_posted, ON_ADAPTER),
	CASE(destroy_in_every_state, ON_ADAPTER, "ocrdma"),
	CASE(driver_never_flushes, ON_ADAPTER),
	{}
};
