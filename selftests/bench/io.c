// SPDX-License-Identifier: GPL-2.0
/* One I/O of file data (map, register, take back, release), beside the same by hand. */
#include <linux/vmalloc.h>

#include "bench.h"

#define PAGES		(SZ_1M / PAGE_SIZE)
#define FOLIOS		(SZ_1M / SZ_64K)
#define LONGEST		SZ_64M
#define ACCESS		IB_ACCESS_REMOTE_WRITE

/* One MiB of memory, as both kinds of input. */
struct layout {
	struct page *pages[PAGES];
	struct bio_vec bvecs[PAGES];
	u32 nr_bvecs;
};

static struct layout scattered, adjacent, folios;

/* What NFS and NVMe keep: a locked list of MRs, each with a scatterlist. */
struct hand_mr {
	struct list_head link;
	struct ib_mr *mr;
	struct scatterlist sg[PAGES + 1];
};

static DEFINE_SPINLOCK(hand_lock);
static LIST_HEAD(hand_mrs);

static noinline bool by_hand(struct ib_device *dev, struct page **pages, u32 count)
{
	struct hand_mr *hand;
	unsigned long flags;
	int mapped, i;
	bool whole;

	spin_lock_irqsave(&hand_lock, flags);
	hand = list_first_entry(&hand_mrs, struct hand_mr, link);
	list_del(&hand->link);
	spin_unlock_irqrestore(&hand_lock, flags);

	for (i = 0; i < count; i++)
		sg_set_page(&hand->sg[i], pages[i], PAGE_SIZE, 0);
	mapped = ib_dma_map_sg(dev, hand->sg, count, DMA_FROM_DEVICE);
	whole = mapped && ib_map_mr_sg(hand->mr, hand->sg, mapped, NULL, PAGE_SIZE) == mapped;
	ib_update_fast_reg_key(hand->mr, ib_inc_rkey(hand->mr->rkey));
	if (mapped)
		ib_dma_unmap_sg(dev, hand->sg, count, DMA_FROM_DEVICE);

	spin_lock_irqsave(&hand_lock, flags);
	list_add(&hand->link, &hand_mrs);
	spin_unlock_irqrestore(&hand_lock, flags);
	return whole;
}

static u64 hand_cost(struct bench *b, struct layout *memory, size_t len)
{
	static struct hand_mr hand;
	u64 cost;

	hand.mr = ib_alloc_mr(b->pd, IB_MR_TYPE_MEM_REG, PAGES + 1);
	if (IS_ERR(hand.mr)) {
		b->failed = true;
		return 0;
	}
	sg_init_table(hand.sg, PAGES + 1);
	list_add(&hand.link, &hand_mrs);
	cost = MEASURE(20, b->failed |= !by_hand(b->pd->device, memory->pages, PFN_UP(len)));
	list_del(&hand.link);
	ib_dereg_mr(hand.mr);
	return cost;
}

struct io_bench {
	struct fragbuf_io *io;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_seg segs[LONGEST / SZ_1M];
};

/* The rest of a request whose @len bytes are added. Unlike by hand, it builds the work requests. */
static __always_inline bool move(struct io_bench *ib, size_t len)
{
	static const struct ib_wc done = { .status = IB_WC_SUCCESS, .opcode = IB_WC_LOCAL_INV };
	u32 nr = ARRAY_SIZE(ib->segs);
	bool whole;

	whole = !fragbuf_io_map(ib->io, DMA_FROM_DEVICE) &&
		fragbuf_io_register(ib->io, ib->mrs, ACCESS, ib->segs, &nr, GFP_ATOMIC) == len &&
		fragbuf_io_prep_reg(ib->io, NULL) && fragbuf_io_prep_inv(ib->io, NULL, 1);
	return !fragbuf_io_finish(ib->io, &done) && whole;
}

static noinline bool io_of_pages(struct io_bench *ib, struct page **pages, size_t len)
{
	ssize_t added = fragbuf_io_add_pages(ib->io, pages, 0, len);

	return move(ib, len) && added == len;
}

static noinline bool io_of_bvecs(struct io_bench *ib, struct iov_iter iter)
{
	size_t len = iov_iter_count(&iter);
	ssize_t added = fragbuf_io_add_iter(ib->io, &iter, len);

	return move(ib, len) && added == len;
}

static noinline bool wrap_of_bvecs(struct io_bench *ib, struct ib_pd *pd, struct iov_iter iter)
{
	size_t len = iov_iter_count(&iter);
	struct fragbuf *buf = fragbuf_wrap(pd, &iter, len, GFP_KERNEL);
	struct fragbuf_mr *mr;
	bool whole;

	if (IS_ERR(buf))
		return false;
	mr = fragbuf_mr_pool_get(ib->mrs, buf, 0, len, ACCESS, GFP_ATOMIC);
	whole = !IS_ERR(mr) && !fragbuf_mr_prep_remote(mr) && !fragbuf_received(buf, len);
	fragbuf_mr_put(mr);
	fragbuf_free(buf);
	return whole;
}

static struct iov_iter iter_over(struct layout *memory, size_t len)
{
	struct iov_iter iter;

