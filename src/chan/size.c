// SPDX-License-Identifier: GPL-2.0
/* A channel's attributes, and the sizes of its parts that follow from them. */
#include "chan.h"

#define ALL_FLAGS \
	(FRAGBUF_CHAN_RECV_PER_REQUEST | FRAGBUF_CHAN_NO_RESERVE | FRAGBUF_CHAN_ON_VECTOR)

/* Each SGE makes every entry of a queue larger, and few messages have more than these. */
#define DEFAULT_SGES	8
#define FEW_SGES	4
/* The slots' memory is held while the channel is idle. */
#define MAX_SLOT_BYTES	SZ_16K
/* A SEND completes long before its reply, so however deep a channel is, few are under way. */
#define USUAL_SENDS	64U
/* That is one completion for 16 requests, if each has a REG_MR and a SEND. */
#define MAX_UNSIGNALED	31U

static int check_attr(const struct fragbuf_chan_attr *attr, const struct ib_device *ib)
{
	const char *name = attr->name;

	if (attr->flags & ~ALL_FLAGS)
		return fragbuf_refuse(name, -EINVAL, "flags has unknown bits: %#x", attr->flags);
	if (!attr->depth)
		return fragbuf_refuse(name, -EINVAL, "depth must be at least 1");
	if (!attr->send_size || !attr->recv_size)
		return fragbuf_refuse(name, -EINVAL, "send_size and recv_size must be at least 1");
	if (attr->send_size > FRAGBUF_MAX_SIZE || attr->recv_size > FRAGBUF_MAX_SIZE)
		return fragbuf_refuse(name, -E2BIG, "send_size and recv_size can be 1 GiB at most");
	if (attr->max_ios > FRAGBUF_REQ_IOS)
		return fragbuf_refuse(name, -EINVAL, "max_ios can be 2 at most, and is %u",
				      attr->max_ios);
	if (attr->poll_ctx != IB_POLL_SOFTIRQ && attr->poll_ctx != IB_POLL_WORKQUEUE &&
	    attr->poll_ctx != IB_POLL_UNBOUND_WORKQUEUE && attr->poll_ctx != IB_POLL_DIRECT)
		return fragbuf_refuse(name, -EINVAL, "poll_ctx %d is unknown", attr->poll_ctx);
	if (attr->flags & FRAGBUF_CHAN_ON_VECTOR &&
	    (attr->comp_vector < 0 || attr->comp_vector >= ib->num_comp_vectors))
		return fragbuf_refuse(name, -EINVAL, "comp_vector is %d, but %s has %d vectors",
				      attr->comp_vector, dev_name(&ib->dev), ib->num_comp_vectors);
	return 0;
}

/* MRs with gaps cost more, so a channel takes them only if its I/Os are then longer. */
static void try_gaps(struct fragbuf_chan_sizes *sizes, const struct fragbuf_chan_attr *attr,
		     struct fragbuf_dev *dev, struct fragbuf_io_limits *limits)
{
	struct fragbuf_mr_pool_attr mrs = {
		.max_len	= attr->mr_len,
		.flags		= FRAGBUF_MR_POOL_GAPS,
	};
	struct fragbuf_io_limits with_gaps;

	if (fragbuf_io_query(dev->ib, &attr->io, &mrs, &with_gaps) ||
	    with_gaps.max_len <= limits->max_len)
		return;
	*limits = with_gaps;
	sizes->mr_flags = mrs.flags;
}

static int size_mrs(struct fragbuf_chan_sizes *sizes, const struct fragbuf_chan_attr *attr,
		    struct fragbuf_dev *dev)
{
	struct fragbuf_mr_pool_attr mrs = { .max_len = attr->mr_len };
	struct fragbuf_io_limits limits;
	int err;

