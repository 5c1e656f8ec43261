// SPDX-License-Identifier: GPL-2.0
/*
 * The send queue: who gets room when there is too little.
 *
 * LOCAL_INVs go first, since their requests hold memory. Posts then get room in the order in
 * which they asked for it, and each sleeper is woken only when its room has been put by. All
 * who got -EAGAIN share one place in that line. Their room is set aside for a short while,
 * since has_room() may only wake a thread that posts later.
 */
#include "sq.h"

/* Where a waiter has to poll the CQ, only this one does. */
static struct fragbuf_sq_waiter *first_sleeper(struct fragbuf_sq *sq)
{
	struct fragbuf_sq_waiter *waiter;

	list_for_each_entry(waiter, &sq->line, link)
		if (waiter->task)
			return waiter;
	return NULL;
}

/* Gives back room that was taken and not used. The caller may be in no state to call back. */
void fragbuf_sq_return_room(struct fragbuf_sq *sq, u32 nr_wrs)
{
	lockdep_assert_held(&sq->queue.lock);

	sq->room += nr_wrs;
	if (sq->state == FRAGBUF_SQ_FULL)
		queue_work(fragbuf_free_wq, &sq->room_work);
}

static int sleep_in_line(struct fragbuf_sq *sq, u32 nr_wrs)
{
	struct fragbuf_wait wait = FRAGBUF_WAIT(TASK_KILLABLE, MAX_SCHEDULE_TIMEOUT);
	struct fragbuf_sq_waiter waiter = { .task = current, .nr_wrs = nr_wrs };
	int err = 0;

	list_add_tail(&waiter.link, &sq->line);
	sq->nr_waiting++;
	while (!err && !list_empty(&waiter.link) && !fragbuf_sq_has_failed(sq)) {
		struct fragbuf_poller *poller = NULL;

		if (first_sleeper(sq) == &waiter)
			poller = sq->queue.poller;
		err = fragbuf_wait_step(&wait, poller, &sq->queue.lock);
	}
	fragbuf_sq_stop_waiting(sq);

	if (list_empty(&waiter.link)) {
		sq->room += nr_wrs;
	} else {
		list_del(&waiter.link);
		/* Those behind may fit in what this one was waiting for. */
		fragbuf_sq_return_room(sq, 0);
	}
	return fragbuf_sq_has_failed(sq) ? -ENOTCONN : err;
}

/**
 * fragbuf_sq_find_room() - get room for a post that has not found it at once
 * @sq: the queue, whose lock may be dropped meanwhile
 * @nr_wrs: the length of the post
 * @gfp: says whether to wait
 *
 * Return: 0, and the post fits for as long as the lock is held; -EAGAIN; -EINTR; or -ENOTCONN.
 */
int fragbuf_sq_find_room(struct fragbuf_sq *sq, u32 nr_wrs, gfp_t gfp)
{
	bool may_wait = gfpflags_allow_blocking(gfp) && !fragbuf_sq_in_callback(sq);

	lockdep_assert_held(&sq->queue.lock);

	if (fragbuf_sq_has_room(sq, nr_wrs))
		return 0;
	/* No completion comes for work requests that the driver has not been given. */
	fragbuf_sq_post_batch(sq);
	if (fragbuf_sq_has_failed(sq))
		return -ENOTCONN;

	fragbuf_sq_set_state(sq, FRAGBUF_SQ_FULL);
	if (may_wait)
		return sleep_in_line(sq, nr_wrs);

	if (nr_wrs <= sq->set_aside) {
		sq->set_aside -= nr_wrs;
		sq->room += nr_wrs;
		return 0;
	}
	sq->refused.nr_wrs = max(sq->refused.nr_wrs, nr_wrs);
	if (list_empty(&sq->refused.link))
		list_add_tail(&sq->refused.link, &sq->line);
	return -EAGAIN;
}

/* Serves the line of a FULL queue. Returns true if the caller is to call has_room(). */
bool fragbuf_sq_hand_out_room(struct fragbuf_sq *sq)
{
	struct fragbuf_sq_waiter *waiter, *next;
	bool has_room = false;

	lockdep_assert_held(&sq->queue.lock);

	if (sq->must_signal)
		fragbuf_sq_signal(sq);
	if (sq->state != FRAGBUF_SQ_FULL || sq->must_signal || !fragbuf_sq_post_waiting_invs(sq))
		return false;

	list_for_each_entry_safe(waiter, next, &sq->line, link) {
		if (waiter->nr_wrs > sq->room)
			break;
		sq->room -= waiter->nr_wrs;
		list_del_init(&waiter->link);
		if (waiter->task) {
			wake_up_process(waiter->task);
		} else {
			sq->set_aside += waiter->nr_wrs;
			waiter->nr_wrs = 0;
			has_room = sq->attr.has_room;
		}
	}

	if (list_empty(&sq->line)) {
		sq->room += sq->set_aside;
		sq->set_aside = 0;
		fragbuf_sq_set_state(sq, FRAGBUF_SQ_OPEN);
		return has_room;
	}
	if (sq->set_aside && !sq->timer_armed)
		fragbuf_sq_arm_timer(sq);
	waiter = first_sleeper(sq);
	if (waiter && sq->queue.poller->by_waiter)
		wake_up_process(waiter->task);
	return has_room;
}

void fragbuf_sq_room_work(struct work_struct *work)
{
	struct fragbuf_sq *sq = container_of(work, struct fragbuf_sq, room_work);
	bool has_room;

	spin_lock_irq(&sq->queue.lock);
	has_room = fragbuf_sq_hand_out_room(sq);
	spin_unlock_irq(&sq->queue.lock);
	if (atomic_xchg(&sq->mrs_are_back, 0) || has_room)
		sq->attr.has_room(sq->attr.ctx);
}

void fragbuf_sq_arm_timer(struct fragbuf_sq *sq)
{
	lockdep_assert_held(&sq->queue.lock);

	sq->timer_armed = true;
	sq->head_when_armed = sq->head;
	queue_delayed_work(fragbuf_free_wq, &sq->idle_work, FRAGBUF_SQ_IDLE_PERIOD);
}

/* Takes back room that was set aside, and has an idle queue's unsignaled buffers come back. */
void fragbuf_sq_idle_work(struct work_struct *work)
{
	struct fragbuf_sq *sq = container_of(work, struct fragbuf_sq, idle_work.work);

	spin_lock_irq(&sq->queue.lock);
	sq->timer_armed = false;
	if (sq->set_aside)
		fragbuf_sq_return_room(sq, sq->set_aside);
	sq->set_aside = 0;

	if (sq->head == sq->head_when_armed)
		fragbuf_sq_signal(sq);
	else if (sq->unsignaled && !fragbuf_sq_has_failed(sq))
		fragbuf_sq_arm_timer(sq);
	spin_unlock_irq(&sq->queue.lock);
}
