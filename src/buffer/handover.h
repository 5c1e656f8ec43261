/* SPDX-License-Identifier: GPL-2.0 */
/* The steps that every prep takes to hand a buffer over, with or without an MR. */
#ifndef FRAGBUF_HANDOVER_H
#define FRAGBUF_HANDOVER_H

#include "../core/trace.h"
#include "dma.h"

/* @forbidden is the direction that rules this prep out, or DMA_NONE. */
static inline int fragbuf_may_hand_over(const struct fragbuf *buf,
					enum dma_data_direction forbidden)
{
	if (unlikely(buf->layout.dir == forbidden))
		return -EINVAL;
	return unlikely(fragbuf_busy(buf)) ? -EBUSY : 0;
}

/* Gives the device the buffer, of which it will use the first @len bytes. */
static inline void fragbuf_hand_over(struct fragbuf *buf, u32 len, bool writes)
{
	fragbuf_flush_dirty(buf);
	buf->device_len = len;
	buf->owner = writes ? FRAGBUF_DEVICE_WRITES : FRAGBUF_DEVICE_READS;
	trace_fragbuf_to_device(buf, len);
}

#endif /* FRAGBUF_HANDOVER_H */
