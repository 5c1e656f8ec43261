// SPDX-License-Identifier: GPL-2.0
/* The receive queue: making one, showing it in debugfs, and ending it. */
#include "../buffer/pool.h"
#include "rq.h"

/* Buffers beyond nr_recvs that a pool sets aside: one for a reply, and one for the next. */
#define SPARE_BUFFERS	2

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	struct fragbuf_rq *rq = container_of(object, struct fragbuf_rq, queue.object);
	const char *state = "open";

	if (READ_ONCE(rq->queue.lingers))
		state = "lingering";
	else if (READ_ONCE(rq->stopped))
		state = "failed";
	else if (READ_ONCE(rq->is_short))
		state = "short";
	seq_printf(seq, " state=%s entries=%u recvs=%u in_stream=%u", state, rq->nr_slots,
		   fragbuf_rq_nr_posted(rq), READ_ONCE(rq->nr_in_stream));
}

static const struct fragbuf_object_ops rq_ops = {
	.kind	= "rq",
	.show	= show,
	.gone	= fragbuf_queue_device_gone,
};

static void free_buffers(struct fragbuf_rq *rq)
{
	u32 i;

	for (i = 0; i < rq->nr_slots; i++) {
		fragbuf_free(rq->slots[i].buf);
		rq->slots[i].buf = NULL;
		cond_resched();
	}
}

static void release(struct fragbuf_queue *queue)
{
	struct fragbuf_rq *rq = container_of(queue, struct fragbuf_rq, queue);

	free_buffers(rq);
	fragbuf_object_del(&queue->object);
	kvfree(rq->regs);
	kvfree(rq->slots);
	kfree(rq);
}

static enum fragbuf_rq_action leave_in_stream(void *ctx, struct fragbuf *msg,
					      const struct ib_wc *wc)
{
	return FRAGBUF_RQ_STREAM;
}

static void pool_has_more(void *ctx)
{
	struct fragbuf_rq *rq = ctx;

	mod_delayed_work(fragbuf_free_wq, &rq->work, 0);
}

static int create_mrs(struct fragbuf_rq *rq, const struct fragbuf_rq_config *config, u32 count)
{
	struct fragbuf_mr_pool_attr attr = { .count = max(count, 1U), .max_len = rq->attr.size };
	char name[FRAGBUF_NAME_LEN];
	struct fragbuf_mr_pool *mrs;

	rq->regs = kvcalloc(rq->nr_slots, sizeof(*rq->regs), FRAGBUF_GFP_RESERVE);
	if (!rq->regs)
		return -ENOMEM;
	attr.name = fragbuf_part_name(name, config->name, "mrs-rx");
	mrs = fragbuf_mr_pool_create_for_qp(rq->pd, &attr, rq->nr_slots, config->module);
	if (IS_ERR(mrs))
		return PTR_ERR(mrs);
	rq->mrs = mrs;
	fragbuf_pool_core_listen(&mrs->core, &rq->listeners[1], pool_has_more, rq);
	return fragbuf_mr_pool_set_max(mrs, max(rq->nr_slots, attr.count));
}

static int create_pools(struct fragbuf_rq *rq, const struct fragbuf_rq_config *config)
{
	const struct fragbuf_rq_attr *given = &rq->attr;
	struct fragbuf_pool_attr attr = {
		.buf.size = given->size,
		.buf.frag_size = given->frag_size,
		.buf.dir = DMA_FROM_DEVICE,
		.min = fragbuf_rq_on_demand(rq) ? given->nr_recvs : rq->nr_slots,
	};
	bool too_many = fragbuf_worst_frags(given->size, given->frag_size) > given->max_recv_sge;
	bool use_mrs = too_many && given->sq &&
		       fragbuf_mr_can_hold(rq->queue.object.dev, given->size, given->frag_size);
	char name[FRAGBUF_NAME_LEN];
	struct fragbuf_pool *pool;
	int err;

	if (too_many && !use_mrs)
		attr.buf.frag_size = 0;
	if (!use_mrs)
		attr.buf.max_sge = given->max_recv_sge;
	err = fragbuf_check_message_size(rq->pd->device, &attr.buf, config->name, "received");
	if (err)
		return err;

	if (fragbuf_rq_on_demand(rq) && !config->no_reserve)
		attr.min += SPARE_BUFFERS;
	attr.name = fragbuf_part_name(name, config->name, "rx");
	pool = fragbuf_pool_create_for_qp(rq->pd->device, &attr, config->module);
	if (IS_ERR(pool))
		return PTR_ERR(pool);
	rq->pool = pool;
	fragbuf_pool_core_listen(&pool->core, &rq->listeners[0], pool_has_more, rq);
	return use_mrs ? create_mrs(rq, config, attr.min) : 0;
}

