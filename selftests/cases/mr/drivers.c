// SPDX-License-Identifier: GPL-2.0
/*
 * What real drivers do, and what fragbuf has to do about it. Each case names the
 * personality that calls for it, and runs on the others too if it holds for all.
 */
#include "area.h"
#include "helpers.h"
#include "hooks/link.h"

static struct fragbuf_device_limits limits_of(struct ib_device *dev)
{
	struct fragbuf_device_limits limits;

	memset(&limits, 1, sizeof(limits));
	fragbuf_query_device(dev, &limits);
	return limits;
}

/* The MR as the hardware knows it. */
static struct adapter_mr *in_hardware(struct fragbuf_mr *mr)
{
	return MUST(xa_load(&env.adapter->mrs, fragbuf_mr_rkey(mr) >> 8));
}

static void check_pool_works(struct fragbuf_mr_pool *pool)
{
	struct fragbuf *buf = NEW_BUF(.size = 2 * PAGE_SIZE, .frag_size = PAGE_SIZE);
	u8 *data = fill_random(buf, 2 * PAGE_SIZE);
	struct fragbuf_mr *mr = pool_mr(pool, buf, IB_ACCESS_REMOTE_READ);

	CHECK_OK(post_reg(mr));
	CHECK_READS(mr, data, 2 * PAGE_SIZE);
	end_key(mr);
	put_mr(mr);
}

/* qedr and irdma claim more pages than work, and behind swiotlb so does mlx5. */
static void longest_mr_works(void)
{
	const struct adapter_profile *profile = env.adapter->profile;
	u64 pages = profile->sound_mr_pages ?: profile->mr_pages;
	u64 page_size = profile->page_sizes & PAGE_SIZE ?: SZ_4K;
	struct fragbuf_mr_pool_attr attr = { .count = 1 };
	size_t max = limits_of(env.dev).max_mr_len;

	check_pool_works(new_mr_pool(env.pd, 1, max, 0));
	attr.max_len = max + 1;
	CHECK_ERR(fragbuf_mr_pool_create(env.pd, &attr), -EMSGSIZE);

	/* Nor is it less than need be. */
	if (adapter_dma_setup() == DMA_BOUNCE)
		pages = min_t(u64, pages, 32768);
	CHECK_EQ(max, min_t(u64, pages * page_size, FRAGBUF_MAX_SIZE));
}

/* mlx5's entries for a list with gaps are twice as long. */
static void longest_mr_with_gaps_works(void)
{
	struct fragbuf_mr_pool_attr attr = { .count = 1, .flags = FRAGBUF_MR_POOL_GAPS };
	size_t max = limits_of(env.dev).max_mr_len;

	if (adapter_dma_setup() == DMA_BOUNCE)
		max = min_t(size_t, max, 16384 * PAGE_SIZE);
	check_pool_works(new_mr_pool(env.pd, 1, max, FRAGBUF_MR_POOL_GAPS));
	attr.max_len = max + 1;
	CHECK_ERR(fragbuf_mr_pool_create(env.pd, &attr), -EMSGSIZE);
}

static void longest_range_works(void)
{
	size_t max = 512 * SZ_4K;
	struct fragbuf *buf = NEW_BUF(.size = max + PAGE_SIZE, .dir = DMA_TO_DEVICE);
	u8 *data = fill_random(buf, 100);

	CHECK_EQ(fragbuf_reg_max_len(buf, 0), max);
	CHECK_ERR(fragbuf_register(buf, 0, max + 1, 0, GFP_KERNEL), -EMSGSIZE);
	CHECK_READS(live_mr(buf, 0, max, IB_ACCESS_REMOTE_READ), data, 100);
}

/* A client can ask for what hns lacks. */
static void query_tells_the_truth(void)
{
	struct fragbuf_device_limits limits = limits_of(env.dev);
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *mr;

	CHECK_EQ(post_inv(live_mr(buf, 0, 64, 0)), limits.local_inv ? 0 : -EIO);

	mr = try_pool_mr(pool, buf, 0, GFP_ATOMIC);
	fragbuf_mr_put(mr);
	CHECK_ERR(mr, limits.atomic_mr_get ? 0 : -EOPNOTSUPP);
	CHECK_EQ(limits.atomic_mr_get, !env.adapter || !env.adapter->profile->map_sleeps);
}

static void unplug(void *adapter)
{
	adapter_unplug(adapter);
}

