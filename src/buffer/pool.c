// SPDX-License-Identifier: GPL-2.0
/* Buffer pools: creating, sharing and destroying one. */
#include <linux/slab.h>

#include "pool.h"

/* All devices share the bounce buffers, so this limits what an uncapped pool keeps idle there. */
#define BOUNCED_IDLE_BYTES	SZ_4M

/* No pool is made or destroyed under this mutex, so that one device cannot stall another. */
static DEFINE_MUTEX(shared_mutex);
static LIST_HEAD(shared_pools);

static struct fragbuf_pool *object_to_pool(struct fragbuf_object *object)
{
	return container_of(object, struct fragbuf_pool, core.object);
}

static void removed(struct fragbuf_object *object)
{
	fragbuf_pool_core_shut_down(&object_to_pool(object)->core);
}

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	struct fragbuf_pool *pool = object_to_pool(object);
	struct fragbuf_pool_core *core = &pool->core;

	fragbuf_pool_core_show_name(core, seq);
	spin_lock(&core->lock);
	seq_printf(seq, " kind=buffers size=%u min=%u max=%u buffers=%u idle=%u temporary=%u",
		   pool->size, core->min, core->max == U32_MAX ? 0 : core->max, core->total,
		   fragbuf_pool_core_count_idle(core), pool->temporary);
	seq_printf(seq, " bytes=%ld mappings=%ld frag_sizes=", pool->bytes, pool->mappings);
	fragbuf_show_sizes(seq, pool->sizes);
	spin_unlock(&core->lock);
	fragbuf_pool_core_show_gets(core, seq);
}

static u32 lent(struct fragbuf_object *object)
{
	struct fragbuf_pool *pool = object_to_pool(object);

	return fragbuf_pool_core_count_out(&pool->core) + READ_ONCE(pool->temporary);
}

static const struct fragbuf_object_ops object_ops = {
	.kind		= "pool",
	.is_pool	= true,
	.show		= show,
	.lends		= "buffer",
	.lent		= lent,
	.outlives	= true,
	.removed	= removed,
};

static int check_attr(struct ib_device *ib, const struct fragbuf_pool_attr *attr,
		      struct fragbuf_geometry *geo)
{
	if (!attr || attr->flags & ~FRAGBUF_POOL_OVERFLOW || (attr->max && attr->min > attr->max))
		return -EINVAL;
	return fragbuf_query(ib, &attr->buf, geo);
}

static u32 cap_of(const struct fragbuf_pool_attr *attr)
{
	return attr->max ? attr->max : U32_MAX;
}

static int make_reserve(struct fragbuf_pool *pool)
{
	struct fragbuf_pool_core *core = &pool->core;
	u32 i;

	for (i = 0; i < core->min && !READ_ONCE(core->dead); i++) {
		struct fragbuf *buf = fragbuf_pool_make_buffer(pool, false, FRAGBUF_GFP_RESERVE);

		if (IS_ERR(buf))
			return PTR_ERR(buf);
		spin_lock_irq(&core->lock);
		core->pending++;
		spin_unlock_irq(&core->lock);
		fragbuf_pool_core_add(core, &buf->item);
	}
	return READ_ONCE(core->dead) ? -ENODEV : 0;
}

static void destroy(struct fragbuf_pool *pool)
{
	struct fragbuf_pool_core *core = &pool->core;
	u32 out;

	fragbuf_shrinker_del(pool);
	fragbuf_pool_core_shut_down(core);
	fragbuf_object_unwatch(&core->object);

	out = lent(&core->object);
	/* A client may keep a connection's messages for longer than the connection lasts. */
	if (out && !core->only_cache)
		pr_warn(FRAGBUF_NAME ": pool %s destroyed with %u buffers out\n", core->name, out);
	fragbuf_pool_core_unref(core);
}

enum pool_users { ONE_CLIENT, MANY_CLIENTS, ONE_CONNECTION };

static struct fragbuf_pool *create(struct ib_device *ib, const struct fragbuf_pool_attr *attr,
				   const struct fragbuf_geometry *geo, enum pool_users users,
				   const char *module)
{
	u32 qp_depth = users == ONE_CONNECTION ? FRAGBUF_CACHE_SLOTS : 0;
	struct fragbuf_dev *dev = fragbuf_dev_of(ib);
	struct fragbuf_pool_core *core;
	struct fragbuf_pool *pool;
	int err;

	if (!dev)
		return ERR_PTR(-ENODEV);
	/* The reserve must not be what runs the machine out of memory. */
	if ((u64)attr->min * attr->buf.size >> PAGE_SHIFT > totalram_pages())
		return ERR_PTR(-ENOMEM);
	pool = kzalloc(sizeof(*pool), GFP_KERNEL);
	if (!pool)
		return ERR_PTR(-ENOMEM);
	core = &pool->core;
	if (fragbuf_pool_core_init(core, &fragbuf_buffer_pool_ops, attr->name, attr->min,
				   cap_of(attr), qp_depth)) {
		fragbuf_pool_core_unref(core);
		return ERR_PTR(-ENOMEM);
	}

	fragbuf_layout_init(&pool->layout, ib, &attr->buf);
	core->ib = ib;
	pool->size = attr->buf.size;
	pool->max_frags = geo->max_sge;
	pool->wrap_threshold = attr->wrap_threshold;
	pool->costly_dma_map = dev->iommu || dev->may_bounce;
	pool->overflow = attr->flags & FRAGBUF_POOL_OVERFLOW;
	pool->buffer_pages = PFN_UP(pool->layout.head + pool->size);
	if (dev->may_bounce && !attr->max)
		core->max_idle = max3(attr->min, 1U,
				      (u32)PFN_DOWN(BOUNCED_IDLE_BYTES) / pool->buffer_pages);

	fragbuf_object_add(&core->object, dev, &object_ops, module);
	fragbuf_shrinker_add(pool);
	err = fragbuf_object_watch(&core->object);
	if (err)
		goto err_destroy;
	err = make_reserve(pool);
	if (err)
		goto err_destroy;
	return pool;

err_destroy:
	destroy(pool);
	return ERR_PTR(err);
}

