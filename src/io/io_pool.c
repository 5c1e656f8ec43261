// SPDX-License-Identifier: GPL-2.0
/* A channel's pool of I/Os: making them, and freeing them. */
#include "io_pool.h"

static struct fragbuf_io_pool *core_to_pool(struct fragbuf_pool_core *core)
{
	return container_of(core, struct fragbuf_io_pool, core);
}

/* Returns an I/O that the core counts as pending. */
static struct fragbuf_io *make_io(struct fragbuf_io_pool *pool, gfp_t gfp)
{
	struct fragbuf_io *io = __fragbuf_io_alloc(pool->pd, &pool->attr, gfp, pool->module);
	unsigned long flags;

	if (IS_ERR(io))
		return io;
	io->pool = pool;
	kref_get(&pool->core.refs);

	spin_lock_irqsave(&pool->core.lock, flags);
	list_add(&io->pool_link, &pool->all);
	pool->core.pending++;
	spin_unlock_irqrestore(&pool->core.lock, flags);
	return io;
}

/* Unless the I/O is empty, this may sleep. */
static void free_io(struct fragbuf_io_pool *pool, struct fragbuf_io *io)
{
	unsigned long flags;

	spin_lock_irqsave(&pool->core.lock, flags);
	list_del(&io->pool_link);
	spin_unlock_irqrestore(&pool->core.lock, flags);

	io->pool = NULL;
	fragbuf_io_free(io);
	fragbuf_pool_core_unref(&pool->core);
}

static void free_list(struct fragbuf_pool_core *core, struct list_head *items,
		      enum fragbuf_context ctx)
{
	struct fragbuf_io *io, *next;

	list_for_each_entry_safe(io, next, items, item.link)
		free_io(core_to_pool(core), io);
}

/* No get waits in this pool. */
static bool serve(struct fragbuf_pool_core *core)
{
	return true;
}

static void release(struct fragbuf_pool_core *core)
{
	kfree(core_to_pool(core));
}

static const struct fragbuf_pool_core_ops core_ops = {
	.serve		= serve,
	.free_list	= free_list,
	.release	= release,
};

struct fragbuf_io *fragbuf_io_pool_get_slow(struct fragbuf_io_pool *pool, gfp_t gfp)
{
	struct fragbuf_pool_core *core = &pool->core;
	struct fragbuf_get get;
	struct fragbuf_io *io;
	unsigned long flags;
	LIST_HEAD(items);
	int err = 0;

	fragbuf_get_start(core, &get, 1, gfp, 0);
	spin_lock_irqsave(&core->lock, flags);
	if (!fragbuf_pool_core_gather(core, 1)) {
		get.missed = true;
		spin_unlock_irqrestore(&core->lock, flags);
		/* The reserve comes back soon, so this is not worth the OOM killer. */
		io = make_io(pool, (gfp & ~__GFP_ACCOUNT) | __GFP_NORETRY | __GFP_NOMEMALLOC);
		spin_lock_irqsave(&core->lock, flags);

		if (!IS_ERR(io)) {
			fragbuf_pool_core_count_new(core, &io->item);
			list_add(&io->item.link, &get.items);
			get.want = 0;
		} else if (!fragbuf_pool_core_gather(core, 1)) {
			err = PTR_ERR(io);
		}
	}
	if (!err)
		fragbuf_get_take_idle(core, &get);
	fragbuf_get_leave(core, &get, err);
	spin_unlock_irqrestore(&core->lock, flags);

	if (fragbuf_get_finish(core, &get, err, &items))
		return ERR_PTR(err);
	return list_first_entry(&items, struct fragbuf_io, item.link);
}

struct fragbuf_io_pool *fragbuf_io_pool_create(struct ib_pd *pd, const struct fragbuf_io_attr *attr,
					       u32 depth, const char *name, const char *module)
{
	struct fragbuf_io_pool *pool = kzalloc(sizeof(*pool), FRAGBUF_GFP_RESERVE);
	struct fragbuf_io *io;
	int err;

	if (!pool)
		return ERR_PTR(-ENOMEM);
	pool->pd = pd;
	pool->attr = *attr;
	pool->module = module;
	INIT_LIST_HEAD(&pool->all);

	err = fragbuf_pool_core_init(&pool->core, &core_ops, name, 1, U32_MAX, depth);
	io = err ? ERR_PTR(err) : make_io(pool, FRAGBUF_GFP_RESERVE);
	if (IS_ERR(io)) {
		fragbuf_pool_core_unref(&pool->core);
		return ERR_CAST(io);
	}
	fragbuf_pool_core_add(&pool->core, &io->item);
	return pool;
}

/* Also frees the I/Os that are out: those that are STUCK, or were never sent. */
void fragbuf_io_pool_destroy(struct fragbuf_io_pool *pool)
{
	struct fragbuf_io *io, *next;

	if (!pool)
		return;
	fragbuf_pool_core_shut_down(&pool->core);
	list_for_each_entry_safe(io, next, &pool->all, pool_link)
		free_io(pool, io);
	fragbuf_pool_core_unref(&pool->core);
}
