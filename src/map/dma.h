/* SPDX-License-Identifier: GPL-2.0 */
/* The one DMA mapping of a map. */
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
 * One call for all runs, so that behind an IOMMU they share one address range and
 * one flush. After -ENOMEM, fragbuf_map_shorten() may make another attempt worth it.
 * An owner that syncs each range before it is used passes no @sync.
 */
static inline int fragbuf_map_dma(struct fragbuf_map *map, enum dma_data_direction dir, bool sync)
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
	/* A flushed work request may have written too, so every destination counts. */
	map->written = dir != DMA_TO_DEVICE;
	fragbuf_count(FRAGBUF_MAPPINGS, 1);
	return 0;
}

static inline void fragbuf_map_sync_for_cpu(struct fragbuf_map *map)
{
	fragbuf_ib_dma_sync_sg_for_cpu(map->dev->ib, map->sgl, map->nents, map->as_page, map->dir);
	fragbuf_map_invalidate_aliases(map);
}

/* An owner that syncs by ranges passes no @sync, and the memory is then left alone. */
static inline void fragbuf_map_unmap(struct fragbuf_map *map, bool sync)
{
	if (unlikely(map->state != FRAGBUF_MAP_MAPPED)) {
		if (map->state == FRAGBUF_MAP_DETACHED)
			fragbuf_map_unmap_detached(map);
		return;
	}

	map->state = FRAGBUF_MAP_FILLING;
	fragbuf_count(FRAGBUF_MAPPINGS, -1);
	fragbuf_ib_dma_unmap_sg(map->dev->ib, map->sgl, map->nents, map->as_page, map->dir,
				sync ? 0 : DMA_ATTR_SKIP_CPU_SYNC);
	if (sync && map->written)
		fragbuf_map_invalidate_aliases(map);
}

/* Drops a doomed key's reference. */
static inline void fragbuf_map_put(struct fragbuf_map *map, enum fragbuf_context ctx)
{
	if (!refcount_dec_and_test(&map->refs))
		return;
	fragbuf_map_unmap(map, false);
	fragbuf_map_end(map, ctx);
}

/* Drops the owner's reference, once it has synced what it needs. No key can take one any more. */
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
