// SPDX-License-Identifier: GPL-2.0
/* How a device reaches an I/O: its one mapping, its SGEs, and its keys. */
#include <linux/mm.h>

#include "request.h"

#define MAX_SGES	32

/* Lists as much as @room allows, and checks that the SGEs add up to it. */
static size_t list_sges(struct fragbuf_io *io, size_t offset, size_t len, struct ib_sge *sge,
			u32 room, int *num_sge)
{
	u32 nr = min_t(u32, room, MAX_SGES), i;
	ssize_t listed = fragbuf_io_sges(io, offset, len, sge, &nr), sum = 0;

	CHECK(listed > 0 && listed <= len && nr <= room);
	CHECK(listed == len || nr == min_t(u32, room, MAX_SGES));
	for (i = 0; i < nr; i++) {
		CHECK(sge[i].length && sge[i].lkey == env.pd->local_dma_lkey);
		sum += sge[i].length;
	}
	CHECK_EQ(sum, listed);
	*num_sge = nr;
	return listed;
}

/* No key is involved, so this works without fast registration too. */
static void sges_send_any_part(void)
{
	const size_t start = 333, total = 5 * PAGE_SIZE, parts[][2] = {
		{ 0, total }, { 0, 1 }, { total - 1, 1 }, { PAGE_SIZE - start, PAGE_SIZE },
		{ PAGE_SIZE - start - 1, 2 }, { 2 * PAGE_SIZE, 2 * PAGE_SIZE + 1 },
	};
	struct page_set *set = new_page_set(6 * PAGE_SIZE, 0);
	struct fragbuf_io *io = NEW_IO(.max_len = total);
	struct ib_sge sge[MAX_SGES];
	size_t at, end, len;
	int i;

	CHECK_EQ(fragbuf_io_add_pages(io, set->pages, start, total), total);
	CHECK_OK(fragbuf_io_map(io, DMA_TO_DEVICE));
	for (i = 0; i < ARRAY_SIZE(parts); i++) {
		for (at = parts[i][0], end = at + parts[i][1]; at < end; at += len) {
			struct ib_send_wr wr = { .sg_list = sge };

			len = list_sges(io, at, end - at, sge, env.dev->attrs.max_send_sge,
					&wr.num_sge);
			CHECK_TAKEN(&wr, set->want + start + at, len);
		}
	}
	CHECK_OK(fragbuf_io_finish(io, NULL));
}

/* The first half comes by SEND, and the second by this side's READ. */
static void sges_receive(void)
{
	size_t start = 100, half = 2 * PAGE_SIZE + 50, at, len;
	struct page_set *set = new_page_set(5 * PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = 2 * half,
					  .flags = FRAGBUF_IO_OWNS_EDGES);
	const struct ib_device_attr *dev = &env.dev->attrs;
	struct ib_sge sge[MAX_SGES];
	struct ib_rdma_wr read = { .wr.sg_list = sge };
	struct ib_recv_wr recv = { .sg_list = sge };
	u8 *want = set->want + start;
	struct ib_wc wc;
	u32 i;

	add_bytes(req, set, start, 2 * half);
	CHECK_OK(fragbuf_io_map(req->io, DMA_FROM_DEVICE));
	randomize(want, 2 * half);
	for (at = 0; at < half; at += len) {
		len = list_sges(req->io, at, half - at, sge, dev->max_recv_sge, &recv.num_sge);
		CHECK_OK(peer()->ops->give(peer(), &recv, want + at, len, 0, &wc));
	}

	if (rdma_protocol_iwarp(env.dev, rdma_start_port(env.dev))) {
		/* There the sink of a READ needs a key, and a segment serves as its SGE. */
		open_keys(req, DMA_FROM_DEVICE, 2 * half);
		for (i = 0, at = 0; i < req->nr; at += req->segs[i++].len) {
			size_t skip = half - min(half, at);

			if (skip >= req->segs[i].len)
				continue;
			sge->addr = req->segs[i].addr + skip;
			sge->length = req->segs[i].len - skip;
			sge->lkey = req->segs[i].rkey;
			read.wr.num_sge = 1;
			CHECK_OK(peer()->ops->serve(peer(), &read, want + at + skip, sge->length));
		}
	} else {
		for (at = half; at < 2 * half; at += len) {
			len = list_sges(req->io, at, 2 * half - at, sge, dev->max_sge_rd,
					&read.wr.num_sge);
			CHECK_OK(peer()->ops->serve(peer(), &read, want + at, len));
		}
	}
	end_request(req);
	CHECK_PAGES(set);
}

