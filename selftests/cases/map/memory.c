// SPDX-License-Identifier: GPL-2.0
/* The memory that an I/O takes, refuses and gives back. */
#include <linux/mman.h>

#include "request.h"

/* area_iter() cuts a range into no more odd segments than this. */
#define ITER_PARTS	17

static void every_iterator(void)
{
	size_t size = 4 * PAGE_SIZE, start = 301, len = 2 * PAGE_SIZE + 77;
	struct area *area = new_area(size);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = size, .max_parts = ITER_PARTS,
					  .flags = FRAGBUF_IO_OWNS_EDGES);
	u8 *want = random_data(size), *got = scratch(size);
	struct iov_iter iter;
	enum iter_kind kind;

	for (kind = 0; kind < NR_KINDS; kind++) {
		if (!area_iter(area, &iter, kind, WRITE, start, len + 50))
			continue;
		area_put(area, kind, 0, want, size);
		CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, len), len);
		CHECK_EQ(iov_iter_count(&iter), 50);
		CHECK_EQ(!!usage().pinned_pages, kind >= KIND_IOVEC);
		start_request(req, DMA_TO_DEVICE, len);
		CHECK_REMOTE(req, 0, want + start, len);
		end_request(req);

		area_iter(area, &iter, kind, READ, start, len);
		CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), len);
		CHECK_EQ(iov_iter_count(&iter), 0);
		start_request(req, DMA_FROM_DEVICE, len);
		remote_scribble(req, 0, want + start, len);
		end_request(req);
		area_get(area, kind, 0, got, size);
		CHECK_BYTES(got, want, size);
		CHECK(!usage().pinned_pages && !usage().mappings);
	}
}

static void pages_at_any_offset(void)
{
	const size_t ranges[][2] = {
		{ 0, 1 }, { PAGE_SIZE - 1, 1 }, { PAGE_SIZE - 1, 2 }, { 0, PAGE_SIZE },
		{ 1, PAGE_SIZE }, { 2049, 3 * PAGE_SIZE }, { 2 * PAGE_SIZE + 7, 2 * PAGE_SIZE - 7 },
	};
	struct page_set *set = new_page_set(4 * PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = 3 * PAGE_SIZE,
					  .flags = FRAGBUF_IO_OWNS_EDGES);
	int i;

	for (i = 0; i < ARRAY_SIZE(ranges); i++) {
		size_t start = ranges[i][0], len = ranges[i][1];

		add_bytes(req, set, start, len);
		start_request(req, DMA_BIDIRECTIONAL, len);
		CHECK_REMOTE(req, 0, set->want + start, len);
		remote_scribble(req, 0, set->want + start, len);
		end_request(req);
		CHECK_PAGES(set);
	}
}

/* A head, pages and a tail, as in an xdr_buf, and then user memory. */
static void mixed_parts(void)
{
	size_t body = 2 * PAGE_SIZE + 11, len = 100 + body + 3 + PAGE_SIZE;
	struct page_set *set = new_page_set(4 * PAGE_SIZE, 0);
	struct area *area = new_area(2 * PAGE_SIZE);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = len, .max_parts = 3 + ITER_PARTS);
	struct kvec head = { random_data(100), 100 }, tail = { random_data(3), 3 };
	u8 *user = random_data(PAGE_SIZE);
	struct iov_iter iter;

	iov_iter_kvec(&iter, WRITE, &head, 1, 100);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), 100);
	add_bytes(req, set, 1000, body);
	iov_iter_kvec(&iter, WRITE, &tail, 1, 3);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), 3);
	area_put(area, KIND_IOVEC, 9, user, PAGE_SIZE);
	area_iter(area, &iter, KIND_IOVEC, WRITE, 9, PAGE_SIZE);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), PAGE_SIZE);

	start_request(req, DMA_TO_DEVICE, len);
	CHECK_REMOTE(req, 0, head.iov_base, 100);
	CHECK_REMOTE(req, 100, set->want + 1000, body);
	CHECK_REMOTE(req, 100 + body, tail.iov_base, 3);
	CHECK_REMOTE(req, 103 + body, user, PAGE_SIZE);
	end_request(req);
	CHECK_EQ(usage().pinned_pages, 0);
}

