// SPDX-License-Identifier: GPL-2.0
/* Every call, with each of its failure points failing in turn. faults.sh sets the kernel up. */
#include "helpers.h"
#include "region.h"

static struct {
	struct fragbuf_attr attr;
	struct fragbuf *buf;
	struct fragbuf_pool *pool;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_arena *arena;
	struct region *region;
	enum iter_kind kind;
	int rw;
	u8 *data;
} s;

/* An attempt calls this right before its call, and stops the count right after. */
static unsigned int next_nth, left_over;

static void arm(void)
{
	fail_nth(next_nth);
}

static int disarm(int result)
{
	left_over = fail_nth(0);
	return result;
}

/* An attempt undoes its call if that succeeds. A failure must be @err or @other_err. */
static void sweep(int (*attempt)(void), int err, int other_err)
{
	struct fragbuf_usage before, after;
	unsigned int nth, failures = 0;

	for (nth = 1; ; nth++) {
		int result;

		before = usage();
		next_nth = nth;
		result = attempt();
		if (left_over) {
			CHECK_OK(result);
			break;
		}
		/* Some failures only make it take smaller fragments, or another way. */
		if (!result)
			continue;

		if (result != err && result != other_err)
			FAIL("%ps gives %d at failure point %u", attempt, result, nth);
		after = usage();
		if (memcmp(&before, &after, sizeof(before)))
			FAIL("%ps leaks at failure point %u", attempt, nth);
		if (env.adapter)
			CHECK_EQ(atomic_read(&env.adapter->nr_mrs), after.mrs);
		next_nth = 0;
		CHECK_OK(attempt());
		failures++;
	}
	if (!failures)
		FAIL("nothing made %ps fail", attempt);
}

static int finish_buf(struct fragbuf *buf)
{
	disarm(0);
	fragbuf_free(buf);
	return PTR_ERR_OR_ZERO(buf);
}

static int do_alloc(void)
{
	arm();
	return finish_buf(try_alloc(&s.attr));
}

static void alloc(void)
{
	struct test_backing *pages = new_backing(&fragbuf_backing_pages);
	const struct fragbuf_attr attrs[] = {
		{ 8192, 4096 },
		{ 40000, 4096, DMA_FROM_DEVICE, .headroom = 10 },
		{ SZ_1M + 1, 0, DMA_TO_DEVICE },
		{ 9000, 3000, .backing = &fragbuf_backing_pages },
		{ 8 * PAGE_SIZE, .backing = &pages->backing },
	};
	int i;

	pages->max_size = PAGE_SIZE;
	for (i = 0; i < ARRAY_SIZE(attrs); i++) {
		s.attr = attrs[i];
		sweep(do_alloc, -ENOMEM, 0);
	}
}

/* siw_alloc_mr() leaks its page list when its last allocation fails. */
static void sweep_with_mr(int (*attempt)(void))
{
	if (env.dev->ops.driver_id != RDMA_DRIVER_SIW)
		sweep(attempt, -ENOMEM, -EINVAL);
}

static int finish_mr(struct fragbuf_mr *mr)
{
	disarm(0);
	fragbuf_deregister(mr);
	return PTR_ERR_OR_ZERO(mr);
}

static int do_register(void)
{
	arm();
	return finish_mr(fragbuf_register(s.buf, 0, fragbuf_size(s.buf), ANY_ACCESS, GFP_NOFS));
}

static int do_slice(void)
{
	arm();
	return finish_buf(fragbuf_slice(s.buf, 1, fragbuf_size(s.buf) - 1, GFP_KERNEL));
}

static int do_resize(void)
{
	size_t size = fragbuf_size(s.buf);
	int err;

	arm();
	err = disarm(fragbuf_resize(s.buf, 3 * PAGE_SIZE, GFP_KERNEL));
	CHECK_EQ(fragbuf_size(s.buf), err ? size : 3 * PAGE_SIZE);
	CHECK_MESSAGE(s.buf, s.data, 5000);
	return err;
}

