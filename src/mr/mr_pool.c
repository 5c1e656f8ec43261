// SPDX-License-Identifier: GPL-2.0
/* MR pools: the calls that make, limit and end one. */
#include <linux/mm.h>

#include "../base/memory.h"
#include "mr_pool.h"

/* The MR that has room for @max_len at any alignment, as far as the device's limit allows. */
int fragbuf_mr_size_init(struct fragbuf_mr_size *size, struct ib_device *dev, size_t max_len,
			 u32 flags)
{
	bool gaps = flags & FRAGBUF_MR_POOL_GAPS && fragbuf_has_sg_gaps(dev);
	u32 max_pages;

	size->type = gaps ? IB_MR_TYPE_SG_GAPS : IB_MR_TYPE_MEM_REG;
	size->page_size = fragbuf_mr_page_size(dev);
	max_pages = fragbuf_mr_max_pages(dev, size->type);
	if (!max_pages)
		return -EOPNOTSUPP;
	if (max_len > min_t(u64, (u64)max_pages * size->page_size, FRAGBUF_MAX_SIZE))
		return -EMSGSIZE;
	size->entries = min_t(u32, DIV_ROUND_UP(max_len - 1, size->page_size) + 1, max_pages);
	return 0;
}

static void shut_down(struct fragbuf_pool_common *common)
{
	struct fragbuf_mr_pool *pool = container_of(common, struct fragbuf_mr_pool, common);

	spin_lock_irq(&pool->lock);
	WRITE_ONCE(pool->dead, true);
	pool->target = 0;
	fragbuf_mr_pool_retire_idle(pool, pool->nr_idle);
	fragbuf_mr_pool_serve(pool);
	spin_unlock_irq(&pool->lock);

	cancel_delayed_work_sync(&pool->trim);
	cancel_delayed_work_sync(&pool->retry);
	flush_work(&pool->work);
}

static void show(struct fragbuf_pool_common *common, struct seq_file *seq)
{
	struct fragbuf_mr_pool *pool = container_of(common, struct fragbuf_mr_pool, common);

	spin_lock_irq(&pool->lock);
	seq_printf(seq, " kind=mrs max_len=%u count=%u mrs=%u idle=%u replaced=%lu",
		   pool->max_len, pool->count, pool->total + pool->retired, pool->nr_idle,
		   pool->replaced);
	fragbuf_show_gets(common, seq, pool->hits);
	seq_printf(seq, " max=%u", pool->max);
	spin_unlock_irq(&pool->lock);
}

static const struct fragbuf_pool_ops mr_pool_ops = {
	.shut_down	= shut_down,
	.show		= show,
};

static int fill(struct fragbuf_mr_pool *pool)
{
	u32 i;

	if ((u64)pool->count * fragbuf_mr_pool_mr_bytes(pool) >> PAGE_SHIFT > totalram_pages())
		return -ENOMEM;

	for (i = 0; i < pool->count; i++) {
		int err = fragbuf_mr_pool_grow(pool, FRAGBUF_GFP_RESERVE);

		if (err)
			return err;
		cond_resched();
	}
	return READ_ONCE(pool->dead) ? -ENODEV : 0;
}

struct fragbuf_mr_pool *fragbuf_mr_pool_create(struct ib_pd *pd,
					       const struct fragbuf_mr_pool_attr *attr)
{
	struct fragbuf_mr_pool *pool;
	struct fragbuf_mr_size size;
	int err;

	if (!pd || !attr || !attr->count || !attr->max_len || attr->flags & ~FRAGBUF_MR_POOL_GAPS)
		return ERR_PTR(-EINVAL);
	err = fragbuf_mr_size_init(&size, pd->device, attr->max_len, attr->flags);
	if (err)
		return ERR_PTR(err);

	pool = kzalloc(sizeof(*pool), FRAGBUF_GFP_RESERVE);
	if (!pool)
		return ERR_PTR(-ENOMEM);
	pool->pd = pd;
	pool->size = size;
	pool->max_len = attr->max_len;
	pool->count = attr->count;
	pool->target = attr->count;
	pool->max = attr->count;
	spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->waiters);
	INIT_WORK(&pool->work, fragbuf_mr_pool_work);
	INIT_DELAYED_WORK(&pool->retry, fragbuf_mr_pool_retry);
	INIT_DELAYED_WORK(&pool->trim, fragbuf_mr_pool_trim);
	kref_init(&pool->refs);

	err = fragbuf_registry_add(&pool->common, pd->device, attr->name, &mr_pool_ops);
	if (err) {
		kfree(pool);
		return ERR_PTR(err);
	}
	err = fill(pool);
	if (err) {
		fragbuf_mr_pool_destroy(pool);
		return ERR_PTR(err);
	}
	return pool;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_pool_create);

int fragbuf_mr_pool_set_max(struct fragbuf_mr_pool *pool, u32 max)
{
	unsigned long flags;
	int err = -ENODEV;

	if (max < pool->count)
		return -EINVAL;

	spin_lock_irqsave(&pool->lock, flags);
	if (!pool->dead) {
		u32 excess = pool->total > max ? min(pool->total - max, pool->nr_idle) : 0;

		pool->max = max;
		pool->target = min(pool->target, max);
		if (excess)
			fragbuf_mr_pool_retire_idle(pool, excess);
		fragbuf_mr_pool_note_demand(pool, 0);
		fragbuf_mr_pool_serve(pool);
		err = 0;
	}
	spin_unlock_irqrestore(&pool->lock, flags);
	return err;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_pool_set_max);

int fragbuf_mr_pool_flush(struct fragbuf_mr_pool *pool)
{
	int err;

	spin_lock_irq(&pool->lock);
	pool->retry_at = jiffies;
	fragbuf_mr_pool_kick(pool);
	spin_unlock_irq(&pool->lock);

	flush_work(&pool->work);

	spin_lock_irq(&pool->lock);
	err = pool->stuck_err;
	spin_unlock_irq(&pool->lock);
	return err;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_pool_flush);

void fragbuf_mr_pool_destroy(struct fragbuf_mr_pool *pool)
{
	u32 out;

	if (IS_ERR_OR_NULL(pool))
		return;

	fragbuf_registry_del(&pool->common);
	out = READ_ONCE(pool->total);
	if (out)
		pr_warn(FRAGBUF_NAME ": pool %s destroyed with %u MRs out\n",
			pool->common.name, out);
	fragbuf_mr_pool_unref(pool);
}
EXPORT_SYMBOL_GPL(fragbuf_mr_pool_destroy);
