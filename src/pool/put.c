// SPDX-License-Identifier: GPL-2.0
/* Stocks: items that come, new or back, and those that are then too many. */
#include "pool_core.h"

/*
 * Takes up to @count items off the stock's list, the coldest first, and perhaps only
 * @unused ones. Returns how many. The caller disposes of @to_free without the lock.
 */
u32 fragbuf_pool_core_detach_idle(struct fragbuf_pool_core *core, u32 count, bool unused,
				  struct list_head *to_free)
{
	struct fragbuf_item *item, *next;
	u32 taken = 0;

	lockdep_assert_held(&core->lock);

	list_for_each_entry_safe_reverse(item, next, &core->idle, link) {
		if (taken == count)
			break;
		if ((item->keep && !core->closed) ||
		    (unused && item->state != FRAGBUF_ITEM_UNUSED))
			continue;
		list_move(&item->link, to_free);
		taken++;
	}
	core->nr_idle -= taken;
	core->total -= taken;
	core->unreturned = min(core->unreturned, core->total);
	if (taken && core->ops->queue_dereg)
		core->ops->queue_dereg(core, to_free, taken);
	return taken;
}

void fragbuf_pool_core_free_list(const struct fragbuf_pool_core_ops *ops, struct list_head *to_free,
			   enum fragbuf_context ctx)
{
	struct fragbuf_item *item, *next;

	list_for_each_entry_safe(item, next, to_free, link) {
		ops->destroy(item, ctx);
		if (ctx != FRAGBUF_ATOMIC)
			cond_resched();
	}
}

static u32 excess(const struct fragbuf_pool_core *core)
{
	u32 over_cap = core->total - min(core->total, core->max);

	if (core->dead)
		return core->nr_idle;
	if (fragbuf_pool_core_has_demand(core))
		return over_cap;
	return max(over_cap, core->nr_idle - min(core->nr_idle, core->max_idle));
}

/* After any change: sheds what is too much, and serves who waits. */
void fragbuf_pool_core_rebalance(struct fragbuf_pool_core *core, struct list_head *to_free)
{
	if (unlikely(core->dead || fragbuf_pool_core_over_limit(core))) {
		fragbuf_pool_core_gather(core, U32_MAX);
		fragbuf_pool_core_detach_idle(core, excess(core), false, to_free);
	}
	fragbuf_pool_core_serve(core);
}

/* For an item that has just been made, and counted as pending meanwhile. */
void fragbuf_pool_core_count_new(struct fragbuf_pool_core *core, struct fragbuf_item *item)
{
	lockdep_assert_held(&core->lock);

	item->state = FRAGBUF_ITEM_USED;
	core->pending--;
	core->total++;
	if (core->total > core->min && !core->dead)
		queue_delayed_work(fragbuf_pool_wq, &core->trim, FRAGBUF_TRIM_PERIOD);
}

/* Adds an item that no get has made. May sleep. */
void fragbuf_pool_core_add(struct fragbuf_pool_core *core, struct fragbuf_item *item)
{
	LIST_HEAD(to_free);

	spin_lock_irq(&core->lock);
	fragbuf_pool_core_count_new(core, item);
	list_add_tail(&item->link, &core->idle);
	core->nr_idle++;
	fragbuf_pool_core_rebalance(core, &to_free);
	spin_unlock_irq(&core->lock);
	fragbuf_pool_core_free_list(core->ops, &to_free, FRAGBUF_MAY_SLEEP);
}

static bool put_in_cache(struct fragbuf_cache *cache, struct fragbuf_item *item)
{
	unsigned long flags;
	bool open;

	spin_lock_irqsave(&cache->lock, flags);
	open = READ_ONCE(cache->front) != FRAGBUF_CACHE_CLOSED;
	if (open) {
		list_add(&item->link, &cache->idle);
		cache->nr_idle++;
	}
	spin_unlock_irqrestore(&cache->lock, flags);
	return open;
}

static noinline bool put_on_list(struct fragbuf_pool_core *core, struct fragbuf_item *item,
				 enum fragbuf_context ctx)
{
	const struct fragbuf_pool_core_ops *ops = core->ops;
	unsigned long flags;
	LIST_HEAD(to_free);
	bool taken;

	spin_lock_irqsave(&core->lock, flags);
	taken = !core->closed;
	if (taken) {
		list_add(&item->link, &core->idle);
		core->nr_idle++;
		if (item->round != core->round && core->unreturned)
			core->unreturned--;
		fragbuf_pool_core_rebalance(core, &to_free);
		fragbuf_pool_core_open_cache(core);
	}
	spin_unlock_irqrestore(&core->lock, flags);
	fragbuf_pool_core_free_list(ops, &to_free, ctx);
	return taken;
}

bool fragbuf_pool_core_put_slow(struct fragbuf_pool_core *core, struct fragbuf_item *item,
			    enum fragbuf_context ctx)
{
	return put_in_cache(raw_cpu_ptr(core->cache), item) || put_on_list(core, item, ctx);
}