static void on_a_buffer(void)
{
	s.buf = NEW_BUF(.size = 200 * PAGE_SIZE, .frag_size = PAGE_SIZE);
	s.data = fill_random(s.buf, 5000);
	sweep_with_mr(do_register);
	sweep(do_slice, -ENOMEM, 0);
	sweep(do_resize, -ENOMEM, 0);
	CHECK_SENDS(s.buf, s.data, 5000);
}

static int do_copy(void)
{
	struct iov_iter iter;
	ssize_t len;

	CHECK_EQ(fill_from(s.buf, s.data, 10000), 10000);
	region_iter(s.region, &iter, s.kind, s.rw, 0, 10000);
	arm();
	len = disarm(s.rw == WRITE ? fragbuf_fill(s.buf, &iter) : fragbuf_drain(s.buf, 0, &iter));
	CHECK_EQ(iov_iter_count(&iter), len < 0 ? 10000 : 0);
	CHECK_MESSAGE(s.buf, s.data, len < 0 && s.rw == WRITE ? 0 : 10000);
	return min_t(ssize_t, len, 0);
}

static int do_wrap(void)
{
	struct iov_iter iter;
	int err;

	region_iter(s.region, &iter, s.kind, s.rw, 5, 5 * PAGE_SIZE);
	arm();
	err = finish_buf(fragbuf_wrap(env.pd, &iter, SIZE_MAX, GFP_KERNEL));
	CHECK_EQ(iov_iter_count(&iter), err ? 5 * PAGE_SIZE : 0);
	return err;
}

static int do_copy_or_wrap(void)
{
	struct iov_iter iter;
	int err;

	region_iter(s.region, &iter, KIND_IOVEC, WRITE, 0, 100);
	arm();
	err = finish_buf(fragbuf_copy_or_wrap(s.pool, env.pd, &iter, SIZE_MAX, GFP_KERNEL));
	CHECK_EQ(iov_iter_count(&iter), err ? 100 : 0);
	return err;
}

static void on_an_iterator(void)
{
	struct iov_iter iter;

	s.buf = NEW_BUF(.size = 10000, .frag_size = 3000);
	s.region = new_region(6 * PAGE_SIZE);
	s.data = random_data(6 * PAGE_SIZE);
	region_put(s.region, KIND_IOVEC, 0, s.data, 6 * PAGE_SIZE);

	for (s.kind = 0; s.kind < NR_KINDS; s.kind++) {
		for (s.rw = READ; s.rw <= WRITE; s.rw++) {
			if (!region_iter(s.region, &iter, s.kind, s.rw, 0, 1))
				continue;
			sweep(do_wrap, -ENOMEM, 0);
			if (s.kind >= KIND_IOVEC)
				sweep(do_copy, -EFAULT, 0);
		}
	}
	s.pool = NEW_POOL(.buf.size = 100, .min = 1);
	sweep(do_copy_or_wrap, -EFAULT, 0);
}

static int do_pool(void)
{
	struct fragbuf_pool_attr attr = { "sweep", { 8192, 4096 }, 2, 3, FRAGBUF_POOL_OVERFLOW };
	struct fragbuf_pool *pool;
	struct fragbuf *bufs[5];
	int err, i;

	arm();
	pool = fragbuf_pool_create(env.dev, &attr);
	err = disarm(PTR_ERR_OR_ZERO(pool) ?:
			     fragbuf_pool_get_bulk(pool, env.pd, bufs, 5, GFP_NOWAIT));
	for (i = 0; !err && i < 5; i++)
		fragbuf_free(bufs[i]);
	fragbuf_pool_destroy(pool);
	return err;
}

static int do_mr_pool(void)
{
	struct fragbuf_mr_pool_attr attr = { "sweep", 2, 8192 };
	struct fragbuf_mr_pool *pool;

	arm();
	pool = fragbuf_mr_pool_create(env.pd, &attr);
	disarm(0);
	fragbuf_mr_pool_destroy(pool);
	return PTR_ERR_OR_ZERO(pool);
}

