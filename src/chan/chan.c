// SPDX-License-Identifier: GPL-2.0
/* A channel's life: making its parts, its failure, and ending them in order. */
#include <linux/module.h>

#include "../buffer/dma.h"
#include "../buffer/pool.h"
#include "chan.h"

/* The device's lock is held, which nests inside the send queue's. So that one is only tried. */
static void try_to_find_oldest(struct fragbuf_channel *chan, struct fragbuf_sq *sq)
{
	struct fragbuf_req *req;

	if (!spin_trylock(&sq->queue.lock))
		return;
	hlist_for_each_entry(req, &sq->open, node)
		if (req->flags & FRAGBUF_REQ_CHAN)
			chan->oldest = req->since;
	spin_unlock(&sq->queue.lock);
}

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	struct fragbuf_channel *chan = container_of(object, struct fragbuf_channel, object);
	struct fragbuf_sq *sq = chan->pub.sq;
	u32 requests = fragbuf_chan_nr_awaiting(chan);

	try_to_find_oldest(chan, sq);
	if (READ_ONCE(sq->state) == FRAGBUF_SQ_FLUSHED)
		requests = 0;

	seq_printf(seq, " name=%s state=%s depth=%u recvs=%u requests=%u oldest_ms=%u", chan->name,
		   fragbuf_sq_has_failed(sq) ? "failed" : "open", chan->attr.depth,
		   fragbuf_rq_nr_posted(chan->pub.rq), requests,
		   requests ? jiffies_to_msecs(jiffies - chan->oldest) : 0);
}

static const struct fragbuf_object_ops chan_ops = { .kind = "chan", .show = show };

void fragbuf_chan_fail(struct fragbuf_chan *chan, const char *why)
{
	unsigned long flags;

	fragbuf_rq_stop(chan->rq, NULL);
	spin_lock_irqsave(&chan->sq->queue.lock, flags);
	fragbuf_sq_fail(chan->sq, why ? why : "the client has given up");
	spin_unlock_irqrestore(&chan->sq->queue.lock, flags);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_chan_fail);

static void rq_failed(void *ctx, const char *why)
{
	struct fragbuf_channel *chan = ctx;

	fragbuf_chan_fail(&chan->pub, why);
}

/* Every failure comes here, before the send queue waits for the CQ and ends the requests. */
static void sq_failed(void *ctx, const char *why)
{
	struct fragbuf_channel *chan = ctx;

	fragbuf_rq_stop(chan->pub.rq, NULL);
	if (chan->attr.failed)
		chan->attr.failed(chan->attr.ctx, why);
}

/* A QP with nothing posted has no completion to tell of its failure. */
static void qp_event(struct ib_event *event, void *ctx)
{
	struct fragbuf_channel *chan = ctx;

	if (event->event != IB_EVENT_QP_FATAL && event->event != IB_EVENT_QP_REQ_ERR &&
	    event->event != IB_EVENT_QP_ACCESS_ERR)
		return;
	/* Pairs with the end of create_queues(). */
	if (smp_load_acquire(&chan->pub.rq))
		fragbuf_rq_stop(chan->pub.rq, ib_event_msg(event->event));
}

static void recvs_posted(void *ctx, u32 count)
{
	struct fragbuf_channel *chan = ctx;

	chan->attr.posted(chan->attr.ctx, count);
}

/* Returns whether the QP has gone. rdma_destroy_qp() does not tell, but the CQ's count does. */
static bool destroy_qp(void *ctx)
{
	struct fragbuf_channel *chan = ctx;
	unsigned int scope = memalloc_noio_save();
	struct ib_qp *qp = xchg(&chan->pub.qp, NULL);

	if (qp && chan->cm.id)
		chan->cm.destroy_qp(chan->cm.id);
	else if (qp)
		ib_destroy_qp(qp);
	memalloc_noio_restore(scope);
	return !atomic_read(&chan->cq->usecnt);
}

