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

#include "stock.h"

/* A claim lasts from one retry period up to 16, and a pause four times as long. */
#define MAX_DOUBLINGS	4U
#define PAUSE_FACTOR	4

static unsigned long claim_length(const struct fragbuf_waiter *waiter)
{
	return FRAGBUF_RETRY_PERIOD << min(waiter->failed_claims, MAX_DOUBLINGS);
}

static void update_claim(struct fragbuf_stock *stock, struct fragbuf_waiter *first)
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
		stock->round++;
		stock->unreturned = stock->total - stock->nr_idle;
	}

	in_reach = stock->total - stock->unreturned;
	if (!first->no_memory)
		in_reach += fragbuf_stock_room(stock);
	if (first->claim == FRAGBUF_CLAIM_WATCHING && first->want <= in_reach) {
		first->claim = FRAGBUF_CLAIM_ACTIVE;
		first->claim_until = jiffies + claim_length(first);
	}
}

/* Whether @asker, which may be NULL, has to leave the idle items to an older waiter. */
bool fragbuf_stock_yields(struct fragbuf_stock *stock, const struct fragbuf_waiter *asker)
{
	struct fragbuf_waiter *older;

	lockdep_assert_held(&stock->lock);

	list_for_each_entry(older, &stock->waiters, link) {
		if (stock->ops->make) {
			update_claim(stock, older);
			return older != asker && older->claim == FRAGBUF_CLAIM_ACTIVE;
		}
		if (older == asker)
			break;
		if (older->want <= stock->total || !stock->cannot_grow)
			return true;
	}
	return false;
}

/* Gives @waiter all that it wants, from the stock's list. */
void fragbuf_stock_hand_out(struct fragbuf_stock *stock, struct fragbuf_waiter *waiter)
{
	struct fragbuf_item *item;

	fragbuf_stock_move(stock, &waiter->got, waiter->want);
	waiter->want = 0;
	list_for_each_entry(item, &waiter->got, link)
		item->round = stock->round;
}

static void notify(struct fragbuf_stock *stock)
{
	struct fragbuf_listener *listener;

	stock->refused = 0;
	list_for_each_entry(listener, &stock->listeners, link)
		listener->notify(listener);
}

static bool can_make_rest(const struct fragbuf_stock *stock, const struct fragbuf_waiter *waiter)
{
	return stock->ops->make && !waiter->no_memory &&
	       waiter->want - stock->nr_idle <= fragbuf_stock_room(stock);
}

/* Wakes the waiters whom the idle items satisfy, or who can now make the rest. */
void fragbuf_stock_serve(struct fragbuf_stock *stock)
{
	struct fragbuf_waiter *waiter, *next;

	lockdep_assert_held(&stock->lock);

	list_for_each_entry_safe(waiter, next, &stock->waiters, link) {
		if (stock->dead || fragbuf_stock_yields(stock, waiter))
			break;
		if (!waiter->asleep)
			continue;
		if (waiter->want <= stock->nr_idle) {
			fragbuf_stock_hand_out(stock, waiter);
			list_del_init(&waiter->link);
			wake_up_process(waiter->task);
		} else if (can_make_rest(stock, waiter)) {
			wake_up_process(waiter->task);
		} else if (!stock->nr_idle) {
			break;
		}
	}
	if (list_empty(&stock->waiters))
		stock->wait_logged = false;
	if (stock->refused && stock->refused <= stock->nr_idle &&
	    !fragbuf_stock_yields(stock, NULL))
		notify(stock);
}

/* Has all who wait or were refused ask again, since the answer may now be an error. */
void fragbuf_stock_wake_all(struct fragbuf_stock *stock)
{
	struct fragbuf_waiter *waiter;

	lockdep_assert_held(&stock->lock);

	list_for_each_entry(waiter, &stock->waiters, link)
		wake_up_process(waiter->task);
	if (stock->refused)
		notify(stock);
}
