// SPDX-License-Identifier: GPL-2.0
/*
 * Buffer pools: taking buffers. A get that finds too few idle makes more itself, and
 * waits only at the cap or when memory is short. It gets all that it wants, or nothing.
 *
 * Waiters are not served strictly in turn. A buffer may be held for a long time, perhaps
 * by one of the callers that wait, so a small get passes a large one that cannot be served
 * yet. To keep that from going on for ever, the oldest waiter watches buffers come back.
 * Once it has seen as many different ones as it needs, it claims the idle buffers, and
 * other gets that can wait leave them alone. A claim that does not succeed runs out, and
 * a new watch begins.
 */
#include <linux/sched.h>
#include <linux/slab.h>

#include "../compat/fault.h"
#include "../core/trace.h"
#include "alloc.h"
#include "pool.h"

/* No claim holds the other gets up for longer than this. */
#define MAX_CLAIM	(4UL * HZ)

/**
 * struct buffer_get - a get on its slow path
 * @base: the part that the pool's core knows. Until the get succeeds, its items are
 *	only the temporary buffers.
 * @made: the other buffers that it has made. They stay off the pool's list until it has
 *	all or must wait, or the shrinker could free them as fast as they come.
 * @nr_made: how many are on @made
 * @has_made: it has made a buffer since it last slept
 * @no_memory: its last attempt to make one has failed
 * @watch: the number of its watch, or 0 if none has begun
 * @nr_seen: how many different buffers have been idle during that watch
 * @watch_start: when the watch began
 * @claiming: it has a claim
 * @claim_end: when the claim runs out
 */
struct buffer_get {
	struct fragbuf_get base;
	struct list_head made;
	u32 nr_made;
	bool has_made;
	bool no_memory;
	u32 watch;
	u32 nr_seen;
	unsigned long watch_start;
	bool claiming;
	unsigned long claim_end;
};

/* Adds a buffer's memory to the statistics (@sign 1), or takes it off (-1). */
static void account(struct fragbuf_pool *pool, const struct fragbuf *buf, int sign)
{
	u32 sizes[FRAGBUF_NR_SIZES] = {};
	unsigned long flags;
	long bytes = 0;
	u32 i;

	for (i = 0; i < buf->nr_frags; i++) {
		u32 len = fragbuf_alloc_len(buf, i);

		bytes += fragbuf_footprint(buf->layout.backing, len);
		sizes[fragbuf_size_class(len)]++;
	}

	spin_lock_irqsave(&pool->core.lock, flags);
	if (!(buf->flags & FRAGBUF_F_POOLED))
		pool->temporary += sign;
	pool->bytes += sign * bytes;
	pool->mappings += sign * (long)buf->nr_frags;
	for (i = 0; sign > 0 && i < FRAGBUF_NR_SIZES; i++)
		pool->sizes[i] += sizes[i];
	spin_unlock_irqrestore(&pool->core.lock, flags);
}

static struct fragbuf *destroy_buffer(struct fragbuf *buf, enum fragbuf_context ctx)
{
	struct fragbuf_pool_core *core = buf->core;

	account(fragbuf_core_to_pool(core), buf, -1);
	fragbuf_destroy(buf, ctx);
	fragbuf_pool_core_unref(core);
	return NULL;
}

/* A @temporary buffer is beyond the cap, and is destroyed when its user frees it. */
struct fragbuf *fragbuf_pool_make_buffer(struct fragbuf_pool *pool, bool temporary, gfp_t gfp)
{
	struct fragbuf_pool_core *core = &pool->core;
	struct fragbuf *buf;

	/*
	 * The buffer is movable, because fragbuf_resize() returns it under another struct.
	 * No cgroup is charged, because it will serve other tasks and may outlive this one's.
	 */
	buf = fragbuf_create(core->object.dev, &pool->layout, pool->size, true,
			     gfp & ~__GFP_ACCOUNT);
	if (!temporary)
		trace_fragbuf_pool_grow(core->name, !IS_ERR(buf), PTR_ERR_OR_ZERO(buf));
	if (IS_ERR(buf))
		return buf;

	buf->core = core;
	buf->release = destroy_buffer;
	if (!temporary)
		buf->flags |= FRAGBUF_F_POOLED;
	kref_get(&core->refs);
	account(pool, buf, 1);
	return buf;
}

static void free_list(struct fragbuf_pool_core *core, struct list_head *items,
		      enum fragbuf_context ctx)
{
	struct fragbuf_item *item, *next;

	list_for_each_entry_safe(item, next, items, link) {
		destroy_buffer(fragbuf_of_item(item), ctx);
		if (ctx != FRAGBUF_ATOMIC)
			cond_resched();
	}
}