static void check_no_registration(const struct adapter_profile *profile)
{
	struct adapter *adapter = keep(MUST(adapter_plug(profile)), unplug);
	struct fragbuf_device_limits limits = limits_of(&adapter->ib);
	struct fragbuf_mr_pool_attr attr = { .count = 1, .max_len = 1 };
	struct fragbuf_pool_attr pool_attr = { .buf.size = 64, .min = 1 };
	struct fragbuf_pool *pool = new_pool(&adapter->ib, &pool_attr);

	CHECK(!limits.max_mr_len && !limits.local_inv && !limits.atomic_mr_get);
	if (!profile->no_kernel_pd) {
		struct ib_pd *pd = new_pd(&adapter->ib);
		struct fragbuf *buf = kept_buf(fragbuf_pool_get(pool, pd, GFP_NOWAIT));

		CHECK_ERR(fragbuf_register(buf, 0, 1, 0, GFP_KERNEL), -EOPNOTSUPP);
		CHECK_ERR(fragbuf_mr_pool_create(pd, &attr), -EOPNOTSUPP);
		drop(buf);
		drop(pd);
	}
	drop(adapter);
	CHECK_ERR(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT), -ENODEV);
}

static void drivers_without_registration(void)
{
	const struct adapter_profile *profile;

	for (profile = adapter_profiles; profile->name; profile++)
		if (!profile->mr_pages)
			check_no_registration(profile);
}

/* cxgb4 byte-swaps a long page list in place, for each REG_MR. */
static void each_reg_mr_has_its_list(void)
{
	size_t size = mr_bytes(33);
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, size, 0);
	struct fragbuf *buf = NEW_BUF(.size = size, .frag_size = PAGE_SIZE);
	u8 *data = fill_random(buf, size);
	struct fragbuf_mr *mrs[] = {
		kept_mr(fragbuf_register(buf, 0, size, IB_ACCESS_REMOTE_READ, GFP_KERNEL)),
		pool_mr(pool, buf, IB_ACCESS_REMOTE_READ),
	};
	struct ib_reg_wr unposted;
	int i, round;

	for (i = 0; i < ARRAY_SIZE(mrs); i++) {
		for (round = 0; round < 4; round++) {
			u64 iova = fragbuf_mr_iova(mrs[i]);

			CHECK_OK(post_reg(mrs[i]));
			/* A prep that is not posted disturbs neither this key nor the next. */
			if (round == 2)
				CHECK_OK(fragbuf_mr_prep_reg(mrs[i], &unposted));
			CHECK_EQ(fragbuf_mr_iova(mrs[i]), iova);
			CHECK_READS(mrs[i], data, size);
			end_key(mrs[i]);
			if (round)
				fragbuf_mr_rearm(mrs[i]);
		}
	}
}

/* irdma refuses to deregister anything during a reset. */
static void pool_outlasts_refusals(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 2, 2 * PAGE_SIZE, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64, .backing = &memory->backing);
	struct fragbuf_mr *discarded = pool_mr(pool, buf, ANY_ACCESS);
	struct fragbuf_mr *deregistered = pool_mr(pool, buf, ANY_ACCESS);
	void *refusal;

	CHECK_OK(post_reg(discarded));
	CHECK_OK(post_reg(deregistered));
	drop(buf);
	refusal = refuse_deregs(env.adapter);
	CHECK_EQ(fragbuf_try_deregister(deregistered), -EBUSY);
	drop(deregistered);
	discard_mr(discarded);

	/* The pool is made up, and what the keys reach stays. */
	EVENTUALLY(atomic_read(&env.adapter->nr_mrs) == 4);
	check_pool_works(pool);
	CHECK_EQ(fragbuf_mr_pool_flush(pool), -EBUSY);
	CHECK_EQ(usage().stuck_mrs, 2);
	CHECK_EQ(usage().mrs, 4);
	CHECK_EQ(atomic_read(&memory->live), 1);

	/* Nobody has to ask for the next attempt. */
	drop(refusal);
	EVENTUALLY(!atomic_read(&memory->live));
	CHECK_OK(fragbuf_mr_pool_flush(pool));
	CHECK_EQ(usage().stuck_mrs, 0);
	CHECK_EQ(usage().mrs, 2);
}

