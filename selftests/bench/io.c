// SPDX-License-Identifier: GPL-2.0
/* An I/O of file data: map, register, learn of the peer's invalidate, release. */
#include <linux/vmalloc.h>

#include "by_hand.h"
#include "sources.h"

#define ACCESS		IB_ACCESS_REMOTE_WRITE
#define LONGEST		SZ_64M

static struct lane {
	struct fragbuf_io *io;
	struct fragbuf_mr_pool *mrs;
	struct hand_io *hand;
	struct iov_iter iter;
	struct page **pages;
	unsigned long address;
	struct fragbuf_region *region;
	size_t offset;
	size_t len;
	struct ib_wc reply;
	struct fragbuf_seg seg;
	bool is_out;
	struct hand_pool hand_mrs;
} lanes[MAX_LANES];

enum via {
	ITER,
	LOCAL_INV,	/* the same, but the peer does not invalidate */
	PAGES,
	REGION,		/* all of one */
	PART,		/* of a region of all the scattered pages, which the lanes share */
	WRAP,
};

static const struct ib_wc invalidated = { .wr_id = 1, .opcode = IB_WC_LOCAL_INV };

static struct fragbuf_region *make_region(struct bench *b, struct iov_iter iter)
{
	struct fragbuf_region *region;

	region = fragbuf_region_pin(b->pd->device, &iter, SIZE_MAX, DMA_FROM_DEVICE, GFP_KERNEL);
	b->failed |= IS_ERR(region);
	return region;
}

/* Each @sharing lanes in a row have one MR pool. */
static void make_lanes(struct bench *b, u32 count, enum via way, enum source kind, size_t len,
		       u32 sharing)
{
	struct fragbuf_io_attr attr = { .max_len = SZ_1M };
	struct fragbuf_mr_pool_attr mr_attr = {
		.name		= "bench",
		.count		= sharing,
		.max_len	= SZ_1M,
	};
	struct fragbuf_region *whole = NULL;
	u32 i;

	if (way == PART)
		whole = make_region(b, source_iter(SCATTERED, READ, 0, SOURCE_BYTES));
	for (i = 0; i < count; i++) {
		struct lane *lane = &lanes[i], *owner = lane - i % sharing;

		lane->iter = source_iter(kind, READ, i, len);
		lane->pages = source_pages(kind, i, len);
		lane->address = source_address(kind, i, len);
		lane->region = way == REGION ? make_region(b, lane->iter) : whole;
		lane->offset = whole ? SOURCE_BYTES - (i + 1) * len : 0;
		lane->len = len;
		lane->reply.opcode = IB_WC_RECV;
		lane->reply.wc_flags = IB_WC_WITH_INVALIDATE;
		lane->io = fragbuf_io_alloc(b->pd, &attr, GFP_KERNEL);
		lane->mrs = lane == owner ? fragbuf_mr_pool_create(b->pd, &mr_attr) : owner->mrs;
		b->failed |= IS_ERR(lane->io) || IS_ERR(lane->mrs);
		b->failed |= !!hand_pool_fill(&lane->hand_mrs, b->pd, lane == owner ? sharing : 0);
		lane->hand = hand_io_alloc(b->pd, &owner->hand_mrs, DMA_FROM_DEVICE);
		b->failed |= !lane->hand;
	}
}

static void end_lanes(u32 count)
{
	while (count--) {
		struct lane *lane = &lanes[count];

		fragbuf_io_free(lane->io);
		if (!count || lane->mrs != lane[-1].mrs)
			fragbuf_mr_pool_destroy(lane->mrs);
		if (!count || lane->region != lanes[0].region)
			fragbuf_region_free(lane->region);
		hand_pool_empty(&lane->hand_mrs);
		kvfree(lane->hand);
	}
}

