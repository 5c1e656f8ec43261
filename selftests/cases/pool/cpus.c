// SPDX-License-Identifier: GPL-2.0
/* Pools on many CPUs, which cpus.sh takes offline meanwhile. */
#include <linux/delay.h>

#include "request.h"

#define STRESS_ROUNDS	4
#define STRESS_JOBS	6
#define STRESS_BULK	4

struct stress {
	struct ib_pd *pd;
	struct fragbuf_pool *pools[2];
	struct fragbuf_mr_pool *mrs;
	struct page_set *set;
	/* Buffers on their way to be freed by another thread. */
	struct fragbuf *shelf[4];
	atomic_t rounds, seed;
};

/* A mark that anyone else who had the same buffer would overwrite. */
static int use(struct stress *s, struct fragbuf *buf, u32 dice)
{
	u64 mark = (unsigned long)current ^ dice, got = 0;
	struct fragbuf_mr *mr;
	int err;

	err = fragbuf_len(buf) ? -EPROTO : fragbuf_write(buf, 0, &mark, sizeof(mark));
	mr = fragbuf_mr_pool_get(s->mrs, buf, 0, 64, ANY_ACCESS, GFP_NOWAIT);
	cond_resched();
	err = err ?: fragbuf_read(buf, 0, &got, sizeof(got)) ?: got == mark ? 0 : -EPROTO;
	if (dice % 16)
		fragbuf_mr_put(mr);
	else
		fragbuf_mr_discard(mr);

	dice /= 16;
	if (dice % 4 == 0)
		fragbuf_free(xchg(&s->shelf[dice / 4 % ARRAY_SIZE(s->shelf)], buf));
	else if (dice % 8 != 1 || in_interrupt_do(dice % 64 != 1, free_errand, buf))
		fragbuf_free(buf);
	return err;
}

/* A source with one key or two, which ends in each of the ways that an I/O can. */
static int use_io(struct stress *s, struct fragbuf_io *io, u32 dice, gfp_t gfp)
{
	u32 keys = dice % 2 + 1, nr = keys, i;
	struct fragbuf_seg segs[2];
	ssize_t len = 0;

	for (i = 0; len >= 0 && i < keys; i++)
		len = fragbuf_io_add_pages(io, s->set->pages, ISLAND_AT(i), ISLAND_LEN);
	if (len >= 0)
		len = fragbuf_io_map(io, DMA_TO_DEVICE) ?:
		      fragbuf_io_register(io, s->mrs, IB_ACCESS_REMOTE_READ, segs, &nr, gfp);
	cond_resched();
	if (len < 0)
		return fragbuf_io_finish(io, NULL) ?: len;
	if (len != keys * ISLAND_LEN || (keys == 2 && segs[0].rkey == segs[1].rkey))
		return -EPROTO;
	if (dice / 2 % 8)
		return fragbuf_io_finish(io, NULL);
	return PTR_ERR_OR_ZERO(fragbuf_io_prep_reg(io, NULL)) ?: fragbuf_io_abort(io);
}

/* Runs until the device goes. */
static int stress_rounds(struct job *job, struct fragbuf_io *io)
{
	struct stress *s = job->arg;
	struct rnd_state random;

	prandom_seed_state(&random, atomic_inc_return(&s->seed));
	while (!READ_ONCE(job->stop)) {
		u32 dice = prandom_u32_state(&random), count = dice % 4 ? 1 : STRESS_BULK, i;
		struct fragbuf_pool *pool = s->pools[dice >> 8 & 1];
		gfp_t gfp = dice & BIT(9) ? GFP_NOFS : GFP_NOWAIT;
		struct fragbuf *bufs[STRESS_BULK];
		int err;

		if (dice % 8 == 1) {
			count = 0;
			err = use_io(s, io, dice >> 10, gfp);
		} else if (count == 1) {
			bufs[0] = fragbuf_pool_get(pool, s->pd, gfp);
			err = PTR_ERR_OR_ZERO(bufs[0]);
		} else {
			err = fragbuf_pool_get_bulk(pool, s->pd, bufs, count, gfp);
		}
		cond_resched();
		if (gfp == GFP_NOWAIT && (err == -EAGAIN || err == -ENOMEM))
			continue;
		if (err)
			return err;
		for (i = 0; i < count; i++)
			err |= use(s, bufs[i], prandom_u32_state(&random));
		if (err)
			return -EPROTO;
		atomic_inc(&s->rounds);
	}
	return 0;
}

