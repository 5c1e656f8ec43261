// SPDX-License-Identifier: GPL-2.0
/* Pools on a machine that has run out of memory. For guests only. */
#include <linux/mm.h>
#include <linux/pagemap.h>

#include "area.h"
#include "buffer/pool.h"
#include "callbacks.h"
#include "compat/shrinker.h"
#include "fragmenter.h"
#include "helpers.h"
#include "hog.h"

/* Empties the slabs of one size too. Returns the objects, each of which points to the next. */
static void *take_slab_objects(size_t size)
{
	void **object, *all = NULL;

	while ((object = kmalloc(size, GFP_NOWAIT | __GFP_NOWARN))) {
		*object = all;
		all = object;
	}
	return all;
}

static void free_slab_objects(void *all)
{
	while (all) {
		void *next = *(void **)all;

		kfree(all);
		all = next;
	}
}

/* A thread cannot be started without memory, so this one waits until it is needed. */
struct late_get {
	struct fragbuf_pool *pool;
	bool go;
	int impatient_result;
};

static int late_get_job(struct job *job)
{
	struct late_get *get = job->arg;
	struct fragbuf *buf;

	while (!READ_ONCE(get->go) && !READ_ONCE(job->stop))
		schedule_timeout_idle(1);
	buf = fragbuf_pool_get_timeout(get->pool, env.pd, GFP_NOIO, 0);
	fragbuf_free(buf);
	WRITE_ONCE(get->impatient_result, PTR_ERR_OR_ZERO(buf) ?: 1);

	buf = fragbuf_pool_get(get->pool, env.pd, GFP_NOIO);
	fragbuf_free(buf);
	return PTR_ERR_OR_ZERO(buf);
}

/* With 129 fragments, a buffer's table is longer than 4 KiB. */
static void waiter_gets_the_reserve(void)
{
	struct late_get *get = (struct late_get *)scratch(sizeof(*get));
	struct fragbuf *reserve;
	struct hog *hog;
	struct job *job;
	void *objects;

	get->pool = NEW_POOL(.buf = { .size = 129 * PAGE_SIZE, .frag_size = PAGE_SIZE }, .min = 1);
	reserve = pool_buf(get->pool);
	/* Each CPU has slabs of its own. */
	job = start_job(late_get_job, get, stay_on_one_cpu());
	hog = new_hog(job->task);
	take_every_page(hog);
	objects = take_slab_objects(SZ_8K);

	WRITE_ONCE(get->go, true);
	EVENTUALLY(READ_ONCE(get->impatient_result));
	CHECK(!hog->killer_called);
	CHECK_EQ(get->impatient_result, -ENOMEM);
	EVENTUALLY(hog->killer_called || task_state_to_char(job->task) == 'D');
	CHECK(!hog->killer_called);
	check_job_waits(job);
	drop(reserve);
	CHECK_OK(join_job(job));
	CHECK(!hog->killer_called);
	free_slab_objects(objects);
}

/* Gives every fragment the same memory, so that it is the tables that use up the rest. */
struct same_backing {
	struct fragbuf_backing backing;
	void *addr;
};

static void *same_alloc(struct fragbuf_backing *backing, size_t size, gfp_t gfp, int node)
{
	return container_of(backing, struct same_backing, backing)->addr;
}

static void same_free(struct fragbuf_backing *backing, void *addr, size_t size)
{
}

static void reserve_beyond_memory(void)
{
	static const struct fragbuf_backing_ops ops = { .alloc = same_alloc, .free = same_free };
	struct same_backing same = { .backing.ops = &ops, .addr = scratch(PAGE_SIZE) };
	struct fragbuf_pool_attr attr = {
		.buf = { .size = 2048 * 64, .frag_size = 64, .backing = &same.backing },
		.min = 1024,
	};
	struct hog *hog = new_hog(current);
	struct fragbuf_pool *pool;

	take_ordinary_memory(hog);
	give_back(hog, SZ_4M);
	pool = fragbuf_pool_create(env.dev, &attr);
	fragbuf_pool_destroy(pool);
	CHECK(!hog->killer_called);
	CHECK_ERR(pool, -ENOMEM);
}

/* The driver takes no gfp, so its own allocations would call the killer. */
static void mr_pool_beyond_memory(void)
{
	struct fragbuf_mr_pool_attr attr = { .count = 65536, .max_len = 512 * PAGE_SIZE };
	struct hog *hog = new_hog(current);
	struct fragbuf_mr_pool *pool;

	take_ordinary_memory(hog);
	give_back(hog, SZ_4M);
	pool = fragbuf_mr_pool_create(env.pd, &attr);
	fragbuf_mr_pool_destroy(pool);
	CHECK(!hog->killer_called);
	CHECK_ERR(pool, -ENOMEM);
}

static void unfragment(void *unused)
{
	release_fragments();
}

