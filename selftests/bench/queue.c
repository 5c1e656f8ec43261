// SPDX-License-Identifier: GPL-2.0
/*
 * A request through the send queue, beside the same steps by hand on fragbuf's other calls. The
 * QP is the test adapter's, whose work requests complete at once.
 */
#include <linux/module.h>

#include "adapter/qp.h"
#include "sources.h"

#define DEPTH		128
#define MAX_UNSIGNALED	15
#define HEADER		64

/* Both sides have one, with a QP of its own. */
static struct client {
	struct adapter_qp *qp;
	struct fragbuf_pool *messages;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_io *io;
	struct iov_iter iter;
	struct fragbuf_seg seg;
	struct ib_wc reply;
	bool done;
} ours, theirs;

static struct fragbuf_sq *sq;
static struct fragbuf_req req;

/* By hand: a ring of what has been posted, and a list of the calls that a flush has to end. */
static struct {
	spinlock_t lock;	/* for all this */
	u32 head, tail, room, unsignaled;
	struct list_head calls, call;
	struct ib_cqe sent, invalidated;
	struct posted {
		struct fragbuf *msg;
		u32 wrs;
		bool signaled;
	} ring[DEPTH];
} hand;

enum shape { MESSAGE, CALL, READ_CALL, READ_CALL_WITH_LOCAL_INV };

static __always_inline void poll(struct client *client)
{
	struct adapter_qp *qp = client->qp;
	struct ib_wc wc;

	while (qp->tail != qp->head && ib_poll_cq(&qp->cq, 1, &wc) > 0)
		wc.wr_cqe->done(&qp->cq, &wc);
}

/* Returns the message, or an error pointer. */
static __always_inline struct fragbuf *prepare(struct client *client, enum shape shape)
{
	struct iov_iter iter = client->iter;
	struct fragbuf *msg;
	u32 nr = 1;

	if (shape >= READ_CALL) {
		if (fragbuf_io_register_iter(client->io, client->mrs, &iter, PAGE_SIZE,
					     &client->seg, &nr, GFP_ATOMIC) <= 0)
			return ERR_PTR(-EIO);
		client->reply.ex.invalidate_rkey = client->seg.rkey;
	}
	client->done = false;
	msg = fragbuf_pool_get(client->messages, client->qp->ib.pd, GFP_ATOMIC);
	if (!IS_ERR(msg))
		fragbuf_write(msg, 0, page_address(ZERO_PAGE(0)), HEADER);
	return msg;
}

static void request_done(struct fragbuf_req *req, int err)
{
	ours.done = !err;
}

static __always_inline bool our_request(enum shape shape)
{
	struct fragbuf *msg = prepare(&ours, shape);

	if (IS_ERR(msg))
		return true;
	if (fragbuf_sq_send(sq, shape == MESSAGE ? NULL : &req, msg, GFP_ATOMIC)) {
		fragbuf_free(msg);
		return true;
	}
	poll(&ours);
	if (shape == MESSAGE)
		return false;
	fragbuf_sq_end(sq, &req, &ours.reply);
	poll(&ours);
	return !ours.done;
}

/* Posts a chain of @wrs that ends with @last. */
static __always_inline int hand_post(struct ib_send_wr *first, struct ib_send_wr *last, u32 wrs,
				     struct fragbuf *msg, bool opens_call)
{
	unsigned long flags;
	int err = -EAGAIN;
	bool signaled;

	spin_lock_irqsave(&hand.lock, flags);
	if (hand.room >= wrs) {
		signaled = !msg || hand.unsignaled + wrs > MAX_UNSIGNALED;
		hand.unsignaled = signaled ? 0 : hand.unsignaled + wrs;
		hand.room -= wrs;
		hand.ring[hand.head++ % DEPTH] = (struct posted){ msg, wrs, signaled };
		if (signaled && msg) {
			last->wr_cqe = &hand.sent;
			last->send_flags = IB_SEND_SIGNALED;
		}
		if (opens_call)
			list_add_tail(&hand.call, &hand.calls);
		err = ib_post_send(&theirs.qp->ib, first, NULL);
	}
	spin_unlock_irqrestore(&hand.lock, flags);
	return err;
}

static void hand_retire(void)
{
	struct posted *posted;

	do {
		posted = &hand.ring[hand.tail++ % DEPTH];
		hand.room += posted->wrs;
		if (posted->msg) {
			fragbuf_sent(posted->msg);
			fragbuf_free(posted->msg);
		}
	} while (!posted->signaled && hand.tail != hand.head);
}

static void hand_sent(struct ib_cq *cq, struct ib_wc *wc)
{
	unsigned long flags;

	spin_lock_irqsave(&hand.lock, flags);
	hand_retire();
	spin_unlock_irqrestore(&hand.lock, flags);
}