static bool matches(const struct fragbuf_pool *pool, struct ib_device *dev,
		    const struct fragbuf_pool_attr *attr)
{
	const struct fragbuf_pool_core *core = &pool->core;
	struct fragbuf_layout layout;
	char name[FRAGBUF_NAME_LEN];

	/* A device that has come back can have the address of the one that was removed. */
	if (core->ib != dev || READ_ONCE(core->dead))
		return false;

	fragbuf_format_name(name, attr->name);
	fragbuf_layout_init(&layout, dev, &attr->buf);
	return !strcmp(core->name, name) && fragbuf_layout_equal(&pool->layout, &layout) &&
	       pool->size == attr->buf.size && core->min == attr->min &&
	       core->max == cap_of(attr) && pool->wrap_threshold == attr->wrap_threshold &&
	       pool->overflow == !!(attr->flags & FRAGBUF_POOL_OVERFLOW);
}

/* Joins the shared pool that matches. If there is none, shares and returns @new, even NULL. */
static struct fragbuf_pool *join(struct ib_device *dev, const struct fragbuf_pool_attr *attr,
				 struct fragbuf_pool *new)
{
	struct fragbuf_pool *pool, *found = new;

	mutex_lock(&shared_mutex);
	list_for_each_entry(pool, &shared_pools, shared)
		if (matches(pool, dev, attr))
			found = pool;
	if (found && !found->users++)
		list_add(&found->shared, &shared_pools);
	mutex_unlock(&shared_mutex);
	return found;
}

/* Returns true if no other user is left. */
static bool leave(struct fragbuf_pool *pool)
{
	bool last;

	mutex_lock(&shared_mutex);
	if (pool->users && !--pool->users)
		list_del(&pool->shared);
	last = !pool->users;
	mutex_unlock(&shared_mutex);
	return last;
}

static struct fragbuf_pool *share(struct ib_device *ib, const struct fragbuf_pool_attr *attr,
				  const struct fragbuf_geometry *geo, const char *module)
{
	struct fragbuf_pool *pool = join(ib, attr, NULL), *new;

	if (pool)
		return pool;

	/* Another caller may be making the same pool; the first to finish shares it. */
	new = create(ib, attr, geo, MANY_CLIENTS, module);
	pool = join(ib, attr, IS_ERR(new) ? NULL : new);
	if (!pool)
		return new;
	if (pool != new && !IS_ERR(new))
		destroy(new);
	return pool;
}

/* The caller needs no PD, so nothing but the reference taken here keeps the device from going. */
static struct fragbuf_pool *open_pool(struct ib_device *ib, const struct fragbuf_pool_attr *attr,
				      enum pool_users users, const char *module)
{
	struct fragbuf_geometry geo;
	struct fragbuf_pool *pool;
	int err;

	if (!ib)
		return fragbuf_failed_ptr(-EINVAL);
	if (!ib_device_try_get(ib))
		return fragbuf_failed_ptr(-ENODEV);

	err = check_attr(ib, attr, &geo);
	if (err)
		pool = ERR_PTR(err);
	else if (users == MANY_CLIENTS)
		pool = share(ib, attr, &geo, module);
	else
		pool = create(ib, attr, &geo, users, module);
	ib_device_put(ib);
	return IS_ERR(pool) ? fragbuf_failed_ptr(PTR_ERR(pool)) : pool;
}

struct fragbuf_pool *__fragbuf_pool_create(struct ib_device *dev,
					   const struct fragbuf_pool_attr *attr, const char *module)
{
	return open_pool(dev, attr, ONE_CLIENT, module);
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_pool_create);

struct fragbuf_pool *__fragbuf_pool_share(struct ib_device *dev,
					  const struct fragbuf_pool_attr *attr, const char *module)
{
	return open_pool(dev, attr, MANY_CLIENTS, module);
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_pool_share);

struct fragbuf_pool *fragbuf_pool_create_for_qp(struct ib_device *dev,
						const struct fragbuf_pool_attr *attr,
						const char *module)
{
	return open_pool(dev, attr, ONE_CONNECTION, module);
}

void fragbuf_pool_destroy(struct fragbuf_pool *pool)
{
	if (!IS_ERR_OR_NULL(pool) && leave(pool))
		destroy(pool);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_pool_destroy);
