/* SPDX-License-Identifier: GPL-2.0 */
/* Places and ranges in a list of DMA segments. */
#ifndef FRAGBUF_SPAN_H
#define FRAGBUF_SPAN_H

#include "map.h"

/* A place in a mapped list, @skip bytes into the entry @sg. It may be at that entry's end. */
struct fragbuf_cursor {
	struct scatterlist *sg;
	u32 skip;
};

/**
 * struct fragbuf_span - a range of a mapped list
 * @start: its first byte
 * @len: its length
 * @nents: at least as many entries as the range touches
 * @exact: the range is exactly @nents whole entries, none of them empty, so that a driver
 *	can be given the list itself
 */
struct fragbuf_span {
	struct fragbuf_cursor start;
	u32 len;
	u32 nents;
	bool exact;
};

/* Returns the contiguous bytes at @cursor, up to @max. The list must have more bytes. */
static inline u32 fragbuf_cursor_peek(struct fragbuf_cursor *cursor, u32 max, u64 *dma)
{
	while (cursor->skip == sg_dma_len(cursor->sg)) {
		cursor->sg = fragbuf_sg_next(cursor->sg);
		cursor->skip = 0;
	}
	*dma = sg_dma_address(cursor->sg) + cursor->skip;
	return min(max, sg_dma_len(cursor->sg) - cursor->skip);
}

/* Like fragbuf_cursor_peek(), but moves @cursor past those bytes. */
static inline u32 fragbuf_cursor_take(struct fragbuf_cursor *cursor, u32 max, u64 *dma)
{
	u32 len = fragbuf_cursor_peek(cursor, max, dma);

	cursor->skip += len;
	return len;
}

static inline void fragbuf_sg_set_dma(struct scatterlist *sg, u64 dma, u32 len)
{
	sg_dma_address(sg) = dma;
	sg->length = len;
	sg_dma_len(sg) = len;
}

#endif /* FRAGBUF_SPAN_H */
