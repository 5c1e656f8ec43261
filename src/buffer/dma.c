// SPDX-License-Identifier: GPL-2.0
/* Mapping, syncing and clearing: all that keeps the CPU's and the device's view alike. */
#include <linux/pci.h>

#include "dma.h"

/*
 * Whether zeroes that the CPU writes would fail to reach the device. Syncing a
 * DMA_FROM_DEVICE mapping copies nothing to a bounce slot, and may discard cache
 * lines. An IOMMU asks for syncs even when it does neither; there the narrow
 * mapping is kept, because it is enforced.
 */
bool fragbuf_loses_zeroes(const struct fragbuf *buf)
{
	struct device *dev = buf->dev->dma_device;

	if (buf->map_dir != DMA_FROM_DEVICE || buf->shape.trusted || !(buf->flags & FRAGBUF_F_SYNC))
		return false;
	return (buf->flags & FRAGBUF_F_NONCOHERENT) || !device_iommu_mapped(dev) ||
	       dma_max_mapping_size(dev) != SIZE_MAX ||
	       (dev_is_pci(dev) && to_pci_dev(dev)->untrusted);
}

/* Whether a range can be synced for the CPU without dropping a neighbour's writes. */
bool fragbuf_may_share(const struct fragbuf *buf, u32 offset, u32 len)
{
	struct fragbuf_piece first, last;

	if (buf->shape.dir == DMA_TO_DEVICE || !fragbuf_noncoherent(buf->dev))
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

void __fragbuf_clear(struct fragbuf *buf, u32 end, bool may_sleep)
{
	struct fragbuf_piece p = fragbuf_piece_first(buf, buf->clean, end - buf->clean);

	buf->clean = end;
	if (buf->shape.trusted)
		return;

	for (; p.len; fragbuf_piece_next(buf, &p)) {
		memset(fragbuf_piece_addr(buf, &p), 0, p.len);
		if (buf->flags & FRAGBUF_F_SYNC)
			ib_dma_sync_single_for_device(buf->dev, fragbuf_piece_dma(buf, &p), p.len,
						      buf->map_dir);
		if (may_sleep)
			cond_resched();
	}
}

void __fragbuf_rewind(struct fragbuf *buf)
{
	/* The dirty range cannot describe bytes before offset 0. */
	fragbuf_flush(buf);
	buf->clean -= buf->shape.head - fragbuf_origin(buf);
	fragbuf_move_head(buf, buf->shape.head);
	buf->flags &= ~FRAGBUF_F_PUSHED;
}
