// SPDX-License-Identifier: GPL-2.0
/* Stocks: items that come, new or back, and those that are then too many. */
#include "stock.h"

/*
 * Takes up to @count items off the stock's list, the coldest first, and perhaps only
 * @unused ones. Returns how many. The caller disposes of @shed without the lock.
 */
u32 fragbuf_stock_shed(struct fragbuf_stock *stock, u32 count, bool unused, struct list_head *shed)
{
	struct fragbuf_item *item, *next;
	u32 taken = 0;

	lockdep_assert_held(&stock->lock);

	list_for_each_entry_safe_reverse(item, next, &stock->idle, link) {
		if (taken == count)
			break;
		if ((item->keep && !stock->closed) ||
		    (unused && item->state != FRAGBUF_ITEM_UNUSED))
			continue;
		list_move(&item->link, shed);
		taken++;
	}
	stock->nr_idle -= taken;
	stock->total -= taken;
	stock->unreturned = min(stock->unreturned, stock->total);
	if (taken && stock->ops->retire)
		stock->ops->retire(stock, shed, taken);
	return taken;
}

void fragbuf_stock_dispose(const struct fragbuf_stock_ops *ops, struct list_head *shed,
			   enum fragbuf_context ctx)
{
	struct fragbuf_item *item, *next;

	list_for_each_entry_safe(item, next, shed, link) {
		ops->destroy(item, ctx);
		if (ctx != FRAGBUF_ATOMIC)
			cond_resched();
	}
}

static u32 excess(const struct fragbuf_stock *stock)
{
	u32 over_cap = stock->total - min(stock->total, stock->max);

	if (stock->dead)
		return stock->nr_idle;
	if (fragbuf_stock_has_demand(stock))
		return over_cap;
	return max(over_cap, stock->nr_idle - min(stock->nr_idle, stock->max_idle));
}

/* After any change: sheds what is too much, and serves who waits. */
void fragbuf_stock_settle(struct fragbuf_stock *stock, struct list_head *shed)
{
	if (unlikely(stock->dead || fragbuf_stock_over_limit(stock))) {
		fragbuf_stock_gather(stock, U32_MAX);
		fragbuf_stock_shed(stock, excess(stock), false, shed);
	}
	fragbuf_stock_serve(stock);
}

/* For an item that has just been made, and counted as pending meanwhile. */
void fragbuf_stock_count_new(struct fragbuf_stock *stock, struct fragbuf_item *item)
{
	lockdep_assert_held(&stock->lock);

	item->state = FRAGBUF_ITEM_USED;
	stock->pending--;
	stock->total++;
	if (stock->total > stock->min && !stock->dead)
		queue_delayed_work(fragbuf_pool_wq, &stock->trim, FRAGBUF_TRIM_PERIOD);
}

/* Adds an item that no get has made. May sleep. */
void fragbuf_stock_add(struct fragbuf_stock *stock, struct fragbuf_item *item)
{
	LIST_HEAD(shed);

	spin_lock_irq(&stock->lock);
	fragbuf_stock_count_new(stock, item);
	list_add_tail(&item->link, &stock->idle);
	stock->nr_idle++;
	fragbuf_stock_settle(stock, &shed);
	spin_unlock_irq(&stock->lock);
	fragbuf_stock_dispose(stock->ops, &shed, FRAGBUF_MAY_SLEEP);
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

static noinline bool put_on_list(struct fragbuf_stock *stock, struct fragbuf_item *item,
				 enum fragbuf_context ctx)
{
	const struct fragbuf_stock_ops *ops = stock->ops;
	unsigned long flags;
	LIST_HEAD(shed);
	bool taken;

	spin_lock_irqsave(&stock->lock, flags);
	taken = !stock->closed;
	if (taken) {
		list_add(&item->link, &stock->idle);
		stock->nr_idle++;
		if (item->round != stock->round && stock->unreturned)
			stock->unreturned--;
		fragbuf_stock_settle(stock, &shed);
		fragbuf_stock_open_cache(stock);
	}
	spin_unlock_irqrestore(&stock->lock, flags);
	fragbuf_stock_dispose(ops, &shed, ctx);
	return taken;
}

bool fragbuf_stock_put_slow(struct fragbuf_stock *stock, struct fragbuf_item *item,
			    enum fragbuf_context ctx)
{
	return put_in_cache(raw_cpu_ptr(stock->cache), item) || put_on_list(stock, item, ctx);
}
