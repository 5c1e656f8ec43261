// SPDX-License-Identifier: GPL-2.0
/* MR pools: the calls that make, limit and end one. */
#include <linux/slab.h>

#include "mr_pool.h"

static struct fragbuf_mr_pool *object_pool(struct fragbuf_object *object)
{
	return container_of(object, struct fragbuf_mr_pool, stock.object);
}

/* Leaves no work running. Stuck keys are not tried again, so that they hold up no removal. */
static void shut_down(struct fragbuf_object *object)
{
	struct fragbuf_mr_pool *pool = object_pool(object);

	fragbuf_stock_shut_down(&pool->stock);
	cancel_delayed_work_sync(&pool->regrow);
	cancel_delayed_work_sync(&pool->retry);
	flush_work(&pool->grow);
	flush_work(&pool->reap);
}

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	struct fragbuf_mr_pool *pool = object_pool(object);
	struct fragbuf_stock *stock = &pool->stock;

	fragbuf_stock_show_name(stock, seq);
	spin_lock(&stock->lock);
	seq_printf(seq, " kind=mrs max_len=%u count=%u mrs=%u idle=%u replaced=%lu", pool->max_len,
		   stock->min, stock->total + pool->nr_doomed - pool->nr_stuck,
		   fragbuf_stock_count_idle(stock), pool->replaced);
	fragbuf_stock_show_gets(stock, seq);
	seq_printf(seq, " max=%u stuck=%u page_sizes=%#x", stock->max, pool->nr_stuck,
		   pool->shape.page_sizes);
	spin_unlock(&stock->lock);
}

static u32 lent(struct fragbuf_object *object)
{
	return fragbuf_stock_count_out(&object_pool(object)->stock);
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

static void release(struct fragbuf_stock *stock)
{
	struct fragbuf_mr_pool *pool = fragbuf_stock_mr_pool(stock);

	fragbuf_count(FRAGBUF_BYTES, -list_bytes(pool));
	sg_free_table(&pool->list);
	kfree(pool);
}

static const struct fragbuf_stock_ops stock_ops = {
	.order		= fragbuf_mr_pool_order,
	.retire		= fragbuf_mr_pool_retire,
	.release	= release,
	.item_name	= "an MR",
};

static int share_list(struct fragbuf_mr_pool *pool, const struct fragbuf_dev *dev)
{
	struct sg_table list;

	if (pool->shape.entries <= FRAGBUF_KEY_LIST || dev->quirks & FRAGBUF_MAP_SLEEPS)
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
	INIT_LIST_HEAD(&pool->doomed);
	INIT_LIST_HEAD(&pool->stuck);
	INIT_WORK(&pool->grow, fragbuf_mr_pool_grow);
	INIT_DELAYED_WORK(&pool->regrow, fragbuf_mr_pool_regrow);
	INIT_WORK(&pool->reap, fragbuf_mr_pool_reap);
	INIT_DELAYED_WORK(&pool->retry, fragbuf_mr_pool_retry);

	err = fragbuf_stock_init(&pool->stock, &stock_ops, attr->name, attr->count, attr->count) ?:
	      share_list(pool, dev);
	if (err) {
		fragbuf_stock_unref(&pool->stock);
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

	pool->stock.ib = pd->device;
	fragbuf_object_add(&pool->stock.object, dev, &object_ops, module);
	err = fragbuf_object_watch(&pool->stock.object) ?: fragbuf_mr_pool_fill(pool);
	if (err) {
		fragbuf_mr_pool_destroy(pool);
		return fragbuf_failed_ptr(err);
	}
	return pool;
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_mr_pool_create);

int fragbuf_mr_pool_set_max(struct fragbuf_mr_pool *pool, u32 max)
{
	struct fragbuf_stock *stock = &pool->stock;
	unsigned long flags;
	int err = -ENODEV;
	LIST_HEAD(shed);

	if (max < stock->min)
		return -EINVAL;

	spin_lock_irqsave(&stock->lock, flags);
	if (!stock->dead) {
		stock->max = max;
		pool->target = min(pool->target, max);
		fragbuf_stock_settle(stock, &shed);
		fragbuf_stock_wake_all(stock);
		err = 0;
	}
	spin_unlock_irqrestore(&stock->lock, flags);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_pool_set_max);

int fragbuf_mr_pool_flush(struct fragbuf_mr_pool *pool)
{
	int err;

	flush_work(&pool->reap);
	err = fragbuf_mr_pool_retry_now(pool);
	flush_work(&pool->grow);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_pool_flush);

void fragbuf_mr_pool_destroy(struct fragbuf_mr_pool *pool)
{
	struct fragbuf_stock *stock;
	u32 out;

	if (IS_ERR_OR_NULL(pool))
		return;

	/* From here on the stock takes nothing back, and its CPUs' caches are emptied below. */
	stock = &pool->stock;
	spin_lock_irq(&stock->lock);
	stock->closed = true;
	spin_unlock_irq(&stock->lock);

	shut_down(&stock->object);
	fragbuf_object_unwatch(&stock->object);
	fragbuf_mr_pool_retry_now(pool);
	fragbuf_mr_pool_orphan_stuck(pool);

	out = fragbuf_stock_count_out(stock);
	if (out)
		pr_warn(FRAGBUF_NAME ": pool %s destroyed with %u MRs out\n", stock->name, out);
	fragbuf_stock_unref(stock);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_pool_destroy);
