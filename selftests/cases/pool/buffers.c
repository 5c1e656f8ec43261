// SPDX-License-Identifier: GPL-2.0
/* Buffer pools. */
#include <linux/delay.h>
#include <linux/sched/signal.h>
#include <linux/vmalloc.h>

#include "callbacks.h"
#include "files.h"
#include "helpers.h"
#include "buffer/pool.h"

static void get_on_cpu(struct fragbuf_pool *pool, u32 count, gfp_t gfp, int cpu)
{
	CHECK_OK(join_job(start_getter(pool, env.pd, count, gfp, cpu)));
}

static void comes_out_fresh(void)
{
	struct fragbuf_pool *pool = NEW_POOL("fresh", { 8192, 4096, .headroom = 16 }, 1, 1);
	struct fragbuf *first = pool_buf(pool), *buf;
	struct ib_pd *other = new_pd(env.dev);
	long mappings = usage().mappings;
	struct ib_recv_wr wr;

	fill_random(first, 5000);
	MUST(fragbuf_push(first, 16));
	CHECK_OK(fragbuf_prep_recv(first, &wr));
	fragbuf_set_max_sge(first, 1);
	drop(first);
	CHECK_EQ(usage().mappings, mappings);

	buf = kept_buf(fragbuf_pool_get(pool, other, GFP_NOWAIT));
	CHECK(buf == first && !fragbuf_len(buf) && fragbuf_size(buf) == 8192);
	CHECK_OK(fragbuf_prep_recv(buf, &wr));
	CHECK(wr.num_sge == 3 && wr.sg_list[2].lkey == other->local_dma_lkey);
	drop(buf);
	buf = pool_buf(pool);
	CHECK_SENDS(buf, fill_random(buf, 8192), 8192);
}

static void bad_pools(void)
{
	struct fragbuf_pool_attr attr = { .buf.size = 64, .min = 3, .max = 2 };
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .max = 2);
	struct fragbuf *bufs[3];

	CHECK_ERR(fragbuf_pool_create(env.dev, &attr), -EINVAL);
	attr = (struct fragbuf_pool_attr){ .buf.size = 64, .flags = BIT(9) };
	CHECK_ERR(fragbuf_pool_create(env.dev, &attr), -EINVAL);
	attr = (struct fragbuf_pool_attr){ .buf = { 16384, 4096, .max_sge = 3 } };
	CHECK_ERR(fragbuf_pool_create(env.dev, &attr), -EMSGSIZE);
	attr = (struct fragbuf_pool_attr){ .buf.size = SZ_1G, .min = U32_MAX };
	CHECK_ERR(fragbuf_pool_create(env.dev, &attr), -ENOMEM);
	CHECK_ERR(fragbuf_pool_create(env.dev, NULL), -EINVAL);
	fragbuf_pool_destroy(NULL);

	drop(pool_buf(pool));
	CHECK_ERR(fragbuf_pool_get(pool, new_removable()->pd, GFP_KERNEL), -EINVAL);
	CHECK_EQ(fragbuf_pool_get_bulk(pool, env.pd, bufs, 3, GFP_KERNEL), -EINVAL);
	CHECK_OK(fragbuf_pool_get_bulk(pool, env.pd, bufs, 0, GFP_KERNEL));
}

static void waits_at_the_cap(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .max = 1);
	struct fragbuf *buf = pool_buf(pool);
	struct job *killed, *served;

	CHECK_ERR(fragbuf_pool_get(pool, env.pd, GFP_ATOMIC), -EAGAIN);
	killed = start_waiter(pool, env.pd, 1, GFP_KERNEL);
	served = start_waiter(pool, env.pd, 1, GFP_NOFS);
	send_sig(SIGKILL, killed->task, 1);
	CHECK_EQ(join_job(killed), -EINTR);
	drop(buf);
	CHECK_OK(join_job(served));
}

