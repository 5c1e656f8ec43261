// SPDX-License-Identifier: GPL-2.0
/*
 * Work that a caller's context does not allow, and the workqueues that do it instead.
 *
 * There are two queues, because without free memory a queue runs one item at a
 * time, and write-back may be waiting for an MR. So making MRs shares no queue
 * with a filesystem's dirtying of a page, or with a client's callback.
 */
#include <linux/wait.h>

#include "../compat/compat.h"
#include "work.h"

#define RETRY_PERIOD	(HZ / 20)

struct workqueue_struct *fragbuf_pool_wq;
struct workqueue_struct *fragbuf_free_wq;

static LLIST_HEAD(fresh);
static LLIST_HEAD(blocked);
/* What is on that list, or is being tried again. */
static atomic_t nr_blocked;
static DECLARE_WAIT_QUEUE_HEAD(unblocked);

static void run_fresh(struct work_struct *work);
static void run_blocked(struct work_struct *work);
static DECLARE_WORK(fresh_work, run_fresh);
static DECLARE_DELAYED_WORK(blocked_work, run_blocked);

/* Returns how many it has called. */
static int run(struct llist_head *list)
{
	struct fragbuf_deferred *deferred, *next;
	int count = 0;

	llist_for_each_entry_safe(deferred, next, llist_del_all(list), link) {
		if (!deferred->fn(deferred)) {
			atomic_inc(&nr_blocked);
			llist_add(&deferred->link, &blocked);
			queue_delayed_work(fragbuf_free_wq, &blocked_work, RETRY_PERIOD);
		}
		count++;
		cond_resched();
	}
	return count;
}

static void run_fresh(struct work_struct *work)
{
	run(&fresh);
}

static void run_blocked(struct work_struct *work)
{
	if (atomic_sub_and_test(run(&blocked), &nr_blocked))
		wake_up_all(&unblocked);
}

/* Has a worker call @fn. That must not touch a device, which may be gone. */
void fragbuf_defer(struct fragbuf_deferred *deferred, bool (*fn)(struct fragbuf_deferred *))
{
	deferred->fn = fn;
	if (llist_add(&deferred->link, &fresh))
		queue_work(fragbuf_free_wq, &fresh_work);
}

/* Destroying an MR has another made, and it and an abort may leave pages to unpin. */
void fragbuf_flush_work(void)
{
	flush_workqueue(fragbuf_pool_wq);
	flush_workqueue(fragbuf_pool_wq);
	flush_workqueue(fragbuf_free_wq);
	flush_work(&fresh_work);
	wait_event_timeout(unblocked, !atomic_read(&nr_blocked), HZ);
}

int fragbuf_work_init(void)
{
	fragbuf_pool_wq = alloc_workqueue("%s", WQ_UNBOUND | WQ_MEM_RECLAIM, 0, FRAGBUF_NAME);
	if (!fragbuf_pool_wq)
		return -ENOMEM;

	/* Unpinning gives memory back, so it too has to run when there is none. */
	fragbuf_free_wq = alloc_workqueue("%s_free", WQ_UNBOUND | WQ_MEM_RECLAIM, 0, FRAGBUF_NAME);
	if (!fragbuf_free_wq) {
		destroy_workqueue(fragbuf_pool_wq);
		return -ENOMEM;
	}
	return 0;
}

void fragbuf_work_exit(void)
{
	fragbuf_flush_work();
	wait_event(unblocked, !atomic_read(&nr_blocked));
	cancel_delayed_work_sync(&blocked_work);
	destroy_workqueue(fragbuf_pool_wq);
	destroy_workqueue(fragbuf_free_wq);
}
