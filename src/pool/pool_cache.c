// SPDX-License-Identifier: GPL-2.0
/* Buffer pools: moving idle buffers between the CPUs' caches and the pool's list. */
#include "pool.h"

/* The most that one visit to the pool's lock moves into a CPU's cache. */
#define REFILL_BATCH	32

static void close_cache(struct fragbuf_pool *pool, int cpu)
{
	struct fragbuf_cache *cache = per_cpu_ptr(pool->cache, cpu);
	u32 had = pool->nr_idle;
	struct fragbuf *buf;

	spin_lock(&cache->lock);
	buf = xchg(&cache->front, FRAGBUF_CACHE_CLOSED);
	list_splice_init(&cache->idle, &pool->idle);
	pool->nr_idle += cache->nr_idle;
	cache->nr_idle = 0;
	spin_unlock(&cache->lock);

	if (buf) {
		list_add(&buf->idle, &pool->idle);
		pool->nr_idle++;
	}
	if (pool->nr_idle > had && cpu != raw_smp_processor_id())
		WRITE_ONCE(raw_cpu_ptr(pool->cache)->supplier, cache);
	__cpumask_clear_cpu(cpu, pool->open);
}

/* Closes caches until the pool's list holds @want. If it cannot, all are closed. */
bool fragbuf_pool_gather(struct fragbuf_pool *pool, u32 want)
{
	int cpu;

	for_each_cpu_wrap(cpu, pool->open, raw_smp_processor_id()) {
		if (pool->nr_idle >= want)
			break;
		close_cache(pool, cpu);
	}
	return pool->nr_idle >= want;
}

void fragbuf_pool_move(struct fragbuf_pool *pool, struct list_head *to, u32 count)
{
	pool->nr_idle -= count;
	pool->low_water = min(pool->low_water, pool->nr_idle);
	while (count--)
		list_move_tail(pool->idle.next, to);
}

/* Opens this CPU's cache with a share of the pool's list, unless every free must take the lock. */
void fragbuf_pool_open_cache(struct fragbuf_pool *pool)
{
	u32 share = min_t(u32, DIV_ROUND_UP(pool->nr_idle, 2), REFILL_BATCH);
	int cpu = raw_smp_processor_id();
	struct fragbuf_cache *cache = per_cpu_ptr(pool->cache, cpu);

	if (pool->dead || !list_empty(&pool->waiters))
		return;

	spin_lock(&cache->lock);
	if (!cpumask_test_cpu(cpu, pool->open)) {
		__cpumask_set_cpu(cpu, pool->open);
		WRITE_ONCE(cache->front, NULL);
	}
	fragbuf_pool_move(pool, &cache->idle, share);
	cache->nr_idle += share;
	spin_unlock(&cache->lock);
}

/* An estimate, since open caches keep changing. */
u32 fragbuf_pool_count_idle(struct fragbuf_pool *pool)
{
	u32 count = pool->nr_idle;
	int cpu;

	for_each_cpu(cpu, pool->open) {
		struct fragbuf_cache *cache = per_cpu_ptr(pool->cache, cpu);

		/* Without the cache's lock, which would disturb its CPU. */
		count += data_race(cache->nr_idle) + !!READ_ONCE(cache->front);
	}
	return min(count, pool->total);
}
