// SPDX-License-Identifier: GPL-2.0
/* Using a registration: its keys, and the work requests that name it. */
#include "../buffer/handover.h"
#include "mr.h"

u32 fragbuf_mr_rkey(const struct fragbuf_mr *mr)
{
	return mr->ib->rkey;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_rkey);

u32 fragbuf_mr_lkey(const struct fragbuf_mr *mr)
{
	return mr->ib->lkey;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_lkey);

u64 fragbuf_mr_iova(const struct fragbuf_mr *mr)
{
	return mr->ib->iova;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_iova);

/* Whether the range holds the first @len bytes of @part. */
static bool covers(const struct fragbuf_mr *mr, const struct fragbuf *part, size_t len)
{
	return fragbuf_origin(part) >= mr->start &&
	       fragbuf_within(fragbuf_origin(part) - mr->start, len, mr->len);
}

/* The offset in the buffer at which the range ends. */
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
EXPORT_SYMBOL_GPL(fragbuf_mr_iova_of);

/*
 * Posting a REG_MR byte-swaps cxgb4's page list in place, so it is written anew.
 * That is harmless on any driver, except where it would sleep, or where the list
 * is the live translation, as with virtual DMA.
 */
static int remap(struct fragbuf_mr *mr)
{
	struct ib_device *dev = mr->ib->device;

	if (ib_uses_virt_dma(dev) || fragbuf_map_mr_sleeps(dev))
		return 0;
	return fragbuf_mr_map(mr, mr->sgl, mr->nents, mr->len, fragbuf_mr_page_size(dev),
			      GFP_NOWAIT);
}

int fragbuf_mr_prep_reg(struct fragbuf_mr *mr, struct ib_reg_wr *wr)
{
	int err = mr->needs_remap ? remap(mr) : 0;

	mr->needs_remap = true;
	wr->wr.opcode = IB_WR_REG_MR;
	wr->wr.sg_list = NULL;
	wr->wr.num_sge = 0;
	wr->mr = mr->ib;
	wr->key = mr->ib->rkey;
	wr->access = mr->access;
	return err;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_prep_reg);

int fragbuf_mr_prep_inv(struct fragbuf_mr *mr, struct ib_send_wr *wr)
{
	wr->opcode = IB_WR_LOCAL_INV;
	wr->sg_list = NULL;
	wr->num_sge = 0;
	wr->ex.invalidate_rkey = mr->ib->rkey;
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_prep_inv);

void fragbuf_mr_rearm(struct fragbuf_mr *mr)
{
	fragbuf_mr_next_key(mr);
}
EXPORT_SYMBOL_GPL(fragbuf_mr_rearm);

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
	fragbuf_hand_over(mr->buf, len);
	return 0;
}

int fragbuf_mr_prep_send(struct fragbuf_mr *mr, struct ib_send_wr *wr)
{
	return prep(mr, DMA_FROM_DEVICE, mr->buf->len, &wr->sg_list, &wr->num_sge);
}
EXPORT_SYMBOL_GPL(fragbuf_mr_prep_send);

static bool is_sink(const struct fragbuf_mr *mr, int access)
{
	return (mr->access & access) && covers(mr, mr->buf, 1);
}

int fragbuf_mr_prep_recv(struct fragbuf_mr *mr, struct ib_recv_wr *wr)
{
	if (!is_sink(mr, IB_ACCESS_LOCAL_WRITE))
		return -EINVAL;
	return prep(mr, DMA_TO_DEVICE, range_end(mr), &wr->sg_list, &wr->num_sge);
}
EXPORT_SYMBOL_GPL(fragbuf_mr_prep_recv);

int fragbuf_mr_prep_read(struct fragbuf_mr *mr, size_t len, struct ib_rdma_wr *wr)
{
	bool iwarp = fragbuf_is_iwarp(mr->buf->dev);

	if (!len || !is_sink(mr, iwarp ? IB_ACCESS_REMOTE_WRITE : IB_ACCESS_LOCAL_WRITE))
		return -EINVAL;
	return prep(mr, DMA_TO_DEVICE, len, &wr->wr.sg_list, &wr->wr.num_sge);
}
EXPORT_SYMBOL_GPL(fragbuf_mr_prep_read);

int fragbuf_mr_prep_remote(struct fragbuf_mr *mr)
{
	int err = fragbuf_may_hand_over(mr->buf, DMA_NONE);

	if (!(mr->access & FRAGBUF_REMOTE_ACCESS))
		return -EINVAL;
	if (!err)
		fragbuf_hand_over(mr->buf, range_end(mr));
	return err;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_prep_remote);
