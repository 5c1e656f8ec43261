// SPDX-License-Identifier: GPL-2.0
/* I/Os that share an MR pool: waiting for it, outliving it, and using it in interrupts. */
#include <linux/delay.h>
#include <linux/sched/signal.h>

#include "request.h"

#define MAX_KEYS	5

/* A mapped source that needs @keys MRs. */
static struct test_io *needing(struct fragbuf_mr_pool *mrs, u32 keys)
{
	struct page_set *set = new_page_set(keys * PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(mrs, .max_len = PAGE_SIZE, .max_parts = MAX_KEYS);

	add_islands(req, set, keys);
	CHECK_OK(fragbuf_io_map(req->io, DMA_TO_DEVICE));
	return req;
}

static int keys_taken(struct test_io *req, gfp_t gfp)
{
	ssize_t len = try_register(req, IB_ACCESS_REMOTE_READ, gfp);

	return len < 0 ? len : len / ISLAND_LEN;
}

static struct test_io *holding(struct fragbuf_mr_pool *mrs, u32 keys)
{
	struct test_io *req = needing(mrs, keys);

	CHECK_EQ(keys_taken(req, GFP_NOWAIT), keys);
	return req;
}

static int wait_for_keys(struct job *job)
{
	return keys_taken(job->arg, GFP_NOFS);
}

static struct job *start_waiting(struct test_io *req)
{
	struct job *job = start_job(wait_for_keys, req, -1);

	check_job_waits(job);
	return job;
}

static void all_or_none(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 3, PAGE_SIZE, 0);
	struct test_io *first = holding(mrs, 2), *second = needing(mrs, 2);

	CHECK_EQ(keys_taken(second, GFP_NOWAIT), -EAGAIN);
	CHECK_EQ(keys_taken(second, GFP_KERNEL | __GFP_NORETRY), -EAGAIN);
	holding(mrs, 1);
	CHECK_OK(fragbuf_io_finish(first->io, NULL));
	CHECK_EQ(keys_taken(second, GFP_NOWAIT), 2);
}

/* Had each taken one of the two MRs as it came back, both would wait for ever. */
static void waiters_do_not_deadlock(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 2, PAGE_SIZE, 0);
	struct test_io *singles[] = { holding(mrs, 1), holding(mrs, 1) };
	struct test_io *pairs[] = { needing(mrs, 2), needing(mrs, 2) };
	struct job *first = start_waiting(pairs[0]);
	struct job *second = start_waiting(pairs[1]);

	CHECK_OK(fragbuf_io_finish(singles[0]->io, NULL));
	check_job_waits(first);
	CHECK_OK(fragbuf_io_finish(singles[1]->io, NULL));
	CHECK_EQ(join_job(first), 2);
	check_job_waits(second);

	/* What an abort destroys is made up again. */
	run_chain(fragbuf_io_prep_reg(pairs[0]->io, NULL), NULL, IB_WR_REG_MR);
	CHECK_OK(fragbuf_io_abort(pairs[0]->io));
	CHECK_EQ(join_job(second), 2);
}

/* The pair would fit one MR by its length. Only a walk through its list finds the gap. */
static void io_with_a_gap_keeps_its_turn(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 2, PAGE_SIZE, 0);
	struct test_io *users[] = { holding(mrs, 1), holding(mrs, 1) };
	struct test_io *pair = needing(mrs, 2), *single = needing(mrs, 1);
	struct job *first = start_waiting(pair), *second = start_waiting(single);

	CHECK_OK(fragbuf_io_finish(users[0]->io, NULL));
	msleep(100);
	check_job_waits(second);
	CHECK_OK(fragbuf_io_finish(users[1]->io, NULL));
	CHECK_EQ(join_job(first), 2);
	CHECK_OK(fragbuf_io_finish(pair->io, NULL));
	CHECK_EQ(join_job(second), 1);
}

/* On mlx5, an MR that has had atomic access is replaced before it serves a get without that. */
static void turn_outlasts_a_replacement(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, PAGE_SIZE, 0);
	struct fragbuf_mr *atomic = pool_mr(mrs, NEW_BUF(.size = 64), IB_ACCESS_REMOTE_ATOMIC);
	struct test_io *older = needing(mrs, 1), *younger = needing(mrs, 1);
	struct job *first = start_waiting(older), *second = start_waiting(younger);

	put_mr(atomic);
	EVENTUALLY(completion_done(&first->done) || completion_done(&second->done));
	check_job_waits(second);
	CHECK_EQ(join_job(first), 1);
	CHECK_OK(fragbuf_io_finish(older->io, NULL));
	CHECK_EQ(join_job(second), 1);
}

