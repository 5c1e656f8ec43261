// SPDX-License-Identifier: GPL-2.0
/* Checking and syncing one I/O's part of a region, for a non-coherent device. */
#include "region.h"

/* fragbuf_map_cache_aligned() for a part. An adopted list passes, since its owner syncs it. */
bool fragbuf_region_cache_aligned(const struct fragbuf_region *region, u32 offset, u32 len)
{
	struct fragbuf_cursor run;
	u32 edges = 0;

	if (!region->runs.count)
		return true;

	for (run = fragbuf_index_seek(&region->runs, offset); ; run.skip = 0) {
		u32 part = min(len, run.sg->length - run.skip);

		edges |= (run.sg->offset + run.skip) | part;
		len -= part;
		if (!len)
			return IS_ALIGNED(edges, dma_get_cache_alignment());
		run.sg = fragbuf_sg_next(run.sg);
	}
}

/* Syncs each run by itself, because an IOMMU translates only the start of a synced range. */
void fragbuf_region_sync(const struct fragbuf_region *region, u32 offset, u32 len, bool for_cpu)
{
	struct fragbuf_cursor segment = fragbuf_index_seek(&region->segments, offset);
	struct fragbuf_cursor run = fragbuf_index_seek(&region->runs, offset);
	struct ib_device *ib = region->map.dev->ib;

	for (;; run.sg = fragbuf_sg_next(run.sg), run.skip = 0) {
		u64 dma;
		u32 part = fragbuf_cursor_take(&segment, min(len, run.sg->length - run.skip), &dma);

		if (for_cpu)
			fragbuf_ib_dma_sync_for_cpu(ib, dma, part, region->map.dir);
		else
			fragbuf_ib_dma_sync_for_device(ib, dma, part, region->map.dir);
		len -= part;
		if (!len)
			return;
	}
}
