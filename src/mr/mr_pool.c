// SPDX-License-Identifier: GPL-2.0
/* MR pools: the calls that make, limit and end one. */
#include <linux/slab.h>

#include "mr_pool.h"

static struct fragbuf_mr_pool *object_pool(struct fragbuf_object *object)
{
	return container_of(object, struct fragbuf_mr_pool, core.object);
}

/* Leaves no work running. Stuck keys are not tried again, so that they hold up no removal. */
static void shut_down(struct fragbuf_object *object)
{
	struct fragbuf_mr_pool *pool = object_pool(object);

	fragbuf_pool_core_shut_down(&pool->core);
	cancel_delayed_work_sync(&pool->regrow);
	cancel_delayed_work_sync(&pool->retry);
	flush_work(&pool->grow);
	flush_work(&pool->dereg_work);
}

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	struct fragbuf_mr_pool *pool = object_pool(object);
	struct fragbuf_pool_core *core = &pool->core;

	fragbuf_pool_core_show_name(core, seq);
	spin_lock(&core->lock);
	seq_printf(seq, " kind=mrs max_len=%u count=%u mrs=%u idle=%u replaced=%lu", pool->max_len,
		   core->min, core->total + pool->nr_dereg_pending - pool->nr_dereg_failed,
		   fragbuf_pool_core_count_idle(core), pool->replaced);
	fragbuf_pool_core_show_gets(core, seq);
	seq_printf(seq, " max=%u stuck=%u page_sizes=%#x", core->max, pool->nr_dereg_failed,
		   pool->shape.page_sizes);
	spin_unlock(&core->lock);
}

static u32 lent(struct fragbuf_object *object)
{
	return fragbuf_pool_core_count_out(&object_pool(object)->core);
}

static const struct fragbuf_object_ops object_ops = {
	.kind		= "mr_pool",
	.is_pool	= true,
	.show		= show,
	.lends		= "pooled_mr",
	.lent		= lent,
	.removed	= shut_down,
};

static long list_bytes(const struct fragbuf_mr_pool *pool)
{
	return pool->list.orig_nents * sizeof(struct scatterlist);
}

static void release(struct fragbuf_pool_core *core)
{
	struct fragbuf_mr_pool *pool = fragbuf_core_to_mr_pool(core);

	fragbuf_count(FRAGBUF_BYTES, -list_bytes(pool));
	sg_free_table(&pool->list);
	kfree(pool);
}

static const struct fragbuf_pool_core_ops core_ops = {
	.order		= fragbuf_mr_pool_order,
	.queue_dereg		= fragbuf_mr_pool_queue_dereg,
	.release	= release,
	.item_name	= "an MR",
};

static int share_list(struct fragbuf_mr_pool *pool, const struct fragbuf_dev *dev)
{
	struct sg_table list;

	if (pool->shape.entries <= FRAGBUF_MR_INLINE_SGS || dev->quirks & FRAGBUF_MAP_SLEEPS)
		return 0;
	if (sg_alloc_table(&list, pool->shape.entries, FRAGBUF_GFP_RESERVE))
		return -ENOMEM;
	pool->list = list;
	fragbuf_count(FRAGBUF_BYTES, list_bytes(pool));
	return 0;
}

