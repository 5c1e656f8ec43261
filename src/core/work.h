/* SPDX-License-Identifier: GPL-2.0 */
/* Work that a caller's context does not allow, and the workqueues that do it instead. */
#ifndef FRAGBUF_WORK_H
#define FRAGBUF_WORK_H

#include <linux/gfp.h>
#include <linux/sched.h>
#include <linux/workqueue.h>

/**
 * enum fragbuf_context - what the caller of a release allows
 * @FRAGBUF_ATOMIC: no sleeping
 * @FRAGBUF_MAY_SLEEP: sleeping, but not on a page lock, which it may hold itself
 * @FRAGBUF_MAY_LOCK_PAGES: anything
 */
enum fragbuf_context {
	FRAGBUF_ATOMIC,
	FRAGBUF_MAY_SLEEP,
	FRAGBUF_MAY_LOCK_PAGES,
};

/* Runs the pools' work, which write-back waits for. No item may wait for a page or an MR. */
extern struct workqueue_struct *fragbuf_pool_wq;
/* Gives memory back and runs clients' callbacks. No item may wait for a page lock. */
extern struct workqueue_struct *fragbuf_free_wq;

void fragbuf_queue_page_lock_work(struct work_struct *work);
void fragbuf_page_lock_work_done(void);
void fragbuf_flush_work(void);
int fragbuf_work_init(void);
void fragbuf_work_exit(void);

static inline enum fragbuf_context fragbuf_gfp_context(gfp_t gfp)
{
	return gfpflags_allow_blocking(gfp) ? FRAGBUF_MAY_SLEEP : FRAGBUF_ATOMIC;
}

/* Call this at each step of a long loop. It lets other tasks run at every 256th step. */
static inline void fragbuf_cond_resched(u32 step, enum fragbuf_context ctx)
{
	if (unlikely(step % 256 == 255) && ctx != FRAGBUF_ATOMIC)
		cond_resched();
}

#endif /* FRAGBUF_WORK_H */
