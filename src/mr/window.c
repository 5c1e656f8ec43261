// SPDX-License-Identifier: GPL-2.0
/* Fitting a window of a buffer into an MR, and mapping it there. */
#include "mr.h"

/*
 * An IB_MR_TYPE_SG_GAPS MR spends a slot on each run of DMA addresses. Any other
 * spends one on each page touched, and can join two runs only at page boundaries.
 */
struct fragbuf_fit fragbuf_window_fit(const struct fragbuf *buf, u32 offset, u32 len,
				      enum ib_mr_type type, u32 max_slots)
{
	u32 shift = ilog2(fragbuf_mr_page_size(buf->dev));
	u64 mask = BIT_ULL(shift) - 1, end = 0;
	struct fragbuf_fit fit = {};
	struct fragbuf_piece p;

	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p)) {
		u64 dma = fragbuf_piece_dma(buf, &p);
		bool joined = fit.len && dma == end;
		u64 part = p.len;

		if (type == IB_MR_TYPE_SG_GAPS) {
			if (!joined && fit.slots == max_slots)
				break;
			fit.slots += !joined;
		} else {
			/* Where the first page that is not yet in the MR starts. */
			u64 fresh = (joined ? dma + mask : dma) & ~mask;
			u64 reach = (u64)(max_slots - fit.slots) << shift;

			if (fit.len && !joined && ((dma | end) & mask))
				break;
			part = min(part, fresh - dma + reach);
			if (!part)
				break;
			fit.slots += (dma + part + mask - fresh) >> shift;
		}
		fit.entries += !joined;
		fit.len += part;
		end = dma + part;
		if (part < p.len)
			break;
	}
	return fit;
}

/* @sg has room for fit->entries. */
int fragbuf_window_map(struct ib_mr *mr, const struct fragbuf *buf, u32 offset,
		       const struct fragbuf_fit *fit, struct scatterlist *sg)
{
	struct scatterlist *run = NULL;
	struct fragbuf_piece p;
	int mapped;

	for (p = fragbuf_piece_first(buf, offset, fit->len); p.len; fragbuf_piece_next(buf, &p)) {
		u64 dma = fragbuf_piece_dma(buf, &p);

		if (!run || dma != sg_dma_address(run) + run->length) {
			run = run ? run + 1 : sg;
			*run = (struct scatterlist){};
			sg_dma_address(run) = dma;
		}
		run->length += p.len;
		sg_dma_len(run) = run->length;
	}
	sg_init_marker(sg, fit->entries);

	mapped = ib_map_mr_sg(mr, sg, fit->entries, NULL, fragbuf_mr_page_size(buf->dev));
	if (mapped < 0)
		return mapped;

	/* A driver that runs out of room stops short and calls that success. */
	if (mapped != fit->entries || mr->length != fit->len)
		return -EIO;
	return 0;
}
