// SPDX-License-Identifier: GPL-2.0
/* Wraps: buffers over the caller's memory. */
#include <fragbuf/view.h>

#include "../buffer/dma.h"
#include "extract.h"
#include "../base/memory.h"
#include "../base/stats.h"
#include "../base/trace.h"

static void unmap_frags(struct fragbuf *buf, u32 count, bool may_sleep)
{
	u32 i;

	for (i = 0; i < count; i++) {
		fragbuf_unmap(buf, i, buf->frag[i].len);
		fragbuf_breathe(i, may_sleep);
	}
}

static int map_frags(struct fragbuf *buf, bool may_sleep)
{
	bool check = buf->shape.dir == DMA_FROM_DEVICE && fragbuf_noncoherent(buf->dev);
	u32 i;

	for (i = 0; check && i < buf->nr_frags; i++)
		if (!fragbuf_may_share(buf, buf->frag[i].start, buf->frag[i].len))
			return -EINVAL;

	for (i = 0; i < buf->nr_frags; i++) {
		int err = fragbuf_map(buf, i, buf->frag[i].len);

		if (err) {
			unmap_frags(buf, i, may_sleep);
			return err;
		}
		fragbuf_breathe(i, may_sleep);
	}
	fragbuf_count(FRAGBUF_MAPPINGS, buf->nr_frags);
	return 0;
}

static struct fragbuf *release_pins(struct fragbuf *buf, bool may_sleep)
{
	if (buf->flags & FRAGBUF_F_PINNED) {
		/* A flushed work request may have written too, so every destination counts. */
		bool dirty = buf->shape.dir == DMA_FROM_DEVICE;

		if (dirty && !may_sleep) {
			fragbuf_defer(buf, release_pins);
			return NULL;
		}
		fragbuf_unpin(buf, dirty, may_sleep);
	}
	return fragbuf_dispose(buf, may_sleep);
}

static struct fragbuf *release_wrap(struct fragbuf *buf, bool may_sleep)
{
	trace_fragbuf_unmap(buf, buf->size, buf->nr_frags, 0);
	unmap_frags(buf, buf->nr_frags, fragbuf_release_sleeps(buf, may_sleep));
	fragbuf_count(FRAGBUF_MAPPINGS, -(long)buf->nr_frags);
	return release_pins(buf, may_sleep);
}

/* Wraps all of @iter. */
static struct fragbuf *wrap(struct ib_device *dev, const struct iov_iter *iter, gfp_t gfp)
{
	struct fragbuf_shape shape = {
		.max_sge	= U32_MAX,
		.dir		= iov_iter_rw(iter) == WRITE ? DMA_TO_DEVICE : DMA_FROM_DEVICE,
	};
	bool may_sleep = gfpflags_allow_blocking(gfp);
	struct fragbuf *buf;
	int err;

	buf = fragbuf_new(dev, &shape, FRAGBUF_INLINE_SLOTS, false, gfp);
	if (!buf)
		return ERR_PTR(-ENOMEM);

	err = fragbuf_extract(buf, FRAGBUF_INLINE_SLOTS, iter, gfp) ?: map_frags(buf, may_sleep);
	if (err) {
		if (buf->flags & FRAGBUF_F_PINNED)
			fragbuf_unpin(buf, false, true);
		fragbuf_dispose(buf, may_sleep);
		return ERR_PTR(err);
	}

	buf->flags |= FRAGBUF_F_WRAPPED;
	buf->clean = buf->size;
	buf->len = shape.dir == DMA_TO_DEVICE ? buf->size : 0;
	buf->release = release_wrap;
	return buf;
}

struct fragbuf *fragbuf_wrap(struct ib_pd *pd, struct iov_iter *iter, size_t max_len, gfp_t gfp)
{
	size_t len = min(iov_iter_count(iter), max_len);
	struct iov_iter part = *iter;
	struct fragbuf *buf;

	if (!pd || !len || !fragbuf_can_extract(iter) ||
	    (user_backed_iter(iter) && !gfpflags_allow_blocking(gfp)))
		return ERR_PTR(-EINVAL);
	if (len > FRAGBUF_MAX_SIZE)
		return ERR_PTR(-E2BIG);

	iov_iter_truncate(&part, len);
	buf = wrap(pd->device, &part, fragbuf_gfp(gfp));
	if (IS_ERR(buf)) {
		fragbuf_count(FRAGBUF_FAILURES, 1);
		trace_fragbuf_wrap(NULL, len, 0, PTR_ERR(buf));
		return buf;
	}

	buf->pd = pd;
	iov_iter_advance(iter, len);
	trace_fragbuf_wrap(buf, len, buf->nr_frags, 0);
	return buf;
}
EXPORT_SYMBOL_GPL(fragbuf_wrap);
