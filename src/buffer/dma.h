/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Syncing and zeroing a buffer.
 *
 * Old bytes
 * ---------
 * A buffer arrives with old bytes in it: the allocator's, or those of its last user if it
 * comes from a pool. Neither the new user nor a peer may see them. Zeroing the whole buffer
 * at each get would cost more than most messages do, so it is zeroed only when and as far
 * as someone could look. Two offsets keep track:
 *
 *   0                      zeroed_to              stale_to               size
 *   | this user's bytes,   | perhaps old bytes    | no old bytes         |
 *   | or zeroes            |                      |                      |
 *
 * Freeing a buffer to its pool touches no byte. fragbuf_recycle_for_other() moves stale_to
 * past all that the last user or the device may have written, and sets zeroed_to to 0. The
 * old bytes then stay until the next user does one of these:
 *
 * - It fills the buffer. That overwrites old bytes and moves zeroed_to along. A send covers
 *   only the message, so a buffer that only sends is never zeroed.
 * - It reaches past zeroed_to with the CPU, by extending the message, writing at an offset
 *   or slicing. fragbuf_zero_for_cpu() zeroes up to there first.
 * - It lets a peer reach past zeroed_to, by an rkey or fragbuf_prep_remote().
 *   fragbuf_zero_for_device() zeroes up to there first.
 * - It posts the buffer as a RECV. A completion can report bytes that were never written,
 *   as for an RDMA WRITE with immediate data, so fragbuf_zero_stale() first zeroes all
 *   from zeroed_to to stale_to.
 *
 * A READ's sink is not zeroed, since a READ that succeeds writes all of its length.
 *
 * There are two exceptions. With FRAGBUF_TRUSTED_PEER the offsets move but nothing is
 * zeroed. And an arena has one user, so its slots keep their bytes from one get to the next.
 *
 * Two copies
 * ----------
 * With FRAGBUF_F_SYNC the CPU and the device may see different bytes, because a bounce
 * buffer or a CPU cache lies between them. Zeroes go to both copies. For the rest, fragbuf
 * syncs only what is used:
 *
 * - dirty_start and dirty_end span what the CPU has written since the last hand-over. The
 *   next hand-over syncs that range for the device.
 * - Taking the buffer back syncs the message for the CPU, and sets synced_to to its end.
 *   From there to zeroed_to only the device's copy is right, and fragbuf_zero_for_cpu()
 *   syncs that part if the CPU reaches into it.
 *
 * Without FRAGBUF_F_SYNC, the dirty range is empty and synced_to is U32_MAX.
 *
 * A wrap's memory is the caller's, so it has no old bytes. The caller reads and writes it
 * without telling fragbuf, so taking a wrap back syncs all of it and marks all of it dirty.
 */
#ifndef FRAGBUF_DMA_H
#define FRAGBUF_DMA_H

#include "buffer.h"

/*
 * Zeroing more than this would take too long in an interrupt. So a larger buffer is zeroed
 * in full when it is allocated or registered by a caller that may sleep.
 */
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

/* Sets FRAGBUF_F_SYNC if the new mapping at @dma needs syncs. */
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

/* Records a write by the CPU. @len is not 0, and the bytes before @offset are zeroed and synced. */
static inline void fragbuf_mark_dirty(struct fragbuf *buf, u32 offset, u32 len)
{
	if (likely(!(buf->flags & FRAGBUF_F_SYNC)))
		return;
	buf->dirty_start = buf->dirty_end ? min(buf->dirty_start, offset) : offset;
	buf->dirty_end = max(buf->dirty_end, offset + len);
	buf->synced_to = max(buf->synced_to, offset + len);
}

/* The caller may now write a wrap's memory unseen, so the next hand-over must sync all of it. */
static inline void fragbuf_note_returned(struct fragbuf *buf)
{
	if (unlikely(buf->flags & FRAGBUF_F_WRAPPED))
		fragbuf_mark_dirty(buf, 0, buf->size);
}

/* Syncs the dirty range for the device. It stays dirty, since the CPU may go on writing there. */
static inline void fragbuf_sync_dirty(const struct fragbuf *buf)
{
	if (buf->dirty_end)
		fragbuf_sync_for_device(buf, buf->dirty_start, buf->dirty_end - buf->dirty_start);
}

/* Syncs the dirty range for the device and empties it, once the CPU has finished writing. */
static inline void fragbuf_flush_dirty(struct fragbuf *buf)
{
	if (unlikely(buf->dirty_end)) {
		fragbuf_sync_dirty(buf);
		buf->dirty_end = 0;
	}
}

/* Syncs the first @len bytes for the CPU, when a buffer that the device wrote is taken back. */
static inline void fragbuf_sync_written(struct fragbuf *buf, u32 len)
{
	if (unlikely(buf->flags & FRAGBUF_F_SYNC))
		__fragbuf_sync_written(buf, len);
}

/* Syncs a wrap or a slice that is being freed, since its memory's owner reads the bytes next. */
static inline void fragbuf_sync_on_release(struct fragbuf *buf)
{
	if (unlikely(buf->flags & FRAGBUF_F_SYNC))
		__fragbuf_sync_on_release(buf);
}

/* Zeroes both copies from zeroed_to up to @end, before a peer or the CPU gets that far. */
static inline void fragbuf_zero_for_device(struct fragbuf *buf, u32 end, enum fragbuf_context ctx)
{
	if (unlikely(end > buf->zeroed_to))
		__fragbuf_zero_for_device(buf, end, ctx);
}

/* Makes the bytes before @end fit for the CPU: syncs the user's own, and zeroes the rest. */
static inline void fragbuf_zero_for_cpu(struct fragbuf *buf, u32 end, enum fragbuf_context ctx)
{
	if (unlikely(end > buf->synced_to))
		__fragbuf_sync_rest_for_cpu(buf, end);
	fragbuf_zero_for_device(buf, end, ctx);
}

/* Zeroes every old byte that is left, before the buffer is posted as a RECV. */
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
 * Readies a buffer for the same user's next get. The dirty range stays, so that the next
 * hand-over cleans those cache lines. They could otherwise be written back over what the
 * device has put there.
 */
static inline void fragbuf_recycle(struct fragbuf *buf)
{
	u8 to_undo = FRAGBUF_F_PUSHED | FRAGBUF_F_WRITE_LEN_UNKNOWN | FRAGBUF_F_OWN_MAX_SGE;

	if (unlikely(buf->flags & to_undo || buf->owner == FRAGBUF_DEVICE_WRITES))
		__fragbuf_recycle(buf);
	buf->len = 0;
	buf->owner = FRAGBUF_NOBODY;
}

/* Readies a buffer for another user, to whom all of this user's bytes are old bytes. */
static inline void fragbuf_recycle_for_other(struct fragbuf *buf)
{
	fragbuf_recycle(buf);
	if (buf->zeroed_to > buf->stale_to)
		buf->stale_to = buf->zeroed_to;
	buf->zeroed_to = 0;
}

#endif /* FRAGBUF_DMA_H */
