// SPDX-License-Identifier: GPL-2.0
/*
 * The one way out for a key.
 *
 * Its user destroys it, or discards it for its pool's worker to destroy. If the
 * driver refuses, it is stuck, and its user abandons it sooner or later. While its
 * pool exists its PD does too, so the pool tries again. Otherwise it is an orphan,
 * and holds its memory, and the module, until the device has gone.
 */
#include <linux/module.h>

#include "../compat/verbs.h"
#include "mr_pool.h"

#define MAX_RETRY_DELAY	(10 * HZ)
/* Once a driver has spent this long on refusals, the other stuck keys wait for the next round. */
#define PATIENCE	(HZ / 10)

/* Takes a key that is out, and not doomed yet, off the stock's books. */
static void leave_core(struct fragbuf_mr_pool *pool)
{
	lockdep_assert_held(&pool->core.lock);

	pool->core.total--;
	pool->replaced += !pool->core.dead;
}

static void queue_dereg_work(struct fragbuf_mr_pool *pool)
{
	/* The worker takes the lock before it drops this reference. */
	lockdep_assert_held(&pool->core.lock);

	if (queue_work(fragbuf_pool_wq, &pool->dereg_work))
		kref_get(&pool->core.refs);
}

/* Returns whether the key was doomed already. */
static bool mark_dereg_pending(struct fragbuf_mr *mr, int err)
{
	if (mr->state == FRAGBUF_MR_DEREG_PENDING)
		return true;
	if (mr->state == FRAGBUF_MR_IDLE)
		mr->len = 0;
	else
		fragbuf_mr_trace(fragbuf_key_doomed, mr, err);
	mr->state = FRAGBUF_MR_DEREG_PENDING;
	return false;
}

/* For a key that has gone, or that no longer has a pool to wait for. */
static void leave_pool(struct fragbuf_mr *mr)
{
	struct fragbuf_mr_pool *pool = mr->pool;

	spin_lock_irq(&pool->core.lock);
	if (mr->state == FRAGBUF_MR_DEREG_PENDING)
		pool->nr_dereg_pending--;
	else
		leave_core(pool);
	pool->nr_dereg_failed -= mr->dereg_failed;
	fragbuf_mr_pool_kick(pool);
	spin_unlock_irq(&pool->core.lock);
}

/* Destroys and frees a key in any state, or returns the driver's error and changes nothing. */
int fragbuf_mr_destroy(struct fragbuf_mr *mr)
{
	int err;

	if (mr->state == FRAGBUF_MR_IDLE)
		mr->len = 0;
	err = fragbuf_mr_dereg(mr);
	if (err)
		return err;
	if (mr->pool)
		leave_pool(mr);
	fragbuf_mr_free(mr);
	return 0;
}

/* After a refusal, for a key that will never be used again. It is still the caller's. */
void fragbuf_mr_mark_dereg_failed(struct fragbuf_mr *mr, int err)
{
	struct fragbuf_mr_pool *pool = mr->pool;
	bool was_pending;

	if (mr->dereg_failed)
		return;
	was_pending = mark_dereg_pending(mr, err);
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
		leave_core(pool);
		pool->nr_dereg_pending++;
	}
	if (++pool->nr_dereg_failed > FRAGBUF_MAX_STUCK_MRS) {
		pool->core.cannot_grow = true;
		fragbuf_pool_core_wake_all(&pool->core);
	}
	fragbuf_mr_pool_kick(pool);
	spin_unlock_irq(&pool->core.lock);
}

/* If the module is going, the memory stays for good, which is safe. */
static void leak(struct fragbuf_mr *mr)
{
	struct fragbuf_mr_pool *pool = mr->pool;

	if (pool) {
		leave_pool(mr);
		fragbuf_mr_track(mr, pool->core.object.module);
		mr->pool = NULL;
		fragbuf_pool_core_unref(&pool->core);
	}
	if (try_module_get(THIS_MODULE))
		fragbuf_object_watch(&mr->object);
}

