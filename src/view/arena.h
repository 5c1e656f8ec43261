/* SPDX-License-Identifier: GPL-2.0 */
/* Arenas: equal slices of one buffer, made in advance and kept on a free list. */
#ifndef FRAGBUF_ARENA_H
#define FRAGBUF_ARENA_H

#include <linux/kref.h>
#include <linux/list.h>
#include <linux/spinlock.h>

struct fragbuf_arena {
	struct fragbuf *memory;
	struct kref refs;		/* the handle and each slot */
	spinlock_t lock;		/* for dead and idle */
	bool dead;
	struct list_head idle;
};

#endif /* FRAGBUF_ARENA_H */
