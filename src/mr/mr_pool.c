// SPDX-License-Identifier: GPL-2.0
/*
 * MR pools: a get's slow path, the worker that makes MRs, and a pool's life.
 *
 * A get that misses raises the pool's target, as far as the cap allows, and queues the worker
 * if MRs are then lacking. It sleeps or returns -EAGAIN. The worker makes MRs until the target
 * is met. Each MR that it adds, and each that is put back, is offered to the waiters in turn.
 * A pool that is at its cap makes nothing, and its gets wait for puts alone.
 */
#include <linux/slab.h>

#include "../compat/verbs.h"
#include "mr_pool.h"

/* Write-back may be waiting for the worker. */
#define WORKER_GFP	(GFP_NOIO | __GFP_NORETRY | __GFP_NOWARN)
/* A driver allocates more than an MR's list, and its tables grow in large steps. */
#define MEMORY_MARGIN	SZ_512K

/* A get on its slow path, and the access for which its MRs will be mapped. */
struct mr_get {
	struct fragbuf_get base;
	int access;
};

/*
 * Returns how many usable MRs the pool may have while @nr_dying others await deregistration.
 * Both kinds take up the adapter's MRs, so together they may exceed the cap only by a margin.
 */
static u64 usable_limit(const struct fragbuf_mr_pool *pool, u32 nr_dying)
{
	u64 all = (u64)pool->core.max + FRAGBUF_MAX_STUCK_MRS;

	return all - min_t(u64, all, nr_dying);
}

/* Returns how many MRs should be made now. */
static u32 deficit(const struct fragbuf_mr_pool *pool)
{
	const struct fragbuf_pool_core *core = &pool->core;
	u32 goal = min_t(u64, pool->target, usable_limit(pool, pool->nr_dereg_pending));

	lockdep_assert_held(&core->lock);

	if (core->dead)
		return 0;
	return goal - min(goal, core->total + core->pending);
}

/* Queues the worker if the pool lacks MRs. The caller holds the pool's lock. */
void fragbuf_mr_pool_queue_growth(struct fragbuf_mr_pool *pool)
{
	if (deficit(pool))
		queue_work_node(pool->node, fragbuf_pool_wq, &pool->grow);
}

/*
 * Raises the target to the MRs that are out plus those that @get and the waiters want. Returns
 * -EMSGSIZE if @get wants more than the cap, or -EIO if stuck MRs leave too little room for it.
 */
static int request_growth(struct fragbuf_mr_pool *pool, const struct fragbuf_get *get)
{
	const struct fragbuf_pool_core *core = &pool->core;
	u64 demand = (u64)core->total - core->nr_idle + get->want;
	const struct fragbuf_get *waiter;

	if (get->want > core->max)
		return -EMSGSIZE;
	if (get->want > max_t(u64, usable_limit(pool, pool->nr_dereg_failed), core->total))
		return -EIO;

	list_for_each_entry(waiter, &core->waiters, link) {
		if (demand >= core->max)
			break;
		if (waiter != get)
			demand += waiter->want;
	}
	demand = max(demand, min_t(u64, 2 * (demand - get->want), pool->doubles_to));
	demand = min_t(u64, demand, core->max);
	if (demand > pool->target) {
		pool->target = demand;
		fragbuf_mr_pool_queue_growth(pool);
	}
	return 0;
}

/* Has one of the first idle MRs replaced if it does not suit @get, and returns whether it did. */
static bool replace_unsuitable(struct fragbuf_mr_pool *pool, const struct mr_get *get)
{
	u32 left = get->base.want;
	struct fragbuf_mr *mr;

	list_for_each_entry(mr, &pool->core.idle, item.link) {
		if (!left--)
			break;
		if (fragbuf_mr_suits(mr, get->access))
			continue;
		list_del(&mr->item.link);
		pool->core.nr_idle--;
		__fragbuf_mr_queue_dereg(mr);
		return true;
	}
	return false;
}