/* Kernel and user pages that are neighbours in the I/O: only the user's are unpinned. */
static void pinned_beside_unpinned(void)
{
	struct area *area = new_area(PAGE_SIZE);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = 2 * PAGE_SIZE, .max_parts = 40);
	struct page *page = user_page(area->user);
	int refs = page_ref_count(page);
	struct iov_iter iter;

	/* The thirds of one page, which an I/O may well join. */
	CHECK_EQ(fragbuf_io_add_pages(req->io, &page, 0, 1024), 1024);
	area_iter(area, &iter, KIND_IOVEC, WRITE, 1024, 1024);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), 1024);
	CHECK_EQ(fragbuf_io_add_pages(req->io, &page, 2048, 1024), 1024);
	CHECK(page_ref_count(page) >= refs + GUP_PIN_COUNTING_BIAS);
	start_request(req, DMA_TO_DEVICE, 3072);
	end_request(req);
	/* A batch on its way to the LRU may have let go of the page meanwhile. */
	CHECK(page_ref_count(page) == refs || page_ref_count(page) == refs - 1);
}

static void check_joined(struct test_io *req, struct page_set *set, size_t start, size_t len)
{
	size_t folio = PAGE_SIZE << set->order;
	struct ib_sge sge[3];
	u32 nr = ARRAY_SIZE(sge);

	start_request(req, DMA_BIDIRECTIONAL, len);
	/* One SGE for each folio, and not for each page. */
	if (folio <= SZ_64K)
		CHECK_EQ(fragbuf_io_sges(req->io, 0, len, sge, &nr), len);
	CHECK_REMOTE(req, 0, set->want + start, len);
	remote_scribble(req, 0, set->want + start, len);
	end_request(req);
	CHECK_PAGES(set);
}

static void large_folios(void)
{
	struct page_set *set = new_page_set(3 * SZ_64K, get_order(SZ_64K));
	struct test_io *req = NEW_REQUEST(NULL, .max_len = set->size,
					  .flags = FRAGBUF_IO_OWNS_EDGES);
	size_t start = PAGE_SIZE / 2 + 5, len = set->size - start - 9;
	struct bio_vec bvec[3];
	struct iov_iter iter;
	int i;

	add_bytes(req, set, start, len);
	check_joined(req, set, start, len);

	for (i = 0; i < 3; i++)
		bvec[i] = (struct bio_vec){
			.bv_page	= set->pages[i << set->order],
			.bv_len		= SZ_64K,
		};
	iov_iter_bvec(&iter, READ, bvec, 3, set->size);
	iov_iter_advance(&iter, start);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, len), len);
	check_joined(req, set, start, len);

	/* A bvec may start many pages into its folio. */
	start = SZ_64K - 3000;
	bvec[0].bv_offset = start;
	bvec[0].bv_len = 3000;
	iov_iter_bvec(&iter, READ, bvec, 2, 5000);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), 5000);
	check_joined(req, set, start, 5000);
}

/* The pages of a real file, found through its own xarray. */
static void page_cache(void)
{
	size_t size = 5 * PAGE_SIZE, start = PAGE_SIZE + 9, len = 3 * PAGE_SIZE, i;
	u8 __user *file = new_user_mapping(NULL, size, MAP_SHARED | MAP_ANONYMOUS);
	u8 *want = random_data(size), *got = scratch(size);
	struct address_space *mapping = NULL;
	struct iov_iter iter;
	struct test_io *req;

	for (i = 0; i < size; i += PAGE_SIZE)
		mapping = compound_head(user_page(file + i))->mapping;
	CHECK_OK(copy_to_user(file, want, size));
	req = NEW_REQUEST(NULL, .max_len = len, .flags = FRAGBUF_IO_OWNS_EDGES);
	if (!try_iter_xarray(&iter, READ, &mapping->i_pages, start, len))
		test_leave_out("needs a kernel with ITER_XARRAY");

	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), len);
	start_request(req, DMA_BIDIRECTIONAL, len);
	CHECK_REMOTE(req, 0, want + start, len);
	remote_scribble(req, 0, want + start, len);
	end_request(req);
	CHECK_OK(copy_from_user(got, file, size));
	CHECK_BYTES(got, want, size);
}

