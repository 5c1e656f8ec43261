// SPDX-License-Identifier: GPL-2.0
/* Buffer pools. */
#include <linux/delay.h>
#include <linux/sched/signal.h>

#include "helpers.h"
#include "pool/pool.h"

struct getter {
	struct fragbuf_pool *pool;
	struct ib_pd *pd;
	u32 count;
	gfp_t gfp;
};

/* Takes its buffers, and returns them. */
static int get_job(struct job *job)
{
	struct getter *g = job->arg;
	struct fragbuf *bufs[8];
	int err = fragbuf_pool_get_bulk(g->pool, g->pd, bufs, g->count, g->gfp);
	u32 i;

	for (i = 0; !err && i < g->count; i++)
		fragbuf_free(bufs[i]);
	return err;
}

static struct getter *new_getter(struct fragbuf_pool *pool, struct ib_pd *pd, u32 count, gfp_t gfp)
{
	struct getter *g = (struct getter *)scratch(sizeof(*g));

	*g = (struct getter){ pool, pd, count, gfp };
	return g;
}

static void get_on_cpu(struct fragbuf_pool *pool, u32 count, gfp_t gfp, int cpu)
{
	CHECK_OK(join_job(start_job(get_job, new_getter(pool, env.pd, count, gfp), cpu)));
}

static struct job *start_waiter(struct fragbuf_pool *pool, struct ib_pd *pd, u32 count, gfp_t gfp)
{
	struct job *job = start_job(get_job, new_getter(pool, pd, count, gfp), -1);

	check_job_waits(job);
	return job;
}

static void comes_out_fresh(void)
{
	struct fragbuf_pool *pool = NEW_POOL("fresh", { 8192, 4096, .headroom = 16 }, 1, 1);
	struct fragbuf *first = pool_buf(pool), *buf;
	struct ib_pd *other = new_pd(env.dev);
	long mappings = usage().mappings;
	struct ib_recv_wr wr;

	fill_random(first, 5000);
	MUST(fragbuf_push(first, 16));
	CHECK_OK(fragbuf_prep_recv(first, &wr));
	fragbuf_set_max_sge(first, 1);
	drop(first);
	CHECK_EQ(usage().mappings, mappings);

	buf = kept_buf(fragbuf_pool_get(pool, other, GFP_NOWAIT));
	CHECK(buf == first && !fragbuf_len(buf) && fragbuf_size(buf) == 8192);
	CHECK_OK(fragbuf_prep_recv(buf, &wr));
	CHECK(wr.num_sge == 3 && wr.sg_list[2].lkey == other->local_dma_lkey);
	drop(buf);
	buf = pool_buf(pool);
	CHECK_SENDS(buf, fill_random(buf, 8192), 8192);
}

static void bad_pools(void)
{
	struct fragbuf_pool_attr attr = { .buf.size = 64, .min = 3, .max = 2 };
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .max = 2);
	struct fragbuf *bufs[3];

	CHECK_ERR(fragbuf_pool_create(env.dev, &attr), -EINVAL);
	attr = (struct fragbuf_pool_attr){ .buf.size = 64, .flags = BIT(9) };
	CHECK_ERR(fragbuf_pool_create(env.dev, &attr), -EINVAL);
	attr = (struct fragbuf_pool_attr){ .buf = { 16384, 4096, .max_sge = 3 } };
	CHECK_ERR(fragbuf_pool_create(env.dev, &attr), -EMSGSIZE);
	attr = (struct fragbuf_pool_attr){ .buf.size = SZ_1G, .min = U32_MAX };
	CHECK_ERR(fragbuf_pool_create(env.dev, &attr), -ENOMEM);
	CHECK_ERR(fragbuf_pool_create(env.dev, NULL), -EINVAL);
	fragbuf_pool_destroy(NULL);

	drop(pool_buf(pool));
	CHECK_ERR(fragbuf_pool_get(pool, new_removable()->pd, GFP_KERNEL), -EINVAL);
	CHECK_EQ(fragbuf_pool_get_bulk(pool, env.pd, bufs, 3, GFP_KERNEL), -EINVAL);
	CHECK_OK(fragbuf_pool_get_bulk(pool, env.pd, bufs, 0, GFP_KERNEL));
}

static void waits_at_the_cap(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .max = 1);
	struct fragbuf *buf = pool_buf(pool);
	struct job *killed, *served;

	CHECK_ERR(fragbuf_pool_get(pool, env.pd, GFP_ATOMIC), -EAGAIN);
	killed = start_waiter(pool, env.pd, 1, GFP_KERNEL);
	served = start_waiter(pool, env.pd, 1, GFP_NOFS);
	send_sig(SIGKILL, killed->task, 1);
	CHECK_EQ(join_job(killed), -EINTR);
	drop(buf);
	CHECK_OK(join_job(served));
}

