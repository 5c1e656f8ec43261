// SPDX-License-Identifier: GPL-2.0
/* The calls that take a whole request's memory at once: an iterator, bvecs, or a bio. */
#include <linux/blk_types.h>

#include "request.h"

static ssize_t register_iter(struct test_io *req, struct iov_iter *iter, size_t max_len, u32 room,
			     gfp_t gfp)
{
	req->nr = room;
	return fragbuf_io_register_iter(req->io, req->mrs, iter, max_len, req->segs, &req->nr, gfp);
}

static void post_keys(struct test_io *req, size_t len)
{
	u32 i;

	for (i = 0; i < req->nr; i++)
		len -= req->segs[i].len;
	CHECK_EQ(len, 0);
	CHECK_EQ(run_chain(fragbuf_io_prep_reg(req->io, NULL), NULL, IB_WR_REG_MR), req->nr);
}

/* A filesystem's loop: one request for what each call takes, until nothing is left. */
static void move_all(struct test_io *req, struct iov_iter *iter, u8 *file, u32 room)
{
	while (iov_iter_count(iter)) {
		size_t left = iov_iter_count(iter), max_len = random_below(4) ? SIZE_MAX : 1000;
		ssize_t len = register_iter(req, iter, max_len, room, GFP_KERNEL);

		CHECK(len > 0 && len <= max_len);
		CHECK_EQ(left - iov_iter_count(iter), len);
		CHECK(usage().pinned_pages <= PFN_UP(len) + 2 * room);
		post_keys(req, len);
		if (iov_iter_rw(iter) == READ)
			remote_move(req, 0, file, len, true);
		else
			CHECK_REMOTE(req, 0, file, len);
		if (env.adapter)
			CHECK_EQ(remote_touch(req->segs, 0, iov_iter_rw(iter) == WRITE), -EIO);
		end_request(req);
		file += len;
	}
	CHECK_EQ(register_iter(req, iter, SIZE_MAX, room, GFP_KERNEL), 0);
}

static void short_range_then_a_long_one(void)
{
	const size_t len = 512 + SZ_256K;
	struct area *area = new_area(PAGE_SIZE + len);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = SZ_128K, .max_parts = 2, .max_segs = 1);
	struct iovec iov[] = {
		{ .iov_base = area->user, .iov_len = 512 },
		{ .iov_base = area->user + PAGE_SIZE, .iov_len = SZ_256K },
	};
	u8 *file = random_data(len), *got = scratch(len);
	struct iov_iter iter;

	iov_iter_init(&iter, READ, iov, 2, len);
	move_all(req, &iter, file, 1);
	area_get(area, KIND_IOVEC, 0, got, 512);
	area_get(area, KIND_IOVEC, PAGE_SIZE, got + 512, SZ_256K);
	CHECK_BYTES(got, file, len);
}

static void every_iterator_in_few_segments(void)
{
	const size_t start = 300, len = 5 * PAGE_SIZE;
	struct area *area = new_area(start + len);
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 2, 2 * PAGE_SIZE, 0),
					  .max_len = 4 * PAGE_SIZE, .max_parts = 3,
					  .flags = FRAGBUF_IO_OWNS_EDGES);
	u8 *file = scratch(len), *got = scratch(len);
	struct iov_iter iter;
	enum iter_kind kind;

	for (kind = 0; kind < NR_KINDS; kind++) {
		if (!area_iter(area, &iter, kind, READ, start, len))
			continue;
		randomize(file, len);
		move_all(req, &iter, file, 1 + kind % 2);
		area_get(area, kind, start, got, len);
		CHECK_BYTES(got, file, len);
		area_iter(area, &iter, kind, WRITE, start, len);
		move_all(req, &iter, file, 2 - kind % 2);
	}
}

static void check_untaken(struct test_io *req, struct iov_iter *iter, u32 room, gfp_t gfp, int err)
{
	size_t count = iov_iter_count(iter);

	CHECK_EQ(register_iter(req, iter, SIZE_MAX, room, gfp), err);
	CHECK_EQ(iov_iter_count(iter), count);
	CHECK_EQ(fragbuf_io_map(req->io, DMA_BIDIRECTIONAL), -EINVAL);
	CHECK(!usage().pinned_pages && !usage().mappings);
}

