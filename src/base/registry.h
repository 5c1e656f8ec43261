/* SPDX-License-Identifier: GPL-2.0 */
/* The list of pools: for their device's removal, and for debugfs. */
#ifndef FRAGBUF_REGISTRY_H
#define FRAGBUF_REGISTRY_H

#include <linux/atomic.h>
#include <linux/seq_file.h>
#include <rdma/ib_verbs.h>

#include "stats.h"
#include "trace.h"

struct fragbuf_entry;

/**
 * struct fragbuf_entry_ops - a kind of pool; both run under the registry's mutex
 * @kill: free what is idle and refuse gets from now on; may be repeated
 * @show: print " key=value" pairs
 */
struct fragbuf_entry_ops {
	void (*kill)(struct fragbuf_entry *entry);
	void (*show)(struct fragbuf_entry *entry, struct seq_file *seq);
};

/* What every kind of pool has. Only @dev is read on a fast path. */
struct fragbuf_entry {
	struct ib_device *dev;
	const struct fragbuf_entry_ops *ops;
	struct list_head link;
	bool removed;
	char name[FRAGBUF_NAME_LEN];
	atomic_long_t misses;
	atomic_long_t waits;
	atomic_long_t failures;
};

static inline void fragbuf_entry_miss(struct fragbuf_entry *entry)
{
	atomic_long_inc(&entry->misses);
	fragbuf_count(FRAGBUF_MISSES, 1);
}

static inline void fragbuf_entry_wait(struct fragbuf_entry *entry, u32 count)
{
	atomic_long_inc(&entry->waits);
	fragbuf_count(FRAGBUF_WAITS, 1);
	trace_fragbuf_pool_wait(entry->name, count, 0);
}

static inline int fragbuf_entry_fail(struct fragbuf_entry *entry, u32 count, int err)
{
	atomic_long_inc(&entry->failures);
	fragbuf_count(FRAGBUF_FAILURES, 1);
	trace_fragbuf_pool_fail(entry->name, count, err);
	return err;
}

int fragbuf_entry_add(struct fragbuf_entry *entry, struct ib_device *dev, const char *name,
		      const struct fragbuf_entry_ops *ops);
void fragbuf_entry_del(struct fragbuf_entry *entry);
int fragbuf_registry_init(void);
void fragbuf_registry_exit(void);

#endif /* FRAGBUF_REGISTRY_H */
