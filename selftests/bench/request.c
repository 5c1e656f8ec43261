// SPDX-License-Identifier: GPL-2.0
/* The contenders for a whole request, and what they have in common. */
#include "request.h"

const struct contender * const contenders[] = { &nvme_way, &chan_way, &sq_way, NULL };

struct client *client_alloc(struct bench *b, const struct contender *contender,
			    const struct shape *shape, int (*connect)(struct client *client))
{
	struct client *client = kvzalloc(contender->size, GFP_KERNEL);
	u32 i;

	if (!client) {
		b->failed = true;
		return NULL;
	}
	client->contender = contender;
	client->shape = shape;
	client->pd = b->pd;
	client->connect = connect;
	for (i = 0; shape->len && i < BURST; i++)
		client->iters[i] = source_iter(shape->kind, shape->is_write ? WRITE : READ,
					       i % lanes_for(shape->len), shape->len);
	if (contender->open(client))
		b->failed = true;
	return client;
}

void client_free(struct client *client)
{
	if (client)
		client->contender->close(client);
	kvfree(client);
}

int client_create_qp(struct client *client)
{
	struct ib_qp_init_attr attr = {
		.qp_type	= IB_QPT_RC,
		.sq_sig_type	= IB_SIGNAL_REQ_WR,
		/* Each queue has one more entry, for a drain. */
		.cap		= { SEND_DEPTH + 1, NR_RECVS + 1, 1, 1 },
	};
	struct ib_cq *cq;
	struct ib_qp *qp;

	cq = ib_alloc_cq(client->pd->device, client, SEND_DEPTH + NR_RECVS + 2, 0, IB_POLL_DIRECT);
	if (IS_ERR(cq))
		return PTR_ERR(cq);
	client->cq = cq;
	attr.send_cq = cq;
	attr.recv_cq = cq;
	qp = ib_create_qp(client->pd, &attr);
	if (IS_ERR(qp))
		return PTR_ERR(qp);
	client->qp = qp;
	return client->connect(client);
}

void client_destroy_qp(struct client *client)
{
	if (client->qp)
		ib_destroy_qp(client->qp);
	if (client->cq)
		ib_free_cq(client->cq);
}
