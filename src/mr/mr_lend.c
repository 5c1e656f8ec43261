// SPDX-License-Identifier: GPL-2.0
/* MR pools: lending MRs, in turn, and taking them back. */
#include <linux/sched/signal.h>

#include "../compat/fault.h"
#include "mr_pool.h"

struct waiter {
	struct list_head link;		/* on the pool's list, until it has its answer */
	struct task_struct *task;
	struct list_head *mrs;
	u32 count;
	int err;
};

static void free_pool(struct kref *refs)
{
	kfree(container_of(refs, struct fragbuf_mr_pool, refs));
}

void fragbuf_mr_pool_unref(struct fragbuf_mr_pool *pool)
{
	kref_put(&pool->refs, free_pool);
}

/* Runs the worker now. The caller has a reference of its own. */
void fragbuf_mr_pool_kick(struct fragbuf_mr_pool *pool)
{
	kref_get(&pool->refs);
	if (mod_delayed_work(fragbuf_pool_wq, &pool->work, 0))
		fragbuf_mr_pool_unref(pool);
}

static void move_idle(struct fragbuf_mr_pool *pool, struct list_head *to, u32 count)
{
	pool->nr_idle -= count;
	pool->low_water = min(pool->low_water, pool->nr_idle);
	while (count--)
		list_move_tail(pool->idle.next, to);
}

void fragbuf_mr_pool_retire_idle(struct fragbuf_mr_pool *pool, u32 count)
{
	move_idle(pool, &pool->stale, count);
	pool->total -= count;
	pool->retired += count;
	fragbuf_mr_pool_kick(pool);
}

static void dequeue(struct fragbuf_mr_pool *pool, struct waiter *waiter, int err)
{
	waiter->err = err;
	pool->wanted -= waiter->count;
	list_del_init(&waiter->link);
	if (list_empty(&pool->waiters))
		pool->common.wait_logged = false;
}

/* Why @count MRs will never come, or 0. */
static int refusal(const struct fragbuf_mr_pool *pool, u32 count)
{
	if (pool->dead)
		return -ENODEV;
	return count > pool->max ? -EMSGSIZE : 0;
}

/* Answers the oldest waiters. One that needs more than is idle holds up those behind it. */
void fragbuf_mr_pool_serve(struct fragbuf_mr_pool *pool)
{
	struct waiter *waiter, *next;

	list_for_each_entry_safe(waiter, next, &pool->waiters, link) {
		int err = refusal(pool, waiter->count);

		if (!err && waiter->count > pool->nr_idle)
			break;
		if (!err)
			move_idle(pool, waiter->mrs, waiter->count);
		dequeue(pool, waiter, err);
		wake_up_process(waiter->task);
	}
}

/* Has the worker make as many MRs as are out or asked for now, as far as the cap allows. */
void fragbuf_mr_pool_note_demand(struct fragbuf_mr_pool *pool, u32 count)
{
	u32 demand = min_t(u64, pool->wanted + count + pool->total - pool->nr_idle, pool->max);

	if (demand > pool->target) {
		pool->target = demand;
		fragbuf_mr_pool_kick(pool);
	}
}

/* Called with the lock, which it drops to sleep. */
static int wait_in_turn(struct fragbuf_mr_pool *pool, struct list_head *mrs, u32 count,
			unsigned long *flags)
{
	struct waiter waiter = { .task = current, .mrs = mrs, .count = count };
	unsigned long since = jiffies;

	list_add_tail(&waiter.link, &pool->waiters);
	pool->wanted += count;
	fragbuf_note_wait(&pool->common, count);

	while (!list_empty(&waiter.link)) {
		if (fatal_signal_pending(current)) {
			dequeue(pool, &waiter, -EINTR);
			fragbuf_mr_pool_serve(pool);
			break;
		}
		fragbuf_note_long_wait(&pool->common, since, "an MR");
		set_current_state(TASK_KILLABLE);
		spin_unlock_irqrestore(&pool->lock, *flags);
		schedule_timeout(FRAGBUF_LONG_WAIT);
		spin_lock_irqsave(&pool->lock, *flags);
	}
	return waiter.err;
}

