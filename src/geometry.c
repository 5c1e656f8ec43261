// SPDX-License-Identifier: GPL-2.0
/* From attributes and device limits to a fragment layout. Nothing here allocates. */
#include <linux/log2.h>
#include <linux/nodemask.h>
#include <linux/slab.h>
#include <fragbuf/backing.h>

#include "geometry.h"

/*
 * Where an automatic layout starts: the most that a bounce buffer takes, and
 * small enough that rounding up the last fragment wastes little.
 */
#define AUTO_FRAG_SIZE	SZ_256K

/* The longest fragment for this device, in whole pages. */
u32 fragbuf_max_frag(struct ib_device *dev)
{
	size_t max = min_t(size_t, ib_dma_max_seg_size(dev), FRAGBUF_MAX_SIZE);

	if (!ib_uses_virt_dma(dev))
		max = min(max, dma_max_mapping_size(dev->dma_device));
	return max_t(size_t, max & PAGE_MASK, PAGE_SIZE);
}

int fragbuf_shape_init(struct fragbuf_shape *shape, struct ib_device *dev,
		       const struct fragbuf_attr *attr)
{
	u32 align = attr->align ?: 1;

	if (!valid_dma_direction(attr->dir) ||
	    attr->flags & ~(FRAGBUF_TRUSTED_PEER | FRAGBUF_ON_NODE) ||
	    !is_power_of_2(align) || align > PAGE_SIZE || attr->align_offset >= align ||
	    attr->headroom > KMALLOC_MAX_SIZE)
		return -EINVAL;

	shape->backing = attr->backing ?: &fragbuf_backing_kmalloc;
	if (!shape->backing->ops || !shape->backing->ops->alloc || !shape->backing->ops->free)
		return -EINVAL;

	if (attr->flags & FRAGBUF_ON_NODE) {
		if (attr->node < 0 || attr->node >= nr_node_ids || !node_online(attr->node))
			return -EINVAL;
		shape->node = attr->node;
	} else {
		shape->node = ibdev_to_node(dev);
	}

	shape->frag_size = min_t(size_t, attr->frag_size, SZ_2G);
	shape->max_sge = attr->max_sge ?: U32_MAX;
	shape->head = attr->headroom + ((attr->align_offset - attr->headroom) & (align - 1));
	shape->align = max(align, fragbuf_cache_line());
	shape->dir = attr->dir;
	shape->trusted = attr->flags & FRAGBUF_TRUSTED_PEER;
	return 0;
}

/* The shortest automatic fragment with which @frags of them hold @bytes. */
u32 fragbuf_frag_floor(u32 bytes, u32 frags)
{
	u32 even = DIV_ROUND_UP(bytes, min_t(u32, frags, FRAGBUF_MAX_FRAGS));

	return roundup_pow_of_two(max_t(u32, even, PAGE_SIZE));
}

static u32 auto_frag_size(const struct fragbuf_shape *shape, u32 total, u32 max_frag, u32 dev_sge)
{
	u32 needed = max(fragbuf_frag_floor(total, shape->max_sge),
			 fragbuf_frag_floor(shape->head + 1, 1));
	u32 postable = fragbuf_frag_floor(total, dev_sge);

	max_frag = rounddown_pow_of_two(max_frag);
	if (postable <= max_frag)
		needed = max(needed, postable);
	return min(max_t(u32, needed, AUTO_FRAG_SIZE), max_frag);
}

static u32 device_sge(const struct ib_device *dev, enum dma_data_direction dir)
{
	int send = dir == DMA_FROM_DEVICE ? INT_MAX : dev->attrs.max_send_sge;
	int recv = dir == DMA_TO_DEVICE ? INT_MAX : dev->attrs.max_recv_sge;

	return max(min(send, recv), 1);
}

static int refuse(struct fragbuf_geometry *geo, enum fragbuf_limit limit, int err)
{
	geo->limit = limit;
	return err;
}

int fragbuf_plan(struct ib_device *dev, const struct fragbuf_shape *shape, size_t size,
		 struct fragbuf_geometry *geo)
{
	u32 dev_sge = device_sge(dev, shape->dir);
	u32 max_frag = PAGE_SIZE, total, step;

	*geo = (struct fragbuf_geometry){};
	if (size > FRAGBUF_MAX_SIZE)
		return refuse(geo, FRAGBUF_LIMIT_SIZE, -E2BIG);

