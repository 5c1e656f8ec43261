/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_IO_H
#define _FRAGBUF_IO_H

#include <linux/scatterlist.h>
#include <linux/uio.h>
#include <fragbuf/buffer.h>
#include <fragbuf/mr_pool.h>

struct bio;
struct fragbuf_io;

/**
 * DOC: Bulk I/O
 *
 * An I/O moves the caller's own pages, for one request after another: add, map,
 * register, post, invalidate, finish. It has one owner and no lock, and only
 * fragbuf_io_alloc() allocates.
 *
 * A call that comes too early is -EINVAL, and one that comes too late or a second
 * time is -EBUSY. Only an abort or a free changes anything when it fails.
 */

/**
 * enum fragbuf_io_flags - options of &struct fragbuf_io_attr
 * @FRAGBUF_IO_P2PDMA: take PCI peer-to-peer pages, where the kernel, the device
 *	and the bus between them allow it
 * @FRAGBUF_IO_OWNS_EDGES: until the I/O is finished, the CPU writes nothing that
 *	shares a cache line with a destination. On a non-coherent device that may
 *	then start or end inside a line.
 * @FRAGBUF_IO_PARTIAL: when the segments run out, fragbuf_io_register() covers
 *	what they hold, and is not -EMSGSIZE
 */
enum fragbuf_io_flags {
	FRAGBUF_IO_P2PDMA	= BIT(0),
	FRAGBUF_IO_OWNS_EDGES	= BIT(1),
	FRAGBUF_IO_PARTIAL	= BIT(2),
};

/**
 * struct fragbuf_io_attr - what an I/O has room for; zero means the default
 * @max_len: the longest I/O, up to %FRAGBUF_MAX_SIZE; 1 MiB by default
 * @max_parts: ranges that may start or end inside a page; 1 by default, and 3
 *	for an xdr_buf
 * @max_segs: descriptors that the wire format has room for; 1 by default
 * @flags: &enum fragbuf_io_flags
 * @unsignaled_id: the wr_id of the work requests that fragbuf builds unsignaled.
 *	They do complete when they are flushed; the core's CQ handlers skip 0.
 */
struct fragbuf_io_attr {
	size_t max_len;
	u32 max_parts;
	u32 max_segs;
	u32 flags;
	u64 unsignaled_id;
};

/**
 * struct fragbuf_seg - what the peer is told about one MR
 * @addr: the address of the first byte
 * @len: the bytes that the MR reaches
 * @rkey: the MR's rkey
 */
struct fragbuf_seg {
	u64 addr;
	u32 len;
	u32 rkey;
};

/**
 * struct fragbuf_io_limits - the answer of fragbuf_io_query()
 * @max_len: an I/O of up to this length, in up to max_parts parts, always
 *	registers whole. It is 0 if max_segs is too few for those parts.
 * @mr_len: the max_len of the MR pool that these figures are for
 * @max_mrs: the most MRs that one I/O takes
 * @max_send_wr: the most send queue entries that its REG_MRs and LOCAL_INVs take
 * @memory: the bytes that fragbuf_io_alloc() asks for
 */
struct fragbuf_io_limits {
	size_t max_len;
	size_t mr_len;
	u32 max_mrs;
	u32 max_send_wr;
	size_t memory;
};

/**
 * fragbuf_io_query() - ask what one I/O takes at worst
 * @dev: the device
 * @attr: the I/O
 * @mr_attr: the MR pool, of which max_len, flags and max_page_size count. %NULL,
 *	or a max_len of 0, stands for MRs as long as the I/O can use and the device
 *	allows.
 * @limits: receives the answer. Without fast registration all but memory is 0.
 *
 * The figures hold for added memory. An adopted list may have more gaps.
 *
 * Context: Any context.
 * Return: 0; -EINVAL, -E2BIG or -ENODEV as fragbuf_io_alloc(); -EMSGSIZE if no MR
 * of the device is as long as @mr_attr says; or -EOPNOTSUPP for its page size.
 */
int __must_check fragbuf_io_query(struct ib_device *dev, const struct fragbuf_io_attr *attr,
				  const struct fragbuf_mr_pool_attr *mr_attr,
				  struct fragbuf_io_limits *limits);

struct fragbuf_io *__fragbuf_io_alloc(struct ib_pd *pd, const struct fragbuf_io_attr *attr,
				      gfp_t gfp, const char *module);

