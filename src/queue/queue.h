/* SPDX-License-Identifier: GPL-2.0 */
/*
 * What a send queue and a receive queue share: a borrowed QP, and a way to let go of it.
 *
 * A queue's wr_ids point into itself, and its work requests into memory that it holds. It
 * can free neither before the driver has completed them all. But a driver may refuse to
 * flush the QP, or may never finish, and the queue cannot destroy a QP that it has only
 * borrowed. After FRAGBUF_FLUSH_TIMEOUT such a queue lingers: its client goes on without
 * it, and it is freed when the last completion comes or the device has gone.
 */
#ifndef FRAGBUF_QUEUE_H
#define FRAGBUF_QUEUE_H

#include <fragbuf/sq.h>

#include "../core/object.h"
#include "../core/work.h"
#include "poller.h"

/**
 * struct fragbuf_queue - one side of a QP
 * @lock: for the queue that embeds this, and for @stopped and @lingers
 * @qp: the client's, or a channel's
 * @poller: polls this side's CQ; @own_poller, unless the other side has the same CQ
 * @stopped: the QP is known to be in the error state, in which it touches no more memory
 * @moved: the driver has accepted the move to the error state
 * @reset: the QP is in the reset state, in which it has forgotten its work requests
 * @lingers: see above; the driver then holds one of @refs
 * @refs: the client's, and perhaps the driver's
 * @release: frees the queue and what it holds. It may sleep.
 * @late_work: drops the driver's reference after the last completion
 * @own_poller: see @poller
 * @object: in debugfs
 */
struct fragbuf_queue {
	spinlock_t lock;	/* see above */
	struct ib_qp *qp;
	struct fragbuf_poller *poller;
	bool stopped;
	bool moved;
	bool reset;
	bool lingers;
	refcount_t refs;
	void (*release)(struct fragbuf_queue *queue);
	struct work_struct late_work;
	struct fragbuf_poller own_poller;
	struct fragbuf_object object;
};

void fragbuf_queue_init(struct fragbuf_queue *queue, struct ib_qp *qp,
			void (*release)(struct fragbuf_queue *queue));
void fragbuf_queue_stop_qp(struct fragbuf_queue *queue);
void fragbuf_queue_linger(struct fragbuf_queue *queue);
void fragbuf_queue_end_lingering(struct fragbuf_queue *queue);
void fragbuf_queue_device_gone(struct fragbuf_object *object);
void fragbuf_queue_put(struct fragbuf_queue *queue);

/* How long to leave the driver before the next attempt at a flush that began at @since. */
static inline unsigned long fragbuf_flush_retry_delay(unsigned long since)
{
	return 1 + (jiffies - since) / 4;
}

#endif /* FRAGBUF_QUEUE_H */