static int create_cq(struct fragbuf_channel *chan)
{
	const struct fragbuf_chan_attr *attr = &chan->attr;
	int entries = chan->sizes.cap.max_send_wr + chan->sizes.cap.max_recv_wr;
	struct ib_device *ib = chan->pd->device;
	struct ib_cq *cq;

	if (attr->flags & FRAGBUF_CHAN_ON_VECTOR)
		cq = ib_alloc_cq(ib, chan, entries, attr->comp_vector, attr->poll_ctx);
	else
		cq = ib_alloc_cq_any(ib, chan, entries, attr->poll_ctx);
	if (IS_ERR(cq))
		return fragbuf_refuse(chan->name, PTR_ERR(cq), "%s makes no CQ of %d entries: %pe",
				      dev_name(&ib->dev), entries, cq);
	fragbuf_cq_silence_if_direct(cq);
	chan->cq = cq;
	return 0;
}

/* Does what rdma_create_qp() does for an ID, since no RECV can be posted before INIT. */
static int create_qp_without_id(struct fragbuf_channel *chan, struct ib_qp_init_attr *init_attr)
{
	struct ib_qp_attr attr = {
		.qp_state		= IB_QPS_INIT,
		.qp_access_flags	= IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE,
		.port_num		= rdma_start_port(chan->pd->device),
	};
	struct ib_qp *qp = ib_create_qp(chan->pd, init_attr);

	if (IS_ERR(qp))
		return PTR_ERR(qp);
	chan->pub.qp = qp;
	return ib_modify_qp(qp, &attr,
			    IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS);
}

static int create_qp(struct fragbuf_channel *chan)
{
	const struct ib_qp_cap *cap = &chan->sizes.cap;
	struct ib_qp_init_attr attr = {
		.event_handler	= qp_event,
		.qp_context	= chan,
		.send_cq	= chan->cq,
		.recv_cq	= chan->cq,
		.cap		= *cap,
		.sq_sig_type	= IB_SIGNAL_REQ_WR,
		.qp_type	= IB_QPT_RC,
	};
	int err;

	if (chan->cm.id) {
		err = chan->cm.create_qp(chan->cm.id, chan->pd, &attr);
		chan->pub.qp = chan->cm.id->qp;
	} else {
		err = create_qp_without_id(chan, &attr);
	}
	if (!err)
		return 0;
	return fragbuf_refuse(chan->name, err,
			      "%s makes no QP of %u sends with %u SGEs and %u RECVs with %u: %pe",
			      dev_name(&chan->pd->device->dev), cap->max_send_wr, cap->max_send_sge,
			      cap->max_recv_wr, cap->max_recv_sge, ERR_PTR(err));
}

static int create_queues(struct fragbuf_channel *chan, const char *module)
{
	const struct fragbuf_chan_attr *attr = &chan->attr;
	struct fragbuf_sq_attr sq_attr = {
		.max_send_wr	= chan->sizes.cap.max_send_wr,
		.max_unsignaled	= chan->sizes.max_unsignaled,
		.has_room	= fragbuf_chan_event,
		.failed		= sq_failed,
		.ctx		= chan,
	};
	struct fragbuf_rq_attr rq_attr = {
		.nr_recvs	= chan->sizes.nr_recvs,
		.max_recv_wr	= chan->sizes.cap.max_recv_wr,
		.max_recv_sge	= chan->sizes.cap.max_recv_sge,
		.size		= attr->recv_size,
		.frag_size	= attr->frag_size,
		.posted		= attr->posted ? recvs_posted : NULL,
		.failed		= rq_failed,
		.ctx		= chan,
	};
	struct fragbuf_rq_config config = {
		.name		= chan->name,
		.module		= module,
		.nr_on_demand	= attr->flags & FRAGBUF_CHAN_RECV_PER_REQUEST ? attr->depth : 0,
		.nr_replies	= &chan->nr_replies,
		.no_reserve	= attr->flags & FRAGBUF_CHAN_NO_RESERVE &&
				  attr->recv_size > FRAGBUF_CHAN_SMALL,
		.refilled	= fragbuf_chan_event,
		.recv_done	= fragbuf_chan_recv_done,
	};
	struct fragbuf_sq *sq;
	struct fragbuf_rq *rq;

	sq = __fragbuf_sq_create(chan->pub.qp, &sq_attr, module);
	if (IS_ERR(sq))
		return PTR_ERR(sq);
	sq->destroy_qp = destroy_qp;
	chan->pub.sq = sq;

	rq_attr.sq = sq;
	rq = fragbuf_rq_alloc(chan->pub.qp, &rq_attr, &config);
	if (IS_ERR(rq))
		return PTR_ERR(rq);
	/* Pairs with qp_event(). */
	smp_store_release(&chan->pub.rq, rq);
	return 0;
}

