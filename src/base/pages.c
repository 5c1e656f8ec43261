// SPDX-License-Identifier: GPL-2.0
/* The caller's memory as a scatterlist: its room, its one mapping, and its pins. */
#include <linux/mm.h>
#include <linux/slab.h>

#include "../compat/extract.h"
#include "../compat/fault.h"
#include "memory.h"
#include "pages.h"
#include "stats.h"

/* @pages starts zeroed. */
void fragbuf_pages_init(struct fragbuf_pages *pages, struct ib_device *dev)
{
	pages->sgl = pages->inline_sgl;
	/* Aliases have no inline room, so there the caller has to reserve. */
	pages->max_nents = fragbuf_vmap_aliases() ? 0 : FRAGBUF_INLINE_RUNS;
	pages->max_run = fragbuf_max_frag(dev);
}

/* Makes room for @nents runs in all, once. The table is chained, so it needs only single pages. */
int fragbuf_pages_reserve(struct fragbuf_pages *pages, u32 nents, gfp_t gfp)
{
	if (nents <= pages->max_nents)
		return 0;

	if (fragbuf_vmap_aliases()) {
		pages->aliases = fragbuf_kvmalloc(nents * sizeof(*pages->aliases), gfp);
		if (!pages->aliases)
			return -ENOMEM;
	}
	if (sg_alloc_table(&pages->table, nents, gfp))
		return -ENOMEM;

	pages->sgl = memcpy(pages->table.sgl, pages->inline_sgl,
			    pages->nents * sizeof(*pages->sgl));
	if (pages->nents)
		pages->last = &pages->sgl[pages->nents - 1];
	pages->max_nents = nents;
	return 0;
}

/* What that asks for. Each page of the table but the last spends an entry on the link. */
size_t fragbuf_pages_table_bytes(u32 nents)
{
	size_t aliases = fragbuf_vmap_aliases() ? nents * sizeof(struct kvec) : 0;

	if (nents <= FRAGBUF_INLINE_RUNS && !aliases)
		return 0;
	nents += (nents - 2) / (SG_MAX_SINGLE_ALLOC - 1);
	return aliases + (size_t)nents * sizeof(struct scatterlist);
}

void fragbuf_pages_free(struct fragbuf_pages *pages)
{
	if (pages->sgl != pages->inline_sgl)
		sg_free_table(&pages->table);
	if (fragbuf_vmap_aliases())
		fragbuf_kvfree(pages->aliases, FRAGBUF_ATOMIC);
}

/* If not, cache maintenance after a device's write can drop the CPU's writes to a neighbour. */
bool fragbuf_pages_cache_aligned(const struct fragbuf_pages *pages)
{
	struct scatterlist *sg;
	u32 edges = 0, i;

	for_each_sg(pages->sgl, sg, pages->nents, i)
		edges |= sg->offset | sg->length;
	return IS_ALIGNED(edges, dma_get_cache_alignment());
}

/* One run is cheaper to map as a page, but that call takes no peer-to-peer memory. */
static bool maps_as_page(const struct fragbuf_pages *pages)
{
	return pages->nents == 1 && !pages->has_p2pdma;
}

static int map_for_dma(struct fragbuf_pages *pages, struct device *dev)
{
	struct sg_table table = { .sgl = pages->sgl, .orig_nents = pages->nents };
	struct scatterlist *sg = pages->sgl;
	int err;

	if (maps_as_page(pages)) {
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
int fragbuf_pages_map(struct fragbuf_pages *pages, struct ib_device *dev,
		      enum dma_data_direction dir)
{
	int mapped;

	if (fragbuf_should_fail(FRAGBUF_FAIL_MAP, pages->len))
		return -ENOMEM;

	pages->dir = dir;
	if (ib_uses_virt_dma(dev))
		mapped = ib_dma_map_sg(dev, pages->sgl, pages->nents, dir);
	else
		mapped = map_for_dma(pages, dev->dma_device);
	if (mapped < 0)
		return mapped;

	pages->dma_nents = mapped;
	fragbuf_count(FRAGBUF_MAPPINGS, 1);
	return 0;
}

void fragbuf_pages_sync_for_cpu(struct fragbuf_pages *pages, struct ib_device *dev)
{
	if (ib_uses_virt_dma(dev))
		return;

	if (maps_as_page(pages))
		dma_sync_single_for_cpu(dev->dma_device, sg_dma_address(pages->sgl),
					pages->sgl->length, pages->dir);
	else
		dma_sync_sg_for_cpu(dev->dma_device, pages->sgl, pages->nents, pages->dir);
}

void fragbuf_pages_unmap(struct fragbuf_pages *pages, struct ib_device *dev, unsigned long attrs)
{
	fragbuf_count(FRAGBUF_MAPPINGS, -1);
	if (ib_uses_virt_dma(dev))
		return;

	if (maps_as_page(pages))
		dma_unmap_page_attrs(dev->dma_device, sg_dma_address(pages->sgl),
				     pages->sgl->length, pages->dir, attrs);
	else
		dma_unmap_sg_attrs(dev->dma_device, pages->sgl, pages->nents, pages->dir, attrs);
}

/* Unpins the user pages of the runs from index @first on. To @dirty them, it locks them. */
void fragbuf_pages_unpin(struct fragbuf_pages *pages, u32 first, bool dirty,
			 enum fragbuf_context ctx)
{
	struct scatterlist *sg;
	u32 unpinned = 0, i;

	for_each_sg(pages->sgl, sg, pages->nents, i) {
		u32 count = PFN_UP(sg->offset + sg->length);

		if (i < first || (pages->pinned && !__test_and_clear_bit(i, pages->pinned)))
			continue;
		unpin_user_page_range_dirty_lock(sg_page(sg), count, dirty);
		unpinned += count;
		fragbuf_cond_resched(i, ctx);
	}
	pages->nr_pinned -= unpinned;
	fragbuf_count(FRAGBUF_PINNED, -(long)unpinned);
}
