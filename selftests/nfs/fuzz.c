// SPDX-License-Identifier: GPL-2.0
/*
 * Fuzzes the NFS sample's header parser, while the module loads.
 *
 * Each round builds a good reply to a random offer, which has to be accepted as it was meant.
 * It then damages the reply, and whatever is still accepted has to be safe to act on. A message
 * ends where a vmalloc area does, so reading past it is an oops in any kernel.
 */
#undef pr_fmt
#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/module.h>
#include <linux/prandom.h>
#include <linux/vmalloc.h>

#include "../../samples/nfs/header.c"

#define MAX_WORDS	128

static unsigned int seed = 1, rounds = 20000;
module_param(seed, uint, 0444);
module_param(rounds, uint, 0444);

/**
 * struct trial - one reply
 * @offer: what its call offered
 * @written: the bytes that it reports in there
 * @body_len: its inline bytes
 * @len: its length in bytes
 * @words: the reply
 */
struct trial {
	struct rpcfb_offer offer;
	u32 written;
	u32 body_len;
	u32 len;
	__be32 words[MAX_WORDS];
};

static struct rnd_state generator;

static u32 any(void)
{
	return prandom_u32_state(&generator);
}

static u32 below(u32 limit)
{
	return any() % limit;
}

static void make_offer(struct trial *t)
{
	u32 i;

	t->offer.whole = below(2);
	t->offer.nr = below(4) ? 1 + below(below(2) ? 3 : RPCFB_MAX_SEGS) : 0;
	for (i = 0; i < t->offer.nr; i++)
		t->offer.seg[i] = (struct fragbuf_seg){
			.addr	= (u64)any() << 32 | any(),
			.len	= 4 * (2 + below(SZ_16K)),
			.rkey	= any(),
		};
}

/* Fills some segments whole and one in part. */
static __be32 *put_chunk(struct trial *t, __be32 *p)
{
	u32 last = below(t->offer.nr), i;

	*p++ = cpu_to_be32(1);
	*p++ = cpu_to_be32(t->offer.nr);
	for (i = 0; i < t->offer.nr; i++) {
		struct fragbuf_seg seg = t->offer.seg[i];

		if (i > last)
			seg.len = 0;
		else if (i == last && t->offer.whole)
			seg.len = 8 + 4 * below(seg.len / 4 - 1);
		else if (i == last)
			seg.len = below(seg.len + 1);
		t->written += seg.len;
		p = encode_seg(p, &seg);
	}
	return p;
}

static void make_reply(struct trial *t)
{
	bool in_chunk = t->offer.nr && t->offer.whole && below(4);
	__be32 *p = t->words;
	u32 i;

	t->written = 0;
	t->body_len = in_chunk ? 0 : 4 * (2 + below(8));
	*p++ = cpu_to_be32(any());
	*p++ = cpu_to_be32(1);
	*p++ = cpu_to_be32(1 + below(200));
	*p++ = cpu_to_be32(in_chunk);
	*p++ = 0;
	if (t->offer.nr && !t->offer.whole)
		p = put_chunk(t, p);
	*p++ = 0;
	if (in_chunk)
		p = put_chunk(t, p);
	else
		*p++ = 0;
	for (i = 0; i < t->body_len / 4; i++)
		*p++ = i ? cpu_to_be32(RPC_REPLY) : t->words[0];
	t->len = 4 * (p - t->words);
}

static void damage(struct trial *t)
{
	static const u32 edges[] = {
		0, 1, 2, 4, RPCFB_MAX_SEGS, RPCFB_MAX_SEGS + 1, 0x10000000, 0x40000000, ~0U,
	};
	__be32 *word = &t->words[below(t->len / 4 + 1)];

	switch (below(6)) {
	case 0:
		t->len = below(t->len + 1) & (below(4) ? ~3 : ~0);
		break;
	case 1:
		*word = cpu_to_be32(edges[below(ARRAY_SIZE(edges))]);
		break;
	case 2:
		*word ^= cpu_to_be32(BIT(below(32)));
		break;
	case 3:
		be32_add_cpu(word, below(9) - 4);
		break;
	case 4:
		memmove(word, word + 1, 4 * (t->words + MAX_WORDS - 1 - word));
		break;
	default:
		t->offer.whole = below(2);
		t->offer.nr = below(t->offer.nr + 1);
	}
}

