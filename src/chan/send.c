// SPDX-License-Identifier: GPL-2.0
/*
 * A channel's SENDs. A short message is copied into a slot under the lock, and needs nothing
 * else. A longer one, or one that finds every slot in use, is copied into a pool's buffer. Data
 * that stays where it lies follows in SGEs of its own. What has too many goes through an MR.
 */
#include <fragbuf/copy.h>

#include "../buffer/dma.h"
#include "../buffer/register.h"
#include "../io/register.h"
#include "chan.h"

#define ALL_FLAGS	(FRAGBUF_SEND_MORE | FRAGBUF_SEND_NO_REPLY | FRAGBUF_SEND_ZERO_COPY)
/* A longer buffer is worth a completion, to have it back soon. */
#define MAX_UNSIGNALED_BUFFER	SZ_16K

/**
 * struct message - what is being sent
 * @req: its request, or NULL
 * @header: the bytes for a slot, unless there is a @buf
 * @len: how many
 * @flags: &enum fragbuf_send_flags, with FRAGBUF_SEND_NO_REPLY for a message alone
 * @data: the rest of the message while it still has to be copied, or NULL
 * @buf: a buffer that holds the header, and any data that has been copied; or NULL
 * @buf_wr: has the SGEs of @buf once that is handed over
 * @payload: an I/O of @req whose bytes follow, or NULL
 * @to_copy: a payload that fits no SEND where it lies, until it has been copied; or NULL
 * @has_turn: it has its turn, which it keeps while it waits for anything else
 * @offered: the driver has been given it, so an error is the driver's and names no lack
 */
struct message {
	struct fragbuf_req *req;
	const void *header;
	size_t len;
	u32 flags;
	struct iov_iter *data;
	struct fragbuf *buf;
	struct ib_send_wr buf_wr;
	struct fragbuf_io *payload;
	struct fragbuf_io *to_copy;
	bool has_turn;
	bool offered;
};

static inline bool has_slot(const struct fragbuf_channel *chan, const struct fragbuf_sq *sq)
{
	return sq->head - sq->tail < chan->sizes.nr_slots;
}

/* Whether a message can go without its answer finding no RECV. */
static __always_inline bool has_recvs(const struct fragbuf_channel *chan, bool expects_reply)
{
	const struct fragbuf_rq *rq = chan->pub.rq;

	if (fragbuf_rq_on_demand(rq))
		return fragbuf_rq_nr_lacking(rq, expects_reply) <= 0;
	if (likely(!READ_ONCE(rq->is_short)))
		return true;
	return READ_ONCE(rq->primed) &&
	       (!expects_reply || fragbuf_rq_nr_unused(rq) > fragbuf_chan_nr_awaiting(chan));
}

/* The client calls this or sends only on a connected QP, which can register the RECVs' MRs. */
static bool post_recvs(struct fragbuf_channel *chan, bool expects_reply, gfp_t gfp)
{
	struct fragbuf_rq *rq = chan->pub.rq;

	if (unlikely(!READ_ONCE(rq->connected)))
		WRITE_ONCE(rq->connected, true);
	return fragbuf_rq_fill(rq, expects_reply, gfp);
}

/* Copies a message into the slot of the next chain, and returns the SGE for it. */
static __always_inline struct ib_sge *fill_slot(struct fragbuf_channel *chan,
						const struct fragbuf_sq *sq, const void *header,
						u32 len)
{
	u32 index = sq->head & (chan->sizes.nr_slots - 1);
	struct fragbuf_chan_slot *slot = &chan->slots[index];

	slot->sge.length = len;
	memcpy(slot->addr, header, len);
	if (unlikely(chan->slot_memory->flags & FRAGBUF_F_SYNC))
		fragbuf_sync_for_device(chan->slot_memory, index * chan->sizes.slot_size, len);
	return &slot->sge;
}

/* The next SEND of the batch, with no SGE yet. */
static __always_inline struct ib_send_wr *start_wr(struct fragbuf_channel *chan,
						   struct fragbuf_sq *sq)
{
	struct ib_send_wr *wr;

