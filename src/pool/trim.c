// SPDX-License-Identifier: GPL-2.0
/* Stocks: giving idle items back, over time and under memory pressure. */
#include "../compat/shrinker.h"
#include "../core/trace.h"
#include "pool_core.h"

/* One for the module, so that making or ending a pool never waits for reclaim. */
static struct shrinker *shrinker;
/* Whoever holds the mutex waits for nothing but a pool's spinlock, and frees memory. */
static DEFINE_MUTEX(shrinkable_mutex);
static LIST_HEAD(shrinkable);

static u32 above_reserve(const struct fragbuf_pool_core *core)
{
	return max(READ_ONCE(core->total), core->min) - core->min;
}

static void free_and_trace(struct fragbuf_pool_core *core, struct list_head *to_free, u32 count)
{
	lockdep_assert_held(&core->shrink_mutex);

	fragbuf_pool_core_free_list(core->ops, to_free, FRAGBUF_MAY_SLEEP);
	if (count)
		trace_fragbuf_pool_shrink(core->name, count, 0);
}

/* Destroys the items that nobody has given back since the last time. */
void fragbuf_pool_core_trim(struct work_struct *work)
{
	struct fragbuf_pool_core *core = container_of(work, struct fragbuf_pool_core, trim.work);
	struct fragbuf_item *item;
	LIST_HEAD(to_free);
	u32 count = 0;

	mutex_lock(&core->shrink_mutex);
	spin_lock_irq(&core->lock);
	fragbuf_pool_core_gather(core, U32_MAX);
	if (!fragbuf_pool_core_has_demand(core))
		count = fragbuf_pool_core_detach_idle(core, above_reserve(core), true, &to_free);
	list_for_each_entry(item, &core->idle, link)
		item->state = FRAGBUF_ITEM_UNUSED;
	if (above_reserve(core) && !core->dead)
		queue_delayed_work(fragbuf_pool_wq, &core->trim, FRAGBUF_TRIM_PERIOD);
	spin_unlock_irq(&core->lock);
	free_and_trace(core, &to_free, count);
	mutex_unlock(&core->shrink_mutex);
}

/*
 * The shrinker counts pages, not items. Reclaim leaves a cache alone until its
 * share of the work reaches a batch of objects, which a few large ones never do.
 */
static unsigned long count_spare(struct shrinker *unused, struct shrink_control *sc)
{
	struct fragbuf_pool_core *core;
	unsigned long pages = 0;

	if (!mutex_trylock(&shrinkable_mutex))
		return 0;
	list_for_each_entry(core, &shrinkable, shrinkable) {
		if (!above_reserve(core))
			continue;
		spin_lock_irq(&core->lock);
		pages += (unsigned long)min(fragbuf_pool_core_count_idle(core),
					    above_reserve(core)) * core->item_pages;
		spin_unlock_irq(&core->lock);
	}
	mutex_unlock(&shrinkable_mutex);
	return pages ?: SHRINK_EMPTY;
}

static unsigned long shrink(struct fragbuf_pool_core *core, unsigned long pages)
{
	LIST_HEAD(to_free);
	u32 count;

	if (!above_reserve(core) || !mutex_trylock(&core->shrink_mutex))
		return 0;

	spin_lock_irq(&core->lock);
	count = min_t(unsigned long, DIV_ROUND_UP(pages, core->item_pages), above_reserve(core));
	fragbuf_pool_core_gather(core, count);
	count = fragbuf_pool_core_detach_idle(core, count, false, &to_free);
	spin_unlock_irq(&core->lock);
	free_and_trace(core, &to_free, count);
	mutex_unlock(&core->shrink_mutex);
	return (unsigned long)count * core->item_pages;
}

/* Each scan goes on with the pool after the one at which the last has stopped. */
static unsigned long scan_spare(struct shrinker *unused, struct shrink_control *sc)
{
	struct fragbuf_pool_core *core;
	unsigned long freed = 0;

	if (!mutex_trylock(&shrinkable_mutex))
		return SHRINK_STOP;
	list_for_each_entry(core, &shrinkable, shrinkable) {
		freed += shrink(core, sc->nr_to_scan - freed);
		if (freed >= sc->nr_to_scan) {
			list_move(&shrinkable, &core->shrinkable);
			break;
		}
	}
	mutex_unlock(&shrinkable_mutex);
	sc->nr_scanned = max(sc->nr_to_scan, freed);
	return freed ?: SHRINK_STOP;
}

void fragbuf_shrinker_add(struct fragbuf_pool_core *core)
{
	mutex_lock(&shrinkable_mutex);
	list_add_tail(&core->shrinkable, &shrinkable);
	mutex_unlock(&shrinkable_mutex);
}

void fragbuf_shrinker_del(struct fragbuf_pool_core *core)
{
	mutex_lock(&shrinkable_mutex);
	list_del(&core->shrinkable);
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
