/* SPDX-License-Identifier: GPL-2.0 */
/*
 * MR pools: a stock of keys that workers make and destroy, since a driver sleeps to
 * do either. A doomed key no longer counts in the stock, so it is replaced at once.
 */
#ifndef FRAGBUF_MR_POOL_H
#define FRAGBUF_MR_POOL_H

#include "../compat/fault.h"
#include "key.h"

/* How soon a failure is tried again. */
#define FRAGBUF_MR_RETRY	(HZ / 10)

/**
 * struct fragbuf_mr_pool - a pool of equal keys
 * @stock: those that are idle or out. Its lock is for @target to @replaced.
 * @pd: the protection domain
 * @shape: what each is made with
 * @max_len: the most that one is used for
 * @node: the preferred NUMA node
 * @list_lock: for @list
 * @list: room for a scatterlist, which its keys share; see list.h
 * @target: how many the stock should have, from its reserve to its cap
 * @nr_doomed: its keys that are doomed, wherever they are
 * @nr_stuck: those of them that are stuck
 * @doomed: for @reap to destroy
 * @stuck: for @retry to try again
 * @forsaken: nobody will try again any more
 * @retry_delay: which doubles with each failure
 * @replaced: keys that were given up
 * @grow: reaches @target. It is no delayed work, so that it can be flushed.
 * @regrow: the same, some time after a failure
 * @reap: holds a reference while it is pending, since it can outlive the handle
 * @retry: apart from the others, since a driver can take seconds to refuse
 * @retrying: held while a key is off @stuck for an attempt
 */
struct fragbuf_mr_pool {
	struct fragbuf_stock stock;
	struct ib_pd *pd;
	struct fragbuf_shape shape;
	u32 max_len;
	int node;

	spinlock_t list_lock ____cacheline_aligned;	/* see above */
	struct sg_table list;
	u32 target;
	u32 nr_doomed;
	u32 nr_stuck;
	struct list_head doomed;
	struct list_head stuck;
	bool forsaken;
	unsigned long retry_delay;
	unsigned long replaced;

	struct work_struct grow;
	struct delayed_work regrow;
	struct work_struct reap;
	struct delayed_work retry;
	struct mutex retrying;				/* see above */
};

/* grow.c; the first two are called with the lock. */
void fragbuf_mr_pool_kick(struct fragbuf_mr_pool *pool);
int fragbuf_mr_pool_order(struct fragbuf_stock *stock, u32 count, u64 demand);
int fragbuf_mr_pool_fill(struct fragbuf_mr_pool *pool);
void fragbuf_mr_pool_grow(struct work_struct *work);
void fragbuf_mr_pool_regrow(struct work_struct *work);

/* doom.c; the first is called with the lock. */
void fragbuf_mr_pool_retire(struct fragbuf_stock *stock, struct list_head *items, u32 count);
void fragbuf_mr_pool_reap(struct work_struct *work);
void fragbuf_mr_pool_retry(struct work_struct *work);
int fragbuf_mr_pool_retry_now(struct fragbuf_mr_pool *pool);
void fragbuf_mr_pool_orphan_stuck(struct fragbuf_mr_pool *pool);

/* take.c */
int fragbuf_keys_take(struct fragbuf_mr_pool *pool, u32 count, int access, gfp_t gfp,
		      bool may_wait, struct list_head *keys);
struct fragbuf_mr *fragbuf_key_take_slow(struct fragbuf_mr_pool *pool, struct fragbuf_mr *key,
					 int access, gfp_t gfp, bool may_wait);

static inline struct fragbuf_mr_pool *fragbuf_stock_mr_pool(struct fragbuf_stock *stock)
{
	return container_of(stock, struct fragbuf_mr_pool, stock);
}

/* One IDLE key, which is to be mapped for @access under @gfp; or an error. */
static inline struct fragbuf_mr *fragbuf_key_take(struct fragbuf_mr_pool *pool, int access,
						  gfp_t gfp, bool may_wait)
{
	struct fragbuf_item *item;
	struct fragbuf_mr *key;

	if (fragbuf_should_fail_get(gfp))
		return ERR_PTR(fragbuf_stock_refuse(&pool->stock, 1));

	item = fragbuf_stock_get(&pool->stock);
	key = item ? fragbuf_item_key(item) : NULL;
	if (unlikely(!key || key->had_atomic || access & IB_ACCESS_REMOTE_ATOMIC ||
		     key->dev->quirks & FRAGBUF_MAP_SLEEPS))
		return fragbuf_key_take_slow(pool, key, access, gfp, may_wait);
	return key;
}

/*
 * Returns a key that is not valid, and that holds no memory. False if its pool has
 * been destroyed, and with it the promise that the PD outlasts a worker.
 */
static inline bool fragbuf_key_put(struct fragbuf_mr *key)
{
	key->state = FRAGBUF_KEY_IDLE;
	key->item.state = FRAGBUF_ITEM_USED;
	return fragbuf_stock_put(&key->pool->stock, &key->item, FRAGBUF_ATOMIC);
}

/* The same for a caller that has no later chance to destroy it. */
static inline void fragbuf_key_give_back(struct fragbuf_mr *key)
{
	if (unlikely(!fragbuf_key_put(key)))
		fragbuf_key_discard(key);
}

#endif /* FRAGBUF_MR_POOL_H */
