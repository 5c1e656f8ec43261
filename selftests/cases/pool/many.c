// SPDX-License-Identifier: GPL-2.0
/* A device with very many pools, in a guest whose clock counts instructions. */
#include <linux/sort.h>

#include "helpers.h"

#define FEW	100
#define MANY	4000

/* Notes when each pool's one buffer is freed. */
struct clock_backing {
	struct fragbuf_backing backing;
	u32 count;
	u64 times[];
};

static void *clock_alloc(struct fragbuf_backing *backing, size_t size, gfp_t gfp, int node)
{
	return fragbuf_backing_alloc(backing->lower, size, gfp, node);
}

static void clock_free(struct fragbuf_backing *backing, void *addr, size_t size)
{
	struct clock_backing *clock = container_of(backing, struct clock_backing, backing);

	clock->times[clock->count] = ktime_get_ns();
	WRITE_ONCE(clock->count, clock->count + 1);
	fragbuf_backing_free(backing->lower, addr, size);
}

static int shortest_first(const void *a, const void *b)
{
	return *(u64 *)a < *(u64 *)b ? -1 : *(u64 *)a > *(u64 *)b;
}

/* The instructions for one of @count pools. The median leaves out interrupts and other threads. */
static u64 removal_cost(u32 count)
{
	static const struct fragbuf_backing_ops ops = { .alloc = clock_alloc, .free = clock_free };
	struct clock_backing *clock = (void *)scratch(struct_size(clock, times, count));
	struct removable *second = move_to_removable(env.adapter->profile);
	u32 i;

	clock->backing = (struct fragbuf_backing){ &ops, &fragbuf_backing_kmalloc };
	for (i = 0; i < count; i++) {
		NEW_POOL(.buf = { .size = 64, .backing = &clock->backing }, .min = 1);
		cond_resched();
	}
	start_removal(second);
	finish_removal(second);
	CHECK_EQ(clock->count, count);
	drop_after(clock);

	for (i = 0; i < count - 1; i++)
		clock->times[i] = clock->times[i + 1] - clock->times[i];
	sort(clock->times, count - 1, sizeof(u64), shortest_first, NULL);
	return clock->times[count / 2];
}

/* A step for each other pool would add at least MANY / 2 instructions to the median. */
static void removal_takes_linear_time(void)
{
	u64 among_few = removal_cost(FEW), among_many = removal_cost(MANY);

	if (among_many > among_few + MANY / 4)
		FAIL("a pool takes %llu instructions among few, and %llu among many", among_few,
		     among_many);
}

const struct test_case pool_many_cases[] = {
	CASE(removal_takes_linear_time, 0, "hfi1"),
	{}
};
