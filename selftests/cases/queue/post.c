// SPDX-License-Identifier: GPL-2.0
/* Posting through a send queue: what is refused, room, and what a request costs. */
#include <linux/sched/signal.h>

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
		{ .max_send_wr = 10 },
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

/* hns rounds a CQ up to a power of two, and reports one entry less than it has. */
static void cq_of_the_right_size(void)
{
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 16);

	fill_queue(q);
	CHECK_EQ(q->qp->head, 15);
	close_queue(q);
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

/* The first request's done() would say that the memory is free, while the second still uses it. */
static void parts_posted_twice(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_io *keyless = mapped_islands(NULL, 1);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct test_req *first = new_req(keyless, NULL), *second = new_req(NULL, keyless);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8), *other = NEW_QUEUE(.max_send_wr = 8);

	CHECK_OK(fragbuf_prep_remote(buf));
	first->req.buf[0] = buf;
	CHECK_OK(send_some(q, first, GFP_NOWAIT));
	CHECK_EQ(send_some(other, first, GFP_NOWAIT), -EBUSY);
	CHECK_EQ(send_some(q, second, GFP_NOWAIT), -EBUSY);
	CHECK_EQ(send_some(other, second, GFP_NOWAIT), -EBUSY);
	second->req = (struct fragbuf_req){ .done = count_done, .buf[1] = buf };
	CHECK_EQ(send_some(q, second, GFP_NOWAIT), -EBUSY);
	CHECK_EQ(fragbuf_sq_reserve(other->sq, &second->req, 1, GFP_NOWAIT), -EBUSY);
	CHECK_EQ(q->qp->head + other->qp->head, 1);

	/* Once that is over, each part can go again. So it can after a post that has failed. */
	run_queue(q);
	CHECK_OK(fragbuf_sq_end(q->sq, &first->req, &plain_reply));
	CHECK_OK(await_done(q, first));
	CHECK_OK(fragbuf_prep_remote(buf));
	add_islands(keyless, set, 1);
	CHECK_OK(fragbuf_io_map(keyless->io, DMA_TO_DEVICE));
	second->req.io[0] = keyless->io;
	other->qp->refuse_at = 1;
	CHECK_EQ(send_some(other, second, GFP_NOWAIT), -ENOMEM);
	CHECK_OK(send_some(other, second, GFP_NOWAIT));
	close_queue(other);
	close_queue(q);
}

static void bad_buffers(void)
{
	struct fragbuf_attr attr = { .size = 8 };
	struct fragbuf *foreign = kept_buf(fragbuf_alloc(new_pd(env.dev), &attr, GFP_KERNEL));
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct test_req *req = new_req(NULL, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);
	u32 i;

	CHECK_OK(fragbuf_prep_remote(foreign));
	for (i = 0; i < ARRAY_SIZE(req->req.buf); i++) {
		req->req.buf[i] = buf;
		CHECK_EQ(send_some(q, req, GFP_NOWAIT), -EINVAL);
		req->req.buf[i] = foreign;
		CHECK_EQ(send_some(q, req, GFP_NOWAIT), -EINVAL);
		req->req.buf[i] = NULL;
	}
	CHECK_OK(fragbuf_prep_remote(buf));
	req->req.buf[0] = buf;
	req->req.buf[1] = buf;
	CHECK_EQ(send_some(q, req, GFP_NOWAIT), -EINVAL);
	CHECK_EQ(q->qp->head, 0);
	close_queue(q);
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

	fill_queue(q);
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
	fill_queue(q);
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	for (i = 0; i < 3; i++)
		step_and_poll(q);
	CHECK_EQ(send_some(q, NULL, GFP_NOWAIT), -EAGAIN);
	run_queue(q);
	CHECK_OK(await_done(q, req));
	CHECK_EQ(atomic_read(&q->rooms), 2);
	close_queue(q);
}

/* It may be refused only if the queue has just posted for itself, and a completion will come. */
static void reserve_at_once(struct test_queue *q, struct test_req *req, u32 nr_wrs)
{
	int err;

	while ((err = fragbuf_sq_reserve(q->sq, &req->req, nr_wrs, GFP_NOWAIT)) == -EAGAIN)
		CHECK(!run_queue(q));
	CHECK_OK(err);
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
			reserve_at_once(q, req, 1);
			CHECK_OK(send_some(q, req, GFP_NOWAIT));
			CHECK_OK(fragbuf_sq_end(q->sq, &req->req, &plain_reply));
			CHECK_OK(await_done(q, req));
			run_queue(q);
			reserve_at_once(q, req, depth / 2);
			CHECK_EQ(fragbuf_sq_end(q->sq, &req->req, NULL), -EINVAL);
		}
		reserve_at_once(q, req, depth / 2);
		CHECK_OK(fragbuf_sq_post(q->sq, &req->req, &wrs[depth / 2 - 1], GFP_NOWAIT));
		close_queue(q);
		CHECK_EQ(atomic_xchg(&req->dones, 0), 1);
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
	fill_queue(q);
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

/* The allocator tends to put each queue where the last one was. */
static void reservation_ends_with_its_queue(void)
{
	struct test_req *posted = new_req(NULL, NULL), *ended = new_req(NULL, NULL);
	u32 i;

	for (i = 0; i < 8; i++) {
		struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);

		fill_queue(q);
		CHECK_EQ(fragbuf_sq_end(q->sq, &ended->req, NULL), -EINVAL);
		CHECK_EQ(send_some(q, posted, GFP_NOWAIT), -EAGAIN);
		CHECK_EQ(send_some(q, NULL, GFP_NOWAIT), -EAGAIN);
		CHECK_EQ(q->qp->head, 7);
		run_queue(q);
		CHECK_OK(fragbuf_sq_reserve(q->sq, &posted->req, 3, GFP_KERNEL));
		CHECK_OK(fragbuf_sq_reserve(q->sq, &ended->req, 3, GFP_KERNEL));
		close_queue(q);
	}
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

