// SPDX-License-Identifier: GPL-2.0
/* Stocks: the start and the end of one, and what it shows. */
#include <linux/ctype.h>

#include "stock.h"

void fragbuf_format_name(char name[FRAGBUF_NAME_LEN], const char *given)
{
	strscpy(name, given && *given ? given : "unnamed", FRAGBUF_NAME_LEN);
	for (; *name; name++)
		if (!isgraph(*name))
			*name = '_';
}

/* @stock starts zeroed. Undo this with fragbuf_stock_unref(), also if it fails. */
int fragbuf_stock_init(struct fragbuf_stock *stock, const struct fragbuf_stock_ops *ops,
		       const char *name, u32 min, u32 max)
{
	int cpu;

	stock->ops = ops;
	stock->min = min;
	stock->max = max;
	stock->max_idle = U32_MAX;
	fragbuf_format_name(stock->name, name);
	kref_init(&stock->refs);
	spin_lock_init(&stock->lock);
	mutex_init(&stock->reaping);
	INIT_DELAYED_WORK(&stock->trim, fragbuf_stock_trim);
	INIT_LIST_HEAD(&stock->idle);
	INIT_LIST_HEAD(&stock->waiters);
	INIT_LIST_HEAD(&stock->listeners);

	stock->cache = alloc_percpu(struct fragbuf_cache);
	if (!stock->cache || !zalloc_cpumask_var(&stock->open, GFP_KERNEL))
		return -ENOMEM;
	for_each_possible_cpu(cpu) {
		struct fragbuf_cache *cache = per_cpu_ptr(stock->cache, cpu);

		cache->front = FRAGBUF_CACHE_CLOSED;
		spin_lock_init(&cache->lock);
		INIT_LIST_HEAD(&cache->idle);
	}
	return 0;
}

/*
 * Refuses gets from now on, and sheds what is idle. A removal and the pool's owner
 * may both call it, also at once. It waits for the trim and for the shrinker, which
 * must not unmap after the device has gone.
 */
void fragbuf_stock_shut_down(struct fragbuf_stock *stock)
{
	LIST_HEAD(shed);

	mutex_lock(&stock->reaping);
	spin_lock_irq(&stock->lock);
	WRITE_ONCE(stock->dead, true);
	fragbuf_stock_wake_all(stock);
	fragbuf_stock_settle(stock, &shed);
	spin_unlock_irq(&stock->lock);
	fragbuf_stock_dispose(stock->ops, &shed, FRAGBUF_MAY_SLEEP);
	mutex_unlock(&stock->reaping);
	cancel_delayed_work_sync(&stock->trim);
}

u32 fragbuf_stock_count_out(struct fragbuf_stock *stock)
{
	unsigned long flags;
	u32 out;

	spin_lock_irqsave(&stock->lock, flags);
	out = stock->total - fragbuf_stock_count_idle(stock);
	spin_unlock_irqrestore(&stock->lock, flags);
	return out;
}

void fragbuf_stock_show_name(struct fragbuf_stock *stock, struct seq_file *seq)
{
	const struct fragbuf_dev *dev = stock->object.dev;

	seq_printf(seq, "name=%s device=%s", stock->name, dev->removed ? "-" : dev->name);
}

/* New keys go behind these, so that the start of a line stays as it was. */
void fragbuf_stock_show_gets(struct fragbuf_stock *stock, struct seq_file *seq)
{
	unsigned long hits = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		hits += READ_ONCE(per_cpu_ptr(stock->cache, cpu)->hits);
	seq_printf(seq, " hits=%lu misses=%ld waits=%ld failures=%ld", hits,
		   atomic_long_read(&stock->misses), atomic_long_read(&stock->waits),
		   atomic_long_read(&stock->failures));
}

void fragbuf_stock_listen(struct fragbuf_stock *stock, struct fragbuf_listener *listener)
{
	kref_get(&stock->refs);
	spin_lock_irq(&stock->lock);
	list_add_tail(&listener->link, &stock->listeners);
	spin_unlock_irq(&stock->lock);
}

void fragbuf_stock_unlisten(struct fragbuf_stock *stock, struct fragbuf_listener *listener)
{
	spin_lock_irq(&stock->lock);
	list_del(&listener->link);
	if (list_empty(&stock->listeners))
		stock->refused = 0;
	spin_unlock_irq(&stock->lock);
	fragbuf_stock_unref(stock);
}