static struct fragbuf_mr_pool *alloc_pool(struct fragbuf_dev *dev, struct ib_pd *pd,
					  const struct fragbuf_mr_pool_attr *attr)
{
	struct fragbuf_mr_pool *pool;
	struct fragbuf_shape shape;
	int node, err;

	err = fragbuf_shape_for_pool(&shape, dev, attr) ?:
	      fragbuf_shape_limit(&shape, attr->max_len);
	if (err)
		return ERR_PTR(err);

	node = attr->flags & FRAGBUF_MR_POOL_ON_NODE ? attr->node : ibdev_to_node(dev->ib);
	pool = kzalloc_node(sizeof(*pool), FRAGBUF_GFP_RESERVE, node);
	if (!pool)
		return ERR_PTR(-ENOMEM);
	pool->pd = pd;
	pool->shape = shape;
	pool->max_len = attr->max_len;
	pool->node = node;
	pool->target = attr->count;
	pool->retry_delay = FRAGBUF_MR_RETRY;
	spin_lock_init(&pool->list_lock);
	mutex_init(&pool->retrying);
	INIT_LIST_HEAD(&pool->dereg_list);
	INIT_LIST_HEAD(&pool->retry_list);
	INIT_WORK(&pool->grow, fragbuf_mr_pool_grow);
	INIT_DELAYED_WORK(&pool->regrow, fragbuf_mr_pool_regrow);
	INIT_WORK(&pool->dereg_work, fragbuf_mr_pool_dereg_work);
	INIT_DELAYED_WORK(&pool->retry, fragbuf_mr_pool_retry);

	err = fragbuf_pool_core_init(&pool->core, &core_ops, attr->name, attr->count,
				     attr->count) ?:
	      share_list(pool, dev);
	if (err) {
		fragbuf_pool_core_unref(&pool->core);
		return ERR_PTR(err);
	}
	return pool;
}

struct fragbuf_mr_pool *__fragbuf_mr_pool_create(struct ib_pd *pd,
						 const struct fragbuf_mr_pool_attr *attr,
						 const char *module)
{
	struct fragbuf_mr_pool *pool;
	struct fragbuf_dev *dev;
	int err;

	if (!pd || !attr || !attr->count || !attr->max_len)
		return fragbuf_failed_ptr(-EINVAL);
	dev = fragbuf_dev_of(pd->device);
	pool = dev ? alloc_pool(dev, pd, attr) : ERR_PTR(-ENODEV);
	if (IS_ERR(pool))
		return fragbuf_failed_ptr(PTR_ERR(pool));

	pool->core.ib = pd->device;
	fragbuf_object_add(&pool->core.object, dev, &object_ops, module);
	err = fragbuf_object_watch(&pool->core.object) ?: fragbuf_mr_pool_fill(pool);
	if (err) {
		fragbuf_mr_pool_destroy(pool);
		return fragbuf_failed_ptr(err);
	}
	return pool;
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_mr_pool_create);

int fragbuf_mr_pool_set_max(struct fragbuf_mr_pool *pool, u32 max)
{
	struct fragbuf_pool_core *core = &pool->core;
	unsigned long flags;
	int err = -ENODEV;
	LIST_HEAD(to_free);

	if (max < core->min)
		return -EINVAL;

	spin_lock_irqsave(&core->lock, flags);
	if (!core->dead) {
		core->max = max;
		pool->target = min(pool->target, max);
		fragbuf_pool_core_rebalance(core, &to_free);
		fragbuf_pool_core_wake_all(core);
		err = 0;
	}
	spin_unlock_irqrestore(&core->lock, flags);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_pool_set_max);

int fragbuf_mr_pool_flush(struct fragbuf_mr_pool *pool)
{
	int err;

	flush_work(&pool->dereg_work);
	err = fragbuf_mr_pool_retry_now(pool);
	flush_work(&pool->grow);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_pool_flush);

void fragbuf_mr_pool_destroy(struct fragbuf_mr_pool *pool)
{
	struct fragbuf_pool_core *core;
	u32 out;

	if (IS_ERR_OR_NULL(pool))
		return;

	/* From here on the stock takes nothing back, and its CPUs' caches are emptied below. */
	core = &pool->core;
	spin_lock_irq(&core->lock);
	core->closed = true;
	spin_unlock_irq(&core->lock);

	shut_down(&core->object);
	fragbuf_object_unwatch(&core->object);
	fragbuf_mr_pool_retry_now(pool);
	fragbuf_mr_pool_leak_failed(pool);

	out = fragbuf_pool_core_count_out(core);
	if (out)
		pr_warn(FRAGBUF_NAME ": pool %s destroyed with %u MRs out\n", core->name, out);
	fragbuf_pool_core_unref(core);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_pool_destroy);
