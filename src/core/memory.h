/* SPDX-License-Identifier: GPL-2.0 */
/* Allocation under the caller's gfp. */
#ifndef FRAGBUF_MEMORY_H
#define FRAGBUF_MEMORY_H

#include <linux/gfp.h>
#include <linux/nodemask.h>
#include <linux/sched/mm.h>
#include <linux/slab.h>
#include <fragbuf/backing.h>

#include "work.h"

/* For what a pool sets aside: better to fail than to call the OOM killer. */
#define FRAGBUF_GFP_RESERVE	(GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

/*
 * Drops what kmalloc would warn about. The DMA API reaches any zone, and every
 * failure here is reported to the caller.
 */
static inline gfp_t fragbuf_gfp(gfp_t gfp)
{
	return (gfp & ~(GFP_ZONEMASK | __GFP_NOFAIL)) | __GFP_NOWARN;
}

/* For an attempt that has a smaller size to fall back on. */
static inline gfp_t fragbuf_gfp_cheap(gfp_t gfp)
{
	return (gfp & ~(__GFP_RECLAIM | __GFP_RETRY_MAYFAIL | __GFP_HIGH)) | __GFP_NOMEMALLOC;
}

/* Binds callees that take no gfp, such as drivers and vmalloc, to the caller's. */
static inline unsigned int fragbuf_scope_enter(gfp_t gfp)
{
	if (!(gfp & __GFP_IO))
		return memalloc_noio_save();
	return gfp & __GFP_FS ? 0 : memalloc_nofs_save();
}

static inline void fragbuf_scope_exit(gfp_t gfp, unsigned int scope)
{
	if (!(gfp & __GFP_IO))
		memalloc_noio_restore(scope);
	else if (!(gfp & __GFP_FS))
		memalloc_nofs_restore(scope);
}

static inline void *fragbuf_kmalloc_frag(size_t size, gfp_t gfp, int node)
{
	/* Older kernels promise no alignment for the 192-byte cache. */
	return kmalloc_node(size == 192 ? 256 : size, gfp, node);
}

static inline bool fragbuf_is_builtin(const struct fragbuf_backing *backing)
{
	return backing == &fragbuf_backing_kmalloc || backing == &fragbuf_backing_pages;
}

/* What the allocator at the bottom of @backing takes for a fragment. Ours round up. */
static inline u32 fragbuf_footprint(const struct fragbuf_backing *backing, u32 size)
{
	do {
		if (backing == &fragbuf_backing_kmalloc)
			return roundup_pow_of_two(size);
		if (backing == &fragbuf_backing_pages)
			return PAGE_SIZE << get_order(size);
	} while ((backing = backing->lower));
	return size;
}

static inline bool fragbuf_within(size_t offset, size_t len, size_t limit)
{
	return offset <= limit && len <= limit - offset;
}

static inline bool fragbuf_node_valid(int node)
{
	return node >= 0 && node < nr_node_ids && node_online(node);
}

void *fragbuf_kvmalloc(size_t size, gfp_t gfp);
void fragbuf_kvfree(void *addr, enum fragbuf_context ctx);

#endif /* FRAGBUF_MEMORY_H */
