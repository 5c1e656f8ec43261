// SPDX-License-Identifier: GPL-2.0
/*
 * MR pools: the work of destroying, replacing, adding and trimming MRs.
 *
 * Write-back may be waiting for an MR, so this must get on without free memory.
 * A driver takes no gfp, and its small allocations wait for memory for ever. So
 * exchanging an MR of the pool's count may use the kernel's emergency reserves,
 * and any other MR is made only once memory has been seen to be there.
 */
#include <linux/sched/mm.h>

#include "../base/memory.h"
#include "mr_pool.h"

/* How soon a failure is tried again. For a stuck MR it doubles, up to the second value. */
#define RETRY_DELAY	(HZ / 10)
#define MAX_RETRY_DELAY	(10 * HZ)
/* Memory that must be left after an MR is made: the driver's tables grow in large steps. */
#define MEMORY_MARGIN	SZ_1M

/* Called with the lock. */
static void keep_stuck(struct fragbuf_mr_pool *pool, struct fragbuf_mr *mr, int err)
{
	if (!pool->stuck_err) {
		pool->retry_delay = RETRY_DELAY;
		pool->retry_at = jiffies + RETRY_DELAY;
	}
	pool->stuck_err = err;
	fragbuf_mr_push(&pool->stuck, mr);
}

static void detach(struct fragbuf_mr *mr)
{
	struct fragbuf_mr_pool *pool = mr->pool;

	mr->pool = NULL;
	fragbuf_mr_pool_unref(pool);
}

/* The leave_pool of an MR that was out. */
static bool leave_pool(struct fragbuf_mr *mr, int err)
{
	struct fragbuf_mr_pool *pool = mr->pool;
	bool kept = false;

	spin_lock_irq(&pool->lock);
	pool->total--;
	if (!pool->dead) {
		kept = err;
		if (kept)
			keep_stuck(pool, mr, err);
		pool->replaced++;
		fragbuf_mr_pool_kick(pool);
	}
	spin_unlock_irq(&pool->lock);

	if (!kept)
		detach(mr);
	return kept;
}

/* The leave_pool of an MR that the worker has tried to destroy. */
static bool leave_worker(struct fragbuf_mr *mr, int err)
{
	struct fragbuf_mr_pool *pool = mr->pool;
	bool kept;

	spin_lock_irq(&pool->lock);
	pool->retired--;
	kept = err && !pool->dead;
	if (kept) {
		keep_stuck(pool, mr, err);
	} else if (err) {
		pool->stuck_err = err;
		pool->orphaned = true;
	}
	spin_unlock_irq(&pool->lock);

	if (!kept)
		detach(mr);
	return kept;
}

/* An estimate of the memory that one MR takes: our scatterlist, and the driver's page list. */
size_t fragbuf_mr_pool_mr_bytes(const struct fragbuf_mr_pool *pool)
{
	return sizeof(struct fragbuf_mr) +
	       (size_t)pool->size.entries * (sizeof(struct scatterlist) + sizeof(u64));
}

static int add_mr(struct fragbuf_mr_pool *pool, gfp_t gfp)
{
	struct fragbuf_mr *mr = fragbuf_mr_new(pool->pd, pool->size, pool->size.entries, gfp);

	if (IS_ERR(mr))
		return PTR_ERR(mr);

	mr->pool = pool;
	mr->leave_pool = leave_pool;
	kref_get(&pool->refs);
	spin_lock_irq(&pool->lock);
	pool->total++;
	fragbuf_mr_pool_add_idle(pool, mr);
	if (pool->total > pool->count && !pool->dead)
		queue_delayed_work(fragbuf_pool_wq, &pool->trim, FRAGBUF_TRIM_PERIOD);
	spin_unlock_irq(&pool->lock);
	return 0;
}

/* Adds one MR, if there is memory to spare for it. */
int fragbuf_mr_pool_grow(struct fragbuf_mr_pool *pool, gfp_t gfp)
{
	if (!fragbuf_memory_available(fragbuf_mr_pool_mr_bytes(pool) + MEMORY_MARGIN, gfp))
		return -ENOMEM;
	return add_mr(pool, gfp);
}

