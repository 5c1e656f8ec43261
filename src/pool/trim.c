// SPDX-License-Identifier: GPL-2.0
/* Stocks: giving idle items back, over time and under memory pressure. */
#include "../compat/shrinker.h"
#include "../core/trace.h"
#include "stock.h"

/* One for the module, so that making or ending a pool never waits for reclaim. */
static struct shrinker *shrinker;
/* Whoever holds the mutex waits for nothing but a pool's spinlock, and frees memory. */
static DEFINE_MUTEX(shrinkable_mutex);
static LIST_HEAD(shrinkable);

static u32 above_reserve(const struct fragbuf_stock *stock)
{
	return max(READ_ONCE(stock->total), stock->min) - stock->min;
}

static void reap(struct fragbuf_stock *stock, struct list_head *shed, u32 count)
{
	lockdep_assert_held(&stock->reaping);

	fragbuf_stock_dispose(stock->ops, shed, FRAGBUF_MAY_SLEEP);
	if (count)
		trace_fragbuf_pool_shrink(stock->name, count, 0);
}

/* Destroys the items that nobody has given back since the last time. */
void fragbuf_stock_trim(struct work_struct *work)
{
	struct fragbuf_stock *stock = container_of(work, struct fragbuf_stock, trim.work);
	struct fragbuf_item *item;
	LIST_HEAD(shed);
	u32 count = 0;

	mutex_lock(&stock->reaping);
	spin_lock_irq(&stock->lock);
	fragbuf_stock_gather(stock, U32_MAX);
	if (!fragbuf_stock_has_demand(stock))
		count = fragbuf_stock_shed(stock, above_reserve(stock), true, &shed);
	list_for_each_entry(item, &stock->idle, link)
		item->state = FRAGBUF_ITEM_UNUSED;
	if (above_reserve(stock) && !stock->dead)
		queue_delayed_work(fragbuf_pool_wq, &stock->trim, FRAGBUF_TRIM_PERIOD);
	spin_unlock_irq(&stock->lock);
	reap(stock, &shed, count);
	mutex_unlock(&stock->reaping);
}

/*
 * The shrinker counts pages, not items. Reclaim leaves a cache alone until its
 * share of the work reaches a batch of objects, which a few large ones never do.
 */
static unsigned long count_spare(struct shrinker *unused, struct shrink_control *sc)
{
	struct fragbuf_stock *stock;
	unsigned long pages = 0;

	if (!mutex_trylock(&shrinkable_mutex))
		return 0;
	list_for_each_entry(stock, &shrinkable, shrinkable) {
		if (!above_reserve(stock))
			continue;
		spin_lock_irq(&stock->lock);
		pages += (unsigned long)min(fragbuf_stock_count_idle(stock), above_reserve(stock)) *
			 stock->item_pages;
		spin_unlock_irq(&stock->lock);
	}
	mutex_unlock(&shrinkable_mutex);
	return pages ?: SHRINK_EMPTY;
}

static unsigned long shrink(struct fragbuf_stock *stock, unsigned long pages)
{
	LIST_HEAD(shed);
	u32 count;

	if (!above_reserve(stock) || !mutex_trylock(&stock->reaping))
		return 0;

	spin_lock_irq(&stock->lock);
	count = min_t(unsigned long, DIV_ROUND_UP(pages, stock->item_pages), above_reserve(stock));
	fragbuf_stock_gather(stock, count);
	count = fragbuf_stock_shed(stock, count, false, &shed);
	spin_unlock_irq(&stock->lock);
	reap(stock, &shed, count);
	mutex_unlock(&stock->reaping);
	return (unsigned long)count * stock->item_pages;
}

/* Each scan goes on with the pool after the one at which the last has stopped. */
static unsigned long scan_spare(struct shrinker *unused, struct shrink_control *sc)
{
	struct fragbuf_stock *stock;
	unsigned long freed = 0;

	if (!mutex_trylock(&shrinkable_mutex))
		return SHRINK_STOP;
	list_for_each_entry(stock, &shrinkable, shrinkable) {
		freed += shrink(stock, sc->nr_to_scan - freed);
		if (freed >= sc->nr_to_scan) {
			list_move(&shrinkable, &stock->shrinkable);
			break;
		}
	}
	mutex_unlock(&shrinkable_mutex);
	sc->nr_scanned = max(sc->nr_to_scan, freed);
	return freed ?: SHRINK_STOP;
}

void fragbuf_shrinker_add(struct fragbuf_stock *stock)
{
	mutex_lock(&shrinkable_mutex);
	list_add_tail(&stock->shrinkable, &shrinkable);
	mutex_unlock(&shrinkable_mutex);
}

void fragbuf_shrinker_del(struct fragbuf_stock *stock)
{
	mutex_lock(&shrinkable_mutex);
	list_del(&stock->shrinkable);
	mutex_unlock(&shrinkable_mutex);
}

int fragbuf_shrinker_init(void)
{
	shrinker = fragbuf_shrinker_create(count_spare, scan_spare);
	return shrinker ? 0 : -ENOMEM;
}

void fragbuf_shrinker_exit(void)
{
	shrinker_free(shrinker);
}
