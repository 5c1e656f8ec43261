/* SPDX-License-Identifier: GPL-2.0 */
/* What the DMA API does not tell, and what ib_dma_*() does not pass on. */
#ifndef FRAGBUF_COMPAT_DMA_H
#define FRAGBUF_COMPAT_DMA_H

#include <linux/dma-map-ops.h>
#include <linux/scatterlist.h>

#include "compat.h"

/*
 * Whether the device sees the CPU's caches. dma_need_sync() cannot tell: it is also true
 * behind a bounce buffer, where sharing a cache line does no harm.
 */
static inline bool fragbuf_ib_dma_coherent(struct ib_device *dev)
{
	return ib_uses_virt_dma(dev) || dev_is_dma_coherent(dev->dma_device);
}

/* Only a bounce buffer limits the length of a mapping; without one this is SIZE_MAX. */
static inline size_t fragbuf_ib_dma_max_mapping_size(struct ib_device *dev)
{
	return ib_uses_virt_dma(dev) ? SIZE_MAX : dma_max_mapping_size(dev->dma_device);
}

/*
 * The rest of this file tests dma_device, and not ib_uses_virt_dma(). Memory that is freed
 * too late meets the stand-in for a device that has gone, whose dma_device is NULL. A kernel
 * without CONFIG_INFINIBAND_VIRT_DMA, as with HIGHMEM, would pass that NULL to the DMA API.
 */

static inline bool fragbuf_ib_dma_need_sync(struct ib_device *dev, u64 dma)
{
	return dev->dma_device && dma_need_sync(dev->dma_device, dma);
}

/* Mapping is quiet about a failure, since the caller reports it or tries a shorter length. */
static inline int fragbuf_ib_dma_map_single(struct ib_device *dev, void *addr, size_t len,
					    enum dma_data_direction dir, u64 *dma)
{
	if (dev->dma_device)
		*dma = dma_map_single_attrs(dev->dma_device, addr, len, dir, DMA_ATTR_NO_WARN);
	else if (ib_uses_virt_dma(dev))
		*dma = ib_dma_map_single(dev, addr, len, dir);
	else
		return -ENODEV;
	return ib_dma_mapping_error(dev, *dma) ? -ENOMEM : 0;
}

static inline void fragbuf_ib_dma_unmap_single(struct ib_device *dev, u64 dma, size_t len,
					       enum dma_data_direction dir)
{
	if (dev->dma_device)
		dma_unmap_single(dev->dma_device, dma, len, dir);
}

static inline void fragbuf_ib_dma_sync_for_cpu(struct ib_device *dev, u64 dma, size_t len,
					       enum dma_data_direction dir)
{
	if (dev->dma_device)
		dma_sync_single_for_cpu(dev->dma_device, dma, len, dir);
}

static inline void fragbuf_ib_dma_sync_for_device(struct ib_device *dev, u64 dma, size_t len,
						  enum dma_data_direction dir)
{
	if (dev->dma_device)
		dma_sync_single_for_device(dev->dma_device, dma, len, dir);
}

/* Whether a list of the one entry @sg can be mapped as a page, which is cheaper. */
static inline bool fragbuf_ib_dma_takes_page(struct ib_device *dev, struct scatterlist *sg)
{
	return dev->dma_device && !is_zone_device_page(sg_page(sg));
}

/* Returns the number of DMA segments, or an error. It is quiet about a failure too. */
static inline int fragbuf_ib_dma_map_sg(struct ib_device *dev, struct scatterlist *sg, u32 nents,
					bool as_page, enum dma_data_direction dir,
					unsigned long attrs)
{
	struct sg_table table;
	int err;

	attrs |= DMA_ATTR_NO_WARN;
	if (as_page) {
		dma_addr_t dma = dma_map_page_attrs(dev->dma_device, sg_page(sg), sg->offset,
						    sg->length, dir, attrs);

		sg_dma_address(sg) = dma;
		sg_dma_len(sg) = sg->length;
		return dma_mapping_error(dev->dma_device, dma) ? -ENOMEM : 1;
	}
	if (ib_uses_virt_dma(dev))
		return ib_dma_map_sg(dev, sg, nents, dir);
	if (!dev->dma_device)
		return -ENODEV;

#ifdef CONFIG_NEED_SG_DMA_FLAGS
	/* An IOMMU marks the first entry of a list that it bounces, and never clears the mark. */
	sg->dma_flags = 0;
#endif
	table = (struct sg_table){ .sgl = sg, .orig_nents = nents };
	err = dma_map_sgtable(dev->dma_device, &table, dir, attrs);
	if (err)
		return err;
	return table.nents;
}

/*
 * Whether unmapping would do anything. It does nothing for a coherent device with direct DMA
 * that has never bounced. Ask after mapping. @iommu says whether an IOMMU translates.
 */
static inline bool fragbuf_ib_dma_need_unmap(struct ib_device *dev, bool iommu)
{
	if (!dev->dma_device)
		return false;
#if defined(HAVE_DMA_NEED_UNMAP)
	return dma_need_unmap(dev->dma_device);
#elif defined(HAVE_DMA_DEV_NEED_SYNC)
	return iommu || get_dma_ops(dev->dma_device) || dma_dev_need_sync(dev->dma_device);
#else
	return true;
#endif
}

static inline void fragbuf_ib_dma_unmap_sg(struct ib_device *dev, struct scatterlist *sg, u32 nents,
					   bool as_page, enum dma_data_direction dir,
					   unsigned long attrs)
{
	if (!dev->dma_device)
		return;
	if (as_page)
		dma_unmap_page_attrs(dev->dma_device, sg_dma_address(sg), sg->length, dir, attrs);
	else
		dma_unmap_sg_attrs(dev->dma_device, sg, nents, dir, attrs);
}

static inline void fragbuf_ib_dma_sync_sg_for_cpu(struct ib_device *dev, struct scatterlist *sg,
						  u32 nents, bool as_page,
						  enum dma_data_direction dir)
{
	if (as_page)
		fragbuf_ib_dma_sync_for_cpu(dev, sg_dma_address(sg), sg->length, dir);
	else if (dev->dma_device)
		dma_sync_sg_for_cpu(dev->dma_device, sg, nents, dir);
}

#endif /* FRAGBUF_COMPAT_DMA_H */
