// SPDX-License-Identifier: GPL-2.0
/* Every call, with each of its failure points failing in turn. faults.sh sets the kernel up. */
#include "request.h"

static struct {
	struct fragbuf_attr attr;
	struct fragbuf *buf;
	struct fragbuf_pool *pool;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_arena *arena;
	struct area *area;
	struct page_set *set;
	struct test_io *req;
	size_t len;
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
	area_iter(s.area, &iter, s.kind, s.rw, 0, 10000);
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

	area_iter(s.area, &iter, s.kind, s.rw, 5, 5 * PAGE_SIZE);
	arm();
	err = finish_buf(fragbuf_wrap(env.pd, &iter, SIZE_MAX, GFP_KERNEL));
	CHECK_EQ(iov_iter_count(&iter), err ? 5 * PAGE_SIZE : 0);
	return err;
}

static int do_copy_or_wrap(void)
{
	struct iov_iter iter;
	int err;

	area_iter(s.area, &iter, KIND_IOVEC, WRITE, 0, 100);
	arm();
	err = finish_buf(fragbuf_copy_or_wrap(s.pool, env.pd, &iter, SIZE_MAX, GFP_KERNEL));
	CHECK_EQ(iov_iter_count(&iter), err ? 100 : 0);
	return err;
}

static void on_an_iterator(void)
{
	struct iov_iter iter;

	s.buf = NEW_BUF(.size = 10000, .frag_size = 3000);
	s.area = new_area(6 * PAGE_SIZE);
	s.data = random_data(6 * PAGE_SIZE);
	area_put(s.area, KIND_IOVEC, 0, s.data, 6 * PAGE_SIZE);

	for (s.kind = 0; s.kind < NR_KINDS; s.kind++) {
		for (s.rw = READ; s.rw <= WRITE; s.rw++) {
			if (!area_iter(s.area, &iter, s.kind, s.rw, 0, 1))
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

/* The second user finds the pool that the first has made, and may give up on a get. */
static int do_shared_pool(void)
{
	const struct fragbuf_pool_attr attr = {
		.name	= "sweep",
		.buf	= { .size = 8192, .frag_size = 4096 },
		.min	= 1,
	};
	struct fragbuf_pool *first, *second = NULL;
	struct fragbuf *bufs[3] = {};
	int err, i;

	arm();
	first = fragbuf_pool_share(env.dev, &attr);
	err = PTR_ERR_OR_ZERO(first);
	if (!err) {
		second = fragbuf_pool_share(env.dev, &attr);
		err = PTR_ERR_OR_ZERO(second);
	}
	if (!err)
		err = fragbuf_pool_get_bulk_timeout(second, env.pd, bufs, 3, GFP_KERNEL, 0);
	disarm(err);
	for (i = 0; i < 3; i++) {
		CHECK_EQ(!bufs[i], !!err);
		fragbuf_free(bufs[i]);
	}
	fragbuf_pool_destroy(second);
	fragbuf_pool_destroy(first);
	CHECK(err || first == second);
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
	sweep(do_shared_pool, -ENOMEM, 0);
	sweep_with_mr(do_mr_pool);
	sweep_with_mr(do_arena);
}

static int do_io_alloc(void)
{
	const struct fragbuf_io_attr attr = { .max_len = s.len, .max_parts = 3, .max_segs = 8 };
	struct fragbuf_io *io;

	arm();
	io = fragbuf_io_alloc(env.pd, &attr, GFP_KERNEL);
	disarm(0);
	fragbuf_io_free(io);
	return PTR_ERR_OR_ZERO(io);
}

/* The memory is new, so pinning it has to allocate its pages. */
static int do_io_add(void)
{
	struct area *area = new_area(s.len);
	struct iov_iter iter;
	ssize_t len;

	area_iter(area, &iter, KIND_IOVEC, READ, 0, s.len);
	arm();
	len = disarm(fragbuf_io_add_iter(s.req->io, &iter, SIZE_MAX));
	CHECK_EQ(iov_iter_count(&iter), len < 0 ? s.len : 0);
	if (len < 0)
		CHECK_EQ(fragbuf_io_map(s.req->io, DMA_FROM_DEVICE), -EINVAL);
	else
		CHECK_OK(fragbuf_io_finish(s.req->io, NULL));
	drop(area);
	return min_t(ssize_t, len, 0);
}

/* After a failure, the same I/O is mapped at the next try. */
static int do_io_map(void)
{
	int err;

	add_bytes(s.req, s.set, 0, s.len);
	arm();
	err = disarm(fragbuf_io_map(s.req->io, DMA_TO_DEVICE));
	if (err)
		CHECK_OK(fragbuf_io_map(s.req->io, DMA_TO_DEVICE));
	open_keys(s.req, DMA_TO_DEVICE, s.len);
	CHECK_REMOTE(s.req, 0, s.set->want, s.len);
	end_request(s.req);
	return err;
}

static void on_an_io(void)
{
	s.set = new_page_set(5 * PAGE_SIZE, 0);
	s.req = NEW_REQUEST(NULL, .max_len = s.set->size);
	for (s.len = PAGE_SIZE; s.len <= s.set->size; s.len += 4 * PAGE_SIZE) {
		sweep(do_io_add, -ENOMEM, -EFAULT);
		sweep(do_io_map, -ENOMEM, 0);
	}
	for (s.len = PAGE_SIZE; s.len <= 512 * PAGE_SIZE; s.len *= 512)
		sweep(do_io_alloc, -ENOMEM, 0);
}

static int finish_region(struct fragbuf_region *region)
{
	disarm(0);
	CHECK_OK(fragbuf_region_free(region));
	CHECK_EQ(atomic64_read(&current->mm->pinned_vm), 0);
	return PTR_ERR_OR_ZERO(region);
}

static int do_region_pin(void)
{
	struct iov_iter iter;
	int err;

	area_iter(s.area, &iter, s.kind, READ, 0, s.len);
	arm();
	err = finish_region(fragbuf_region_pin(env.dev, &iter, s.len, DMA_FROM_DEVICE, GFP_KERNEL));
	CHECK_EQ(iov_iter_count(&iter), err ? s.len : 0);
	return err;
}

static int do_region_adopt(void)
{
	struct scatterlist sg;

	sg_init_table(&sg, 1);
	sg_dma_len(&sg) = 1;
	arm();
	return finish_region(fragbuf_region_adopt(env.dev, &sg, 1, DMA_TO_DEVICE, GFP_KERNEL));
}

static int do_register_iter(void)
{
	u32 nr = REQUEST_SEGS;
	struct iov_iter iter;
	ssize_t len;

	area_iter(s.area, &iter, s.kind, READ, 0, s.len);
	arm();
	len = disarm(fragbuf_io_register_iter(s.req->io, s.req->mrs, &iter, s.len, s.req->segs, &nr,
					      GFP_KERNEL));
	CHECK_EQ(iov_iter_count(&iter), len < 0 ? s.len : 0);
	CHECK_OK(fragbuf_io_finish(s.req->io, NULL));
	return min_t(ssize_t, len, 0);
}

static void on_a_region(void)
{
	s.len = 3 * PAGE_SIZE;
	s.area = new_area(s.len);
	s.req = NEW_REQUEST(NULL, .max_len = s.len);
	for (s.kind = KIND_KVEC; s.kind <= KIND_IOVEC; s.kind += KIND_IOVEC) {
		sweep(do_region_pin, -ENOMEM, -EFAULT);
		if (dma_setup() != DMA_BOUNCE)
			sweep(do_register_iter, -ENOMEM, -EFAULT);
	}
	sweep(do_region_adopt, -ENOMEM, 0);
}

/* The pool's worker makes the MRs, so here it is the driver that fails each of them in turn. */
static void mr_pool_grows_despite_failures(void)
{
	struct page_set *set = new_page_set(3 * PAGE_SIZE, 0);
	int nth;

	for (nth = 1; nth <= 2; nth++) {
		struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 1, PAGE_SIZE, 0),
						  .max_len = PAGE_SIZE, .max_parts = 3);

		add_islands(req, set, 3);
		CHECK_OK(fragbuf_mr_pool_set_max(req->mrs, 3));
		atomic_set(&env.adapter->fail_mr_call, nth);
		start_request(req, DMA_TO_DEVICE, 3 * ISLAND_LEN);
		CHECK_EQ(atomic_read(&env.adapter->fail_mr_call), 0);
		CHECK_REMOTE(req, 2 * ISLAND_LEN, set->want + ISLAND_AT(2), ISLAND_LEN);
		end_request(req);
	}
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

/* Nothing is posted, since a driver may allocate for that. */
static void io_allocates_nothing_for(int rw)
{
	int access = rw == READ ? IB_ACCESS_REMOTE_WRITE : IB_ACCESS_REMOTE_READ;
	const struct ib_wc success = { .opcode = IB_WC_LOCAL_INV, .wr_id = 1 };
	size_t len = 150 * PAGE_SIZE;
	struct area *area = new_area(len);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = len);
	const unsigned int never = 100000;
	unsigned int in_map, fewest_in_map = never;
	struct iov_iter iter;
	enum iter_kind kind;
	struct ib_sge sge;
	u32 nr = 1;

	area_put(area, KIND_IOVEC, 0, scratch(len), len);
	for (kind = 0; kind < NR_KINDS; kind++) {
		if (!area_iter(area, &iter, kind, rw, 0, len))
			continue;
		fail_nth(never);
		CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), len);
		CHECK_EQ(fail_nth(never), never);

		CHECK_OK(fragbuf_io_map(req->io, rw == READ ? DMA_FROM_DEVICE : DMA_TO_DEVICE));
		in_map = never - fail_nth(never);
		fewest_in_map = min(fewest_in_map, in_map);

		CHECK_EQ(fragbuf_io_sges(req->io, 0, 1, &sge, &nr), 1);
		CHECK_EQ(try_register(req, access, GFP_NOFS), len);
		MUST(fragbuf_io_prep_reg(req->io, NULL));
		MUST(fragbuf_io_prep_inv(req->io, NULL, 1));
		CHECK_EQ(fail_nth(never), never);
		CHECK_OK(fragbuf_io_finish(req->io, &success));
		CHECK(fail_nth(0) == never || dma_setup() == DMA_IOMMU);
	}
	/*
	 * One mapping passes fail_map once. An IOMMU allocates, and so does DMA debugging, for
	 * memory that the device may write.
	 */
	if (rw == WRITE && dma_setup() != DMA_IOMMU)
		CHECK_EQ(fewest_in_map, 1);
}

