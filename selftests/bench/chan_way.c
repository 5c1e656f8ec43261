// SPDX-License-Identifier: GPL-2.0
/* A whole request through a channel with default settings, which is told when more follow. */
#include "request.h"

struct chan_call {
	struct fragbuf_req req;
	struct client *client;
};

struct chan_client {
	struct client client;
	struct fragbuf_chan *chan;
	bool keeps;
	struct chan_call calls[BURST];
};

static struct chan_client *to_chan(struct client *client)
{
	return container_of(client, struct chan_client, client);
}

static int chan_start(struct client *client, u32 count)
{
	struct command *command = &client->command;
	struct chan_client *c = to_chan(client);
	size_t len = client->shape->len;
	u32 i;

	for (i = 0; i < count; i++) {
		struct fragbuf_req *req = &c->calls[i].req;
		int err;

		if (len) {
			struct iov_iter iter = client->iters[i];
			u32 nr = 1;

			if (fragbuf_chan_map(c->chan, req, &iter, &command->seg, &nr,
					     GFP_NOIO) != len)
				return -EIO;
		}
		err = fragbuf_chan_send(c->chan, req, command, sizeof(*command), NULL,
					i + 1 < count ? FRAGBUF_SEND_MORE : 0, GFP_NOIO);
		if (err)
			return err;
	}
	return 0;
}

static void on_done(struct fragbuf_req *req, int err)
{
	container_of(req, struct chan_call, req)->client->ended += !err;
}

static enum fragbuf_rq_action on_reply(void *ctx, struct fragbuf *msg, const struct ib_wc *wc)
{
	struct chan_client *c = ctx;

	if (!fragbuf_read(msg, 0, c->client.reply, REPLY_LEN))
		fragbuf_chan_reply(c->chan, &c->calls[c->client.answered++].req);
	if (!c->keeps)
		return FRAGBUF_RQ_REPOST;
	fragbuf_free(msg);
	return FRAGBUF_RQ_KEEP;
}

static int chan_open(struct client *client)
{
	struct chan_client *c = to_chan(client);
	struct fragbuf_chan_attr attr = {
		.depth		= NR_RECVS,
		.send_size	= sizeof(struct command),
		.recv_size	= REPLY_LEN,
		.io.max_len	= SZ_1M,
		.poll_ctx	= IB_POLL_DIRECT,
		.received	= on_reply,
		.ctx		= c,
	};
	int i;

	if (client->shape->on_demand)
		attr.flags = FRAGBUF_CHAN_RECV_PER_REQUEST;
	c->keeps = client->shape->keeps;
	for (i = 0; i < BURST; i++)
		c->calls[i] = (struct chan_call){ .req.done = on_done, .client = client };
	c->chan = fragbuf_chan_create(client->pd, NULL, &attr);
	if (IS_ERR(c->chan))
		return PTR_ERR(c->chan);
	client->qp = c->chan->qp;
	client->cq = client->qp->recv_cq;
	return client->connect(client);
}

static void chan_close(struct client *client)
{
	fragbuf_chan_destroy(to_chan(client)->chan);
}

const struct contender chan_way = {
	.name	= "channel",
	.size	= sizeof(struct chan_client),
	.open	= chan_open,
	.start	= chan_start,
	.close	= chan_close,
};
