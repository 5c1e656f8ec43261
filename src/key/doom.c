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
static void leave_stock(struct fragbuf_mr_pool *pool)
{
	lockdep_assert_held(&pool->stock.lock);

	pool->stock.total--;
	pool->replaced += !pool->stock.dead;
}

static void kick_reaper(struct fragbuf_mr_pool *pool)
{
	/* The worker takes the lock before it drops this reference. */
	lockdep_assert_held(&pool->stock.lock);

	if (queue_work(fragbuf_pool_wq, &pool->reap))
		kref_get(&pool->stock.refs);
}

/* Returns whether the key was doomed already. */
static bool condemn(struct fragbuf_mr *key, int err)
{
	if (key->state == FRAGBUF_KEY_DOOMED)
		return true;
	if (key->state == FRAGBUF_KEY_IDLE)
		key->len = 0;
	else
		fragbuf_key_trace(fragbuf_key_doomed, key, err);
	key->state = FRAGBUF_KEY_DOOMED;
	return false;
}

/* For a key that has gone, or that no longer has a pool to wait for. */
static void leave_pool(struct fragbuf_mr *key)
{
	struct fragbuf_mr_pool *pool = key->pool;

	spin_lock_irq(&pool->stock.lock);
	if (key->state == FRAGBUF_KEY_DOOMED)
		pool->nr_doomed--;
	else
		leave_stock(pool);
	pool->nr_stuck -= key->stuck;
	fragbuf_mr_pool_kick(pool);
	spin_unlock_irq(&pool->stock.lock);
}

/* Destroys and frees a key in any state, or returns the driver's error and changes nothing. */
int fragbuf_key_destroy(struct fragbuf_mr *key)
{
	int err;

	if (key->state == FRAGBUF_KEY_IDLE)
		key->len = 0;
	err = fragbuf_key_dereg(key);
	if (err)
		return err;
	if (key->pool)
		leave_pool(key);
	fragbuf_key_free(key);
	return 0;
}

/* After a refusal, for a key that will never be used again. It is still the caller's. */
void fragbuf_key_mark_stuck(struct fragbuf_mr *key, int err)
{
	struct fragbuf_mr_pool *pool = key->pool;
	bool was_doomed;

	if (key->stuck)
		return;
	was_doomed = condemn(key, err);
	key->stuck = true;
	fragbuf_key_note(key);
	fragbuf_count(FRAGBUF_STUCK_MRS, 1);
	ibdev_err_ratelimited(key->dev->ib, FRAGBUF_NAME
			      ": cannot deregister key %#x (error %d); its memory is kept\n",
			      key->ib->rkey, err);
	if (!pool)
		return;

	spin_lock_irq(&pool->stock.lock);
	if (!was_doomed) {
		leave_stock(pool);
		pool->nr_doomed++;
	}
	if (++pool->nr_stuck > FRAGBUF_MAX_STUCK_MRS) {
		pool->stock.cannot_grow = true;
		fragbuf_stock_wake_all(&pool->stock);
	}
	fragbuf_mr_pool_kick(pool);
	spin_unlock_irq(&pool->stock.lock);
}

/* If the module is going, the memory stays for good, which is safe. */
static void orphan(struct fragbuf_mr *key)
{
	struct fragbuf_mr_pool *pool = key->pool;

	if (pool) {
		leave_pool(key);
		fragbuf_key_list(key, pool->stock.object.module);
		key->pool = NULL;
		fragbuf_stock_unref(&pool->stock);
	}
	if (try_module_get(THIS_MODULE))
		fragbuf_object_watch(&key->object);
}

/* Gives up a key that the driver has just refused with @err. It holds its memory by now. */
void fragbuf_key_abandon(struct fragbuf_mr *key, int err)
{
	struct fragbuf_mr_pool *pool = key->pool;
	bool kept = false;

	fragbuf_key_mark_stuck(key, err);
	if (pool) {
		spin_lock_irq(&pool->stock.lock);
		kept = !pool->forsaken;
		if (kept)
			list_add_tail(&key->item.link, &pool->stuck);
		if (!pool->stock.dead)
			queue_delayed_work(fragbuf_pool_wq, &pool->retry, pool->retry_delay);
		spin_unlock_irq(&pool->stock.lock);
	}
	if (!kept)
		orphan(key);
}

