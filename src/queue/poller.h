/* SPDX-License-Identifier: GPL-2.0 */
/* Waiting for completions, whoever polls the CQ: the RDMA core, the client, or the waiter. */
#ifndef FRAGBUF_POLLER_H
#define FRAGBUF_POLLER_H

#include <linux/sched.h>

#include "../compat/cq.h"

/**
 * struct fragbuf_poller - how a CQ is polled
 * @cq: the CQ
 * @poll: the client's function, or NULL
 * @ctx: for @poll
 * @by_waiter: nobody may be polling, so a task that waits has to
 * @owner: the task that is polling through fragbuf_poller_poll(), or NULL
 */
struct fragbuf_poller {
	struct ib_cq *cq;
	void (*poll)(void *ctx);
	void *ctx;
	bool by_waiter;
	struct task_struct *owner;
};

/**
 * struct fragbuf_wait - one task's wait for a condition that a spinlock protects
 * @timeout: in jiffies, or MAX_SCHEDULE_TIMEOUT
 * @state: TASK_KILLABLE or TASK_UNINTERRUPTIBLE
 * @begun: a step has been taken, and the next two are set
 * @since: when, in jiffies
 * @since_ns: the same in nanoseconds
 */
struct fragbuf_wait {
	unsigned long timeout;
	unsigned int state;
	bool begun;
	unsigned long since;
	u64 since_ns;
};

#define FRAGBUF_WAIT(task_state, jiffies) \
	((struct fragbuf_wait){ .state = (task_state), .timeout = (jiffies) })

void fragbuf_poller_init(struct fragbuf_poller *poller, struct ib_cq *cq, void (*poll)(void *ctx),
			 void *ctx);
bool fragbuf_poller_poll(struct fragbuf_poller *poller);
void fragbuf_poller_kick(struct fragbuf_poller *poller);
void fragbuf_poller_sync(struct fragbuf_poller *poller);
bool fragbuf_poller_in_handler(const struct fragbuf_poller *poller);
int fragbuf_wait_step(struct fragbuf_wait *wait, struct fragbuf_poller *poller, spinlock_t *lock);

#endif /* FRAGBUF_POLLER_H */
