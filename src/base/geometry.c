// SPDX-License-Identifier: GPL-2.0
/* From attributes and device limits to a fragment layout. Nothing here allocates. */
#include <linux/log2.h>
#include <linux/nodemask.h>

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
	const struct fragbuf_backing *backing = attr->backing;
	u32 align = attr->align ?: 1;

	if (!valid_dma_direction(attr->dir) ||
	    attr->flags & ~(FRAGBUF_TRUSTED_PEER | FRAGBUF_ON_NODE) ||
	    !is_power_of_2(align) || align > PAGE_SIZE || attr->align_offset >= align ||
	    attr->headroom > KMALLOC_MAX_SIZE)
		return -EINVAL;

	*shape = fragbuf_basic_shape(dev, attr);
	if (backing) {
		if (!backing->ops || !backing->ops->alloc || !backing->ops->free)
			return -EINVAL;
		shape->backing = attr->backing;
	}
	if (attr->flags & FRAGBUF_ON_NODE) {
		if (attr->node < 0 || attr->node >= nr_node_ids || !node_online(attr->node))
			return -EINVAL;
		shape->node = attr->node;
	}
	shape->head = attr->headroom + ((attr->align_offset - attr->headroom) & (align - 1));
	shape->align = max(shape->align, align);
	shape->trusted = attr->flags & FRAGBUF_TRUSTED_PEER;
	return 0;
}

/* The shortest automatic fragment with which @frags of them hold @bytes. */
u32 fragbuf_frag_floor(u32 bytes, u32 frags)
{
	u32 even = DIV_ROUND_UP(bytes, min_t(u32, frags, FRAGBUF_MAX_FRAGS));

	return roundup_pow_of_two(max_t(u32, even, PAGE_SIZE));
}

static u32 device_sge(const struct ib_device *dev, enum dma_data_direction dir)
{
	int send = dir == DMA_FROM_DEVICE ? INT_MAX : dev->attrs.max_send_sge;
	int recv = dir == DMA_TO_DEVICE ? INT_MAX : dev->attrs.max_recv_sge;

	return max(min(send, recv), 1);
}

/* The fragment length that an automatic layout of @total bytes tries first. */
u32 fragbuf_auto_frag_size(struct ib_device *dev, u32 total, u32 head, u32 max_sge,
			   enum dma_data_direction dir)
{
	u32 max_frag, needed, postable;

	if (total <= PAGE_SIZE)
		return PAGE_SIZE;

	max_frag = rounddown_pow_of_two(min_t(size_t, fragbuf_max_frag(dev), KMALLOC_MAX_SIZE));
	needed = max(fragbuf_frag_floor(total, max_sge), fragbuf_frag_floor(head + 1, 1));
	postable = fragbuf_frag_floor(total, device_sge(dev, dir));
	if (postable <= max_frag)
		needed = max(needed, postable);
	return min(max_t(u32, needed, AUTO_FRAG_SIZE), max_frag);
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
	int err;

	*geo = (struct fragbuf_geometry){};
	if (!dev || !attr || fragbuf_shape_init(&shape, dev, attr))
		return fragbuf_refuse(geo, FRAGBUF_LIMIT_ATTR, -EINVAL);

	err = fragbuf_plan(dev, &shape, attr->size, geo);
	if (!err && geo->min_sge > device_sge(dev, shape.dir))
		geo->limit = FRAGBUF_LIMIT_DEVICE_SGE;
	return err;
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
