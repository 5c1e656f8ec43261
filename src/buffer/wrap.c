// SPDX-License-Identifier: GPL-2.0
/* Wraps: buffers over the caller's memory, with a fragment for each run of it. */
#include <fragbuf/view.h>

#include "../core/trace.h"
#include "../map/dma.h"
#include "dma.h"
#include "wrap.h"

/* A wrap is one allocation. The map frees it, because an MR can hold the map for longer. */
struct wrap {
	struct fragbuf buf;
	u8 table[FRAGBUF_INLINE_RUNS * FRAGBUF_ENTRY_SIZE];
	struct fragbuf_map map;
};

static void free_wrap(struct fragbuf_map *map, enum fragbuf_context ctx)
{
	fragbuf_map_free_table(map);
	kfree(container_of(map, struct wrap, map));
}

static struct fragbuf *release_wrap(struct fragbuf *buf, enum fragbuf_context ctx)
{
	struct fragbuf_dev *dev = buf->dev;

	trace_fragbuf_unmap(buf, buf->size, buf->nr_frags, 0);
	fragbuf_sync_on_release(buf);
	fragbuf_free_table(buf, ctx);
	fragbuf_map_put_owner(buf->map, ctx);
	fragbuf_count(FRAGBUF_BUFFERS, -1);
	this_cpu_dec(*dev->nr_unpooled);
	return NULL;
}

/* Takes all of @iter. Kernel memory often lies in so few runs that it needs no table. */
static int extract(struct fragbuf_map *map, struct iov_iter *iter, u32 max_frags, gfp_t gfp)
{
	ssize_t added;
	u32 room;

	/* Behind a bounce buffer the runs may have to be split, which needs a table. */
	if (!user_backed_iter(iter) && !map->dev->may_bounce) {
		if (fragbuf_map_first_bvec(map, iter, iov_iter_count(iter)))
			return max_frags ? 0 : -E2BIG;
		added = fragbuf_map_add_iter(map, iter, iov_iter_count(iter), false);
		if (added < 0)
			return added;
	}

	if (iov_iter_count(iter) && map->nents < max_frags) {
		room = map->nents + fragbuf_map_runs_in(map, iter, max_frags - map->nents);
		if (fragbuf_map_reserve(map, room, gfp))
			return -ENOMEM;
		added = fragbuf_map_add_iter(map, iter, iov_iter_count(iter), false);
		if (added < 0)
			return added;
	}
	return iov_iter_count(iter) || map->nents > max_frags ? -E2BIG : 0;
}

/* Faulting in user pages allocates, and gup takes no gfp, so a scope passes it on. */
static int extract_under(struct fragbuf_map *map, struct iov_iter *iter, u32 max_frags,
			 gfp_t gfp)
{
	unsigned int scope;
	int err;

	if (!user_backed_iter(iter))
		return extract(map, iter, max_frags, gfp);

	scope = fragbuf_scope_enter(gfp);
	err = extract(map, iter, max_frags, gfp);
	fragbuf_scope_exit(gfp, scope);
	return err;
}

static bool has_highmem(const struct fragbuf_map *map)
{
	struct scatterlist *sg;
	u32 i;

	if (!IS_ENABLED(CONFIG_HIGHMEM))
		return false;
	for_each_sg(map->sgl, sg, map->nents, i)
		if (PageHighMem(pfn_to_page(PHYS_PFN(sg_phys(sg) + sg->length - 1))))
			return true;
	return false;
}

/* Makes a fragment of each run. An IOMMU may join runs into one segment, but splits none. */
static void fill_table(struct fragbuf *buf, const struct fragbuf_map *map)
{
	struct scatterlist *run = map->sgl, *segment = map->sgl;
	struct ib_sge *sge = buf->sge, *last = sge + map->nents - 1;
	u64 dma = sg_dma_address(segment), joints = 0;
	u32 start = 0, left = sg_dma_len(segment);
	struct fragbuf_frag *frag = buf->frag;

	for (;; sge++, frag++, run = fragbuf_sg_next(run)) {
		u32 len = run->length;

		sge->addr = dma;
		*frag = (struct fragbuf_frag){ .addr = sg_virt(run), .start = start, .len = len };
		if (sge == last)
			break;

		start += len;
		dma += len;
		left -= len;
		if (!left) {
			segment = fragbuf_sg_next(segment);
			joints |= dma | sg_dma_address(segment);
			dma = sg_dma_address(segment);
			left = sg_dma_len(segment);
		}
	}
	/* A page that stands in for the tail is only the device's. The CPU uses the caller's. */
	if (map->tail_len) {
		frag->addr = page_address(map->tail);
		frag->len = map->tail_len;
	}
	buf->nr_frags = map->nents;
	buf->map_dir = map->dir;
	if (PAGE_ALIGNED(joints))
		buf->flags |= FRAGBUF_F_GAPLESS;

	if (map->tail_len || map->nr_aliases)
		buf->flags |= FRAGBUF_F_SYNC;
	/* The first segment speaks for all, unless some of them may have bounced. */
	fragbuf_note_mapping(buf, buf->sge[0].addr);
	for (; map->dev->may_bounce && sge > buf->sge; sge--)
		fragbuf_note_mapping(buf, sge->addr);
}

