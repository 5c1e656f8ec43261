// SPDX-License-Identifier: GPL-2.0
/* A map's states, off the fast paths: a mapping that fails, abandonment, and the end. */
#include "map.h"

/* If not, cache maintenance after a device's write can drop the CPU's writes to a neighbour. */
bool fragbuf_map_cache_aligned(const struct fragbuf_map *map)
{
	struct scatterlist *sg;
	u32 edges = 0, i;

	for_each_sg(map->sgl, sg, map->nents, i)
		edges |= sg->offset | sg->length;
	return IS_ALIGNED(edges, dma_get_cache_alignment());
}

/* Peer-to-peer memory cannot bounce, so on its own it never fails for a lack of space there. */
static bool needs_bouncing(const struct fragbuf_map *map, struct scatterlist *run)
{
	struct ib_device *ib = map->dev->ib;
	struct scatterlist sg;
	int mapped;

	sg_init_table(&sg, 1);
	sg_set_page(&sg, sg_page(run), run->length, run->offset);
	mapped = fragbuf_ib_dma_map_sg(ib, &sg, 1, false, map->dir, DMA_ATTR_SKIP_CPU_SYNC);
	if (mapped > 0)
		fragbuf_ib_dma_unmap_sg(ib, &sg, 1, false, map->dir, DMA_ATTR_SKIP_CPU_SYNC);
	return mapped == -EIO;
}

/* A full bounce buffer is -EIO, and on older kernels every failure is -EINVAL. */
int fragbuf_map_why_failed(struct fragbuf_map *map, int err)
{
	struct scatterlist *sg;
	u32 i;

	if (err != -EIO || !map->allow_p2pdma)
		return err == -EREMOTEIO ? err : -ENOMEM;

	for_each_sg(map->sgl, sg, map->nents, i)
		if (is_pci_p2pdma_page(sg_page(sg)) && needs_bouncing(map, sg))
			return -EREMOTEIO;
	return -ENOMEM;
}

static void release_unpinned(struct fragbuf_map *map)
{
	map->release(map, FRAGBUF_MAY_SLEEP);
}

/* Unpins a map that is not mapped, and releases it: from a worker, if @ctx cannot dirty it. */
void fragbuf_map_end(struct fragbuf_map *map, enum fragbuf_context ctx)
{
	if (map->tail_len)
		fragbuf_map_restore_tail(map);

	if (map->nr_pinned && map->written && ctx != FRAGBUF_MAY_LOCK_PAGES) {
		fragbuf_map_unpin_async(map, release_unpinned);
		return;
	}
	if (map->nr_pinned)
		fragbuf_map_unpin(map, 0, map->written, ctx);
	map->release(map, ctx);
}
