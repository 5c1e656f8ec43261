// SPDX-License-Identifier: GPL-2.0
/* Buffer pools: their making, growing, shrinking and end. */
#include <linux/slab.h>

#include "../buffer/alloc.h"
#include "../compat/shrinker.h"
#include "pool.h"

static void free_pool(struct kref *refs)
{
	struct fragbuf_pool *pool = container_of(refs, struct fragbuf_pool, refs);

	free_cpumask_var(pool->open);
	free_percpu(pool->cache);
	kfree(pool);
}

void fragbuf_pool_put(struct fragbuf_pool *pool)
{
	kref_put(&pool->refs, free_pool);
}

/* Adds a buffer's memory to the statistics (@sign 1), or takes it off (-1). */
static void account(struct fragbuf_pool *pool, const struct fragbuf *buf, int sign)
{
	u32 sizes[FRAGBUF_NR_SIZES] = {};
	unsigned long flags;
	long bytes = 0;
	u32 i;

	for (i = 0; i < buf->nr_frags; i++) {
		u32 span = fragbuf_span(buf, i);

		bytes += span;
		sizes[fragbuf_size_class(span)]++;
	}

	spin_lock_irqsave(&pool->lock, flags);
	pool->bytes += sign * bytes;
	pool->mappings += sign * (long)buf->nr_frags;
	for (i = 0; sign > 0 && i < FRAGBUF_NR_SIZES; i++)
		pool->sizes[i] += sizes[i];
	spin_unlock_irqrestore(&pool->lock, flags);
}

struct fragbuf *fragbuf_pool_new_buffer(struct fragbuf_pool *pool, gfp_t gfp)
{
	/* Movable, because fragbuf_resize() returns it under another struct. */
	struct fragbuf *buf = fragbuf_create(pool->entry.dev, &pool->shape, pool->size, true, gfp);

	if (IS_ERR(buf))
		return buf;
	buf->home = pool;
	buf->release = fragbuf_pool_release;
	kref_get(&pool->refs);
	account(pool, buf, 1);
	return buf;
}

struct fragbuf *fragbuf_pool_end_buffer(struct fragbuf *buf, bool may_sleep)
{
	struct fragbuf_pool *pool = buf->home;

	account(pool, buf, -1);
	fragbuf_destroy(buf, may_sleep);
	fragbuf_pool_put(pool);
	return NULL;
}

/* Adds @count idle buffers, which the cap allows. Drops the lock meanwhile. */
int fragbuf_pool_grow(struct fragbuf_pool *pool, u32 count, gfp_t gfp, unsigned long *flags)
{
	u32 made;
	int err = 0;

	pool->pending += count;
	for (made = 0; made < count; made++) {
		struct fragbuf *buf;

		spin_unlock_irqrestore(&pool->lock, *flags);
		buf = fragbuf_pool_new_buffer(pool, gfp);
		spin_lock_irqsave(&pool->lock, *flags);
		if (IS_ERR(buf)) {
			err = PTR_ERR(buf);
			break;
		}
		if (pool->dead) {
			spin_unlock_irqrestore(&pool->lock, *flags);
			fragbuf_pool_end_buffer(buf, false);
			spin_lock_irqsave(&pool->lock, *flags);
			err = -ENODEV;
			break;
		}
		pool->pending--;
		pool->total++;
		pool->nr_idle++;
		list_add(&buf->idle, &pool->idle);
	}
	pool->pending -= count - made;
	trace_fragbuf_pool_grow(pool->entry.name, made, err);
	return err;
}

/* Destroys up to @count idle buffers, as long as @keep buffers remain. */
static u32 reap(struct fragbuf_pool *pool, u32 count, u32 keep)
{
	struct fragbuf *buf, *next;
	LIST_HEAD(victims);

	lockdep_assert_held(&pool->reaping);

	spin_lock_irq(&pool->lock);
	count = min(count, max(pool->total, keep) - keep);
	if (!fragbuf_pool_gather(pool, count))
		count = pool->nr_idle;
	fragbuf_pool_move(pool, &victims, count);
	pool->total -= count;
	spin_unlock_irq(&pool->lock);

	list_for_each_entry_safe(buf, next, &victims, idle) {
		fragbuf_pool_end_buffer(buf, false);
		cond_resched();
	}
	trace_fragbuf_pool_shrink(pool->entry.name, count, 0);
	return count;
}

static unsigned long count_spare(struct shrinker *shrinker, struct shrink_control *sc)
{
	struct fragbuf_pool *pool = fragbuf_shrinker_data(shrinker);
	u32 spare;

	spin_lock_irq(&pool->lock);
	spare = min(fragbuf_pool_count_idle(pool), max(pool->total, pool->min) - pool->min);
	spin_unlock_irq(&pool->lock);
	return spare ?: SHRINK_EMPTY;
}

