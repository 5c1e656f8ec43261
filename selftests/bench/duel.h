/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Timing on a real processor, whose speed drifts: fragbuf and its baselines take
 * turns in short batches, and each turn gives one ratio.
 *
 * A duel has several equal sets of objects, its lanes. A hot batch repeats the
 * operation on the first. A cold batch empties the caches, and then does it once
 * on each.
 */
#ifndef FRAGBUF_BENCH_DUEL_H
#define FRAGBUF_BENCH_DUEL_H

#include "bench.h"

#define MAX_LANES	64
#define TURNS		25

/* With two baselines, the faster one counts. */
enum side { OURS, BASELINE, OTHER_BASELINE, NR_SIDES };

struct duel {
	struct bench *b;
	char name[64];
	const char *against[NR_SIDES];
	u32 target;		/* a percentage, or 0 */
	u32 lanes;		/* a power of two; 0 for no cold row */
	u32 ops;		/* operations in one round, if several */

	bool cold;
	u32 turn;
	u32 rounds[NR_SIDES];
	u64 ps[NR_SIDES][TURNS];
};

__printf(6, 7) struct duel *duel_start(struct bench *b, u32 lanes, u32 ops, u32 target,
				       const char *against, const char *fmt, ...);
bool duel_next_turn(struct duel *duel);
u32 duel_begin_batch(struct duel *duel, enum side side);
void duel_end_batch(struct duel *duel, enum side side, u32 rounds, u64 ns);

/* One batch of @body, which finds its objects by the variable @lane. */
#define BATCH(of, which, lane, body) do {				\
	struct duel *__duel = (of);					\
	enum side __side = (which);					\
	u32 __rounds = duel_begin_batch(__duel, __side), __i;		\
	u32 __mask = __duel->cold ? __duel->lanes - 1 : 0;		\
	u64 __start = ktime_get_ns();					\
									\
	for (__i = 0; __i < __rounds; __i++) {				\
		(lane) = __i & __mask;					\
		body;							\
	}								\
	duel_end_batch(__duel, __side, __rounds, ktime_get_ns() - __start); \
} while (0)

int duels_begin(void);
void duels_end(void);

/* partners.c: a thread on each of the other CPUs, that spins until it is given work */
struct partner {
	void (*work)(void *data);
	void *data;
	struct task_struct *task;
} ____cacheline_aligned;

#define MAX_PARTNERS	63

extern struct partner partners[MAX_PARTNERS];
extern u32 nr_partners;

void with_partners(struct bench *b, void (*rows)(struct bench *b));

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

void time_pools(struct bench *b);
void time_messages(struct bench *b);
void time_choice(struct bench *b);
void time_io(struct bench *b);

#endif /* FRAGBUF_BENCH_DUEL_H */
