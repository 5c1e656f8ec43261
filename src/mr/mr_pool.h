/* SPDX-License-Identifier: GPL-2.0 */
/*
 * MR pools: a stock of keys that workers make and destroy, since a driver sleeps to
 * do either. A doomed key no longer counts in the stock, so it is replaced at once.
 */
#ifndef FRAGBUF_MR_POOL_H
#define FRAGBUF_MR_POOL_H

#include "../compat/fault.h"
#include "mr.h"

/* How soon a failure is tried again. */
#define FRAGBUF_MR_RETRY	(HZ / 10)

/**
 * struct fragbuf_mr_pool - a pool of equal keys
 * @core: those that are idle or out. Its lock is for @target to @replaced.
 * @pd: the protection domain
 * @shape: what each is made with
 * @max_len: the most that one is used for
 * @node: the preferred NUMA node
 * @list_lock: for @list
 * @list: room for a scatterlist, which its keys share; see list.h
 * @target: how many the stock should have, from its reserve to its cap
 * @nr_dereg_pending: its keys that are doomed, wherever they are
 * @nr_dereg_failed: those of them that are stuck
 * @dereg_list: for @dereg_work to destroy
 * @retry_list: for @retry to try again
 * @no_more_retries: nobody will try again any more
 * @retry_delay: which doubles with each failure
 * @replaced: keys that were given up
 * @grow: reaches @target. It is no delayed work, so that it can be flushed.
 * @regrow: the same, some time after a failure
 * @dereg_work: holds a reference while it is pending, since it can outlive the handle
 * @retry: apart from the others, since a driver can take seconds to refuse
 * @retrying: held while a key is off @retry_list for an attempt
 */
struct fragbuf_mr_pool {
	struct fragbuf_pool_core core;
	struct ib_pd *pd;
	struct fragbuf_shape shape;
	u32 max_len;
	int node;

	spinlock_t list_lock ____cacheline_aligned;	/* see above */
	struct sg_table list;
	u32 target;
	u32 nr_dereg_pending;
	u32 nr_dereg_failed;
	struct list_head dereg_list;
	struct list_head retry_list;
	bool no_more_retries;
	unsigned long retry_delay;
	unsigned long replaced;

	struct work_struct grow;
	struct delayed_work regrow;
	struct work_struct dereg_work;
	struct delayed_work retry;
	struct mutex retrying;				/* see above */
};

/* grow.c; the first two are called with the lock. */
void fragbuf_mr_pool_kick(struct fragbuf_mr_pool *pool);
int fragbuf_mr_pool_order(struct fragbuf_pool_core *core, u32 count, u64 demand);
int fragbuf_mr_pool_fill(struct fragbuf_mr_pool *pool);
void fragbuf_mr_pool_grow(struct work_struct *work);
void fragbuf_mr_pool_regrow(struct work_struct *work);

/* dereg.c; the first is called with the lock. */
void fragbuf_mr_pool_queue_dereg(struct fragbuf_pool_core *core, struct list_head *items,
				 u32 count);
void fragbuf_mr_pool_dereg_work(struct work_struct *work);
void fragbuf_mr_pool_retry(struct work_struct *work);
int fragbuf_mr_pool_retry_now(struct fragbuf_mr_pool *pool);
void fragbuf_mr_pool_leak_failed(struct fragbuf_mr_pool *pool);

/* take.c */
int fragbuf_mr_take_bulk(struct fragbuf_mr_pool *pool, u32 count, int access, gfp_t gfp,
		      bool may_wait, struct list_head *mrs);
struct fragbuf_mr *fragbuf_mr_take_slow(struct fragbuf_mr_pool *pool, int access, gfp_t gfp,
					bool may_wait);
struct fragbuf_mr *fragbuf_mr_suit_access(struct fragbuf_mr *mr, int access);

static inline struct fragbuf_mr_pool *fragbuf_core_to_mr_pool(struct fragbuf_pool_core *core)
{
	return container_of(core, struct fragbuf_mr_pool, core);
}

/*
 * Takes an IDLE MR that is to be mapped for @access, if this CPU's cache has one that can
 * be used without more ado. Returns NULL if not, or an error that a test has injected.
 */
static inline struct fragbuf_mr *fragbuf_mr_take_cached(struct fragbuf_mr_pool *pool, int access,
							gfp_t gfp)
{
	struct fragbuf_item *item;
	struct fragbuf_mr *mr;

	if (unlikely(pool->core.object.dev->quirks & FRAGBUF_MAP_SLEEPS) &&
	    !gfpflags_allow_blocking(gfp))
		return NULL;
	if (fragbuf_should_fail_get(gfp))
		return ERR_PTR(fragbuf_pool_core_refuse(&pool->core, 1));

	item = fragbuf_pool_core_get(&pool->core);
	if (!item)
		return NULL;
	mr = fragbuf_item_to_mr(item);
	if (unlikely(mr->had_atomic || access & IB_ACCESS_REMOTE_ATOMIC))
		return fragbuf_mr_suit_access(mr, access);
	return mr;
}

/* Takes one IDLE MR, which is to be mapped for @access under @gfp, or returns an error. */
static inline struct fragbuf_mr *fragbuf_mr_take(struct fragbuf_mr_pool *pool, int access,
						 gfp_t gfp, bool may_wait)
{
	struct fragbuf_mr *mr = fragbuf_mr_take_cached(pool, access, gfp);

	if (likely(mr))
		return mr;
	return fragbuf_mr_take_slow(pool, access, gfp, may_wait);
}

/*
 * Returns a key that is not valid, and that holds no memory. False if its pool has
 * been destroyed, and with it the promise that the PD outlasts a worker.
 */
static inline bool fragbuf_mr_try_recycle(struct fragbuf_mr *mr)
{
	mr->state = FRAGBUF_MR_IDLE;
	mr->item.state = FRAGBUF_ITEM_USED;
	return fragbuf_pool_core_put(&mr->pool->core, &mr->item, FRAGBUF_ATOMIC);
}

/* The same for a caller that has no later chance to destroy it. */
static inline void fragbuf_mr_recycle(struct fragbuf_mr *mr)
{
	if (unlikely(!fragbuf_mr_try_recycle(mr)))
		fragbuf_mr_queue_dereg(mr);
}

#endif /* FRAGBUF_MR_POOL_H */
