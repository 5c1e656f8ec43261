/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What the pools of buffers, MRs and I/Os share: equal items, the places where the idle
 * ones are kept, and the gets that wait. Each kind of pool has a slow get of its own, which
 * decides who makes new items and in which order waiters are served.
 *
 * An idle item is in a CPU's cache or on the pool's list. A cache is open or closed,
 * and that changes only under the pool's lock. A closed cache is empty, and sends every
 * put to that lock. Whoever has closed them all has therefore seen every idle item, and
 * will see each that follows. All caches stay closed while a get waits, the pool is over
 * a limit or it is dead, so the fast paths need not check for any of those.
 *
 * A pool that belongs to one connection has a single cache, which counts as CPU 0's. Its users
 * share that connection's lock anyway, and its memory must not grow with the machine.
 *
 * Lock order: core->shrink_mutex, dev->lock, core->lock.
 */
#ifndef FRAGBUF_POOL_CORE_H
#define FRAGBUF_POOL_CORE_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/spinlock.h>

#include "../core/object.h"
#include "../core/stats.h"
#include "../core/work.h"

/* An item that has not been used for a whole period of this length is freed. */
#define FRAGBUF_TRIM_PERIOD	(10 * HZ)
/* A get that has waited this long names its pool in the kernel log. */
#define FRAGBUF_LONG_WAIT	(10 * HZ)
/* A waiter wakes this often to try again, since memory comes free without notice. */
#define FRAGBUF_RETRY_PERIOD	(HZ / 4)

enum fragbuf_item_state {
	FRAGBUF_ITEM_OUT,
	FRAGBUF_ITEM_USED,	/* given back since the last trim */
	FRAGBUF_ITEM_UNUSED,
};

/**
 * struct fragbuf_item - a buffer, an MR or an I/O; each holds a reference on its pool
 * @link: on a list of the pool; while the item is out, its user may use this
 * @last_watch: for buffer pools, the last watch in which it was seen idle; see pool_get.c
 * @state: &enum fragbuf_item_state. Whoever gives the item back makes it USED first.
 * @keep: the driver may still write to this MR, so it is not trimmed while its pool exists
 */
struct fragbuf_item {
	struct list_head link;
	u32 last_watch;
	u8 state;
	bool keep;
};

/* With this many slots a cache fills 512 bytes. A longer burst goes through the pool's list. */
#define FRAGBUF_CACHE_SLOTS	61
/* A connection's cache is as deep as the connection, up to this size. */
#define FRAGBUF_MAX_CACHE_BYTES	SZ_8K
#define FRAGBUF_SLOT_CLOSED	((struct fragbuf_item *)1)

/**
 * struct fragbuf_cache - one CPU's stack of idle items
 * @top: the index of the first empty slot, most of the time
 * @nr_slots: the length of @slots
 * @supplier: the other CPU's cache in which this CPU last found an item, or NULL
 * @hits: gets on this CPU that were served from what was idle. An only cache can miss some.
 * @slots: each an item, NULL, or FRAGBUF_SLOT_CLOSED
 *
 * An item enters and leaves its slot by one cmpxchg(), so any CPU and any context may push
 * or pop without a lock. @top is only a hint. When a race has made it wrong, a push or a
 * pop fails and takes the slow path, but no item is lost: closing looks at every slot.
 */
struct fragbuf_cache {
	unsigned int top;
	unsigned int nr_slots;
	struct fragbuf_cache *supplier;
	unsigned long hits;
	struct fragbuf_item *slots[];
};

/**
 * struct fragbuf_get - a get on its slow path
 * @link: on the pool's waiters, from its first sleep until it is served
 * @items: those that it has been given
 * @task: the caller
 * @since: when it began
 * @timeout: in jiffies
 * @count: how many items it has asked for
 * @want: how many it still lacks
 * @ctx: what the caller's gfp allows
 * @may_wait: it may sleep until others give items back
 * @asleep: it is in fragbuf_get_sleep(), where others may serve it
 * @missed: it has found too little idle
 * @to_free: items that it destroys at its end, outside the pool's lock
 */