static int do_arena(void)
{
	struct fragbuf_arena_attr attr = { 296, 20 };
	struct fragbuf_arena *arena;
	int err;

	arm();
	arena = fragbuf_arena_create(env.pd, &attr, GFP_KERNEL);
	err = IS_ERR(arena) ? disarm(PTR_ERR(arena)) :
			      finish_mr(fragbuf_arena_register(arena, ANY_ACCESS, GFP_KERNEL));
	fragbuf_arena_destroy(arena);
	return err;
}

static void pools_and_arenas(void)
{
	sweep(do_pool, -ENOMEM, 0);
	sweep_with_mr(do_mr_pool);
	sweep_with_mr(do_arena);
}

/* The first failure point is never reached, so there is none. */
static void data_path_allocates_nothing(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 8192, 4096 }, .min = 1);
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, 8192, 0);
	struct fragbuf_arena *arena = new_arena(64, 1, DMA_BIDIRECTIONAL);
	u8 *data = random_data(8192);
	struct ib_send_wr send;
	struct ib_recv_wr recv;
	struct fragbuf_mr *mr;
	struct fragbuf *buf;

	fail_nth(1);
	buf = MUST(fragbuf_pool_get(pool, env.pd, GFP_NOFS));
	CHECK_EQ(fill_from(buf, data, 8192), 8192);
	CHECK_OK(fragbuf_prep_send(buf, &send));
	fragbuf_sent(buf);
	CHECK_OK(fragbuf_prep_recv(buf, &recv));
	CHECK_OK(fragbuf_received(buf, 8192));
	CHECK_EQ(drain_to(buf, 0, data, 8192), 8192);
	mr = MUST(fragbuf_mr_pool_get(mrs, buf, 0, 8192, ANY_ACCESS, GFP_NOFS));
	fragbuf_mr_put(mr);
	fragbuf_free(buf);
	fragbuf_free(MUST(fragbuf_arena_get(arena)));
	CHECK_EQ(fail_nth(0), 1);
}

static int write_back(struct job *job)
{
	int err = 0, i;

	make_it_fail(true);
	kfree(job->arg = kmalloc(8, GFP_NOFS | __GFP_NOWARN));
	for (i = 0; !job->arg && !err && i < 200; i++) {
		struct fragbuf *buf = fragbuf_pool_get(s.pool, env.pd, i % 2 ? GFP_NOFS : GFP_NOIO);

		err = PTR_ERR_OR_ZERO(buf);
		if (i % 8 == 0)
			schedule_timeout_idle(1);
		fragbuf_free(buf);
	}
	make_it_fail(false);
	return job->arg ? -EPROTO : err;
}

static void every_allocation_fails(void)
{
	struct job *jobs[4];
	long buffers;
	int i;

	s.pool = NEW_POOL(.buf = { 8192, 4096 }, .min = 1);
	buffers = usage().buffers;
	for (i = 0; i < ARRAY_SIZE(jobs); i++)
		jobs[i] = start_job(write_back, NULL, -1);
	for (i = 0; i < ARRAY_SIZE(jobs); i++)
		CHECK_OK(join_job(jobs[i]));
	CHECK_EQ(usage().buffers, buffers);
}

const struct test_case faults_cases[] = {
	CASE(alloc, ON_ANY | IF_FAULTS),
	CASE(on_a_buffer, ON_ANY | IF_FAULTS),
	CASE(on_an_iterator, ON_ANY | IF_FAULTS),
	CASE(pools_and_arenas, ON_ANY | IF_FAULTS),
	CASE(data_path_allocates_nothing, ON_ANY | IF_FAULTS),
	CASE(every_allocation_fails, ON_ADAPTER | IF_FAULTS),
	{}
};