	if (!sq->batch)
		chan->nr_sges = 0;
	wr = &chan->wrs[chan->nr_sges];
	wr->next = NULL;
	wr->wr_id = fragbuf_io_wr_id(&sq->quiet);
	wr->sg_list = &chan->sges[chan->nr_sges];
	wr->num_sge = 0;
	wr->opcode = IB_WR_SEND;
	wr->send_flags = 0;
	return wr;
}

/*
 * Posts a SEND that has its room, its turn and its RECV. Returns 0, or the driver's error. A
 * request that expects no reply always has a completion to wait for, so it is not finished here.
 */
static __always_inline int post(struct fragbuf_channel *chan, struct fragbuf_sq *sq,
				struct fragbuf_req *req, struct ib_send_wr *wr,
				struct fragbuf_chain chain, u32 flags)
{
	struct ib_send_wr *first = wr;
	bool more;
	int err;

	chan->nr_sges += max(wr->num_sge, 1);
	if (req)
		first = fragbuf_req_build_regs(sq, req, wr);
	more = flags & FRAGBUF_SEND_MORE && chan->nr_sges < FRAGBUF_CHAN_BATCH;
	if (req && (flags & FRAGBUF_SEND_NO_REPLY || unlikely(sq->awaits_regs && req->mrs)))
		chain.req = req;

	err = fragbuf_sq_post_locked(sq, req, first, wr, chain, more);
	if (unlikely(err) || !req)
		return err;
	if (unlikely(flags & FRAGBUF_SEND_NO_REPLY))
		fragbuf_sq_end_locked(sq, req);
	else
		WRITE_ONCE(chan->nr_replies, chan->nr_replies + 1);
	return 0;
}

/* Sends a short message if nothing is lacking. Returns -EAGAIN if something is. */
static __always_inline int try_send_short(struct fragbuf_channel *chan, struct fragbuf_req *req,
					  const void *header, u32 len, u32 flags)
{
	bool expects_reply = !(flags & FRAGBUF_SEND_NO_REPLY);
	struct fragbuf_chain chain = { .nr_wrs = 1 };
	struct fragbuf_sq *sq = chan->pub.sq;
	unsigned long irq_flags;
	int err = -EAGAIN;

	if (req && unlikely(req->nr_unregistered))
		return -EAGAIN;

	spin_lock_irqsave(&sq->queue.lock, irq_flags);
	if (req)
		chain.nr_wrs += req->nr_mrs;
	if (likely(fragbuf_sq_has_room(sq, chain.nr_wrs) && has_slot(chan, sq) &&
		   (!expects_reply || chan->nr_turns < chan->attr.depth) &&
		   has_recvs(chan, expects_reply))) {
		struct ib_sge *sge = fill_slot(chan, sq, header, len);
		struct ib_send_wr *wr = start_wr(chan, sq);

		wr->sg_list = sge;
		wr->num_sge = 1;
		err = post(chan, sq, req, wr, chain, flags);
		if (likely(!err) && expects_reply)
			chan->nr_turns++;
	}
	spin_unlock_irqrestore(&sq->queue.lock, irq_flags);
	return err;
}

static void own_req_done(struct fragbuf_req *req, int err)
{
	struct fragbuf_channel *chan = container_of(req, struct fragbuf_channel, own_req);

	clear_bit_unlock(0, &chan->own_req_busy);
	fragbuf_chan_event(chan);
}

/* Hands a buffer that has too many fragments over through an MR, which a request must hold. */
static int register_buffer(struct fragbuf_channel *chan, struct message *msg)
{
	struct fragbuf_mr *mr;

	if (!msg->req) {
		if (test_and_set_bit_lock(0, &chan->own_req_busy))
			return -EAGAIN;
		msg->req = &chan->own_req;
		msg->req->done = own_req_done;
	}
	mr = fragbuf_mr_pool_prep_send(chan->send_mrs, msg->buf, &msg->buf_wr, GFP_NOWAIT);
	if (IS_ERR(mr))
		return PTR_ERR(mr);
	msg->req->mr = mr;
	return 0;
}