/* @wc is that of its LOCAL_INV, or NULL. */
static __always_inline void hand_end_call(bool has_io, const struct ib_wc *wc)
{
	unsigned long flags;

	spin_lock_irqsave(&hand.lock, flags);
	if (wc)
		hand_retire();
	list_del(&hand.call);
	spin_unlock_irqrestore(&hand.lock, flags);
	theirs.done = !has_io || !fragbuf_io_finish(theirs.io, wc);
}

static void hand_invalidated(struct ib_cq *cq, struct ib_wc *wc)
{
	hand_end_call(true, wc);
}

static __always_inline bool their_request(enum shape shape)
{
	struct ib_send_wr send = { .opcode = IB_WR_SEND }, *first = &send;
	struct fragbuf *msg = prepare(&theirs, shape);
	bool has_io = shape >= READ_CALL;

	if (IS_ERR(msg) || fragbuf_prep_send(msg, &send))
		return true;
	if (has_io)
		first = fragbuf_io_prep_reg(theirs.io, first);
	if (IS_ERR(first) || hand_post(first, &send, 1 + has_io, msg, shape != MESSAGE))
		return true;
	poll(&theirs);
	if (shape == MESSAGE)
		return false;

	if (has_io && !fragbuf_io_invalidated_by(theirs.io, &theirs.reply)) {
		first = fragbuf_io_prep_inv(theirs.io, NULL, fragbuf_io_wr_id(&hand.invalidated));
		if (IS_ERR(first) || hand_post(first, first, 1, NULL, false))
			return true;
	} else {
		hand_end_call(has_io, NULL);
	}
	poll(&theirs);
	return !theirs.done;
}

static void make_client(struct bench *b, struct client *client, struct adapter_qp *qp,
			enum shape shape)
{
	struct fragbuf_pool_attr attr = {
		.buf	= { .size = SZ_4K, .dir = DMA_TO_DEVICE },
		.min	= 2 * MAX_UNSIGNALED,
	};
	struct fragbuf_mr_pool_attr mr_attr = { .count = 1, .max_len = SZ_1M };
	struct fragbuf_io_attr io_attr = { .max_len = SZ_1M };

	*client = (struct client){
		.qp		= qp,
		.messages	= fragbuf_pool_create(b->pd->device, &attr),
		.mrs		= fragbuf_mr_pool_create(b->pd, &mr_attr),
		.io		= fragbuf_io_alloc(b->pd, &io_attr, GFP_KERNEL),
		.iter		= source_iter(SCATTERED, READ, 0, PAGE_SIZE),
		.reply.opcode	= IB_WC_RECV,
		.reply.wc_flags	= shape == READ_CALL ? IB_WC_WITH_INVALIDATE : 0,
	};
	b->failed |= IS_ERR(qp) || IS_ERR(client->messages) || IS_ERR(client->mrs) ||
		     IS_ERR(client->io);
}

static void end_client(struct client *client, const struct adapter_qps *qps)
{
	fragbuf_io_free(client->io);
	fragbuf_mr_pool_destroy(client->mrs);
	fragbuf_pool_destroy(client->messages);
	if (!IS_ERR(client->qp))
		qps->close(client->qp);
}

static __always_inline void queue_row(struct bench *b, const struct adapter_qps *qps,
				      enum shape shape, const char *name)
{
	struct fragbuf_sq_attr attr = { .max_send_wr = DEPTH, .max_unsignaled = MAX_UNSIGNALED };
	struct duel *duel = duel_start(b, 1, "by hand", "send queue, %s", name);
	u32 i;

	if (!duel)
		return;
	make_client(b, &ours, qps->open(b->pd, DEPTH, POLLED_BY_CORE), shape);
	make_client(b, &theirs, qps->open(b->pd, DEPTH, POLLED_BY_CORE), shape);
	sq = b->failed ? NULL : fragbuf_sq_create(&ours.qp->ib, &attr);
	b->failed |= IS_ERR(sq);
	req = (struct fragbuf_req){ .done = request_done };
	req.io[0] = shape >= READ_CALL ? ours.io : NULL;
	hand = (typeof(hand)){
		.room			= DEPTH,
		.sent.done		= hand_sent,
		.invalidated.done	= hand_invalidated,
	};
	spin_lock_init(&hand.lock);
	INIT_LIST_HEAD(&hand.calls);

	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, our_request(shape));
		BATCH(duel, BASELINE, i, their_request(shape));
	}

	fragbuf_sq_destroy(sq);
	while (hand.tail != hand.head)
		hand_retire();
	end_client(&ours, qps);
	end_client(&theirs, qps);
}

void bench_queue(struct bench *b)
{
	const struct adapter_qps *qps = symbol_get(adapter_qps);

	if (!qps)
		return;
	if (b->pd->device->ops.post_send == qps->ops->post_send) {
		queue_row(b, qps, MESSAGE, "a message alone");
		queue_row(b, qps, CALL, "a call without keys");
		queue_row(b, qps, READ_CALL, "a read of 4 KiB");
		queue_row(b, qps, READ_CALL_WITH_LOCAL_INV, "a read of 4 KiB with LOCAL_INV");
	}
	symbol_put(adapter_qps);
}
