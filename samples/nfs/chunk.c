// SPDX-License-Identifier: GPL-2.0
/* Chunks, which open an RPC's own memory to the server where it would not fit inline. */
#include "rpcfb.h"

/* GETACL and LAYOUTGET ask for a page more, and a long message has a head and a tail. */
#define SLACK		(PAGE_SIZE + SZ_16K)
/* This is the longest extended attribute. */
#define MIN_PAYLOAD	SZ_64K
/* Some drivers sleep to map an MR. With __GFP_NORETRY, fragbuf does not wait for one. */
#define REGISTER_GFP	(GFP_NOIO | __GFP_NORETRY | __GFP_NOWARN)

static unsigned int mr_len;
module_param(mr_len, uint, 0644);
MODULE_PARM_DESC(mr_len, "Bytes that one MR of a new connection reaches (default 0: all it can)");

static const struct fragbuf_io_attr io_attr = {
	.max_len	= RPCFB_MAX_PAYLOAD + SLACK,
	.max_parts	= 3,
	.max_segs	= RPCFB_MAX_SEGS,
	/* The RPC layer leaves a reply's memory alone until the reply has come. */
	.flags		= FRAGBUF_IO_OWNS_EDGES,
};

/* Describes the chunks to the channel, and tells the RPC layer how long a payload can be. */
int rpcfb_limit_chunks(struct rpcfb_conn *conn, struct fragbuf_chan_attr *attr)
{
	struct fragbuf_mr_pool_attr mrs = { .max_len = READ_ONCE(mr_len) };
	struct ib_device *dev = conn->id->device;
	struct rpc_xprt *xprt = &conn->fx->xprt;
	/* NFS takes rsize and wsize from the first connection. Later ones have to do as much. */
	size_t least = xprt->stat.connect_count ? xprt->max_payload : MIN_PAYLOAD;
	struct fragbuf_io_limits limits;

	if (fragbuf_io_query(dev, &io_attr, &mrs, &limits) || limits.max_len < least + SLACK) {
		pr_err_ratelimited("%s cannot register %zu KiB in %u MRs with mr_len=%zu\n",
				   dev_name(&dev->dev), least / SZ_1K, RPCFB_MAX_SEGS, mrs.max_len);
		return -EMSGSIZE;
	}
	if (!xprt->stat.connect_count)
		xprt->max_payload = rounddown_pow_of_two(limits.max_len - SLACK);

	attr->io = io_attr;
	attr->io.max_len = limits.max_len;
	attr->mr_len = limits.mr_len;
	/* A call can have one chunk that the server reads, and one that it writes. */
	attr->max_ios = 2;
	return 0;
}

/* fragbuf takes what fits, but a chunk needs it all. These two return whether it has that. */
static bool add_kvec(struct fragbuf_io *io, const struct kvec *vec, enum dma_data_direction dir)
{
	struct iov_iter iter;

	iov_iter_kvec(&iter, dir == DMA_TO_DEVICE ? WRITE : READ, vec, 1, vec->iov_len);
	return !vec->iov_len || fragbuf_io_add_iter(io, &iter, vec->iov_len) == vec->iov_len;
}

static bool add_payload(struct fragbuf_io *io, const struct xdr_buf *xdr)
{
	return !xdr->page_len ||
	       fragbuf_io_add_pages(io, xdr->pages, xdr->page_base, xdr->page_len) == xdr->page_len;
}

