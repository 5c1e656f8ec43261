/* SPDX-License-Identifier: GPL-2.0 */
/* Buffer pools: equal buffers that stay mapped while they are idle. */
#ifndef FRAGBUF_POOL_H
#define FRAGBUF_POOL_H

#include <fragbuf/pool.h>

#include "buffer.h"

/**
 * struct fragbuf_pool - a pool of buffers
 * @layout: what each buffer is made from
 * @size: each buffer's capacity
 * @max_frags: the max_sge that fragbuf_query() gives for such a buffer
 * @buffer_pages: the pages that destroying a buffer frees
 * @overflow: at the cap, gets make temporary buffers
 * @costly_dma_map: mapping goes through an IOMMU or a bounce buffer
 * @wrap_threshold: from its attributes
 * @core: the buffers that are idle or out. Its lock also protects @nr_watches to @sizes.
 * @nr_watches: numbers the watches of its waiters; see pool_get.c
 * @temporary: how many temporary buffers exist
 * @bytes: the memory of all its buffers
 * @mappings: the DMA mappings of all its buffers
 * @sizes: how many fragments it has made, by their size
 * @shrinkable: in the shrinker's list
 * @shared: in the list of shared pools, whose mutex also protects @users
 * @users: how many share the pool, or 0 if it is private
 */
struct fragbuf_pool {
	struct fragbuf_layout layout;
	u32 size;
	u32 max_frags;
	u32 buffer_pages;
	bool overflow;
	bool costly_dma_map;
	size_t wrap_threshold;

	struct fragbuf_pool_core core;
	u32 nr_watches;
	u32 temporary;
	long bytes;
	long mappings;
	unsigned long sizes[FRAGBUF_NR_SIZES];

	struct list_head shrinkable;
	struct list_head shared;
	u32 users;
};

/* pool.c */
struct fragbuf_pool *fragbuf_pool_create_for_qp(struct ib_device *dev,
						const struct fragbuf_pool_attr *attr,
						const char *module);

/* pool_get.c */
extern const struct fragbuf_pool_core_ops fragbuf_buffer_pool_ops;
struct fragbuf *fragbuf_pool_make_buffer(struct fragbuf_pool *pool, bool temporary, gfp_t gfp);

/* pool_shrink.c */
void fragbuf_shrinker_add(struct fragbuf_pool *pool);
void fragbuf_shrinker_del(struct fragbuf_pool *pool);
int fragbuf_shrinker_init(void);
void fragbuf_shrinker_exit(void);

static inline struct fragbuf_pool *fragbuf_core_to_pool(struct fragbuf_pool_core *core)
{
	return container_of(core, struct fragbuf_pool, core);
}

#endif /* FRAGBUF_POOL_H */