/* Gives up a pool's key in any state, and in any context. It holds its memory by now. */
void fragbuf_key_discard(struct fragbuf_mr *key)
{
	struct fragbuf_mr_pool *pool = key->pool;
	unsigned long flags;

	condemn(key, 0);
	key->item.state = FRAGBUF_ITEM_USED;
	spin_lock_irqsave(&pool->stock.lock, flags);
	leave_stock(pool);
	pool->nr_doomed++;
	list_add_tail(&key->item.link, &pool->doomed);
	kick_reaper(pool);
	fragbuf_mr_pool_kick(pool);
	spin_unlock_irqrestore(&pool->stock.lock, flags);
}

/* Takes idle keys that the stock has shed, and does not want replaced. */
void fragbuf_mr_pool_retire(struct fragbuf_stock *stock, struct list_head *items, u32 count)
{
	struct fragbuf_mr_pool *pool = fragbuf_stock_mr_pool(stock);
	struct fragbuf_item *item;

	list_for_each_entry(item, items, link)
		condemn(fragbuf_item_key(item), 0);
	list_splice_tail_init(items, &pool->doomed);
	pool->nr_doomed += count;
	pool->target = clamp(stock->total, stock->min, pool->target);
	kick_reaper(pool);
}

/* Write-back may be waiting for the replacement, which at a driver's limit needs this first. */
static int destroy_or_abandon(struct fragbuf_mr *key)
{
	unsigned int scope = fragbuf_driver_reserves_open();
	int err = fragbuf_key_destroy(key);

	fragbuf_driver_reserves_close(scope);
	if (err)
		fragbuf_key_abandon(key, err);
	cond_resched();
	return err;
}

/* One run takes only what was there at its start, so that a flush of it ends. */
void fragbuf_mr_pool_reap(struct work_struct *work)
{
	struct fragbuf_mr_pool *pool = container_of(work, struct fragbuf_mr_pool, reap);
	struct fragbuf_mr *key, *next;
	LIST_HEAD(keys);

	spin_lock_irq(&pool->stock.lock);
	list_splice_init(&pool->doomed, &keys);
	spin_unlock_irq(&pool->stock.lock);

	list_for_each_entry_safe(key, next, &keys, item.link)
		destroy_or_abandon(key);
	fragbuf_stock_unref(&pool->stock);
}

/* Tries the stuck keys again, and returns the driver's error if one is left. */
int fragbuf_mr_pool_retry_now(struct fragbuf_mr_pool *pool)
{
	struct fragbuf_mr *key, *next;
	unsigned long lost = 0;
	LIST_HEAD(keys);
	int err = 0;

	mutex_lock(&pool->retrying);
	spin_lock_irq(&pool->stock.lock);
	list_splice_init(&pool->stuck, &keys);
	pool->retry_delay = min_t(unsigned long, 2 * pool->retry_delay, MAX_RETRY_DELAY);
	spin_unlock_irq(&pool->stock.lock);

	list_for_each_entry_safe(key, next, &keys, item.link) {
		unsigned long start = jiffies;
		int refusal;

		list_del(&key->item.link);
		refusal = destroy_or_abandon(key);
		err = refusal ?: err;
		lost += refusal ? jiffies - start : 0;
		if (lost >= PATIENCE)
			break;
	}

	spin_lock_irq(&pool->stock.lock);
	list_splice(&keys, &pool->stuck);
	if (!err)
		pool->retry_delay = FRAGBUF_MR_RETRY;
	spin_unlock_irq(&pool->stock.lock);
	mutex_unlock(&pool->retrying);
	return err;
}

void fragbuf_mr_pool_retry(struct work_struct *work)
{
	fragbuf_mr_pool_retry_now(container_of(work, struct fragbuf_mr_pool, retry.work));
}

/* At a pool's end, after which the PD may go at any time. */
void fragbuf_mr_pool_orphan_stuck(struct fragbuf_mr_pool *pool)
{
	struct fragbuf_mr *key, *next;
	LIST_HEAD(keys);

	spin_lock_irq(&pool->stock.lock);
	pool->forsaken = true;
	list_splice_init(&pool->stuck, &keys);
	spin_unlock_irq(&pool->stock.lock);

	list_for_each_entry_safe(key, next, &keys, item.link)
		orphan(key);
}
