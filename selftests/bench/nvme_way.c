// SPDX-License-Identifier: GPL-2.0
/*
 * The baseline of a whole request, as nvme-rdma's host makes it: a mapped command for each tag, a
 * REG_MR ahead of a signaled SEND, and one post for each request and each RECV.
 */
#include "by_hand.h"
#include "request.h"

/* Mapped for as long as the connection lasts. */
struct capsule {
	void *bytes;
	struct ib_sge sge;
};

struct nvme_call {
	struct hand_io *io;
	struct capsule command;
	struct ib_send_wr send;
	struct ib_cqe invalidated;
};

struct nvme_recv {
	struct capsule reply;
	struct ib_recv_wr wr;
	struct ib_cqe cqe;
};

struct nvme_client {
	struct client client;
	struct hand_pool mrs;
	struct nvme_call calls[BURST];
	struct nvme_recv recvs[NR_RECVS];
};

static struct nvme_client *to_nvme(struct client *client)
{
	return container_of(client, struct nvme_client, client);
}

static void on_sent(struct ib_cq *cq, struct ib_wc *wc)
{
}

static struct ib_cqe sent = { .done = on_sent };

static void unpin(struct hand_io *io, const struct shape *shape)
{
	if (is_of_user(shape))
		unpin_user_pages_dirty_lock(io->pinned, PFN_UP(shape->len), !shape->is_write);
}

static int register_memory(struct hand_io *io, const struct shape *shape, u32 i,
			   const struct iov_iter *iter)
{
	int pages = PFN_UP(shape->len), pinned, err;

	if (is_of_user(shape)) {
		unsigned long from = source_address(shape->kind, i % lanes_for(shape->len),
						    shape->len);

		pinned = pin_user_pages_fast(from, pages, shape->is_write ? 0 : FOLL_WRITE,
					     io->pinned);
		if (pinned != pages) {
			unpin_user_pages(io->pinned, max(pinned, 0));
			return -EFAULT;
		}
		hand_add_pages(io, io->pinned, pages);
	} else {
		hand_add_bvecs(io, iter->bvec, iter->nr_segs);
	}
	err = hand_register(io);
	if (err)
		unpin(io, shape);
	return err;
}

static int nvme_start(struct client *client, u32 count)
{
	struct ib_device *dev = client->pd->device;
	u32 i;

	for (i = 0; i < count; i++) {
		struct nvme_call *call = &to_nvme(client)->calls[i];
		struct ib_send_wr *first = &call->send;
		u64 dma = call->command.sge.addr;
		int err;

		if (client->shape->len) {
			err = register_memory(call->io, client->shape, i, &client->iters[i]);
			if (err)
				return err;
			first = &call->io->reg.wr;
		}
		ib_dma_sync_single_for_cpu(dev, dma, sizeof(struct command), DMA_TO_DEVICE);
		((struct command *)call->command.bytes)->seg = call->io->seg;
		ib_dma_sync_single_for_device(dev, dma, sizeof(struct command), DMA_TO_DEVICE);
		err = ib_post_send(client->qp, first, NULL);
		if (err)
			return err;
	}
	return 0;
}

static void end_call(struct client *client, struct nvme_call *call)
{
	if (client->shape->len) {
		hand_finish(call->io);
		unpin(call->io, client->shape);
	}
	client_count_end(client);
}

static void on_invalidated(struct ib_cq *cq, struct ib_wc *wc)
{
	if (wc->status == IB_WC_SUCCESS)
		end_call(cq->cq_context, container_of(wc->wr_cqe, struct nvme_call, invalidated));
}

static int post_recv(struct client *client, struct nvme_recv *recv)
{
	ib_dma_sync_single_for_device(client->pd->device, recv->reply.sge.addr, REPLY_LEN,
				      DMA_FROM_DEVICE);
	return ib_post_recv(client->qp, &recv->wr, NULL);
}

