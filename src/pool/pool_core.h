/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A stock of equal items: the engine under buffer pools and MR pools.
 *
 * An idle item is in a CPU's cache or on the stock's list. A cache is open or
 * closed, and that changes only under the stock's lock. A closed one is empty, and
 * sends every put to that lock. So whoever closes them all has seen every idle item
 * and will see each that follows, and the fast paths need no check for waiters, for
 * a limit or for the stock's end. All are closed while any of those matters.
 *
 * Lock order: stock->reaping, dev->lock, stock->lock, cache->lock.
 */
#ifndef FRAGBUF_POOL_CORE_H
#define FRAGBUF_POOL_CORE_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/spinlock.h>

#include "../core/object.h"
#include "../core/stats.h"
#include "../core/work.h"

/* What has not been used for a whole period of this length is given back. */
#define FRAGBUF_TRIM_PERIOD	(10 * HZ)
/* A get that has waited this long names its pool in the kernel log. */
#define FRAGBUF_LONG_WAIT	(10 * HZ)
/* How long a waiter sleeps before it tries to allocate again. */
#define FRAGBUF_RETRY_PERIOD	(HZ / 4)

enum fragbuf_item_state {
	FRAGBUF_ITEM_OUT,
	FRAGBUF_ITEM_USED,	/* given back since the last trim */
	FRAGBUF_ITEM_UNUSED,
};

/**
 * struct fragbuf_item - one item; each holds a reference on its stock
 * @link: on a list of the stock, while it is not out
 * @round: to tell whether it was handed out lately
 * @state: &enum fragbuf_item_state. Whoever gives it back makes it USED first.
 * @keep: it must not be destroyed before the stock is closed
 */
struct fragbuf_item {
	struct list_head link;
	u32 round;
	u8 state;
	bool keep;
};

#define FRAGBUF_CACHE_CLOSED	((struct fragbuf_item *)ERR_PTR(-EBUSY))

struct fragbuf_cache {
	struct fragbuf_item *front;	/* one item, NULL, or FRAGBUF_CACHE_CLOSED; lockless */
	struct fragbuf_cache *supplier;	/* the last other cache that this CPU found items in */
	unsigned long hits;
	spinlock_t lock;		/* for idle and nr_idle */
	u32 nr_idle;
	struct list_head idle;
} ____cacheline_aligned;

/* How far the oldest waiter is in claiming idle items for itself; see wait.c. */
enum fragbuf_claim {
	FRAGBUF_CLAIM_NONE,
	FRAGBUF_CLAIM_WATCHING,
	FRAGBUF_CLAIM_ACTIVE,
	FRAGBUF_CLAIM_PAUSED,
};

/**
 * struct fragbuf_waiter - a get on its slow path
 * @link: on the stock's waiters, from its first sleep until it is served
 * @got: its items
 * @task: the caller
 * @want: how many it still lacks
 * @asleep: it can be served
 * @no_memory: its last attempt to make one failed
 * @claim: its state, once it is the oldest
 * @claim_until: when an active or paused claim ends
 * @failed_claims: how many have ended without success
 */
struct fragbuf_waiter {
	struct list_head link;
	struct list_head got;
	struct task_struct *task;
	u32 want;
	bool asleep;
	bool no_memory;
	enum fragbuf_claim claim;
	unsigned long claim_until;
	u32 failed_claims;
};

/* @notify is called under the stock's lock, once a get that was -EAGAIN is worth repeating. */
struct fragbuf_listener {
	struct list_head link;
	void (*notify)(struct fragbuf_listener *listener);
};

struct fragbuf_pool_core;

/**
 * struct fragbuf_pool_core_ops - a kind of stock, which has the first two or the next two
 * @make: make an item, in the caller of a get. A temporary one is beyond the cap,
 *	and never comes to the stock.
 * @destroy: destroy one
 * @order: have a worker bring the total to @demand. Returns why @count items will
 *	never come, or 0. Called with the lock. Such a stock serves strictly in turn.
 * @queue_dereg: take all of @items, for a worker to destroy. Called with the lock.
 * @release: free what the stock is part of
 * @item_name: for the kernel log
 */
struct fragbuf_pool_core_ops {
	struct fragbuf_item *(*make)(struct fragbuf_pool_core *core, bool temporary, gfp_t gfp);
	void (*destroy)(struct fragbuf_item *item, enum fragbuf_context ctx);
	int (*order)(struct fragbuf_pool_core *core, u32 count, u64 demand);
	void (*queue_dereg)(struct fragbuf_pool_core *core, struct list_head *items, u32 count);
	void (*release)(struct fragbuf_pool_core *core);
	const char *item_name;
};