static void listen(struct fragbuf_channel *chan, struct fragbuf_pool_core *core)
{
	fragbuf_pool_core_listen(core, &chan->listeners[chan->nr_listeners++],
				 fragbuf_chan_event_soon, chan);
}

static int create_slots(struct fragbuf_channel *chan)
{
	struct fragbuf_attr attr = {
		.size		= chan->sizes.nr_slots * chan->sizes.slot_size,
		.frag_size	= PAGE_SIZE,
		.dir		= DMA_TO_DEVICE,
	};
	struct fragbuf *buf = fragbuf_alloc(chan->pd, &attr, FRAGBUF_GFP_RESERVE);
	u32 i;

	if (IS_ERR(buf))
		return PTR_ERR(buf);
	chan->slot_memory = buf;
	chan->slots = kcalloc(chan->sizes.nr_slots, sizeof(*chan->slots), FRAGBUF_GFP_RESERVE);
	if (!chan->slots)
		return -ENOMEM;

	for (i = 0; i < chan->sizes.nr_slots; i++) {
		struct fragbuf_piece piece = fragbuf_piece_first(buf, i * chan->sizes.slot_size, 1);

		chan->slots[i].addr = fragbuf_piece_addr(buf, &piece);
		chan->slots[i].sge.addr = fragbuf_piece_dma(buf, &piece);
		chan->slots[i].sge.lkey = chan->pd->local_dma_lkey;
	}
	return 0;
}

static int create_buffers(struct fragbuf_channel *chan, struct fragbuf_pool **where, size_t size,
			  const char *module)
{
	bool is_small = size <= FRAGBUF_CHAN_SMALL;
	struct fragbuf_pool_attr attr = {
		.buf = { .size = size, .dir = DMA_TO_DEVICE },
		.min = is_small || !(chan->attr.flags & FRAGBUF_CHAN_NO_RESERVE),
	};
	char name[FRAGBUF_NAME_LEN];
	struct fragbuf_pool *pool;
	int err;

	if (!is_small)
		attr.buf.frag_size = chan->attr.frag_size;
	if (!chan->sizes.sends_use_mrs)
		attr.buf.max_sge = chan->sizes.cap.max_send_sge;
	err = fragbuf_check_message_size(chan->pd->device, &attr.buf, chan->name, "sent");
	if (err)
		return err;

	attr.name = fragbuf_part_name(name, chan->name, is_small ? "small" : "tx");
	pool = fragbuf_pool_create_for_qp(chan->pd->device, &attr, module);
	if (IS_ERR(pool))
		return PTR_ERR(pool);
	*where = pool;
	listen(chan, &pool->core);
	return 0;
}

/* The pool has no cap, since it cannot outgrow the requests and the callers that wait. */
static int create_mrs(struct fragbuf_channel *chan, struct fragbuf_mr_pool **where,
		      const char *part, struct fragbuf_mr_pool_attr attr, const char *module)
{
	char name[FRAGBUF_NAME_LEN];
	struct fragbuf_mr_pool *pool;

	attr.name = fragbuf_part_name(name, chan->name, part);
	pool = fragbuf_mr_pool_create_for_qp(chan->pd, &attr, chan->attr.depth, module);
	if (IS_ERR(pool))
		return PTR_ERR(pool);
	*where = pool;
	pool->doubles_to = min_t(u64, (u64)chan->attr.depth * attr.count, U32_MAX);
	listen(chan, &pool->core);
	return fragbuf_mr_pool_set_max(pool, INT_MAX);
}

