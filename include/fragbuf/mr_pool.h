/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_MR_POOL_H
#define _FRAGBUF_MR_POOL_H

#include <fragbuf/mr.h>

struct fragbuf_mr_pool;

/**
 * DOC: Stuck MRs
 *
 * A pool replaces an MR that its driver will not destroy, but never has more than
 * %FRAGBUF_MAX_STUCK_MRS (64) beyond its cap. If the pool then cannot supply an MR,
 * the get returns -EIO.
 */
#define FRAGBUF_MAX_STUCK_MRS	64

/**
 * enum fragbuf_mr_pool_flags - options of &struct fragbuf_mr_pool_attr
 * @FRAGBUF_MR_POOL_GAPS: use %IB_MR_TYPE_SG_GAPS if the device offers it
 * @FRAGBUF_MR_POOL_ON_NODE: allocate on the given node, not on the device's
 */
enum fragbuf_mr_pool_flags {
	FRAGBUF_MR_POOL_GAPS	= BIT(0),
	FRAGBUF_MR_POOL_ON_NODE	= BIT(1),
};

/**
 * struct fragbuf_mr_pool_attr - a pool of MRs; zero means the default
 * @name: for statistics and messages; copied, up to 31 characters; may repeat
 * @count: how many MRs it always has, at least 1
 * @max_len: the longest range, at least 1. An MR has room for it at any
 *	alignment, as far as the device's page limit allows.
 * @flags: &enum fragbuf_mr_pool_flags
 * @node: with %FRAGBUF_MR_POOL_ON_NODE, the preferred NUMA node
 * @max_page_size: a power of two that the MRs' pages never exceed; by default
 *	2 MiB. It may be less than %PAGE_SIZE.
 */
struct fragbuf_mr_pool_attr {
	const char *name;
	u32 count;
	size_t max_len;
	u32 flags;
	int node;
	u32 max_page_size;
};

struct fragbuf_mr_pool *__fragbuf_mr_pool_create(struct ib_pd *pd,
						 const struct fragbuf_mr_pool_attr *attr,
						 const char *module);

/**
 * fragbuf_mr_pool_create() - make MRs in advance, for a registration on every I/O
 * @pd: their protection domain
 * @attr: the pool
 *
 * Context: May sleep.
 * Return: The pool; -EINVAL; -EMSGSIZE if no MR of the device holds max_len;
 * -EOPNOTSUPP if it has no fast registration, or no pages within max_page_size;
 * -ENODEV if it is being removed; -ENOMEM; or the driver's error.
 */
static inline struct fragbuf_mr_pool *
fragbuf_mr_pool_create(struct ib_pd *pd, const struct fragbuf_mr_pool_attr *attr)
{
	return __fragbuf_mr_pool_create(pd, attr, KBUILD_MODNAME);
}

/**
 * fragbuf_mr_pool_set_max() - let a pool grow beyond its count
 * @pool: the pool
 * @max: the most MRs that it may have, no less than its count
 *
 * A get that finds too few has a worker make more, and those that stay idle are
 * destroyed again. Only the count is sure to be there when memory is short.
 *
 * Context: Any context.
 * Return: 0; -EINVAL; or -ENODEV once the device is being removed.
 */
int __must_check fragbuf_mr_pool_set_max(struct fragbuf_mr_pool *pool, u32 max);

/**
 * fragbuf_mr_pool_get() - like fragbuf_register(), without allocating
 * @pool: the pool
 * @buf: a buffer of the pool's PD
 * @offset: where the range starts
 * @len: its length
 * @access: as for fragbuf_register(), but none that is remote on wrapped memory,
 *	which could not be kept from its next owner: use an I/O for that
 * @gfp: says whether to wait for an MR, and binds the driver's allocations
 *
 * Callers that wait are served in turn. Only one that needs more MRs than the pool
 * can make is overtaken.
 *
 * Context: Any context that @gfp allows.
 * Return: A registration with a new rkey; -EAGAIN if @gfp forbids waiting and all
 * are out; -EOPNOTSUPP if @gfp forbids waiting and the driver would sleep (see
 * &struct fragbuf_device_limits); -EINTR on a fatal signal; -ENODEV once the device
 * is being removed; -EIO if too many MRs are stuck; or an error of fragbuf_register().
 */
