// SPDX-License-Identifier: GPL-2.0
/* The send queue: changes of its state, and waiting for them. */
#include "sq.h"

void fragbuf_sq_set_state(struct fragbuf_sq *sq, enum fragbuf_sq_state state)
{
	lockdep_assert_held(&sq->lock);
	if (sq->state == state)
		return;
	sq->state = state;
	sq->since = jiffies;
	WRITE_ONCE(sq->changes, sq->changes + 1);
	wake_up_all(&sq->wait);
}

/* @why is NULL for a drain. */
void fragbuf_sq_fail(struct fragbuf_sq *sq, const char *why)
{
	lockdep_assert_held(&sq->lock);
	if (fragbuf_sq_has_failed(sq))
		return;
	sq->why = why;
	fragbuf_sq_set_state(sq, FRAGBUF_SQ_FAILED);
	queue_work(fragbuf_free_wq, &sq->flush_work);
}

/* Ends one of @sq's users, after which it may be freed. */
void fragbuf_sq_leave(struct fragbuf_sq *sq)
{
	unsigned long flags;

	spin_lock_irqsave(&sq->lock, flags);
	if (!--sq->users && unlikely(sq->state == FRAGBUF_SQ_FLUSHED))
		wake_up_all(&sq->wait);
	spin_unlock_irqrestore(&sq->lock, flags);
}

/* Drops the lock until the state may have changed. Returns 0 or -EINTR. */
int fragbuf_sq_wait(struct fragbuf_sq *sq, bool killable, unsigned long *flags)
	__must_hold(&sq->lock)
{
	struct ib_cq *cq = sq->qp->send_cq;
	bool polls = sq->attr.poll || cq->poll_ctx == IB_POLL_DIRECT;
	long left = polls ? 1 : MAX_SCHEDULE_TIMEOUT;
	u32 seen = sq->changes;

	spin_unlock_irqrestore(&sq->lock, *flags);
	if (sq->attr.poll)
		sq->attr.poll(sq->attr.ctx);
	else if (polls)
		ib_process_cq_direct(cq, -1);

	if (killable)
		left = wait_event_killable_timeout(sq->wait, READ_ONCE(sq->changes) != seen, left);
	else
		wait_event_timeout(sq->wait, READ_ONCE(sq->changes) != seen, left);
	spin_lock_irqsave(&sq->lock, *flags);
	return left < 0 ? -EINTR : 0;
}
