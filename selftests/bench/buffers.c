// SPDX-License-Identifier: GPL-2.0
/* Getting and freeing buffers and MRs. */
#include <linux/vmalloc.h>

#include "bench.h"
#include "buffer/buffer.h"

/* What one BeeGFS connection takes. */
#define CONNECTION	140

static u64 get_free_cost(struct bench *b, size_t size)
{
	struct fragbuf_pool_attr attr = { .buf = { .size = size, .frag_size = SZ_4K }, .min = 1 };
	struct fragbuf_pool *pool = fragbuf_pool_create(b->pd->device, &attr);
	struct ib_pd *pd = b->pd;
	u64 cost = 0;

	b->failed |= IS_ERR(pool);
	if (!IS_ERR(pool))
		cost = MEASURE(1000, fragbuf_free(fragbuf_pool_get(pool, pd, GFP_ATOMIC)));
	fragbuf_pool_destroy(pool);
	return cost;
}

static void pool_connection(struct bench *b, struct fragbuf_pool *pool, struct ib_pd *pd)
{
	static struct fragbuf *bufs[CONNECTION];
	int i;

	for (i = 0; i < CONNECTION; i++)
		bufs[i] = fragbuf_pool_get(pool, pd, GFP_KERNEL);
	for (i = 0; i < CONNECTION; i++)
		fragbuf_free(bufs[i]);
}

static void plain_connection(struct bench *b)
{
	static struct plain bufs[CONNECTION];
	int i;

	for (i = 0; i < CONNECTION; i++)
		b->failed |= !!plain_alloc(&bufs[i], b->pd, SZ_8K);
	for (i = 0; i < CONNECTION; i++)
		plain_free(&bufs[i], b->pd);
}

void bench_pools(struct bench *b)
{
	struct fragbuf_pool_attr attr = {
		.buf	= { .size = SZ_8K, .frag_size = SZ_4K },
		.min	= CONNECTION,
	};
	struct ib_pd *pds[] = { b->pd, ib_alloc_pd(b->pd->device, 0) };
	u64 small = get_free_cost(b, SZ_8K), cost = 0;
	struct fragbuf_pool *pool;
	u32 turn = 0;

	row(b, small, page_pool_cost(b), 55, "page_pool", "pool get + free, 8 KiB");
	row(b, get_free_cost(b, SZ_1M), small, 105, "8 KiB", "pool get + free, 1 MiB");

	pool = fragbuf_pool_create(b->pd->device, &attr);
	b->failed |= IS_ERR(pool) || IS_ERR(pds[1]);
	if (!b->failed)
		cost = MEASURE(3, pool_connection(b, pool, pds[turn++ % 2]));
	row(b, cost, MEASURE(3, plain_connection(b)), 10, "plain",
	    "140 gets for a new PD, 140 frees");
	fragbuf_pool_destroy(pool);
	if (!IS_ERR(pds[1]))
		ib_dealloc_pd(pds[1]);
}

static void alloc_row(struct bench *b, size_t size, size_t frag_size, u32 target, const char *name)
{
	struct fragbuf_attr attr = { .size = size, .frag_size = frag_size };
	u32 rounds = SZ_2M / size;
	struct fragbuf *buf;
	struct plain plain;
	u64 cost;

	cost = MEASURE(rounds, ({
		buf = fragbuf_alloc(b->pd, &attr, GFP_KERNEL);
		b->failed |= IS_ERR(buf);
		fragbuf_free(buf);
	}));
	row(b, cost, MEASURE(rounds, ({
		b->failed |= !!plain_alloc(&plain, b->pd, size);
		plain_free(&plain, b->pd);
	})), target, "plain", "alloc + free, %s", name);
}

void bench_alloc_free(struct bench *b)
{
	alloc_row(b, SZ_8K, SZ_4K, 115, "8 KiB in 4 KiB");
	alloc_row(b, SZ_1M, 0, 36, "1 MiB, frag_size 0");
	alloc_row(b, SZ_1M, SZ_4K, 0, "1 MiB in 4 KiB");
}

