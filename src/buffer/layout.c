// SPDX-License-Identifier: GPL-2.0
/* From attributes and device limits to a fragment layout. Nothing here allocates. */
#include <linux/log2.h>

#include "../core/memory.h"
#include "layout.h"

int fragbuf_layout_init(struct fragbuf_layout *layout, struct ib_device *dev,
			const struct fragbuf_attr *attr)
{
	struct fragbuf_backing *backing = attr->backing;
	bool on_node = attr->flags & FRAGBUF_ON_NODE;
	u32 align = attr->align ?: 1;

	if (!valid_dma_direction(attr->dir) ||
	    attr->flags & ~(FRAGBUF_TRUSTED_PEER | FRAGBUF_ON_NODE) ||
	    !is_power_of_2(align) || align > PAGE_SIZE || attr->align_offset >= align ||
	    attr->headroom > KMALLOC_MAX_SIZE)
		return -EINVAL;
	if (backing && (!backing->ops || !backing->ops->alloc || !backing->ops->free))
		return -EINVAL;
	if (on_node && !fragbuf_node_valid(attr->node))
		return -EINVAL;

	layout->backing = backing ?: &fragbuf_backing_kmalloc;
	layout->frag_size = min_t(size_t, attr->frag_size, SZ_2G);
	layout->max_sge = attr->max_sge ?: U32_MAX;
	layout->head = attr->headroom + ((attr->align_offset - attr->headroom) & (align - 1));
	layout->align_shift = __ffs(max(fragbuf_cache_line(), align));
	layout->node = on_node ? attr->node : ibdev_to_node(dev);
	layout->dir = attr->dir;
	layout->trusted = !!(attr->flags & FRAGBUF_TRUSTED_PEER);
	return 0;
}

bool fragbuf_layout_equal(const struct fragbuf_layout *a, const struct fragbuf_layout *b)
{
	return a->backing == b->backing && a->frag_size == b->frag_size &&
	       a->max_sge == b->max_sge && a->head == b->head && a->node == b->node &&
	       a->align_shift == b->align_shift && a->dir == b->dir && a->trusted == b->trusted;
}

/* The shortest automatic fragment with which @frags of them hold @bytes. */
u32 fragbuf_min_frag(u32 bytes, u32 frags)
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
static u32 auto_frag_size(const struct fragbuf_dev *dev, const struct fragbuf_layout *layout,
			  u32 total)
{
	u32 max_frag, needed, postable;

	if (total <= PAGE_SIZE)
		return PAGE_SIZE;

	max_frag = rounddown_pow_of_two(min_t(size_t, dev->max_run, KMALLOC_MAX_SIZE));
	needed = max(fragbuf_min_frag(total, layout->max_sge),
		     fragbuf_min_frag(layout->head + 1, 1));
	postable = fragbuf_min_frag(total, device_sge(dev->ib, layout->dir));
	if (postable <= max_frag)
		needed = max(needed, postable);
	return min(max_t(u32, needed, FRAGBUF_AUTO_FRAG_SIZE), max_frag);
}

static int refuse(struct fragbuf_geometry *geo, enum fragbuf_limit limit, int err)
{
	geo->limit = limit;
	return err;
}

/* Fills in @geo, which starts zeroed, up to the first limit that the layout breaks. */
int fragbuf_plan(const struct fragbuf_dev *dev, const struct fragbuf_layout *layout, size_t size,
		 struct fragbuf_geometry *geo)
{
	u32 total = layout->head + size, step;

	if (size > FRAGBUF_MAX_SIZE)
		return refuse(geo, FRAGBUF_LIMIT_SIZE, -E2BIG);
	step = layout->frag_size ?: auto_frag_size(dev, layout, total);
	if (!size || step <= layout->head)
		return refuse(geo, FRAGBUF_LIMIT_ATTR, -EINVAL);

	geo->frag_size = min(step, total);
	geo->min_sge = DIV_ROUND_UP(total, step);
	geo->max_sge = geo->min_sge;
	if (geo->min_sge > FRAGBUF_MAX_FRAGS)
		return refuse(geo, FRAGBUF_LIMIT_FRAGS, -E2BIG);
	/* Every device can map a page, so only longer fragments have a limit. */
	if (geo->frag_size > PAGE_SIZE && layout->frag_size &&
	    (geo->frag_size > KMALLOC_MAX_SIZE || geo->frag_size > dev->max_run))
		return refuse(geo, FRAGBUF_LIMIT_FRAG_SIZE, -EINVAL);
	if (geo->min_sge > layout->max_sge)
		return refuse(geo, FRAGBUF_LIMIT_MAX_SGE, -EMSGSIZE);

	if (!layout->frag_size)
		geo->max_sge = min3((u32)PFN_UP(total), layout->max_sge, (u32)FRAGBUF_MAX_FRAGS);
	return 0;
}

static int query(struct ib_device *ib, const struct fragbuf_attr *attr,
		 struct fragbuf_geometry *geo)
{
	const struct fragbuf_dev *dev = fragbuf_dev_of(ib);
	struct fragbuf_layout layout;
	int err;

	if (!dev)
		return refuse(geo, FRAGBUF_LIMIT_ATTR, -ENODEV);
	if (!attr || fragbuf_layout_init(&layout, ib, attr))
		return refuse(geo, FRAGBUF_LIMIT_ATTR, -EINVAL);

	err = fragbuf_plan(dev, &layout, attr->size, geo);
	if (!err && geo->max_sge > device_sge(ib, layout.dir))
		geo->limit = FRAGBUF_LIMIT_DEVICE_SGE;
	return err;
}

int fragbuf_query(struct ib_device *ib, const struct fragbuf_attr *attr,
		  struct fragbuf_geometry *geo)
{
	int err;

	*geo = (struct fragbuf_geometry){};
	if (!ib)
		return refuse(geo, FRAGBUF_LIMIT_ATTR, -EINVAL);
	if (!ib_device_try_get(ib))
		return refuse(geo, FRAGBUF_LIMIT_ATTR, -ENODEV);
	err = query(ib, attr, geo);
	ib_device_put(ib);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_query);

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
EXPORT_SYMBOL_FRAGBUF(fragbuf_limit_text);
