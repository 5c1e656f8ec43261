// SPDX-License-Identifier: GPL-2.0
/* A channel's calls that lack something: an I/O, an MR, a buffer, a RECV, or their turn. */
#include "chan.h"

/* No event tells that memory or DMA addresses are free again, so a call retries this often. */
#define MEMORY_RETRY_PERIOD	DIV_ROUND_UP(HZ, 20)
/* A call starves once it has been woken this often, and has found no I/O or MRs. */
#define MAX_SLEEPS		8

/* Returns the first sender that sleeps in the line for a turn, or NULL. */
static struct fragbuf_turn_waiter *first_sleeper(struct fragbuf_channel *chan)
{
	struct fragbuf_turn_waiter *waiter;

	list_for_each_entry(waiter, &chan->line, link)
		if (waiter->task)
			return waiter;
	return NULL;
}

/* Gives the line the turns that were offered, and that nobody has come back for. */
void fragbuf_chan_turn_work(struct work_struct *work)
{
	struct fragbuf_channel *chan = container_of(work, struct fragbuf_channel, turn_work.work);
	struct fragbuf_sq *sq = chan->pub.sq;
	u32 count = 0;

	spin_lock_irq(&sq->queue.lock);
	swap(count, chan->nr_offered);
	while (count--)
		fragbuf_chan_end_turn(chan);
	spin_unlock_irq(&sq->queue.lock);
}

/* Tells all who wait, or have got -EAGAIN, to try again. */
void fragbuf_chan_event(void *ctx)
{
	struct fragbuf_channel *chan = ctx;
	struct fragbuf_sq *sq = chan->pub.sq;
	struct fragbuf_turn_waiter *waiter;
	unsigned long flags;
	bool refused;

	spin_lock_irqsave(&sq->queue.lock, flags);
	WRITE_ONCE(chan->events, chan->events + 1);
	wake_up_all(&chan->wait);
	if (fragbuf_sq_has_failed(sq)) {
		list_for_each_entry(waiter, &chan->line, link)
			if (waiter->task)
				wake_up_process(waiter->task);
	}
	refused = chan->refused;
	chan->refused = false;
	/* has_room() may only wake a thread, so the turn waits a little for that. */
	if (chan->nr_set_aside && !fragbuf_sq_has_failed(sq)) {
		chan->nr_offered += chan->nr_set_aside;
		chan->nr_set_aside = 0;
		mod_delayed_work(fragbuf_free_wq, &chan->turn_work, FRAGBUF_SQ_IDLE_PERIOD);
	}
	spin_unlock_irqrestore(&sq->queue.lock, flags);

	if (refused && chan->attr.has_room)
		chan->attr.has_room(chan->attr.ctx);
}

/* The same, for a caller that holds a lock. */
void fragbuf_chan_event_soon(void *ctx)
{
	struct fragbuf_channel *chan = ctx;

	mod_delayed_work(fragbuf_free_wq, &chan->event_work, 0);
}

void fragbuf_chan_event_work(struct work_struct *work)
{
	fragbuf_chan_event(container_of(work, struct fragbuf_channel, event_work.work));
}

/* Makes a destroy wait for a call that may be about to sleep. */
void fragbuf_chan_count_call(struct fragbuf_chan_call *call)
{
	struct fragbuf_sq *sq = call->chan->pub.sq;

	lockdep_assert_held(&sq->queue.lock);

	if (!call->counted)
		sq->nr_waiting++;
	call->counted = true;
}

/* This is the call's last use of the channel. */
void fragbuf_chan_end_call(struct fragbuf_chan_call *call)
{
	struct fragbuf_sq *sq;
	unsigned long flags;

	if (!call->counted)
		return;
	sq = call->chan->pub.sq;
	spin_lock_irqsave(&sq->queue.lock, flags);
	if (call->nr_sleeps > MAX_SLEEPS) {
		WRITE_ONCE(call->chan->nr_starving, call->chan->nr_starving - 1);
		fragbuf_chan_event_soon(call->chan);
	}
	fragbuf_sq_stop_waiting(sq);
	spin_unlock_irqrestore(&sq->queue.lock, flags);
}

static int sleep_until_event(struct fragbuf_chan_call *call)
{
	struct fragbuf_wait wait = FRAGBUF_WAIT(TASK_KILLABLE, MAX_SCHEDULE_TIMEOUT);
	struct fragbuf_channel *chan = call->chan;
	struct fragbuf_sq *sq = chan->pub.sq;
	DECLARE_WAITQUEUE(entry, current);
	int err = 0;

	fragbuf_chan_count_call(call);
	add_wait_queue(&chan->wait, &entry);
	while (!err && chan->events == call->events && !fragbuf_sq_has_failed(sq))
		err = fragbuf_wait_step(&wait, sq->queue.poller, &sq->queue.lock);
	remove_wait_queue(&chan->wait, &entry);
	return err;
}

/**
 * fragbuf_chan_wait_for_event() - decide what follows an attempt that has failed
 * @call: the call
 * @lack: the attempt's error
 *
 * Return: 0 if the caller is to try again; -EAGAIN, which has_room() follows; or the error
 * to return.
 */