static void failure_takes_nothing(void)
{
	struct area *area = new_area(3 * PAGE_SIZE);
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 1, 4 * PAGE_SIZE, 0),
					  .max_len = area->size);
	struct iovec iov = { .iov_base = area->user, .iov_len = area->size };
	struct fragbuf_mr_pool *mrs = req->mrs;
	struct iov_iter iter;

	iov_iter_init(&iter, READ, &iov, 1, area->size);
	check_untaken(req, &iter, 0, GFP_KERNEL, -EINVAL);
	check_untaken(req, &iter, 1, GFP_NOWAIT, -EINVAL);
	atomic_set(&env.adapter->fail_mr_call, 1);
	check_untaken(req, &iter, 1, GFP_KERNEL, -ENOSPC);
	req->mrs = new_mr_pool(new_pd(env.dev), 1, PAGE_SIZE, 0);
	check_untaken(req, &iter, 1, GFP_KERNEL, -EINVAL);
	req->mrs = mrs;

	CHECK_EQ(register_iter(req, &iter, 0, 1, GFP_KERNEL), 0);
	CHECK_EQ(register_iter(req, &iter, PAGE_SIZE, 1, GFP_KERNEL), PAGE_SIZE);
	CHECK_EQ(register_iter(req, &iter, PAGE_SIZE, 1, GFP_KERNEL), -EBUSY);
	CHECK_OK(fragbuf_io_finish(req->io, NULL));
	area_punch(area, PAGE_SIZE);
	check_untaken(req, &iter, 1, GFP_KERNEL, -EFAULT);
}

#define NR_BVECS	3

/* The set's three folios of two pages, but for the ends of the first and the last. */
#define FIRST_AT	512
#define BVECS_LEN	(6 * PAGE_SIZE - 2 * FIRST_AT)

static struct bio_vec *new_bvecs(struct page_set *set)
{
	struct bio_vec *bvecs = (struct bio_vec *)scratch(NR_BVECS * sizeof(*bvecs));
	int i;

	for (i = 0; i < NR_BVECS; i++) {
		bvecs[i].bv_page = set->pages[2 * i];
		bvecs[i].bv_offset = i ? 0 : FIRST_AT;
		bvecs[i].bv_len = 2 * PAGE_SIZE - (i == 1 ? 0 : FIRST_AT);
	}
	return bvecs;
}

static void check_moves(struct test_io *req, struct page_set *set, size_t skip, size_t len,
			enum dma_data_direction dir)
{
	start_request(req, dir, len);
	if (dir == DMA_TO_DEVICE)
		CHECK_REMOTE(req, 0, set->want + FIRST_AT + skip, len);
	else
		remote_scribble(req, 0, set->want + FIRST_AT + skip, len);
	end_request(req);
	CHECK_PAGES(set);
}

static void bvecs_from_any_offset(void)
{
	static const size_t skips[] = { 0, 1, PAGE_SIZE, 2 * PAGE_SIZE - FIRST_AT, BVECS_LEN - 3 };
	struct page_set *set = new_page_set(6 * PAGE_SIZE, 1);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = BVECS_LEN);
	struct bio_vec *bvecs = new_bvecs(set);
	int i;

	for (i = 0; i < ARRAY_SIZE(skips); i++) {
		size_t len = BVECS_LEN - skips[i] - i % 2;

		CHECK_OK(fragbuf_io_add_bvecs(req->io, bvecs, NR_BVECS, skips[i], len));
		check_moves(req, set, skips[i], len, i % 2 ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
	}
}