/**
 * fragbuf_io_alloc() - make an empty I/O
 * @pd: the protection domain, which must outlive it
 * @attr: what it has room for
 * @gfp: for its bookkeeping
 *
 * Context: Any context that @gfp allows.
 * Return: The I/O; -EINVAL for unknown flags; -E2BIG above %FRAGBUF_MAX_SIZE
 * bytes, or %FRAGBUF_MAX_FRAGS parts or segments; -ENODEV if the device has gone; or
 * -ENOMEM.
 */
static inline struct fragbuf_io * __must_check
fragbuf_io_alloc(struct ib_pd *pd, const struct fragbuf_io_attr *attr, gfp_t gfp)
{
	return __fragbuf_io_alloc(pd, attr, gfp, KBUILD_MODNAME);
}

/**
 * fragbuf_io_free() - destroy an I/O, after aborting it if it is not empty
 * @io: the I/O, %NULL or an error pointer
 *
 * Context: As fragbuf_io_abort(); any context if @io is empty, and has not held an
 * MR while that one's pool was destroyed.
 * Return: 0; or the abort's error, and @io is gone all the same. During
 * fragbuf_io_abort_async() it is -EBUSY, and changes nothing.
 */
int fragbuf_io_free(struct fragbuf_io *io);

/**
 * fragbuf_io_register_iter() - add, map and register an iterator's memory
 * @io: an empty I/O
 * @pool: an MR pool of the I/O's PD
 * @iter: a source, which the peer may read, or a destination, which it may write.
 *	It is advanced by exactly what the segments cover.
 * @max_len: the most to take
 * @segs: receives the segments, in order
 * @nr: as for fragbuf_io_register()
 * @gfp: likewise; must allow blocking if @iter is user memory
 *
 * It takes what fits the I/O and the segments, and holds nothing beyond that.
 *
 * Context: Any context that @gfp allows.
 * Return: The bytes covered, which is 0 only if there are none to take; or an error
 * of fragbuf_io_add_iter(), fragbuf_io_map() or fragbuf_io_register(). With no
 * bytes or an error, @io is still empty and @iter where it was.
 */
ssize_t __must_check fragbuf_io_register_iter(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
					      struct iov_iter *iter, size_t max_len,
					      struct fragbuf_seg *segs, u32 *nr, gfp_t gfp);

/**
 * fragbuf_io_add_iter() - append an iterator's memory
 * @io: an I/O that is not mapped
 * @iter: the memory; advanced by what is taken
 * @max_len: the most to take
 *
 * User pages are pinned. Kernel memory is the caller's to keep alive until the
 * I/O is finished.
 *
 * Context: Any context; sleeps if @iter is user memory.
 * Return: The bytes taken, which is what fits and may be 0; or an error, with
 * none taken: -EFAULT, -ENOMEM or -EINTR from pinning; -EINVAL for a source after
 * a destination or the reverse, or for memory that cannot be mapped (the stack, a
 * kernel image, a pipe); -EREMOTEIO for peer-to-peer pages that this I/O or
 * device cannot take; -EBUSY.
 */
ssize_t __must_check fragbuf_io_add_iter(struct fragbuf_io *io, struct iov_iter *iter,
					 size_t max_len);

/**
 * fragbuf_io_add_pages() - append pages, which the caller keeps alive
 * @io: an I/O that is not mapped
 * @pages: one entry for each page, also within a large folio
 * @offset: where the bytes start, counted from the first page and maybe past it
 * @len: how many
 *
 * Context: Any context.
 * Return: As fragbuf_io_add_iter(); a %NULL page is -EFAULT.
 */
ssize_t __must_check fragbuf_io_add_pages(struct fragbuf_io *io, struct page **pages,
					  size_t offset, size_t len);

/**
 * fragbuf_io_add_bvecs() - append all of a range of bvecs, or nothing
 * @io: an I/O that is not mapped
 * @bvecs: the memory, which the caller keeps alive
 * @nr_bvecs: how many
 * @skip: bytes to leave out at their start
 * @len: how many to take from there
 *
 * Context: Any context.
 * Return: 0; -EMSGSIZE if the I/O has no room for them; -EINVAL if the bvecs are
 * shorter; or an error of fragbuf_io_add_iter().
 */
int __must_check fragbuf_io_add_bvecs(struct fragbuf_io *io, const struct bio_vec *bvecs,
				      u32 nr_bvecs, size_t skip, size_t len);

/**
 * fragbuf_io_add_bio() - append all of a bio's data, or nothing
 * @io: an I/O that is not mapped
 * @bio: one bio, which is not advanced; a write is a source, and a read a
 *	destination
 *
 * Context: Any context.
 * Return: As fragbuf_io_add_bvecs(); -EINVAL for a length without data, as a
 * discard has.
 */
