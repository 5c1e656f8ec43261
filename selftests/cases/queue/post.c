// SPDX-License-Identifier: GPL-2.0
/* Posting through a send queue: what is refused, room, and what a request costs. */
#include <linux/sched/signal.h>

#include "files.h"
#include "queue.h"

static void ignore_room(void *ctx)
{
}

static void close_qp(void *qp)
{
	adapter_qp_close(qp);
}

static void bad_attributes(void)
{
	struct fragbuf_mr_pool *mine = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf_mr_pool *other = new_mr_pool(new_pd(env.dev), 1, 64, 0);
	struct adapter_qp *qp = keep(MUST(adapter_qp_open(env.pd, 8, POLLED_BY_CORE)), close_qp);
	const struct fragbuf_sq_attr good = { .max_send_wr = 8 }, bad[] = {
		{ .max_send_wr = 0 },
		{ .max_send_wr = 1 },
		{ .max_send_wr = 9 },
		{ .max_send_wr = U32_MAX },
		{ .max_send_wr = 8, .mr_pool = mine },
		{ .max_send_wr = 8, .mr_pool = other, .has_room = ignore_room },
	};
	u32 i;

	for (i = 0; i < ARRAY_SIZE(bad); i++)
		CHECK_ERR(fragbuf_sq_create(&qp->ib, &bad[i]), -EINVAL);
	CHECK_ERR(fragbuf_sq_create(NULL, &good), -EINVAL);
	qp->ib.qp_type = IB_QPT_UD;
	CHECK_ERR(fragbuf_sq_create(&qp->ib, &good), -EINVAL);
	fragbuf_sq_destroy(NULL);
	fragbuf_sq_destroy(ERR_PTR(-EINVAL));
}

static void bad_work_requests(void)
{
	struct test_req *req = new_req(new_sink(2), NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);
	struct ib_send_wr wrs[5] = {};
	u32 i;

	for (i = 0; i < ARRAY_SIZE(wrs); i++) {
		wrs[i].opcode = IB_WR_SEND;
		wrs[i].next = i ? &wrs[i - 1] : NULL;
	}
	CHECK_EQ(fragbuf_sq_post(q->sq, NULL, wrs, GFP_KERNEL), -EINVAL);
	CHECK_EQ(fragbuf_sq_post(q->sq, &req->req, &wrs[2], GFP_KERNEL), -EMSGSIZE);
	CHECK_EQ(fragbuf_sq_post(q->sq, &req->req, &wrs[4], GFP_KERNEL), -EMSGSIZE);
	CHECK_EQ(fragbuf_sq_reserve(q->sq, &req->req, U32_MAX, GFP_KERNEL), -EMSGSIZE);
	wrs[0].send_flags = IB_SEND_INLINE;
	CHECK_EQ(fragbuf_sq_post(q->sq, &req->req, &wrs[1], GFP_KERNEL), -EINVAL);
	wrs[0].send_flags = 0;
	wrs[0].num_sge = ADAPTER_QP_SGES + 1;
	CHECK_EQ(fragbuf_sq_post(q->sq, &req->req, &wrs[1], GFP_KERNEL), -EMSGSIZE);
	CHECK_EQ(q->qp->head, 0);

	wrs[0].num_sge = 0;
	CHECK_OK(fragbuf_sq_post(q->sq, &req->req, &wrs[1], GFP_KERNEL));
	CHECK_EQ(q->qp->head, 4);
	close_queue(q);
}

