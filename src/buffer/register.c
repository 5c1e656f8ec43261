// SPDX-License-Identifier: GPL-2.0
/* Registering a range of a buffer: finding what fits an MR, mapping it, and deregistering. */
#include "../mr/list.h"
#include "dma.h"
#include "register.h"

/* Checks a request, and makes @access what REG_MR is given. */
int fragbuf_mr_check(const struct fragbuf *buf, size_t offset, size_t len, int *access)
{
	if (!len || !fragbuf_within(offset, len, buf->size) ||
	    fragbuf_check_access(buf->layout.dir, access))
		return -EINVAL;

	if (buf->owner == FRAGBUF_NOBODY ||
	    (*access & FRAGBUF_REMOTE_ACCESS && offset + len > buf->zeroed_to &&
	     fragbuf_device_owns(buf) && !buf->layout.trusted))
		return -EBUSY;
	return 0;
}

static struct fragbuf_fit fit_range(const struct fragbuf *buf, u32 offset, u32 len,
				    const struct fragbuf_shape *shape)
{
	struct fragbuf_fit fit = {};
	struct fragbuf_piece p;

	for (p = fragbuf_piece_first(buf, offset, len); p.len; fragbuf_piece_next(buf, &p))
		if (fragbuf_fit_add(&fit, shape, fragbuf_piece_dma(buf, &p), p.len) < p.len)
			break;
	return fit;
}

bool fragbuf_range_fits(const struct fragbuf *buf, u32 offset, u32 len,
			const struct fragbuf_shape *shape)
{
	bool gapless = offset + len <= buf->frag[0].len ||
		       (buf->flags & FRAGBUF_F_GAPLESS && shape->page_size <= PAGE_SIZE);

	/* A range without gaps needs no walk through its fragments. */
	if (gapless && fragbuf_pages_hold(shape, buf->sge[0].addr + offset, len))
		return true;
	return fit_range(buf, offset, len, shape).len == len;
}

struct range_of {
	const struct fragbuf *buf;
	u32 position;
	u32 len;
};

/* This goes by positions, since an MR's range may lie in headroom that has been given back. */
static void write_list(struct fragbuf_list *list, const void *arg)
{
	const struct range_of *range = arg;
	const struct fragbuf *buf = range->buf;
	u32 position = range->position, left = range->len, origin = fragbuf_origin(buf);
	u32 i = fragbuf_locate(buf, max(position, origin) - origin);

	for (; left; i++) {
		int skip = position - buf->frag[i].start;
		u32 len = min_t(u32, left, buf->frag[i].len - skip);

		fragbuf_list_add(list, buf->sge[i].addr + skip, len);
		position += len;
		left -= len;
	}
}

static noinline int map_fragments(struct fragbuf_mr *mr, const struct fragbuf *buf, u32 len,
				  gfp_t gfp)
{
	struct range_of range = { .buf = buf, .position = mr->start, .len = len };
	const struct fragbuf_map *map = buf->map;

	/* A whole wrap has a scatterlist already, unless another page stands in for its tail. */
	if (buf->flags & FRAGBUF_F_WRAPPED && len == map->len && !map->tail_len &&
	    map->dma_nents <= mr->shape.entries)
		return fragbuf_mr_map_sg(mr, map->sgl, map->dma_nents, len, gfp);
	return fragbuf_mr_map_pieces(mr, buf->nr_frags, len, NULL, write_list, &range, gfp);
}

static __always_inline int map_range(struct fragbuf_mr *mr, const struct fragbuf *buf, u32 len,
				     gfp_t gfp)
{
	int skip = mr->start - fragbuf_origin(buf);

	if (skip + (s64)len > buf->frag[0].len)
		return map_fragments(mr, buf, len, gfp);
	fragbuf_sg_set_dma(mr->short_list, buf->sge[0].addr + skip, len);
	return fragbuf_mr_map_sg(mr, mr->short_list, 1, len, gfp);
}

/* Has the driver write its page list again. */
int fragbuf_mr_remap(struct fragbuf_mr *mr)
{
	int err = map_range(mr, mr->buf, mr->len, GFP_NOWAIT);

	fragbuf_mr_set_iova(mr);
	return err;
}

/* Makes sure that a peer finds no old bytes before @end; see dma.h. */
static void expose(struct fragbuf *buf, u32 end, enum fragbuf_context ctx)
{
	/* Zero the rest now too, or fragbuf_prep_remote() would, perhaps in an interrupt. */
	if (buf->layout.dir != DMA_TO_DEVICE && !fragbuf_device_owns(buf) &&
	    fragbuf_zeroes_early(buf, buf->size, ctx))
		end = buf->size;
	fragbuf_zero_for_device(buf, end, ctx);

	/* Until it is synced, a bounce buffer has the last user's bytes under this one's. */
	if (!(buf->flags & FRAGBUF_F_WRAPPED))
		fragbuf_sync_dirty(buf);
}

/*
 * Only a leaked MR watches its device, and it is freed when the device has gone. The client's
 * module may have been unloaded by then, so a buffer from a client's own backing is never freed.
 */
