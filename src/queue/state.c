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

/* For a caller that may sleep: drops the lock until a change is likely. Returns 0 or -EINTR. */
int fragbuf_sq_wait(struct fragbuf_sq *sq, bool killable)
	__must_hold(&sq->lock)
{
	struct ib_cq *cq = sq->qp->send_cq;
	bool polls = sq->attr.poll || cq->poll_ctx == IB_POLL_DIRECT;
	long left = polls ? 1 : MAX_SCHEDULE_TIMEOUT;
	u32 seen = sq->changes;

	spin_unlock_irq(&sq->lock);
	if (sq->attr.poll)
		sq->attr.poll(sq->attr.ctx);
	else if (polls)
		ib_process_cq_direct(cq, -1);

	if (killable)
		left = wait_event_killable_timeout(sq->wait, READ_ONCE(sq->changes) != seen, left);
	else
		wait_event_timeout(sq->wait, READ_ONCE(sq->changes) != seen, left);
	spin_lock_irq(&sq->lock);
	return left < 0 ? -EINTR : 0;
}
