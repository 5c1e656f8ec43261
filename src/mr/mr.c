// SPDX-License-Identifier: GPL-2.0
/* Registration: making an MR over a window, and destroying it. */
#include <linux/mm.h>
#include <linux/slab.h>

#include "../buffer/dma.h"
#include "../base/memory.h"
#include "mr.h"
#include "../base/stats.h"
#include "../base/trace.h"

/* Checks a request, and adds to @access what that requires. */
int fragbuf_mr_check(const struct fragbuf *buf, size_t offset, size_t len, int *access)
{
	int allowed = IB_ACCESS_RELAXED_ORDERING;

	if (buf->shape.dir != DMA_FROM_DEVICE)
		allowed |= IB_ACCESS_REMOTE_READ;
	if (buf->shape.dir != DMA_TO_DEVICE)
		allowed |= IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;
	if (buf->shape.dir == DMA_BIDIRECTIONAL)
		allowed |= IB_ACCESS_REMOTE_ATOMIC;
	if (*access & ~allowed || !len || !fragbuf_within(offset, len, buf->size))
		return -EINVAL;

	if ((*access & FRAGBUF_REMOTE_ACCESS) && offset + len > buf->clean &&
	    buf->device_owns && !buf->shape.trusted)
		return -EBUSY;

	if (*access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC))
		*access |= IB_ACCESS_LOCAL_WRITE;
	return 0;
}

struct fragbuf_mr *fragbuf_mr_new(struct ib_pd *pd, enum ib_mr_type type, u32 slots, gfp_t gfp)
{
	struct fragbuf_mr *mr;
	unsigned int scope;
	struct ib_mr *ib;

	if (fragbuf_should_fail(FRAGBUF_FAIL_MR, slots))
		return ERR_PTR(-ENOMEM);
	mr = kzalloc(sizeof(*mr), gfp);
	if (!mr)
		return ERR_PTR(-ENOMEM);

	scope = fragbuf_scope_enter(gfp);
	ib = ib_alloc_mr(pd, type, slots);
	fragbuf_scope_exit(gfp, scope);
	if (IS_ERR(ib)) {
		kfree(mr);
		return ERR_CAST(ib);
	}
	mr->ib = ib;
	fragbuf_count(FRAGBUF_MRS, 1);
	return mr;
}

/* The last step of a registration, after everything that can fail. */
void fragbuf_mr_bind(struct fragbuf_mr *mr, struct fragbuf *buf, u32 offset, u32 len, int access,
		     bool may_sleep)
{
	if (access & FRAGBUF_REMOTE_ACCESS) {
		fragbuf_clear(buf, offset + len, may_sleep);
		/* Under the holder's own bytes, a bounce slot still has the last one's. */
		fragbuf_publish(buf);
	}
	refcount_inc(&buf->refs);
	mr->buf = buf;
	mr->start = fragbuf_origin(buf) + offset;
	mr->len = len;
	mr->access = access;
	trace_fragbuf_register(buf, mr->ib->rkey, len, access, 0);
}

/* The better of the MR types that the device has; IB_MR_TYPE_MEM_REG if it will do. */
static struct fragbuf_fit best_fit(const struct fragbuf *buf, u32 offset, u32 len,
				   enum ib_mr_type *type)
{
	u32 max_slots = fragbuf_mr_max_pages(buf->dev);
	struct fragbuf_fit fit;

	*type = IB_MR_TYPE_MEM_REG;
	fit = fragbuf_window_fit(buf, offset, len, *type, max_slots);
	if (fit.len == len || !fragbuf_has_sg_gaps(buf->dev))
		return fit;

	*type = IB_MR_TYPE_SG_GAPS;
	return fragbuf_window_fit(buf, offset, len, *type, max_slots);
}

size_t fragbuf_reg_max_len(const struct fragbuf *buf, size_t offset)
{
	enum ib_mr_type type;

	if (offset >= buf->size || !fragbuf_mr_max_pages(buf->dev))
		return 0;
	return best_fit(buf, offset, buf->size - offset, &type).len;
}
EXPORT_SYMBOL_GPL(fragbuf_reg_max_len);

static struct fragbuf_mr *map_window(struct fragbuf *buf, u32 offset, u32 len, gfp_t gfp)
{
	struct scatterlist *sg;
	struct fragbuf_mr *mr;
	struct fragbuf_fit fit;
	enum ib_mr_type type;
	unsigned int scope;
	int err;

	if (!fragbuf_mr_max_pages(buf->dev))
		return ERR_PTR(-EOPNOTSUPP);
	fit = best_fit(buf, offset, len, &type);
	if (fit.len < len)
		return ERR_PTR(-EMSGSIZE);

	sg = fragbuf_kvmalloc(fit.entries * sizeof(*sg), gfp);
	if (!sg)
		return ERR_PTR(-ENOMEM);

	mr = fragbuf_mr_new(buf->pd, type, fit.slots, gfp);
	if (!IS_ERR(mr)) {
		scope = fragbuf_scope_enter(gfp);
		err = fragbuf_window_map(mr->ib, buf, offset, &fit, sg);
		fragbuf_scope_exit(gfp, scope);
		if (err) {
			fragbuf_deregister(mr);
			mr = ERR_PTR(err);
		}
	}
	kvfree(sg);
	return mr;
}

struct fragbuf_mr *fragbuf_register(struct fragbuf *buf, size_t offset, size_t len, int access,
				    gfp_t gfp)
{
	struct fragbuf_mr *mr;
	int err;

	err = gfpflags_allow_blocking(gfp) ? fragbuf_mr_check(buf, offset, len, &access) : -EINVAL;
	mr = err ? ERR_PTR(err) : map_window(buf, offset, len, fragbuf_gfp(gfp));
	if (IS_ERR(mr)) {
		if (!err)
			fragbuf_count(FRAGBUF_FAILURES, 1);
		trace_fragbuf_register(buf, 0, len, access, PTR_ERR(mr));
	} else {
		fragbuf_mr_bind(mr, buf, offset, len, access, true);
	}
	return mr;
}
EXPORT_SYMBOL_GPL(fragbuf_register);

void fragbuf_deregister(struct fragbuf_mr *mr)
{
	unsigned int scope;
	u32 rkey;
	int err;

	if (IS_ERR_OR_NULL(mr))
		return;
	might_sleep();

	/* Drivers allocate to deregister, and the caller may be writing back. */
	rkey = mr->ib->rkey;
	scope = memalloc_noio_save();
	err = ib_dereg_mr(mr->ib);
	memalloc_noio_restore(scope);
	trace_fragbuf_deregister(mr->buf, rkey, mr->len, mr->access, err);
	if (err) {
		ibdev_err(mr->ib->device, FRAGBUF_NAME
			  ": cannot deregister key %#x (error %d); its memory is never freed\n",
			  rkey, err);
		return;
	}

	fragbuf_count(FRAGBUF_MRS, -1);
	fragbuf_put(mr->buf, false);
	if (mr->gone)
		mr->gone(mr->home);
	kvfree(mr->sg);
	kfree(mr);
}
EXPORT_SYMBOL_GPL(fragbuf_deregister);
