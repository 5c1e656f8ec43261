/* SPDX-License-Identifier: GPL-2.0 */
/* Each figure is measured beside its baseline, in nanoseconds of ktime. */
#ifndef FRAGBUF_BENCH_H
#define FRAGBUF_BENCH_H

#include <linux/bvec.h>
#include <linux/ktime.h>
#include <linux/seq_file.h>
#include <fragbuf/fragbuf.h>

struct bench {
	struct seq_file *seq;
	struct ib_pd *pd;
	bool failed;		/* a call has failed since the last row, so it has no figure */
};

#define BATCHES	7

/* The cost of one @body in the cheapest batch, which is the one that nothing interrupted. */
#define MEASURE(rounds, body) ({					\
	u64 __best = U64_MAX, __rounds = (rounds), __start, __i;	\
	int __batch;							\
									\
	for (__batch = 0; __batch < BATCHES; __batch++) {		\
		cond_resched();						\
		__start = ktime_get_ns();				\
		for (__i = __rounds; __i; __i--)			\
			body;						\
		__best = min(__best, ktime_get_ns() - __start);		\
	}								\
	DIV64_U64_ROUND_CLOSEST(__best, __rounds);			\
})

/* @target is a percentage of @baseline, or 0 for none. */
__printf(6, 7) void row(struct bench *b, u64 ours, u64 baseline, u32 target, const char *against,
			const char *fmt, ...);
struct fragbuf *bench_alloc(struct bench *b, size_t size, size_t frag_size,
			    enum dma_data_direction dir);

/* What a client writes by hand: two arrays, and a kmalloc and a mapping for each 4 KiB. */
struct plain {
	void **memory;
	struct ib_sge *sge;
	u32 count;
};

int plain_alloc(struct plain *plain, struct ib_pd *pd, size_t size);
void plain_free(struct plain *plain, struct ib_pd *pd);
int plain_fill(struct plain *plain, struct iov_iter *from);
int plain_drain(struct plain *plain, struct iov_iter *to);
struct page_pool *bench_page_pool(struct bench *b);
u64 page_pool_cost(struct bench *b);
u64 plain_map_cost(struct bench *b, const struct bio_vec *pages, u32 count);
u64 plain_mr_cost(struct bench *b, u64 *map);

void bench_pools(struct bench *b);
void bench_alloc_free(struct bench *b);
void bench_scale(struct bench *b);
void bench_bookkeeping(struct bench *b);
void bench_mr_pool(struct bench *b);
void bench_copies(struct bench *b);
void bench_io(struct bench *b);

#endif /* FRAGBUF_BENCH_H */