/* The bytes from the start of the offer on that @chunk, read afresh, says were written. */
static u32 claimed(const __be32 *chunk, const struct rpcfb_offer *sink)
{
	u32 nr = chunk ? min(be32_to_cpu(chunk[0]), sink->nr) : 0, bytes = 0, i;

	for (i = 0; i < nr; i++) {
		u32 len = be32_to_cpu(chunk[2 + 4 * i]);

		if (be32_to_cpu(chunk[1 + 4 * i]) != sink->seg[i].rkey || len > sink->seg[i].len)
			break;
		bytes += len;
		if (len < sink->seg[i].len)
			break;
	}
	return bytes;
}

/* What the transport relies on in a message that was accepted. */
static bool is_safe(const struct trial *t, const struct rpcfb_header *hdr, const __be32 *p)
{
	const void *end = (const void *)p + t->len;

	if (hdr->xid != p[0] || p[1] != cpu_to_be32(1) || !hdr->credits)
		return false;
	if (hdr->written != claimed(t->offer.whole ? hdr->reply : hdr->write, &t->offer))
		return false;

	switch (hdr->proc) {
	case RPCFB_MSG:
		return (const void *)hdr->body + hdr->body_len == end && hdr->body_len >= 8 &&
		       hdr->body >= p + 7 && hdr->body[0] == hdr->xid &&
		       !(hdr->written && t->offer.whole);
	case RPCFB_NOMSG:
		return t->offer.whole && hdr->written >= 8 && hdr->written % 4 == 0;
	case RPCFB_ERROR:
		return !hdr->written;
	}
	return false;
}

/* Returns 1 if the message is accepted, 0 if it is refused, and -EINVAL if that was wrong. */
static int judge(const struct trial *t, bool good, void *page)
{
	const __be32 *p = memcpy(page + PAGE_SIZE - round_up(t->len, 4), t->words, t->len);
	struct rpcfb_header hdr;
	const char *fault;

	fault = rpcfb_header_parse(&hdr, p, t->len);
	if (!fault && !hdr.callback)
		fault = rpcfb_header_match(&hdr, &t->offer);

	if (fault && !good)
		return 0;
	if (!fault && is_safe(t, &hdr, p) &&
	    (!good || (hdr.written == t->written && hdr.body_len == t->body_len)))
		return 1;

	pr_err("seed %u: wrongly %s\n", seed, fault ?: "accepted");
	print_hex_dump(KERN_ERR, "", DUMP_PREFIX_OFFSET, 16, 1, p, t->len, false);
	return -EINVAL;
}

static int __init fuzz_init(void)
{
	static struct trial t;
	void *page = vmalloc(PAGE_SIZE);
	u32 accepted = 0, round, i;
	int verdict = 0;

	if (!page)
		return -ENOMEM;
	prandom_seed_state(&generator, seed);
	for (round = 0; round < rounds && verdict >= 0; round++) {
		make_offer(&t);
		make_reply(&t);
		verdict = judge(&t, true, page);
		for (i = 0; i < 3 && verdict >= 0; i++) {
			damage(&t);
			verdict = judge(&t, false, page);
			accepted += verdict > 0;
		}
		cond_resched();
	}
	vfree(page);
	pr_info("%u of %u damaged replies were harmless\n", accepted, 3 * round);
	return min(verdict, 0);
}
module_init(fuzz_init);

static void __exit fuzz_exit(void)
{
}
module_exit(fuzz_exit);

MODULE_DESCRIPTION("Fuzzes the header parser of fragbuf's NFS sample");
MODULE_LICENSE("GPL");