/* mlx5 allocates an MR's list in one piece: here eight pages, which run out long before memory. */
static void mr_pool_in_fragmented_memory(void)
{
	struct fragbuf_mr_pool_attr attr = {
		.count = 2048, .max_len = SZ_4K * PAGE_SIZE / 2, .max_page_size = SZ_4K,
	};
	struct hog *hog = new_hog(current);
	struct fragbuf_mr_pool *pool;

	keep(&attr, unfragment);
	fragment_memory();
	pool = fragbuf_mr_pool_create(env.pd, &attr);
	fragbuf_mr_pool_destroy(pool);
	CHECK(!hog->killer_called);
	CHECK_ERR(pool, -ENOMEM);

	/* Short lists still find room. */
	new_mr_pool(env.pd, 64, 64 * PAGE_SIZE, 0);
}

/* Under PF_MEMALLOC a driver could neither reclaim nor compact. */
static void little_memory_needs_no_reserves(void)
{
	struct hog *hog = new_hog(current);

	take_ordinary_memory(hog);
	give_back(hog, SZ_32M);
	drop(new_mr_pool(env.pd, 64, 64 * PAGE_SIZE, 0));
	CHECK_EQ(atomic_read(&env.adapter->mrs_from_reserves), 0);
}

#define NR_BLOCKERS	128

/* Keeps every unbound worker busy. Without memory for more, only the rescuers are left. */
struct blockade {
	struct workqueue_struct *wq;
	struct completion lifted;
	atomic_t started;
	struct blocker {
		struct work_struct work;
		struct blockade *blockade;
	} blockers[NR_BLOCKERS];
};

static void block_worker(struct work_struct *work)
{
	struct blockade *blockade = container_of(work, struct blocker, work)->blockade;

	atomic_inc(&blockade->started);
	wait_for_completion(&blockade->lifted);
}

static void lift_blockade(void *data)
{
	struct blockade *blockade = data;
	int i;

	/* Those that have not started would each have a thread made for them now. */
	complete_all(&blockade->lifted);
	for (i = 0; i < NR_BLOCKERS; i++)
		cancel_work_sync(&blockade->blockers[i].work);
	destroy_workqueue(blockade->wq);
}

static struct blockade *new_blockade(void)
{
	struct blockade *blockade = (struct blockade *)scratch(sizeof(*blockade));
	int i;

	blockade->wq = MUST(alloc_workqueue("fragbuf-blockade", WQ_UNBOUND, NR_BLOCKERS));
	init_completion(&blockade->lifted);
	for (i = 0; i < NR_BLOCKERS; i++) {
		INIT_WORK(&blockade->blockers[i].work, block_worker);
		blockade->blockers[i].blockade = blockade;
	}
	return keep(blockade, lift_blockade);
}

static void unlock_and_put(void *page)
{
	unlock_page(page);
	put_page(page);
}

static bool mr_is_idle(struct fragbuf_mr_pool *pool, struct fragbuf *buf)
{
	struct fragbuf_mr *mr = try_pool_mr(pool, buf, 0, GFP_NOWAIT);

	fragbuf_mr_put(mr);
	return !IS_ERR(mr);
}

/* Write-back holds a page's lock and waits for an MR, while a freed wrap waits for that lock. */
static void mr_is_replaced_behind_a_locked_page(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	struct area *area = new_area(2 * PAGE_SIZE);
	struct page *other_page = user_page(area->user + PAGE_SIZE);
	struct fragbuf *buf = NEW_BUF(.size = 64), *wrap, *other;
	struct fragbuf_mr *mr = pool_mr(pool, buf, 0);
	struct blockade *blockade = new_blockade();
	struct iov_iter iter;
	struct page *page;
	int i;

	area_iter(area, &iter, KIND_IOVEC, READ, 0, PAGE_SIZE);
	wrap = new_wrap(env.pd, &iter);
	area_iter(area, &iter, KIND_IOVEC, READ, PAGE_SIZE, PAGE_SIZE);
	other = new_wrap(env.pd, &iter);
	CHECK_EQ(get_user_pages_fast((unsigned long)area->user, 1, FOLL_WRITE, &page), 1);
	lock_page(page);
	keep(page, unlock_and_put);
	/* Only a clean page is locked to be dirtied. */
	ClearPageDirty(page);

	/* No worker can be started, but the driver can make the new MR. */
	take_all_but_some_reserves(new_hog(NULL));
	/* Each CPU may have workers of its own. */
	for (i = 0; i < NR_BLOCKERS; i++)
		queue_work_on(cpumask_local_spread(i, NUMA_NO_NODE), blockade->wq,
			      &blockade->blockers[i].work);
	drop(wrap);
	drop(other);
	EVENTUALLY(page_ref_count(other_page) < GUP_PIN_COUNTING_BIAS);

	discard_mr(mr);
	EVENTUALLY(mr_is_idle(pool, buf));
	CHECK(page_ref_count(page) > GUP_PIN_COUNTING_BIAS);
	CHECK(atomic_read(&blockade->started) < NR_BLOCKERS);
}

#define CACHE_PAGES	(SZ_16M / PAGE_SIZE)