static ssize_t append_io(struct fragbuf *buf, const struct fragbuf_io *io)
{
	struct scatterlist *sg;
	u32 i;

	for_each_sg(io->map.sgl, sg, io->map.nents, i) {
		struct bio_vec bvec = {
			.bv_page = sg_page(sg), .bv_len = sg->length, .bv_offset = sg->offset,
		};
		struct iov_iter iter;
		ssize_t err;

		iov_iter_bvec(&iter, WRITE, &bvec, 1, sg->length);
		err = fragbuf_append_max(buf, &iter, sg->length);
		if (err < 0)
			return err;
	}
	return 0;
}

/* Copies the message into a buffer. A lack of one is -ENOMEM, whether or not it has a cap. */
static int copy_to_buffer(struct fragbuf_channel *chan, struct message *msg, gfp_t gfp)
{
	size_t data_len = msg->data ? iov_iter_count(msg->data) : 0;
	size_t io_len = msg->to_copy ? msg->to_copy->span.len : 0;
	bool is_small = msg->len + data_len + io_len <= FRAGBUF_CHAN_SMALL;
	struct fragbuf *buf;
	ssize_t err;

	buf = fragbuf_pool_get_timeout(is_small ? chan->small_bufs : chan->large_bufs, chan->pd,
				       gfp, 0);
	if (IS_ERR(buf))
		return buf == ERR_PTR(-EAGAIN) ? -ENOMEM : PTR_ERR(buf);

	err = fragbuf_write(buf, 0, msg->header, msg->len);
	if (!err && data_len)
		err = fragbuf_append_max(buf, msg->data, data_len);
	else if (!err && io_len)
		err = append_io(buf, msg->to_copy);
	if (err < 0) {
		fragbuf_free(buf);
		return err;
	}
	msg->buf = buf;
	msg->data = NULL;
	msg->to_copy = NULL;
	return 0;
}

static int hand_over_buffer(struct fragbuf_channel *chan, struct message *msg)
{
	int err;

	if (fragbuf_device_owns(msg->buf))
		return 0;
	if (msg->buf->nr_frags > chan->sizes.cap.max_send_sge)
		fragbuf_set_max_sge(msg->buf, chan->sizes.cap.max_send_sge);
	err = fragbuf_prep_send(msg->buf, &msg->buf_wr);
	if (err == -EMSGSIZE && chan->send_mrs)
		return register_buffer(chan, msg);
	return err;
}

/* Makes sure that the payload's SGEs fit behind the header's, which has only one. */
static int fit_payload(struct fragbuf_channel *chan, struct message *msg)
{
	u32 room = chan->sizes.cap.max_send_sge - !!msg->len, nr = 1;
	struct fragbuf_io *io = msg->payload;
	struct fragbuf_seg seg;
	ssize_t len;

	if (msg->len > FRAGBUF_CHAN_SMALL || !room)
		return -EMSGSIZE;
	if (io->nr_mrs || io->span.nents <= room)
		return 0;
	if (!chan->send_mrs)
		return -EMSGSIZE;
	len = fragbuf_io_register_mapped(io, chan->send_mrs, 0, &seg, &nr, GFP_NOWAIT, true);
	io->reach = 0;
	return min_t(ssize_t, len, 0);
}

/* Makes the data the payload, or leaves it to be copied. Returns -EAGAIN, or else 0. */
static int map_data(struct fragbuf_channel *chan, struct message *msg, gfp_t gfp)
{
	size_t len = iov_iter_count(msg->data);
	struct iov_iter rest = *msg->data;
	int err = -EMSGSIZE;
	struct fragbuf_io *io;

	io = fragbuf_chan_try_get_io(chan, msg->req, gfp);
	if (IS_ERR(io))
		return 0;
	msg->payload = io;
	if (fragbuf_io_add_iter_gfp(io, &rest, len, gfp) == len &&
	    !__fragbuf_io_map(io, DMA_TO_DEVICE))
		err = fit_payload(chan, msg);
	if (!err) {
		*msg->data = rest;
		msg->data = NULL;
		return 0;
	}
	msg->payload = NULL;
	fragbuf_chan_put_io(msg->req);
	return err == -EAGAIN ? err : 0;
}

