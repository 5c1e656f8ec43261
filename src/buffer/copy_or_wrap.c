// SPDX-License-Identifier: GPL-2.0
/* The choice between copying a payload into a pool's buffer and wrapping it. */
#include <fragbuf/copy.h>

#include "pool.h"
#include "wrap.h"

/*
 * Behind an IOMMU or a bounce buffer, mapping costs more. These are the lengths from which
 * a wrap pays there, and the bytes that pay for mapping one more run.
 */
#define COSTLY_THRESHOLD		SZ_32K
#define COSTLY_THRESHOLD_USER	SZ_64K
#define COSTLY_MIN_RUN		SZ_16K

static size_t threshold(const struct fragbuf_pool *pool, const struct iov_iter *from)
{
	if (pool->wrap_threshold)
		return pool->wrap_threshold;
	if (pool->costly_dma_map)
		return user_backed_iter(from) ? COSTLY_THRESHOLD_USER : COSTLY_THRESHOLD;
	return user_backed_iter(from) ? FRAGBUF_WRAP_THRESHOLD_USER : FRAGBUF_WRAP_THRESHOLD;
}

/*
 * The most fragments that a wrap may have when its @len bytes would also fit a copy. A QP
 * that is sized for the pool's buffers must be able to post the wrap.
 */
static u32 frags_worth_wrapping(const struct fragbuf_pool *pool, size_t len)
{
	u32 max = min_t(u32, pool->max_frags, pool->core.ib->attrs.max_send_sge);

	if (pool->costly_dma_map && !pool->wrap_threshold)
		return min_t(size_t, max, len / COSTLY_MIN_RUN);
	return max;
}

/* Returns NULL, and leaves @from as it was, if the payload has to be copied. */
static struct fragbuf *try_wrap(struct fragbuf_pool *pool, struct ib_pd *pd, struct iov_iter *from,
				size_t len, gfp_t gfp)
{
	u32 max_frags = FRAGBUF_MAX_FRAGS;
	struct fragbuf *buf;

	/* These are errors, which fragbuf_pool_get() reports on the way to a copy. */
	if (!pd || pd->device != pool->core.ib || READ_ONCE(pool->core.dead))
		return NULL;

	if (len <= pool->size)
		max_frags = min(max_frags, frags_worth_wrapping(pool, len));
	buf = fragbuf_wrap_within(pool->core.object.dev, pd, from,
				  min_t(size_t, len, FRAGBUF_MAX_SIZE), max_frags, gfp);
	if (IS_ERR(buf))
		return NULL;

	buf->max_sge = pool->layout.max_sge;
	return buf;
}

struct fragbuf *fragbuf_copy_or_wrap(struct fragbuf_pool *pool, struct ib_pd *pd,
				     struct iov_iter *from, size_t max_len, gfp_t gfp)
{
	size_t len = min(iov_iter_count(from), max_len);
	struct fragbuf *buf;
	ssize_t copied;

	if (iov_iter_rw(from) != WRITE || pool->layout.dir == DMA_FROM_DEVICE)
		return fragbuf_failed_ptr(-EINVAL);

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
		return fragbuf_failed_ptr(copied);
	}
	return buf;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_copy_or_wrap);