static int create_stage(struct fragbuf_channel *chan, u32 index, const char *module)
{
	struct fragbuf_chan_stage *stage = &chan->stages[index];
	const struct fragbuf_chan_sizes *sizes = &chan->sizes;
	struct fragbuf_mr_pool_attr mrs = {
		.count		= sizes->mrs_per_io,
		.max_len	= sizes->mr_len,
		.flags		= sizes->mr_flags,
	};
	struct fragbuf_io_pool *ios;
	char name[FRAGBUF_NAME_LEN];

	fragbuf_part_name(name, chan->name, index ? "ios2" : "ios");
	ios = fragbuf_io_pool_create(chan->pd, &sizes->io, chan->attr.depth, name, module);
	if (IS_ERR(ios))
		return PTR_ERR(ios);
	stage->ios = ios;
	listen(chan, &ios->core);

	if (!sizes->mr_len)
		return 0;
	return create_mrs(chan, &stage->mrs, index ? "mrs2" : "mrs", mrs, module);
}

static int create_pools(struct fragbuf_channel *chan, const char *module)
{
	size_t size = chan->attr.send_size;
	struct fragbuf_mr_pool_attr send_mrs = { .count = 1, .max_len = size };
	int err;
	u32 i;

	err = create_slots(chan);
	if (!err)
		err = create_buffers(chan, &chan->small_bufs,
				     min_t(size_t, size, FRAGBUF_CHAN_SMALL), module);
	if (!err && size > FRAGBUF_CHAN_SMALL)
		err = create_buffers(chan, &chan->large_bufs, size, module);
	if (!err && chan->sizes.sends_use_mrs)
		err = create_mrs(chan, &chan->send_mrs, "mrs-tx", send_mrs, module);
	for (i = 0; !err && i < chan->attr.max_ios; i++)
		err = create_stage(chan, i, module);
	return err;
}

/* Each I/O gives its MRs back, and each MR its buffer, so the pools end in that order. */
static void destroy_pools(struct fragbuf_channel *chan)
{
	u32 i;

	for (i = 0; i < ARRAY_SIZE(chan->stages); i++)
		fragbuf_io_pool_destroy(chan->stages[i].ios);
	for (i = 0; i < ARRAY_SIZE(chan->stages); i++)
		fragbuf_mr_pool_destroy(chan->stages[i].mrs);
	fragbuf_mr_pool_destroy(chan->send_mrs);
	fragbuf_pool_destroy(chan->large_bufs);
	fragbuf_pool_destroy(chan->small_bufs);
}

void fragbuf_chan_drain(struct fragbuf_chan *chan)
{
	if (chan->rq)
		fragbuf_rq_stop(chan->rq, NULL);
	if (chan->sq)
		fragbuf_sq_drain(chan->sq);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_chan_drain);

/* Afterwards every request is over, and only a flushed RECV can still call into the channel. */
static void quiesce(struct fragbuf_channel *chan)
{
	fragbuf_chan_drain(&chan->pub);
	if (chan->pub.rq)
		fragbuf_rq_quiesce(chan->pub.rq);
	while (chan->nr_listeners)
		fragbuf_pool_core_unlisten(&chan->listeners[--chan->nr_listeners]);
	cancel_delayed_work_sync(&chan->turn_work);
	cancel_delayed_work_sync(&chan->event_work);
}

/*
 * The RECVs need no drain. Their buffers are the channel's own, and no completion comes once
 * the QP and the CQ have gone. This also ends a channel that has been made only in part.
 */
