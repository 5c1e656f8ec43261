// SPDX-License-Identifier: GPL-2.0
/* A send queue for a case, and requests for it. */
#include <linux/wait_bit.h>

#include "files.h"
#include "hooks/link.h"
#include "queue.h"

static void count_room(void *ctx)
{
	struct test_queue *q = ctx;

	if (q->on_room)
		q->on_room(q);
	atomic_inc_return(&q->rooms);
}

static void count_failure(void *ctx, const char *why)
{
	struct test_queue *q = ctx;

	q->why = why;
	if (q->on_failure)
		q->on_failure(q);
	atomic_inc_return(&q->failures);
}

u32 poll_queue(struct test_queue *q, u32 max)
{
	struct ib_wc wc;
	u32 count;

	if (!q->qp)
		return 0;
	if (q->polling == POLLED_BY_CORE)
		return adapter_qp_dispatch(q->qp, max);
	if (q->polling == POLLED_DIRECT)
		return ib_process_cq_direct(&q->qp->cq.ib, min_t(u32, max, INT_MAX));
	for (count = 0; count < max && ib_poll_cq(&q->qp->cq.ib, 1, &wc) == 1; count++)
		if (!fragbuf_sq_completed(q->sq, &wc))
			q->qp->fault = "the queue does not know its own completion";
	return count;
}

static void poll_all(void *ctx)
{
	struct test_queue *q = ctx;

	if (q->on_poll)
		q->on_poll(q);
	poll_queue(q, U32_MAX);
}

static void end_queue(void *data)
{
	struct test_queue *q = data;

	fragbuf_sq_destroy(q->sq);
	if (!IS_ERR_OR_NULL(q->qp))
		adapter_qp_close(q->qp);
	if (!IS_ERR_OR_NULL(q->link))
		link_close(q->link);
	kfree(q);
}

/* Returns the index of an MR that the adapter has got since the last call, or 0. */
static u32 find_new_mr(struct adapter *adapter)
{
	struct adapter_mr *mr;
	unsigned long index;
	u32 found = 0;

	xa_lock_irq(&adapter->mrs);
	xa_for_each(&adapter->mrs, index, mr) {
		if (!xa_get_mark(&adapter->mrs, index, XA_MARK_1))
			found = index;
		__xa_set_mark(&adapter->mrs, index, XA_MARK_1);
	}
	xa_unlock_irq(&adapter->mrs);
	return found;
}

struct test_queue *new_queue(struct ib_pd *pd, enum adapter_polling polling,
			     struct fragbuf_sq_attr attr)
{
	struct test_queue *q = keep(MUST(kzalloc(sizeof(*q), GFP_KERNEL)), end_queue);

	if (env.adapter)
		q->qp = MUST(adapter_qp_open(pd, attr.max_send_wr, polling));
	else
		q->link = MUST(link_open(pd));
	q->polling = polling;
	attr.has_room = count_room;
	attr.failed = count_failure;
	attr.poll = q->qp && polling == POLLED_BY_WR_ID ? poll_all : NULL;
	attr.ctx = q;
	if (q->qp)
		find_new_mr(to_adapter(pd->device));
	q->sq = MUST(fragbuf_sq_create(q->qp ? &q->qp->ib : q->link->qp[LINK_NEAR], &attr));
	if (q->qp)
		q->own_mr = find_new_mr(to_adapter(pd->device));
	return q;
}

void close_queue(struct test_queue *q)
{
	fragbuf_sq_drain(q->sq);
	if (q->qp && q->qp->fault)
		FAIL("%s", q->qp->fault);
	if (q->qp) {
		CHECK(q->qp->state != IB_QPS_RTS || q->qp->dead);
		CHECK_EQ(q->qp->tail, q->qp->head);
	}
	CHECK(atomic_read(&q->failures) <= 1);
	drop(q);
}

bool run_queue(struct test_queue *q)
{
	bool empty = true;

	while (q->qp && (adapter_qp_step(q->qp) != -ENOENT || poll_queue(q, U32_MAX)))
		empty = false;
	return empty;
}

void break_queue(struct test_queue *q)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	CHECK_OK(ib_modify_qp(q->qp ? &q->qp->ib : q->link->qp[LINK_NEAR], &attr, IB_QP_STATE));
}

void fail_queue(struct test_queue *q)
{
	break_queue(q);
	EVENTUALLY((poll_queue(q, U32_MAX), atomic_read_acquire(&q->failures)));
}

static bool is_queues_own(struct test_queue *q, u32 count)
{
	const struct adapter_wqe *wqe = adapter_wqe_at(q->qp, count);

	if (wqe->wr.opcode == IB_WR_REG_MR)
		return wqe->reg.key >> 8 == q->own_mr;
	return wqe->wr.opcode == IB_WR_LOCAL_INV && wqe->wr.ex.invalidate_rkey >> 8 == q->own_mr;
}

void step_queue(struct test_queue *q, u32 count)
{
	while (count) {
		CHECK(adapter_qp_step(q->qp) >= 0);
		if (!is_queues_own(q, q->qp->next - 1))
			count--;
	}
}

u32 count_posted(struct test_queue *q)
{
	u32 count = 0, i;

	spin_lock_irq(&q->qp->lock);
	for (i = 0; i < q->qp->head; i++)
		count += !is_queues_own(q, i);
	spin_unlock_irq(&q->qp->lock);
	CHECK(i <= q->qp->depth);
	return count;
}

