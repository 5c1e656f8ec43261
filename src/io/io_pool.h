/* SPDX-License-Identifier: GPL-2.0 */
/* A channel's pool of I/Os, which grows with the requests in flight and keeps one in reserve. */
#ifndef FRAGBUF_IO_POOL_H
#define FRAGBUF_IO_POOL_H

#include "io.h"

/**
 * struct fragbuf_io_pool - a pool of equal I/Os
 * @core: those that are idle or out
 * @pd: what each is made with
 * @attr: likewise
 * @module: likewise
 * @all: every I/O, so that the pool's end finds those that are out; under the core's lock
 */
struct fragbuf_io_pool {
	struct fragbuf_pool_core core;
	struct ib_pd *pd;
	struct fragbuf_io_attr attr;
	const char *module;
	struct list_head all;
};

struct fragbuf_io_pool *fragbuf_io_pool_create(struct ib_pd *pd, const struct fragbuf_io_attr *attr,
					       u32 depth, const char *name, const char *module);
struct fragbuf_io *fragbuf_io_pool_get_slow(struct fragbuf_io_pool *pool, gfp_t gfp);
void fragbuf_io_pool_destroy(struct fragbuf_io_pool *pool);

/* It never waits for an I/O to come back. After -ENOMEM, the pool's listeners hear of one. */
static inline struct fragbuf_io *fragbuf_io_pool_get(struct fragbuf_io_pool *pool, gfp_t gfp)
{
	struct fragbuf_item *item = fragbuf_pool_core_get(&pool->core);

	if (unlikely(!item))
		return fragbuf_io_pool_get_slow(pool, gfp);
	return container_of(item, struct fragbuf_io, item);
}

/* A STUCK I/O stays out until the pool's end. */
static inline void fragbuf_io_pool_put(struct fragbuf_io *io)
{
	if (unlikely(io->state != FRAGBUF_IO_EMPTY))
		return;
	io->item.state = FRAGBUF_ITEM_USED;
	fragbuf_pool_core_put(&io->pool->core, &io->item, FRAGBUF_ATOMIC);
}

#endif /* FRAGBUF_IO_POOL_H */