static void bad_requests(void)
{
	struct test_io *sink = new_sink(1), *adding = NEW_REQUEST(sink->mrs, .max_len = PAGE_SIZE);
	struct fragbuf_io *foreign = new_io(new_pd(env.dev), &(struct fragbuf_io_attr){});
	struct test_req *req = new_req(NULL, NULL), *second = new_req(sink, NULL);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *unpooled = kept_mr(fragbuf_register(buf, 0, 64, 0, GFP_KERNEL));
	struct fragbuf_mr *live = pool_mr(new_mr_pool(env.pd, 1, 64, 0), buf, 0);
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);

	CHECK_EQ(fragbuf_sq_post(q->sq, &req->req, NULL, GFP_KERNEL), -EINVAL);
	CHECK_EQ(fragbuf_sq_reserve(q->sq, &req->req, 0, GFP_KERNEL), -EINVAL);
	add_bytes(adding, set, 0, 8);
	req->req.io[1] = adding->io;
	CHECK_EQ(send_some(q, req, GFP_KERNEL), -EINVAL);
	CHECK_OK(fragbuf_io_cancel(adding->io, NULL));
	req->req.io[1] = foreign;
	CHECK_EQ(fragbuf_sq_reserve(q->sq, &req->req, 1, GFP_KERNEL), -EINVAL);
	req->req = (struct fragbuf_req){ .done = count_done, .io = { sink->io, sink->io } };
	CHECK_EQ(send_some(q, req, GFP_KERNEL), -EINVAL);
	req->req = (struct fragbuf_req){ .done = count_done, .mr = unpooled };
	CHECK_EQ(send_some(q, req, GFP_KERNEL), -EINVAL);
	req->req.mr = live;
	CHECK_OK(post_reg(live));
	CHECK_EQ(send_some(q, req, GFP_KERNEL), -EBUSY);
	req->req = (struct fragbuf_req){ .io[0] = sink->io };
	CHECK_EQ(send_some(q, req, GFP_KERNEL), -EINVAL);
	CHECK_EQ(q->qp->head, 0);

	req->req.done = count_done;
	CHECK_OK(send_some(q, req, GFP_KERNEL));
	CHECK_EQ(send_some(q, req, GFP_KERNEL), -EBUSY);
	CHECK_EQ(send_some(q, second, GFP_KERNEL), -EBUSY);
	close_queue(q);
	CHECK(atomic_read(&req->dones) == 1 && !atomic_read(&second->dones));
}

static void bad_messages(void)
{
	size_t size = (ADAPTER_QP_SGES + 1) * PAGE_SIZE;
	struct fragbuf *split = NEW_BUF(.size = size, .frag_size = PAGE_SIZE);
	struct fragbuf *sink = NEW_BUF(.size = 8, .dir = DMA_FROM_DEVICE);
	struct fragbuf_attr attr = { .size = 8 };
	struct fragbuf *foreign = kept_buf(fragbuf_alloc(new_pd(env.dev), &attr, GFP_KERNEL));
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);
	u8 *want = fill_random(split, size);

	CHECK_EQ(fragbuf_sq_send(q->sq, NULL, split, GFP_KERNEL), -EMSGSIZE);
	CHECK_MESSAGE(split, want, size);
	CHECK_EQ(fragbuf_sq_send(q->sq, NULL, sink, GFP_KERNEL), -EINVAL);
	CHECK_EQ(fragbuf_sq_send(q->sq, NULL, foreign, GFP_KERNEL), -EINVAL);
	CHECK_EQ(q->qp->head, 0);
	close_queue(q);
}

/* Of a chain of three REG_MRs and a SEND. The sink is long, for cxgb4's sake. */
static void refused_at(u32 position)
{
	size_t len = mr_bytes(40);
	struct page_set *set = new_page_set(len, 0);
	struct test_io *sink = NEW_REQUEST(NULL, .max_len = len, .max_segs = 2);
	struct test_req *req = new_req(sink, new_sink(1));
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 16);

	add_bytes(sink, set, 0, len);
	CHECK_OK(fragbuf_io_map(sink->io, DMA_FROM_DEVICE));
	CHECK_EQ(try_register(sink, IB_ACCESS_REMOTE_WRITE, GFP_KERNEL), len);
	req->req.mr = MUST(try_pool_mr(mrs, buf, 0, GFP_KERNEL));

	q->qp->refuse_at = position;
	if (position == 1)
		CHECK_EQ(send_some(q, req, GFP_KERNEL), -ENOMEM);
	CHECK_OK(send_some(q, req, GFP_KERNEL));
	run_queue(q);
	if (position == 1) {
		remote_scribble(sink, 0, set->want, len);
	} else {
		EVENTUALLY(atomic_read(&q->failures));
		CHECK_EQ(send_some(q, NULL, GFP_KERNEL), -ENOTCONN);
	}
	CHECK(!atomic_read(&req->dones));
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	run_queue(q);
	CHECK(await_done(q, req) != -EBUSY);
	check_keys_dead(sink);
	CHECK_PAGES(set);
	CHECK_EQ(atomic_read(&q->failures), position > 1);
	close_queue(q);
}

