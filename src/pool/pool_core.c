// SPDX-License-Identifier: GPL-2.0
/* A pool's life and size: starting and ending it, adding items, and freeing the spare ones. */
#include <linux/ctype.h>

#include "../core/trace.h"
#include "pool_core.h"

/* Counts an item that has just been made, and that was counted as pending meanwhile. */
void fragbuf_pool_core_count_new(struct fragbuf_pool_core *core, struct fragbuf_item *item)
{
	lockdep_assert_held(&core->lock);

	item->state = FRAGBUF_ITEM_USED;
	core->pending--;
	core->total++;
	if (core->total > core->min && !core->dead)
		queue_delayed_work(fragbuf_pool_wq, &core->trim, FRAGBUF_TRIM_PERIOD);
}

/* Makes a new item idle, for a creator or a worker that has made it. May sleep. */
void fragbuf_pool_core_add(struct fragbuf_pool_core *core, struct fragbuf_item *item)
{
	LIST_HEAD(to_free);

	spin_lock_irq(&core->lock);
	fragbuf_pool_core_count_new(core, item);
	list_add_tail(&item->link, &core->idle);
	core->nr_idle++;
	fragbuf_pool_core_rebalance(core, &to_free);
	spin_unlock_irq(&core->lock);
	fragbuf_pool_core_free_list(core, &to_free, FRAGBUF_MAY_SLEEP);
}

/*
 * Moves up to @count items from the pool's list to @to_free, the coldest first, and returns
 * how many. The caller passes them to fragbuf_pool_core_free_list() without the lock.
 */
u32 fragbuf_pool_core_detach_idle(struct fragbuf_pool_core *core, u32 count, bool only_unused,
				  struct list_head *to_free)
{
	struct fragbuf_item *item, *next;
	u32 taken = 0;

	lockdep_assert_held(&core->lock);

	list_for_each_entry_safe_reverse(item, next, &core->idle, link) {
		if (taken == count)
			break;
		if (item->keep && !core->refuses_puts)
			continue;
		if (only_unused && item->state != FRAGBUF_ITEM_UNUSED)
			continue;
		list_move(&item->link, to_free);
		taken++;
	}
	core->nr_idle -= taken;
	core->total -= taken;
	return taken;
}

/*
 * Returns how many idle items are too many. max_idle does not apply while a get waits or is to be
 * retried, since a bulk get may need more items than that at once.
 */
static u32 excess(const struct fragbuf_pool_core *core)
{
	u32 over_cap = core->total - min(core->total, core->max);

	if (core->dead)
		return core->nr_idle;
	if (fragbuf_pool_core_has_demand(core))
		return over_cap;
	return max(over_cap, core->nr_idle - min(core->nr_idle, core->max_idle));
}

/* Follows any change to a pool: detaches the items that are too many, and serves the waiters. */
void fragbuf_pool_core_rebalance(struct fragbuf_pool_core *core, struct list_head *to_free)
{
	if (unlikely(core->dead || fragbuf_pool_core_over_limit(core))) {
		fragbuf_pool_core_gather(core, U32_MAX);
		fragbuf_pool_core_detach_idle(core, excess(core), false, to_free);
	}
	fragbuf_pool_core_serve(core);
}

static void free_and_trace(struct fragbuf_pool_core *core, struct list_head *to_free, u32 count)
{
	lockdep_assert_held(&core->shrink_mutex);

	fragbuf_pool_core_free_list(core, to_free, FRAGBUF_MAY_SLEEP);
	if (count)
		trace_fragbuf_pool_shrink(core->name, count, 0);
}

/* Destroys the items above the reserve that nobody has given back since the last run. */
static void trim(struct work_struct *work)
{
	struct fragbuf_pool_core *core = container_of(work, struct fragbuf_pool_core, trim.work);
	struct fragbuf_item *item;
	LIST_HEAD(to_free);
	u32 count = 0;

	mutex_lock(&core->shrink_mutex);
	spin_lock_irq(&core->lock);
	fragbuf_pool_core_gather(core, U32_MAX);
	if (!fragbuf_pool_core_has_demand(core))
		count = fragbuf_pool_core_above_reserve(core);
	count = fragbuf_pool_core_detach_idle(core, count, true, &to_free);
	list_for_each_entry(item, &core->idle, link)
		item->state = FRAGBUF_ITEM_UNUSED;
	if (fragbuf_pool_core_above_reserve(core) && !core->dead)
		queue_delayed_work(fragbuf_pool_wq, &core->trim, FRAGBUF_TRIM_PERIOD);
	spin_unlock_irq(&core->lock);
	free_and_trace(core, &to_free, count);
	mutex_unlock(&core->shrink_mutex);
}

/* Destroys up to @count idle items above the reserve for reclaim, and returns how many. */
u32 fragbuf_pool_core_shrink(struct fragbuf_pool_core *core, u32 count)
{
	LIST_HEAD(to_free);

	if (!fragbuf_pool_core_above_reserve(core) || !mutex_trylock(&core->shrink_mutex))
		return 0;

	spin_lock_irq(&core->lock);
	count = min(count, fragbuf_pool_core_above_reserve(core));
	fragbuf_pool_core_gather(core, count);
	count = fragbuf_pool_core_detach_idle(core, count, false, &to_free);
	spin_unlock_irq(&core->lock);
	free_and_trace(core, &to_free, count);
	mutex_unlock(&core->shrink_mutex);
	return count;
}

void fragbuf_format_name(char name[FRAGBUF_NAME_LEN], const char *given)
{
	strscpy(name, given && *given ? given : "unnamed", FRAGBUF_NAME_LEN);
	for (; *name; name++)
		if (!isgraph(*name))
			*name = '_';
}