int fragbuf_chan_wait_for_event(struct fragbuf_chan_call *call, int lack)
{
	struct fragbuf_channel *chan = call->chan;
	struct fragbuf_sq *sq = chan->pub.sq;
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&sq->queue.lock, flags);
	/* The caller has said that more follows, and may not come back. */
	fragbuf_sq_post_batch(sq);
	if (lack == -ENOMEM) {
		/* Unsignaled SENDs may hold buffers, or DMA addresses. */
		fragbuf_sq_signal(sq);
		queue_delayed_work(fragbuf_free_wq, &chan->event_work, MEMORY_RETRY_PERIOD);
	}

	if (lack != -EAGAIN && lack != -ENOMEM) {
		err = lack;
	} else if (fragbuf_sq_has_failed(sq)) {
		err = -ENOTCONN;
	} else if (fragbuf_chan_may_wait(call)) {
		err = sleep_until_event(call);
	} else if (chan->events == call->events) {
		chan->refused = true;
		err = -EAGAIN;
	}
	call->events = chan->events;
	spin_unlock_irqrestore(&sq->queue.lock, flags);
	return err;
}

/* The same for a call that lacks an I/O or MRs, which others yield to once it starves. */
int fragbuf_chan_wait_for_io(struct fragbuf_chan_call *call, int lack)
{
	struct fragbuf_channel *chan = call->chan;

	if (call->counted && call->nr_sleeps <= MAX_SLEEPS && call->nr_sleeps++ == MAX_SLEEPS) {
		spin_lock_irq(&chan->pub.sq->queue.lock);
		WRITE_ONCE(chan->nr_starving, chan->nr_starving + 1);
		spin_unlock_irq(&chan->pub.sq->queue.lock);
	}
	return fragbuf_chan_wait_for_event(call, lack);
}

/* Where a waiter has to poll the CQ, only the first that sleeps in line does. */
static void wake_next_poller(struct fragbuf_channel *chan)
{
	if (first_sleeper(chan) && chan->pub.sq->queue.poller->by_waiter)
		wake_up_process(first_sleeper(chan)->task);
}

/* Gets one of the depth turns that a request needs from its send to its reply. */
int fragbuf_chan_take_turn(struct fragbuf_chan_call *call)
{
	struct fragbuf_wait wait = FRAGBUF_WAIT(TASK_KILLABLE, MAX_SCHEDULE_TIMEOUT);
	struct fragbuf_turn_waiter waiter = { .task = current };
	struct fragbuf_channel *chan = call->chan;
	struct fragbuf_sq *sq = chan->pub.sq;
	int err = 0;

	if (fragbuf_sq_has_failed(sq))
		return -ENOTCONN;
	if (chan->nr_turns < chan->attr.depth) {
		chan->nr_turns++;
		return 0;
	}
	/* A sender that was refused may come back as one that waits. */
	if (chan->nr_offered && (!fragbuf_chan_may_wait(call) || !first_sleeper(chan))) {
		chan->nr_offered--;
		return 0;
	}
	if (!fragbuf_chan_may_wait(call)) {
		chan->refused = true;
		if (chan->attr.has_room && list_empty(&chan->refused_place.link))
			list_add_tail(&chan->refused_place.link, &chan->line);
		return -EAGAIN;
	}

	fragbuf_sq_post_batch(sq);
	fragbuf_chan_count_call(call);
	list_add_tail(&waiter.link, &chan->line);
	while (!list_empty(&waiter.link)) {
		struct fragbuf_poller *poller = NULL;

		if (first_sleeper(chan) == &waiter)
			poller = sq->queue.poller;
		if (fragbuf_sq_has_failed(sq))
			err = -ENOTCONN;
		else
			err = fragbuf_wait_step(&wait, poller, &sq->queue.lock);
		if (err) {
			list_del(&waiter.link);
			wake_next_poller(chan);
			return err;
		}
	}
	return 0;
}

/* Ends a turn that someone else may want. No new send takes it until has_room() is due. */
void fragbuf_chan_pass_turn(struct fragbuf_channel *chan)
{
	struct fragbuf_turn_waiter *waiter;

	waiter = list_first_entry_or_null(&chan->line, struct fragbuf_turn_waiter, link);
	if (!waiter) {
		chan->nr_turns--;
		fragbuf_chan_event_soon(chan);
		return;
	}
	list_del_init(&waiter->link);
	if (waiter->task) {
		wake_up_process(waiter->task);
		wake_next_poller(chan);
	} else {
		chan->nr_set_aside++;
		chan->refused = true;
		fragbuf_chan_event_soon(chan);
	}
}

__poll_t fragbuf_chan_poll(struct fragbuf_chan *pub)
{
	struct fragbuf_channel *chan = to_fragbuf_channel(pub);
	struct fragbuf_sq *sq = pub->sq;
	__poll_t mask = 0;

	if (sq->queue.poller->by_waiter)
		fragbuf_poller_poll(sq->queue.poller);

	if (READ_ONCE(pub->rq->stream))
		mask |= EPOLLIN;
	if (fragbuf_sq_has_failed(sq) || READ_ONCE(pub->rq->stopped))
		mask |= EPOLLERR;
	else if (READ_ONCE(sq->state) == FRAGBUF_SQ_OPEN &&
		 READ_ONCE(sq->room) > chan->sizes.mrs_per_io * chan->attr.max_ios &&
		 READ_ONCE(chan->nr_turns) - READ_ONCE(chan->nr_offered) < chan->attr.depth)
		mask |= EPOLLOUT;
	return mask;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_chan_poll);
