// SPDX-License-Identifier: GPL-2.0
/* Buffers that have their own memory. */
#include <linux/mm.h>
#include <fragbuf/backing.h>

#include "../core/trace.h"
#include "../compat/fault.h"
#include "alloc.h"
#include "dma.h"

/* The default backing is called directly, which spares a retpoline. */
static void *get_memory(struct fragbuf_backing *backing, u32 len, gfp_t gfp, int node)
{
	if (backing == &fragbuf_backing_kmalloc)
		return fragbuf_kmalloc_frag(len, gfp, node);
	return fragbuf_backing_alloc(backing, len, gfp, node);
}

static void put_memory(struct fragbuf_backing *backing, void *addr, u32 len)
{
	if (backing == &fragbuf_backing_kmalloc)
		kfree(addr);
	else
		fragbuf_backing_free(backing, addr, len);
}

/* A client's backing may break its contract. That is an error here, before the DMA API warns. */
static bool mappable(const void *addr, u32 len, u32 align)
{
	return IS_ALIGNED((unsigned long)addr, align) && virt_addr_valid(addr) &&
	       virt_addr_valid(addr + len - 1);
}

static int map_frag(struct fragbuf *buf, void *addr, u32 len)
{
	u64 *dma = &buf->sge[buf->nr_frags].addr;

	if (fragbuf_should_fail(FRAGBUF_FAIL_MAP, len) ||
	    fragbuf_ib_dma_map_single(buf->dev->ib, addr, len, buf->map_dir, dma))
		return -ENOMEM;
	fragbuf_note_mapping(buf, *dma);
	return 0;
}

static int add_frag(struct fragbuf *buf, u32 len, gfp_t gfp)
{
	struct fragbuf_backing *backing = buf->layout.backing;
	u32 alloc_len = ALIGN(len, BIT(buf->frag_shift));
	void *addr;
	int err;

	if (fragbuf_should_fail(FRAGBUF_FAIL_ALLOC, alloc_len))
		return -ENOMEM;
	addr = get_memory(backing, alloc_len, gfp, buf->layout.node);
	if (!addr)
		return -ENOMEM;

	if (fragbuf_is_builtin(backing) || mappable(addr, alloc_len, BIT(buf->frag_shift)))
		err = map_frag(buf, addr, alloc_len);
	else
		err = -EINVAL;
	if (err) {
		put_memory(backing, addr, alloc_len);
		return err;
	}

	buf->frag[buf->nr_frags++] = (struct fragbuf_frag){
		.addr	= addr,
		.start	= buf->size,
		.len	= len,
	};
	buf->size += len;
	fragbuf_count(FRAGBUF_MAPPINGS, 1);
	fragbuf_count(FRAGBUF_BYTES, fragbuf_footprint(backing, alloc_len));
	this_cpu_inc(fragbuf_stats.sizes[fragbuf_size_class(alloc_len)]);
	return 0;
}

static void drop_frags(struct fragbuf *buf, enum fragbuf_context ctx)
{
	struct fragbuf_backing *backing = buf->layout.backing;
	u32 i;

	if (buf->nr_frags && fragbuf_origin(buf))
		fragbuf_move_head(buf, 0);

	for (i = 0; i < buf->nr_frags; i++) {
		u32 alloc_len = ALIGN(buf->frag[i].len, BIT(buf->frag_shift));

		fragbuf_ib_dma_unmap_single(buf->dev->ib, buf->sge[i].addr, alloc_len,
					    buf->map_dir);
		put_memory(backing, buf->frag[i].addr, alloc_len);
		fragbuf_count(FRAGBUF_BYTES, -(long)fragbuf_footprint(backing, alloc_len));
		fragbuf_cond_resched(i, ctx);
	}
	fragbuf_count(FRAGBUF_MAPPINGS, -(long)buf->nr_frags);
}

/* The shortest that the next fragment can be, if the rest is still to fit. */
static u32 shortest_next(const struct fragbuf *buf, u32 total, u32 max_sge)
{
	return max(fragbuf_min_frag(total - buf->size, max_sge - buf->nr_frags),
		   buf->nr_frags ? 0 : fragbuf_min_frag(buf->layout.head + 1, 1));
}

