// SPDX-License-Identifier: GPL-2.0
/* Wraps and slices. */
#include <linux/mman.h>

#include "request.h"

static struct fragbuf *try_wrap(struct iov_iter *iter, size_t max_len)
{
	return fragbuf_wrap(env.pd, iter, max_len, GFP_KERNEL);
}

static void wrap_every_iterator(void)
{
	size_t len = 2 * PAGE_SIZE + 77;
	struct region *region = new_region(4 * PAGE_SIZE);
	u8 *data = scratch(len), *got = scratch(len);
	struct iov_iter iter;
	enum iter_kind kind;
	struct fragbuf *buf;

	for (kind = 0; kind < NR_KINDS; kind++) {
		if (!region_iter(region, &iter, kind, WRITE, 300, len + 50))
			continue;
		randomize(data, len);
		region_put(region, kind, 300, data, len);
		buf = kept_buf(try_wrap(&iter, len));
		CHECK_EQ(iov_iter_count(&iter), 50);
		CHECK(fragbuf_size(buf) == len && fragbuf_nr_frags(buf) <= 3);
		CHECK_EQ(!!usage().pinned_pages, kind >= KIND_IOVEC);
		CHECK_MESSAGE(buf, data, len);
		CHECK_SENDS(buf, data, len);
		drop(buf);

		region_iter(region, &iter, kind, READ, 300, len);
		buf = kept_buf(try_wrap(&iter, SIZE_MAX));
		CHECK(!iov_iter_count(&iter) && !fragbuf_len(buf));
		memcpy(data, deliver(buf, len - 500), len - 500);
		region_get(region, kind, 300, got, len);
		CHECK_BYTES(got, data, len);

		/* Neither a key nor the unmapping touches what the device left alone. */
		drop(live_mr(buf, 0, fragbuf_reg_max_len(buf, 0), IB_ACCESS_REMOTE_WRITE));
		drop(buf);
		region_get(region, kind, 300, got, len);
		CHECK_BYTES(got, data, len);
		CHECK_EQ(usage().pinned_pages, 0);
	}
}

static void free_pages_of(void *addr)
{
	int i;

	for (i = 0; i < 4; i++)
		free_page((unsigned long)addr + i * PAGE_SIZE);
}

static void adjacent_pages_merge(void)
{
	struct page *page = MUST(alloc_pages(GFP_KERNEL, 2));
	struct region *region = new_region(4 * PAGE_SIZE);
	u8 *addr = page_address(page), *got = scratch(4 * PAGE_SIZE);
	struct bio_vec bvec[4];
	struct iov_iter iter;
	struct fragbuf *buf;
	int i;

	split_page(page, 2);
	keep(addr, free_pages_of);
	randomize(addr, 4 * PAGE_SIZE);
	for (i = 0; i < 4; i++)
		bvec[i] = (struct bio_vec){ page + i, PAGE_SIZE };
	iov_iter_bvec(&iter, WRITE, bvec, 4, 4 * PAGE_SIZE);
	buf = kept_buf(try_wrap(&iter, SIZE_MAX));
	CHECK_EQ(fragbuf_nr_frags(buf), DIV_ROUND_UP(4 * PAGE_SIZE, ib_dma_max_seg_size(env.dev)));
	CHECK_SENDS(buf, addr, 4 * PAGE_SIZE);

	region_iter(region, &iter, KIND_IOVEC, READ, 0, 4 * PAGE_SIZE);
	CHECK_EQ(fragbuf_drain(buf, 0, &iter), 4 * PAGE_SIZE);
	region_get(region, KIND_IOVEC, 0, got, 4 * PAGE_SIZE);
	CHECK_BYTES(got, addr, 4 * PAGE_SIZE);
	region_punch(region, PAGE_SIZE);
	region_iter(region, &iter, KIND_IOVEC, READ, 0, 4 * PAGE_SIZE);
	CHECK_EQ(fragbuf_drain(buf, 0, &iter), -EFAULT);

	swap(bvec[1], bvec[3]);
	iov_iter_bvec(&iter, WRITE, bvec, 4, 4 * PAGE_SIZE);
	CHECK_EQ(fragbuf_nr_frags(kept_buf(try_wrap(&iter, SIZE_MAX))), 4);
}

static void long_runs_split(void)
{
	u8 *data = random_data(SZ_512K);
	struct kvec kvec = { data + 10, SZ_512K - 10 };
	struct iov_iter iter;
	struct fragbuf *buf;

	iov_iter_kvec(&iter, WRITE, &kvec, 1, kvec.iov_len);
	buf = kept_buf(try_wrap(&iter, SIZE_MAX));
	CHECK(fragbuf_contig_len(buf, 0) <= SZ_64K - 10 && fragbuf_nr_frags(buf) >= 8);
	CHECK_MESSAGE(buf, data + 10, kvec.iov_len);
}

