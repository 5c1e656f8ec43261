// SPDX-License-Identifier: GPL-2.0
/* What a request slot costs while it is idle, as the memory that many of them use up. */
#include <linux/mm.h>

#include "footprint.h"
#include "request.h"

/* Each slab that is filled only in part is spread over so many. */
#define COUNT	(256 * (long)(PAGE_SIZE / SZ_4K))

static void dereg(void *mr)
{
	ib_dereg_mr(mr);
}

static void make_bare_mrs(void)
{
	int i;

	for (i = 0; i < COUNT; i++)
		keep(MUST(ib_alloc_mr(env.pd, IB_MR_TYPE_MEM_REG, PFN_UP(SZ_1M) + 1)), dereg);
}

static struct page_set *set;

/* Each has served a request. */
static void make_slots(void)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, COUNT, SZ_1M, 0);
	int i;

	for (i = 0; i < COUNT; i++) {
		struct fragbuf_io *io = NEW_IO(.max_len = SZ_1M);
		struct fragbuf_seg seg;
		u32 nr = 1;

		CHECK_EQ(fragbuf_io_add_pages(io, set->pages, 0, 1), 1);
		CHECK_OK(fragbuf_io_map(io, DMA_TO_DEVICE));
		CHECK_EQ(fragbuf_io_register(io, mrs, 0, &seg, &nr, GFP_KERNEL), 1);
		CHECK_OK(fragbuf_io_finish(io, NULL));
	}
}

#define ROUNDS	5

/* The median, since the first round fills the slabs that there are, and others free memory too. */
static long bytes_for_each(void (*make)(void))
{
	long bytes[ROUNDS];
	int round, i;

	for (round = 0; round < ROUNDS; round++) {
		long before = bytes_in_use();

		make();
		bytes[round] = (bytes_in_use() - before) / COUNT;
		for (i = round; i && bytes[i] < bytes[i - 1]; i--)
			swap(bytes[i], bytes[i - 1]);
	}
	return bytes[ROUNDS / 2];
}

static void idle_io_with_its_mr(void)
{
	const struct fragbuf_io_attr attr = { .max_len = SZ_1M };
	struct fragbuf_io_limits limits;
	long held, counted;

	if (IS_ENABLED(CONFIG_KASAN))
		test_leave_out("needs a kernel without KASAN, whose red zones would be counted");
	CHECK_OK(fragbuf_io_query(env.dev, &attr, NULL, &limits));
	stay_on_one_cpu();
	set = new_page_set(PAGE_SIZE, 0);

	held = -bytes_for_each(make_bare_mrs);
	counted = -usage().bytes;
	held += bytes_for_each(make_slots);
	counted = (counted + usage().bytes) / (ROUNDS * COUNT);

	test_log("they hold %ld bytes, and are counted as %ld", held, counted);
	CHECK(held < 10 * SZ_1K);
	CHECK(counted >= limits.memory && counted < 10 * SZ_1K);
}

const struct test_case io_footprint_cases[] = {
	CASE(idle_io_with_its_mr, ON_ADAPTER),
	{}
};
