// SPDX-License-Identifier: GPL-2.0
/* The baselines: what a client writes without fragbuf. */
#include "by_hand.h"

void plain_free(struct plain *plain, struct ib_pd *pd)
{
	while (plain->count--) {
		ib_dma_unmap_single(pd->device, plain->sge[plain->count].addr, SZ_4K,
				    DMA_BIDIRECTIONAL);
		kfree(plain->memory[plain->count]);
	}
	kfree(plain->sge);
	kfree(plain->memory);
}

/* To be freed even if it fails. */
int plain_alloc(struct plain *plain, struct ib_pd *pd, size_t size)
{
	u32 count = DIV_ROUND_UP(size, SZ_4K);

	plain->count = 0;
	plain->memory = kmalloc_array(count, sizeof(*plain->memory), GFP_KERNEL);
	plain->sge = kmalloc_array(count, sizeof(*plain->sge), GFP_KERNEL);
	if (!plain->memory || !plain->sge)
		return -ENOMEM;

	for (; plain->count < count; plain->count++) {
		void *memory = kmalloc(SZ_4K, GFP_KERNEL);
		u64 dma;

		if (!memory)
			return -ENOMEM;
		dma = ib_dma_map_single(pd->device, memory, SZ_4K, DMA_BIDIRECTIONAL);
		if (ib_dma_mapping_error(pd->device, dma)) {
			kfree(memory);
			return -ENOMEM;
		}
		plain->memory[plain->count] = memory;
		plain->sge[plain->count] = (struct ib_sge){ dma, SZ_4K, pd->local_dma_lkey };
	}
	return 0;
}

/* To be emptied even if it fails. */
int hand_pool_fill(struct hand_pool *pool, struct ib_pd *pd, u32 count)
{
	spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->mrs);
	while (count--) {
		struct ib_mr *mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, HAND_PAGES + 1);

		if (IS_ERR(mr))
			return PTR_ERR(mr);
		list_add(&mr->qp_entry, &pool->mrs);
	}
	return 0;
}

void hand_pool_empty(struct hand_pool *pool)
{
	struct ib_mr *mr, *next;

	list_for_each_entry_safe(mr, next, &pool->mrs, qp_entry)
		ib_dereg_mr(mr);
}

/* For kvfree(). */
struct hand_io *hand_io_alloc(struct ib_pd *pd, struct hand_pool *pool,
			      enum dma_data_direction dir)
{
	struct hand_io *io = kvzalloc(sizeof(*io), GFP_KERNEL);

	if (io) {
		io->dev = pd->device;
		io->dir = dir;
		io->pool = pool;
		sg_init_table(io->sg, HAND_PAGES);
	}
	return io;
}