static void init(struct fragbuf_rq *rq, struct ib_qp *qp, const struct fragbuf_rq_attr *attr,
		 const struct fragbuf_rq_config *config)
{
	u32 i;

	spin_lock_init(&rq->queue.lock);
	fragbuf_queue_init(&rq->queue, qp, release);
	if (attr->sq && qp->send_cq == qp->recv_cq && !attr->poll)
		rq->queue.poller = attr->sq->queue.poller;
	else
		fragbuf_poller_init(rq->queue.poller, qp->recv_cq, attr->poll, attr->ctx);
	mutex_init(&rq->read_mutex);
	init_waitqueue_head(&rq->wait);
	INIT_DELAYED_WORK(&rq->work, fragbuf_rq_work);

	rq->pd = qp->pd;
	rq->attr = *attr;
	rq->attr.max_recv_sge = max(attr->max_recv_sge, 1U);
	if (!attr->received)
		rq->attr.received = leave_in_stream;
	rq->refilled = config->refilled;
	rq->connected = !config->refilled;
	rq->primed = !attr->nr_recvs;

	/* With a fixed number, the message that is being delivered must not count. */
	rq->low = attr->nr_recvs + !config->nr_on_demand;
	rq->nr_on_demand = config->nr_on_demand;
	rq->nr_replies = config->nr_replies;
	rq->unmatched = !attr->nr_recvs;
	rq->max_idle = U32_MAX;
	if (config->nr_on_demand)
		rq->max_idle = min_t(size_t, FRAGBUF_RQ_BATCH_BYTES / attr->size, FRAGBUF_RQ_BATCH);

	for (i = rq->nr_slots; i--; ) {
		struct fragbuf_recv *slot = &rq->slots[i];

		slot->rq = rq;
		slot->cqe.done = config->recv_done;
		slot->wr.wr_id = fragbuf_io_wr_id(&slot->cqe);
		fragbuf_recv_push(&rq->empty, slot);
	}
}

/* Makes a queue whose attributes have been checked, and posts nothing yet. */
struct fragbuf_rq *fragbuf_rq_alloc(struct ib_qp *qp, const struct fragbuf_rq_attr *attr,
				    const struct fragbuf_rq_config *config)
{
	u32 nr_slots = attr->nr_recvs + config->nr_on_demand + fragbuf_rq_batch(attr->size);
	struct fragbuf_dev *dev = fragbuf_dev_of(qp->device);
	struct fragbuf_rq *rq;
	int err;

	if (!dev)
		return ERR_PTR(-ENODEV);
	nr_slots = min(nr_slots, attr->max_recv_wr);
	rq = kzalloc(sizeof(*rq), FRAGBUF_GFP_RESERVE);
	if (!rq)
		return ERR_PTR(-ENOMEM);
	rq->slots = kvcalloc(nr_slots, sizeof(*rq->slots), FRAGBUF_GFP_RESERVE);
	if (!rq->slots) {
		kfree(rq);
		return ERR_PTR(-ENOMEM);
	}
	rq->nr_slots = nr_slots;
	init(rq, qp, attr, config);
	fragbuf_object_add(&rq->queue.object, dev, &rq_ops, config->module);

	err = create_pools(rq, config);
	if (err) {
		fragbuf_rq_quiesce(rq);
		fragbuf_rq_free(rq, true);
		return ERR_PTR(err);
	}
	return rq;
}

