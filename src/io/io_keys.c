// SPDX-License-Identifier: GPL-2.0
/* Bulk I/O: its keys, from taking the MRs to returning or destroying them, which ends the I/O. */
#include "io.h"

/*
 * Adds entries of whole pages to a fit that ends on a page boundary, as long as it
 * stays below @max bytes. They are nearly all there is, and need no closer look.
 */
static u32 fit_whole_pages(struct fragbuf_fit *fit, struct fragbuf_cursor *at, u32 max,
			   struct fragbuf_mr_size size)
{
	u64 free = (u64)(size.entries - fit->entries) * size.page_size;
	u32 room = min_t(u64, max - fit->len, free), left = room, nents = 0, pages;
	struct scatterlist *sg = at->sg;
	u64 mask = size.page_size - 1;

	for (; !((sg_dma_address(sg) | sg_dma_len(sg)) & mask) && sg_dma_len(sg) < left; nents++) {
		left -= sg_dma_len(sg);
		fit->end = sg_dma_address(sg) + sg_dma_len(sg);
		sg = fragbuf_sg_next(sg);
	}
	at->sg = sg;
	fit->len += room - left;
	pages = (room - left) / size.page_size;
	/* The empty entries of an adopted list are among nents, and must not overfill the MR. */
	fit->entries += size.type == IB_MR_TYPE_SG_GAPS ? min(nents, pages) : pages;
	return nents;
}

/* Gives @key as much from @cursor on as one MR holds, up to @max bytes. */
static void plan_key(struct fragbuf_io_key *key, struct fragbuf_cursor *cursor, u32 max,
		     struct fragbuf_mr_size size)
{
	struct fragbuf_cursor at = *cursor;
	struct fragbuf_fit fit = {};
	u32 len, added, nents = 0;
	u64 dma;

	len = fragbuf_cursor_peek(&at, max, &dma);
	key->start = at;
	for (;;) {
		added = fragbuf_fit_add(&fit, size, dma, len);
		at.skip += added;
		nents += !!added;
		if (added < len || fit.len == max)
			break;
		fragbuf_cursor_peek(&at, max, &dma);
		if (IS_ALIGNED(fit.end, size.page_size))
			nents += fit_whole_pages(&fit, &at, max, size);
		len = fragbuf_cursor_peek(&at, max - fit.len, &dma);
	}

	key->len = fit.len;
	/* siw refuses a list that is longer than its MR, whatever the entries hold. */
	key->nents = !key->start.skip && (!at.skip || at.skip == sg_dma_len(at.sg)) &&
		     nents <= size.entries ? nents : 0;
	*cursor = at;
}

/* Splits the I/O at gaps and at the MRs' limits. Returns how many keys that takes. */
static noinline u32 plan_keys(struct fragbuf_io *io, const struct fragbuf_mr_pool *pool, u32 room)
{
	struct fragbuf_cursor cursor = io->start;
	u32 left = io->len, count;

	for (count = 0; left && count < room; count++) {
		struct fragbuf_io_key *key = &io->keys[count];

		plan_key(key, &cursor, min(left, pool->max_len), pool->size);
		left -= key->len;
		/* An adopted list may have empty entries, which a driver must not see. */
		if (io->adopted)
			key->nents = 0;
	}
	return count;
}

/*
 * Most I/Os have no gap and fit one MR. If the size is right, this plans for that
 * without a walk through the list: the driver stops short at a gap anyway.
 */
static bool plan_one_key(struct fragbuf_io *io, const struct fragbuf_mr_pool *pool)
{
	if (io->adopted || io->len > pool->max_len || io->pages.dma_nents > pool->size.entries ||
	    !fragbuf_pages_hold(&pool->size, sg_dma_address(io->start.sg), io->len))
		return false;

	io->keys[0].start = io->start;
	io->keys[0].len = io->len;
	io->keys[0].nents = io->pages.dma_nents;
	return true;
}

/* Writes the list of a key that starts or ends inside an entry, and returns its length. */
static noinline u32 list_key(const struct fragbuf_io_key *key)
{
	struct fragbuf_dma_list list = { .sgl = key->mr->table.sgl };
	struct fragbuf_cursor cursor = key->start;
	u32 left, len;
	u64 dma;

	for (left = key->len; left; left -= len) {
		len = fragbuf_cursor_take(&cursor, left, &dma);
		fragbuf_dma_list_add(&list, dma, len);
	}
	return list.nents;
}

static int map_key(struct fragbuf_io_key *key, u32 page_size, gfp_t gfp)
{
	struct scatterlist *sgl = key->nents ? key->start.sg : key->mr->table.sgl;

	return fragbuf_mr_map(key->mr, sgl, key->nents ?: list_key(key), key->len, page_size, gfp);
}

