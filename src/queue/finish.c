// SPDX-License-Identifier: GPL-2.0
/*
 * The send queue: giving a request's memory back. It is on no list by now, so it needs
 * no lock. Each step that must sleep goes to a worker, which carries on from there.
 */
#include "sq.h"

static void carry_on(void *req, int err)
{
	__fragbuf_sq_finish(req);
}

static bool worker_takes_over(struct fragbuf_req *req, struct fragbuf_io *io)
{
	if (!io || fragbuf_sq_finish_io(io))
		return false;
	/* One that the worker has left STUCK comes here again. */
	if (io->state != FRAGBUF_IO_STUCK && !fragbuf_io_end_async(io, carry_on, req))
		return true;
	req->err = -EBUSY;
	return false;
}

static void doom_mr(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	unsigned long flags;

	spin_lock_irqsave(&sq->lock, flags);
	list_add_tail(&req->link, &sq->doomed);
	queue_work(fragbuf_free_wq, &sq->doom_work);
	spin_unlock_irqrestore(&sq->lock, flags);
}

static void take_back(struct fragbuf_req *req)
{
	if (req->buf[0]) {
		if (req->received && !req->err)
			req->err = fragbuf_received(req->buf[0], req->received);
		fragbuf_sent(req->buf[0]);
	}
	if (req->buf[1])
		fragbuf_sent(req->buf[1]);
}

void __fragbuf_sq_finish(struct fragbuf_req *req)
{
	struct fragbuf_sq *sq = req->sq;

	if (worker_takes_over(req, req->io[0]) || worker_takes_over(req, req->io[1]))
		return;
	if (req->mr) {
		if (req->mr_live) {
			doom_mr(sq, req);
			return;
		}
		fragbuf_mr_put(req->mr);
		req->mr = NULL;
	}
	take_back(req);
	fragbuf_sq_call_done(sq, req, req->err);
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
		if (fragbuf_deregister(req->mr))
			req->err = -EBUSY;
		req->mr = NULL;
		__fragbuf_sq_finish(req);
	}
}
