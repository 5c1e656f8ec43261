/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Syncing and clearing: all that keeps the CPU's and the device's view of a buffer
 * alike, and stale bytes out of both. Its offsets fall into these ranges:
 *
 *   0            synced_to             zeroed_to           stale_to  size
 *   | the CPU's copy  | the device's copy  | perhaps another's | zero |
 *   | is right        | is right           | bytes             |      |
 *
 * All before zeroed_to is this user's own, or zero. Whatever shows more to a peer
 * clears up to there first, and whatever shows more to the CPU syncs too. So a
 * take-back syncs only the message, and recycling clears nothing. A RECV may report
 * a length that it has not written, so its prep clears what may be another's.
 *
 * The dirty range spans what the CPU has written since the last hand-over, which
 * syncs just that. Without FRAGBUF_F_SYNC there is none, and synced_to is U32_MAX.
 *
 * The caller reads and writes wrapped memory behind fragbuf's back. So a take-back
 * syncs all of a wrap, and leaves all of it dirty.
 */
#ifndef FRAGBUF_DMA_H
#define FRAGBUF_DMA_H

#include "buffer.h"

/* A buffer above this size is cleared whole by the first call that may sleep and has cause to. */
#define FRAGBUF_ZERO_EARLY	SZ_4M

void fragbuf_sync_for_device(const struct fragbuf *buf, u32 offset, u32 len);
void __fragbuf_sync_written(struct fragbuf *buf, u32 len);
void __fragbuf_sync_rest_for_cpu(struct fragbuf *buf, u32 end);
void __fragbuf_sync_on_release(struct fragbuf *buf);
void __fragbuf_zero_for_device(struct fragbuf *buf, u32 end, enum fragbuf_context ctx);
void __fragbuf_zero_stale(struct fragbuf *buf);
void fragbuf_shift(struct fragbuf *buf, int delta);
void __fragbuf_rewind(struct fragbuf *buf);
void __fragbuf_recycle(struct fragbuf *buf);

/* Notes whether a new mapping of @buf needs syncs. */
static inline void fragbuf_note_mapping(struct fragbuf *buf, u64 dma)
{
	if (!(buf->flags & FRAGBUF_F_SYNC) && fragbuf_needs_sync(buf->dev, dma))
		buf->flags |= FRAGBUF_F_SYNC;
}

static inline bool fragbuf_zeroes_early(const struct fragbuf *buf, u32 size,
					enum fragbuf_context ctx)
{
	return size > FRAGBUF_ZERO_EARLY && ctx != FRAGBUF_ATOMIC && !buf->layout.trusted;
}

/* Notes a range that the CPU has written. It is not empty, and all before it was revealed. */
static inline void fragbuf_mark_dirty(struct fragbuf *buf, u32 offset, u32 len)
{
	if (likely(!(buf->flags & FRAGBUF_F_SYNC)))
		return;
	buf->dirty_start = buf->dirty_end ? min(buf->dirty_start, offset) : offset;
	buf->dirty_end = max(buf->dirty_end, offset + len);
	buf->synced_to = max(buf->synced_to, offset + len);
}

/* The CPU has the buffer from the device, or through a slice. */
static inline void fragbuf_note_returned(struct fragbuf *buf)
{
	if (unlikely(buf->flags & FRAGBUF_F_WRAPPED))
		fragbuf_mark_dirty(buf, 0, buf->size);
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
	if (unlikely(buf->dirty_end)) {
		fragbuf_sync_dirty(buf);
		buf->dirty_end = 0;
	}
}

/* For a take-back after which the first @len bytes are needed. */
static inline void fragbuf_sync_written(struct fragbuf *buf, u32 len)
{
	if (unlikely(buf->flags & FRAGBUF_F_SYNC))
		__fragbuf_sync_written(buf, len);
}

/* For a wrap or a view that ends: makes the CPU's copy right, for whoever reads it next. */
static inline void fragbuf_sync_on_release(struct fragbuf *buf)
{
	if (unlikely(buf->flags & FRAGBUF_F_SYNC))
		__fragbuf_sync_on_release(buf);
}

/* Leaves no stale byte before @end for the device. */
static inline void fragbuf_zero_for_device(struct fragbuf *buf, u32 end, enum fragbuf_context ctx)
{
	if (unlikely(end > buf->zeroed_to))
		__fragbuf_zero_for_device(buf, end, ctx);
}

/* The same for the CPU, which owns the buffer. */
static inline void fragbuf_zero_for_cpu(struct fragbuf *buf, u32 end, enum fragbuf_context ctx)
{
	if (unlikely(end > buf->synced_to))
		__fragbuf_sync_rest_for_cpu(buf, end);
	fragbuf_zero_for_device(buf, end, ctx);
}

/* Leaves no byte of an earlier user or of the allocator. */
static inline void fragbuf_zero_stale(struct fragbuf *buf)
{
	if (unlikely(buf->stale_to > buf->zeroed_to))
		__fragbuf_zero_stale(buf);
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
	u8 to_undo = FRAGBUF_F_PUSHED | FRAGBUF_F_WRITE_LEN_UNKNOWN | FRAGBUF_F_OWN_MAX_SGE;

	if (unlikely(buf->flags & to_undo || buf->owner == FRAGBUF_DEVICE_WRITES))
		__fragbuf_recycle(buf);
	buf->len = 0;
	buf->owner = FRAGBUF_NOBODY;
}

/* The same for another user, to whom all that this one may have left is foreign. */
static inline void fragbuf_recycle_for_other(struct fragbuf *buf)
{
	fragbuf_recycle(buf);
	if (buf->zeroed_to > buf->stale_to)
		buf->stale_to = buf->zeroed_to;
	buf->zeroed_to = 0;
}

#endif /* FRAGBUF_DMA_H */