/* Returns the MRs whose keys are known not to be valid. */
static void return_keys(struct fragbuf_io *io)
{
	struct fragbuf_io_key *key = io->keys, *end = key + io->nr_keys;

	for (; key < end; key++)
		if (key->mr)
			fragbuf_mr_give_back(key->mr);
	io->nr_keys = 0;
	io->nr_valid = 0;
}

/* Maps the chain @mr for the keys that are planned, or returns it. */
static int map_keys(struct fragbuf_io *io, struct fragbuf_mr *mr, int access, gfp_t gfp)
{
	u32 page_size = mr->pool->size.page_size;
	struct fragbuf_io_key *key;
	int err = 0;

	for (key = io->keys; mr; mr = mr->next, key++, io->nr_keys++) {
		mr->access = access;
		key->mr = mr;
		key->valid = false;
		err = err ?: map_key(key, page_size, gfp);
	}
	if (unlikely(err))
		return_keys(io);
	return err;
}

/* Gives the I/O its MRs, at most @room of them, or none. */
static int make_keys(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, u32 room, int access,
		     gfp_t gfp)
{
	bool may_wait = gfpflags_allow_blocking(gfp) && !(gfp & __GFP_NORETRY);
	u32 count = plan_one_key(io, pool) ? 1 : plan_keys(io, pool, room), first_len;
	struct fragbuf_mr *mrs;
	int err;

	do {
		mrs = fragbuf_mr_take(pool, count, access, gfp, may_wait);
		if (IS_ERR(mrs))
			return PTR_ERR(mrs);
		err = map_keys(io, mrs, access, gfp);
		if (likely(!err))
			return 0;

		/* Unless a walk finds a gap that the plan missed, the driver has failed. */
		first_len = io->keys[0].len;
		count = plan_keys(io, pool, room);
	} while (io->keys[0].len < first_len);

	return fragbuf_note_failure(&pool->common, count, err);
}

ssize_t fragbuf_io_register(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, int access,
			    struct fragbuf_seg *segs, u32 *nr, gfp_t gfp)
{
	u32 covered = 0, count, i;
	int err;

	if (io->state != FRAGBUF_IO_MAPPED)
		return io->state == FRAGBUF_IO_ADDING ? -EINVAL : -EBUSY;
	if (!pool || pool->pd != io->pd || !*nr || fragbuf_check_access(io->dir, &access))
		return -EINVAL;

	err = make_keys(io, pool, min(*nr, io->max_keys), access, gfp);
	count = io->nr_keys;
	if (unlikely(err)) {
		trace_fragbuf_io_register(io, io->len, 0, err);
		return err;
	}

	for (i = 0; i < count; i++) {
		struct fragbuf_mr *mr = io->keys[i].mr;
		struct ib_mr *ib = mr->ib;
		u32 len = io->keys[i].len;

		fragbuf_mr_next_key(mr);
		segs[i] = (struct fragbuf_seg){ .addr = ib->iova, .len = len, .rkey = ib->rkey };
		covered += len;
	}
	*nr = count;
	io->state = FRAGBUF_IO_REGISTERED;
	trace_fragbuf_io_register(io, covered, count, 0);
	return covered;
}
EXPORT_SYMBOL_GPL(fragbuf_io_register);

struct ib_send_wr *fragbuf_io_prep_reg(struct fragbuf_io *io, struct ib_send_wr *next)
{
	u32 i = io->nr_keys;

	if (io->state == FRAGBUF_IO_MAPPED)
		return next;
	if (io->state != FRAGBUF_IO_REGISTERED)
		return ERR_PTR(io->state == FRAGBUF_IO_ADDING ? -EINVAL : -EBUSY);

	while (i--) {
		struct fragbuf_io_key *key = &io->keys[i];

		key->wr.wr.next = next;
		key->wr.wr.wr_id = io->unsignaled_id;
		key->wr.wr.opcode = IB_WR_REG_MR;
		key->wr.wr.send_flags = 0;
		key->wr.mr = key->mr->ib;
		key->wr.key = key->mr->ib->rkey;
		key->wr.access = key->mr->access;
		key->valid = true;
		next = &key->wr.wr;
	}
	io->nr_valid = io->nr_keys;
	io->state = FRAGBUF_IO_POSTED;
	return next;
}
EXPORT_SYMBOL_GPL(fragbuf_io_prep_reg);

