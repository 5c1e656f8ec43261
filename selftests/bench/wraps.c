// SPDX-License-Identifier: GPL-2.0
/* Wrapping the caller's memory in place of copying it, and the choice between the two. */
#include "sources.h"

static struct lane {
	struct iov_iter iter;
	struct fragbuf_pool *pool;
} lanes[MAX_LANES];

/* Each of these works on a fresh copy of the iterator, and returns true if it has failed. */
static __always_inline bool wrap(struct iov_iter iter, struct ib_pd *pd)
{
	struct fragbuf *buf = fragbuf_wrap(pd, &iter, SIZE_MAX, GFP_KERNEL);

	fragbuf_free(buf);
	return IS_ERR(buf);
}

static __always_inline bool fill(struct iov_iter iter, struct fragbuf *buf)
{
	return fragbuf_fill(buf, &iter) < 0;
}

static void wrap_row(struct bench *b, enum source kind, size_t len)
{
	struct duel *duel = duel_start(b, 1, "fill", "wrap + free, %zu KiB %s", len / SZ_1K,
				       source_names[kind]);
	struct iov_iter iter;
	struct fragbuf *buf;
	u32 i;

	if (!duel || !has_source(kind))
		return;
	iter = source_iter(kind, WRITE, 0, len);
	buf = bench_alloc(b, len, 0, DMA_TO_DEVICE);
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, wrap(iter, b->pd));
		BATCH(duel, BASELINE, i, fill(iter, buf));
	}
	fragbuf_free(buf);
}

enum way { CHOOSE, COPY, WRAP };

/* From the caller's memory to a SEND's list, and back. */
static noinline bool send_by(enum way way, const struct lane *lane, struct ib_pd *pd)
{
	struct iov_iter iter = lane->iter;
	struct ib_send_wr wr;
	struct fragbuf *buf;
	bool failed;

	if (way == CHOOSE)
		buf = fragbuf_copy_or_wrap(lane->pool, pd, &iter, SIZE_MAX, GFP_KERNEL);
	else if (way == WRAP)
		buf = fragbuf_wrap(pd, &iter, SIZE_MAX, GFP_KERNEL);
	else
		buf = fragbuf_pool_get(lane->pool, pd, GFP_KERNEL);
	if (IS_ERR(buf))
		return true;

	failed = (way == COPY && fragbuf_fill(buf, &iter) < 0) || fragbuf_prep_send(buf, &wr);
	fragbuf_sent(buf);
	fragbuf_free(buf);
	return failed;
}

static void choice_row(struct bench *b, enum source kind, size_t len)
{
	struct duel *duel = duel_start(b, lanes_for(len), "copy", "copy_or_wrap, %zu bytes %s", len,
				       source_names[kind]);
	struct fragbuf_pool_attr attr = { .buf = { .size = len, .dir = DMA_TO_DEVICE }, .min = 1 };
	struct ib_pd *pd = b->pd;
	bool can_wrap = true;
	u32 i;

	if (!duel || !has_source(kind))
		return;
	for (i = 0; i < duel->lanes; i++) {
		lanes[i].iter = source_iter(kind, WRITE, i, len);
		lanes[i].pool = fragbuf_pool_create(pd->device, &attr);
		b->failed |= IS_ERR(lanes[i].pool);
		/* A wrap is no choice if it has more SGEs than a SEND may. */
		can_wrap &= !send_by(WRAP, &lanes[i], pd);
	}

	duel->against[OTHER_BASELINE] = "wrap";
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, send_by(CHOOSE, &lanes[i], pd));
		BATCH(duel, BASELINE, i, send_by(COPY, &lanes[i], pd));
		if (can_wrap)
			BATCH(duel, OTHER_BASELINE, i, send_by(WRAP, &lanes[i], pd));
	}

	for (i = 0; i < duel->lanes; i++)
		fragbuf_pool_destroy(lanes[i].pool);
}

void bench_wraps(struct bench *b)
{
	static const size_t lengths[] = {
		256, SZ_1K, SZ_2K, SZ_4K, SZ_8K, SZ_16K, SZ_32K, SZ_64K, SZ_256K, SZ_1M,
	};
	static const enum source wrapped[] = { ADJACENT, SCATTERED, USER_SMALL };
	static const enum source chosen[] = { ADJACENT, SCATTERED, USER_HUGE };
	size_t len;
	u32 i, j;

	for (i = 0; i < ARRAY_SIZE(wrapped); i++)
		for (len = SZ_4K; len <= SZ_1M; len *= 4)
			wrap_row(b, wrapped[i], len);
	for (i = 0; i < ARRAY_SIZE(chosen); i++)
		for (j = 0; j < ARRAY_SIZE(lengths); j++)
			if (chosen[i] != SCATTERED || lengths[j] > PAGE_SIZE)
				choice_row(b, chosen[i], lengths[j]);
}
