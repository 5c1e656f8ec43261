// SPDX-License-Identifier: GPL-2.0
/* A pool's get and free beside page_pool's, on one CPU and across two. */
#include "by_hand.h"
#include "compat/page_pool.h"

#define LONG_BURST	64
/* What one BeeGFS connection takes. */
#define CONNECTION	140

static struct lane {
	struct fragbuf_pool *ours;
	struct page_pool *theirs;
	void *items[LONG_BURST] ____cacheline_aligned;
} lanes[MAX_LANES];

static struct ib_pd *burst_pd;
/* Both CPUs write one word of each of page_pool's pages. */
static bool touch;

static struct fragbuf_pool *make_ours(struct bench *b, size_t size, u32 buffers)
{
	struct fragbuf_pool_attr attr = {
		.buf	= { .size = size, .frag_size = SZ_4K },
		.min	= buffers,
	};
	struct fragbuf_pool *pool = fragbuf_pool_create(b->pd->device, &attr);

	b->failed |= IS_ERR(pool);
	return pool;
}

static struct page_pool *make_theirs(struct bench *b)
{
	struct page_pool_params params = {
		.flags		= ib_uses_virt_dma(b->pd->device) ? 0 : PP_FLAG_DMA_MAP,
		.order		= get_order(SZ_8K),
		.pool_size	= 256,
		.nid		= NUMA_NO_NODE,
		.dev		= b->pd->device->dma_device,
		.dma_dir	= DMA_BIDIRECTIONAL,
	};
	struct page_pool *pool = page_pool_create(&params);

	b->failed |= IS_ERR(pool);
	return IS_ERR(pool) ? NULL : pool;
}

static void make_lanes(struct bench *b, u32 count, u32 buffers)
{
	while (count--) {
		lanes[count].ours = make_ours(b, SZ_8K, buffers);
		lanes[count].theirs = make_theirs(b);
	}
}

static void end_lanes(u32 count)
{
	while (count--) {
		fragbuf_pool_destroy(lanes[count].ours);
		page_pool_destroy(lanes[count].theirs);
	}
}

static __always_inline bool our_cycle(struct fragbuf_pool *pool, struct ib_pd *pd)
{
	struct fragbuf *buf = fragbuf_pool_get(pool, pd, GFP_ATOMIC);

	fragbuf_free(buf);
	return IS_ERR(buf);
}

static __always_inline bool their_cycle(struct page_pool *pool, bool in_softirq)
{
	struct page *page = page_pool_alloc_pages(pool, GFP_ATOMIC);

	if (page)
		page_pool_put_full_page(pool, page, in_softirq);
	return !page;
}

/* Nothing else uses these pools, so the path that needs a softirq is safe without one. */
static __always_inline void one_cpu_row(struct bench *b, bool in_softirq)
{
	struct duel *duel = duel_start(b, MAX_LANES, "page_pool", "pool get + free%s",
				       in_softirq ? ", beside the softirq path" : "");
	struct ib_pd *pd = b->pd;
	u32 i;

	if (!duel)
		return;
	make_lanes(b, duel->lanes, 1);
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, our_cycle(lanes[i].ours, pd));
		BATCH(duel, BASELINE, i, their_cycle(lanes[i].theirs, in_softirq));
	}
	end_lanes(duel->lanes);
}

void bench_large_pool_buffers(struct bench *b)
{
	struct duel *duel = duel_start(b, 1, "8 KiB", "pool get + free, 1 MiB");
	struct fragbuf_pool *large, *small;
	struct ib_pd *pd = b->pd;
	u32 i;

	if (!duel)
		return;
	large = make_ours(b, SZ_1M, 1);
	small = make_ours(b, SZ_8K, 1);
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, our_cycle(large, pd));
		BATCH(duel, BASELINE, i, our_cycle(small, pd));
	}
	fragbuf_pool_destroy(large);
	fragbuf_pool_destroy(small);
}

