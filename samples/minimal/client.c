// SPDX-License-Identifier: GPL-2.0
/* The smallest whole client of fragbuf. The guide goes through it call by call. */
#include "client.h"

struct my_call {
	struct fragbuf_req req;
	u32 moved;
};

static enum fragbuf_rq_action my_received(void *ctx, struct fragbuf *msg, const struct ib_wc *wc)
{
	struct my_client *client = ctx;
	struct my_header header;
	struct my_call *call;
	unsigned long flags;

	if (fragbuf_read(msg, 0, &header, sizeof(header))) {
		fragbuf_chan_fail(client->chan, "the server has sent a short message");
	} else if (le32_to_cpu(header.opcode) == MY_NOTE) {
		client->got_note(client, msg);
	} else if (le32_to_cpu(header.opcode) == MY_REPLY) {
		/* The lock keeps a caller that has just given up from returning meanwhile. */
		xa_lock_irqsave(&client->calls, flags);
		call = xa_load(&client->calls, le32_to_cpu(header.id));
		if (call && !fragbuf_chan_reply(client->chan, &call->req))
			call->moved = le32_to_cpu(header.len);
		xa_unlock_irqrestore(&client->calls, flags);
	}
	return FRAGBUF_RQ_REPOST;
}

/* Call this once @id has a route, and then rdma_connect(). */
int my_create(struct my_client *client, struct ib_pd *pd, struct rdma_cm_id *id,
	      void (*got_note)(struct my_client *client, struct fragbuf *msg))
{
	struct fragbuf_chan_attr attr = {
		.depth		= 16,
		.send_size	= MY_MAX_MESSAGE,
		.recv_size	= MY_MAX_MESSAGE,
		.io.max_len	= SZ_64K,
		.received	= my_received,
		.ctx		= client,
	};

	*client = (struct my_client){ .got_note = got_note };
	xa_init_flags(&client->calls, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ);
	client->chan = fragbuf_chan_create(pd, id, &attr);
	return PTR_ERR_OR_ZERO(client->chan);
}

/* Reads into a destination, or writes a source. Advances @iter by the count, which may be short. */
ssize_t my_read_write(struct my_client *client, u64 pos, struct iov_iter *iter)
{
	struct my_header header = { .pos = cpu_to_le64(pos) };
	struct iov_iter rest = *iter;
	struct my_call call = {};
	struct fragbuf_seg seg;
	u32 id, nr_segs = 1;
	ssize_t ret;

	if (!iov_iter_count(iter))
		return 0;
	ret = xa_alloc_cyclic_irq(&client->calls, &id, &call, xa_limit_32b, &client->next_id,
				  GFP_NOFS);
	if (ret < 0)
		return ret;
	ret = fragbuf_chan_map(client->chan, &call.req, &rest, &seg, &nr_segs, GFP_NOFS);
	if (ret < 0)
		goto out;

	header.opcode = cpu_to_le32(iov_iter_rw(iter) == READ ? MY_READ : MY_WRITE);
	header.id = cpu_to_le32(id);
	header.addr = cpu_to_le64(seg.addr);
	header.rkey = cpu_to_le32(seg.rkey);
	header.len = cpu_to_le32(seg.len);
	ret = fragbuf_chan_send(client->chan, &call.req, &header, sizeof(header), NULL, 0,
				GFP_NOFS);
	if (ret)
		goto out;
	ret = fragbuf_chan_wait(client->chan, &call.req, 60 * HZ);
out:
	xa_erase_irq(&client->calls, id);
	if (ret)
		return ret;
	if (call.moved > seg.len)
		return -EPROTO;
	iov_iter_advance(iter, call.moved);
	return call.moved;
}

/* Sends all of @text or none of it, as a message that has no reply. */
int my_send_note(struct my_client *client, struct iov_iter *text)
{
	struct my_header header = { .opcode = cpu_to_le32(MY_NOTE) };

	return fragbuf_chan_send(client->chan, NULL, &header, sizeof(header), text, 0, GFP_NOFS);
}

/* No call may be running. fragbuf_chan_fail() makes those that wait return. */
void my_destroy(struct my_client *client)
{
	fragbuf_chan_destroy(client->chan);
	xa_destroy(&client->calls);
}