static void reserve_keeps_moving(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 64, .backing = &memory->backing }, .min = 2);
	struct fragbuf *first, *second;
	struct job *job;

	CHECK_EQ(atomic_read(&memory->live), 2);
	atomic_set(&memory->budget, 0);
	first = kept_buf(fragbuf_pool_get(pool, env.pd, GFP_NOIO));
	second = kept_buf(fragbuf_pool_get(pool, env.pd, GFP_NOFS));
	CHECK_ERR(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT), -ENOMEM);

	job = start_waiter(pool, env.pd, 2, GFP_NOIO);
	drop(first);
	drop(second);
	CHECK_OK(join_job(job));

	/* With nothing coming back, a waiter finds the memory that has turned up. */
	job = start_waiter(pool, env.pd, 3, GFP_NOIO);
	atomic_set(&memory->budget, 1);
	CHECK_OK(join_job(job));
}

static void bulk_is_all_or_nothing(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .max = 4);
	struct fragbuf *held[2] = { pool_buf(pool), pool_buf(pool) }, *bufs[3];
	struct job *jobs[2];

	CHECK_EQ(fragbuf_pool_get_bulk(pool, env.pd, bufs, 3, GFP_NOWAIT), -EAGAIN);
	jobs[0] = start_waiter(pool, env.pd, 3, GFP_KERNEL);
	jobs[1] = start_waiter(pool, env.pd, 4, GFP_KERNEL);

	/* The waiters hold nothing. */
	CHECK_OK(fragbuf_pool_get_bulk(pool, env.pd, bufs, 2, GFP_NOWAIT));
	CHECK(bufs[0] != bufs[1]);
	fragbuf_free(bufs[0]);
	fragbuf_free(bufs[1]);

	drop(held[0]);
	CHECK_OK(join_job(jobs[0]));
	check_job_waits(jobs[1]);
	drop(held[1]);
	CHECK_OK(join_job(jobs[1]));
}

/* Takes a buffer again as soon as it has returned one. */
static int relay_job(struct job *job)
{
	while (!READ_ONCE(job->stop)) {
		struct fragbuf *buf = fragbuf_pool_get(job->arg, env.pd, GFP_KERNEL);

		if (IS_ERR(buf))
			return PTR_ERR(buf);
		/* Each relay at its own pace, so that they never let go together. */
		msleep(20 + 7 * (current->pid % 3));
		fragbuf_free(buf);
	}
	return 0;
}

static void bulk_is_not_starved(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .max = 3);
	u32 i;

	for (i = 0; i < 3; i++)
		start_job(relay_job, pool, -1);
	msleep(50);
	get_on_cpu(pool, 3, GFP_KERNEL, -1);
}

/* The waiter has seen both buffers come back, but one is then kept. Its claim must run out. */
static void failed_claim_ends(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .min = 2, .max = 2);
	struct fragbuf *first = pool_buf(pool), *second = pool_buf(pool);
	struct job *bulk = start_waiter(pool, env.pd, 2, GFP_KERNEL);
	unsigned long claimed;

	drop(first);
	first = kept_buf(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT));
	claimed = jiffies;
	drop(second);
	drop(kept_buf(fragbuf_pool_get_timeout(pool, env.pd, GFP_KERNEL, 20 * HZ)));
	CHECK(time_after_eq(jiffies, claimed + FRAGBUF_RETRY_PERIOD));

	/* No new claim follows while that one stays out. */
	drop(kept_buf(fragbuf_pool_get_timeout(pool, env.pd, GFP_KERNEL, 1)));
	drop(first);
	CHECK_OK(join_job(bulk));
}

