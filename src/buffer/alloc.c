// SPDX-License-Identifier: GPL-2.0
/* Buffers that have their own memory. */
#include <linux/mm.h>
#include <fragbuf/backing.h>

#include "alloc.h"
#include "dma.h"
#include "../base/memory.h"
#include "../base/stats.h"
#include "../base/trace.h"

/* A caller's backing can break its contract; say so before the DMA API warns. */
static bool mappable(const void *addr, u32 span, u32 grain)
{
	return IS_ALIGNED((unsigned long)addr, grain) && virt_addr_valid(addr) &&
	       virt_addr_valid(addr + span - 1);
}

/* The default backing is called directly, which spares a retpoline. */
static __always_inline void *get_memory(const struct fragbuf_shape *shape, u32 span, gfp_t gfp)
{
	if (likely(shape->backing == &fragbuf_backing_kmalloc))
		return fragbuf_kmalloc_frag(span, gfp, shape->node);
	return fragbuf_backing_alloc(shape->backing, span, gfp, shape->node);
}

static __always_inline void put_memory(const struct fragbuf_shape *shape, void *addr, u32 span)
{
	if (likely(shape->backing == &fragbuf_backing_kmalloc))
		kfree(addr);
	else
		fragbuf_backing_free(shape->backing, addr, span);
}

static __always_inline int add_frag(struct fragbuf *buf, u32 len, gfp_t gfp)
{
	struct fragbuf_backing *backing = buf->shape.backing;
	struct fragbuf_frag *frag = &buf->frag[buf->nr_frags];
	u32 span = ALIGN(len, buf->grain);
	int err;

	if (fragbuf_should_fail(FRAGBUF_FAIL_ALLOC, span))
		return -ENOMEM;
	frag->addr = get_memory(&buf->shape, span, gfp);
	if (unlikely(!frag->addr))
		return -ENOMEM;

	if (unlikely(backing != &fragbuf_backing_kmalloc &&
		     !mappable(frag->addr, span, buf->grain)))
		err = -EINVAL;
	else
		err = fragbuf_map(buf, buf->nr_frags, span);
	if (unlikely(err)) {
		put_memory(&buf->shape, frag->addr, span);
		return err;
	}

	frag->start = buf->size;
	frag->len = len;
	buf->size += len;
	buf->nr_frags++;
	fragbuf_count(FRAGBUF_MAPPINGS, 1);
	fragbuf_count(FRAGBUF_BYTES, span);
	this_cpu_inc(fragbuf_stats.sizes[fragbuf_size_class(span)]);
	return 0;
}

static __always_inline void drop_frags(struct fragbuf *buf, bool may_sleep)
{
	const struct fragbuf_frag *frag = buf->frag;
	u32 count = buf->nr_frags, i;

	if (count && unlikely(fragbuf_origin(buf)))
		fragbuf_move_head(buf, 0);

	for (i = 0; i < count; i++, frag++) {
		u32 span = ALIGN(frag->len, buf->grain);

		fragbuf_unmap(buf, i, span);
		put_memory(&buf->shape, frag->addr, span);
		fragbuf_count(FRAGBUF_BYTES, -(long)span);
		fragbuf_breathe(i, may_sleep);
	}
	fragbuf_count(FRAGBUF_MAPPINGS, -(long)count);
}

/* Only a mapping tells whether it bounces, so the fragments so far may have to go. */
static noinline bool restart_both_ways(struct fragbuf *buf, gfp_t gfp)
{
	if (!fragbuf_loses_zeroes(buf))
		return false;
	drop_frags(buf, gfpflags_allow_blocking(gfp));
	buf->nr_frags = 0;
	buf->size = 0;
	buf->map_dir = DMA_BIDIRECTIONAL;
	return true;
}

static __always_inline int add_exact_frags(struct fragbuf *buf, u32 total, gfp_t gfp)
{
	do {
		int err = add_frag(buf, min(buf->shape.frag_size, total - buf->size), gfp);

		if (unlikely(err))
			return err;
		if (buf->flags & FRAGBUF_F_SYNC)
			restart_both_ways(buf, gfp);
		fragbuf_breathe(buf->nr_frags, gfpflags_allow_blocking(gfp));
	} while (buf->size < total);
	return 0;
}

/* The shortest that the next fragment can be, if the rest is still to fit. */
static u32 shortest_next(const struct fragbuf *buf, u32 total, u32 max_sge)
{
	return max(fragbuf_frag_floor(total - buf->size, max_sge - buf->nr_frags),
		   buf->nr_frags ? 0 : fragbuf_frag_floor(buf->shape.head + 1, 1));
}

