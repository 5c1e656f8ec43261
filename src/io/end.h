/* SPDX-License-Identifier: GPL-2.0 */
/* The steps that empty an I/O. They are inline, since every request takes them. */
#ifndef FRAGBUF_IO_END_H
#define FRAGBUF_IO_END_H

#include "io.h"

bool fragbuf_io_finish_pinned(struct fragbuf_io *io, enum fragbuf_context ctx,
			      void (*done)(void *ctx, int err), void *done_ctx);

static __always_inline void fragbuf_io_return_mr(struct fragbuf_io *io, struct fragbuf_mr *mr)
{
	fragbuf_mr_trace(fragbuf_deregister, mr, 0);
	fragbuf_io_put_mr(io, mr);
}

/* Returns every MR to its pool. The caller knows that none is valid. */
static inline void fragbuf_io_return_mrs(struct fragbuf_io *io)
{
	struct fragbuf_io_mr *slot = io->mrs, *end = slot + io->nr_mrs;

	WRITE_ONCE(io->nr_mrs, 0);
	for (; slot < end; slot++)
		fragbuf_io_return_mr(io, slot->mr);
}

/* Shows the CPU what the device has written to a region's standing mapping. */
static inline void fragbuf_io_sync_region(struct fragbuf_io *io)
{
	if (unlikely(io->region->sync) && io->dir != DMA_TO_DEVICE)
		fragbuf_region_sync(io->region, io->region_offset, io->span.len, true);
}

/* Unmaps an I/O that has no MR left. If it was @stuck, its memory has been synced already. */
static __always_inline void fragbuf_io_unmap(struct fragbuf_io *io, bool stuck)
{
	fragbuf_map_unmap(&io->map, true);
	if (io->region) {
		if (likely(!stuck))
			fragbuf_io_sync_region(io);
		fragbuf_region_leave(io->region);
		io->region = NULL;
	}
}

static inline void fragbuf_io_set_empty(struct fragbuf_io *io)
{
	fragbuf_map_reset(&io->map);
	io->dir = DMA_NONE;
	io->span.len = 0;
	fragbuf_io_set_state(io, FRAGBUF_IO_EMPTY);
}

/*
 * Finishes a send queue's I/O, none of whose MRs is valid. If @ctx does not allow it to dirty
 * the pages, it returns false, and a worker does that and then calls @done.
 */
static __always_inline bool
fragbuf_io_finish_queued(struct fragbuf_io *io, enum fragbuf_context ctx,
			 void (*done)(void *ctx, int err), void *done_ctx)
{
	io->queued = false;
	if (unlikely(io->state == FRAGBUF_IO_STUCK))
		return true;

	trace_fragbuf_io_finish(io, io->span.len, io->nr_mrs, 0);
	fragbuf_io_return_mrs(io);
	fragbuf_io_unmap(io, false);
	if (unlikely(io->map.nr_pinned))
		return fragbuf_io_finish_pinned(io, ctx, done, done_ctx);
	fragbuf_io_set_empty(io);
	return true;
}

#endif /* FRAGBUF_IO_END_H */
