/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FRAGBUF_WRAP_H
#define FRAGBUF_WRAP_H

#include <fragbuf/view.h>

#include "../core/dev.h"

struct fragbuf *fragbuf_wrap_within(struct fragbuf_dev *dev, struct ib_pd *pd,
				    struct iov_iter *iter, size_t max_len, u32 max_frags,
				    gfp_t gfp);

#endif /* FRAGBUF_WRAP_H */
