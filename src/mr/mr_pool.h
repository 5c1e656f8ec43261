/* SPDX-License-Identifier: GPL-2.0 */
/*
 * MR pools. A driver sleeps to make or destroy an MR, so a get or a put leaves both to
 * workers. An MR that is to be deregistered no longer counts in core.total, so the pool
 * makes its replacement without waiting for the deregistration.
 *
 * The reserve, core.min, is the count in the pool's attributes. The cap, core.max, is the
 * same until fragbuf_mr_pool_set_max() raises it.
 */
#ifndef FRAGBUF_MR_POOL_H
#define FRAGBUF_MR_POOL_H

#include <linux/hashtable.h>

#include "../compat/fault.h"
#include "mr.h"

/* A failure to make or to destroy an MR is first tried again after this time. */
#define FRAGBUF_MR_RETRY	(HZ / 10)

/**
 * struct fragbuf_mr_pool - a pool of equal MRs
 * @core: the MRs that are idle or out. Its lock also protects @target to @replaced.
 * @pd: the protection domain
 * @shape: what each MR is made with
 * @max_len: the most bytes that one MR is used for
 * @quirks: the device's, here to save the fast path a load
 * @node: the preferred NUMA node
 * @list_lock: protects @list
 * @list: room for a scatterlist, which the MRs share; see list.h
 * @target: how many MRs the core should have, between its reserve and its cap
 * @doubles_to: up to this count, a miss asks for twice the MRs that are out. A channel sets it,
 *	since its gets never wait in the pool, and so do not show how many more will follow.
 * @cannot_grow: the last attempt to make an MR has failed, or too many are stuck
 * @nr_dereg_pending: its MRs in %FRAGBUF_MR_DEREG_PENDING, on a list below or still with an I/O
 * @nr_dereg_failed: those of them that are stuck; see dereg.c
 * @dereg_list: MRs for @dereg_work to destroy
 * @retry_list: MRs for @retry to try again
 * @held_list: MRs that a QP may still name, which join @retry_list when the pool is destroyed
 * @no_more_retries: the pool has been destroyed, so a refused MR is leaked
 * @retry_delay: the time until @retry runs, which doubles with each failure
 * @replaced: how many MRs have been given up and replaced, for debugfs
 * @grow: makes MRs up to @target. It is not a delayed work, so that it can be flushed.
 * @regrow: does what @grow does, %FRAGBUF_MR_RETRY after a failure to make an MR
 * @dereg_work: destroys the MRs on @dereg_list. It holds a reference on the pool while it is
 *	pending, since it can run after fragbuf_mr_pool_destroy().
 * @retry: tries the MRs on @retry_list again. A driver can take seconds to refuse one, which
 *	must not hold up @dereg_work.
 * @by_index: its MRs, hashed by their index, the rkey's upper 24 bits; under the core's lock
 * @retrying: held while MRs are off @retry_list for an attempt
 */
struct fragbuf_mr_pool {
	struct fragbuf_pool_core core;
	struct ib_pd *pd;
	struct fragbuf_shape shape;
	u32 max_len;
	u32 quirks;
	int node;

	spinlock_t list_lock ____cacheline_aligned;	/* see above */
	struct sg_table list;
	u32 target;
	u32 doubles_to;
	bool cannot_grow;
	u32 nr_dereg_pending;
	u32 nr_dereg_failed;
	struct list_head dereg_list;
	struct list_head retry_list;
	struct list_head held_list;
	bool no_more_retries;
	unsigned long retry_delay;
	unsigned long replaced;

	struct work_struct grow;
	struct delayed_work regrow;
	struct work_struct dereg_work;
	struct delayed_work retry;
	DECLARE_HASHTABLE(by_index, 6);
	struct mutex retrying;				/* see above */
};

/* mr_pool.c */
struct fragbuf_mr_pool *fragbuf_mr_pool_create_for_qp(struct ib_pd *pd,
						      const struct fragbuf_mr_pool_attr *attr,
						      u32 depth, const char *module);
bool fragbuf_mr_pool_invalidated(struct fragbuf_mr_pool *pool, u32 rkey);
int fragbuf_mr_take_bulk(struct fragbuf_mr_pool *pool, u32 count, int access, gfp_t gfp,
			 bool may_wait, struct list_head *mrs);
struct fragbuf_mr *fragbuf_mr_take_slow(struct fragbuf_mr_pool *pool, int access, gfp_t gfp,
					bool may_wait);
