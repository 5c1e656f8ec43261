// SPDX-License-Identifier: GPL-2.0
/* Handing a buffer to the device as SGEs under the PD's local_dma_lkey, and taking it back. */
#include <fragbuf/handover.h>

#include "handover.h"

static inline u32 count_sges(const struct fragbuf *buf, u32 len)
{
	if (len == buf->size)
		return buf->nr_frags;
	return len ? fragbuf_locate(buf, len - 1) + 1 : 0;
}

/* Writes the lengths and lkeys of the first @count SGEs, which hold @len bytes. */
static inline void finish_sges(struct fragbuf *buf, u32 count, u32 len)
{
	u32 lkey = buf->pd->local_dma_lkey;
	bool whole = len == buf->size;
	u32 i;

	/* A RECV that is posted again finds its list ready, however many fragments it has. */
	if (whole && buf->sges_valid && buf->sge[0].lkey == lkey)
		return;

	buf->sges_valid = whole;
	for (i = 0; i < count; i++) {
		u32 part = min(len, buf->frag[i].len);

		buf->sge[i].length = part;
		buf->sge[i].lkey = lkey;
		len -= part;
	}
}

/* @forbidden is DMA_TO_DEVICE if the device is to write, and DMA_FROM_DEVICE if it is to read. */
static __always_inline int prep(struct fragbuf *buf, enum dma_data_direction forbidden, u32 len,
				u32 dev_sge, struct ib_sge **sg_list, int *num_sge)
{
	int err = fragbuf_may_hand_over(buf, forbidden);
	u32 count;

	if (err)
		return err;
	count = count_sges(buf, len);
	if (unlikely(count > min(buf->max_sge, dev_sge)))
		return -EMSGSIZE;

	finish_sges(buf, count, len);
	*sg_list = buf->sge;
	*num_sge = count;
	fragbuf_hand_over(buf, len, forbidden == DMA_TO_DEVICE);
	return 0;
}

static noinline int prep_send(struct fragbuf *buf, struct ib_send_wr *wr)
{
	return prep(buf, DMA_FROM_DEVICE, buf->len, buf->dev->ib->attrs.max_send_sge,
		    &wr->sg_list, &wr->num_sge);
}

/* Most messages lie in the first fragment, and one SGE is within every limit. */
int fragbuf_prep_send(struct fragbuf *buf, struct ib_send_wr *wr)
{
	u32 len = buf->len;

	if (!len || len > buf->frag[0].len || buf->dirty_end ||
	    fragbuf_may_hand_over(buf, DMA_FROM_DEVICE))
		return prep_send(buf, wr);

	buf->sge[0].length = len;
	buf->sge[0].lkey = buf->pd->local_dma_lkey;
	buf->sges_valid = false;
	wr->sg_list = buf->sge;
	wr->num_sge = 1;
	fragbuf_hand_over(buf, len, false);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_prep_send);

int fragbuf_prep_recv(struct fragbuf *buf, struct ib_recv_wr *wr)
{
	int err = prep(buf, DMA_TO_DEVICE, buf->size, buf->dev->ib->attrs.max_recv_sge,
		       &wr->sg_list, &wr->num_sge);

	if (!err)
		fragbuf_zero_stale(buf);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_prep_recv);