/* Longer than swiotlb maps at once, than some devices' segments, and than some MRs. */
static void one_huge_folio(void)
{
	struct page_set *set = new_page_set(SZ_1M, get_order(SZ_1M));
	struct test_io *req = NEW_REQUEST(NULL, .flags = FRAGBUF_IO_OWNS_EDGES);

	add_bytes(req, set, 3, SZ_1M - 3);
	check_joined(req, set, 3, SZ_1M - 3);
}

static void takes_what_fits(void)
{
	struct page_set *set = new_page_set(40 * PAGE_SIZE, 0);
	struct area *area = new_area(4 * PAGE_SIZE);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = 2 * PAGE_SIZE + 1);
	struct iovec iov = { .iov_base = area->user, .iov_len = 4 * PAGE_SIZE };
	struct iov_iter iter;
	u32 taken;

	iov_iter_init(&iter, WRITE, &iov, 1, 4 * PAGE_SIZE);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, 0), 0);
	CHECK_EQ(fragbuf_io_add_pages(req->io, set->pages, 0, 0), 0);
	CHECK_EQ(fragbuf_io_map(req->io, DMA_TO_DEVICE), -EINVAL);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), 2 * PAGE_SIZE + 1);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), 0);
	CHECK_EQ(fragbuf_io_add_pages(req->io, set->pages, 0, 1), 0);
	CHECK_EQ(iov_iter_count(&iter), 2 * PAGE_SIZE - 1);
	CHECK_EQ(usage().pinned_pages, 3);
	CHECK_OK(fragbuf_io_finish(req->io, NULL));
	CHECK_EQ(fragbuf_io_add_pages(req->io, set->pages, 1, SIZE_MAX - 1), 2 * PAGE_SIZE + 1);
	CHECK_OK(fragbuf_io_finish(req->io, NULL));

	/* The I/O has room for the bytes, but not for so many parts. */
	req = NEW_REQUEST(new_mr_pool(env.pd, 40, PAGE_SIZE, 0), .max_len = 4 * PAGE_SIZE,
			  .max_parts = 2);
	for (taken = 0; fragbuf_io_add_pages(req->io, set->pages, ISLAND_AT(taken), 8); taken++)
		CHECK(taken < 39);
	CHECK(taken >= 2);
	start_request(req, DMA_TO_DEVICE, 8 * taken);
	while (taken--)
		CHECK_REMOTE(req, 8 * taken, set->want + ISLAND_AT(taken), 8);
	end_request(req);
}

#define CRUMBS	12

/* An iterator of @kind over 8 bytes in each island of @area. */
static void iter_of_crumbs(struct area *area, struct iov_iter *iter, enum iter_kind kind)
{
	struct bio_vec *bvec = (struct bio_vec *)scratch(CRUMBS * sizeof(*bvec));
	struct iovec *iov = (struct iovec *)scratch(CRUMBS * sizeof(*iov));
	struct kvec *kvec = (struct kvec *)scratch(CRUMBS * sizeof(*kvec));
	int i;

	for (i = 0; i < CRUMBS; i++) {
		bvec[i].bv_page = area->pages[i];
		bvec[i].bv_offset = ISLAND_AT(0);
		bvec[i].bv_len = 8;
		iov[i].iov_base = area->user + ISLAND_AT(i);
		iov[i].iov_len = 8;
		if (kind == KIND_KVEC)
			kvec[i].iov_base = page_address(area->pages[i]) + ISLAND_AT(0);
		else
			kvec[i].iov_base = area->kernel + ISLAND_AT(i);
		kvec[i].iov_len = 8;
	}
	if (kind == KIND_BVEC)
		iov_iter_bvec(iter, WRITE, bvec, CRUMBS, 8 * CRUMBS);
	else if (kind == KIND_IOVEC)
		iov_iter_init(iter, WRITE, iov, CRUMBS, 8 * CRUMBS);
	else
		iov_iter_kvec(iter, WRITE, kvec, CRUMBS, 8 * CRUMBS);
}