int __must_check fragbuf_io_add_bio(struct fragbuf_io *io, const struct bio *bio);

/**
 * fragbuf_io_map() - map what was added, and hand it to the device
 * @io: an I/O that is not empty
 * @dir: %DMA_TO_DEVICE for a source iterator, either of the others for a
 *	destination
 *
 * The CPU must leave the memory alone until the I/O is finished.
 *
 * Context: Any context.
 * Return: 0; -ENOMEM if DMA address space ran out, which can be retried;
 * -EREMOTEIO if the device cannot reach peer-to-peer pages; -EINVAL for a wrong
 * @dir, or a destination that is not cache-aligned on a non-coherent device;
 * -EBUSY.
 */
int __must_check fragbuf_io_map(struct fragbuf_io *io, enum dma_data_direction dir);

/**
 * fragbuf_io_adopt() - in place of add and map, take a list that is mapped already
 * @io: an empty I/O
 * @sgl: mapped for the I/O's device. Only its DMA addresses and lengths are read,
 *	until the I/O is finished; syncing and unmapping it are the caller's.
 * @dma_nents: its entries, as mapped
 * @skip: bytes to leave out at its start
 * @len: the length of the I/O, at least 1
 * @dir: the direction of the mapping
 *
 * Context: Any context.
 * Return: 0; -EINVAL if the list is shorter; -EMSGSIZE if @len exceeds the I/O's
 * max_len; -EBUSY.
 */
int __must_check fragbuf_io_adopt(struct fragbuf_io *io, struct scatterlist *sgl, u32 dma_nents,
				  size_t skip, size_t len, enum dma_data_direction dir);

/**
 * fragbuf_io_sges() - list part of an I/O, for this side's own SEND, READ or WRITE
 * @io: a mapped I/O
 * @offset: where the part starts
 * @len: its length
 * @sge: receives the list, under the PD's local_dma_lkey, with what is adjacent
 *	joined and no empty entry. It is not for %IB_SEND_INLINE.
 * @nr: the room in @sge going in, and the count coming out
 *
 * On iWARP a READ's sink needs an MR instead: register it for remote writes, and
 * use fragbuf_io_key_sge().
 *
 * Context: Any context.
 * Return: The bytes listed, which is short if the room runs out; or -EINVAL if
 * the part ends past the I/O, or there is no room at all.
 */
ssize_t __must_check fragbuf_io_sges(const struct fragbuf_io *io, size_t offset, size_t len,
				     struct ib_sge *sge, u32 *nr);

/**
 * fragbuf_io_register() - take as many MRs as the layout needs, all or none
 * @io: a mapped I/O
 * @pool: an MR pool of the I/O's PD
 * @access: as for fragbuf_register()
 * @segs: receives the segments, in order
 * @nr: the room in @segs going in, of which max_segs is used at most, and the
 *	count coming out
 * @gfp: says whether to wait for MRs, and binds the driver's allocations. With
 *	%__GFP_NORETRY the driver may sleep, but a lack of MRs is -EAGAIN.
 *
 * Context: Any context that @gfp allows.
 * Return: The I/O's length, or less with %FRAGBUF_IO_PARTIAL; -EMSGSIZE if it takes
 * more segments than there is room for, or more MRs than @pool can ever have;
 * -EINVAL for no room, another PD's pool, or an access that the direction forbids;
 * -EBUSY; or -EAGAIN, -EOPNOTSUPP, -EINTR, -ENODEV, -EIO or the driver's error, as
 * fragbuf_mr_pool_get().
 */
ssize_t __must_check fragbuf_io_register(struct fragbuf_io *io, struct fragbuf_mr_pool *pool,
					 int access, struct fragbuf_seg *segs, u32 *nr, gfp_t gfp);

/**
 * fragbuf_io_key_sge() - describe a segment under its lkey, for this side's own use
 * @io: a registered I/O
 * @index: which of its segments
 * @sge: receives it, for a SEND, READ or WRITE behind the MR's REG_MR
 *
 * Context: Any context.
 * Return: 0; -EINVAL if there is no such segment; or -EBUSY once the
 * invalidation of its MRs has begun.
 */
int __must_check fragbuf_io_key_sge(const struct fragbuf_io *io, u32 index, struct ib_sge *sge);

