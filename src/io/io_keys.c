// SPDX-License-Identifier: GPL-2.0
/* Bulk I/O: its keys, from taking the MRs to returning or destroying them. */
#include "io.h"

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
		len = fragbuf_cursor_peek(&at, max - fit.len, &dma);
	}

	key->len = fit.len;
	/* siw refuses a list that is longer than its MR, whatever the entries hold. */
	key->nents = !key->start.skip && (!at.skip || at.skip == sg_dma_len(at.sg)) &&
		     nents <= size.entries ? nents : 0;
	*cursor = at;
}

/* Splits the I/O at gaps and at the MRs' limits. Returns how many keys that takes. */
static u32 plan_keys(struct fragbuf_io *io, const struct fragbuf_mr_pool *pool, u32 room)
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
	u32 page_size = pool->size.page_size;
	u64 span = (sg_dma_address(io->start.sg) & (page_size - 1)) + io->len;

	if (io->adopted || io->len > pool->max_len || io->pages.dma_nents > pool->size.entries ||
	    span > (u64)pool->size.entries * page_size)
		return false;

	io->keys[0].start = io->start;
	io->keys[0].len = io->len;
	io->keys[0].nents = io->pages.dma_nents;
	return true;
}

static int map_key(struct fragbuf_io_key *key, u32 page_size, gfp_t gfp)
{
	struct fragbuf_dma_list list = { .sgl = key->mr->table.sgl };
	struct fragbuf_cursor cursor = key->start;
	u32 left = key->len;

	if (likely(key->nents))
		return fragbuf_mr_map(key->mr, key->start.sg, key->nents, key->len, page_size, gfp);

	while (left) {
		u64 dma;
		u32 len = fragbuf_cursor_take(&cursor, left, &dma);

		fragbuf_dma_list_add(&list, dma, len);
		left -= len;
	}
	return fragbuf_mr_map(key->mr, list.sgl, list.nents, key->len, page_size, gfp);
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

/* Takes and maps an MR for each of the @count keys that are planned, or none. */
static int take_keys(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, u32 count, int access,
		     gfp_t gfp)
{
	bool may_wait = gfpflags_allow_blocking(gfp) && !(gfp & __GFP_NORETRY);
	struct fragbuf_io_key *key = io->keys;
	struct fragbuf_mr *mr;
	LIST_HEAD(taken);
	int err;

	err = fragbuf_mr_take(pool, &taken, count, access, gfp, may_wait);
	if (unlikely(err))
		return err;

	list_for_each_entry(mr, &taken, link) {
		mr->access = access;
		key->mr = mr;
		key->valid = false;
		err = err ?: map_key(key, pool->size.page_size, gfp);
		key++;
	}
	io->nr_keys = count;
	if (unlikely(err)) {
		return_keys(io);
		/* A short mapping may be a gap, which the caller tells apart. */
		if (err != -EIO)
			fragbuf_note_failure(&pool->common, count, err);
	}
	return err;
}

/* Gives the I/O its MRs, at most @room of them. */
static int make_keys(struct fragbuf_io *io, struct fragbuf_mr_pool *pool, u32 room, int access,
		     gfp_t gfp)
{
	bool guessed = plan_one_key(io, pool);
	u32 count = guessed ? 1 : plan_keys(io, pool, room);
	int err = take_keys(io, pool, count, access, gfp);

	if (unlikely(err == -EIO) && guessed) {
		count = plan_keys(io, pool, room);
		/* Without a gap, the fault is the driver's. */
		if (io->keys[0].len < io->len)
			err = take_keys(io, pool, count, access, gfp);
	}
	if (unlikely(err == -EIO))
		fragbuf_note_failure(&pool->common, count, err);
	return err;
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
		struct fragbuf_io_key *key = &io->keys[i];

		fragbuf_mr_next_key(key->mr);
		segs[i].addr = key->mr->ib->iova;
		segs[i].len = key->len;
		segs[i].rkey = key->mr->ib->rkey;
		covered += key->len;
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

		key->wr = (struct ib_reg_wr){
			.wr.next	= next,
			.wr.wr_id	= io->unsignaled_id,
			.wr.opcode	= IB_WR_REG_MR,
			.mr		= key->mr->ib,
			.key		= key->mr->ib->rkey,
			.access		= key->mr->access,
		};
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
		key->wr.wr = (struct ib_send_wr){
			.next			= next,
			.wr_id			= next ? io->unsignaled_id : wr_id,
			.opcode			= IB_WR_LOCAL_INV,
			.send_flags		= next ? 0 : IB_SEND_SIGNALED,
			.ex.invalidate_rkey	= key->mr->ib->rkey,
		};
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

int fragbuf_io_finish(struct fragbuf_io *io, const struct ib_wc *wc)
{
	int err = io->nr_valid && !ends_keys(io, wc) ? -EBUSY : 0;

	trace_fragbuf_io_finish(io, io->len, io->nr_keys, err);
	if (unlikely(err))
		return err;
	return_keys(io);
	fragbuf_io_release_memory(io);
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
	fragbuf_io_release_memory(io);
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_io_abort);
