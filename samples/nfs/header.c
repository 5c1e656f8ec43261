// SPDX-License-Identifier: GPL-2.0
/* Writing a transport header, and reading one without trusting its sender. */
#include <linux/types.h>
#include <linux/sunrpc/msg_prot.h>

#include "header.h"

#define SEG_WORDS	4
/* XDR's marks for "an item follows" and "none does". */
#define PRESENT		cpu_to_be32(1)
#define ABSENT		cpu_to_be32(0)

static __be32 *encode_seg(__be32 *p, const struct fragbuf_seg *seg)
{
	*p++ = cpu_to_be32(seg->rkey);
	*p++ = cpu_to_be32(seg->len);
	*p++ = cpu_to_be32(upper_32_bits(seg->addr));
	*p++ = cpu_to_be32(lower_32_bits(seg->addr));
	return p;
}

static __be32 *encode_sink(__be32 *p, const struct rpcfb_offer *sink)
{
	u32 i;

	*p++ = PRESENT;
	*p++ = cpu_to_be32(sink->nr);
	for (i = 0; i < sink->nr; i++)
		p = encode_seg(p, &sink->seg[i]);
	return p;
}

u32 rpcfb_header_encode(__be32 *start, __be32 xid, u32 credits, const struct rpcfb_offer *source,
			const struct rpcfb_offer *sink)
{
	__be32 *p = start;
	u32 i;

	*p++ = xid;
	*p++ = cpu_to_be32(RPCFB_VERSION);
	*p++ = cpu_to_be32(credits);
	*p++ = cpu_to_be32(source->whole ? RPCFB_NOMSG : RPCFB_MSG);

	/* The Read list, the Write list and the Reply chunk. */
	for (i = 0; i < source->nr; i++) {
		*p++ = PRESENT;
		*p++ = cpu_to_be32(source->position);
		p = encode_seg(p, &source->seg[i]);
	}
	*p++ = ABSENT;

	if (sink->nr && !sink->whole)
		p = encode_sink(p, sink);
	*p++ = ABSENT;

	if (sink->nr && sink->whole)
		p = encode_sink(p, sink);
	else
		*p++ = ABSENT;
	return (p - start) * sizeof(*p);
}

/* Steps over a chunk that may be absent. Returns NULL if it is malformed or passes @end. */
static const __be32 *parse_chunk(const __be32 *p, const __be32 *end, const __be32 **chunk)
{
	u32 nr;

	if (p < end && *p == ABSENT)
		return p + 1;
	if (end - p < 2 || *p != PRESENT)
		return NULL;

	nr = be32_to_cpu(p[1]);
	if (nr > RPCFB_MAX_SEGS || nr * SEG_WORDS > end - p - 2)
		return NULL;
	*chunk = p + 1;
	return p + 2 + nr * SEG_WORDS;
}

static const char *parse_lists(struct rpcfb_header *hdr, const __be32 *p, const __be32 *end)
{
	if (*p++ != ABSENT)
		return "the server sent a Read list";

	/* No call offers more than one Write chunk. */
	p = parse_chunk(p, end, &hdr->write);
	if (!p || (hdr->write && (p == end || *p++ != ABSENT)))
		return "a Write list is malformed";

	p = parse_chunk(p, end, &hdr->reply);
	if (!p)
		return "a Reply chunk is malformed";

	hdr->body = p;
	hdr->body_len = (end - p) * sizeof(*p);
	return NULL;
}

const char *rpcfb_header_parse(struct rpcfb_header *hdr, const __be32 *p, u32 len)
{
	const char *fault;
	u32 proc;

	/* The shortest is an error: four fixed words and its code. */
	if (len < 5 * sizeof(*p) || len % sizeof(*p))
		return "a header is cut short";
	if (be32_to_cpu(p[1]) != RPCFB_VERSION)
		return "a header has an unknown version";
	proc = be32_to_cpu(p[3]);
	if (proc != RPCFB_MSG && proc != RPCFB_NOMSG && proc != RPCFB_ERROR)
		return "a header has an unknown type";

	*hdr = (struct rpcfb_header){ .xid = p[0], .proc = proc };
	/* A grant of 0 is forbidden, as no call could follow to bring another. */
	hdr->credits = max_t(u32, be32_to_cpu(p[2]), 1);
	if (proc != RPCFB_ERROR) {
		fault = parse_lists(hdr, p + 4, p + len / sizeof(*p));
		if (fault)
			return fault;
	}
	if (proc == RPCFB_MSG) {
		/* An RPC message starts with its XID and its direction. */
		if (hdr->body_len < 2 * sizeof(*p) || hdr->body[0] != hdr->xid)
			return "a header is not followed by its message";
		hdr->callback = hdr->body[1] == cpu_to_be32(RPC_CALL);
	}

	if (hdr->callback && (hdr->write || hdr->reply))
		return "a callback has chunks";
	return NULL;
}

/* The bytes must start where @sink does and leave no hole, or stale memory would be read. */
static const char *count_written(const __be32 *p, const struct rpcfb_offer *sink, u32 *written)
{
	u32 nr = be32_to_cpu(*p++), i;
	bool ended = false;

	if (nr > sink->nr)
		return "a chunk has more segments than were offered";

	for (i = 0; i < nr; i++, p += SEG_WORDS) {
		const struct fragbuf_seg *seg = &sink->seg[i];
		u64 addr = (u64)be32_to_cpu(p[2]) << 32 | be32_to_cpu(p[3]);
		u32 len = be32_to_cpu(p[1]);

		if (len > seg->len)
			return "a segment is longer than was offered";
		if (len && (be32_to_cpu(p[0]) != seg->rkey || addr != seg->addr))
			return "a segment is not the one that was offered";
		if (len && ended)
			return "a chunk has a hole";
		ended |= len < seg->len;
		*written += len;
	}
	return NULL;
}

/* Compares a parsed reply with what its call offered, and sets @hdr->written. */
const char *rpcfb_header_match(struct rpcfb_header *hdr, const struct rpcfb_offer *sink)
{
	const __be32 *chunk = hdr->write ? hdr->write : hdr->reply;
	const char *fault;

	if ((chunk && !sink->nr) || (hdr->write && sink->whole) || (hdr->reply && !sink->whole))
		return "a reply has a chunk that was not offered";

	hdr->written = 0;
	if (chunk) {
		fault = count_written(chunk, sink, &hdr->written);
		if (fault)
			return fault;
	}

	if (hdr->proc == RPCFB_MSG && hdr->reply && hdr->written)
		return "a reply is both inline and in a chunk";
	if (hdr->proc == RPCFB_NOMSG &&
	    (!hdr->reply || hdr->written < 2 * sizeof(*chunk) || hdr->written % sizeof(*chunk)))
		return "a Reply chunk holds no whole message";
	return NULL;
}
