/* SPDX-License-Identifier: GPL-2.0 */
/* Buffers that have their own memory. */
#ifndef FRAGBUF_ALLOC_H
#define FRAGBUF_ALLOC_H

#include "buffer.h"

struct fragbuf *fragbuf_create(struct fragbuf_dev *dev, const struct fragbuf_layout *layout,
			       size_t size, bool movable, gfp_t gfp);
struct fragbuf *fragbuf_destroy(struct fragbuf *buf, enum fragbuf_context ctx);
void fragbuf_make_plain(struct fragbuf *buf, struct ib_pd *pd);

/* How much was allocated and mapped for a fragment, headroom and padding included. */
static inline u32 fragbuf_alloc_len(const struct fragbuf *buf, u32 index)
{
	return ALIGN(buf->frag[index].len + (index ? 0 : fragbuf_origin(buf)),
		     BIT(buf->frag_shift));
}

#endif /* FRAGBUF_ALLOC_H */
