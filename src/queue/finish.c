// SPDX-License-Identifier: GPL-2.0
/*
 * The send queue: giving a request's memory back. It is on no list by now, so it needs
 * no lock. Each step that must sleep goes to a worker, which carries on from there.
 */
#include "sq.h"

static void carry_on(void *ctx, int err)
{
	struct fragbuf_req *req = ctx;

	if (err)
		req->err = -EBUSY;
	fragbuf_sq_finish(req);
}

/* Returns false if a worker has taken over. */
static bool finish_io(struct fragbuf_req *req, struct fragbuf_io *io)
{
	if (likely(!io->nr_live && !fragbuf_io_finish_sleeps(io) && !fragbuf_io_finish(io, NULL)))
		return true;
	/* Only a client that has aborted the I/O behind the queue's back makes this fail. */
	if (!fragbuf_io_end_async(io, carry_on, req))
		return false;
	req->err = -EBUSY;
	return true;
}

static noinline void doom_mr(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	unsigned long flags;

	spin_lock_irqsave(&sq->lock, flags);
	list_add_tail(&req->link, &sq->doomed);
	queue_work(fragbuf_free_wq, &sq->doom_work);
	spin_unlock_irqrestore(&sq->lock, flags);
}

static void take_back(struct fragbuf_req *req)
{
	if (req->buf[0] && req->received && !req->err)
		req->err = fragbuf_received(req->buf[0], req->received);
	if (req->buf[0])
		fragbuf_sent(req->buf[0]);
	if (req->buf[1])
		fragbuf_sent(req->buf[1]);
}

void fragbuf_sq_finish(struct fragbuf_req *req)
{
	struct fragbuf_sq *sq = req->sq;

	while (req->next_io < FRAGBUF_REQ_IOS) {
		struct fragbuf_io *io = req->io[req->next_io++];

		if (io && !finish_io(req, io))
			return;
	}
	if (req->mr) {
		if (req->mr_live) {
			doom_mr(sq, req);
			return;
		}
		fragbuf_mr_put(req->mr);
		req->mr = NULL;
	}
	take_back(req);

	/* A second end may be looking at this. */
	WRITE_ONCE(req->sq, NULL);
	req->done(req, req->err);
	fragbuf_sq_leave(sq);
}

void fragbuf_sq_destroy_mrs(struct work_struct *work)
{
	struct fragbuf_sq *sq = container_of(work, struct fragbuf_sq, doom_work);
	struct fragbuf_req *req, *next;
	LIST_HEAD(doomed);

	spin_lock_irq(&sq->lock);
	list_splice_init(&sq->doomed, &doomed);
	spin_unlock_irq(&sq->lock);

	list_for_each_entry_safe(req, next, &doomed, link) {
		int err = fragbuf_deregister(req->mr);

		req->mr = NULL;
		req->mr_live = false;
		carry_on(req, err);
	}
}
