/* SPDX-License-Identifier: GPL-2.0 */
/* What the RDMA core lacks: a gfp for its drivers. */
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

#endif /* FRAGBUF_COMPAT_VERBS_H */
