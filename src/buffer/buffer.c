// SPDX-License-Identifier: GPL-2.0
/* The one struct behind every kind of buffer: its table of fragments, and its lifetime. */
#include <linux/mm.h>
#include <linux/slab.h>

#include "../base/memory.h"
#include "buffer.h"

int fragbuf_grow_table(struct fragbuf *buf, u32 entries, gfp_t gfp)
{
	/* Whole cache lines, since preps on different CPUs write their tables. */
	size_t size = L1_CACHE_ALIGN(entries * FRAGBUF_ENTRY_SIZE);
	struct ib_sge *table = fragbuf_kvmalloc(size, gfp);

	if (!table)
		return -ENOMEM;
	if (buf->nr_frags) {
		memcpy(table, buf->sge, buf->nr_frags * sizeof(*buf->sge));
		memcpy(table + entries, buf->frag, buf->nr_frags * sizeof(*buf->frag));
	}
	if (buf->sge)
		fragbuf_free_table(buf, fragbuf_gfp_context(gfp));
	buf->flags &= ~FRAGBUF_F_INLINE;
	fragbuf_set_table(buf, table, entries);
	return 0;
}

/*
 * A buffer with room for @entries fragments, and none yet. The contents of a
 * @movable one can be moved to another struct, so its table is never inline.
 */
struct fragbuf *fragbuf_new(struct ib_device *dev, const struct fragbuf_layout *layout,
			    u32 entries, bool movable, gfp_t gfp)
{
	u32 inline_entries = !movable && entries <= FRAGBUF_INLINE_ENTRIES ? entries : 0;
	struct fragbuf *buf = kzalloc(sizeof(*buf) + inline_entries * FRAGBUF_ENTRY_SIZE, gfp);

	if (!buf)
		return NULL;

	buf->dev = dev;
	buf->max_sge = layout->max_sge;
	buf->map_dir = layout->dir;
	buf->layout = *layout;
	refcount_set(&buf->refs, 1);
	if (inline_entries) {
		buf->flags = FRAGBUF_F_INLINE;
		fragbuf_set_table(buf, buf + 1, entries);
	} else if (fragbuf_grow_table(buf, entries, gfp)) {
		kfree(buf);
		return NULL;
	}
	fragbuf_count(FRAGBUF_BUFFERS, 1);
	return buf;
}

/* Leaves the count at 1 for the release, so that a recycled buffer is ready. */
static bool last_ref(struct fragbuf *buf)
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

/* A loop and no recursion, since slices nest to any depth. */
void fragbuf_put(struct fragbuf *buf, enum fragbuf_context ctx)
{
	while (buf && last_ref(buf))
		buf = buf->release(buf, ctx);
}

void fragbuf_free(struct fragbuf *buf)
{
	if (!IS_ERR_OR_NULL(buf))
		fragbuf_put(buf, fragbuf_free_context(buf));
}
EXPORT_SYMBOL_GPL(fragbuf_free);

void fragbuf_free_sync(struct fragbuf *buf)
{
	might_sleep();
	if (!IS_ERR(buf))
		fragbuf_put(buf, FRAGBUF_MAY_LOCK_PAGES);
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
	buf->sges_valid = false;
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

int fragbuf_dma_addr(const struct fragbuf *buf, size_t offset, u64 *addr)
{
	struct fragbuf_piece p;

	if (offset >= buf->size)
		return -EINVAL;
	p = fragbuf_piece_first(buf, offset, 1);
	*addr = fragbuf_piece_dma(buf, &p);
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_dma_addr);
