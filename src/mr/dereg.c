// SPDX-License-Identifier: GPL-2.0
/*
 * Deregistering an MR, and what happens when its driver refuses.
 *
 * An MR's user either destroys it with fragbuf_mr_destroy(), or hands it to its pool's
 * worker with fragbuf_mr_queue_dereg(). A driver can refuse; irdma refuses every MR during
 * a reset. The MR is then what the manual calls stuck: its rkey may still work, so it keeps
 * its memory. Two steps follow:
 *
 * 1. fragbuf_mr_mark_dereg_failed() logs the refusal, and has the pool replace the MR.
 * 2. fragbuf_mr_retry_or_leak() takes the MR from its user. As long as its pool exists its PD
 *    does too, so the pool tries again at growing intervals. An MR without a pool is leaked
 *    instead: it holds its memory, and this module, until the device has gone.
 *
 * fragbuf_deregister() and the worker take both steps at once. An I/O takes the first in
 * abort_mr() of io/end.c, and keeps the MR for another abort until the I/O is freed.
 * fragbuf_try_deregister() takes neither. If the memory is the caller's, the wrap or the I/O
 * gives it back through map/detach.c; nothing in this file does that.
 */
#include <linux/module.h>

#include "../compat/verbs.h"
#include "mr_pool.h"

#define MAX_RETRY_DELAY	(10 * HZ)
/* Once a driver has spent this long on refusals, the other stuck MRs wait for the next round. */
#define MAX_TIME_ON_REFUSALS	(HZ / 10)

/* Stops counting an MR as one of the pool's usable ones, so that it can be replaced. */
static void remove_from_total(struct fragbuf_mr_pool *pool)
{
	lockdep_assert_held(&pool->core.lock);

	pool->core.total--;
	if (!pool->core.dead)
		pool->replaced++;
}

static void queue_dereg_work(struct fragbuf_mr_pool *pool)
{
	/* The worker takes the lock before it drops this reference. */
	lockdep_assert_held(&pool->core.lock);

	if (queue_work(fragbuf_pool_wq, &pool->dereg_work))
		kref_get(&pool->core.refs);
}

/*
 * An MR with a length of 0 is left out of the trace. An IDLE MR's last range was traced as
 * deregistered when the MR was put back, and must not appear a second time.
 */
static void forget_old_range(struct fragbuf_mr *mr)
{
	if (mr->state == FRAGBUF_MR_IDLE)
		mr->len = 0;
}

static void mark_dereg_pending(struct fragbuf_mr *mr, int err)
{
	forget_old_range(mr);
	if (mr->len)
		fragbuf_mr_trace(fragbuf_key_doomed, mr, err);
	mr->state = FRAGBUF_MR_DEREG_PENDING;
}

/* Takes an MR that has been destroyed, or that is being leaked, off its pool's counts. */
static void leave_pool(struct fragbuf_mr *mr)
{
	struct fragbuf_mr_pool *pool = mr->pool;

	spin_lock_irq(&pool->core.lock);
	if (mr->state == FRAGBUF_MR_DEREG_PENDING)
		pool->nr_dereg_pending--;
	else
		remove_from_total(pool);
	pool->nr_dereg_failed -= mr->dereg_failed;
	fragbuf_mr_pool_queue_growth(pool);
	spin_unlock_irq(&pool->core.lock);
}

/* Destroys and frees an MR in any state, or returns the driver's error and changes nothing. */
int fragbuf_mr_destroy(struct fragbuf_mr *mr)
{
	int err;

	forget_old_range(mr);
	err = fragbuf_mr_dereg(mr);
	if (err)
		return err;
	if (mr->pool)
		leave_pool(mr);
	fragbuf_mr_free(mr);
	return 0;
}

