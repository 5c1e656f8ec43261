// SPDX-License-Identifier: GPL-2.0
/* Using a registration: its address, and the work requests that name it. */
#include "handover.h"
#include "register.h"

/* Whether the range holds the first @len bytes of @part. */
static bool covers(const struct fragbuf_mr *mr, const struct fragbuf *part, size_t len)
{
	return fragbuf_origin(part) >= mr->start &&
	       fragbuf_within(fragbuf_origin(part) - mr->start, len, mr->len);
}

/* Returns the offset in the buffer at which the range ends. */
static u32 range_end(const struct fragbuf_mr *mr)
{
	u32 origin = fragbuf_origin(mr->buf);

	return max(mr->start + mr->len, origin) - origin;
}

int fragbuf_mr_iova_of(const struct fragbuf_mr *mr, const struct fragbuf *part, u64 *iova)
{
	const struct fragbuf *ancestor = part;

	while (ancestor && ancestor != mr->buf)
		ancestor = ancestor->parent;
	if (!ancestor || !covers(mr, part, part->size))
		return -EINVAL;

	*iova = mr->ib->iova + fragbuf_origin(part) - mr->start;
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_iova_of);

int fragbuf_mr_prep_reg(struct fragbuf_mr *mr, struct ib_reg_wr *wr)
{
	int err = 0;

	/* cxgb4 byte-swaps the page list in place for each REG_MR. */
	if (mr->list_consumed)
		err = fragbuf_mr_remap(mr);
	mr->list_consumed = mr->dev->quirks & FRAGBUF_REG_EATS_LIST;
	mr->replied = false;
	wr->wr.sg_list = NULL;
	wr->wr.num_sge = 0;
	fragbuf_mr_build_reg(mr, wr);
	fragbuf_mr_note_change(mr);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_prep_reg);

int fragbuf_mr_prep_inv(struct fragbuf_mr *mr, struct ib_send_wr *wr)
{
	wr->sg_list = NULL;
	wr->num_sge = 0;
	fragbuf_mr_build_inv(mr, wr);
	fragbuf_mr_note_change(mr);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_prep_inv);

static bool inv_completed(struct fragbuf_mr *mr)
{
	if (mr->state != FRAGBUF_MR_INVALIDATING || !fragbuf_mr_inv_suffices(mr, mr->replied))
		return false;
	fragbuf_mr_inv_done(mr);
	fragbuf_mr_note_change(mr);
	return true;
}

/* To its caller this only asks a question, so the registration is const. */
bool fragbuf_mr_invalidated_by(const struct fragbuf_mr *asked, const struct ib_wc *wc)
{
	struct fragbuf_mr *mr = (struct fragbuf_mr *)asked;

	if (wc->status == IB_WC_SUCCESS && wc->opcode == IB_WC_LOCAL_INV)
		return inv_completed(mr);

	mr->replied |= fragbuf_wc_is_reply(wc);
	if (!fragbuf_wc_invalidates(wc) || wc->ex.invalidate_rkey != mr->ib->rkey)
		return false;
	if (fragbuf_mr_remote_invalidated(mr, wc->ex.invalidate_rkey))
		fragbuf_mr_note_change(mr);
	return true;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_invalidated_by);

void fragbuf_mr_rearm(struct fragbuf_mr *mr)
{
	fragbuf_mr_rebind(mr);
	fragbuf_mr_note_change(mr);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_rearm);

static int prep(struct fragbuf_mr *mr, enum dma_data_direction forbidden, size_t len,
		struct ib_sge **sg_list, int *num_sge)
{
	int err = fragbuf_may_hand_over(mr->buf, forbidden);

	if (err)
		return err;
	if (len && !covers(mr, mr->buf, len))
		return -EMSGSIZE;

	mr->sge.addr = mr->local_addr + fragbuf_origin(mr->buf) - mr->start;
	mr->sge.length = len;
	mr->sge.lkey = mr->ib->lkey;
	*sg_list = &mr->sge;
	*num_sge = !!len;
	fragbuf_hand_over(mr->buf, len, forbidden == DMA_TO_DEVICE);
	return 0;
}

int fragbuf_mr_prep_send(struct fragbuf_mr *mr, struct ib_send_wr *wr)
{
	return prep(mr, DMA_FROM_DEVICE, mr->buf->len, &wr->sg_list, &wr->num_sge);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_prep_send);

static bool is_sink(const struct fragbuf_mr *mr, int access)
{
	return (mr->access & access) && covers(mr, mr->buf, 1);
}

int fragbuf_mr_prep_recv(struct fragbuf_mr *mr, struct ib_recv_wr *wr)
{
	int err;

	if (!is_sink(mr, IB_ACCESS_LOCAL_WRITE))
		return -EINVAL;
	err = prep(mr, DMA_TO_DEVICE, range_end(mr), &wr->sg_list, &wr->num_sge);
	if (!err)
		fragbuf_zero_stale(mr->buf);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_prep_recv);

int fragbuf_mr_prep_read(struct fragbuf_mr *mr, size_t len, struct ib_rdma_wr *wr)
{
	bool iwarp = fragbuf_is_iwarp(mr->buf->dev);

	if (!len || !is_sink(mr, iwarp ? IB_ACCESS_REMOTE_WRITE : IB_ACCESS_LOCAL_WRITE))
		return -EINVAL;
	return prep(mr, DMA_TO_DEVICE, len, &wr->wr.sg_list, &wr->wr.num_sge);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_prep_read);

int fragbuf_mr_prep_remote(struct fragbuf_mr *mr)
{
	int err = fragbuf_may_hand_over(mr->buf, DMA_NONE);

	if (!(mr->access & FRAGBUF_REMOTE_ACCESS))
		return -EINVAL;
	if (!err)
		fragbuf_hand_over(mr->buf, range_end(mr), mr->buf->layout.dir != DMA_TO_DEVICE);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_prep_remote);
