// SPDX-License-Identifier: GPL-2.0
/* Buffer pools: where idle buffers lie, and how they come back. */
#include <linux/sched.h>

#include "../buffer/dma.h"
#include "pool.h"

/* The most that one visit to the pool's lock moves into a CPU's cache. */
#define REFILL_BATCH	32

static void close_cache(struct fragbuf_pool *pool, int cpu)
{
	struct fragbuf_cache *cache = per_cpu_ptr(pool->cache, cpu);
	struct fragbuf *buf;

	spin_lock(&cache->lock);
	buf = xchg(&cache->slot, FRAGBUF_CACHE_CLOSED);
	list_splice_init(&cache->idle, &pool->idle);
	pool->nr_idle += cache->nr_idle;
	cache->nr_idle = 0;
	spin_unlock(&cache->lock);

	if (buf) {
		list_add(&buf->idle, &pool->idle);
		pool->nr_idle++;
	}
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
	while (count--)
		list_move_tail(pool->idle.next, to);
}

/* Opens this CPU's cache, with a share of the pool's list, unless frees must be seen. */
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
		WRITE_ONCE(cache->slot, NULL);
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
		count += data_race(cache->nr_idle) + !!READ_ONCE(cache->slot);
	}
	return min(count, pool->total);
}

/*
 * Hands idle buffers to the waiters in turn, to each all that it wants or none.
 * Small requests overtake a large one until that is overdue. They then leave it
 * what comes back, until they are overdue themselves: they may be holding the
 * very buffers that it waits for.
 */
void fragbuf_pool_serve(struct fragbuf_pool *pool)
{
	struct fragbuf_waiter *waiter, *next;
	bool reserved = false;

	list_for_each_entry_safe(waiter, next, &pool->waiters, link) {
		if (reserved && !waiter->overdue)
			continue;
		if (waiter->want <= pool->nr_idle) {
			fragbuf_pool_move(pool, &waiter->got, waiter->want);
			waiter->want = 0;
			list_del_init(&waiter->link);
			wake_up_process(waiter->task);
		} else if (!waiter->no_memory &&
			   waiter->want - pool->nr_idle <= fragbuf_pool_room(pool)) {
			wake_up_process(waiter->task);
		} else {
			if (!pool->nr_idle)
				break;
			reserved |= waiter->overdue;
		}
	}
}

static noinline struct fragbuf *release_slow(struct fragbuf *buf, bool may_sleep)
{
	struct fragbuf_pool *pool = buf->home;
	struct fragbuf_cache *cache = raw_cpu_ptr(pool->cache);
	unsigned long flags;
	bool kept;

	spin_lock_irqsave(&cache->lock, flags);
	kept = READ_ONCE(cache->slot) != FRAGBUF_CACHE_CLOSED;
	if (kept) {
		list_add(&buf->idle, &cache->idle);
		cache->nr_idle++;
	}
	spin_unlock_irqrestore(&cache->lock, flags);
	if (kept)
		return NULL;

	spin_lock_irqsave(&pool->lock, flags);
	kept = !pool->dead;
	if (kept) {
		list_add(&buf->idle, &pool->idle);
		pool->nr_idle++;
		fragbuf_pool_serve(pool);
		fragbuf_pool_open_cache(pool);
	} else {
		pool->total--;
	}
	spin_unlock_irqrestore(&pool->lock, flags);
	return kept ? NULL : fragbuf_pool_end_buffer(buf, may_sleep);
}

/* Once the buffer is idle, someone else may free it and the pool with it. */
struct fragbuf *fragbuf_pool_release(struct fragbuf *buf, bool may_sleep)
{
	struct fragbuf_pool *pool = buf->home;
	struct fragbuf_cache *cache = raw_cpu_ptr(pool->cache);

	fragbuf_recycle(buf);
	buf->clean = 0;
	if (likely(!READ_ONCE(cache->slot) && !cmpxchg(&cache->slot, NULL, buf)))
		return NULL;
	return release_slow(buf, may_sleep);
}