/**
 * struct fragbuf_pool_core - a stock
 * @cache: each CPU's
 * @ib: its device, for a get to compare
 * @object: its place on that
 * @ops: its kind
 * @min: the reserve, which is never trimmed
 * @max_idle: more than this are not kept idle
 * @item_pages: what destroying an item frees; 0 if reclaim cannot
 * @overflow: at the cap, temporary items are made
 * @name: printable, and without blanks
 * @lock: for the fields from here to @open
 * @dead: it has been shut down
 * @closed: and takes nothing back any more
 * @cannot_grow: its worker's last attempt has failed
 * @wait_logged: a long wait has been reported, and it has had waiters ever since
 * @max: the cap
 * @total: items that are idle or out
 * @pending: more that are being made
 * @nr_idle: items on @idle
 * @refused: the least count that was -EAGAIN since @listeners were told, or 0
 * @round: marks the items that are handed out
 * @unreturned: items that have been out since before this round
 * @idle: the last used first
 * @waiters: oldest first
 * @listeners: each holds a reference
 * @open: the CPUs whose cache is
 * @misses: gets that found too little idle
 * @waits: gets that slept
 * @failures: gets that failed
 * @refs: the handle, each item, each slow get
 * @shrink_mutex: held while idle items are destroyed in the background
 * @trim: runs while there are more than @min
 * @shrinkable: in the shrinker's list
 */
struct fragbuf_pool_core {
	struct fragbuf_cache __percpu *cache;
	struct ib_device *ib;
	struct fragbuf_object object;
	const struct fragbuf_pool_core_ops *ops;
	u32 min;
	u32 max_idle;
	u32 item_pages;
	bool overflow;
	char name[FRAGBUF_NAME_LEN];

	spinlock_t lock ____cacheline_aligned;	/* see above */
	bool dead;
	bool closed;
	bool cannot_grow;
	bool wait_logged;
	u32 max;
	u32 total;
	u32 pending;
	u32 nr_idle;
	u32 refused;
	u32 round;
	u32 unreturned;
	struct list_head idle;
	struct list_head waiters;
	struct list_head listeners;
	cpumask_var_t open;

	atomic_long_t misses;
	atomic_long_t waits;
	atomic_long_t failures;
	struct kref refs;
	struct mutex shrink_mutex;			/* see above */
	struct delayed_work trim;
	struct list_head shrinkable;
};

/* Each of these files calls only those before it. */

/* cache.c; all but the last are called with the lock. */
bool fragbuf_pool_core_gather(struct fragbuf_pool_core *core, u32 want);
void fragbuf_pool_core_move(struct fragbuf_pool_core *core, struct list_head *to, u32 count);
void fragbuf_pool_core_open_cache(struct fragbuf_pool_core *core);
u32 fragbuf_pool_core_count_idle(struct fragbuf_pool_core *core);
void fragbuf_pool_core_unref(struct fragbuf_pool_core *core);

/* wait.c, with the lock */
bool fragbuf_pool_core_yields(struct fragbuf_pool_core *core, const struct fragbuf_waiter *asker);
void fragbuf_pool_core_hand_out(struct fragbuf_pool_core *core, struct fragbuf_waiter *waiter);
void fragbuf_pool_core_serve(struct fragbuf_pool_core *core);
void fragbuf_pool_core_wake_all(struct fragbuf_pool_core *core);

/* put.c; the first three are called with the lock. */
u32 fragbuf_pool_core_detach_idle(struct fragbuf_pool_core *core, u32 count, bool unused,
				  struct list_head *to_free);
void fragbuf_pool_core_rebalance(struct fragbuf_pool_core *core, struct list_head *to_free);
void fragbuf_pool_core_count_new(struct fragbuf_pool_core *core, struct fragbuf_item *item);
void fragbuf_pool_core_free_list(const struct fragbuf_pool_core_ops *ops, struct list_head *to_free,
			   enum fragbuf_context ctx);
void fragbuf_pool_core_add(struct fragbuf_pool_core *core, struct fragbuf_item *item);
bool fragbuf_pool_core_put_slow(struct fragbuf_pool_core *core, struct fragbuf_item *item,
			    enum fragbuf_context ctx);