/**
 * fragbuf_io_prep_reg() - chain an unsignaled REG_MR for each MR
 * @io: a mapped I/O; its MRs count as valid from now on
 * @next: the work request to follow them, or %NULL
 *
 * If posting fails, call fragbuf_io_cancel().
 *
 * Context: Any context.
 * Return: The head of the chain, to be posted before the next call on @io. That
 * is @next if @io has no MRs, and an error pointer for a call out of order.
 */
struct ib_send_wr * __must_check fragbuf_io_prep_reg(struct fragbuf_io *io,
						     struct ib_send_wr *next);

/**
 * fragbuf_io_invalidated_by() - note the peer's reply, which may invalidate an MR
 * @io: the I/O
 * @wc: the completion of the RECV that answers the I/O's request
 *
 * Call it for every reply. On hfi1 and qib a LOCAL_INV does not stop a WRITE that
 * has begun, so an I/O that has seen no reply cannot be finished there, only aborted.
 *
 * Context: Any context.
 * Return: True if that message invalidated one of the valid MRs of @io.
 */
bool fragbuf_io_invalidated_by(struct fragbuf_io *io, const struct ib_wc *wc);

/**
 * fragbuf_io_prep_inv() - chain a LOCAL_INV for each MR that is still valid
 * @io: a mapped I/O
 * @next: the work request to follow them, or %NULL
 * @wr_id: with no @next, the last LOCAL_INV is signaled and carries this
 *
 * A LOCAL_INV can overtake this side's own use of an MR, so wait for such a work
 * request's completion first.
 *
 * Context: Any context.
 * Return: The head of the chain, to be posted before the next call on @io. That
 * is @next if no MR is valid, and an error pointer for a call out of order.
 */
struct ib_send_wr * __must_check fragbuf_io_prep_inv(struct fragbuf_io *io,
						     struct ib_send_wr *next, u64 wr_id);

/**
 * fragbuf_io_finish() - return the MRs, unmap, unpin, and empty the I/O
 * @io: the I/O; nothing happens if it is empty
 * @wc: the successful completion of the signaled LOCAL_INV or, if they were all
 *	unsignaled, of a work request behind them; %NULL if there was none
 *
 * No posted work request may still name its SGEs. After success no MR reaches
 * the memory, and fragbuf never touches it again.
 *
 * Context: Any context; sleeps to dirty a destination's user pages.
 * Return: 0, or -EBUSY while an MR may be valid.
 */
int __must_check fragbuf_io_finish(struct fragbuf_io *io, const struct ib_wc *wc);

/**
 * fragbuf_io_cancel() - empty an I/O of which nothing was posted
 * @io: the I/O
 * @unposted: after fragbuf_io_prep_reg(), the first work request that was not
 *	posted: the bad_wr of ib_post_send(), or the head of the chain
 *
 * Context: Any context.
 * Return: 0; or -EBUSY if one of its REG_MRs lies before @unposted. Then drain the
 * QP and abort.
 */
int __must_check fragbuf_io_cancel(struct fragbuf_io *io, const struct ib_send_wr *unposted);

/**
 * fragbuf_io_abort() - destroy the MRs that may be valid, then finish
 * @io: an I/O in any state, none of whose work requests is still queued
 *
 * Context: May sleep.
 * Return: 0; or the error of a driver that will not destroy an MR, which is then
 * stuck. Such an I/O can only be freed, or aborted again while the PD lives.
 */
int __must_check fragbuf_io_abort(struct fragbuf_io *io);

/**
 * fragbuf_io_abort_async() - have a worker call fragbuf_io_abort()
 * @io: as for that call. Until @done, every other call on it is -EBUSY.
 * @done: called once from the worker, with @ctx and the abort's result. It may
 *	reuse or free @io, and should not wait for long. Before its module goes,
 *	fragbuf_get_usage() waits until it has returned.
 * @ctx: for @done
 *
 * Context: Any context.
 * Return: 0; or -EBUSY if such an abort is under way, and @done is then not called.
 */
int __must_check fragbuf_io_abort_async(struct fragbuf_io *io, void (*done)(void *ctx, int err),
					void *ctx);

/**
 * fragbuf_io_wr_id() - make a wr_id that the core's CQ handlers dispatch
 * @cqe: the completion handler
 *
 * Context: Any context.
 * Return: The wr_id that overlays a wr_cqe of @cqe.
 */
static inline u64 fragbuf_io_wr_id(struct ib_cqe *cqe)
{
	union {
		u64 wr_id;
		struct ib_cqe *wr_cqe;
	} id = {};

	id.wr_cqe = cqe;
	return id.wr_id;
}

#endif /* _FRAGBUF_IO_H */
