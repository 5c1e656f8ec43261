// SPDX-License-Identifier: GPL-2.0
/* Buffer pools: making, taking and destroying their buffers. */
#include <linux/slab.h>

#include "../compat/fault.h"
#include "../core/trace.h"
#include "alloc.h"
#include "pool.h"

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

	spin_lock_irqsave(&pool->core.lock, flags);
	pool->temporary += buf->flags & FRAGBUF_F_POOLED ? 0 : sign;
	pool->bytes += sign * bytes;
	pool->mappings += sign * (long)buf->nr_frags;
	for (i = 0; sign > 0 && i < FRAGBUF_NR_SIZES; i++)
		pool->sizes[i] += sizes[i];
	spin_unlock_irqrestore(&pool->core.lock, flags);
}

static struct fragbuf *end_buffer(struct fragbuf *buf, enum fragbuf_context ctx)
{
	struct fragbuf_pool_core *core = buf->core;

	account(fragbuf_core_to_pool(core), buf, -1);
	fragbuf_destroy(buf, ctx);
	fragbuf_pool_core_unref(core);
	return NULL;
}

static struct fragbuf_item *make(struct fragbuf_pool_core *core, bool temporary, gfp_t gfp)
{
	struct fragbuf_pool *pool = fragbuf_core_to_pool(core);
	struct fragbuf *buf;

	/*
	 * Movable, because fragbuf_resize() returns it under another struct. Charged
	 * to no cgroup, because it will serve other tasks and may outlive this one's.
	 */
	buf = fragbuf_create(core->object.dev, &pool->layout, pool->size, true,
			     gfp & ~__GFP_ACCOUNT);
	if (!temporary)
		trace_fragbuf_pool_grow(core->name, !IS_ERR(buf), PTR_ERR_OR_ZERO(buf));
	if (IS_ERR(buf))
		return ERR_CAST(buf);

	buf->core = core;
	buf->release = end_buffer;
	buf->flags |= temporary ? 0 : FRAGBUF_F_POOLED;
	kref_get(&core->refs);
	account(pool, buf, 1);
	return &buf->item;
}

static void destroy(struct fragbuf_item *item, enum fragbuf_context ctx)
{
	end_buffer(fragbuf_of_item(item), ctx);
}

static void release(struct fragbuf_pool_core *core)
{
	kfree(fragbuf_core_to_pool(core));
}

const struct fragbuf_pool_core_ops fragbuf_buffer_pool_ops = {
	.make		= make,
	.destroy	= destroy,
	.release	= release,
	.item_name	= "a buffer",
};

static inline struct fragbuf *start_use(struct fragbuf_item *item, struct ib_pd *pd)
{
	struct fragbuf *buf = fragbuf_of_item(item);

	buf->pd = pd;
	buf->owner = FRAGBUF_CPU;
	return buf;
}

static inline struct fragbuf_item *get_fast(struct fragbuf_pool *pool, struct ib_pd *pd)
{
	if (unlikely(!pd || pd->device != pool->core.ib))
		return NULL;
	return fragbuf_pool_core_get(&pool->core);
}

static noinline int get_slow(struct fragbuf_pool *pool, struct ib_pd *pd, struct fragbuf **bufs,
			     u32 count, gfp_t gfp, unsigned long timeout)
{
	struct fragbuf_pool_core *core = &pool->core;
	struct fragbuf_item *item;
	LIST_HEAD(got);
	int err;

	if (READ_ONCE(core->dead))
		err = fragbuf_pool_core_failed(core, count, -ENODEV);
	else if (!pd || pd->device != core->ib || (count > core->max && !core->overflow))
		err = fragbuf_pool_core_failed(core, count, -EINVAL);
	else
		err = fragbuf_pool_core_get_slow(core, count, gfp, timeout, &got);
	if (err)
		return fragbuf_failed(err);

	count = 0;
	list_for_each_entry(item, &got, link)
		bufs[count++] = start_use(item, pd);
	return 0;
}

static noinline struct fragbuf *get_one_slow(struct fragbuf_pool *pool, struct ib_pd *pd, gfp_t gfp)
{
	struct fragbuf *buf = NULL;
	int err = get_slow(pool, pd, &buf, 1, gfp, ULONG_MAX);

	return err ? ERR_PTR(err) : buf;
}

struct fragbuf *fragbuf_pool_get(struct fragbuf_pool *pool, struct ib_pd *pd, gfp_t gfp)
{
	struct fragbuf_item *item;

	if (fragbuf_should_fail_get(gfp))
		return fragbuf_failed_ptr(fragbuf_pool_core_refuse(&pool->core, 1));
	item = get_fast(pool, pd);
	return likely(item) ? start_use(item, pd) : get_one_slow(pool, pd, gfp);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_pool_get);

int fragbuf_pool_get_bulk_timeout(struct fragbuf_pool *pool, struct ib_pd *pd,
				  struct fragbuf **bufs, u32 count, gfp_t gfp,
				  unsigned long timeout)
{
	struct fragbuf_item *item;

	if (fragbuf_should_fail_get(gfp))
		return fragbuf_failed(fragbuf_pool_core_refuse(&pool->core, count));
	item = count == 1 ? get_fast(pool, pd) : NULL;
	if (!item)
		return get_slow(pool, pd, bufs, count, gfp, timeout);
	*bufs = start_use(item, pd);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_pool_get_bulk_timeout);