static void on_reply(struct ib_cq *cq, struct ib_wc *wc)
{
	struct nvme_recv *recv = container_of(wc->wr_cqe, struct nvme_recv, cqe);
	struct client *client = cq->cq_context;
	struct nvme_call *call;

	if (wc->status != IB_WC_SUCCESS)
		return;
	call = &to_nvme(client)->calls[client->answered++];
	ib_dma_sync_single_for_cpu(cq->device, recv->reply.sge.addr, REPLY_LEN, DMA_FROM_DEVICE);
	memcpy(client->reply, recv->reply.bytes, REPLY_LEN);
	if (!client->shape->len || hand_invalidated_by(call->io, wc)) {
		end_call(client, call);
	} else {
		hand_prep_inv(call->io);
		ib_post_send(client->qp, &call->io->inv, NULL);
	}
	post_recv(client, recv);
}

static int map_capsule(struct capsule *capsule, struct ib_pd *pd, u32 len,
		       enum dma_data_direction dir)
{
	void *bytes = kzalloc(len, GFP_KERNEL);
	u64 dma;

	if (!bytes)
		return -ENOMEM;
	dma = ib_dma_map_single(pd->device, bytes, len, dir);
	if (ib_dma_mapping_error(pd->device, dma)) {
		kfree(bytes);
		return -ENOMEM;
	}
	*capsule = (struct capsule){ bytes, { dma, len, pd->local_dma_lkey } };
	return 0;
}

static void unmap_capsule(struct capsule *capsule, struct ib_pd *pd, enum dma_data_direction dir)
{
	if (capsule->bytes)
		ib_dma_unmap_single(pd->device, capsule->sge.addr, capsule->sge.length, dir);
	kfree(capsule->bytes);
}

static int open_call(struct client *client, struct nvme_call *call)
{
	enum dma_data_direction dir = client->shape->is_write ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
	struct hand_io *io = hand_io_alloc(client->pd, &to_nvme(client)->mrs, dir);

	if (!io)
		return -ENOMEM;
	call->io = io;
	call->send = (struct ib_send_wr){
		.wr_cqe = &sent, .sg_list = &call->command.sge, .num_sge = 1,
		.opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED,
	};
	call->invalidated.done = on_invalidated;
	io->reg.wr.next = &call->send;
	io->reg.wr.wr_cqe = &sent;
	io->inv.wr_cqe = &call->invalidated;
	return map_capsule(&call->command, client->pd, sizeof(struct command), DMA_TO_DEVICE);
}

static int open_recv(struct client *client, struct nvme_recv *recv)
{
	int err = map_capsule(&recv->reply, client->pd, REPLY_LEN, DMA_FROM_DEVICE);

	if (err)
		return err;
	recv->cqe.done = on_reply;
	recv->wr = (struct ib_recv_wr){
		.wr_cqe = &recv->cqe, .sg_list = &recv->reply.sge, .num_sge = 1,
	};
	return post_recv(client, recv);
}

static int nvme_open(struct client *client)
{
	struct nvme_client *nvme = to_nvme(client);
	int err, i;

	err = hand_pool_fill(&nvme->mrs, client->pd, BURST);
	if (!err)
		err = client_create_qp(client);
	for (i = 0; !err && i < BURST; i++)
		err = open_call(client, &nvme->calls[i]);
	for (i = 0; !err && i < NR_RECVS; i++)
		err = open_recv(client, &nvme->recvs[i]);
	return err;
}

static void nvme_close(struct client *client)
{
	struct nvme_client *nvme = to_nvme(client);
	int i;

	client_destroy_qp(client);
	for (i = 0; i < NR_RECVS; i++)
		unmap_capsule(&nvme->recvs[i].reply, client->pd, DMA_FROM_DEVICE);
	for (i = 0; i < BURST; i++) {
		unmap_capsule(&nvme->calls[i].command, client->pd, DMA_TO_DEVICE);
		kvfree(nvme->calls[i].io);
	}
	hand_pool_empty(&nvme->mrs);
}

const struct contender nvme_way = {
	.name	= "NVMe's way",
	.size	= sizeof(struct nvme_client),
	.open	= nvme_open,
	.start	= nvme_start,
	.close	= nvme_close,
};
