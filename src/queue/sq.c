// SPDX-License-Identifier: GPL-2.0
/* The send queue: its life, from its making to the flush of its QP and the drain. */
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/sched/mm.h>

#include "sq.h"

/* Leaves the queue FLUSHED, or with a last completion to come that will. */
static void flush_qp(struct fragbuf_sq *sq, bool empty)
{
	struct ib_rdma_wr last = {
		.wr.wr_id	= fragbuf_io_wr_id(&sq->flushed),
		.wr.opcode	= IB_WR_RDMA_WRITE,
		.wr.send_flags	= IB_SEND_SIGNALED,
	};
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };
	struct ib_cq *cq = sq->qp->send_cq;
	int err;

	/* Only a CQ from ib_alloc_cq() has that array. The core can drain even a dead mlx5. */
	if (!empty && cq->wc && cq->poll_ctx != IB_POLL_DIRECT) {
		ib_drain_sq(sq->qp);
	} else {
		/* A QP that was never connected may refuse, and is empty. */
		err = ib_modify_qp(sq->qp, &error, IB_QP_STATE);
		if (!empty) {
			err = err ?: ib_post_send(sq->qp, &last.wr, NULL);
			if (!err)
				return;
			pr_warn(FRAGBUF_NAME ": cannot flush QP %u of %s (error %d); taking it for dead\n",
				sq->qp->qp_num, sq->object.dev->name, err);
		}
	}
	spin_lock_irq(&sq->lock);
	fragbuf_sq_set_state(sq, FRAGBUF_SQ_FLUSHED);
	spin_unlock_irq(&sq->lock);
}

/* Runs when the queue has FAILED, and again if a completion makes it FLUSHED. */
static void flush(struct work_struct *work)
{
	struct fragbuf_sq *sq = container_of(work, struct fragbuf_sq, flush_work);
	unsigned int scope;
	bool failed, empty;

	spin_lock_irq(&sq->lock);
	failed = sq->state == FRAGBUF_SQ_FAILED;
	empty = sq->head == sq->tail;
	if (failed)
		fragbuf_sq_set_state(sq, FRAGBUF_SQ_FLUSHING);
	spin_unlock_irq(&sq->lock);

	if (failed) {
		if (sq->why && sq->attr.failed)
			sq->attr.failed(sq->attr.ctx, sq->why);
		if (sq->refused)
			sq->attr.has_room(sq->attr.ctx);
		/* Drivers allocate to modify a QP, and write-back may be waiting for this. */
		scope = memalloc_noio_save();
		flush_qp(sq, empty);
		memalloc_noio_restore(scope);
	}
	if (READ_ONCE(sq->state) == FRAGBUF_SQ_FLUSHED)
		fragbuf_sq_sweep(sq);
}

static void tell_of_room(struct work_struct *work)
{
	struct fragbuf_sq *sq = container_of(work, struct fragbuf_sq, room_work);
	bool has_room;

	spin_lock_irq(&sq->lock);
	has_room = fragbuf_sq_reopen(sq);
	spin_unlock_irq(&sq->lock);
	if (atomic_xchg(&sq->mrs_are_back, 0) || has_room)
		sq->attr.has_room(sq->attr.ctx);
}

/* Under the MR pool's lock, which nests inside the queue's. */
static void mrs_are_back(struct fragbuf_listener *listener)
{
	struct fragbuf_sq *sq = container_of(listener, struct fragbuf_sq, listener);

	atomic_set(&sq->mrs_are_back, 1);
	queue_work(fragbuf_free_wq, &sq->room_work);
}

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	static const char *const states[] = { "open", "full", "failed", "flushing", "flushed" };
	struct fragbuf_sq *sq = container_of(object, struct fragbuf_sq, object);
	u32 depth = sq->attr.max_send_wr - 1;

	/* Without the queue's lock, under which a freed buffer may take the device's. */
	fragbuf_show_state(seq, states[READ_ONCE(sq->state)], READ_ONCE(sq->since));
	seq_printf(seq, " entries=%u used=%u unsignaled=%u requests=%u", depth,
		   depth - READ_ONCE(sq->room), READ_ONCE(sq->unsignaled),
		   READ_ONCE(sq->entered) + atomic_read(&sq->users));
}