static void sges_out_of_range(void)
{
	const size_t total = 3 * ISLAND_LEN, bad[][2] = {
		{ 0, total + 1 }, { total, 1 }, { total + 1, 0 }, { 1, SIZE_MAX }, { SIZE_MAX, 2 },
	};
	struct page_set *set = new_page_set(3 * PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = total, .max_parts = 3);
	struct ib_sge sge[3] = {};
	u32 nr = 2, i;

	add_islands(req, set, 3);
	CHECK_OK(fragbuf_io_map(req->io, DMA_TO_DEVICE));
	for (i = 0; i < ARRAY_SIZE(bad); i++)
		CHECK_EQ(fragbuf_io_sges(req->io, bad[i][0], bad[i][1], sge, &nr), -EINVAL);
	CHECK(nr == 2 && !sge[0].length);

	CHECK_EQ(fragbuf_io_sges(req->io, 1, total - 1, sge, &nr), 2 * ISLAND_LEN - 1);
	CHECK(nr == 2 && !sge[2].length);
	CHECK_EQ(fragbuf_io_sges(req->io, total, 0, sge, &nr), 0);
	CHECK_EQ(nr, 0);
	CHECK_EQ(fragbuf_io_sges(req->io, 0, 1, sge, &nr), -EINVAL);
}

/* Only a single call gives scattered pages one range of addresses. */
static void one_mapping_call(void)
{
	size_t len = 200 * PAGE_SIZE;
	struct page_set *set = new_page_set(len + 1, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = len);
	struct ib_sge sge, last;
	u32 nr = 1;
	u8 byte;

	add_bytes(req, set, 5, len);
	CHECK_OK(fragbuf_io_map(req->io, DMA_TO_DEVICE));
	CHECK_EQ(usage().mappings, 1);
	CHECK_EQ(fragbuf_io_sges(req->io, 0, len, &sge, &nr), len);
	CHECK_EQ(fragbuf_io_sges(req->io, len - 1, 1, &last, &nr), 1);
	CHECK_EQ(last.addr, sge.addr + len - 1);
	CHECK_OK(adapter_dma(last.addr, &byte, 1, false));
	CHECK_EQ(byte, set->want[5 + len - 1]);

	CHECK_OK(fragbuf_io_finish(req->io, NULL));
	CHECK_EQ(adapter_dma(sge.addr, &byte, 1, false), -EFAULT);
	CHECK_EQ(adapter_dma(sge.addr + len - 1, &byte, 1, false), -EFAULT);
}

/* The pages of @set over and over, as a source of @len bytes. */
static void add_repeated(struct fragbuf_io *io, struct page_set *set, size_t len)
{
	for (; len; len -= min(len, set->size))
		CHECK_EQ(fragbuf_io_add_pages(io, set->pages, 0, min(len, set->size)),
			 min(len, set->size));
}

static void bounce_buffer_runs_out(void)
{
	struct page_set *set = new_page_set(SZ_256K, get_order(SZ_128K));
	struct fragbuf_io *ios[40];
	struct test_io *req;
	int err, i, j;

	for (i = 0, err = 0; !err; i++) {
		CHECK(i < ARRAY_SIZE(ios));
		req = NEW_REQUEST(NULL, .max_len = SZ_4M);
		ios[i] = req->io;
		add_repeated(req->io, set, SZ_4M);
		err = fragbuf_io_map(req->io, DMA_TO_DEVICE);
	}
	CHECK_EQ(err, -ENOMEM);
	CHECK_EQ(usage().mappings, i - 1);

	/* One would not always do: swiotlb may pack the same lengths less tightly the next time. */
	for (j = 0; j < i - 1; j++)
		CHECK_OK(fragbuf_io_finish(ios[j], NULL));
	start_request(req, DMA_TO_DEVICE, SZ_4M);
	CHECK_REMOTE(req, SZ_4M - SZ_256K, set->want, SZ_256K);
}

