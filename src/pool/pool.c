// SPDX-License-Identifier: GPL-2.0
/* Buffer pools: making one, sharing it, and its end. */
#include <linux/slab.h>

#include "../base/memory.h"
#include "../compat/shrinker.h"
#include "pool.h"

/* Never held while a pool is made or destroyed, so that one device cannot stall another. */
static DEFINE_MUTEX(shared_mutex);
static LIST_HEAD(shared_pools);

static void shut_down(struct fragbuf_pool_common *common)
{
	struct fragbuf_pool *pool = container_of(common, struct fragbuf_pool, common);
	struct fragbuf_waiter *waiter;

	spin_lock_irq(&pool->lock);
	WRITE_ONCE(pool->dead, true);
	fragbuf_pool_gather(pool, U32_MAX);
	list_for_each_entry(waiter, &pool->waiters, link)
		wake_up_process(waiter->task);
	spin_unlock_irq(&pool->lock);

	cancel_delayed_work_sync(&pool->trim);
	fragbuf_pool_reap_all(pool);
}

static void show(struct fragbuf_pool_common *common, struct seq_file *seq)
{
	struct fragbuf_pool *pool = container_of(common, struct fragbuf_pool, common);
	unsigned long hits = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		hits += READ_ONCE(per_cpu_ptr(pool->cache, cpu)->hits);

	spin_lock_irq(&pool->lock);
	seq_printf(seq, " kind=buffers size=%u min=%u max=%u buffers=%u idle=%u temporary=%u",
		   pool->size, pool->min, pool->max == U32_MAX ? 0 : pool->max, pool->total,
		   fragbuf_pool_count_idle(pool), pool->temporary);
	seq_printf(seq, " bytes=%ld mappings=%ld frag_sizes=", pool->bytes, pool->mappings);
	fragbuf_show_sizes(seq, pool->sizes);
	spin_unlock_irq(&pool->lock);
	fragbuf_show_gets(common, seq, hits);
}

static const struct fragbuf_pool_ops pool_ops = {
	.shut_down	= shut_down,
	.show		= show,
};

static struct fragbuf_pool *alloc_pool(void)
{
	struct fragbuf_pool *pool = kzalloc(sizeof(*pool), GFP_KERNEL);
	int cpu;

	if (!pool)
		return NULL;
	kref_init(&pool->refs);
	pool->cache = alloc_percpu(struct fragbuf_cache);
	if (!pool->cache || !zalloc_cpumask_var(&pool->open, GFP_KERNEL)) {
		fragbuf_pool_unref(pool);
		return NULL;
	}

	spin_lock_init(&pool->lock);
	mutex_init(&pool->reaping);
	INIT_DELAYED_WORK(&pool->trim, fragbuf_pool_trim);
	INIT_LIST_HEAD(&pool->idle);
	INIT_LIST_HEAD(&pool->waiters);
	for_each_possible_cpu(cpu) {
		struct fragbuf_cache *cache = per_cpu_ptr(pool->cache, cpu);

		cache->front = FRAGBUF_CACHE_CLOSED;
		spin_lock_init(&cache->lock);
		INIT_LIST_HEAD(&cache->idle);
	}
	return pool;
}

static int check_attr(struct ib_device *dev, const struct fragbuf_pool_attr *attr)
{
	struct fragbuf_geometry geo;

	if (!attr || attr->flags & ~FRAGBUF_POOL_OVERFLOW || (attr->max && attr->min > attr->max))
		return -EINVAL;
	return fragbuf_query(dev, &attr->buf, &geo);
}

