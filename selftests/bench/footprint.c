// SPDX-License-Identifier: GPL-2.0
/* Bookkeeping, as the free memory that many objects use up. It takes an idle machine. */
#include <linux/mm.h>
#include <linux/vmalloc.h>

#include "by_hand.h"
#include "harness/footprint.h"

#define FRAGMENTS	65536
#define FRAG_SIZE	128
#define IOS		512

static void buffer_row(struct bench *b, void **bufs, u32 frags)
{
	struct duel *duel = duel_start(b, 1, "32 a fragment", "bytes, a buffer of %u fragments",
				       frags);
	long half = FRAGMENTS / frags / 2, before = 0, i;

	if (!duel)
		return;
	/* The first half fills the slabs that there are. */
	for (i = 0; i < 2 * half && !b->failed; i++) {
		if (i == half)
			before = bytes_in_use();
		bufs[i] = bench_alloc(b, frags * FRAG_SIZE, FRAG_SIZE, DMA_TO_DEVICE);
	}
	duel_print_bytes(duel, (bytes_in_use() - before) / half - frags * FRAG_SIZE, 32 * frags);
	while (i--)
		fragbuf_free(bufs[i]);
}

/* What the driver takes for an MR is left out. */
static void io_row(struct bench *b, void **ios)
{
	struct duel *duel = duel_start(b, 1, "a scatterlist",
				       "bytes, an idle I/O of 1 MiB and its MR");
	struct fragbuf_mr_pool_attr mr_attr = { .count = IOS, .max_len = SZ_1M };
	struct fragbuf_io_attr attr = { .max_len = SZ_1M };
	struct hand_pool first, second;
	struct fragbuf_mr_pool *mrs;
	long before, drivers;
	u32 i;

	if (!duel)
		return;
	b->failed |= !!hand_pool_fill(&first, b->pd, IOS);
	before = bytes_in_use();
	b->failed |= !!hand_pool_fill(&second, b->pd, IOS);
	drivers = bytes_in_use() - before;
	mrs = fragbuf_mr_pool_create(b->pd, &mr_attr);
	b->failed |= IS_ERR(mrs);
	for (i = 0; i < IOS; i++) {
		ios[i] = fragbuf_io_alloc(b->pd, &attr, GFP_KERNEL);
		b->failed |= IS_ERR(ios[i]);
	}
	duel_print_bytes(duel, (bytes_in_use() - before - 2 * drivers) / IOS,
			 HAND_PAGES * sizeof(struct scatterlist));
	while (i--)
		fragbuf_io_free(ios[i]);
	fragbuf_mr_pool_destroy(mrs);
	hand_pool_empty(&first);
	hand_pool_empty(&second);
}

void bench_footprint(struct bench *b)
{
	struct device *dma = b->pd->device->dma_device;
	void **objects;

	/* An IOMMU's own tables would count too. */
	if (dma && device_iommu_mapped(dma))
		return;
	objects = vmalloc(FRAGMENTS * sizeof(*objects));
	if (!objects)
		return;
	io_row(b, objects);
	buffer_row(b, objects, 2);
	/* This is among the worst for kmalloc's rounding. */
	buffer_row(b, objects, 17);
	buffer_row(b, objects, 256);
	vfree(objects);
}