/* Gives @get all its MRs if enough are idle, and returns whether it did. */
static bool try_take_idle(struct fragbuf_mr_pool *pool, struct mr_get *get)
{
	do {
		if (!fragbuf_pool_core_gather(&pool->core, get->base.want))
			return false;
	} while (replace_unsuitable(pool, get));

	fragbuf_get_take_idle(&pool->core, &get->base);
	return true;
}

/* Later gets may overtake @waiter only if it wants more MRs than exist, and none can be made. */
static bool keeps_its_turn(const struct fragbuf_mr_pool *pool, const struct fragbuf_get *waiter)
{
	return waiter->want <= pool->core.total || !pool->cannot_grow;
}

static bool is_next(const struct fragbuf_mr_pool *pool, const struct fragbuf_get *get)
{
	const struct fragbuf_get *waiter;

	list_for_each_entry(waiter, &pool->core.waiters, link) {
		if (waiter == get)
			break;
		if (keeps_its_turn(pool, waiter))
			return false;
	}
	return true;
}

/* The pool core calls this, through core_ops, after an MR has been added or put back. */
static bool serve(struct fragbuf_pool_core *core)
{
	struct fragbuf_mr_pool *pool = fragbuf_core_to_mr_pool(core);
	struct mr_get *get, *next;

	list_for_each_entry_safe(get, next, &core->waiters, base.link)
		if (!try_take_idle(pool, get) && keeps_its_turn(pool, &get->base))
			return false;
	return true;
}

/* Returns 0 once @get has its MRs. The caller holds the lock, which a sleep drops. */
static int take_or_wait(struct fragbuf_mr_pool *pool, struct mr_get *get)
{
	struct fragbuf_pool_core *core = &pool->core;
	int err = 0;

	while (get->base.want && !err) {
		if (core->dead)
			return -ENODEV;
		if (is_next(pool, &get->base) && try_take_idle(pool, get))
			break;

		get->base.missed = true;
		err = request_growth(pool, &get->base);
		if (err)
			return err;
		if (!get->base.may_wait)
			return -EAGAIN;
		err = fragbuf_get_sleep(core, &get->base, "an MR");
	}
	return err;
}

/* Adds @count IDLE MRs to @mrs, or none. They are to be mapped for @access under @gfp. */
int fragbuf_mr_take_bulk(struct fragbuf_mr_pool *pool, u32 count, int access, gfp_t gfp,
			 bool may_wait, struct list_head *mrs)
{
	struct fragbuf_pool_core *core = &pool->core;
	struct mr_get get = { .access = access };
	unsigned long flags;
	int err;

	/* This is not -EAGAIN, because no retry in the same context could succeed. */
	if (!fragbuf_mr_pool_can_map(pool, gfp))
		return fragbuf_pool_core_failed(core, count,
						READ_ONCE(core->dead) ? -ENODEV : -EOPNOTSUPP);
	/* For a single MR, fragbuf_mr_take_cached() has given fault injection its chance. */
	if (count > 1 && fragbuf_should_fail_get(gfp))
		return fragbuf_pool_core_refuse(core, count);

	fragbuf_get_start(core, &get.base, count, gfp, may_wait ? ULONG_MAX : 0);
	spin_lock_irqsave(&core->lock, flags);
	err = take_or_wait(pool, &get);
	fragbuf_get_leave(core, &get.base, err);
	spin_unlock_irqrestore(&core->lock, flags);
	return fragbuf_get_finish(core, &get.base, err, mrs);
}

struct fragbuf_mr *fragbuf_mr_take_slow(struct fragbuf_mr_pool *pool, int access, gfp_t gfp,
					bool may_wait)
{
	LIST_HEAD(mrs);
	int err = fragbuf_mr_take_bulk(pool, 1, access, gfp, may_wait, &mrs);

	if (err)
		return ERR_PTR(err);
	return list_first_entry(&mrs, struct fragbuf_mr, item.link);
}

