// SPDX-License-Identifier: GPL-2.0
/* Buffer pools: taking buffers, by growing or waiting if need be. */
#include <linux/sched/signal.h>

#include "../compat/fault.h"
#include "pool.h"

/* Adds @count idle buffers, which the cap allows. Drops the lock meanwhile. */
int fragbuf_pool_grow(struct fragbuf_pool *pool, u32 count, gfp_t gfp, unsigned long *flags)
{
	u32 made;
	int err = 0;

	pool->pending += count;
	for (made = 0; made < count; made++) {
		struct fragbuf *buf;

		spin_unlock_irqrestore(&pool->lock, *flags);
		buf = fragbuf_pool_new_buffer(pool, fragbuf_pool_release, gfp);
		spin_lock_irqsave(&pool->lock, *flags);
		if (IS_ERR(buf)) {
			err = PTR_ERR(buf);
			break;
		}
		if (pool->dead) {
			spin_unlock_irqrestore(&pool->lock, *flags);
			fragbuf_pool_end_buffer(buf, fragbuf_gfp_context(gfp));
			spin_lock_irqsave(&pool->lock, *flags);
			err = -ENODEV;
			break;
		}
		pool->pending--;
		pool->total++;
		pool->nr_idle++;
		list_add(&buf->idle, &pool->idle);
	}
	pool->pending -= count - made;
	if (pool->total > pool->min && !pool->dead)
		queue_delayed_work(fragbuf_pool_wq, &pool->trim, FRAGBUF_TRIM_PERIOD);
	trace_fragbuf_pool_grow(pool->common.name, made, err);
	return err;
}

static struct fragbuf *release_temporary(struct fragbuf *buf, enum fragbuf_context ctx)
{
	struct fragbuf_pool *pool = buf->pool;
	unsigned long flags;

	spin_lock_irqsave(&pool->lock, flags);
	pool->temporary--;
	spin_unlock_irqrestore(&pool->lock, flags);
	return fragbuf_pool_end_buffer(buf, ctx);
}

/* Drops the lock meanwhile. The waiter may hold these, as they are outside the cap. */
static int add_temporary(struct fragbuf_pool *pool, struct fragbuf_waiter *waiter, gfp_t gfp,
			 unsigned long *flags)
{
	struct fragbuf *buf;

	spin_unlock_irqrestore(&pool->lock, *flags);
	buf = fragbuf_pool_new_buffer(pool, release_temporary, gfp);
	spin_lock_irqsave(&pool->lock, *flags);
	if (IS_ERR(buf))
		return PTR_ERR(buf);

	pool->temporary++;
	list_add_tail(&buf->idle, &waiter->got);
	if (waiter->want)
		waiter->want--;
	return 0;
}

/* Sleeps until it is woken, for @timeout at most. Called with the lock, which it drops. */
static void sleep_on_pool(struct fragbuf_pool *pool, struct fragbuf_waiter *waiter,
			  unsigned long timeout, unsigned long *flags)
{
	if (list_empty(&waiter->link)) {
		list_add_tail(&waiter->link, &pool->waiters);
		fragbuf_note_wait(&pool->common, waiter->want);
		/* If it is the oldest, it watches from now on. */
		fragbuf_pool_claimed(pool, waiter);
	}
	set_current_state(TASK_KILLABLE);
	spin_unlock_irqrestore(&pool->lock, *flags);
	io_schedule_timeout(min_t(unsigned long, timeout, FRAGBUF_RETRY_PERIOD));
	spin_lock_irqsave(&pool->lock, *flags);
}

/* Called with the lock, which it drops to allocate and to sleep. */
static int satisfy(struct fragbuf_pool *pool, struct fragbuf_waiter *waiter, gfp_t gfp,
		   unsigned long timeout, bool *missed, unsigned long *flags)
{
	bool may_wait = timeout && gfpflags_allow_blocking(gfp), may_grow = true;
	unsigned long since = jiffies;

	/* Waiting or failing is better than the OOM killer, or the emergency reserves. */
	if (gfpflags_allow_blocking(gfp))
		gfp |= __GFP_NORETRY | __GFP_NOMEMALLOC;

	while (waiter->want) {
		bool yield = may_wait && fragbuf_pool_claimed(pool, waiter);
		u32 room = fragbuf_pool_room(pool), lack;
		unsigned long waited;

		if (pool->dead)
			return -ENODEV;
		if (!yield && fragbuf_pool_gather(pool, waiter->want)) {
			fragbuf_pool_hand_out(pool, waiter);
			break;
		}

		*missed = true;
		lack = waiter->want - pool->nr_idle;
		if (!yield && may_grow && (lack <= room || pool->overflow)) {
			int err = room ? fragbuf_pool_grow(pool, min(lack, room), gfp, flags) :
					 add_temporary(pool, waiter, gfp, flags);

			if (err && err != -ENOMEM)
				return err;
			waiter->no_memory = err;
			may_grow = !err;
			continue;
		}

		if (!may_wait)
			return waiter->no_memory ? -ENOMEM : -EAGAIN;
		if (fatal_signal_pending(current))
			return -EINTR;
		waited = jiffies - since;
		if (waited >= timeout)
			return -ETIMEDOUT;
		fragbuf_note_long_wait(&pool->common, since,
				       waiter->no_memory ? "memory" : "a buffer");
		sleep_on_pool(pool, waiter, timeout - waited, flags);
		may_grow = true;
	}
	return 0;
}