void fragbuf_mr_pool_queue_growth(struct fragbuf_mr_pool *pool);

/* dereg.c */
void fragbuf_mr_pool_free_list(struct fragbuf_pool_core *core, struct list_head *items,
			       enum fragbuf_context ctx);
void fragbuf_mr_pool_dereg_work(struct work_struct *work);
void fragbuf_mr_pool_retry_work(struct work_struct *work);
int fragbuf_mr_pool_retry_now(struct fragbuf_mr_pool *pool);
void fragbuf_mr_pool_leak_failed(struct fragbuf_mr_pool *pool);

/*
 * Takes @mr out of its pool's table before it is destroyed or given up. Its state then changes
 * without the send queue's lock, so fragbuf_mr_pool_invalidated() must no longer find it.
 */
static inline void fragbuf_mr_unhash(struct fragbuf_mr *mr)
{
	if (!mr->pool)
		return;
	spin_lock_irq(&mr->pool->core.lock);
	hash_del(&mr->node);
	spin_unlock_irq(&mr->pool->core.lock);
}

static inline struct fragbuf_mr_pool *fragbuf_core_to_mr_pool(struct fragbuf_pool_core *core)
{
	return container_of(core, struct fragbuf_mr_pool, core);
}

/* hns allocates when it maps an MR, so no MR is of use to a caller that cannot sleep. */
static inline bool fragbuf_mr_pool_can_map(const struct fragbuf_mr_pool *pool, gfp_t gfp)
{
	return likely(!(pool->quirks & FRAGBUF_MAP_SLEEPS)) || gfpflags_allow_blocking(gfp);
}

/* On mlx5 no REG_MR takes atomic access away, so such an MR suits only gets that want it. */
static inline bool fragbuf_mr_suits(const struct fragbuf_mr *mr, int access)
{
	return likely(!(mr->access & ~access & IB_ACCESS_REMOTE_ATOMIC)) ||
	       !(mr->dev->quirks & FRAGBUF_STICKY_ATOMIC);
}

/*
 * Takes an IDLE MR from a CPU's cache, to be mapped for @access under @gfp. Returns NULL if
 * the slow path is needed, or an error from fault injection.
 */
static __always_inline struct fragbuf_mr *fragbuf_mr_take_cached(struct fragbuf_mr_pool *pool,
								 int access, gfp_t gfp)
{
	struct fragbuf_item *item;
	struct fragbuf_mr *mr;

	if (!fragbuf_mr_pool_can_map(pool, gfp))
		return NULL;
	if (fragbuf_should_fail_get(gfp))
		return ERR_PTR(fragbuf_pool_core_refuse(&pool->core, 1));

	item = fragbuf_pool_core_get(&pool->core);
	if (unlikely(!item))
		return NULL;
	mr = fragbuf_item_to_mr(item);
	if (unlikely(!fragbuf_mr_suits(mr, access))) {
		fragbuf_mr_queue_dereg(mr);
		return NULL;
	}
	return mr;
}

/* Takes one IDLE MR, to be mapped for @access under @gfp, or returns an error. */
static inline struct fragbuf_mr *fragbuf_mr_take(struct fragbuf_mr_pool *pool, int access,
						 gfp_t gfp, bool may_wait)
{
	struct fragbuf_mr *mr = fragbuf_mr_take_cached(pool, access, gfp);

	if (likely(mr))
		return mr;
	return fragbuf_mr_take_slow(pool, access, gfp, may_wait);
}

/*
 * Puts an MR that is not valid and holds no memory back into its pool. Returns false if the pool
 * has been destroyed: the PD may then go before a worker runs, so the caller should destroy @mr.
 */
static __always_inline bool fragbuf_mr_try_recycle(struct fragbuf_mr *mr)
{
	mr->state = FRAGBUF_MR_IDLE;
	mr->item.state = FRAGBUF_ITEM_USED;
	return fragbuf_pool_core_put(&mr->pool->core, &mr->item, FRAGBUF_ATOMIC);
}

/* Recycles @mr, or leaves it to the worker if its pool has been destroyed. Does not sleep. */
static inline void fragbuf_mr_recycle(struct fragbuf_mr *mr)
{
	if (unlikely(!fragbuf_mr_try_recycle(mr)))
		fragbuf_mr_queue_dereg(mr);
}

#endif /* FRAGBUF_MR_POOL_H */
