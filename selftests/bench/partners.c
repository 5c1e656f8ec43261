// SPDX-License-Identifier: GPL-2.0
/* Threads on the other CPUs, for the rows that need several. */
#include <linux/cpu.h>
#include <linux/kthread.h>

#include "bench.h"

#define CROWD_ROUNDS	256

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

static u32 partners_rounds(void)
{
	u32 sum = 0, i;

	for (i = 0; i < nr_partners; i++)
		sum += READ_ONCE(crowd.done[i].rounds);
	return sum;
}

/*
 * All CPUs' rounds count, so that one which hogs a lock gains nothing. A batch is repeated if
 * some stood still, as a virtual CPU does that has no real one.
 */
static void crowded_batch(struct duel *duel, enum side side)
{
	u32 even = CROWD_ROUNDS * nr_partners, others, i;
	unsigned long deadline = jiffies + HZ / 4;
	u64 ns;

	WRITE_ONCE(crowd.side, side);
	do {
		cond_resched();
		others = partners_rounds();
		ns = ktime_get_ns();
		for (i = 0; i < CROWD_ROUNDS; i++)
			if (unlikely(crowd.fails(side, 0)))
				duel->b->failed = true;
		ns = ktime_get_ns() - ns;
		others = partners_rounds() - others;
	} while ((others < even / 2 || others > 2 * even) && time_before(jiffies, deadline));
	duel_end_batch(duel, side, (CROWD_ROUNDS + others) / (nr_partners + 1), ns);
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

/* For a row's name. While there are partners, a burst is ended on another CPU. */
const char *burst_name(u32 count)
{
	static char name[32];

	snprintf(name, sizeof(name), ", %u at once%s", count, nr_partners ? ", 2 CPUs" : "");
	return name;
}

/* What one CPU hands to another to end. */
static struct {
	burst_fn *end;
	enum side side;
	u32 lane, count;
	bool failed;
} ____cacheline_aligned parcel;

static void end_parcel(void *unused)
{
	if (parcel.end(parcel.side, parcel.lane, parcel.count))
		parcel.failed = true;
}

static noinline bool burst(enum side side, u32 lane, u32 count, burst_fn *begin, burst_fn *end)
{
	bool failed = begin(side, lane, count);

	if (!nr_partners)
		return end(side, lane, count) || failed;
	parcel = (typeof(parcel)){ end, side, lane, count };
	partner_start(partners, end_parcel, NULL);
	partner_wait(partners);
	return parcel.failed || failed;
}

/*
 * Takes all turns. A round begins @count operations, and then ends them. On two CPUs, both sides
 * include handing the burst over, and waiting for the other CPU.
 */
void duel_in_bursts(struct duel *duel, u32 count, burst_fn *begin, burst_fn *end)
{
	u32 i;

	duel->shared = nr_partners;
	duel->ops[OURS] = count;
	duel->ops[BASELINE] = count;
	while (duel_next_turn(duel)) {
		BATCH(duel, OURS, i, burst(OURS, i, count, begin, end));
		BATCH(duel, BASELINE, i, burst(BASELINE, i, count, begin, end));
	}
}
