/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A row is a duel: fragbuf and its baseline take turns in short batches, by ktime's clock. That
 * clock tells the time, or under QEMU's -icount the number of instructions.
 *
 * A duel has several equal sets of objects, its lanes. A hot batch repeats the operation on the
 * first. A cold batch empties the caches, and then does it once on each.
 */
#ifndef FRAGBUF_BENCH_H
#define FRAGBUF_BENCH_H

#include <linux/ktime.h>
#include <linux/seq_file.h>
#include <fragbuf/fragbuf.h>

struct bench {
	struct seq_file *seq;
	struct ib_pd *pd;
	const char *table;	/* the title of the rows that follow */
	const char *printed;	/* the last title that has been printed */
	bool failed;		/* a call has failed in this row, so it has no figure */
};

/* duel.c */
#define MAX_LANES	64
#define MAX_TURNS	201

/* With two baselines, the faster one counts. */
enum side { OURS, BASELINE, OTHER_BASELINE, NR_SIDES };

struct duel {
	struct bench *b;
	char name[80];
	u32 lanes;		/* how many the row has to make */

	/* A row may change these before the first turn. */
	const char *against[NR_SIDES];
	u32 ops[NR_SIDES];	/* the operations in one round */
	bool shared;		/* other CPUs take part, so the cheapest batch is only luck */

	bool cold;
	u32 turn, turns;
	u32 rounds[NR_SIDES];
	u64 turn_ns;
	u64 ps[NR_SIDES][MAX_TURNS];
};

int duels_begin(void);
void duels_end(void);
bool clock_counts_instructions(void);
__printf(4, 5) struct duel *duel_start(struct bench *b, u32 lanes, const char *against,
				       const char *fmt, ...);
bool duel_next_turn(struct duel *duel);
u32 duel_begin_batch(struct duel *duel, enum side side);
void duel_end_batch(struct duel *duel, enum side side, u32 rounds, u64 ns);
bool duel_is_first(struct duel *duel);
bool duel_print_failure(const struct duel *duel);
void duel_print_bytes(struct duel *duel, long ours, long baseline);

/* One batch of @fails, which finds its objects by the variable @lane and is 0 if all is well. */
#define BATCH(of, which, lane, fails) do {				\
	struct duel *__duel = (of);					\
	enum side __side = (which);					\
	u32 __rounds = duel_begin_batch(__duel, __side), __i;		\
	u32 __mask = __duel->cold ? __duel->lanes - 1 : 0;		\
	u64 __start = ktime_get_ns();					\
									\
	for (__i = 0; __i < __rounds; __i++) {				\
		(lane) = __i & __mask;					\
		if (unlikely(fails))					\
			__duel->b->failed = true;			\
	}								\
	duel_end_batch(__duel, __side, __rounds, ktime_get_ns() - __start); \
} while (0)

/* partners.c: a thread on each of the other CPUs, that spins until it is given work */
struct partner {
	void (*work)(void *data);
	void *data;
	struct task_struct *task;
} ____cacheline_aligned;

#define MAX_PARTNERS	(MAX_LANES - 1)

extern struct partner partners[MAX_PARTNERS];
extern u32 nr_partners;

void with_partners(struct bench *b, void (*rows)(struct bench *b));
void duel_in_a_crowd(struct duel *duel, bool (*fails)(enum side side, u32 lane));

/* How many operations the rows for a busy client have in flight. */
#define BURST		16

/* Half of a burst. Returns true if it has failed. */
typedef bool burst_fn(enum side side, u32 lane, u32 count);

const char *burst_name(u32 count);
void duel_in_bursts(struct duel *duel, u32 count, burst_fn *begin, burst_fn *end);

static inline void partner_start(struct partner *partner, void (*work)(void *data), void *data)
{
	partner->data = data;
	/* Pairs with the load in its loop. */
	smp_store_release(&partner->work, work);
}

static inline void partner_wait(struct partner *partner)
{
	/* Pairs with the store in its loop. */
	while (smp_load_acquire(&partner->work))
		cpu_relax();
}

/* main.c */
struct fragbuf *bench_alloc(struct bench *b, size_t size, size_t frag_size,
			    enum dma_data_direction dir);

/* The rows, in the order in which they are printed. */
void bench_counted_requests(struct bench *b);
void bench_timed_requests(struct bench *b);
void bench_scale(struct bench *b);
void bench_pools(struct bench *b);
void bench_mr_pools(struct bench *b);
void bench_buffers(struct bench *b);
void bench_messages(struct bench *b);
void bench_io(struct bench *b);
void bench_footprint(struct bench *b);
/* These have no baseline. They set one use of fragbuf beside another. */
void bench_long_ios(struct bench *b);
void bench_large_pool_buffers(struct bench *b);
void bench_large_buffers(struct bench *b);
void bench_wraps(struct bench *b);

#endif /* FRAGBUF_BENCH_H */
