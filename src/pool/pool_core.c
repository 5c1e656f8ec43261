// SPDX-License-Identifier: GPL-2.0
/* Stocks: the start and the end of one, and what it shows. */
#include <linux/ctype.h>

#include "pool_core.h"

void fragbuf_format_name(char name[FRAGBUF_NAME_LEN], const char *given)
{
	strscpy(name, given && *given ? given : "unnamed", FRAGBUF_NAME_LEN);
	for (; *name; name++)
		if (!isgraph(*name))
			*name = '_';
}

/* @core starts zeroed. Undo this with fragbuf_pool_core_unref(), also if it fails. */
int fragbuf_pool_core_init(struct fragbuf_pool_core *core, const struct fragbuf_pool_core_ops *ops,
		       const char *name, u32 min, u32 max)
{
	int cpu;

	core->ops = ops;
	core->min = min;
	core->max = max;
	core->max_idle = U32_MAX;
	fragbuf_format_name(core->name, name);
	kref_init(&core->refs);
	spin_lock_init(&core->lock);
	mutex_init(&core->shrink_mutex);
	INIT_DELAYED_WORK(&core->trim, fragbuf_pool_core_trim);
	INIT_LIST_HEAD(&core->idle);
	INIT_LIST_HEAD(&core->waiters);
	INIT_LIST_HEAD(&core->listeners);

	core->cache = alloc_percpu(struct fragbuf_cache);
	if (!core->cache || !zalloc_cpumask_var(&core->open, GFP_KERNEL))
		return -ENOMEM;
	for_each_possible_cpu(cpu) {
		struct fragbuf_cache *cache = per_cpu_ptr(core->cache, cpu);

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
void fragbuf_pool_core_shut_down(struct fragbuf_pool_core *core)
{
	LIST_HEAD(to_free);

	mutex_lock(&core->shrink_mutex);
	spin_lock_irq(&core->lock);
	WRITE_ONCE(core->dead, true);
	fragbuf_pool_core_wake_all(core);
	fragbuf_pool_core_rebalance(core, &to_free);
	spin_unlock_irq(&core->lock);
	fragbuf_pool_core_free_list(core->ops, &to_free, FRAGBUF_MAY_SLEEP);
	mutex_unlock(&core->shrink_mutex);
	cancel_delayed_work_sync(&core->trim);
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

/* New keys go behind these, so that the start of a line stays as it was. */
void fragbuf_pool_core_show_gets(struct fragbuf_pool_core *core, struct seq_file *seq)
{
	unsigned long hits = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		hits += READ_ONCE(per_cpu_ptr(core->cache, cpu)->hits);
	seq_printf(seq, " hits=%lu misses=%ld waits=%ld failures=%ld", hits,
		   atomic_long_read(&core->misses), atomic_long_read(&core->waits),
		   atomic_long_read(&core->failures));
}

void fragbuf_pool_core_listen(struct fragbuf_pool_core *core, struct fragbuf_listener *listener)
{
	kref_get(&core->refs);
	spin_lock_irq(&core->lock);
	list_add_tail(&listener->link, &core->listeners);
	spin_unlock_irq(&core->lock);
}

void fragbuf_pool_core_unlisten(struct fragbuf_pool_core *core, struct fragbuf_listener *listener)
{
	spin_lock_irq(&core->lock);
	list_del(&listener->link);
	if (list_empty(&core->listeners))
		core->refused = 0;
	spin_unlock_irq(&core->lock);
	fragbuf_pool_core_unref(core);
}