static void count_hit(struct fragbuf_pool *pool)
{
	this_cpu_inc(pool->cache->hits);
	fragbuf_count(FRAGBUF_HITS, 1);
}

static noinline int get_slow(struct fragbuf_pool *pool, struct ib_pd *pd, struct fragbuf **bufs,
			     u32 count, gfp_t gfp, unsigned long timeout)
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
	else if (!pd || pd->device != pool->common.dev || (count > pool->max && !pool->overflow))
		err = -EINVAL;
	else
		err = satisfy(pool, &waiter, gfp, timeout, &missed, &flags);
	list_del(&waiter.link);
	fragbuf_pool_serve(pool);
	if (!err)
		fragbuf_pool_open_cache(pool);
	spin_unlock_irqrestore(&pool->lock, flags);

	if (missed)
		fragbuf_note_miss(&pool->common);
	if (err)
		fragbuf_note_failure(&pool->common, count, err);
	else if (!missed)
		count_hit(pool);

	/* A waiter that was served while it made a temporary buffer has one too many. */
	list_for_each_entry_safe(buf, next, &waiter.got, idle) {
		if (err || !count) {
			fragbuf_put(buf, FRAGBUF_ATOMIC);
			continue;
		}
		buf->pd = pd;
		*bufs++ = buf;
		count--;
	}
	fragbuf_pool_unref(pool);
	return err;
}

static noinline struct fragbuf *get_one_slow(struct fragbuf_pool *pool, struct ib_pd *pd, gfp_t gfp)
{
	struct fragbuf *buf = NULL;
	int err = get_slow(pool, pd, &buf, 1, gfp, ULONG_MAX);

	return err ? ERR_PTR(err) : buf;
}

/* The caller may migrate to another CPU meanwhile, which costs only locality. */
static inline struct fragbuf *take_cached(struct fragbuf_cache *cache)
{
	struct fragbuf *buf = READ_ONCE(cache->front);
	unsigned long flags;

	if (unlikely(buf == FRAGBUF_CACHE_CLOSED))
		return NULL;
	if (buf && likely(cmpxchg(&cache->front, buf, NULL) == buf))
		return buf;
	if (list_empty(&cache->idle))
		return NULL;

	spin_lock_irqsave(&cache->lock, flags);
	buf = list_first_entry_or_null(&cache->idle, struct fragbuf, idle);
	if (buf) {
		list_del(&buf->idle);
		cache->nr_idle--;
	}
	spin_unlock_irqrestore(&cache->lock, flags);
	return buf;
}

/* Buffers that complete on another CPU pile up there, and need not go through the pool's lock. */
static noinline struct fragbuf *take_from_supplier(struct fragbuf_cache *cache)
{
	struct fragbuf_cache *supplier = READ_ONCE(cache->supplier);

	return supplier ? take_cached(supplier) : NULL;
}

static inline struct fragbuf *get_fast(struct fragbuf_pool *pool, struct ib_pd *pd)
{
	struct fragbuf_cache *cache = raw_cpu_ptr(pool->cache);
	struct fragbuf *buf;

	if (unlikely(!pd || pd->device != pool->common.dev))
		return NULL;
	buf = take_cached(cache) ?: take_from_supplier(cache);
	if (likely(buf)) {
		count_hit(pool);
		buf->pd = pd;
	}
	return buf;
}

struct fragbuf *fragbuf_pool_get(struct fragbuf_pool *pool, struct ib_pd *pd, gfp_t gfp)
{
	struct fragbuf *buf;

	if (fragbuf_should_fail_get(gfp))
		return ERR_PTR(fragbuf_note_failure(&pool->common, 1, -EAGAIN));
	buf = get_fast(pool, pd);
	return likely(buf) ? buf : get_one_slow(pool, pd, gfp);
}
EXPORT_SYMBOL_GPL(fragbuf_pool_get);

int fragbuf_pool_get_bulk_timeout(struct fragbuf_pool *pool, struct ib_pd *pd,
				  struct fragbuf **bufs, u32 count, gfp_t gfp,
				  unsigned long timeout)
{
	struct fragbuf *buf;

	if (fragbuf_should_fail_get(gfp))
		return fragbuf_note_failure(&pool->common, count, -EAGAIN);
	buf = count == 1 ? get_fast(pool, pd) : NULL;
	if (!buf)
		return get_slow(pool, pd, bufs, count, gfp, timeout);
	*bufs = buf;
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_pool_get_bulk_timeout);

int fragbuf_pool_get_bulk(struct fragbuf_pool *pool, struct ib_pd *pd, struct fragbuf **bufs,
			  u32 count, gfp_t gfp)
{
	return fragbuf_pool_get_bulk_timeout(pool, pd, bufs, count, gfp, ULONG_MAX);
}
EXPORT_SYMBOL_GPL(fragbuf_pool_get_bulk);
