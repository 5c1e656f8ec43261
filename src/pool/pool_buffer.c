// SPDX-License-Identifier: GPL-2.0
/* Buffer pools: making and destroying one buffer. Each holds a reference to its pool. */
#include <linux/slab.h>

#include "../buffer/alloc.h"
#include "pool.h"

static void free_pool(struct kref *refs)
{
	struct fragbuf_pool *pool = container_of(refs, struct fragbuf_pool, refs);

	free_cpumask_var(pool->open);
	free_percpu(pool->cache);
	kfree(pool);
}

void fragbuf_pool_unref(struct fragbuf_pool *pool)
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
		u32 len = fragbuf_alloc_len(buf, i);

		bytes += fragbuf_footprint(buf->layout.backing, len);
		sizes[fragbuf_size_class(len)]++;
	}

	spin_lock_irqsave(&pool->lock, flags);
	pool->bytes += sign * bytes;
	pool->mappings += sign * (long)buf->nr_frags;
	for (i = 0; sign > 0 && i < FRAGBUF_NR_SIZES; i++)
		pool->sizes[i] += sizes[i];
	spin_unlock_irqrestore(&pool->lock, flags);
}

struct fragbuf *fragbuf_pool_new_buffer(struct fragbuf_pool *pool, fragbuf_release_fn release,
					gfp_t gfp)
{
	struct fragbuf *buf;

	/*
	 * Movable, because fragbuf_resize() returns it under another struct. Charged
	 * to no cgroup, because it will serve other tasks and may outlive this one's.
	 */
	buf = fragbuf_create(pool->common.dev, &pool->layout, pool->size, true,
			     gfp & ~__GFP_ACCOUNT);
	if (IS_ERR(buf))
		return buf;
	buf->pool = pool;
	buf->release = release;
	kref_get(&pool->refs);
	account(pool, buf, 1);
	return buf;
}

struct fragbuf *fragbuf_pool_end_buffer(struct fragbuf *buf, enum fragbuf_context ctx)
{
	struct fragbuf_pool *pool = buf->pool;

	account(pool, buf, -1);
	fragbuf_destroy(buf, ctx);
	fragbuf_pool_unref(pool);
	return NULL;
}