static bool our_connection(struct fragbuf_pool *pool, struct ib_pd *pd)
{
	static struct fragbuf *bufs[CONNECTION];
	int i;

	for (i = 0; i < CONNECTION; i++)
		bufs[i] = fragbuf_pool_get(pool, pd, GFP_KERNEL);
	for (i = 0; i < CONNECTION; i++)
		fragbuf_free(bufs[i]);
	return IS_ERR(bufs[CONNECTION - 1]);
}

static bool plain_connection(struct ib_pd *pd)
{
	static struct plain bufs[CONNECTION];
	int err = 0, i;

	for (i = 0; i < CONNECTION; i++)
		err |= plain_alloc(&bufs[i], pd, SZ_8K);
	for (i = 0; i < CONNECTION; i++)
		plain_free(&bufs[i], pd);
	return err;
}

static void connection_row(struct bench *b)
{
	struct duel *duel = duel_start(b, 1, "plain", "pool, %u gets for a new PD, then the frees",
				       CONNECTION);
	struct ib_pd *pds[2] = { b->pd };
	struct fragbuf_pool *pool;
	u32 i, turn = 0;

	if (!duel)
		return;
	pool = make_ours(b, SZ_8K, CONNECTION);
	pds[1] = ib_alloc_pd(b->pd->device, 0);
	b->failed |= IS_ERR(pds[1]);
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, our_connection(pool, pds[turn++ % 2]));
		BATCH(duel, BASELINE, i, plain_connection(b->pd));
	}
	fragbuf_pool_destroy(pool);
	if (!IS_ERR(pds[1]))
		ib_dealloc_pd(pds[1]);
}

/* Each at another offset, or all would share one set of the cache. */
static struct page *use(struct page *page, u32 i)
{
	if (page && touch)
		++*(u32 *)(page_address(page) + i * SMP_CACHE_BYTES % PAGE_SIZE);
	return page;
}

static bool get_burst(enum side side, u32 nr, u32 count)
{
	struct lane *lane = &lanes[nr];
	u32 i;

	for (i = 0; side == OURS && i < count; i++)
		lane->items[i] = fragbuf_pool_get(lane->ours, burst_pd, GFP_ATOMIC);
	for (i = 0; side == BASELINE && i < count; i++)
		lane->items[i] = use(page_pool_alloc_pages(lane->theirs, GFP_ATOMIC), i);
	return IS_ERR_OR_NULL(lane->items[count - 1]);
}

static bool free_burst(enum side side, u32 nr, u32 count)
{
	struct lane *lane = &lanes[nr];
	u32 i;

	for (i = 0; side == OURS && i < count; i++)
		fragbuf_free(lane->items[i]);
	for (i = 0; side == BASELINE && i < count; i++)
		if (lane->items[i])
			page_pool_put_full_page(lane->theirs, use(lane->items[i], i), false);
	return false;
}

static void burst_row(struct bench *b, u32 nr_lanes, u32 count, bool with_a_word)
{
	struct duel *duel = duel_start(b, nr_lanes, "page_pool", "pool get + free%s%s",
				       burst_name(count), with_a_word ? ", a word each" : "");

	if (!duel)
		return;
	make_lanes(b, duel->lanes, count);
	burst_pd = b->pd;
	touch = with_a_word;
	duel_in_bursts(duel, count, get_burst, free_burst);
	end_lanes(duel->lanes);
}

static void two_cpu_rows(struct bench *b)
{
	burst_row(b, MAX_LANES, 1, false);
	burst_row(b, 16, BURST, false);
	burst_row(b, 4, LONG_BURST, false);
	/* A buffer has an owner and a length. page_pool's client has to keep those itself. */
	burst_row(b, 4, LONG_BURST, true);
}

void bench_pools(struct bench *b)
{
	one_cpu_row(b, false);
	one_cpu_row(b, true);
	burst_row(b, 16, BURST, false);
	with_partners(b, two_cpu_rows);
	connection_row(b);
}