struct fragbuf_get {
	struct list_head link;
	struct list_head items;
	struct task_struct *task;
	unsigned long since;
	unsigned long timeout;
	u32 count;
	u32 want;
	enum fragbuf_context ctx;
	bool may_wait;
	bool asleep;
	bool missed;
	struct list_head to_free;
};

/**
 * struct fragbuf_listener - a queue or channel that retries a failed get; starts zeroed
 * @link: on the pool's listeners
 * @core: that pool, or NULL
 * @notify: called under the pool's lock, once such a get is worth repeating
 * @ctx: for @notify
 */
struct fragbuf_listener {
	struct list_head link;
	struct fragbuf_pool_core *core;
	void (*notify)(void *ctx);
	void *ctx;
};

/**
 * struct fragbuf_pool_core_ops - a kind of pool
 * @serve: hands idle items to waiters, and returns whether a new get may have what is
 *	left. Called with the lock.
 * @free_list: destroys items that the pool no longer counts. Called without the lock.
 * @release: frees the struct that the core is part of
 */
struct fragbuf_pool_core_ops {
	bool (*serve)(struct fragbuf_pool_core *core);
	void (*free_list)(struct fragbuf_pool_core *core, struct list_head *items,
			  enum fragbuf_context ctx);
	void (*release)(struct fragbuf_pool_core *core);
};

/**
 * struct fragbuf_pool_core - the shared part of a pool
 * @cache: each CPU's cache, unless there is an @only_cache
 * @only_cache: the cache of a pool that belongs to one connection, or NULL
 * @ib: the device, for a get to compare with its PD's
 * @object: the pool's place on that device
 * @ops: the kind of pool
 * @min: the reserve, which is never trimmed
 * @max_idle: no more items than this are kept idle, unless fragbuf_pool_core_has_demand()
 * @name: printable, and without blanks
 * @lock: protects the fields from here to @open
 * @dead: the pool is destroyed or its device is being removed, and every get fails
 * @refuses_puts: an MR pool is destroyed, and every put fails too
 * @wait_logged: a long wait has been reported, and there have been waiters ever since
 * @max: the cap
 * @total: the items that are idle or out
 * @pending: further items that are being made
 * @nr_idle: the items on @idle
 * @refused: the smallest count for which a get has returned -EAGAIN or -ENOMEM since @listeners
 *	were last notified, or 0. They are notified once that many items are idle.
 * @idle: the idle items that are in no cache, the last used first
 * @waiters: the gets that wait, the oldest first
 * @listeners: each of them holds a reference
 * @open: the CPUs whose cache is open
 * @misses: gets that found too little idle
 * @waits: gets that slept
 * @failures: gets that failed
 * @refs: the client's handle, each item and each slow get hold one
 * @shrink_mutex: held while the trim or the shrinker destroys items
 * @trim: runs periodically while there are more items than @min
 */
struct fragbuf_pool_core {
	struct fragbuf_cache __percpu *cache;
	struct fragbuf_cache *only_cache;
	struct ib_device *ib;
	struct fragbuf_object object;
	const struct fragbuf_pool_core_ops *ops;
	u32 min;
	u32 max_idle;
	char name[FRAGBUF_NAME_LEN];

	spinlock_t lock ____cacheline_aligned;	/* see above */
	bool dead;
	bool refuses_puts;
	bool wait_logged;
	u32 max;
	u32 total;
	u32 pending;
	u32 nr_idle;
	u32 refused;
	struct list_head idle;
	struct list_head waiters;
	struct list_head listeners;
	cpumask_var_t open;

	atomic_long_t misses;
	atomic_long_t waits;
	atomic_long_t failures;
	struct kref refs;
	struct mutex shrink_mutex;		/* see above */
	struct delayed_work trim;
};

