// SPDX-License-Identifier: GPL-2.0
/*
 * Work that a caller's context does not allow, and the workqueues that do it instead.
 *
 * There are two queues, because without free memory a queue runs one item at a
 * time. Dirtying a page waits for its lock, whose owner may be writing it back
 * and waiting for an MR; so that must not share a queue with replacing MRs.
 */
#include "../compat/compat.h"
#include "work.h"

struct workqueue_struct *fragbuf_pool_wq;

static struct workqueue_struct *deferred_wq;
static LLIST_HEAD(deferred_list);

static void run_deferred(struct work_struct *work)
{
	struct fragbuf_deferred *deferred, *next;

	llist_for_each_entry_safe(deferred, next, llist_del_all(&deferred_list), link) {
		deferred->fn(deferred);
		cond_resched();
	}
}

static DECLARE_WORK(deferred_work, run_deferred);

/* Has a worker call @fn, which may lock pages. It must not touch a device, which may be gone. */
void fragbuf_defer(struct fragbuf_deferred *deferred, void (*fn)(struct fragbuf_deferred *))
{
	deferred->fn = fn;
	if (llist_add(&deferred->link, &deferred_list))
		queue_work(deferred_wq, &deferred_work);
}

/* In this order, because destroying a discarded MR may leave pages to unpin. */
void fragbuf_flush_work(void)
{
	flush_workqueue(fragbuf_pool_wq);
	flush_workqueue(deferred_wq);
}

int fragbuf_work_init(void)
{
	fragbuf_pool_wq = alloc_workqueue("%s", WQ_UNBOUND | WQ_MEM_RECLAIM, 0, FRAGBUF_NAME);
	if (!fragbuf_pool_wq)
		return -ENOMEM;

	/* Unpinning gives memory back, so it too has to run when there is none. */
	deferred_wq = alloc_workqueue("%s_free", WQ_UNBOUND | WQ_MEM_RECLAIM, 0, FRAGBUF_NAME);
	if (!deferred_wq) {
		destroy_workqueue(fragbuf_pool_wq);
		return -ENOMEM;
	}
	return 0;
}

void fragbuf_work_exit(void)
{
	destroy_workqueue(fragbuf_pool_wq);
	destroy_workqueue(deferred_wq);
}