static void no_more_than_was_asked(void)
{
	static const struct {
		enum dma_data_direction dir;
		int access;
	} tries[] = {
		{ DMA_TO_DEVICE, IB_ACCESS_REMOTE_READ },
		{ DMA_FROM_DEVICE, IB_ACCESS_REMOTE_WRITE },
		{ DMA_BIDIRECTIONAL, IB_ACCESS_REMOTE_READ },
	};
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);
	const struct fragbuf_seg *seg = req->segs;
	int i;

	for (i = 0; i < ARRAY_SIZE(tries); i++) {
		bool write = tries[i].access == IB_ACCESS_REMOTE_WRITE;

		add_islands(req, set, 1);
		CHECK_OK(fragbuf_io_map(req->io, tries[i].dir));
		CHECK_EQ(try_register(req, tries[i].access, GFP_KERNEL), ISLAND_LEN);
		CHECK_EQ(run_chain(fragbuf_io_prep_reg(req->io, NULL), NULL, IB_WR_REG_MR), 1);

		CHECK_OK(remote_touch(seg, ISLAND_LEN - 1, write));
		if (write)
			set->want[ISLAND_AT(0) + ISLAND_LEN - 1] = 0;
		CHECK_EQ(remote_touch(seg, 0, !write), -EIO);
		CHECK_EQ(remote_touch(seg, write ? -1 : ISLAND_LEN, write), -EIO);
		end_request(req);
		CHECK_PAGES(set);
	}
}

/* mlx5 leaves atomic access on an MR for good, and refuses a REG_MR with relaxed ordering. */
static void no_access_lingers(void)
{
	static const int accesses[] = {
		IB_ACCESS_REMOTE_ATOMIC, IB_ACCESS_REMOTE_READ | IB_ACCESS_RELAXED_ORDERING,
	};
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 1, PAGE_SIZE, 0),
					  .max_len = PAGE_SIZE);
	const struct adapter_mr *mr;
	int i;

	for (i = 0; i < ARRAY_SIZE(accesses); i++) {
		add_islands(req, set, 1);
		CHECK_OK(fragbuf_io_map(req->io, DMA_BIDIRECTIONAL));
		CHECK_EQ(try_register(req, accesses[i], GFP_KERNEL), ISLAND_LEN);
		run_chain(fragbuf_io_prep_reg(req->io, NULL), NULL, IB_WR_REG_MR);
		mr = MUST(xa_load(&env.adapter->mrs, req->segs[0].rkey >> 8));
		CHECK_EQ(mr->access, i ? IB_ACCESS_REMOTE_READ :
					 IB_ACCESS_REMOTE_ATOMIC | IB_ACCESS_LOCAL_WRITE);
		end_request(req);
	}
}

/* The one MR is used again or replaced, by drivers that give a replacement the same index. */
static void old_keys_stay_dead(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 1, PAGE_SIZE, 0),
					  .max_len = PAGE_SIZE);
	u32 old[6];
	int i, j;

	for (i = 0; i < ARRAY_SIZE(old); i++) {
		add_islands(req, set, 1);
		start_request(req, DMA_TO_DEVICE, ISLAND_LEN);
		old[i] = req->segs[0].rkey;
		for (j = 0; j < i; j++)
			CHECK(old[j] != old[i]);
		if (i % 3)
			CHECK_OK(fragbuf_io_abort(req->io));
		else
			end_request(req);
	}
}

/* A DMA address is a physical one, or with virtual DMA a kernel pointer. */
static void segments_hide_the_address(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_io *req = NEW_REQUEST(NULL, .max_len = PAGE_SIZE);
	struct ib_sge sge;
	u32 nr = 1;

	add_islands(req, set, 1);
	start_request(req, DMA_TO_DEVICE, ISLAND_LEN);
	CHECK_EQ(fragbuf_io_sges(req->io, 0, 1, &sge, &nr), 1);
	CHECK(req->segs[0].addr != sge.addr);
	CHECK_REMOTE(req, 0, set->want + ISLAND_AT(0), ISLAND_LEN);
	end_request(req);
}

static void split_at_gaps(void)
{
	struct page_set *set = new_page_set(5 * PAGE_SIZE, 0);
	u32 gaps, i;

	for (gaps = 0; gaps < 2; gaps++) {
		struct test_io *req = NEW_REQUEST(new_mr_pool(env.pd, 5, 5 * PAGE_SIZE,
							      gaps ? FRAGBUF_MR_POOL_GAPS : 0),
						  .max_len = 5 * ISLAND_LEN, .max_parts = 5);

		add_islands(req, set, 5);
		start_request(req, DMA_FROM_DEVICE, 5 * ISLAND_LEN);
		CHECK_EQ(req->nr, gaps && fragbuf_has_sg_gaps(env.dev) ? 1 : 5);
		for (i = 0; i < 5; i++)
			remote_scribble(req, i * ISLAND_LEN, set->want + ISLAND_AT(i), ISLAND_LEN);
		end_request(req);
		CHECK_PAGES(set);
	}
}

