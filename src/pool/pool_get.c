// SPDX-License-Identifier: GPL-2.0
/* Buffer pools: taking buffers, by growing or waiting if need be. */
#include <linux/sched/signal.h>

#include "../compat/fault.h"
#include "pool.h"

/* How long a waiter sleeps before it tries to allocate again. */
#define RETRY_PERIOD	(HZ / 4)

static struct fragbuf *release_temporary(struct fragbuf *buf, bool may_sleep)
{
	struct fragbuf_pool *pool = buf->home;
	unsigned long flags;

	spin_lock_irqsave(&pool->lock, flags);
	pool->temporary--;
	spin_unlock_irqrestore(&pool->lock, flags);
	return fragbuf_pool_end_buffer(buf, may_sleep);
}

/* Drops the lock meanwhile. The waiter may hold these, as they are outside the cap. */
static int add_temporary(struct fragbuf_pool *pool, struct fragbuf_waiter *waiter, gfp_t gfp,
			 unsigned long *flags)
{
	struct fragbuf *buf;

	spin_unlock_irqrestore(&pool->lock, *flags);
	buf = fragbuf_pool_new_buffer(pool, gfp);
	spin_lock_irqsave(&pool->lock, *flags);
	if (IS_ERR(buf))
		return PTR_ERR(buf);

	buf->release = release_temporary;
	pool->temporary++;
	list_add_tail(&buf->idle, &waiter->got);
	if (waiter->want)
		waiter->want--;
	return 0;
}

/* Every cache is closed by now, and stays so while there is a waiter. */
static void sleep_on_pool(struct fragbuf_pool *pool, struct fragbuf_waiter *waiter,
			  unsigned long *flags)
{
	long left;

	if (list_empty(&waiter->link)) {
		list_add_tail(&waiter->link, &pool->waiters);
		fragbuf_entry_wait(&pool->entry, waiter->want);
	}
	set_current_state(TASK_KILLABLE);
	spin_unlock_irqrestore(&pool->lock, *flags);
	left = io_schedule_timeout(RETRY_PERIOD);
	spin_lock_irqsave(&pool->lock, *flags);
	waiter->overdue |= !left;
	waiter->no_memory = false;
}

/* See fragbuf_pool_serve(). */
static bool must_yield(struct fragbuf_pool *pool, const struct fragbuf_waiter *waiter)
{
	struct fragbuf_waiter *first;

	first = list_first_entry_or_null(&pool->waiters, struct fragbuf_waiter, link);
	return first && first->overdue && !first->no_memory && !waiter->overdue;
}

/* Called with the lock, which it drops to allocate and to sleep. */
static int satisfy(struct fragbuf_pool *pool, struct fragbuf_waiter *waiter, gfp_t gfp,
		   bool *missed, unsigned long *flags)
{
	bool may_sleep = gfpflags_allow_blocking(gfp);

	/* Waiting for a buffer is better than the OOM killer, or the emergency reserves. */
	if (may_sleep)
		gfp |= __GFP_NORETRY | __GFP_NOMEMALLOC;

	while (waiter->want) {
		bool yield = may_sleep && must_yield(pool, waiter);
		u32 room = fragbuf_pool_room(pool), lack;

		if (pool->dead)
			return -ENODEV;
		if (!yield && fragbuf_pool_gather(pool, waiter->want)) {
			fragbuf_pool_move(pool, &waiter->got, waiter->want);
			break;
		}

		*missed = true;
		lack = waiter->want - pool->nr_idle;
		if (!yield && !waiter->no_memory && (lack <= room || pool->overflow)) {
			int err = room ? fragbuf_pool_grow(pool, min(lack, room), gfp, flags) :
					 add_temporary(pool, waiter, gfp, flags);

			if (err && err != -ENOMEM)
				return err;
			waiter->no_memory = err;
			continue;
		}

		if (!may_sleep)
			return waiter->no_memory ? -ENOMEM : -EAGAIN;
		if (fatal_signal_pending(current))
			return -EINTR;
		sleep_on_pool(pool, waiter, flags);
	}
	return 0;
}

static __always_inline void count_hit(struct fragbuf_pool *pool)
{
	this_cpu_inc(pool->cache->hits);
	fragbuf_count(FRAGBUF_HITS, 1);
}

static noinline int get_slow(struct fragbuf_pool *pool, struct ib_pd *pd, struct fragbuf **bufs,
			     u32 count, gfp_t gfp)
{
	struct fragbuf_waiter waiter = {
		.link	= LIST_HEAD_INIT(waiter.link),
		.got	= LIST_HEAD_INIT(waiter.got),
		.task	= current,
		.want	= count,
	};
	struct fragbuf *buf, *next;
	bool missed = false;
	unsigned long flags;
	int err;

	kref_get(&pool->refs);
	spin_lock_irqsave(&pool->lock, flags);
	if (pool->dead)
		err = -ENODEV;
	else if (!pd || pd->device != pool->entry.dev || (count > pool->max && !pool->overflow))
		err = -EINVAL;
	else
		err = satisfy(pool, &waiter, gfp, &missed, &flags);
	list_del(&waiter.link);
	fragbuf_pool_serve(pool);
	if (!err)
		fragbuf_pool_open_cache(pool);
	spin_unlock_irqrestore(&pool->lock, flags);

	if (missed)
		fragbuf_entry_miss(&pool->entry);
	if (err)
		fragbuf_entry_fail(&pool->entry, count, err);
	else if (!missed)
		count_hit(pool);

	/* A waiter that was served while it made a temporary buffer has one too many. */
	list_for_each_entry_safe(buf, next, &waiter.got, idle) {
		if (err || !count) {
			fragbuf_put(buf, false);
			continue;
		}
		buf->pd = pd;
		*bufs++ = buf;
		count--;
	}
	fragbuf_pool_put(pool);
	return err;
}

static noinline struct fragbuf *get_one_slow(struct fragbuf_pool *pool, struct ib_pd *pd, gfp_t gfp)
{
	struct fragbuf *buf = NULL;
	int err = get_slow(pool, pd, &buf, 1, gfp);

	return err ? ERR_PTR(err) : buf;
}

struct fragbuf *fragbuf_pool_get(struct fragbuf_pool *pool, struct ib_pd *pd, gfp_t gfp)
{
	struct fragbuf *buf;

	if (fragbuf_should_fail_get(gfp))
		return ERR_PTR(fragbuf_entry_fail(&pool->entry, 1, -EAGAIN));
	if (unlikely(!pd || pd->device != pool->entry.dev))
		return get_one_slow(pool, pd, gfp);

	buf = fragbuf_cache_take(raw_cpu_ptr(pool->cache));
	if (unlikely(!buf))
		return get_one_slow(pool, pd, gfp);

	count_hit(pool);
	buf->pd = pd;
	return buf;
}
EXPORT_SYMBOL_GPL(fragbuf_pool_get);

int fragbuf_pool_get_bulk(struct fragbuf_pool *pool, struct ib_pd *pd, struct fragbuf **bufs,
			  u32 count, gfp_t gfp)
{
	if (fragbuf_should_fail_get(gfp))
		return fragbuf_entry_fail(&pool->entry, count, -EAGAIN);
	return get_slow(pool, pd, bufs, count, gfp);
}
EXPORT_SYMBOL_GPL(fragbuf_pool_get_bulk);
