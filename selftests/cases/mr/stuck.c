// SPDX-License-Identifier: GPL-2.0
/* MRs that a driver will not destroy, as irdma during a reset: what they reach, and cost. */
#include <linux/delay.h>

#include "request.h"

#define LEN	(2 * PAGE_SIZE)

enum holder { AN_IO, AN_IO_ABORTED_FIRST, A_REGION, A_WRAP, A_SLICE };

static void destination(struct iov_iter *iter, struct area *area, bool user)
{
	struct iovec *iov = area->segments;
	struct kvec *kvec = area->segments;

	if (user) {
		*iov = (struct iovec){ .iov_base = area->user, .iov_len = LEN };
		iov_iter_init(iter, READ, iov, 1, LEN);
	} else {
		*kvec = (struct kvec){ .iov_base = area->kernel, .iov_len = LEN };
		iov_iter_kvec(iter, READ, kvec, 1, LEN);
	}
}

/* These let the peer write @data, and give the memory up while the driver refuses. */
static struct fragbuf_seg give_up_io(struct iov_iter *iter, u8 *data, bool abort)
{
	struct test_io *req = NEW_REQUEST(NULL, .max_len = LEN);

	CHECK_EQ(fragbuf_io_add_iter(req->io, iter, LEN), LEN);
	start_request(req, DMA_FROM_DEVICE, LEN);
	remote_move(req, 0, data, LEN, true);
	env.adapter->dereg_error = -EBUSY;
	if (abort) {
		CHECK_EQ(fragbuf_io_abort(req->io), -EBUSY);
	} else {
		forget(req->io);
		CHECK_EQ(fragbuf_io_free(req->io), -EBUSY);
	}
	return req->segs[0];
}

static struct fragbuf_seg give_up_region(struct iov_iter *iter, u8 *data)
{
	struct fragbuf_region *region;
	struct test_io *req;

	region = kept_region(fragbuf_region_pin(env.dev, iter, LEN, DMA_FROM_DEVICE, GFP_KERNEL));
	req = NEW_REQUEST(NULL, .max_len = LEN);
	start_on_region(req, region, 0, LEN, DMA_FROM_DEVICE);
	remote_move(req, 0, data, LEN, true);
	env.adapter->dereg_error = -EBUSY;
	CHECK_EQ(fragbuf_io_abort(req->io), -EBUSY);
	CHECK_EQ(fragbuf_region_free(region), -EBUSY);
	drop(req->io);
	CHECK_OK(fragbuf_region_free(region));
	forget(region);
	return req->segs[0];
}

static struct fragbuf_seg give_up_wrap(struct iov_iter *iter, u8 *data, bool slice)
{
	struct fragbuf *wrap = new_wrap(env.pd, iter);
	struct fragbuf *buf = slice ? new_slice(wrap, 0, LEN) : wrap;
	struct fragbuf_mr *mr = live_mr(buf, 0, LEN, IB_ACCESS_REMOTE_WRITE);
	struct fragbuf_seg seg = { .addr = fragbuf_mr_iova(mr), .rkey = fragbuf_mr_rkey(mr) };

	CHECK_OK(fragbuf_mr_prep_remote(mr));
	CHECK_OK(peer_write(mr, 0, data, LEN));
	env.adapter->dereg_error = -EBUSY;
	forget(mr);
	CHECK_EQ(fragbuf_deregister(mr), -EBUSY);
	if (slice)
		drop(buf);
	drop(wrap);
	return seg;
}

static void check_area(struct area *area, bool user, const u8 *want)
{
	u8 *got = scratch(LEN);

	area_get(area, user ? KIND_IOVEC : KIND_KVEC, 0, got, LEN);
	CHECK_BYTES(got, want, LEN);
}

/* An IOMMU hands out the addresses that were freed last. */
static void check_next_mappings_are_safe(const struct fragbuf_seg *seg)
{
	struct page_set *set = new_page_set(4 * LEN, 0);
	int i;

	for (i = 0; i < 4; i++) {
		struct fragbuf_io *io = NEW_IO(.max_len = LEN);

		CHECK_EQ(fragbuf_io_add_pages(io, set->pages, i * LEN, LEN), LEN);
		CHECK_OK(fragbuf_io_map(io, DMA_FROM_DEVICE));
	}
	CHECK_EQ(remote_touch(seg, 0, true), -EIO);
	CHECK_EQ(remote_touch(seg, LEN - 1, true), -EIO);
	CHECK_PAGES(set);
}

