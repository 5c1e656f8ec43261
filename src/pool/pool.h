/* SPDX-License-Identifier: GPL-2.0 */
/* Buffer pools: what pool.c, pool_get.c and pool_cache.c share. */
#ifndef FRAGBUF_POOL_H
#define FRAGBUF_POOL_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/spinlock.h>
#include <fragbuf/pool.h>

#include "../buffer/buffer.h"
#include "../base/registry.h"

/*
 * An idle buffer is in a CPU's cache or on the pool's list. A cache is open or
 * closed, and changes only under the pool's lock. A closed one is empty, and
 * sends every free to that lock. So whoever closes them all has seen every idle
 * buffer and will see each that follows, and the fast paths need no check for
 * waiters or for the pool's end.
 */
#define FRAGBUF_CACHE_CLOSED	((struct fragbuf *)ERR_PTR(-EBUSY))

struct fragbuf_cache {
	struct fragbuf *slot;		/* one buffer, NULL, or FRAGBUF_CACHE_CLOSED */
	unsigned long hits;
	spinlock_t lock;		/* for idle and nr_idle; nests in the pool's */
	u32 nr_idle;
	struct list_head idle;
} ____cacheline_aligned;

/* A get on its slow path. */
struct fragbuf_waiter {
	struct list_head link;		/* on the pool's waiters, once it has slept */
	struct list_head got;
	struct task_struct *task;
	u32 want;			/* how many it still lacks */
	bool no_memory;			/* its last attempt to allocate failed */
	bool overdue;			/* it has slept for a whole period */
};

struct fragbuf_pool {
	struct fragbuf_cache __percpu *cache;
	struct fragbuf_entry entry;
	struct fragbuf_shape shape;
	u32 size;
	u32 min;
	u32 max;
	bool overflow;
	size_t wrap_threshold;
	struct shrinker *shrinker;

	spinlock_t lock ____cacheline_aligned;	/* for the fields from here to sizes */
	bool dead;
	u32 total;			/* buffers that count against the cap */
	u32 pending;			/* more that are being allocated */
	u32 temporary;
	u32 nr_idle;
	struct list_head idle;
	struct list_head waiters;
	cpumask_var_t open;
	long bytes;
	long mappings;
	unsigned long sizes[FRAGBUF_NR_SIZES];

	struct kref refs;		/* the handle, each buffer, each slow get */
	struct mutex reaping;		/* held while idle buffers are destroyed */
};

/* How many more buffers the cap allows. */
static inline u32 fragbuf_pool_room(const struct fragbuf_pool *pool)
{
	return pool->max - pool->total - pool->pending;
}

/* pool.c */
struct fragbuf *fragbuf_pool_new_buffer(struct fragbuf_pool *pool, gfp_t gfp);
struct fragbuf *fragbuf_pool_end_buffer(struct fragbuf *buf, bool may_sleep);
int fragbuf_pool_grow(struct fragbuf_pool *pool, u32 count, gfp_t gfp, unsigned long *flags);
void fragbuf_pool_put(struct fragbuf_pool *pool);

/* pool_cache.c; all but the release run under the pool's lock. */
bool fragbuf_pool_gather(struct fragbuf_pool *pool, u32 want);
void fragbuf_pool_move(struct fragbuf_pool *pool, struct list_head *to, u32 count);
void fragbuf_pool_open_cache(struct fragbuf_pool *pool);
u32 fragbuf_pool_count_idle(struct fragbuf_pool *pool);
void fragbuf_pool_serve(struct fragbuf_pool *pool);
struct fragbuf *fragbuf_pool_release(struct fragbuf *buf, bool may_sleep);

/* The caller may migrate to another CPU meanwhile, which costs only locality. */
static __always_inline struct fragbuf *fragbuf_cache_take(struct fragbuf_cache *cache)
{
	struct fragbuf *buf = READ_ONCE(cache->slot);
	unsigned long flags;

	if (unlikely(buf == FRAGBUF_CACHE_CLOSED))
		return NULL;
	if (buf && likely(cmpxchg(&cache->slot, buf, NULL) == buf))
		return buf;

	spin_lock_irqsave(&cache->lock, flags);
	buf = list_first_entry_or_null(&cache->idle, struct fragbuf, idle);
	if (buf) {
		list_del(&buf->idle);
		cache->nr_idle--;
	}
	spin_unlock_irqrestore(&cache->lock, flags);
	return buf;
}

#endif /* FRAGBUF_POOL_H */