/* These return true if they have failed. */
static __always_inline bool ours_register(struct lane *lane)
{
	u32 nr = 1;

	return fragbuf_io_register(lane->io, lane->mrs, ACCESS, &lane->seg, &nr,
				   GFP_ATOMIC) != lane->len || !fragbuf_io_prep_reg(lane->io, NULL);
}

static __always_inline bool ours_end(struct lane *lane, bool local_inv)
{
	struct fragbuf_io *io = lane->io;

	if (local_inv)
		return !fragbuf_io_prep_inv(io, NULL, 1) || fragbuf_io_finish(io, &invalidated);
	lane->reply.ex.invalidate_rkey = lane->seg.rkey;
	return !fragbuf_io_invalidated_by(io, &lane->reply) || fragbuf_io_finish(io, NULL);
}

static __always_inline void theirs_end(struct lane *lane, bool local_inv)
{
	struct hand_io *io = lane->hand;

	lane->reply.ex.invalidate_rkey = io->seg.rkey;
	if (local_inv || !hand_invalidated_by(io, &lane->reply))
		hand_prep_inv(io);
	hand_finish(io);
}

/* These two are all that follows the memory's adding. */
static __always_inline bool ours_mapped(struct lane *lane, bool local_inv)
{
	return ours_register(lane) || ours_end(lane, local_inv);
}

static __always_inline bool theirs_added(struct lane *lane, bool local_inv)
{
	if (hand_register(lane->hand))
		return true;
	theirs_end(lane, local_inv);
	return false;
}

static __always_inline bool ours_map_iter(struct lane *lane)
{
	struct iov_iter iter = lane->iter;

	return fragbuf_io_add_iter(lane->io, &iter, lane->len) < 0 ||
	       fragbuf_io_map(lane->io, DMA_FROM_DEVICE);
}

static __always_inline bool ours_of_iter(struct lane *lane, bool local_inv)
{
	return ours_map_iter(lane) || ours_mapped(lane, local_inv);
}

static __always_inline bool theirs_of_bvecs(struct lane *lane, bool local_inv)
{
	hand_add_bvecs(lane->hand, lane->iter.bvec, lane->iter.nr_segs);
	return theirs_added(lane, local_inv);
}

static __always_inline bool ours_of_pages(struct lane *lane)
{
	return fragbuf_io_add_pages(lane->io, lane->pages, 0, lane->len) < 0 ||
	       fragbuf_io_map(lane->io, DMA_FROM_DEVICE) || ours_mapped(lane, false);
}

static __always_inline bool theirs_of_pages(struct lane *lane, struct page **pages)
{
	hand_add_pages(lane->hand, pages, PFN_UP(lane->len));
	return theirs_added(lane, false);
}

static bool theirs_of_user(struct lane *lane)
{
	struct page **pages = lane->hand->pinned;
	int pinned = pin_user_pages_fast(lane->address, PFN_UP(lane->len), FOLL_WRITE, pages);
	bool failed = pinned != PFN_UP(lane->len) || theirs_of_pages(lane, pages);

	unpin_user_pages_dirty_lock(pages, max(pinned, 0), true);
	return failed;
}

static __always_inline bool ours_on_region(struct lane *lane)
{
	return fragbuf_io_map_region(lane->io, lane->region, lane->offset, lane->len,
				     DMA_FROM_DEVICE) || ours_mapped(lane, false);
}

/* For this side's own use, since a pooled MR gives no peer access to a wrap. */
static bool wrap_of_iter(struct lane *lane, struct ib_pd *pd)
{
	struct iov_iter iter = lane->iter;
	struct fragbuf *buf = fragbuf_wrap(pd, &iter, lane->len, GFP_KERNEL);
	struct fragbuf_mr *mr;
	struct ib_recv_wr wr;
	bool failed;

	if (IS_ERR(buf))
		return true;
	mr = fragbuf_mr_pool_get(lane->mrs, buf, 0, lane->len, IB_ACCESS_LOCAL_WRITE, GFP_ATOMIC);
	failed = IS_ERR(mr) || fragbuf_mr_prep_recv(mr, &wr) || fragbuf_received(buf, lane->len);
	fragbuf_mr_put(mr);
	fragbuf_free(buf);
	return failed;
}