static void put_buf(struct fragbuf_mr *mr)
{
	if (!mr->object.watching || fragbuf_is_builtin(mr->buf->layout.backing))
		fragbuf_put(mr->buf, FRAGBUF_MAY_SLEEP);
}

/* Puts a range that has been checked, and that fits, into @mr. A failure leaves @buf alone. */
int fragbuf_mr_bind_buf(struct fragbuf_mr *mr, struct fragbuf *buf, u32 offset, u32 len, int access,
			gfp_t gfp)
{
	int err;

	mr->access = access;
	mr->start = fragbuf_origin(buf) + offset;
	err = map_range(mr, buf, len, gfp);
	if (err)
		return err;

	if (access & FRAGBUF_REMOTE_ACCESS)
		expose(buf, offset + len, fragbuf_gfp_context(gfp));
	if (access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC))
		buf->flags |= FRAGBUF_F_WRITE_LEN_UNKNOWN;
	refcount_inc(&buf->refs);
	mr->buf = buf;
	mr->put_buf = put_buf;
	mr->list_consumed = false;
	fragbuf_mr_bind(mr);
	return 0;
}

/* Returns the most of a range that any MR holds, and sets @shape to the least that does. */
static u32 best_fit(const struct fragbuf *buf, u32 offset, u32 len, struct fragbuf_shape *shape)
{
	struct fragbuf_fit fit, with_gaps;
	struct fragbuf_shape gaps;

	if (fragbuf_shape_init(shape, buf->dev, false, 0))
		return 0;

	fit = fit_range(buf, offset, len, shape);
	if (fit.len < len && buf->dev->max_mr_runs &&
	    !fragbuf_shape_init(&gaps, buf->dev, true, 0)) {
		with_gaps = fit_range(buf, offset, len, &gaps);
		if (with_gaps.len > fit.len) {
			fit = with_gaps;
			*shape = gaps;
		}
	}
	shape->entries = fit.entries;
	return fit.len;
}

size_t fragbuf_reg_max_len(const struct fragbuf *buf, size_t offset)
{
	struct fragbuf_shape shape;

	return offset < buf->size ? best_fit(buf, offset, buf->size - offset, &shape) : 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_reg_max_len);

/* Lets a wrap end although its MR is not yet deregistered. The MR then holds only its map. */
void fragbuf_mr_let_wrap_end(struct fragbuf_mr *mr)
{
	struct fragbuf *buf = mr->buf;

	if (!buf || !(buf->flags & FRAGBUF_F_WRAPPED))
		return;
	mr->map = fragbuf_map_hold(buf->map, mr->access & FRAGBUF_REMOTE_ACCESS);
	mr->buf = NULL;
	mr->io = NULL;
	fragbuf_put(buf, FRAGBUF_ATOMIC);
}

int fragbuf_try_deregister(struct fragbuf_mr *mr)
{
	if (IS_ERR_OR_NULL(mr))
		return 0;
	if (!fragbuf_is_out(&mr->item, "an MR", _RET_IP_))
		return -EINVAL;
	return fragbuf_mr_destroy(mr);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_try_deregister);

int fragbuf_deregister(struct fragbuf_mr *mr)
{
	int err;

	if (IS_ERR_OR_NULL(mr))
		return 0;
	if (!fragbuf_is_out(&mr->item, "an MR", _RET_IP_))
		return -EINVAL;

	err = fragbuf_mr_destroy(mr);
	if (err) {
		mr->item.state = FRAGBUF_ITEM_USED;
		fragbuf_mr_let_wrap_end(mr);
		fragbuf_mr_retry_or_leak(mr, err);
	}
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_deregister);

static struct fragbuf_mr *register_range(struct fragbuf *buf, u32 offset, u32 len, int access,
					 gfp_t gfp, const char *module)
{
	struct fragbuf_shape shape;
	u32 fits = best_fit(buf, offset, len, &shape);
	struct fragbuf_mr *mr;
	int err;

	if (fits < len)
		return ERR_PTR(fits ? -EMSGSIZE : -EOPNOTSUPP);

	mr = fragbuf_mr_alloc(buf->dev, buf->pd, &shape, min(shape.entries, buf->nr_frags),
			      NUMA_NO_NODE, gfp);
	if (IS_ERR(mr))
		return mr;
	err = fragbuf_mr_bind_buf(mr, buf, offset, len, access, gfp);
	fragbuf_mr_track(mr, module);
	if (err) {
		fragbuf_deregister(mr);
		return ERR_PTR(err);
	}
	return mr;
}

struct fragbuf_mr *__fragbuf_register(struct fragbuf *buf, size_t offset, size_t len, int access,
				      gfp_t gfp, const char *module)
{
	struct fragbuf_mr_event event = { buf->dev->name, "-", .buf = buf, .len = len };
	struct fragbuf_mr *mr;
	int err = -EINVAL;

	if (gfpflags_allow_blocking(gfp))
		err = fragbuf_mr_check(buf, offset, len, &access);
	if (!err) {
		mr = register_range(buf, offset, len, access, fragbuf_gfp(gfp), module);
		if (!IS_ERR(mr))
			return mr;
		err = PTR_ERR(mr);
	}

	event.access = access;
	trace_fragbuf_register(&event, err);
	return fragbuf_failed_ptr(err);
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_register);
