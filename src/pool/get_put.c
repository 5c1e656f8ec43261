// SPDX-License-Identifier: GPL-2.0
/*
 * Gets and puts that a CPU's cache could not serve: moving items between the caches and
 * the pool's list, and waiting for them. Each kind of pool builds its slow get like this:
 *
 *	fragbuf_get_start()
 *	lock
 *	until fragbuf_pool_core_gather() finds enough: make items, or fragbuf_get_sleep()
 *	fragbuf_get_take_idle()
 *	fragbuf_get_leave()
 *	unlock
 *	fragbuf_get_finish()
 */
#include <linux/sched/signal.h>

#include "../core/trace.h"
#include "pool_core.h"

/* One visit to the pool's lock moves at most this many items into a cache, or out of it. */
#define BATCH	(FRAGBUF_CACHE_SLOTS / 4)

/* The CPU whose cache the caller uses. */
static int cache_owner(const struct fragbuf_pool_core *core)
{
	return core->only_cache ? 0 : raw_smp_processor_id();
}

static void add_idle(struct fragbuf_pool_core *core, struct fragbuf_item *item)
{
	list_add(&item->link, &core->idle);
	core->nr_idle++;
}

/* Moves items from @cache to the pool's list, until that holds @want or a pop fails. */
static void drain_cache(struct fragbuf_pool_core *core, struct fragbuf_cache *cache, u32 want)
{
	struct fragbuf_item *item;

	while (core->nr_idle < want && (item = fragbuf_cache_pop(cache)))
		add_idle(core, item);
}

/* Moves items the other way, but leaves half of the pool's list to the other CPUs. */
static void refill_cache(struct fragbuf_pool_core *core, struct fragbuf_cache *cache)
{
	u32 count = min_t(u32, DIV_ROUND_UP(core->nr_idle, 2), BATCH);

	while (count--) {
		struct fragbuf_item *item = list_first_entry(&core->idle, typeof(*item), link);

		list_del(&item->link);
		core->nr_idle--;
		if (!fragbuf_cache_push(cache, item))
			add_idle(core, item);
	}
}

static void close_cache(struct fragbuf_pool_core *core, int cpu)
{
	struct fragbuf_cache *cache = fragbuf_cache_of(core, cpu);
	int i;

	for (i = 0; i < cache->nr_slots; i++) {
		struct fragbuf_item *item = xchg(&cache->slots[i], FRAGBUF_SLOT_CLOSED);

		if (item)
			add_idle(core, item);
	}
	__cpumask_clear_cpu(cpu, core->open);
}

static void open_cache(struct fragbuf_pool_core *core, int cpu)
{
	struct fragbuf_cache *cache = fragbuf_cache_of(core, cpu);
	int i;

	WRITE_ONCE(cache->top, 0);
	for (i = 0; i < cache->nr_slots; i++)
		WRITE_ONCE(cache->slots[i], NULL);
	__cpumask_set_cpu(cpu, core->open);
}

/* Makes this CPU's cache ready for both gets and puts, unless every put has to take the lock. */
static void balance_cache(struct fragbuf_pool_core *core)
{
	int cpu = cache_owner(core);
	struct fragbuf_cache *cache = fragbuf_cache_of(core, cpu);
	unsigned int top;

	if (core->dead || fragbuf_pool_core_has_demand(core) || fragbuf_pool_core_over_limit(core))
		return;
	if (!cpumask_test_cpu(cpu, core->open))
		open_cache(core, cpu);

	top = READ_ONCE(cache->top);
	if (top == cache->nr_slots)
		drain_cache(core, cache, core->nr_idle + BATCH);
	else if (!top)
		refill_cache(core, cache);
}

/*
 * Takes items from the caches until the pool's list holds @want, and returns whether it does.
 * If it does not, every cache is closed, and there is no other idle item.
 */