/* Records that the driver has refused to destroy @mr. It is still the caller's, but unusable. */
void fragbuf_mr_mark_dereg_failed(struct fragbuf_mr *mr, int err)
{
	bool was_pending = mr->state == FRAGBUF_MR_DEREG_PENDING;
	struct fragbuf_mr_pool *pool = mr->pool;

	if (mr->dereg_failed)
		return;
	if (!was_pending)
		mark_dereg_pending(mr, err);
	mr->dereg_failed = true;
	fragbuf_mr_note_change(mr);
	fragbuf_count(FRAGBUF_STUCK_MRS, 1);
	ibdev_err_ratelimited(mr->dev->ib, FRAGBUF_NAME
			      ": cannot deregister key %#x (error %d); its memory is kept\n",
			      mr->ib->rkey, err);
	if (!pool)
		return;

	spin_lock_irq(&pool->core.lock);
	if (!was_pending) {
		remove_from_total(pool);
		pool->nr_dereg_pending++;
	}
	/* Further stuck MRs are not replaced, so request_growth() may now fail a waiter. */
	if (++pool->nr_dereg_failed > FRAGBUF_MAX_STUCK_MRS) {
		WRITE_ONCE(pool->cannot_grow, true);
		fragbuf_pool_core_wake_all(&pool->core);
	}
	fragbuf_mr_pool_queue_growth(pool);
	spin_unlock_irq(&pool->core.lock);
}

/* Keeps @mr and its memory until the device has gone, when device_gone() in mr.c frees them. */
static void leak(struct fragbuf_mr *mr)
{
	struct fragbuf_mr_pool *pool = mr->pool;

	if (pool) {
		leave_pool(mr);
		fragbuf_mr_track(mr, pool->core.object.module);
		mr->pool = NULL;
		fragbuf_pool_core_unref(&pool->core);
	}
	/* If the module is being unloaded, the memory stays for good, which is safe. */
	if (try_module_get(THIS_MODULE))
		fragbuf_object_watch(&mr->object);
}

/*
 * Gives up an MR that the driver has just refused with @err. The caller has left a reference in
 * mr->buf or mr->map on any memory that the MR reaches.
 */
void fragbuf_mr_retry_or_leak(struct fragbuf_mr *mr, int err)
{
	struct fragbuf_mr_pool *pool = mr->pool;
	bool will_retry = false;

	fragbuf_mr_mark_dereg_failed(mr, err);
	if (pool) {
		spin_lock_irq(&pool->core.lock);
		will_retry = !pool->no_more_retries;
		if (will_retry)
			list_add_tail(&mr->item.link, &pool->retry_list);
		if (!pool->core.dead)
			queue_delayed_work(fragbuf_pool_wq, &pool->retry, pool->retry_delay);
		spin_unlock_irq(&pool->core.lock);
	}
	if (!will_retry)
		leak(mr);
}

/*
 * Gives up an MR that a work request in a running QP may still name. rxe would follow a REG_MR's
 * pointer to it, so it is not destroyed before its pool is, which comes after the QP.
 */
void fragbuf_mr_hold_for_driver(struct fragbuf_mr *mr)
{
	struct fragbuf_mr_pool *pool = mr->pool;
	bool kept = false;

	mr->item.state = FRAGBUF_ITEM_USED;
	fragbuf_mr_unhash(mr);
	fragbuf_mr_mark_dereg_failed(mr, -EBUSY);
	if (pool) {
		spin_lock_irq(&pool->core.lock);
		kept = !pool->core.refuses_puts;
		if (kept)
			list_add_tail(&mr->item.link, &pool->held_list);
		spin_unlock_irq(&pool->core.lock);
	}
	if (!kept)
		leak(mr);
}

static void add_to_dereg_list(struct fragbuf_mr_pool *pool, struct fragbuf_mr *mr)
{
	mark_dereg_pending(mr, 0);
	mr->item.state = FRAGBUF_ITEM_USED;
	list_add_tail(&mr->item.link, &pool->dereg_list);
	pool->nr_dereg_pending++;
	queue_dereg_work(pool);
}

/* As fragbuf_mr_queue_dereg(), for a caller that holds the pool's lock. */
void __fragbuf_mr_queue_dereg(struct fragbuf_mr *mr)
{
	remove_from_total(mr->pool);
	add_to_dereg_list(mr->pool, mr);
	fragbuf_mr_pool_queue_growth(mr->pool);
}

/*
 * Has a pool's MR destroyed and replaced, from any context. The caller has left a reference in
 * mr->buf or mr->map on any memory that the MR reaches.
 */