/* More parts than the I/O was made for: each request goes on where the last one stopped. */
static void iterator_in_several_requests(void)
{
	static const enum iter_kind kinds[] = { KIND_KVEC, KIND_VMALLOC, KIND_BVEC, KIND_IOVEC };
	struct area *area = new_area(CRUMBS * PAGE_SIZE);
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, CRUMBS, PAGE_SIZE, 0),
					  .max_len = PAGE_SIZE);
	u8 *want = random_data(area->size);
	struct iov_iter iter;
	ssize_t len, at;
	int i, done;

	for (i = 0; i < ARRAY_SIZE(kinds); i++) {
		area_put(area, kinds[i], 0, want, area->size);
		iter_of_crumbs(area, &iter, kinds[i]);
		for (done = 0; done < CRUMBS; ) {
			len = fragbuf_io_add_iter(req->io, &iter, SIZE_MAX);
			CHECK(len > 0 && len < 8 * CRUMBS);
			CHECK_EQ(iov_iter_count(&iter), 8 * (CRUMBS - done) - len);
			CHECK_EQ(usage().pinned_pages, kinds[i] == KIND_IOVEC ? len / 8 : 0);
			start_request(req, DMA_TO_DEVICE, len);
			for (at = 0; at < len; at += 8, done++)
				CHECK_REMOTE(req, at, want + ISLAND_AT(done), 8);
			end_request(req);
		}
	}
	for (i = 0; i < CRUMBS; i++)
		CHECK(page_ref_count(user_page(area->user + i * PAGE_SIZE)) <
		      GUP_PIN_COUNTING_BIAS);
}

static void check_refused(struct fragbuf_io *io, struct iov_iter *iter, int err)
{
	long pinned = usage().pinned_pages;
	struct iov_iter before;

	memcpy(&before, iter, sizeof(before));
	CHECK_EQ(fragbuf_io_add_iter(io, iter, SIZE_MAX), err);
	CHECK(!memcmp(&before, iter, sizeof(before)));
	CHECK_EQ(usage().pinned_pages, pinned);
}

/* Each refused call begins with memory that would have joined what the I/O has. */
static void bad_memory(void)
{
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 1);
	struct area *area = new_area(4 * PAGE_SIZE);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = 8 * PAGE_SIZE, .max_parts = 4);
	struct page *holed[] = { set->pages[0], set->pages[1], NULL };
	u8 *addr = page_address(set->pages[0]), on_stack[64] = {};
	struct kvec kvec[] = { { addr, 100 }, { addr + 100, 64 }, { on_stack, 64 } };
	struct iov_iter iter;

	iov_iter_kvec(&iter, WRITE, kvec, 1, 100);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), 100);

	iov_iter_kvec(&iter, WRITE, kvec + 1, 2, 128);
	check_refused(req->io, &iter, -EINVAL);
	kvec[2].iov_base = (void *)&init_task;
	check_refused(req->io, &iter, -EINVAL);
	iov_iter_kvec(&iter, READ, kvec + 1, 1, 64);
	check_refused(req->io, &iter, -EINVAL);
	CHECK_EQ(fragbuf_io_add_pages(req->io, holed, 100, 2 * PAGE_SIZE), -EFAULT);
	CHECK_EQ(fragbuf_io_add_pages(req->io, NULL, 0, 1), -EFAULT);
	xa_erase(&area->xarray, 2);
	if (area_iter(area, &iter, KIND_XARRAY, WRITE, 0, 4 * PAGE_SIZE))
		check_refused(req->io, &iter, -EFAULT);

	CHECK_EQ(fragbuf_io_map(req->io, DMA_FROM_DEVICE), -EINVAL);
	CHECK_EQ(fragbuf_io_map(req->io, DMA_BIDIRECTIONAL), -EINVAL);
	start_request(req, DMA_TO_DEVICE, 100);
	CHECK_REMOTE(req, 0, set->want, 100);
	end_request(req);

	/* The direction ended with the request, and a refused source sets none. */
	iov_iter_discard(&iter, READ, 100);
	check_refused(req->io, &iter, -EINVAL);
	iov_iter_kvec(&iter, WRITE, kvec + 1, 2, 128);
	check_refused(req->io, &iter, -EINVAL);
	iov_iter_kvec(&iter, READ, kvec, 1, 100);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), 100);
	iov_iter_kvec(&iter, WRITE, kvec + 1, 1, 64);
	check_refused(req->io, &iter, -EINVAL);
	CHECK_EQ(fragbuf_io_map(req->io, DMA_TO_DEVICE), -EINVAL);
	CHECK_EQ(fragbuf_io_map(req->io, DMA_NONE), -EINVAL);
}

