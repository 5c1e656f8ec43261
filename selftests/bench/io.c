// SPDX-License-Identifier: GPL-2.0
/* In instructions: an I/O of file data, beside the same by hand. */
#include <linux/vmalloc.h>

#include "moves.h"

#define FOLIOS		(SZ_1M / SZ_64K)

/* One MiB of memory, as both kinds of input. */
struct layout {
	struct page *pages[MOVE_PAGES];
	struct bio_vec bvecs[MOVE_PAGES];
	u32 nr_bvecs;
};

static struct layout scattered, adjacent, folios;

static u64 hand_cost(struct bench *b, struct layout *memory, size_t len)
{
	struct ib_device *dev = b->pd->device;
	struct hand_pool pool;
	u64 cost = 0;

	hand_pool_fill(b, &pool, 1);
	if (!b->failed)
		cost = MEASURE(20, b->failed |= !by_hand(&pool, dev, memory->pages, PFN_UP(len)));
	hand_pool_empty(&pool);
	return cost;
}

static struct iov_iter iter_over(struct layout *memory, size_t len)
{
	struct iov_iter iter;

	iov_iter_bvec(&iter, READ, memory->bvecs, memory->nr_bvecs, len);
	return iter;
}

static void scattered_rows(struct bench *b, struct io_bench *ib, size_t len, u32 io_target,
			   u32 wrap_target)
{
	struct iov_iter iter = iter_over(&scattered, len);
	u64 hand = hand_cost(b, &scattered, len);

	row(b, MEASURE(20, b->failed |= !io_of_pages(ib, scattered.pages, len)), hand, io_target,
	    "by hand", "I/O, %zu KiB of scattered pages", len / SZ_1K);
	row(b, MEASURE(20, b->failed |= !io_of_bvecs(ib, iter)), hand, io_target, "by hand",
	    "I/O, %zu KiB of scattered bvecs", len / SZ_1K);
	row(b, MEASURE(20, b->failed |= !wrap_of_bvecs(ib, b->pd, iter)), hand, wrap_target,
	    "by hand", "wrap + MR pool, %zu KiB of scattered bvecs", len / SZ_1K);
}

static void joined_rows(struct bench *b, struct io_bench *ib)
{
	struct iov_iter iter = iter_over(&folios, SZ_1M);

	row(b, MEASURE(20, b->failed |= !io_of_bvecs(ib, iter)), hand_cost(b, &folios, SZ_1M), 50,
	    "by hand", "I/O, 1 MiB in 64 KiB folios");
	row(b, MEASURE(20, b->failed |= !io_of_pages(ib, adjacent.pages, SZ_1M)),
	    hand_cost(b, &adjacent, SZ_1M), 50, "by hand", "I/O, 1 MiB of adjacent pages");
}

/* The same pages again and again, which costs what different ones would. */
static void length_rows(struct bench *b, struct io_bench *ib)
{
	struct page **pages = vmalloc(PFN_UP(LONGEST) * sizeof(*pages));
	u64 first = 0, cost;
	size_t i, len;

	for (i = 0; pages && i < PFN_UP(LONGEST); i++)
		pages[i] = scattered.pages[i % MOVE_PAGES];
	for (len = SZ_1M; pages && len <= LONGEST; len *= 4) {
		cost = div_u64(MEASURE(1, b->failed |= !io_of_pages(ib, pages, len)), len / SZ_1M);
		first = first ?: cost;
		if (len > SZ_1M)
			row(b, cost, first, 115, "1 MiB", "I/O, a MiB of %zu MiB", len / SZ_1M);
	}
	vfree(pages);
}

static void memory_row(struct bench *b)
{
	struct fragbuf_io_attr attr = { .max_len = SZ_1M };
	struct fragbuf_io_limits limits;

	b->failed |= !!fragbuf_io_query(b->pd->device, &attr, NULL, &limits);
	row(b, limits.memory, 12 * SZ_1K, 100, "bytes", "bytes asked for, an idle I/O of 1 MiB");
}

static void describe(struct layout *memory, struct page *block, u32 pages_a_bvec, u32 stride)
{
	u32 i;

	for (i = 0; i < MOVE_PAGES; i++)
		memory->pages[i] = block + i / pages_a_bvec * stride + i % pages_a_bvec;
	memory->nr_bvecs = MOVE_PAGES / pages_a_bvec;
	for (i = 0; i < memory->nr_bvecs; i++)
		memory->bvecs[i] = (struct bio_vec){
			.bv_page	= block + i * stride,
			.bv_len		= pages_a_bvec * PAGE_SIZE,
		};
}

void bench_io(struct bench *b)
{
	struct fragbuf_mr_pool_attr mr_attr = {
		.name		= "bench",
		.count		= LONGEST / SZ_1M,
		.max_len	= SZ_1M,
	};
	struct fragbuf_io_attr attr = { .max_len = LONGEST, .max_segs = mr_attr.count };
	struct page *block = alloc_pages(GFP_KERNEL | __GFP_ZERO | __GFP_COMP, get_order(SZ_2M));
	bool iommu = b->pd->device->dma_device && device_iommu_mapped(b->pd->device->dma_device);
	static struct io_bench ib;

	ib.io = fragbuf_io_alloc(b->pd, &attr, GFP_KERNEL);
	ib.mrs = fragbuf_mr_pool_create(b->pd, &mr_attr);
	if (!block || IS_ERR(ib.io) || IS_ERR(ib.mrs)) {
		seq_puts(b->seq, "I/O: no memory for it, or no MRs of 1 MiB\n");
		goto out;
	}

	describe(&scattered, block, 1, 2);
	describe(&adjacent, block, 1, 1);
	describe(&folios, block, MOVE_PAGES / FOLIOS, 2 * MOVE_PAGES / FOLIOS);
	scattered_rows(b, &ib, PAGE_SIZE, 175, iommu ? 146 : 329);
	scattered_rows(b, &ib, SZ_64K, 125, 200);
	scattered_rows(b, &ib, SZ_1M, 115, 175);
	joined_rows(b, &ib);
	length_rows(b, &ib);
	memory_row(b);
out:
	fragbuf_mr_pool_destroy(ib.mrs);
	fragbuf_io_free(ib.io);
	if (block)
		put_page(block);
}
