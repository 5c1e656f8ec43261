// SPDX-License-Identifier: GPL-2.0
/* Buffers that have their own memory. */
#include <linux/mm.h>
#include <fragbuf/backing.h>

#include "alloc.h"
#include "dma.h"
#include "memory.h"
#include "stats.h"
#include "trace.h"

/* A caller's backing can break its contract; say so before the DMA API warns. */
static bool mappable(const void *addr, u32 span, u32 grain)
{
	return IS_ALIGNED((unsigned long)addr, grain) && virt_addr_valid(addr) &&
	       virt_addr_valid(addr + span - 1);
}

/* The default backing is called directly, which spares a retpoline. */
static void *get_memory(const struct fragbuf_shape *shape, u32 span, gfp_t gfp)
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

static int add_frag(struct fragbuf *buf, u32 len, gfp_t gfp)
{
	struct fragbuf_backing *backing = buf->shape.backing;
	struct fragbuf_frag *frag = &buf->frag[buf->nr_frags];
	u32 span = ALIGN(len, buf->grain);
	int err;

	if (fragbuf_should_fail(FRAGBUF_FAIL_ALLOC, span))
		return -ENOMEM;
	frag->addr = get_memory(&buf->shape, span, gfp);
	if (!frag->addr)
		return -ENOMEM;

	if (backing != &fragbuf_backing_kmalloc && !mappable(frag->addr, span, buf->grain))
		err = -EINVAL;
	else
		err = fragbuf_map(buf, buf->nr_frags, span);
	if (err) {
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

static void drop_frags(struct fragbuf *buf, bool may_sleep)
{
	long bytes = 0;
	u32 i;

	if (buf->nr_frags && fragbuf_origin(buf))
		fragbuf_move_head(buf, 0);

	for (i = 0; i < buf->nr_frags; i++) {
		u32 span = ALIGN(buf->frag[i].len, buf->grain);

		fragbuf_unmap(buf, i, span);
		put_memory(&buf->shape, buf->frag[i].addr, span);
		bytes += span;
		fragbuf_breathe(i, may_sleep);
	}
	fragbuf_count(FRAGBUF_MAPPINGS, -(long)buf->nr_frags);
	fragbuf_count(FRAGBUF_BYTES, -bytes);
	buf->nr_frags = 0;
	buf->size = 0;
}

/* The shortest that the next fragment can be, if the rest is still to fit. */
static u32 shortest_next(const struct fragbuf *buf, u32 total, const struct fragbuf_geometry *geo)
{
	if (buf->shape.frag_size)
		return buf->shape.frag_size;
	return max(fragbuf_frag_floor(total - buf->size, geo->max_sge - buf->nr_frags),
		   buf->nr_frags ? 0 : fragbuf_frag_floor(buf->shape.head + 1, 1));
}

static int add_frags(struct fragbuf *buf, u32 total, const struct fragbuf_geometry *geo, gfp_t gfp)
{
	bool may_sleep = gfpflags_allow_blocking(gfp);
	u32 step = geo->frag_size, slots = geo->min_sge;

	while (buf->size < total) {
		u32 len = min(step, total - buf->size);
		bool last_resort = len <= shortest_next(buf, total, geo);
		int err;

		if (buf->nr_frags == slots) {
			slots += DIV_ROUND_UP(total - buf->size, step);
			err = fragbuf_grow_table(buf, slots, gfp);
			if (err)
				return err;
		}

		err = add_frag(buf, len, last_resort ? gfp : fragbuf_gfp_cheap(gfp));
		if (err == -ENOMEM && !last_resort) {
			step = roundup_pow_of_two(len) / 2;
		} else if (err) {
			return err;
		} else if ((buf->flags & FRAGBUF_F_SYNC) && fragbuf_loses_zeroes(buf)) {
			/* Only a mapping tells whether it bounces, so start again. */
			drop_frags(buf, may_sleep);
			buf->map_dir = DMA_BIDIRECTIONAL;
			step = geo->frag_size;
		}
		fragbuf_breathe(buf->nr_frags, may_sleep);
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

/* Everything but the PD. For @movable, see fragbuf_new(). */
struct fragbuf *fragbuf_create(struct ib_device *dev, const struct fragbuf_shape *shape,
			       size_t size, bool movable, gfp_t gfp)
{
	struct fragbuf_geometry geo;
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
	err = add_frags(buf, shape->head + size, &geo, gfp);
	if (err)
		goto err_drop;

	if (shape->head)
		fragbuf_move_head(buf, shape->head);
	trace_fragbuf_alloc(buf, size, buf->nr_frags, 0);
	return buf;

err_drop:
	drop_frags(buf, gfpflags_allow_blocking(gfp));
	fragbuf_dispose(buf, gfpflags_allow_blocking(gfp));
err_count:
	fragbuf_count(FRAGBUF_FAILURES, 1);
err_trace:
	trace_fragbuf_alloc(NULL, size, geo.min_sge, err);
	return ERR_PTR(err);
}

struct fragbuf *fragbuf_alloc(struct ib_pd *pd, const struct fragbuf_attr *attr, gfp_t gfp)
{
	struct fragbuf_shape shape;
	struct fragbuf *buf;

	if (!pd || !attr || fragbuf_shape_init(&shape, pd->device, attr))
		return ERR_PTR(-EINVAL);

	buf = fragbuf_create(pd->device, &shape, attr->size, false, gfp);
	if (!IS_ERR(buf))
		buf->pd = pd;
	return buf;
}
EXPORT_SYMBOL_GPL(fragbuf_alloc);
