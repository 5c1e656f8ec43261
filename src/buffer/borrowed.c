// SPDX-License-Identifier: GPL-2.0
/*
 * The caller's memory under a wrap: its mapping, and its return to the caller.
 *
 * When the wrap's last free returns, the caller may reuse that memory. An MR that
 * was discarded can outlive the free, and its key needs the mapping until it is
 * destroyed. So the free then only syncs, and the unmapping that follows later
 * leaves the memory alone. Otherwise it would copy a bounce buffer over the bytes
 * of the next owner.
 */
#include <linux/mm.h>
#include <linux/slab.h>

#include "../base/pages_dma.h"
#include "borrowed.h"

/*
 * A bounce buffer puts a run that is shorter than a page anywhere within one,
 * which is a gap to an MR. Mapping the whole page instead would copy the bytes
 * of a neighbour, so the tail goes through a page of ours.
 */
static bool tail_may_leave_gap(const struct fragbuf_pages *pages)
{
	const struct scatterlist *last = pages->last;

	return pages->may_bounce && pages->nents > 1 && !last->offset &&
	       last->length < PAGE_SIZE && PAGE_ALIGNED(pages->len - last->length);
}

static int replace_tail(struct fragbuf_borrowed *borrowed, gfp_t gfp)
{
	struct scatterlist *last = borrowed->pages.last;
	struct page *page = alloc_page(gfp | __GFP_ZERO);

	if (!page)
		return -ENOMEM;
	borrowed->tail = sg_page(last);
	borrowed->tail_len = last->length;
	memcpy(page_address(page), sg_virt(last), last->length);
	sg_set_page(last, page, PAGE_SIZE, 0);
	return 0;
}

static void restore_tail(struct fragbuf_borrowed *borrowed)
{
	struct scatterlist *last = borrowed->pages.last;

	__free_page(sg_page(last));
	sg_set_page(last, borrowed->tail, borrowed->tail_len, 0);
}

/* Undo a failure with fragbuf_borrowed_free(), and a success with fragbuf_borrowed_return(). */
int fragbuf_borrowed_map(struct fragbuf_borrowed *borrowed, struct ib_device *dev,
			 enum dma_data_direction dir, gfp_t gfp)
{
	struct fragbuf_pages *pages = &borrowed->pages;

	if (dir == DMA_FROM_DEVICE && fragbuf_noncoherent(dev) &&
	    !fragbuf_pages_cache_aligned(pages))
		return -EINVAL;
	fragbuf_pages_flush_aliases(pages);
	if (tail_may_leave_gap(pages) && replace_tail(borrowed, gfp))
		return -ENOMEM;

	refcount_set(&borrowed->refs, 1);
	borrowed->dev = dev;
	return fragbuf_pages_map(pages, dev, dir);
}

/* Shows the caller a range that the device has written, and that is synced for the CPU. */
void fragbuf_borrowed_received(struct fragbuf_borrowed *borrowed, u32 start, u32 len)
{
	struct fragbuf_pages *pages = &borrowed->pages;
	u32 tail_start = pages->len - borrowed->tail_len, end = start + len;

	if (end > tail_start) {
		u32 skip = max(start, tail_start) - tail_start;

		memcpy(page_address(borrowed->tail) + skip, sg_virt(pages->last) + skip,
		       end - tail_start - skip);
	}
	fragbuf_pages_invalidate_aliases(pages);
}

/* For memory that is not mapped. To @dirty pages, @ctx must allow locking them. */
void fragbuf_borrowed_free(struct fragbuf_borrowed *borrowed, bool dirty, enum fragbuf_context ctx)
{
	if (borrowed->tail_len)
		restore_tail(borrowed);
	if (borrowed->pages.nr_pinned)
		fragbuf_pages_unpin(&borrowed->pages, 0, dirty, ctx);
	fragbuf_pages_free(&borrowed->pages);
	kfree(borrowed);
}

static void dirty_and_free(struct fragbuf_deferred *deferred)
{
	fragbuf_borrowed_free(container_of(deferred, struct fragbuf_borrowed, deferred), true,
			      FRAGBUF_MAY_LOCK_PAGES);
}

static void unmap_and_free(struct fragbuf_borrowed *borrowed, enum fragbuf_context ctx)
{
	struct fragbuf_pages *pages = &borrowed->pages;
	/* A flushed work request may have written too, so every destination counts. */
	bool written = pages->dir == DMA_FROM_DEVICE;

	fragbuf_pages_unmap(pages, borrowed->dev, borrowed->returned ? DMA_ATTR_SKIP_CPU_SYNC : 0);
	if (written && !borrowed->returned)
		fragbuf_borrowed_received(borrowed, 0, pages->len);

	if (written && pages->nr_pinned && ctx != FRAGBUF_MAY_LOCK_PAGES)
		fragbuf_defer(&borrowed->deferred, dirty_and_free);
	else
		fragbuf_borrowed_free(borrowed, written, ctx);
}

/* Drops an MR's reference. */
void fragbuf_borrowed_put(struct fragbuf_borrowed *borrowed, enum fragbuf_context ctx)
{
	if (refcount_dec_and_test(&borrowed->refs))
		unmap_and_free(borrowed, ctx);
}

/* Drops the wrap's reference. MRs take theirs through the wrap, so no more can come. */
void fragbuf_borrowed_return(struct fragbuf_borrowed *borrowed, enum fragbuf_context ctx)
{
	struct fragbuf_pages *pages = &borrowed->pages;

	if (likely(refcount_read(&borrowed->refs) == 1)) {
		smp_acquire__after_ctrl_dep();
		unmap_and_free(borrowed, ctx);
		return;
	}

	if (pages->dir == DMA_FROM_DEVICE) {
		fragbuf_pages_sync_for_cpu(pages, borrowed->dev);
		fragbuf_borrowed_received(borrowed, 0, pages->len);
	}
	borrowed->returned = true;
	fragbuf_borrowed_put(borrowed, ctx);
}