static void reserve_keeps_moving(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 64, .backing = &memory->backing }, .min = 2);
	struct fragbuf *first, *second;
	struct job *job;

	CHECK_EQ(atomic_read(&memory->live), 2);
	atomic_set(&memory->budget, 0);
	first = kept_buf(fragbuf_pool_get(pool, env.pd, GFP_NOIO));
	second = kept_buf(fragbuf_pool_get(pool, env.pd, GFP_NOFS));
	CHECK_ERR(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT), -ENOMEM);

	job = start_waiter(pool, env.pd, 2, GFP_NOIO);
	drop(first);
	drop(second);
	CHECK_OK(join_job(job));

	/* With nothing coming back, a waiter finds the memory that has turned up. */
	job = start_waiter(pool, env.pd, 3, GFP_NOIO);
	atomic_set(&memory->budget, 1);
	CHECK_OK(join_job(job));
}

static void bulk_is_all_or_nothing(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .max = 4);
	struct fragbuf *held[2] = { pool_buf(pool), pool_buf(pool) }, *bufs[3];
	struct job *jobs[2];

	CHECK_EQ(fragbuf_pool_get_bulk(pool, env.pd, bufs, 3, GFP_NOWAIT), -EAGAIN);
	jobs[0] = start_waiter(pool, env.pd, 3, GFP_KERNEL);
	jobs[1] = start_waiter(pool, env.pd, 4, GFP_KERNEL);

	/* The waiters hold nothing. */
	CHECK_OK(fragbuf_pool_get_bulk(pool, env.pd, bufs, 2, GFP_NOWAIT));
	CHECK(bufs[0] != bufs[1]);
	fragbuf_free(bufs[0]);
	fragbuf_free(bufs[1]);

	drop(held[0]);
	CHECK_OK(join_job(jobs[0]));
	check_job_waits(jobs[1]);
	drop(held[1]);
	CHECK_OK(join_job(jobs[1]));
}

/* Takes a buffer again as soon as it has returned one. */
static int relay_job(struct job *job)
{
	struct getter *g = job->arg;

	while (!READ_ONCE(job->stop)) {
		struct fragbuf *buf = fragbuf_pool_get(g->pool, g->pd, GFP_KERNEL);

		if (IS_ERR(buf))
			return PTR_ERR(buf);
		msleep(20 + g->count);
		fragbuf_free(buf);
	}
	return 0;
}

static void bulk_is_not_starved(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .max = 3);
	u32 i;

	for (i = 0; i < 3; i++)
		start_job(relay_job, new_getter(pool, env.pd, 7 * i, GFP_KERNEL), -1);
	msleep(50);
	get_on_cpu(pool, 3, GFP_KERNEL, -1);
}

/* A bulk waiter must not keep a buffer from the user that it is waiting for. */
static void user_passes_a_bulk_waiter(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .min = 2, .max = 2);
	struct fragbuf *held = pool_buf(pool);
	struct job *bulk = start_waiter(pool, env.pd, 2, GFP_KERNEL);

	msleep(600);
	get_on_cpu(pool, 1, GFP_KERNEL, -1);
	drop(held);
	CHECK_OK(join_job(bulk));
}

static void idle_on_another_cpu(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .max = 5);
	int round, cpu;

	for (round = 0; round < 2; round++)
		for_each_online_cpu(cpu)
			get_on_cpu(pool, 5, GFP_NOWAIT, cpu);
}

static void overflow(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 64, .backing = &memory->backing }, .max = 1,
					     .flags = FRAGBUF_POOL_OVERFLOW);
	struct fragbuf *kept = pool_buf(pool), *extra = pool_buf(pool), *bufs[3];
	int i;

	CHECK_SENDS(extra, fill_random(extra, 64), 64);
	drop(extra);
	drop(kept);
	CHECK_EQ(atomic_read(&memory->live), 1);

	atomic_set(&memory->budget, 1);
	CHECK_EQ(fragbuf_pool_get_bulk(pool, env.pd, bufs, 3, GFP_NOWAIT), -ENOMEM);
	CHECK_EQ(atomic_read(&memory->live), 1);
	atomic_set(&memory->budget, 2);
	CHECK_OK(fragbuf_pool_get_bulk(pool, env.pd, bufs, 3, GFP_NOWAIT));
	for (i = 0; i < 3; i++)
		fragbuf_free(bufs[i]);
	CHECK_EQ(atomic_read(&memory->live), 1);
}

static void shrinker(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 64, .backing = &memory->backing }, .min = 3);
	struct shrink_control sc = { .gfp_mask = GFP_NOIO, .nr_to_scan = 2 };
	struct shrinker *s = pool->shrinker;

	CHECK_EQ(s->count_objects(s, &sc), SHRINK_EMPTY);
	get_on_cpu(pool, 8, GFP_KERNEL, -1);
	pool_buf(pool);
	CHECK_EQ(s->count_objects(s, &sc), 5);
	CHECK_EQ(s->scan_objects(s, &sc), 2);
	sc.nr_to_scan = 100;
	CHECK_EQ(s->scan_objects(s, &sc), 3);
	CHECK_EQ(s->scan_objects(s, &sc), SHRINK_STOP);
	CHECK_EQ(atomic_read(&memory->live), 3);
}