static const struct cpumask *cache_owners(const struct fragbuf_pool_core *core)
{
	return core->only_cache ? cpumask_of(0) : cpu_possible_mask;
}

static int alloc_caches(struct fragbuf_pool_core *core, u32 qp_depth)
{
	size_t bytes = struct_size(core->only_cache, slots, FRAGBUF_CACHE_SLOTS);
	int cpu, i;

	if (qp_depth) {
		u64 wanted = (u64)qp_depth * sizeof(void *);

		bytes = roundup_pow_of_two(clamp_t(u64, wanted, bytes, FRAGBUF_MAX_CACHE_BYTES));
		core->only_cache = kzalloc(bytes, GFP_KERNEL);
	} else {
		core->cache = __alloc_percpu(bytes, SMP_CACHE_BYTES);
	}
	if (!core->only_cache && !core->cache)
		return -ENOMEM;

	for_each_cpu(cpu, cache_owners(core)) {
		struct fragbuf_cache *cache = fragbuf_cache_of(core, cpu);

		cache->nr_slots = (bytes - sizeof(*cache)) / sizeof(*cache->slots);
		for (i = 0; i < cache->nr_slots; i++)
			cache->slots[i] = FRAGBUF_SLOT_CLOSED;
	}
	return 0;
}

/*
 * @core starts zeroed. Undo this with fragbuf_pool_core_unref(), also if it fails. @qp_depth is 0,
 * or how many items the one connection that owns the pool may use at once.
 */
int fragbuf_pool_core_init(struct fragbuf_pool_core *core, const struct fragbuf_pool_core_ops *ops,
			   const char *name, u32 min, u32 max, u32 qp_depth)
{
	core->ops = ops;
	core->min = min;
	core->max = max;
	core->max_idle = U32_MAX;
	fragbuf_format_name(core->name, name);
	kref_init(&core->refs);
	spin_lock_init(&core->lock);
	mutex_init(&core->shrink_mutex);
	INIT_DELAYED_WORK(&core->trim, trim);
	INIT_LIST_HEAD(&core->idle);
	INIT_LIST_HEAD(&core->waiters);
	INIT_LIST_HEAD(&core->listeners);

	if (!zalloc_cpumask_var(&core->open, GFP_KERNEL))
		return -ENOMEM;
	return alloc_caches(core, qp_depth);
}

/*
 * Makes every get fail from now on, and frees what is idle. A device's removal and the
 * pool's owner may both call this, also at once. It waits for the trim and the shrinker,
 * which must not unmap anything after the device has gone.
 */
void fragbuf_pool_core_shut_down(struct fragbuf_pool_core *core)
{
	LIST_HEAD(to_free);

	mutex_lock(&core->shrink_mutex);
	spin_lock_irq(&core->lock);
	WRITE_ONCE(core->dead, true);
	fragbuf_pool_core_wake_all(core);
	fragbuf_pool_core_rebalance(core, &to_free);
	spin_unlock_irq(&core->lock);
	fragbuf_pool_core_free_list(core, &to_free, FRAGBUF_MAY_SLEEP);
	mutex_unlock(&core->shrink_mutex);
	cancel_delayed_work_sync(&core->trim);
}

static void release(struct kref *refs)
{
	struct fragbuf_pool_core *core = container_of(refs, struct fragbuf_pool_core, refs);

	if (core->object.ops)
		fragbuf_object_del(&core->object);
	free_cpumask_var(core->open);
	free_percpu(core->cache);
	kfree(core->only_cache);
	core->ops->release(core);
}

/* The caches last until the last reference, since a put looks at one even in a dead pool. */
void fragbuf_pool_core_unref(struct fragbuf_pool_core *core)
{
	kref_put(&core->refs, release);
}

/* The result is an estimate, since open caches keep changing. */
u32 fragbuf_pool_core_count_idle(struct fragbuf_pool_core *core)
{
	u32 count = core->nr_idle;
	int cpu, i;

	lockdep_assert_held(&core->lock);

	for_each_cpu(cpu, core->open) {
		const struct fragbuf_cache *cache = fragbuf_cache_of(core, cpu);

		for (i = 0; i < cache->nr_slots; i++)
			count += !!READ_ONCE(cache->slots[i]);
	}
	return min(count, core->total);
}

u32 fragbuf_pool_core_count_out(struct fragbuf_pool_core *core)
{
	unsigned long flags;
	u32 out;

	spin_lock_irqsave(&core->lock, flags);
	out = core->total - fragbuf_pool_core_count_idle(core);
	spin_unlock_irqrestore(&core->lock, flags);
	return out;
}

void fragbuf_pool_core_show_name(struct fragbuf_pool_core *core, struct seq_file *seq)
{
	const struct fragbuf_dev *dev = core->object.dev;

	seq_printf(seq, "name=%s device=%s", core->name, dev->removed ? "-" : dev->name);
}

/* Add new fields behind these, so that scripts which read the start of a line keep working. */
void fragbuf_pool_core_show_gets(struct fragbuf_pool_core *core, struct seq_file *seq)
{
	unsigned long hits = 0;
	int cpu;

	for_each_cpu(cpu, cache_owners(core))
		hits += READ_ONCE(fragbuf_cache_of(core, cpu)->hits);
	seq_printf(seq, " hits=%lu misses=%ld waits=%ld failures=%ld", hits,
		   atomic_long_read(&core->misses), atomic_long_read(&core->waits),
		   atomic_long_read(&core->failures));
}