static void io_allocates_nothing(void)
{
	io_allocates_nothing_for(READ);
	io_allocates_nothing_for(WRITE);
}

/* Behind a bounce buffer each I/O maps, which passes fail_map once. */
static void io_on_a_region_allocates_nothing(void)
{
	const struct ib_wc success = { .wr_id = 1, .opcode = IB_WC_LOCAL_INV };
	struct page_set *set = new_page_set(150 * PAGE_SIZE, 0);
	struct fragbuf_region *region = region_of(set, DMA_TO_DEVICE);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = set->size);
	size_t len = set->size - 200;

	fail_nth(100);
	CHECK_OK(fragbuf_io_map_region(req->io, region, 100, len, DMA_TO_DEVICE));
	CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_READ, GFP_NOFS), len);
	MUST(fragbuf_io_prep_reg(req->io, NULL));
	MUST(fragbuf_io_prep_inv(req->io, NULL, 1));
	CHECK_OK(fragbuf_io_finish(req->io, &success));
	CHECK_EQ(100 - fail_nth(0), dma_setup() == DMA_BOUNCE);
}

static void giving_up_without_memory(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 8192);

	add_islands(req, set, 1);
	start_request(req, DMA_FROM_DEVICE, ISLAND_LEN);
	make_it_fail(true);
	CHECK_ERR(fragbuf_pool_get_timeout(pool, env.pd, GFP_KERNEL, 0), -ENOMEM);
	CHECK_ERR(fragbuf_pool_get_timeout(pool, env.pd, GFP_KERNEL, HZ / 10), -ETIMEDOUT);
	CHECK_OK(fragbuf_io_abort(req->io));
	make_it_fail(false);

	check_keys_dead(req);
	kept_buf(fragbuf_pool_get_timeout(pool, env.pd, GFP_KERNEL, 0));
	add_islands(req, set, 1);
	start_request(req, DMA_FROM_DEVICE, ISLAND_LEN);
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