static void waiter_is_killed(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 2, PAGE_SIZE, 0);
	struct test_io *user = holding(mrs, 1), *pair = needing(mrs, 2), *single = needing(mrs, 1);
	struct job *job = start_waiting(pair);

	/* Nobody passes it, but the MR that it cannot use yet is free once it has gone. */
	CHECK_EQ(keys_taken(single, GFP_NOWAIT), -EAGAIN);
	send_sig(SIGKILL, job->task, 1);
	CHECK_EQ(join_job(job), -EINTR);
	CHECK_EQ(keys_taken(single, GFP_NOWAIT), 1);

	CHECK_OK(fragbuf_io_finish(user->io, NULL));
	CHECK_OK(fragbuf_io_finish(single->io, NULL));
	CHECK_EQ(keys_taken(pair, GFP_NOWAIT), 2);
}

static void pool_grows(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, PAGE_SIZE, 0);
	struct test_io *pair = needing(mrs, 2), *other = needing(mrs, 2);
	int misses;

	CHECK_EQ(keys_taken(pair, GFP_KERNEL), -EMSGSIZE);
	CHECK_OK(fragbuf_mr_pool_set_max(mrs, MAX_KEYS - 1));
	CHECK_EQ(keys_taken(needing(mrs, MAX_KEYS), GFP_KERNEL), -EMSGSIZE);
	open_keys(pair, DMA_TO_DEVICE, 2 * ISLAND_LEN);

	/* Each miss that cannot wait makes the pool grow, by one MR at least. */
	for (misses = 0; keys_taken(other, GFP_NOWAIT) == -EAGAIN; misses++) {
		CHECK(misses < 2);
		CHECK_OK(fragbuf_mr_pool_flush(mrs));
	}
	CHECK_EQ(other->nr, 2);
	CHECK_EQ(usage().mrs, MAX_KEYS - 1);
	CHECK_EQ(keys_taken(needing(mrs, 1), GFP_NOWAIT), -EAGAIN);
	end_request(pair);
}

/* The order is a client's mistake, and is reported, but nothing may be lost for it. */
static void pool_is_destroyed_first(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 2, PAGE_SIZE, 0);
	struct test_io *req = holding(mrs, 2);

	run_chain(fragbuf_io_prep_reg(req->io, NULL), NULL, IB_WR_REG_MR);
	drop(mrs);
	CHECK_OK(remote_touch(&req->segs[1], 0, false));
	CHECK_OK(fragbuf_io_abort(req->io));
	CHECK_EQ(usage().mrs, 0);
}

/* A mapped source of user memory on another PD, which needs one MR. */
static struct test_io *on_pd(struct ib_pd *pd, struct fragbuf_mr_pool *mrs, struct area *area)
{
	struct test_io *req = (struct test_io *)scratch(sizeof(*req));
	struct iovec iov = { .iov_base = area->user, .iov_len = ISLAND_LEN };
	struct iov_iter iter;

	req->mrs = mrs;
	req->io = new_io(pd, &(struct fragbuf_io_attr){ .max_len = PAGE_SIZE });
	iov_iter_init(&iter, WRITE, &iov, 1, ISLAND_LEN);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), ISLAND_LEN);
	CHECK_OK(fragbuf_io_map(req->io, DMA_TO_DEVICE));
	return req;
}

static void device_is_removed(void)
{
	struct area *area = new_area(PAGE_SIZE);
	struct removable *second = new_removable();
	struct fragbuf_mr_pool *mrs = new_mr_pool(second->pd, 1, PAGE_SIZE, 0);
	struct test_io *user = on_pd(second->pd, mrs, area);
	struct test_io *waiter = on_pd(second->pd, mrs, area);
	struct job *job;

	CHECK_EQ(keys_taken(user, GFP_KERNEL), 1);
	MUST(fragbuf_io_prep_reg(user->io, NULL));
	job = start_waiting(waiter);
	start_removal(second);
	CHECK_EQ(join_job(job), -ENODEV);

	CHECK_OK(fragbuf_io_abort(user->io));
	CHECK_EQ(keys_taken(waiter, GFP_KERNEL), -ENODEV);
	CHECK_OK(fragbuf_io_finish(waiter->io, NULL));
	drop(user->io);
	drop(waiter->io);
	drop(mrs);
	finish_removal(second);
}

/* As irdma during a reset. The key may work for as long as the device is there. */
static void freed_with_a_stuck_mr(void)
{
	struct area *area = new_area(PAGE_SIZE);
	struct page *page = user_page(area->user);
	struct removable *second = new_removable();
	struct fragbuf_mr_pool *mrs = new_mr_pool(second->pd, 1, PAGE_SIZE, 0);
	struct test_io *req = on_pd(second->pd, mrs, area);
	struct fragbuf_usage now;

	CHECK_EQ(keys_taken(req, GFP_KERNEL), 1);
	MUST(fragbuf_io_prep_reg(req->io, NULL));
	second->adapter->dereg_error = -EIO;
	drop(req->io);
	drop(mrs);
	now = usage();
	CHECK(now.stuck_mrs && now.stuck_mrs == atomic_read(&second->adapter->nr_mrs));
	CHECK(now.pinned_pages == 1 && now.mappings == 1);
	CHECK(page_ref_count(page) > GUP_PIN_COUNTING_BIAS);

	/* Some kernels warn of a PD that is freed with an MR on it. */
	atomic_set(&second->pd->usecnt, 0);
	start_removal(second);
	finish_removal(second);
	now = usage();
	CHECK(!now.stuck_mrs && !now.pinned_pages && !now.mappings);
	CHECK(page_ref_count(page) < GUP_PIN_COUNTING_BIAS);
}

