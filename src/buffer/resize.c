// SPDX-License-Identifier: GPL-2.0
/* Resizing a buffer, while the caller's pointer to it stays valid. */
#include <fragbuf/copy.h>

#include "alloc.h"
#include "dma.h"

int fragbuf_resize(struct fragbuf *buf, size_t size, gfp_t gfp)
{
	enum fragbuf_context ctx = fragbuf_gfp_context(gfp);
	struct fragbuf_piece p;
	struct fragbuf *new;
	u32 done = 0;

	if (buf->kind != FRAGBUF_KIND_ALLOCATED)
		return -EOPNOTSUPP;
	if (fragbuf_busy(buf) || refcount_read(&buf->refs) > 1)
		return -EBUSY;

	new = fragbuf_create(buf->dev, &buf->layout, size, true, gfp);
	if (IS_ERR(new))
		return fragbuf_failed(PTR_ERR(new));

	fragbuf_make_plain(new, buf->pd);
	new->max_sge = buf->max_sge;
	new->len = min(buf->len, new->size);
	new->zeroed_to = max(new->zeroed_to, new->len);
	for (p = fragbuf_piece_first(new, 0, new->len); p.len; fragbuf_piece_next(new, &p)) {
		fragbuf_read(buf, done, fragbuf_piece_addr(new, &p), p.len);
		done += p.len;
		fragbuf_cond_resched(p.index, ctx);
	}
	if (done)
		fragbuf_mark_dirty(new, 0, done);

	/*
	 * The caller's pointer must stay valid, so the two structs trade contents,
	 * and the old memory is released through the new struct. An inline table
	 * cannot move, but the release has finished with it when it returns.
	 */
	swap(*buf, *new);
	new->item.state = FRAGBUF_ITEM_USED;
	fragbuf_put(new, max(ctx, fragbuf_free_context(new)));
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_resize);
