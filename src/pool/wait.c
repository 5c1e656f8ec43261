// SPDX-License-Identifier: GPL-2.0
/*
 * Stocks: which waiter gets the idle items. Each gets all that it wants, or nothing.
 *
 * Where a worker makes the items, waiters are served in turn. Only one that wants
 * more than there are, while no more can be made, is passed: it would stall the
 * others with every item idle.
 *
 * Where callers make their own, an item may be held for long, perhaps by one of
 * the very callers that wait. So small gets pass a large one, and could do so for
 * ever. The oldest waiter may therefore claim the idle items: other gets that can
 * wait then do. It first watches items come back, and claims only once enough have
 * been seen to circulate. A claim that fails all the same ends, and a longer pause
 * follows. The next one lasts twice as long, in case items are only slow.
 */
#include <linux/sched.h>

#include "pool_core.h"

/* A claim lasts from one retry period up to 16, and a pause four times as long. */
#define MAX_DOUBLINGS	4U
#define PAUSE_FACTOR	4

static unsigned long claim_length(const struct fragbuf_waiter *waiter)
{
	return FRAGBUF_RETRY_PERIOD << min(waiter->failed_claims, MAX_DOUBLINGS);
}

static void update_claim(struct fragbuf_pool_core *core, struct fragbuf_waiter *first)
{
	u64 in_reach;

	if (first->claim == FRAGBUF_CLAIM_ACTIVE && time_after_eq(jiffies, first->claim_until)) {
		first->claim = FRAGBUF_CLAIM_PAUSED;
		first->claim_until = jiffies + PAUSE_FACTOR * claim_length(first);
		first->failed_claims++;
	}

	if (first->claim == FRAGBUF_CLAIM_NONE ||
	    (first->claim == FRAGBUF_CLAIM_PAUSED && time_after_eq(jiffies, first->claim_until))) {
		first->claim = FRAGBUF_CLAIM_WATCHING;
		core->round++;
		core->unreturned = core->total - core->nr_idle;
	}

	in_reach = core->total - core->unreturned;
	if (!first->no_memory)
		in_reach += fragbuf_pool_core_room(core);
	if (first->claim == FRAGBUF_CLAIM_WATCHING && first->want <= in_reach) {
		first->claim = FRAGBUF_CLAIM_ACTIVE;
		first->claim_until = jiffies + claim_length(first);
	}
}

/* Whether @asker, which may be NULL, has to leave the idle items to an older waiter. */
bool fragbuf_pool_core_yields(struct fragbuf_pool_core *core, const struct fragbuf_waiter *asker)
{
	struct fragbuf_waiter *older;

	lockdep_assert_held(&core->lock);

	list_for_each_entry(older, &core->waiters, link) {
		if (core->ops->make) {
			update_claim(core, older);
			return older != asker && older->claim == FRAGBUF_CLAIM_ACTIVE;
		}
		if (older == asker)
			break;
		if (older->want <= core->total || !core->cannot_grow)
			return true;
	}
	return false;
}

/* Gives @waiter all that it wants, from the stock's list. */
void fragbuf_pool_core_hand_out(struct fragbuf_pool_core *core, struct fragbuf_waiter *waiter)
{
	struct fragbuf_item *item;

	fragbuf_pool_core_move(core, &waiter->got, waiter->want);
	waiter->want = 0;
	list_for_each_entry(item, &waiter->got, link)
		item->round = core->round;
}

static void notify(struct fragbuf_pool_core *core)
{
	struct fragbuf_listener *listener;

	core->refused = 0;
	list_for_each_entry(listener, &core->listeners, link)
		listener->notify(listener);
}

static bool can_make_rest(const struct fragbuf_pool_core *core, const struct fragbuf_waiter *waiter)
{
	return core->ops->make && !waiter->no_memory &&
	       waiter->want - core->nr_idle <= fragbuf_pool_core_room(core);
}

/* Wakes the waiters whom the idle items satisfy, or who can now make the rest. */
void fragbuf_pool_core_serve(struct fragbuf_pool_core *core)
{
	struct fragbuf_waiter *waiter, *next;

	lockdep_assert_held(&core->lock);

	list_for_each_entry_safe(waiter, next, &core->waiters, link) {
		if (core->dead || fragbuf_pool_core_yields(core, waiter))
			break;
		if (!waiter->asleep)
			continue;
		if (waiter->want <= core->nr_idle) {
			fragbuf_pool_core_hand_out(core, waiter);
			list_del_init(&waiter->link);
			wake_up_process(waiter->task);
		} else if (can_make_rest(core, waiter)) {
			wake_up_process(waiter->task);
		} else if (!core->nr_idle) {
			break;
		}
	}
	if (list_empty(&core->waiters))
		core->wait_logged = false;
	if (core->refused && core->refused <= core->nr_idle &&
	    !fragbuf_pool_core_yields(core, NULL))
		notify(core);
}

/* Has all who wait or were refused ask again, since the answer may now be an error. */
void fragbuf_pool_core_wake_all(struct fragbuf_pool_core *core)
{
	struct fragbuf_waiter *waiter;

	lockdep_assert_held(&core->lock);

	list_for_each_entry(waiter, &core->waiters, link)
		wake_up_process(waiter->task);
	if (core->refused)
		notify(core);
}
