/* SPDX-License-Identifier: GPL-2.0 */
/* Buffers that have their own memory. */
#ifndef FRAGBUF_ALLOC_H
#define FRAGBUF_ALLOC_H

#include "../base/memory.h"
#include "buffer.h"

struct fragbuf *fragbuf_create(struct ib_device *dev, const struct fragbuf_layout *layout,
			       size_t size, bool movable, gfp_t gfp);
struct fragbuf *fragbuf_destroy(struct fragbuf *buf, enum fragbuf_context ctx);

/* How much was allocated and mapped for a fragment, headroom and padding included. */
static inline u32 fragbuf_alloc_len(const struct fragbuf *buf, u32 index)
{
	return ALIGN(buf->frag[index].len + (index ? 0 : fragbuf_origin(buf)), buf->frag_align);
}

#endif /* FRAGBUF_ALLOC_H */
