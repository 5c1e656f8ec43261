// SPDX-License-Identifier: GPL-2.0
/* An I/O's attributes, and what it takes at worst. */
#include "io.h"

#define ALL_FLAGS	(FRAGBUF_IO_P2PDMA | FRAGBUF_IO_OWNS_EDGES | FRAGBUF_IO_PARTIAL)

/* Checks @given, and fills in the defaults. */
int fragbuf_io_resolve_attr(struct fragbuf_io_attr *attr, const struct fragbuf_io_attr *given)
{
	if (!given || given->flags & ~ALL_FLAGS)
		return -EINVAL;
	if (given->max_len > FRAGBUF_MAX_SIZE || given->max_parts > FRAGBUF_MAX_FRAGS ||
	    given->max_segs > FRAGBUF_MAX_FRAGS)
		return -E2BIG;

	*attr = *given;
	if (!attr->max_len)
		attr->max_len = SZ_1M;
	attr->max_parts = max(given->max_parts, 1U);
	attr->max_segs = max(given->max_segs, 1U);
	return 0;
}

/* The runs beyond one for each page of its length: a part can start and end inside a page. */
static u32 extra_runs(const struct fragbuf_io_attr *attr)
{
	return 2 * attr->max_parts - 1;
}

u32 fragbuf_io_max_runs(const struct fragbuf_io_attr *attr)
{
	return PFN_UP(attr->max_len) + extra_runs(attr);
}

/**
 * struct worst_case - how an I/O can be split
 * @stretches: the most pieces without a gap, each of which starts a new MR
 * @per_mr: the bytes that each full MR is sure to hold
 * @lost: bytes of the first MR of a stretch that its offset in a page can take
 */
struct worst_case {
	u64 stretches;
	u64 per_mr;
	u64 lost;
};

/* Each stretch can end just inside an MR of its own. Returns the MRs' bytes that this wastes. */
static u64 overhead(struct worst_case worst)
{
	return worst.stretches * (worst.lost + worst.per_mr - 1);
}

static u64 mrs_for(struct worst_case worst, u64 len)
{
	return div64_u64(len + overhead(worst), worst.per_mr);
}

static u64 len_for(struct worst_case worst, u64 mrs)
{
	u64 room = (mrs + 1) * worst.per_mr - 1;

	return mrs >= worst.stretches && room > overhead(worst) ? room - overhead(worst) : 0;
}

/* Where the CPU's cache is not snooped, a short run that shares a line bounces too. */
static bool edges_may_move(const struct fragbuf_dev *dev, const struct fragbuf_io_attr *attr)
{
	return dev->may_bounce || (dev->noncoherent && attr->flags & FRAGBUF_IO_OWNS_EDGES);
}

/* The worst case for MRs that hold pages, which also bounds that for MRs that hold runs. */
static struct worst_case worst_by_pages(const struct fragbuf_dev *dev,
					const struct fragbuf_io_attr *attr,
					const struct fragbuf_shape *shape, u32 mr_len)
{
	u64 unaligned = (u64)(shape->entries - 1) * shape->page_size + 1;
	struct worst_case worst = { .stretches = attr->max_parts, .per_mr = mr_len };

	/* A bounce buffer moves a part's first and last run to other offsets in their pages. */
	if (edges_may_move(dev, attr))
		worst.stretches *= 3;
	if (shape->page_size > PAGE_SIZE)
		worst.stretches = fragbuf_io_max_runs(attr);

	/* At the device's limit, an MR lacks the entry that an unaligned start needs. */
	if (unaligned < mr_len && IS_ALIGNED(mr_len, shape->page_size))
		worst.lost = shape->page_size - 1;
	else if (unaligned < mr_len)
		worst.per_mr = unaligned;
	return worst;
}

static void limit_by(struct fragbuf_io_limits *limits, const struct fragbuf_io_attr *attr,
		     struct worst_case worst)
{
	limits->max_len = clamp_t(u64, len_for(worst, attr->max_segs), limits->max_len,
				  attr->max_len);
	limits->max_mrs = min_t(u64, limits->max_mrs, mrs_for(worst, attr->max_len));
}

/* The longest MR that an I/O has a use for, and that the device allows. */
static size_t default_mr_len(const struct fragbuf_io_attr *attr, const struct fragbuf_shape *shape)
{
	u64 useful = attr->max_len;

	if (shape->type == IB_MR_TYPE_SG_GAPS)
		useful = (u64)(fragbuf_io_max_runs(attr) - 1) * PAGE_SIZE;
	return min_t(u64, useful, fragbuf_shape_max_len(shape));
}

static int query(struct ib_device *ib, const struct fragbuf_io_attr *given,
		 const struct fragbuf_mr_pool_attr *mr_attr, struct fragbuf_io_limits *limits)
{
	static const struct fragbuf_mr_pool_attr any_pool;
	const struct fragbuf_dev *dev = fragbuf_dev_of(ib);
	struct fragbuf_io_attr attr;
	struct fragbuf_shape shape;
	size_t mr_len;
	int err;

	err = fragbuf_io_resolve_attr(&attr, given);
	if (err)
		return err;
	if (!dev)
		return -ENODEV;

	if (!mr_attr)
		mr_attr = &any_pool;
	err = fragbuf_shape_for_pool(&shape, dev, mr_attr);
	if (err == -EINVAL)
		return err;
	limits->memory = fragbuf_io_struct_bytes(attr.max_segs) +
			 fragbuf_map_table_bytes(fragbuf_io_max_runs(&attr));
	if (err)
		return dev->max_mr_pages ? err : 0;

	mr_len = mr_attr->max_len;
	if (!mr_len)
		mr_len = default_mr_len(&attr, &shape);
	err = fragbuf_shape_limit(&shape, mr_len);
	if (err)
		return err;

	limits->mr_len = mr_len;
	limits->max_mrs = attr.max_segs;
	mr_len = min(mr_len, fragbuf_shape_max_len(&shape));
	limit_by(limits, &attr, worst_by_pages(dev, &attr, &shape, mr_len));
	if (shape.type == IB_MR_TYPE_SG_GAPS && shape.entries > extra_runs(&attr)) {
		u64 sure = (u64)(shape.entries - extra_runs(&attr)) * PAGE_SIZE;
		struct worst_case by_runs = { .stretches = 1, .per_mr = min_t(u64, mr_len, sure) };

		limit_by(limits, &attr, by_runs);
	}
	limits->max_send_wr = 2 * limits->max_mrs;
	return 0;
}

int fragbuf_io_query(struct ib_device *ib, const struct fragbuf_io_attr *given,
		     const struct fragbuf_mr_pool_attr *mr_attr, struct fragbuf_io_limits *limits)
{
	int err;

	*limits = (struct fragbuf_io_limits){};
	if (!ib)
		return -EINVAL;
	if (!ib_device_try_get(ib))
		return -ENODEV;
	err = query(ib, given, mr_attr, limits);
	ib_device_put(ib);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_query);
