// SPDX-License-Identifier: GPL-2.0
/* Allocating a struct fragbuf and its table of fragments, and searching that table. */
#include <linux/mm.h>
#include <linux/slab.h>

#include "buffer.h"

static_assert(offsetof(struct fragbuf, len) == offsetof(struct __fragbuf_head, len));
static_assert(offsetof(struct fragbuf, size) == offsetof(struct __fragbuf_head, size));
static_assert(offsetof(struct fragbuf, nr_frags) == offsetof(struct __fragbuf_head, nr_frags));

int fragbuf_grow_table(struct fragbuf *buf, u32 entries, gfp_t gfp)
{
	/* A table fills whole cache lines, so that preps on different CPUs share none. */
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
 * Allocates a buffer with an empty table for @entries fragments. fragbuf_resize() copies a
 * @movable buffer into another struct, so the table of such a buffer is never inline.
 */
struct fragbuf *fragbuf_new(struct fragbuf_dev *dev, const struct fragbuf_layout *layout,
			    u32 entries, bool movable, gfp_t gfp)
{
	u32 inline_entries = !movable && entries <= FRAGBUF_INLINE_ENTRIES ? entries : 0;
	struct fragbuf *buf = kzalloc(sizeof(*buf) + inline_entries * FRAGBUF_ENTRY_SIZE, gfp);

	if (!buf)
		return NULL;

	buf->dev = dev;
	buf->max_sge = layout->max_sge;
	buf->synced_to = U32_MAX;
	buf->map_dir = fragbuf_map_dir(dev, layout->dir);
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

/* Returns the index of the fragment that holds @offset. */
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

size_t fragbuf_contig_len(const struct fragbuf *buf, size_t offset)
{
	return offset < buf->size ? fragbuf_piece_first(buf, offset, buf->size - offset).len : 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_contig_len);

int fragbuf_dma_addr(const struct fragbuf *buf, size_t offset, u64 *addr)
{
	struct fragbuf_piece p;

	if (offset >= buf->size)
		return -EINVAL;
	p = fragbuf_piece_first(buf, offset, 1);
	*addr = fragbuf_piece_dma(buf, &p);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_dma_addr);