void fill_queue(struct test_queue *q)
{
	int err;

	do
		err = send_some(q, NULL, GFP_NOWAIT);
	while (!err);
	CHECK_EQ(err, -EAGAIN);
}

static int drain(struct job *job)
{
	struct test_queue *q = job->arg;

	fragbuf_sq_drain(q->sq);
	return 0;
}

struct job *start_drain(struct test_queue *q)
{
	return start_job(drain, q, -1);
}

#define OBJECTS_FILE	"/sys/kernel/debug/fragbuf/objects"

static char *next_listed(char *text, const char *kind)
{
	char start[64];

	snprintf(start, sizeof(start), "kind=%s module=%s ", kind, KBUILD_MODNAME);
	return strstr(text, start);
}

/* Returns the text of the objects file, and in @line the first object of that kind, or NULL. */
static char *find_listed(const char *kind, char **line)
{
	char *text = read_text(OBJECTS_FILE);

	*line = next_listed(text, kind);
	if (*line)
		*strchrnul(*line, '\n') = '\0';
	return text;
}

u32 nr_listed(const char *kind)
{
	char *text = read_text(OBJECTS_FILE), *line;
	u32 count = 0;

	for (line = next_listed(text, kind); line; line = next_listed(line + 1, kind))
		count++;
	drop(text);
	return count;
}

void check_listed(const char *kind, const char *const *words)
{
	char *line, *text = find_listed(kind, &line);

	for (MUST(line); *words; words++)
		if (!strstr(line, *words))
			FAIL("no \"%s\" in: %s", *words, line);
	drop(text);
}

static long number_behind(char *text, const char *label)
{
	char *number = MUST(strstr(text, label)) + strlen(label);
	long value;

	CHECK_OK(kstrtol(strsep(&number, "\n "), 10, &value));
	return value;
}

long listed_number(const char *kind, const char *label)
{
	char *line, *text = find_listed(kind, &line);
	long value = number_behind(MUST(line), label);

	drop(text);
	return value;
}

long read_counter(const char *label)
{
	char *text = read_text("/sys/kernel/debug/fragbuf/stats");
	long value = number_behind(text, label);

	drop(text);
	return value;
}

bool is_driver(enum rdma_driver_id id)
{
	return env.dev->ops.driver_id == id;
}

void count_done(struct fragbuf_req *req, int err)
{
	struct test_req *test = container_of(req, struct test_req, req);

	test->err = err;
	atomic_inc_return(&test->dones);
	wake_up_var(&test->dones);
}

void count_sent(struct fragbuf_req *req, int err)
{
	struct test_req *test = container_of(req, struct test_req, req);

	test->sent_err = err;
	test->sent_late = atomic_read(&test->dones);
	atomic_inc_return(&test->sents);
}

struct test_req *new_req(struct test_io *first, struct test_io *second)
{
	struct test_req *test = (struct test_req *)scratch(sizeof(*test));

	test->req.done = count_done;
	test->req.io[0] = first ? first->io : NULL;
	test->req.io[1] = second ? second->io : NULL;
	return test;
}

void register_islands(struct test_io *io, struct page_set *set, u32 count,
		      enum dma_data_direction dir)
{
	add_islands(io, set, count);
	CHECK_OK(fragbuf_io_map(io->io, dir));
	CHECK_EQ(try_register(io, access_for(dir), GFP_KERNEL), count * ISLAND_LEN);
	CHECK_EQ(io->nr, count);
}

struct test_io *new_sink(u32 keys)
{
	struct page_set *set = new_page_set(keys * PAGE_SIZE, 0);
	struct test_io *io = NEW_REQUEST(new_mr_pool(env.pd, keys, ISLAND_LEN, 0),
					 .max_len = PAGE_SIZE, .max_parts = keys);

	register_islands(io, set, keys, DMA_FROM_DEVICE);
	return io;
}

int send_some(struct test_queue *q, struct test_req *req, gfp_t gfp)
{
	struct ib_pd *pd = q->qp ? q->qp->ib.pd : env.pd;
	struct fragbuf_attr attr = { .size = 8 };
	struct fragbuf *msg;
	int err;

	msg = fragbuf_alloc(pd, &attr, gfpflags_allow_blocking(gfp) ? gfp : GFP_ATOMIC);
	if (IS_ERR(msg))
		return PTR_ERR(msg);
	err = fragbuf_set_len(msg, 8) ?: fragbuf_sq_send(q->sq, req ? &req->req : NULL, msg, gfp);
	if (err)
		fragbuf_free(msg);
	return err;
}

struct ib_send_wr *empty_sends(u32 count)
{
	struct ib_send_wr *wrs = (struct ib_send_wr *)scratch(count * sizeof(*wrs));
	u32 i;

	for (i = 0; i < count; i++) {
		wrs[i].opcode = IB_WR_SEND;
		if (i)
			wrs[i - 1].next = &wrs[i];
	}
	return wrs;
}

int await_done(struct test_queue *q, struct test_req *req)
{
	EVENTUALLY((poll_queue(q, U32_MAX), atomic_read_acquire(&req->dones)));
	CHECK_EQ(atomic_xchg(&req->dones, 0), 1);
	return req->err;
}
