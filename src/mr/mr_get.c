// SPDX-License-Identifier: GPL-2.0
/* Registering a buffer with an MR from a pool, and returning that. */
#include <fragbuf/handover.h>

#include "mr_pool.h"

struct fragbuf_mr *fragbuf_mr_pool_get(struct fragbuf_mr_pool *pool, struct fragbuf *buf,
				       size_t offset, size_t len, int access, gfp_t gfp)
{
	struct fragbuf_mr *mr;
	int err;

	if (READ_ONCE(pool->dead))
		return ERR_PTR(fragbuf_note_failure(&pool->common, 1, -ENODEV));
	err = buf->pd == pool->pd ? fragbuf_mr_check(buf, offset, len, &access) : -EINVAL;
	if (err)
		return ERR_PTR(err);
	if (len > pool->max_len || !fragbuf_range_fits(buf, offset, len, &pool->size))
		return ERR_PTR(-EMSGSIZE);

	mr = fragbuf_mr_take(pool, 1, access, gfp, gfpflags_allow_blocking(gfp));
	if (IS_ERR(mr))
		return mr;

	fragbuf_mr_next_key(mr);
	err = fragbuf_mr_bind(mr, buf, offset, len, access, gfp);
	if (err) {
		fragbuf_note_failure(&pool->common, 1, err);
		fragbuf_mr_give_back(mr);
		return ERR_PTR(err);
	}
	return mr;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_pool_get);

/*
 * A prep that gets as far as counting SGEs has passed every other check, so in
 * these two the prep through the MR cannot fail.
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
EXPORT_SYMBOL_GPL(fragbuf_mr_pool_prep_send);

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
EXPORT_SYMBOL_GPL(fragbuf_mr_pool_prep_recv);

/* An MR from fragbuf_register() has no pool to go to, and cannot be destroyed here. */
static bool is_pooled(const struct fragbuf_mr *mr)
{
	if (IS_ERR_OR_NULL(mr))
		return false;
	if (!mr->pool)
		pr_err_ratelimited(FRAGBUF_NAME ": key %#x is from no pool; deregister it\n",
				   mr->ib->rkey);
	return mr->pool;
}

void fragbuf_mr_put(struct fragbuf_mr *mr)
{
	struct fragbuf *buf;

	if (!is_pooled(mr))
		return;

	buf = mr->buf;
	mr->buf = NULL;
	trace_fragbuf_deregister(buf, mr->ib->rkey, mr->len, mr->access, 0);
	fragbuf_mr_give_back(mr);
	fragbuf_put(buf, FRAGBUF_ATOMIC);
}
EXPORT_SYMBOL_GPL(fragbuf_mr_put);

void fragbuf_mr_discard(struct fragbuf_mr *mr)
{
	if (!is_pooled(mr))
		return;
	fragbuf_mr_release_wrap(mr);
	fragbuf_mr_retire(mr);
}
EXPORT_SYMBOL_GPL(fragbuf_mr_discard);
