// SPDX-License-Identifier: GPL-2.0
/* Opening an RPC's own memory to the server: each chunk is one fragbuf_io. */
#include "rpcfb.h"

/* One call's worth, so that write-back goes on when nothing can be allocated. */
#define RESERVED_CHUNKS	2
/* GETACL and LAYOUTGET ask for a page more, and a long message has a head and a tail. */
#define SLACK		(PAGE_SIZE + SZ_16K)
/* The longest extended attribute. */
#define MIN_PAYLOAD	SZ_64K
/* Some drivers sleep to map an MR. With __GFP_NORETRY, fragbuf does not wait for one. */
#define REGISTER_GFP	(GFP_NOIO | __GFP_NORETRY | __GFP_NOWARN)

static unsigned int mr_len;
module_param(mr_len, uint, 0644);
MODULE_PARM_DESC(mr_len, "Bytes that one key of a new connection reaches (default 0: all it can)");

static const struct fragbuf_io_attr io_attr = {
	.max_len	= RPCFB_MAX_PAYLOAD + SLACK,
	.max_parts	= 3,
	.max_segs	= RPCFB_MAX_SEGS,
	/* The RPC layer leaves a reply's memory alone until the reply has come. */
	.flags		= FRAGBUF_IO_OWNS_EDGES,
};

static struct rpcfb_chunk *chunk_alloc(struct rpcfb_conn *conn, gfp_t gfp)
{
	struct rpcfb_chunk *chunk = kmalloc(sizeof(*chunk), gfp);

	if (!chunk)
		return NULL;
	chunk->io = fragbuf_io_alloc(conn->pd, &io_attr, gfp);
	if (IS_ERR(chunk->io)) {
		kfree(chunk);
		return NULL;
	}
	return chunk;
}

static void chunk_free(struct rpcfb_chunk *chunk)
{
	if (!chunk)
		return;
	fragbuf_io_free(chunk->io);
	kfree(chunk);
}

static int create_mr_pool(struct rpcfb_conn *conn)
{
	struct fragbuf_mr_pool_attr attr = { .name = "nfs-mrs", .max_len = READ_ONCE(mr_len) };
	struct ib_device *dev = conn->pd->device;
	struct fragbuf_device_limits device;
	struct rpc_xprt *xprt = &conn->fx->xprt;
	/* NFS takes rsize and wsize from the first connection. Later ones have to do as much. */
	size_t least = xprt->stat.connect_count ? xprt->max_payload : MIN_PAYLOAD;
	struct fragbuf_io_limits limits;
	struct fragbuf_mr_pool *mrs;

	fragbuf_query_device(dev, &device);
	if (!device.local_inv) {
		pr_err_ratelimited("%s cannot invalidate its own keys\n", dev_name(&dev->dev));
		return -EOPNOTSUPP;
	}
	if (fragbuf_io_query(dev, &io_attr, &attr, &limits) ||
	    limits.max_len < least + SLACK) {
		pr_err_ratelimited("%s cannot register %zu KiB in %u keys with mr_len=%zu\n",
				   dev_name(&dev->dev), least / SZ_1K, RPCFB_MAX_SEGS,
				   attr.max_len);
		return -EMSGSIZE;
	}
	if (!xprt->stat.connect_count)
		xprt->max_payload = rounddown_pow_of_two(limits.max_len - SLACK);

	attr.max_len = limits.mr_len;
	attr.count = RESERVED_CHUNKS * limits.max_mrs;
	mrs = fragbuf_mr_pool_create(conn->pd, &attr);
	if (IS_ERR(mrs))
		return PTR_ERR(mrs);
	conn->mrs = mrs;
	return fragbuf_mr_pool_set_max(mrs, RPCFB_MRS);
}

int rpcfb_chunks_create(struct rpcfb_conn *conn)
{
	int i;

	for (i = 0; i < RESERVED_CHUNKS; i++) {
		struct rpcfb_chunk *chunk = chunk_alloc(conn, GFP_KERNEL);

		if (!chunk)
			return -ENOMEM;
		list_add(&chunk->link, &conn->idle_chunks);
	}
	return create_mr_pool(conn);
}