/* With folios, a key ends in the middle of one. */
static void split_at_the_mr_length(void)
{
	size_t len = 16 * PAGE_SIZE;
	u32 order, gaps;

	for (order = 0; order <= 2; order += 2) {
		struct page_set *set = new_page_set(len, order);

		for (gaps = 0; gaps < 2; gaps++) {
			struct test_io *req;

			req = NEW_REQUEST(new_mr_pool(env.pd, 8, 2 * PAGE_SIZE,
						      gaps ? FRAGBUF_MR_POOL_GAPS : 0),
					  .max_len = len);
			add_bytes(req, set, 0, len);
			start_request(req, DMA_BIDIRECTIONAL, len);
			CHECK(req->nr > 1 || gaps);
			CHECK_REMOTE(req, 0, set->want, len);
			remote_scribble(req, 0, set->want, len);
			end_request(req);
			CHECK_PAGES(set);
		}
	}
}

static void check_long_io(size_t len)
{
	struct page_set *set = new_page_set(SZ_128K, get_order(SZ_64K));
	struct test_io *req = NEW_REQUEST(NULL, .max_len = len);
	size_t at = 0;
	u32 i;

	add_repeated(req->io, set, len);
	start_request(req, DMA_TO_DEVICE, len);
	for (i = 0; i < req->nr; i++) {
		CHECK_REMOTE(req, at, set->want + at % set->size, 16);
		at += req->segs[i].len;
		CHECK_REMOTE(req, at - 16, set->want + (at - 16) % set->size, 16);
	}
	end_request(req);
}

/* Longer than most drivers' MRs, and than irdma's can safely be. */
static void split_at_the_device_limit(void)
{
	check_long_io(3 * SZ_1M);
}

/* Longer than qedr's can safely be. */
static void very_long(void)
{
	check_long_io(SZ_64M);
}

static void short_coverage(void)
{
	struct page_set *set = new_page_set(4 * PAGE_SIZE, 0);
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 2, PAGE_SIZE, 0);
	u32 by_attr;

	/* The room is short in the call, and then in the I/O. Neither needs more MRs than two. */
	for (by_attr = 0; by_attr < 2; by_attr++) {
		struct test_io *req = NEW_REQUEST(mrs, .max_len = PAGE_SIZE, .max_parts = 4,
						  .max_segs = by_attr ? 2 : 4,
						  .flags = FRAGBUF_IO_PARTIAL);

		add_islands(req, set, 4);
		CHECK_OK(fragbuf_io_map(req->io, DMA_FROM_DEVICE));
		req->nr = by_attr ? 4 : 2;
		CHECK_EQ(fragbuf_io_register(req->io, mrs, IB_ACCESS_REMOTE_WRITE, req->segs,
					     &req->nr, GFP_KERNEL), 2 * ISLAND_LEN);
		CHECK(req->nr == 2 && !req->segs[2].len);
		CHECK_EQ(run_chain(fragbuf_io_prep_reg(req->io, NULL), NULL, IB_WR_REG_MR), 2);
		remote_scribble(req, ISLAND_LEN, set->want + ISLAND_AT(1), ISLAND_LEN);
		end_request(req);
		CHECK_PAGES(set);
	}
}

/* Where a part starts within a page; the ends of the page are the worst places. */
static size_t awkward_offset(void)
{
	static const size_t offsets[] = { 0, 1, PAGE_SIZE / 2, PAGE_SIZE - 1 };

	return random_below(4) ? offsets[random_below(4)] : random_below(PAGE_SIZE);
}

/* Adds @len bytes in @parts parts, each in pages of its own, and copies them to @want. */
static void add_awkward_parts(struct test_io *req, struct page_set *set, size_t len, u32 parts,
			      u8 *want)
{
	size_t at = 0, part;

	for (; len; len -= part, want += part, parts--) {
		part = random_below(2) ? awkward_offset() + 2 : random_below(len) + 1;
		part = parts == 1 ? len : min(part, len);
		at = PAGE_ALIGN(at) + awkward_offset();
		add_bytes(req, set, at, part);
		memcpy(want, set->want + at, part);
		at += part;
	}
}

