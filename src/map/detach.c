// SPDX-License-Identifier: GPL-2.0
/*
 * Giving the caller its memory back while an MR that the driver keeps may still reach it.
 *
 * The mapping has to stay, or the MR would reach whatever gets its DMA addresses next.
 * Two things make that as safe as it can be: references keep the pages from the page
 * allocator, and an IOMMU, if there is one, stops translating the addresses. Both are done
 * only for an exposed map, which is one that a peer can reach through such an MR.
 */
#include "../compat/iommu.h"
#include "../core/stats.h"
#include "map.h"

/* Whether the IOMMU translates the DMA segment in @sg to the caller's memory. */
static bool needs_revoking(const struct fragbuf_map *map, struct iommu_domain *domain,
			   struct scatterlist *sg)
{
	if (fragbuf_sg_is_bus_address(sg))
		return false;
	/*
	 * A bounced segment reaches only its bounce buffer, which the unmap finds through the
	 * translation. In a list that bounces, each segment is the run in the same entry.
	 */
	return map->dma_nents != map->nents ||
	       iommu_iova_to_phys(domain, sg_dma_address(sg)) == sg_phys(sg);
}

static void revoke_range(struct fragbuf_map *map, struct iommu_domain *domain, u64 start, u64 end)
{
	if (start != end && iommu_unmap(domain, start, end - start) != end - start)
		pr_err_ratelimited(FRAGBUF_NAME ": %s can still reach %llu bytes that the IOMMU did not unmap\n",
				   map->dev->name, end - start);
}

/* Adjacent segments go in one call: SMMUv3 refuses to unmap part of a 2 MiB entry. */
static void revoke(struct fragbuf_map *map, struct iommu_domain *domain)
{
	u64 granule = fragbuf_iommu_granule(domain), start = 0, end = 0;
	struct scatterlist *sg;
	u32 i;

	for_each_sg(map->sgl, sg, map->dma_nents, i) {
		u64 dma = sg_dma_address(sg);

		if (!needs_revoking(map, domain, sg))
			continue;
		if (round_down(dma, granule) != end) {
			revoke_range(map, domain, start, end);
			start = round_down(dma, granule);
		}
		end = round_up(dma + sg_dma_len(sg), granule);
	}
	revoke_range(map, domain, start, end);
}

/* Maps the zero page at the revoked addresses, since the DMA API's unmap expects a translation. */
static int refill(struct fragbuf_map *map)
{
	struct iommu_domain *domain = fragbuf_iommu_domain(map->dev->ib);
	struct scatterlist *sg;
	int err;
	u32 i;

	if (!map->revoked || !domain)
		return 0;
	for_each_sg(map->sgl, sg, map->dma_nents, i) {
		if (fragbuf_sg_is_bus_address(sg))
			continue;
		err = fragbuf_iommu_refill(domain, sg_dma_address(sg), sg_dma_len(sg));
		if (err)
			return err;
	}
	return 0;
}

static void put_run(struct scatterlist *sg, u32 count)
{
	while (count--)
		put_page(fragbuf_nth_page(sg_page(sg), count));
}

/* Fails for a slab, which reuses its objects whoever holds the page, and for frozen pages. */
static bool get_run(struct scatterlist *sg)
{
	u32 i;

	for (i = 0; i < fragbuf_run_pages(sg); i++) {
		struct page *head = compound_head(fragbuf_nth_page(sg_page(sg), i));

		if (PageSlab(head) || !get_page_unless_zero(head)) {
			put_run(sg, i);
			return false;
		}
	}
	return true;
}

/* The second half of map->bits has a bit for each run that get_run() holds. */
static unsigned long *held_runs(const struct fragbuf_map *map)
{
	return map->bits + BITS_TO_LONGS(map->max_nents);
}

/* Takes references on the kernel pages. User pages are held by their pins already. */
static void get_pages(struct fragbuf_map *map)
{
	struct scatterlist *sg;
	u32 i;

	for_each_sg(map->sgl, sg, map->nents, i)
		if (!test_bit(i, map->bits) && get_run(sg))
			__set_bit(i, held_runs(map));
}

static void put_pages(struct fragbuf_map *map)
{
	struct scatterlist *sg;
	u32 i;

	for_each_sg(map->sgl, sg, map->nents, i)
		if (__test_and_clear_bit(i, held_runs(map)))
			put_run(sg, fragbuf_run_pages(sg));
}

/* Called by the map's owner, after its last sync for the CPU. */
void fragbuf_map_detach(struct fragbuf_map *map)
{
	struct iommu_domain *domain;

	if (map->state != FRAGBUF_MAP_MAPPED)
		return;
	map->state = FRAGBUF_MAP_DETACHED;
	if (!map->exposed)
		return;

	get_pages(map);
	domain = fragbuf_iommu_domain(map->dev->ib);
	if (domain) {
		revoke(map, domain);
		map->revoked = true;
	}
}

/* Unmaps once the last MR is gone. A sync would now overwrite the memory's next user. */
void fragbuf_map_unmap_detached(struct fragbuf_map *map)
{
	int err = refill(map);

	if (err)
		pr_err_ratelimited(FRAGBUF_NAME ": %s loses %u bytes of DMA addresses (error %d)\n",
				   map->dev->name, map->len, err);
	else
		fragbuf_ib_dma_unmap_sg(map->dev->ib, map->sgl, map->nents, map->as_page, map->dir,
					DMA_ATTR_SKIP_CPU_SYNC);

	put_pages(map);
	fragbuf_count(FRAGBUF_MAPPINGS, -1);
	map->state = FRAGBUF_MAP_FILLING;
	map->exposed = false;
	map->revoked = false;
}
