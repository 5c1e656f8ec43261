// SPDX-License-Identifier: GPL-2.0
/* The choice between copying a payload into a pool's buffer and wrapping it. */
#include <fragbuf/copy.h>
#include <fragbuf/view.h>

#include "../pool/pool.h"

static size_t threshold(const struct fragbuf_pool *pool, const struct iov_iter *from)
{
	if (pool->wrap_threshold)
		return pool->wrap_threshold;
	return user_backed_iter(from) ? FRAGBUF_WRAP_THRESHOLD_USER : FRAGBUF_WRAP_THRESHOLD;
}

/* NULL, with @from where it was, if a copy has to do. */
static struct fragbuf *try_wrap(struct fragbuf_pool *pool, struct ib_pd *pd, struct iov_iter *from,
				size_t len, gfp_t gfp)
{
	struct iov_iter rest = *from;
	struct fragbuf *buf;

	/* The pool's get reports these. */
	if (!pd || pd->device != pool->common.dev || READ_ONCE(pool->dead))
		return NULL;

	buf = fragbuf_wrap(pd, &rest, min_t(size_t, len, FRAGBUF_MAX_SIZE), gfp);
	if (IS_ERR(buf))
		return NULL;

	buf->max_sge = pool->layout.max_sge;
	if (len <= pool->size &&
	    buf->nr_frags > min_t(u32, buf->max_sge, buf->dev->attrs.max_send_sge)) {
		fragbuf_free(buf);
		return NULL;
	}
	*from = rest;
	return buf;
}

struct fragbuf *fragbuf_copy_or_wrap(struct fragbuf_pool *pool, struct ib_pd *pd,
				     struct iov_iter *from, size_t max_len, gfp_t gfp)
{
	size_t len = min(iov_iter_count(from), max_len);
	struct fragbuf *buf;
	ssize_t copied;

	if (iov_iter_rw(from) != WRITE || pool->layout.dir == DMA_FROM_DEVICE)
		return ERR_PTR(-EINVAL);

	if (len >= threshold(pool, from) || len > pool->size) {
		buf = try_wrap(pool, pd, from, len, gfp);
		if (buf)
			return buf;
	}

	buf = fragbuf_pool_get(pool, pd, gfp);
	if (IS_ERR(buf))
		return buf;

	copied = fragbuf_append_max(buf, from, len);
	if (copied < 0) {
		fragbuf_free(buf);
		return ERR_PTR(copied);
	}
	return buf;
}
EXPORT_SYMBOL_GPL(fragbuf_copy_or_wrap);