static void destroyed_with_buffers_out(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool =
		NEW_POOL("straggler", { 64, .backing = &memory->backing }, 3, 3);
	struct fragbuf *buf = pool_buf(pool);
	struct job *job = start_waiter(pool, env.pd, 3, GFP_KERNEL);

	drop(pool);
	CHECK_EQ(join_job(job), -ENODEV);
	CHECK_EQ(atomic_read(&memory->live), 1);
	CHECK_SENDS(buf, fill_random(buf, 64), 64);
	forget(buf);
	CHECK_OK(in_interrupt_do(true, free_errand, buf));
	CHECK_EQ(atomic_read(&memory->live), 0);
}

static void device_removal(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool_attr attr = { "removed", { 64, .backing = &memory->backing }, 3, 3 };
	struct fragbuf_mr_pool_attr mr_attr = { .count = 1, .max_len = 64 };
	struct removable *second = new_removable();
	struct fragbuf_pool *pool = new_pool(&second->adapter->ib, &attr);
	struct fragbuf *buf = kept_buf(fragbuf_pool_get(pool, second->pd, GFP_KERNEL));
	struct job *job = start_waiter(pool, second->pd, 3, GFP_KERNEL);

	start_removal(second);
	CHECK_EQ(join_job(job), -ENODEV);
	CHECK_ERR(fragbuf_pool_get(pool, second->pd, GFP_KERNEL), -ENODEV);
	CHECK_ERR(fragbuf_pool_create(&second->adapter->ib, &attr), -ENODEV);
	CHECK_ERR(fragbuf_mr_pool_create(second->pd, &mr_attr), -ENODEV);
	CHECK_EQ(atomic_read(&memory->live), 1);
	drop(buf);
	CHECK_EQ(atomic_read(&memory->live), 0);

	finish_removal(second);
	CHECK_ERR(fragbuf_pool_get(pool, env.pd, GFP_KERNEL), -ENODEV);
}

/* Every byte that the CPUs share is the same after each get and each free. */
static void fast_path_shares_nothing(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 8192, 4096 });
	struct fragbuf_pool *before = (struct fragbuf_pool *)scratch(sizeof(*pool));
	struct fragbuf_cache *caches = (void *)scratch(nr_cpu_ids * sizeof(*caches));
	int own = cpumask_first(cpu_online_mask), cpu, i;
	struct fragbuf *bufs[8];

	for_each_online_cpu(cpu)
		get_on_cpu(pool, 8, GFP_KERNEL, cpu);
	CHECK_OK(set_cpus_allowed_ptr(current, cpumask_of(own)));
	get_on_cpu(pool, 8, GFP_KERNEL, own);

	memcpy(before, pool, sizeof(*pool));
	for_each_possible_cpu(cpu) {
		CHECK(IS_ALIGNED((unsigned long)per_cpu_ptr(pool->cache, cpu), SMP_CACHE_BYTES));
		memcpy(&caches[cpu], per_cpu_ptr(pool->cache, cpu), sizeof(*caches));
	}

	/* A lock leaves no trace once it is released, so hold the pool's: taking it would hang. */
	spin_lock_irq(&pool->lock);
	memcpy(&before->lock, &pool->lock, sizeof(pool->lock));
	for (i = 0; i < 16; i++) {
		if (i < 8)
			bufs[i] = fragbuf_pool_get(pool, env.pd, GFP_ATOMIC);
		else
			fragbuf_free(bufs[i - 8]);
		if (memcmp(before, pool, sizeof(*pool)))
			break;
	}
	spin_unlock_irq(&pool->lock);
	CHECK_EQ(i, 16);
	for_each_possible_cpu(cpu)
		CHECK(cpu == own || !memcmp(&caches[cpu], per_cpu_ptr(pool->cache, cpu),
					    sizeof(*caches)));
}

const struct test_case pool_cases[] = {
	CASE(comes_out_fresh, ON_ANY),
	CASE(bad_pools, ON_ADAPTER),
	CASE(waits_at_the_cap, ON_ANY),
	CASE(reserve_keeps_moving, ON_ADAPTER),
	CASE(bulk_is_all_or_nothing, ON_ANY),
	CASE(bulk_is_not_starved, ON_ADAPTER),
	CASE(user_passes_a_bulk_waiter, ON_ADAPTER),
	CASE(idle_on_another_cpu, ON_ANY),
	CASE(overflow, ON_ANY),
	CASE(shrinker, ON_ANY),
	CASE(destroyed_with_buffers_out, ON_ANY),
	CASE(device_removal, ON_ADAPTER),
	CASE(fast_path_shares_nothing, ON_ADAPTER),
	{}
};