bool fragbuf_pool_core_gather(struct fragbuf_pool_core *core, u32 want)
{
	int this_cpu = cache_owner(core), cpu;

	lockdep_assert_held(&core->lock);

	if (core->nr_idle >= want)
		return true;
	for_each_cpu_wrap(cpu, core->open, this_cpu) {
		struct fragbuf_cache *cache = fragbuf_cache_of(core, cpu);

		drain_cache(core, cache, want);
		if (core->nr_idle < want)
			continue;
		if (cpu != this_cpu)
			WRITE_ONCE(fragbuf_this_cache(core)->supplier, cache);
		return true;
	}

	/* Closing costs an atomic operation for each slot, so it comes last. */
	for_each_cpu(cpu, core->open)
		close_cache(core, cpu);
	return core->nr_idle >= want;
}

bool fragbuf_pool_core_put_slow(struct fragbuf_pool_core *core, struct fragbuf_item *item,
				enum fragbuf_context ctx)
{
	unsigned long flags;
	LIST_HEAD(to_free);
	bool taken;

	spin_lock_irqsave(&core->lock, flags);
	taken = !core->refuses_puts;
	if (taken) {
		add_idle(core, item);
		fragbuf_pool_core_rebalance(core, &to_free);
		balance_cache(core);
	}
	spin_unlock_irqrestore(&core->lock, flags);
	fragbuf_pool_core_free_list(core, &to_free, ctx);
	return taken;
}

static void notify_listeners(struct fragbuf_pool_core *core)
{
	struct fragbuf_listener *listener;

	core->refused = 0;
	list_for_each_entry(listener, &core->listeners, link)
		listener->notify(listener->ctx);
}

static void note_refusal(struct fragbuf_pool_core *core, u32 count)
{
	if (!list_empty(&core->listeners))
		core->refused = min_not_zero(core->refused, count);
}

/* Offers the idle items to the waiters, and tells the listeners if enough are left for them. */
void fragbuf_pool_core_serve(struct fragbuf_pool_core *core)
{
	lockdep_assert_held(&core->lock);

	if (!core->dead && fragbuf_pool_core_has_demand(core) && core->ops->serve(core) &&
	    core->refused && core->refused <= core->nr_idle)
		notify_listeners(core);
	if (list_empty(&core->waiters))
		core->wait_logged = false;
}

/* Has every get that waits or was refused ask again, since the answer may now be an error. */
void fragbuf_pool_core_wake_all(struct fragbuf_pool_core *core)
{
	struct fragbuf_get *get;

	lockdep_assert_held(&core->lock);

	list_for_each_entry(get, &core->waiters, link)
		wake_up_process(get->task);
	if (core->refused)
		notify_listeners(core);
}

/* The get takes a reference, since the client may destroy the pool while it sleeps. */
void fragbuf_get_start(struct fragbuf_pool_core *core, struct fragbuf_get *get, u32 count,
		       gfp_t gfp, unsigned long timeout)
{
	*get = (struct fragbuf_get){
		.link		= LIST_HEAD_INIT(get->link),
		.items		= LIST_HEAD_INIT(get->items),
		.task		= current,
		.since		= jiffies,
		.timeout	= timeout,
		.count		= count,
		.want		= count,
		.ctx		= fragbuf_gfp_context(gfp),
		.may_wait	= timeout && gfpflags_allow_blocking(gfp),
		.to_free	= LIST_HEAD_INIT(get->to_free),
	};
	kref_get(&core->refs);
}

/* Gives @get all that it lacks from the pool's list, which holds enough, and ends its wait. */
void fragbuf_get_take_idle(struct fragbuf_pool_core *core, struct fragbuf_get *get)
{
	lockdep_assert_held(&core->lock);

	core->nr_idle -= get->want;
	for (; get->want; get->want--)
		list_move_tail(core->idle.next, &get->items);
	list_del_init(&get->link);
	if (get->asleep)
		wake_up_process(get->task);
}

/* Returns -EINTR or -ETIMEDOUT if a get that may wait has to give up, and otherwise 0. */
int fragbuf_get_check_time(const struct fragbuf_get *get)
{
	if (!get->may_wait)
		return 0;
	if (fatal_signal_pending(current))
		return -EINTR;
	return jiffies - get->since >= get->timeout ? -ETIMEDOUT : 0;
}

/*
 * Drops the lock, and sleeps for a retry period at most. @what is for the kernel log.
 * Returns as fragbuf_get_check_time(). If someone has served the get, it wants 0 items.
 */