static int make_up(struct fragbuf_mr_pool *pool, bool for_count)
{
	gfp_t gfp = GFP_NOIO | __GFP_NORETRY | __GFP_NOWARN;
	int err = fragbuf_mr_pool_grow(pool, gfp);

	if (err && for_count) {
		unsigned int scope = memalloc_noreclaim_save();

		err = add_mr(pool, gfp);
		memalloc_noreclaim_restore(scope);
	}
	trace_fragbuf_pool_grow(pool->common.name, !err, err);
	return err;
}

static void destroy(struct fragbuf_mr *mr)
{
	unsigned int scope = memalloc_noreclaim_save();

	mr->leave_pool = leave_worker;
	fragbuf_deregister(mr);
	memalloc_noreclaim_restore(scope);
}

/* Destroys the stale MRs and reaches the target. Drops the lock meanwhile. */
static int renew(struct fragbuf_mr_pool *pool)
	__must_hold(&pool->lock)
{
	int err = 0;

	while (pool->stale.first || (!err && pool->total < pool->target)) {
		bool for_count = pool->total < pool->count;
		struct fragbuf_mr *mr = pool->stale.first ? fragbuf_mr_pop(&pool->stale, 1) : NULL;

		spin_unlock_irq(&pool->lock);
		if (mr)
			destroy(mr);
		else
			err = make_up(pool, for_count);
		cond_resched();
		spin_lock_irq(&pool->lock);
	}
	return err;
}

/* Makes the stuck MRs stale again, if it is time. A dead pool makes one last attempt. */
static bool retry_stuck(struct fragbuf_mr_pool *pool)
{
	if (!pool->stuck.first || (!pool->dead && time_before(jiffies, pool->retry_at)))
		return false;

	while (pool->stuck.first) {
		fragbuf_mr_push(&pool->stale, fragbuf_mr_pop(&pool->stuck, 1));
		pool->retired++;
	}
	pool->retry_delay = min_t(unsigned long, 2 * pool->retry_delay, MAX_RETRY_DELAY);
	pool->retry_at = jiffies + pool->retry_delay;
	return true;
}

void fragbuf_mr_pool_work(struct work_struct *work)
{
	struct fragbuf_mr_pool *pool = container_of(work, struct fragbuf_mr_pool, work);
	int err;

	/* Stuck MRs come last, since a driver can take seconds to refuse each. */
	spin_lock_irq(&pool->lock);
	err = renew(pool);
	if (retry_stuck(pool))
		err = renew(pool);
	/* Growth that fails is given up if nobody waits for it; the next miss asks again. */
	if (err && !pool->dead && pool->total >= pool->count && list_empty(&pool->waiters)) {
		pool->target = min(pool->target, pool->total);
		err = 0;
	}
	if (!pool->stuck.first && !pool->orphaned)
		pool->stuck_err = 0;

	if (!pool->dead && (err || pool->stuck_err))
		mod_delayed_work(fragbuf_pool_wq, &pool->retry,
				 err ? RETRY_DELAY : pool->retry_delay);
	spin_unlock_irq(&pool->lock);
	fragbuf_mr_pool_unref(pool);
}

void fragbuf_mr_pool_retry(struct work_struct *work)
{
	struct fragbuf_mr_pool *pool = container_of(work, struct fragbuf_mr_pool, retry.work);

	spin_lock_irq(&pool->lock);
	fragbuf_mr_pool_kick(pool);
	spin_unlock_irq(&pool->lock);
}

/* Retires the MRs beyond the count that nobody has needed for a whole period. */
void fragbuf_mr_pool_trim(struct work_struct *work)
{
	struct fragbuf_mr_pool *pool = container_of(work, struct fragbuf_mr_pool, trim.work);

	spin_lock_irq(&pool->lock);
	if (!pool->dead && list_empty(&pool->waiters)) {
		u32 spare = min(pool->low_water, max(pool->total, pool->count) - pool->count);

		if (pool->low_water)
			pool->target = max(pool->total - spare, pool->count);
		if (spare) {
			fragbuf_mr_pool_retire_idle(pool, spare);
			trace_fragbuf_pool_shrink(pool->common.name, spare, 0);
		}
	}
	pool->low_water = pool->nr_idle;
	if (!pool->dead && pool->target > pool->count)
		queue_delayed_work(fragbuf_pool_wq, &pool->trim, FRAGBUF_TRIM_PERIOD);
	spin_unlock_irq(&pool->lock);
}
