/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_HANDOVER_H
#define _FRAGBUF_HANDOVER_H

#include <linux/types.h>
#include <rdma/ib_verbs.h>
#include <fragbuf/abi.h>

struct fragbuf;

/**
 * DOC: Hand-over
 *
 * A prep gives the buffer to the device, until fragbuf_sent() or
 * fragbuf_received() takes it back. It sets only a work request's sg_list and
 * num_sge; the list is valid until the take-back and holds no empty SGE. Its
 * addresses are the device's, so it is not for %IB_SEND_INLINE.
 *
 * A prep that fails changes nothing. It is -EINVAL against the buffer's
 * direction, -EBUSY while the device owns the buffer or it has a slice, and
 * -EMSGSIZE if it needs more SGEs than the device or the buffer allows.
 */

/**
 * fragbuf_prep_send() - hand the message over, for a SEND or an RDMA WRITE
 * @buf: the buffer
 * @wr: the work request; an empty message gives it no SGE
 *
 * Context: Any context.
 * Return: 0, or a prep's error.
 */
int fragbuf_prep_send(struct fragbuf *buf, struct ib_send_wr *wr);

/**
 * fragbuf_prep_sendv() - hand several messages over, to go out as one
 * @bufs: the buffers in order, all of one PD; take each one back afterwards
 * @nr_bufs: how many
 * @sge: room for the list, which must last until @wr is posted
 * @max_sge: how many SGEs fit there and in the QP
 * @wr: the work request
 *
 * Context: Any context.
 * Return: 0, or a prep's error, with no buffer handed over.
 */
int fragbuf_prep_sendv(struct fragbuf *const *bufs, u32 nr_bufs, struct ib_sge *sge,
		       u32 max_sge, struct ib_send_wr *wr);

/**
 * fragbuf_prep_recv() - hand the whole capacity over, for a RECV
 * @buf: the buffer
 * @wr: the work request
 *
 * Whatever an earlier user or the allocator has left in it is cleared. That is
 * least if buffers are taken back with fragbuf_received_wc().
 *
 * Context: Any context.
 * Return: 0, or a prep's error.
 */
int fragbuf_prep_recv(struct fragbuf *buf, struct ib_recv_wr *wr);

/**
 * fragbuf_read_access() - ask whether an RDMA READ's sink must be registered
 * @buf: the sink
 * @len: the length of the READ
 *
 * It must on iWARP, and wherever a READ takes fewer SGEs than @len needs.
 *
 * Context: Any context.
 * Return: 0 if fragbuf_prep_read() will do. Otherwise the access to register
 * with, for fragbuf_mr_prep_read().
 */
int fragbuf_read_access(const struct fragbuf *buf, size_t len);

/**
 * fragbuf_prep_read() - hand the start of the capacity over, as a READ's sink
 * @buf: the buffer
 * @len: the length of the READ, at least 1
 * @wr: the work request
 *
 * Context: Any context.
 * Return: 0; -EOPNOTSUPP on iWARP; -EINVAL for a bad @len; or a prep's error.
 */
int fragbuf_prep_read(struct fragbuf *buf, size_t len, struct ib_rdma_wr *wr);

/**
 * fragbuf_prep_remote() - hand the buffer over, for a peer's READ or WRITE
 * @buf: the buffer, whose contents are kept
 *
 * If the device may write the buffer, the rest of the capacity is cleared, once
 * for each user. fragbuf_mr_prep_remote() stops at the end of a range.
 *
 * Context: Any context.
 * Return: 0, or -EBUSY.
 */
int fragbuf_prep_remote(struct fragbuf *buf);

/**
 * fragbuf_sent() - take a buffer back that holds no new message
 * @buf: the buffer; nothing happens if the CPU owns it
 *
 * Also for a post that failed and a work request that was flushed.
 *
 * Context: Any context.
 */
void fragbuf_sent(struct fragbuf *buf);

/**
 * fragbuf_received() - take a buffer back that holds a new message
 * @buf: the buffer
 * @len: the length of the message
 *
 * Context: Any context.
 * Return: 0; or -EINVAL. If @len is past the capacity, the CPU then owns an
 * empty message. If the buffer is %DMA_TO_DEVICE or was not handed over,
 * nothing changes.
 */
int fragbuf_received(struct fragbuf *buf, size_t len);

/**
 * fragbuf_received_wc() - take a buffer back by the completion of its RECV
 * @buf: the buffer
 * @wc: the completion
 *
 * An RDMA WRITE with immediate data consumes a RECV and reports a length, but
 * puts nothing into it. Here that leaves an empty message.
 *
 * Context: Any context.
 * Return: As fragbuf_received(); or -EIO if the RECV failed or was flushed, and
 * the CPU then owns an empty message.
 */
int __must_check fragbuf_received_wc(struct fragbuf *buf, const struct ib_wc *wc);

/**
 * fragbuf_set_max_sge() - lower the preps' limit to a QP's
 * @buf: a buffer of any kind
 * @max_sge: the limit; 0 for the one that the buffer was made with, which this
 *	cannot exceed
 *
 * Later slices inherit it. A pool or an arena forgets it.
 *
 * Context: Any context.
 */
void fragbuf_set_max_sge(struct fragbuf *buf, u32 max_sge);

#endif /* _FRAGBUF_HANDOVER_H */
