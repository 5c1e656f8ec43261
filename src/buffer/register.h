/* SPDX-License-Identifier: GPL-2.0 */
/* Binding an MR, from a pool or not, to a range of a buffer. */
#ifndef FRAGBUF_REGISTER_H
#define FRAGBUF_REGISTER_H

#include "../mr/mr_pool.h"
#include "buffer.h"

int fragbuf_mr_check(const struct fragbuf *buf, size_t offset, size_t len, int *access);
bool fragbuf_range_fits(const struct fragbuf *buf, u32 offset, u32 len,
			const struct fragbuf_shape *shape);
int fragbuf_mr_bind_buf(struct fragbuf_mr *mr, struct fragbuf *buf, u32 offset, u32 len, int access,
			gfp_t gfp);
int fragbuf_mr_remap(struct fragbuf_mr *mr);
void fragbuf_mr_let_wrap_end(struct fragbuf_mr *mr);

#endif /* FRAGBUF_REGISTER_H */
