/* SPDX-License-Identifier: GPL-2.0 */
/* Places and ranges in a list of DMA segments. */
#ifndef FRAGBUF_SPAN_H
#define FRAGBUF_SPAN_H

#include "map.h"

/* A place in a mapped list: @skip bytes into the entry @sg, or at its end. */
struct fragbuf_cursor {
	struct scatterlist *sg;
	u32 skip;
};

/**
 * struct fragbuf_span - a range of a mapped list
 * @start: its first byte
 * @len: its length
 * @nents: the entries that it touches, or more
 * @exact: it is just those entries, and none is empty, so a driver can read them
 */
struct fragbuf_span {
	struct fragbuf_cursor start;
	u32 len;
	u32 nents;
	bool exact;
};

/* The contiguous bytes at @cursor, up to @max. The caller knows that the list goes on. */
static inline u32 fragbuf_cursor_peek(struct fragbuf_cursor *cursor, u32 max, u64 *dma)
{
	while (cursor->skip == sg_dma_len(cursor->sg)) {
		cursor->sg = fragbuf_sg_next(cursor->sg);
		cursor->skip = 0;
	}
	*dma = sg_dma_address(cursor->sg) + cursor->skip;
	return min(max, sg_dma_len(cursor->sg) - cursor->skip);
}

/* The same, moving past them. */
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
