// SPDX-License-Identifier: GPL-2.0
/* Registering a range of a buffer: what fits an MR, and putting it there. */
#include "../base/trace.h"
#include "../buffer/borrowed.h"
#include "../buffer/dma.h"
#include "mr.h"

/* Checks a request, and makes @access what REG_MR is given. */
int fragbuf_mr_check(const struct fragbuf *buf, size_t offset, size_t len, int *access)
{
	if (!len || !fragbuf_within(offset, len, buf->size) ||
	    fragbuf_check_access(buf->layout.dir, access))
		return -EINVAL;

	if ((*access & FRAGBUF_REMOTE_ACCESS) && offset + len > buf->zeroed_to &&
	    buf->device_owns && !buf->layout.trusted)
		return -EBUSY;
	return 0;
}

static struct fragbuf_fit fit_range(const struct fragbuf *buf, u32 offset, u32 len,
				    struct fragbuf_mr_size size)
{
	struct fragbuf_fit fit = {};
	struct fragbuf_piece p;

	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p))
		if (fragbuf_fit_add(&fit, size, fragbuf_piece_dma(buf, &p), p.len) < p.len)
			break;
	return fit;
}

bool fragbuf_range_fits(const struct fragbuf *buf, u32 offset, u32 len,
			const struct fragbuf_mr_size *size)
{
	/* Without a gap, the length tells. */
	if (buf->flags & FRAGBUF_F_GAPLESS && size->page_size <= PAGE_SIZE &&
	    fragbuf_pages_hold(size, buf->sge[0].addr + offset, len))
		return true;
	return fit_range(buf, offset, len, *size).len == len;
}

/* Sets the list for a range. That of a whole wrap exists already, unless its tail is replaced. */
static void list_range(struct fragbuf_mr *mr, const struct fragbuf *buf, u32 offset, u32 len)
{
	struct fragbuf_dma_list list = { .sgl = mr->table.sgl };
	struct fragbuf_piece p;

	if (buf->flags & FRAGBUF_F_WRAPPED && len == buf->borrowed->pages.len &&
	    !buf->borrowed->tail_len && buf->borrowed->pages.dma_nents <= mr->table.orig_nents) {
		mr->sgl = buf->borrowed->pages.sgl;
		mr->nents = buf->borrowed->pages.dma_nents;
		return;
	}

	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p))
		fragbuf_dma_list_add(&list, fragbuf_piece_dma(buf, &p), p.len);
	mr->sgl = list.sgl;
	mr->nents = list.nents;
}

/* Makes sure that a peer finds nothing stale in the first @end bytes. */
static void expose(struct fragbuf *buf, u32 end, enum fragbuf_context ctx)
{
	/* fragbuf_prep_remote() would clear the rest, and may run in an interrupt. */
	if (buf->layout.dir != DMA_TO_DEVICE && !buf->device_owns &&
	    fragbuf_clears_early(buf, buf->size, ctx))
		end = buf->size;
	fragbuf_clear(buf, end, ctx);

	/* Until it is synced, a bounce buffer has the last user's bytes under this one's. */
	fragbuf_sync_dirty(buf);
}

/* Puts a range that has been checked, and that fits, into @mr. A failure leaves @buf alone. */
int fragbuf_mr_bind(struct fragbuf_mr *mr, struct fragbuf *buf, u32 offset, u32 len, int access,
		    gfp_t gfp)
{
	int err;

	list_range(mr, buf, offset, len);
	mr->access = access;
	err = fragbuf_mr_map(mr, mr->sgl, mr->nents, len, fragbuf_mr_page_size(buf->dev), gfp);
	if (err)
		return err;

	if (access & FRAGBUF_REMOTE_ACCESS)
		expose(buf, offset + len, fragbuf_gfp_context(gfp));
	refcount_inc(&buf->refs);
	mr->buf = buf;
	mr->start = fragbuf_origin(buf) + offset;
	mr->len = len;
	mr->needs_remap = false;
	trace_fragbuf_register(buf, mr->ib->rkey, len, access, 0);
	return 0;
}

/* Returns the most of a range that any MR holds, and sets @size to the least that does. */
static u32 best_fit(const struct fragbuf *buf, u32 offset, u32 len, struct fragbuf_mr_size *size)
{
	struct fragbuf_fit fit;

	size->type = IB_MR_TYPE_MEM_REG;
	size->entries = fragbuf_mr_max_pages(buf->dev, size->type);
	size->page_size = fragbuf_mr_page_size(buf->dev);
	if (!size->entries)
		return 0;

	fit = fit_range(buf, offset, len, *size);
	if (fit.len < len && fragbuf_has_sg_gaps(buf->dev)) {
		struct fragbuf_mr_size gaps = {
			.type		= IB_MR_TYPE_SG_GAPS,
			.entries	= fragbuf_mr_max_pages(buf->dev, IB_MR_TYPE_SG_GAPS),
			.page_size	= size->page_size,
		};
		struct fragbuf_fit with_gaps = fit_range(buf, offset, len, gaps);

		if (with_gaps.len > fit.len) {
			fit = with_gaps;
			*size = gaps;
		}
	}
	size->entries = fit.entries;
	return fit.len;
}

size_t fragbuf_reg_max_len(const struct fragbuf *buf, size_t offset)
{
	struct fragbuf_mr_size size;

	return offset < buf->size ? best_fit(buf, offset, buf->size - offset, &size) : 0;
}
EXPORT_SYMBOL_GPL(fragbuf_reg_max_len);

static struct fragbuf_mr *register_range(struct fragbuf *buf, u32 offset, u32 len, int access,
					 gfp_t gfp)
{
	struct fragbuf_mr_size size;
	u32 fits = best_fit(buf, offset, len, &size);
	struct fragbuf_mr *mr;
	int err;

	if (fits < len)
		return ERR_PTR(fits ? -EMSGSIZE : -EOPNOTSUPP);

	mr = fragbuf_mr_new(buf->pd, size, min(size.entries, buf->nr_frags), gfp);
	if (IS_ERR(mr))
		return mr;
	err = fragbuf_mr_bind(mr, buf, offset, len, access, gfp);
	if (err) {
		fragbuf_deregister(mr);
		return ERR_PTR(err);
	}
	return mr;
}

struct fragbuf_mr *fragbuf_register(struct fragbuf *buf, size_t offset, size_t len, int access,
				    gfp_t gfp)
{
	struct fragbuf_mr *mr;
	int err;

	err = gfpflags_allow_blocking(gfp) ? fragbuf_mr_check(buf, offset, len, &access) : -EINVAL;
	mr = err ? ERR_PTR(err) : register_range(buf, offset, len, access, fragbuf_gfp(gfp));
	if (IS_ERR(mr)) {
		if (!err)
			fragbuf_count(FRAGBUF_FAILURES, 1);
		trace_fragbuf_register(buf, 0, len, access, PTR_ERR(mr));
	}
	return mr;
}
EXPORT_SYMBOL_GPL(fragbuf_register);
