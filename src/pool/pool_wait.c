// SPDX-License-Identifier: GPL-2.0
/*
 * Buffer pools: taking buffers back, and deciding which waiter gets them.
 *
 * A waiter gets all that it wants or nothing, so small gets pass a large one, and
 * could do so for ever. The oldest waiter may therefore claim the idle buffers:
 * other gets that can wait then do. But a claim stalls them in vain if a buffer is
 * held for long, perhaps by one of those very callers. So the waiter first watches
 * buffers come back, and claims only once enough have been seen to circulate. A
 * claim that fails all the same ends, and a longer pause follows. The next one
 * lasts twice as long, in case buffers are only slow.
 */
#include <linux/sched.h>

#include "../buffer/dma.h"
#include "pool.h"

/* A claim lasts from one retry period up to 16, and a pause four times as long. */
#define MAX_DOUBLINGS	4U
#define PAUSE_FACTOR	4

static unsigned long claim_length(const struct fragbuf_waiter *waiter)
{
	return FRAGBUF_RETRY_PERIOD << min(waiter->failed_claims, MAX_DOUBLINGS);
}

static void update_claim(struct fragbuf_pool *pool, struct fragbuf_waiter *first)
{
	u64 in_reach;

	if (first->claim == FRAGBUF_CLAIM_ACTIVE && time_after_eq(jiffies, first->claim_until)) {
		first->claim = FRAGBUF_CLAIM_PAUSED;
		first->claim_until = jiffies + PAUSE_FACTOR * claim_length(first);
		first->failed_claims++;
	}

	if (first->claim == FRAGBUF_CLAIM_NONE ||
	    (first->claim == FRAGBUF_CLAIM_PAUSED && time_after_eq(jiffies, first->claim_until))) {
		first->claim = FRAGBUF_CLAIM_WATCHING;
		pool->round++;
		pool->unreturned = pool->total - pool->nr_idle;
	}

	in_reach = pool->total - pool->unreturned;
	if (!first->no_memory)
		in_reach += fragbuf_pool_room(pool);
	if (first->claim == FRAGBUF_CLAIM_WATCHING && first->want <= in_reach) {
		first->claim = FRAGBUF_CLAIM_ACTIVE;
		first->claim_until = jiffies + claim_length(first);
	}
}

/* Whether @asker has to leave the idle buffers to an older waiter. */
bool fragbuf_pool_claimed(struct fragbuf_pool *pool, const struct fragbuf_waiter *asker)
{
	struct fragbuf_waiter *first;

	first = list_first_entry_or_null(&pool->waiters, struct fragbuf_waiter, link);
	if (!first)
		return false;
	update_claim(pool, first);
	return first != asker && first->claim == FRAGBUF_CLAIM_ACTIVE;
}

/* Gives @waiter all that it wants, from the pool's list. */
void fragbuf_pool_hand_out(struct fragbuf_pool *pool, struct fragbuf_waiter *waiter)
{
	struct fragbuf *buf;

	fragbuf_pool_move(pool, &waiter->got, waiter->want);
	waiter->want = 0;
	list_for_each_entry(buf, &waiter->got, idle)
		buf->round = pool->round;
}

/* Wakes the waiters whom the idle buffers satisfy, or who can now allocate the rest. */
void fragbuf_pool_serve(struct fragbuf_pool *pool)
{
	struct fragbuf_waiter *waiter, *next;

	list_for_each_entry_safe(waiter, next, &pool->waiters, link) {
		if (fragbuf_pool_claimed(pool, waiter))
			break;
		if (waiter->want <= pool->nr_idle) {
			fragbuf_pool_hand_out(pool, waiter);
			list_del_init(&waiter->link);
			wake_up_process(waiter->task);
		} else if (!waiter->no_memory &&
			   waiter->want - pool->nr_idle <= fragbuf_pool_room(pool)) {
			wake_up_process(waiter->task);
		} else if (!pool->nr_idle) {
			break;
		}
	}
	if (list_empty(&pool->waiters))
		pool->common.wait_logged = false;
}

static noinline struct fragbuf *release_slow(struct fragbuf *buf, enum fragbuf_context ctx)
{
	struct fragbuf_pool *pool = buf->pool;
	struct fragbuf_cache *cache = raw_cpu_ptr(pool->cache);
	unsigned long flags;
	bool kept;

	spin_lock_irqsave(&cache->lock, flags);
	kept = READ_ONCE(cache->front) != FRAGBUF_CACHE_CLOSED;
	if (kept) {
		list_add(&buf->idle, &cache->idle);
		cache->nr_idle++;
	}
	spin_unlock_irqrestore(&cache->lock, flags);
	if (kept)
		return NULL;

	spin_lock_irqsave(&pool->lock, flags);
	kept = !pool->dead;
	if (kept) {
		list_add(&buf->idle, &pool->idle);
		pool->nr_idle++;
		if (buf->round != pool->round && pool->unreturned)
			pool->unreturned--;
		fragbuf_pool_serve(pool);
		fragbuf_pool_open_cache(pool);
	} else {
		pool->total--;
	}
	spin_unlock_irqrestore(&pool->lock, flags);
	return kept ? NULL : fragbuf_pool_end_buffer(buf, ctx);
}

/* Once the buffer is idle, someone else may free it and the pool with it. */
struct fragbuf *fragbuf_pool_release(struct fragbuf *buf, enum fragbuf_context ctx)
{
	struct fragbuf_pool *pool = buf->pool;
	struct fragbuf_cache *cache = raw_cpu_ptr(pool->cache);

	fragbuf_recycle(buf);
	buf->zeroed_to = 0;
	if (likely(!READ_ONCE(cache->front) && !cmpxchg(&cache->front, NULL, buf)))
		return NULL;
	return release_slow(buf, ctx);
}
