// SPDX-License-Identifier: GPL-2.0
/* The send queue: making one, showing it in debugfs, and freeing it. */
#include <linux/log2.h>
#include <linux/mm.h>

#include "sq.h"

DEFINE_PER_CPU(unsigned long, fragbuf_callback_context);

/* The queues that have not been drained, by their ID. */
static DEFINE_XARRAY_ALLOC1(queues);
static u32 next_id;

bool fragbuf_sq_exists(u32 id)
{
	return xa_load(&queues, id);
}

void fragbuf_sq_forget_id(struct fragbuf_sq *sq)
{
	xa_cmpxchg(&queues, sq->id, sq, NULL, 0);
}

/* An insertion that has run out of memory can leave nodes without entries. */
void fragbuf_sq_exit(void)
{
	xa_destroy(&queues);
}

/* Whether the caller may be one of the queue's callbacks, which the queue's progress waits for. */
bool fragbuf_sq_in_callback(const struct fragbuf_sq *sq)
{
	const struct work_struct *work;

	if (fragbuf_poller_in_handler(sq->queue.poller) || fragbuf_in_callback())
		return true;
	work = current_work();
	return work == &sq->room_work || work == &sq->idle_work.work || work == &sq->finish_work ||
	       work == &sq->flush.work.work;
}

/* The MR pool calls this under its lock, where no callback may run. */
static void mrs_are_back(void *ctx)
{
	struct fragbuf_sq *sq = ctx;

	atomic_set(&sq->mrs_are_back, 1);
	queue_work(fragbuf_free_wq, &sq->room_work);
}

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	static const char *const states[] = { "open", "full", "failed", "flushing", "flushed" };
	struct fragbuf_sq *sq = container_of(object, struct fragbuf_sq, queue.object);
	const char *state = states[READ_ONCE(sq->state)];
	u32 depth = sq->attr.max_send_wr - 1;

	/* The device's lock is held, which nests inside the queue's when that frees a buffer. */
	if (READ_ONCE(sq->queue.lingers))
		state = "lingering";
	fragbuf_show_state(seq, state, READ_ONCE(sq->since));
	seq_printf(seq, " entries=%u used=%u unsignaled=%u requests=%u", depth,
		   depth - READ_ONCE(sq->room), READ_ONCE(sq->unsignaled), fragbuf_sq_nr_users(sq));
}

static const struct fragbuf_object_ops sq_ops = {
	.kind	= "sq",
	.show	= show,
	.gone	= fragbuf_queue_device_gone,
};

static void release(struct fragbuf_queue *queue)
{
	struct fragbuf_sq *sq = container_of(queue, struct fragbuf_sq, queue);

	fragbuf_sq_release_held(sq);
	fragbuf_object_del(&queue->object);
	kvfree(sq);
}

static bool is_valid(const struct ib_qp *qp, const struct fragbuf_sq_attr *attr)
{
	if (!qp || !attr || qp->qp_type != IB_QPT_RC || attr->max_send_wr < 2)
		return false;
	/* hns reports one entry fewer than its CQ was asked for. */
	if (attr->max_send_wr - 1 > (u32)qp->send_cq->cqe)
		return false;
	return !attr->mr_pool || (attr->has_room && attr->mr_pool->pd == qp->pd);
}

