// SPDX-License-Identifier: GPL-2.0
/* The turns of a duel, and its rows. */
#include <linux/module.h>
#include <linux/sort.h>
#include <linux/vmalloc.h>

#include "bench.h"

/* These turns only find how many rounds fill a batch, and bring the lanes into use. */
#define WARM_UP			3

/* Long against the clock's steps, and short against the scheduler's. */
#define TIMED_BATCH_NS		100000
#define TIMED_ROW_NS		(NSEC_PER_SEC / 4)
#define MEDIAN_TURNS		25
#define FEWEST_TURNS		3

/* A lazy IOMMU flushes once in 256 unmappings, and a batch must have its share of that. */
#define COUNTED_ROUNDS		256
#define COUNTED_BATCH		4000000

static bool counted;
module_param(counted, bool, 0400);
MODULE_PARM_DESC(counted, "The clock counts instructions");

static unsigned int cache_mib = 64;
module_param(cache_mib, uint, 0400);
MODULE_PARM_DESC(cache_mib, "MiB that are read to empty the caches; 0 leaves out the cold rows");

static char rows[256];
module_param_string(rows, rows, sizeof(rows), 0600);
MODULE_PARM_DESC(rows, "Only the rows whose names have one of these texts, with | between them");

static u8 *ballast;
static struct duel the_duel;

int duels_begin(void)
{
	if (counted)
		cache_mib = 0;
	ballast = cache_mib ? vzalloc((size_t)cache_mib * SZ_1M) : NULL;
	return cache_mib && !ballast ? -ENOMEM : 0;
}

void duels_end(void)
{
	vfree(ballast);
}