static void check_refused(const struct kvec *kvec, int count, size_t len, int err)
{
	struct iov_iter iter, before;

	iov_iter_kvec(&iter, WRITE, kvec, count, len);
	memcpy(&before, &iter, sizeof(iter));
	CHECK_ERR(try_wrap(&iter, SIZE_MAX), err);
	CHECK(!memcmp(&before, &iter, sizeof(iter)));
}

static void cannot_be_wrapped(void)
{
	static u8 in_module[64];
	u8 on_stack[64] = {};
	struct kvec kvec[] = { { scratch(64), 64 }, { on_stack, 64 } };
	struct region *region = new_region(40 * PAGE_SIZE);
	struct iov_iter iter;

	check_refused(kvec, 2, 128, -EINVAL);
	kvec[1] = (struct kvec){ (void *)&init_task, 64 };
	check_refused(kvec, 2, 128, -EINVAL);
	kvec[1].iov_base = in_module;
	if (!is_vmalloc_addr(in_module))
		check_refused(kvec, 2, 128, -EINVAL);
	check_refused(kvec, 1, 0, -EINVAL);
	check_refused(kvec, 1, SZ_1G + 1, -E2BIG);
	iov_iter_discard(&iter, READ, 100);
	CHECK_ERR(try_wrap(&iter, 100), -EINVAL);

	region_iter(region, &iter, KIND_IOVEC, READ, 0, 40 * PAGE_SIZE);
	CHECK_ERR(fragbuf_wrap(env.pd, &iter, SIZE_MAX, GFP_ATOMIC), -EINVAL);
	region_punch(region, 37 * PAGE_SIZE);
	CHECK_ERR(try_wrap(&iter, SIZE_MAX), -EFAULT);
	CHECK_EQ(iov_iter_count(&iter), 40 * PAGE_SIZE);

	xa_erase(&region->xarray, 2);
	if (region_iter(region, &iter, KIND_XARRAY, READ, 0, 4 * PAGE_SIZE))
		CHECK_ERR(try_wrap(&iter, SIZE_MAX), -EFAULT);
}

static void source_is_read_only(void)
{
	struct kvec kvec = { random_data(100), 100 };
	struct fragbuf *bufs[2];
	struct ib_recv_wr wr;
	struct iov_iter iter;
	int i;

	iov_iter_kvec(&iter, WRITE, &kvec, 1, 100);
	bufs[0] = kept_buf(try_wrap(&iter, 100));
	CHECK_EQ(fragbuf_resize(bufs[0], 10, GFP_KERNEL), -EOPNOTSUPP);
	bufs[1] = new_slice(bufs[0], 10, 50);
	for (i = 0; i < 2; i++) {
		CHECK_EQ(fill_from(bufs[i], "x", 1), -EPERM);
		CHECK_EQ(fragbuf_write(bufs[i], 0, "x", 1), -EPERM);
		CHECK_ERR(fragbuf_poke(bufs[i], 0, 1), -EPERM);
		CHECK_ERR(fragbuf_push(bufs[i], 1), -EPERM);
		CHECK_EQ(fragbuf_prep_recv(bufs[i], &wr), -EINVAL);
		CHECK_ERR(fragbuf_register(bufs[i], 0, 1, ANY_ACCESS, GFP_KERNEL), -EINVAL);
	}
	drop(bufs[0]);
	CHECK_SENDS(bufs[1], kvec.iov_base + 10, 50);
}

static void put_one_page(void *page)
{
	put_page(page);
}

static void pages_are_dirtied_and_released(void)
{
	struct region *region = new_region(PAGE_SIZE);
	struct iov_iter iter;
	struct fragbuf *buf;
	struct page *page;

	CHECK_EQ(get_user_pages_fast((unsigned long)region->user, 1, FOLL_WRITE, &page), 1);
	keep(page, put_one_page);

	region_iter(region, &iter, KIND_IOVEC, READ, 0, PAGE_SIZE);
	buf = kept_buf(try_wrap(&iter, SIZE_MAX));
	CHECK(page_ref_count(page) > GUP_PIN_COUNTING_BIAS);
	deliver(buf, 100);
	ClearPageDirty(page);
	forget(buf);
	fragbuf_free_sync(buf);
	CHECK(page_ref_count(page) < GUP_PIN_COUNTING_BIAS);
	CHECK(PageDirty(page));
}