static void check_stuck_key(enum holder holder, bool user)
{
	struct area *area = new_area(LEN);
	struct page *page = user ? user_page(area->user) : area->pages[0];
	u8 *data = random_data(LEN), *next = random_data(LEN);
	int refs = page_ref_count(page);
	struct removable *second;
	struct fragbuf_seg seg;
	struct iov_iter iter;

	/* Keep the addresses that a CPU frees within its reach. */
	stay_on_one_cpu();
	second = move_to_removable(env.adapter->profile);
	destination(&iter, area, user);
	if (holder == A_REGION)
		seg = give_up_region(&iter, data);
	else if (holder < A_WRAP)
		seg = give_up_io(&iter, data, holder == AN_IO_ABORTED_FIRST);
	else
		seg = give_up_wrap(&iter, data, holder == A_SLICE);
	check_area(area, user, data);

	/* The caller may free the pages, and the allocator must not get them. */
	CHECK(page_ref_count(page) > refs);
	area_put(area, user ? KIND_IOVEC : KIND_KVEC, 0, next, LEN);
	if (dma_setup() == DMA_IOMMU)
		check_next_mappings_are_safe(&seg);
	if (dma_setup() == DMA_BOUNCE)
		CHECK_OK(remote_touch(&seg, 0, true));

	drop_after(second);
	start_removal(second);
	finish_removal(second);
	EVENTUALLY(!usage().stuck_mrs);
	/* A user page that was new may have left its CPU's batch for the LRU, which held it too. */
	EVENTUALLY(page_ref_count(page) == refs || page_ref_count(page) == refs - user);
	drop(second);
	check_area(area, user, next);
}

static void under_an_io(void)
{
	check_stuck_key(AN_IO, false);
	check_stuck_key(AN_IO, true);
	check_stuck_key(AN_IO_ABORTED_FIRST, false);
}

static void under_a_region(void)
{
	check_stuck_key(A_REGION, false);
	check_stuck_key(A_REGION, true);
}

static void under_a_wrap(void)
{
	check_stuck_key(A_WRAP, false);
	check_stuck_key(A_WRAP, true);
	check_stuck_key(A_SLICE, false);
}

/* Returns the error of the get, if there is one. */
static int discard_one(struct fragbuf_mr_pool *pool, struct fragbuf *buf)
{
	struct fragbuf_mr *mr = try_pool_mr(pool, buf, 0, GFP_KERNEL);

	fragbuf_mr_discard(mr);
	return PTR_ERR_OR_ZERO(mr);
}

static void a_pool_has_a_bound(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 2, 64, 0);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	void *refusal = refuse_deregs(env.adapter);
	int i;

	for (i = 0; i < 2 + FRAGBUF_MAX_STUCK_MRS; i++)
		CHECK_OK(discard_one(pool, buf));
	CHECK_EQ(discard_one(pool, buf), -EIO);
	CHECK_EQ(fragbuf_mr_pool_flush(pool), -EBUSY);
	CHECK_EQ(usage().stuck_mrs, 2 + FRAGBUF_MAX_STUCK_MRS);
	CHECK_EQ(atomic_read(&env.adapter->nr_mrs), 2 + FRAGBUF_MAX_STUCK_MRS);

	drop(refusal);
	EVENTUALLY(!fragbuf_mr_pool_flush(pool));
	CHECK_OK(discard_one(pool, buf));
}

#define MANY	16

/* From then on each refusal is slow. */
static struct fragbuf_mr_pool *pool_with_many_stuck(struct fragbuf *buf)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	int i;

	env.adapter->dereg_error = -EBUSY;
	for (i = 0; i < MANY; i++)
		CHECK_OK(discard_one(pool, buf));
	EVENTUALLY(usage().stuck_mrs == MANY);
	env.adapter->dereg_ms = 120;
	return pool;
}

static int deregs(void)
{
	return atomic_read(&env.adapter->deregs_begun);
}

static void they_delay_no_get_and_no_removal(void)
{
	struct removable *second = move_to_removable(env.adapter->profile);
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr_pool *pool = pool_with_many_stuck(buf);
	int before = deregs();

	/* The pool has to grow while it tries them again. */
	pool_mr(pool, buf, 0);
	CHECK_OK(fragbuf_mr_pool_set_max(pool, 2));
	EVENTUALLY(deregs() > before);
	pool_mr(pool, buf, 0);
	CHECK(deregs() - before < MANY / 2);

	env.adapter->dereg_ms = 0;
	drop_after(pool);
	env.adapter->dereg_ms = 120;
	before = deregs();
	start_removal(second);
	check_job_waits(second->removal);
	drop_after(second);
	CHECK(deregs() - before < MANY / 2);
	finish_removal(second);
	EVENTUALLY(!usage().stuck_mrs);
}

const struct test_case mr_stuck_cases[] = {
	CASE(under_an_io, 0, "e810"),
	CASE(under_a_region, 0, "e810"),
	CASE(under_a_wrap, 0, "e810"),
	CASE(a_pool_has_a_bound, 0, "e810"),
	CASE(they_delay_no_get_and_no_removal, 0, "e810"),
	{}
};
