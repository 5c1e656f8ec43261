// SPDX-License-Identifier: GPL-2.0
/* The records of devices: making, finding and ending one. */
#include <linux/hashtable.h>
#include <linux/random.h>
#include <linux/slab.h>
#include <fragbuf/device.h>

#include "dev.h"

#define INDICES_PER_CHUNK	64

/* The lock protects both. Every wrap looks its device up, so the table is read under RCU. */
static DEFINE_SPINLOCK(devs_lock);
static DEFINE_HASHTABLE(table, 5);
static LIST_HEAD(devs);

struct fragbuf_dev *fragbuf_dev_new(struct ib_device *ib)
{
	struct fragbuf_dev *dev = kzalloc(sizeof(*dev), GFP_KERNEL);

	if (!dev)
		return NULL;
	dev->nr_unpooled = alloc_percpu(long);
	if (!dev->nr_unpooled) {
		kfree(dev);
		return NULL;
	}

	dev->ib = ib;
	fragbuf_dev_query(dev);
	spin_lock_init(&dev->lock);
	INIT_LIST_HEAD(&dev->objects);
	mutex_init(&dev->removal);
	xa_init_flags(&dev->index_uses, XA_FLAGS_LOCK_IRQ);
	strscpy(dev->name, dev_name(&ib->dev), sizeof(dev->name));
	kref_init(&dev->refs);

	spin_lock_irq(&devs_lock);
	hash_add_rcu(table, &dev->node, (unsigned long)ib);
	list_add_tail(&dev->link, &devs);
	spin_unlock_irq(&devs_lock);
	return dev;
}

/* Returns NULL if @ib has gone. It takes no reference, since the caller holds the device. */
struct fragbuf_dev *fragbuf_dev_of(const struct ib_device *ib)
{
	struct fragbuf_dev *dev;

	rcu_read_lock_sched();
	hash_for_each_possible_rcu(table, dev, node, (unsigned long)ib)
		if (READ_ONCE(dev->ib) == ib)
			break;
	rcu_read_unlock_sched();
	return dev;
}

long fragbuf_dev_nr_unpooled(struct fragbuf_dev *dev)
{
	long sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(*per_cpu_ptr(dev->nr_unpooled, cpu));
	return sum;
}

static void release(struct kref *refs)
{
	struct fragbuf_dev *dev = container_of(refs, struct fragbuf_dev, refs);
	unsigned long index, flags;
	u32 *chunk;

	spin_lock_irqsave(&devs_lock, flags);
	list_del(&dev->link);
	spin_unlock_irqrestore(&devs_lock, flags);

	/* The record is leaked along with any buffers, since their client may still free them. */
	if (fragbuf_dev_nr_unpooled(dev))
		return;
	xa_for_each(&dev->index_uses, index, chunk)
		kfree(chunk);
	xa_destroy(&dev->index_uses);
	free_percpu(dev->nr_unpooled);
	kfree_rcu(dev, rcu);
}

void fragbuf_dev_put(struct fragbuf_dev *dev)
{
	kref_put(&dev->refs, release);
}

/* Trades a reference on @dev for one on the next record. NULL starts and ends the walk. */
struct fragbuf_dev *fragbuf_dev_next(struct fragbuf_dev *dev)
{
	struct fragbuf_dev *next = list_prepare_entry(dev, &devs, link), *found = NULL;

	spin_lock_irq(&devs_lock);
	list_for_each_entry_continue(next, &devs, link) {
		if (kref_get_unless_zero(&next->refs)) {
			found = next;
			break;
		}
	}
	spin_unlock_irq(&devs_lock);
	if (dev)
		fragbuf_dev_put(dev);
	return found;
}

/* Lets go of a device that has gone, and that the RDMA core may now free. */
void fragbuf_dev_end(struct fragbuf_dev *dev)
{
	/* The stand-in has no dma_device, so a late free neither syncs nor unmaps. */
	static struct ib_device none;

	WRITE_ONCE(dev->ib, &none);
	spin_lock_irq(&devs_lock);
	hash_del_rcu(&dev->node);
	spin_unlock_irq(&devs_lock);
	fragbuf_dev_put(dev);
}

/* Returns the new chunk, the one that a racing caller has added first, or NULL. */
static u32 *add_chunk(struct fragbuf_dev *dev, unsigned long index, gfp_t gfp)
{
	u32 *new, *old;

	/* The chunk outlives the caller, so the caller's cgroup is not charged. */
	gfp &= ~__GFP_ACCOUNT;
	new = kmalloc_array(INDICES_PER_CHUNK, sizeof(*new), gfp);
	if (!new)
		return NULL;
	get_random_bytes(new, INDICES_PER_CHUNK * sizeof(*new));

	old = xa_cmpxchg_irq(&dev->index_uses, index, NULL, new, gfp);
	if (!old)
		return new;
	kfree(new);
	return xa_is_err(old) ? NULL : old;
}

/*
 * An rkey is an MR's index and a tag of eight bits. Most drivers give a new MR the index of
 * the one just destroyed, so a peer's old rkey and iova could work again. This returns the
 * counter of uses for the index of @rkey, which lasts from one MR to the next, or NULL if
 * there is no memory for it.
 */
u32 *fragbuf_dev_index_uses(struct fragbuf_dev *dev, u32 rkey, gfp_t gfp)
{
	unsigned long index = (rkey >> 8) / INDICES_PER_CHUNK;
	u32 *chunk = xa_load(&dev->index_uses, index);

	if (!chunk)
		chunk = add_chunk(dev, index, gfp);
	if (!chunk)
		return NULL;
	return chunk + (rkey >> 8) % INDICES_PER_CHUNK;
}

void fragbuf_query_device(struct ib_device *ib, struct fragbuf_device_limits *limits)
{
	const struct fragbuf_dev *dev;

	*limits = (struct fragbuf_device_limits){};
	/* The device may go during the call, and RCU keeps its record meanwhile. */
	rcu_read_lock();
	dev = fragbuf_dev_of(ib);
	if (dev && dev->max_mr_pages) {
		limits->max_mr_len = min_t(u64, (u64)dev->max_mr_pages * dev->page_size,
					   FRAGBUF_MAX_SIZE);
		limits->local_inv = !(dev->quirks & FRAGBUF_NO_LOCAL_INV);
		limits->atomic_mr_get = !(dev->quirks & FRAGBUF_MAP_SLEEPS);
	}
	rcu_read_unlock();
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_query_device);
