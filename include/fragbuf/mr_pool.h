/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_MR_POOL_H
#define _FRAGBUF_MR_POOL_H

#include <fragbuf/mr.h>

struct fragbuf_mr_pool;

/**
 * enum fragbuf_mr_pool_flags - options of &struct fragbuf_mr_pool_attr
 * @FRAGBUF_MR_POOL_GAPS: use %IB_MR_TYPE_SG_GAPS if the device offers it
 */
enum fragbuf_mr_pool_flags {
	FRAGBUF_MR_POOL_GAPS	= BIT(0),
};

/**
 * struct fragbuf_mr_pool_attr - a pool of MRs; zero means the default
 * @name: for statistics and messages; copied, up to 31 characters; may repeat
 * @count: how many MRs it always has, at least 1
 * @max_len: the longest range, at least 1. An MR has room for it at any
 *	alignment, as far as the device's page limit allows.
 * @flags: &enum fragbuf_mr_pool_flags
 */
struct fragbuf_mr_pool_attr {
	const char *name;
	u32 count;
	size_t max_len;
	u32 flags;
};

/**
 * fragbuf_mr_pool_create() - make MRs in advance, for a registration on every I/O
 * @pd: their protection domain
 * @attr: the pool
 *
 * Context: May sleep.
 * Return: The pool; -EINVAL; -EMSGSIZE if no MR of the device holds max_len;
 * -EOPNOTSUPP if it has no fast registration; -ENODEV if it is being removed;
 * -ENOMEM; or the driver's error.
 */
struct fragbuf_mr_pool *fragbuf_mr_pool_create(struct ib_pd *pd,
					       const struct fragbuf_mr_pool_attr *attr);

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
 * @access: as for fragbuf_register()
 * @gfp: says whether to wait for an MR, and binds the driver's allocations
 *
 * Callers that wait are served in turn, and nobody passes them.
 *
 * Context: Any context that @gfp allows.
 * Return: A registration with a new key; -EAGAIN if @gfp forbids waiting and all
 * are out, or the driver would sleep (see &struct fragbuf_device_limits); -EINTR
 * on a fatal signal; -ENODEV once the device is being removed; or an error of
 * fragbuf_register().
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
 * fragbuf_mr_put() - return an MR whose key is known not to be valid
 * @mr: from fragbuf_mr_pool_get(), %NULL or an error pointer
 *
 * That is known if it was never posted, if its %IB_WR_LOCAL_INV completed
 * successfully, or if fragbuf_mr_invalidated_by() says so.
 *
 * Context: Any context.
 */
void fragbuf_mr_put(struct fragbuf_mr *mr);

/**
 * fragbuf_mr_discard() - return an MR in any other state, as after a flush
 * @mr: from fragbuf_mr_pool_get(), %NULL or an error pointer
 *
 * Its %IB_WR_REG_MR must not be queued any more. It is destroyed and replaced in
 * the background. Once this and the last free of a wrap have returned, fragbuf
 * never touches the wrapped memory again; but until fragbuf_mr_pool_flush(), a
 * peer can still use the key through any QP of the PD that works.
 *
 * Context: Any context.
 */
void fragbuf_mr_discard(struct fragbuf_mr *mr);

/**
 * fragbuf_mr_pool_flush() - wait until the keys that were discarded are dead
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
 * go. Those still out are reported in the kernel log; fragbuf_deregister() them
 * before freeing the PD.
 *
 * Context: May sleep.
 */
void fragbuf_mr_pool_destroy(struct fragbuf_mr_pool *pool);

#endif /* _FRAGBUF_MR_POOL_H */