/* The QP has gone. Freeing an I/O that is still in use destroys its keys and unmaps it. */
void rpcfb_chunks_destroy(struct rpcfb_conn *conn)
{
	struct rpcfb_chunk *chunk, *next;
	struct rpcfb_call *call;

	list_for_each_entry(call, &conn->active_calls, link) {
		chunk_free(call->source);
		chunk_free(call->sink);
	}
	list_for_each_entry_safe(chunk, next, &conn->idle_chunks, link)
		chunk_free(chunk);
	fragbuf_mr_pool_destroy(conn->mrs);
}

/* fragbuf takes what fits, but a chunk needs it all. */
static int all_of(ssize_t taken, size_t len)
{
	if (taken < 0)
		return taken;
	return taken == len ? 0 : -EMSGSIZE;
}

static int add_kvec(struct fragbuf_io *io, const struct kvec *vec, enum dma_data_direction dir)
{
	struct iov_iter iter;

	if (!vec->iov_len)
		return 0;
	iov_iter_kvec(&iter, dir == DMA_TO_DEVICE ? WRITE : READ, vec, 1, vec->iov_len);
	return all_of(fragbuf_io_add_iter(io, &iter, vec->iov_len), vec->iov_len);
}

static int add_payload(struct fragbuf_io *io, const struct xdr_buf *xdr)
{
	if (!xdr->page_len)
		return 0;
	return all_of(fragbuf_io_add_pages(io, xdr->pages, xdr->page_base, xdr->page_len),
		      xdr->page_len);
}

static int chunk_register(struct rpcfb_conn *conn, struct rpcfb_chunk *chunk,
			  const struct xdr_buf *xdr, bool whole, enum dma_data_direction dir)
{
	int access = dir == DMA_TO_DEVICE ? IB_ACCESS_REMOTE_READ : IB_ACCESS_REMOTE_WRITE;
	struct rpcfb_offer *offer = &chunk->offer;
	struct kvec head = *xdr->head, tail = *xdr->tail;
	struct fragbuf_io *io = chunk->io;
	ssize_t covered;
	int err;

	if (!whole) {
		/* Padding goes to the tail: what follows the payload may be a program's data. */
		bool padded = dir == DMA_FROM_DEVICE && conn->wants_pad;

		head.iov_len = 0;
		tail.iov_len = padded ? min(tail.iov_len, xdr_pad_size(xdr->page_len)) : 0;
	}
	err = add_kvec(io, &head, dir) ?: add_payload(io, xdr) ?: add_kvec(io, &tail, dir) ?:
	      fragbuf_io_map(io, dir);
	if (err)
		return err;

	offer->nr = RPCFB_MAX_SEGS;
	offer->whole = whole;
	offer->position = whole ? 0 : xdr->head->iov_len;
	covered = fragbuf_io_register(io, conn->mrs, access, offer->seg, &offer->nr, REGISTER_GFP);
	return all_of(covered, head.iov_len + xdr->page_len + tail.iov_len);
}

/* Registers all of @xdr if @whole, and otherwise its pages. */
struct rpcfb_chunk *rpcfb_chunk_get(struct rpcfb_conn *conn, const struct xdr_buf *xdr, bool whole,
				    enum dma_data_direction dir)
{
	struct rpcfb_chunk *chunk;
	int err;

	spin_lock(&conn->lock);
	chunk = list_first_entry_or_null(&conn->idle_chunks, struct rpcfb_chunk, link);
	if (chunk)
		list_del(&chunk->link);
	spin_unlock(&conn->lock);

	chunk = chunk ?: chunk_alloc(conn, RPCFB_GFP);
	if (!chunk)
		return ERR_PTR(-ENOMEM);

	err = chunk_register(conn, chunk, xdr, whole, dir);
	if (err) {
		rpcfb_chunk_put(conn, &chunk, NULL);
		return ERR_PTR(err);
	}
	return chunk;
}

/*
 * Gives the RPC its memory back, and clears @chunk, which may be clear already. @wc is as
 * for fragbuf_io_finish(). This cannot fail unless the keys have been posted.
 */
int rpcfb_chunk_put(struct rpcfb_conn *conn, struct rpcfb_chunk **chunk, const struct ib_wc *wc)
{
	int err;

	if (!*chunk)
		return 0;
	err = fragbuf_io_finish((*chunk)->io, wc);
	if (err)
		return err;

	spin_lock(&conn->lock);
	list_add(&(*chunk)->link, &conn->idle_chunks);
	*chunk = NULL;
	spin_unlock(&conn->lock);
	return 0;
}
