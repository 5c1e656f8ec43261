// SPDX-License-Identifier: GPL-2.0
/* Where a pool keeps its MRs: in the CPUs' caches, and on a NUMA node. */
#include "callbacks.h"
#include "mr/mr_pool.h"
#include "request.h"

static void move_to_cpu(int cpu)
{
	CHECK_OK(set_cpus_allowed_ptr(current, cpumask_of(cpu)));
}

/* Leaves two MRs with each of that many CPUs. */
static void spread(struct fragbuf_mr_pool *pool, struct fragbuf *buf, u32 max_cpus)
{
	struct fragbuf_mr *mrs[8];
	u32 count = 0;
	int cpu;

	while (count < 2 * max_cpus)
		mrs[count++] = pool_mr(pool, buf, 0);
	for_each_online_cpu(cpu) {
		if (!count)
			break;
		move_to_cpu(cpu);
		put_mr(mrs[--count]);
		put_mr(mrs[--count]);
		/* A CPU that has taken from the pool has its cache open. */
		mrs[count] = pool_mr(pool, buf, 0);
		put_mr(mrs[count]);
	}
}

static void one_get_takes_every_idle_mr(void)
{
	u32 cpus = min(num_online_cpus(), 4U), count = 2 * cpus;
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, count, PAGE_SIZE, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *last;
	struct test_io *req;
	struct job *waiter;

	spread(pool, buf, cpus);
	req = mapped_islands(pool, count);
	CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_READ, GFP_NOWAIT), count * ISLAND_LEN);
	CHECK_OK(fragbuf_io_finish(req->io, NULL));

	/* The one that it waits for comes back on another CPU, and must not stay there. */
	spread(pool, buf, cpus);
	last = pool_mr(pool, buf, 0);
	req = mapped_islands(pool, count);
	waiter = start_job(register_job, req, cpumask_first(cpu_online_mask));
	check_job_waits(waiter);
	CHECK(cpumask_empty(pool->core.open));
	CHECK_ERR(try_pool_mr(pool, buf, 0, GFP_NOWAIT), -EAGAIN);
	put_mr(last);
	CHECK_EQ(join_job(waiter), count * ISLAND_LEN);
}

static void destroy_finds_every_mr(void)
{
	u32 cpus = min(num_online_cpus(), 4U);
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 2 * cpus, 64, 0);

	spread(pool, NEW_BUF(.size = 64), cpus);
	drop(pool);
	CHECK_EQ(atomic_read(&env.adapter->nr_mrs), 0);
}

static void one_mr_serves_many_uses(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 4, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	DECLARE_BITMAP(seen, 256) = {};
	struct fragbuf_mr *first, *mr;
	int i;

	stay_on_one_cpu();
	first = pool_mr(pool, buf, 0);
	put_mr(first);
	for (i = 0; i < 256; i++) {
		mr = pool_mr(pool, buf, ANY_ACCESS);
		CHECK(mr == first);
		CHECK(!__test_and_set_bit(fragbuf_mr_rkey(mr) & 0xff, seen));
		put_mr(mr);
	}
}

static void mrs_are_on_the_given_node(void)
{
	struct fragbuf_mr_pool_attr attr = {
		.count = 1, .max_len = 64, .flags = FRAGBUF_MR_POOL_ON_NODE,
	};
	struct fragbuf *buf = NEW_BUF(.size = 64);
	int i;

	stay_on_one_cpu();
	for_each_node_state(attr.node, N_MEMORY) {
		struct fragbuf_mr_pool *pool = kept_mr_pool(fragbuf_mr_pool_create(env.pd, &attr));

		/* The second is made by the worker. */
		CHECK_OK(fragbuf_mr_pool_set_max(pool, 2));
		for (i = 0; i < 2; i++)
			CHECK_EQ(page_to_nid(virt_to_page(pool_mr(pool, buf, 0))), attr.node);
	}
	attr.node = MAX_NUMNODES;
	CHECK_ERR(fragbuf_mr_pool_create(env.pd, &attr), -EINVAL);
	attr.node = -2;
	CHECK_ERR(fragbuf_mr_pool_create(env.pd, &attr), -EINVAL);
}

const struct test_case mr_caches_cases[] = {
	CASE(one_get_takes_every_idle_mr, ON_ADAPTER),
	CASE(destroy_finds_every_mr, ON_ADAPTER),
	CASE(one_mr_serves_many_uses, ON_ADAPTER),
	CASE(mrs_are_on_the_given_node, ON_ADAPTER),
	{}
};