static struct fragbuf_mr *new_mr(struct fragbuf_mr_pool *pool, gfp_t gfp)
{
	u32 own_list_len = pool->list.sgl ? 0 : pool->shape.entries;

	return fragbuf_mr_alloc(pool->core.object.dev, pool->pd, &pool->shape, own_list_len,
				pool->node, gfp);
}

/*
 * ib_alloc_mr() takes no gfp. When memory is short or fragmented, the driver's allocations
 * call the OOM killer or wait for ever. So trial allocations decide how to call the driver:
 *
 * - If a block with a margin over the MR's size is to be had, the driver is called plainly.
 * - Otherwise the driver runs under PF_MEMALLOC, where an allocation fails instead. It cannot
 *   reclaim or compact there, so a trial of the MR's size, or else of a page, does that first.
 * - If even a page is not to be had, the driver is called only for an @urgent MR, which is
 *   one that refills the reserve.
 */
static struct fragbuf_mr *new_mr_safely(struct fragbuf_mr_pool *pool, gfp_t gfp, bool urgent)
{
	size_t size = fragbuf_mr_footprint(&pool->shape);
	struct fragbuf_mr *mr;
	unsigned int scope;

	if (fragbuf_driver_can_allocate(size + MEMORY_MARGIN, gfp | __GFP_NORETRY))
		return new_mr(pool, gfp & ~__GFP_FS);
	if (!fragbuf_driver_can_allocate(size, gfp) &&
	    !fragbuf_driver_can_allocate(PAGE_SIZE, gfp) && !urgent)
		return ERR_PTR(-ENOMEM);

	scope = fragbuf_driver_reserves_open();
	mr = new_mr(pool, gfp);
	fragbuf_driver_reserves_close(scope);
	return mr;
}

/*
 * Makes one MR if the pool lacks any. Returns how many it has made, or an error. @replacing
 * says that the pool is in use, so that write-back may be waiting for an MR of its reserve.
 */
static int make_one(struct fragbuf_mr_pool *pool, gfp_t gfp, bool replacing)
{
	struct fragbuf_pool_core *core = &pool->core;
	struct fragbuf_mr *mr;
	bool wanted, urgent;

	spin_lock_irq(&core->lock);
	wanted = deficit(pool);
	urgent = replacing && core->total < core->min;
	core->pending += wanted;
	spin_unlock_irq(&core->lock);
	if (!wanted)
		return 0;

	mr = new_mr_safely(pool, gfp, urgent);

	spin_lock_irq(&core->lock);
	/* A channel that was refused more MRs than exist can now settle for fewer. */
	if (IS_ERR(mr) && !pool->cannot_grow && core->refused > core->total)
		fragbuf_pool_core_wake_all(core);
	WRITE_ONCE(pool->cannot_grow, IS_ERR(mr));
	core->pending -= IS_ERR(mr);
	if (!IS_ERR(mr))
		hash_add(pool->by_index, &mr->node, mr->ib->rkey >> 8);
	spin_unlock_irq(&core->lock);
	if (IS_ERR(mr))
		return PTR_ERR(mr);

	mr->pool = pool;
	kref_get(&core->refs);
	fragbuf_pool_core_add(core, &mr->item);
	cond_resched();
	return 1;
}

/* One run makes no more MRs than were lacking at its start, so that a flush of it ends. */
static void grow(struct fragbuf_mr_pool *pool)
{
	struct fragbuf_pool_core *core = &pool->core;
	int made = 1;
	u32 left;

	spin_lock_irq(&core->lock);
	left = deficit(pool);
	spin_unlock_irq(&core->lock);
	while (left-- && made > 0) {
		made = make_one(pool, WORKER_GFP, true);
		if (made)
			trace_fragbuf_pool_grow(core->name, made > 0, min(made, 0));
	}
	if (made >= 0)
		return;

	spin_lock_irq(&core->lock);
	/* cannot_grow is now set, so others may overtake a waiter; see keeps_its_turn(). */
	fragbuf_pool_core_serve(core);
	/* Growth beyond the reserve is given up if nobody waits; the next miss asks again. */
	if (!fragbuf_pool_core_has_demand(core))
		pool->target = clamp(core->total, core->min, pool->target);
	if (deficit(pool))
		queue_delayed_work(fragbuf_pool_wq, &pool->regrow, FRAGBUF_MR_RETRY);
	spin_unlock_irq(&core->lock);
}

