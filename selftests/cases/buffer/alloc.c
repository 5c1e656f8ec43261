// SPDX-License-Identifier: GPL-2.0
/* Sizes, fragments and limits. */
#include "helpers.h"
#include "hooks/link.h"

static void capacity_is_exact(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 10000, .frag_size = 4096);
	u8 *data = random_data(12288);

	CHECK_EQ(fragbuf_size(buf), 10000);
	CHECK_EQ(fragbuf_len(buf), 0);
	CHECK_EQ(fragbuf_nr_frags(buf), 3);
	CHECK_EQ(fragbuf_contig_len(buf, 0), 4096);
	CHECK_EQ(fragbuf_contig_len(buf, 4097), 4095);
	CHECK_EQ(fragbuf_contig_len(buf, 8192), 1808);
	CHECK_EQ(fragbuf_contig_len(buf, 10000), 0);
	CHECK_EQ(fill_from(buf, data, 12288), 10000);
	CHECK_SENDS(buf, data, 10000);

	CHECK_EQ(fragbuf_nr_frags(NEW_BUF(.size = 1, .frag_size = SIZE_MAX)), 1);
	CHECK_EQ(fragbuf_nr_frags(NEW_BUF(.size = 7, .frag_size = 1)), 7);
}

static void refused(const struct fragbuf_attr *attr, int err, enum fragbuf_limit limit)
{
	struct fragbuf_geometry geo;

	CHECK_ERR(try_alloc(attr), err);
	CHECK_EQ(fragbuf_query(env.dev, attr, &geo), err);
	CHECK_EQ(geo.limit, limit);
	CHECK(strcmp(fragbuf_limit_text(limit), fragbuf_limit_text(-1)));
}