	total = shape->head + size;
	/* Any device maps a page, and asking how much more is slow. */
	if (min_not_zero(shape->frag_size, total) > PAGE_SIZE)
		max_frag = min_t(size_t, fragbuf_max_frag(dev), KMALLOC_MAX_SIZE);
	step = size ? shape->frag_size ?: auto_frag_size(shape, total, max_frag, dev_sge) : 0;
	if (step <= shape->head)
		return refuse(geo, FRAGBUF_LIMIT_ATTR, -EINVAL);

	geo->frag_size = min(step, total);
	geo->min_sge = DIV_ROUND_UP(total, step);
	geo->max_sge = geo->min_sge;
	if (geo->min_sge > FRAGBUF_MAX_FRAGS)
		return refuse(geo, FRAGBUF_LIMIT_FRAGS, -E2BIG);
	if (geo->frag_size > max_frag)
		return refuse(geo, FRAGBUF_LIMIT_FRAG_SIZE, -EINVAL);
	if (geo->min_sge > shape->max_sge)
		return refuse(geo, FRAGBUF_LIMIT_MAX_SGE, -EMSGSIZE);

	if (!shape->frag_size)
		geo->max_sge = min3((u32)PFN_UP(total), shape->max_sge, (u32)FRAGBUF_MAX_FRAGS);
	if (geo->min_sge > dev_sge)
		geo->limit = FRAGBUF_LIMIT_DEVICE_SGE;
	return 0;
}

/*
 * Every fragment is allocated and mapped as a multiple of this. Where a layout
 * can be registered that is a page: a shorter tail would start in the middle of
 * one, in the slab or in a bounce buffer, and so leave a gap.
 */
u32 fragbuf_grain(const struct fragbuf_shape *shape, u32 size)
{
	u32 total = shape->head + size;

	if (total > (shape->frag_size ?: PAGE_SIZE) && PAGE_ALIGNED(shape->frag_size))
		return PAGE_SIZE;
	return shape->align;
}

/* Drivers that offer larger pages do not all program them, so stay at or below ours. */
u32 fragbuf_mr_page_size(const struct ib_device *dev)
{
	u32 offered = dev->attrs.page_size_cap;
	u32 small = offered & (2 * PAGE_SIZE - 1);

	if (small)
		return rounddown_pow_of_two(small);
	return offered ? BIT(__ffs(offered)) : PAGE_SIZE;
}

/* 0 if the device has no fast registration. */
u32 fragbuf_mr_max_pages(const struct ib_device *dev)
{
	if (!(dev->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) ||
	    !dev->ops.alloc_mr || !dev->ops.map_mr_sg)
		return 0;
	return dev->attrs.max_fast_reg_page_list_len;
}

int fragbuf_query(struct ib_device *dev, const struct fragbuf_attr *attr,
		  struct fragbuf_geometry *geo)
{
	struct fragbuf_shape shape;

	if (dev && attr && !fragbuf_shape_init(&shape, dev, attr))
		return fragbuf_plan(dev, &shape, attr->size, geo);

	*geo = (struct fragbuf_geometry){ .limit = FRAGBUF_LIMIT_ATTR };
	return -EINVAL;
}
EXPORT_SYMBOL_GPL(fragbuf_query);

const char *fragbuf_limit_text(enum fragbuf_limit limit)
{
	static const char * const texts[] = {
		[FRAGBUF_LIMIT_NONE]		= "within every limit",
		[FRAGBUF_LIMIT_ATTR]		= "an attribute is invalid",
		[FRAGBUF_LIMIT_SIZE]		= "larger than 1 GiB",
		[FRAGBUF_LIMIT_FRAGS]		= "more than 262144 fragments",
		[FRAGBUF_LIMIT_FRAG_SIZE]	= "a fragment is too long to allocate and map",
		[FRAGBUF_LIMIT_MAX_SGE]		= "more fragments than max_sge",
		[FRAGBUF_LIMIT_DEVICE_SGE]	= "more fragments than the device has SGEs",
	};

	return (unsigned int)limit < ARRAY_SIZE(texts) ? texts[limit] : "unknown limit";
}
EXPORT_SYMBOL_GPL(fragbuf_limit_text);