static void refused_at_each_position(void)
{
	u32 position;

	for (position = 1; position <= 4; position++)
		refused_at(position);
}

static void fill_up(struct test_queue *q)
{
	int err;

	do
		err = send_some(q, NULL, GFP_NOWAIT);
	while (!err);
	CHECK_EQ(err, -EAGAIN);
}

static void step_and_poll(struct test_queue *q)
{
	CHECK(adapter_qp_step(q->qp) >= 0);
	poll_queue(q, U32_MAX);
}

/* Short posts do not take the room that a long one waits for. */
static void full_queue(void)
{
	struct test_req *req = new_req(new_sink(3), NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);
	u32 i;

	fill_up(q);
	CHECK_EQ(q->qp->head, 7);
	CHECK_EQ(send_some(q, req, GFP_NOWAIT), -EAGAIN);
	for (i = 0; i < 4; i++) {
		CHECK_EQ(send_some(q, NULL, GFP_NOWAIT), -EAGAIN);
		CHECK_EQ(atomic_read(&q->rooms), 0);
		step_and_poll(q);
	}
	CHECK_EQ(atomic_read(&q->rooms), 1);
	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	run_queue(q);
	CHECK_EQ(atomic_read(&q->rooms), 1);

	/* Its LOCAL_INVs wait for room, and get it first. */
	fill_up(q);
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	for (i = 0; i < 3; i++)
		step_and_poll(q);
	CHECK_EQ(send_some(q, NULL, GFP_NOWAIT), -EAGAIN);
	run_queue(q);
	CHECK_OK(await_done(q, req));
	CHECK_EQ(atomic_read(&q->rooms), 2);
	close_queue(q);
}

/* However many are unsignaled, the longest post gets its turn. */
static void no_wait_behind_unsignaled(void)
{
	struct ib_send_wr wrs[4] = {};
	struct test_req *req = new_req(NULL, NULL);
	u32 depth, i;

	for (i = 0; i < ARRAY_SIZE(wrs); i++) {
		wrs[i].opcode = IB_WR_SEND;
		wrs[i].next = i ? &wrs[i - 1] : NULL;
	}
	for (depth = 2; depth <= 9; depth++) {
		struct test_queue *q = NEW_QUEUE(.max_send_wr = depth, .max_unsignaled = U32_MAX);

		for (i = 0; i < depth * depth; i++) {
			CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
			run_queue(q);
			CHECK_OK(fragbuf_sq_reserve(q->sq, &req->req, depth / 2, GFP_NOWAIT));
			CHECK_EQ(fragbuf_sq_end(q->sq, &req->req, NULL), -EINVAL);
		}
		CHECK_OK(fragbuf_sq_post(q->sq, &req->req, &wrs[depth / 2 - 1], GFP_NOWAIT));
		close_queue(q);
	}
}

static int send_and_wait(struct job *job)
{
	return send_some(job->arg, NULL, GFP_KERNEL);
}

static struct job *start_sender(struct test_queue *q)
{
	struct job *job;

	while (q->qp->head - q->qp->tail < q->qp->depth - 1)
		CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
	job = start_job(send_and_wait, q, -1);
	check_job_waits(job);
	return job;
}

static void waiting_for_room(void)
{
	enum adapter_polling polling;

	for (polling = 0; polling < NR_POLLINGS; polling++) {
		struct test_queue *q = new_queue(env.pd, polling,
						 (struct fragbuf_sq_attr){ .max_send_wr = 4 });
		struct job *job = start_sender(q);

		/* Where the core does not poll, the waiter does. */
		CHECK(adapter_qp_step(q->qp) >= 0);
		if (polling == POLLED_BY_CORE)
			poll_queue(q, 1);
		CHECK_OK(join_job(job));

		job = start_sender(q);
		send_sig(SIGKILL, job->task, 1);
		CHECK_EQ(join_job(job), -EINTR);

		job = start_sender(q);
		break_queue(q);
		CHECK_EQ(join_job(job), -ENOTCONN);
		CHECK_EQ(atomic_read(&q->rooms), 0);
		close_queue(q);
	}
}