static void bad_user_page_in_the_middle(void)
{
	size_t size = 40 * PAGE_SIZE, bad = 36 * PAGE_SIZE;
	struct area *area = new_area(size);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = size, .max_parts = 2 * ITER_PARTS);
	struct page *first = user_page(area->user + PAGE_SIZE);
	u8 *want = random_data(size);
	struct iov_iter iter;
	enum iter_kind kind;

	area_put(area, KIND_IOVEC, 0, want, size);
	area_protect(area, bad);
	memset(want + bad, 0, PAGE_SIZE);

	/* Read-only memory can be sent, but cannot be a destination. */
	area_iter(area, &iter, KIND_IOVEC, WRITE, bad - 100, 2 * PAGE_SIZE);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), 2 * PAGE_SIZE);
	start_request(req, DMA_TO_DEVICE, 2 * PAGE_SIZE);
	CHECK_REMOTE(req, 0, want + bad - 100, 2 * PAGE_SIZE);
	end_request(req);

	area_iter(area, &iter, KIND_IOVEC, READ, 0, PAGE_SIZE);
	CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), PAGE_SIZE);
	for (kind = KIND_IOVEC; kind < NR_KINDS; kind++)
		if (area_iter(area, &iter, kind, READ, PAGE_SIZE, size - PAGE_SIZE))
			check_refused(req->io, &iter, -EFAULT);
	start_request(req, DMA_FROM_DEVICE, PAGE_SIZE);
	end_request(req);

	area_punch(area, bad);
	for (kind = KIND_IOVEC; kind < NR_KINDS; kind++)
		if (area_iter(area, &iter, kind, WRITE, 5, size - 5))
			check_refused(req->io, &iter, -EFAULT);
	CHECK(page_ref_count(first) < GUP_PIN_COUNTING_BIAS);
}

static void user_pages_are_dirtied(void)
{
	struct area *area = new_area(PAGE_SIZE);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE, .max_parts = ITER_PARTS);
	struct page *page = user_page(area->user);
	struct iov_iter iter;
	int i;

	for (i = 0; i < 3; i++) {
		enum dma_data_direction dir = i ? DMA_FROM_DEVICE : DMA_TO_DEVICE;

		area_iter(area, &iter, KIND_IOVEC, i ? READ : WRITE, 0, PAGE_SIZE);
		CHECK_EQ(fragbuf_io_add_iter(req->io, &iter, SIZE_MAX), PAGE_SIZE);
		start_request(req, dir, PAGE_SIZE);
		CHECK(page_ref_count(page) > GUP_PIN_COUNTING_BIAS);
		ClearPageDirty(page);
		if (i < 2)
			end_request(req);
		else
			CHECK_OK(fragbuf_io_abort(req->io));
		CHECK(page_ref_count(page) < GUP_PIN_COUNTING_BIAS);
		CHECK_EQ(!!PageDirty(page), dir == DMA_FROM_DEVICE);
	}
}

