// SPDX-License-Identifier: GPL-2.0
/* The smallest useful client of fragbuf. */
#include "client.h"

/* Sends what fits in one buffer, and returns how much that was. */
ssize_t send_message(struct fragbuf_sq *sq, struct fragbuf_pool *pool, struct ib_pd *pd,
		     struct iov_iter *from)
{
	struct fragbuf *buf = fragbuf_pool_get(pool, pd, GFP_NOFS);
	ssize_t len;
	int err;

	if (IS_ERR(buf))
		return PTR_ERR(buf);
	len = fragbuf_fill(buf, from);
	/* Once it is sent, the queue returns the buffer to its pool, still mapped. */
	err = len < 0 ? len : fragbuf_sq_send(sq, NULL, buf, GFP_NOFS);
	if (err)
		fragbuf_free(buf);
	return err ?: len;
}
