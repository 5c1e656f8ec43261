/* SPDX-License-Identifier: GPL-2.0 */
/* Mapping and unmapping a map, and dropping references to it. */
#ifndef FRAGBUF_MAP_DMA_H
#define FRAGBUF_MAP_DMA_H

#include "../compat/fault.h"
#include "../core/stats.h"
#include "map.h"

/* Before the device reads, writes back what the CPU has cached under vmalloc addresses. */
static inline void fragbuf_map_flush_aliases(const struct fragbuf_map *map)
{
	u32 i;

	for (i = 0; fragbuf_vmap_aliases() && i < map->nr_aliases; i++)
		flush_kernel_vmap_range(map->aliases[i].iov_base, map->aliases[i].iov_len);
}

/* Once the device has written, drops what the CPU has cached under vmalloc addresses. */
static inline void fragbuf_map_invalidate_aliases(const struct fragbuf_map *map)
{
	u32 i;

	for (i = 0; fragbuf_vmap_aliases() && i < map->nr_aliases; i++)
		invalidate_kernel_vmap_range(map->aliases[i].iov_base, map->aliases[i].iov_len);
}

/*
 * Maps all runs in one call, so that behind an IOMMU they share one address range and one
 * flush. After -ENOMEM, another attempt may succeed if fragbuf_map_shorten() returns true.
 * @sync is false for an owner that syncs each range before it is used.
 */
static __always_inline int fragbuf_map_dma(struct fragbuf_map *map, enum dma_data_direction dir,
					   bool sync)
{
	struct ib_device *ib = map->dev->ib;
	int mapped;

	if (fragbuf_should_fail(FRAGBUF_FAIL_MAP, map->len))
		return -ENOMEM;

	fragbuf_map_flush_aliases(map);
	map->dir = fragbuf_map_dir(map->dev, dir);
	map->as_page = map->nents == 1 && fragbuf_ib_dma_takes_page(ib, map->sgl);
	mapped = fragbuf_ib_dma_map_sg(ib, map->sgl, map->nents, map->as_page, map->dir,
				       sync ? 0 : DMA_ATTR_SKIP_CPU_SYNC);
	if (unlikely(mapped < 0))
		return fragbuf_map_why_failed(map, mapped);

	map->dma_nents = mapped;
	map->state = FRAGBUF_MAP_MAPPED;
	/* Even a flushed work request may have written, so every destination counts as written. */
	map->written = dir != DMA_TO_DEVICE;
	fragbuf_count(FRAGBUF_MAPPINGS, 1);
	return 0;
}

static inline void fragbuf_map_sync_for_cpu(struct fragbuf_map *map)
{
	fragbuf_ib_dma_sync_sg_for_cpu(map->dev->ib, map->sgl, map->nents, map->as_page, map->dir);
	fragbuf_map_invalidate_aliases(map);
}

/* @sync is false for an owner that syncs by ranges. The unmap then leaves the memory alone. */
static inline void fragbuf_map_unmap(struct fragbuf_map *map, bool sync)
{
	if (unlikely(map->state != FRAGBUF_MAP_MAPPED)) {
		if (map->state == FRAGBUF_MAP_DETACHED)
			fragbuf_map_unmap_detached(map);
		return;
	}

	map->state = FRAGBUF_MAP_FILLING;
	fragbuf_count(FRAGBUF_MAPPINGS, -1);
	/* The unmap also clears the marks that mapping has put on peer-to-peer entries. */
	if (fragbuf_ib_dma_need_unmap(map->dev->ib, map->dev->iommu) || map->allow_p2pdma)
		fragbuf_ib_dma_unmap_sg(map->dev->ib, map->sgl, map->nents, map->as_page, map->dir,
					sync ? 0 : DMA_ATTR_SKIP_CPU_SYNC);
	if (sync && map->written)
		fragbuf_map_invalidate_aliases(map);
}

/* Drops a reference. The last one unmaps without a sync, and ends the map. */
static inline void fragbuf_map_put(struct fragbuf_map *map, enum fragbuf_context ctx)
{
	if (!refcount_dec_and_test(&map->refs))
		return;
	fragbuf_map_unmap(map, false);
	fragbuf_map_end(map, ctx);
}

/*
 * Drops the owner's reference, after the owner has synced what it needs. No MR can take a
 * new reference by then, so a sole one needs no atomic operation.
 */
static inline void fragbuf_map_put_owner(struct fragbuf_map *map, enum fragbuf_context ctx)
{
	if (unlikely(refcount_read(&map->refs) > 1)) {
		fragbuf_map_detach(map);
		fragbuf_map_put(map, ctx);
		return;
	}
	smp_acquire__after_ctrl_dep();
	fragbuf_map_unmap(map, false);
	fragbuf_map_end(map, ctx);
}

#endif /* FRAGBUF_MAP_DMA_H */