/* Another user of the shrinker, which gives up half of its pages. */
struct cache {
	struct fragbuf_pool *pool;
	struct test_backing *pool_memory;
	atomic_t count;
	/* The pool's fragments at the time that the last of those pages went. */
	int pool_frags;
	struct page *pages[CACHE_PAGES];
};

static struct cache *the_cache;

/* While one reclaimer frees buffers the others pass the pool by, so they pass this by too. */
static unsigned long count_cache(struct shrinker *shrinker, struct shrink_control *sc)
{
	if (mutex_is_locked(&the_cache->pool->core.shrink_mutex))
		return 0;
	return atomic_read(&the_cache->count);
}

static unsigned long scan_cache(struct shrinker *shrinker, struct shrink_control *sc)
{
	struct cache *cache = the_cache;
	unsigned long freed;

	for (freed = 0; freed < sc->nr_to_scan; freed++) {
		int count = atomic_fetch_add_unless(&cache->count, -1, CACHE_PAGES / 2);

		if (count == CACHE_PAGES / 2)
			return SHRINK_STOP;
		__free_page(cache->pages[count - 1]);
		if (count - 1 == CACHE_PAGES / 2)
			cache->pool_frags = atomic_read(&cache->pool_memory->live);
	}
	return freed;
}

static void free_cache(void *data)
{
	struct cache *cache = data;

	while (atomic_read(&cache->count))
		__free_page(cache->pages[atomic_dec_return(&cache->count)]);
}

static void pool_gives_a_fair_share(void)
{
	struct cache *cache = (struct cache *)scratch(sizeof(*cache));
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf_pool *pool = NEW_POOL(.buf = {
		.size = SZ_1M, .frag_size = SZ_64K, .backing = &memory->backing,
	});
	int i, frags = SZ_16M / SZ_64K;
	struct shrinker *shrinker;

	cache->pool = pool;
	cache->pool_memory = memory;
	keep(cache, free_cache);
	for (i = 0; i < CACHE_PAGES; i++) {
		cache->pages[i] = MUST(alloc_page(GFP_KERNEL));
		atomic_inc(&cache->count);
	}
	CHECK_OK(join_job(start_getter(pool, env.pd, 16, GFP_KERNEL, -1)));
	CHECK_EQ(atomic_read(&memory->live), frags);
	the_cache = cache;
	shrinker = keep(MUST(fragbuf_shrinker_create(count_cache, scan_cache)), free_shrinker);

	take_ordinary_memory(new_hog(NULL));
	drop(shrinker);
	CHECK_EQ(atomic_read(&cache->count), CACHE_PAGES / 2);
	if (cache->pool_frags > frags * 3 / 4)
		FAIL("the cache gave 8 MiB, and the pool %d KiB", (frags - cache->pool_frags) * 64);
}

#define BULK	64

static int bulk_get_job(struct job *job)
{
	struct late_get *get = job->arg;
	struct fragbuf *bufs[BULK];
	int err, i;

	while (!READ_ONCE(get->go) && !READ_ONCE(job->stop))
		schedule_timeout_idle(1);
	err = fragbuf_pool_get_bulk_timeout(get->pool, env.pd, bufs, BULK, GFP_KERNEL, HZ / 10);
	for (i = 0; !err && i < BULK; i++)
		fragbuf_free(bufs[i]);
	return err;
}

/* It would never end if the shrinker could free the buffers that it has made so far. */
static void bulk_get_beyond_memory(void)
{
	struct late_get *gets = (struct late_get *)scratch(2 * sizeof(*gets));
	struct job *jobs[2];
	struct hog *hog;
	int i;

	for (i = 0; i < 2; i++) {
		gets[i].pool = NEW_POOL(.buf = { .size = SZ_4M, .frag_size = i ? 0 : PAGE_SIZE });
		jobs[i] = start_job(bulk_get_job, &gets[i], -1);
	}
	keep(gets, unfragment);
	hog = new_hog(NULL);
	take_ordinary_memory(hog);
	give_back(hog, SZ_32M);

	for (i = 0; i < 2; i++) {
		if (i)
			fragment_memory();
		WRITE_ONCE(gets[i].go, true);
		CHECK_EQ(join_job(jobs[i]), -ETIMEDOUT);
		drop(gets[i].pool);
	}
}

/* Virtual DMA, so that it is never the DMA API or its debugging that runs out. */
const struct test_case pool_reserve_cases[] = {
	CASE(waiter_gets_the_reserve, 0, "hfi1"),
	CASE(reserve_beyond_memory, 0, "hfi1"),
	CASE(mr_pool_beyond_memory, 0, "hfi1"),
	CASE(mr_pool_in_fragmented_memory, 0, "mlx5"),
	CASE(little_memory_needs_no_reserves, 0, "hfi1"),
	CASE(mr_is_replaced_behind_a_locked_page, 0, "hfi1"),
	CASE(pool_gives_a_fair_share, 0, "hfi1"),
	CASE(bulk_get_beyond_memory, 0, "hfi1"),
	{}
};
