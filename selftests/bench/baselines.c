// SPDX-License-Identifier: GPL-2.0
/* What fragbuf is measured against. */
#include "bench.h"
#include "compat/page_pool.h"

void plain_free(struct plain *plain, struct ib_pd *pd)
{
	while (plain->count--) {
		ib_dma_unmap_single(pd->device, plain->sge[plain->count].addr, SZ_4K,
				    DMA_BIDIRECTIONAL);
		kfree(plain->memory[plain->count]);
	}
	kfree(plain->sge);
	kfree(plain->memory);
}

/* To be freed even if it fails. */
int plain_alloc(struct plain *plain, struct ib_pd *pd, size_t size)
{
	u32 count = DIV_ROUND_UP(size, SZ_4K);

	plain->count = 0;
	plain->memory = kmalloc_array(count, sizeof(*plain->memory), GFP_KERNEL);
	plain->sge = kmalloc_array(count, sizeof(*plain->sge), GFP_KERNEL);
	if (!plain->memory || !plain->sge)
		return -ENOMEM;

	for (; plain->count < count; plain->count++) {
		void *memory = kmalloc(SZ_4K, GFP_KERNEL);
		u64 dma;

		if (!memory)
			return -ENOMEM;
		dma = ib_dma_map_single(pd->device, memory, SZ_4K, DMA_BIDIRECTIONAL);
		if (ib_dma_mapping_error(pd->device, dma)) {
			kfree(memory);
			return -ENOMEM;
		}
		plain->memory[plain->count] = memory;
		plain->sge[plain->count] = (struct ib_sge){ dma, SZ_4K, pd->local_dma_lkey };
	}
	return 0;
}

/* These two only copy: they neither sync nor build a list. */
int plain_fill(struct plain *plain, struct iov_iter *from)
{
	u32 i;

	for (i = 0; i < plain->count && iov_iter_count(from); i++) {
		size_t len = min_t(size_t, iov_iter_count(from), SZ_4K);

		if (copy_from_iter(plain->memory[i], len, from) != len)
			return -EFAULT;
	}
	return 0;
}

int plain_drain(struct plain *plain, struct iov_iter *to)
{
	u32 i;

	for (i = 0; i < plain->count && iov_iter_count(to); i++) {
		size_t len = min_t(size_t, iov_iter_count(to), SZ_4K);

		if (copy_to_iter(plain->memory[i], len, to) != len)
			return -EFAULT;
	}
	return 0;
}

/* For mapped buffers of 8 KiB. NULL if the benchmark is marked as failed. */
struct page_pool *bench_page_pool(struct bench *b)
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

/* A get, and the put that is safe from any context. */
u64 page_pool_cost(struct bench *b)
{
	struct page_pool *pool = bench_page_pool(b);
	struct page *page;
	u64 cost;

	if (!pool)
		return 0;
	cost = MEASURE(1000, ({
		page = page_pool_alloc_pages(pool, GFP_ATOMIC);
		if (page)
			page_pool_put_full_page(pool, page, false);
	}));
	page_pool_destroy(pool);
	return cost;
}

static void plain_map(struct bench *b, const struct bio_vec *pages, u64 *dma, u32 count)
{
	struct ib_device *dev = b->pd->device;
	u32 i;

	for (i = 0; i < count; i++) {
		dma[i] = ib_dma_map_page(dev, pages[i].bv_page, 0, PAGE_SIZE, DMA_TO_DEVICE);
		if (ib_dma_mapping_error(dev, dma[i]))
			break;
	}
	b->failed |= i < count;
	while (i--)
		ib_dma_unmap_page(dev, dma[i], PAGE_SIZE, DMA_TO_DEVICE);
}

/* Mapping and unmapping pages one by one, and nothing else. */
u64 plain_map_cost(struct bench *b, const struct bio_vec *pages, u32 count)
{
	u64 *dma = kmalloc_array(count, sizeof(*dma), GFP_KERNEL), cost = 0;

	b->failed |= !dma;
	if (dma)
		cost = MEASURE(20, plain_map(b, pages, dma, count));
	kfree(dma);
	return cost;
}

static int plain_mr(struct ib_pd *pd, struct scatterlist *sg, int count)
{
	struct ib_mr *mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, count);
	int mapped;

	if (IS_ERR(mr))
		return PTR_ERR(mr);
	mapped = ib_map_mr_sg(mr, sg, count, NULL, PAGE_SIZE);
	return ib_dereg_mr(mr) ?: mapped != count;
}

static u64 map_cost(struct bench *b, struct scatterlist *sg, int count)
{
	struct ib_mr *mr = ib_alloc_mr(b->pd, IB_MR_TYPE_MEM_REG, count);
	u64 cost;

	if (IS_ERR(mr)) {
		b->failed = true;
		return 0;
	}
	cost = MEASURE(50, b->failed |= ib_map_mr_sg(mr, sg, count, NULL, PAGE_SIZE) != count);
	ib_dereg_mr(mr);
	return cost;
}

/* Allocating, mapping and freeing an MR over 8 KiB; @map is for mapping one that exists. */
u64 plain_mr_cost(struct bench *b, u64 *map)
{
	struct scatterlist sg[2];
	struct plain plain;
	u64 cost = 0;
	int i;

	b->failed |= !!plain_alloc(&plain, b->pd, SZ_8K);
	sg_init_table(sg, 2);
	for (i = 0; i < plain.count; i++) {
		sg_dma_address(&sg[i]) = plain.sge[i].addr;
		sg_dma_len(&sg[i]) = SZ_4K;
	}
	if (!b->failed) {
		cost = MEASURE(50, b->failed |= !!plain_mr(b->pd, sg, 2));
		*map = map_cost(b, sg, 2);
	}
	plain_free(&plain, b->pd);
	return cost;
}