static void reserved_room(void)
{
	struct test_req *req = new_req(new_sink(1), NULL), *other = new_req(NULL, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);
	const struct ib_wc reply = { .opcode = IB_WC_RECV };

	CHECK_OK(fragbuf_sq_reserve(q->sq, &req->req, 1, GFP_NOWAIT));
	CHECK_OK(fragbuf_sq_reserve(q->sq, &other->req, 1, GFP_NOWAIT));
	fill_up(q);
	CHECK_EQ(q->qp->head, 4);
	/* A reply that comes before the post is forged, and changes nothing. */
	CHECK_EQ(fragbuf_sq_end(q->sq, &req->req, &reply), -EINVAL);
	CHECK_OK(send_some(q, req, GFP_NOWAIT));

	CHECK_EQ(fragbuf_sq_post(q->sq, &other->req, NULL, GFP_NOWAIT), -EINVAL);
	EVENTUALLY(atomic_read(&q->rooms));
	CHECK_OK(fragbuf_sq_reserve(q->sq, &other->req, 1, GFP_NOWAIT));
	fragbuf_sq_drain(q->sq);
	CHECK_EQ(send_some(q, other, GFP_NOWAIT), -ENOTCONN);
	CHECK(!atomic_read(&other->dones));
	close_queue(q);
}

static void told_of_an_mr(void)
{
	struct test_io *holder = new_sink(1);
	struct test_io *next = NEW_REQUEST(holder->mrs, .max_len = PAGE_SIZE);
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8, .mr_pool = holder->mrs);

	add_islands(next, set, 1);
	CHECK_OK(fragbuf_io_map(next->io, DMA_TO_DEVICE));
	CHECK_EQ(try_register(next, IB_ACCESS_REMOTE_READ, GFP_NOWAIT), -EAGAIN);
	CHECK_EQ(atomic_read(&q->rooms), 0);
	CHECK_OK(fragbuf_io_cancel(holder->io, NULL));
	EVENTUALLY(atomic_read(&q->rooms));
	CHECK_EQ(try_register(next, IB_ACCESS_REMOTE_READ, GFP_NOWAIT), ISLAND_LEN);
	CHECK_OK(fragbuf_io_cancel(next->io, NULL));
	close_queue(q);
}

static void idle_buffers(void)
{
	u64 before = usage().buffers;
	u32 max, i;

	for (max = 0; max <= 15; max += 5) {
		struct test_queue *q = NEW_QUEUE(.max_send_wr = 64, .max_unsignaled = max);

		for (i = 1; i <= 40; i++) {
			CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
			run_queue(q);
			CHECK_EQ(usage().buffers - before, i % (max + 1));
		}
		CHECK_EQ(q->qp->completions, 40 / (max + 1));
		close_queue(q);
		CHECK_EQ(usage().buffers, before);
	}
}

static void check_listed(const char *state, const char *counts)
{
	char *line = strstr(read_text("/sys/kernel/debug/fragbuf/objects"),
			    "kind=sq module=" KBUILD_MODNAME " device=edu");

	*strchrnul(MUST(line), '\n') = '\0';
	if (!strstr(line, state) || !strstr(line, counts))
		FAIL("no \"%s\" and \"%s\" in: %s", state, counts, line);
}

static void listed_in_debugfs(void)
{
	struct test_req *req = new_req(new_sink(1), NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8, .max_unsignaled = 2);

	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	check_listed(" state=open age_ms=", " entries=7 used=2 unsignaled=2 requests=1");
	fill_up(q);
	check_listed(" state=full ", " used=7 ");
	fragbuf_sq_drain(q->sq);
	check_listed(" state=flushed ", " used=0 unsignaled=0 requests=0");
	close_queue(q);
	CHECK(!strstr(read_text("/sys/kernel/debug/fragbuf/objects"), "kind=sq "));
}