/* Gives up a key that the driver has just refused with @err. It holds its memory by now. */
void fragbuf_mr_retry_or_leak(struct fragbuf_mr *mr, int err)
{
	struct fragbuf_mr_pool *pool = mr->pool;
	bool kept = false;

	fragbuf_mr_mark_dereg_failed(mr, err);
	if (pool) {
		spin_lock_irq(&pool->core.lock);
		kept = !pool->no_more_retries;
		if (kept)
			list_add_tail(&mr->item.link, &pool->retry_list);
		if (!pool->core.dead)
			queue_delayed_work(fragbuf_pool_wq, &pool->retry, pool->retry_delay);
		spin_unlock_irq(&pool->core.lock);
	}
	if (!kept)
		leak(mr);
}

/* Gives up a pool's key in any state, and in any context. It holds its memory by now. */
void fragbuf_mr_queue_dereg(struct fragbuf_mr *mr)
{
	struct fragbuf_mr_pool *pool = mr->pool;
	unsigned long flags;

	mark_dereg_pending(mr, 0);
	mr->item.state = FRAGBUF_ITEM_USED;
	spin_lock_irqsave(&pool->core.lock, flags);
	leave_core(pool);
	pool->nr_dereg_pending++;
	list_add_tail(&mr->item.link, &pool->dereg_list);
	queue_dereg_work(pool);
	fragbuf_mr_pool_kick(pool);
	spin_unlock_irqrestore(&pool->core.lock, flags);
}

/* Takes idle keys that the stock has shed, and does not want replaced. */
void fragbuf_mr_pool_queue_dereg(struct fragbuf_pool_core *core, struct list_head *items, u32 count)
{
	struct fragbuf_mr_pool *pool = fragbuf_core_to_mr_pool(core);
	struct fragbuf_item *item;

	list_for_each_entry(item, items, link)
		mark_dereg_pending(fragbuf_item_to_mr(item), 0);
	list_splice_tail_init(items, &pool->dereg_list);
	pool->nr_dereg_pending += count;
	pool->target = clamp(core->total, core->min, pool->target);
	queue_dereg_work(pool);
}

/* Write-back may be waiting for the replacement, which at a driver's limit needs this first. */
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

/* One run takes only what was there at its start, so that a flush of it ends. */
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

/* Tries the stuck keys again, and returns the driver's error if one is left. */
int fragbuf_mr_pool_retry_now(struct fragbuf_mr_pool *pool)
{
	struct fragbuf_mr *mr, *next;
	unsigned long lost = 0;
	LIST_HEAD(mrs);
	int err = 0;

	mutex_lock(&pool->retrying);
	spin_lock_irq(&pool->core.lock);
	list_splice_init(&pool->retry_list, &mrs);
	pool->retry_delay = min_t(unsigned long, 2 * pool->retry_delay, MAX_RETRY_DELAY);
	spin_unlock_irq(&pool->core.lock);

	list_for_each_entry_safe(mr, next, &mrs, item.link) {
		unsigned long start = jiffies;
		int refusal;

		list_del(&mr->item.link);
		refusal = destroy_or_retry(mr);
		err = refusal ?: err;
		lost += refusal ? jiffies - start : 0;
		if (lost >= PATIENCE)
			break;
	}

	spin_lock_irq(&pool->core.lock);
	list_splice(&mrs, &pool->retry_list);
	if (!err)
		pool->retry_delay = FRAGBUF_MR_RETRY;
	spin_unlock_irq(&pool->core.lock);
	mutex_unlock(&pool->retrying);
	return err;
}

void fragbuf_mr_pool_retry(struct work_struct *work)
{
	fragbuf_mr_pool_retry_now(container_of(work, struct fragbuf_mr_pool, retry.work));
}

/* At a pool's end, after which the PD may go at any time. */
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
