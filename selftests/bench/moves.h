/* SPDX-License-Identifier: GPL-2.0 */
/* One I/O of file data (map, register, take back, release), with fragbuf and by hand. */
#ifndef FRAGBUF_BENCH_MOVES_H
#define FRAGBUF_BENCH_MOVES_H

#include "bench.h"

#define MOVE_PAGES	(SZ_1M / PAGE_SIZE)
#define LONGEST		SZ_64M

/* What NFS and NVMe keep: a locked list of MRs, each with a scatterlist. */
struct hand_pool {
	spinlock_t lock;	/* for mrs */
	struct list_head mrs;
};

void hand_pool_fill(struct bench *b, struct hand_pool *pool, u32 count);
void hand_pool_empty(struct hand_pool *pool);

struct io_bench {
	struct fragbuf_io *io;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_seg segs[LONGEST / SZ_1M];
};

/* Each returns whether it has covered all of the memory. */
bool by_hand(struct hand_pool *pool, struct ib_device *dev, struct page **pages, u32 count);
bool io_of_pages(struct io_bench *ib, struct page **pages, size_t len);
bool io_of_bvecs(struct io_bench *ib, struct iov_iter iter);
bool wrap_of_bvecs(struct io_bench *ib, struct ib_pd *pd, struct iov_iter iter);

#endif /* FRAGBUF_BENCH_MOVES_H */
