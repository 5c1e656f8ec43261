// SPDX-License-Identifier: GPL-2.0
/* From an iterator to keys, in one call. */
#include "io.h"

/* fragbuf_io_add_iter(), within what @gfp allows. */
ssize_t fragbuf_io_add_iter_gfp(struct fragbuf_io *io, struct iov_iter *iter, size_t len, gfp_t gfp)
{
	unsigned int scope;
	ssize_t added;

	if (!user_backed_iter(iter))
		return fragbuf_io_add_iter(io, iter, len);
	if (!gfpflags_allow_blocking(gfp))
		return -EINVAL;

	/* Faulting in user pages allocates, and takes no gfp. */
	scope = fragbuf_scope_enter(gfp);
	added = fragbuf_io_add_iter(io, iter, len);
	fragbuf_scope_exit(gfp, scope);
	return added;
}

/*
 * Only the mapping shows how far the segments go. If they end short, this starts
 * again with just that much: the rest would stay mapped, and behind a bounce buffer
 * its old bytes would come back over those that the caller's next I/O has put there.
 */
ssize_t fragbuf_io_register_iter(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
				 struct iov_iter *iter, size_t max_len, struct fragbuf_seg *segs,
				 u32 *nr, gfp_t gfp)
{
	enum dma_data_direction dir = fragbuf_iter_dir(iter);
	int access = dir == DMA_TO_DEVICE ? IB_ACCESS_REMOTE_READ : IB_ACCESS_REMOTE_WRITE;
	u32 room = min(*nr, io->max_mrs), fits;
	struct iov_iter rest;
	ssize_t len;

	if (io->state != FRAGBUF_IO_EMPTY)
		return fragbuf_failed(-EBUSY);
	if (!pool || pool->pd != io->pd || !room)
		return fragbuf_failed(-EINVAL);

	room = min(room, READ_ONCE(pool->core.max));
	fits = min3((u64)max_len, (u64)io->max_len, (u64)room * pool->max_len);
	do {
		rest = *iter;
		len = fragbuf_io_add_iter_gfp(io, &rest, fits, gfp);
		if (len <= 0)
			break;
		fits = 0;
		len = __fragbuf_io_map(io, dir) ?:
		      __fragbuf_io_register(io, pool, access, segs, &room, gfp, &fits);
		if (len < 0)
			fragbuf_io_empty(io);
	} while (fits);

	if (len < 0) {
		trace_fragbuf_io_register(io, 0, 0, len);
		return fragbuf_failed(len);
	}
	*iter = rest;
	*nr = len ? room : 0;
	return len;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_register_iter);
