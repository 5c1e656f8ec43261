// SPDX-License-Identifier: GPL-2.0
/* Sharing a bounce buffer: working in what others leave of it, and leaving them room. */
#include "request.h"

#define MAX_PEGS	(SZ_256M / PAGE_SIZE)

/* Mappings of one page, so spread that no long stretch of the bounce buffer is free. */
struct pegs {
	u32 count;
	dma_addr_t dma[MAX_PEGS];
};

static void pull_pegs(void *data)
{
	struct pegs *pegs = data;

	while (pegs->count)
		dma_unmap_page(edu_dev, pegs->dma[--pegs->count], PAGE_SIZE, DMA_TO_DEVICE);
}

static void put_pegs(u32 every_pages)
{
	struct page *page = new_page_set(PAGE_SIZE, 0)->pages[0];
	struct pegs *pegs = keep(scratch(sizeof(*pegs)), pull_pegs);
	u32 filled, i;

	for (; pegs->count < MAX_PEGS; pegs->count++) {
		pegs->dma[pegs->count] = dma_map_page_attrs(edu_dev, page, 0, PAGE_SIZE,
							    DMA_TO_DEVICE, DMA_ATTR_NO_WARN);
		if (dma_mapping_error(edu_dev, pegs->dma[pegs->count]))
			break;
	}
	filled = pegs->count;
	pegs->count = 0;
	for (i = 0; i < filled; i++) {
		if (PHYS_PFN(pegs->dma[i]) % every_pages)
			dma_unmap_page(edu_dev, pegs->dma[i], PAGE_SIZE, DMA_TO_DEVICE);
		else
			pegs->dma[pegs->count++] = pegs->dma[i];
	}
	CHECK(filled < MAX_PEGS);
}

static void io_maps_in_shorter_runs(void)
{
	struct page_set *set = new_page_set(SZ_1M, get_order(SZ_1M));
	struct test_io *req = NEW_REQUEST(NULL, .max_len = SZ_1M);
	void *mark = scratch(0);
	u32 every;

	for (every = SZ_256K / PAGE_SIZE; every > 1; every = every > 2 ? 2 : 0) {
		put_pegs(every);
		add_bytes(req, set, 512, SZ_1M - 512);
		start_request(req, DMA_BIDIRECTIONAL, SZ_1M - 512);
		CHECK_REMOTE(req, 0, set->want + 512, SZ_1M - 512);
		remote_scribble(req, 0, set->want + 512, SZ_1M - 512);
		end_request(req);
		CHECK_PAGES(set);
		drop_after(mark);
	}
}

static void wrap_maps_in_shorter_runs(void)
{
	struct page_set *set = new_page_set(SZ_1M, get_order(SZ_1M));
	struct kvec kvec = { .iov_base = page_address(set->pages[0]), .iov_len = SZ_1M };
	struct fragbuf_mr *mr;
	struct iov_iter iter;
	struct fragbuf *buf;

	put_pegs(2);
	iov_iter_kvec(&iter, READ, &kvec, 1, SZ_1M);
	buf = new_wrap(env.pd, &iter);
	mr = live_mr(buf, 0, SZ_1M, IB_ACCESS_REMOTE_WRITE);
	CHECK_OK(fragbuf_mr_prep_remote(mr));
	randomize(set->want, SZ_1M);
	CHECK_OK(peer_write(mr, 0, set->want, SZ_1M));
	CHECK_OK(fragbuf_received(buf, SZ_1M));
	CHECK_PAGES(set);
}

/* How many buffers of @size stay after @count were in use. */
static long left_idle(size_t size, u32 count, u32 min, u32 max)
{
	long before = usage().buffers, left;
	struct fragbuf_pool *pool = NEW_POOL(.buf = { .size = size, .frag_size = SZ_64K },
					     .min = min, .max = max);

	CHECK_OK(join_job(start_getter(pool, env.pd, count, GFP_KERNEL, -1)));
	left = usage().buffers - before;
	drop(pool);
	return left;
}

static void uncapped_pool_keeps_little(void)
{
	CHECK_EQ(left_idle(SZ_1M, 7, 0, 0), 4);
	CHECK_EQ(left_idle(SZ_1M, 7, 5, 0), 5);
	CHECK_EQ(left_idle(SZ_1M, 7, 0, 7), 7);
	CHECK_EQ(left_idle(5 * SZ_1M, 2, 0, 0), 1);
}

const struct test_case map_bounce_cases[] = {
	CASE(io_maps_in_shorter_runs, ON_ADAPTER | IF_BOUNCE),
	CASE(wrap_maps_in_shorter_runs, ON_ADAPTER | IF_BOUNCE),
	CASE(uncapped_pool_keeps_little, ON_ADAPTER | IF_BOUNCE),
	{}
};
