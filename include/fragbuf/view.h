/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_VIEW_H
#define _FRAGBUF_VIEW_H

#include <linux/uio.h>
#include <fragbuf/pool.h>

/**
 * DOC: Thresholds
 *
 * With direct DMA, fragbuf_copy_or_wrap() by default wraps from
 * %FRAGBUF_WRAP_THRESHOLD bytes on (2 KiB), and user memory from
 * %FRAGBUF_WRAP_THRESHOLD_USER (32 KiB). Behind an IOMMU or a bounce buffer it
 * wraps from 32 KiB and 64 KiB, and only memory whose contiguous runs average
 * 16 KiB or more. A pool's own threshold replaces all of these.
 */
#define FRAGBUF_WRAP_THRESHOLD		SZ_2K
#define FRAGBUF_WRAP_THRESHOLD_USER	SZ_32K

/**
 * fragbuf_wrap() - make a buffer of the caller's memory, without a copy
 * @pd: the protection domain
 * @iter: the memory; advanced on success, untouched otherwise
 * @max_len: the most to take
 * @gfp: must allow blocking if @iter is user memory
 *
 * A source gives a %DMA_TO_DEVICE buffer whose message is those bytes, and a
 * destination an empty %DMA_FROM_DEVICE one. User pages are pinned, for one I/O
 * and not for the long term, and a destination's are dirtied. The caller must
 * keep kernel memory allocated until the last free or deregister has returned.
 * It may write the memory only after the buffer has been taken back once, and
 * never while the device owns the buffer.
 *
 * Context: Any context that @gfp allows.
 * Return: The buffer; -EINVAL for no bytes, for memory that cannot be mapped (the
 * stack, a kernel image, high or peer-to-peer memory, a pipe), or for a
 * destination that is not cache-aligned on a non-coherent device; -EFAULT;
 * -EINTR on a fatal signal while pinning; -E2BIG; -ENOMEM; -ENODEV.
 */
struct fragbuf *fragbuf_wrap(struct ib_pd *pd, struct iov_iter *iter, size_t max_len, gfp_t gfp);

/**
 * fragbuf_copy_or_wrap() - make a message to send, whichever way is cheaper
 * @pool: gives the buffer for a copy, and the threshold
 * @pd: the protection domain
 * @from: a source; advanced on success, where it was otherwise
 * @max_len: the most to take
 * @gfp: as for fragbuf_pool_get()
 *
 * A payload is wrapped if it reaches the threshold or does not fit the pool's
 * buffers. It is copied otherwise, and also if it cannot be wrapped, or if it fits
 * but a wrap would take more SGEs than fragbuf_query() gives for the pool's
 * buffers. A copy takes only what fits, so check fragbuf_len(). fragbuf_is_wrap()
 * tells which way was taken.
 *
 * Context: Any context that @gfp and @from allow.
 * Return: The buffer, or an error of fragbuf_pool_get() or fragbuf_fill().
 */
struct fragbuf *fragbuf_copy_or_wrap(struct fragbuf_pool *pool, struct ib_pd *pd,
				     struct iov_iter *from, size_t max_len, gfp_t gfp);

/**
 * fragbuf_is_wrap() - ask whether a buffer's memory is the caller's
 * @buf: the buffer
 *
 * Context: Any context.
 * Return: True for a wrap and its slices; false after a copy, whose source is
 * free at once.
 */
bool fragbuf_is_wrap(const struct fragbuf *buf);

/**
 * fragbuf_slice() - make a buffer of part of another
 * @buf: the parent, of any kind
 * @offset: where in its capacity the slice starts
 * @len: the slice's capacity, at least 1
 * @gfp: for the bookkeeping
 *
 * A slice has its own message and owner, and starts with the part of the
 * parent's message that it covers. While it lives the parent can be read,
 * registered, sliced and freed, but not written or handed over. Slices that
 * anyone writes must not overlap.
 *
 * Context: Any context that @gfp allows.
 * Return: The slice; -EBUSY if the device owns @buf; -EINVAL for a bad range, or
 * one that a non-coherent device may write and that is not cache-aligned at
 * both ends; -ENOMEM.
 */
struct fragbuf *fragbuf_slice(struct fragbuf *buf, size_t offset, size_t len, gfp_t gfp);

#endif /* _FRAGBUF_VIEW_H */
