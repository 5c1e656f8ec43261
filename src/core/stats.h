/* SPDX-License-Identifier: GPL-2.0 */
/* Counters for the whole module, and its debugfs folder. */
#ifndef FRAGBUF_STATS_H
#define FRAGBUF_STATS_H

#include <linux/err.h>
#include <linux/log2.h>
#include <linux/percpu.h>
#include <linux/seq_file.h>

enum fragbuf_counter {
	FRAGBUF_BUFFERS,
	FRAGBUF_BYTES,
	FRAGBUF_MAPPINGS,
	FRAGBUF_MRS,
	FRAGBUF_PINNED,
	FRAGBUF_HITS,
	FRAGBUF_MISSES,
	FRAGBUF_WAITS,
	FRAGBUF_FAILURES,
	FRAGBUF_STUCK_MRS,
	FRAGBUF_IOS,
	FRAGBUF_IO_MAPS,
	FRAGBUF_IO_BYTES,
	FRAGBUF_IO_ABORTS,
	FRAGBUF_REGIONS,
	FRAGBUF_REGION_BYTES,
	FRAGBUF_REGION_MAPS,
	FRAGBUF_NR_COUNTERS
};

/* Fragments are counted by the power of two that holds them, up to FRAGBUF_MAX_SIZE. */
#define FRAGBUF_NR_SIZES	31

struct fragbuf_stats {
	long counter[FRAGBUF_NR_COUNTERS];
	unsigned long sizes[FRAGBUF_NR_SIZES];
};

DECLARE_PER_CPU(struct fragbuf_stats, fragbuf_stats);

extern struct dentry *fragbuf_debugfs;

static inline void fragbuf_count(enum fragbuf_counter counter, long delta)
{
	this_cpu_add(fragbuf_stats.counter[counter], delta);
}

static inline unsigned int fragbuf_size_class(u32 len)
{
	return fls(len - 1);
}

int __cold fragbuf_failed(int err);

static inline void *fragbuf_failed_ptr(int err)
{
	return ERR_PTR(fragbuf_failed(err));
}

void fragbuf_show_sizes(struct seq_file *seq, const unsigned long *sizes);
void fragbuf_stats_init(void);
void fragbuf_stats_exit(void);

#endif /* FRAGBUF_STATS_H */
