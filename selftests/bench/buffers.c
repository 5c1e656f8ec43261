// SPDX-License-Identifier: GPL-2.0
/* Allocating a buffer, and registering one. */
#include "by_hand.h"
#include "sources.h"

static bool our_alloc(struct ib_pd *pd, const struct fragbuf_attr *attr)
{
	struct fragbuf *buf = fragbuf_alloc(pd, attr, GFP_KERNEL);

	fragbuf_free(buf);
	return IS_ERR(buf);
}

static bool their_alloc(struct ib_pd *pd, size_t size)
{
	struct plain plain;
	int err = plain_alloc(&plain, pd, size);

	plain_free(&plain, pd);
	return err;
}

static void alloc_row(struct bench *b, size_t size, size_t frag_size)
{
	struct duel *duel = duel_start(b, 1, "plain", "alloc + free, %zu KiB, frag_size %zu",
				       size / SZ_1K, frag_size);
	struct fragbuf_attr attr = { .size = size, .frag_size = frag_size };
	u32 i;

	while (duel && duel_next_turn(duel)) {
		BATCH(duel, OURS, i, our_alloc(b->pd, &attr));
		BATCH(duel, BASELINE, i, their_alloc(b->pd, size));
	}
}

static bool whole_life(struct bench *b, size_t size, const void *data)
{
	struct fragbuf *buf = bench_alloc(b, size, SZ_4K, DMA_TO_DEVICE);
	int err = PTR_ERR_OR_ZERO(buf);
	size_t offset;

	for (offset = 0; !err && offset < size; offset += SZ_64K)
		err = fragbuf_write(buf, offset, data, SZ_64K);
	fragbuf_free(buf);
	return err;
}

static void size_row(struct bench *b, u32 mibs)
{
	struct duel *duel = duel_start(b, 1, "1 MiB", "alloc + write + free, a MiB of %u", mibs);
	const void *data = page_address(*source_pages(ADJACENT, 0, SZ_64K));
	u32 i;

	if (!duel)
		return;
	duel->ops[OURS] = mibs;
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, whole_life(b, (size_t)mibs * SZ_1M, data));
		BATCH(duel, BASELINE, i, whole_life(b, SZ_1M, data));
	}
}

static bool pooled_mr(struct fragbuf_mr_pool *pool, struct fragbuf *buf)
{
	static const struct ib_wc invalidated = { .opcode = IB_WC_LOCAL_INV };
	struct fragbuf_mr *mr;
	struct ib_send_wr inv;
	struct ib_reg_wr reg;
	bool failed;

	mr = fragbuf_mr_pool_get(pool, buf, 0, SZ_8K, IB_ACCESS_REMOTE_WRITE, GFP_ATOMIC);
	failed = IS_ERR(mr) || fragbuf_mr_prep_reg(mr, &reg) || fragbuf_mr_prep_inv(mr, &inv) ||
		 !fragbuf_mr_invalidated_by(mr, &invalidated);
	fragbuf_mr_put(mr);
	return failed;
}

static bool new_mr(struct ib_pd *pd, struct scatterlist *sg, int count)
{
	struct ib_mr *mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, count);
	int mapped;

	if (IS_ERR(mr))
		return true;
	mapped = ib_map_mr_sg(mr, sg, count, NULL, SZ_4K);
	return ib_dereg_mr(mr) || mapped != count;
}

static void mr_pool_row(struct bench *b)
{
	struct duel *duel = duel_start(b, 1, "a new MR", "8 KiB from an MR pool, on %s",
				       dev_name(&b->pd->device->dev));
	struct fragbuf_mr_pool_attr attr = { .count = 4, .max_len = SZ_8K };
	struct fragbuf_mr_pool *pool;
	struct scatterlist sg[2];
	struct fragbuf *buf;
	struct plain plain;
	u32 i;

	if (!duel)
		return;
	buf = bench_alloc(b, SZ_8K, SZ_4K, DMA_FROM_DEVICE);
	pool = fragbuf_mr_pool_create(b->pd, &attr);
	b->failed |= plain_alloc(&plain, b->pd, SZ_8K) || IS_ERR(pool);
	sg_init_table(sg, ARRAY_SIZE(sg));
	for (i = 0; i < plain.count; i++) {
		sg_dma_address(&sg[i]) = plain.sge[i].addr;
		sg_dma_len(&sg[i]) = SZ_4K;
	}
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, pooled_mr(pool, buf));
		BATCH(duel, BASELINE, i, new_mr(b->pd, sg, ARRAY_SIZE(sg)));
	}
	plain_free(&plain, b->pd);
	fragbuf_mr_pool_destroy(pool);
	fragbuf_free(buf);
}

void bench_buffers(struct bench *b)
{
	alloc_row(b, SZ_8K, SZ_4K);
	alloc_row(b, SZ_1M, 0);
	alloc_row(b, SZ_1M, SZ_4K);
	mr_pool_row(b);
}

void bench_large_buffers(struct bench *b)
{
	size_row(b, 10);
	size_row(b, 100);
}
