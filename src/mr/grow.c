// SPDX-License-Identifier: GPL-2.0
/*
 * MR pools: making keys.
 *
 * Write-back may be waiting for a key, so this must get on without free memory. A
 * driver takes no gfp, and its small allocations wait for memory for ever. So a key
 * of the pool's reserve may use the kernel's emergency reserves, and any other is
 * made only once memory has been seen to be there.
 */
#include "../compat/verbs.h"
#include "mr_pool.h"

#define WORKER_GFP	(GFP_NOIO | __GFP_NORETRY | __GFP_NOWARN)
/* Memory that must be left after an MR is made: the driver's tables grow in large steps. */
#define MEMORY_MARGIN	SZ_512K

/* How many the stock can have beside @dereg_list keys. */
static u64 bound(const struct fragbuf_mr_pool *pool, u32 dereg_list)
{
	u64 all = (u64)pool->core.max + FRAGBUF_MAX_STUCK_MRS;

	return all - min_t(u64, all, dereg_list);
}

/* How many should be made now. */
static u32 deficit(const struct fragbuf_mr_pool *pool)
{
	const struct fragbuf_pool_core *core = &pool->core;
	u32 goal = core->dead ? 0 : min_t(u64, pool->target, bound(pool, pool->nr_dereg_pending));

	lockdep_assert_held(&core->lock);

	return goal - min(goal, core->total + core->pending);
}

void fragbuf_mr_pool_kick(struct fragbuf_mr_pool *pool)
{
	if (deficit(pool))
		queue_work_node(pool->node, fragbuf_pool_wq, &pool->grow);
}

int fragbuf_mr_pool_order(struct fragbuf_pool_core *core, u32 count, u64 demand)
{
	struct fragbuf_mr_pool *pool = fragbuf_core_to_mr_pool(core);

	if (count > core->max)
		return -EMSGSIZE;
	if (count > max_t(u64, bound(pool, pool->nr_dereg_failed), core->total))
		return -EIO;

	if (min_t(u64, demand, core->max) > pool->target) {
		pool->target = min_t(u64, demand, core->max);
		fragbuf_mr_pool_kick(pool);
	}
	return 0;
}

static struct fragbuf_mr *new_mr(struct fragbuf_mr_pool *pool, gfp_t gfp)
{
	struct fragbuf_dev *dev = pool->core.object.dev;

	return fragbuf_mr_alloc(dev, pool->pd, &pool->shape,
			       pool->list.sgl ? 0 : pool->shape.entries, pool->node, gfp);
}

/*
 * ib_alloc_mr() takes no gfp. When memory is short or fragmented, the driver's allocations
 * call the OOM killer or wait for ever, so it is called plainly only when a large block is
 * to be had. Otherwise it runs under PF_MEMALLOC, where it fails instead. It cannot reclaim
 * or compact there, so that is done first, for its list in one piece or else for a page.
 * Only an MR that is @urgent, as a reserve's replacement is, is made even if both fail.
 */
static struct fragbuf_mr *new_mr_safely(struct fragbuf_mr_pool *pool, gfp_t gfp, bool urgent)
{
	size_t size = fragbuf_mr_footprint(&pool->shape);
	struct fragbuf_mr *mr;
	unsigned int scope;

	if (fragbuf_driver_can_allocate(size + MEMORY_MARGIN, gfp | __GFP_NORETRY))
		return new_mr(pool, gfp & ~__GFP_FS);
	if (!fragbuf_driver_can_allocate(size, gfp) &&
	    !fragbuf_driver_can_allocate(PAGE_SIZE, gfp) && !urgent)
		return ERR_PTR(-ENOMEM);

	scope = fragbuf_driver_reserves_open();
	mr = new_mr(pool, gfp);
	fragbuf_driver_reserves_close(scope);
	return mr;
}

/* Makes one of the deficit, and returns 1; or 0 if there is none, or an error. */
static int make_one(struct fragbuf_mr_pool *pool, gfp_t gfp, bool urgent)
{
	struct fragbuf_pool_core *core = &pool->core;
	struct fragbuf_mr *mr;
	bool wanted;

	spin_lock_irq(&core->lock);
	wanted = deficit(pool);
	urgent = urgent && core->total < core->min;
	core->pending += wanted;
	spin_unlock_irq(&core->lock);
	if (!wanted)
		return 0;

	mr = new_mr_safely(pool, gfp, urgent);
	spin_lock_irq(&core->lock);
	core->cannot_grow = IS_ERR(mr);
	core->pending -= IS_ERR(mr);
	spin_unlock_irq(&core->lock);
	if (IS_ERR(mr))
		return PTR_ERR(mr);

	mr->pool = pool;
	kref_get(&core->refs);
	fragbuf_pool_core_add(core, &mr->item);
	cond_resched();
	return 1;
}

/* Makes the reserve of a new pool. */
int fragbuf_mr_pool_fill(struct fragbuf_mr_pool *pool)
{
	int made;

	if ((u64)pool->target * fragbuf_mr_footprint(&pool->shape) >> PAGE_SHIFT > totalram_pages())
		return -ENOMEM;
	do {
		made = make_one(pool, FRAGBUF_GFP_RESERVE, false);
	} while (made > 0);
	return READ_ONCE(pool->core.dead) ? -ENODEV : made;
}

/* One run makes no more than was lacking at its start, so that a flush of it ends. */
static void grow(struct fragbuf_mr_pool *pool)
{
	struct fragbuf_pool_core *core = &pool->core;
	int made = 1;
	u32 left;

	spin_lock_irq(&core->lock);
	left = deficit(pool);
	spin_unlock_irq(&core->lock);
	while (left-- && made > 0) {
		made = make_one(pool, WORKER_GFP, true);
		if (made)
			trace_fragbuf_pool_grow(core->name, made > 0, min(made, 0));
	}
	if (made >= 0)
		return;

	/* Growth that fails is given up if nobody waits for it; the next miss asks again. */
	spin_lock_irq(&core->lock);
	fragbuf_pool_core_serve(core);
	if (!fragbuf_pool_core_has_demand(core))
		pool->target = clamp(core->total, core->min, pool->target);
	if (deficit(pool))
		queue_delayed_work(fragbuf_pool_wq, &pool->regrow, FRAGBUF_MR_RETRY);
	spin_unlock_irq(&core->lock);
}

void fragbuf_mr_pool_grow(struct work_struct *work)
{
	grow(container_of(work, struct fragbuf_mr_pool, grow));
}

void fragbuf_mr_pool_regrow(struct work_struct *work)
{
	grow(container_of(work, struct fragbuf_mr_pool, regrow.work));
}
