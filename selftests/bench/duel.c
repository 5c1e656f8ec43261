// SPDX-License-Identifier: GPL-2.0
/* The turns of a duel, and its rows. */
#include <linux/module.h>
#include <linux/sort.h>
#include <linux/vmalloc.h>

#include "duel.h"

/* Long against the clock's steps, and short against the scheduler's. */
#define HOT_BATCH_NS	50000

static unsigned int cache_mib = 64;
module_param(cache_mib, uint, 0400);
MODULE_PARM_DESC(cache_mib, "MiB that are read to empty the caches; 0 leaves out the cold rows");

static u8 *ballast;
static struct duel the_duel;

int duels_begin(void)
{
	ballast = cache_mib ? vzalloc((size_t)cache_mib * SZ_1M) : NULL;
	return cache_mib && !ballast ? -ENOMEM : 0;
}

void duels_end(void)
{
	vfree(ballast);
}

static void sweep(void *unused)
{
	size_t at;

	for (at = 0; at < (size_t)cache_mib * SZ_1M; at += 64)
		READ_ONCE(ballast[at]);
}

static void empty_caches(void)
{
	u32 i;

	for (i = 0; i < nr_partners; i++)
		partner_start(&partners[i], sweep, NULL);
	sweep(NULL);
	for (i = 0; i < nr_partners; i++)
		partner_wait(&partners[i]);
}

struct duel *duel_start(struct bench *b, u32 lanes, u32 ops, u32 target, const char *against,
			const char *fmt, ...)
{
	struct duel *duel = &the_duel;
	va_list args;

	memset(duel, 0, sizeof(*duel));
	duel->b = b;
	duel->lanes = lanes;
	duel->ops = ops;
	duel->target = target;
	duel->against[BASELINE] = against;
	va_start(args, fmt);
	vsnprintf(duel->name, sizeof(duel->name), fmt, args);
	va_end(args);
	return duel;
}

/* The first turns only find how many rounds fill a hot batch, and bring the lanes into use. */
#define WARM_UP		16

u32 duel_begin_batch(struct duel *duel, enum side side)
{
	cond_resched();
	if (!duel->cold)
		return duel->rounds[side] ?: 1;
	if (duel->turn > WARM_UP)
		empty_caches();
	return duel->lanes;
}

void duel_end_batch(struct duel *duel, enum side side, u32 rounds, u64 ns)
{
	if (duel->turn > WARM_UP)
		duel->ps[side][duel->turn - WARM_UP - 1] = div_u64(1000 * ns, rounds * duel->ops);
	else if (ns < HOT_BATCH_NS)
		duel->rounds[side] = 2 * rounds;
}

static int by_value(const void *a, const void *b)
{
	return (*(const u64 *)a > *(const u64 *)b) - (*(const u64 *)a < *(const u64 *)b);
}

static u64 median(const u64 *values)
{
	u64 sorted[TURNS];

	memcpy(sorted, values, sizeof(sorted));
	sort(sorted, TURNS, sizeof(*sorted), by_value, NULL);
	return sorted[TURNS / 2];
}

static void print_row(const struct duel *duel)
{
	u64 ours = median(duel->ps[OURS]), other = median(duel->ps[OTHER_BASELINE]);
	enum side best = other && other < median(duel->ps[BASELINE]) ? OTHER_BASELINE : BASELINE;
	u64 theirs = median(duel->ps[best]), shares[TURNS];
	struct seq_file *seq = duel->b->seq;
	int i;

	for (i = 0; i < TURNS; i++)
		shares[i] = DIV64_U64_ROUND_CLOSEST(100 * duel->ps[OURS][i],
						    duel->ps[best][i] ?: 1);
	sort(shares, TURNS, sizeof(*shares), by_value, NULL);

	seq_printf(seq, "%-39s %-4s %7llu.%llu %7llu.%llu %-13s %4llu%% %3llu-%llu", duel->name,
		   duel->cold ? "cold" : "hot", ours / 1000, ours / 100 % 10, theirs / 1000,
		   theirs / 100 % 10, duel->against[best], shares[TURNS / 2], shares[TURNS / 4],
		   shares[TURNS - 1 - TURNS / 4]);
	if (duel->target)
		seq_printf(seq, " %4u%% %s", duel->target,
			   shares[TURNS / 2] <= duel->target ? "met" : "MISSED");
	seq_putc(seq, '\n');
}

/* Prints a row after the hot turns, and one after the cold. False when there are no more. */
bool duel_next_turn(struct duel *duel)
{
	if (duel->b->failed) {
		seq_printf(duel->b->seq, "%-44s does not fit this machine or device\n", duel->name);
		duel->b->failed = false;
		return false;
	}
	if (duel->turn++ < WARM_UP + TURNS)
		return true;

	print_row(duel);
	if (duel->cold || !duel->lanes || !cache_mib)
		return false;
	duel->cold = true;
	duel->turn = WARM_UP - 1;
	return true;
}