static bool try_a_query(struct page_set *set, u8 *want)
{
	struct fragbuf_io_attr attr = {
		.max_len	= random_below(12 * PAGE_SIZE) + 1,
		.max_parts	= random_below(3) + 1,
		.max_segs	= random_below(12) + 1,
	};
	struct fragbuf_mr_pool_attr mr_attr = {
		.max_len	= random_below(2) * (random_below(6 * PAGE_SIZE) + 1),
		.flags		= random_below(3) ? 0 : FRAGBUF_MR_POOL_GAPS,
	};
	struct fragbuf_io_limits limits;
	struct test_io *req;
	int i;

	CHECK_OK(fragbuf_io_query(env.dev, &attr, &mr_attr, &limits));
	CHECK(limits.max_len <= attr.max_len && limits.max_mrs <= attr.max_segs);
	/* A head, a body and a tail for each part are all that a bounce buffer can make of it. */
	CHECK(limits.max_len || attr.max_segs < 3 * attr.max_parts);
	if (!limits.max_len)
		return false;

	req = new_request(new_mr_pool(env.pd, limits.max_mrs, limits.mr_len, mr_attr.flags), attr);
	for (i = 0; i < 4; i++) {
		add_awkward_parts(req, set, limits.max_len, attr.max_parts, want);
		CHECK_OK(fragbuf_io_map(req->io, DMA_TO_DEVICE));
		if (try_register(req, IB_ACCESS_REMOTE_READ, GFP_KERNEL) != limits.max_len)
			FAIL("%zu bytes in %u parts do not go into %u MRs of %zu, with flags %u",
			     limits.max_len, attr.max_parts, limits.max_mrs, limits.mr_len,
			     mr_attr.flags);
		CHECK(2 * req->nr <= limits.max_send_wr);
		if (i == 0 && env.adapter) {
			run_chain(fragbuf_io_prep_reg(req->io, NULL), NULL, IB_WR_REG_MR);
			CHECK_REMOTE(req, 0, want, limits.max_len);
			end_request(req);
		}
		CHECK_OK(fragbuf_io_finish(req->io, NULL));
	}
	return true;
}

static void queried_length_registers(void)
{
	struct page_set *sets[] = {
		new_page_set(20 * PAGE_SIZE, 0), new_page_set(20 * PAGE_SIZE, 2),
	};
	u8 *want = scratch(12 * PAGE_SIZE);
	int done = 0;

	while (done < 16)
		done += try_a_query(sets[done % 2], want);
}

static void query_answers(void)
{
	struct fragbuf_mr_pool_attr mr_attr = {};
	struct fragbuf_device_limits device;
	struct fragbuf_io_attr attr = {};
	struct fragbuf_io_limits limits;

	fragbuf_query_device(env.dev, &device);
	attr.max_segs = REQUEST_SEGS;
	CHECK_OK(fragbuf_io_query(env.dev, &attr, NULL, &limits));
	CHECK(limits.memory);
	if (!device.max_mr_len) {
		CHECK(!limits.max_len && !limits.mr_len && !limits.max_mrs && !limits.max_send_wr);
		return;
	}
	CHECK_EQ(limits.max_len, SZ_1M);
	CHECK(limits.mr_len <= device.max_mr_len);

	/* With one key, a part that starts inside a page needs a device that keeps its offset. */
	attr.max_segs = 0;
	CHECK_OK(fragbuf_io_query(env.dev, &attr, NULL, &limits));
	if (dma_setup() != DMA_BOUNCE)
		CHECK(limits.max_len >= min_t(size_t, SZ_1M, device.max_mr_len - PAGE_SIZE));
	attr.max_parts = 3;
	CHECK_OK(fragbuf_io_query(env.dev, &attr, NULL, &limits));
	CHECK_EQ(limits.max_len, 0);

	mr_attr.max_len = device.max_mr_len + 1;
	CHECK_EQ(fragbuf_io_query(env.dev, &attr, &mr_attr, &limits), -EMSGSIZE);
}

const struct test_case io_keys_cases[] = {
	CASE(sges_send_any_part, ON_EVERY, "no-fastreg"),
	CASE(sges_receive, ON_EVERY),
	CASE(sges_out_of_range, ON_ADAPTER),
	CASE(one_mapping_call, ON_ADAPTER | IF_IOMMU),
	CASE(bounce_buffer_runs_out, ON_ADAPTER | IF_BOUNCE),
	CASE(no_more_than_was_asked, ON_ANY),
	CASE(no_access_lingers, ON_ADAPTER),
	CASE(old_keys_stay_dead, ON_ADAPTER, "qedr"),
	CASE(segments_hide_the_address, ON_ANY, "hfi1"),
	CASE(split_at_gaps, ON_EVERY),
	CASE(split_at_the_mr_length, ON_ANY, "generic"),
	CASE(split_at_the_device_limit, ON_EVERY),
	CASE(very_long, ON_ADAPTER | IF_NO_BOUNCE, "qedr"),
	CASE(short_coverage, ON_ANY),
	CASE(queried_length_registers, ON_EVERY),
	CASE(query_answers, ON_EVERY, "no-fastreg"),
	{}
};