/* faults.sh has made every point of one kind fail for this task. */
static void gets_can_fail(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .min = 1);
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf_arena *arena = new_arena(64, 1, DMA_BIDIRECTIONAL);
	struct fragbuf *buf = NEW_BUF(.size = 64), *one;
	struct test_io *req = mapped_islands(NULL, 1);
	struct fragbuf_mr *mr;

	make_it_fail(true);
	CHECK_ERR(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT), -EAGAIN);
	CHECK_EQ(fragbuf_pool_get_bulk(pool, env.pd, &one, 1, GFP_NOWAIT), -EAGAIN);
	CHECK_ERR(fragbuf_mr_pool_get(mrs, buf, 0, 64, 0, GFP_NOWAIT), -EAGAIN);
	CHECK_ERR(fragbuf_arena_get(arena), -EAGAIN);
	CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_READ, GFP_NOWAIT), -EAGAIN);
	CHECK_EQ(try_register(req, IB_ACCESS_REMOTE_READ, GFP_KERNEL), ISLAND_LEN);
	one = fragbuf_pool_get(pool, env.pd, GFP_KERNEL);
	mr = fragbuf_mr_pool_get(mrs, buf, 0, 64, 0, GFP_KERNEL);
	make_it_fail(false);
	kept_buf(one);
	kept_mr(mr);
}