static int stress_job(struct job *job)
{
	const struct fragbuf_io_attr attr = { .max_len = PAGE_SIZE, .max_parts = 2, .max_segs = 2 };
	struct stress *s = job->arg;
	struct fragbuf_io *io = fragbuf_io_alloc(s->pd, &attr, GFP_KERNEL);
	int err = PTR_ERR_OR_ZERO(io) ?: stress_rounds(job, io);

	fragbuf_io_free(io);
	return err;
}

static void clear_shelf(void *data)
{
	struct stress *s = data;
	int i;

	for (i = 0; i < ARRAY_SIZE(s->shelf); i++)
		fragbuf_free(s->shelf[i]);
}

/* cpus.sh plugs CPUs and runs the shrinker meanwhile. */
static void everything_at_once(void)
{
	struct job *jobs[STRESS_JOBS];
	int round, i;

	for (round = 0; round < STRESS_ROUNDS; round++) {
		struct fragbuf_pool_attr attr = { "stress", { 8192, 4096 }, 2, 10 };
		struct stress *s = (struct stress *)scratch(sizeof(*s));
		struct removable *second = new_removable();
		int seen = 0, idle = 0;

		atomic_set(&s->seed, random_below(INT_MAX));
		s->pd = second->pd;
		s->pools[0] = new_pool(s->pd->device, &attr);
		attr.flags = FRAGBUF_POOL_OVERFLOW;
		s->pools[1] = new_pool(s->pd->device, &attr);
		s->mrs = new_mr_pool(s->pd, 2, ISLAND_LEN, 0);
		CHECK_OK(fragbuf_mr_pool_set_max(s->mrs, 4));
		s->set = new_page_set(2 * PAGE_SIZE, 0);
		keep(s, clear_shelf);
		for (i = 0; i < STRESS_JOBS; i++)
			jobs[i] = start_job(stress_job, s, -1);

		while (seen < env.calls / 20) {
			msleep(100);
			idle = atomic_read(&s->rounds) == seen ? idle + 1 : 0;
			seen = atomic_read(&s->rounds);
			CHECK(idle < 600);
		}

		start_removal(second);
		for (i = 0; i < STRESS_JOBS; i++)
			CHECK_EQ(join_job(jobs[i]), -ENODEV);
		drop(s);
		drop(s->mrs);
		finish_removal(second);
	}
}

/* cpus.sh takes the last CPU offline once it sees the pool with all of them idle. */
static void idle_on_an_offline_cpu(void)
{
	struct fragbuf_pool *pool = NEW_POOL("parked", { 64 }, .max = 3);
	unsigned int last = cpumask_last(cpu_online_mask);
	struct fragbuf *bufs[3];
	int i;

	CHECK_OK(set_cpus_allowed_ptr(current, cpumask_of(last)));
	CHECK_OK(fragbuf_pool_get_bulk(pool, env.pd, bufs, 3, GFP_KERNEL));
	for (i = 0; i < 3; i++)
		fragbuf_free(bufs[i]);
	CHECK_OK(set_cpus_allowed_ptr(current, cpumask_of(0)));

	EVENTUALLY(!cpu_online(last));
	for (i = 0; i < 3; i++)
		kept_buf(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT));
}

const struct test_case pool_cpus_cases[] = {
	CASE(everything_at_once, ON_ADAPTER | DRIVEN),
	CASE(idle_on_an_offline_cpu, ON_ADAPTER | DRIVEN),
	{}
};