static const struct fragbuf_object_ops sq_ops = { .kind = "sq", .show = show };

static bool is_valid(const struct ib_qp *qp, const struct fragbuf_sq_attr *attr)
{
	return qp && qp->qp_type == IB_QPT_RC && attr->max_send_wr >= 2 &&
	       attr->max_send_wr <= (u32)qp->send_cq->cqe &&
	       (!attr->mr_pool || (attr->has_room && attr->mr_pool->pd == qp->pd));
}

struct fragbuf_sq *__fragbuf_sq_create(struct ib_qp *qp, const struct fragbuf_sq_attr *attr,
				       const char *module)
{
	struct fragbuf_dev *dev;
	struct fragbuf_sq *sq;
	u32 depth;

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

	spin_lock_init(&sq->lock);
	INIT_LIST_HEAD(&sq->ended);
	INIT_LIST_HEAD(&sq->doomed);
	init_waitqueue_head(&sq->wait);
	INIT_WORK(&sq->room_work, tell_of_room);
	INIT_WORK(&sq->flush_work, flush);
	INIT_WORK(&sq->doom_work, fragbuf_sq_destroy_mrs);
	fragbuf_sq_init_completions(sq);
	sq->since = jiffies;
	sq->qp = qp;
	sq->pd = qp->pd;
	sq->room = depth;
	sq->mask = roundup_pow_of_two(depth) - 1;
	sq->max_wrs = attr->max_send_wr / 2;
	sq->attr = *attr;
	sq->attr.max_unsignaled = min(attr->max_unsignaled, depth - sq->max_wrs);
	/* The one destroys keys to end them; the other writes to an MR as it polls. */
	sq->awaits_regs = dev->quirks & (FRAGBUF_NO_LOCAL_INV | FRAGBUF_POLL_WRITES_MR);
	sq->signals_long = dev->quirks & FRAGBUF_LENDS_UNSIGNALED;
	sq->counts_reads = dev->quirks & FRAGBUF_READS_LAG;

	fragbuf_object_add(&sq->object, dev, &sq_ops, module);
	sq->listener.notify = mrs_are_back;
	if (attr->mr_pool)
		fragbuf_pool_core_listen(&attr->mr_pool->core, &sq->listener);
	return sq;
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_sq_create);

void fragbuf_sq_drain(struct fragbuf_sq *sq)
{
	struct fragbuf_mr_pool *mr_pool = xchg(&sq->attr.mr_pool, NULL);
	struct hlist_node *next;
	struct fragbuf_req *req;

	might_sleep();
	if (mr_pool)
		fragbuf_pool_core_unlisten(&mr_pool->core, &sq->listener);

	spin_lock_irq(&sq->lock);
	fragbuf_sq_fail(sq, NULL);
	while (sq->state != FRAGBUF_SQ_FLUSHED)
		fragbuf_sq_wait(sq, false);

	hlist_for_each_entry_safe(req, next, &sq->open, open) {
		req->err = -ECONNABORTED;
		fragbuf_req_close(req);
		if (!req->running)
			list_add(&req->link, &sq->ended);
	}
	/* Nobody enters a FLUSHED queue. */
	atomic_add(sq->entered, &sq->users);
	sq->entered = 0;
	spin_unlock_irq(&sq->lock);

	fragbuf_sq_sweep(sq);
	wait_var_event(&sq->users, !atomic_read_acquire(&sq->users));
	flush_work(&sq->flush_work);
	flush_work(&sq->room_work);
	flush_work(&sq->doom_work);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_drain);

void fragbuf_sq_destroy(struct fragbuf_sq *sq)
{
	if (IS_ERR_OR_NULL(sq))
		return;
	fragbuf_sq_drain(sq);
	fragbuf_object_del(&sq->object);
	kvfree(sq);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_destroy);
