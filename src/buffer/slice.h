/* SPDX-License-Identifier: GPL-2.0 */
/* Views of another buffer's memory, for slices and for arenas' slots. */
#ifndef FRAGBUF_SLICE_H
#define FRAGBUF_SLICE_H

#include "buffer.h"

struct fragbuf *fragbuf_view(struct fragbuf *parent, u32 offset, u32 len, gfp_t gfp);
struct fragbuf *fragbuf_view_release(struct fragbuf *view, enum fragbuf_context ctx);

#endif /* FRAGBUF_SLICE_H */
