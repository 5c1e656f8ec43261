// SPDX-License-Identifier: GPL-2.0
/* I/Os of random layouts, and of the longest lists: a key must reach their bytes and no others. */
#include "mlx5.h"
#include "request.h"

#define BLOCKS		4
#define BLOCK_LEN	SZ_4M
#define MAX_PIECES	300
#define FEW_PIECES	32
#define GUARD		32
#define FILL		0xa5

enum layout { ONE_RUN, FOLIOS, PAGES, GAPS, NR_LAYOUTS };

static struct rig {
	struct model_conn *conn;
	struct page *blocks[BLOCKS];
	struct bio_vec pieces[MAX_PIECES];
	struct fragbuf_seg segs[MAX_PIECES];
	u32 nr_pieces;
	size_t len;
} *rig;

static void free_block(void *page)
{
	put_page(page);
}

static struct page *new_block(size_t size)
{
	return keep(MUST(alloc_pages(GFP_KERNEL | __GFP_COMP, get_order(size))), free_block);
}

static u32 count_pieces(enum layout layout)
{
	if (layout == ONE_RUN)
		return 1;
	return 1 + random_below(layout == PAGES ? MAX_PIECES : FEW_PIECES);
}

/* Lays pieces out upwards, never touching. Only the ends of FOLIOS and PAGES are ragged. */
static void lay_out(enum layout layout, size_t most)
{
	u32 unit = layout == FOLIOS ? SZ_8K << random_below(9) : PAGE_SIZE;
	u32 want = count_pieces(layout), block = 0, at = 0, count;

	for (rig->len = 0, count = 0; count < want; count++) {
		u32 len = unit, cut = 0;

		if (layout == ONE_RUN) {
			len = 1 + random_below(SZ_1K << random_below(12));
			at = 2 * GUARD + random_below(SZ_2M - 4 * GUARD);
		} else if (layout == GAPS) {
			len = 1 + random_below(SZ_32K);
			at += 2 * GUARD + random_below(SZ_8K);
		} else {
			at = ALIGN(at + 1, unit);
			if (!count)
				cut = random_below(2) * random_below(len);
			else if (count == want - 1)
				len -= random_below(2) * random_below(len);
		}
		if (at + len > BLOCK_LEN) {
			block++;
			at = unit;
		}
		if (block == BLOCKS || (count && rig->len + len > most))
			break;
		rig->pieces[count] = (struct bio_vec){
			rig->blocks[block] + PFN_DOWN(at + cut), len - cut, offset_in_page(at + cut)
		};
		rig->len += len - cut;
		at += len;
	}
	rig->nr_pieces = count;
}

enum walk { FILL_SINK, FILL_SOURCE, VERIFY };

/* Each piece has guards around it. After the transfer it holds the server's data. */
static void walk(enum walk walk)
{
	const u8 *data = rig->conn->server.data;
	const struct bio_vec *piece;
	u32 done, part;
	size_t at = 0;

	for (piece = rig->pieces; piece < rig->pieces + rig->nr_pieces; piece++) {
		u8 *from = page_address(piece->bv_page) + piece->bv_offset;
		u8 *end = from + piece->bv_len;
		u32 after = min_t(u32, GUARD, -virt_to_phys(end) & (BLOCK_LEN - 1));

		if (walk == VERIFY)
			CHECK(!memchr_inv(from - GUARD, FILL, GUARD) &&
			      !memchr_inv(end, FILL, after));
		else
			memset(from - GUARD, FILL, GUARD + piece->bv_len + after);
		for (done = 0; done < piece->bv_len; done += part, at += part) {
			part = min_t(u32, piece->bv_len - done, SERVER_PERIOD - at % SERVER_PERIOD);
			if (walk == VERIFY)
				CHECK_BYTES(from + done, data + at % SERVER_PERIOD, part);
			else if (walk == FILL_SOURCE)
				memcpy(from + done, data + at % SERVER_PERIOD, part);
		}
	}
}

/* The chain's last work request is signaled. */
static void post(struct ib_send_wr *wr, struct ib_wc *wc)
{
	CHECK_OK(ib_post_send(rig->conn->qp, wr, NULL));
	while (env.model->step())
		;
	CHECK_EQ(ib_poll_cq(rig->conn->cq, 1, wc), 1);
	CHECK_EQ(wc->status, IB_WC_SUCCESS);
}

static void post_regs(struct fragbuf_io *io)
{
	struct ib_rdma_wr nothing = {
		.wr.opcode = IB_WR_RDMA_WRITE, .wr.send_flags = IB_SEND_SIGNALED,
	};
	struct ib_wc wc;

	post(MUST(fragbuf_io_prep_reg(io, &nothing.wr)), &wc);
}

static void end_keys(struct fragbuf_io *io)
{
	struct ib_wc wc;

	post(MUST(fragbuf_io_prep_inv(io, NULL, 1)), &wc);
	CHECK_OK(fragbuf_io_finish(io, &wc));
}