static void whole_life(struct bench *b, size_t mebibytes, const void *data)
{
	struct fragbuf *buf = bench_alloc(b, mebibytes * SZ_1M, SZ_4K, DMA_TO_DEVICE);
	size_t offset;

	for (offset = 0; !IS_ERR(buf) && offset < fragbuf_size(buf); offset += SZ_64K)
		fragbuf_write(buf, offset, data, SZ_64K);
	fragbuf_free(buf);
}

void bench_scale(struct bench *b)
{
	void *data = vzalloc(SZ_64K);
	u64 first = 0, cost;
	u32 size;

	for (size = 1; data && size <= 100; size *= 10) {
		cost = div_u64(MEASURE(1, whole_life(b, size, data)), size);
		first = first ?: cost;
		if (size > 1)
			row(b, cost, first, 0, "1 MiB", "alloc + write + free a MiB, of %u MiB",
			    size);
	}
	vfree(data);
}

static void bookkeeping_row(struct bench *b, u32 count)
{
	struct fragbuf *buf = bench_alloc(b, count * SZ_4K, SZ_4K, DMA_TO_DEVICE);
	size_t table = count * FRAGBUF_ENTRY_SIZE, rounded = 0;

	if (!IS_ERR(buf)) {
		rounded = ksize(buf);
		if (!(buf->flags & FRAGBUF_F_INLINE))
			rounded += is_vmalloc_addr(buf->sge) ? PAGE_ALIGN(table) : ksize(buf->sge);
	}
	row(b, rounded, 256 + 32 * count, 0, "256 + 32 n",
	    "bytes of bookkeeping, n = %u fragments", count);
	fragbuf_free(buf);
}

/* As the allocators have rounded it up; 17 fragments are among the worst cases for that. */
void bench_bookkeeping(struct bench *b)
{
	static const u32 counts[] = { 1, 2, 16, 17, 256, 2560 };
	int i;

	row(b, sizeof(struct fragbuf), 256, 0, "bytes", "bytes asked for, a buffer");
	row(b, FRAGBUF_ENTRY_SIZE, 32, 0, "bytes", "bytes asked for, a fragment");
	for (i = 0; i < ARRAY_SIZE(counts); i++)
		bookkeeping_row(b, counts[i]);
}

static void pooled_mr(struct bench *b, struct fragbuf_mr_pool *pool, struct fragbuf *buf)
{
	struct fragbuf_mr *mr;
	struct ib_send_wr inv;
	struct ib_reg_wr reg;

	mr = fragbuf_mr_pool_get(pool, buf, 0, SZ_8K, IB_ACCESS_REMOTE_WRITE, GFP_ATOMIC);
	b->failed |= IS_ERR(mr) || fragbuf_mr_prep_reg(mr, &reg) || fragbuf_mr_prep_inv(mr, &inv);
	fragbuf_mr_put(mr);
}

void bench_mr_pool(struct bench *b)
{
	struct fragbuf_mr_pool_attr attr = { .count = 4, .max_len = SZ_8K };
	struct fragbuf *buf = bench_alloc(b, SZ_8K, SZ_4K, DMA_FROM_DEVICE);
	struct fragbuf_mr_pool *pool = fragbuf_mr_pool_create(b->pd, &attr);
	u64 cost = 0, map = 0, plain = plain_mr_cost(b, &map);

	b->failed |= IS_ERR(pool);
	if (!b->failed)
		cost = MEASURE(200, pooled_mr(b, pool, buf));
	row(b, cost, plain, 0, "a new MR", "8 KiB from an MR pool, on %s",
	    dev_name(&b->pd->device->dev));
	if (map)
		row(b, map, plain, 0, "a new MR", "  of which the driver's ib_map_mr_sg");
	fragbuf_mr_pool_destroy(pool);
	fragbuf_free(buf);
}