/* Registers all of @xdr if the offer is for a whole message, and otherwise its pages. */
static int register_chunk(struct rpcfb_call *call, struct rpcfb_offer *offer,
			  const struct xdr_buf *xdr, enum dma_data_direction dir)
{
	struct kvec head = *xdr->head, tail = *xdr->tail;
	struct rpcfb_conn *conn = call->conn;
	struct fragbuf_io *io;
	ssize_t err;

	if (!offer->whole) {
		head.iov_len = 0;
		/* Padding goes to the tail: what follows the payload may be a program's data. */
		if (dir == DMA_FROM_DEVICE && conn->wants_pad)
			tail.iov_len = min(tail.iov_len, xdr_pad_size(xdr->page_len));
		else
			tail.iov_len = 0;
	}

	io = fragbuf_chan_get_io(conn->chan, &call->req, RPCFB_GFP);
	if (IS_ERR(io))
		return PTR_ERR(io);
	if (!add_kvec(io, &head, dir) || !add_payload(io, xdr) || !add_kvec(io, &tail, dir))
		return -EINVAL;
	err = fragbuf_io_map(io, dir);
	if (err)
		return err;

	offer->nr = RPCFB_MAX_SEGS;
	err = fragbuf_chan_map(conn->chan, &call->req, NULL, offer->seg, &offer->nr, REGISTER_GFP);
	return min_t(ssize_t, err, 0);
}

/* Some callers leave it to the transport to allocate the reply's pages, and free them later. */
static int fill_sparse_pages(struct xdr_buf *xdr)
{
	u32 i, nr = DIV_ROUND_UP(xdr->page_base + xdr->page_len, PAGE_SIZE);

	for (i = 0; i < nr; i++) {
		if (!xdr->pages[i])
			xdr->pages[i] = alloc_page(RPCFB_GFP | __GFP_ZERO);
		if (!xdr->pages[i])
			return -ENOMEM;
	}
	return 0;
}

/* Whether @xdr's pages hold file data as it is. Kerberos may sign or encrypt the whole message. */
static bool has_payload(const struct rpc_rqst *req, const struct xdr_buf *xdr)
{
	/* RPCAUTH_AUTH_DATATOUCH would tell, but the kernel leaves it uninitialized for krb5. */
	rpc_authflavor_t flavor = req->rq_cred->cr_auth->au_flavor;

	return (xdr->flags & (XDRBUF_READ | XDRBUF_WRITE)) &&
	       (flavor < RPC_AUTH_GSS || flavor == RPC_AUTH_GSS_KRB5);
}

/* If the longest reply would not fit inline, it gets a Write chunk for data, or a Reply chunk. */
static int offer_sink(struct rpcfb_call *call, struct rpc_rqst *req)
{
	struct xdr_buf *xdr = &req->rq_rcv_buf;
	u32 len = RPCFB_HEADER_MIN + rpcfb_xdr_size(xdr), max = call->conn->recv_inline;

	if ((xdr->flags & XDRBUF_SPARSE_PAGES) && fill_sparse_pages(xdr))
		return -ENOMEM;
	if (len <= max)
		return 0;

	call->sink.whole = !has_payload(req, xdr) ||
			   len - xdr->page_len + RPCFB_WRITE_LEN(RPCFB_MAX_SEGS) > max;
	return register_chunk(call, &call->sink, xdr, DMA_FROM_DEVICE);
}

/* If the call does not fit inline, it gets a Read chunk for its data, or for all of it. */
static int offer_source(struct rpcfb_call *call, struct rpc_rqst *req)
{
	struct xdr_buf *xdr = &req->rq_snd_buf;
	u32 len = RPCFB_HEADER_MIN + rpcfb_xdr_size(xdr), max = call->conn->send_inline;

	if (call->sink.nr)
		len += RPCFB_WRITE_LEN(call->sink.nr);
	if (len <= max)
		return 0;

	call->source.whole = !has_payload(req, xdr) ||
			     len - xdr->page_len + RPCFB_READ_LEN(RPCFB_MAX_SEGS) > max;
	call->source.position = call->source.whole ? 0 : xdr->head->iov_len;
	return register_chunk(call, &call->source, xdr, DMA_TO_DEVICE);
}

/* Gives @call the chunks that @req needs. After an error it holds nothing of the channel's. */
int rpcfb_offer_chunks(struct rpcfb_call *call, struct rpc_rqst *req)
{
	int err;

	call->sink.nr = 0;
	call->sink.whole = false;
	call->source.nr = 0;
	call->source.whole = false;
	err = offer_sink(call, req);
	if (!err)
		err = offer_source(call, req);
	if (err)
		fragbuf_chan_cancel(call->conn->chan, &call->req);
	return err;
}
