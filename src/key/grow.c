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
#define MEMORY_MARGIN	SZ_1M

/* How many the stock can have beside @doomed keys. */
static u64 bound(const struct fragbuf_mr_pool *pool, u32 doomed)
{
	u64 all = (u64)pool->stock.max + FRAGBUF_MAX_STUCK_MRS;

	return all - min_t(u64, all, doomed);
}

/* How many should be made now. */
static u32 deficit(const struct fragbuf_mr_pool *pool)
{
	const struct fragbuf_stock *stock = &pool->stock;
	u32 goal = stock->dead ? 0 : min_t(u64, pool->target, bound(pool, pool->nr_doomed));

	lockdep_assert_held(&stock->lock);

	return goal - min(goal, stock->total + stock->pending);
}

void fragbuf_mr_pool_kick(struct fragbuf_mr_pool *pool)
{
	if (deficit(pool))
		queue_work_node(pool->node, fragbuf_pool_wq, &pool->grow);
}

int fragbuf_mr_pool_order(struct fragbuf_stock *stock, u32 count, u64 demand)
{
	struct fragbuf_mr_pool *pool = fragbuf_stock_mr_pool(stock);

	if (count > stock->max)
		return -EMSGSIZE;
	if (count > max_t(u64, bound(pool, pool->nr_stuck), stock->total))
		return -EIO;

	if (min_t(u64, demand, stock->max) > pool->target) {
		pool->target = min_t(u64, demand, stock->max);
		fragbuf_mr_pool_kick(pool);
	}
	return 0;
}

static struct fragbuf_mr *new_key(struct fragbuf_mr_pool *pool, gfp_t gfp)
{
	struct fragbuf_dev *dev = pool->stock.object.dev;

	return fragbuf_key_new(dev, pool->pd, &pool->shape,
			       pool->list.sgl ? 0 : pool->shape.entries, pool->node, gfp);
}

/* Makes one of the deficit, and returns 1; or 0 if there is none, or an error. */
static int make_one(struct fragbuf_mr_pool *pool, gfp_t gfp, bool urgent)
{
	size_t size = fragbuf_key_bytes(&pool->shape) + MEMORY_MARGIN;
	struct fragbuf_stock *stock = &pool->stock;
	struct fragbuf_mr *key = ERR_PTR(-ENOMEM);
	bool wanted, plenty;

	spin_lock_irq(&stock->lock);
	wanted = deficit(pool);
	urgent = urgent && stock->total < stock->min;
	stock->pending += wanted;
	spin_unlock_irq(&stock->lock);
	if (!wanted)
		return 0;

	/* What the trial frees stays on its CPU, unseen by the watermarks; so use reserves. */
	plenty = fragbuf_memory_is_plenty(size);
	if (plenty)
		key = new_key(pool, gfp);
	if (IS_ERR(key) && ((!plenty && fragbuf_driver_can_allocate(size, gfp)) || urgent)) {
		unsigned int scope = fragbuf_driver_reserves_open();

		key = new_key(pool, gfp);
		fragbuf_driver_reserves_close(scope);
	}

	spin_lock_irq(&stock->lock);
	stock->cannot_grow = IS_ERR(key);
	stock->pending -= IS_ERR(key);
	spin_unlock_irq(&stock->lock);
	if (IS_ERR(key))
		return PTR_ERR(key);

	key->pool = pool;
	kref_get(&stock->refs);
	fragbuf_stock_add(stock, &key->item);
	cond_resched();
	return 1;
}

/* Makes the reserve of a new pool. */
int fragbuf_mr_pool_fill(struct fragbuf_mr_pool *pool)
{
	int made;

	if ((u64)pool->target * fragbuf_key_bytes(&pool->shape) >> PAGE_SHIFT > totalram_pages())
		return -ENOMEM;
	do {
		made = make_one(pool, FRAGBUF_GFP_RESERVE, false);
	} while (made > 0);
	return READ_ONCE(pool->stock.dead) ? -ENODEV : made;
}

/* One run makes no more than was lacking at its start, so that a flush of it ends. */
static void grow(struct fragbuf_mr_pool *pool)
{
	struct fragbuf_stock *stock = &pool->stock;
	int made = 1;
	u32 left;

	spin_lock_irq(&stock->lock);
	left = deficit(pool);
	spin_unlock_irq(&stock->lock);
	while (left-- && made > 0) {
		made = make_one(pool, WORKER_GFP, true);
		if (made)
			trace_fragbuf_pool_grow(stock->name, made > 0, min(made, 0));
	}
	if (made >= 0)
		return;

	/* Growth that fails is given up if nobody waits for it; the next miss asks again. */
	spin_lock_irq(&stock->lock);
	fragbuf_stock_serve(stock);
	if (!fragbuf_stock_has_demand(stock))
		pool->target = clamp(stock->total, stock->min, pool->target);
	if (deficit(pool))
		queue_delayed_work(fragbuf_pool_wq, &pool->regrow, FRAGBUF_MR_RETRY);
	spin_unlock_irq(&stock->lock);
}

void fragbuf_mr_pool_grow(struct work_struct *work)
{
	grow(container_of(work, struct fragbuf_mr_pool, grow));
}

void fragbuf_mr_pool_regrow(struct work_struct *work)
{
	grow(container_of(work, struct fragbuf_mr_pool, regrow.work));
}