void fragbuf_mr_queue_dereg(struct fragbuf_mr *mr)
{
	struct fragbuf_pool_core *core = &mr->pool->core;
	unsigned long flags;

	spin_lock_irqsave(&core->lock, flags);
	__fragbuf_mr_queue_dereg(mr);
	spin_unlock_irqrestore(&core->lock, flags);
}

/* Has idle MRs destroyed that the core found to be too many. They are not replaced. */
void fragbuf_mr_pool_free_list(struct fragbuf_pool_core *core, struct list_head *items,
			       enum fragbuf_context ctx)
{
	struct fragbuf_mr_pool *pool = fragbuf_core_to_mr_pool(core);
	struct fragbuf_mr *mr, *next;
	unsigned long flags;

	spin_lock_irqsave(&core->lock, flags);
	list_for_each_entry_safe(mr, next, items, item.link)
		add_to_dereg_list(pool, mr);
	pool->target = clamp(core->total, core->min, pool->target);
	spin_unlock_irqrestore(&core->lock, flags);
}

/*
 * Drivers allocate to deregister, and here they may use the emergency reserves. Write-back may be
 * waiting for this MR's replacement, which a device with no MR to spare can make only afterwards.
 */
static int destroy_or_retry(struct fragbuf_mr *mr)
{
	unsigned int scope = fragbuf_driver_reserves_open();
	int err = fragbuf_mr_destroy(mr);

	fragbuf_driver_reserves_close(scope);
	if (err)
		fragbuf_mr_retry_or_leak(mr, err);
	cond_resched();
	return err;
}

/* One run takes only the MRs that were there at its start, so that a flush of it ends. */
void fragbuf_mr_pool_dereg_work(struct work_struct *work)
{
	struct fragbuf_mr_pool *pool = container_of(work, struct fragbuf_mr_pool, dereg_work);
	struct fragbuf_mr *mr, *next;
	LIST_HEAD(mrs);

	spin_lock_irq(&pool->core.lock);
	list_splice_init(&pool->dereg_list, &mrs);
	spin_unlock_irq(&pool->core.lock);

	list_for_each_entry_safe(mr, next, &mrs, item.link)
		destroy_or_retry(mr);
	fragbuf_pool_core_unref(&pool->core);
}

/* Tries the stuck MRs again, and returns the driver's error if one is left. */
int fragbuf_mr_pool_retry_now(struct fragbuf_mr_pool *pool)
{
	unsigned long time_on_refusals = 0;
	struct fragbuf_mr *mr, *next;
	int last_err = 0;
	LIST_HEAD(mrs);

	mutex_lock(&pool->retrying);
	spin_lock_irq(&pool->core.lock);
	list_splice_init(&pool->retry_list, &mrs);
	pool->retry_delay = min_t(unsigned long, 2 * pool->retry_delay, MAX_RETRY_DELAY);
	spin_unlock_irq(&pool->core.lock);

	list_for_each_entry_safe(mr, next, &mrs, item.link) {
		unsigned long start = jiffies;
		int err;

		list_del(&mr->item.link);
		err = destroy_or_retry(mr);
		if (!err)
			continue;
		last_err = err;
		time_on_refusals += jiffies - start;
		if (time_on_refusals >= MAX_TIME_ON_REFUSALS)
			break;
	}

	spin_lock_irq(&pool->core.lock);
	list_splice(&mrs, &pool->retry_list);
	if (!last_err)
		pool->retry_delay = FRAGBUF_MR_RETRY;
	spin_unlock_irq(&pool->core.lock);
	mutex_unlock(&pool->retrying);
	return last_err;
}

void fragbuf_mr_pool_retry_work(struct work_struct *work)
{
	fragbuf_mr_pool_retry_now(container_of(work, struct fragbuf_mr_pool, retry.work));
}

/* Leaks the stuck MRs of a pool that is being destroyed, since its PD may then go at any time. */
void fragbuf_mr_pool_leak_failed(struct fragbuf_mr_pool *pool)
{
	struct fragbuf_mr *mr, *next;
	LIST_HEAD(mrs);

	spin_lock_irq(&pool->core.lock);
	pool->no_more_retries = true;
	list_splice_init(&pool->retry_list, &mrs);
	spin_unlock_irq(&pool->core.lock);

	list_for_each_entry_safe(mr, next, &mrs, item.link)
		leak(mr);
}