static int check_attr(const struct ib_qp *qp, const struct fragbuf_rq_attr *attr, const char *name)
{
	if (!qp || !attr)
		return -EINVAL;
	if (qp->qp_type != IB_QPT_RC || qp->srq)
		return fragbuf_refuse(name, -EINVAL, "a receive queue needs an RC QP with no SRQ");
	if (!attr->nr_recvs || !attr->size)
		return fragbuf_refuse(name, -EINVAL, "nr_recvs and size must be at least 1");
	if (attr->max_recv_wr <= attr->nr_recvs)
		return fragbuf_refuse(name, -EINVAL,
				      "max_recv_wr must be above nr_recvs, which is %u",
				      attr->nr_recvs);
	/* hns reports one entry fewer than its CQ was asked for. */
	if (attr->max_recv_wr - 1 > (u32)qp->recv_cq->cqe)
		return fragbuf_refuse(name, -EINVAL, "max_recv_wr is above the CQ's %d entries",
				      qp->recv_cq->cqe);
	if (attr->max_recv_sge > (u32)qp->device->attrs.max_recv_sge)
		return fragbuf_refuse(name, -EINVAL, "max_recv_sge is above the device's %d",
				      qp->device->attrs.max_recv_sge);
	if (attr->sq && attr->sq->queue.qp != qp)
		return fragbuf_refuse(name, -EINVAL, "sq is the send queue of another QP");
	return 0;
}

struct fragbuf_rq *__fragbuf_rq_create(struct ib_qp *qp, const struct fragbuf_rq_attr *attr,
				       const char *module)
{
	struct fragbuf_rq_config config = {
		.name = module, .module = module, .recv_done = fragbuf_rq_recv_done,
	};
	int err = check_attr(qp, attr, module);
	struct fragbuf_rq *rq;

	might_sleep();
	rq = err ? ERR_PTR(err) : fragbuf_rq_alloc(qp, attr, &config);
	if (IS_ERR(rq))
		return fragbuf_failed_ptr(PTR_ERR(rq));
	fragbuf_rq_fill(rq, 0, GFP_KERNEL);
	return rq;
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_rq_create);

/* Stops the queue, and waits for its readers and its worker. */
void fragbuf_rq_quiesce(struct fragbuf_rq *rq)
{
	u32 i;

	fragbuf_rq_stop(rq, NULL);
	spin_lock_irq(&rq->queue.lock);
	wait_event_lock_irq(rq->wait, !rq->nr_users, rq->queue.lock);
	spin_unlock_irq(&rq->queue.lock);

	for (i = 0; i < ARRAY_SIZE(rq->listeners); i++)
		fragbuf_pool_core_unlisten(&rq->listeners[i]);
	cancel_delayed_work_sync(&rq->work);
}

/* Drops the owner's reference on a quiet queue, whose send queue has been drained. */
void fragbuf_rq_free(struct fragbuf_rq *rq, bool qp_has_stopped)
{
	if (qp_has_stopped)
		free_buffers(rq);
	fragbuf_mr_pool_destroy(rq->mrs);
	fragbuf_pool_destroy(rq->pool);
	fragbuf_queue_put(&rq->queue);
}

/* Returns whether the driver has completed every RECV, or has forgotten them, in time. */
static bool flush_qp(struct fragbuf_rq *rq)
{
	unsigned long since = jiffies;

	for (;;) {
		fragbuf_queue_stop_qp(&rq->queue);
		fragbuf_poller_kick(rq->queue.poller);
		if (rq->queue.reset ||
		    wait_event_timeout(rq->wait, !READ_ONCE(rq->nr_posted),
				       fragbuf_flush_retry_delay(since)))
			return true;
		if (time_after(jiffies, since + FRAGBUF_FLUSH_TIMEOUT))
			return false;
	}
}

void fragbuf_rq_destroy(struct fragbuf_rq *rq)
{
	bool flushed;

	/* A channel's queue ends with the channel. */
	if (IS_ERR_OR_NULL(rq) || WARN_ON_ONCE(rq->refilled))
		return;
	might_sleep();

	fragbuf_rq_stop(rq, NULL);
	if (rq->attr.sq)
		fragbuf_sq_drain(rq->attr.sq);
	flushed = flush_qp(rq);
	fragbuf_poller_sync(rq->queue.poller);
	fragbuf_rq_quiesce(rq);

	if (!flushed) {
		fragbuf_object_watch(&rq->queue.object);
		spin_lock_irq(&rq->queue.lock);
		fragbuf_queue_linger(&rq->queue);
		if (!rq->nr_posted)
			fragbuf_queue_end_lingering(&rq->queue);
		spin_unlock_irq(&rq->queue.lock);
	}
	fragbuf_rq_free(rq, flushed || READ_ONCE(rq->queue.stopped));
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_rq_destroy);
