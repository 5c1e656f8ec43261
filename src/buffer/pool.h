/* SPDX-License-Identifier: GPL-2.0 */
/* Buffer pools: a stock of buffers that callers make. */
#ifndef FRAGBUF_POOL_H
#define FRAGBUF_POOL_H

#include <fragbuf/pool.h>

#include "buffer.h"

struct fragbuf_pool {
	struct fragbuf_layout layout;
	u32 size;
	u32 max_frags;			/* as fragbuf_query() gives max_sge */
	bool costly_dma_map;		/* through an IOMMU or a bounce buffer */
	size_t wrap_threshold;

	struct fragbuf_pool_core core;	/* its lock is for the next four */
	u32 temporary;
	long bytes;
	long mappings;
	unsigned long sizes[FRAGBUF_NR_SIZES];

	struct list_head shared;	/* with users, under the mutex of the shared pools */
	u32 users;			/* 0 if it is not shared */
};

/* pool_buffer.c */
extern const struct fragbuf_pool_core_ops fragbuf_buffer_pool_ops;

static inline struct fragbuf_pool *fragbuf_core_to_pool(struct fragbuf_pool_core *core)
{
	return container_of(core, struct fragbuf_pool, core);
}

#endif /* FRAGBUF_POOL_H */