static int map_for_dma(struct fragbuf_map *map, enum dma_data_direction dir, gfp_t gfp)
{
	int err;

	if (dir == DMA_FROM_DEVICE && map->dev->noncoherent && !fragbuf_map_cache_aligned(map))
		return -EINVAL;
	do {
		err = fragbuf_map_replace_tail(map, gfp);
		if (!err)
			err = fragbuf_map_dma(map, dir, true);
	} while (unlikely(err == -ENOMEM) && fragbuf_map_shorten(map));
	return err;
}

static int populate(struct wrap *wrap, struct iov_iter *iter, u32 max_frags, gfp_t gfp)
{
	struct fragbuf_map *map = &wrap->map;
	struct fragbuf *buf = &wrap->buf;
	int err;

	/* A buffer needs a CPU address for each byte, which high and peer-to-peer memory lack. */
	err = extract_under(map, iter, max_frags, gfp);
	if (err == -EREMOTEIO)
		return -EINVAL;
	if (err)
		return err;
	if (has_highmem(map))
		return -EINVAL;

	err = map_for_dma(map, buf->layout.dir, gfp);
	if (err)
		return err;
	/* Mapping may have split the runs. */
	if (map->nents > max_frags)
		return -E2BIG;

	if (map->nents > FRAGBUF_INLINE_RUNS) {
		err = fragbuf_grow_table(buf, map->nents, gfp);
		if (err)
			return err;
	}
	fill_table(buf, map);
	return 0;
}

/* Wraps all of @iter. */
static struct fragbuf *new_wrap(struct fragbuf_dev *dev, struct ib_pd *pd, struct iov_iter *iter,
				u32 max_frags, gfp_t gfp)
{
	enum dma_data_direction dir = fragbuf_iter_dir(iter);
	struct wrap *wrap = kzalloc(sizeof(*wrap), gfp);
	struct fragbuf *buf;
	int err;

	if (!wrap)
		return ERR_PTR(-ENOMEM);
	fragbuf_map_init(&wrap->map, dev, free_wrap);

	buf = &wrap->buf;
	buf->kind = FRAGBUF_KIND_WRAP;
	buf->pd = pd;
	buf->dev = dev;
	buf->size = iov_iter_count(iter);
	buf->zeroed_to = buf->size;
	buf->synced_to = U32_MAX;
	buf->len = dir == DMA_TO_DEVICE ? buf->size : 0;
	buf->max_sge = U32_MAX;
	buf->flags = FRAGBUF_F_WRAPPED | FRAGBUF_F_INLINE;
	buf->layout.dir = dir;
	buf->layout.max_sge = U32_MAX;
	buf->release = release_wrap;
	buf->map = &wrap->map;
	refcount_set(&buf->refs, 1);
	fragbuf_set_table(buf, wrap->table, FRAGBUF_INLINE_RUNS);

	err = populate(wrap, iter, max_frags, gfp);
	if (err) {
		wrap->map.written = false;
		fragbuf_map_put_owner(&wrap->map, fragbuf_gfp_context(gfp));
		return ERR_PTR(err);
	}
	fragbuf_count(FRAGBUF_BUFFERS, 1);
	this_cpu_inc(*dev->nr_unpooled);
	return buf;
}

/* Like fragbuf_wrap(), but returns -E2BIG for memory that needs more than @max_frags. */
struct fragbuf *fragbuf_wrap_within(struct fragbuf_dev *dev, struct ib_pd *pd,
				    struct iov_iter *iter, size_t max_len, u32 max_frags, gfp_t gfp)
{
	size_t count = iov_iter_count(iter), len = min(count, max_len);
	struct iov_iter part = *iter;
	struct fragbuf *buf;

	if (!len || !fragbuf_can_extract(iter) ||
	    (user_backed_iter(iter) && !gfpflags_allow_blocking(gfp)))
		return ERR_PTR(-EINVAL);
	if (len > FRAGBUF_MAX_SIZE)
		return ERR_PTR(-E2BIG);

	iov_iter_truncate(&part, len);
	buf = new_wrap(dev, pd, &part, max_frags, fragbuf_gfp(gfp));
	if (IS_ERR(buf)) {
		trace_fragbuf_wrap(NULL, len, 0, PTR_ERR(buf));
		return buf;
	}

	iov_iter_reexpand(&part, count - len);
	*iter = part;
	trace_fragbuf_wrap(buf, len, buf->nr_frags, 0);
	return buf;
}

struct fragbuf *fragbuf_wrap(struct ib_pd *pd, struct iov_iter *iter, size_t max_len, gfp_t gfp)
{
	struct fragbuf_dev *dev;
	struct fragbuf *buf;

	if (!pd)
		return fragbuf_failed_ptr(-EINVAL);
	dev = fragbuf_dev_of(pd->device);
	if (!dev)
		return fragbuf_failed_ptr(-ENODEV);
	buf = fragbuf_wrap_within(dev, pd, iter, max_len, FRAGBUF_MAX_FRAGS, gfp);
	if (IS_ERR(buf))
		return fragbuf_failed_ptr(PTR_ERR(buf));
	return buf;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_wrap);

bool fragbuf_is_wrap(const struct fragbuf *buf)
{
	return buf->flags & FRAGBUF_F_WRAPPED;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_is_wrap);
