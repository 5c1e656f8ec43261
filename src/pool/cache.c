// SPDX-License-Identifier: GPL-2.0
/* Stocks: moving idle items between the CPUs' caches and the stock's list. */
#include "pool_core.h"

/* The most that one visit to the stock's lock moves into a CPU's cache. */
#define REFILL_BATCH	32

static void close_cache(struct fragbuf_pool_core *core, int cpu)
{
	struct fragbuf_cache *cache = per_cpu_ptr(core->cache, cpu);
	struct fragbuf_item *item;
	u32 had = core->nr_idle;

	spin_lock(&cache->lock);
	item = xchg(&cache->front, FRAGBUF_CACHE_CLOSED);
	list_splice_init(&cache->idle, &core->idle);
	core->nr_idle += cache->nr_idle;
	cache->nr_idle = 0;
	spin_unlock(&cache->lock);

	if (item) {
		list_add(&item->link, &core->idle);
		core->nr_idle++;
	}
	if (core->nr_idle > had && cpu != raw_smp_processor_id())
		WRITE_ONCE(raw_cpu_ptr(core->cache)->supplier, cache);
	__cpumask_clear_cpu(cpu, core->open);
}

/* Closes caches until the stock's list holds @want. If it cannot, all are closed. */
bool fragbuf_pool_core_gather(struct fragbuf_pool_core *core, u32 want)
{
	int cpu;

	lockdep_assert_held(&core->lock);

	for_each_cpu_wrap(cpu, core->open, raw_smp_processor_id()) {
		if (core->nr_idle >= want)
			break;
		close_cache(core, cpu);
	}
	return core->nr_idle >= want;
}

void fragbuf_pool_core_move(struct fragbuf_pool_core *core, struct list_head *to, u32 count)
{
	lockdep_assert_held(&core->lock);

	core->nr_idle -= count;
	while (count--)
		list_move_tail(core->idle.next, to);
}

/* Opens this CPU's cache with a share of the stock's list, unless every put must take the lock. */
void fragbuf_pool_core_open_cache(struct fragbuf_pool_core *core)
{
	u32 share = min_t(u32, DIV_ROUND_UP(core->nr_idle, 2), REFILL_BATCH);
	int cpu = raw_smp_processor_id();
	struct fragbuf_cache *cache = per_cpu_ptr(core->cache, cpu);

	lockdep_assert_held(&core->lock);

	if (core->dead || fragbuf_pool_core_has_demand(core) || fragbuf_pool_core_over_limit(core))
		return;

	spin_lock(&cache->lock);
	if (!cpumask_test_cpu(cpu, core->open)) {
		__cpumask_set_cpu(cpu, core->open);
		WRITE_ONCE(cache->front, NULL);
	}
	fragbuf_pool_core_move(core, &cache->idle, share);
	cache->nr_idle += share;
	spin_unlock(&cache->lock);
}

/* An estimate, since open caches keep changing. */
u32 fragbuf_pool_core_count_idle(struct fragbuf_pool_core *core)
{
	u32 count = core->nr_idle;
	int cpu;

	lockdep_assert_held(&core->lock);

	for_each_cpu(cpu, core->open) {
		struct fragbuf_cache *cache = per_cpu_ptr(core->cache, cpu);

		/* Without the cache's lock, which would disturb its CPU. */
		count += data_race(cache->nr_idle) + !!READ_ONCE(cache->front);
	}
	return min(count, core->total);
}

static void release(struct kref *refs)
{
	struct fragbuf_pool_core *core = container_of(refs, struct fragbuf_pool_core, refs);

	if (core->object.ops)
		fragbuf_object_del(&core->object);
	free_cpumask_var(core->open);
	free_percpu(core->cache);
	core->ops->release(core);
}

/* The caches last until the end, since a put looks at one whatever the stock's state. */
void fragbuf_pool_core_unref(struct fragbuf_pool_core *core)
{
	kref_put(&core->refs, release);
}