/* Returns how many more buffers the cap allows. */
static u32 room(const struct fragbuf_pool_core *core)
{
	return core->max - min(core->max, core->total + core->pending);
}

/* Brings the watch and the claim of the oldest waiter up to date. */
static void update_claim(struct fragbuf_pool *pool, struct buffer_get *get)
{
	struct fragbuf_item *item;
	u64 in_reach;

	if (get->claiming && time_before(jiffies, get->claim_end))
		return;
	if (get->claiming || !get->watch) {
		get->claiming = false;
		get->watch = ++pool->nr_watches;
		get->nr_seen = 0;
		get->watch_start = jiffies;
	}

	/* Each put adds its buffer at the head and then comes here, so the rest have been seen. */
	list_for_each_entry(item, &pool->core.idle, link) {
		if (item->last_watch == get->watch)
			break;
		item->last_watch = get->watch;
		get->nr_seen++;
	}

	in_reach = get->nr_seen;
	if (!get->no_memory)
		in_reach += room(&pool->core);
	if (get->base.want <= in_reach) {
		/* The buffers will take about as long to come back again as they just have. */
		get->claim_end = jiffies + min(2 * (jiffies - get->watch_start) +
					       FRAGBUF_RETRY_PERIOD, MAX_CLAIM);
		get->claiming = true;
	}
}

/* Whether @get, which may be NULL, has to leave the idle buffers to an older waiter. */
static bool must_yield(struct fragbuf_pool *pool, const struct buffer_get *get)
{
	struct buffer_get *oldest;

	oldest = list_first_entry_or_null(&pool->core.waiters, struct buffer_get, base.link);
	if (!oldest)
		return false;
	update_claim(pool, oldest);
	return oldest != get && oldest->claiming;
}

/* Whether the cap allows @get, for which too few buffers are idle, to make the rest. */
static bool rest_fits(const struct fragbuf_pool_core *core, const struct buffer_get *get)
{
	return get->base.want - core->nr_idle <= room(core);
}

static bool serve(struct fragbuf_pool_core *core)
{
	struct fragbuf_pool *pool = fragbuf_core_to_pool(core);
	struct buffer_get *get, *next;

	list_for_each_entry_safe(get, next, &core->waiters, base.link) {
		if (must_yield(pool, get))
			return false;
		if (!get->base.asleep)
			continue;
		if (get->base.want <= core->nr_idle)
			fragbuf_get_take_idle(core, &get->base);
		else if (!get->no_memory && rest_fits(core, get))
			wake_up_process(get->base.task);
		else if (!core->nr_idle)
			break;
	}
	return !must_yield(pool, NULL);
}

static void release(struct fragbuf_pool_core *core)
{
	kfree(fragbuf_core_to_pool(core));
}

const struct fragbuf_pool_core_ops fragbuf_buffer_pool_ops = {
	.serve		= serve,
	.free_list	= free_list,
	.release	= release,
};

/* Records what an attempt to make a buffer has come to. Only -ENOMEM is worth waiting out. */
static int note_made(struct fragbuf_pool_core *core, struct buffer_get *get, struct fragbuf *buf,
		     bool temporary)
{
	get->no_memory = IS_ERR(buf);
	if (IS_ERR(buf)) {
		core->pending -= !temporary;
		return PTR_ERR(buf) == -ENOMEM ? 0 : PTR_ERR(buf);
	}

	get->has_made = true;
	get->base.want--;
	if (temporary) {
		list_add(&buf->item.link, &get->base.items);
		return 0;
	}
	fragbuf_pool_core_count_new(core, &buf->item);
	list_add(&buf->item.link, &get->made);
	get->nr_made++;
	return 0;
}

static void give_back_made(struct fragbuf_pool_core *core, struct buffer_get *get)
{
	list_splice_init(&get->made, &core->idle);
	core->nr_idle += get->nr_made;
	get->base.want += get->nr_made;
	get->nr_made = 0;
}

/* A get holds none of the pool's buffers while it waits, or two gets could deadlock. */
static int wait_for_buffers(struct fragbuf_pool_core *core, struct buffer_get *get)
{
	if (get->nr_made) {
		give_back_made(core, get);
		fragbuf_pool_core_serve(core);
	}
	get->has_made = false;
	return fragbuf_get_sleep(core, &get->base, get->no_memory ? "memory" : "a buffer");
}

