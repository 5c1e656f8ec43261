// SPDX-License-Identifier: GPL-2.0
/* Freeing a buffer: dropping a reference, and recycling or releasing after the last. */
#include "dma.h"

/* Drops a reference. The last one leaves the count at 1, ready for a recycled buffer's user. */
static inline bool last_ref(struct fragbuf *buf)
{
	/* Only the user adds references, so a sole one needs no atomic operation. */
	if (likely(refcount_read(&buf->refs) == 1)) {
		smp_acquire__after_ctrl_dep();
		return true;
	}
	if (!refcount_dec_and_test(&buf->refs))
		return false;
	refcount_set(&buf->refs, 1);
	return true;
}

/* Freeing a slice may free its parent. This is a loop because slices nest to any depth. */
static __always_inline void put(struct fragbuf *buf, enum fragbuf_context ctx)
{
	while (buf && last_ref(buf)) {
		if (likely(buf->flags & FRAGBUF_F_POOLED)) {
			fragbuf_recycle_for_other(buf);
			fragbuf_pool_core_put(buf->core, &buf->item, ctx);
			return;
		}
		buf = buf->release(buf, ctx);
	}
}

void fragbuf_put(struct fragbuf *buf, enum fragbuf_context ctx)
{
	put(buf, ctx);
}

/* Marks the buffer as freed by its user. Returns false for no buffer, or for a second free. */
static inline bool give_up(struct fragbuf *buf, unsigned long caller)
{
	if (IS_ERR_OR_NULL(buf) || !fragbuf_is_out(&buf->item, "a buffer", caller))
		return false;
	buf->item.state = FRAGBUF_ITEM_USED;
	return true;
}

void fragbuf_free(struct fragbuf *buf)
{
	if (give_up(buf, _RET_IP_))
		put(buf, fragbuf_free_context(buf));
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_free);

void fragbuf_free_sync(struct fragbuf *buf)
{
	might_sleep();
	if (give_up(buf, _RET_IP_))
		fragbuf_put(buf, FRAGBUF_MAY_LOCK_PAGES);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_free_sync);
