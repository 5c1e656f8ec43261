// SPDX-License-Identifier: GPL-2.0
/* Pools over time: gets that give up, growth on a miss, and giving back what is idle. */
#include "helpers.h"
#include "mr/mr_pool.h"
#include "buffer/pool.h"
#include "periods.h"

#define DEADLINE	(HZ / 20)

static struct fragbuf *get_within(struct fragbuf_pool *pool, gfp_t gfp, unsigned long timeout)
{
	struct fragbuf *buf = fragbuf_pool_get_timeout(pool, env.pd, gfp, timeout);

	return IS_ERR(buf) ? buf : kept_buf(buf);
}

static void get_reclaims_and_gives_up(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { .size = 64, .backing = &memory->backing },
					     .max = 1);

	atomic_set(&memory->budget, 0);
	CHECK_ERR(get_within(pool, GFP_NOFS, 0), -ENOMEM);
	CHECK(memory->small_gfp & __GFP_DIRECT_RECLAIM && !(memory->small_gfp & __GFP_FS));

	atomic_set(&memory->budget, 1);
	MUST(get_within(pool, GFP_NOFS, 0));
	CHECK_ERR(get_within(pool, GFP_NOFS, 0), -EAGAIN);
	/* A timeout does not allow what the gfp forbids. */
	CHECK_ERR(get_within(pool, GFP_NOWAIT, PATIENCE), -EAGAIN);
	CHECK_EQ(atomic_long_read(&pool->core.waits), 0);
}

static void check_times_out(struct fragbuf_pool *pool)
{
	unsigned long start = jiffies;

	CHECK_ERR(get_within(pool, GFP_KERNEL, DEADLINE), -ETIMEDOUT);
	CHECK(time_after_eq(jiffies, start + DEADLINE));
}

static int patient_job(struct job *job)
{
	struct fragbuf *buf = fragbuf_pool_get_timeout(job->arg, env.pd, GFP_KERNEL, 2 * PATIENCE);

	fragbuf_free(buf);
	return PTR_ERR_OR_ZERO(buf);
}

static void get_with_a_deadline(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.max = 1, .buf = {
		.size = 2 * PAGE_SIZE, .max_sge = 1, .backing = &memory->backing,
	});
	struct fragbuf *held;
	struct job *job;

	/* Memory is too fragmented for it; and then the pool is at its cap. */
	memory->max_size = PAGE_SIZE;
	check_times_out(pool);
	memory->max_size = SIZE_MAX;
	held = MUST(get_within(pool, GFP_KERNEL, DEADLINE));
	check_times_out(pool);

	/* One that gives up behind another takes nothing from it. */
	job = start_job(patient_job, pool, -1);
	check_job_waits(job);
	check_times_out(pool);
	drop(held);
	CHECK_OK(join_job(job));
}

static void failed_bulk_get_leaves_its_array(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { .size = 64, .backing = &memory->backing },
					     .min = 2, .max = 3);
	struct fragbuf_pool *spilling = NEW_POOL(.buf = { .size = 64, .backing = &memory->backing },
						 .max = 1, .flags = FRAGBUF_POOL_OVERFLOW);
	size_t size = 4 * sizeof(struct fragbuf *);
	u8 *before = random_data(size);
	struct fragbuf **bufs = memcpy(scratch(size), before, size);

	atomic_set(&memory->budget, 2);
	CHECK_EQ(fragbuf_pool_get_bulk(spilling, env.pd, bufs, 3, GFP_NOWAIT), -ENOMEM);
	CHECK_EQ(fragbuf_pool_get_bulk(pool, env.pd, bufs, 3, GFP_NOWAIT), -ENOMEM);
	CHECK_EQ(fragbuf_pool_get_bulk(pool, env.pd, bufs, 4, GFP_KERNEL), -EINVAL);
	pool_buf(pool);
	CHECK_EQ(fragbuf_pool_get_bulk(pool, env.pd, bufs, 3, GFP_NOWAIT), -EAGAIN);
	CHECK_EQ(fragbuf_pool_get_bulk_timeout(pool, env.pd, bufs, 3, GFP_KERNEL, 1), -ETIMEDOUT);
	pool_buf(pool);
	CHECK_EQ(fragbuf_pool_get_bulk_timeout(pool, env.pd, bufs, 1, GFP_KERNEL, 0), -ENOMEM);
	CHECK_BYTES((u8 *)bufs, before, size);
}

/* Ends the period now, whose timer must be running. */
static void end_running_period(struct delayed_work *trim)
{
	CHECK(delayed_work_pending(trim));
	CHECK(time_before_eq(trim->timer.expires, jiffies + FRAGBUF_TRIM_PERIOD));
	end_period(trim);
}

