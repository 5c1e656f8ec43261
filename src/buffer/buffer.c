// SPDX-License-Identifier: GPL-2.0
/* The one struct behind every kind of buffer: its table, its lifetime. */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/workqueue.h>

#include "buffer.h"
#include "../base/memory.h"

static void free_table(struct fragbuf *buf)
{
	if (buf->flags & FRAGBUF_F_INLINE)
		return;
	/* kvfree() insists on a context that only vfree() needs. */
	if (is_vmalloc_addr(buf->sge))
		kvfree(buf->sge);
	else
		kfree(buf->sge);
}

int fragbuf_grow_table(struct fragbuf *buf, u32 slots, gfp_t gfp)
{
	/* Whole cache lines, since preps on different CPUs write their tables. */
	size_t size = L1_CACHE_ALIGN(slots * FRAGBUF_SLOT_SIZE);
	struct ib_sge *table = fragbuf_kvmalloc(size, gfp);

	if (!table)
		return -ENOMEM;
	if (buf->sge) {
		memcpy(table, buf->sge, buf->nr_frags * sizeof(*buf->sge));
		memcpy(table + slots, buf->frag, buf->nr_frags * sizeof(*buf->frag));
		free_table(buf);
	}
	buf->flags &= ~FRAGBUF_F_INLINE;
	fragbuf_set_table(buf, table, slots);
	return 0;
}

static LLIST_HEAD(deferred);

static void finish_deferred(struct work_struct *work)
{
	struct fragbuf *buf, *next;

	llist_for_each_entry_safe(buf, next, llist_del_all(&deferred), later) {
		buf->release(buf, true);
		cond_resched();
	}
}

static DECLARE_WORK(deferred_work, finish_deferred);

/* Leaves the end of a release, which must not touch the device, to a worker. */
void fragbuf_defer(struct fragbuf *buf, struct fragbuf *(*finish)(struct fragbuf *, bool))
{
	buf->release = finish;
	if (llist_add(&buf->later, &deferred))
		queue_work(fragbuf_wq, &deferred_work);
}

struct fragbuf *__fragbuf_dispose(struct fragbuf *buf, bool may_sleep)
{
	if (!may_sleep && is_vmalloc_addr(buf->sge)) {
		fragbuf_defer(buf, __fragbuf_dispose);
		return NULL;
	}
	free_table(buf);
	return fragbuf_delete(buf);
}

/* Leaves the count at 1 for the release, so that a recycled buffer is ready. */
static __always_inline bool last_ref(struct fragbuf *buf)
{
	/* Only the holder adds references, so a sole one needs no atomic operation. */
	if (likely(refcount_read(&buf->refs) == 1)) {
		smp_acquire__after_ctrl_dep();
		return true;
	}
	if (!refcount_dec_and_test(&buf->refs))
		return false;
	refcount_set(&buf->refs, 1);
	return true;
}

/* A loop and no recursion, since slices nest to any depth. */
static __always_inline void put(struct fragbuf *buf, bool may_sleep)
{
	while (buf && last_ref(buf))
		buf = buf->release(buf, may_sleep);
}

void fragbuf_put(struct fragbuf *buf, bool may_sleep)
{
	put(buf, may_sleep);
}

void fragbuf_free(struct fragbuf *buf)
{
	if (!IS_ERR(buf))
		put(buf, false);
}
EXPORT_SYMBOL_GPL(fragbuf_free);

void fragbuf_free_sync(struct fragbuf *buf)
{
	might_sleep();
	if (!IS_ERR(buf))
		fragbuf_put(buf, true);
}
EXPORT_SYMBOL_GPL(fragbuf_free_sync);

/* Makes position @start, in the first fragment, the start of the capacity. */
void fragbuf_move_head(struct fragbuf *buf, u32 start)
{
	int delta = start - fragbuf_origin(buf);

	buf->frag[0].addr += delta;
	buf->frag[0].start = start;
	buf->frag[0].len -= delta;
	buf->sge[0].addr += delta;
	buf->size -= delta;
	buf->listed = false;
}

u32 fragbuf_search(const struct fragbuf *buf, u32 offset)
{
	u32 position = fragbuf_origin(buf) + offset;
	u32 low = 0, high = buf->nr_frags - 1;

	while (low < high) {
		u32 middle = (low + high + 1) / 2;

		if (buf->frag[middle].start <= position)
			low = middle;
		else
			high = middle - 1;
	}
	return low;
}

size_t fragbuf_size(const struct fragbuf *buf)
{
	return buf->size;
}
EXPORT_SYMBOL_GPL(fragbuf_size);

size_t fragbuf_len(const struct fragbuf *buf)
{
	return buf->len;
}
EXPORT_SYMBOL_GPL(fragbuf_len);

u32 fragbuf_nr_frags(const struct fragbuf *buf)
{
	return buf->nr_frags;
}
EXPORT_SYMBOL_GPL(fragbuf_nr_frags);

size_t fragbuf_contig_len(const struct fragbuf *buf, size_t offset)
{
	return offset < buf->size ? fragbuf_piece_first(buf, offset, buf->size - offset).len : 0;
}
EXPORT_SYMBOL_GPL(fragbuf_contig_len);
