/* SPDX-License-Identifier: GPL-2.0 */
/* Mapping, syncing and clearing: all that keeps the CPU's and the device's view alike. */
#ifndef FRAGBUF_DMA_H
#define FRAGBUF_DMA_H

#include "buffer.h"
#include "../compat/fault.h"

/* Maps @len bytes at fragment @index, and notes whether they need syncs. */
static __always_inline int fragbuf_map(struct fragbuf *buf, u32 index, u32 len)
{
	struct ib_device *dev = buf->dev;
	u64 dma;

	if (fragbuf_should_fail(FRAGBUF_FAIL_MAP, len))
		return -ENOMEM;
	dma = ib_dma_map_single(dev, buf->frag[index].addr, len, buf->map_dir);
	if (ib_dma_mapping_error(dev, dma))
		return -ENOMEM;

	buf->sge[index].addr = dma;
	if (!(buf->flags & FRAGBUF_F_SYNC) && !ib_uses_virt_dma(dev) &&
	    dma_need_sync(dev->dma_device, dma))
		buf->flags |= FRAGBUF_F_SYNC |
			      (fragbuf_noncoherent(dev) ? FRAGBUF_F_NONCOHERENT : 0);
	return 0;
}

static inline void fragbuf_unmap(struct fragbuf *buf, u32 index, u32 len)
{
	ib_dma_unmap_single(buf->dev, buf->sge[index].addr, len, buf->map_dir);
}

bool fragbuf_loses_zeroes(const struct fragbuf *buf);
bool fragbuf_may_share(const struct fragbuf *buf, u32 offset, u32 len);
void fragbuf_sync_for_device(const struct fragbuf *buf, u32 offset, u32 len);
void fragbuf_sync_for_cpu(const struct fragbuf *buf, u32 offset, u32 len);
void __fragbuf_clear(struct fragbuf *buf, u32 end, bool may_sleep);
void __fragbuf_rewind(struct fragbuf *buf);

/* Notes a range, not empty, for the next hand-over to sync. */
static inline void fragbuf_mark_dirty(struct fragbuf *buf, u32 offset, u32 len)
{
	if (!(buf->flags & FRAGBUF_F_SYNC))
		return;
	buf->dirty_start = buf->dirty_end ? min(buf->dirty_start, offset) : offset;
	buf->dirty_end = max(buf->dirty_end, offset + len);
}

/* Shows the device what the CPU has written, which it may go on writing. */
static inline void fragbuf_publish(const struct fragbuf *buf)
{
	if (buf->dirty_end)
		fragbuf_sync_for_device(buf, buf->dirty_start, buf->dirty_end - buf->dirty_start);
}

/* The same, once the CPU has finished. */
static inline void fragbuf_flush(struct fragbuf *buf)
{
	fragbuf_publish(buf);
	buf->dirty_end = 0;
}

/* Leaves no stale byte before @end, for the CPU or for the device. */
static inline void fragbuf_clear(struct fragbuf *buf, u32 end, bool may_sleep)
{
	if (end > buf->clean)
		__fragbuf_clear(buf, end, may_sleep);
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
	buf->max_sge = buf->shape.max_sge;
}

#endif /* FRAGBUF_DMA_H */
