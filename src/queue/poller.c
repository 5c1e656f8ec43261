// SPDX-License-Identifier: GPL-2.0
/* Waiting for completions, whoever polls the CQ: the RDMA core, the client, or the waiter. */
#include <linux/hrtimer.h>
#include <linux/sched/signal.h>

#include "poller.h"

/*
 * A waiter that polls does so without a pause for a few round trips. After that it
 * sleeps between polls, for an eighth of the time that it has waited so far.
 */
#define SPIN_NS		(100 * NSEC_PER_USEC)
#define PAUSE_SHARE	8
#define MAX_PAUSE_NS	NSEC_PER_MSEC

void fragbuf_poller_init(struct fragbuf_poller *poller, struct ib_cq *cq, void (*poll)(void *ctx),
			 void *ctx)
{
	poller->cq = cq;
	poller->poll = poll;
	poller->ctx = ctx;
	poller->by_waiter = poll || fragbuf_cq_is_direct(cq);
}

/* Returns false if another task is polling. One at a time keeps the completions in order. */
bool fragbuf_poller_poll(struct fragbuf_poller *poller)
{
	if (cmpxchg(&poller->owner, NULL, current))
		return false;

	if (poller->poll)
		poller->poll(poller->ctx);
	else
		ib_process_cq_direct(poller->cq, -1);

	/* Pairs with the next poller's cmpxchg(). */
	smp_store_release(&poller->owner, NULL);
	return true;
}

/* Has the CQ polled soon. A dead adapter raises no interrupt, though its driver has CQEs. */
void fragbuf_poller_kick(struct fragbuf_poller *poller)
{
	if (poller->by_waiter)
		fragbuf_poller_poll(poller);
	else if (fragbuf_core_polls_cq(poller->cq))
		fragbuf_cq_kick(poller->cq);
}

/* Returns once every completion that the driver has now has been handled. */
void fragbuf_poller_sync(struct fragbuf_poller *poller)
{
	if (poller->by_waiter) {
		while (!fragbuf_poller_poll(poller))
			usleep_range(50, 500);
	} else if (fragbuf_core_polls_cq(poller->cq)) {
		/* A poll that is just ending would swallow the kick. */
		fragbuf_cq_wait_for_poll(poller->cq);
		fragbuf_cq_kick(poller->cq);
		fragbuf_cq_wait_for_poll(poller->cq);
	}
}

/* Whether the caller may be handling a completion, and so must not wait for another. */
bool fragbuf_poller_in_handler(const struct fragbuf_poller *poller)
{
	return !in_task() || READ_ONCE(poller->owner) == current ||
	       fragbuf_in_cq_worker(poller->cq);
}

/* The task's state has been set, so that a wake-up ends the pause. */
static void pause_between_polls(const struct fragbuf_wait *wait)
{
	u64 waited = ktime_get_ns() - wait->since_ns;
	ktime_t pause = min_t(u64, waited / PAUSE_SHARE, MAX_PAUSE_NS);

	if (waited > SPIN_NS) {
		schedule_hrtimeout_range(&pause, pause / 2, HRTIMER_MODE_REL);
		return;
	}
	__set_current_state(TASK_RUNNING);
	cond_resched();
}

/**
 * fragbuf_wait_step() - drop a lock until a condition may have changed
 * @wait: the wait
 * @poller: the CQ whose completions change it, or NULL if the caller need not poll
 * @lock: held with interrupts off. Whoever makes the condition true wakes the caller under it.
 *
 * Context: May sleep.
 * Return: 0 if the caller is to look at the condition again; -EINTR; or -ETIMEDOUT.
 */
int fragbuf_wait_step(struct fragbuf_wait *wait, struct fragbuf_poller *poller, spinlock_t *lock)
	__must_hold(lock)
{
	bool polls = poller && poller->by_waiter;
	long left = MAX_SCHEDULE_TIMEOUT;
	bool first = !wait->begun;

	if (first) {
		wait->begun = true;
		wait->since = jiffies;
		wait->since_ns = polls ? ktime_get_ns() : 0;
	}
	if (signal_pending_state(wait->state, current))
		return -EINTR;
	if (wait->timeout < MAX_SCHEDULE_TIMEOUT) {
		left = wait->timeout - min(wait->timeout, jiffies - wait->since);
		/* Even a timeout of 0 allows one poll. */
		if (!left && !(polls && first))
			return -ETIMEDOUT;
	}

	if (!polls || !first)
		set_current_state(wait->state);
	spin_unlock_irq(lock);
	if (polls) {
		if (!first)
			pause_between_polls(wait);
		fragbuf_poller_poll(poller);
	} else {
		schedule_timeout(left);
	}
	spin_lock_irq(lock);
	return 0;
}
