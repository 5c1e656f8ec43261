/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An object is something that a client has made on a device, such as a pool or an I/O. Each
 * device lists its objects, to notify them of its removal, show them and report leaks.
 */
#ifndef FRAGBUF_OBJECT_H
#define FRAGBUF_OBJECT_H

#include <linux/jiffies.h>
#include <linux/seq_file.h>

#include "dev.h"

struct fragbuf_object;

/**
 * struct fragbuf_object_ops - a kind of object
 * @kind: its name
 * @is_pool: it is listed in the file "pools", and not in "objects"
 * @show: print " key=value" pairs. Called under the device's lock, as is @lent.
 * @lends: the name of what it lends, or NULL
 * @lent: how many of those are out
 * @outlives: with nothing lent, such an object is no leak when its device has gone
 * @removed: free what is idle, refuse gets, and wait for no client. May be NULL.
 * @gone: let go of the device, whose MRs reach nothing any more. May be NULL.
 *
 * The last two are called only for a watching object, under the device's removal mutex.
 */
struct fragbuf_object_ops {
	const char *kind;
	bool is_pool;
	void (*show)(struct fragbuf_object *object, struct seq_file *seq);
	const char *lends;
	u32 (*lent)(struct fragbuf_object *object);
	bool outlives;
	void (*removed)(struct fragbuf_object *object);
	void (*gone)(struct fragbuf_object *object);
};

/**
 * struct fragbuf_object - the part that every object embeds; starts zeroed
 * @dev: its device, on whose record it holds a reference
 * @ops: its kind
 * @link: in the objects of @dev
 * @watching: it is told of the removal; cleared under the removal mutex
 * @reported: the kernel log has named it as left over
 * @module: who made it
 */
struct fragbuf_object {
	struct fragbuf_dev *dev;
	const struct fragbuf_object_ops *ops;
	struct list_head link;
	bool watching;
	bool reported;
	char module[FRAGBUF_NAME_LEN];
};

/* object.c */
void fragbuf_object_add(struct fragbuf_object *object, struct fragbuf_dev *dev,
			const struct fragbuf_object_ops *ops, const char *module);
void fragbuf_object_del(struct fragbuf_object *object);
int fragbuf_object_watch(struct fragbuf_object *object);
void fragbuf_object_unwatch(struct fragbuf_object *object);
void fragbuf_visit_objects(struct fragbuf_dev *dev,
			   void (*fn)(struct fragbuf_object *object, void *arg), void *arg);
void fragbuf_notify_objects(struct fragbuf_dev *dev, bool gone);

/* report.c */
void fragbuf_report_held(struct fragbuf_dev *dev, bool unloading);
void fragbuf_report_init(void);

/* Prints an object's state and how long it has had it. @since is in jiffies. */
static inline void fragbuf_show_state(struct seq_file *seq, const char *state, unsigned long since)
{
	seq_printf(seq, " state=%s age_ms=%llu", state,
		   div_u64((u64)(jiffies - since) * MSEC_PER_SEC, HZ));
}

#endif /* FRAGBUF_OBJECT_H */