/* An automatic layout halves its fragment length whenever an allocation would need reclaim. */
static int add_frags(struct fragbuf *buf, u32 total, const struct fragbuf_geometry *geo, gfp_t gfp)
{
	enum fragbuf_context ctx = fragbuf_gfp_context(gfp);
	u32 step = geo->frag_size, entries = geo->min_sge;

	while (buf->size < total) {
		u32 len = min(step, total - buf->size);
		bool exact = buf->layout.frag_size ||
			     len <= shortest_next(buf, total, geo->max_sge);
		int err;

		if (buf->nr_frags == entries) {
			entries += DIV_ROUND_UP(total - buf->size, step);
			err = fragbuf_grow_table(buf, entries, gfp);
			if (err)
				return err;
		}

		err = add_frag(buf, len, exact ? gfp : fragbuf_gfp_cheap(gfp));
		if (err == -ENOMEM && !exact)
			step = roundup_pow_of_two(len) / 2;
		else if (err)
			return err;
		fragbuf_cond_resched(buf->nr_frags, ctx);
	}
	return 0;
}

/* Gives @buf its memory. A large buffer is zeroed now, so that no interrupt has to do it. */
static int populate(struct fragbuf *buf, u32 size, const struct fragbuf_geometry *geo, gfp_t gfp)
{
	bool clear = fragbuf_zeroes_early(buf, size, fragbuf_gfp_context(gfp));
	/* The allocator does the zeroing where it can, since init_on_alloc makes that free. */
	bool zeroed = clear && fragbuf_is_builtin(buf->layout.backing);
	int err;

	err = add_frags(buf, buf->layout.head + size, geo, zeroed ? gfp | __GFP_ZERO : gfp);
	if (err)
		return err;

	if (buf->layout.head)
		fragbuf_move_head(buf, buf->layout.head);
	if (!fragbuf_is_builtin(buf->layout.backing) || !want_init_on_alloc(gfp))
		buf->stale_to = size;
	if (zeroed)
		buf->zeroed_to = size;
	else if (clear)
		fragbuf_zero_for_device(buf, size, FRAGBUF_MAY_SLEEP);
	return 0;
}

struct fragbuf *fragbuf_destroy(struct fragbuf *buf, enum fragbuf_context ctx)
{
	trace_fragbuf_unmap(buf, buf->size, buf->nr_frags, 0);
	drop_frags(buf, ctx);
	fragbuf_delete(buf, ctx);
	return NULL;
}

/* Makes a buffer with its memory. The caller sets pd and release. @movable is fragbuf_new()'s. */
struct fragbuf *fragbuf_create(struct fragbuf_dev *dev, const struct fragbuf_layout *layout,
			       size_t size, bool movable, gfp_t gfp)
{
	struct fragbuf_geometry geo = {};
	struct fragbuf *buf;
	int err;

	err = fragbuf_plan(dev, layout, size, &geo);
	if (err)
		goto err_trace;

	gfp = fragbuf_gfp(gfp);
	err = -ENOMEM;
	buf = fragbuf_new(dev, layout, geo.min_sge, movable, gfp);
	if (!buf)
		goto err_trace;

	buf->kind = FRAGBUF_KIND_ALLOCATED;
	buf->frag_shift = __ffs(fragbuf_frag_align(layout, size));
	err = populate(buf, size, &geo, gfp);
	if (err)
		goto err_drop;

	trace_fragbuf_alloc(buf, size, buf->nr_frags, 0);
	return buf;

err_drop:
	drop_frags(buf, fragbuf_gfp_context(gfp));
	fragbuf_delete(buf, fragbuf_gfp_context(gfp));
err_trace:
	trace_fragbuf_alloc(NULL, size, geo.min_sge, err);
	return ERR_PTR(err);
}

static struct fragbuf *release_plain(struct fragbuf *buf, enum fragbuf_context ctx)
{
	struct fragbuf_dev *dev = buf->dev;

	fragbuf_destroy(buf, ctx);
	this_cpu_dec(*dev->nr_unpooled);
	return NULL;
}

/* Finishes a new buffer that belongs to no pool or arena. */
void fragbuf_make_plain(struct fragbuf *buf, struct ib_pd *pd)
{
	buf->pd = pd;
	buf->release = release_plain;
	this_cpu_inc(*buf->dev->nr_unpooled);
}

struct fragbuf *fragbuf_alloc(struct ib_pd *pd, const struct fragbuf_attr *attr, gfp_t gfp)
{
	struct fragbuf_layout layout;
	struct fragbuf_dev *dev;
	struct fragbuf *buf;

	if (!pd || !attr || fragbuf_layout_init(&layout, pd->device, attr))
		return fragbuf_failed_ptr(-EINVAL);

	dev = fragbuf_dev_of(pd->device);
	if (!dev)
		return fragbuf_failed_ptr(-ENODEV);
	buf = fragbuf_create(dev, &layout, attr->size, false, gfp);
	if (IS_ERR(buf))
		return fragbuf_failed_ptr(PTR_ERR(buf));
	fragbuf_make_plain(buf, pd);
	return buf;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_alloc);
