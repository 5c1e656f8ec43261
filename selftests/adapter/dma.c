// SPDX-License-Identifier: GPL-2.0
/* How the test adapter reaches memory: by DMA address, through whatever translates that. */
#include <linux/dma-direct.h>
#include <linux/iommu.h>
#include <linux/mm.h>

#include "adapter.h"

struct device *edu_dev;

static struct iommu_domain *translating_domain(void)
{
	struct iommu_domain *domain = iommu_get_domain_for_dev(edu_dev);

	return domain && domain->type != IOMMU_DOMAIN_IDENTITY ? domain : NULL;
}

enum dma_setup adapter_dma_setup(void)
{
	if (translating_domain())
		return DMA_IOMMU;
	return dma_max_mapping_size(edu_dev) == SIZE_MAX ? DMA_DIRECT : DMA_BOUNCE;
}

/* What the hardware would do with a DMA address. -EFAULT if nothing is mapped there. */
int adapter_dma(u64 dma, void *data, size_t len, bool write)
{
	struct iommu_domain *domain = translating_domain();

	while (len) {
		size_t part = min_t(size_t, len, PAGE_SIZE - offset_in_page(dma));
		phys_addr_t phys = domain ? iommu_iova_to_phys(domain, dma) :
					    dma_to_phys(edu_dev, dma);

		if (!phys || !pfn_valid(PHYS_PFN(phys)))
			return -EFAULT;
		if (write)
			memcpy(phys_to_virt(phys), data, part);
		else
			memcpy(data, phys_to_virt(phys), part);
		dma += part;
		data += part;
		len -= part;
	}
	return 0;
}

/* The same for any personality, one with virtual DMA included. */
int adapter_reach(struct adapter *adapter, u64 dma, void *data, size_t len, bool write)
{
	void *addr = (void *)(uintptr_t)dma;

	if (!adapter->profile->virt_dma)
		return adapter_dma(dma, data, len, write);
	if (!virt_addr_valid(addr))
		return -EFAULT;
	memcpy(write ? addr : data, write ? data : addr, len);
	return 0;
}