/* A race leaves a cache's index too low or too high. That must hide and duplicate nothing. */
static void wrong_cache_index_loses_nothing(void)
{
	const u32 count = 3 * FRAGBUF_CACHE_SLOTS;
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .min = count, .max = count);
	struct fragbuf_cache *cache = per_cpu_ptr(pool->core.cache, stay_on_one_cpu());
	struct fragbuf **bufs = (struct fragbuf **)scratch(count * sizeof(*bufs));
	u32 round, i;

	for (round = 0; round < 20; round++) {
		for (i = 0; i < count; i++) {
			bufs[i] = kept_buf(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT));
			if (!random_below(8))
				cache->top = random_below(FRAGBUF_CACHE_SLOTS + 1);
		}
		CHECK_ERR(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT), -EAGAIN);
		for (i = 0; i < count; i++) {
			drop(bufs[i]);
			if (!random_below(8))
				cache->top = random_below(FRAGBUF_CACHE_SLOTS + 1);
		}
	}
}

/* A bulk waiter must not keep a buffer from the user that it is waiting for. */
static void user_passes_a_bulk_waiter(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .min = 2, .max = 2);
	struct fragbuf *held = pool_buf(pool);
	struct job *bulk = start_waiter(pool, env.pd, 2, GFP_KERNEL);

	msleep(600);
	get_on_cpu(pool, 1, GFP_KERNEL, -1);
	drop(held);
	CHECK_OK(join_job(bulk));
}

static void idle_on_another_cpu(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .max = 5);
	int round, cpu;

	for (round = 0; round < 2; round++)
		for_each_online_cpu(cpu)
			get_on_cpu(pool, 5, GFP_NOWAIT, cpu);
}

static void overflow(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 64, .backing = &memory->backing }, .max = 1,
					     .flags = FRAGBUF_POOL_OVERFLOW);
	struct fragbuf *kept = pool_buf(pool), *extra = pool_buf(pool), *bufs[3];
	int i;

	CHECK_SENDS(extra, fill_random(extra, 64), 64);
	drop(extra);
	drop(kept);
	CHECK_EQ(atomic_read(&memory->live), 1);

	atomic_set(&memory->budget, 1);
	CHECK_EQ(fragbuf_pool_get_bulk(pool, env.pd, bufs, 3, GFP_NOWAIT), -ENOMEM);
	CHECK_EQ(atomic_read(&memory->live), 1);
	atomic_set(&memory->budget, 2);
	CHECK_OK(fragbuf_pool_get_bulk(pool, env.pd, bufs, 3, GFP_NOWAIT));
	for (i = 0; i < 3; i++)
		fragbuf_free(bufs[i]);
	CHECK_EQ(atomic_read(&memory->live), 1);
}

static void shrinker(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 64, .backing = &memory->backing }, .min = 3);
	struct fragbuf *bufs[5];
	int i;

	/* What is out counts towards the reserve. */
	get_on_cpu(pool, 8, GFP_KERNEL, -1);
	pool_buf(pool);
	CHECK_OK(write_text("/proc/sys/vm/drop_caches", "2"));
	CHECK_EQ(atomic_read(&memory->live), 3);

	CHECK_OK(fragbuf_pool_get_bulk(pool, env.pd, bufs, ARRAY_SIZE(bufs), GFP_KERNEL));
	for (i = 0; i < ARRAY_SIZE(bufs); i++)
		kept_buf(bufs[i]);
	drop(bufs[0]);
	CHECK_OK(write_text("/proc/sys/vm/drop_caches", "2"));
	CHECK_EQ(atomic_read(&memory->live), 5);
}

static void destroyed_with_buffers_out(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool =
		NEW_POOL("straggler", { 64, .backing = &memory->backing }, 3, 3);
	struct fragbuf *buf = pool_buf(pool);
	struct job *job = start_waiter(pool, env.pd, 3, GFP_KERNEL);

	drop(pool);
	CHECK_EQ(join_job(job), -ENODEV);
	CHECK_EQ(atomic_read(&memory->live), 1);
	CHECK_SENDS(buf, fill_random(buf, 64), 64);
	forget(buf);
	CHECK_OK(in_interrupt_do(true, free_errand, buf));
	CHECK_EQ(atomic_read(&memory->live), 0);
}

