/* SPDX-License-Identifier: GPL-2.0 */
/* How kernels' 9P cores differ in their requests. */
#ifndef P9FB_COMPAT_H
#define P9FB_COMPAT_H

#include <linux/module.h>
#include <net/9p/9p.h>
#include <net/9p/client.h>
#include <fragbuf/fragbuf.h>

#include "9p-probes.h"

#ifndef HAVE_P9_REQ_PUT_CLIENT
#define p9_req_put(client, req) ((void)(client), p9_req_put(req))
#endif

#ifndef HAVE_USER_BACKED_ITER
#define user_backed_iter(iter) iter_is_iovec(iter)
#endif

#ifndef HAVE_GET_PAGES_ALLOC2
/* A kernel with neither function is a newer one, which the code for older ones would corrupt. */
static_assert(sizeof(typeof(iov_iter_get_pages_alloc) *));
#endif

/*
 * Returns the iterator to move a payload through. A core from before iov_iter_get_pages_alloc2()
 * advances @iter itself, so on such a kernel the transport works on @copy.
 */
static inline struct iov_iter *p9fb_payload(struct iov_iter *iter, struct iov_iter *copy)
{
#ifndef HAVE_GET_PAGES_ALLOC2
	if (iter) {
		*copy = *iter;
		return copy;
	}
#endif
	return iter;
}

/*
 * That older core also takes all of an Rerror but the first @header_len bytes from the read's
 * destination, whatever the transport has put into the request.
 */
static inline int p9fb_pass_rerror(struct fragbuf *buf, size_t header_len, struct iov_iter *copy)
{
#ifndef HAVE_GET_PAGES_ALLOC2
	/* The core cannot read a pipe back, and would warn. */
	if (iov_iter_is_pipe(copy))
		return -EREMOTEIO;
	if (fragbuf_len(buf) > header_len)
		return min_t(ssize_t, fragbuf_drain(buf, header_len, copy), 0);
#endif
	return 0;
}

#endif /* P9FB_COMPAT_H */
