// SPDX-License-Identifier: GPL-2.0
/* Wraps. */
#include <linux/mman.h>

#include "request.h"

static struct fragbuf *try_wrap(struct iov_iter *iter, size_t max_len)
{
	return fragbuf_wrap(env.pd, iter, max_len, GFP_KERNEL);
}

static void wrap_every_iterator(void)
{
	size_t len = 2 * PAGE_SIZE + 77;
	struct area *area = new_area(4 * PAGE_SIZE);
	u8 *data = scratch(len), *got = scratch(len);
	struct iov_iter iter;
	enum iter_kind kind;
	struct fragbuf *buf;

	for (kind = 0; kind < NR_KINDS; kind++) {
		if (!area_iter(area, &iter, kind, WRITE, 300, len + 50))
			continue;
		randomize(data, len);
		area_put(area, kind, 300, data, len);
		buf = kept_buf(try_wrap(&iter, len));
		CHECK_EQ(iov_iter_count(&iter), 50);
		CHECK(fragbuf_size(buf) == len && fragbuf_nr_frags(buf) <= 3);
		CHECK_EQ(!!usage().pinned_pages, kind >= KIND_IOVEC);
		CHECK_MESSAGE(buf, data, len);
		CHECK_SENDS(buf, data, len);
		drop(buf);

		area_iter(area, &iter, kind, READ, 300, len);
		buf = kept_buf(try_wrap(&iter, SIZE_MAX));
		CHECK(!iov_iter_count(&iter) && !fragbuf_len(buf));
		memcpy(data, deliver(buf, len - 500), len - 500);
		area_get(area, kind, 300, got, len);
		CHECK_BYTES(got, data, len);

		/* Neither an MR nor the unmapping touches what the device left alone. */
		drop(live_mr(buf, 0, fragbuf_reg_max_len(buf, 0), IB_ACCESS_REMOTE_WRITE));
		drop(buf);
		area_get(area, kind, 300, got, len);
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
	struct area *area = new_area(4 * PAGE_SIZE);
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

	area_iter(area, &iter, KIND_IOVEC, READ, 0, 4 * PAGE_SIZE);
	CHECK_EQ(fragbuf_drain(buf, 0, &iter), 4 * PAGE_SIZE);
	area_get(area, KIND_IOVEC, 0, got, 4 * PAGE_SIZE);
	CHECK_BYTES(got, addr, 4 * PAGE_SIZE);
	area_punch(area, PAGE_SIZE);
	area_iter(area, &iter, KIND_IOVEC, READ, 0, 4 * PAGE_SIZE);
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
	struct area *area = new_area(40 * PAGE_SIZE);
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

	area_iter(area, &iter, KIND_IOVEC, READ, 0, 40 * PAGE_SIZE);
	CHECK_ERR(fragbuf_wrap(env.pd, &iter, SIZE_MAX, GFP_ATOMIC), -EINVAL);
	area_punch(area, 37 * PAGE_SIZE);
	CHECK_ERR(try_wrap(&iter, SIZE_MAX), -EFAULT);
	CHECK_EQ(iov_iter_count(&iter), 40 * PAGE_SIZE);

	xa_erase(&area->xarray, 2);
	if (area_iter(area, &iter, KIND_XARRAY, READ, 0, 4 * PAGE_SIZE))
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
	struct area *area = new_area(PAGE_SIZE);
	struct iov_iter iter;
	struct fragbuf *buf;
	struct page *page;

	CHECK_EQ(get_user_pages_fast((unsigned long)area->user, 1, FOLL_WRITE, &page), 1);
	keep(page, put_one_page);

	area_iter(area, &iter, KIND_IOVEC, READ, 0, PAGE_SIZE);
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
	struct area *area = new_area(PAGE_SIZE);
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

	area_punch(area, 0);
	area_iter(area, &iter, KIND_IOVEC, WRITE, 0, 500);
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

#define NR_SMALL	(16 * PAGE_SIZE / SZ_2K)

/* Fills swiotlb, leaving eight holes of one page, each followed by 2 KiB used and 2 KiB free. */
static void leave_odd_bounce_buffers(void)
{
	struct fragbuf **small = (struct fragbuf **)scratch(NR_SMALL * sizeof(*small));
	struct fragbuf *buf;
	size_t size;
	u64 dma;
	int i;

	for (i = 0; i < NR_SMALL; i++)
		small[i] = NEW_BUF(.size = 64);
	for (size = SZ_256K; size >= SZ_2K; size /= 2)
		while (!IS_ERR(buf = TRY_ALLOC(.size = size, .frag_size = size,
					       .dir = DMA_TO_DEVICE)))
			kept_buf(buf);
	for (i = 0; i < NR_SMALL; i++) {
		CHECK_OK(fragbuf_dma_addr(small[i], 0, &dma));
		if ((dma & (2 * PAGE_SIZE - SZ_2K)) != PAGE_SIZE)
			drop(small[i]);
	}
}

static void free_block(void *block)
{
	kfree(block);
}

/* swiotlb puts a mapping that is shorter than a page at any multiple of 2 KiB. */
static void short_tail_registers(void)
{
	u8 *head = keep(MUST(kmalloc(4 * PAGE_SIZE, GFP_KERNEL)), free_block);
	u8 *tail = head + 2 * PAGE_SIZE, *want = random_data(2 * PAGE_SIZE), byte;
	struct kvec kvec[] = {
		{ .iov_base = memcpy(head, want, PAGE_SIZE), .iov_len = PAGE_SIZE },
		{ .iov_base = memcpy(tail, want + PAGE_SIZE, PAGE_SIZE), .iov_len = 1 },
	};
	size_t len = PAGE_SIZE + 1;
	struct fragbuf_mr *mr;
	struct iov_iter iter;
	struct fragbuf *buf;

	leave_odd_bounce_buffers();
	iov_iter_kvec(&iter, WRITE, kvec, 2, len);
	buf = new_wrap(env.pd, &iter);
	mr = live_mr(buf, 0, len, IB_ACCESS_REMOTE_READ);
	CHECK_READS(mr, want, len);
	CHECK_EQ(peer_read(mr, len, &byte, 1), -EIO);
	drop(mr);
	drop(buf);

	iov_iter_kvec(&iter, READ, kvec, 2, len);
	buf = new_wrap(env.pd, &iter);
	mr = live_mr(buf, 0, len, IB_ACCESS_REMOTE_WRITE);
	CHECK_OK(fragbuf_mr_prep_remote(mr));
	/* The tail's neighbours are someone else's, who writes them meanwhile. */
	randomize(want, 2 * PAGE_SIZE);
	memcpy(tail + 1, want + len, PAGE_SIZE - 1);
	CHECK_OK(peer_write(mr, 0, want, len));
	CHECK_EQ(peer_write(mr, len, &byte, 1), -EIO);
	CHECK_OK(fragbuf_received(buf, len));
	drop(mr);
	drop(buf);
	CHECK_BYTES(head, want, PAGE_SIZE);
	CHECK_BYTES(tail, want + PAGE_SIZE, PAGE_SIZE);
}

/* Behind a bounce buffer a page stands in for the short tail, but only towards the device. */
static void tail_is_read_from_the_callers_memory(void)
{
	size_t len = 2 * PAGE_SIZE + 100;
	struct page_set *set = new_page_set(3 * PAGE_SIZE, 0);
	struct kvec kvec = { .iov_base = set->addr, .iov_len = len };
	struct iov_iter iter;
	struct fragbuf *buf;

	iov_iter_kvec(&iter, WRITE, &kvec, 1, len);
	buf = new_wrap(env.pd, &iter);
	CHECK_SENDS(buf, set->addr, len);

	randomize(set->addr, len);
	CHECK_MESSAGE(buf, set->addr, len);
	CHECK_MESSAGE(new_slice(buf, len - 100, 100), set->addr + len - 100, 100);
	CHECK(fragbuf_peek(buf, len - 100, 100) == page_address(set->pages[2]));
	drop_after(buf);
	CHECK_SENDS(buf, set->addr, len);
}

const struct test_case buffer_wrap_cases[] = {
	CASE(wrap_every_iterator, ON_ANY, "x722"),
	CASE(adjacent_pages_merge, ON_ANY),
	CASE(long_runs_split, 0, "generic"),
	CASE(cannot_be_wrapped, ON_ANY),
	CASE(source_is_read_only, ON_ANY),
	CASE(pages_are_dirtied_and_released, ON_ANY),
	CASE(copy_or_wrap, ON_ANY),
	CASE(default_thresholds, ON_ADAPTER),
	CASE(short_tail_registers, IF_BOUNCE, "mlx5-nogaps"),
	CASE(tail_is_read_from_the_callers_memory, ON_ADAPTER),
	{}
};
