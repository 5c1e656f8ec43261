/* SPDX-License-Identifier: GPL-2.0 */
/* What the RDMA core lacks: a gfp for its drivers, and word of a removal's end. */
#ifndef FRAGBUF_COMPAT_VERBS_H
#define FRAGBUF_COMPAT_VERBS_H

#include <linux/mm.h>
#include <linux/sched/mm.h>

#include "compat.h"

/* The kernel's estimate is good enough for this. */
static inline bool fragbuf_memory_is_plenty(size_t size)
{
	return si_mem_available() > PFN_UP(size) + totalram_pages() / 8;
}

/*
 * Whether a driver would get @size bytes now. If not, it would call the OOM killer
 * or wait for ever, so this finds out beforehand by allocating them under @gfp.
 */
static inline bool fragbuf_driver_can_allocate(size_t size, gfp_t gfp)
{
	size_t missing = PFN_UP(size);
	struct page *page, *next;
	LIST_HEAD(pages);

	for (; missing && (page = alloc_page(gfp)); missing--)
		list_add(&page->lru, &pages);
	list_for_each_entry_safe(page, next, &pages, lru) {
		list_del(&page->lru);
		__free_page(page);
	}
	return !missing;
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