	iov_iter_bvec(&iter, READ, memory->bvecs, memory->nr_bvecs, len);
	return iter;
}

static void scattered_rows(struct bench *b, struct io_bench *ib, size_t len, u32 io_target,
			   u32 wrap_target)
{
	struct iov_iter iter = iter_over(&scattered, len);
	u64 hand = hand_cost(b, &scattered, len);

	row(b, MEASURE(20, b->failed |= !io_of_pages(ib, scattered.pages, len)), hand, io_target,
	    "by hand", "I/O, %zu KiB of scattered pages", len / SZ_1K);
	row(b, MEASURE(20, b->failed |= !io_of_bvecs(ib, iter)), hand, io_target, "by hand",
	    "I/O, %zu KiB of scattered bvecs", len / SZ_1K);
	row(b, MEASURE(20, b->failed |= !wrap_of_bvecs(ib, b->pd, iter)), hand, wrap_target,
	    "by hand", "wrap + MR pool, %zu KiB of scattered bvecs", len / SZ_1K);
}

static void joined_rows(struct bench *b, struct io_bench *ib)
{
	struct iov_iter iter = iter_over(&folios, SZ_1M);

	row(b, MEASURE(20, b->failed |= !io_of_bvecs(ib, iter)), hand_cost(b, &folios, SZ_1M), 50,
	    "by hand", "I/O, 1 MiB in 64 KiB folios");
	row(b, MEASURE(20, b->failed |= !io_of_pages(ib, adjacent.pages, SZ_1M)),
	    hand_cost(b, &adjacent, SZ_1M), 50, "by hand", "I/O, 1 MiB of adjacent pages");
}

/* The same pages again and again, which costs what different ones would. */
static void length_rows(struct bench *b, struct io_bench *ib)
{
	struct page **pages = vmalloc(PFN_UP(LONGEST) * sizeof(*pages));
	u64 first = 0, cost;
	size_t i, len;

	for (i = 0; pages && i < PFN_UP(LONGEST); i++)
		pages[i] = scattered.pages[i % PAGES];
	for (len = SZ_1M; pages && len <= LONGEST; len *= 4) {
		cost = div_u64(MEASURE(1, b->failed |= !io_of_pages(ib, pages, len)), len / SZ_1M);
		first = first ?: cost;
		if (len > SZ_1M)
			row(b, cost, first, 115, "1 MiB", "I/O, a MiB of %zu MiB", len / SZ_1M);
	}
	vfree(pages);
}

static void memory_row(struct bench *b)
{
	struct fragbuf_io_attr attr = { .max_len = SZ_1M };
	struct fragbuf_io_limits limits;

	b->failed |= !!fragbuf_io_query(b->pd->device, &attr, NULL, &limits);
	row(b, limits.memory, 12 * SZ_1K, 100, "bytes", "bytes asked for, an idle I/O of 1 MiB");
}

static void describe(struct layout *memory, struct page *block, u32 pages_a_bvec, u32 stride)
{
	u32 i;

	for (i = 0; i < PAGES; i++)
		memory->pages[i] = block + i / pages_a_bvec * stride + i % pages_a_bvec;
	memory->nr_bvecs = PAGES / pages_a_bvec;
	for (i = 0; i < memory->nr_bvecs; i++)
		memory->bvecs[i] = (struct bio_vec){
			.bv_page	= block + i * stride,
			.bv_len		= pages_a_bvec * PAGE_SIZE,
		};
}

void bench_io(struct bench *b)
{
	struct fragbuf_mr_pool_attr mr_attr = {
		.name		= "bench",
		.count		= LONGEST / SZ_1M,
		.max_len	= SZ_1M,
	};
	struct fragbuf_io_attr attr = { .max_len = LONGEST, .max_segs = mr_attr.count };
	struct page *block = alloc_pages(GFP_KERNEL | __GFP_ZERO | __GFP_COMP, get_order(SZ_2M));
	bool iommu = b->pd->device->dma_device && device_iommu_mapped(b->pd->device->dma_device);
	static struct io_bench ib;

	ib.io = fragbuf_io_alloc(b->pd, &attr, GFP_KERNEL);
	ib.mrs = fragbuf_mr_pool_create(b->pd, &mr_attr);
	if (!block || IS_ERR(ib.io) || IS_ERR(ib.mrs)) {
		seq_puts(b->seq, "I/O: no memory for it, or no MRs of 1 MiB\n");
		goto out;
	}

	describe(&scattered, block, 1, 2);
	describe(&adjacent, block, 1, 1);
	describe(&folios, block, PAGES / FOLIOS, 2 * PAGES / FOLIOS);
	scattered_rows(b, &ib, PAGE_SIZE, 175, iommu ? 146 : 329);
	scattered_rows(b, &ib, SZ_64K, 125, 200);
	scattered_rows(b, &ib, SZ_1M, 115, 175);
	joined_rows(b, &ib);
	length_rows(b, &ib);
	memory_row(b);
out:
	fragbuf_mr_pool_destroy(ib.mrs);
	fragbuf_io_free(ib.io);
	if (block)
		put_page(block);
}