/* Halves the length whenever it cannot be had cheaply. */
static noinline int add_auto_frags(struct fragbuf *buf, u32 total, struct fragbuf_geometry geo,
				   gfp_t gfp)
{
	u32 step = geo.frag_size, slots = geo.min_sge;

	while (buf->size < total) {
		u32 len = min(step, total - buf->size);
		bool last_resort = len <= shortest_next(buf, total, geo.max_sge);
		int err;

		if (buf->nr_frags == slots) {
			slots += DIV_ROUND_UP(total - buf->size, step);
			err = fragbuf_grow_table(buf, slots, gfp);
			if (err)
				return err;
		}

		err = add_frag(buf, len, last_resort ? gfp : fragbuf_gfp_cheap(gfp));
		if (err == -ENOMEM && !last_resort)
			step = roundup_pow_of_two(len) / 2;
		else if (err)
			return err;
		else if ((buf->flags & FRAGBUF_F_SYNC) && restart_both_ways(buf, gfp))
			step = geo.frag_size;
		fragbuf_breathe(buf->nr_frags, gfpflags_allow_blocking(gfp));
	}
	return 0;
}

struct fragbuf *fragbuf_destroy(struct fragbuf *buf, bool may_sleep)
{
	may_sleep = fragbuf_release_sleeps(buf, may_sleep);
	trace_fragbuf_unmap(buf, buf->size, buf->nr_frags, 0);
	drop_frags(buf, may_sleep);
	return fragbuf_dispose(buf, may_sleep);
}

static noinline void abandon(struct fragbuf *buf, bool may_sleep)
{
	drop_frags(buf, may_sleep);
	fragbuf_dispose(buf, may_sleep);
}

static __always_inline struct fragbuf *create(struct ib_device *dev,
					      const struct fragbuf_shape *shape, size_t size,
					      bool movable, gfp_t gfp)
{
	struct fragbuf_geometry geo = {};
	struct fragbuf *buf;
	int err;

	err = fragbuf_plan(dev, shape, size, &geo);
	if (err)
		goto err_trace;

	gfp = fragbuf_gfp(gfp);
	err = -ENOMEM;
	buf = fragbuf_new(dev, shape, geo.min_sge, movable, gfp);
	if (!buf)
		goto err_count;

	buf->grain = fragbuf_grain(shape, size);
	buf->release = fragbuf_destroy;
	if (likely(shape->frag_size))
		err = add_exact_frags(buf, shape->head + size, gfp);
	else
		err = add_auto_frags(buf, shape->head + size, geo, gfp);
	if (err)
		goto err_drop;

	if (shape->head)
		fragbuf_move_head(buf, shape->head);
	trace_fragbuf_alloc(buf, size, buf->nr_frags, 0);
	return buf;

err_drop:
	abandon(buf, gfpflags_allow_blocking(gfp));
err_count:
	fragbuf_count(FRAGBUF_FAILURES, 1);
err_trace:
	trace_fragbuf_alloc(NULL, size, geo.min_sge, err);
	return ERR_PTR(err);
}

/* Everything but the PD. For @movable, see fragbuf_new(). */
struct fragbuf *fragbuf_create(struct ib_device *dev, const struct fragbuf_shape *shape,
			       size_t size, bool movable, gfp_t gfp)
{
	return create(dev, shape, size, movable, gfp);
}

static noinline struct fragbuf *create_any(struct ib_device *dev, const struct fragbuf_attr *attr,
					   gfp_t gfp)
{
	struct fragbuf_shape shape;

	if (fragbuf_shape_init(&shape, dev, attr))
		return ERR_PTR(-EINVAL);
	return fragbuf_create(dev, &shape, attr->size, false, gfp);
}

struct fragbuf *fragbuf_alloc(struct ib_pd *pd, const struct fragbuf_attr *attr, gfp_t gfp)
{
	struct fragbuf *buf;

	if (!pd || !attr)
		return ERR_PTR(-EINVAL);

	/* The same code either way, but the compiler folds the defaults into this copy. */
	if (likely(fragbuf_is_basic(attr))) {
		struct fragbuf_shape shape = fragbuf_basic_shape(pd->device, attr);

		buf = create(pd->device, &shape, attr->size, false, gfp);
	} else {
		buf = create_any(pd->device, attr, gfp);
	}
	if (!IS_ERR(buf))
		buf->pd = pd;
	return buf;
}
EXPORT_SYMBOL_GPL(fragbuf_alloc);