static void one_completion_in_so_many(void)
{
	u32 max, i;

	for (max = 0; max <= 15; max += 5) {
		struct test_queue *q = NEW_QUEUE(.max_send_wr = 128, .max_unsignaled = max);
		long before = usage().buffers;
		u32 own;

		for (i = 1; i <= 40; i++) {
			CHECK_OK(send_some(q, NULL, GFP_NOWAIT));
			run_queue(q);
			CHECK(usage().buffers - before <= max);
		}
		/* On a slow machine the queue falls idle in between, which costs a completion. */
		own = q->qp->head - count_posted(q);
		CHECK(q->qp->completions <= 40 / (max + 1) + own);
		close_queue(q);
	}
}

static void listed_in_debugfs(void)
{
	struct test_req *req = new_req(new_sink(1), NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8);

	CHECK_OK(send_some(q, req, GFP_NOWAIT));
	CHECK_LISTED("sq", " device=edu", " state=open age_ms=", " entries=7 used=2 ",
		     " requests=1");
	fill_queue(q);
	CHECK_LISTED("sq", " state=full ", " used=7 ");
	fragbuf_sq_drain(q->sq);
	CHECK_LISTED("sq", " state=flushed ", " used=0 unsignaled=0 requests=0");
	close_queue(q);
	CHECK(!nr_listed("sq"));
}

/* As BeeGFS does: the key is known before the connection is, and lasts as long. */
static void lasting_key(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *mr = kept_mr(fragbuf_register(buf, 0, 64, ANY_ACCESS, GFP_KERNEL));
	struct test_req *req = new_req(NULL, NULL);
	struct test_queue *q = NEW_QUEUE(.max_send_wr = 8, .max_unsignaled = 3);
	u8 *want = fill_random(buf, 64);
	struct ib_send_wr inv = {};
	struct ib_reg_wr reg = {};

	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_OK(fragbuf_mr_prep_reg(mr, &reg));
	CHECK_OK(fragbuf_sq_post(q->sq, &req->req, &reg.wr, GFP_KERNEL));
	CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
	run_queue(q);
	CHECK_OK(await_done(q, req));
	CHECK_READS(mr, want, 64);

	if (has_local_inv()) {
		CHECK_OK(fragbuf_mr_prep_inv(mr, &inv));
		CHECK_OK(fragbuf_sq_post(q->sq, &req->req, &inv, GFP_KERNEL));
		CHECK_OK(fragbuf_sq_end(q->sq, &req->req, NULL));
		run_queue(q);
		CHECK_OK(await_done(q, req));
		CHECK_EQ(peer_read(mr, 0, want, 1), -EIO);
	}
	close_queue(q);
}

struct credit {
	struct test_queue *q;
	struct fragbuf_pool *pool;
	u8 byte;
};

static int send_credit(void *arg)
{
	struct credit *c = arg;
	struct fragbuf *msg = fragbuf_pool_get(c->pool, env.pd, GFP_ATOMIC);
	int err;

	if (IS_ERR(msg))
		return PTR_ERR(msg);
	err = fragbuf_write(msg, 0, &c->byte, 1);
	if (!err)
		err = fragbuf_sq_send(c->q->sq, NULL, msg, GFP_ATOMIC);
	if (err)
		fragbuf_free(msg);
	return err;
}

static void byte_from_an_interrupt(void)
{
	struct credit c = { .pool = NEW_POOL(.buf = { .size = 1 }, .min = 9) };
	int err;

	c.q = NEW_QUEUE(.max_send_wr = 8, .max_unsignaled = 3);
	for (c.byte = 1; c.byte <= 20; c.byte++) {
		CHECK_OK(in_interrupt_do(c.byte % 2, send_credit, &c));
		run_queue(c.q);
		CHECK_EQ(c.q->qp->message_len, 1);
		CHECK_EQ(c.q->qp->message[0], c.byte);
	}
	do
		err = in_interrupt_do(true, send_credit, &c);
	while (!err);
	CHECK_EQ(err, -EAGAIN);
	EVENTUALLY((run_queue(c.q), atomic_read(&c.q->rooms)));
	CHECK_OK(in_interrupt_do(true, send_credit, &c));
	close_queue(c.q);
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
	CASE(cq_of_the_right_size, ON_ADAPTER, "hns"),
	CASE(bad_work_requests, ON_ADAPTER),
	CASE(bad_requests, ON_ADAPTER),
	CASE(parts_posted_twice, ON_ADAPTER),
	CASE(bad_buffers, ON_ADAPTER),
	CASE(bad_messages, ON_ADAPTER),
	CASE(refused_at_each_position, ON_PROFILES),
	CASE(full_queue, ON_ADAPTER),
	CASE(no_wait_behind_unsignaled, ON_ADAPTER),
	CASE(waiting_for_room, ON_ADAPTER),
	CASE(reserved_room, ON_ADAPTER),
	CASE(reservation_ends_with_its_queue, ON_ADAPTER),
	CASE(told_of_an_mr, ON_ADAPTER),
	CASE(one_completion_in_so_many, ON_ADAPTER),
	CASE(listed_in_debugfs, ON_ADAPTER),
	CASE(lasting_key, ON_EVERY),
	CASE(byte_from_an_interrupt, ON_ADAPTER, "hns"),
	CASE(long_messages_on_siw, ON_WIRE),
	CASE(nothing_overtakes_a_read, ON_WIRE),
	{}
};
