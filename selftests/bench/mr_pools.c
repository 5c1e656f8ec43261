// SPDX-License-Identifier: GPL-2.0
/* An MR pool's get and put for a mapped buffer of 4 KiB, beside a locked list of MRs. */
#include "by_hand.h"

#define LANES	16

static struct lane {
	struct fragbuf_mr_pool *pool;
	struct fragbuf *bufs[BURST];
	struct fragbuf_mr *ours[BURST];
	struct hand_pool list;
	struct plain plain;
	struct scatterlist sg[BURST];
	struct ib_mr *theirs[BURST];
} lanes[LANES];

static bool get(enum side side, u32 nr, u32 count)
{
	struct lane *lane = &lanes[nr];
	bool failed = false;
	u32 i;

	for (i = 0; side == OURS && i < count; i++) {
		lane->ours[i] = fragbuf_mr_pool_get(lane->pool, lane->bufs[i], 0, SZ_4K,
						    IB_ACCESS_REMOTE_WRITE, GFP_ATOMIC);
		failed |= IS_ERR(lane->ours[i]);
	}
	for (i = 0; side == BASELINE && i < count; i++) {
		struct ib_mr *mr = hand_pool_get(&lane->list);

		failed |= ib_map_mr_sg(mr, &lane->sg[i], 1, NULL, SZ_4K) != 1;
		ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
		lane->theirs[i] = mr;
	}
	return failed;
}

static bool put(enum side side, u32 nr, u32 count)
{
	struct lane *lane = &lanes[nr];
	u32 i;

	for (i = 0; side == OURS && i < count; i++)
		fragbuf_mr_put(lane->ours[i]);
	for (i = 0; side == BASELINE && i < count; i++)
		hand_pool_put(&lane->list, lane->theirs[i]);
	return false;
}

static void make_lane(struct bench *b, struct lane *lane, u32 count)
{
	struct fragbuf_mr_pool_attr attr = { .count = count, .max_len = SZ_1M };
	u32 i;

	lane->pool = fragbuf_mr_pool_create(b->pd, &attr);
	b->failed |= IS_ERR(lane->pool);
	b->failed |= !!hand_pool_fill(&lane->list, b->pd, count);
	b->failed |= !!plain_alloc(&lane->plain, b->pd, count * SZ_4K);
	sg_init_table(lane->sg, count);
	for (i = 0; i < lane->plain.count; i++) {
		sg_dma_address(&lane->sg[i]) = lane->plain.sge[i].addr;
		sg_dma_len(&lane->sg[i]) = SZ_4K;
	}
	for (i = 0; i < count; i++)
		lane->bufs[i] = bench_alloc(b, SZ_4K, 0, DMA_FROM_DEVICE);
}

static void end_lane(struct bench *b, struct lane *lane, u32 count)
{
	fragbuf_mr_pool_destroy(lane->pool);
	hand_pool_empty(&lane->list);
	plain_free(&lane->plain, b->pd);
	while (count--)
		fragbuf_free(lane->bufs[count]);
}

static void row(struct bench *b, u32 count)
{
	struct duel *duel = duel_start(b, LANES, "locked list", "MR pool get + put%s",
				       burst_name(count));
	u32 i;

	if (!duel)
		return;
	for (i = 0; i < duel->lanes; i++)
		make_lane(b, &lanes[i], count);
	duel_in_bursts(duel, count, get, put);
	for (i = 0; i < duel->lanes; i++)
		end_lane(b, &lanes[i], count);
}

static void rows(struct bench *b)
{
	row(b, 1);
	row(b, BURST);
}

void bench_mr_pools(struct bench *b)
{
	rows(b);
	with_partners(b, rows);
}
