/* SPDX-License-Identifier: GPL-2.0 */
/* Ownership: what every prep does, with or without a registration. */
#ifndef FRAGBUF_HANDOVER_H
#define FRAGBUF_HANDOVER_H

#include "dma.h"
#include "../base/trace.h"

/* @forbidden is the direction that rules this prep out, or DMA_NONE. */
static __always_inline int fragbuf_may_hand_over(const struct fragbuf *buf,
						 enum dma_data_direction forbidden)
{
	if (unlikely(buf->shape.dir == forbidden))
		return -EINVAL;
	return unlikely(fragbuf_busy(buf)) ? -EBUSY : 0;
}

/* Gives the device the buffer, for the sake of its first @len bytes. */
static __always_inline void fragbuf_hand_over(struct fragbuf *buf, u32 len)
{
	fragbuf_flush(buf);
	buf->granted = len;
	buf->device_owns = true;
	trace_fragbuf_to_device(buf, len);
}

static inline bool fragbuf_is_iwarp(const struct ib_device *dev)
{
	return rdma_protocol_iwarp(dev, rdma_start_port(dev));
}

#endif /* FRAGBUF_HANDOVER_H */