/* Gets all that the message needs before the lock is taken, and keeps what it has got. */
static int prepare(struct fragbuf_channel *chan, struct message *msg, bool needs_buffer, gfp_t gfp)
{
	int err = 0;

	if (msg->payload)
		err = fit_payload(chan, msg);
	else if (msg->data && msg->flags & FRAGBUF_SEND_ZERO_COPY)
		err = map_data(chan, msg, gfp);
	/* The CPU can copy only pages that the I/O has mapped itself, and no peer device's. */
	if (err == -EMSGSIZE && msg->payload->map.nents && !msg->payload->map.allow_p2pdma)
		swap(msg->to_copy, msg->payload);
	else if (err)
		return err;

	err = 0;
	needs_buffer |= msg->data || msg->to_copy || msg->len > chan->sizes.slot_size;
	if (!msg->buf && needs_buffer)
		err = copy_to_buffer(chan, msg, gfp);
	if (!err && msg->buf)
		err = hand_over_buffer(chan, msg);
	if (err || !msg->req)
		return err;

	fragbuf_req_list_mrs(msg->req);
	return 0;
}

static void add_payload(struct fragbuf_channel *chan, struct fragbuf_io *io, struct ib_send_wr *wr)
{
	u32 nr = chan->sizes.cap.max_send_sge - wr->num_sge;
	struct ib_sge *sge = &wr->sg_list[wr->num_sge];
	ssize_t len;

	if (io->nr_mrs) {
		nr = 1;
		len = fragbuf_io_key_sge(io, 0, sge);
	} else {
		len = fragbuf_io_sges(io, 0, io->span.len, sge, &nr);
	}
	/* fit_payload() has seen to it that neither fails. */
	WARN_ON_ONCE(len < 0);
	wr->num_sge += nr;
}

static int build_and_post(struct fragbuf_channel *chan, struct message *msg, u32 nr_wrs)
{
	struct fragbuf_chain chain = { .msg = msg->buf, .nr_wrs = nr_wrs };
	struct fragbuf_sq *sq = chan->pub.sq;
	struct ib_send_wr *wr = start_wr(chan, sq);

	if (msg->buf) {
		wr->num_sge = msg->buf_wr.num_sge;
		memcpy(wr->sg_list, msg->buf_wr.sg_list, wr->num_sge * sizeof(*wr->sg_list));
		sq->must_signal |= msg->buf->size > MAX_UNSIGNALED_BUFFER;
	} else if (msg->len) {
		wr->num_sge = 1;
		*wr->sg_list = *fill_slot(chan, sq, msg->header, msg->len);
	}
	if (msg->payload)
		add_payload(chan, msg->payload, wr);
	/* The adapter may read the memory again until the SEND completes, even after the reply. */
	if (msg->payload || (msg->req && msg->req->mr))
		chain.req = msg->req;
	if (sq->signals_long)
		fragbuf_sq_signal_if_long(wr);
	msg->offered = true;
	return post(chan, sq, msg->req, wr, chain, msg->flags);
}

/* Waits for a turn and for room. It is -ENOBUFS if the message needs a buffer after all. */
static int try_post(struct fragbuf_chan_call *call, struct message *msg)
{
	bool expects_reply = !(msg->flags & FRAGBUF_SEND_NO_REPLY);
	u32 nr_wrs = 1 + (msg->req ? msg->req->nr_mrs : 0);
	struct fragbuf_channel *chan = call->chan;
	struct fragbuf_sq *sq = chan->pub.sq;
	unsigned long flags;
	int err;

	spin_lock_irqsave(&sq->queue.lock, flags);
	if (expects_reply && !msg->has_turn) {
		err = fragbuf_chan_take_turn(call);
		if (err)
			goto out;
		msg->has_turn = true;
	}
	if (!fragbuf_sq_has_room(sq, nr_wrs))
		fragbuf_chan_count_call(call);
	err = fragbuf_sq_find_room(sq, nr_wrs,
				   fragbuf_chan_may_wait(call) ? call->gfp : GFP_NOWAIT);
	if (err)
		goto out;

	if (!has_recvs(chan, expects_reply))
		err = -ENOSPC;
	else if (!msg->buf && msg->len && !has_slot(chan, sq))
		err = -ENOBUFS;
	else
		err = build_and_post(chan, msg, nr_wrs);
	/* Others may be waiting for the room that this post has been given. */
	if (err)
		fragbuf_sq_return_room(sq, 0);
out:
	spin_unlock_irqrestore(&sq->queue.lock, flags);
	return err;
}