static void device_removal(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool_attr attr = { "removed", { 64, .backing = &memory->backing }, 3, 3 };
	struct fragbuf_mr_pool_attr mr_attr = { .count = 1, .max_len = 64 };
	struct removable *second = new_removable();
	struct fragbuf_pool *pool = new_pool(&second->adapter->ib, &attr);
	struct fragbuf *buf = kept_buf(fragbuf_pool_get(pool, second->pd, GFP_KERNEL));
	struct job *job = start_waiter(pool, second->pd, 3, GFP_KERNEL);

	start_removal(second);
	CHECK_EQ(join_job(job), -ENODEV);
	CHECK_ERR(fragbuf_pool_get(pool, second->pd, GFP_KERNEL), -ENODEV);
	CHECK_ERR(fragbuf_pool_create(&second->adapter->ib, &attr), -ENODEV);
	CHECK_ERR(fragbuf_mr_pool_create(second->pd, &mr_attr), -ENODEV);
	/* The waiter is woken before the idle buffers are freed. */
	EVENTUALLY(atomic_read(&memory->live) == 1);
	drop(buf);
	CHECK_EQ(atomic_read(&memory->live), 0);

	finish_removal(second);
	CHECK_ERR(fragbuf_pool_get(pool, env.pd, GFP_KERNEL), -ENODEV);
}

static struct fragbuf_pool *share(struct ib_device *dev, const struct fragbuf_pool_attr *attr)
{
	return kept_pool(fragbuf_pool_share(dev, attr));
}

static void shared_until_the_last_user(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool_attr attr = {
		.name = "shared", .buf = { .size = 64, .backing = &memory->backing }, .min = 2,
	};
	struct fragbuf_pool *own = new_pool(env.dev, &attr), *pool = share(env.dev, &attr);
	struct fragbuf *buf;

	CHECK(pool != own);
	drop(own);
	attr.name = memcpy(scratch(8), "shared", 7);
	CHECK(share(env.dev, &attr) == pool);
	CHECK_EQ(atomic_read(&memory->live), 2);

	drop(pool);
	buf = pool_buf(pool);
	CHECK_SENDS(buf, fill_random(buf, 64), 64);
	drop(buf);
	drop(pool);
	CHECK_EQ(atomic_read(&memory->live), 0);

	/* A failure leaves nothing for the next caller to find. */
	atomic_set(&memory->budget, 1);
	CHECK_ERR(fragbuf_pool_share(env.dev, &attr), -ENOMEM);
	CHECK_ERR(fragbuf_pool_share(env.dev, NULL), -EINVAL);
	atomic_set(&memory->budget, 2);
	share(env.dev, &attr);
	CHECK_EQ(atomic_read(&memory->live), 2);
}

static void shared_only_if_equal(void)
{
	static const struct fragbuf_pool_attr attrs[] = {
		{ .buf.size = 256 },
		{ .buf.size = 257 },
		{ .buf.size = 256, .buf.frag_size = 128 },
		{ .buf.size = 256, .buf.dir = DMA_TO_DEVICE },
		{ .buf.size = 256, .buf.max_sge = 1 },
		{ .buf.size = 256, .buf.headroom = 8 },
		{ .buf.size = 256, .buf.align = 1024 },
		{ .buf.size = 256, .buf.flags = FRAGBUF_TRUSTED_PEER },
		{ .buf.size = 256, .buf.backing = &fragbuf_backing_pages },
		{ .buf.size = 256, .name = "other" },
		{ .buf.size = 256, .min = 1 },
		{ .buf.size = 256, .max = 1 },
		{ .buf.size = 256, .flags = FRAGBUF_POOL_OVERFLOW },
		{ .buf.size = 256, .wrap_threshold = 1 },
	};
	struct fragbuf_pool *first = share(env.dev, attrs);
	int i;

	for (i = 1; i < ARRAY_SIZE(attrs); i++)
		if (share(env.dev, &attrs[i]) == first)
			FAIL("attributes %d share the pool of the first", i);
	CHECK(share(&new_removable()->adapter->ib, attrs) != first);
}

