// SPDX-License-Identifier: GPL-2.0
/* Cases whose statistics and tracepoints stats.sh reads. */
#include "request.h"

/* stats.sh reads the statistics of these pools, and then drops caches. */
static void pools_are_shown(void)
{
	struct test_backing *memory = new_backing(&fragbuf_backing_pages);
	struct fragbuf_pool *pool;
	struct fragbuf *bufs[4];
	struct fragbuf_mr *mr;
	int i;

	NEW_POOL("on show", { 64 });
	pool = NEW_POOL("on show", { 2 * PAGE_SIZE, 2 * PAGE_SIZE, .backing = &memory->backing }, 2,
			4);
	for (i = 0; i < 4; i++)
		bufs[i] = pool_buf(pool);
	CHECK_ERR(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT), -EAGAIN);
	mr = fragbuf_mr_pool_get(new_mr_pool(env.pd, 3, 100, 0), bufs[0], 0, 100, 0, GFP_KERNEL);
	fragbuf_mr_put(MUST(mr));
	CHECK_SENDS(bufs[0], fill_random(bufs[0], 10), 10);
	for (i = 0; i < 4; i++)
		drop(bufs[i]);
	NEW_POOL("ready", { 64 });
	EVENTUALLY(atomic_read(&memory->live) == 2);
}

static void relent(void *adapter)
{
	((struct adapter *)adapter)->dereg_error = 0;
}

static int wait_for_keys(struct job *job)
{
	return try_register(job->arg, IB_ACCESS_REMOTE_READ, GFP_KERNEL);
}

/*
 * stats.sh reads the statistics while one I/O has an MR, another waits for two,
 * and a driver has refused to destroy an MR. It then drops caches.
 */
static void ios_are_shown(void)
{
	struct test_backing *memory = new_backing(&fragbuf_backing_pages);
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 2, PAGE_SIZE, 0);
	struct fragbuf_mr_pool *stuck = new_mr_pool(env.pd, 1, 64, 0);
	struct test_io *single = mapped_islands(mrs, 1), *pair = mapped_islands(mrs, 2);
	struct fragbuf *buf = NEW_BUF(.size = 64), *bufs[3];
	struct fragbuf_pool *ready;
	struct job *job;
	int i;

	open_keys(single, DMA_TO_DEVICE, ISLAND_LEN);
	job = start_job(wait_for_keys, pair, -1);
	check_job_waits(job);
	env.adapter->dereg_error = -EIO;
	keep(env.adapter, relent);
	fragbuf_mr_discard(MUST(fragbuf_mr_pool_get(stuck, buf, 0, 64, 0, GFP_KERNEL)));
	CHECK_EQ(fragbuf_mr_pool_flush(stuck), -EIO);

	ready = NEW_POOL("ready", { PAGE_SIZE, .backing = &memory->backing }, 2);
	CHECK_OK(fragbuf_pool_get_bulk(ready, env.pd, bufs, 3, GFP_KERNEL));
	for (i = 0; i < 3; i++)
		fragbuf_free(bufs[i]);
	EVENTUALLY(atomic_read(&memory->live) == 2);

	drop(env.adapter);
	CHECK_OK(fragbuf_mr_pool_flush(stuck));
	CHECK_OK(fragbuf_io_abort(single->io));
	CHECK_EQ(join_job(job), 2 * ISLAND_LEN);
	CHECK_OK(fragbuf_io_finish(pair->io, NULL));
}

const struct test_case core_stats_cases[] = {
	CASE(pools_are_shown, ON_ANY | DRIVEN),
	CASE(ios_are_shown, ON_ADAPTER | DRIVEN),
	{}
};