/* pool_core.c */
void fragbuf_format_name(char name[FRAGBUF_NAME_LEN], const char *given);
int fragbuf_pool_core_init(struct fragbuf_pool_core *core, const struct fragbuf_pool_core_ops *ops,
			   const char *name, u32 min, u32 max, u32 qp_depth);
void fragbuf_pool_core_shut_down(struct fragbuf_pool_core *core);
void fragbuf_pool_core_unref(struct fragbuf_pool_core *core);
void fragbuf_pool_core_add(struct fragbuf_pool_core *core, struct fragbuf_item *item);
u32 fragbuf_pool_core_shrink(struct fragbuf_pool_core *core, u32 count);
u32 fragbuf_pool_core_count_out(struct fragbuf_pool_core *core);
void fragbuf_pool_core_show_name(struct fragbuf_pool_core *core, struct seq_file *seq);
void fragbuf_pool_core_show_gets(struct fragbuf_pool_core *core, struct seq_file *seq);

/* pool_core.c, with the lock held */
void fragbuf_pool_core_count_new(struct fragbuf_pool_core *core, struct fragbuf_item *item);
u32 fragbuf_pool_core_count_idle(struct fragbuf_pool_core *core);
u32 fragbuf_pool_core_detach_idle(struct fragbuf_pool_core *core, u32 count, bool only_unused,
				  struct list_head *to_free);
void fragbuf_pool_core_rebalance(struct fragbuf_pool_core *core, struct list_head *to_free);

/* get_put.c */
bool fragbuf_pool_core_put_slow(struct fragbuf_pool_core *core, struct fragbuf_item *item,
				enum fragbuf_context ctx);
void fragbuf_get_start(struct fragbuf_pool_core *core, struct fragbuf_get *get, u32 count,
		       gfp_t gfp, unsigned long timeout);
int fragbuf_get_finish(struct fragbuf_pool_core *core, struct fragbuf_get *get, int err,
		       struct list_head *items);
int fragbuf_get_check_time(const struct fragbuf_get *get);
int fragbuf_pool_core_failed(struct fragbuf_pool_core *core, u32 count, int err);
int fragbuf_pool_core_refuse(struct fragbuf_pool_core *core, u32 count);
void fragbuf_pool_core_listen(struct fragbuf_pool_core *core, struct fragbuf_listener *listener,
			      void (*notify)(void *ctx), void *ctx);
void fragbuf_pool_core_unlisten(struct fragbuf_listener *listener);

/* get_put.c, with the lock held */
bool fragbuf_pool_core_gather(struct fragbuf_pool_core *core, u32 want);
void fragbuf_pool_core_serve(struct fragbuf_pool_core *core);
void fragbuf_pool_core_wake_all(struct fragbuf_pool_core *core);
void fragbuf_get_take_idle(struct fragbuf_pool_core *core, struct fragbuf_get *get);
int fragbuf_get_sleep(struct fragbuf_pool_core *core, struct fragbuf_get *get, const char *what);
void fragbuf_get_leave(struct fragbuf_pool_core *core, struct fragbuf_get *get, int err);

/* Whether a get waits, or a listener waits to repeat one. */
static inline bool fragbuf_pool_core_has_demand(const struct fragbuf_pool_core *core)
{
	return !list_empty(&core->waiters) || core->refused;
}

static inline bool fragbuf_pool_core_over_limit(const struct fragbuf_pool_core *core)
{
	return core->total > min(core->max, core->max_idle);
}

static inline u32 fragbuf_pool_core_above_reserve(const struct fragbuf_pool_core *core)
{
	return max(READ_ONCE(core->total), core->min) - core->min;
}

/*
 * Destroys @items. After a put the caller has no reference on the pool but those of @items, so
 * @core may have been freed if the list is empty.
 */