	err = fragbuf_io_query(dev->ib, &attr->io, &mrs, &limits);
	if (err)
		return fragbuf_refuse(attr->name, err,
				      "mr_len is %zu, but an MR of %s holds %llu bytes",
				      attr->mr_len, dev->name,
				      (u64)dev->max_mr_pages * dev->page_size);
	if (!limits.mr_len)
		return fragbuf_refuse(attr->name, -EOPNOTSUPP,
				      "io.max_len is not 0, but %s has no fast registration",
				      dev->name);
	if ((u64)limits.mr_len * sizes->io.max_segs < attr->io.max_len)
		return fragbuf_refuse(attr->name, -EMSGSIZE,
				      "io.max_len is %zu, but io.max_segs is %u and a key of %s reaches %zu bytes",
				      attr->io.max_len, sizes->io.max_segs, dev->name,
				      limits.mr_len);
	try_gaps(sizes, attr, dev, &limits);
	/* The gaps that a bounce buffer adds are no reason to refuse: a map then covers less. */
	if (!limits.max_len && sizes->io.max_parts > sizes->io.max_segs)
		return fragbuf_refuse(attr->name, -EMSGSIZE,
				      "io.max_parts is %u, but io.max_segs is %u and a key of %s has no gaps",
				      sizes->io.max_parts, sizes->io.max_segs, dev->name);
	sizes->max_io_len = limits.max_len;
	sizes->mr_len = limits.mr_len;
	sizes->mrs_per_io = limits.max_mrs;
	return 0;
}

static int size_ios(struct fragbuf_chan_sizes *sizes, const struct fragbuf_chan_attr *attr,
		    struct fragbuf_dev *dev)
{
	struct fragbuf_io_attr io = attr->io;
	int err;

	io.max_len = max(io.max_len, attr->send_size);
	err = fragbuf_io_resolve_attr(&sizes->io, &io);
	if (err == -EINVAL)
		return fragbuf_refuse(attr->name, err, "io.flags has unknown bits: %#x", io.flags);
	if (err)
		return fragbuf_refuse(attr->name, err,
				      "io.max_len can be 1 GiB, and io.max_parts and io.max_segs %u, at most",
				      FRAGBUF_MAX_FRAGS);
	return attr->io.max_len ? size_mrs(sizes, attr, dev) : 0;
}

/* How many SGEs a queue gets, if its messages of @size can have up to @worst. */
static u32 count_sges(const struct fragbuf_chan_attr *attr, const struct fragbuf_dev *dev,
		      size_t size, size_t worst, u32 device_max)
{
	u32 max = max(device_max, 1U);

	if (fragbuf_mr_can_hold(dev, size, attr->frag_size))
		max = min(max, attr->max_sge);
	return min_t(size_t, worst, max);
}

/*
 * The receive queue's entries are most of what a driver holds for an idle channel. If an MR can
 * take over when memory is fragmented, they need only the SGEs that a buffer usually has.
 */
static u32 usual_recv_sges(const struct fragbuf_chan_attr *attr, const struct fragbuf_dev *dev)
{
	struct fragbuf_attr buf = { .size = attr->recv_size, .frag_size = attr->frag_size };
	struct fragbuf_geometry geo;

	if (!fragbuf_mr_can_hold(dev, buf.size, buf.frag_size) ||
	    fragbuf_query(dev->ib, &buf, &geo))
		return U32_MAX;
	return max_t(u32, geo.min_sge, FEW_SGES);
}

