// SPDX-License-Identifier: GPL-2.0
/* Bulk I/O: what one takes at worst, making it, and its end. */
#include <linux/bitmap.h>
#include <linux/overflow.h>

#include "../base/memory.h"
#include "io.h"

/* Checks @given, and fills in the defaults. */
static int resolve_attr(struct fragbuf_io_attr *attr, const struct fragbuf_io_attr *given)
{
	if (!given || given->flags & ~(FRAGBUF_IO_P2PDMA | FRAGBUF_IO_OWNS_EDGES))
		return -EINVAL;
	if (given->max_len > FRAGBUF_MAX_SIZE || given->max_parts > FRAGBUF_MAX_FRAGS ||
	    given->max_segs > FRAGBUF_MAX_FRAGS)
		return -E2BIG;

	*attr = *given;
	attr->max_len = given->max_len ?: SZ_1M;
	attr->max_parts = given->max_parts ?: 1;
	attr->max_segs = given->max_segs ?: 1;
	return 0;
}

/* The runs beyond one for each page of its length: a part can start and end inside a page. */
static u32 extra_runs(const struct fragbuf_io_attr *attr)
{
	return 2 * attr->max_parts - 1;
}

static u32 max_runs(const struct fragbuf_io_attr *attr)
{
	return PFN_UP(attr->max_len) + extra_runs(attr);
}

static size_t struct_bytes(const struct fragbuf_io_attr *attr)
{
	return sizeof(struct fragbuf_io) + attr->max_segs * sizeof(struct fragbuf_io_key) +
	       BITS_TO_LONGS(max_runs(attr)) * sizeof(long);
}

struct fragbuf_io *fragbuf_io_alloc(struct ib_pd *pd, const struct fragbuf_io_attr *given,
				    gfp_t gfp)
{
	struct fragbuf_io_attr attr;
	int err = pd ? resolve_attr(&attr, given) : -EINVAL;
	struct fragbuf_io *io;

	if (err)
		return ERR_PTR(err);

	gfp = fragbuf_gfp(gfp);
	io = fragbuf_kvmalloc(struct_bytes(&attr), gfp);
	if (!io)
		goto err_count;
	memset(io, 0, struct_bytes(&attr));

	io->pd = pd;
	io->dev = pd->device;
	io->dir = DMA_NONE;
	io->check_edges = fragbuf_noncoherent(io->dev) && !(attr.flags & FRAGBUF_IO_OWNS_EDGES);
	/*
	 * The bytes that a peer does not write must keep their value. For a mapping
	 * DMA_FROM_DEVICE, older kernels neither copy them to a bounce buffer nor
	 * write them back from the cache.
	 */
	io->map_both_ways = fragbuf_noncoherent(io->dev) || fragbuf_may_bounce(io->dev);
	io->max_len = attr.max_len;
	io->max_keys = attr.max_segs;
	io->unsignaled_id = attr.unsignaled_id;
	io->hint = &io->hint_storage;

	fragbuf_pages_init(&io->pages, io->dev);
	io->pages.pinned = (unsigned long *)&io->keys[attr.max_segs];
	io->pages.allow_p2pdma = attr.flags & FRAGBUF_IO_P2PDMA &&
				 ib_dma_pci_p2p_dma_supported(io->dev);
	if (fragbuf_pages_reserve(&io->pages, max_runs(&attr), gfp))
		goto err_free;

	fragbuf_count(FRAGBUF_IOS, 1);
	return io;

err_free:
	fragbuf_pages_free(&io->pages);
	fragbuf_kvfree(io, fragbuf_gfp_context(gfp));
err_count:
	fragbuf_count(FRAGBUF_FAILURES, 1);
	return ERR_PTR(-ENOMEM);
}
EXPORT_SYMBOL_GPL(fragbuf_io_alloc);

static void free_io(struct fragbuf_io *io, enum fragbuf_context ctx)
{
	fragbuf_pages_free(&io->pages);
	fragbuf_kvfree(io, ctx);
	fragbuf_count(FRAGBUF_IOS, -1);
}

static void unpin_and_free(struct fragbuf_deferred *deferred)
{
	struct fragbuf_io *io = container_of(deferred, struct fragbuf_io, deferred);

	fragbuf_pages_unpin(&io->pages, 0, io->dir != DMA_TO_DEVICE, FRAGBUF_MAY_LOCK_PAGES);
	free_io(io, FRAGBUF_MAY_LOCK_PAGES);
}

