// SPDX-License-Identifier: GPL-2.0
/* Keys that are given up: discarding, flushing, and drivers that are slow to destroy an MR. */
#include <linux/delay.h>

#include "area.h"
#include "callbacks.h"
#include "helpers.h"

enum last_call { LAST_FREE, LAST_DISCARD, LAST_FREE_OF_SLICE, NR_LAST_CALLS };

/* Behind swiotlb, an unmapping copies the bounce buffer over the memory. */
static void discard_leaves_wrapped_memory_alone(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, PAGE_SIZE, 0);
	struct area *area = new_area(PAGE_SIZE);
	struct kvec kvec = { .iov_base = page_address(area->pages[0]), .iov_len = PAGE_SIZE };
	u8 *sent = random_data(PAGE_SIZE), *reused = random_data(PAGE_SIZE);
	long mappings = usage().mappings;
	enum last_call last;

	for (last = 0; last < NR_LAST_CALLS; last++) {
		struct fragbuf *wrap, *buf;
		struct ib_recv_wr recv = {};
		struct fragbuf_mr *mr;
		struct iov_iter iter;
		struct ib_wc wc;
		void *stall;

		iov_iter_kvec(&iter, READ, &kvec, 1, PAGE_SIZE);
		wrap = new_wrap(env.pd, &iter);
		buf = last == LAST_FREE_OF_SLICE ? new_slice(wrap, 0, PAGE_SIZE) : wrap;
		mr = pool_mr(pool, buf, IB_ACCESS_LOCAL_WRITE);
		CHECK_OK(post_reg(mr));
		CHECK_OK(fragbuf_mr_prep_recv(mr, &recv));
		CHECK_OK(peer()->ops->give(peer(), &recv, sent, PAGE_SIZE, 0, &wc));

		stall = stall_deregs(env.adapter);
		if (last != LAST_DISCARD)
			discard_mr(mr);
		drop(wrap);
		if (last == LAST_FREE_OF_SLICE)
			drop(buf);
		if (last == LAST_DISCARD)
			discard_mr(mr);

		memcpy(kvec.iov_base, reused, PAGE_SIZE);
		drop(stall);
		CHECK_OK(fragbuf_mr_pool_flush(pool));
		CHECK_EQ(usage().mappings, mappings);
		CHECK_BYTES(kvec.iov_base, reused, PAGE_SIZE);
	}
}

static void flush_waits_for_dead_keys(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf_mr *mr = pool_mr(pool, NEW_BUF(.size = 64), IB_ACCESS_REMOTE_READ);
	u64 iova = fragbuf_mr_iova(mr);
	u32 rkey = fragbuf_mr_rkey(mr);
	struct job *flush;
	void *stall;
	u8 byte;

	/* An MR that is out is not its business. */
	CHECK_OK(post_reg(mr));
	CHECK_OK(fragbuf_mr_pool_flush(pool));

	env.adapter->stall_dereg = true;
	discard_mr(mr);
	flush = start_job(flush_job, pool, -1);
	/* Kept last, so that a failed check ends the stall before it waits for the job. */
	stall = stall_deregs(env.adapter);
	check_job_waits(flush);
	CHECK_OK(peer()->ops->access(peer(), rkey, iova, &byte, 1, false));

	drop(stall);
	CHECK_OK(join_job(flush));
	CHECK_EQ(peer()->ops->access(peer(), rkey, iova, &byte, 1, false), -EIO);
}

struct crowd {
	struct fragbuf_mr_pool *pool;
	struct completion go;
	struct job *jobs[32];
};

static int flush_with_crowd_job(struct job *job)
{
	struct crowd *crowd = job->arg;

	return wait_for_completion_killable(&crowd->go) ?: fragbuf_mr_pool_flush(crowd->pool);
}

/* Each of them wakes the worker anew, which must not end the wait of those before it. */
static void flushes_at_once_all_wait(void)
{
	struct crowd *crowd = (struct crowd *)scratch(sizeof(*crowd));
	struct fragbuf *buf = NEW_BUF(.size = 64);
	int begun = atomic_read(&env.adapter->deregs_begun), i;
	struct fragbuf_mr *mr;
	void *stall;

	crowd->pool = new_mr_pool(env.pd, 1, 64, 0);
	init_completion(&crowd->go);
	mr = pool_mr(crowd->pool, buf, 0);
	for (i = 0; i < ARRAY_SIZE(crowd->jobs); i++)
		crowd->jobs[i] = start_job(flush_with_crowd_job, crowd, -1);

	stall = stall_deregs(env.adapter);
	discard_mr(mr);
	EVENTUALLY(atomic_read(&env.adapter->deregs_begun) > begun);
	complete_all(&crowd->go);
	msleep(200);
	for (i = 0; i < ARRAY_SIZE(crowd->jobs); i++)
		CHECK(!completion_done(&crowd->jobs[i]->done));

	drop(stall);
	for (i = 0; i < ARRAY_SIZE(crowd->jobs); i++)
		CHECK_OK(join_job(crowd->jobs[i]));
}

/* Everything that takes the list of pools, or a worker. */
static int use_pools_job(struct job *job)
{
	struct fragbuf_mr_pool_attr mr_attr = { .count = 1, .max_len = 64 };
	struct fragbuf_pool_attr attr = { .buf.size = 64, .min = 1 };
	struct fragbuf_mr_pool *mrs = fragbuf_mr_pool_create(env.pd, &mr_attr);
	struct fragbuf_pool *pool = fragbuf_pool_share(env.dev, &attr);
	int err = PTR_ERR_OR_ZERO(mrs) ?: PTR_ERR_OR_ZERO(pool), i;

	for (i = 0; i < 2 && !err; i++) {
		struct fragbuf_mr *mr = try_pool_mr(mrs, job->arg, 0, GFP_KERNEL);

		fragbuf_mr_discard(mr);
		err = PTR_ERR_OR_ZERO(mr) ?: fragbuf_mr_pool_flush(mrs);
	}
	fragbuf_pool_destroy(pool);
	fragbuf_mr_pool_destroy(mrs);
	return err;
}

static int destroy_job(struct job *job)
{
	fragbuf_mr_pool_destroy(job->arg);
	return 0;
}

static void check_others_go_on(struct adapter *slow, int deregs_begun)
{
	struct job *other;

	EVENTUALLY(atomic_read(&slow->deregs_begun) > deregs_begun);
	other = start_job(use_pools_job, NEW_BUF(.size = 64), -1);
	/* Kept last, so that a failed check ends the stall before it waits for any job. */
	stall_deregs(slow);
	CHECK_OK(join_job(other));
	drop(&slow->stall_dereg);
}

static void slow_driver_stalls_no_other(void)
{
	struct removable *second = new_removable();
	struct fragbuf_mr_pool *pool = new_mr_pool(second->pd, 1, 64, 0);
	struct job *destroy;

	forget(pool);
	second->adapter->stall_dereg = true;
	destroy = start_job(destroy_job, pool, -1);
	check_others_go_on(second->adapter, 0);
	CHECK_OK(join_job(destroy));

	pool = new_mr_pool(second->pd, 1, 64, 0);
	second->adapter->stall_dereg = true;
	start_removal(second);
	check_others_go_on(second->adapter, 1);
	drop(pool);
	finish_removal(second);
}

const struct test_case mr_discard_cases[] = {
	CASE(discard_leaves_wrapped_memory_alone, ON_ADAPTER),
	CASE(flush_waits_for_dead_keys, ON_ADAPTER),
	CASE(flushes_at_once_all_wait, ON_ADAPTER),
	CASE(slow_driver_stalls_no_other, ON_ADAPTER),
	{}
};
