// SPDX-License-Identifier: GPL-2.0
/*
 * An MR's life: making and destroying it.
 *
 * While a key may be valid, the memory behind it stays allocated, pinned and
 * mapped. A driver can refuse to destroy an MR; irdma refuses all during a reset.
 * Such an MR is stuck. If it is from a pool that still exists, its PD does too,
 * and the pool tries again. Otherwise it is an orphan, and holds its memory until
 * the device has gone.
 */
#include <linux/slab.h>

#include "../base/trace.h"
#include "../buffer/borrowed.h"
#include "../compat/fault.h"
#include "mr.h"

static void free_mr(struct fragbuf_mr *mr)
{
	sg_free_table(&mr->table);
	kfree(mr);
}

/* An MR with room for a scatterlist of @nents entries. @gfp allows blocking. */
struct fragbuf_mr *fragbuf_mr_new(struct ib_pd *pd, struct fragbuf_mr_size size, u32 nents,
				  gfp_t gfp)
{
	struct fragbuf_mr *mr;
	unsigned int scope;
	struct ib_mr *ib;

	if (fragbuf_should_fail(FRAGBUF_FAIL_MR, size.entries))
		return ERR_PTR(-ENOMEM);
	mr = kzalloc(sizeof(*mr), gfp);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	if (sg_alloc_table(&mr->table, nents, gfp)) {
		kfree(mr);
		return ERR_PTR(-ENOMEM);
	}

	scope = fragbuf_scope_enter(gfp);
	ib = ib_alloc_mr(pd, size.type, size.entries);
	fragbuf_scope_exit(gfp, scope);
	if (IS_ERR(ib)) {
		free_mr(mr);
		return ERR_CAST(ib);
	}

	mr->ib = ib;
	mr->first_key = ib->rkey;
	ib_update_fast_reg_key(ib, mr->first_key + fragbuf_key_offset(pd->device, ib->rkey));
	fragbuf_count(FRAGBUF_MRS, 1);
	return mr;
}

/* For an MR that will outlive its user's call: lets a wrap end, and keeps only the mapping. */
void fragbuf_mr_release_wrap(struct fragbuf_mr *mr)
{
	struct fragbuf *buf = mr->buf;

	if (!buf || !(buf->flags & FRAGBUF_F_WRAPPED))
		return;
	mr->borrowed = buf->borrowed;
	mr->buf = NULL;
	refcount_inc(&mr->borrowed->refs);
	fragbuf_put(buf, FRAGBUF_ATOMIC);
}

void fragbuf_mr_mark_stuck(struct fragbuf_mr *mr, int err)
{
	if (mr->stuck)
		return;
	mr->stuck = true;
	fragbuf_count(FRAGBUF_STUCK_MRS, 1);
	ibdev_err_ratelimited(mr->ib->device, FRAGBUF_NAME
			      ": cannot deregister key %#x (error %d); its memory is kept\n",
			      mr->ib->rkey, err);
}

/* The end of an MR whose key is dead. May sleep, and does not touch mr->ib. */
void fragbuf_mr_forget(struct fragbuf_mr *mr)
{
	fragbuf_put(mr->buf, FRAGBUF_MAY_SLEEP);
	if (mr->borrowed)
		fragbuf_borrowed_put(mr->borrowed, FRAGBUF_MAY_SLEEP);
	if (mr->pool)
		mr->leave_pool(mr, 0);
	fragbuf_count(FRAGBUF_STUCK_MRS, -(long)mr->stuck);
	fragbuf_count(FRAGBUF_MRS, -1);
	free_mr(mr);
}

int fragbuf_try_deregister(struct fragbuf_mr *mr)
{
	unsigned int scope;
	u32 rkey;
	int err;

	if (IS_ERR_OR_NULL(mr))
		return 0;
	might_sleep();

	/* First, since the driver may give the index to another MR at once. */
	rkey = mr->ib->rkey;
	fragbuf_set_key_offset(mr->ib->device, rkey, rkey + 1 - mr->first_key);

	/* Drivers allocate to deregister, and the caller may be writing back. */
	scope = memalloc_noio_save();
	err = ib_dereg_mr(mr->ib);
	memalloc_noio_restore(scope);
	trace_fragbuf_deregister(mr->buf, rkey, mr->len, mr->access, err);
	if (!err)
		fragbuf_mr_forget(mr);
	return err;
}
EXPORT_SYMBOL_GPL(fragbuf_try_deregister);

static void release_orphan(struct fragbuf_orphan *orphan)
{
	fragbuf_mr_forget(container_of(orphan, struct fragbuf_mr, orphan));
}

void fragbuf_deregister(struct fragbuf_mr *mr)
{
	int err = fragbuf_try_deregister(mr);

	if (!err)
		return;
	fragbuf_mr_mark_stuck(mr, err);
	fragbuf_mr_release_wrap(mr);
	if (mr->pool && mr->leave_pool(mr, err))
		return;

	/* A client's own backing may be gone before the device, so that memory stays for good. */
	if (mr->buf && !fragbuf_is_builtin(mr->buf->layout.backing))
		return;
	mr->orphan.release = release_orphan;
	fragbuf_keep_until_removed(mr->ib->device, &mr->orphan);
}
EXPORT_SYMBOL_GPL(fragbuf_deregister);
