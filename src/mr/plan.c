// SPDX-License-Identifier: GPL-2.0
/* Working out how much of a mapped list one MR covers. */
#include "fit.h"

/*
 * Adds entries of whole pages to a fit that ends on a page boundary, as long as it
 * stays below @max bytes. Nearly all entries are such, and this loop is the cheaper one.
 */
static u32 fit_whole_pages(struct fragbuf_fit *fit, struct fragbuf_cursor *at, u32 max,
			   const struct fragbuf_shape *shape)
{
	u64 free = (u64)(shape->entries - fit->entries) * shape->page_size;
	u32 room = min_t(u64, max - fit->len, free), left = room, nents = 0;
	struct scatterlist *sg = at->sg;
	u64 mask = shape->page_size - 1;

	for (;; nents++, sg = fragbuf_sg_next(sg)) {
		u32 len = sg_dma_len(sg);

		if ((sg_dma_address(sg) | len) & mask || !len || len >= left)
			break;
		left -= len;
		fit->end = sg_dma_address(sg) + len;
	}
	at->sg = sg;
	fit->len += room - left;
	fit->entries += shape->type == IB_MR_TYPE_SG_GAPS ? nents :
							    (room - left) / shape->page_size;
	return nents;
}

/*
 * Sets @span to as much from @cursor on as one MR holds, up to @max bytes, and moves the
 * cursor past it. Empty entries are not counted, so a caller whose list may have any must
 * not rely on the span being exact.
 */
void fragbuf_plan_span(struct fragbuf_span *span, struct fragbuf_cursor *cursor, u32 max,
		       const struct fragbuf_shape *shape)
{
	struct fragbuf_cursor at = *cursor;
	struct fragbuf_fit fit = {};
	u32 len, added, nents = 0;
	u64 dma;

	len = fragbuf_cursor_peek(&at, max, &dma);
	span->start = at;
	for (;;) {
		added = fragbuf_fit_add(&fit, shape, dma, len);
		at.skip += added;
		nents += !!added;
		if (added < len || fit.len == max)
			break;
		fragbuf_cursor_peek(&at, max, &dma);
		if (IS_ALIGNED(fit.end, shape->page_size))
			nents += fit_whole_pages(&fit, &at, max, shape);
		len = fragbuf_cursor_peek(&at, max - fit.len, &dma);
	}

	span->len = fit.len;
	span->nents = nents;
	span->exact = !span->start.skip && (!at.skip || at.skip == sg_dma_len(at.sg));
	*cursor = at;
}