/* By hand, user memory is pinned for each I/O. */
static __always_inline void their_batch(struct duel *duel, enum source kind)
{
	u32 i;

	if (kind >= USER_SMALL)
		BATCH(duel, BASELINE, i, theirs_of_user(&lanes[i]));
	else
		BATCH(duel, BASELINE, i, theirs_of_bvecs(&lanes[i], false));
}

static void io_row(struct bench *b, enum via way, enum source kind, size_t len)
{
	static const char * const names[] = {
		[ITER]		= "I/O",
		[LOCAL_INV]	= "I/O with LOCAL_INV",
		[PAGES]		= "I/O of a page array",
		[REGION]	= "I/O on a region",
		[PART]		= "I/O in a region of 4 MiB",
		[WRAP]		= "wrap and MR pool",
	};
	struct duel *duel = duel_start(b, lanes_for(len), "by hand", "%s, %zu KiB %s", names[way],
				       len / SZ_1K, source_names[kind]);
	u32 i;

	if (!duel || !has_source(kind))
		return;
	make_lanes(b, duel->lanes, way, kind, len, 1);
	while (duel_next_turn(duel)) {
		switch (way) {
		case ITER:
			BATCH(duel, OURS, i, ours_of_iter(&lanes[i], false));
			their_batch(duel, kind);
			break;
		case LOCAL_INV:
			BATCH(duel, OURS, i, ours_of_iter(&lanes[i], true));
			BATCH(duel, BASELINE, i, theirs_of_bvecs(&lanes[i], true));
			break;
		case PAGES:
			BATCH(duel, OURS, i, ours_of_pages(&lanes[i]));
			BATCH(duel, BASELINE, i, theirs_of_pages(&lanes[i], lanes[i].pages));
			break;
		case REGION:
		case PART:
			BATCH(duel, OURS, i, ours_on_region(&lanes[i]));
			their_batch(duel, kind);
			break;
		case WRAP:
			BATCH(duel, OURS, i, wrap_of_iter(&lanes[i], b->pd));
			their_batch(duel, kind);
		}
	}
	end_lanes(duel->lanes);
}

/* A burst's I/Os are those of @count lanes in a row. */
static bool begin_burst(enum side side, u32 nr, u32 count)
{
	struct lane *lane;

	for (lane = lanes + nr * count; count--; lane++) {
		if (side == OURS) {
			lane->is_out = !ours_map_iter(lane) && !ours_register(lane);
		} else {
			hand_add_bvecs(lane->hand, lane->iter.bvec, lane->iter.nr_segs);
			lane->is_out = !hand_register(lane->hand);
		}
	}
	return false;
}

static bool end_burst(enum side side, u32 nr, u32 count)
{
	bool failed = false;
	struct lane *lane;

	for (lane = lanes + nr * count; count--; lane++) {
		if (!lane->is_out)
			failed = true;
		else if (side == OURS)
			failed |= ours_end(lane, false);
		else
			theirs_end(lane, false);
	}
	return failed;
}

static void burst_row(struct bench *b, size_t len, u32 count)
{
	struct duel *duel = duel_start(b, lanes_for(len) / count, "by hand",
				       "I/O, %zu KiB scattered%s", len / SZ_1K, burst_name(count));

	if (!duel)
		return;
	make_lanes(b, duel->lanes * count, ITER, SCATTERED, len, count);
	duel_in_bursts(duel, count, begin_burst, end_burst);
	end_lanes(duel->lanes * count);
}

static void burst_rows(struct bench *b)
{
	if (nr_partners)
		burst_row(b, PAGE_SIZE, 1);
	burst_row(b, PAGE_SIZE, BURST);
	burst_row(b, SZ_64K, BURST);
}