static void init(struct fragbuf_sq *sq, struct fragbuf_dev *dev, struct ib_qp *qp,
		 const struct fragbuf_sq_attr *attr)
{
	spin_lock_init(&sq->queue.lock);
	fragbuf_queue_init(&sq->queue, qp, release);
	fragbuf_poller_init(sq->queue.poller, qp->send_cq, attr->poll, attr->ctx);
	INIT_LIST_HEAD(&sq->ended);
	INIT_LIST_HEAD(&sq->line);
	INIT_LIST_HEAD(&sq->refused.link);
	INIT_LIST_HEAD(&sq->to_finish);
	INIT_LIST_HEAD(&sq->flush.held_bufs);
	INIT_LIST_HEAD(&sq->flush.held_ios);
	init_waitqueue_head(&sq->wait);
	INIT_WORK(&sq->room_work, fragbuf_sq_room_work);
	INIT_DELAYED_WORK(&sq->idle_work, fragbuf_sq_idle_work);
	INIT_WORK(&sq->finish_work, fragbuf_sq_finish_work);
	INIT_DELAYED_WORK(&sq->flush.work, fragbuf_sq_flush_work);
	sq->signal.done = fragbuf_sq_signal_done;
	sq->quiet.done = fragbuf_sq_quiet_done;
	sq->last.done = fragbuf_sq_last_done;

	sq->since = jiffies;
	sq->pd = qp->pd;
	sq->max_send_sge = qp->max_write_sge;
	sq->max_read_sge = qp->max_read_sge;
	sq->max_wrs = attr->max_send_wr / 2;
	sq->attr = *attr;
	sq->attr.max_unsignaled = min(attr->max_unsignaled, sq->room - sq->max_wrs);
	/* fragbuf_sq_signal() needs both REG_MR and LOCAL_INV. */
	if (!dev->max_mr_pages || dev->quirks & FRAGBUF_NO_LOCAL_INV)
		sq->attr.max_unsignaled = 0;
	/* Once ocrdma's QP has failed, nothing could tell that an unsignaled SEND is over. */
	if (dev->quirks & FRAGBUF_NO_POST_IN_ERROR)
		sq->attr.max_unsignaled = 0;

	/* qedr writes to an MR when it polls past its REG_MR, so the MR must last until then. */
	sq->awaits_regs = dev->quirks & FRAGBUF_POLL_WRITES_MR;
	sq->signals_long = dev->quirks & FRAGBUF_LENDS_UNSIGNALED;
	sq->counts_reads = dev->quirks & FRAGBUF_READS_LAG;
}

/* The MR reaches one byte that nobody uses, and gives no access to it. */
static int create_signal_mr(struct fragbuf_sq *sq, const char *module)
{
	struct fragbuf_attr attr = { .size = 1, .dir = DMA_TO_DEVICE };
	struct fragbuf *buf = fragbuf_alloc(sq->pd, &attr, GFP_KERNEL);
	struct fragbuf_mr *mr;

	if (IS_ERR(buf))
		return PTR_ERR(buf);
	mr = __fragbuf_register(buf, 0, attr.size, 0, GFP_KERNEL, module);
	fragbuf_free(buf);
	if (IS_ERR(mr))
		return PTR_ERR(mr);
	sq->signal_mr = mr;
	return 0;
}

struct fragbuf_sq *__fragbuf_sq_create(struct ib_qp *qp, const struct fragbuf_sq_attr *attr,
				       const char *module)
{
	struct fragbuf_dev *dev;
	struct fragbuf_sq *sq;
	u32 depth;
	int err;

	might_sleep();
	if (!is_valid(qp, attr))
		return fragbuf_failed_ptr(-EINVAL);
	dev = fragbuf_dev_of(qp->device);
	if (!dev)
		return fragbuf_failed_ptr(-ENODEV);

	/* One entry is kept for the flush. */
	depth = attr->max_send_wr - 1;
	sq = kvzalloc(struct_size(sq, ring, roundup_pow_of_two(depth)), GFP_KERNEL);
	if (!sq)
		return fragbuf_failed_ptr(-ENOMEM);
	sq->room = depth;
	sq->mask = roundup_pow_of_two(depth) - 1;
	init(sq, dev, qp, attr);

	if (xa_alloc_cyclic(&queues, &sq->id, sq, xa_limit_32b, &next_id, GFP_KERNEL) < 0) {
		err = fragbuf_failed(-ENOMEM);
		goto err_free;
	}
	if (sq->attr.max_unsignaled) {
		err = create_signal_mr(sq, module);
		if (err)
			goto err_id;
	}

	fragbuf_object_add(&sq->queue.object, dev, &sq_ops, module);
	if (attr->mr_pool)
		fragbuf_pool_core_listen(&attr->mr_pool->core, &sq->listener, mrs_are_back, sq);
	return sq;

err_id:
	fragbuf_sq_forget_id(sq);
err_free:
	kvfree(sq);
	return ERR_PTR(err);
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_sq_create);

void fragbuf_sq_destroy(struct fragbuf_sq *sq)
{
	if (IS_ERR_OR_NULL(sq))
		return;
	fragbuf_sq_drain(sq);
	fragbuf_queue_put(&sq->queue);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_destroy);
