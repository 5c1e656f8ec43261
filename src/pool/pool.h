/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Buffer pools: what their files share.
 *
 * An idle buffer is in a CPU's cache or on the pool's list. A cache is open or
 * closed, and that changes only under the pool's lock. A closed one is empty, and
 * sends every free to that lock. So whoever closes them all has seen every idle
 * buffer and will see each that follows, and the fast paths need no check for
 * waiters or for the pool's end. All are closed while anybody waits.
 *
 * Lock order: pool->reaping, pool->lock, cache->lock.
 */
#ifndef FRAGBUF_POOL_H
#define FRAGBUF_POOL_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/spinlock.h>
#include <fragbuf/pool.h>

#include "../base/registry.h"
#include "../buffer/buffer.h"

#define FRAGBUF_CACHE_CLOSED	((struct fragbuf *)ERR_PTR(-EBUSY))
/* How long a waiter sleeps before it tries to allocate again. */
#define FRAGBUF_RETRY_PERIOD	(HZ / 4)

struct fragbuf_cache {
	struct fragbuf *front;		/* one buffer, NULL, or FRAGBUF_CACHE_CLOSED; lockless */
	struct fragbuf_cache *supplier;	/* the last other cache that this CPU found buffers in */
	unsigned long hits;
	spinlock_t lock;		/* for idle and nr_idle */
	u32 nr_idle;
	struct list_head idle;
} ____cacheline_aligned;

/* How far the oldest waiter is in claiming idle buffers for itself; see pool_wait.c. */
enum fragbuf_claim {
	FRAGBUF_CLAIM_NONE,
	FRAGBUF_CLAIM_WATCHING,
	FRAGBUF_CLAIM_ACTIVE,
	FRAGBUF_CLAIM_PAUSED,
};

/**
 * struct fragbuf_waiter - a get on its slow path
 * @link: on the pool's waiters, from its first sleep until it is served
 * @got: its buffers
 * @task: the caller
 * @want: how many it still lacks
 * @no_memory: its last attempt to allocate failed
 * @claim: its state, once it is the oldest
 * @claim_until: when an active or paused claim ends
 * @failed_claims: how many have ended without success
 */
struct fragbuf_waiter {
	struct list_head link;
	struct list_head got;
	struct task_struct *task;
	u32 want;
	bool no_memory;
	enum fragbuf_claim claim;
	unsigned long claim_until;
	u32 failed_claims;
};

struct fragbuf_pool {
	struct fragbuf_cache __percpu *cache;
	struct fragbuf_pool_common common;
	struct fragbuf_layout layout;
	u32 size;
	u32 min;
	u32 max;
	bool overflow;
	bool dear_mappings;		/* through an IOMMU or a bounce buffer */
	size_t wrap_threshold;
	struct shrinker *shrinker;

	spinlock_t lock ____cacheline_aligned;	/* for the fields from here to sizes */
	bool dead;
	u32 total;			/* buffers that count against the cap */
	u32 pending;			/* more that are being allocated */
	u32 temporary;
	u32 nr_idle;
	u32 low_water;			/* the least of nr_idle since the last trim */
	u32 round;			/* marks the buffers that are handed out */
	u32 unreturned;			/* buffers that have been out since before this round */
	struct list_head idle;
	struct list_head waiters;
	cpumask_var_t open;
	long bytes;
	long mappings;
	unsigned long sizes[FRAGBUF_NR_SIZES];

	struct kref refs;		/* the handle, each buffer, each slow get */
	struct mutex reaping;		/* held while idle buffers are destroyed */
	struct delayed_work trim;
	struct list_head shared;	/* with users, under the mutex of the shared pools */
	u32 users;			/* 0 if it is not shared */
};

/* How many more buffers the cap allows. */
static inline u32 fragbuf_pool_room(const struct fragbuf_pool *pool)
{
	return pool->max - pool->total - pool->pending;
}

/* Each of these files calls only those before it. */

/* pool_buffer.c */
void fragbuf_pool_unref(struct fragbuf_pool *pool);
struct fragbuf *fragbuf_pool_new_buffer(struct fragbuf_pool *pool, fragbuf_release_fn release,
					gfp_t gfp);
struct fragbuf *fragbuf_pool_end_buffer(struct fragbuf *buf, enum fragbuf_context ctx);

/* pool_cache.c, under the pool's lock */
bool fragbuf_pool_gather(struct fragbuf_pool *pool, u32 want);
void fragbuf_pool_move(struct fragbuf_pool *pool, struct list_head *to, u32 count);
void fragbuf_pool_open_cache(struct fragbuf_pool *pool);
u32 fragbuf_pool_count_idle(struct fragbuf_pool *pool);

/* pool_wait.c, under the pool's lock but for the release */
bool fragbuf_pool_claimed(struct fragbuf_pool *pool, const struct fragbuf_waiter *asker);
void fragbuf_pool_hand_out(struct fragbuf_pool *pool, struct fragbuf_waiter *waiter);
void fragbuf_pool_serve(struct fragbuf_pool *pool);
struct fragbuf *fragbuf_pool_release(struct fragbuf *buf, enum fragbuf_context ctx);

/* pool_get.c */
int fragbuf_pool_grow(struct fragbuf_pool *pool, u32 count, gfp_t gfp, unsigned long *flags);

/* pool_shrink.c */
void fragbuf_pool_reap_all(struct fragbuf_pool *pool);
void fragbuf_pool_trim(struct work_struct *work);
struct shrinker *fragbuf_pool_shrinker(struct fragbuf_pool *pool);

#endif /* FRAGBUF_POOL_H */