#define REFUSED(err, limit, ...) \
	refused(&(struct fragbuf_attr){ __VA_ARGS__ }, err, FRAGBUF_LIMIT_##limit)

static void bad_attributes(void)
{
	struct fragbuf_backing no_ops = {};

	REFUSED(-EINVAL, ATTR, .size = 0);
	REFUSED(-EINVAL, ATTR, .size = 0, .frag_size = 4096);
	REFUSED(-EINVAL, ATTR, .size = 1, .dir = DMA_NONE);
	REFUSED(-EINVAL, ATTR, .size = 1, .dir = 77);
	REFUSED(-EINVAL, ATTR, .size = 1, .flags = BIT(31));
	REFUSED(-EINVAL, ATTR, .size = 1, .flags = FRAGBUF_ON_NODE, .node = -1);
	REFUSED(-EINVAL, ATTR, .size = 1, .flags = FRAGBUF_ON_NODE, .node = MAX_NUMNODES);
	REFUSED(-EINVAL, ATTR, .size = 1, .align = 48);
	REFUSED(-EINVAL, ATTR, .size = 1, .align = 2 * PAGE_SIZE);
	REFUSED(-EINVAL, ATTR, .size = 1, .align = 64, .align_offset = 64);
	REFUSED(-EINVAL, ATTR, .size = 1, .headroom = U32_MAX);
	REFUSED(-EINVAL, ATTR, .size = 1, .headroom = 512, .frag_size = 512);
	REFUSED(-EINVAL, ATTR, .size = 1, .backing = &no_ops);
	refused(NULL, -EINVAL, FRAGBUF_LIMIT_ATTR);
	CHECK_ERR(fragbuf_alloc(NULL, &(struct fragbuf_attr){ .size = 1 }, GFP_KERNEL), -EINVAL);

	fragbuf_free(NULL);
	fragbuf_free(ERR_PTR(-ENOMEM));
	fragbuf_deregister(NULL);
	fragbuf_deregister(ERR_PTR(-ENOMEM));
}

static void limits(void)
{
	REFUSED(-E2BIG, SIZE, .size = SZ_1G + 1);
	REFUSED(-E2BIG, SIZE, .size = SIZE_MAX, .frag_size = 4096);
	REFUSED(-E2BIG, FRAGS, .size = FRAGBUF_MAX_FRAGS + 1, .frag_size = 1);
	REFUSED(-E2BIG, FRAGS, .size = SZ_1G, .frag_size = 4095);
	REFUSED(-EINVAL, FRAG_SIZE, .size = SZ_1G, .frag_size = SZ_1G);
	REFUSED(-EMSGSIZE, MAX_SGE, .size = 16384, .frag_size = 4096, .max_sge = 3);
	REFUSED(-EMSGSIZE, MAX_SGE, .size = SZ_1G, .max_sge = 1);
	NEW_BUF(.size = 12288, .frag_size = 4096, .max_sge = 3);
}

static void query(void)
{
	struct fragbuf_attr attr = { .size = 10000, .frag_size = 4096 };
	struct fragbuf_geometry geo;

	CHECK_OK(fragbuf_query(env.dev, &attr, &geo));
	CHECK(geo.min_sge == 3 && geo.max_sge == 3 && geo.frag_size == 4096 && !geo.limit);

	attr = (struct fragbuf_attr){ .size = SZ_1M, .frag_size = 512 };
	CHECK_OK(fragbuf_query(env.dev, &attr, &geo));
	CHECK(geo.min_sge == 2048 && geo.limit == FRAGBUF_LIMIT_DEVICE_SGE);
	attr.max_sge = 5;
	CHECK_EQ(fragbuf_query(env.dev, &attr, &geo), -EMSGSIZE);
	CHECK_EQ(geo.min_sge, 2048);

	attr = (struct fragbuf_attr){ .size = SZ_1M };
	CHECK_OK(fragbuf_query(env.dev, &attr, &geo));
	CHECK_EQ(geo.max_sge, SZ_1M / PAGE_SIZE);
	CHECK_EQ(fragbuf_nr_frags(kept_buf(try_alloc(&attr))), geo.min_sge);
}

static void automatic_starts_large(void)
{
	size_t limit = ib_dma_max_seg_size(env.dev);
	struct fragbuf *buf = NEW_BUF(.size = SZ_1M);

	CHECK(fragbuf_contig_len(buf, 0) >= min_t(size_t, limit, SZ_256K));
	CHECK(fragbuf_contig_len(buf, 0) <= limit);
	if (limit < SZ_1M)
		REFUSED(-EINVAL, FRAG_SIZE, .size = SZ_1M, .frag_size = 2 * limit);
}

static void automatic_grows_for_max_sge(void)
{
	CHECK_EQ(fragbuf_nr_frags(NEW_BUF(.size = SZ_1M, .max_sge = 1)), 1);
}

static void automatic_steps_down(void)
{
	struct test_backing *memory = new_backing(NULL);
	size_t size = 16 * PAGE_SIZE + 100;
	struct fragbuf *buf;
	struct fragbuf_mr *mr;
	u8 *data, *got = scratch(size);

	memory->max_size = 4 * PAGE_SIZE;
	buf = NEW_BUF(.size = size, .backing = &memory->backing);
	if (ib_dma_max_seg_size(env.dev) >= 4 * PAGE_SIZE && PAGE_SIZE <= SZ_64K)
		CHECK_EQ(fragbuf_nr_frags(buf), 5);
	CHECK(!(memory->large_gfp & __GFP_RECLAIM));

	memory->max_size = PAGE_SIZE;
	buf = NEW_BUF(.size = size, .backing = &memory->backing);
	CHECK_EQ(fragbuf_nr_frags(buf), 17);
	CHECK(memory->small_gfp & __GFP_DIRECT_RECLAIM);

	/* The short tail leaves no gap either. */
	size = min_t(size_t, size, PEER_MAX_LEN);
	data = fill_random(buf, size);
	mr = live_mr(buf, 0, size, IB_ACCESS_REMOTE_READ);
	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_OK(peer_read(mr, 0, got, size));
	CHECK_BYTES(got, data, size);
}

static void stepping_keeps_max_sge(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_attr attr = { 8 * PAGE_SIZE, .max_sge = 4, .backing = &memory->backing };

	memory->max_size = 2 * PAGE_SIZE;
	CHECK_EQ(fragbuf_nr_frags(kept_buf(try_alloc(&attr))), 4);
	/* The shortest fragments that still fit are allocated with reclaim. */
	CHECK(memory->large_gfp & __GFP_DIRECT_RECLAIM);

	memory->max_size = PAGE_SIZE;
	CHECK_ERR(try_alloc(&attr), -ENOMEM);
}

static void third_fragment_fails(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_attr attr = { 16384, 4096, .backing = &memory->backing };

	atomic_set(&memory->budget, 2);
	CHECK_ERR(try_alloc(&attr), -ENOMEM);
	CHECK_EQ(atomic_read(&memory->live), 0);
	atomic_set(&memory->budget, 4);
	kept_buf(try_alloc(&attr));
	CHECK_EQ(atomic_read(&memory->live), 4);
}

static void check_bytes_counted(size_t size, size_t frag_size)
{
	long before = usage().bytes;
	struct fragbuf *buf = NEW_BUF(.size = size, .frag_size = frag_size);
	size_t offset, given = 0;

	for (offset = 0; offset < size; offset += frag_size)
		given += ksize(MUST(fragbuf_poke(buf, offset, 1)));
	CHECK_EQ(usage().bytes - before, given);
}

static void bytes_are_what_the_allocator_gave(void)
{
	long before = usage().bytes;

	NEW_BUF(.size = 300, .frag_size = 100, .backing = &fragbuf_backing_pages);
	NEW_BUF(.size = 3 * PAGE_SIZE, .frag_size = 3 * PAGE_SIZE,
		.backing = &fragbuf_backing_pages);
	CHECK_EQ(usage().bytes - before, 7 * PAGE_SIZE);

	check_bytes_counted(1, 1);
	check_bytes_counted(190, 190);
	check_bytes_counted(12100, 6000);
	check_bytes_counted(2 * PAGE_SIZE + 1, 2 * PAGE_SIZE + 1);
}

static void placement(void)
{
	struct test_backing *memory = new_backing(NULL);
	int node;

	NEW_BUF(.size = 100, .backing = &memory->backing);
	CHECK_EQ(memory->node, ibdev_to_node(env.dev));

	for_each_node_state(node, N_MEMORY) {
		struct fragbuf *buf =
			NEW_BUF(.size = SZ_64K, .flags = FRAGBUF_ON_NODE, .node = node);

		CHECK_EQ(page_to_nid(virt_to_page(MUST(fragbuf_poke(buf, 0, 1)))), node);
	}
}

static void gfp_is_honoured(void)
{
	static const gfp_t masks[] = { GFP_NOFS, GFP_NOIO, GFP_NOWAIT, GFP_HIGHUSER_MOVABLE };
	int i;

	for (i = 0; i < ARRAY_SIZE(masks); i++) {
		struct test_backing *memory = new_backing(NULL);
		struct fragbuf_attr attr = { SZ_1M + 1, .backing = &memory->backing };
		gfp_t reclaim = __GFP_RECLAIM | __GFP_IO | __GFP_FS;

		memory->max_size = PAGE_SIZE;
		drop(kept_buf(fragbuf_alloc(env.pd, &attr, masks[i])));
		CHECK((memory->small_gfp & reclaim) == (masks[i] & reclaim));
		CHECK(!(memory->large_gfp & reclaim & ~masks[i]));
	}
}

/* As in the guide: the device's limit goes into max_sge, and the query sizes the QP. */
static void qp_is_sized_by_the_query(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_attr attr = { .size = SZ_1M, .backing = &memory->backing };
	u32 limit = min(env.dev->attrs.max_send_sge, env.dev->attrs.max_recv_sge);
	struct ib_qp_init_attr qp_attr = { .qp_type = IB_QPT_RC };
	struct fragbuf_geometry geo;
	struct ib_recv_wr wr;

	CHECK_OK(fragbuf_query(env.dev, &attr, &geo));
	CHECK_EQ(geo.limit, geo.max_sge > limit ? FRAGBUF_LIMIT_DEVICE_SGE : FRAGBUF_LIMIT_NONE);

	attr.max_sge = limit;
	CHECK_OK(fragbuf_query(env.dev, &attr, &geo));
	CHECK(!geo.limit && geo.max_sge <= limit);
	if (!env.adapter) {
		qp_attr.send_cq = new_link()->cq;
		qp_attr.recv_cq = qp_attr.send_cq;
		qp_attr.cap = (struct ib_qp_cap){
			.max_send_wr = 1, .max_send_sge = geo.max_sge,
			.max_recv_wr = 1, .max_recv_sge = geo.max_sge,
		};
		CHECK_OK(ib_destroy_qp(MUST(ib_create_qp(env.pd, &qp_attr))));
	}

	/* However memory is broken up, a buffer can be posted or is refused at once. */
	for (memory->max_size = SZ_1M; memory->max_size >= PAGE_SIZE; memory->max_size /= 2) {
		struct fragbuf *buf = try_alloc(&attr);

		if (memory->max_size * limit < SZ_1M) {
			CHECK_ERR(buf, -ENOMEM);
			continue;
		}
		CHECK_OK(fragbuf_prep_recv(kept_buf(buf), &wr));
		CHECK(wr.num_sge <= geo.max_sge);
		drop(buf);
	}
}

/* Looks behind fragbuf's back at the end of a buffer, whose memory started out stale. */
static bool end_is_zero(struct test_backing *memory)
{
	return !memchr_inv(memory->last, 0, PAGE_SIZE);
}

static void large_buffers_are_cleared_early(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_attr attr = { .size = SZ_4M + PAGE_SIZE, .backing = &memory->backing };
	struct fragbuf *buf = kept_buf(try_alloc(&attr));

	CHECK(end_is_zero(memory));
	drop(buf);

	/* An allocation that cannot sleep leaves the zeroing to the first call that can. */
	buf = kept_buf(fragbuf_alloc(env.pd, &attr, GFP_NOWAIT));
	CHECK(!end_is_zero(memory));
	live_mr(buf, 0, PAGE_SIZE, IB_ACCESS_REMOTE_WRITE);
	CHECK(end_is_zero(memory));

	attr.flags = FRAGBUF_TRUSTED_PEER;
	kept_buf(try_alloc(&attr));
	CHECK(!end_is_zero(memory));
}

const struct test_case buffer_alloc_cases[] = {
	CASE(capacity_is_exact, ON_ANY),
	CASE(bad_attributes, ON_ANY),
	CASE(limits, ON_ANY),
	CASE(query, ON_ANY),
	CASE(automatic_starts_large, ON_ANY, "generic"),
	CASE(automatic_grows_for_max_sge, ON_ADAPTER | IF_NO_BOUNCE),
	CASE(automatic_steps_down, ON_WIRE | ON_VARIED),
	CASE(stepping_keeps_max_sge, ON_ADAPTER),
	CASE(third_fragment_fails, ON_ANY),
	CASE(bytes_are_what_the_allocator_gave, ON_ADAPTER),
	CASE(placement, ON_ANY),
	CASE(gfp_is_honoured, ON_ADAPTER),
	CASE(qp_is_sized_by_the_query, ON_ANY),
	CASE(large_buffers_are_cleared_early, ON_ADAPTER),
	{}
};