/* get.c */
struct fragbuf_item *fragbuf_pool_core_get_listed(struct fragbuf_cache *cache);
int fragbuf_pool_core_get_slow(struct fragbuf_pool_core *core, u32 count, gfp_t gfp,
			       unsigned long timeout, struct list_head *got);
int fragbuf_pool_core_failed(struct fragbuf_pool_core *core, u32 count, int err);
int fragbuf_pool_core_refuse(struct fragbuf_pool_core *core, u32 count);

/* trim.c */
void fragbuf_pool_core_trim(struct work_struct *work);
void fragbuf_shrinker_add(struct fragbuf_pool_core *core);
void fragbuf_shrinker_del(struct fragbuf_pool_core *core);
int fragbuf_shrinker_init(void);
void fragbuf_shrinker_exit(void);

/* pool_core.c */
void fragbuf_format_name(char name[FRAGBUF_NAME_LEN], const char *given);
int fragbuf_pool_core_init(struct fragbuf_pool_core *core, const struct fragbuf_pool_core_ops *ops,
		       const char *name, u32 min, u32 max);
void fragbuf_pool_core_shut_down(struct fragbuf_pool_core *core);
u32 fragbuf_pool_core_count_out(struct fragbuf_pool_core *core);
void fragbuf_pool_core_show_name(struct fragbuf_pool_core *core, struct seq_file *seq);
void fragbuf_pool_core_show_gets(struct fragbuf_pool_core *core, struct seq_file *seq);
void fragbuf_pool_core_listen(struct fragbuf_pool_core *core, struct fragbuf_listener *listener);
void fragbuf_pool_core_unlisten(struct fragbuf_pool_core *core, struct fragbuf_listener *listener);

/* How many more items the cap allows. */
static inline u32 fragbuf_pool_core_room(const struct fragbuf_pool_core *core)
{
	return core->max - min(core->max, core->total + core->pending);
}

static inline bool fragbuf_pool_core_has_demand(const struct fragbuf_pool_core *core)
{
	return !list_empty(&core->waiters) || core->refused;
}

static inline bool fragbuf_pool_core_over_limit(const struct fragbuf_pool_core *core)
{
	return core->total > min(core->max, core->max_idle);
}

/* An item that is given back twice would go to two users. */
static inline bool fragbuf_is_out(const struct fragbuf_item *item, const char *what,
				  unsigned long caller)
{
	if (likely(item->state == FRAGBUF_ITEM_OUT))
		return true;
	pr_err_ratelimited(FRAGBUF_NAME ": %pS gives back %s a second time; ignored\n",
			   (void *)caller, what);
	return false;
}

static inline struct fragbuf_item *fragbuf_cache_take_front(struct fragbuf_cache *cache)
{
	struct fragbuf_item *item = READ_ONCE(cache->front), *seen = item;

	if (unlikely(!item || item == FRAGBUF_CACHE_CLOSED))
		return NULL;
	/* Or the compiler goes on with the locked instruction's result, and all waits for that. */
	OPTIMIZER_HIDE_VAR(seen);
	return likely(cmpxchg(&cache->front, seen, NULL) == seen) ? item : NULL;
}

static inline void fragbuf_pool_core_count_hit(struct fragbuf_pool_core *core)
{
	this_cpu_inc(core->cache->hits);
	fragbuf_count(FRAGBUF_HITS, 1);
}

/* NULL if the slow path is needed. The caller may migrate meanwhile, which costs only locality. */
static inline struct fragbuf_item *fragbuf_pool_core_get(struct fragbuf_pool_core *core)
{
	struct fragbuf_cache *cache = raw_cpu_ptr(core->cache);
	struct fragbuf_item *item;

	item = fragbuf_cache_take_front(cache) ?: fragbuf_pool_core_get_listed(cache);
	if (likely(item)) {
		item->state = FRAGBUF_ITEM_OUT;
		fragbuf_pool_core_count_hit(core);
	}
	return item;
}

/*
 * False if the stock is closed, and @item is then still out. Once it is idle,
 * someone else may destroy it and the stock with it.
 */
static inline bool fragbuf_pool_core_put(struct fragbuf_pool_core *core, struct fragbuf_item *item,
				     enum fragbuf_context ctx)
{
	struct fragbuf_cache *cache = raw_cpu_ptr(core->cache);

	if (likely(!READ_ONCE(cache->front) && !cmpxchg(&cache->front, NULL, item)))
		return true;
	return fragbuf_pool_core_put_slow(core, item, ctx);
}

#endif /* FRAGBUF_POOL_CORE_H */
