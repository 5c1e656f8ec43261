// SPDX-License-Identifier: GPL-2.0
/* Stocks: taking items, by making them or waiting if need be. */
#include <linux/sched/signal.h>

#include "../core/trace.h"
#include "pool_core.h"

static inline struct fragbuf_item *take_listed(struct fragbuf_cache *cache)
{
	struct fragbuf_item *item;
	unsigned long flags;

	if (list_empty(&cache->idle))
		return NULL;

	spin_lock_irqsave(&cache->lock, flags);
	item = list_first_entry_or_null(&cache->idle, struct fragbuf_item, link);
	if (item) {
		list_del(&item->link);
		cache->nr_idle--;
	}
	spin_unlock_irqrestore(&cache->lock, flags);
	return item;
}

/* Items that complete on another CPU pile up there, and need not go through the stock's lock. */
struct fragbuf_item *fragbuf_pool_core_get_listed(struct fragbuf_cache *cache)
{
	struct fragbuf_item *item = take_listed(cache);
	struct fragbuf_cache *supplier;

	if (item)
		return item;
	supplier = READ_ONCE(cache->supplier);
	if (!supplier)
		return NULL;
	return fragbuf_cache_take_front(supplier) ?: take_listed(supplier);
}

/**
 * struct get - a get on its slow path
 * @waiter: what other CPUs see of it
 * @made: items that it has made. They stay off the stock's list until it has all or
 *	must wait, or the shrinker could free them as fast as they come.
 * @nr_made: how many
 * @since: when it began
 * @timeout: in jiffies
 * @may_wait: it may sleep for others
 * @may_make: it has not failed at that since it last slept
 * @has_made: it has made one since then
 * @missed: it has found too little idle
 */
struct get {
	struct fragbuf_waiter waiter;
	struct list_head made;
	u32 nr_made;
	unsigned long since;
	unsigned long timeout;
	bool may_wait;
	bool may_make;
	bool has_made;
	bool missed;
};

/* What to do next, without the lock. An error ends the get too. */
enum step { DONE, MAKE, MAKE_TEMPORARY, SLEEP };

static int why_give_up(const struct get *get)
{
	if (!get->may_wait)
		return 0;
	if (fatal_signal_pending(current))
		return -EINTR;
	return jiffies - get->since >= get->timeout ? -ETIMEDOUT : 0;
}

/* A get holds none of the stock's items while it waits. */
static void give_back_made(struct fragbuf_pool_core *core, struct get *get)
{
	list_splice_init(&get->made, &core->idle);
	core->nr_idle += get->nr_made;
	get->waiter.want += get->nr_made;
	get->nr_made = 0;
}

/* What is out, and what all who wait would take besides. */
static u64 demand(const struct fragbuf_pool_core *core, const struct fragbuf_waiter *asker)
{
	u64 sum = (u64)core->total - core->nr_idle + asker->want;
	struct fragbuf_waiter *waiter;

	list_for_each_entry(waiter, &core->waiters, link) {
		if (sum >= core->max)
			break;
		if (waiter != asker)
			sum += waiter->want;
	}
	return sum;
}

static int prepare_to_sleep(struct fragbuf_pool_core *core, struct get *get)
{
	struct fragbuf_waiter *waiter = &get->waiter;
	int err = why_give_up(get);

	if (err)
		return err;
	give_back_made(core, get);
	if (list_empty(&waiter->link)) {
		list_add_tail(&waiter->link, &core->waiters);
		atomic_long_inc(&core->waits);
		fragbuf_count(FRAGBUF_WAITS, 1);
		trace_fragbuf_pool_wait(core->name, waiter->want, 0);
	}
	/* If it is the oldest, it watches from now on. */
	if (get->has_made)
		fragbuf_pool_core_serve(core);
	else
		fragbuf_pool_core_yields(core, waiter);

	if (!core->wait_logged && jiffies - get->since >= FRAGBUF_LONG_WAIT) {
		core->wait_logged = true;
		pr_warn(FRAGBUF_NAME ": pool %s: %s has waited %lu s for %s\n", core->name,
			current->comm, (jiffies - get->since) / HZ,
			waiter->no_memory ? "memory" : core->ops->item_name);
	}
	waiter->asleep = true;
	set_current_state(TASK_KILLABLE);
	return SLEEP;
}

static int next_step(struct fragbuf_pool_core *core, struct get *get)
{
	struct fragbuf_waiter *waiter = &get->waiter;
	const struct fragbuf_pool_core_ops *ops = core->ops;
	u32 room = fragbuf_pool_core_room(core);
	bool yield;
	int err;

	lockdep_assert_held(&core->lock);

	waiter->asleep = false;
	if (core->dead)
		return -ENODEV;
	yield = waiter->want && (get->may_wait || ops->order) &&
		fragbuf_pool_core_yields(core, waiter);
	if (!yield && fragbuf_pool_core_gather(core, waiter->want)) {
		list_splice_init(&get->made, &waiter->got);
		get->nr_made = 0;
		fragbuf_pool_core_hand_out(core, waiter);
		return DONE;
	}

	get->missed = true;
	if (ops->order) {
		err = ops->order(core, waiter->want, demand(core, waiter));
		if (err)
			return err;
	} else if (!yield && get->may_make &&
		   (waiter->want - core->nr_idle <= room || core->overflow)) {
		err = get->has_made ? why_give_up(get) : 0;
		core->pending += !err && room;
		return err ?: room ? MAKE : MAKE_TEMPORARY;
	}

	if (get->may_wait)
		return prepare_to_sleep(core, get);
	return waiter->no_memory ? -ENOMEM : -EAGAIN;
}