struct slow_backing {
	struct fragbuf_backing backing;
	atomic_t callers;
	struct fragbuf_pool *pools[2];
};

/* Holds the first caller up until there is a second. */
static void *slow_alloc(struct fragbuf_backing *backing, size_t size, gfp_t gfp, int node)
{
	struct slow_backing *slow = container_of(backing, struct slow_backing, backing);

	atomic_inc(&slow->callers);
	while (atomic_read(&slow->callers) < 2 && !fatal_signal_pending(current))
		schedule_timeout_idle(1);
	return fragbuf_backing_alloc(backing->lower, size, gfp, node);
}

static int share_job(struct job *job)
{
	struct slow_backing *slow = job->arg;
	struct fragbuf_pool_attr attr = {
		.buf = { .size = 64, .backing = &slow->backing }, .min = 1,
	};
	struct fragbuf_pool *pool = fragbuf_pool_share(env.dev, &attr);

	if (cmpxchg(&slow->pools[0], NULL, pool))
		slow->pools[1] = pool;
	return PTR_ERR_OR_ZERO(pool);
}

static void shared_by_two_at_once(void)
{
	static const struct fragbuf_backing_ops ops = {
		.alloc = slow_alloc, .free = free_to_lower,
	};
	struct slow_backing *slow = (struct slow_backing *)scratch(sizeof(*slow));
	long buffers = usage().buffers;
	struct job *first;

	slow->backing = (struct fragbuf_backing){ .ops = &ops, .lower = &fragbuf_backing_kmalloc };
	first = start_job(share_job, slow, -1);
	CHECK_OK(join_job(start_job(share_job, slow, -1)));
	CHECK_OK(join_job(first));
	kept_pool(slow->pools[0]);
	kept_pool(slow->pools[1]);
	CHECK(slow->pools[0] == slow->pools[1]);
	CHECK_EQ(usage().buffers, buffers + 1);
}

static void shared_across_a_removal(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool_attr attr = {
		.buf = { .size = 64, .backing = &memory->backing }, .min = 1,
	};
	struct removable *second = new_removable();
	struct fragbuf_pool *old = share(&second->adapter->ib, &attr), *pool;

	share(&second->adapter->ib, &attr);
	start_removal(second);
	EVENTUALLY(!atomic_read(&memory->live));
	CHECK_ERR(fragbuf_pool_share(&second->adapter->ib, &attr), -ENODEV);
	finish_removal(second);

	/* It returns, often at the same address, while the old pool still has its users. */
	second = new_removable();
	pool = share(&second->adapter->ib, &attr);
	CHECK(pool != old);
	CHECK_ERR(fragbuf_pool_get(old, second->pd, GFP_KERNEL), -ENODEV);
	drop(old);
	drop(old);
	CHECK(share(&second->adapter->ib, &attr) == pool);
	kept_buf(fragbuf_pool_get(pool, second->pd, GFP_NOWAIT));
}

static int share_until_gone(struct job *job)
{
	const struct fragbuf_pool_attr attr = { .buf.size = 64, .min = 1 };

	while (!READ_ONCE(job->stop)) {
		struct fragbuf_pool *pool = fragbuf_pool_share(job->arg, &attr);

		fragbuf_pool_destroy(pool);
		if (IS_ERR(pool) && PTR_ERR(pool) != -ENODEV)
			return PTR_ERR(pool);
		cond_resched();
	}
	return 0;
}

static int pin_until_gone(struct job *job)
{
	static const struct fragbuf_io_attr io_attr = { .max_len = PAGE_SIZE };
	struct kvec kvec = { .iov_base = vmalloc(SZ_1M), .iov_len = SZ_1M };
	struct fragbuf_io_limits limits;
	int err = kvec.iov_base ? 0 : -ENOMEM;

	while (!READ_ONCE(job->stop) && (!err || err == -ENODEV)) {
		struct fragbuf_region *region;
		struct iov_iter iter;

		iov_iter_kvec(&iter, WRITE, &kvec, 1, SZ_1M);
		region = fragbuf_region_pin(job->arg, &iter, SZ_1M, DMA_TO_DEVICE, GFP_KERNEL);
		fragbuf_region_free(region);
		err = PTR_ERR_OR_ZERO(region);
		if (!err)
			err = fragbuf_io_query(job->arg, &io_attr, NULL, &limits);
		cond_resched();
	}
	vfree(kvec.iov_base);
	return err == -ENODEV ? 0 : err;
}