struct errand {
	struct page_set *set;
	struct test_io *req;
	struct ib_send_wr *chain;
};

/* From an empty I/O to its REG_MRs. Returns the bytes covered. */
static int open_errand(void *data)
{
	struct errand *errand = data;
	struct test_io *req = errand->req;
	ssize_t len;

	len = fragbuf_io_add_pages(req->io, errand->set->pages, 0, errand->set->size);
	if (len < 0)
		return len;
	len = fragbuf_io_map(req->io, DMA_FROM_DEVICE) ?:
	      try_register(req, IB_ACCESS_REMOTE_WRITE, GFP_ATOMIC);
	if (len > 0)
		errand->chain = fragbuf_io_prep_reg(req->io, NULL);
	return len;
}

static int invalidate_errand(void *data)
{
	struct errand *errand = data;

	errand->chain = fragbuf_io_prep_inv(errand->req->io, NULL, 1);
	return PTR_ERR_OR_ZERO(errand->chain);
}

static int finish_errand(void *data)
{
	const struct ib_wc success = { .opcode = IB_WC_LOCAL_INV, .wr_id = 1 };
	struct errand *errand = data;

	return fragbuf_io_finish(errand->req->io, errand->chain ? &success : NULL);
}

/* Long enough to need more than a page of bookkeeping. */
static int alloc_errand(void *unused)
{
	const struct fragbuf_io_attr attr = { .max_len = SZ_4M, .max_segs = 64 };
	struct fragbuf_io *io = fragbuf_io_alloc(env.pd, &attr, GFP_ATOMIC);

	fragbuf_io_free(io);
	return PTR_ERR_OR_ZERO(io);
}

static void in_interrupts(void)
{
	struct page_set *set = new_page_set(4 * PAGE_SIZE, 0);
	struct errand errand = { .set = set, .req = NEW_REQUEST(NULL, .max_len = set->size) };
	struct fragbuf_device_limits device;
	int hard;

	fragbuf_query_device(env.dev, &device);
	for (hard = 0; hard < 2; hard++) {
		CHECK_OK(in_interrupt_do(hard, alloc_errand, NULL));
		CHECK_EQ(in_interrupt_do(hard, open_errand, &errand),
			 device.atomic_mr_get ? (s64)set->size : -EOPNOTSUPP);
		if (device.atomic_mr_get) {
			run_chain(errand.chain, NULL, IB_WR_REG_MR);
			remote_scribble(errand.req, 0, set->want, set->size);
			CHECK_OK(in_interrupt_do(hard, invalidate_errand, &errand));
			CHECK(run_chain(errand.chain, NULL, IB_WR_LOCAL_INV));
		}
		CHECK_OK(in_interrupt_do(hard, finish_errand, &errand));
		CHECK_PAGES(set);
		CHECK_EQ(usage().mappings, 0);
	}
}

/* hns allocates while it maps an MR, and write-back must not be entered again from there. */
static void gfp_binds_the_driver(void)
{
	struct test_io *req = needing(new_mr_pool(env.pd, 1, PAGE_SIZE, 0), 1);
	const struct adapter_mr *mr;

	CHECK_EQ(keys_taken(req, GFP_NOIO), 1);
	mr = MUST(xa_load(&env.adapter->mrs, req->segs[0].rkey >> 8));
	CHECK(mr->map_flags & PF_MEMALLOC_NOIO);
}

const struct test_case io_mrs_cases[] = {
	CASE(all_or_none, ON_ANY),
	CASE(waiters_do_not_deadlock, ON_ADAPTER),
	CASE(io_with_a_gap_keeps_its_turn, ON_ADAPTER),
	CASE(turn_outlasts_a_replacement, ON_ADAPTER),
	CASE(waiter_is_killed, ON_ADAPTER),
	CASE(pool_grows, ON_ADAPTER),
	CASE(pool_is_destroyed_first, ON_ADAPTER),
	CASE(device_is_removed, ON_ADAPTER),
	CASE(freed_with_a_stuck_mr, ON_ADAPTER),
	CASE(in_interrupts, ON_ADAPTER, "hns"),
	CASE(gfp_binds_the_driver, 0, "hns"),
	{}
};
