/* SPDX-License-Identifier: GPL-2.0 */
/* The IOMMU behind the DMA API, which neither tells of it nor can revoke a mapping. */
#ifndef FRAGBUF_COMPAT_IOMMU_H
#define FRAGBUF_COMPAT_IOMMU_H

#include <linux/iommu.h>
#include <linux/pci.h>

#include "compat.h"

/* dma_get_merge_boundary() would miss a driver with DMA operations of its own, as VT-d had. */
static inline struct iommu_domain *fragbuf_iommu_domain(struct ib_device *dev)
{
	struct iommu_domain *domain;

	if (!dev->dma_device)
		return NULL;
	domain = iommu_get_domain_for_dev(dev->dma_device);
	return domain && domain->type & __IOMMU_DOMAIN_DMA_API ? domain : NULL;
}

/* An IOMMU bounces the partial pages of such a device, which older kernels do not report. */
static inline bool fragbuf_iommu_distrusts(struct ib_device *dev)
{
	return dev_is_pci(dev->dma_device) && to_pci_dev(dev->dma_device)->untrusted;
}

static inline u64 fragbuf_iommu_granule(const struct iommu_domain *domain)
{
	return BIT_ULL(__ffs(domain->pgsize_bitmap));
}

/* Takes a mapped range from the device. Unlike unmapping, this keeps its addresses from reuse. */
static inline void fragbuf_iommu_revoke(struct ib_device *dev, u64 start, u64 end)
{
	struct iommu_domain *domain = fragbuf_iommu_domain(dev);
	u64 granule = fragbuf_iommu_granule(domain);

	start = round_down(start, granule);
	iommu_unmap(domain, start, round_up(end, granule) - start);
}

/* The DMA API unmaps only what is there, so this fills a revoked range with zeroes. */
static inline int fragbuf_iommu_refill(struct ib_device *dev, u64 start, u64 end)
{
	struct iommu_domain *domain = fragbuf_iommu_domain(dev);
	phys_addr_t zeroes = PFN_PHYS(page_to_pfn(ZERO_PAGE(0)));
	u64 granule = fragbuf_iommu_granule(domain);
	int err = 0;

	for (start = round_down(start, granule); start < end && !err; start += granule) {
#ifdef HAVE_IOMMU_MAP_GFP
		err = iommu_map(domain, start, zeroes, granule, IOMMU_READ, GFP_ATOMIC);
#else
		err = iommu_map_atomic(domain, start, zeroes, granule, IOMMU_READ);
#endif
	}
	return err;
}

#endif /* FRAGBUF_COMPAT_IOMMU_H */