static void put_struct_device(void *dev)
{
	put_device(dev);
}

/* The job has no PD, and holds only the struct. */
static void remove_devices_under(int (*fn)(struct job *job))
{
	const struct fragbuf_pool_attr attr = { .buf.size = 64 };
	int round;

	for (round = 0; round < 10; round++) {
		struct removable *second = new_removable();
		struct ib_device *ib = &second->adapter->ib;
		struct job *job;

		keep(get_device(&ib->dev), put_struct_device);
		job = start_job(fn, ib, -1);
		start_removal(second);
		finish_removal(second);
		CHECK_ERR(fragbuf_pool_share(ib, &attr), -ENODEV);
		WRITE_ONCE(job->stop, true);
		CHECK_OK(join_job(job));
	}
}

/* Many pools to search make each call long. */
static void device_goes_during_a_share(void)
{
	struct fragbuf_pool_attr attr = {};

	for (attr.buf.size = 100; attr.buf.size < 400; attr.buf.size++)
		share(env.dev, &attr);
	remove_devices_under(share_until_gone);
}

static void device_goes_during_a_pin(void)
{
	remove_devices_under(pin_until_gone);
}

/* Every byte that the CPUs share is the same after each get and each free. */
static void fast_path_shares_nothing(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 8192, 4096 });
	struct fragbuf_pool *before = (struct fragbuf_pool *)scratch(sizeof(*pool));
	const size_t bytes = sizeof(struct fragbuf_cache) + FRAGBUF_CACHE_SLOTS * sizeof(void *);
	void *caches = scratch(nr_cpu_ids * bytes);
	int own = stay_on_one_cpu(), cpu, i;
	struct fragbuf *bufs[8];

	for_each_online_cpu(cpu)
		get_on_cpu(pool, 8, GFP_KERNEL, cpu);
	get_on_cpu(pool, 8, GFP_KERNEL, own);

	memcpy(before, pool, sizeof(*pool));
	for_each_possible_cpu(cpu) {
		struct fragbuf_cache *cache = per_cpu_ptr(pool->core.cache, cpu);

		CHECK(IS_ALIGNED((unsigned long)cache, SMP_CACHE_BYTES));
		memcpy(caches + cpu * bytes, cache, bytes);
	}

	/* A lock leaves no trace once it is released, so hold the pool's: taking it would hang. */
	spin_lock_irq(&pool->core.lock);
	memcpy(&before->core.lock, &pool->core.lock, sizeof(pool->core.lock));
	for (i = 0; i < 16; i++) {
		if (i < 8)
			bufs[i] = fragbuf_pool_get(pool, env.pd, GFP_ATOMIC);
		else
			fragbuf_free(bufs[i - 8]);
		if (memcmp(before, pool, sizeof(*pool)))
			break;
	}
	spin_unlock_irq(&pool->core.lock);
	CHECK_EQ(i, 16);
	for_each_possible_cpu(cpu)
		CHECK(cpu == own ||
		      !memcmp(caches + cpu * bytes, per_cpu_ptr(pool->core.cache, cpu), bytes));
}

static void free_buffer(void *buf)
{
	fragbuf_free(buf);
}