int fragbuf_prep_sendv(struct fragbuf *const *bufs, u32 nr_bufs, struct ib_sge *sge,
		       u32 max_sge, struct ib_send_wr *wr)
{
	u32 total = 0, i, j;

	if (!nr_bufs)
		return -EINVAL;

	max_sge = min_t(u32, max_sge, bufs[0]->dev->ib->attrs.max_send_sge);
	for (i = 0; i < nr_bufs; i++) {
		int err = fragbuf_may_hand_over(bufs[i], DMA_FROM_DEVICE);
		u32 count = count_sges(bufs[i], bufs[i]->len);

		if (err)
			return err;
		if (bufs[i]->pd != bufs[0]->pd)
			return -EINVAL;
		for (j = 0; j < i; j++)
			if (bufs[j] == bufs[i])
				return -EBUSY;
		total += count;
		if (count > bufs[i]->max_sge || total > max_sge)
			return -EMSGSIZE;
	}

	wr->sg_list = sge;
	wr->num_sge = total;
	for (i = 0; i < nr_bufs; i++) {
		u32 count = count_sges(bufs[i], bufs[i]->len);

		finish_sges(bufs[i], count, bufs[i]->len);
		for (j = 0; j < count; j++)
			*sge++ = bufs[i]->sge[j];
		fragbuf_hand_over(bufs[i], bufs[i]->len, false);
	}
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_prep_sendv);

/* A READ is posted to the send queue, so that queue's limit applies as well as its own. */
static u32 read_sge(const struct fragbuf_dev *dev)
{
	return min(dev->ib->attrs.max_sge_rd, dev->ib->attrs.max_send_sge);
}

int fragbuf_read_access(const struct fragbuf *buf, size_t len)
{
	/* On iWARP a READ's response arrives as a write by the peer, which needs an rkey. */
	if (fragbuf_is_iwarp(buf->dev))
		return IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;
	if (count_sges(buf, min_t(size_t, len, buf->size)) > min(buf->max_sge, read_sge(buf->dev)))
		return IB_ACCESS_LOCAL_WRITE;
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_read_access);

int fragbuf_prep_read(struct fragbuf *buf, size_t len, struct ib_rdma_wr *wr)
{
	if (!len || len > buf->size)
		return -EINVAL;
	if (fragbuf_is_iwarp(buf->dev))
		return -EOPNOTSUPP;
	return prep(buf, DMA_TO_DEVICE, len, read_sge(buf->dev), &wr->wr.sg_list, &wr->wr.num_sge);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_prep_read);

int fragbuf_prep_remote(struct fragbuf *buf)
{
	int err = fragbuf_may_hand_over(buf, DMA_NONE);

	if (err)
		return err;

	/* The peer may claim a length that it never wrote, which must not show old bytes. */
	if (buf->layout.dir != DMA_TO_DEVICE)
		fragbuf_zero_for_device(buf, buf->size, FRAGBUF_ATOMIC);
	fragbuf_hand_over(buf, buf->size, buf->layout.dir != DMA_TO_DEVICE);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_prep_remote);

void fragbuf_sent(struct fragbuf *buf)
{
	if (likely(buf->owner == FRAGBUF_DEVICE_READS)) {
		fragbuf_note_returned(buf);
	} else if (buf->owner == FRAGBUF_DEVICE_WRITES) {
		/*
		 * The device may have written before the request was flushed. Without a
		 * bounce buffer those bytes would show, so they must show with one too.
		 */
		fragbuf_note_write_len_unknown(buf);
		fragbuf_sync_written(buf, buf->len);
	} else {
		return;
	}
	buf->owner = FRAGBUF_CPU;
	trace_fragbuf_to_cpu(buf, 0);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sent);

int fragbuf_received(struct fragbuf *buf, size_t len)
{
	return fragbuf_take_back(buf, len, false);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_received);

int fragbuf_received_wc(struct fragbuf *buf, const struct ib_wc *wc)
{
	/* Of a failed completion, only the status is defined. */
	if (wc->status != IB_WC_SUCCESS) {
		int err = fragbuf_received(buf, 0);

		if (err)
			return err;
		return -EIO;
	}
	return fragbuf_take_back(buf, fragbuf_wc_len(wc), wc->opcode & IB_WC_RECV);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_received_wc);

void fragbuf_set_max_sge(struct fragbuf *buf, u32 max_sge)
{
	buf->max_sge = min_not_zero(max_sge, buf->layout.max_sge);
	buf->flags |= FRAGBUF_F_OWN_MAX_SGE;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_set_max_sge);