static int size_recvs(struct fragbuf_chan_sizes *sizes, const struct fragbuf_chan_attr *attr,
		      const struct fragbuf_dev *dev)
{
	const struct ib_device_attr *limits = &dev->ib->attrs;
	u32 max_wr = min(limits->max_qp_wr, limits->max_cqe / 2);
	bool per_request = attr->flags & FRAGBUF_CHAN_RECV_PER_REQUEST;
	u64 needed;

	sizes->nr_recvs = attr->nr_recvs;
	if (!per_request && !attr->nr_recvs)
		sizes->nr_recvs = attr->depth;
	needed = (u64)sizes->nr_recvs + (per_request ? attr->depth : 0);
	if (needed >= max_wr)
		return fragbuf_refuse(attr->name, -E2BIG,
				      "depth and nr_recvs take %llu RECVs, but a QP of %s has room for %u",
				      needed, dev->name, max_wr - 1);

	sizes->cap.max_recv_wr = min_t(u64, needed + fragbuf_rq_batch(attr->recv_size), max_wr);
	sizes->cap.max_recv_sge = count_sges(attr, dev, attr->recv_size,
					     fragbuf_worst_frags(attr->recv_size, attr->frag_size),
					     limits->max_recv_sge);
	sizes->cap.max_recv_sge = min(sizes->cap.max_recv_sge, usual_recv_sges(attr, dev));
	return 0;
}

static void size_slots(struct fragbuf_chan_sizes *sizes, const struct fragbuf_chan_attr *attr)
{
	size_t size = min_t(size_t, min_not_zero(attr->header_size, attr->send_size),
			    FRAGBUF_CHAN_MAX_SLOT);

	/* A sync of one slot must not touch a cache line of the next. */
	sizes->slot_size = roundup_pow_of_two(max_t(size_t, size, fragbuf_cache_line()));
	sizes->nr_slots = min(USUAL_SENDS, MAX_SLOT_BYTES / sizes->slot_size);
	sizes->max_short = size;
	sizes->max_unsignaled = min(MAX_UNSIGNALED, sizes->nr_slots / 2 - 1);
}

static int size_sends(struct fragbuf_chan_sizes *sizes, const struct fragbuf_chan_attr *attr,
		      const struct fragbuf_dev *dev)
{
	const struct ib_device_attr *limits = &dev->ib->attrs;
	u32 max_wr = min(limits->max_qp_wr, limits->max_cqe / 2);
	/* Zero-copy data has a header in front, and each part can start inside a page. */
	size_t worst = max(fragbuf_worst_frags(attr->send_size, attr->frag_size),
			   PFN_UP(attr->send_size) + 2 * sizes->io.max_parts);
	/* A post has the REG_MRs for the peer, perhaps one for the message, and a SEND. */
	u64 longest = (sizes->mr_len ? (u64)attr->max_ios * sizes->io.max_segs : 0) + 2;
	u32 each = sizes->mr_len ? 2 : 1;
	/* The entries of requests that are over may not have been retired yet. */
	u64 usual = max_t(u64, (u64)attr->depth * each,
			  min(attr->depth, USUAL_SENDS) * each + sizes->max_unsignaled + 1);

	if (2 * longest > max_wr)
		return fragbuf_refuse(attr->name, -E2BIG,
				      "io.max_segs makes a request take %llu entries, but a QP of %s has %u",
				      2 * longest, dev->name, max_wr);

	sizes->cap.max_send_wr = min_t(u64, max(usual, 2 * longest), max_wr);
	sizes->cap.max_send_sge = count_sges(attr, dev, attr->send_size, worst,
					     limits->max_send_sge);
	sizes->sends_use_mrs = worst > sizes->cap.max_send_sge &&
			       fragbuf_mr_can_hold(dev, attr->send_size, attr->frag_size);
	return 0;
}

/* Checks @attr, fills in its defaults, and fills in @sizes, which starts zeroed. */
int fragbuf_chan_size(struct fragbuf_chan_sizes *sizes, struct fragbuf_chan_attr *attr,
		      struct fragbuf_dev *dev)
{
	int err = check_attr(attr, dev->ib);

	if (err)
		return err;
	if (!attr->max_ios)
		attr->max_ios = 1;
	if (!attr->max_sge)
		attr->max_sge = DEFAULT_SGES;

	err = size_ios(sizes, attr, dev);
	if (err)
		return err;
	err = size_recvs(sizes, attr, dev);
	if (err)
		return err;
	size_slots(sizes, attr);
	return size_sends(sizes, attr, dev);
}