static void dead_device_unpins(void)
{
	struct area *area = new_area(2 * PAGE_SIZE);
	struct removable *second = new_removable();
	struct fragbuf_mr_pool *pool = new_mr_pool(second->pd, 1, 2 * PAGE_SIZE, 0);
	struct fragbuf_mr *pooled, *single;
	struct iov_iter iter;
	struct fragbuf *buf;
	long stuck;

	area_iter(area, &iter, KIND_IOVEC, READ, 0, 2 * PAGE_SIZE);
	buf = new_wrap(second->pd, &iter);
	pooled = pool_mr(pool, buf, IB_ACCESS_LOCAL_WRITE);
	single = kept_mr(fragbuf_register(buf, 0, 1, IB_ACCESS_REMOTE_WRITE, GFP_KERNEL));

	/* This one never recovers. */
	second->adapter->dereg_error = -EBUSY;
	drop(buf);
	drop(single);
	discard_mr(pooled);
	drop(pool);
	stuck = usage().stuck_mrs;
	CHECK(stuck >= 2 && stuck == atomic_read(&second->adapter->nr_mrs));
	CHECK(usage().pinned_pages >= 2);

	/* Until the last client has let go, a QP may still use the keys. */
	start_removal(second);
	check_job_waits(second->removal);
	CHECK(usage().pinned_pages >= 2);

	finish_removal(second);
	EVENTUALLY(!usage().pinned_pages && !usage().stuck_mrs);
}

/* qedr's every failure to make an MR is -EINVAL, though it may pass. */
static void replacement_survives_any_error(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 2 * PAGE_SIZE, 0);
	struct fragbuf_mr *mr = pool_mr(pool, NEW_BUF(.size = 64), 0);

	atomic_set(&env.adapter->fail_mr_call, 2);
	discard_mr(mr);
	EVENTUALLY(!atomic_read(&env.adapter->fail_mr_call) && atomic_read(&env.adapter->nr_mrs));
	check_pool_works(pool);
}

struct atomic_calls {
	struct fragbuf_mr_pool *pool;
	struct fragbuf *buf;
	struct fragbuf_mr *mr;
};

static int prep_and_get(void *arg)
{
	struct atomic_calls *calls = arg;
	struct ib_reg_wr wr;

	return fragbuf_mr_prep_reg(calls->mr, &wr) ?: fragbuf_mr_prep_reg(calls->mr, &wr) ?:
	       PTR_ERR_OR_ZERO(try_pool_mr(calls->pool, calls->buf, 0, GFP_ATOMIC));
}

/* hns allocates with GFP_KERNEL to map an MR. */
static void mapping_is_bound_by_gfp(void)
{
	static const gfp_t masks[] = { GFP_KERNEL, GFP_NOFS, GFP_NOIO };
	static const unsigned int scopes[] = { 0, PF_MEMALLOC_NOFS, PF_MEMALLOC_NOIO };
	struct atomic_calls calls = {
		.pool	= new_mr_pool(env.pd, ARRAY_SIZE(masks) + 1, 64, 0),
		.buf	= NEW_BUF(.size = 64),
	};
	int i, before;

	for (i = 0; i < ARRAY_SIZE(masks); i++) {
		calls.mr = kept_mr(fragbuf_register(calls.buf, 0, 64, 0, masks[i]));
		CHECK_EQ(in_hardware(calls.mr)->map_flags, scopes[i]);
		calls.mr = kept_mr(try_pool_mr(calls.pool, calls.buf, 0, masks[i]));
		CHECK_EQ(in_hardware(calls.mr)->map_flags, scopes[i]);
	}

	before = atomic_read(&env.adapter->mr_calls);
	CHECK_EQ(in_interrupt_do(false, prep_and_get, &calls), -EOPNOTSUPP);
	CHECK_EQ(atomic_read(&env.adapter->mr_calls), before);

	/* When that allocation fails, the driver says that it mapped nothing. */
	atomic_set(&env.adapter->fail_mr_call, 1);
	CHECK_ERR(try_pool_mr(calls.pool, calls.buf, 0, GFP_KERNEL), -EIO);
	pool_mr(calls.pool, calls.buf, 0);
}

/* Before Linux 6.10, hns answered a mapping with its pages, not its entries. */
static void mapping_is_judged_by_length(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 4 * PAGE_SIZE, .frag_size = 2 * PAGE_SIZE);
	u8 *data = fill_random(buf, 4 * PAGE_SIZE);

	CHECK_READS(live_mr(buf, 0, 4 * PAGE_SIZE, IB_ACCESS_REMOTE_READ), data, 4 * PAGE_SIZE);
	env.adapter->missing_entries = 1;
	CHECK_ERR(fragbuf_register(buf, 0, 4 * PAGE_SIZE, 0, GFP_KERNEL), -EIO);
}

/* Older mlx5 adapters refuse a REG_MR that asks for it. */
static void relaxed_ordering_is_masked(void)
{
	int access = IB_ACCESS_REMOTE_READ | IB_ACCESS_RELAXED_ORDERING;
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	u8 *data = fill_random(buf, 64);
	struct fragbuf_mr *mr = pool_mr(pool, buf, access);

	CHECK_OK(post_reg(mr));
	CHECK_READS(mr, data, 64);
	CHECK_READS(live_mr(buf, 0, 64, access), data, 64);
}

