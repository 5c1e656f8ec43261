/* SPDX-License-Identifier: GPL-2.0 */
/* Mapping, syncing and clearing: all that keeps the CPU's and the device's view alike. */
#ifndef FRAGBUF_DMA_H
#define FRAGBUF_DMA_H

#include "buffer.h"

/* A buffer above this size is cleared whole by the first call that may sleep and has cause to. */
#define FRAGBUF_CLEAR_EARLY	SZ_4M

bool fragbuf_loses_zeroes(const struct fragbuf *buf);
bool fragbuf_may_share(const struct fragbuf *buf, u32 offset, u32 len);
void fragbuf_sync_for_device(const struct fragbuf *buf, u32 offset, u32 len);
void fragbuf_sync_for_cpu(const struct fragbuf *buf, u32 offset, u32 len);
void __fragbuf_clear(struct fragbuf *buf, u32 end, enum fragbuf_context ctx);
void __fragbuf_rewind(struct fragbuf *buf);

/* Notes whether a new mapping of @buf needs syncs. */
static inline void fragbuf_note_mapping(struct fragbuf *buf, u64 dma)
{
	if (buf->flags & FRAGBUF_F_SYNC || !fragbuf_needs_sync(buf->dev, dma))
		return;
	buf->flags |= FRAGBUF_F_SYNC;
	if (fragbuf_noncoherent(buf->dev))
		buf->flags |= FRAGBUF_F_NONCOHERENT;
}

static inline bool fragbuf_clears_early(const struct fragbuf *buf, u32 size,
					enum fragbuf_context ctx)
{
	return size > FRAGBUF_CLEAR_EARLY && ctx != FRAGBUF_ATOMIC && !buf->layout.trusted;
}

/* Notes a range, not empty, for the next hand-over to sync. */
static inline void fragbuf_mark_dirty(struct fragbuf *buf, u32 offset, u32 len)
{
	if (!(buf->flags & FRAGBUF_F_SYNC))
		return;
	buf->dirty_start = buf->dirty_end ? min(buf->dirty_start, offset) : offset;
	buf->dirty_end = max(buf->dirty_end, offset + len);
}

/* Shows the device what the CPU has written, which it may go on writing. */
static inline void fragbuf_sync_dirty(const struct fragbuf *buf)
{
	if (buf->dirty_end)
		fragbuf_sync_for_device(buf, buf->dirty_start, buf->dirty_end - buf->dirty_start);
}

/* The same, once the CPU has finished. */
static inline void fragbuf_flush_dirty(struct fragbuf *buf)
{
	fragbuf_sync_dirty(buf);
	buf->dirty_end = 0;
}

/* Leaves no stale byte before @end, for the CPU or for the device. */
static inline void fragbuf_clear(struct fragbuf *buf, u32 end, enum fragbuf_context ctx)
{
	if (end > buf->zeroed_to)
		__fragbuf_clear(buf, end, ctx);
}

/* Empties the message and gives the headroom back. */
static inline void fragbuf_rewind(struct fragbuf *buf)
{
	if (unlikely(buf->flags & FRAGBUF_F_PUSHED))
		__fragbuf_rewind(buf);
	buf->len = 0;
}

/*
 * Readies a buffer for its next use. Its dirty range stays: those cache lines
 * could otherwise be written back over what a device puts there.
 */
static inline void fragbuf_recycle(struct fragbuf *buf)
{
	fragbuf_rewind(buf);
	buf->device_owns = false;
	buf->max_sge = buf->layout.max_sge;
}

#endif /* FRAGBUF_DMA_H */
