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
 * The fragbuf_prep_*() functions, called preps, give the buffer to the device
 * until fragbuf_sent() or fragbuf_received() takes it back. A prep sets only the
 * work request's sg_list and num_sge. The list is valid until the buffer is taken
 * back, and has no empty SGE. It holds DMA addresses, so it cannot be used with
 * %IB_SEND_INLINE.
 *
 * A prep that fails changes nothing. It returns -EINVAL if the buffer's direction
 * forbids it, -EBUSY while the device owns the buffer or the buffer has a slice,
 * and -EMSGSIZE if it needs more SGEs than the device or the buffer allows.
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
 * Any bytes that an earlier user or the allocator has left in the buffer are
 * zeroed. There are fewest if buffers are taken back with fragbuf_received_wc().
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
 * The sink must be registered on iWARP, and wherever @len needs more SGEs than
 * a READ can have.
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
 * If the device may write the buffer, the rest of the capacity is zeroed, once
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
 * Call it after a send, and also after a failed post or a flushed work request.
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
 * Later slices inherit the limit. It ends when the buffer returns to its pool or
 * arena.
 *
 * Context: Any context.
 */
void fragbuf_set_max_sge(struct fragbuf *buf, u32 max_sge);

#endif /* _FRAGBUF_HANDOVER_H */
