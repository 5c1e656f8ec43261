// SPDX-License-Identifier: GPL-2.0
/* In time: an I/O beside the same by hand, alone and with every CPU on one pool of MRs. */
#include "moves.h"
#include "sources.h"

static struct lane {
	struct io_bench ours;
	struct hand_pool theirs;
	struct ib_device *dev;
	struct page **pages;
	size_t len;
} ____cacheline_aligned lanes[MAX_LANES];

/* Which side the partners keep running meanwhile, or NR_SIDES for them to stop. */
static enum side crowd_side ____cacheline_aligned;
static atomic_t crowd_running;

static void make_lanes(struct bench *b, u32 count, size_t len, u32 mrs)
{
	struct fragbuf_mr_pool_attr mr_attr = { .name = "bench", .count = mrs, .max_len = SZ_1M };
	struct fragbuf_io_attr attr = { .max_len = SZ_1M };
	u32 i;

	for (i = 0; i < count; i++) {
		struct lane *lane = &lanes[i];

		lane->dev = b->pd->device;
		lane->pages = scattered_pages(i, len);
		lane->len = len;
		lane->ours.io = fragbuf_io_alloc(b->pd, &attr, GFP_KERNEL);
		lane->ours.mrs = fragbuf_mr_pool_create(b->pd, &mr_attr);
		b->failed |= IS_ERR(lane->ours.io) || IS_ERR(lane->ours.mrs);
		hand_pool_fill(b, &lane->theirs, mrs);
		/* With several MRs, all lanes use those of the first. */
		mrs = 1;
		mr_attr.count = 1;
	}
}

static void end_lanes(u32 count)
{
	while (count--) {
		fragbuf_io_free(lanes[count].ours.io);
		fragbuf_mr_pool_destroy(lanes[count].ours.mrs);
		hand_pool_empty(&lanes[count].theirs);
	}
}

static bool ours(struct lane *lane)
{
	return io_of_pages(&lane->ours, lane->pages, lane->len);
}

static bool theirs(struct lane *lane, struct hand_pool *pool)
{
	return by_hand(pool, lane->dev, lane->pages, PFN_UP(lane->len));
}

static void io_rows(struct bench *b, size_t len, u32 target)
{
	u32 count = lanes_for(len), i;
	struct duel *duel;

	make_lanes(b, count, len, 1);
	duel = duel_start(b, count, 1, target, "by hand", "I/O, %zu KiB of scattered pages",
			  len / SZ_1K);
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, b->failed |= !ours(&lanes[i]));
		BATCH(duel, BASELINE, i, b->failed |= !theirs(&lanes[i], &lanes[i].theirs));
	}
	end_lanes(count);
}

static void keep_moving(void *data)
{
	struct lane *lane = data;
	enum side side;

	atomic_inc(&crowd_running);
	while ((side = READ_ONCE(crowd_side)) != NR_SIDES) {
		if (side == OURS)
			ours(lane);
		else
			theirs(lane, &lanes[0].theirs);
		cond_resched();
	}
}

/* The time of one CPU's I/Os, while the others do the same. A pool in such use is never cold. */
static void crowd_row(struct bench *b, size_t len)
{
	struct fragbuf_mr_pool *own[MAX_PARTNERS];
	u32 count = nr_partners + 1, i;
	struct duel *duel;

	make_lanes(b, count, len, count);
	WRITE_ONCE(crowd_side, b->failed ? NR_SIDES : OURS);
	atomic_set(&crowd_running, 0);
	for (i = 0; i < nr_partners; i++) {
		own[i] = xchg(&lanes[i + 1].ours.mrs, lanes[0].ours.mrs);
		partner_start(&partners[i], keep_moving, &lanes[i + 1]);
	}
	while (atomic_read(&crowd_running) < nr_partners)
		cond_resched();

	duel = duel_start(b, 0, 1, 0, "by hand", "I/O, %zu KiB, %u CPUs on one MR pool",
			  len / SZ_1K, count);
	while (duel_next_turn(duel)) {
		WRITE_ONCE(crowd_side, OURS);
		BATCH(duel, OURS, i, b->failed |= !ours(&lanes[i]));
		WRITE_ONCE(crowd_side, BASELINE);
		BATCH(duel, BASELINE, i, b->failed |= !theirs(&lanes[i], &lanes[i].theirs));
	}

	WRITE_ONCE(crowd_side, NR_SIDES);
	for (i = 0; i < nr_partners; i++) {
		partner_wait(&partners[i]);
		lanes[i + 1].ours.mrs = own[i];
	}
	end_lanes(count);
}

static void crowd_rows(struct bench *b)
{
	crowd_row(b, PAGE_SIZE);
	crowd_row(b, SZ_64K);
}

static void all_rows(struct bench *b)
{
	io_rows(b, PAGE_SIZE, 0);
	io_rows(b, SZ_64K, 115);
	io_rows(b, SZ_1M, 115);
	with_partners(b, crowd_rows);
}

void time_io(struct bench *b)
{
	with_sources(b, all_rows);
}
