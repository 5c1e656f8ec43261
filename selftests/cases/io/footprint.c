// SPDX-License-Identifier: GPL-2.0
/* What a request slot costs while it is idle. */
#include <linux/vmstat.h>

#include "request.h"

/* Enough that the pages in the CPUs' lists hardly matter. */
#define COUNT	1500

static long bytes_in_use(void)
{
	return -(long)(global_zone_page_state(NR_FREE_PAGES) * PAGE_SIZE);
}

static void dereg(void *mr)
{
	ib_dereg_mr(mr);
}

static void idle_io_with_its_mr(void)
{
	const struct fragbuf_io_attr attr = { .max_len = SZ_1M };
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct fragbuf_io_limits limits;
	struct fragbuf_mr_pool *mrs;
	long drivers, ours, counted;
	int i;

	if (IS_ENABLED(CONFIG_KASAN))
		test_leave_out("needs a kernel without KASAN, whose red zones would be counted");
	CHECK_OK(fragbuf_io_query(env.dev, &attr, NULL, &limits));

	drivers = -bytes_in_use();
	for (i = 0; i < COUNT; i++)
		keep(MUST(ib_alloc_mr(env.pd, IB_MR_TYPE_MEM_REG, PFN_UP(SZ_1M) + 1)), dereg);
	drivers += bytes_in_use();

	counted = -usage().bytes;
	ours = -bytes_in_use() - drivers;
	mrs = new_mr_pool(env.pd, COUNT, limits.mr_len, 0);
	for (i = 0; i < COUNT; i++) {
		struct fragbuf_io *io = new_io(env.pd, &attr);
		struct fragbuf_seg seg;
		u32 nr = 1;

		CHECK_EQ(fragbuf_io_add_pages(io, set->pages, 0, 1), 1);
		CHECK_OK(fragbuf_io_map(io, DMA_TO_DEVICE));
		CHECK_EQ(fragbuf_io_register(io, mrs, 0, &seg, &nr, GFP_KERNEL), 1);
		CHECK_OK(fragbuf_io_finish(io, NULL));
	}
	ours = (ours + bytes_in_use()) / COUNT;
	counted = (counted + usage().bytes) / COUNT;

	if (ours >= 10 * SZ_1K || counted >= 10 * SZ_1K || counted < limits.memory)
		FAIL("they hold %ld bytes, and are counted as %ld", ours, counted);
}

const struct test_case io_footprint_cases[] = {
	CASE(idle_io_with_its_mr, ON_ADAPTER),
	{}
};
