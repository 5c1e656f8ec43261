/* SPDX-License-Identifier: GPL-2.0 */
/* The IOMMU behind the DMA API. That API does not say if there is one, and cannot revoke. */
#ifndef FRAGBUF_COMPAT_IOMMU_H
#define FRAGBUF_COMPAT_IOMMU_H

#include <linux/iommu.h>
#include <linux/pci.h>

#include "compat.h"

/*
 * Returns the domain that translates the device's DMA, or NULL. dma_get_merge_boundary()
 * would miss an IOMMU driver with DMA operations of its own, as VT-d had before 5.11.
 */
static inline struct iommu_domain *fragbuf_iommu_domain(struct ib_device *dev)
{
	struct iommu_domain *domain;

	if (!dev->dma_device)
		return NULL;
	domain = iommu_get_domain_for_dev(dev->dma_device);
	return domain && domain->type & __IOMMU_DOMAIN_DMA_API ? domain : NULL;
}

/* An IOMMU bounces an untrusted device's partial pages, which older kernels do not report. */
static inline bool fragbuf_iommu_distrusts(struct ib_device *dev)
{
	return dev_is_pci(dev->dma_device) && to_pci_dev(dev->dma_device)->untrusted;
}

static inline u64 fragbuf_iommu_granule(const struct iommu_domain *domain)
{
	return BIT_ULL(__ffs(domain->pgsize_bitmap));
}

/* Whether a mapped entry is peer-to-peer memory that the device reaches without the IOMMU. */
static inline bool fragbuf_sg_is_bus_address(const struct scatterlist *sg)
{
#ifdef SG_DMA_BUS_ADDRESS
	return sg->dma_flags & SG_DMA_BUS_ADDRESS;
#elif defined(HAVE_P2P_DMA_SUPPORTED) && defined(CONFIG_PCI_P2PDMA)
#error "this kernel maps peer-to-peer pages, but does not mark their bus addresses"
#else
	return false;
#endif
}

/*
 * The DMA API warns if it unmaps a range with holes, so this maps the zero page into each
 * hole, read-only. Never unmapping instead would leak the list's bounce buffers, and
 * CONFIG_DMA_API_DEBUG would report the mapping when the driver is unbound.
 */
static inline int fragbuf_iommu_refill(struct iommu_domain *domain, u64 dma, u32 len)
{
	phys_addr_t zeroes = PFN_PHYS(page_to_pfn(ZERO_PAGE(0)));
	u64 granule = fragbuf_iommu_granule(domain), iova;
	int err = 0;

	for (iova = round_down(dma, granule); iova < dma + len && !err; iova += granule) {
		if (iommu_iova_to_phys(domain, iova))
			continue;
#ifdef HAVE_IOMMU_MAP_GFP
		err = iommu_map(domain, iova, zeroes, granule, IOMMU_READ, GFP_ATOMIC);
#else
		err = iommu_map_atomic(domain, iova, zeroes, granule, IOMMU_READ);
#endif
	}
	return err;
}

#endif /* FRAGBUF_COMPAT_IOMMU_H */
