// SPDX-License-Identifier: GPL-2.0
/* A new capacity behind the same handle. */
#include <fragbuf/copy.h>

#include "alloc.h"
#include "dma.h"

int fragbuf_resize(struct fragbuf *buf, size_t size, gfp_t gfp)
{
	bool may_sleep = gfpflags_allow_blocking(gfp);
	struct fragbuf_piece p;
	struct fragbuf *new;
	u32 done = 0;

	if (!buf->grain)
		return -EOPNOTSUPP;
	if (fragbuf_busy(buf) || refcount_read(&buf->refs) > 1)
		return -EBUSY;

	new = fragbuf_create(buf->dev, &buf->shape, size, true, gfp);
	if (IS_ERR(new))
		return PTR_ERR(new);

	new->pd = buf->pd;
	new->max_sge = buf->max_sge;
	new->len = min(buf->len, new->size);
	new->clean = new->len;
	for (p = fragbuf_piece_first(new, 0, new->len); p.len; fragbuf_piece_next(new, &p)) {
		fragbuf_read(buf, done, fragbuf_piece_addr(new, &p), p.len);
		done += p.len;
		fragbuf_breathe(p.index, may_sleep);
	}
	if (done)
		fragbuf_mark_dirty(new, 0, done);

	/*
	 * The old contents leave under the new struct, by their own release. An
	 * inline table stays behind, but is done with before that returns.
	 */
	swap(*buf, *new);
	fragbuf_put(new, may_sleep);
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_resize);
