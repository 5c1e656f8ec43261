// SPDX-License-Identifier: GPL-2.0
/* A connection's pools of buffers and of MRs, and an msize that its device can carry. */
#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include "p9fb.h"

/* The most that a pool keeps mapped: swiotlb has 64 MiB by default, for all devices together. */
#define POOL_BYTES	SZ_4M

/* So that a reply's buffer needs no MR when memory is only a little fragmented. */
#define MIN_RECV_SGE	4

/* How often a thread that waits for a buffer checks that the connection is still there. */
#define GET_PERIOD	(10 * HZ)

static unsigned int frag_size;
module_param(frag_size, uint, 0644);
MODULE_PARM_DESC(frag_size, "Fragment size of new pools (default 0: as large as comes cheaply)");

static bool reserve;
module_param(reserve, bool, 0644);
MODULE_PARM_DESC(reserve, "New pools keep a buffer of msize, for when memory runs out (default N)");

/* Mounts on one device that ask for the same buffers get the same pool. */
static int share_pool(struct p9fb_conn *conn, struct fragbuf_pool **pool, const char *name,
		      size_t size, enum dma_data_direction dir)
{
	struct fragbuf_pool_attr attr = {
		.name	= name,
		.buf	= { .size = size, .frag_size = conn->frag_size, .dir = dir },
		.min	= size == P9FB_SMALL || READ_ONCE(reserve),
		.max	= POOL_BYTES / size,
		/* So that a mount whose server stalls cannot make the others wait. */
		.flags	= FRAGBUF_POOL_OVERFLOW,
	};
	struct fragbuf_pool *shared = fragbuf_pool_share(conn->pd->device, &attr);

	if (IS_ERR(shared))
		return PTR_ERR(shared);
	*pool = shared;
	return 0;
}

/*
 * A request takes an MR for its SEND and then one for its RECV. With a pool for
 * each, it never waits for a pool from which it holds an MR.
 */
static int create_mrs(struct p9fb_conn *conn, struct fragbuf_mr_pool **pool, const char *name,
		      u32 max)
{
	struct fragbuf_mr_pool_attr attr = {
		.name		= name,
		.count		= 1,
		.max_len	= min_t(size_t, conn->client->msize, conn->max_mr_len),
	};
	struct fragbuf_mr_pool *mrs = fragbuf_mr_pool_create(conn->pd, &attr);

	if (IS_ERR(mrs))
		return PTR_ERR(mrs);
	*pool = mrs;
	return fragbuf_mr_pool_set_max(mrs, max);
}

/* What a pooled buffer's fragments shrink to when memory is at its most fragmented. */
static size_t shortest_frag(const struct p9fb_conn *conn)
{
	return conn->frag_size ?: PAGE_SIZE;
}

/*
 * The size of the receive queue's entries is most of what an idle mount costs. If an MR can take
 * over when memory is fragmented, they need hold only the fragments that a buffer usually has.
 */
static void lower_recv_sge(struct p9fb_conn *conn)
{
	struct fragbuf_attr attr = { .size = conn->client->msize, .frag_size = conn->frag_size };
	struct fragbuf_geometry geo;

	if (attr.size <= conn->max_mr_len && !fragbuf_query(conn->pd->device, &attr, &geo))
		conn->recv_sge = min_t(u32, conn->recv_sge, max_t(u32, geo.min_sge, MIN_RECV_SGE));
}

/* Called before the QP is made, and before the core proposes its msize to the server. */
int p9fb_buffers_init(struct p9fb_conn *conn)
{
	struct ib_device *dev = conn->pd->device;
	struct fragbuf_device_limits limits;
	u64 longest;

	/* Whole pages, or the buffers could not be registered. */
	conn->frag_size = PAGE_ALIGN((size_t)READ_ONCE(frag_size));
	/* No peer knows these keys, so only a LOCAL_INV can end one. */
	fragbuf_query_device(dev, &limits);
	conn->max_mr_len = limits.local_inv ? limits.max_mr_len : 0;

	longest = (u64)min(conn->send_sge, conn->recv_sge) * shortest_frag(conn);
	longest = max_t(u64, longest, conn->max_mr_len);
	if (conn->client->msize > longest) {
		pr_info("limiting msize to %llu, the most that %s can always post\n", longest,
			dev_name(&dev->dev));
		conn->client->msize = longest;
	}
	lower_recv_sge(conn);
	return share_pool(conn, &conn->small, "9p-small", P9FB_SMALL, DMA_BIDIRECTIONAL);
}

/* Buffers that cannot be had at all must fail the mount, and not make it wait for ever. */
static int try_buffer(struct p9fb_conn *conn, struct fragbuf_pool *pool)
{
	struct fragbuf *buf = fragbuf_pool_get_timeout(pool, conn->pd, GFP_KERNEL, HZ);

	fragbuf_free(buf);
	return PTR_ERR_OR_ZERO(buf);
}

/* Called once the version has been agreed, which may have lowered msize. */
int p9fb_use_msize(struct p9fb_conn *conn)
{
	size_t msize = conn->client->msize;
	/* One more for a payload's header, and one because a payload may start inside a page. */
	u32 send_sge = DIV_ROUND_UP(msize, PAGE_SIZE) + 2;
	u32 recv_sge = DIV_ROUND_UP(msize, shortest_frag(conn));
	int err = 0;

	if (conn->max_mr_len && send_sge > conn->send_sge)
		err = create_mrs(conn, &conn->tx_mrs, "9p-mrs-tx", P9FB_MAX_SENDS);
	if (!err && recv_sge > conn->recv_sge)
		err = create_mrs(conn, &conn->rx_mrs, "9p-mrs-rx", conn->max_recvs);
	if (!err)
		err = share_pool(conn, &conn->tx, "9p-tx", msize, DMA_TO_DEVICE);
	if (!err)
		err = share_pool(conn, &conn->rx, "9p-rx", msize, DMA_FROM_DEVICE);
	if (!err)
		err = try_buffer(conn, conn->rx);
	if (err)
		pr_err("no buffers for msize %zu on %s (error %d); try a smaller one\n",
		       msize, dev_name(&conn->pd->device->dev), err);
	return err;
}

/*
 * An error would end the mount, so this waits out a shortage of memory. It gives up once the
 * connection has failed, because the teardown waits for the caller.
 */
struct fragbuf *p9fb_get_buffer(struct p9fb_conn *conn, struct fragbuf_pool *pool)
{
	struct fragbuf *buf;

	do {
		buf = fragbuf_pool_get_timeout(pool, conn->pd, GFP_NOFS, GET_PERIOD);
	} while (buf == ERR_PTR(-ETIMEDOUT) && !READ_ONCE(conn->failed));
	return buf;
}

void p9fb_buffers_exit(struct p9fb_conn *conn)
{
	/* First, since a discarded MR holds a buffer until it has been destroyed. */
	fragbuf_mr_pool_destroy(conn->rx_mrs);
	fragbuf_mr_pool_destroy(conn->tx_mrs);
	fragbuf_pool_destroy(conn->rx);
	fragbuf_pool_destroy(conn->tx);
	fragbuf_pool_destroy(conn->small);
}
