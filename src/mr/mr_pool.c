// SPDX-License-Identifier: GPL-2.0
/* MR pools: a registration on every I/O, without allocating. */
#include <linux/kref.h>
#include <linux/sched/signal.h>
#include <linux/wait.h>
#include <linux/workqueue.h>
#include <fragbuf/mr_pool.h>

#include "../compat/fault.h"
#include "../base/memory.h"
#include "mr.h"
#include "../base/registry.h"

/* How soon a replacement that failed is tried again. */
#define RETRY_DELAY	(HZ / 10)

struct fragbuf_mr_pool {
	struct fragbuf_entry entry;
	struct ib_pd *pd;
	enum ib_mr_type type;
	u32 slots;
	u32 count;
	u32 max_len;

	spinlock_t lock;		/* for the fields from here to replaced */
	bool dead;
	u32 total;			/* MRs that exist */
	u32 nr_idle;
	struct list_head idle;		/* oldest first, so that a key repeats as late as it can */
	struct list_head doomed;	/* for the worker to destroy */
	unsigned long hits;
	unsigned long replaced;

	wait_queue_head_t wait;
	struct delayed_work work;
	struct kref refs;		/* the handle, each MR, each waiter, pending work */
};

static void free_pool(struct kref *refs)
{
	kfree(container_of(refs, struct fragbuf_mr_pool, refs));
}

/* Called with the lock and a reference. */
static void kick(struct fragbuf_mr_pool *pool, unsigned long delay)
{
	kref_get(&pool->refs);
	if (mod_delayed_work(fragbuf_wq, &pool->work, delay))
		kref_put(&pool->refs, free_pool);
}

static void mr_gone(void *home)
{
	struct fragbuf_mr_pool *pool = home;

	spin_lock_irq(&pool->lock);
	pool->total--;
	if (!pool->dead) {
		pool->replaced++;
		kick(pool, 0);
	}
	spin_unlock_irq(&pool->lock);
	kref_put(&pool->refs, free_pool);
}

/* Makes an MR idle if it is @reusable and the pool lives, and dooms it otherwise. */
static void give_back(struct fragbuf_mr *mr, bool reusable)
{
	struct fragbuf_mr_pool *pool = mr->home;
	unsigned long flags;

	spin_lock_irqsave(&pool->lock, flags);
	if (reusable && !pool->dead) {
		list_add_tail(&mr->link, &pool->idle);
		pool->nr_idle++;
		/* A waiter queues itself before it takes the lock to look. */
		if (waitqueue_active(&pool->wait))
			wake_up(&pool->wait);
	} else {
		list_add_tail(&mr->link, &pool->doomed);
		kick(pool, 0);
	}
	spin_unlock_irqrestore(&pool->lock, flags);
}

static int add_mr(struct fragbuf_mr_pool *pool, gfp_t gfp)
{
	struct fragbuf_mr *mr = fragbuf_mr_new(pool->pd, pool->type, pool->slots, gfp);

	if (IS_ERR(mr))
		return PTR_ERR(mr);
	mr->sg = fragbuf_kvmalloc(pool->slots * sizeof(*mr->sg), gfp);
	if (!mr->sg) {
		fragbuf_deregister(mr);
		return -ENOMEM;
	}

	mr->home = pool;
	mr->gone = mr_gone;
	kref_get(&pool->refs);
	spin_lock_irq(&pool->lock);
	pool->total++;
	spin_unlock_irq(&pool->lock);
	give_back(mr, true);
	return 0;
}

/* Destroys the doomed MRs, and makes up the count. */
static void tend(struct work_struct *work)
{
	struct fragbuf_mr_pool *pool = container_of(work, struct fragbuf_mr_pool, work.work);
	struct fragbuf_mr *mr;
	int err = 0;

	spin_lock_irq(&pool->lock);
	for (;;) {
		mr = list_first_entry_or_null(&pool->doomed, struct fragbuf_mr, link);
		if (mr)
			list_del(&mr->link);
		else if (err || pool->dead || pool->total >= pool->count)
			break;
		spin_unlock_irq(&pool->lock);

		if (mr) {
			fragbuf_deregister(mr);
		} else {
			err = add_mr(pool, fragbuf_gfp(GFP_NOIO));
			trace_fragbuf_pool_grow(pool->entry.name, !err, err);
		}
		cond_resched();
		spin_lock_irq(&pool->lock);
	}
	if (err && !pool->dead)
		kick(pool, RETRY_DELAY);
	spin_unlock_irq(&pool->lock);
	kref_put(&pool->refs, free_pool);
}

