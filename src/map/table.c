// SPDX-License-Identifier: GPL-2.0
/* The table that holds a map's list. A long table is chained from single pages. */
#include <linux/bitmap.h>
#include <linux/slab.h>

#include "../core/memory.h"
#include "map.h"

/* Each call of fragbuf_map_shorten() divides the longest run by this. */
#define SHORTEN_BY	4

/* @map starts zeroed. */
void fragbuf_map_init(struct fragbuf_map *map, struct fragbuf_dev *dev,
		      void (*release)(struct fragbuf_map *map, enum fragbuf_context ctx))
{
	map->dev = dev;
	map->sgl = map->inline_sgl;
	/* Without an end marker, for_each_sg() would read the entry after the table. */
	sg_mark_end(&map->sgl[FRAGBUF_INLINE_RUNS - 1]);
	map->bits = map->inline_bits;
	/* The map has no inline room for aliases, so with those even one run needs a table. */
	map->max_nents = fragbuf_vmap_aliases() ? 0 : FRAGBUF_INLINE_RUNS;
	map->release = release;
	refcount_set(&map->refs, 1);
}

static size_t bits_bytes(u32 nents)
{
	return nents > BITS_PER_LONG ? 2 * BITS_TO_LONGS(nents) * sizeof(long) : 0;
}

static size_t aliases_bytes(u32 nents)
{
	return fragbuf_vmap_aliases() ? nents * sizeof(struct kvec) : 0;
}

static struct scatterlist *alloc_list(u32 nents, gfp_t gfp)
{
	struct scatterlist *sgl;
	struct sg_table table;

	if (nents > SG_MAX_SINGLE_ALLOC) {
		if (sg_alloc_table(&table, nents, gfp))
			return NULL;
		return table.sgl;
	}

	sgl = kcalloc(nents, sizeof(*sgl), gfp);
	if (sgl)
		sg_mark_end(&sgl[nents - 1]);
	return sgl;
}

/* Makes room for @nents runs in all. Call it only once, and before anything is pinned. */
int fragbuf_map_reserve(struct fragbuf_map *map, u32 nents, gfp_t gfp)
{
	struct scatterlist *sgl;

	if (nents <= map->max_nents)
		return 0;

	if (aliases_bytes(nents)) {
		map->aliases = fragbuf_kvmalloc(aliases_bytes(nents), gfp);
		if (!map->aliases)
			return -ENOMEM;
	}
	if (bits_bytes(nents)) {
		map->bits = fragbuf_kvmalloc(bits_bytes(nents), gfp);
		if (!map->bits)
			return -ENOMEM;
		memset(map->bits, 0, bits_bytes(nents));
	}
	sgl = alloc_list(nents, gfp);
	if (!sgl)
		return -ENOMEM;

	map->sgl = memcpy(sgl, map->inline_sgl, map->nents * sizeof(*sgl));
	if (map->nents) {
		map->last = &sgl[map->nents - 1];
		sg_unmark_end(map->last);
	}
	map->max_nents = nents;
	return 0;
}

/* The bytes that fragbuf_map_reserve() allocates for @nents runs. */
size_t fragbuf_map_table_bytes(u32 nents)
{
	size_t links = nents > 1 ? (nents - 2) / FRAGBUF_RUNS_PER_PAGE : 0;

	if (nents <= FRAGBUF_INLINE_RUNS && !fragbuf_vmap_aliases())
		return 0;
	return (nents + links) * sizeof(struct scatterlist) + bits_bytes(nents) +
	       aliases_bytes(nents);
}

void fragbuf_map_free_table(struct fragbuf_map *map)
{
	if (map->max_nents > SG_MAX_SINGLE_ALLOC)
		sg_free_table(&(struct sg_table){ .sgl = map->sgl, .orig_nents = map->max_nents });
	else if (map->sgl != map->inline_sgl)
		kfree(map->sgl);
	if (map->bits != map->inline_bits)
		fragbuf_kvfree(map->bits, FRAGBUF_ATOMIC);
	if (fragbuf_vmap_aliases())
		fragbuf_kvfree(map->aliases, FRAGBUF_ATOMIC);
}

static struct scatterlist *entry_at(const struct fragbuf_map *map, u32 index)
{
	struct scatterlist *sg = map->sgl;

	while (index >= FRAGBUF_RUNS_PER_PAGE && sg_is_chain(sg + FRAGBUF_RUNS_PER_PAGE)) {
		sg = sg_chain_ptr(sg + FRAGBUF_RUNS_PER_PAGE);
		index -= FRAGBUF_RUNS_PER_PAGE;
	}
	return sg + index;
}

/* Returns the entry at @index. @behind is the entry at @index + 1, or NULL if it is unknown. */
static struct scatterlist *step_back(const struct fragbuf_map *map, struct scatterlist *behind,
				     u32 index)
{
	if (behind && (index + 1) % FRAGBUF_RUNS_PER_PAGE)
		return behind - 1;
	return entry_at(map, index);
}

/* Splits the runs into @nents of at most @max pages. Working from the end needs no second list. */
static void split_runs(struct fragbuf_map *map, u32 max, u32 nents)
{
	struct scatterlist *from = NULL, *to = NULL;
	u32 i = map->nents, j = nents;

	while (i--) {
		bool pinned = test_bit(i, map->bits);
		u32 offset, end, first;
		struct page *page;

		from = step_back(map, from, i);
		page = sg_page(from);
		offset = from->offset;
		for (end = offset + from->length; end > offset; end = PFN_PHYS(first)) {
			u32 skip;

			first = rounddown(PFN_DOWN(end - 1), max);
			skip = first ? 0 : offset;
			to = step_back(map, to, --j);
			sg_set_page(to, fragbuf_nth_page(page, first),
				    end - PFN_PHYS(first) - skip, skip);
			__assign_bit(j, map->bits, pinned);
		}
	}
	map->nents = nents;
	map->last = entry_at(map, nents - 1);
	map->join_room = 0;
}

/*
 * Splits the longest runs after a mapping has failed. A bounce buffer needs contiguous free
 * space for each run, so a few scattered mappings could keep a long run out for ever.
 * Returns false if the runs are single pages already, or the table has no room for more.
 */
bool fragbuf_map_shorten(struct fragbuf_map *map)
{
	u32 longest = 0, nents = 0, max, i;
	struct scatterlist *sg;

	if (!map->dev->may_bounce)
		return false;

	for_each_sg(map->sgl, sg, map->nents, i)
		longest = max(longest, fragbuf_run_pages(sg));
	max = DIV_ROUND_UP(longest, SHORTEN_BY);
	for_each_sg(map->sgl, sg, map->nents, i)
		nents += DIV_ROUND_UP(fragbuf_run_pages(sg), max);
	if (nents == map->nents || nents > map->max_nents)
		return false;

	split_runs(map, max, nents);
	return true;
}
