// SPDX-License-Identifier: GPL-2.0
/* What a send queue and a receive queue share: stopping the QP, and outliving their client. */
#include <linux/module.h>
#include <linux/sched/mm.h>

#include "queue.h"

static void drop_driver_ref(struct fragbuf_queue *queue)
{
	fragbuf_queue_put(queue);
	module_put(THIS_MODULE);
}

static void late_work(struct work_struct *work)
{
	struct fragbuf_queue *queue = container_of(work, struct fragbuf_queue, late_work);

	fragbuf_object_unwatch(&queue->object);
	drop_driver_ref(queue);
}

/* @queue starts zeroed. The caller initialises the lock, so that each kind has its own class. */
void fragbuf_queue_init(struct fragbuf_queue *queue, struct ib_qp *qp,
			void (*release)(struct fragbuf_queue *queue))
{
	refcount_set(&queue->refs, 1);
	INIT_WORK(&queue->late_work, late_work);
	queue->qp = qp;
	queue->poller = &queue->own_poller;
	queue->release = release;
}

/*
 * Makes one attempt to move the QP to the error state. cxgb4 refuses that after most errors,
 * and flushes the QP later by itself. hns and irdma refuse it during a reset. ib_drain_qp()
 * cannot serve, since it warns of a refusal but does not report it, and can wait for ever.
 */
void fragbuf_queue_stop_qp(struct fragbuf_queue *queue)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct ib_qp_init_attr init_attr;
	unsigned int scope;

	if (queue->moved || queue->reset)
		return;

	/* Drivers allocate to modify a QP, and write-back may be waiting for this one. */
	scope = memalloc_noio_save();
	queue->moved = !ib_modify_qp(queue->qp, &attr, IB_QP_STATE);
	if (!queue->moved && !ib_query_qp(queue->qp, &attr, IB_QP_STATE, &init_attr))
		queue->reset = attr.qp_state == IB_QPS_RESET;
	memalloc_noio_restore(scope);

	spin_lock_irq(&queue->lock);
	queue->stopped |= queue->moved || queue->reset;
	spin_unlock_irq(&queue->lock);
}

/* Gives the driver its reference. The queue's object has been watching the device. */
void fragbuf_queue_linger(struct fragbuf_queue *queue)
{
	lockdep_assert_held(&queue->lock);

	pr_warn(FRAGBUF_NAME ": %s has not flushed a QP of %s; %s kept until it does\n",
		queue->object.dev->name, queue->object.module,
		queue->stopped ? "its queue is" : "its queue and that one's memory are");
	__module_get(THIS_MODULE);
	refcount_inc(&queue->refs);
	queue->lingers = true;
}

/* The driver has completed the last work request of a queue that may be lingering. */
void fragbuf_queue_end_lingering(struct fragbuf_queue *queue)
{
	lockdep_assert_held(&queue->lock);

	if (queue->lingers)
		queue_work(fragbuf_free_wq, &queue->late_work);
	queue->lingers = false;
}

void fragbuf_queue_device_gone(struct fragbuf_object *object)
{
	struct fragbuf_queue *queue = container_of(object, struct fragbuf_queue, object);
	bool lingered;

	spin_lock_irq(&queue->lock);
	lingered = queue->lingers;
	queue->lingers = false;
	spin_unlock_irq(&queue->lock);
	if (lingered)
		drop_driver_ref(queue);
}

/* May sleep. */
void fragbuf_queue_put(struct fragbuf_queue *queue)
{
	if (!refcount_dec_and_test(&queue->refs))
		return;

	/* The handler of the last completion may not have dropped the lock yet. */
	spin_lock_irq(&queue->lock);
	spin_unlock_irq(&queue->lock);
	queue->release(queue);
}