static void grow_work(struct work_struct *work)
{
	grow(container_of(work, struct fragbuf_mr_pool, grow));
}

static void regrow_work(struct work_struct *work)
{
	grow(container_of(work, struct fragbuf_mr_pool, regrow.work));
}

static int make_reserve(struct fragbuf_mr_pool *pool)
{
	int made;

	if ((u64)pool->target * fragbuf_mr_footprint(&pool->shape) >> PAGE_SHIFT > totalram_pages())
		return -ENOMEM;
	do {
		made = make_one(pool, FRAGBUF_GFP_RESERVE, false);
	} while (made > 0);
	return READ_ONCE(pool->core.dead) ? -ENODEV : made;
}

static struct fragbuf_mr_pool *object_to_pool(struct fragbuf_object *object)
{
	return container_of(object, struct fragbuf_mr_pool, core.object);
}

/* Leaves no work running. Stuck MRs are not tried again, so that they hold up no removal. */
static void shut_down(struct fragbuf_object *object)
{
	struct fragbuf_mr_pool *pool = object_to_pool(object);

	fragbuf_pool_core_shut_down(&pool->core);
	cancel_delayed_work_sync(&pool->regrow);
	cancel_delayed_work_sync(&pool->retry);
	flush_work(&pool->grow);
	flush_work(&pool->dereg_work);
}

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	struct fragbuf_mr_pool *pool = object_to_pool(object);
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
	return fragbuf_pool_core_count_out(&object_to_pool(object)->core);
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
	.serve		= serve,
	.free_list	= fragbuf_mr_pool_free_list,
	.release	= release,
};

/* The shared list is used under a spinlock, so a driver that sleeps to map cannot have one. */
static int alloc_shared_list(struct fragbuf_mr_pool *pool)
{
	struct sg_table list;

	if (pool->shape.entries <= FRAGBUF_MR_INLINE_SGS || pool->quirks & FRAGBUF_MAP_SLEEPS)
		return 0;
	if (sg_alloc_table(&list, pool->shape.entries, FRAGBUF_GFP_RESERVE))
		return -ENOMEM;
	pool->list = list;
	fragbuf_count(FRAGBUF_BYTES, list_bytes(pool));
	return 0;
}

static struct fragbuf_mr_pool *alloc_pool(struct fragbuf_dev *dev, struct ib_pd *pd,
					  const struct fragbuf_mr_pool_attr *attr, u32 qp_depth)
{
	struct fragbuf_mr_pool *pool;
	struct fragbuf_shape shape;
	int node, err;

	err = fragbuf_shape_for_pool(&shape, dev, attr);
	if (err)
		return ERR_PTR(err);
	err = fragbuf_shape_limit(&shape, attr->max_len);
	if (err)
		return ERR_PTR(err);

	node = attr->flags & FRAGBUF_MR_POOL_ON_NODE ? attr->node : ibdev_to_node(dev->ib);
	pool = kzalloc_node(sizeof(*pool), FRAGBUF_GFP_RESERVE, node);
	if (!pool)
		return ERR_PTR(-ENOMEM);
	pool->core.ib = pd->device;
	pool->pd = pd;
	pool->shape = shape;
	pool->max_len = attr->max_len;
	pool->quirks = dev->quirks;
	pool->node = node;
	pool->target = attr->count;
	pool->retry_delay = FRAGBUF_MR_RETRY;
	spin_lock_init(&pool->list_lock);
	mutex_init(&pool->retrying);
	INIT_LIST_HEAD(&pool->dereg_list);
	INIT_LIST_HEAD(&pool->retry_list);
	INIT_LIST_HEAD(&pool->held_list);
	INIT_WORK(&pool->grow, grow_work);
	INIT_DELAYED_WORK(&pool->regrow, regrow_work);
	INIT_WORK(&pool->dereg_work, fragbuf_mr_pool_dereg_work);
	INIT_DELAYED_WORK(&pool->retry, fragbuf_mr_pool_retry_work);

	err = fragbuf_pool_core_init(&pool->core, &core_ops, attr->name, attr->count, attr->count,
				     qp_depth);
	if (err)
		goto err_unref;
	err = alloc_shared_list(pool);
	if (err)
		goto err_unref;
	return pool;

err_unref:
	fragbuf_pool_core_unref(&pool->core);
	return ERR_PTR(err);
}