/* On mlx5, no REG_MR takes atomic access away again. */
static void atomic_access_does_not_linger(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	int round;

	for (round = 0; round < 4; round++) {
		int atomic = round % 2 ? 0 : IB_ACCESS_REMOTE_ATOMIC;
		struct fragbuf_mr *mr = pool_mr(pool, buf, IB_ACCESS_REMOTE_READ | atomic);

		CHECK_OK(post_reg(mr));
		CHECK_EQ(in_hardware(mr)->access & IB_ACCESS_REMOTE_ATOMIC, atomic);
		end_key(mr);
		put_mr(mr);
	}
}

static void check_new_key(u32 *keys, int count, struct fragbuf_mr *mr)
{
	keys[count] = fragbuf_mr_rkey(mr);
	while (count--)
		CHECK(keys[count] != fragbuf_mr_rkey(mr));
}

/* qedr and hns give a new MR the lowest free index, and always the same first key. */
static void replacement_has_new_keys(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *mr;
	u32 keys[24];
	int i;

	for (i = 0; i < 12; i++) {
		mr = pool_mr(pool, buf, IB_ACCESS_REMOTE_READ);
		check_new_key(keys, i, mr);
		if (i % 3 == 2)
			discard_mr(mr);
		else
			put_mr(mr);
	}

	/* Without a pool, the next to get the index may be another connection. */
	drop(pool);
	while (i < ARRAY_SIZE(keys)) {
		mr = live_mr(buf, 0, 64, IB_ACCESS_REMOTE_READ);
		check_new_key(keys, i++, mr);
		end_key(mr);
		fragbuf_mr_rearm(mr);
		check_new_key(keys, i++, mr);
		drop(mr);
	}
}

/* qedr writes to an MR when it polls the REG_MR's completion, however late that is. */
static void mr_stays_until_it_is_returned(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 2, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *mr = pool_mr(pool, buf, 0);

	CHECK_OK(post_reg(mr));
	drop(buf);
	drop(pool);
	CHECK_EQ(atomic_read(&env.adapter->nr_mrs), 1);
	CHECK(in_hardware(mr)->valid);
}

/* Returns how far the iova is from the DMA address. */
static u64 check_hidden(struct fragbuf_mr *mr, struct fragbuf *buf)
{
	u64 iova = fragbuf_mr_iova(mr), dma;

	CHECK_OK(fragbuf_dma_addr(buf, 0, &dma));
	CHECK(lower_32_bits(iova ^ dma) & PAGE_MASK);
	CHECK(!upper_32_bits(dma) || upper_32_bits(iova ^ dma));
	return iova - dma;
}

/* A DMA address is a kernel pointer on rxe, siw and hfi1, and often physical elsewhere. */
static void iova_reveals_no_address(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, PAGE_SIZE, FRAGBUF_MR_POOL_GAPS);
	struct fragbuf *one = NEW_BUF(.size = PAGE_SIZE), *other = NEW_BUF(.size = PAGE_SIZE);
	u64 distance;

	if (env.adapter && env.adapter->profile->offset_from_iova)
		test_leave_out("ocrdma takes no other iova than the DMA address");
	distance = check_hidden(live_mr(one, 0, 1, IB_ACCESS_REMOTE_READ), one);
	CHECK(check_hidden(live_mr(other, 0, 1, IB_ACCESS_REMOTE_WRITE), other) != distance);
	check_hidden(pool_mr(pool, one, ANY_ACCESS), one);
}

/* ocrdma works the offset in the first page out from the iova. */
static void range_starts_within_a_page(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 2 * PAGE_SIZE, .frag_size = PAGE_SIZE);
	u8 *data = fill_random(buf, 2 * PAGE_SIZE);
	struct fragbuf_mr *mr = live_mr(buf, 100, PAGE_SIZE, IB_ACCESS_REMOTE_READ);

	CHECK_READS(mr, data + 100, PAGE_SIZE);
	end_key(mr);
	fragbuf_mr_rearm(mr);
	CHECK_OK(post_reg(mr));
	CHECK_READS(mr, data + 100, PAGE_SIZE);
}

