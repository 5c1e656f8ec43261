// SPDX-License-Identifier: GPL-2.0
/* Preps that fall back on a pooled MR when the SGEs run out. */
#include <fragbuf/handover.h>
#include <fragbuf/mr_pool.h>

#include "../buffer/buffer.h"

/*
 * A prep that gets as far as counting SGEs has passed every other check, so the
 * one through the MR cannot fail.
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