static void one_io(struct fragbuf_mr_pool *pool, enum layout layout, size_t most)
{
	enum dma_data_direction dir = random_below(2) ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
	bool is_source = dir == DMA_TO_DEVICE;
	struct fragbuf_region *region = NULL;
	struct fragbuf_seg *seg;
	struct fragbuf_io *io;
	struct iov_iter iter;
	u32 nr = MAX_PIECES;
	size_t at = 0;

	lay_out(layout, most);
	walk(is_source ? FILL_SOURCE : FILL_SINK);
	iov_iter_bvec(&iter, is_source ? WRITE : READ, rig->pieces, rig->nr_pieces, rig->len);
	if (random_below(2))
		region = kept_region(MUST(fragbuf_region_pin(env.dev, &iter, rig->len, dir,
							     GFP_KERNEL)));
	io = NEW_IO(.max_len = SZ_16M, .max_parts = MAX_PIECES, .max_segs = MAX_PIECES);
	if (region) {
		CHECK_OK(fragbuf_io_map_region(io, region, 0, rig->len, dir));
		CHECK_EQ(fragbuf_io_register(io, pool, access_for(dir), rig->segs, &nr, GFP_KERNEL),
			 rig->len);
	} else {
		CHECK_EQ(fragbuf_io_register_iter(io, pool, &iter, rig->len, rig->segs, &nr,
						  GFP_KERNEL), rig->len);
	}

	post_regs(io);
	for (seg = rig->segs; seg < rig->segs + nr; at += seg++->len) {
		CHECK_OK(server_move(&rig->conn->server, seg->rkey, seg->addr, seg->len, at,
				     is_source));
		CHECK(!env.model->reaches(seg->rkey, seg->addr - 1, 1));
		CHECK(!env.model->reaches(seg->rkey, seg->addr + seg->len, 1));
	}
	CHECK_EQ(at, rig->len);
	end_keys(io);
	for (seg = rig->segs; seg < rig->segs + nr; seg++)
		CHECK(!env.model->reaches(seg->rkey, seg->addr, 1));
	drop_after(pool);
	walk(VERIFY);
}

static void new_rig(void)
{
	rig = (struct rig *)scratch(sizeof(*rig));
	rig->conn = new_model_conn(2 * MAX_PIECES, IB_POLL_DIRECT);
	env.model->hold(true);
}

static void random_layouts(void)
{
	static const struct fragbuf_mr_pool_attr pools[] = {
		{ .count = 2 * FEW_PIECES, .max_len = SZ_16M },
		{ .count = 2 * FEW_PIECES, .max_len = SZ_16M, .flags = FRAGBUF_MR_POOL_GAPS },
		{ .count = 2 * FEW_PIECES, .max_len = SZ_512K, .max_page_size = SZ_64K },
	};
	u32 i, round;

	new_rig();
	for (i = 0; i < BLOCKS; i++)
		rig->blocks[i] = new_block(BLOCK_LEN);
	for (i = 0; i < ARRAY_SIZE(pools); i++) {
		struct fragbuf_mr_pool *pool = MUST(fragbuf_mr_pool_create(env.pd, &pools[i]));

		kept_mr_pool(pool);
		for (round = 0; round < 20 + env.calls / 1000; round++)
			one_io(pool, round % NR_LAYOUTS, round % 5 ? SZ_2M : SZ_8M);
		drop(pool);
	}
}

/* One page again and again, so that no two are adjacent. Returns whether one key held them all. */
static bool one_key_for(u32 count, u32 flags)
{
	struct page **pages = (struct page **)scratch(count * sizeof(*pages));
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, SZ_256M, flags);
	struct page *page = new_block(PAGE_SIZE);
	struct fragbuf_io *io = NEW_IO(.max_len = SZ_256M);
	size_t len = (size_t)count * PAGE_SIZE;
	struct fragbuf_seg seg;
	u32 nr = 1;
	bool fits;

	memcpy(page_address(page), rig->conn->server.data, PAGE_SIZE);
	memset_p((void **)pages, page, count);
	CHECK_EQ(fragbuf_io_add_pages(io, pages, 0, len), len);
	CHECK_OK(fragbuf_io_map(io, DMA_TO_DEVICE));
	fits = fragbuf_io_register(io, pool, IB_ACCESS_REMOTE_READ, &seg, &nr, GFP_KERNEL) == len;
	if (fits) {
		post_regs(io);
		CHECK_OK(server_move(&rig->conn->server, seg.rkey, seg.addr + len - PAGE_SIZE,
				     PAGE_SIZE, 0, true));
		end_keys(io);
	}
	drop_after(rig->conn);
	return fits;
}

/* The driver counts the entries of a list with gaps in 16 bits, after rounding up to four. */
static void longest_lists(void)
{
	if (dma_setup() != DMA_DIRECT)
		test_leave_out("needs direct DMA");
	new_rig();
	CHECK(one_key_for(SZ_64K, 0));
	CHECK(one_key_for(SZ_64K - 4, FRAGBUF_MR_POOL_GAPS));
	CHECK(!one_key_for(SZ_64K - 3, FRAGBUF_MR_POOL_GAPS));
}

const struct test_case mlx5_layouts_cases[] = {
	CASE(random_layouts, ON_MODEL),
	CASE(longest_lists, ON_MODEL),
	{}
};
