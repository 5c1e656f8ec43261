// SPDX-License-Identifier: GPL-2.0
/* The receive queue: reading the messages that the client has left in the stream. */
#include <fragbuf/copy.h>

#include "rq.h"

/* Copies from the stream until that is empty or @to is full. */
static ssize_t copy_stream(struct fragbuf_rq *rq, struct iov_iter *to)
{
	struct fragbuf_recv *slot;
	ssize_t done = 0, part;

	lockdep_assert_held(&rq->read_mutex);

	spin_lock_irq(&rq->queue.lock);
	slot = rq->stream;
	spin_unlock_irq(&rq->queue.lock);

	while (slot && iov_iter_count(to)) {
		struct fragbuf_recv *next;

		part = fragbuf_drain(slot->buf, rq->stream_offset, to);
		if (part <= 0)
			return done ? done : part;
		done += part;
		rq->stream_offset += part;
		if (rq->stream_offset < slot->buf->len)
			break;

		spin_lock_irq(&rq->queue.lock);
		next = fragbuf_recv_next(slot);
		WRITE_ONCE(rq->stream, next);
		spin_unlock_irq(&rq->queue.lock);
		rq->stream_offset = 0;
		fragbuf_rq_recycle(rq, slot);
		slot = next;
	}
	return done;
}

/* The bytes that a reader waits for may be the answer to a SEND that has been held back. */
static void ring_doorbell(struct fragbuf_sq *sq)
{
	spin_lock_irq(&sq->queue.lock);
	fragbuf_sq_post_batch(sq);
	spin_unlock_irq(&sq->queue.lock);
}

static int wait_for_bytes(struct fragbuf_rq *rq, struct fragbuf_wait *wait)
{
	DECLARE_WAITQUEUE(entry, current);
	int err = 0;

	if (rq->attr.sq)
		ring_doorbell(rq->attr.sq);
	add_wait_queue(&rq->wait, &entry);
	spin_lock_irq(&rq->queue.lock);
	while (!rq->stream && !err) {
		if (rq->stopped)
			err = -ENOTCONN;
		else
			err = fragbuf_wait_step(wait, rq->queue.poller, &rq->queue.lock);
	}
	spin_unlock_irq(&rq->queue.lock);
	remove_wait_queue(&rq->wait, &entry);
	return err == -ETIMEDOUT && !wait->timeout ? -EAGAIN : err;
}

static bool in_callback(const struct fragbuf_rq *rq)
{
	if (fragbuf_in_callback() || (rq->attr.sq && fragbuf_sq_in_callback(rq->attr.sq)))
		return true;
	return fragbuf_poller_in_handler(rq->queue.poller) || current_work() == &rq->work.work;
}

ssize_t fragbuf_rq_read(struct fragbuf_rq *rq, struct iov_iter *to, unsigned long timeout)
{
	struct fragbuf_wait wait = FRAGBUF_WAIT(TASK_KILLABLE, timeout);
	ssize_t done = 0;

	if (in_callback(rq))
		return -EDEADLK;
	if (iov_iter_rw(to) != READ)
		return -EINVAL;
	might_sleep();

	spin_lock_irq(&rq->queue.lock);
	rq->nr_users++;
	spin_unlock_irq(&rq->queue.lock);

	/* Another reader may take the bytes first. */
	while (!done && iov_iter_count(to)) {
		if (!READ_ONCE(rq->stream))
			done = wait_for_bytes(rq, &wait);
		if (!done)
			done = mutex_lock_killable(&rq->read_mutex);
		if (done)
			break;
		done = copy_stream(rq, to);
		mutex_unlock(&rq->read_mutex);
	}

	spin_lock_irq(&rq->queue.lock);
	fragbuf_rq_drop_user(rq);
	spin_unlock_irq(&rq->queue.lock);
	return done;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_rq_read);
