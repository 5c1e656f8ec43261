/* SPDX-License-Identifier: GPL-2.0 */
/* The RDMA core has no call that makes it poll a CQ, or that waits for its poller. */
#ifndef FRAGBUF_COMPAT_CQ_H
#define FRAGBUF_COMPAT_CQ_H

#include <linux/delay.h>
#include <linux/irq_poll.h>

#include "compat.h"

/* Only a CQ from ib_alloc_cq() has an array of completions, and a meaningful poll_ctx. */
static inline bool fragbuf_cq_is_direct(const struct ib_cq *cq)
{
	return cq->wc && cq->poll_ctx == IB_POLL_DIRECT;
}

static inline bool fragbuf_core_polls_cq(const struct ib_cq *cq)
{
	return cq->wc && cq->poll_ctx != IB_POLL_DIRECT;
}

static inline void fragbuf_ignore_interrupt(struct ib_cq *cq, void *ctx)
{
}

/* mlx5 calls the handler of every CQ when its adapter dies, and for a direct one the core warns. */
static inline void fragbuf_cq_silence_if_direct(struct ib_cq *cq)
{
	if (fragbuf_cq_is_direct(cq))
		cq->comp_handler = fragbuf_ignore_interrupt;
}

/* Has the core poll @cq, as an interrupt would. */
static inline void fragbuf_cq_kick(struct ib_cq *cq)
{
	local_bh_disable();
	cq->comp_handler(cq, cq->cq_context);
	local_bh_enable();
}

/* Waits until the poll that the core has scheduled for @cq, if any, has ended. */
static inline void fragbuf_cq_wait_for_poll(struct ib_cq *cq)
{
	if (cq->poll_ctx != IB_POLL_SOFTIRQ) {
		flush_work(&cq->work);
		return;
	}
	while (test_bit(IRQ_POLL_F_SCHED, &cq->iop.state))
		usleep_range(50, 500);
	/* Pairs with irq_poll_complete(), which clears the bit after the last handler. */
	smp_rmb();
}

static inline bool fragbuf_in_cq_worker(const struct ib_cq *cq)
{
	return current_work() == &cq->work;
}

#endif /* FRAGBUF_COMPAT_CQ_H */
