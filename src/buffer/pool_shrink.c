// SPDX-License-Identifier: GPL-2.0
/* Buffer pools: giving idle buffers back under memory pressure. */
#include "../compat/shrinker.h"
#include "pool.h"

/* The module has one shrinker, so that making or ending a pool never waits for reclaim. */
static struct shrinker *shrinker;
/* Whoever holds this mutex waits for nothing but a pool's spinlock, and allocates nothing. */
static DEFINE_MUTEX(shrinkable_mutex);
static LIST_HEAD(shrinkable);

/*
 * The shrinker counts pages, not buffers. Reclaim leaves a cache alone until its share
 * of the work reaches a batch of objects, which a few large buffers would never do.
 */
static unsigned long count_spare(struct shrinker *unused, struct shrink_control *sc)
{
	struct fragbuf_pool *pool;
	unsigned long pages = 0;

	if (!mutex_trylock(&shrinkable_mutex))
		return 0;
	list_for_each_entry(pool, &shrinkable, shrinkable) {
		u32 spare = fragbuf_pool_core_above_reserve(&pool->core);

		if (!spare)
			continue;
		spin_lock_irq(&pool->core.lock);
		spare = min(spare, fragbuf_pool_core_count_idle(&pool->core));
		spin_unlock_irq(&pool->core.lock);
		pages += (unsigned long)spare * pool->buffer_pages;
	}
	mutex_unlock(&shrinkable_mutex);
	return pages ? pages : SHRINK_EMPTY;
}

static unsigned long scan_spare(struct shrinker *unused, struct shrink_control *sc)
{
	struct fragbuf_pool *pool;
	unsigned long freed = 0;

	if (!mutex_trylock(&shrinkable_mutex))
		return SHRINK_STOP;
	list_for_each_entry(pool, &shrinkable, shrinkable) {
		unsigned long count = DIV_ROUND_UP(sc->nr_to_scan - freed, pool->buffer_pages);

		count = fragbuf_pool_core_shrink(&pool->core, min_t(unsigned long, count, U32_MAX));
		freed += count * pool->buffer_pages;
		if (freed >= sc->nr_to_scan) {
			/* Rotate the list, so that the next scan starts behind this pool. */
			list_move(&shrinkable, &pool->shrinkable);
			break;
		}
	}
	mutex_unlock(&shrinkable_mutex);
	sc->nr_scanned = max(sc->nr_to_scan, freed);
	return freed ? freed : SHRINK_STOP;
}

void fragbuf_shrinker_add(struct fragbuf_pool *pool)
{
	mutex_lock(&shrinkable_mutex);
	list_add_tail(&pool->shrinkable, &shrinkable);
	mutex_unlock(&shrinkable_mutex);
}

void fragbuf_shrinker_del(struct fragbuf_pool *pool)
{
	mutex_lock(&shrinkable_mutex);
	list_del(&pool->shrinkable);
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
