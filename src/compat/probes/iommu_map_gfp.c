// SPDX-License-Identifier: GPL-2.0
/* Absent if: too many arguments */
#include <linux/iommu.h>

int probe(struct iommu_domain *domain)
{
	return iommu_map(domain, 0, 0, PAGE_SIZE, IOMMU_READ, GFP_NOIO);
}
