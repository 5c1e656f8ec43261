// SPDX-License-Identifier: GPL-2.0
/* What a device can do, which is sometimes less than its driver claims. */
#include <linux/log2.h>

#include "../compat/iommu.h"
#include "dev.h"

/* hfi1 and qib leave their MRs to rdmavt. */
#define RDMAVT_QUIRKS \
	(FRAGBUF_LKEY_IGNORES_IOVA | FRAGBUF_ACCESS_OUTLIVES_INV | FRAGBUF_FRESH_INDICES)

/* Above @max_pages or @max_runs a driver programs the wrong memory, and reports nothing. */
static const struct driver {
	u32 quirks;
	size_t max_pages;
	size_t max_runs;
} drivers[] = {
	[RDMA_DRIVER_MLX5] = {
		.quirks = FRAGBUF_HONOURS_PAGE_SIZE | FRAGBUF_LARGE_BY_DEFAULT |
			  FRAGBUF_STICKY_ATOMIC,
		/* mlx5 rounds a list with gaps up to four entries, and counts those in 16 bits. */
		.max_runs = SZ_64K - 4,
	},
	[RDMA_DRIVER_MLX4] = { FRAGBUF_HONOURS_PAGE_SIZE },
	[RDMA_DRIVER_CXGB4] = { FRAGBUF_HONOURS_PAGE_SIZE | FRAGBUF_REG_EATS_LIST },
	[RDMA_DRIVER_BNXT_RE] = { FRAGBUF_HONOURS_PAGE_SIZE },
	/* This is irdma's ID too. A longer list may get two levels, but REG_MR says one. */
	[RDMA_DRIVER_I40IW] = { FRAGBUF_HONOURS_PAGE_SIZE | FRAGBUF_FRESH_INDICES, 512 },
	/* A longer page list overwrites its own directory. */
	[RDMA_DRIVER_QEDR] = { FRAGBUF_HONOURS_PAGE_SIZE | FRAGBUF_POLL_WRITES_MR, 8192 },
	[RDMA_DRIVER_HNS] = {
		FRAGBUF_HONOURS_PAGE_SIZE | FRAGBUF_NO_LOCAL_INV | FRAGBUF_MAP_SLEEPS
	},
	/* ocrdma takes the iova less the first page's address for the offset within that page. */
	[RDMA_DRIVER_OCRDMA] = { FRAGBUF_IOVA_IS_DMA | FRAGBUF_NO_POST_IN_ERROR },
	[RDMA_DRIVER_RXE] = { FRAGBUF_FRESH_INDICES | FRAGBUF_LARGE_MAP_SLEEPS },
	[RDMA_DRIVER_HFI1] = { RDMAVT_QUIRKS },
	[RDMA_DRIVER_QIB] = { RDMAVT_QUIRKS },
	[RDMA_DRIVER_SIW] = {
		FRAGBUF_FRESH_INDICES | FRAGBUF_LENDS_UNSIGNALED | FRAGBUF_READS_LAG
	},
	[FRAGBUF_DRIVER_IONIC] = { FRAGBUF_HONOURS_PAGE_SIZE },
};

static u32 whole_pages(size_t len)
{
	return max_t(size_t, min_t(size_t, len, FRAGBUF_MAX_SIZE) & PAGE_MASK, PAGE_SIZE);
}

/* Not every driver that offers larger pages programs them, so prefer at most PAGE_SIZE. */
static u32 default_page_size(u32 offered)
{
	u32 small = offered & (2 * PAGE_SIZE - 1);

	if (small)
		return rounddown_pow_of_two(small);
	return offered ? BIT(__ffs(offered)) : PAGE_SIZE;
}

static void learn_mrs(struct fragbuf_dev *dev, const struct driver *driver, size_t max_mapping)
{
	const struct ib_device *ib = dev->ib;
	size_t claimed = ib->attrs.max_fast_reg_page_list_len;

	dev->page_size = default_page_size(ib->attrs.page_size_cap);
	if (!(ib->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) || !ib->ops.alloc_mr ||
	    !ib->ops.map_mr_sg)
		return;

	/* A driver may map the list in one piece, at 8 bytes a page or 16 a run. */
	dev->max_mr_pages = min3(claimed, max_mapping / 8, driver->max_pages ?: SIZE_MAX);
	if (fragbuf_has_sg_gaps(ib))
		dev->max_mr_runs = min3(claimed, max_mapping / 16, driver->max_runs ?: SIZE_MAX);
}

/* Fills in the limits and quirks of a zeroed record. */
void fragbuf_dev_query(struct fragbuf_dev *dev)
{
	struct ib_device *ib = dev->ib;
	unsigned int id = ib->ops.driver_id;
	const struct driver *driver = &drivers[id < ARRAY_SIZE(drivers) ? id : RDMA_DRIVER_UNKNOWN];
	size_t max_mapping = fragbuf_ib_dma_max_mapping_size(ib);

	dev->quirks = driver->quirks;
	dev->max_seg = whole_pages(ib_dma_max_seg_size(ib));
	dev->max_run = min(dev->max_seg, whole_pages(max_mapping));
	dev->may_bounce = max_mapping != SIZE_MAX;
	dev->noncoherent = !fragbuf_ib_dma_coherent(ib);
	dev->iommu = fragbuf_iommu_domain(ib);
	dev->iommu_only = dev->iommu && !dev->may_bounce && !dev->noncoherent &&
			  !fragbuf_iommu_distrusts(ib);
	learn_mrs(dev, driver, max_mapping);
}