static noinline_for_stack int prepare_and_post(struct fragbuf_chan_call *call, struct message *msg)
{
	bool expects_reply = !(msg->flags & FRAGBUF_SEND_NO_REPLY);
	struct fragbuf_channel *chan = call->chan;
	bool needs_buffer = false;
	int err;

	for (;;) {
		err = prepare(chan, msg, needs_buffer, call->gfp);
		if (!err)
			err = try_post(call, msg);
		if (!err || msg->offered)
			return err;

		if (err == -ENOBUFS) {
			needs_buffer = true;
			continue;
		}
		if (err == -ENOSPC) {
			/* No event follows a fill that worked, even if others take its RECVs. */
			if (post_recvs(chan, expects_reply, call->gfp) ||
			    has_recvs(chan, expects_reply))
				continue;
			err = -EAGAIN;
		}
		needs_buffer = false;
		err = fragbuf_chan_wait_for_event(call, err);
		if (err)
			return err;
	}
}

/* Finds the source that the client has mapped and not registered, and checks the length. */
static int find_payload(struct fragbuf_channel *chan, struct message *msg)
{
	size_t len = msg->data ? iov_iter_count(msg->data) : 0;
	u32 i;

	for (i = 0; msg->req && i < FRAGBUF_REQ_IOS; i++) {
		struct fragbuf_io *io = msg->req->io[i];

		if (!io || io->state == FRAGBUF_IO_EMPTY || io->state == FRAGBUF_IO_REGISTERED)
			continue;
		if (io->state != FRAGBUF_IO_MAPPED || io->dir == DMA_FROM_DEVICE || len)
			return -EINVAL;
		msg->payload = io;
		len = io->span.len;
	}
	return fragbuf_within(msg->len, len, chan->attr.send_size) ? 0 : -EMSGSIZE;
}

static void give_up(struct fragbuf_channel *chan, struct message *msg)
{
	struct fragbuf_sq *sq = chan->pub.sq;
	unsigned long flags;

	if (msg->req) {
		fragbuf_mr_put(msg->req->mr);
		msg->req->mr = NULL;
		fragbuf_chan_unprepare(msg->req);
	}
	fragbuf_free(msg->buf);

	spin_lock_irqsave(&sq->queue.lock, flags);
	fragbuf_sq_post_batch(sq);
	if (msg->has_turn)
		fragbuf_chan_end_turn(chan);
	if (msg->req == &chan->own_req) {
		clear_bit_unlock(0, &chan->own_req_busy);
		fragbuf_chan_event_soon(chan);
	}
	spin_unlock_irqrestore(&sq->queue.lock, flags);
}

static int check_data(const struct message *msg, gfp_t gfp)
{
	if (msg->flags & ~ALL_FLAGS || (msg->len && !msg->header))
		return -EINVAL;
	if (!msg->data)
		return 0;
	if (iov_iter_rw(msg->data) != WRITE ||
	    (user_backed_iter(msg->data) && !gfpflags_allow_blocking(gfp)))
		return -EINVAL;
	return msg->flags & FRAGBUF_SEND_ZERO_COPY && !msg->req ? -EINVAL : 0;
}