static struct fragbuf *choose(struct fragbuf_pool *pool, struct kvec *kvec, int count, size_t max)
{
	size_t total = 0;
	struct iov_iter iter;
	struct fragbuf *buf;
	int i;

	for (i = 0; i < count; i++)
		total += kvec[i].iov_len;
	iov_iter_kvec(&iter, WRITE, kvec, count, total);
	buf = kept_buf(fragbuf_copy_or_wrap(pool, env.pd, &iter, max, GFP_KERNEL));
	CHECK_EQ(iov_iter_count(&iter), total - fragbuf_len(buf));
	return buf;
}

static bool is_wrap(struct fragbuf *buf)
{
	return fragbuf_write(buf, 0, "", 0) == -EPERM;
}

static void copy_or_wrap(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 256, .max_sge = 1 }, .wrap_threshold = 100);
	struct region *region = new_region(PAGE_SIZE);
	u8 on_stack[300] = { 1, 2, 3 }, *data = random_data(1000);
	struct kvec kvec[] = {
		{ data, 1000 }, { data, 60 }, { data + 500, 60 }, { on_stack, 300 },
	};
	struct iov_iter iter;
	struct fragbuf *buf;

	buf = choose(pool, kvec, 1, 99);
	CHECK(!is_wrap(buf));
	CHECK_SENDS(buf, data, 99);
	CHECK(is_wrap(choose(pool, kvec, 1, 100)));
	buf = choose(pool, kvec, 1, SIZE_MAX);
	CHECK(is_wrap(buf));
	CHECK_SENDS(buf, data, 1000);

	CHECK(!is_wrap(choose(pool, kvec + 1, 2, SIZE_MAX)));
	CHECK_SENDS(choose(pool, kvec + 3, 1, SIZE_MAX), on_stack, 256);

	region_punch(region, 0);
	region_iter(region, &iter, KIND_IOVEC, WRITE, 0, 500);
	CHECK_ERR(fragbuf_copy_or_wrap(pool, env.pd, &iter, 400, GFP_KERNEL), -EFAULT);
	CHECK_ERR(fragbuf_copy_or_wrap(pool, NULL, &iter, 400, GFP_KERNEL), -EINVAL);
	CHECK_EQ(iov_iter_count(&iter), 500);
	iov_iter_kvec(&iter, READ, kvec, 1, 10);
	CHECK_ERR(fragbuf_copy_or_wrap(pool, env.pd, &iter, 10, GFP_KERNEL), -EINVAL);
}

static bool wraps_all(struct fragbuf_pool *pool, struct iov_iter *iter)
{
	return is_wrap(kept_buf(fragbuf_copy_or_wrap(pool, env.pd, iter, SIZE_MAX, GFP_KERNEL)));
}

/* The first @len bytes of @set, which has a run for each folio. */
static bool wraps_pages(struct fragbuf_pool *pool, struct page_set *set, size_t len)
{
	struct kvec kvec = { set->addr, len };
	struct iov_iter iter;

	iov_iter_kvec(&iter, WRITE, &kvec, 1, len);
	return wraps_all(pool, &iter);
}

/* @len bytes from the start of one user mapping. */
static bool wraps_user(struct fragbuf_pool *pool, size_t len)
{
	struct iovec iovec = { new_user_mapping(NULL, SZ_64K, MAP_PRIVATE | MAP_ANONYMOUS), len };
	struct iov_iter iter;

	iov_iter_init(&iter, WRITE, &iovec, 1, len);
	return wraps_all(pool, &iter);
}

static void default_thresholds(void)
{
	bool direct = dma_setup() == DMA_DIRECT;
	size_t kernel = direct ? FRAGBUF_WRAP_THRESHOLD : SZ_32K;
	struct page_set *whole = new_page_set(SZ_64K, get_order(SZ_64K));
	struct page_set *apart = new_page_set(SZ_32K, 0);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { SZ_64K });
	struct fragbuf_pool *own = NEW_POOL(.buf = { SZ_64K }, .wrap_threshold = SZ_8K);

	CHECK(!wraps_pages(pool, whole, kernel - 1));
	CHECK(wraps_pages(pool, whole, kernel));
	CHECK_EQ(wraps_pages(pool, apart, SZ_32K), direct || PAGE_SIZE >= SZ_16K);
	CHECK(!wraps_user(pool, (direct ? FRAGBUF_WRAP_THRESHOLD_USER : SZ_64K) - 1));
	CHECK(!direct || wraps_user(pool, FRAGBUF_WRAP_THRESHOLD_USER));

	CHECK(!wraps_pages(own, apart, SZ_8K - 1));
	CHECK(wraps_pages(own, apart, SZ_8K));
	CHECK(wraps_user(own, SZ_8K));
}