/* The device has gone, and its keys with it. The memory may have a new owner by now. */
static void release_orphan(struct fragbuf_orphan *orphan)
{
	struct fragbuf_io *io = container_of(orphan, struct fragbuf_io, orphan);
	u32 i;

	for (i = 0; i < io->nr_keys; i++)
		if (io->keys[i].mr)
			fragbuf_mr_forget(io->keys[i].mr);
	if (!io->adopted)
		fragbuf_pages_unmap(&io->pages, io->dev, DMA_ATTR_SKIP_CPU_SYNC);
	fragbuf_defer(&io->deferred, unpin_and_free);
}

void fragbuf_io_free(struct fragbuf_io *io)
{
	bool empty;

	if (IS_ERR_OR_NULL(io))
		return;

	empty = io->state == FRAGBUF_IO_ADDING && !io->pages.len;
	if (empty || !fragbuf_io_abort(io)) {
		free_io(io, empty ? FRAGBUF_ATOMIC : FRAGBUF_MAY_SLEEP);
		return;
	}
	io->orphan.release = release_orphan;
	fragbuf_keep_until_removed(io->dev, &io->orphan);
}
EXPORT_SYMBOL_GPL(fragbuf_io_free);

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

/* What the stretches cost beyond their length: each can end just inside an MR of its own. */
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

/* For MRs that hold pages. It is a bound for those that hold runs, too. */
static struct worst_case worst_by_pages(struct ib_device *dev, const struct fragbuf_io_attr *attr,
					struct fragbuf_mr_size size, u32 mr_len)
{
	u64 unaligned = (u64)(size.entries - 1) * size.page_size + 1;
	struct worst_case worst = { .stretches = attr->max_parts, .per_mr = mr_len };

	/* A bounce buffer moves a part's first and last run to other offsets in their pages. */
	if (fragbuf_may_bounce(dev))
		worst.stretches *= 3;
	if (size.page_size > PAGE_SIZE)
		worst.stretches = max_runs(attr);

	/* At the device's limit, an MR lacks the entry that an unaligned start needs. */
	if (unaligned < mr_len && IS_ALIGNED(mr_len, size.page_size))
		worst.lost = size.page_size - 1;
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
static size_t default_mr_len(struct ib_device *dev, const struct fragbuf_io_attr *attr, bool gaps)
{
	u64 pages = fragbuf_mr_max_pages(dev, gaps ? IB_MR_TYPE_SG_GAPS : IB_MR_TYPE_MEM_REG);
	u64 useful = gaps ? (u64)(max_runs(attr) - 1) * PAGE_SIZE : attr->max_len;

	return min3(useful, pages * fragbuf_mr_page_size(dev), (u64)FRAGBUF_MAX_SIZE);
}

int fragbuf_io_query(struct ib_device *dev, const struct fragbuf_io_attr *given,
		     const struct fragbuf_mr_pool_attr *mr_attr, struct fragbuf_io_limits *limits)
{
	u32 flags = mr_attr ? mr_attr->flags : 0;
	size_t mr_len = mr_attr ? mr_attr->max_len : 0;
	struct fragbuf_mr_size size;
	struct fragbuf_io_attr attr;
	int err;

	*limits = (struct fragbuf_io_limits){};
	err = dev && !(flags & ~FRAGBUF_MR_POOL_GAPS) ? resolve_attr(&attr, given) : -EINVAL;
	if (err)
		return err;
	limits->memory = struct_bytes(&attr) + fragbuf_pages_table_bytes(max_runs(&attr));

	mr_len = mr_len ?: default_mr_len(dev, &attr, flags && fragbuf_has_sg_gaps(dev));
	err = fragbuf_mr_size_init(&size, dev, mr_len, flags);
	if (err)
		return err == -EOPNOTSUPP ? 0 : err;

	limits->mr_len = mr_len;
	limits->max_mrs = attr.max_segs;
	limit_by(limits, &attr, worst_by_pages(dev, &attr, size, mr_len));
	if (size.type == IB_MR_TYPE_SG_GAPS && size.entries > extra_runs(&attr)) {
		u64 sure = (u64)(size.entries - extra_runs(&attr)) * PAGE_SIZE;
		struct worst_case by_runs = { .stretches = 1, .per_mr = min_t(u64, mr_len, sure) };

		limit_by(limits, &attr, by_runs);
	}
	limits->max_send_wr = 2 * limits->max_mrs;
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_io_query);
