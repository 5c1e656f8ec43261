// SPDX-License-Identifier: GPL-2.0
/* Counters for the whole module, and its debugfs folder. */
#include <linux/debugfs.h>
#include <fragbuf/stats.h>

#include "../compat/compat.h"
#include "../compat/fault.h"
#include "stats.h"
#include "work.h"

DEFINE_PER_CPU(struct fragbuf_stats, fragbuf_stats);

struct dentry *fragbuf_debugfs;

/* Failures by errno. Entry 0 counts values that are no errno, which a driver might return. */
static atomic_long_t failures[EHWPOISON + 1];

/* Counts @err and returns it. Only a public function calls this, so nothing is counted twice. */
int fragbuf_failed(int err)
{
	fragbuf_count(FRAGBUF_FAILURES, 1);
	atomic_long_inc(&failures[(unsigned int)-err < ARRAY_SIZE(failures) ? -err : 0]);
	return err;
}

static long total(enum fragbuf_counter counter)
{
	long sum = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		sum += READ_ONCE(per_cpu(fragbuf_stats, cpu).counter[counter]);
	return sum;
}

void fragbuf_get_usage(struct fragbuf_usage *usage)
{
	fragbuf_flush_work();

	usage->buffers = total(FRAGBUF_BUFFERS);
	usage->bytes = total(FRAGBUF_BYTES);
	usage->mappings = total(FRAGBUF_MAPPINGS);
	usage->mrs = total(FRAGBUF_MRS);
	usage->pinned_pages = total(FRAGBUF_PINNED);
	usage->ios = total(FRAGBUF_IOS);
	usage->stuck_mrs = total(FRAGBUF_STUCK_MRS);
	usage->regions = total(FRAGBUF_REGIONS);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_get_usage);

/* Prints "4096:12,65536:3", or "-". */
void fragbuf_show_sizes(struct seq_file *seq, const unsigned long *sizes)
{
	const char *comma = "";
	int i;

	for (i = 0; i < FRAGBUF_NR_SIZES; i++) {
		if (!sizes[i])
			continue;
		seq_printf(seq, "%s%lu:%lu", comma, BIT(i), sizes[i]);
		comma = ",";
	}
	if (!*comma)
		seq_putc(seq, '-');
}

/* Prints "-EAGAIN:12,-ENOMEM:3", or "-". */
static void show_failures(struct seq_file *seq)
{
	const char *comma = "";
	int i;

	for (i = 0; i < ARRAY_SIZE(failures); i++) {
		long count = atomic_long_read(&failures[i]);

		if (!count)
			continue;
		if (i)
			seq_printf(seq, "%s%pe:%ld", comma, ERR_PTR(-i), count);
		else
			seq_printf(seq, "other:%ld", count);
		comma = ",";
	}
	if (!*comma)
		seq_putc(seq, '-');
}

static int stats_show(struct seq_file *seq, void *unused)
{
	static const char * const names[FRAGBUF_NR_COUNTERS] = {
		[FRAGBUF_BUFFERS]	= "buffers",
		[FRAGBUF_BYTES]		= "bytes",
		[FRAGBUF_MAPPINGS]	= "mappings",
		[FRAGBUF_MRS]		= "mrs",
		[FRAGBUF_PINNED]	= "pinned_pages",
		[FRAGBUF_HITS]		= "hits",
		[FRAGBUF_MISSES]	= "misses",
		[FRAGBUF_WAITS]		= "waits",
		[FRAGBUF_FAILURES]	= "failures",
		[FRAGBUF_STUCK_MRS]	= "stuck_mrs",
		[FRAGBUF_IOS]		= "ios",
		[FRAGBUF_IO_MAPS]	= "io_maps",
		[FRAGBUF_IO_BYTES]	= "io_bytes",
		[FRAGBUF_IO_ABORTS]	= "io_aborts",
		[FRAGBUF_REGIONS]	= "regions",
		[FRAGBUF_REGION_BYTES]	= "region_bytes",
		[FRAGBUF_REGION_MAPS]	= "region_maps",
	};
	unsigned long sizes[FRAGBUF_NR_SIZES] = {};
	int cpu, i;

	for (i = 0; i < FRAGBUF_NR_COUNTERS; i++)
		seq_printf(seq, "%s %ld\n", names[i], total(i));

	for_each_possible_cpu(cpu)
		for (i = 0; i < FRAGBUF_NR_SIZES; i++)
			sizes[i] += READ_ONCE(per_cpu(fragbuf_stats, cpu).sizes[i]);
	seq_puts(seq, "frag_sizes ");
	fragbuf_show_sizes(seq, sizes);
	seq_puts(seq, "\nfailure_causes ");
	show_failures(seq);
	seq_putc(seq, '\n');
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(stats);

void fragbuf_stats_init(void)
{
	fragbuf_debugfs = debugfs_create_dir(FRAGBUF_NAME, NULL);
	debugfs_create_file("stats", 0444, fragbuf_debugfs, NULL, &stats_fops);
	fragbuf_fault_init(fragbuf_debugfs);
}

void fragbuf_stats_exit(void)
{
	debugfs_remove_recursive(fragbuf_debugfs);
}
