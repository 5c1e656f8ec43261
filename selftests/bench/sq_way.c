// SPDX-License-Identifier: GPL-2.0
/* A whole request through a send queue with default settings, and RECVs that the client posts. */
#include "request.h"

struct sq_call {
	struct fragbuf_req req;
	struct fragbuf_io *io;
	struct client *client;
};

struct sq_recv {
	struct fragbuf *buf;
	struct ib_cqe cqe;
};

struct sq_client {
	struct client client;
	struct fragbuf_sq *sq;
	struct fragbuf_pool *messages;
	struct fragbuf_mr_pool *mrs;
	struct sq_call calls[BURST];
	struct sq_recv recvs[NR_RECVS];
};

static struct sq_client *to_sq(struct client *client)
{
	return container_of(client, struct sq_client, client);
}

static int start_call(struct sq_client *c, struct sq_call *call, struct iov_iter iter)
{
	struct command *command = &c->client.command;
	size_t len = c->client.shape->len;
	struct fragbuf *msg;
	u32 nr = 1;
	int err;

	if (len && fragbuf_io_register_iter(call->io, c->mrs, &iter, len, &command->seg, &nr,
					    GFP_NOIO) != len)
		return -EIO;
	msg = fragbuf_pool_get(c->messages, c->client.pd, GFP_NOIO);
	if (IS_ERR(msg))
		return PTR_ERR(msg);
	err = fragbuf_write(msg, 0, command, sizeof(*command));
	if (!err)
		err = fragbuf_sq_send(c->sq, &call->req, msg, GFP_NOIO);
	if (err)
		fragbuf_free(msg);
	return err;
}

static int sq_start(struct client *client, u32 count)
{
	struct sq_client *c = to_sq(client);
	int err = 0;
	u32 i;

	for (i = 0; !err && i < count; i++)
		err = start_call(c, &c->calls[i], client->iters[i]);
	return err;
}

static void on_done(struct fragbuf_req *req, int err)
{
	if (!err)
		client_count_end(container_of(req, struct sq_call, req)->client);
}

static int post_recv(struct client *client, struct sq_recv *recv)
{
	struct ib_recv_wr wr = { .wr_cqe = &recv->cqe };
	int err = fragbuf_prep_recv(recv->buf, &wr);

	if (err)
		return err;
	return ib_post_recv(client->qp, &wr, NULL);
}

static void on_reply(struct ib_cq *cq, struct ib_wc *wc)
{
	struct sq_recv *recv = container_of(wc->wr_cqe, struct sq_recv, cqe);
	struct client *client = cq->cq_context;
	struct sq_client *c = to_sq(client);

	if (fragbuf_received_wc(recv->buf, wc) ||
	    fragbuf_read(recv->buf, 0, client->reply, REPLY_LEN))
		return;
	fragbuf_sq_end(c->sq, &c->calls[client->answered++].req, wc);
	post_recv(client, recv);
}

static int open_call(struct client *client, struct sq_call *call)
{
	call->io = fragbuf_io_alloc(client->pd, &(struct fragbuf_io_attr){}, GFP_KERNEL);
	call->client = client;
	call->req.done = on_done;
	call->req.io[0] = client->shape->len ? call->io : NULL;
	return PTR_ERR_OR_ZERO(call->io);
}

static int open_recv(struct client *client, struct sq_recv *recv)
{
	struct fragbuf_attr attr = { .size = REPLY_LEN, .dir = DMA_FROM_DEVICE };

	recv->cqe.done = on_reply;
	recv->buf = fragbuf_alloc(client->pd, &attr, GFP_KERNEL);
	if (IS_ERR(recv->buf))
		return PTR_ERR(recv->buf);
	return post_recv(client, recv);
}

static int sq_open(struct client *client)
{
	struct fragbuf_mr_pool_attr mr_attr = { .count = BURST, .max_len = SZ_1M };
	struct fragbuf_pool_attr attr = {
		.buf = { .size = sizeof(struct command), .dir = DMA_TO_DEVICE }, .min = 64,
	};
	struct fragbuf_sq_attr sq_attr = { .max_send_wr = SEND_DEPTH };
	struct sq_client *c = to_sq(client);
	int err, i;

	err = client_create_qp(client);
	if (err)
		return err;
	c->messages = fragbuf_pool_create(client->pd->device, &attr);
	c->mrs = fragbuf_mr_pool_create(client->pd, &mr_attr);
	c->sq = fragbuf_sq_create(client->qp, &sq_attr);
	if (IS_ERR(c->messages) || IS_ERR(c->mrs) || IS_ERR(c->sq))
		return -ENOMEM;
	for (i = 0; !err && i < BURST; i++)
		err = open_call(client, &c->calls[i]);
	for (i = 0; !err && i < NR_RECVS; i++)
		err = open_recv(client, &c->recvs[i]);
	return err;
}

static void sq_close(struct client *client)
{
	struct sq_client *c = to_sq(client);
	int i;

	fragbuf_sq_destroy(c->sq);
	client_destroy_qp(client);
	for (i = 0; i < NR_RECVS; i++)
		fragbuf_free(c->recvs[i].buf);
	for (i = 0; i < BURST; i++)
		fragbuf_io_free(c->calls[i].io);
	fragbuf_mr_pool_destroy(c->mrs);
	fragbuf_pool_destroy(c->messages);
}

const struct contender sq_way = {
	.name	= "send queue",
	.size	= sizeof(struct sq_client),
	.open	= sq_open,
	.start	= sq_start,
	.close	= sq_close,
};
