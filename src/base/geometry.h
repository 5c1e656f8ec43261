/* SPDX-License-Identifier: GPL-2.0 */
/* From attributes and device limits to a fragment layout. Nothing here allocates. */
#ifndef FRAGBUF_GEOMETRY_H
#define FRAGBUF_GEOMETRY_H

#include <linux/slab.h>
#include <fragbuf/backing.h>
#include <fragbuf/buffer.h>

#include "../compat/compat.h"

/**
 * struct fragbuf_shape - checked attributes, apart from the size
 * @backing: never NULL
 * @frag_size: 0 for automatic
 * @max_sge: U32_MAX for any
 * @head: the bytes of the first fragment that lie before the data
 * @align: a power of two, no less than a cache line
 * @node: the preferred node, or NUMA_NO_NODE
 * @dir: what the client may do
 * @trusted: nothing is cleared
 */
struct fragbuf_shape {
	struct fragbuf_backing *backing;
	u32 frag_size;
	u32 max_sge;
	u32 head;
	u32 align;
	int node;
	u8 dir;
	bool trusted;
};

/* Memory that a device writes must not share a unit of this size with anything. */
static inline u32 fragbuf_cache_line(void)
{
	return max_t(u32, L1_CACHE_BYTES, dma_get_cache_alignment());
}

u32 fragbuf_max_frag(struct ib_device *dev);
int fragbuf_shape_init(struct fragbuf_shape *shape, struct ib_device *dev,
		       const struct fragbuf_attr *attr);
u32 fragbuf_auto_frag_size(struct ib_device *dev, u32 total, u32 head, u32 max_sge,
			   enum dma_data_direction dir);
u32 fragbuf_frag_floor(u32 bytes, u32 frags);
u32 fragbuf_mr_max_pages(const struct ib_device *dev);

/* Drivers that offer larger pages do not all program them, so stay at or below ours. */
static inline u32 fragbuf_mr_page_size(const struct ib_device *dev)
{
	u32 offered = dev->attrs.page_size_cap;
	u32 small = offered & (2 * PAGE_SIZE - 1);

	if (small)
		return rounddown_pow_of_two(small);
	return offered ? BIT(__ffs(offered)) : PAGE_SIZE;
}

/* Whether @attr is valid and sets only what fragbuf_basic_shape() reads. */
static inline bool fragbuf_is_basic(const struct fragbuf_attr *attr)
{
	return valid_dma_direction(attr->dir) && !attr->backing &&
	       !(attr->flags | attr->align | attr->align_offset | attr->headroom);
}

static __always_inline struct fragbuf_shape fragbuf_basic_shape(struct ib_device *dev,
								const struct fragbuf_attr *attr)
{
	return (struct fragbuf_shape){
		.backing	= &fragbuf_backing_kmalloc,
		.frag_size	= min_t(size_t, attr->frag_size, SZ_2G),
		.max_sge	= attr->max_sge ?: U32_MAX,
		.align		= fragbuf_cache_line(),
		.node		= ibdev_to_node(dev),
		.dir		= attr->dir,
	};
}

static inline int fragbuf_refuse(struct fragbuf_geometry *geo, enum fragbuf_limit limit, int err)
{
	geo->limit = limit;
	return err;
}

/* Fills in @geo, which starts zeroed, as far as no limit is broken. */
static __always_inline int fragbuf_plan(struct ib_device *dev, const struct fragbuf_shape *shape,
					size_t size, struct fragbuf_geometry *geo)
{
	u32 total = shape->head + size, step;

	if (size > FRAGBUF_MAX_SIZE)
		return fragbuf_refuse(geo, FRAGBUF_LIMIT_SIZE, -E2BIG);
	step = shape->frag_size ?:
	       fragbuf_auto_frag_size(dev, total, shape->head, shape->max_sge, shape->dir);
	if (!size || step <= shape->head)
		return fragbuf_refuse(geo, FRAGBUF_LIMIT_ATTR, -EINVAL);

	geo->frag_size = min(step, total);
	geo->min_sge = DIV_ROUND_UP(total, step);
	geo->max_sge = geo->min_sge;
	if (geo->min_sge > FRAGBUF_MAX_FRAGS)
		return fragbuf_refuse(geo, FRAGBUF_LIMIT_FRAGS, -E2BIG);
	/* Any device maps a page, and asking how much more is slow. */
	if (geo->frag_size > PAGE_SIZE && shape->frag_size &&
	    (geo->frag_size > KMALLOC_MAX_SIZE || geo->frag_size > fragbuf_max_frag(dev)))
		return fragbuf_refuse(geo, FRAGBUF_LIMIT_FRAG_SIZE, -EINVAL);
	if (geo->min_sge > shape->max_sge)
		return fragbuf_refuse(geo, FRAGBUF_LIMIT_MAX_SGE, -EMSGSIZE);

	if (!shape->frag_size)
		geo->max_sge = min3((u32)PFN_UP(total), shape->max_sge, (u32)FRAGBUF_MAX_FRAGS);
	return 0;
}

/*
 * Every fragment is allocated and mapped as a multiple of this. Where a layout
 * can be registered that is a page: a shorter tail would start in the middle of
 * one, in the slab or in a bounce buffer, and so leave a gap.
 */
static inline u32 fragbuf_grain(const struct fragbuf_shape *shape, u32 size)
{
	u32 total = shape->head + size;

	if (total > (shape->frag_size ?: PAGE_SIZE) && PAGE_ALIGNED(shape->frag_size))
		return PAGE_SIZE;
	/* A bounce buffer aligns what is shorter than a page to 2 KiB only. */
	if (shape->align > SZ_2K)
		return PAGE_SIZE;
	return shape->align;
}

/* True if syncs for this device do cache maintenance. */
static inline bool fragbuf_noncoherent(struct ib_device *dev)
{
	return !ib_uses_virt_dma(dev) && !dev_is_dma_coherent(dev->dma_device);
}

#endif /* FRAGBUF_GEOMETRY_H */
