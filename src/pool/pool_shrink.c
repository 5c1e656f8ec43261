// SPDX-License-Identifier: GPL-2.0
/* Buffer pools: giving idle buffers back, under memory pressure and over time. */
#include "../compat/shrinker.h"
#include "pool.h"

/* The least that reclaim scans at a time, in pages; the kernel's own default. */
#define SHRINK_PAGES	128L

/* Destroys up to @count idle buffers, as long as @keep buffers remain. */
static u32 reap(struct fragbuf_pool *pool, u32 count, u32 keep)
{
	struct fragbuf *buf, *next;
	LIST_HEAD(victims);

	lockdep_assert_held(&pool->reaping);

	spin_lock_irq(&pool->lock);
	count = min(count, max(pool->total, keep) - keep);
	if (!fragbuf_pool_gather(pool, count))
		count = pool->nr_idle;
	fragbuf_pool_move(pool, &victims, count);
	pool->total -= count;
	pool->unreturned = min(pool->unreturned, pool->total);
	spin_unlock_irq(&pool->lock);

	list_for_each_entry_safe(buf, next, &victims, idle) {
		fragbuf_pool_end_buffer(buf, FRAGBUF_MAY_SLEEP);
		cond_resched();
	}
	trace_fragbuf_pool_shrink(pool->common.name, count, 0);
	return count;
}

/* Also waits for the shrinker, which must not unmap after the device has gone. */
void fragbuf_pool_reap_all(struct fragbuf_pool *pool)
{
	mutex_lock(&pool->reaping);
	reap(pool, U32_MAX, 0);
	mutex_unlock(&pool->reaping);
}

/*
 * Destroys the buffers that have lain on the pool's list for a whole period. Then
 * it empties the CPUs' caches onto that list; those that are in use fill up again.
 * So the fast paths have nothing to record.
 */
void fragbuf_pool_trim(struct work_struct *work)
{
	struct fragbuf_pool *pool = container_of(work, struct fragbuf_pool, trim.work);
	u32 unused;

	mutex_lock(&pool->reaping);
	spin_lock_irq(&pool->lock);
	unused = list_empty(&pool->waiters) ? pool->low_water : 0;
	spin_unlock_irq(&pool->lock);
	if (unused)
		reap(pool, unused, pool->min);
	mutex_unlock(&pool->reaping);

	spin_lock_irq(&pool->lock);
	fragbuf_pool_gather(pool, U32_MAX);
	pool->low_water = pool->nr_idle;
	if (pool->total > pool->min && !pool->dead)
		queue_delayed_work(fragbuf_pool_wq, &pool->trim, FRAGBUF_TRIM_PERIOD);
	spin_unlock_irq(&pool->lock);
}

/*
 * The shrinker counts pages, not buffers. Reclaim leaves a cache alone until its
 * share of the work reaches a batch of objects, which a few large ones never do.
 */
static long buffer_pages(const struct fragbuf_pool *pool)
{
	return PFN_UP(pool->layout.head + pool->size);
}

static unsigned long count_spare(struct shrinker *shrinker, struct shrink_control *sc)
{
	struct fragbuf_pool *pool = fragbuf_shrinker_data(shrinker);
	u32 spare;

	spin_lock_irq(&pool->lock);
	spare = min(fragbuf_pool_count_idle(pool), max(pool->total, pool->min) - pool->min);
	spin_unlock_irq(&pool->lock);
	return spare * buffer_pages(pool) ?: SHRINK_EMPTY;
}

static unsigned long scan_spare(struct shrinker *shrinker, struct shrink_control *sc)
{
	struct fragbuf_pool *pool = fragbuf_shrinker_data(shrinker);
	unsigned long count = DIV_ROUND_UP(sc->nr_to_scan, buffer_pages(pool));
	u32 freed;

	if (!mutex_trylock(&pool->reaping))
		return SHRINK_STOP;
	freed = reap(pool, min_t(unsigned long, count, U32_MAX), pool->min);
	mutex_unlock(&pool->reaping);
	return freed * buffer_pages(pool) ?: SHRINK_STOP;
}

struct shrinker *fragbuf_pool_shrinker(struct fragbuf_pool *pool)
{
	return fragbuf_shrinker_create(count_spare, scan_spare,
				       max(buffer_pages(pool), SHRINK_PAGES), pool);
}
