// SPDX-License-Identifier: GPL-2.0
/* What a device can do, which is sometimes less than its driver claims. */
#include <linux/hashtable.h>
#include <linux/iommu.h>
#include <linux/module.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <fragbuf/device.h>

#include "device.h"

/* MR indices whose keys are remembered apart; the struct then fits a page. */
#define KEY_INDICES	4000

/**
 * struct fragbuf_device - kept from a device's arrival to the start of its removal
 * @node: in the table of devices
 * @dev: the key to that
 * @max_mapping: from dma_max_mapping_size(), which is not safe in interrupts
 * @rcu: clients go on working until they hear of the removal themselves
 * @key_offset: see fragbuf_key_offset()
 */
struct fragbuf_device {
	struct hlist_node node;
	struct ib_device *dev;
	size_t max_mapping;
	struct rcu_head rcu;
	u8 key_offset[KEY_INDICES];
};

/* Each wrap looks its device up, and the core's client data is in a tree. Read under RCU. */
static DEFINE_HASHTABLE(devices, 5);
static DEFINE_MUTEX(devices_mutex);

static struct fragbuf_device *find(const struct ib_device *dev)
{
	struct fragbuf_device *known;

	hash_for_each_possible_rcu(devices, known, node, (unsigned long)dev)
		if (known->dev == dev)
			return known;
	return NULL;
}

/* Only a bounce buffer limits the length of a mapping; without one this is SIZE_MAX. */
size_t fragbuf_max_mapping(struct ib_device *dev)
{
	struct fragbuf_device *known;
	size_t max;

	if (ib_uses_virt_dma(dev))
		return SIZE_MAX;

	rcu_read_lock();
	known = find(dev);
	/* During a removal, assume the strictest limit there is: a bounce buffer's. */
	max = known ? known->max_mapping : SZ_256K;
	rcu_read_unlock();
	return max;
}

/* dma_get_merge_boundary() would miss a driver with DMA operations of its own, as VT-d had. */
bool fragbuf_has_iommu(struct ib_device *dev)
{
	struct iommu_domain *domain;

	if (ib_uses_virt_dma(dev))
		return false;
	domain = iommu_get_domain_for_dev(dev->dma_device);
	return domain && (domain->type & __IOMMU_DOMAIN_DMA_API);
}

/* Above these lengths a driver programs the wrong pages, and reports nothing. */
static u32 driver_max_pages(const struct ib_device *dev)
{
	switch (dev->ops.driver_id) {
	case RDMA_DRIVER_QEDR:
		/* A longer page list overwrites its own directory. */
		return 8192;
	case RDMA_DRIVER_I40IW:
		/* This is irdma's ID too. A longer list may get two levels, but REG_MR says one. */
		return 512;
	default:
		return U32_MAX;
	}
}

/* The most entries in an MR's page list; 0 if the device has no fast registration. */
u32 fragbuf_mr_max_pages(struct ib_device *dev, enum ib_mr_type type)
{
	/* A driver may map the list in one piece, at this many bytes an entry. */
	size_t entry_size = type == IB_MR_TYPE_SG_GAPS ? 16 : 8;

	if (!(dev->attrs.device_cap_flags & IB_DEVICE_MEM_MGT_EXTENSIONS) ||
	    !dev->ops.alloc_mr || !dev->ops.map_mr_sg)
		return 0;
	return min_t(size_t, min(dev->attrs.max_fast_reg_page_list_len, driver_max_pages(dev)),
		     fragbuf_max_mapping(dev) / entry_size);
}

void fragbuf_query_device(struct ib_device *dev, struct fragbuf_device_limits *limits)
{
	u64 pages = fragbuf_mr_max_pages(dev, IB_MR_TYPE_MEM_REG);

	*limits = (struct fragbuf_device_limits){
		.max_mr_len	= min_t(u64, pages * fragbuf_mr_page_size(dev), FRAGBUF_MAX_SIZE),
		.local_inv	= pages && dev->ops.driver_id != RDMA_DRIVER_HNS,
		.atomic_mr_get	= pages && !fragbuf_map_mr_sleeps(dev),
	};
}
EXPORT_SYMBOL_GPL(fragbuf_query_device);

/*
 * An rkey is an index and a byte that varies. Some drivers give a new MR the
 * index of the one just destroyed, and always the same first byte, so a peer's
 * old keys would work again. This says how far to move on from that byte.
 */
u8 fragbuf_key_offset(struct ib_device *dev, u32 rkey)
{
	struct fragbuf_device *known;
	u8 offset;

	rcu_read_lock();
	known = find(dev);
	offset = known ? READ_ONCE(known->key_offset[(rkey >> 8) % KEY_INDICES]) : 0;
	rcu_read_unlock();
	return offset;
}

void fragbuf_set_key_offset(struct ib_device *dev, u32 rkey, u8 offset)
{
	struct fragbuf_device *known;

	rcu_read_lock();
	known = find(dev);
	if (known)
		WRITE_ONCE(known->key_offset[(rkey >> 8) % KEY_INDICES], offset);
	rcu_read_unlock();
}

static void release_orphan(void *data)
{
	struct fragbuf_orphan *orphan = data;

	orphan->release(orphan);
	module_put(THIS_MODULE);
}

/*
 * Releases @orphan once no QP is left that could use its key. An ib_client's
 * remove comes too early for that, since other clients are still at work then;
 * the device's managed resources end after the last of them. If this cannot be
 * arranged the memory stays for good, which is safe.
 */
void fragbuf_keep_until_removed(struct ib_device *dev, struct fragbuf_orphan *orphan)
{
	unsigned int scope;

	if (!try_module_get(THIS_MODULE))
		return;
	scope = memalloc_noio_save();
	if (devm_add_action(&dev->dev, release_orphan, orphan))
		module_put(THIS_MODULE);
	memalloc_noio_restore(scope);
}

static struct ib_client client;

static int add_device(struct ib_device *dev)
{
	struct fragbuf_device *known = kzalloc(sizeof(*known), GFP_KERNEL);

	if (!known)
		return -ENOMEM;
	if (!ib_uses_virt_dma(dev))
		known->max_mapping = dma_max_mapping_size(dev->dma_device);
	known->dev = dev;
	ib_set_client_data(dev, &client, known);

	mutex_lock(&devices_mutex);
	hash_add_rcu(devices, &known->node, (unsigned long)dev);
	mutex_unlock(&devices_mutex);
	return 0;
}

static void remove_device(struct ib_device *dev, void *data)
{
	struct fragbuf_device *known = data;

	mutex_lock(&devices_mutex);
	hash_del_rcu(&known->node);
	mutex_unlock(&devices_mutex);
	kfree_rcu(known, rcu);
}

static struct ib_client client = {
	.name		= FRAGBUF_NAME "_limits",
	.add		= add_device,
	.remove		= remove_device,
	.no_kverbs_req	= true,
};

int fragbuf_device_init(void)
{
	return ib_register_client(&client);
}

void fragbuf_device_exit(void)
{
	ib_unregister_client(&client);
}
