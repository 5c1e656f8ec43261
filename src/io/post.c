// SPDX-License-Identifier: GPL-2.0
/* What a client posts for an I/O: its SGEs, and its REG_MRs and LOCAL_INVs. */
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
	/* The I/O is const to the caller, who cannot see the hint change. */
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

	if (io->state > FRAGBUF_IO_REGISTERED ||
	    fragbuf_io_mr_states(io) & BIT(FRAGBUF_MR_INVALIDATING))
		return -EBUSY;
	if (index >= io->nr_mrs)
		return -EINVAL;
	mr = io->mrs[index].mr;
	if (mr->state == FRAGBUF_MR_INVALIDATED)
		return -EBUSY;

	*sge = (struct ib_sge){ mr->local_addr, mr->len, mr->ib->lkey };
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_key_sge);

struct ib_send_wr *fragbuf_io_prep_reg(struct fragbuf_io *io, struct ib_send_wr *next)
{
	u32 i = io->nr_mrs;

	if (io->state == FRAGBUF_IO_MAPPED)
		return next;
	if (unlikely(io->state != FRAGBUF_IO_REGISTERED || fragbuf_io_was_posted(io)))
		return ERR_PTR(fragbuf_io_out_of_order(io));

	io->replied = false;
	io->since = jiffies;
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

bool fragbuf_io_invalidated_by(struct fragbuf_io *io, const struct ib_wc *wc)
{
	struct fragbuf_io_mr *slot;

	if (io->state != FRAGBUF_IO_REGISTERED)
		return false;
	io->replied |= fragbuf_wc_is_reply(wc);
	if (!fragbuf_wc_invalidates(wc))
		return false;

	for (slot = io->mrs; slot < io->mrs + io->nr_mrs; slot++)
		if (fragbuf_mr_remote_invalidated(slot->mr, wc->ex.invalidate_rkey))
			return true;
	return false;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_invalidated_by);

struct ib_send_wr *fragbuf_io_prep_inv(struct fragbuf_io *io, struct ib_send_wr *next, u64 wr_id)
{
	u32 i = io->nr_mrs, states;

	if (unlikely(io->state < FRAGBUF_IO_MAPPED || io->state > FRAGBUF_IO_REGISTERED))
		return ERR_PTR(fragbuf_io_out_of_order(io));
	states = fragbuf_io_mr_states(io);
	if (unlikely(states & BIT(FRAGBUF_MR_INVALIDATING)))
		return ERR_PTR(-EBUSY);
	if (!(states & BIT(FRAGBUF_MR_LIVE)))
		return next;

	io->signaled = !next;
	io->inv_id = wr_id;
	io->since = jiffies;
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