bool clock_counts_instructions(void)
{
	return counted;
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

static bool is_wanted(const char *name)
{
	char copy[sizeof(rows)], *rest = copy, *text;

	strscpy(copy, rows, sizeof(copy));
	while ((text = strsep(&rest, "|")))
		if (strstr(name, text))
			return true;
	return false;
}

/* @lanes is a power of two, and 1 for no cold row. Returns NULL if the row is not wanted. */
struct duel *duel_start(struct bench *b, u32 lanes, const char *against, const char *fmt, ...)
{
	struct duel *duel = &the_duel;
	enum side side;
	va_list args;

	memset(duel, 0, sizeof(*duel));
	duel->b = b;
	duel->lanes = cache_mib ? lanes : 1;
	duel->against[BASELINE] = against;
	duel->turns = FEWEST_TURNS;
	for (side = OURS; side < NR_SIDES; side++) {
		duel->ops[side] = 1;
		duel->rounds[side] = 1;
	}
	va_start(args, fmt);
	vsnprintf(duel->name, sizeof(duel->name), fmt, args);
	va_end(args);
	b->failed = false;
	return is_wanted(duel->name) ? duel : NULL;
}

u32 duel_begin_batch(struct duel *duel, enum side side)
{
	cond_resched();
	if (!duel->cold)
		return duel->rounds[side];
	if (duel->turn > WARM_UP)
		empty_caches();
	return duel->lanes;
}

void duel_end_batch(struct duel *duel, enum side side, u32 rounds, u64 ns)
{
	u64 fit = div64_u64((u64)rounds * (counted ? COUNTED_BATCH : TIMED_BATCH_NS), ns ?: 1);

	duel->turn_ns += ns;
	if (duel->turn > WARM_UP)
		duel->ps[side][duel->turn - WARM_UP - 1] =
			div_u64(1000 * ns, rounds * duel->ops[side]);
	else if (counted)
		duel->rounds[side] = clamp_t(u64, fit, 1, COUNTED_ROUNDS);
	else
		duel->rounds[side] = clamp_t(u64, fit, duel->rounds[side], SZ_16K);
}

static int by_value(const void *a, const void *b)
{
	return (*(const u64 *)a > *(const u64 *)b) - (*(const u64 *)a < *(const u64 *)b);
}

/* The cheapest batch is the one that nothing interrupted. */
static u64 figure(const struct duel *duel, enum side side)
{
	static u64 sorted[MAX_TURNS];

	memcpy(sorted, duel->ps[side], sizeof(sorted));
	sort(sorted, duel->turns, sizeof(*sorted), by_value, NULL);
	return sorted[duel->cold || duel->shared ? duel->turns / 2 : 0];
}

/* Whether this row is the first of its table, and has to print the heading. */
bool duel_is_first(struct duel *duel)
{
	struct bench *b = duel->b;

	if (b->printed == b->table)
		return false;
	if (b->printed)
		seq_putc(b->seq, '\n');
	b->printed = b->table;
	return true;
}

/* Both figures are in thousandths. */
static void print_figures(struct duel *duel, u64 ours, u64 theirs, enum side against)
{
	u32 permille = DIV64_U64_ROUND_CLOSEST(1000 * ours, theirs ?: 1), our_rest, their_rest;

	if (duel_is_first(duel))
		seq_printf(duel->b->seq, "%-47s %-17s %10s %10s %21s%s\n", duel->b->table,
			   counted ? "(instructions)" : "(nanoseconds)", "fragbuf", "beside",
			   "share", counted ? "" : " quartiles");
	ours = div_u64_rem(ours + 50, 1000, &our_rest);
	theirs = div_u64_rem(theirs + 50, 1000, &their_rest);
	seq_printf(duel->b->seq, "%-60s %-4s %8llu.%u %8llu.%u %-13s %4u.%u%%", duel->name,
		   duel->cold ? "cold" : "", ours, our_rest / 100, theirs, their_rest / 100,
		   duel->against[against], permille / 10, permille % 10);
}

static void print_quartiles(const struct duel *duel, enum side against)
{
	static u64 shares[MAX_TURNS];
	u32 i, turns = duel->turns;

	for (i = 0; i < turns; i++)
		shares[i] = DIV64_U64_ROUND_CLOSEST(100 * duel->ps[OURS][i],
						    duel->ps[against][i] ?: 1);
	sort(shares, turns, sizeof(*shares), by_value, NULL);
	seq_printf(duel->b->seq, " %llu-%llu", shares[turns / 4], shares[turns - 1 - turns / 4]);
}

static void print_row(struct duel *duel)
{
	u64 other = figure(duel, OTHER_BASELINE);
	enum side best = other && other < figure(duel, BASELINE) ? OTHER_BASELINE : BASELINE;

	print_figures(duel, figure(duel, OURS), figure(duel, best), best);
	if (!counted)
		print_quartiles(duel, best);
	seq_putc(duel->b->seq, '\n');
}

bool duel_print_failure(const struct duel *duel)
{
	if (duel->b->failed)
		seq_printf(duel->b->seq, "%-65s a call failed: no room for it here?\n", duel->name);
	return duel->b->failed;
}

/* For a row that takes no turns. */
void duel_print_bytes(struct duel *duel, long ours, long baseline)
{
	if (duel_print_failure(duel))
		return;
	print_figures(duel, 1000ULL * max(ours, 0L), 1000ULL * max(baseline, 0L), BASELINE);
	seq_putc(duel->b->seq, '\n');
}

/* Prints a row after the hot turns, and one after the cold. False when there are no more. */
bool duel_next_turn(struct duel *duel)
{
	if (duel_print_failure(duel))
		return false;
	if (duel->turn == WARM_UP && !counted && !duel->cold)
		duel->turns = clamp_t(u64, div64_u64(TIMED_ROW_NS, duel->turn_ns ?: 1),
				      duel->shared ? MEDIAN_TURNS : FEWEST_TURNS, MAX_TURNS);
	duel->turn_ns = 0;
	if (duel->turn++ < WARM_UP + duel->turns)
		return true;

	print_row(duel);
	if (duel->cold || duel->lanes == 1)
		return false;
	duel->cold = true;
	duel->turn = WARM_UP - 1;
	duel->turns = MEDIAN_TURNS;
	return true;
}
