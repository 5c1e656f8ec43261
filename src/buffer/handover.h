/* SPDX-License-Identifier: GPL-2.0 */
/* The steps that hand a buffer over, with or without an MR, and that take it back. */
#ifndef FRAGBUF_HANDOVER_H
#define FRAGBUF_HANDOVER_H

#include <fragbuf/handover.h>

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

/*
 * Records that the device may have written past the end of the message. Recycling then counts
 * the whole capacity as old bytes.
 */
static inline void fragbuf_note_write_len_unknown(struct fragbuf *buf)
{
	buf->flags |= FRAGBUF_F_WRITE_LEN_UNKNOWN;
	/* If no old bytes are left, the user may see all that the device was given. */
	if (buf->stale_to <= buf->zeroed_to || buf->layout.trusted)
		buf->zeroed_to = max(buf->zeroed_to, buf->device_len);
}

/* With @exact, @len is from a RECV's completion, so the device has written nothing past it. */
static __always_inline int fragbuf_take_back(struct fragbuf *buf, size_t len, bool exact)
{
	u32 written;

	if (unlikely(buf->owner != FRAGBUF_DEVICE_WRITES) &&
	    (buf->owner != FRAGBUF_DEVICE_READS || buf->layout.dir == DMA_TO_DEVICE))
		return -EINVAL;
	if (unlikely(len > buf->size)) {
		buf->len = 0;
		fragbuf_sent(buf);
		return -EINVAL;
	}

	/* Whatever a peer claims, it can only have written what it could reach. */
	written = min_t(u32, len, max(buf->device_len, buf->zeroed_to));
	if (!exact)
		fragbuf_note_write_len_unknown(buf);
	buf->zeroed_to = max(buf->zeroed_to, written);
	fragbuf_sync_written(buf, written);
	fragbuf_zero_for_cpu(buf, len, FRAGBUF_ATOMIC);

	buf->len = len;
	buf->owner = FRAGBUF_CPU;
	trace_fragbuf_to_cpu(buf, len);
	return 0;
}

/* An RDMA WRITE with immediate data reports a length, but puts nothing into the RECV. */
static inline u32 fragbuf_wc_len(const struct ib_wc *wc)
{
	return unlikely(wc->opcode == IB_WC_RECV_RDMA_WITH_IMM) ? 0 : wc->byte_len;
}

#endif /* FRAGBUF_HANDOVER_H */
