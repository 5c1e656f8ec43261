// SPDX-License-Identifier: GPL-2.0
/* A channel where allocations fail. faults.sh sets the kernel up. */
#include "channel.h"

static const struct fragbuf_chan_attr attrs[] = {
	{ .depth = 1, .send_size = 64, .recv_size = SZ_16K, .poll_ctx = IB_POLL_DIRECT },
	{
		.depth = 1, .send_size = 3 * PAGE_SIZE, .recv_size = 3 * PAGE_SIZE,
		.io = { .max_len = 4 * PAGE_SIZE, .max_segs = 2 }, .max_ios = 2,
		.frag_size = PAGE_SIZE, .max_sge = 2, .poll_ctx = IB_POLL_DIRECT,
	},
};

static void sweep_creation(const struct fragbuf_chan_attr *attr)
{
	struct fragbuf_usage before = usage(), after;
	int users = atomic_read(&env.pd->usecnt);
	unsigned int nth, left = 0, failures = 0;

	for (nth = 1; !left; nth++) {
		struct fragbuf_chan *chan;

		fail_nth(nth);
		chan = fragbuf_chan_create(env.pd, NULL, attr);
		left = fail_nth(0);
		fragbuf_chan_destroy(chan);
		/* Some failures only make it take smaller fragments. */
		if (IS_ERR(chan) && (left || PTR_ERR(chan) != -ENOMEM))
			FAIL("it is %ld at failure point %u", PTR_ERR(chan), nth);
		failures += IS_ERR(chan);
		after = usage();
		if (memcmp(&before, &after, sizeof(before)) ||
		    atomic_read(&env.pd->usecnt) != users)
			FAIL("it leaks at failure point %u", nth);
	}
	CHECK(failures);
	CHECK(!nr_listed("chan"));
}

static void each_allocation_of_the_creation(void)
{
	u32 i;

	for (i = 0; i < ARRAY_SIZE(attrs); i++)
		sweep_creation(&attrs[i]);
}

const struct test_case chan_faults_cases[] = {
	CASE(each_allocation_of_the_creation, ON_ADAPTER | IF_FAULTS),
	{}
};
