/* SPDX-License-Identifier: GPL-2.0 */
/* The transport header of RPC-over-RDMA version 1 (RFC 8166, section 4). */
#ifndef RPCFB_HEADER_H
#define RPCFB_HEADER_H

#include <fragbuf/io.h>

#define RPCFB_VERSION		1
/* A server need take no more in one chunk (RFC 8267, 6.4.2). Two such chunks fit in 1 KiB. */
#define RPCFB_MAX_SEGS		16

/* Sizes on the wire: a header with no chunk, and what chunks add to it at most. */
#define RPCFB_HEADER_MIN	28
#define RPCFB_READ_LEN(nr)	(24 * (nr))
#define RPCFB_WRITE_LEN(nr)	(8 + 16 * (nr))

enum rpcfb_proc {
	RPCFB_MSG	= 0,	/* an RPC message follows the header */
	RPCFB_NOMSG	= 1,	/* all of the message is in a chunk */
	RPCFB_ERROR	= 4,	/* the server could not use the call's header */
};

/**
 * struct rpcfb_offer - memory that a call opens to the server
 * @nr: how many segments; 0 if the call offers nothing
 * @whole: it holds a whole RPC message, and not just the payload of one
 * @position: for a payload that the server reads, its offset in the message
 * @seg: the segments
 */
struct rpcfb_offer {
	u32 nr;
	bool whole;
	u32 position;
	struct fragbuf_seg seg[RPCFB_MAX_SEGS];
};

/**
 * struct rpcfb_header - a message from the server; the pointers lead into it
 * @xid: the RPC that it belongs to
 * @credits: in a reply, how many calls may be under way; at least 1
 * @proc: its kind
 * @callback: it is a call in the reverse direction (RFC 8167)
 * @write: the Write chunk's segment count, which the segments follow; or NULL
 * @reply: the same for the Reply chunk
 * @body: the inline part of the RPC message
 * @body_len: its length
 * @written: bytes that the server has put into the call's memory
 */
struct rpcfb_header {
	__be32 xid;
	u32 credits;
	enum rpcfb_proc proc;
	bool callback;
	const __be32 *write;
	const __be32 *reply;
	const __be32 *body;
	u32 body_len;
	u32 written;
};

/* The server reads @source and writes @sink. Returns the length. */
u32 rpcfb_header_encode(__be32 *start, __be32 xid, u32 credits, const struct rpcfb_offer *source,
			const struct rpcfb_offer *sink);

/* Both return NULL, or what is wrong with the message. */
const char *rpcfb_header_parse(struct rpcfb_header *hdr, const __be32 *p, u32 len);
const char *rpcfb_header_match(struct rpcfb_header *hdr, const struct rpcfb_offer *sink);

#endif /* RPCFB_HEADER_H */