/* Data that fits a slot behind the header is copied there, by way of @room. */
static int join_short_data(struct fragbuf_channel *chan, struct message *msg, u8 *room)
{
	size_t len = iov_iter_count(msg->data);

	if (len && (msg->flags & FRAGBUF_SEND_ZERO_COPY ||
		    msg->len + len > min_t(u32, chan->sizes.slot_size, FRAGBUF_CHAN_MAX_SLOT)))
		return 0;
	if (len) {
		memcpy(room, msg->header, msg->len);
		if (copy_from_iter(room + msg->len, len, msg->data) != len)
			return -EFAULT;
		msg->header = room;
		msg->len += len;
	}
	msg->data = NULL;
	return 0;
}

static noinline int send_in_full(struct fragbuf_channel *chan, struct fragbuf_req *req,
				 const void *header, size_t len, struct iov_iter *data, u32 flags,
				 gfp_t gfp)
{
	struct message msg = { .req = req, .header = header, .len = len, .flags = flags };
	struct fragbuf_chan_call call = fragbuf_chan_start_call(chan, gfp);
	u8 room[FRAGBUF_CHAN_MAX_SLOT];
	struct iov_iter rest;
	int err;

	/* The caller's iterator moves only on success. */
	if (data) {
		rest = *data;
		msg.data = &rest;
	}
	err = check_data(&msg, call.gfp);
	if (!err)
		err = find_payload(chan, &msg);
	if (!err && data)
		err = join_short_data(chan, &msg, room);
	if (!err)
		err = prepare_and_post(&call, &msg);

	if (err)
		give_up(chan, &msg);
	else if (data)
		*data = rest;
	fragbuf_chan_end_call(&call);
	return err;
}

static __always_inline int send(struct fragbuf_channel *chan, struct fragbuf_req *req,
				const void *header, size_t len, struct iov_iter *data, u32 flags,
				gfp_t gfp)
{
	bool expects_reply = !(flags & FRAGBUF_SEND_NO_REPLY);
	struct fragbuf_rq *rq = chan->pub.rq;

	if (req) {
		int err = fragbuf_chan_prepare(chan, req);

		if (unlikely(err))
			return fragbuf_chan_refuse(chan, err);
	}
	if ((fragbuf_rq_on_demand(rq) && !has_recvs(chan, expects_reply)) ||
	    unlikely(!READ_ONCE(rq->connected)))
		post_recvs(chan, expects_reply, fragbuf_chan_gfp(chan, gfp));

	if (likely(!data && header && len - 1 < chan->sizes.max_short && !(flags & ~ALL_FLAGS)) &&
	    likely(!try_send_short(chan, req, header, len, flags)))
		return 0;
	return send_in_full(chan, req, header, len, data, flags, gfp);
}

static noinline int send_other(struct fragbuf_channel *chan, struct fragbuf_req *req,
			       const void *header, size_t len, struct iov_iter *data, u32 flags,
			       gfp_t gfp)
{
	return send(chan, req, header, len, data, req ? flags : flags | FRAGBUF_SEND_NO_REPLY, gfp);
}

/* The usual send is a request's header alone, and has a copy of send() that is made for that. */
int fragbuf_chan_send(struct fragbuf_chan *pub, struct fragbuf_req *req, const void *header,
		      size_t len, struct iov_iter *data, u32 flags, gfp_t gfp)
{
	struct fragbuf_channel *chan = to_fragbuf_channel(pub);

	if (unlikely(!req || data || flags > FRAGBUF_SEND_MORE))
		return send_other(chan, req, header, len, data, flags, gfp);
	return send(chan, req, header, len, NULL, flags & FRAGBUF_SEND_MORE, gfp);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_chan_send);

void fragbuf_chan_ring_doorbell(struct fragbuf_channel *chan)
{
	struct fragbuf_sq *sq = chan->pub.sq;
	unsigned long flags;

	spin_lock_irqsave(&sq->queue.lock, flags);
	fragbuf_sq_post_batch(sq);
	spin_unlock_irqrestore(&sq->queue.lock, flags);
}

void fragbuf_chan_flush(struct fragbuf_chan *pub)
{
	struct fragbuf_channel *chan = to_fragbuf_channel(pub);

	if (unlikely(!READ_ONCE(pub->rq->connected)))
		post_recvs(chan, false, GFP_NOWAIT);
	fragbuf_chan_ring_doorbell(chan);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_chan_flush);
