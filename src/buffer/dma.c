// SPDX-License-Identifier: GPL-2.0
/* Syncing and zeroing a buffer. dma.h has the rules. */
#include "../map/dma.h"
#include "dma.h"

void fragbuf_sync_for_device(const struct fragbuf *buf, u32 offset, u32 len)
{
	struct fragbuf_piece p;

	if (buf->flags & FRAGBUF_F_WRAPPED) {
		fragbuf_map_flush_aliases(buf->map);
		fragbuf_map_copy_tail(buf->map, fragbuf_origin(buf) + offset, len, false);
	}
	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p))
		fragbuf_ib_dma_sync_for_device(buf->dev->ib, fragbuf_piece_dma(buf, &p), p.len,
					       buf->map_dir);
}

static void sync_for_cpu(const struct fragbuf *buf, u32 offset, u32 len)
{
	struct fragbuf_piece p;

	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p))
		fragbuf_ib_dma_sync_for_cpu(buf->dev->ib, fragbuf_piece_dma(buf, &p), p.len,
					    buf->map_dir);
	if (buf->flags & FRAGBUF_F_WRAPPED) {
		fragbuf_map_copy_tail(buf->map, fragbuf_origin(buf) + offset, len, true);
		fragbuf_map_invalidate_aliases(buf->map);
	}
}

void __fragbuf_sync_written(struct fragbuf *buf, u32 len)
{
	/* Bytes past the message can be read through a slice's parent, or by a wrap's caller. */
	if (buf->kind == FRAGBUF_KIND_SLICE || buf->kind == FRAGBUF_KIND_WRAP)
		len = buf->size;

	sync_for_cpu(buf, 0, len);
	buf->synced_to = len;
	/*
	 * Reading these bytes caches them, and some CPUs drop cache lines only in a sync for
	 * the device. Marking them dirty makes the next hand-over do that sync.
	 */
	if (len && (buf->dev->noncoherent || buf->flags & FRAGBUF_F_WRAPPED))
		fragbuf_mark_dirty(buf, 0, len);
}

void __fragbuf_sync_rest_for_cpu(struct fragbuf *buf, u32 end)
{
	u32 start = buf->synced_to, stop = min(end, buf->zeroed_to);

	buf->synced_to = end;
	if (start >= stop)
		return;

	/* The sync drops cache lines, and the first may hold bytes that the CPU has written. */
	if (buf->dev->noncoherent)
		fragbuf_sync_dirty(buf);
	sync_for_cpu(buf, start, stop - start);
	if (buf->dev->noncoherent)
		fragbuf_mark_dirty(buf, start, stop - start);
}

void __fragbuf_sync_on_release(struct fragbuf *buf)
{
	bool wrapped = buf->flags & FRAGBUF_F_WRAPPED;

	/*
	 * A peer may have written to a wrap through an rkey without any hand-over. An empty
	 * dirty range shows that the wrap was never taken back, and so never synced.
	 */
	if (buf->owner == FRAGBUF_DEVICE_WRITES ||
	    (wrapped && buf->flags & FRAGBUF_F_WRITE_LEN_UNKNOWN && !buf->dirty_end))
		__fragbuf_sync_written(buf, buf->size);
	if (wrapped)
		return;
	fragbuf_zero_for_cpu(buf, buf->size, FRAGBUF_ATOMIC);
	fragbuf_flush_dirty(buf);
}

/* Zeroes a range in the CPU's copy and in the device's. */
static void zero(struct fragbuf *buf, u32 start, u32 end, enum fragbuf_context ctx)
{
	struct fragbuf_piece p = fragbuf_piece_first(buf, start, end - start);

	for (; p.len && !buf->layout.trusted; fragbuf_piece_next(buf, &p)) {
		memset(fragbuf_piece_addr(buf, &p), 0, p.len);
		if (buf->flags & FRAGBUF_F_SYNC)
			fragbuf_ib_dma_sync_for_device(buf->dev->ib, fragbuf_piece_dma(buf, &p),
						       p.len, buf->map_dir);
		if (ctx != FRAGBUF_ATOMIC)
			cond_resched();
	}
}

void __fragbuf_zero_for_device(struct fragbuf *buf, u32 end, enum fragbuf_context ctx)
{
	zero(buf, buf->zeroed_to, end, ctx);
	buf->zeroed_to = end;
}

void __fragbuf_zero_stale(struct fragbuf *buf)
{
	zero(buf, buf->zeroed_to, buf->stale_to, FRAGBUF_ATOMIC);
	buf->stale_to = 0;
}

static u32 shifted(u32 offset, int delta)
{
	return max_t(s64, (s64)offset + delta, 0);
}

/* Moves offset 0 into the headroom by @delta bytes, or back out of it if @delta is negative. */
void fragbuf_shift(struct fragbuf *buf, int delta)
{
	fragbuf_move_head(buf, fragbuf_origin(buf) - delta);
	buf->zeroed_to = shifted(buf->zeroed_to, delta);
	buf->stale_to = shifted(buf->stale_to, delta);
	if (buf->synced_to != U32_MAX)
		buf->synced_to = shifted(buf->synced_to, delta);
	if (buf->dirty_end)
		buf->dirty_end += delta;
}

void __fragbuf_rewind(struct fragbuf *buf)
{
	/* The header goes back before offset 0, where the dirty range cannot describe it. */
	fragbuf_flush_dirty(buf);
	fragbuf_shift(buf, fragbuf_origin(buf) - buf->layout.head);
	buf->flags &= ~FRAGBUF_F_PUSHED;
}

void __fragbuf_recycle(struct fragbuf *buf)
{
	fragbuf_rewind(buf);
	/* If it is unknown how far the device has written, any byte may be the last user's. */
	if (buf->flags & FRAGBUF_F_WRITE_LEN_UNKNOWN || buf->owner == FRAGBUF_DEVICE_WRITES)
		buf->stale_to = buf->size;
	buf->max_sge = buf->layout.max_sge;
	buf->flags &= ~(FRAGBUF_F_WRITE_LEN_UNKNOWN | FRAGBUF_F_OWN_MAX_SGE);
}
