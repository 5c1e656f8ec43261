// SPDX-License-Identifier: GPL-2.0
/* Stocks: moving idle items between the CPUs' caches and the stock's list. */
#include "stock.h"

/* The most that one visit to the stock's lock moves into a CPU's cache. */
#define REFILL_BATCH	32

static void close_cache(struct fragbuf_stock *stock, int cpu)
{
	struct fragbuf_cache *cache = per_cpu_ptr(stock->cache, cpu);
	struct fragbuf_item *item;
	u32 had = stock->nr_idle;

	spin_lock(&cache->lock);
	item = xchg(&cache->front, FRAGBUF_CACHE_CLOSED);
	list_splice_init(&cache->idle, &stock->idle);
	stock->nr_idle += cache->nr_idle;
	cache->nr_idle = 0;
	spin_unlock(&cache->lock);

	if (item) {
		list_add(&item->link, &stock->idle);
		stock->nr_idle++;
	}
	if (stock->nr_idle > had && cpu != raw_smp_processor_id())
		WRITE_ONCE(raw_cpu_ptr(stock->cache)->supplier, cache);
	__cpumask_clear_cpu(cpu, stock->open);
}

/* Closes caches until the stock's list holds @want. If it cannot, all are closed. */
bool fragbuf_stock_gather(struct fragbuf_stock *stock, u32 want)
{
	int cpu;

	lockdep_assert_held(&stock->lock);

	for_each_cpu_wrap(cpu, stock->open, raw_smp_processor_id()) {
		if (stock->nr_idle >= want)
			break;
		close_cache(stock, cpu);
	}
	return stock->nr_idle >= want;
}

void fragbuf_stock_move(struct fragbuf_stock *stock, struct list_head *to, u32 count)
{
	lockdep_assert_held(&stock->lock);

	stock->nr_idle -= count;
	while (count--)
		list_move_tail(stock->idle.next, to);
}

/* Opens this CPU's cache with a share of the stock's list, unless every put must take the lock. */
void fragbuf_stock_open_cache(struct fragbuf_stock *stock)
{
	u32 share = min_t(u32, DIV_ROUND_UP(stock->nr_idle, 2), REFILL_BATCH);
	int cpu = raw_smp_processor_id();
	struct fragbuf_cache *cache = per_cpu_ptr(stock->cache, cpu);

	lockdep_assert_held(&stock->lock);

	if (stock->dead || fragbuf_stock_has_demand(stock) || fragbuf_stock_over_limit(stock))
		return;

	spin_lock(&cache->lock);
	if (!cpumask_test_cpu(cpu, stock->open)) {
		__cpumask_set_cpu(cpu, stock->open);
		WRITE_ONCE(cache->front, NULL);
	}
	fragbuf_stock_move(stock, &cache->idle, share);
	cache->nr_idle += share;
	spin_unlock(&cache->lock);
}

/* An estimate, since open caches keep changing. */
u32 fragbuf_stock_count_idle(struct fragbuf_stock *stock)
{
	u32 count = stock->nr_idle;
	int cpu;

	lockdep_assert_held(&stock->lock);

	for_each_cpu(cpu, stock->open) {
		struct fragbuf_cache *cache = per_cpu_ptr(stock->cache, cpu);

		/* Without the cache's lock, which would disturb its CPU. */
		count += data_race(cache->nr_idle) + !!READ_ONCE(cache->front);
	}
	return min(count, stock->total);
}

static void release(struct kref *refs)
{
	struct fragbuf_stock *stock = container_of(refs, struct fragbuf_stock, refs);

	if (stock->object.ops)
		fragbuf_object_del(&stock->object);
	free_cpumask_var(stock->open);
	free_percpu(stock->cache);
	stock->ops->release(stock);
}

/* The caches last until the end, since a put looks at one whatever the stock's state. */
void fragbuf_stock_unref(struct fragbuf_stock *stock)
{
	kref_put(&stock->refs, release);
}