int fragbuf_get_sleep(struct fragbuf_pool_core *core, struct fragbuf_get *get, const char *what)
	__must_hold(&core->lock)
{
	unsigned long waited = jiffies - get->since;
	int err = fragbuf_get_check_time(get);

	if (err)
		return err;
	if (list_empty(&get->link)) {
		list_add_tail(&get->link, &core->waiters);
		atomic_long_inc(&core->waits);
		fragbuf_count(FRAGBUF_WAITS, 1);
		trace_fragbuf_pool_wait(core->name, get->want, 0);
	}
	if (waited >= FRAGBUF_LONG_WAIT && !core->wait_logged) {
		core->wait_logged = true;
		pr_warn(FRAGBUF_NAME ": pool %s: %s has waited %lu s for %s\n", core->name,
			current->comm, waited / HZ, what);
	}

	get->asleep = true;
	set_current_state(TASK_KILLABLE);
	spin_unlock_irq(&core->lock);
	io_schedule_timeout(min_t(unsigned long, get->timeout - waited, FRAGBUF_RETRY_PERIOD));
	spin_lock_irq(&core->lock);
	get->asleep = false;
	return 0;
}

/* Ends the locked part of a get. One that fails may have been holding other waiters up. */
void fragbuf_get_leave(struct fragbuf_pool_core *core, struct fragbuf_get *get, int err)
{
	list_del(&get->link);
	if (err == -EAGAIN || err == -ENOMEM)
		note_refusal(core, get->count);
	fragbuf_pool_core_rebalance(core, &get->to_free);
	if (!err)
		balance_cache(core);
}

/* Counts the get, and adds its items to @items unless it has failed. Returns @err. */
int fragbuf_get_finish(struct fragbuf_pool_core *core, struct fragbuf_get *get, int err,
		       struct list_head *items)
{
	struct fragbuf_item *item;

	list_for_each_entry(item, &get->items, link)
		item->state = FRAGBUF_ITEM_OUT;
	list_splice(&get->items, err ? &get->to_free : items);
	fragbuf_pool_core_free_list(core, &get->to_free, get->ctx);

	if (get->missed) {
		atomic_long_inc(&core->misses);
		fragbuf_count(FRAGBUF_MISSES, 1);
	} else if (!err) {
		fragbuf_pool_core_count_hit(core);
	}
	if (err)
		fragbuf_pool_core_failed(core, get->count, err);
	fragbuf_pool_core_unref(core);
	return err;
}

/* Counts a get that has failed, and returns @err. */
int fragbuf_pool_core_failed(struct fragbuf_pool_core *core, u32 count, int err)
{
	atomic_long_inc(&core->failures);
	trace_fragbuf_pool_fail(core->name, count, err);
	return err;
}

/* Fails a get by fault injection. No put need follow, so the listeners are told at once. */
int fragbuf_pool_core_refuse(struct fragbuf_pool_core *core, u32 count)
{
	unsigned long flags;

	spin_lock_irqsave(&core->lock, flags);
	notify_listeners(core);
	spin_unlock_irqrestore(&core->lock, flags);
	return fragbuf_pool_core_failed(core, count, READ_ONCE(core->dead) ? -ENODEV : -EAGAIN);
}

void fragbuf_pool_core_listen(struct fragbuf_pool_core *core, struct fragbuf_listener *listener,
			      void (*notify)(void *ctx), void *ctx)
{
	listener->core = core;
	listener->notify = notify;
	listener->ctx = ctx;
	kref_get(&core->refs);
	spin_lock_irq(&core->lock);
	list_add_tail(&listener->link, &core->listeners);
	spin_unlock_irq(&core->lock);
}

/* Does nothing to a listener that is at no pool. */
void fragbuf_pool_core_unlisten(struct fragbuf_listener *listener)
{
	struct fragbuf_pool_core *core = listener->core;

	if (!core)
		return;
	listener->core = NULL;
	spin_lock_irq(&core->lock);
	list_del(&listener->link);
	if (list_empty(&core->listeners))
		core->refused = 0;
	spin_unlock_irq(&core->lock);
	fragbuf_pool_core_unref(core);
}