static void kill_pool(struct fragbuf_entry *entry)
{
	struct fragbuf_mr_pool *pool = container_of(entry, struct fragbuf_mr_pool, entry);

	spin_lock_irq(&pool->lock);
	pool->dead = true;
	list_splice_init(&pool->idle, &pool->doomed);
	pool->nr_idle = 0;
	kick(pool, 0);
	spin_unlock_irq(&pool->lock);

	wake_up_all(&pool->wait);
	flush_delayed_work(&pool->work);
}

static void show_pool(struct fragbuf_entry *entry, struct seq_file *seq)
{
	struct fragbuf_mr_pool *pool = container_of(entry, struct fragbuf_mr_pool, entry);

	spin_lock_irq(&pool->lock);
	seq_printf(seq, " kind=mrs max_len=%u count=%u mrs=%u idle=%u replaced=%lu hits=%lu",
		   pool->max_len, pool->count, pool->total, pool->nr_idle, pool->replaced,
		   pool->hits);
	spin_unlock_irq(&pool->lock);
}

static const struct fragbuf_entry_ops mr_pool_ops = {
	.kill	= kill_pool,
	.show	= show_pool,
};

struct fragbuf_mr_pool *fragbuf_mr_pool_create(struct ib_pd *pd,
					       const struct fragbuf_mr_pool_attr *attr)
{
	struct fragbuf_mr_pool *pool;
	u32 page, max_pages, i;
	int err;

	if (!pd || !attr || !attr->count || !attr->max_len || attr->flags & ~FRAGBUF_MR_POOL_GAPS)
		return ERR_PTR(-EINVAL);
	page = fragbuf_mr_page_size(pd->device);
	max_pages = fragbuf_mr_max_pages(pd->device);
	if (!max_pages)
		return ERR_PTR(-EOPNOTSUPP);
	if (attr->max_len > min_t(u64, (u64)max_pages * page, FRAGBUF_MAX_SIZE))
		return ERR_PTR(-EMSGSIZE);

	pool = kzalloc(sizeof(*pool), GFP_KERNEL);
	if (!pool)
		return ERR_PTR(-ENOMEM);
	pool->pd = pd;
	pool->count = attr->count;
	pool->max_len = attr->max_len;
	pool->slots = min(DIV_ROUND_UP(pool->max_len - 1, page) + 1, max_pages);
	pool->type = (attr->flags & FRAGBUF_MR_POOL_GAPS) && fragbuf_has_sg_gaps(pd->device) ?
		     IB_MR_TYPE_SG_GAPS : IB_MR_TYPE_MEM_REG;
	spin_lock_init(&pool->lock);
	INIT_LIST_HEAD(&pool->idle);
	INIT_LIST_HEAD(&pool->doomed);
	init_waitqueue_head(&pool->wait);
	INIT_DELAYED_WORK(&pool->work, tend);
	kref_init(&pool->refs);

	err = fragbuf_entry_add(&pool->entry, pd->device, attr->name, &mr_pool_ops);
	if (err) {
		kfree(pool);
		return ERR_PTR(err);
	}
	for (i = 0; i < pool->count && !err; i++)
		err = add_mr(pool, fragbuf_gfp(GFP_KERNEL));
	if (err) {
		fragbuf_mr_pool_destroy(pool);
		return ERR_PTR(err);
	}
	return pool;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_pool_create);

void fragbuf_mr_pool_destroy(struct fragbuf_mr_pool *pool)
{
	u32 out;

	if (IS_ERR_OR_NULL(pool))
		return;

	fragbuf_entry_del(&pool->entry);
	out = READ_ONCE(pool->total);
	if (out)
		pr_warn(FRAGBUF_NAME ": pool %s destroyed with %u MRs out\n",
			pool->entry.name, out);
	kref_put(&pool->refs, free_pool);
}
EXPORT_SYMBOL_GPL(fragbuf_mr_pool_destroy);

