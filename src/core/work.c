// SPDX-License-Identifier: GPL-2.0
/*
 * The workqueues, for what a caller's context does not allow.
 *
 * There are three, because without free memory a workqueue runs one item at a time, on its
 * rescuer. Write-back may be waiting for an MR, so the pools' work must not queue behind a
 * filesystem or a client's callback. And a page may stay locked until a client's callback
 * has run, so no callback may queue behind a wait for a page lock.
 */
#include <linux/wait_bit.h>

#include "../compat/compat.h"
#include "work.h"

struct workqueue_struct *fragbuf_pool_wq;
struct workqueue_struct *fragbuf_free_wq;
static struct workqueue_struct *page_lock_wq;

/* The items on page_lock_wq. They are counted because a flush has no time limit. */
static atomic_t nr_page_lock_waits;

/* Queues work that may wait for a page lock. It must end with fragbuf_page_lock_work_done(). */
void fragbuf_queue_page_lock_work(struct work_struct *work)
{
	atomic_inc(&nr_page_lock_waits);
	queue_work(page_lock_wq, work);
}

void fragbuf_page_lock_work_done(void)
{
	if (atomic_dec_and_test(&nr_page_lock_waits))
		wake_up_var(&nr_page_lock_waits);
}

/* Waits for the background work, but only for a second for pages that stay locked. */
void fragbuf_flush_work(void)
{
	/* Destroying an MR queues the making of its replacement. */
	flush_workqueue(fragbuf_pool_wq);
	flush_workqueue(fragbuf_pool_wq);
	/* An abort queues the unpinning of its pages. */
	flush_workqueue(fragbuf_free_wq);
	flush_workqueue(fragbuf_free_wq);
	wait_var_event_timeout(&nr_page_lock_waits, !atomic_read(&nr_page_lock_waits), HZ);
}

int fragbuf_work_init(void)
{
	/* Each queue makes MRs for write-back or gives memory back, so it must run without any. */
	unsigned int flags = WQ_UNBOUND | WQ_MEM_RECLAIM;

	fragbuf_pool_wq = alloc_workqueue("%s", flags, 0, FRAGBUF_NAME);
	if (!fragbuf_pool_wq)
		return -ENOMEM;
	fragbuf_free_wq = alloc_workqueue("%s_free", flags, 0, FRAGBUF_NAME);
	if (!fragbuf_free_wq)
		goto err_pool;
	page_lock_wq = alloc_workqueue("%s_lock", flags, WQ_MAX_ACTIVE, FRAGBUF_NAME);
	if (!page_lock_wq)
		goto err_free;
	return 0;

err_free:
	destroy_workqueue(fragbuf_free_wq);
err_pool:
	destroy_workqueue(fragbuf_pool_wq);
	return -ENOMEM;
}

void fragbuf_work_exit(void)
{
	fragbuf_flush_work();
	destroy_workqueue(fragbuf_pool_wq);
	/* Each of the other two queues work on the other. */
	drain_workqueue(fragbuf_free_wq);
	destroy_workqueue(page_lock_wq);
	destroy_workqueue(fragbuf_free_wq);
}