static void free_chan(struct fragbuf_channel *chan)
{
	quiesce(chan);
	if (chan->object.ops)
		fragbuf_object_del(&chan->object);

	if (chan->cq && !destroy_qp(chan)) {
		pr_err(FRAGBUF_NAME ": %s: %s will not destroy a QP; its CQ and its RECVs are kept\n",
		       chan->name, dev_name(&chan->pd->device->dev));
		__module_get(THIS_MODULE);
		if (chan->pub.rq) {
			refcount_inc(&chan->pub.rq->queue.refs);
			fragbuf_rq_free(chan->pub.rq, false);
		}
		fragbuf_sq_destroy(chan->pub.sq);
		destroy_pools(chan);
		return;
	}
	if (chan->cq)
		ib_free_cq(chan->cq);
	if (chan->pub.rq)
		fragbuf_rq_free(chan->pub.rq, true);
	fragbuf_sq_destroy(chan->pub.sq);
	destroy_pools(chan);
	fragbuf_free(chan->slot_memory);
	kfree(chan->slots);
	kfree(chan);
}

static int check_id(const struct ib_pd *pd, const struct rdma_cm_id *id, const char *name)
{
	if (id && id->device != pd->device)
		return fragbuf_refuse(name, -EINVAL, "the ID is not bound to the PD's device");
	if (id && (id->qp || id->qp_type != IB_QPT_RC))
		return fragbuf_refuse(name, -EINVAL,
				      "the ID must be for an RC QP, and have none yet");
	return 0;
}

static struct fragbuf_channel *alloc_chan(struct ib_pd *pd, const struct __fragbuf_cm *cm,
					  const struct fragbuf_chan_attr *given, const char *module)
{
	struct fragbuf_dev *dev = fragbuf_dev_of(pd->device);
	struct fragbuf_chan_sizes sizes = {};
	struct fragbuf_chan_attr attr = *given;
	struct fragbuf_channel *chan;
	int err;

	if (!dev || READ_ONCE(dev->removed))
		return ERR_PTR(-ENODEV);
	if (!attr.name)
		attr.name = module;
	err = check_id(pd, cm->id, attr.name);
	if (!err)
		err = fragbuf_chan_size(&sizes, &attr, dev);
	if (err)
		return ERR_PTR(err);

	chan = kzalloc(struct_size(chan, sges, FRAGBUF_CHAN_BATCH + sizes.cap.max_send_sge),
		       FRAGBUF_GFP_RESERVE);
	if (!chan)
		return ERR_PTR(-ENOMEM);
	fragbuf_format_name(chan->name, attr.name);
	attr.name = chan->name;
	chan->attr = attr;
	chan->sizes = sizes;
	chan->pub.max_io_len = sizes.max_io_len;
	chan->pd = pd;
	chan->cm = *cm;
	INIT_LIST_HEAD(&chan->line);
	INIT_LIST_HEAD(&chan->refused_place.link);
	init_waitqueue_head(&chan->wait);
	INIT_DELAYED_WORK(&chan->event_work, fragbuf_chan_event_work);
	INIT_DELAYED_WORK(&chan->turn_work, fragbuf_chan_turn_work);
	return chan;
}

struct fragbuf_chan *__fragbuf_chan_create(struct ib_pd *pd, const struct __fragbuf_cm *cm,
					   const struct fragbuf_chan_attr *attr, const char *module)
{
	struct fragbuf_channel *chan;
	int err;

	might_sleep();
	chan = pd && attr ? alloc_chan(pd, cm, attr, module) : ERR_PTR(-EINVAL);
	if (IS_ERR(chan))
		return fragbuf_failed_ptr(PTR_ERR(chan));

	err = create_pools(chan, module);
	if (!err)
		err = create_cq(chan);
	if (!err)
		err = create_qp(chan);
	if (!err)
		err = create_queues(chan, module);
	if (err) {
		free_chan(chan);
		return ERR_PTR(err);
	}

	fragbuf_object_add(&chan->object, chan->pub.sq->queue.object.dev, &chan_ops, module);
	fragbuf_rq_fill(chan->pub.rq, 0, GFP_KERNEL);
	return &chan->pub;
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_chan_create);

void fragbuf_chan_destroy(struct fragbuf_chan *chan)
{
	might_sleep();
	if (!IS_ERR_OR_NULL(chan))
		free_chan(to_fragbuf_channel(chan));
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_chan_destroy);
