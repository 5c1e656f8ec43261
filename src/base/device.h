/* SPDX-License-Identifier: GPL-2.0 */
/* What a device can do, which is sometimes less than its driver claims. */
#ifndef FRAGBUF_DEVICE_H
#define FRAGBUF_DEVICE_H

#include <linux/log2.h>
#include <rdma/ib_verbs.h>
#include <fragbuf/buffer.h>

#include "../compat/compat.h"

/* Memory that a key may still reach, and that nobody can take the key from any more. */
struct fragbuf_orphan {
	void (*release)(struct fragbuf_orphan *orphan);
};

size_t fragbuf_max_mapping(struct ib_device *dev);
bool fragbuf_has_iommu(struct ib_device *dev);
u32 fragbuf_mr_max_pages(struct ib_device *dev, enum ib_mr_type type);
u8 fragbuf_key_offset(struct ib_device *dev, u32 rkey);
void fragbuf_set_key_offset(struct ib_device *dev, u32 rkey, u8 offset);
void fragbuf_keep_until_removed(struct ib_device *dev, struct fragbuf_orphan *orphan);
int fragbuf_device_init(void);
void fragbuf_device_exit(void);

static inline bool fragbuf_may_bounce(struct ib_device *dev)
{
	return fragbuf_max_mapping(dev) != SIZE_MAX;
}

/* The most that one DMA segment of the device holds, in whole pages. */
static inline u32 fragbuf_longest_piece(struct ib_device *dev, size_t max_mapping)
{
	size_t max = min_t(size_t, ib_dma_max_seg_size(dev), FRAGBUF_MAX_SIZE);

	return max_t(size_t, min(max, max_mapping) & PAGE_MASK, PAGE_SIZE);
}

static inline u32 fragbuf_max_frag(struct ib_device *dev)
{
	return fragbuf_longest_piece(dev, fragbuf_max_mapping(dev));
}

/* Drivers that offer larger pages do not all program them, so stay at or below ours. */
static inline u32 fragbuf_mr_page_size(const struct ib_device *dev)
{
	u32 offered = dev->attrs.page_size_cap;
	u32 small = offered & (2 * PAGE_SIZE - 1);

	if (small)
		return rounddown_pow_of_two(small);
	return offered ? BIT(__ffs(offered)) : PAGE_SIZE;
}

/* hns allocates with GFP_KERNEL in its map_mr_sg, which no attribute tells. */
static inline bool fragbuf_map_mr_sleeps(const struct ib_device *dev)
{
	return dev->ops.driver_id == RDMA_DRIVER_HNS;
}

/* With rdmavt, an SGE under an MR's lkey takes the address that it was mapped at, not its iova. */
static inline bool fragbuf_lkey_ignores_iova(const struct ib_device *dev)
{
	return dev->ops.driver_id == RDMA_DRIVER_HFI1 || dev->ops.driver_id == RDMA_DRIVER_QIB;
}

static inline bool fragbuf_is_iwarp(const struct ib_device *dev)
{
	return rdma_protocol_iwarp(dev, rdma_start_port(dev));
}

/* True if syncs for this device do cache maintenance. */
static inline bool fragbuf_noncoherent(struct ib_device *dev)
{
	return !ib_uses_virt_dma(dev) && !fragbuf_dma_coherent(dev->dma_device);
}

/* Whether syncs do anything for this mapping. */
static inline bool fragbuf_needs_sync(struct ib_device *dev, u64 dma)
{
	return !ib_uses_virt_dma(dev) && dma_need_sync(dev->dma_device, dma);
}

#endif /* FRAGBUF_DEVICE_H */