struct fragbuf_pool *fragbuf_pool_create(struct ib_device *dev,
					 const struct fragbuf_pool_attr *attr)
{
	int err = check_attr(dev, attr);
	struct fragbuf_pool *pool;
	unsigned long flags;

	if (err)
		return ERR_PTR(err);
	/* The reserve must not be what runs the machine out of memory. */
	if ((u64)attr->min * attr->buf.size >> PAGE_SHIFT > totalram_pages())
		return ERR_PTR(-ENOMEM);

	pool = alloc_pool();
	if (!pool)
		return ERR_PTR(-ENOMEM);
	fragbuf_layout_init(&pool->layout, dev, &attr->buf);
	pool->size = attr->buf.size;
	pool->min = attr->min;
	pool->max = attr->max ?: U32_MAX;
	pool->overflow = attr->flags & FRAGBUF_POOL_OVERFLOW;
	pool->wrap_threshold = attr->wrap_threshold;
	pool->dear_mappings = fragbuf_has_iommu(dev) || fragbuf_may_bounce(dev);

	err = fragbuf_registry_add(&pool->common, dev, attr->name, &pool_ops);
	if (err)
		goto err_put;

	spin_lock_irqsave(&pool->lock, flags);
	err = fragbuf_pool_grow(pool, pool->min, FRAGBUF_GFP_RESERVE, &flags);
	spin_unlock_irqrestore(&pool->lock, flags);
	if (err)
		goto err_del;

	pool->shrinker = fragbuf_pool_shrinker(pool);
	if (!pool->shrinker) {
		err = -ENOMEM;
		goto err_del;
	}
	return pool;

err_del:
	fragbuf_registry_del(&pool->common);
err_put:
	fragbuf_pool_unref(pool);
	return ERR_PTR(err);
}
EXPORT_SYMBOL_GPL(fragbuf_pool_create);

static bool matches(const struct fragbuf_pool *pool, struct ib_device *dev,
		    const struct fragbuf_pool_attr *attr)
{
	struct fragbuf_layout layout;
	char name[FRAGBUF_NAME_LEN];

	/* A device that has come back can have the address of the one that was removed. */
	if (pool->common.dev != dev || READ_ONCE(pool->dead))
		return false;

	fragbuf_format_name(name, attr->name);
	fragbuf_layout_init(&layout, dev, &attr->buf);
	return !strcmp(pool->common.name, name) && fragbuf_layout_equal(&pool->layout, &layout) &&
	       pool->size == attr->buf.size && pool->min == attr->min &&
	       pool->max == (attr->max ?: U32_MAX) &&
	       pool->wrap_threshold == attr->wrap_threshold &&
	       pool->overflow == !!(attr->flags & FRAGBUF_POOL_OVERFLOW);
}

/* Becomes a user of the shared pool that matches. If there is none, that is @new, or NULL. */
static struct fragbuf_pool *join(struct ib_device *dev, const struct fragbuf_pool_attr *attr,
				 struct fragbuf_pool *new)
{
	struct fragbuf_pool *pool, *found = new;

	mutex_lock(&shared_mutex);
	list_for_each_entry(pool, &shared_pools, shared)
		if (matches(pool, dev, attr))
			found = pool;
	if (found && !found->users++)
		list_add(&found->shared, &shared_pools);
	mutex_unlock(&shared_mutex);
	return found;
}

/* True if no other user is left. */
static bool leave(struct fragbuf_pool *pool)
{
	bool last;

	mutex_lock(&shared_mutex);
	if (pool->users && !--pool->users)
		list_del(&pool->shared);
	last = !pool->users;
	mutex_unlock(&shared_mutex);
	return last;
}

struct fragbuf_pool *fragbuf_pool_share(struct ib_device *dev, const struct fragbuf_pool_attr *attr)
{
	int err = check_attr(dev, attr);
	struct fragbuf_pool *pool, *new;

	if (err)
		return ERR_PTR(err);
	pool = join(dev, attr, NULL);
	if (pool)
		return pool;

	/* Another caller may be making the same pool; the first to finish shares it. */
	new = fragbuf_pool_create(dev, attr);
	if (IS_ERR(new))
		return join(dev, attr, NULL) ?: new;
	pool = join(dev, attr, new);
	if (pool != new)
		fragbuf_pool_destroy(new);
	return pool;
}
EXPORT_SYMBOL_GPL(fragbuf_pool_share);

void fragbuf_pool_destroy(struct fragbuf_pool *pool)
{
	u32 out;

	if (IS_ERR_OR_NULL(pool) || !leave(pool))
		return;

	fragbuf_shrinker_destroy(pool->shrinker);
	fragbuf_registry_del(&pool->common);

	spin_lock_irq(&pool->lock);
	out = pool->total + pool->temporary;
	spin_unlock_irq(&pool->lock);
	if (out)
		pr_warn(FRAGBUF_NAME ": pool %s destroyed with %u buffers out\n",
			pool->common.name, out);
	fragbuf_pool_unref(pool);
}
EXPORT_SYMBOL_GPL(fragbuf_pool_destroy);