/* hfi1 counts a local SGE from the address that was mapped, and pvrdma has an lkey apart. */
static void one_key_for_both_sides(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 2 * PAGE_SIZE, .frag_size = PAGE_SIZE, .headroom = 8);
	u8 *data = fill_random(buf, 2 * PAGE_SIZE);
	struct fragbuf_mr *mr = live_mr(buf, 0, 2 * PAGE_SIZE, ANY_ACCESS);
	struct ib_send_wr wr = {};
	int round;

	for (round = 0; round < 2; round++) {
		CHECK_OK(fragbuf_mr_prep_send(mr, &wr));
		CHECK_TAKEN(&wr, data, 2 * PAGE_SIZE);
		CHECK_READS(mr, data, 2 * PAGE_SIZE);
		fragbuf_sent(buf);
		end_key(mr);
		fragbuf_mr_rearm(mr);
		CHECK_OK(post_reg(mr));
	}
}

/* dma_max_mapping_size() can take a lock that interrupts must not. So change its answer. */
static void mapping_limit_is_asked_once(void)
{
	struct fragbuf_attr attr = { .size = SZ_1M };
	struct device *dev = env.dev->dma_device;
	struct fragbuf_geometry geo;
	size_t changed;
	int err;

	dma_set_min_align_mask(dev, SZ_4K - 1);
	changed = dma_max_mapping_size(dev);
	err = fragbuf_query(env.dev, &attr, &geo);
	dma_set_min_align_mask(dev, 0);

	if (changed == SZ_256K)
		test_leave_out("needs a swiotlb whose limit follows min_align_mask");
	CHECK_OK(err);
	CHECK_EQ(geo.frag_size, SZ_256K);
}

/* It uses up a RECV and reports a length, but writes elsewhere. */
static void write_with_immediate(void)
{
	struct fragbuf *in = NEW_BUF(.size = 100, .backing = &new_backing(NULL)->backing);
	struct fragbuf *source = NEW_BUF(.size = 60), *target = NEW_BUF(.size = 60);
	struct ib_rdma_wr write = { .wr.opcode = IB_WR_RDMA_WRITE_WITH_IMM };
	u8 *data = fill_random(source, 60);
	struct ib_recv_wr recv = {};
	struct fragbuf_mr *mr;
	struct ib_wc wc;

	if (rdma_protocol_iwarp(env.dev, 1))
		test_leave_out("iWARP has no immediate data");
	mr = live_mr(target, 0, 60, IB_ACCESS_REMOTE_WRITE);
	write.rkey = fragbuf_mr_rkey(mr);
	write.remote_addr = fragbuf_mr_iova(mr);
	CHECK_OK(fragbuf_mr_prep_remote(mr));
	CHECK_OK(fragbuf_prep_send(source, &write.wr));
	CHECK_OK(fragbuf_prep_recv(in, &recv));
	CHECK_OK(link_send(new_link(), LINK_FAR, &write.wr, &recv, &wc));

	CHECK(wc.opcode == IB_WC_RECV_RDMA_WITH_IMM && wc.byte_len == 60);
	CHECK_OK(fragbuf_received_wc(in, &wc));
	CHECK_MESSAGE(in, NULL, 0);
	CHECK_OK(fragbuf_received(target, wc.byte_len));
	CHECK_MESSAGE(target, data, 60);
}

const struct test_case mr_drivers_cases[] = {
	CASE(longest_mr_works, ON_PROFILES, "qedr"),
	CASE(longest_mr_with_gaps_works, ON_ADAPTER),
	CASE(longest_range_works, 0, "e810"),
	CASE(query_tells_the_truth, ON_EVERY, "hns"),
	CASE(drivers_without_registration, ON_ADAPTER),
	CASE(each_reg_mr_has_its_list, ON_EVERY, "cxgb4"),
	CASE(pool_outlasts_refusals, ON_PROFILES, "e810"),
	CASE(dead_device_unpins, 0, "e810"),
	CASE(replacement_survives_any_error, 0, "qedr"),
	CASE(mapping_is_bound_by_gfp, 0, "hns"),
	CASE(mapping_is_judged_by_length, 0, "hns-old"),
	CASE(relaxed_ordering_is_masked, ON_EVERY),
	CASE(atomic_access_does_not_linger, ON_PROFILES),
	CASE(replacement_has_new_keys, ON_PROFILES, "qedr"),
	CASE(mr_stays_until_it_is_returned, 0, "qedr"),
	CASE(iova_reveals_no_address, ON_EVERY, "hfi1"),
	CASE(range_starts_within_a_page, ON_ADAPTER, "ocrdma"),
	CASE(one_key_for_both_sides, ON_EVERY, "pvrdma"),
	CASE(mapping_limit_is_asked_once, ON_ADAPTER | IF_BOUNCE),
	CASE(write_with_immediate, ON_WIRE),
	{}
};
