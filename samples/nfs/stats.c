// SPDX-License-Identifier: GPL-2.0
/* A transport's counters: the kernel's line of /proc/self/mountstats, and the rest in debugfs. */
#include <linux/debugfs.h>
#include <linux/seq_file.h>

#include "rpcfb.h"

/* nfs-utils reads the line by position, and cannot show any mount if it has another tag. */
void rpcfb_print_stats(struct rpc_xprt *xprt, struct seq_file *seq)
{
	const struct rpcfb_xprt *fx = rpcfb_xprt(xprt);
	const struct rpcfb_stats *stats = &fx->stats;
	unsigned long idle = xprt_connected(xprt) ? jiffies - xprt->last_used : 0;
	const u64 fields[] = {
		fx->local_port, xprt->stat.bind_count, xprt->stat.connect_count,
		xprt->stat.connect_time / HZ, idle / HZ,
		xprt->stat.sends, xprt->stat.recvs, xprt->stat.bad_xids,
		xprt->stat.req_u, xprt->stat.bklog_u,
		stats->read.segments, stats->write.segments, stats->reply.segments,
		stats->offered, stats->written, stats->copied_out, stats->copied_in,
		atomic_long_read(&stats->allocated),
		stats->refused, stats->bad_messages, stats->long_calls,
		/* MRs recovered, orphaned and allocated, which only fragbuf knows. */
		0, 0, 0,
		atomic_long_read(&stats->local_invalidations), stats->waits + stats->set_aside,
		/* The kernel no longer uses the last one. */
		0,
	};
	int i;

	seq_puts(seq, "\txprt:\trdma");
	for (i = 0; i < ARRAY_SIZE(fields); i++)
		seq_printf(seq, " %llu", fields[i]);
	seq_putc(seq, '\n');
}

static int counters_show(struct seq_file *seq, void *unused)
{
	const struct rpcfb_xprt *fx = seq->private;
	const struct rpcfb_stats *stats = &fx->stats;

	seq_printf(seq, "port %u\nserver %pISpc\n", fx->local_port, &fx->xprt.addr);
	seq_printf(seq, "read_chunks %lu\nwrite_chunks %lu\nreply_chunks %lu\n",
		   stats->read.chunks, stats->write.chunks, stats->reply.chunks);
	seq_printf(seq, "remote_invalidations %lu\ncallbacks %lu\nset_aside %lu\nbatched %lu\n",
		   stats->remote_invalidations, stats->callbacks, stats->set_aside, stats->batched);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(counters);

struct dentry *rpcfb_create_counters(struct rpcfb_xprt *fx, struct dentry *directory)
{
	static atomic_t serial;
	char name[sizeof("4294967295")];

	snprintf(name, sizeof(name), "%u", atomic_inc_return(&serial));
	return debugfs_create_file(name, 0444, directory, fx, &counters_fops);
}
