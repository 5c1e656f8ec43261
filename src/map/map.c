// SPDX-License-Identifier: GPL-2.0
/* The slow paths of mapping, and the end of a map. */
#include "map.h"

/*
 * Whether every run starts and ends on a cache line. On a non-coherent device, the sync of a
 * destination that does not could drop the CPU's writes to the bytes beside it.
 */
bool fragbuf_map_cache_aligned(const struct fragbuf_map *map)
{
	struct scatterlist *sg;
	u32 edges = 0, i;

	for_each_sg(map->sgl, sg, map->nents, i)
		edges |= sg->offset | sg->length;
	return IS_ALIGNED(edges, dma_get_cache_alignment());
}

/* Peer-to-peer memory cannot bounce. If it gives -EIO alone, the device cannot address it. */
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

/*
 * Turns the DMA API's error into -ENOMEM, which is worth retrying, or -EREMOTEIO, which is
 * not. The DMA API returns -EIO both for a full bounce buffer and for peer-to-peer memory
 * that is out of reach, and older kernels return -EINVAL for everything.
 */
int fragbuf_map_why_failed(struct fragbuf_map *map, int err)
{
	struct scatterlist *sg;
	u32 i;

	if (err == -EREMOTEIO)
		return err;
	if (err != -EIO || !map->allow_p2pdma)
		return -ENOMEM;

	for_each_sg(map->sgl, sg, map->nents, i)
		if (is_pci_p2pdma_page(sg_page(sg)) && needs_bouncing(map, sg))
			return -EREMOTEIO;
	return -ENOMEM;
}

static void release_unpinned(struct fragbuf_map *map)
{
	map->release(map, FRAGBUF_MAY_SLEEP);
}

/* Unpins and releases an unmapped map. A worker does that if @ctx does not allow dirtying. */
void fragbuf_map_end(struct fragbuf_map *map, enum fragbuf_context ctx)
{
	if (map->tail_len)
		fragbuf_map_restore_tail(map);

	if (map->nr_pinned && map->written && ctx != FRAGBUF_MAY_LOCK_PAGES &&
	    !fragbuf_map_unpin_if_dirty(map)) {
		fragbuf_map_unpin_async(map, release_unpinned);
		return;
	}
	if (map->nr_pinned)
		fragbuf_map_unpin(map, 0, map->written, ctx);
	map->release(map, ctx);
}
