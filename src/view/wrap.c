// SPDX-License-Identifier: GPL-2.0
/* Wraps: buffers over the caller's memory, with a fragment for each run of it. */
#include <fragbuf/view.h>

#include "../base/memory.h"
#include "../base/trace.h"
#include "../buffer/borrowed.h"
#include "../buffer/dma.h"
#include "wrap.h"

/* One allocation, which @borrowed frees: it can outlive @buf. */
struct wrap {
	struct fragbuf_borrowed borrowed;
	struct fragbuf buf;
	u8 table[FRAGBUF_INLINE_RUNS * FRAGBUF_ENTRY_SIZE];
};

static struct fragbuf *release_wrap(struct fragbuf *buf, enum fragbuf_context ctx)
{
	trace_fragbuf_unmap(buf, buf->size, buf->nr_frags, 0);
	fragbuf_free_table(buf, ctx);
	fragbuf_count(FRAGBUF_BUFFERS, -1);
	fragbuf_borrowed_return(buf->borrowed, ctx);
	return NULL;
}

/* Takes all of @iter. Kernel memory often lies in so few runs that it needs no table. */
static int extract(struct fragbuf_pages *pages, struct iov_iter *iter, u32 max_frags, gfp_t gfp)
{
	ssize_t added;
	u32 room;

	if (!user_backed_iter(iter)) {
		added = fragbuf_pages_add_iter(pages, iter, iov_iter_count(iter));
		if (added < 0)
			return added;
	}

	if (iov_iter_count(iter) && pages->nents < max_frags) {
		room = pages->nents + fragbuf_pages_runs_in(pages, iter, max_frags - pages->nents);
		if (fragbuf_pages_reserve(pages, room, gfp))
			return -ENOMEM;
		added = fragbuf_pages_add_iter(pages, iter, iov_iter_count(iter));
		if (added < 0)
			return added;
	}
	return iov_iter_count(iter) || pages->nents > max_frags ? -E2BIG : 0;
}

/* Faulting in user pages allocates, and takes no gfp. */
static int extract_under(struct fragbuf_pages *pages, struct iov_iter *iter, u32 max_frags,
			 gfp_t gfp)
{
	unsigned int scope;
	int err;

	if (!user_backed_iter(iter))
		return extract(pages, iter, max_frags, gfp);

	scope = fragbuf_scope_enter(gfp);
	err = extract(pages, iter, max_frags, gfp);
	fragbuf_scope_exit(gfp, scope);
	return err;
}

static bool has_highmem(const struct fragbuf_pages *pages)
{
	struct scatterlist *sg;
	u32 i;

	if (!IS_ENABLED(CONFIG_HIGHMEM))
		return false;
	for_each_sg(pages->sgl, sg, pages->nents, i)
		if (PageHighMem(pfn_to_page(PHYS_PFN(sg_phys(sg) + sg->length - 1))))
			return true;
	return false;
}

/* An IOMMU joins runs into fewer DMA segments, but never splits one. */
static void fill_table(struct fragbuf *buf, const struct fragbuf_pages *pages)
{
	struct scatterlist *run = pages->sgl, *segment = pages->sgl;
	struct ib_sge *sge = buf->sge, *last = sge + pages->nents - 1;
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
	/* A page that stands in for the tail is longer than that. */
	frag->len = pages->len - start;
	buf->nr_frags = pages->nents;
	if (PAGE_ALIGNED(joints))
		buf->flags |= FRAGBUF_F_GAPLESS;

	/* Only bouncing can differ from one segment to the next. */
	fragbuf_note_mapping(buf, buf->sge[0].addr);
	for (; pages->may_bounce && sge > buf->sge; sge--)
		fragbuf_note_mapping(buf, sge->addr);
}

static int populate(struct wrap *wrap, struct iov_iter *iter, u32 max_frags, gfp_t gfp)
{
	struct fragbuf_pages *pages = &wrap->borrowed.pages;
	struct fragbuf *buf = &wrap->buf;
	int err;

	/* A buffer needs a CPU address for each byte. */
	err = extract_under(pages, iter, max_frags, gfp);
	if (err == -EREMOTEIO || (!err && has_highmem(pages)))
		return -EINVAL;
	if (!err && pages->nents > FRAGBUF_INLINE_RUNS)
		err = fragbuf_grow_table(buf, pages->nents, gfp);
	if (!err)
		err = fragbuf_borrowed_map(&wrap->borrowed, buf->dev, buf->map_dir, gfp);
	if (!err)
		fill_table(buf, pages);
	return err;
}

/* Wraps all of @iter. */
static struct fragbuf *new_wrap(struct ib_pd *pd, struct iov_iter *iter, u32 max_frags, gfp_t gfp)
{
	enum dma_data_direction dir = iov_iter_rw(iter) == WRITE ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
	struct wrap *wrap = kzalloc(sizeof(*wrap), gfp);
	struct fragbuf *buf;
	int err;

	if (!wrap)
		return ERR_PTR(-ENOMEM);
	fragbuf_pages_init(&wrap->borrowed.pages, pd->device);

	buf = &wrap->buf;
	buf->pd = pd;
	buf->dev = pd->device;
	buf->size = iov_iter_count(iter);
	buf->zeroed_to = buf->size;
	buf->len = dir == DMA_TO_DEVICE ? buf->size : 0;
	buf->max_sge = U32_MAX;
	buf->flags = FRAGBUF_F_WRAPPED | FRAGBUF_F_INLINE;
	buf->map_dir = dir;
	buf->layout.dir = dir;
	buf->layout.max_sge = U32_MAX;
	buf->release = release_wrap;
	buf->borrowed = &wrap->borrowed;
	refcount_set(&buf->refs, 1);
	fragbuf_set_table(buf, wrap->table, FRAGBUF_INLINE_RUNS);

	err = populate(wrap, iter, max_frags, gfp);
	if (err) {
		fragbuf_free_table(buf, fragbuf_gfp_context(gfp));
		fragbuf_borrowed_free(&wrap->borrowed, false, fragbuf_gfp_context(gfp));
		return ERR_PTR(err);
	}
	fragbuf_count(FRAGBUF_BUFFERS, 1);
	return buf;
}

/* Memory that takes more than @max_frags is -E2BIG, before any of it is mapped. */
struct fragbuf *fragbuf_wrap_within(struct ib_pd *pd, struct iov_iter *iter, size_t max_len,
				    u32 max_frags, gfp_t gfp)
{
	size_t count = iov_iter_count(iter), len = min(count, max_len);
	struct iov_iter part = *iter;
	struct fragbuf *buf;

	if (!pd || !len || !fragbuf_can_extract(iter) ||
	    (user_backed_iter(iter) && !gfpflags_allow_blocking(gfp)))
		return ERR_PTR(-EINVAL);
	if (len > FRAGBUF_MAX_SIZE)
		return ERR_PTR(-E2BIG);

	iov_iter_truncate(&part, len);
	buf = new_wrap(pd, &part, max_frags, fragbuf_gfp(gfp));
	if (IS_ERR(buf)) {
		/* A caller that sets a limit of its own expects to meet it. */
		if (PTR_ERR(buf) != -E2BIG || max_frags == FRAGBUF_MAX_FRAGS)
			fragbuf_count(FRAGBUF_FAILURES, 1);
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
	return fragbuf_wrap_within(pd, iter, max_len, FRAGBUF_MAX_FRAGS, gfp);
}
EXPORT_SYMBOL_GPL(fragbuf_wrap);
