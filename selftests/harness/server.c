// SPDX-License-Identifier: GPL-2.0
/* The far end of a connection on the mlx5 model. Its memory owes nothing to fragbuf. */
#include <linux/prandom.h>

#include "hooks/link.h"
#include "server.h"

#define SERVER_DEPTH	1024
#define SERVER_BYTES	(SZ_2M + SERVER_RECVS * SERVER_SLOT)

int server_open(struct server *server, const struct model_control *model, struct ib_qp *client)
{
	struct ib_cq_init_attr cq_attr = { .cqe = SERVER_DEPTH + SERVER_RECVS };
	struct ib_device *dev = client->device;
	struct ib_qp_init_attr attr = {
		.qp_type	= IB_QPT_RC,
		.sq_sig_type	= IB_SIGNAL_REQ_WR,
		.cap		= { SERVER_DEPTH, SERVER_RECVS, 1, 1 },
	};
	struct rnd_state random;
	int err;

	*server = (struct server){ .model = model };
	server->data = dma_alloc_coherent(dev->dma_device, SERVER_BYTES, &server->dma, GFP_KERNEL);
	if (!server->data)
		return -ENOMEM;
	prandom_seed_state(&random, 1);
	prandom_bytes_state(&random, server->data, SZ_1M);

	server->pd = ib_alloc_pd(dev, 0);
	if (IS_ERR(server->pd)) {
		dma_free_coherent(dev->dma_device, SERVER_BYTES, server->data, server->dma);
		return PTR_ERR(server->pd);
	}
	server->cq = ib_create_cq(dev, NULL, NULL, NULL, &cq_attr);
	if (IS_ERR(server->cq))
		return PTR_ERR(server->cq);
	attr.send_cq = server->cq;
	attr.recv_cq = server->cq;
	server->qp = ib_create_qp(server->pd, &attr);
	if (IS_ERR(server->qp))
		return PTR_ERR(server->qp);

	err = link_connect_qp(server->qp, client->qp_num);
	if (err)
		return err;
	return link_connect_qp(client, server->qp->qp_num);
}

void server_close(struct server *server)
{
	if (IS_ERR_OR_NULL(server->pd))
		return;
	if (!IS_ERR_OR_NULL(server->qp))
		ib_destroy_qp(server->qp);
	if (!IS_ERR(server->cq))
		ib_destroy_cq(server->cq);
	dma_free_coherent(server->pd->device->dma_device, SERVER_BYTES, server->data, server->dma);
	ib_dealloc_pd(server->pd);
	server->pd = NULL;
}

int server_recv(struct server *server, u32 slot)
{
	struct ib_sge sge = server_sge(server, server_slot(server, slot), SERVER_SLOT);
	struct ib_recv_wr wr = { .wr_id = slot, .sg_list = &sge, .num_sge = 1 };

	return ib_post_recv(server->qp, &wr, NULL);
}

int server_post(struct server *server, struct ib_send_wr *wr)
{
	unsigned long deadline = jiffies + 60 * HZ;
	int err = ib_post_send(server->qp, wr, NULL);
	struct ib_wc wc;

	if (err)
		return err;
	while (ib_poll_cq(server->cq, 1, &wc) < 1) {
		if (!server->model->step() && time_after(jiffies, deadline))
			return -ETIMEDOUT;
		cond_resched();
	}
	return wc.status == IB_WC_SUCCESS ? 0 : -EIO;
}

int server_move(struct server *server, u32 rkey, u64 addr, u32 len, size_t at, bool read)
{
	u32 done, part;

	for (done = 0; done < len; done += part) {
		u32 offset = (at + done) % SERVER_PERIOD;
		u8 *data = server->data + offset, *got = data + SZ_1M;
		struct ib_sge sge;
		struct ib_rdma_wr wr = {
			.wr.opcode	= read ? IB_WR_RDMA_READ : IB_WR_RDMA_WRITE,
			.wr.send_flags	= IB_SEND_SIGNALED,
			.wr.sg_list	= &sge,
			.wr.num_sge	= 1,
			.remote_addr	= addr + done,
			.rkey		= rkey,
		};
		int err;

		part = min_t(u32, len - done, SERVER_PERIOD - offset);
		sge = server_sge(server, read ? got : data, part);
		err = server_post(server, &wr.wr);
		if (err)
			return err;
		if (read && memcmp(data, got, part))
			return -EILSEQ;
	}
	return 0;
}
