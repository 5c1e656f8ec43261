/* SPDX-License-Identifier: GPL-2.0 */
/*
 * MR pools: a registration on every I/O, without allocating.
 *
 * An MR of a pool is in one of four states:
 *   idle   its key is not valid, and it waits on the pool's list
 *   out    a caller has it
 *   stale  its key may be valid, or it is not needed; the worker will destroy it
 *   stuck  the driver refused that; the worker tries again later
 * Only the first two count as the pool's, so the worker makes up for the others
 * at once. Callers never allocate; they wait in turn, each for all that it needs.
 */
#ifndef FRAGBUF_MR_POOL_H
#define FRAGBUF_MR_POOL_H

#include <linux/kref.h>
#include <fragbuf/mr_pool.h>

#include "../base/registry.h"
#include "mr.h"

/* First in, first out; starts zeroed. */
struct fragbuf_mr_queue {
	struct fragbuf_mr *first;
	struct fragbuf_mr *last;
};

static inline void fragbuf_mr_push(struct fragbuf_mr_queue *queue, struct fragbuf_mr *mr)
{
	mr->next = NULL;
	if (queue->first)
		queue->last->next = mr;
	else
		queue->first = mr;
	queue->last = mr;
}

/* Takes the first @count MRs, which the queue has, as a chain that NULL ends. */
static inline struct fragbuf_mr *fragbuf_mr_pop(struct fragbuf_mr_queue *queue, u32 count)
{
	struct fragbuf_mr *first = queue->first, *last = first;

	while (--count)
		last = last->next;
	queue->first = last->next;
	last->next = NULL;
	return first;
}

/**
 * struct fragbuf_mr_pool - a pool of equal MRs
 * @common: its device, name and counters
 * @pd: the protection domain
 * @size: what each MR is made with
 * @max_len: the most that one is used for
 * @count: how many it always has
 * @lock: for the fields from here to @replaced
 * @dead: it has been shut down
 * @nr_idle: MRs on @idle
 * @low_water: the least of that since the last trim
 * @idle: oldest first, so that a key repeats as late as it can
 * @waiters: oldest first
 * @hits: gets that were served at once
 * @wanted: MRs that @waiters need
 * @total: MRs that are idle or out
 * @target: how many of those the worker keeps it at, from @count to @max
 * @max: the cap
 * @retired: MRs that are stale, or that the worker is destroying
 * @stale: for the worker to destroy
 * @stuck: for it to try again at @retry_at
 * @retry_at: in jiffies
 * @retry_delay: how long it waited for that
 * @stuck_err: the driver's error, as long as an MR is stuck
 * @orphaned: a stuck MR has outlasted the shutdown, so @stuck_err stays
 * @replaced: MRs that were given up
 * @work: destroys and makes MRs. It is not delayed work, since mod_delayed_work()
 *	takes that off its queue, which ends a flush_work() too early.
 * @retry: runs @work again, some time after a failure
 * @trim: retires MRs that have stayed idle
 * @refs: the handle, each MR, each waiter, and @work while it is pending
 */
struct fragbuf_mr_pool {
	struct fragbuf_pool_common common;
	struct ib_pd *pd;
	struct fragbuf_mr_size size;
	u32 max_len;
	u32 count;

	spinlock_t lock ____cacheline_aligned;	/* see above */
	bool dead;
	u32 nr_idle;
	u32 low_water;
	struct fragbuf_mr_queue idle;
	struct list_head waiters;
	unsigned long hits;
	u64 wanted;
	u32 total;
	u32 target;
	u32 max;
	u32 retired;
	struct fragbuf_mr_queue stale;
	struct fragbuf_mr_queue stuck;
	unsigned long retry_at;
	unsigned long retry_delay;
	int stuck_err;
	bool orphaned;
	unsigned long replaced;

	struct work_struct work;
	struct delayed_work retry;
	struct delayed_work trim;
	struct kref refs;
};

/* mr_lend.c; the first four are called with the lock. */
void fragbuf_mr_pool_kick(struct fragbuf_mr_pool *pool);
void fragbuf_mr_pool_note_demand(struct fragbuf_mr_pool *pool, u32 count);
void fragbuf_mr_pool_serve(struct fragbuf_mr_pool *pool);
void fragbuf_mr_pool_retire_idle(struct fragbuf_mr_pool *pool, u32 count);
void fragbuf_mr_pool_unref(struct fragbuf_mr_pool *pool);
struct fragbuf_mr *fragbuf_mr_take(struct fragbuf_mr_pool *pool, u32 count, int access, gfp_t gfp,
				   bool may_wait);
void fragbuf_mr_give_back(struct fragbuf_mr *mr);
void fragbuf_mr_retire(struct fragbuf_mr *mr);

/* For an MR that counts in pool->total. Called with the lock. */
static inline void fragbuf_mr_pool_add_idle(struct fragbuf_mr_pool *pool, struct fragbuf_mr *mr)
{
	fragbuf_mr_push(&pool->idle, mr);
	pool->nr_idle++;
	if (unlikely(pool->total > pool->target))
		fragbuf_mr_pool_retire_idle(pool, 1);
	else if (unlikely(!list_empty(&pool->waiters)))
		fragbuf_mr_pool_serve(pool);
}

/* mr_worker.c */
int fragbuf_mr_pool_grow(struct fragbuf_mr_pool *pool, gfp_t gfp);
size_t fragbuf_mr_pool_mr_bytes(const struct fragbuf_mr_pool *pool);
void fragbuf_mr_pool_work(struct work_struct *work);
void fragbuf_mr_pool_retry(struct work_struct *work);
void fragbuf_mr_pool_trim(struct work_struct *work);

/* mr_pool.c */
int fragbuf_mr_size_init(struct fragbuf_mr_size *size, struct ib_device *dev, size_t max_len,
			 u32 flags);

#endif /* FRAGBUF_MR_POOL_H */
