// SPDX-License-Identifier: GPL-2.0
/* The peer is offered all that the caller has given up, or the caller is told. */
#include "request.h"

static ssize_t register_in(struct test_io *req, u32 room)
{
	req->nr = room;
	return fragbuf_io_register(req->io, req->mrs, IB_ACCESS_REMOTE_WRITE, req->segs, &req->nr,
				   GFP_KERNEL);
}

/* The I/O stays mapped, and the pool keeps its MRs. */
static void too_few_segments(void)
{
	struct page_set *set = new_page_set(3 * PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 3, PAGE_SIZE, 0),
					  .max_len = PAGE_SIZE, .max_parts = 3);
	int i;

	add_islands(req, set, 3);
	CHECK_OK(fragbuf_io_map(req->io, DMA_FROM_DEVICE));
	CHECK_EQ(register_in(req, 1), -EMSGSIZE);
	CHECK_EQ(register_in(req, 2), -EMSGSIZE);
	open_keys(req, DMA_FROM_DEVICE, 3 * ISLAND_LEN);
	for (i = 0; i < 3; i++)
		remote_scribble(req, i * ISLAND_LEN, set->want + ISLAND_AT(i), ISLAND_LEN);
	end_request(req);
	CHECK_PAGES(set);
}

static void longer_than_its_mrs(void)
{
	struct page_set *set = new_page_set(4 * PAGE_SIZE, 2);
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 4, PAGE_SIZE, 0),
					  .max_len = set->size, .max_segs = 2);

	add_bytes(req, set, 0, set->size);
	CHECK_OK(fragbuf_io_map(req->io, DMA_FROM_DEVICE));
	CHECK_EQ(register_in(req, REQUEST_SEGS), -EMSGSIZE);
}

/* A bounce buffer moves the first and the last piece within their pages. */
static void gaps_that_bouncing_makes(void)
{
	struct page_set *set = new_page_set(4 * PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = set->size);

	add_bytes(req, set, PAGE_SIZE - 512, 3 * PAGE_SIZE);
	CHECK_OK(fragbuf_io_map(req->io, DMA_FROM_DEVICE));
	CHECK_EQ(register_in(req, 1), -EMSGSIZE);
	open_keys(req, DMA_FROM_DEVICE, 3 * PAGE_SIZE);
	remote_scribble(req, 0, set->want + PAGE_SIZE - 512, 3 * PAGE_SIZE);
	end_request(req);
	CHECK_PAGES(set);
}

static void partial_on_request(void)
{
	struct page_set *set = new_page_set(3 * PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE, .max_parts = 3,
					  .flags = FRAGBUF_IO_PARTIAL);

	add_islands(req, set, 3);
	CHECK_OK(fragbuf_io_map(req->io, DMA_FROM_DEVICE));
	CHECK_EQ(register_in(req, 2), 2 * ISLAND_LEN);
	CHECK_EQ(run_chain(fragbuf_io_prep_reg(req->io, NULL), NULL, IB_WR_REG_MR), 2);
	remote_scribble(req, ISLAND_LEN, set->want + ISLAND_AT(1), ISLAND_LEN);
	end_request(req);
	CHECK_PAGES(set);
}

/* Its edges may be bounced for a device that is not coherent, though nothing else is. */
static void queried_segments_cover_owned_edges(void)
{
	struct fragbuf_io_attr attr = { .max_len = 3 * PAGE_SIZE, .flags = FRAGBUF_IO_OWNS_EDGES };
	struct page_set *set = new_page_set(5 * PAGE_SIZE, 0);
	struct fragbuf_io_limits limits = {};
	struct test_io *req;
	size_t edge;

	while (limits.max_len < attr.max_len) {
		CHECK(++attr.max_segs < REQUEST_SEGS);
		CHECK_OK(fragbuf_io_query(env.dev, &attr, NULL, &limits));
	}
	req = new_request(NULL, attr);
	for (edge = 1; edge < 300; edge += 49) {
		size_t start = PAGE_SIZE - edge, len = 2 * PAGE_SIZE + 2 * edge;

		add_bytes(req, set, start, len);
		start_request(req, DMA_FROM_DEVICE, len);
		remote_scribble(req, 0, set->want + start, len);
		end_request(req);
		CHECK_PAGES(set);
	}
}

const struct test_case io_whole_cases[] = {
	CASE(too_few_segments, ON_ANY),
	CASE(longer_than_its_mrs, ON_ADAPTER),
	CASE(gaps_that_bouncing_makes, ON_ANY | IF_BOUNCE),
	CASE(partial_on_request, ON_ADAPTER),
	CASE(queried_segments_cover_owned_edges, ON_ADAPTER, "noncoherent"),
	{}
};