static struct fragbuf_mr_pool *create(struct ib_pd *pd, const struct fragbuf_mr_pool_attr *attr,
				      u32 qp_depth, const char *module)
{
	struct fragbuf_mr_pool *pool;
	struct fragbuf_dev *dev;
	int err;

	if (!pd || !attr || !attr->count || !attr->max_len)
		return fragbuf_failed_ptr(-EINVAL);
	dev = fragbuf_dev_of(pd->device);
	if (!dev)
		return fragbuf_failed_ptr(-ENODEV);
	pool = alloc_pool(dev, pd, attr, qp_depth);
	if (IS_ERR(pool))
		return fragbuf_failed_ptr(PTR_ERR(pool));

	fragbuf_object_add(&pool->core.object, dev, &object_ops, module);
	err = fragbuf_object_watch(&pool->core.object);
	if (err)
		goto err_destroy;
	err = make_reserve(pool);
	if (err)
		goto err_destroy;
	return pool;

err_destroy:
	fragbuf_mr_pool_destroy(pool);
	return fragbuf_failed_ptr(err);
}

struct fragbuf_mr_pool *__fragbuf_mr_pool_create(struct ib_pd *pd,
						 const struct fragbuf_mr_pool_attr *attr,
						 const char *module)
{
	return create(pd, attr, 0, module);
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_mr_pool_create);

struct fragbuf_mr_pool *fragbuf_mr_pool_create_for_qp(struct ib_pd *pd,
						      const struct fragbuf_mr_pool_attr *attr,
						      u32 depth, const char *module)
{
	return create(pd, attr, max(depth, 1U), module);
}

int fragbuf_mr_pool_set_max(struct fragbuf_mr_pool *pool, u32 max)
{
	struct fragbuf_pool_core *core = &pool->core;
	unsigned long flags;
	LIST_HEAD(to_free);
	int err = -ENODEV;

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
	fragbuf_pool_core_free_list(core, &to_free, FRAGBUF_ATOMIC);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_mr_pool_set_max);

/*
 * Records that the peer has invalidated @rkey, and returns whether that is the latest rkey of
 * one of the pool's MRs. The caller holds the lock of the one send queue that posts them.
 */
bool fragbuf_mr_pool_invalidated(struct fragbuf_mr_pool *pool, u32 rkey)
{
	struct fragbuf_mr *mr;

	spin_lock(&pool->core.lock);
	hash_for_each_possible(pool->by_index, mr, node, rkey >> 8) {
		if (READ_ONCE(mr->ib->rkey) == rkey) {
			fragbuf_mr_remote_invalidated(mr, rkey);
			break;
		}
	}
	spin_unlock(&pool->core.lock);
	return mr;
}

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

	/* The PD may go as soon as this returns, so no later put may leave work for a worker. */
	core = &pool->core;
	spin_lock_irq(&core->lock);
	core->refuses_puts = true;
	list_splice_init(&pool->held_list, &pool->retry_list);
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
