// SPDX-License-Identifier: GPL-2.0
/* Registering a buffer with an MR from a pool, and returning the MR. */
#include <fragbuf/handover.h>

#include "register.h"

static struct fragbuf_mr *get(struct fragbuf_mr_pool *pool, struct fragbuf *buf, size_t offset,
			      size_t len, int access, gfp_t gfp)
{
	struct fragbuf_mr *mr;
	int err;

	if (READ_ONCE(pool->core.dead))
		return ERR_PTR(fragbuf_pool_core_failed(&pool->core, 1, -ENODEV));
	/* A discarded MR stays valid for a while, so a peer could reach a wrap after its end. */
	if (buf->pd != pool->pd ||
	    (buf->flags & FRAGBUF_F_WRAPPED && access & FRAGBUF_REMOTE_ACCESS))
		return ERR_PTR(-EINVAL);
	err = fragbuf_mr_check(buf, offset, len, &access);
	if (err)
		return ERR_PTR(err);
	if (len > pool->max_len || !fragbuf_range_fits(buf, offset, len, &pool->shape))
		return ERR_PTR(-EMSGSIZE);

	mr = fragbuf_mr_take(pool, access, gfp, true);
	if (IS_ERR(mr))
		return mr;
	err = fragbuf_mr_bind_buf(mr, buf, offset, len, access, gfp);
	if (err) {
		fragbuf_pool_core_failed(&pool->core, 1, err);
		fragbuf_mr_recycle(mr);
		return ERR_PTR(err);
	}
	return mr;
}

struct fragbuf_mr *fragbuf_mr_pool_get(struct fragbuf_mr_pool *pool, struct fragbuf *buf,
				       size_t offset, size_t len, int access, gfp_t gfp)
{
	struct fragbuf_mr *mr = get(pool, buf, offset, len, access, gfp);

	return IS_ERR(mr) ? fragbuf_failed_ptr(PTR_ERR(mr)) : mr;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_pool_get);

/*
 * A prep that is -EMSGSIZE has passed every other check, so in the next two functions the
 * prep through the MR cannot fail.
 */

struct fragbuf_mr *fragbuf_mr_pool_prep_send(struct fragbuf_mr_pool *pool, struct fragbuf *buf,
					     struct ib_send_wr *wr, gfp_t gfp)
{
	int err = fragbuf_prep_send(buf, wr);
	struct fragbuf_mr *mr;

	if (err != -EMSGSIZE || !pool)
		return ERR_PTR(err);

	mr = fragbuf_mr_pool_get(pool, buf, 0, buf->len, 0, gfp);
	if (!IS_ERR(mr))
		fragbuf_mr_prep_send(mr, wr);
	return mr;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_pool_prep_send);

struct fragbuf_mr *fragbuf_mr_pool_prep_recv(struct fragbuf_mr_pool *pool, struct fragbuf *buf,
					     struct ib_recv_wr *wr, gfp_t gfp)
{
	int err = fragbuf_prep_recv(buf, wr);
	struct fragbuf_mr *mr;

	if (err != -EMSGSIZE || !pool)
		return ERR_PTR(err);

	mr = fragbuf_mr_pool_get(pool, buf, 0, buf->size, IB_ACCESS_LOCAL_WRITE, gfp);
	if (!IS_ERR(mr))
		fragbuf_mr_prep_recv(mr, wr);
	return mr;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_pool_prep_recv);

/* An MR from fragbuf_register() has no pool to go to, and destroying it would sleep. */
static bool can_return(const struct fragbuf_mr *mr, unsigned long caller)
{
	if (IS_ERR_OR_NULL(mr))
		return false;
	if (unlikely(!mr->pool)) {
		pr_err_ratelimited(FRAGBUF_NAME ": key %#x is from no pool; deregister it\n",
				   mr->ib->rkey);
		return false;
	}
	return fragbuf_is_out(&mr->item, "an MR", caller);
}

static void discard(struct fragbuf_mr *mr)
{
	fragbuf_mr_let_wrap_end(mr);
	fragbuf_mr_queue_dereg(mr);
}

void fragbuf_mr_put(struct fragbuf_mr *mr)
{
	struct fragbuf *buf;

	if (!can_return(mr, _RET_IP_))
		return;
	if (unlikely(fragbuf_mr_may_be_valid(mr))) {
		discard(mr);
		return;
	}

	fragbuf_mr_trace(fragbuf_deregister, mr, 0);
	buf = mr->buf;
	mr->buf = NULL;
	fragbuf_mr_recycle(mr);
	fragbuf_put(buf, FRAGBUF_ATOMIC);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_put);

void fragbuf_mr_discard(struct fragbuf_mr *mr)
{
	if (can_return(mr, _RET_IP_))
		discard(mr);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_discard);