struct fragbuf_mr *fragbuf_mr_pool_get(struct fragbuf_mr_pool *pool, struct fragbuf *buf,
				       size_t offset, size_t len, int access, gfp_t gfp);

/**
 * fragbuf_mr_pool_prep_send() - fragbuf_prep_send(), through an MR if it must be
 * @pool: the pool to take one from, or %NULL
 * @buf: the buffer
 * @wr: the work request
 * @gfp: as for fragbuf_mr_pool_get()
 *
 * Context: Any context that @gfp allows.
 * Return: %NULL if an SGE list has done. Otherwise a registration, whose
 * %IB_WR_REG_MR has to go before @wr; or an error of either call.
 */
struct fragbuf_mr *fragbuf_mr_pool_prep_send(struct fragbuf_mr_pool *pool, struct fragbuf *buf,
					     struct ib_send_wr *wr, gfp_t gfp);

/**
 * fragbuf_mr_pool_prep_recv() - fragbuf_prep_recv(), through an MR if it must be
 * @pool: the pool to take one from, or %NULL
 * @buf: the buffer
 * @wr: the work request
 * @gfp: as for fragbuf_mr_pool_get()
 *
 * Context: Any context that @gfp allows.
 * Return: As fragbuf_mr_pool_prep_send(); the %IB_WR_REG_MR has to run before a
 * message can arrive.
 */
struct fragbuf_mr *fragbuf_mr_pool_prep_recv(struct fragbuf_mr_pool *pool, struct fragbuf *buf,
					     struct ib_recv_wr *wr, gfp_t gfp);

/**
 * fragbuf_mr_put() - return an MR to its pool
 * @mr: from fragbuf_mr_pool_get(), %NULL or an error pointer
 *
 * After fragbuf_mr_prep_reg(), the MR is reused only if fragbuf_mr_invalidated_by()
 * has seen a completion invalidate it. Otherwise it is destroyed and replaced, as by
 * fragbuf_mr_discard(), which is safe and slow.
 *
 * Context: Any context.
 */
void fragbuf_mr_put(struct fragbuf_mr *mr);

/**
 * fragbuf_mr_discard() - return an MR that may be valid, as after a flush
 * @mr: from fragbuf_mr_pool_get(), %NULL or an error pointer
 *
 * Its %IB_WR_REG_MR must not be queued any more. It is destroyed and replaced in
 * the background. Until then it keeps its buffer from any other user, and a peer
 * can still use its rkey; fragbuf_mr_pool_flush() waits for that to end.
 *
 * Context: Any context.
 */
void fragbuf_mr_discard(struct fragbuf_mr *mr);

/**
 * fragbuf_mr_pool_flush() - wait until the MRs that were discarded so far are destroyed
 * @pool: the pool
 *
 * Context: May sleep.
 * Return: 0, or the error of a driver that still refuses to destroy one.
 */
int __must_check fragbuf_mr_pool_flush(struct fragbuf_mr_pool *pool);

/**
 * fragbuf_mr_pool_destroy() - give up a pool, before its PD
 * @pool: the pool, %NULL or an error pointer
 *
 * Every MR that was returned is gone when this returns, if the driver lets it
 * go. Those still out are reported in the kernel log; fragbuf_deregister() them,
 * or free their I/Os, before freeing the PD.
 *
 * Context: May sleep.
 */
void fragbuf_mr_pool_destroy(struct fragbuf_mr_pool *pool);

#endif /* _FRAGBUF_MR_POOL_H */
