/* SPDX-License-Identifier: GPL-2.0 */
/* The list of pools of both kinds: for their device's removal, and for debugfs. */
#ifndef FRAGBUF_REGISTRY_H
#define FRAGBUF_REGISTRY_H

#include <linux/atomic.h>
#include <linux/completion.h>
#include <linux/seq_file.h>
#include <rdma/ib_verbs.h>

#include "stats.h"
#include "trace.h"

/* What a pool has not needed for a whole period of this length is given back. */
#define FRAGBUF_TRIM_PERIOD	(10 * HZ)
/* A get that has waited this long names its pool in the kernel log. */
#define FRAGBUF_LONG_WAIT	(10 * HZ)

struct fragbuf_pool_common;

/**
 * struct fragbuf_pool_ops - a kind of pool
 * @shut_down: refuse gets from now on, and return once all that is idle has been
 *	freed. A removal and the pool's owner may both call it, also at once.
 * @show: print " key=value" pairs
 */
struct fragbuf_pool_ops {
	void (*shut_down)(struct fragbuf_pool_common *common);
	void (*show)(struct fragbuf_pool_common *common, struct seq_file *seq);
};

/**
 * struct fragbuf_pool_common - what every kind of pool has
 * @dev: its device; the only field that a fast path reads
 * @ops: its kind
 * @link: in the registry
 * @removed: the removal of @dev has found it; under the registry's mutex
 * @removal_done: and has finished with it
 * @wait_logged: a long wait has been reported, and the pool has had waiters ever
 *	since; under the pool's lock
 * @name: printable, and without blanks
 * @misses: gets that found too little idle
 * @waits: gets that slept
 * @failures: gets that failed
 */
struct fragbuf_pool_common {
	struct ib_device *dev;
	const struct fragbuf_pool_ops *ops;
	struct list_head link;
	bool removed;
	bool wait_logged;
	struct completion removal_done;
	char name[FRAGBUF_NAME_LEN];
	atomic_long_t misses;
	atomic_long_t waits;
	atomic_long_t failures;
};

static inline void fragbuf_note_miss(struct fragbuf_pool_common *common)
{
	atomic_long_inc(&common->misses);
	fragbuf_count(FRAGBUF_MISSES, 1);
}

static inline void fragbuf_note_wait(struct fragbuf_pool_common *common, u32 count)
{
	atomic_long_inc(&common->waits);
	fragbuf_count(FRAGBUF_WAITS, 1);
	trace_fragbuf_pool_wait(common->name, count, 0);
}

static inline int fragbuf_note_failure(struct fragbuf_pool_common *common, u32 count, int err)
{
	atomic_long_inc(&common->failures);
	fragbuf_count(FRAGBUF_FAILURES, 1);
	trace_fragbuf_pool_fail(common->name, count, err);
	return err;
}

void fragbuf_show_gets(struct fragbuf_pool_common *common, struct seq_file *seq,
		       unsigned long hits);
void fragbuf_note_long_wait(struct fragbuf_pool_common *common, unsigned long since,
			    const char *what);
void fragbuf_format_name(char name[FRAGBUF_NAME_LEN], const char *given);
int fragbuf_registry_add(struct fragbuf_pool_common *common, struct ib_device *dev,
			 const char *name, const struct fragbuf_pool_ops *ops);
void fragbuf_registry_del(struct fragbuf_pool_common *common);
int fragbuf_registry_init(void);
void fragbuf_registry_exit(void);

#endif /* FRAGBUF_REGISTRY_H */
