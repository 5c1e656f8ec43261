// SPDX-License-Identifier: GPL-2.0
/*
 * A page that stands in for a wrap's short last page, behind a bounce buffer.
 *
 * swiotlb may put a run that is shorter than a page into the middle of one. That leaves a
 * gap which an MR cannot span, and a wrap has only one MR. Mapping the caller's whole page
 * instead would copy a neighbour's bytes back and forth. So the device gets a whole page
 * that fragbuf allocates, and each sync copies the tail to or from that page.
 */
#include "map.h"

static bool tail_may_leave_gap(const struct fragbuf_map *map)
{
	const struct scatterlist *last = map->last;

	return map->dev->may_bounce && map->nents > 1 && !last->offset &&
	       last->length < PAGE_SIZE && PAGE_ALIGNED(map->len - last->length);
}

/* Does nothing if the tail leaves no gap, as is true of one that has been replaced already. */
int fragbuf_map_replace_tail(struct fragbuf_map *map, gfp_t gfp)
{
	struct scatterlist *last = map->last;
	struct page *page;

	if (!tail_may_leave_gap(map))
		return 0;
	page = alloc_page(gfp | __GFP_ZERO);
	if (!page)
		return -ENOMEM;

	map->tail = sg_page(last);
	map->tail_len = last->length;
	memcpy(page_address(page), sg_virt(last), last->length);
	sg_set_page(last, page, PAGE_SIZE, 0);
	return 0;
}

void fragbuf_map_restore_tail(struct fragbuf_map *map)
{
	__free_page(sg_page(map->last));
	sg_set_page(map->last, map->tail, map->tail_len, 0);
	map->tail_len = 0;
}

/* Copies the part of a range that lies in the tail, between the caller's page and ours. */
void fragbuf_map_copy_tail(struct fragbuf_map *map, u32 start, u32 len, bool to_caller)
{
	u32 tail_start = map->len - map->tail_len, end = start + len;
	void *theirs, *ours;

	if (end <= tail_start)
		return;
	start = max(start, tail_start);
	theirs = page_address(map->tail) + start - tail_start;
	ours = sg_virt(map->last) + start - tail_start;
	if (to_caller)
		memcpy(theirs, ours, end - start);
	else
		memcpy(ours, theirs, end - start);
}
