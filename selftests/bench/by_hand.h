/* SPDX-License-Identifier: GPL-2.0 */
/* The baselines: what a client writes without fragbuf. */
#ifndef FRAGBUF_BENCH_BY_HAND_H
#define FRAGBUF_BENCH_BY_HAND_H

#include <linux/bvec.h>

#include "bench.h"

/* A buffer: two arrays, and a kmalloc and a mapping for each 4 KiB. */
struct plain {
	void **memory;
	struct ib_sge *sge;
	u32 count;
};

int plain_alloc(struct plain *plain, struct ib_pd *pd, size_t size);
void plain_free(struct plain *plain, struct ib_pd *pd);

/* An I/O of up to 1 MiB, the way of nvme-rdma. Its MRs are on a locked list. */
#define HAND_PAGES	(SZ_1M / PAGE_SIZE)

struct hand_pool {
	spinlock_t lock;	/* for mrs */
	struct list_head mrs;
} ____cacheline_aligned;

struct hand_io {
	struct ib_device *dev;
	struct hand_pool *pool;
	enum dma_data_direction dir;
	struct ib_mr *mr;
	struct ib_reg_wr reg;
	struct ib_send_wr inv;
	struct fragbuf_seg seg;
	u32 runs;
	struct scatterlist sg[HAND_PAGES];
	struct page *pinned[HAND_PAGES];
};

int hand_pool_fill(struct hand_pool *pool, struct ib_pd *pd, u32 count);
void hand_pool_empty(struct hand_pool *pool);
struct hand_io *hand_io_alloc(struct ib_pd *pd, struct hand_pool *pool,
			      enum dma_data_direction dir);

static __always_inline struct ib_mr *hand_pool_get(struct hand_pool *pool)
{
	unsigned long flags;
	struct ib_mr *mr;

	spin_lock_irqsave(&pool->lock, flags);
	mr = list_first_entry(&pool->mrs, struct ib_mr, qp_entry);
	list_del(&mr->qp_entry);
	spin_unlock_irqrestore(&pool->lock, flags);
	return mr;
}

static __always_inline void hand_pool_put(struct hand_pool *pool, struct ib_mr *mr)
{
	unsigned long flags;

	spin_lock_irqsave(&pool->lock, flags);
	list_add(&mr->qp_entry, &pool->mrs);
	spin_unlock_irqrestore(&pool->lock, flags);
}

/* Each is a physically contiguous run already, as in a bio. */
static __always_inline void hand_add_bvecs(struct hand_io *io, const struct bio_vec *bvecs,
					   u32 count)
{
	u32 i;

	for (i = 0; i < count; i++)
		sg_set_page(&io->sg[i], bvecs[i].bv_page, bvecs[i].bv_len, bvecs[i].bv_offset);
	io->runs = count;
}

static __always_inline void hand_add_pages(struct hand_io *io, struct page **pages, u32 count)
{
	u32 first, end, runs = 0;

	for (first = 0; first < count; first = end) {
		for (end = first + 1; end < count && pages[end] == pages[end - 1] + 1; end++)
			;
		sg_set_page(&io->sg[runs++], pages[first], (end - first) * PAGE_SIZE, 0);
	}
	io->runs = runs;
}

static __always_inline void hand_finish(struct hand_io *io)
{
	hand_pool_put(io->pool, io->mr);
	ib_dma_unmap_sg(io->dev, io->sg, io->runs, io->dir);
}

/* Takes an MR, maps what was added, and builds the REG_MR. */
static __always_inline int hand_register(struct hand_io *io)
{
	struct ib_mr *mr;
	int mapped;

	mapped = ib_dma_map_sg(io->dev, io->sg, io->runs, io->dir);
	if (!mapped)
		return -ENOMEM;

	mr = hand_pool_get(io->pool);
	io->mr = mr;
	if (ib_map_mr_sg(mr, io->sg, mapped, NULL, SZ_4K) < mapped) {
		hand_finish(io);
		return -EIO;
	}
	ib_update_fast_reg_key(mr, ib_inc_rkey(mr->rkey));
	io->reg.wr.opcode = IB_WR_REG_MR;
	io->reg.wr.num_sge = 0;
	io->reg.mr = mr;
	io->reg.key = mr->rkey;
	io->reg.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE;
	io->seg = (struct fragbuf_seg){ .addr = mr->iova, .len = mr->length, .rkey = mr->rkey };
	return 0;
}

static __always_inline void hand_prep_inv(struct hand_io *io)
{
	io->inv.opcode = IB_WR_LOCAL_INV;
	io->inv.send_flags = IB_SEND_SIGNALED;
	io->inv.ex.invalidate_rkey = io->mr->rkey;
}

static inline bool hand_invalidated_by(const struct hand_io *io, const struct ib_wc *wc)
{
	return (wc->wc_flags & IB_WC_WITH_INVALIDATE) && wc->ex.invalidate_rkey == io->mr->rkey;
}

#endif /* FRAGBUF_BENCH_BY_HAND_H */
