/* SPDX-License-Identifier: GPL-2.0 */
/* From an iterator to a table of the memory behind it. */
#ifndef FRAGBUF_EXTRACT_H
#define FRAGBUF_EXTRACT_H

#include <linux/uio.h>

#include "../buffer/buffer.h"

bool fragbuf_can_extract(const struct iov_iter *iter);
int fragbuf_extract(struct fragbuf *buf, u32 slots, const struct iov_iter *iter, gfp_t gfp);
void fragbuf_unpin(struct fragbuf *buf, bool dirty, bool may_sleep);

#endif /* FRAGBUF_EXTRACT_H */