static unsigned long scan_spare(struct shrinker *shrinker, struct shrink_control *sc)
{
	struct fragbuf_pool *pool = fragbuf_shrinker_data(shrinker);
	u32 freed;

	if (!mutex_trylock(&pool->reaping))
		return SHRINK_STOP;
	freed = reap(pool, min_t(unsigned long, sc->nr_to_scan, U32_MAX), pool->min);
	mutex_unlock(&pool->reaping);
	return freed ?: SHRINK_STOP;
}

static void kill_pool(struct fragbuf_entry *entry)
{
	struct fragbuf_pool *pool = container_of(entry, struct fragbuf_pool, entry);
	struct fragbuf_waiter *waiter;

	spin_lock_irq(&pool->lock);
	pool->dead = true;
	fragbuf_pool_gather(pool, U32_MAX);
	list_for_each_entry(waiter, &pool->waiters, link)
		wake_up_process(waiter->task);
	spin_unlock_irq(&pool->lock);

	/* Also waits for the shrinker, which must not unmap after the device has gone. */
	mutex_lock(&pool->reaping);
	reap(pool, U32_MAX, 0);
	mutex_unlock(&pool->reaping);
}

static void show_pool(struct fragbuf_entry *entry, struct seq_file *seq)
{
	struct fragbuf_pool *pool = container_of(entry, struct fragbuf_pool, entry);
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
	seq_printf(seq, " hits=%lu", hits);
}

static const struct fragbuf_entry_ops pool_ops = {
	.kill	= kill_pool,
	.show	= show_pool,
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
		fragbuf_pool_put(pool);
		return NULL;
	}

	spin_lock_init(&pool->lock);
	mutex_init(&pool->reaping);
	INIT_LIST_HEAD(&pool->idle);
	INIT_LIST_HEAD(&pool->waiters);
	for_each_possible_cpu(cpu) {
		struct fragbuf_cache *cache = per_cpu_ptr(pool->cache, cpu);

		cache->slot = FRAGBUF_CACHE_CLOSED;
		spin_lock_init(&cache->lock);
		INIT_LIST_HEAD(&cache->idle);
	}
	return pool;
}

struct fragbuf_pool *fragbuf_pool_create(struct ib_device *dev,
					 const struct fragbuf_pool_attr *attr)
{
	struct fragbuf_geometry geo;
	struct fragbuf_pool *pool;
	unsigned long flags;
	int err;

	if (!attr || attr->flags & ~FRAGBUF_POOL_OVERFLOW || (attr->max && attr->min > attr->max))
		return ERR_PTR(-EINVAL);
	err = fragbuf_query(dev, &attr->buf, &geo);
	if (err)
		return ERR_PTR(err);
	/* The reserve must not be what runs the machine out of memory. */
	if ((u64)attr->min * attr->buf.size >> PAGE_SHIFT > totalram_pages())
		return ERR_PTR(-ENOMEM);

	pool = alloc_pool();
	if (!pool)
		return ERR_PTR(-ENOMEM);
	fragbuf_shape_init(&pool->shape, dev, &attr->buf);
	pool->size = attr->buf.size;
	pool->min = attr->min;
	pool->max = attr->max ?: U32_MAX;
	pool->overflow = attr->flags & FRAGBUF_POOL_OVERFLOW;
	pool->wrap_threshold = attr->wrap_threshold;

	err = fragbuf_entry_add(&pool->entry, dev, attr->name, &pool_ops);
	if (err)
		goto err_put;

	spin_lock_irqsave(&pool->lock, flags);
	err = fragbuf_pool_grow(pool, pool->min, GFP_KERNEL | __GFP_RETRY_MAYFAIL, &flags);
	spin_unlock_irqrestore(&pool->lock, flags);
	if (err)
		goto err_del;

	pool->shrinker = fragbuf_shrinker_create(count_spare, scan_spare, pool);
	if (!pool->shrinker) {
		err = -ENOMEM;
		goto err_del;
	}
	return pool;

err_del:
	fragbuf_entry_del(&pool->entry);
err_put:
	fragbuf_pool_put(pool);
	return ERR_PTR(err);
}
EXPORT_SYMBOL_GPL(fragbuf_pool_create);

void fragbuf_pool_destroy(struct fragbuf_pool *pool)
{
	u32 out;

	if (IS_ERR_OR_NULL(pool))
		return;

	fragbuf_shrinker_destroy(pool->shrinker);
	fragbuf_entry_del(&pool->entry);

	spin_lock_irq(&pool->lock);
	out = pool->total + pool->temporary;
	spin_unlock_irq(&pool->lock);
	if (out)
		pr_warn(FRAGBUF_NAME ": pool %s destroyed with %u buffers out\n",
			pool->entry.name, out);
	fragbuf_pool_put(pool);
}
EXPORT_SYMBOL_GPL(fragbuf_pool_destroy);
