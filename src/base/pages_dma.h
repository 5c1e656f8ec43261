/* SPDX-License-Identifier: GPL-2.0 */
/* The one DMA mapping of the caller's memory. */
#ifndef FRAGBUF_PAGES_DMA_H
#define FRAGBUF_PAGES_DMA_H

#include "../compat/fault.h"
#include "pages.h"
#include "stats.h"

/* Before mapping, writes back what the CPU has cached under vmalloc addresses. */
static inline void fragbuf_pages_flush_aliases(const struct fragbuf_pages *pages)
{
	u32 i;

	for (i = 0; fragbuf_vmap_aliases() && i < pages->nr_aliases; i++)
		flush_kernel_vmap_range(pages->aliases[i].iov_base, pages->aliases[i].iov_len);
}

/* Once the device has written, drops what the CPU has cached under vmalloc addresses. */
static inline void fragbuf_pages_invalidate_aliases(const struct fragbuf_pages *pages)
{
	u32 i;

	for (i = 0; fragbuf_vmap_aliases() && i < pages->nr_aliases; i++)
		invalidate_kernel_vmap_range(pages->aliases[i].iov_base, pages->aliases[i].iov_len);
}

/* One run is cheaper to map as a page, but that call takes no peer-to-peer memory. */
static inline bool fragbuf_maps_as_page(const struct fragbuf_pages *pages)
{
	return pages->nents == 1 && !pages->has_p2pdma;
}

static inline int fragbuf_map_for_dma(struct fragbuf_pages *pages, struct device *dev)
{
	struct sg_table table = { .sgl = pages->sgl, .orig_nents = pages->nents };
	struct scatterlist *sg = pages->sgl;
	int err;

	if (fragbuf_maps_as_page(pages)) {
		sg_dma_address(sg) = dma_map_page_attrs(dev, sg_page(sg), sg->offset, sg->length,
							pages->dir, DMA_ATTR_NO_WARN);
		sg_dma_len(sg) = sg->length;
		return dma_mapping_error(dev, sg_dma_address(sg)) ? -ENOMEM : 1;
	}

	fragbuf_sg_clear_dma_flags(sg);
	err = dma_map_sgtable(dev, &table, pages->dir, DMA_ATTR_NO_WARN);
	/* A full bounce buffer is -EIO, and on older kernels every failure is -EINVAL. */
	if (err)
		return err == -EREMOTEIO ? err : -ENOMEM;
	return table.nents;
}

/* One call for all runs, so that behind an IOMMU they share one address range and one flush. */
static inline int fragbuf_pages_map(struct fragbuf_pages *pages, struct ib_device *dev,
				    enum dma_data_direction dir)
{
	int mapped;

	if (fragbuf_should_fail(FRAGBUF_FAIL_MAP, pages->len))
		return -ENOMEM;

	pages->dir = dir;
	if (ib_uses_virt_dma(dev))
		mapped = ib_dma_map_sg(dev, pages->sgl, pages->nents, dir);
	else
		mapped = fragbuf_map_for_dma(pages, dev->dma_device);
	if (mapped < 0)
		return mapped;

	pages->dma_nents = mapped;
	fragbuf_count(FRAGBUF_MAPPINGS, 1);
	return 0;
}

static inline void fragbuf_pages_sync_for_cpu(struct fragbuf_pages *pages, struct ib_device *dev)
{
	if (ib_uses_virt_dma(dev))
		return;

	if (fragbuf_maps_as_page(pages))
		dma_sync_single_for_cpu(dev->dma_device, sg_dma_address(pages->sgl),
					pages->sgl->length, pages->dir);
	else
		dma_sync_sg_for_cpu(dev->dma_device, pages->sgl, pages->nents, pages->dir);
}

static inline void fragbuf_pages_unmap(struct fragbuf_pages *pages, struct ib_device *dev,
				       unsigned long attrs)
{
	fragbuf_count(FRAGBUF_MAPPINGS, -1);
	if (ib_uses_virt_dma(dev))
		return;

	if (fragbuf_maps_as_page(pages))
		dma_unmap_page_attrs(dev->dma_device, sg_dma_address(pages->sgl),
				     pages->sgl->length, pages->dir, attrs);
	else
		dma_unmap_sg_attrs(dev->dma_device, pages->sgl, pages->nents, pages->dir, attrs);
}

#endif /* FRAGBUF_PAGES_DMA_H */