/* Whichever allocation of a removal fails, fragbuf must learn that the device has gone. */
static void device_removal(void)
{
	struct ib_pd *pd = (struct ib_pd *)scratch(sizeof(*pd));
	struct fragbuf_attr attr = { .size = 64 };

	for (next_nth = 1, left_over = 0; !left_over; next_nth++) {
		struct adapter *adapter = MUST(adapter_plug(env.adapter->profile));
		struct fragbuf *buf;

		pd->device = &adapter->ib;
		get_device(&pd->device->dev);
		arm();
		adapter_unplug(adapter);
		disarm(0);
		buf = fragbuf_alloc(pd, &attr, GFP_KERNEL);
		fragbuf_free(buf);
		put_device(&pd->device->dev);
		CHECK_ERR(buf, -ENODEV);
	}
}

const struct test_case core_faults_cases[] = {
	CASE(alloc, ON_ANY | IF_FAULTS),
	CASE(on_a_buffer, ON_ANY | IF_FAULTS),
	CASE(on_an_iterator, ON_ANY | IF_FAULTS),
	CASE(pools_and_arenas, ON_ANY | IF_FAULTS),
	CASE(on_an_io, ON_ANY | IF_FAULTS),
	CASE(on_a_region, ON_ANY | IF_FAULTS),
	CASE(mr_pool_grows_despite_failures, ON_ADAPTER),
	CASE(data_path_allocates_nothing, ON_ANY | IF_FAULTS),
	CASE(io_allocates_nothing, ON_ANY | IF_FAULTS),
	CASE(io_on_a_region_allocates_nothing, ON_ANY | IF_FAULTS),
	CASE(giving_up_without_memory, ON_ADAPTER | IF_FAULTS),
	CASE(every_allocation_fails, ON_ADAPTER | IF_FAULTS),
	CASE(gets_can_fail, ON_ADAPTER | IF_FAULTS | DRIVEN),
	CASE(device_removal, ON_ADAPTER | IF_FAULTS),
	{}
};