/* An idle MR, -ENODEV, or NULL. */
static struct fragbuf_mr *try_take(struct fragbuf_mr_pool *pool, bool first_try)
{
	struct fragbuf_mr *mr;
	unsigned long flags;

	spin_lock_irqsave(&pool->lock, flags);
	mr = list_first_entry_or_null(&pool->idle, struct fragbuf_mr, link);
	if (mr) {
		list_del(&mr->link);
		pool->nr_idle--;
		pool->hits += first_try;
		fragbuf_count(FRAGBUF_HITS, first_try);
	} else if (pool->dead) {
		mr = ERR_PTR(-ENODEV);
	}
	spin_unlock_irqrestore(&pool->lock, flags);
	return mr;
}

static noinline struct fragbuf_mr *take_slow(struct fragbuf_mr_pool *pool, struct fragbuf_mr *mr,
					     gfp_t gfp)
{
	kref_get(&pool->refs);
	if (!mr) {
		fragbuf_entry_miss(&pool->entry);
		mr = ERR_PTR(-EAGAIN);
	}
	if (mr == ERR_PTR(-EAGAIN) && gfpflags_allow_blocking(gfp)) {
		fragbuf_entry_wait(&pool->entry, 1);
		wait_event_killable_exclusive(pool->wait, (mr = try_take(pool, false)));
		mr = mr ?: ERR_PTR(-EINTR);
	}
	if (IS_ERR(mr))
		fragbuf_entry_fail(&pool->entry, 1, PTR_ERR(mr));
	kref_put(&pool->refs, free_pool);
	return mr;
}

struct fragbuf_mr *fragbuf_mr_pool_get(struct fragbuf_mr_pool *pool, struct fragbuf *buf,
				       size_t offset, size_t len, int access, gfp_t gfp)
{
	struct fragbuf_mr *mr;
	struct fragbuf_fit fit;
	int err;

	if (READ_ONCE(pool->dead))
		return ERR_PTR(fragbuf_entry_fail(&pool->entry, 1, -ENODEV));
	err = buf->pd == pool->pd ? fragbuf_mr_check(buf, offset, len, &access) : -EINVAL;
	if (err)
		return ERR_PTR(err);
	fit = fragbuf_window_fit(buf, offset, min_t(size_t, len, pool->max_len), pool->type,
				 pool->slots);
	if (fit.len < len)
		return ERR_PTR(-EMSGSIZE);

	mr = fragbuf_should_fail_get(gfp) ? NULL : try_take(pool, true);
	if (IS_ERR_OR_NULL(mr)) {
		mr = take_slow(pool, mr, gfp);
		if (IS_ERR(mr))
			return mr;
	}

	err = fragbuf_window_map(mr->ib, buf, offset, &fit, mr->sg);
	if (err) {
		fragbuf_entry_fail(&pool->entry, 1, err);
		give_back(mr, true);
		return ERR_PTR(err);
	}
	fragbuf_mr_rearm(mr);
	fragbuf_mr_bind(mr, buf, offset, len, access, gfpflags_allow_blocking(gfp));
	return mr;
}
EXPORT_SYMBOL_GPL(fragbuf_mr_pool_get);

/* An MR from fragbuf_register() has no pool to go to, and cannot be destroyed here. */
static bool is_pooled(const struct fragbuf_mr *mr)
{
	if (IS_ERR_OR_NULL(mr))
		return false;
	if (!mr->home)
		pr_err_ratelimited(FRAGBUF_NAME ": key %#x is from no pool; deregister it\n",
				   mr->ib->rkey);
	return mr->home;
}

void fragbuf_mr_put(struct fragbuf_mr *mr)
{
	struct fragbuf *buf;

	if (!is_pooled(mr))
		return;

	buf = mr->buf;
	mr->buf = NULL;
	trace_fragbuf_deregister(buf, mr->ib->rkey, mr->len, mr->access, 0);
	give_back(mr, true);
	fragbuf_put(buf, false);
}
EXPORT_SYMBOL_GPL(fragbuf_mr_put);

void fragbuf_mr_discard(struct fragbuf_mr *mr)
{
	if (is_pooled(mr))
		give_back(mr, false);
}
EXPORT_SYMBOL_GPL(fragbuf_mr_discard);
