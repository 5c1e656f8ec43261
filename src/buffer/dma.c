// SPDX-License-Identifier: GPL-2.0
/* Mapping, syncing and clearing: all that keeps the CPU's and the device's view alike. */
#include "dma.h"

/*
 * Whether zeroes that the CPU writes to the newest fragment would fail to reach
 * the device. Syncing a DMA_FROM_DEVICE mapping for the device copies nothing to
 * a bounce buffer, and may discard cache lines. But an IOMMU asks for syncs even
 * when it does neither, and enforces the narrow direction, which is worth having.
 *
 * The DMA API has no call that tells these apart. A sync for the CPU does: it
 * overwrites the memory only if there is a bounce buffer.
 */
bool fragbuf_loses_zeroes(const struct fragbuf *buf)
{
	u64 *word = buf->frag[buf->nr_frags - 1].addr, dma = buf->sge[buf->nr_frags - 1].addr;
	bool bounced;
	u64 old;

	if (buf->map_dir != DMA_FROM_DEVICE || buf->layout.trusted)
		return false;
	if (buf->flags & FRAGBUF_F_NONCOHERENT)
		return true;

	old = *word;
	*word = ~old;
	ib_dma_sync_single_for_cpu(buf->dev, dma, sizeof(*word), DMA_FROM_DEVICE);
	bounced = *word != ~old;
	*word = old;
	ib_dma_sync_single_for_device(buf->dev, dma, sizeof(*word), DMA_FROM_DEVICE);
	return bounced;
}

/* Whether a range can be synced for the CPU without dropping a neighbour's writes. */
bool fragbuf_may_share(const struct fragbuf *buf, u32 offset, u32 len)
{
	struct fragbuf_piece first, last;

	if (buf->layout.dir == DMA_TO_DEVICE || !fragbuf_noncoherent(buf->dev))
		return true;

	first = fragbuf_piece_first(buf, offset, 1);
	last = fragbuf_piece_first(buf, offset + len - 1, 1);
	return IS_ALIGNED((unsigned long)fragbuf_piece_addr(buf, &first) |
			  (unsigned long)(fragbuf_piece_addr(buf, &last) + 1),
			  dma_get_cache_alignment());
}

void fragbuf_sync_for_device(const struct fragbuf *buf, u32 offset, u32 len)
{
	struct fragbuf_piece p;

	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p))
		ib_dma_sync_single_for_device(buf->dev, fragbuf_piece_dma(buf, &p), p.len,
					      buf->map_dir);
}

void fragbuf_sync_for_cpu(const struct fragbuf *buf, u32 offset, u32 len)
{
	struct fragbuf_piece p;

	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p))
		ib_dma_sync_single_for_cpu(buf->dev, fragbuf_piece_dma(buf, &p), p.len,
					   buf->map_dir);
}

void __fragbuf_clear(struct fragbuf *buf, u32 end, enum fragbuf_context ctx)
{
	struct fragbuf_piece p = fragbuf_piece_first(buf, buf->zeroed_to, end - buf->zeroed_to);

	buf->zeroed_to = end;
	if (buf->layout.trusted)
		return;

	for (; p.len; fragbuf_piece_next(buf, &p)) {
		memset(fragbuf_piece_addr(buf, &p), 0, p.len);
		if (buf->flags & FRAGBUF_F_SYNC)
			ib_dma_sync_single_for_device(buf->dev, fragbuf_piece_dma(buf, &p), p.len,
						      buf->map_dir);
		if (ctx != FRAGBUF_ATOMIC)
			cond_resched();
	}
}

void __fragbuf_rewind(struct fragbuf *buf)
{
	/* The dirty range cannot describe bytes before offset 0. */
	fragbuf_flush_dirty(buf);
	buf->zeroed_to -= buf->layout.head - fragbuf_origin(buf);
	fragbuf_move_head(buf, buf->layout.head);
	buf->flags &= ~FRAGBUF_F_PUSHED;
}