bool fragbuf_io_invalidated_by(struct fragbuf_io *io, const struct ib_wc *wc)
{
	struct fragbuf_io_key *key = io->keys, *end = key + io->nr_keys;

	/* Once a LOCAL_INV names an MR, only that one's completion frees it. */
	if (io->state != FRAGBUF_IO_POSTED || wc->status != IB_WC_SUCCESS ||
	    !(wc->wc_flags & IB_WC_WITH_INVALIDATE))
		return false;

	for (; key < end; key++) {
		if (key->valid && key->mr->ib->rkey == wc->ex.invalidate_rkey) {
			key->valid = false;
			io->nr_valid--;
			return true;
		}
	}
	return false;
}
EXPORT_SYMBOL_GPL(fragbuf_io_invalidated_by);

struct ib_send_wr *fragbuf_io_prep_inv(struct fragbuf_io *io, struct ib_send_wr *next, u64 wr_id)
{
	u32 i = io->nr_keys;

	if (io->state == FRAGBUF_IO_ADDING)
		return ERR_PTR(-EINVAL);
	if (io->state > FRAGBUF_IO_POSTED)
		return ERR_PTR(-EBUSY);
	if (!io->nr_valid)
		return next;

	while (i--) {
		struct fragbuf_io_key *key = &io->keys[i];

		if (!key->valid)
			continue;
		key->wr.wr.next = next;
		key->wr.wr.wr_id = next ? io->unsignaled_id : wr_id;
		key->wr.wr.opcode = IB_WR_LOCAL_INV;
		key->wr.wr.send_flags = next ? 0 : IB_SEND_SIGNALED;
		key->wr.wr.ex.invalidate_rkey = key->wr.key;
		next = &key->wr.wr;
	}
	io->state = FRAGBUF_IO_INVALIDATING;
	return next;
}
EXPORT_SYMBOL_GPL(fragbuf_io_prep_inv);

/* Whether @wc shows that the LOCAL_INVs have run. A RECV's completion shows nothing of the kind. */
static bool ends_keys(const struct fragbuf_io *io, const struct ib_wc *wc)
{
	return io->state == FRAGBUF_IO_INVALIDATING && wc && wc->status == IB_WC_SUCCESS &&
	       !(wc->opcode & IB_WC_RECV);
}

/* Unmaps, unpins and empties an I/O that has no MR left. */
static inline void release_memory(struct fragbuf_io *io)
{
	struct fragbuf_pages *pages = &io->pages;
	bool mapped = io->state != FRAGBUF_IO_ADDING && !io->adopted;
	/* A flushed work request may have written too, so every destination counts. */
	bool written = mapped && io->dir != DMA_TO_DEVICE;

	if (mapped)
		fragbuf_pages_unmap(pages, io->dev, 0);
	if (written)
		fragbuf_pages_invalidate_aliases(pages);
	if (pages->nr_pinned)
		fragbuf_pages_unpin(pages, 0, written,
				    written ? FRAGBUF_MAY_LOCK_PAGES : FRAGBUF_ATOMIC);
	fragbuf_pages_reset(pages);

	io->state = FRAGBUF_IO_ADDING;
	io->dir = DMA_NONE;
	io->adopted = false;
	io->len = 0;
}

int fragbuf_io_finish(struct fragbuf_io *io, const struct ib_wc *wc)
{
	int err = io->nr_valid && !ends_keys(io, wc) ? -EBUSY : 0;

	trace_fragbuf_io_finish(io, io->len, io->nr_keys, err);
	if (unlikely(err))
		return err;
	return_keys(io);
	release_memory(io);
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_io_finish);

/* Returns or destroys the MR of @key. One that the driver keeps stays with the I/O. */
static int abort_key(struct fragbuf_io *io, struct fragbuf_io_key *key)
{
	struct fragbuf_mr *mr = key->mr;
	int err = 0;

	if (key->valid)
		err = fragbuf_try_deregister(mr);
	else
		fragbuf_mr_give_back(mr);

	if (err) {
		fragbuf_mr_mark_stuck(mr, err);
		if (mr->pool)
			mr->leave_pool(mr, 0);
		return err;
	}
	io->nr_valid -= key->valid;
	key->valid = false;
	key->mr = NULL;
	return 0;
}

int fragbuf_io_abort(struct fragbuf_io *io)
{
	int err = 0;
	u32 i;

	might_sleep();
	if (io->state == FRAGBUF_IO_ADDING && !io->pages.len)
		return 0;

	for (i = 0; i < io->nr_keys; i++)
		if (io->keys[i].mr)
			err = abort_key(io, &io->keys[i]) ?: err;

	fragbuf_count(FRAGBUF_IO_ABORTS, 1);
	trace_fragbuf_io_abort(io, io->len, io->nr_keys, err);
	if (err) {
		io->state = FRAGBUF_IO_STUCK;
		return err;
	}
	io->nr_keys = 0;
	release_memory(io);
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_io_abort);
