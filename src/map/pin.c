// SPDX-License-Identifier: GPL-2.0
/* Dirtying and unpinning a map's user pages, at once or in a worker. */
#include "../core/stats.h"
#include "map.h"

/* Returns the number of pages that it has unpinned. */
static inline u32 unpin_run(struct fragbuf_map *map, struct scatterlist *sg, u32 index, bool dirty)
{
	u32 count = fragbuf_run_pages(sg);

	__clear_bit(index, map->bits);
	unpin_user_page_range_dirty_lock(sg_page(sg), count, dirty);
	return count;
}

static void note_unpinned(struct fragbuf_map *map, u32 count)
{
	map->nr_pinned -= count;
	fragbuf_count(FRAGBUF_PINNED, -(long)count);
}

/* Unpins the user pages of the runs from index @first on. Dirtying a page takes its lock. */
void fragbuf_map_unpin(struct fragbuf_map *map, u32 first, bool dirty, enum fragbuf_context ctx)
{
	struct scatterlist *sg = map->sgl;
	u32 count = 0, i;

	for (i = 0; ; sg = fragbuf_sg_next(sg)) {
		if (i >= first && test_bit(i, map->bits))
			count += unpin_run(map, sg, i, dirty);
		if (++i == map->nents)
			break;
		fragbuf_cond_resched(i, ctx);
	}
	note_unpinned(map, count);
}

static bool run_is_dirty(struct scatterlist *sg)
{
	u32 i = 0;

	while (i < fragbuf_run_pages(sg))
		if (!PageDirty(fragbuf_run_next_folio(sg, &i)))
			return false;
	return true;
}

/*
 * Unpins an unmapped destination in any context, as far as its user pages are dirty already.
 * They usually are when a buffer is used again. Write-back that cleans a page after this
 * check also writes the device's bytes. Returns false if a page has to be dirtied.
 */
bool fragbuf_map_unpin_if_dirty(struct fragbuf_map *map)
{
	struct scatterlist *sg = map->sgl;
	u32 count = 0, i;

	if (map->nr_pinned > FRAGBUF_ATOMIC_FRAGS)
		return false;
	for (i = 0; count < map->nr_pinned; i++) {
		if (i)
			sg = fragbuf_sg_next(sg);
		if (!test_bit(i, map->bits))
			continue;
		if (!run_is_dirty(sg))
			break;
		count += unpin_run(map, sg, i, false);
	}
	note_unpinned(map, count);
	return !map->nr_pinned;
}

/* Returns false at the first clean page that someone has locked. */
static bool try_dirty_run(struct scatterlist *sg)
{
	u32 i = 0;

	while (i < fragbuf_run_pages(sg)) {
		struct page *page = fragbuf_run_next_folio(sg, &i);

		if (PageDirty(page))
			continue;
		if (!trylock_page(page))
			return false;
		set_page_dirty(page);
		unlock_page(page);
	}
	return true;
}

static void unpin_locked_work(struct work_struct *work)
{
	struct fragbuf_map *map = container_of(work, struct fragbuf_map, unpin_work);

	fragbuf_map_unpin(map, 0, true, FRAGBUF_MAY_LOCK_PAGES);
	map->unpinned(map);
	fragbuf_page_lock_work_done();
}

/* Clients' callbacks share this workqueue, so runs with a locked page are left to another. */
static void unpin_work(struct work_struct *work)
{
	struct fragbuf_map *map = container_of(work, struct fragbuf_map, unpin_work);
	struct scatterlist *sg;
	u32 count = 0, i;

	for_each_sg(map->sgl, sg, map->nents, i) {
		if (test_bit(i, map->bits) && try_dirty_run(sg))
			count += unpin_run(map, sg, i, false);
		fragbuf_cond_resched(i, FRAGBUF_MAY_SLEEP);
	}
	note_unpinned(map, count);

	if (map->nr_pinned) {
		INIT_WORK(work, unpin_locked_work);
		fragbuf_queue_page_lock_work(work);
		return;
	}
	map->unpinned(map);
}

/*
 * Has a worker dirty and unpin the user pages, and then call @unpinned. That callback must
 * not use the device, which may have gone by then.
 */
void fragbuf_map_unpin_async(struct fragbuf_map *map, void (*unpinned)(struct fragbuf_map *map))
{
	map->unpinned = unpinned;
	INIT_WORK(&map->unpin_work, unpin_work);
	queue_work(fragbuf_free_wq, &map->unpin_work);
}
