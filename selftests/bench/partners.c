// SPDX-License-Identifier: GPL-2.0
/* Threads on the other CPUs, for the rows that need several. */
#include <linux/cpu.h>
#include <linux/kthread.h>

#include "bench.h"

struct partner partners[MAX_PARTNERS];
u32 nr_partners;

struct call {
	struct bench *b;
	void (*rows)(struct bench *b);
};

static int partner_loop(void *data)
{
	struct partner *partner = data;
	u32 idle = 0;

	while (++idle % 1024 || (cond_resched(), !kthread_should_stop())) {
		/* Pairs with partner_start(). */
		void (*work)(void *data) = smp_load_acquire(&partner->work);

		if (!work) {
			cpu_relax();
			continue;
		}
		work(partner->data);
		/* Pairs with partner_wait(). */
		smp_store_release(&partner->work, NULL);
	}
	return 0;
}

static long run_pinned(void *data)
{
	struct call *call = data;
	int cpu;

	for_each_online_cpu(cpu) {
		struct task_struct *task;

		if (cpu == raw_smp_processor_id() || nr_partners == MAX_PARTNERS)
			continue;
		task = kthread_create(partner_loop, &partners[nr_partners], "partner/%d", cpu);
		if (IS_ERR(task))
			break;
		kthread_bind(task, cpu);
		partners[nr_partners++].task = task;
		wake_up_process(task);
	}

	if (nr_partners)
		call->rows(call->b);
	while (nr_partners)
		kthread_stop(partners[--nr_partners].task);
	return 0;
}

/* Calls @rows on one CPU, while each of the others has a partner; with one CPU, not at all. */
void with_partners(struct bench *b, void (*rows)(struct bench *b))
{
	struct call call = { .b = b, .rows = rows };

	work_on_cpu(cpumask_first(cpu_online_mask), run_pinned, &call);
}

static struct {
	bool (*fails)(enum side side, u32 lane);
	enum side side;		/* what the partners run meanwhile, or NR_SIDES for them to stop */
	struct {
		u32 rounds;
	} ____cacheline_aligned done[MAX_PARTNERS];
} crowd;

static void keep_running(void *data)
{
	u32 nr = (struct partner *)data - partners;
	enum side side;

	while ((side = READ_ONCE(crowd.side)) != NR_SIDES) {
		crowd.fails(side, nr + 1);
		WRITE_ONCE(crowd.done[nr].rounds, crowd.done[nr].rounds + 1);
		cond_resched();
	}
}

/* A batch is repeated if a partner stood still, as a virtual CPU does that has no real one. */
static void crowded_batch(struct duel *duel, enum side side)
{
	unsigned long deadline = jiffies + HZ;
	u32 before, rounds, lane;

	WRITE_ONCE(crowd.side, side);
	do {
		before = READ_ONCE(crowd.done[0].rounds);
		rounds = duel->rounds[side];
		BATCH(duel, side, lane, crowd.fails(side, lane));
	} while (READ_ONCE(crowd.done[0].rounds) - before <= rounds / 4 &&
		 time_before(jiffies, deadline));
}

/* Takes all turns on lane 0, while each partner does the same on a lane of its own. */
void duel_in_a_crowd(struct duel *duel, bool (*fails)(enum side side, u32 lane))
{
	u32 i;

	duel->shared = true;
	crowd.fails = fails;
	WRITE_ONCE(crowd.side, duel->b->failed ? NR_SIDES : OURS);
	for (i = 0; i < nr_partners; i++)
		partner_start(&partners[i], keep_running, &partners[i]);
	while (duel_next_turn(duel)) {
		crowded_batch(duel, OURS);
		crowded_batch(duel, BASELINE);
	}
	WRITE_ONCE(crowd.side, NR_SIDES);
	for (i = 0; i < nr_partners; i++)
		partner_wait(&partners[i]);
}