/* Behind swiotlb, the bounce buffers still hold what the first request put there. */
static void short_write(void)
{
	size_t start = 777, len = 5 * PAGE_SIZE;
	struct page_set *set = new_page_set(6 * PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = len, .flags = FRAGBUF_IO_OWNS_EDGES);
	int i;

	for (i = 0; i < 4; i++) {
		randomize(set->want, set->size);
		memcpy(set->addr, set->want, set->size);
		add_bytes(req, set, start, len);
		start_request(req, DMA_FROM_DEVICE, len);
		if (i < 3)
			remote_scribble(req, 10 * i, set->want + start + 10 * i, len >> 3 * i);
		if (i == 2)
			CHECK_OK(fragbuf_io_abort(req->io));
		else
			end_request(req);
		CHECK_PAGES(set);
	}
}

/* No RDMA driver asks swiotlb to keep an offset within a page, so it makes gaps. */
static void odd_offsets_behind_swiotlb(void)
{
	pages_at_any_offset();
	short_write();
}

static void edges_of_a_destination(void)
{
	const size_t odd[][2] = { { 1, PAGE_SIZE - 1 }, { 0, PAGE_SIZE + 1 }, { 3, 10 } };
	bool strict = env.adapter && env.adapter->profile->noncoherent;
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct test_io *owner = NEW_REQUEST(NULL, .max_len = 2 * PAGE_SIZE,
					    .flags = FRAGBUF_IO_OWNS_EDGES);
	struct test_io *plain = NEW_REQUEST(owner->mrs, .max_len = 2 * PAGE_SIZE);
	int i;

	for (i = 0; i < ARRAY_SIZE(odd); i++) {
		size_t start = odd[i][0], len = odd[i][1];

		add_bytes(plain, set, start, len);
		if (strict) {
			CHECK_EQ(fragbuf_io_map(plain->io, DMA_FROM_DEVICE), -EINVAL);
			CHECK_EQ(fragbuf_io_map(plain->io, DMA_BIDIRECTIONAL), -EINVAL);
		}
		CHECK_OK(fragbuf_io_map(plain->io, strict ? DMA_TO_DEVICE : DMA_FROM_DEVICE));
		CHECK_OK(fragbuf_io_finish(plain->io, NULL));

		add_bytes(owner, set, start, len);
		start_request(owner, DMA_FROM_DEVICE, len);
		remote_scribble(owner, 0, set->want + start, len);
		end_request(owner);
		CHECK_PAGES(set);
	}

	/* An IOMMU bounces a list with odd edges, and marks it. The next mapping needs neither. */
	add_bytes(owner, set, 0, set->size);
	start_request(owner, DMA_FROM_DEVICE, set->size);
	remote_scribble(owner, 0, set->want, set->size);
	end_request(owner);
	CHECK_PAGES(set);

	add_bytes(plain, set, 256, PAGE_SIZE);
	CHECK_OK(fragbuf_io_map(plain->io, DMA_FROM_DEVICE));
}

const struct test_case map_memory_cases[] = {
	CASE(every_iterator, ON_ANY, "x722"),
	CASE(pages_at_any_offset, ON_EVERY),
	CASE(mixed_parts, ON_ANY),
	CASE(pinned_beside_unpinned, ON_ADAPTER),
	CASE(large_folios, ON_ANY, "x722"),
	CASE(page_cache, ON_ANY),
	CASE(one_huge_folio, ON_ADAPTER, "generic"),
	CASE(takes_what_fits, ON_ADAPTER),
	CASE(iterator_in_several_requests, ON_ADAPTER),
	CASE(bad_memory, ON_ANY),
	CASE(bad_user_page_in_the_middle, ON_EVERY),
	CASE(user_pages_are_dirtied, ON_ANY),
	CASE(short_write, ON_ANY),
	CASE(odd_offsets_behind_swiotlb, ON_PROFILES | IF_BOUNCE),
	CASE(edges_of_a_destination, ON_ADAPTER, "noncoherent"),
	{}
};
