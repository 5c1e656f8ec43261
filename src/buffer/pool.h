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
	bool dear_mappings;		/* through an IOMMU or a bounce buffer */
	size_t wrap_threshold;

	struct fragbuf_stock stock;	/* its lock is for the next four */
	u32 temporary;
	long bytes;
	long mappings;
	unsigned long sizes[FRAGBUF_NR_SIZES];

	struct list_head shared;	/* with users, under the mutex of the shared pools */
	u32 users;			/* 0 if it is not shared */
};

/* pool_buffer.c */
extern const struct fragbuf_stock_ops fragbuf_pool_stock_ops;

static inline struct fragbuf_pool *fragbuf_stock_pool(struct fragbuf_stock *stock)
{
	return container_of(stock, struct fragbuf_pool, stock);
}

#endif /* FRAGBUF_POOL_H */