/* Called with the lock, which it drops. The pool may be destroyed while this sleeps. */
static noinline int take_slow(struct fragbuf_mr_pool *pool, struct list_head *mrs, u32 count,
			      bool may_wait, unsigned long flags)
{
	int err = refusal(pool, count);

	kref_get(&pool->refs);
	if (!err) {
		fragbuf_note_miss(&pool->common);
		fragbuf_mr_pool_note_demand(pool, count);
		err = may_wait ? wait_in_turn(pool, mrs, count, &flags) : -EAGAIN;
	}
	spin_unlock_irqrestore(&pool->lock, flags);

	if (err)
		fragbuf_note_failure(&pool->common, count, err);
	fragbuf_mr_pool_unref(pool);
	return err;
}

static int take(struct fragbuf_mr_pool *pool, struct list_head *mrs, u32 count, bool may_wait)
{
	unsigned long flags;

	spin_lock_irqsave(&pool->lock, flags);
	if (unlikely(count > pool->nr_idle || !list_empty(&pool->waiters)))
		return take_slow(pool, mrs, count, may_wait, flags);
	move_idle(pool, mrs, count);
	pool->hits++;
	spin_unlock_irqrestore(&pool->lock, flags);
	fragbuf_count(FRAGBUF_HITS, 1);
	return 0;
}

/* Notes atomic access on @mrs. False if one would still have it, although it is not wanted. */
static bool suit_access(struct list_head *mrs, int access)
{
	struct fragbuf_mr *mr;

	list_for_each_entry(mr, mrs, link) {
		if (access & IB_ACCESS_REMOTE_ATOMIC)
			mr->had_atomic = true;
		else if (unlikely(mr->had_atomic))
			return false;
	}
	return true;
}

static noinline void retire_atomic(struct list_head *mrs)
{
	struct fragbuf_mr *mr, *next;

	list_for_each_entry_safe(mr, next, mrs, link) {
		list_del(&mr->link);
		if (mr->had_atomic)
			fragbuf_mr_retire(mr);
		else
			fragbuf_mr_give_back(mr);
	}
}

/* Puts @count MRs on the empty list @mrs, or none. They are to be mapped under @gfp. */
int fragbuf_mr_take(struct fragbuf_mr_pool *pool, struct list_head *mrs, u32 count, int access,
		    gfp_t gfp, bool may_wait)
{
	int err;

	if (unlikely(fragbuf_map_mr_sleeps(pool->common.dev) && !gfpflags_allow_blocking(gfp)) ||
	    fragbuf_should_fail_get(gfp))
		return fragbuf_note_failure(&pool->common, count,
					    READ_ONCE(pool->dead) ? -ENODEV : -EAGAIN);

	while (!(err = take(pool, mrs, count, may_wait)) && !suit_access(mrs, access))
		retire_atomic(mrs);
	return err;
}

/* For an MR that counts in pool->total. */
void fragbuf_mr_pool_add_idle(struct fragbuf_mr_pool *pool, struct fragbuf_mr *mr)
{
	list_add_tail(&mr->link, &pool->idle);
	pool->nr_idle++;
	if (unlikely(pool->total > pool->target))
		fragbuf_mr_pool_retire_idle(pool, 1);
	else if (unlikely(!list_empty(&pool->waiters)))
		fragbuf_mr_pool_serve(pool);
}

/* Takes back an MR whose key is not valid, and which holds no memory. */
void fragbuf_mr_give_back(struct fragbuf_mr *mr)
{
	struct fragbuf_mr_pool *pool = mr->pool;
	unsigned long flags;

	spin_lock_irqsave(&pool->lock, flags);
	fragbuf_mr_pool_add_idle(pool, mr);
	spin_unlock_irqrestore(&pool->lock, flags);
}

/* Takes back an MR in any state, for the worker to replace. */
void fragbuf_mr_retire(struct fragbuf_mr *mr)
{
	struct fragbuf_mr_pool *pool = mr->pool;
	unsigned long flags;

	spin_lock_irqsave(&pool->lock, flags);
	list_add_tail(&mr->link, &pool->stale);
	pool->total--;
	pool->retired++;
	pool->replaced += !pool->dead;
	fragbuf_mr_pool_kick(pool);
	spin_unlock_irqrestore(&pool->lock, flags);
}
