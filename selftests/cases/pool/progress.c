// SPDX-License-Identifier: GPL-2.0
/* Nothing waits for what it does not need, and every wait ends when it should. */
#include <linux/delay.h>
#include <linux/sched/signal.h>

#include "callbacks.h"
#include "compat/shrinker.h"
#include "files.h"
#include "periods.h"
#include "request.h"

/* As NFS's shrinker does, when it returns a delegation to a server that has gone. */
static struct {
	struct task_struct *reclaimer;
	bool scanning;
	bool released;
} slow_cache;

static unsigned long count_slow_cache(struct shrinker *shrinker, struct shrink_control *sc)
{
	return current == slow_cache.reclaimer && !slow_cache.scanning ? 1000 : 0;
}

static unsigned long scan_slow_cache(struct shrinker *shrinker, struct shrink_control *sc)
{
	WRITE_ONCE(slow_cache.scanning, true);
	while (!READ_ONCE(slow_cache.released))
		schedule_timeout_idle(1);
	return SHRINK_STOP;
}

static int drop_caches_job(struct job *job)
{
	slow_cache.reclaimer = current;
	return write_text("/proc/sys/vm/drop_caches", "2");
}

static int reconnect_job(struct job *job)
{
	const struct fragbuf_mr_pool_attr mr_attr = { .count = 1, .max_len = 64 };
	const struct fragbuf_pool_attr attr = { .buf.size = 64, .min = 1 };
	struct fragbuf_mr_pool *mrs = fragbuf_mr_pool_create(env.pd, &mr_attr);
	struct fragbuf_pool *own = fragbuf_pool_create(env.dev, &attr);
	struct fragbuf_pool *shared = fragbuf_pool_share(env.dev, &attr);

	fragbuf_pool_destroy(shared);
	fragbuf_pool_destroy(own);
	fragbuf_mr_pool_destroy(mrs);
	return PTR_ERR_OR_ZERO(mrs) ?: PTR_ERR_OR_ZERO(own) ?: PTR_ERR_OR_ZERO(shared);
}

static void release(void *unused)
{
	WRITE_ONCE(slow_cache.released, true);
}

/* Up to Linux 6.6, no shrinker can come or go while any is scanning. */
static void pools_come_and_go_during_reclaim(void)
{
	struct job *reconnect;

	memset(&slow_cache, 0, sizeof(slow_cache));
	keep(MUST(fragbuf_shrinker_create(count_slow_cache, scan_slow_cache)), free_shrinker);
	start_job(drop_caches_job, NULL, -1);
	EVENTUALLY(READ_ONCE(slow_cache.scanning));
	reconnect = start_job(reconnect_job, NULL, -1);
	/* Kept last, so that a failed check ends the scan before it waits for any job. */
	keep(&slow_cache, release);
	CHECK_OK(join_job(reconnect));
}

#define BULK	64

/* Memory that always comes, but slowly, as under reclaim. */
struct slow_backing {
	struct fragbuf_backing backing;
	int allocations;
	int kill_at;
};

static void *slow_alloc(struct fragbuf_backing *backing, size_t size, gfp_t gfp, int node)
{
	struct slow_backing *slow = container_of(backing, struct slow_backing, backing);

	msleep(20);
	if (++slow->allocations == slow->kill_at)
		send_sig(SIGKILL, current, 1);
	return fragbuf_backing_alloc(backing->lower, size, gfp, node);
}

static struct fragbuf_pool *slow_pool(struct slow_backing **slow, u32 flags)
{
	static const struct fragbuf_backing_ops ops = {
		.alloc = slow_alloc, .free = free_to_lower,
	};

	*slow = (struct slow_backing *)scratch(sizeof(**slow));
	(*slow)->backing = (struct fragbuf_backing){ &ops, &fragbuf_backing_kmalloc };
	return NEW_POOL(.buf = { .size = 64, .backing = &(*slow)->backing }, .max = !!flags,
			.flags = flags);
}