static void idle_buffers_are_given_back(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { .size = 64, .backing = &memory->backing },
					     .min = 2);
	int period, cpu;

	/* Each CPU's cache has some. */
	CHECK(!delayed_work_pending(&pool->core.trim));
	for_each_online_cpu(cpu)
		CHECK_OK(join_job(start_getter(pool, env.pd, 32, GFP_KERNEL, cpu)));
	end_running_period(&pool->core.trim);
	CHECK_EQ(atomic_read(&memory->live), 32);

	/* What every period uses stays. */
	atomic_set(&memory->budget, 0);
	for (period = 0; period < 8; period++) {
		CHECK_OK(join_job(start_getter(pool, env.pd, 5, GFP_NOWAIT, -1)));
		end_running_period(&pool->core.trim);
	}
	CHECK(atomic_read(&memory->live) >= 5 && atomic_read(&memory->live) <= 8);

	/* The reserve stays for good, and needs no timer. */
	end_running_period(&pool->core.trim);
	CHECK_EQ(atomic_read(&memory->live), 2);
	CHECK(!delayed_work_pending(&pool->core.trim));
}

/* Once the worker has had its turn. */
static int nr_mrs(void)
{
	usage();
	return atomic_read(&env.adapter->nr_mrs);
}

static void mr_pool_grows_on_a_miss(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 2, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *mrs[4] = { pool_mr(pool, buf, 0), pool_mr(pool, buf, 0) };
	int i;

	CHECK_ERR(try_pool_mr(pool, buf, 0, GFP_NOWAIT), -EAGAIN);
	CHECK_EQ(nr_mrs(), 2);
	CHECK_EQ(fragbuf_mr_pool_set_max(pool, 1), -EINVAL);
	CHECK_OK(fragbuf_mr_pool_set_max(pool, 4));
	CHECK_EQ(nr_mrs(), 2);

	CHECK_ERR(try_pool_mr(pool, buf, 0, GFP_NOWAIT), -EAGAIN);
	CHECK_EQ(nr_mrs(), 3);
	mrs[2] = kept_mr(try_pool_mr(pool, buf, 0, GFP_NOWAIT));
	/* A caller that can wait does not notice that the first attempt fails. */
	atomic_set(&env.adapter->fail_mr_call, 1);
	mrs[3] = pool_mr(pool, buf, 0);
	CHECK_ERR(try_pool_mr(pool, buf, 0, GFP_NOWAIT), -EAGAIN);
	CHECK_EQ(nr_mrs(), 4);

	/* A lower cap takes idle MRs at once, and the others as they come back. */
	put_mr(mrs[0]);
	CHECK_OK(fragbuf_mr_pool_set_max(pool, 2));
	CHECK_EQ(nr_mrs(), 3);
	for (i = 1; i < 4; i++)
		put_mr(mrs[i]);
	CHECK_EQ(nr_mrs(), 2);
}

static void use_mrs(struct fragbuf_mr_pool *pool, struct fragbuf *buf, int count, gfp_t gfp)
{
	struct fragbuf_mr *mrs[6];
	int i;

	for (i = 0; i < count; i++)
		mrs[i] = kept_mr(try_pool_mr(pool, buf, 0, gfp));
	while (i--)
		put_mr(mrs[i]);
}

static void idle_mrs_are_given_back(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 2, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	int period;

	CHECK_OK(fragbuf_mr_pool_set_max(pool, 100));
	use_mrs(pool, buf, 6, GFP_KERNEL);
	end_running_period(&pool->core.trim);
	CHECK_EQ(nr_mrs(), 6);

	for (period = 0; period < 3; period++) {
		use_mrs(pool, buf, 4, GFP_NOWAIT);
		end_running_period(&pool->core.trim);
		CHECK_EQ(nr_mrs(), 4);
	}

	end_running_period(&pool->core.trim);
	CHECK_EQ(nr_mrs(), 2);
	CHECK(!delayed_work_pending(&pool->core.trim));
	use_mrs(pool, buf, 3, GFP_KERNEL);
}

const struct test_case pool_growth_cases[] = {
	CASE(get_reclaims_and_gives_up, ON_ADAPTER),
	CASE(get_with_a_deadline, ON_ADAPTER),
	CASE(failed_bulk_get_leaves_its_array, ON_ADAPTER),
	CASE(idle_buffers_are_given_back, ON_ADAPTER),
	CASE(mr_pool_grows_on_a_miss, ON_ADAPTER),
	CASE(idle_mrs_are_given_back, ON_ADAPTER),
	{}
};
