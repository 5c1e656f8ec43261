// SPDX-License-Identifier: GPL-2.0
/* The send queue under the real mlx5 driver: full all the time, and then ended in some way. */
#include "mlx5_load.h"

static const enum ib_poll_context pollings[] = {
	IB_POLL_DIRECT, IB_POLL_SOFTIRQ, IB_POLL_WORKQUEUE, IB_POLL_UNBOUND_WORKQUEUE,
};

/* The driver rounds a queue up, but at a depth of 21 or 85 it gives no more than was asked for. */
static void each_queue(void (*end)(struct load *load))
{
	u32 i, depth;

	for (i = 0; i < ARRAY_SIZE(pollings); i++) {
		for (depth = 21; depth <= 85; depth += 64) {
			u32 unsignaled = random_below(2) * random_below(depth / 2);

			end(start_load(pollings[i], depth, unsignaled, 100 + env.calls / 500));
			revive_model();
		}
	}
}

static void end_cleanly(struct load *load)
{
	finish_load(load);
	CHECK_EQ(end_load(load), 0);
}

static void every_call_is_answered(void)
{
	each_queue(end_cleanly);
}

static void end_by_flush(struct load *load)
{
	flush_load(load);
	CHECK(end_load(load));
}

static void flushed_while_full(void)
{
	each_queue(end_by_flush);
}

const struct test_case mlx5_queue_cases[] = {
	CASE(every_call_is_answered, ON_MODEL),
	CASE(flushed_while_full, ON_MODEL),
	{}
};