static void bvecs_are_taken_whole_or_not_at_all(void)
{
	struct page_set *set = new_page_set(6 * PAGE_SIZE, 1);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = 4 * PAGE_SIZE);
	struct bio_vec *bvecs = new_bvecs(set);
	struct fragbuf_io *io = req->io;

	CHECK_OK(fragbuf_io_add_bvecs(io, bvecs, NR_BVECS, 0, 100));
	CHECK_OK(fragbuf_io_add_bvecs(io, bvecs, NR_BVECS, 100, 0));
	CHECK_EQ(fragbuf_io_add_bvecs(io, bvecs, NR_BVECS, 100, 4 * PAGE_SIZE), -EMSGSIZE);
	CHECK_EQ(fragbuf_io_add_bvecs(io, bvecs, 1, 100, 2 * PAGE_SIZE), -EINVAL);
	CHECK_EQ(fragbuf_io_add_bvecs(io, bvecs, NR_BVECS, BVECS_LEN, 1), -EINVAL);
	CHECK_EQ(fragbuf_io_add_bvecs(io, bvecs, NR_BVECS, SIZE_MAX, 2), -EINVAL);
	CHECK_EQ(fragbuf_io_add_bvecs(io, bvecs, 0, 0, 1), -EINVAL);
	CHECK_OK(fragbuf_io_add_bvecs(io, bvecs, NR_BVECS, 100, 3 * PAGE_SIZE));
	CHECK_OK(fragbuf_io_map(io, DMA_TO_DEVICE));
	CHECK_EQ(fragbuf_io_add_bvecs(io, bvecs, NR_BVECS, 0, 1), -EBUSY);
	open_keys(req, DMA_TO_DEVICE, 100 + 3 * PAGE_SIZE);
	CHECK_REMOTE(req, 0, set->want + FIRST_AT, 100 + 3 * PAGE_SIZE);
}

/* As after a split: it starts inside the bvecs, ends before them, and does not know their count. */
static void bio_that_was_split(void)
{
	const size_t skip = 2 * PAGE_SIZE + 1024, len = 3 * PAGE_SIZE;
	struct page_set *set = new_page_set(6 * PAGE_SIZE, 1);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = len);
	struct bio *bio = (struct bio *)scratch(sizeof(*bio));

	bio->bi_io_vec = new_bvecs(set);
	bio->bi_iter.bi_size = skip + len;
	bvec_iter_advance(bio->bi_io_vec, &bio->bi_iter, skip);

	bio->bi_opf = REQ_OP_READ;
	CHECK_OK(fragbuf_io_add_bio(req->io, bio));
	CHECK_EQ(fragbuf_io_map(req->io, DMA_TO_DEVICE), -EINVAL);
	check_moves(req, set, skip, len, DMA_FROM_DEVICE);

	bio->bi_opf = REQ_OP_WRITE;
	CHECK_OK(fragbuf_io_add_bio(req->io, bio));
	CHECK_EQ(fragbuf_io_add_bio(req->io, bio), -EMSGSIZE);
	CHECK_EQ(fragbuf_io_map(req->io, DMA_FROM_DEVICE), -EINVAL);
	check_moves(req, set, skip, len, DMA_TO_DEVICE);
	CHECK_EQ(bio->bi_iter.bi_size, len);

	*bio = (struct bio){ .bi_opf = REQ_OP_DISCARD, .bi_iter.bi_size = PAGE_SIZE };
	CHECK_EQ(fragbuf_io_add_bio(req->io, bio), -EINVAL);
	*bio = (struct bio){ .bi_opf = REQ_OP_FLUSH };
	CHECK_OK(fragbuf_io_add_bio(req->io, bio));
	CHECK_EQ(fragbuf_io_map(req->io, DMA_TO_DEVICE), -EINVAL);
}

const struct test_case io_adding_cases[] = {
	CASE(short_range_then_a_long_one, ON_ANY),
	CASE(every_iterator_in_few_segments, ON_ADAPTER),
	CASE(failure_takes_nothing, ON_ADAPTER),
	CASE(bvecs_from_any_offset, ON_ANY),
	CASE(bvecs_are_taken_whole_or_not_at_all, ON_ADAPTER),
	CASE(bio_that_was_split, ON_ANY),
	{}
};
