// SPDX-License-Identifier: GPL-2.0
/*
 * A bounce buffer puts a run that is shorter than a page anywhere within one, which
 * is a gap to an MR. Mapping the whole page instead would copy the bytes of a
 * neighbour, so a wrap, which has only one key, sends its tail through a page of ours.
 */
#include "map.h"

static bool tail_may_leave_gap(const struct fragbuf_map *map)
{
	const struct scatterlist *last = map->last;

	return map->dev->may_bounce && map->nents > 1 && !last->offset &&
	       last->length < PAGE_SIZE && PAGE_ALIGNED(map->len - last->length);
}

/* Does nothing if there is no need, or if it has been done. */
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

/* Copies what a range has of the tail, from our page or to it. */
void fragbuf_map_copy_tail(struct fragbuf_map *map, u32 start, u32 len, bool to_caller)
{
	u32 tail_start = map->len - map->tail_len, end = start + len;
	void *theirs, *ours;

	if (end <= tail_start)
		return;
	start = max(start, tail_start);
	theirs = page_address(map->tail) + start - tail_start;
	ours = sg_virt(map->last) + start - tail_start;
	memcpy(to_caller ? theirs : ours, to_caller ? ours : theirs, end - start);
}
