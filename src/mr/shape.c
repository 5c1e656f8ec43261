// SPDX-License-Identifier: GPL-2.0
/* The kinds of MR that a device has, and the page size of each registration. */
#include <linux/log2.h>
#include <linux/string.h>

#include "../core/memory.h"
#include "fit.h"

enum { LARGE_OFF, LARGE_ON, LARGE_AUTO, LARGE_FORCE };

static const char * const large_names[] = { "off", "on", "auto", "force" };
static int large_pages = LARGE_AUTO;

static int set_large_pages(const char *text, const struct kernel_param *param)
{
	int mode = sysfs_match_string(large_names, text);

	if (mode < 0)
		return mode;
	WRITE_ONCE(large_pages, mode);
	return 0;
}

static int get_large_pages(char *text, const struct kernel_param *param)
{
	return sprintf(text, "%s\n", large_names[READ_ONCE(large_pages)]);
}

static const struct kernel_param_ops large_pages_ops = {
	.set	= set_large_pages,
	.get	= get_large_pages,
};
module_param_cb(large_pages, &large_pages_ops, NULL, 0644);
MODULE_PARM_DESC(large_pages,
		 "MR pages above PAGE_SIZE: auto (mlx5), off, on (drivers known to honour them), force");

/* Sets @shape to the device's longest MR of its kind. @max_page_size is a power of two, or 0. */
int fragbuf_shape_init(struct fragbuf_shape *shape, const struct fragbuf_dev *dev, bool gaps,
		       u32 max_page_size)
{
	u32 cap = min_not_zero(max_page_size, (u32)FRAGBUF_MAX_PAGE_SIZE);
	u32 offered = dev->ib->attrs.page_size_cap & (2 * cap - 1);
	int mode = READ_ONCE(large_pages);
	bool honoured = mode == LARGE_FORCE || dev->quirks & FRAGBUF_HONOURS_PAGE_SIZE;

	gaps = gaps && dev->max_mr_runs;
	shape->type = gaps ? IB_MR_TYPE_SG_GAPS : IB_MR_TYPE_MEM_REG;
	shape->entries = gaps ? dev->max_mr_runs : dev->max_mr_pages;
	shape->page_size = dev->page_size;
	if (max_page_size && max_page_size < dev->page_size)
		shape->page_size = offered && honoured ? rounddown_pow_of_two(offered) : 0;
	if (!shape->entries || !shape->page_size)
		return -EOPNOTSUPP;

	shape->page_sizes = shape->page_size;
	if (!gaps && honoured && mode != LARGE_OFF &&
	    (mode != LARGE_AUTO || dev->quirks & FRAGBUF_LARGE_BY_DEFAULT))
		shape->page_sizes |= offered & ~(shape->page_size - 1);
	return 0;
}

/* Does the same for a pool, and checks all its attributes but the count and the length. */
int fragbuf_shape_for_pool(struct fragbuf_shape *shape, const struct fragbuf_dev *dev,
			   const struct fragbuf_mr_pool_attr *attr)
{
	if (attr->flags & ~(FRAGBUF_MR_POOL_GAPS | FRAGBUF_MR_POOL_ON_NODE) ||
	    (attr->flags & FRAGBUF_MR_POOL_ON_NODE && !fragbuf_node_valid(attr->node)) ||
	    (attr->max_page_size && !is_power_of_2(attr->max_page_size)))
		return -EINVAL;
	return fragbuf_shape_init(shape, dev, attr->flags & FRAGBUF_MR_POOL_GAPS,
				  attr->max_page_size);
}

/* Cuts @shape down to what holds @max_len at any alignment, as far as the device allows. */
int fragbuf_shape_limit(struct fragbuf_shape *shape, size_t max_len)
{
	/*
	 * mlx5's longest list with gaps has four entries fewer than its longest page list. Allow
	 * the same length for both, since a run is often longer than a page.
	 */
	size_t slack = shape->type == IB_MR_TYPE_SG_GAPS && shape->entries == SZ_64K - 4 ?
		       4 * shape->page_size : 0;

	if (max_len > min_t(size_t, fragbuf_shape_max_len(shape) + slack, FRAGBUF_MAX_SIZE))
		return -EMSGSIZE;
	shape->entries = min_t(u32, DIV_ROUND_UP(max_len - 1, shape->page_size) + 1,
			       shape->entries);
	return 0;
}

/*
 * Returns the smallest page size of @sizes that makes a short list of these @len bytes, or
 * else the largest that they allow. Addresses may jump only between pages, but the ends need
 * no alignment: the MR's iova and length fence off the rest of those pages.
 */
u32 fragbuf_choose_page_size(struct scatterlist *sg, u32 nents, u32 len, u32 sizes)
{
	u64 start = sg_dma_address(sg), end = start + sg_dma_len(sg);
	u32 size = sizes & -sizes;

	while (--nents && sizes != size) {
		sg = fragbuf_sg_next(sg);
		if (sg_dma_address(sg) != end) {
			u64 jump = end | sg_dma_address(sg);

			sizes &= (jump ^ (jump - 1)) | size;
		}
		end = sg_dma_address(sg) + sg_dma_len(sg);
	}

	/* This size suffices if the range starts on a page boundary, and twice this in any case. */
	size = roundup_pow_of_two(DIV_ROUND_UP(len, FRAGBUF_SHORT_LIST));
	if ((start & (size - 1)) + len > FRAGBUF_SHORT_LIST * size)
		size *= 2;
	if (sizes < size)
		return rounddown_pow_of_two(sizes);
	return BIT(__ffs(sizes & -size));
}
