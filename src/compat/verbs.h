/* SPDX-License-Identifier: GPL-2.0 */
/* What the RDMA core lacks: a gfp for its drivers, and word of a removal's end. */
#ifndef FRAGBUF_COMPAT_VERBS_H
#define FRAGBUF_COMPAT_VERBS_H

#include <linux/mm.h>
#include <linux/sched/mm.h>

#include "compat.h"

/* Whether the kernel can find @size bytes in one piece under @gfp, which may reclaim for it. */
static inline bool fragbuf_driver_can_allocate(size_t size, gfp_t gfp)
{
	struct page *block = alloc_pages(gfp, get_order(size));

	if (block)
		__free_pages(block, get_order(size));
	return block;
}

/* Between these two, a driver allocates as with __GFP_MEMALLOC. */
static inline unsigned int fragbuf_driver_reserves_open(void)
{
	return memalloc_noreclaim_save();
}

static inline void fragbuf_driver_reserves_close(unsigned int scope)
{
	memalloc_noreclaim_restore(scope);
}

/*
 * Called from an ib_client's remove, this has @fn called after that of the last
 * client, when no QP is left. The device's managed resources end at that point, or on
 * older kernels (RHEL up to 9.4) with its last reference. So hold none while waiting for @fn.
 */
static inline int fragbuf_after_last_client(struct ib_device *dev, void (*fn)(void *), void *data)
{
	return devm_add_action(&dev->dev, fn, data);
}

/* Calls @fn at once. A move to another namespace removes and adds each client, and ends nothing. */
static inline void fragbuf_device_returns(struct ib_device *dev, void (*fn)(void *), void *data)
{
	devm_release_action(&dev->dev, fn, data);
}

#endif /* FRAGBUF_COMPAT_VERBS_H */
