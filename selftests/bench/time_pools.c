// SPDX-License-Identifier: GPL-2.0
/* In time: a pool's get and free beside page_pool's, on one CPU and across two. */
#include "compat/page_pool.h"
#include "duel.h"

#define BURST	64

static struct lane {
	struct fragbuf_pool *ours;
	struct page_pool *theirs;
} lanes[MAX_LANES];

/* What one CPU hands to another to free. */
static struct {
	struct lane *lane;
	u32 count;
	bool touch;	/* both CPUs write one word of each of page_pool's pages */
	void *items[BURST];
} ____cacheline_aligned parcel;

static void make_lanes(struct bench *b, u32 count, u32 buffers)
{
	struct fragbuf_pool_attr attr = {
		.buf	= { .size = SZ_8K, .frag_size = SZ_4K },
		.min	= buffers,
	};
	u32 i;

	for (i = 0; i < count; i++) {
		lanes[i].ours = fragbuf_pool_create(b->pd->device, &attr);
		lanes[i].theirs = bench_page_pool(b);
		b->failed |= IS_ERR(lanes[i].ours);
	}
}

static void end_lanes(u32 count)
{
	while (count--) {
		fragbuf_pool_destroy(lanes[count].ours);
		page_pool_destroy(lanes[count].theirs);
	}
}

static __always_inline void page_pool_cycle(struct page_pool *pool, bool in_softirq)
{
	struct page *page = page_pool_alloc_pages(pool, GFP_ATOMIC);

	if (page)
		page_pool_put_full_page(pool, page, in_softirq);
}

static void one_cpu_rows(struct bench *b)
{
	struct ib_pd *pd = b->pd;
	struct duel *duel;
	u32 i;

	make_lanes(b, MAX_LANES, 1);
	duel = duel_start(b, MAX_LANES, 1, 100, "page_pool", "pool get + free");
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, fragbuf_free(fragbuf_pool_get(lanes[i].ours, pd, GFP_ATOMIC)));
		BATCH(duel, BASELINE, i, page_pool_cycle(lanes[i].theirs, false));
	}
	end_lanes(MAX_LANES);

	/* Nothing else uses these pools, so the path that needs a softirq is safe without one. */
	make_lanes(b, MAX_LANES, 1);
	duel = duel_start(b, MAX_LANES, 1, 0, "its softirq's", "pool get + free");
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, fragbuf_free(fragbuf_pool_get(lanes[i].ours, pd, GFP_ATOMIC)));
		BATCH(duel, BASELINE, i, page_pool_cycle(lanes[i].theirs, true));
	}
	end_lanes(MAX_LANES);
}

static void free_ours(void *unused)
{
	u32 i;

	for (i = 0; i < parcel.count; i++)
		fragbuf_free(parcel.items[i]);
}

/* Each at another offset, or all would share one set of the cache. */
static struct page *use(struct page *page, u32 i)
{
	if (page && parcel.touch)
		++*(u32 *)(page_address(page) + i * SMP_CACHE_BYTES % PAGE_SIZE);
	return page;
}

static void free_theirs(void *unused)
{
	u32 i;

	for (i = 0; i < parcel.count; i++)
		if (parcel.items[i])
			page_pool_put_full_page(parcel.lane->theirs, use(parcel.items[i], i),
						false);
}

static noinline void pass_on(struct lane *lane, struct ib_pd *pd, u32 count, enum side side)
{
	u32 i;

	parcel.lane = lane;
	parcel.count = count;
	for (i = 0; i < count; i++)
		if (side == OURS)
			parcel.items[i] = fragbuf_pool_get(lane->ours, pd, GFP_ATOMIC);
		else
			parcel.items[i] = use(page_pool_alloc_pages(lane->theirs, GFP_ATOMIC), i);
	partner_start(partners, side == OURS ? free_ours : free_theirs, NULL);
	partner_wait(partners);
}

/* Both sides include passing the pointers, and waiting for the other CPU. */
static void two_cpu_row(struct bench *b, u32 nr_lanes, u32 count, bool touch)
{
	struct duel *duel;
	u32 i;

	make_lanes(b, nr_lanes, count);
	parcel.touch = touch;
	duel = duel_start(b, nr_lanes, count, touch ? 0 : 100, touch ? "with a word" : "page_pool",
			  "get, and free on another CPU, by %u", count);
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, pass_on(&lanes[i], b->pd, count, OURS));
		BATCH(duel, BASELINE, i, pass_on(&lanes[i], b->pd, count, BASELINE));
	}
	end_lanes(nr_lanes);
}

static void two_cpu_rows(struct bench *b)
{
	two_cpu_row(b, MAX_LANES, 1, false);
	two_cpu_row(b, 4, BURST, false);
	/* A buffer has an owner and a length. page_pool's client has to keep those itself. */
	two_cpu_row(b, 4, BURST, true);
}

void time_pools(struct bench *b)
{
	one_cpu_rows(b);
	with_partners(b, two_cpu_rows);
}