static bool in_a_crowd(enum side side, u32 i)
{
	if (side == BASELINE)
		return theirs_of_bvecs(&lanes[i], false);
	return lanes[i].region ? ours_on_region(&lanes[i]) : ours_of_iter(&lanes[i], false);
}

static void crowd_row(struct bench *b, enum via way, size_t len)
{
	struct duel *duel = duel_start(b, 1, "by hand", "I/O, %zu KiB, %u CPUs on one MR pool%s",
				       len / SZ_1K, nr_partners + 1,
				       way == PART ? " and region" : "");

	if (!duel)
		return;
	make_lanes(b, nr_partners + 1, way, SCATTERED, len, nr_partners + 1);
	duel_in_a_crowd(duel, in_a_crowd);
	end_lanes(nr_partners + 1);
}

static void crowd_rows(struct bench *b)
{
	crowd_row(b, ITER, PAGE_SIZE);
	crowd_row(b, ITER, SZ_64K);
	crowd_row(b, PART, PAGE_SIZE);
}

static bool long_io(struct fragbuf_io *io, struct fragbuf_mr_pool *mrs, struct page **pages,
		    size_t len)
{
	static struct fragbuf_seg segs[LONGEST / SZ_1M];
	u32 nr = ARRAY_SIZE(segs);

	return fragbuf_io_add_pages(io, pages, 0, len) < 0 || fragbuf_io_map(io, DMA_FROM_DEVICE) ||
	       fragbuf_io_register(io, mrs, ACCESS, segs, &nr, GFP_ATOMIC) != len ||
	       !fragbuf_io_prep_reg(io, NULL) || !fragbuf_io_prep_inv(io, NULL, 1) ||
	       fragbuf_io_finish(io, &invalidated);
}

/* A long I/O of scattered pages by hand, with an MR for each MiB. */
struct long_hand {
	struct sg_table table;
	struct scatterlist *starts[LONGEST / SZ_1M];
	struct hand_pool mrs;
};

static bool long_io_by_hand(struct long_hand *hand, struct ib_device *dev, struct page **pages)
{
	struct sg_table *table = &hand->table;
	struct scatterlist *sg;
	bool failed = false;
	struct ib_mr *mr;
	int mapped;
	u32 i;

	for_each_sgtable_sg(table, sg, i)
		sg_set_page(sg, pages[i], PAGE_SIZE, 0);
	mapped = ib_dma_map_sg(dev, table->sgl, table->orig_nents, DMA_FROM_DEVICE);
	if (!mapped)
		return true;

	i = 0;
	list_for_each_entry(mr, &hand->mrs.mrs, qp_entry) {
		failed |= ib_map_mr_sg(mr, hand->starts[i++], HAND_PAGES, NULL, SZ_4K) < HAND_PAGES;
		ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	}
	ib_dma_unmap_sg(dev, table->sgl, table->orig_nents, DMA_FROM_DEVICE);
	return failed;
}

/* Code by hand knows beforehand where each MR starts, which only direct DMA allows. */
static void duel_long_by_hand(struct duel *duel, struct fragbuf_io *io, struct fragbuf_mr_pool *mrs,
			      struct page **pages, size_t len)
{
	static struct long_hand hand;
	struct bench *b = duel->b;
	struct scatterlist *sg;
	u32 i;

	if (sg_alloc_table(&hand.table, PFN_UP(len), GFP_KERNEL)) {
		b->failed = true;
		duel_print_failure(duel);
		return;
	}
	for_each_sgtable_sg(&hand.table, sg, i)
		if (i % HAND_PAGES == 0)
			hand.starts[i / HAND_PAGES] = sg;
	b->failed |= !!hand_pool_fill(&hand.mrs, b->pd, len / SZ_1M);

