// SPDX-License-Identifier: GPL-2.0
/* Slices. A slice has a table of its own, which points into its parent's mappings. */
#include <fragbuf/view.h>

#include "dma.h"
#include "slice.h"

struct fragbuf *fragbuf_view_release(struct fragbuf *view, enum fragbuf_context ctx)
{
	struct fragbuf *parent = view->parent;

	/* The parent does not know what was written through the view, so it cannot sync that. */
	fragbuf_sync_on_release(view);
	fragbuf_delete(view, ctx);
	atomic_dec_return_release(&parent->slices);
	return parent;
}

/* Makes a slice of a range that has been checked. An arena turns such slices into slots. */
struct fragbuf *fragbuf_view(struct fragbuf *parent, u32 offset, u32 len, gfp_t gfp)
{
	struct fragbuf_piece p = fragbuf_piece_first(parent, offset, len);
	u32 count = fragbuf_locate(parent, offset + len - 1) - p.index + 1;
	struct fragbuf *view;

	view = fragbuf_new(parent->dev, &parent->layout, count, false, fragbuf_gfp(gfp));
	if (!view)
		return ERR_PTR(-ENOMEM);

	for (; p.len; fragbuf_piece_next(parent, &p)) {
		view->sge[view->nr_frags].addr = fragbuf_piece_dma(parent, &p);
		view->frag[view->nr_frags++] = (struct fragbuf_frag){
			.addr	= fragbuf_piece_addr(parent, &p),
			.start	= parent->frag[p.index].start + p.skip,
			.len	= p.len,
		};
	}

	/*
	 * Views are used and freed concurrently, so they cannot update the parent.
	 * The parent zeroes and syncs their bytes now, and never has to touch them again.
	 */
	fragbuf_zero_for_cpu(parent, offset + len, fragbuf_gfp_context(gfp));
	if (!(parent->flags & FRAGBUF_F_WRAPPED))
		fragbuf_flush_dirty(parent);

	view->kind = FRAGBUF_KIND_SLICE;
	view->pd = parent->pd;
	view->size = len;
	view->zeroed_to = len;
	view->len = clamp(parent->len, offset, offset + len) - offset;
	view->max_sge = parent->max_sge;
	view->flags |= parent->flags & (FRAGBUF_F_SYNC | FRAGBUF_F_WRAPPED);
	if (view->flags & FRAGBUF_F_WRAPPED) {
		view->map = parent->map;
		fragbuf_note_returned(view);
		fragbuf_note_returned(parent);
	}
	view->parent = parent;
	view->release = fragbuf_view_release;
	refcount_inc(&parent->refs);
	atomic_inc(&parent->slices);
	return view;
}

/* Whether a range can be synced for the CPU without dropping a neighbour's writes. */
static bool may_share(const struct fragbuf *buf, u32 offset, u32 len)
{
	struct fragbuf_piece first, last;

	if (buf->layout.dir == DMA_TO_DEVICE || !buf->dev->noncoherent)
		return true;

	first = fragbuf_piece_first(buf, offset, 1);
	last = fragbuf_piece_first(buf, offset + len - 1, 1);
	return IS_ALIGNED((unsigned long)fragbuf_piece_addr(buf, &first) |
			  (unsigned long)(fragbuf_piece_addr(buf, &last) + 1),
			  dma_get_cache_alignment());
}

struct fragbuf *fragbuf_slice(struct fragbuf *buf, size_t offset, size_t len, gfp_t gfp)
{
	struct fragbuf *slice;

	if (!len || !fragbuf_within(offset, len, buf->size) || !may_share(buf, offset, len))
		return fragbuf_failed_ptr(-EINVAL);
	if (buf->owner != FRAGBUF_CPU)
		return fragbuf_failed_ptr(-EBUSY);
	slice = fragbuf_view(buf, offset, len, gfp);
	if (IS_ERR(slice))
		return fragbuf_failed_ptr(PTR_ERR(slice));
	return slice;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_slice);
