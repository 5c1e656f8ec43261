// SPDX-License-Identifier: GPL-2.0
/* A peer at the far end of a real QP pair. Its memory owes nothing to fragbuf. */
#include <linux/scatterlist.h>
#include <linux/vmalloc.h>

#include "adapter/peer.h"
#include "hooks/link.h"

#define NR_PAGES	(PEER_MAX_LEN / PAGE_SIZE)

struct wire_peer {
	struct peer peer;
	struct link *link;
	void *memory;
	struct ib_mr *mr;
	int mapped;
	struct ib_sge sge;
	struct scatterlist sg[NR_PAGES];
};

static struct wire_peer *to_wire(struct peer *peer)
{
	return container_of(peer, struct wire_peer, peer);
}

/* A refusal ends a connection, so the next call makes a new one. */
static int reconnect(struct wire_peer *wire)
{
	struct link *link;

	if (wire->link && !wire->link->broken)
		return 0;
	link = link_open(wire->peer.pd);
	if (IS_ERR(link))
		return PTR_ERR(link);
	if (wire->link)
		link_close(wire->link);
	wire->link = link;
	return 0;
}

/* Gives the device the first @len bytes, which are @data unless that is NULL. */
static int lend(struct wire_peer *wire, const void *data, size_t len)
{
	struct ib_device *dev = wire->peer.pd->device;

	if (data)
		memcpy(wire->memory, data, len);
	if (!ib_uses_virt_dma(dev))
		dma_sync_sg_for_device(dev->dma_device, wire->sg, NR_PAGES, DMA_BIDIRECTIONAL);
	wire->sge = (struct ib_sge){
		.addr	= wire->mr->iova,
		.length	= len,
		.lkey	= wire->mr->lkey,
	};
	return reconnect(wire);
}

static void collect(struct wire_peer *wire, void *data, size_t len)
{
	struct ib_device *dev = wire->peer.pd->device;

	if (!ib_uses_virt_dma(dev))
		dma_sync_sg_for_cpu(dev->dma_device, wire->sg, NR_PAGES, DMA_BIDIRECTIONAL);
	memcpy(data, wire->memory, len);
}

static int wire_post(struct peer *peer, struct ib_send_wr *wr)
{
	return reconnect(to_wire(peer)) ?: link_post(to_wire(peer)->link, LINK_NEAR, wr);
}

static ssize_t wire_take(struct peer *peer, struct ib_send_wr *wr, void *data)
{
	struct wire_peer *wire = to_wire(peer);
	struct ib_recv_wr recv = { .sg_list = &wire->sge, .num_sge = 1 };
	struct ib_wc wc;
	int err;

	wr->opcode = IB_WR_SEND;
	err = lend(wire, NULL, PEER_MAX_LEN) ?: link_send(wire->link, LINK_NEAR, wr, &recv, &wc);
	if (err)
		return err;
	collect(wire, data, wc.byte_len);
	return wc.byte_len;
}

static int wire_give(struct peer *peer, struct ib_recv_wr *wr, const void *data, size_t len,
		     u32 rkey, struct ib_wc *wc)
{
	struct wire_peer *wire = to_wire(peer);
	struct ib_send_wr send = {
		.opcode			= rkey ? IB_WR_SEND_WITH_INV : IB_WR_SEND,
		.ex.invalidate_rkey	= rkey,
		.sg_list		= &wire->sge,
		.num_sge		= !!len,
	};

	return lend(wire, data, len) ?: link_send(wire->link, LINK_FAR, &send, wr, wc);
}

static int wire_serve(struct peer *peer, struct ib_rdma_wr *wr, const void *data, size_t len)
{
	struct wire_peer *wire = to_wire(peer);

	return lend(wire, data, len) ?:
		       link_rdma(wire->link, LINK_NEAR, wr, IB_WR_RDMA_READ, wire->mr->rkey,
				 wire->mr->iova);
}

static int wire_access(struct peer *peer, u32 rkey, u64 iova, void *data, size_t len, bool write)
{
	struct wire_peer *wire = to_wire(peer);
	struct ib_rdma_wr wr = { .wr = { .sg_list = &wire->sge, .num_sge = 1 } };
	int err;

	err = lend(wire, write ? data : NULL, len) ?:
	      link_rdma(wire->link, LINK_FAR, &wr, write ? IB_WR_RDMA_WRITE : IB_WR_RDMA_READ,
			rkey, iova);
	if (!err && !write)
		collect(wire, data, len);
	return err;
}

static void wire_close(struct peer *peer)
{
	struct wire_peer *wire = to_wire(peer);

	if (wire->link)
		link_close(wire->link);
	if (!IS_ERR_OR_NULL(wire->mr))
		ib_dereg_mr(wire->mr);
	if (wire->mapped)
		ib_dma_unmap_sg(peer->pd->device, wire->sg, NR_PAGES, DMA_BIDIRECTIONAL);
	vfree(wire->memory);
	kvfree(wire);
}

static const struct peer_ops wire_ops = {
	.post	= wire_post,
	.take	= wire_take,
	.give	= wire_give,
	.serve	= wire_serve,
	.access	= wire_access,
	.close	= wire_close,
};

static int register_memory(struct wire_peer *wire)
{
	struct ib_pd *pd = wire->peer.pd;
	struct ib_reg_wr wr = {
		.wr.opcode = IB_WR_REG_MR,
		.access = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE,
	};
	int i;

	wire->memory = vzalloc(PEER_MAX_LEN);
	if (!wire->memory)
		return -ENOMEM;
	sg_init_table(wire->sg, NR_PAGES);
	for (i = 0; i < NR_PAGES; i++)
		sg_set_page(&wire->sg[i], vmalloc_to_page(wire->memory + i * PAGE_SIZE), PAGE_SIZE,
			    0);
	wire->mapped = ib_dma_map_sg(pd->device, wire->sg, NR_PAGES, DMA_BIDIRECTIONAL);
	if (!wire->mapped)
		return -ENOMEM;

	wire->mr = ib_alloc_mr(pd, IB_MR_TYPE_MEM_REG, NR_PAGES);
	if (IS_ERR(wire->mr))
		return PTR_ERR(wire->mr);
	if (ib_map_mr_sg(wire->mr, wire->sg, wire->mapped, NULL, PAGE_SIZE) != wire->mapped)
		return -EIO;
	wr.mr = wire->mr;
	wr.key = wire->mr->rkey;
	return wire_post(&wire->peer, &wr.wr);
}

struct peer *wire_peer_open(struct ib_pd *pd)
{
	struct wire_peer *wire = kvzalloc(sizeof(*wire), GFP_KERNEL);
	int err;

	if (!wire)
		return ERR_PTR(-ENOMEM);
	wire->peer = (struct peer){ .ops = &wire_ops, .pd = pd };
	err = register_memory(wire);
	if (err) {
		wire_close(&wire->peer);
		return ERR_PTR(err);
	}
	return &wire->peer;
}