	duel->ops[BASELINE] = len / SZ_1M;
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, long_io(io, mrs, pages, len));
		BATCH(duel, BASELINE, i, long_io_by_hand(&hand, b->pd->device, pages));
	}
	hand_pool_empty(&hand.mrs);
	sg_free_table(&hand.table);
}

static bool has_direct_dma(struct bench *b)
{
	struct device *dev = b->pd->device->dma_device;

	return dev && !device_iommu_mapped(dev) && dma_max_mapping_size(dev) == SIZE_MAX;
}

/* In MRs of 1 MiB. The same pages come again and again, which costs what different ones would. */
static void length_row(struct bench *b, enum source kind, size_t len, bool by_hand)
{
	struct duel *duel = duel_start(b, 1, by_hand ? "by hand" : "1 MiB",
				       "a MiB of a long I/O, %zu MiB %s",
				       len / SZ_1M, source_names[kind]);
	struct fragbuf_mr_pool_attr mr_attr = { .count = len / SZ_1M, .max_len = SZ_1M };
	struct fragbuf_io_attr attr = { .max_len = len, .max_segs = mr_attr.count };
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_io *io;
	struct page **pages;
	u32 i;

	if (!duel)
		return;
	io = fragbuf_io_alloc(b->pd, &attr, GFP_KERNEL);
	mrs = fragbuf_mr_pool_create(b->pd, &mr_attr);
	pages = vmalloc(PFN_UP(len) * sizeof(*pages));
	b->failed = IS_ERR(io) || IS_ERR(mrs) || !pages;
	for (i = 0; pages && i < PFN_UP(len); i++)
		pages[i] = source_pages(kind, 0, SZ_1M)[i % HAND_PAGES];

	duel->ops[OURS] = len / SZ_1M;
	if (by_hand)
		duel_long_by_hand(duel, io, mrs, pages, len);
	while (!by_hand && duel_next_turn(duel)) {
		BATCH(duel, OURS, i, long_io(io, mrs, pages, len));
		BATCH(duel, BASELINE, i, long_io(io, mrs, pages, SZ_1M));
	}
	fragbuf_io_free(io);
	fragbuf_mr_pool_destroy(mrs);
	vfree(pages);
}

static void rows_of_each_length(struct bench *b, enum via way, enum source kind)
{
	io_row(b, way, kind, PAGE_SIZE);
	io_row(b, way, kind, SZ_64K);
	io_row(b, way, kind, SZ_1M);
}

void bench_io(struct bench *b)
{
	rows_of_each_length(b, ITER, SCATTERED);
	burst_rows(b);
	with_partners(b, burst_rows);
	io_row(b, ITER, ONE_FOLIO, SZ_64K);
	io_row(b, ITER, FOLIOS, SZ_1M);
	io_row(b, ITER, ONE_FOLIO, SZ_1M);
	rows_of_each_length(b, REGION, SCATTERED);
	io_row(b, REGION, ONE_FOLIO, SZ_1M);
	io_row(b, REGION, USER_SMALL, SZ_1M);
	io_row(b, REGION, USER_HUGE, SZ_1M);
	io_row(b, PART, SCATTERED, PAGE_SIZE);
	with_partners(b, crowd_rows);
	rows_of_each_length(b, ITER, USER_SMALL);
	rows_of_each_length(b, ITER, USER_HUGE);
	io_row(b, LOCAL_INV, SCATTERED, PAGE_SIZE);
	rows_of_each_length(b, PAGES, SCATTERED);
	io_row(b, PAGES, ADJACENT, SZ_1M);
	rows_of_each_length(b, WRAP, SCATTERED);
}

void bench_long_ios(struct bench *b)
{
	size_t len;

	for (len = SZ_4M; len <= LONGEST; len *= 4) {
		length_row(b, SCATTERED, len, false);
		length_row(b, ADJACENT, len, false);
	}
	for (len = SZ_1M; len <= LONGEST && has_direct_dma(b); len *= 4)
		length_row(b, SCATTERED, len, true);
}
