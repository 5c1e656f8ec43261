// SPDX-License-Identifier: GPL-2.0
/* The caller's memory as a scatterlist: its room and its pins. */
#include <linux/mm.h>
#include <linux/slab.h>

#include "../compat/extract.h"
#include "memory.h"
#include "pages.h"
#include "stats.h"

/* @pages starts zeroed. */
void fragbuf_pages_init(struct fragbuf_pages *pages, struct ib_device *dev)
{
	size_t max_mapping = fragbuf_max_mapping(dev);

	pages->sgl = pages->inline_sgl;
	/* Aliases have no inline room, so there the caller has to reserve. */
	pages->max_nents = fragbuf_vmap_aliases() ? 0 : FRAGBUF_INLINE_RUNS;
	pages->max_run = fragbuf_longest_piece(dev, max_mapping);
	pages->may_bounce = max_mapping != SIZE_MAX;
}

/* Makes room for @nents runs in all, once. A long table is chained from single pages. */
int fragbuf_pages_reserve(struct fragbuf_pages *pages, u32 nents, gfp_t gfp)
{
	struct scatterlist *sgl;

	if (nents <= pages->max_nents)
		return 0;

	if (fragbuf_vmap_aliases()) {
		pages->aliases = fragbuf_kvmalloc(nents * sizeof(*pages->aliases), gfp);
		if (!pages->aliases)
			return -ENOMEM;
	}
	if (nents <= SG_MAX_SINGLE_ALLOC) {
		sgl = kcalloc(nents, sizeof(*sgl), gfp);
		/* for_each_sg() looks at the entry after its last, unless the table ends there. */
		if (sgl)
			sg_mark_end(&sgl[nents - 1]);
	} else {
		sgl = sg_alloc_table(&pages->table, nents, gfp) ? NULL : pages->table.sgl;
	}
	if (!sgl)
		return -ENOMEM;

	pages->sgl = memcpy(sgl, pages->inline_sgl, pages->nents * sizeof(*sgl));
	if (pages->nents)
		pages->last = &sgl[pages->nents - 1];
	pages->max_nents = nents;
	return 0;
}

/* What that asks for. Each page of the table but the last spends an entry on the link. */
size_t fragbuf_pages_table_bytes(u32 nents)
{
	size_t aliases = fragbuf_vmap_aliases() ? nents * sizeof(struct kvec) : 0;

	if (nents <= FRAGBUF_INLINE_RUNS && !aliases)
		return 0;
	nents += (nents - 2) / (SG_MAX_SINGLE_ALLOC - 1);
	return aliases + (size_t)nents * sizeof(struct scatterlist);
}

void fragbuf_pages_free(struct fragbuf_pages *pages)
{
	if (pages->max_nents > SG_MAX_SINGLE_ALLOC)
		sg_free_table(&pages->table);
	else if (pages->sgl != pages->inline_sgl)
		kfree(pages->sgl);
	if (fragbuf_vmap_aliases())
		fragbuf_kvfree(pages->aliases, FRAGBUF_ATOMIC);
}

/* If not, cache maintenance after a device's write can drop the CPU's writes to a neighbour. */
bool fragbuf_pages_cache_aligned(const struct fragbuf_pages *pages)
{
	struct scatterlist *sg;
	u32 edges = 0, i;

	for_each_sg(pages->sgl, sg, pages->nents, i)
		edges |= sg->offset | sg->length;
	return IS_ALIGNED(edges, dma_get_cache_alignment());
}

/* Unpins the user pages of the runs from index @first on. To @dirty them, it locks them. */
void fragbuf_pages_unpin(struct fragbuf_pages *pages, u32 first, bool dirty,
			 enum fragbuf_context ctx)
{
	struct scatterlist *sg;
	u32 unpinned = 0, i;

	for_each_sg(pages->sgl, sg, pages->nents, i) {
		u32 count = PFN_UP(sg->offset + sg->length);

		if (i < first || (pages->pinned && !__test_and_clear_bit(i, pages->pinned)))
			continue;
		unpin_user_page_range_dirty_lock(sg_page(sg), count, dirty);
		unpinned += count;
		fragbuf_cond_resched(i, ctx);
	}
	pages->nr_pinned -= unpinned;
	fragbuf_count(FRAGBUF_PINNED, -(long)unpinned);
}