/* Takes, makes or waits for all the buffers of @get. Only making and waiting drop the lock. */
static int collect(struct fragbuf_pool *pool, struct buffer_get *get, gfp_t gfp)
{
	struct fragbuf_pool_core *core = &pool->core;
	bool may_make = true;
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&core->lock, flags);
	while (!err) {
		bool yield = get->base.want && get->base.may_wait && must_yield(pool, get);

		if (core->dead) {
			err = -ENODEV;
			break;
		}
		if (!yield && fragbuf_pool_core_gather(core, get->base.want)) {
			list_splice_init(&get->made, &get->base.items);
			fragbuf_get_take_idle(core, &get->base);
			break;
		}

		get->base.missed = true;
		if (!yield && may_make && (rest_fits(core, get) || pool->overflow)) {
			bool temporary = !room(core);
			struct fragbuf *buf;

			err = get->has_made ? fragbuf_get_check_time(&get->base) : 0;
			if (err)
				break;
			core->pending += !temporary;
			spin_unlock_irqrestore(&core->lock, flags);
			buf = fragbuf_pool_make_buffer(pool, temporary, gfp);
			spin_lock_irqsave(&core->lock, flags);
			err = note_made(core, get, buf, temporary);
			may_make = !get->no_memory;
		} else if (get->base.may_wait) {
			err = wait_for_buffers(core, get);
			if (!get->base.want)
				break;
			may_make = true;
		} else {
			err = get->no_memory ? -ENOMEM : -EAGAIN;
		}
	}
	if (err)
		give_back_made(core, get);
	fragbuf_get_leave(core, &get->base, err);
	spin_unlock_irqrestore(&core->lock, flags);
	return err;
}

static inline struct fragbuf *start_use(struct fragbuf_item *item, struct ib_pd *pd)
{
	struct fragbuf *buf = fragbuf_of_item(item);

	buf->pd = pd;
	buf->owner = FRAGBUF_CPU;
	return buf;
}

static noinline int get_slow(struct fragbuf_pool *pool, struct ib_pd *pd, struct fragbuf **bufs,
			     u32 count, gfp_t gfp, unsigned long timeout)
{
	struct buffer_get get = { .made = LIST_HEAD_INIT(get.made) };
	struct fragbuf_pool_core *core = &pool->core;
	struct fragbuf_item *item;
	LIST_HEAD(items);
	int err;

	if (READ_ONCE(core->dead))
		return fragbuf_failed(fragbuf_pool_core_failed(core, count, -ENODEV));
	if (!pd || pd->device != core->ib || (count > core->max && !pool->overflow))
		return fragbuf_failed(fragbuf_pool_core_failed(core, count, -EINVAL));

	/* Waiting or failing is better than the OOM killer, or the emergency reserves. */
	if (gfpflags_allow_blocking(gfp))
		gfp |= __GFP_NORETRY | __GFP_NOMEMALLOC;

	fragbuf_get_start(core, &get.base, count, gfp, timeout);
	err = fragbuf_get_finish(core, &get.base, collect(pool, &get, gfp), &items);
	if (err)
		return fragbuf_failed(err);

	list_for_each_entry(item, &items, link)
		bufs[--count] = start_use(item, pd);
	return 0;
}

static noinline struct fragbuf *get_one_slow(struct fragbuf_pool *pool, struct ib_pd *pd, gfp_t gfp)
{
	struct fragbuf *buf = NULL;
	int err = get_slow(pool, pd, &buf, 1, gfp, ULONG_MAX);

	return err ? ERR_PTR(err) : buf;
}

static __always_inline struct fragbuf_item *get_fast(struct fragbuf_pool *pool, struct ib_pd *pd)
{
	if (unlikely(!pd || pd->device != pool->core.ib))
		return NULL;
	return fragbuf_pool_core_get(&pool->core);
}

struct fragbuf *fragbuf_pool_get(struct fragbuf_pool *pool, struct ib_pd *pd, gfp_t gfp)
{
	struct fragbuf_item *item;

	if (fragbuf_should_fail_get(gfp))
		return fragbuf_failed_ptr(fragbuf_pool_core_refuse(&pool->core, 1));
	item = get_fast(pool, pd);
	if (unlikely(!item))
		return get_one_slow(pool, pd, gfp);
	return start_use(item, pd);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_pool_get);

int fragbuf_pool_get_bulk_timeout(struct fragbuf_pool *pool, struct ib_pd *pd,
				  struct fragbuf **bufs, u32 count, gfp_t gfp,
				  unsigned long timeout)
{
	struct fragbuf_item *item;

	if (fragbuf_should_fail_get(gfp))
		return fragbuf_failed(fragbuf_pool_core_refuse(&pool->core, count));
	item = count == 1 ? get_fast(pool, pd) : NULL;
	if (!item)
		return get_slow(pool, pd, bufs, count, gfp, timeout);
	*bufs = start_use(item, pd);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_pool_get_bulk_timeout);