static void slice_rules(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 3000, .frag_size = 1024), *a, *b, *c;
	u8 *data = fill_random(buf, 1500);
	struct ib_send_wr wr;

	CHECK_ERR(fragbuf_slice(buf, 0, 0, GFP_KERNEL), -EINVAL);
	CHECK_ERR(fragbuf_slice(buf, 2999, 2, GFP_KERNEL), -EINVAL);
	CHECK_ERR(fragbuf_slice(buf, SIZE_MAX, 2, GFP_KERNEL), -EINVAL);
	CHECK_OK(fragbuf_prep_send(buf, &wr));
	CHECK_ERR(fragbuf_slice(buf, 0, 1, GFP_KERNEL), -EBUSY);
	fragbuf_sent(buf);

	a = new_slice(buf, 1000, 1500);
	b = new_slice(a, 20, 100);
	c = new_slice(buf, 2500, 500);
	CHECK(fragbuf_size(a) == 1500 && fragbuf_nr_frags(a) == 3 && !fragbuf_len(c));
	CHECK_MESSAGE(a, data + 1000, 500);
	CHECK_MESSAGE(buf, data, 1500);
	CHECK_EQ(fill_from(buf, data, 1), -EBUSY);
	CHECK_EQ(fragbuf_prep_send(buf, &wr), -EBUSY);
	CHECK_EQ(fragbuf_prep_remote(a), -EBUSY);
	CHECK_EQ(fragbuf_resize(buf, 1, GFP_KERNEL), -EBUSY);
	CHECK_ERR(fragbuf_push(c, 1), -ENOSPC);

	drop(a);
	drop(c);
	CHECK_SENDS(b, data + 1020, 100);
	CHECK_EQ(fragbuf_reset(buf), -EBUSY);
	drop(b);
	CHECK_SENDS(buf, data, 1500);
}

static void neighbours_are_undisturbed(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 3000, .frag_size = 2048,
				      .backing = &new_backing(NULL)->backing);
	struct fragbuf *left = new_slice(buf, 0, 1001), *middle = new_slice(buf, 1001, 1100);
	struct fragbuf *right = new_slice(buf, 2101, 800);
	u8 *want = scratch(3000);
	struct ib_recv_wr wr = {};
	struct ib_wc wc;

	/* The device writes the middle while the CPU writes and sends on both sides. */
	randomize(want, 2901);
	CHECK_OK(fragbuf_prep_recv(middle, &wr));
	CHECK_OK(peer()->ops->give(peer(), &wr, want + 1001, 1100, 0, &wc));
	CHECK_EQ(fill_from(left, want, 1001), 1001);
	CHECK_SENDS(left, want, 1001);
	CHECK_EQ(fill_from(right, want + 2101, 800), 800);
	live_mr(buf, 2048, 952, IB_ACCESS_REMOTE_READ);
	CHECK_OK(fragbuf_received(middle, 1100));
	CHECK_MESSAGE(right, want + 2101, 800);

	drop(left);
	drop(middle);
	drop(right);
	CHECK_OK(fragbuf_set_len(buf, 3000));
	CHECK_MESSAGE(buf, want, 3000);
	CHECK_SENDS(buf, want, 3000);
}

static void slices_nest_deeply(void)
{
	struct fragbuf *buf = MUST(TRY_ALLOC(.size = 3000));
	u8 *data = fill_random(buf, 3000);
	int depth;

	for (depth = 0; depth < 2999; depth++) {
		struct fragbuf *slice = fragbuf_slice(buf, 1, 2999 - depth, GFP_KERNEL);

		fragbuf_free(buf);
		buf = MUST(slice);
	}
	CHECK_SENDS(kept_buf(buf), data + 2999, 1);
}

const struct test_case view_cases[] = {
	CASE(wrap_every_iterator, ON_ANY, "x722"),
	CASE(adjacent_pages_merge, ON_ANY),
	CASE(long_runs_split, 0, "generic"),
	CASE(cannot_be_wrapped, ON_ANY),
	CASE(source_is_read_only, ON_ANY),
	CASE(pages_are_dirtied_and_released, ON_ANY),
	CASE(copy_or_wrap, ON_ANY),
	CASE(default_thresholds, ON_ADAPTER),
	CASE(slice_rules, ON_ANY),
	CASE(neighbours_are_undisturbed, ON_ANY),
	CASE(slices_nest_deeply, ON_ADAPTER),
	{}
};
