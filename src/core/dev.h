/* SPDX-License-Identifier: GPL-2.0 */
/*
 * fragbuf's record of a device: what the device can do, and what has been made on it.
 *
 *   present --- fragbuf's ib_client ---> removed --- the last ib_client ---> gone
 *                   is removed                          is removed
 *
 * Clients go on working on a removed device, since they may hear of the removal later than
 * fragbuf does. Once the device has gone, its record cannot be looked up and @ib points to
 * a stand-in.
 */
#ifndef FRAGBUF_DEV_H
#define FRAGBUF_DEV_H

#include <linux/kref.h>
#include <linux/mutex.h>
#include <linux/xarray.h>
#include <fragbuf/buffer.h>

#include "../compat/dma.h"
#include "event.h"

/* Habits of a driver that no attribute tells. docs/adapters.md has the drivers. */
enum fragbuf_quirk {
	FRAGBUF_NO_LOCAL_INV		= BIT(0),
	FRAGBUF_MAP_SLEEPS		= BIT(1),	/* ib_map_mr_sg() allocates */
	FRAGBUF_LARGE_MAP_SLEEPS	= BIT(2),	/* it does for large pages */
	FRAGBUF_LKEY_IGNORES_IOVA	= BIT(3),	/* a local SGE takes the mapped address */
	FRAGBUF_REG_EATS_LIST		= BIT(4),	/* a REG_MR byte-swaps the page list */
	FRAGBUF_STICKY_ATOMIC		= BIT(5),	/* no REG_MR takes that access away */
	FRAGBUF_POLL_WRITES_MR		= BIT(6),	/* when it passes the MR's REG_MR */
	FRAGBUF_FRESH_INDICES		= BIT(7),	/* a new MR never gets a recent index */
	FRAGBUF_HONOURS_PAGE_SIZE	= BIT(8),	/* REG_MR uses mr->page_size */
	FRAGBUF_LARGE_BY_DEFAULT	= BIT(9),	/* and large pages are known to pay */
	FRAGBUF_LENDS_UNSIGNALED	= BIT(10),	/* to TCP, past any completion */
	FRAGBUF_READS_LAG		= BIT(11),	/* later requests may complete first */
	FRAGBUF_ACCESS_OUTLIVES_INV	= BIT(12),	/* a WRITE that has begun goes on */
	FRAGBUF_IOVA_IS_DMA		= BIT(13),	/* REG_MR takes no other iova */
	FRAGBUF_NO_POST_IN_ERROR	= BIT(14),	/* a failed QP takes no work request */
};

/**
 * struct fragbuf_dev - the record
 * @ib: the device
 * @quirks: &enum fragbuf_quirk
 * @max_seg: the longest DMA segment, in bytes and a multiple of the page size
 * @max_run: the longest run that can be mapped, also a multiple of the page size
 * @page_size: the page size of an MR, unless a registration chooses another
 * @max_mr_pages: the longest page list; 0 without fast registration
 * @max_mr_runs: the longest list of an IB_MR_TYPE_SG_GAPS MR; 0 without those
 * @may_bounce: its DMA may go through a bounce buffer
 * @noncoherent: its DMA does not see the CPU's caches
 * @iommu: an IOMMU translates its addresses
 * @iommu_only: it has an IOMMU, is coherent and never bounces, so it needs no sync
 * @removed: fragbuf's ib_client has been removed from it; set under @lock
 * @watched: @gone_devres has been added to the device, and will report that it has gone
 * @gone_devres: allocated with the record, since a removal cannot fail
 * @nr_unpooled: counts the plain buffers and wraps, which hold no reference on the record
 * @lock: protects @objects and @name
 * @objects: the pools, I/Os and other objects on the device, each with a reference
 * @removal: held while objects are notified that the device is removed or gone
 * @index_uses: see fragbuf_dev_index_uses()
 * @name: a copy of the device's name, for messages after it has gone
 * @node: in the table for lookups
 * @link: in the list of all records
 * @refs: one for each object, and one for the device until it has gone
 * @rcu: frees the record, which lookups read under RCU
 */
struct fragbuf_dev {
	struct ib_device *ib;
	u32 quirks;
	u32 max_seg;
	u32 max_run;
	u32 page_size;
	u32 max_mr_pages;
	u32 max_mr_runs;
	bool may_bounce;
	bool noncoherent;
	bool iommu;
	bool iommu_only;
	bool removed;
	bool watched;
	long __percpu *nr_unpooled;
	struct hlist_node node;

	spinlock_t lock ____cacheline_aligned;	/* see above */
	struct list_head objects;
	struct mutex removal;			/* see above */
	struct xarray index_uses;
	char name[FRAGBUF_NAME_LEN];
	struct list_head link;
	struct kref refs;
	void *gone_devres;
	struct rcu_head rcu;
};

/* quirks.c */
void fragbuf_dev_query(struct fragbuf_dev *dev);

/* dev.c */
struct fragbuf_dev *fragbuf_dev_new(struct ib_device *ib);
struct fragbuf_dev *fragbuf_dev_of(const struct ib_device *ib);
struct fragbuf_dev *fragbuf_dev_next(struct fragbuf_dev *dev);
void fragbuf_dev_end(struct fragbuf_dev *dev);
void fragbuf_dev_put(struct fragbuf_dev *dev);
long fragbuf_dev_nr_unpooled(struct fragbuf_dev *dev);
u32 *fragbuf_dev_index_uses(struct fragbuf_dev *dev, u32 rkey, gfp_t gfp);

/* client.c */
int fragbuf_client_init(void);
void fragbuf_client_exit(void);

static inline bool fragbuf_is_iwarp(const struct fragbuf_dev *dev)
{
	return rdma_protocol_iwarp(dev->ib, rdma_start_port(dev->ib));
}

/* Whether a mapping needs syncs. On older kernels dma_need_sync() is true behind any IOMMU. */
static inline bool fragbuf_needs_sync(const struct fragbuf_dev *dev, u64 dma)
{
	return !dev->iommu_only && fragbuf_ib_dma_need_sync(dev->ib, dma);
}

/*
 * The direction to map with when the client asks for @dir. The CPU's bytes in a destination,
 * zeroes above all, must reach the device's copy. But syncing a DMA_FROM_DEVICE mapping for
 * the device copies nothing to a bounce buffer, and may discard cache lines. So a destination
 * is mapped both ways, except behind a plain IOMMU, which has no second copy and enforces
 * the direction.
 */
static inline enum dma_data_direction fragbuf_map_dir(const struct fragbuf_dev *dev,
						      enum dma_data_direction dir)
{
	return dir == DMA_FROM_DEVICE && !dev->iommu_only ? DMA_BIDIRECTIONAL : dir;
}

#endif /* FRAGBUF_DEV_H */