/* Once it is known where the buffers complete, a get takes them from that CPU's open cache. */
static void completions_elsewhere(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .max = 1);
	int own = stay_on_one_cpu(), other = cpumask_any_but(cpu_online_mask, own), i;

	if (other >= nr_cpu_ids)
		test_leave_out("needs two CPUs");
	for (i = 0; i < 5; i++) {
		struct fragbuf *buf = MUST(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT));
		struct fragbuf_cache *supplier = per_cpu_ptr(pool->core.cache, own)->supplier;
		bool still_open = cpumask_test_cpu(other, pool->core.open);

		smp_call_function_single(other, free_buffer, buf, true);
		CHECK(i < 2 || (still_open && supplier == per_cpu_ptr(pool->core.cache, other)));
	}
}

/* The bulk get cannot be served while the one buffer is held, however long others stand back. */
static void bulk_waiter_stalls_nobody(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .min = 4, .max = 4);
	struct fragbuf *held = pool_buf(pool);
	struct job *bulk = start_waiter(pool, env.pd, 4, GFP_KERNEL);
	int i, slept = 0;

	/* Long enough for it to count as starving. */
	msleep(300);
	for (i = 0; i < 20; i++) {
		unsigned long switches = current->nvcsw;
		struct fragbuf *buf = fragbuf_pool_get(pool, env.pd, GFP_KERNEL);

		slept += current->nvcsw != switches;
		fragbuf_free(MUST(buf));
	}
	if (slept)
		FAIL("%d of 20 gets slept, with three buffers idle", slept);

	drop(held);
	CHECK_OK(join_job(bulk));
}

/* A pool's buffers outlive the cgroup of whoever grew it; a buffer of one's own does not. */
static void pools_charge_no_cgroup(void)
{
	struct test_backing *own = new_backing(NULL), *pooled = new_backing(NULL);
	struct fragbuf_attr attr = { .size = 64, .backing = &own->backing };
	struct fragbuf_pool *pool;

	kept_buf(fragbuf_alloc(env.pd, &attr, GFP_KERNEL_ACCOUNT));
	CHECK(own->small_gfp & __GFP_ACCOUNT);

	attr.backing = &pooled->backing;
	pool = NEW_POOL(.buf = attr, .min = 1);
	kept_buf(fragbuf_pool_get(pool, env.pd, GFP_KERNEL_ACCOUNT));
	kept_buf(fragbuf_pool_get(pool, env.pd, GFP_KERNEL_ACCOUNT));
	kept_buf(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT | __GFP_ACCOUNT));
	CHECK_EQ(atomic_read(&pooled->live), 3);
	CHECK(!(pooled->small_gfp & __GFP_ACCOUNT));
}

const struct test_case pool_buffers_cases[] = {
	CASE(comes_out_fresh, ON_ANY),
	CASE(bad_pools, ON_ADAPTER),
	CASE(waits_at_the_cap, ON_ANY),
	CASE(reserve_keeps_moving, ON_ADAPTER),
	CASE(bulk_is_all_or_nothing, ON_ANY),
	CASE(bulk_is_not_starved, ON_ADAPTER),
	CASE(failed_claim_ends, ON_ADAPTER),
	CASE(wrong_cache_index_loses_nothing, ON_ADAPTER),
	CASE(user_passes_a_bulk_waiter, ON_ADAPTER),
	CASE(idle_on_another_cpu, ON_ANY),
	CASE(overflow, ON_ANY),
	CASE(shrinker, ON_ANY),
	CASE(destroyed_with_buffers_out, ON_ANY),
	CASE(device_removal, ON_ADAPTER),
	CASE(shared_until_the_last_user, ON_ADAPTER),
	CASE(shared_only_if_equal, ON_ADAPTER),
	CASE(shared_by_two_at_once, ON_ADAPTER),
	CASE(shared_across_a_removal, ON_ADAPTER),
	CASE(device_goes_during_a_share, ON_ADAPTER),
	CASE(device_goes_during_a_pin, ON_ADAPTER),
	CASE(fast_path_shares_nothing, ON_ADAPTER),
	CASE(completions_elsewhere, ON_ADAPTER),
	CASE(bulk_waiter_stalls_nobody, ON_ADAPTER),
	CASE(pools_charge_no_cgroup, ON_ADAPTER),
	{}
};
