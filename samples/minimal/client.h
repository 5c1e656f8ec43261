/* SPDX-License-Identifier: GPL-2.0 */
/* The smallest useful client of fragbuf. */
#ifndef MINIMAL_CLIENT_H
#define MINIMAL_CLIENT_H

#include <fragbuf/fragbuf.h>

ssize_t send_message(struct fragbuf_sq *sq, struct fragbuf_pool *pool, struct ib_pd *pd,
		     struct iov_iter *from);

#endif /* MINIMAL_CLIENT_H */