static inline void fragbuf_pool_core_free_list(struct fragbuf_pool_core *core,
					       struct list_head *items, enum fragbuf_context ctx)
{
	if (!list_empty(items))
		core->ops->free_list(core, items, ctx);
}

/* Refuses an item that is given back twice, since it would go to two users. */
static inline bool fragbuf_is_out(const struct fragbuf_item *item, const char *what,
				  unsigned long caller)
{
	if (likely(item->state == FRAGBUF_ITEM_OUT))
		return true;
	pr_err_ratelimited(FRAGBUF_NAME ": %pS gives back %s a second time; ignored\n",
			   (void *)caller, what);
	return false;
}

static inline struct fragbuf_cache *fragbuf_cache_of(const struct fragbuf_pool_core *core, int cpu)
{
	return core->only_cache ? core->only_cache : per_cpu_ptr(core->cache, cpu);
}

/* The caller may migrate meanwhile, which costs only locality. */
static inline struct fragbuf_cache *fragbuf_this_cache(const struct fragbuf_pool_core *core)
{
	return core->only_cache ? core->only_cache : raw_cpu_ptr(core->cache);
}

static __always_inline struct fragbuf_item *fragbuf_cache_pop(struct fragbuf_cache *cache)
{
	unsigned int top = READ_ONCE(cache->top);
	struct fragbuf_item *item, *expected;

	if (unlikely(!top))
		return NULL;
	WRITE_ONCE(cache->top, --top);
	item = READ_ONCE(cache->slots[top]);
	if (unlikely(!item || item == FRAGBUF_SLOT_CLOSED))
		return NULL;

	/* Return the value that was loaded, not cmpxchg's, so that later loads need not wait. */
	expected = item;
	OPTIMIZER_HIDE_VAR(expected);
	return likely(cmpxchg(&cache->slots[top], expected, NULL) == expected) ? item : NULL;
}

/* The cmpxchg() comes last, since the item and its pool may be destroyed right after it. */
static __always_inline bool fragbuf_cache_push(struct fragbuf_cache *cache,
					       struct fragbuf_item *item)
{
	unsigned int top = READ_ONCE(cache->top);

	if (unlikely(top == cache->nr_slots))
		return false;
	WRITE_ONCE(cache->top, top + 1);
	return !cmpxchg(&cache->slots[top], NULL, item);
}

static inline void fragbuf_pool_core_count_hit(struct fragbuf_pool_core *core)
{
	if (core->only_cache)
		data_race(core->only_cache->hits++);	/* not worth an atomic operation */
	else
		this_cpu_inc(core->cache->hits);
	fragbuf_count(FRAGBUF_HITS, 1);
}

/* Takes an item from this CPU's cache, or returns NULL if the slow path is needed. */
static __always_inline struct fragbuf_item *fragbuf_pool_core_get(struct fragbuf_pool_core *core)
{
	struct fragbuf_cache *cache = fragbuf_this_cache(core);
	struct fragbuf_item *item = fragbuf_cache_pop(cache);

	if (unlikely(!item)) {
		/* Items that complete on another CPU pile up in that one's cache. */
		cache = READ_ONCE(cache->supplier);
		item = cache ? fragbuf_cache_pop(cache) : NULL;
		if (!item)
			return NULL;
	}
	item->state = FRAGBUF_ITEM_OUT;
	fragbuf_pool_core_count_hit(core);
	return item;
}

/*
 * Returns false if the pool refuses puts, and @item is then still out. Once the item is idle,
 * someone else may destroy it, and the pool with it.
 */
static __always_inline bool fragbuf_pool_core_put(struct fragbuf_pool_core *core,
						  struct fragbuf_item *item,
						  enum fragbuf_context ctx)
{
	if (likely(fragbuf_cache_push(fragbuf_this_cache(core), item)))
		return true;
	return fragbuf_pool_core_put_slow(core, item, ctx);
}

#endif /* FRAGBUF_POOL_CORE_H */