/* Notes what making an item has come to. Only a lack of memory is worth waiting out. */
static int note_made(struct fragbuf_pool_core *core, struct get *get, struct fragbuf_item *item,
		     bool temporary)
{
	lockdep_assert_held(&core->lock);

	get->waiter.no_memory = IS_ERR(item);
	if (IS_ERR(item)) {
		core->pending -= !temporary;
		get->may_make = false;
		return PTR_ERR(item) == -ENOMEM ? 0 : PTR_ERR(item);
	}

	get->has_made = true;
	get->waiter.want--;
	if (temporary) {
		list_add(&item->link, &get->waiter.got);
		return 0;
	}
	fragbuf_pool_core_count_new(core, item);
	list_add(&item->link, &get->made);
	get->nr_made++;
	return 0;
}

static void note_refusal(struct fragbuf_pool_core *core, u32 count)
{
	if (!list_empty(&core->listeners))
		core->refused = min_not_zero(core->refused, count);
}

/* Returns with the items on waiter.got, or with an error and only temporary ones there. */
static int run(struct fragbuf_pool_core *core, struct get *get, gfp_t gfp,
	       struct list_head *to_free)
{
	struct fragbuf_waiter *waiter = &get->waiter;
	unsigned long flags;
	int step;

	spin_lock_irqsave(&core->lock, flags);
	step = next_step(core, get);
	while (step > DONE) {
		struct fragbuf_item *item = NULL;
		unsigned long left = get->timeout - min(get->timeout, jiffies - get->since);

		spin_unlock_irqrestore(&core->lock, flags);
		if (step == SLEEP)
			io_schedule_timeout(min_t(unsigned long, left, FRAGBUF_RETRY_PERIOD));
		else
			item = core->ops->make(core, step == MAKE_TEMPORARY, gfp);
		spin_lock_irqsave(&core->lock, flags);

		if (item) {
			step = note_made(core, get, item, step == MAKE_TEMPORARY) ?:
			       next_step(core, get);
		} else {
			get->may_make = true;
			get->has_made = false;
			step = waiter->want ? next_step(core, get) : DONE;
		}
	}

	give_back_made(core, get);
	list_del(&waiter->link);
	if (step == -EAGAIN)
		note_refusal(core, waiter->want);
	fragbuf_pool_core_rebalance(core, to_free);
	if (step == DONE)
		fragbuf_pool_core_open_cache(core);
	spin_unlock_irqrestore(&core->lock, flags);
	return step;
}

/* Counts a get that has failed. */
int fragbuf_pool_core_failed(struct fragbuf_pool_core *core, u32 count, int err)
{
	atomic_long_inc(&core->failures);
	trace_fragbuf_pool_fail(core->name, count, err);
	return err;
}

/* Fails a get for a test's sake. Listeners hear at once if it could have succeeded. */
int fragbuf_pool_core_refuse(struct fragbuf_pool_core *core, u32 count)
{
	unsigned long flags;

	spin_lock_irqsave(&core->lock, flags);
	note_refusal(core, count);
	if (core->refused)
		fragbuf_pool_core_wake_all(core);
	spin_unlock_irqrestore(&core->lock, flags);
	return fragbuf_pool_core_failed(core, count, READ_ONCE(core->dead) ? -ENODEV : -EAGAIN);
}

/* Adds @count items to @got, or none. The pool may be destroyed while this sleeps. */
int fragbuf_pool_core_get_slow(struct fragbuf_pool_core *core, u32 count, gfp_t gfp,
			       unsigned long timeout, struct list_head *got)
{
	enum fragbuf_context ctx = fragbuf_gfp_context(gfp);
	struct get get = {
		.waiter = {
			.link	= LIST_HEAD_INIT(get.waiter.link),
			.got	= LIST_HEAD_INIT(get.waiter.got),
			.task	= current,
			.want	= count,
		},
		.made		= LIST_HEAD_INIT(get.made),
		.since		= jiffies,
		.timeout	= timeout,
		.may_wait	= timeout && ctx != FRAGBUF_ATOMIC,
		.may_make	= true,
	};
	struct fragbuf_item *item;
	LIST_HEAD(to_free);
	int err;

	/* Waiting or failing is better than the OOM killer, or the emergency reserves. */
	if (ctx != FRAGBUF_ATOMIC)
		gfp |= __GFP_NORETRY | __GFP_NOMEMALLOC;

	kref_get(&core->refs);
	err = run(core, &get, gfp, &to_free);
	list_for_each_entry(item, &get.waiter.got, link)
		item->state = FRAGBUF_ITEM_OUT;
	list_splice(&get.waiter.got, err ? &to_free : got);
	fragbuf_pool_core_free_list(core->ops, &to_free, ctx);

	if (get.missed) {
		atomic_long_inc(&core->misses);
		fragbuf_count(FRAGBUF_MISSES, 1);
	} else if (!err) {
		fragbuf_pool_core_count_hit(core);
	}
	if (err)
		fragbuf_pool_core_failed(core, count, err);
	fragbuf_pool_core_unref(core);
	return err;
}