/* Over siw, TCP would go on reading a long message that was not signaled. */
static void long_messages_on_siw(void)
{
	struct fragbuf *target = NEW_BUF(.size = PAGE_SIZE), *buf = NEW_BUF(.size = PAGE_SIZE);
	struct fragbuf_mr *mr = live_mr(target, 0, PAGE_SIZE, ANY_ACCESS);
	struct ib_rdma_wr last = {
		.wr.opcode = IB_WR_RDMA_WRITE, .remote_addr = fragbuf_mr_iova(mr),
		.rkey = fragbuf_mr_rkey(mr),
	}, first = last;
	struct test_req *req = new_req(NULL, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);

	fill_random(buf, PAGE_SIZE);
	CHECK_OK(fragbuf_prep_remote(target));
	CHECK_OK(fragbuf_prep_send(buf, &first.wr));
	first.wr.next = &last.wr;
	req->req.buf[0] = buf;
	CHECK_OK(fragbuf_sq_post(q->sq, &req->req, &first.wr, GFP_KERNEL));
	CHECK_EQ(!!(first.wr.send_flags & IB_SEND_SIGNALED),
		 env.dev->ops.driver_id == RDMA_DRIVER_SIW);
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	CHECK_OK(await_done(q, req));
	close_queue(q);
}

/* siw completes what follows a READ, in its chain or in the next, before the bytes have come. */
static void nothing_overtakes_a_read(void)
{
	size_t len = mr_bytes(SZ_512K / PAGE_SIZE);
	struct fragbuf *source = NEW_BUF(.size = len), *buf = NEW_BUF(.size = len);
	struct fragbuf_mr *far = live_mr(source, 0, len, ANY_ACCESS);
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, len, 0);
	struct test_req *read = new_req(NULL, NULL), *next = new_req(NULL, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);
	int i;

	read->req.buf[0] = buf;
	read->req.received = len;
	for (i = 0; i < 8; i++) {
		struct ib_rdma_wr first = {
			.wr.opcode = IB_WR_RDMA_READ, .remote_addr = fragbuf_mr_iova(far),
			.rkey = fragbuf_mr_rkey(far),
		}, empty = first;
		u8 *data = fill_random(source, len);

		CHECK_OK(fragbuf_prep_remote(source));
		read->req.mr = MUST(try_pool_mr(mrs, buf, IB_ACCESS_REMOTE_WRITE, GFP_KERNEL));
		CHECK_OK(fragbuf_mr_prep_read(read->req.mr, len, &first));
		empty.wr.opcode = IB_WR_RDMA_WRITE;
		first.wr.next = i % 2 ? &empty.wr : NULL;
		CHECK_OK(fragbuf_sq_post(q->sq, &read->req, &first.wr, GFP_KERNEL));
		CHECK_OK(fragbuf_sq_end(q->sq, &read->req, NULL));
		CHECK_OK(fragbuf_sq_post(q->sq, &next->req, &empty.wr, GFP_KERNEL));
		CHECK_OK(fragbuf_sq_end(q->sq, &next->req, NULL));

		CHECK_OK(await_done(q, read));
		CHECK_MESSAGE(buf, data, len);
		CHECK_OK(await_done(q, next));
		fragbuf_sent(source);
	}
	close_queue(q);
}

const struct test_case queue_post_cases[] = {
	CASE(bad_attributes, ON_ADAPTER),
	CASE(bad_work_requests, ON_ADAPTER),
	CASE(bad_requests, ON_ADAPTER),
	CASE(bad_messages, ON_ADAPTER),
	CASE(refused_at_each_position, ON_PROFILES),
	CASE(full_queue, ON_ADAPTER),
	CASE(no_wait_behind_unsignaled, ON_ADAPTER),
	CASE(waiting_for_room, ON_ADAPTER),
	CASE(reserved_room, ON_ADAPTER),
	CASE(told_of_an_mr, ON_ADAPTER),
	CASE(idle_buffers, ON_ADAPTER),
	CASE(listed_in_debugfs, ON_ADAPTER),
	CASE(long_messages_on_siw, ON_WIRE),
	CASE(nothing_overtakes_a_read, ON_WIRE),
	{}
};
