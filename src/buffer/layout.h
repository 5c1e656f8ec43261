/* SPDX-License-Identifier: GPL-2.0 */
/* From attributes and device limits to a fragment layout. Nothing here allocates. */
#ifndef FRAGBUF_LAYOUT_H
#define FRAGBUF_LAYOUT_H

#include <linux/slab.h>
#include <fragbuf/backing.h>
#include <fragbuf/buffer.h>

#include "../core/dev.h"

/*
 * Where an automatic layout starts: the most that a bounce buffer takes, and
 * small enough that rounding up the last fragment wastes little.
 */
#define FRAGBUF_AUTO_FRAG_SIZE	SZ_256K

/**
 * struct fragbuf_layout - checked attributes, apart from the size
 * @backing: never NULL
 * @frag_size: 0 for automatic
 * @max_sge: U32_MAX for any
 * @head: the bytes of the first fragment that lie before the data
 * @node: the preferred node, or NUMA_NO_NODE
 * @dir: what the client may do
 * @align_shift: of the alignment, which is no less than a cache line
 * @trusted: nothing is cleared
 */
struct fragbuf_layout {
	struct fragbuf_backing *backing;
	u32 frag_size;
	u32 max_sge;
	u32 head;
	s16 node;
	u8 dir;
	u8 align_shift:7;
	u8 trusted:1;
};

int fragbuf_layout_init(struct fragbuf_layout *layout, struct ib_device *dev,
			const struct fragbuf_attr *attr);
bool fragbuf_layout_equal(const struct fragbuf_layout *a, const struct fragbuf_layout *b);
int fragbuf_plan(const struct fragbuf_dev *dev, const struct fragbuf_layout *layout, size_t size,
		 struct fragbuf_geometry *geo);
u32 fragbuf_min_frag(u32 bytes, u32 frags);

/* Memory that a device writes must not share a unit of this size with anything. */
static inline u32 fragbuf_cache_line(void)
{
	return max_t(u32, L1_CACHE_BYTES, dma_get_cache_alignment());
}

/*
 * Every fragment is allocated and mapped as a multiple of this. Where a layout
 * can be registered that is a page: a shorter tail would start in the middle of
 * one, in the slab or in a bounce buffer, and so leave a gap.
 */
static inline u32 fragbuf_frag_align(const struct fragbuf_layout *layout, u32 size)
{
	u32 total = layout->head + size;

	if (total > (layout->frag_size ?: PAGE_SIZE) && PAGE_ALIGNED(layout->frag_size))
		return PAGE_SIZE;
	/* A bounce buffer aligns what is shorter than a page to 2 KiB only. */
	if (BIT(layout->align_shift) > SZ_2K)
		return PAGE_SIZE;
	return BIT(layout->align_shift);
}

#endif /* FRAGBUF_LAYOUT_H */
