/* SPDX-License-Identifier: GPL-2.0 */
/* From attributes and device limits to a fragment layout. Nothing here allocates. */
#ifndef FRAGBUF_GEOMETRY_H
#define FRAGBUF_GEOMETRY_H

#include <fragbuf/buffer.h>

#include "compat/compat.h"

/**
 * struct fragbuf_shape - checked attributes, apart from the size
 * @backing: never NULL
 * @frag_size: 0 for automatic
 * @max_sge: U32_MAX for any
 * @head: the bytes of the first fragment that lie before the data
 * @align: a power of two, no less than a cache line
 * @node: the preferred node, or NUMA_NO_NODE
 * @dir: what the client may do
 * @trusted: nothing is cleared
 */
struct fragbuf_shape {
	struct fragbuf_backing *backing;
	u32 frag_size;
	u32 max_sge;
	u32 head;
	u32 align;
	int node;
	u8 dir;
	bool trusted;
};

/* Memory that a device writes must not share a unit of this size with anything. */
static inline u32 fragbuf_cache_line(void)
{
	return max_t(u32, L1_CACHE_BYTES, dma_get_cache_alignment());
}

u32 fragbuf_max_frag(struct ib_device *dev);
int fragbuf_shape_init(struct fragbuf_shape *shape, struct ib_device *dev,
		       const struct fragbuf_attr *attr);
int fragbuf_plan(struct ib_device *dev, const struct fragbuf_shape *shape, size_t size,
		 struct fragbuf_geometry *geo);
u32 fragbuf_frag_floor(u32 bytes, u32 frags);
u32 fragbuf_grain(const struct fragbuf_shape *shape, u32 size);
u32 fragbuf_mr_page_size(const struct ib_device *dev);
u32 fragbuf_mr_max_pages(const struct ib_device *dev);

/* True if syncs for this device do cache maintenance. */
static inline bool fragbuf_noncoherent(struct ib_device *dev)
{
	return !ib_uses_virt_dma(dev) && !dev_is_dma_coherent(dev->dma_device);
}

#endif /* FRAGBUF_GEOMETRY_H */
