// SPDX-License-Identifier: GPL-2.0
/* What a client posts for an I/O: its SGEs, and the work requests that start and end its keys. */
#include "io.h"

static struct fragbuf_cursor seek(const struct fragbuf_io *io, u32 offset)
{
	bool hinted = io->hint_offset <= offset;
	struct fragbuf_cursor cursor = hinted ? io->hint : io->span.start;
	u32 at = hinted ? io->hint_offset : 0;
	u64 dma;

	while (at < offset)
		at += fragbuf_cursor_take(&cursor, offset - at, &dma);
	return cursor;
}

ssize_t fragbuf_io_sges(const struct fragbuf_io *io, size_t offset, size_t len, struct ib_sge *sge,
			u32 *nr)
{
	/* The hint is nothing that a caller could see change. */
	struct fragbuf_io *hinted = (struct fragbuf_io *)io;
	u32 done = 0, count = 0, max_seg = io->map.dev->max_seg;
	struct fragbuf_cursor cursor;

	if (io->state < FRAGBUF_IO_MAPPED || io->state >= FRAGBUF_IO_STUCK)
		return fragbuf_io_out_of_order(io);
	if (!*nr || !fragbuf_within(offset, len, io->span.len))
		return -EINVAL;

	for (cursor = seek(io, offset); done < len; ) {
		struct ib_sge *last = sge + count - 1;
		u64 dma;
		u32 part = fragbuf_cursor_peek(&cursor, len - done, &dma);

		if (count && dma == last->addr + last->length && last->length + part <= max_seg)
			last->length += part;
		else if (count < *nr)
			sge[count++] = (struct ib_sge){ dma, part, io->pd->local_dma_lkey };
		else
			break;
		cursor.skip += part;
		done += part;
	}

	hinted->hint = cursor;
	hinted->hint_offset = offset + done;
	*nr = count;
	return done;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_sges);

int fragbuf_io_key_sge(const struct fragbuf_io *io, u32 index, struct ib_sge *sge)
{
	const struct fragbuf_mr *mr;

	if (io->state > FRAGBUF_IO_POSTED)
		return -EBUSY;
	if (index >= io->nr_mrs)
		return -EINVAL;
	mr = io->mrs[index].mr;
	if (io->state == FRAGBUF_IO_POSTED && mr->state != FRAGBUF_MR_LIVE)
		return -EBUSY;

	*sge = (struct ib_sge){ mr->local_addr, mr->len, mr->ib->lkey };
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_key_sge);

struct ib_send_wr *fragbuf_io_prep_reg(struct fragbuf_io *io, struct ib_send_wr *next)
{
	u32 i = io->nr_mrs;

	if (unlikely(io->state != FRAGBUF_IO_REGISTERED))
		return io->state == FRAGBUF_IO_MAPPED ? next : ERR_PTR(fragbuf_io_out_of_order(io));

	io->nr_live = i;
	fragbuf_io_set_state(io, FRAGBUF_IO_POSTED);
	do {
		struct fragbuf_mr *mr = io->mrs[--i].mr;

		mr->wr.wr.next = next;
		mr->wr.wr.wr_id = io->unsignaled_id;
		mr->wr.wr.send_flags = 0;
		fragbuf_mr_build_reg(mr, &mr->wr);
		next = &mr->wr.wr;
	} while (i);
	return next;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_prep_reg);

static void set_mrs_bound(struct fragbuf_io *io, enum fragbuf_io_state state)
{
	u32 i;

	for (i = 0; i < io->nr_mrs; i++)
		io->mrs[i].mr->state = FRAGBUF_MR_BOUND;
	io->nr_live = 0;
	fragbuf_io_set_state(io, state);
}

/* Undoes fragbuf_io_prep_reg(), for a chain of which nothing was posted. */
void fragbuf_io_unprep_reg(struct fragbuf_io *io)
{
	if (io->state == FRAGBUF_IO_POSTED)
		set_mrs_bound(io, FRAGBUF_IO_REGISTERED);
}

/* For a caller that has seen the LOCAL_INVs complete. */
void fragbuf_io_inv_done(struct fragbuf_io *io)
{
	if (io->state == FRAGBUF_IO_INVALIDATING)
		set_mrs_bound(io, FRAGBUF_IO_POSTED);
}

bool fragbuf_io_invalidated_by(struct fragbuf_io *io, const struct ib_wc *wc)
{
	struct fragbuf_io_mr *slot = io->mrs, *end = slot + io->nr_mrs;

	/* Once a LOCAL_INV names an MR, only that one's completion frees it. */
	if (io->state != FRAGBUF_IO_POSTED || !fragbuf_wc_invalidates(wc))
		return false;

	for (; slot < end; slot++) {
		if (slot->rkey == wc->ex.invalidate_rkey && slot->mr->state == FRAGBUF_MR_LIVE) {
			fragbuf_mr_remote_invalidated(slot->mr);
			io->nr_live--;
			return true;
		}
	}
	return false;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_invalidated_by);

struct ib_send_wr *fragbuf_io_prep_inv(struct fragbuf_io *io, struct ib_send_wr *next, u64 wr_id)
{
	u32 i = io->nr_mrs;

	if (unlikely(io->state < FRAGBUF_IO_MAPPED || io->state > FRAGBUF_IO_POSTED))
		return ERR_PTR(fragbuf_io_out_of_order(io));
	if (!io->nr_live)
		return next;

	io->signaled = !next;
	io->inv_id = wr_id;
	fragbuf_io_set_state(io, FRAGBUF_IO_INVALIDATING);
	while (i--) {
		struct fragbuf_mr *mr = io->mrs[i].mr;

		if (mr->state != FRAGBUF_MR_LIVE)
			continue;
		mr->wr.wr.next = next;
		mr->wr.wr.wr_id = next ? io->unsignaled_id : wr_id;
		mr->wr.wr.send_flags = next ? 0 : IB_SEND_SIGNALED;
		fragbuf_mr_build_inv(mr, &mr->wr.wr);
		next = &mr->wr.wr;
	}
	return next;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_prep_inv);
