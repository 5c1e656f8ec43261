// SPDX-License-Identifier: GPL-2.0
/* MR pools: lending MRs, in turn, and taking them back. */
#include <linux/sched/signal.h>

#include "../compat/fault.h"
#include "mr_pool.h"

struct waiter {
	struct list_head link;		/* on the pool's list, until it has its answer */
	struct task_struct *task;
	u32 count;
	struct fragbuf_mr *answer;	/* a chain of MRs, or an error */
};

static void free_pool(struct kref *refs)
{
	kfree(container_of(refs, struct fragbuf_mr_pool, refs));
}

void fragbuf_mr_pool_unref(struct fragbuf_mr_pool *pool)
{
	kref_put(&pool->refs, free_pool);
}

/* Runs the worker, which takes the lock before it drops this reference. */
void fragbuf_mr_pool_kick(struct fragbuf_mr_pool *pool)
{
	if (queue_work(fragbuf_pool_wq, &pool->work))
		kref_get(&pool->refs);
}

static struct fragbuf_mr *pop_idle(struct fragbuf_mr_pool *pool, u32 count)
{
	pool->nr_idle -= count;
	pool->low_water = min(pool->low_water, pool->nr_idle);
	return fragbuf_mr_pop(&pool->idle, count);
}

void fragbuf_mr_pool_retire_idle(struct fragbuf_mr_pool *pool, u32 count)
{
	pool->total -= count;
	pool->retired += count;
	while (count--)
		fragbuf_mr_push(&pool->stale, pop_idle(pool, 1));
	fragbuf_mr_pool_kick(pool);
}

static void dequeue(struct fragbuf_mr_pool *pool, struct waiter *waiter, struct fragbuf_mr *answer)
{
	waiter->answer = answer;
	pool->wanted -= waiter->count;
	list_del(&waiter->link);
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
		dequeue(pool, waiter, err ? ERR_PTR(err) : pop_idle(pool, waiter->count));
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

/* Drops the lock to sleep. */
static struct fragbuf_mr *wait_in_turn(struct fragbuf_mr_pool *pool, u32 count,
				       unsigned long *flags)
	__must_hold(&pool->lock)
{
	struct waiter waiter = { .task = current, .count = count };
	unsigned long since = jiffies;

	list_add_tail(&waiter.link, &pool->waiters);
	pool->wanted += count;
	fragbuf_note_wait(&pool->common, count);

	while (!waiter.answer) {
		if (fatal_signal_pending(current)) {
			dequeue(pool, &waiter, ERR_PTR(-EINTR));
			fragbuf_mr_pool_serve(pool);
			break;
		}
		fragbuf_note_long_wait(&pool->common, since, "an MR");
		set_current_state(TASK_KILLABLE);
		spin_unlock_irqrestore(&pool->lock, *flags);
		schedule_timeout(FRAGBUF_LONG_WAIT);
		spin_lock_irqsave(&pool->lock, *flags);
	}
	return waiter.answer;
}

/* The pool may be destroyed while this sleeps. */
static noinline struct fragbuf_mr *take_slow(struct fragbuf_mr_pool *pool, u32 count, bool may_wait,
					     unsigned long flags)
	__releases(&pool->lock)
{
	struct fragbuf_mr *mrs = ERR_PTR(refusal(pool, count));

	kref_get(&pool->refs);
	if (!mrs) {
		fragbuf_note_miss(&pool->common);
		fragbuf_mr_pool_note_demand(pool, count);
		mrs = may_wait ? wait_in_turn(pool, count, &flags) : ERR_PTR(-EAGAIN);
	}
	spin_unlock_irqrestore(&pool->lock, flags);

	if (IS_ERR(mrs))
		fragbuf_note_failure(&pool->common, count, PTR_ERR(mrs));
	fragbuf_mr_pool_unref(pool);
	return mrs;
}

static struct fragbuf_mr *take(struct fragbuf_mr_pool *pool, u32 count, bool may_wait)
{
	struct fragbuf_mr *mrs;
	unsigned long flags;

	spin_lock_irqsave(&pool->lock, flags);
	if (unlikely(count > pool->nr_idle || !list_empty(&pool->waiters)))
		return take_slow(pool, count, may_wait, flags);
	mrs = pop_idle(pool, count);
	pool->hits++;
	spin_unlock_irqrestore(&pool->lock, flags);
	fragbuf_count(FRAGBUF_HITS, 1);
	return mrs;
}

/* Notes atomic access on the chain @mr. False if one would still have it, though it is unwanted. */
static bool suit_access(struct fragbuf_mr *mr, int access)
{
	for (; mr; mr = mr->next) {
		if (unlikely(access & IB_ACCESS_REMOTE_ATOMIC))
			mr->had_atomic = true;
		else if (unlikely(mr->had_atomic))
			return false;
	}
	return true;
}

static noinline void retire_atomic(struct fragbuf_mr *mr)
{
	struct fragbuf_mr *next;

	for (; mr; mr = next) {
		next = mr->next;
		if (mr->had_atomic)
			fragbuf_mr_retire(mr);
		else
			fragbuf_mr_give_back(mr);
	}
}

/* Returns a chain of @count MRs, which are to be mapped under @gfp; or an error. */
struct fragbuf_mr *fragbuf_mr_take(struct fragbuf_mr_pool *pool, u32 count, int access, gfp_t gfp,
				   bool may_wait)
{
	struct fragbuf_mr *mrs;

	if (unlikely(fragbuf_map_mr_sleeps(pool->common.dev) && !gfpflags_allow_blocking(gfp)) ||
	    fragbuf_should_fail_get(gfp))
		return ERR_PTR(fragbuf_note_failure(&pool->common, count,
						    READ_ONCE(pool->dead) ? -ENODEV : -EAGAIN));

	for (;;) {
		mrs = take(pool, count, may_wait);
		if (IS_ERR(mrs) || suit_access(mrs, access))
			return mrs;
		retire_atomic(mrs);
	}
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
	fragbuf_mr_push(&pool->stale, mr);
	pool->total--;
	pool->retired++;
	pool->replaced += !pool->dead;
	fragbuf_mr_pool_kick(pool);
	spin_unlock_irqrestore(&pool->lock, flags);
}
