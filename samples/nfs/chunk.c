// SPDX-License-Identifier: GPL-2.0
/* Opening an RPC's own memory to the server: each chunk is one fragbuf_io. */
#include "rpcfb.h"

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

/*
 * A key that the driver will not destroy reaches nothing by now: the only QP of its PD has
 * gone. fragbuf keeps what else that key needs.
 */
static void call_free(struct rpcfb_call *call)
{
	fragbuf_io_free(call->req.io[RPCFB_SOURCE]);
	fragbuf_io_free(call->req.io[RPCFB_SINK]);
	fragbuf_free(call->reply);
	kfree(call);
}

struct rpcfb_call *rpcfb_call_alloc(struct rpcfb_conn *conn, u32 index, gfp_t gfp)
{
	struct rpcfb_call *call = kzalloc(sizeof(*call), gfp);

	if (!call)
		return NULL;
	call->conn = conn;
	call->index = index;
	call->req.done = rpcfb_keys_ended;
	call->req.io[RPCFB_SOURCE] = fragbuf_io_alloc(conn->pd, &io_attr, gfp);
	call->req.io[RPCFB_SINK] = fragbuf_io_alloc(conn->pd, &io_attr, gfp);
	if (IS_ERR(call->req.io[RPCFB_SOURCE]) || IS_ERR(call->req.io[RPCFB_SINK]))
		call_free(call);
	else
		conn->calls[index] = call;
	return conn->calls[index];
}

static int create_mr_pool(struct rpcfb_conn *conn)
{
	struct fragbuf_mr_pool_attr attr = { .name = "nfs-mrs", .max_len = READ_ONCE(mr_len) };
	struct ib_device *dev = conn->pd->device;
	struct rpc_xprt *xprt = &conn->fx->xprt;
	/* NFS takes rsize and wsize from the first connection. Later ones have to do as much. */
	size_t least = xprt->stat.connect_count ? xprt->max_payload : MIN_PAYLOAD;
	struct fragbuf_io_limits limits;
	struct fragbuf_mr_pool *mrs;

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
	attr.count = 2 * limits.max_mrs;
	mrs = fragbuf_mr_pool_create(conn->pd, &attr);
	if (IS_ERR(mrs))
		return PTR_ERR(mrs);
	conn->mrs = mrs;
	return fragbuf_mr_pool_set_max(mrs, RPCFB_MRS);
}

/* One call and its MRs are in reserve, so that write-back goes on without free memory. */
int rpcfb_chunks_create(struct rpcfb_conn *conn)
{
	return rpcfb_call_alloc(conn, 0, GFP_KERNEL) ? create_mr_pool(conn) : -ENOMEM;
}

void rpcfb_chunks_destroy(struct rpcfb_conn *conn)
{
	int i;

	for (i = 0; i < RPCFB_CREDITS && conn->calls[i]; i++)
		call_free(conn->calls[i]);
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

/* Registers all of @xdr if @whole, and otherwise its pages. A failure leaves the I/O to cancel. */
int rpcfb_register(struct rpcfb_call *call, int which, const struct xdr_buf *xdr, bool whole,
		   struct rpcfb_offer *offer)
{
	enum dma_data_direction dir = which == RPCFB_SINK ? DMA_FROM_DEVICE : DMA_TO_DEVICE;
	int access = which == RPCFB_SINK ? IB_ACCESS_REMOTE_WRITE : IB_ACCESS_REMOTE_READ;
	struct kvec head = *xdr->head, tail = *xdr->tail;
	struct fragbuf_io *io = call->req.io[which];
	struct rpcfb_conn *conn = call->conn;
	ssize_t covered;
	int err;

	if (!whole) {
		/* Padding goes to the tail: what follows the payload may be a program's data. */
		bool padded = which == RPCFB_SINK && conn->wants_pad;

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
	return covered < 0 ? covered : 0;
}
