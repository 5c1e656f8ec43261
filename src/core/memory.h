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

/* A pool's reserve is allocated with this, so that it fails rather than call the OOM killer. */
#define FRAGBUF_GFP_RESERVE	(GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN)

/*
 * Removes the flags that kmalloc() would warn about from a client's gfp. The DMA API reaches
 * any zone, and fragbuf returns every failure to the client.
 */
static inline gfp_t fragbuf_gfp(gfp_t gfp)
{
	return (gfp & ~(GFP_ZONEMASK | __GFP_NOFAIL)) | __GFP_NOWARN;
}

/* Forbids reclaim and reserves, for an attempt that has a smaller size to fall back on. */
static inline gfp_t fragbuf_gfp_cheap(gfp_t gfp)
{
	return (gfp & ~(__GFP_RECLAIM | __GFP_RETRY_MAYFAIL | __GFP_HIGH)) | __GFP_NOMEMALLOC;
}

/* Applies the NOIO or NOFS of @gfp to callees that take none, such as drivers and vmalloc. */
static inline unsigned int fragbuf_scope_enter(gfp_t gfp)
{
	if (!(gfp & __GFP_IO))
		return memalloc_noio_save();
	if (!(gfp & __GFP_FS))
		return memalloc_nofs_save();
	return 0;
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

/* The memory that a fragment really takes. Both built-in backings round its size up. */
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
