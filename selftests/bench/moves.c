// SPDX-License-Identifier: GPL-2.0
/* One I/O of file data (map, register, take back, release), with fragbuf and by hand. */
#include "moves.h"

#define ACCESS		IB_ACCESS_REMOTE_WRITE

struct hand_mr {
	struct list_head link;
	struct ib_mr *mr;
	struct scatterlist sg[MOVE_PAGES + 1];
};

/* To be emptied even if the benchmark is marked as failed. */
void hand_pool_fill(struct bench *b, struct hand_pool *pool, u32 count)
{
	spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->mrs);
	while (count--) {
		struct hand_mr *hand = kmalloc(sizeof(*hand), GFP_KERNEL);

		if (hand)
			hand->mr = ib_alloc_mr(b->pd, IB_MR_TYPE_MEM_REG, MOVE_PAGES + 1);
		if (!hand || IS_ERR(hand->mr)) {
			kfree(hand);
			b->failed = true;
			return;
		}
		sg_init_table(hand->sg, MOVE_PAGES + 1);
		list_add(&hand->link, &pool->mrs);
	}
}

void hand_pool_empty(struct hand_pool *pool)
{
	struct hand_mr *hand, *next;

	list_for_each_entry_safe(hand, next, &pool->mrs, link) {
		ib_dereg_mr(hand->mr);
		kfree(hand);
	}
}

bool by_hand(struct hand_pool *pool, struct ib_device *dev, struct page **pages, u32 count)
{
	struct hand_mr *hand;
	unsigned long flags;
	int mapped, i;
	bool whole;

	spin_lock_irqsave(&pool->lock, flags);
	hand = list_first_entry(&pool->mrs, struct hand_mr, link);
	list_del(&hand->link);
	spin_unlock_irqrestore(&pool->lock, flags);

	for (i = 0; i < count; i++)
		sg_set_page(&hand->sg[i], pages[i], PAGE_SIZE, 0);
	mapped = ib_dma_map_sg(dev, hand->sg, count, DMA_FROM_DEVICE);
	whole = mapped && ib_map_mr_sg(hand->mr, hand->sg, mapped, NULL, PAGE_SIZE) == mapped;
	ib_update_fast_reg_key(hand->mr, ib_inc_rkey(hand->mr->rkey));
	if (mapped)
		ib_dma_unmap_sg(dev, hand->sg, count, DMA_FROM_DEVICE);

	spin_lock_irqsave(&pool->lock, flags);
	list_add(&hand->link, &pool->mrs);
	spin_unlock_irqrestore(&pool->lock, flags);
	return whole;
}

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

bool io_of_pages(struct io_bench *ib, struct page **pages, size_t len)
{
	ssize_t added = fragbuf_io_add_pages(ib->io, pages, 0, len);

	return move(ib, len) && added == len;
}

bool io_of_bvecs(struct io_bench *ib, struct iov_iter iter)
{
	size_t len = iov_iter_count(&iter);
	ssize_t added = fragbuf_io_add_iter(ib->io, &iter, len);

	return move(ib, len) && added == len;
}

bool wrap_of_bvecs(struct io_bench *ib, struct ib_pd *pd, struct iov_iter iter)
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