static void slow_bulk_get_keeps_its_deadline(void)
{
	struct fragbuf **bufs = (struct fragbuf **)scratch(BULK * sizeof(*bufs));
	struct slow_backing *slow;
	u32 flags;
	int err, i;

	for (flags = 0; flags <= FRAGBUF_POOL_OVERFLOW; flags++) {
		err = fragbuf_pool_get_bulk_timeout(slow_pool(&slow, flags), env.pd, bufs, BULK,
						    GFP_KERNEL, msecs_to_jiffies(50));
		for (i = 0; !err && i < BULK; i++)
			fragbuf_free(bufs[i]);
		CHECK_EQ(err, -ETIMEDOUT);
		CHECK(slow->allocations <= 4);
	}
}

static void slow_bulk_get_is_killed(void)
{
	struct slow_backing *slow;
	u32 flags;

	for (flags = 0; flags <= FRAGBUF_POOL_OVERFLOW; flags++) {
		struct fragbuf_pool *pool = slow_pool(&slow, flags);

		slow->kill_at = 3;
		CHECK_EQ(join_job(start_getter(pool, env.pd, BULK, GFP_KERNEL, -1)), -EINTR);
		CHECK_EQ(slow->allocations, 3);
	}
}

static void waiter_that_cannot_be_served_is_passed(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 2, PAGE_SIZE, 0);
	struct test_io *three = mapped_islands(mrs, 3), *two = mapped_islands(mrs, 2);
	struct job *waiter;

	CHECK_OK(fragbuf_mr_pool_set_max(mrs, 4));
	env.adapter->out_of_mrs = true;
	waiter = start_job(register_job, three, -1);
	check_job_waits(waiter);

	CHECK_EQ(join_job(start_job(register_job, two, -1)), 2 * ISLAND_LEN);
	CHECK_OK(fragbuf_io_finish(two->io, NULL));
	two = mapped_islands(mrs, 2);
	CHECK_EQ(try_register(two, IB_ACCESS_REMOTE_READ, GFP_NOWAIT), 2 * ISLAND_LEN);
	CHECK_OK(fragbuf_io_finish(two->io, NULL));

	WRITE_ONCE(env.adapter->out_of_mrs, false);
	CHECK_EQ(join_job(waiter), 3 * ISLAND_LEN);
}

static void flush_waits_for_no_later_discard(void)
{
	struct fragbuf_mr **mrs = (struct fragbuf_mr **)scratch(BULK * sizeof(*mrs));
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, BULK, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct job *flush;
	void *stall;
	int i;

	for (i = 0; i < BULK; i++)
		mrs[i] = pool_mr(pool, buf, 0);
	env.adapter->stall_dereg = true;
	discard_mr(mrs[0]);
	EVENTUALLY(atomic_read(&env.adapter->deregs_begun));
	flush = start_job(flush_job, pool, -1);
	stall = stall_deregs(env.adapter);
	check_job_waits(flush);
	for (i = 1; i < BULK; i++)
		discard_mr(mrs[i]);

	env.adapter->dereg_ms = 30;
	drop(stall);
	CHECK_OK(join_job(flush));
	CHECK(atomic_read(&env.adapter->deregs_begun) < BULK);
	env.adapter->dereg_ms = 0;
}

/* Each CPU's cache takes buffers from the pool's list, but uses only one of them. */
static void occasional_use_keeps_few_buffers(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { .size = 64, .backing = &memory->backing });
	int period, cpu;

	CHECK_OK(join_job(start_getter(pool, env.pd, BULK, GFP_KERNEL, -1)));
	for (period = 0; period < 3; period++) {
		for_each_online_cpu(cpu)
			CHECK_OK(join_job(start_getter(pool, env.pd, 1, GFP_NOWAIT, cpu)));
		end_pool_period(pool);
	}
	if (atomic_read(&memory->live) > num_online_cpus())
		FAIL("%d buffers are left", atomic_read(&memory->live));
	CHECK(atomic_read(&memory->live));
}

const struct test_case pool_progress_cases[] = {
	CASE(pools_come_and_go_during_reclaim, ON_ADAPTER),
	CASE(slow_bulk_get_keeps_its_deadline, ON_ADAPTER),
	CASE(slow_bulk_get_is_killed, ON_ADAPTER),
	CASE(waiter_that_cannot_be_served_is_passed, ON_ADAPTER),
	CASE(flush_waits_for_no_later_discard, ON_ADAPTER),
	CASE(occasional_use_keeps_few_buffers, ON_ADAPTER),
	{}
};
