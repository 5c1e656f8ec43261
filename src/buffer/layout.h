/* SPDX-License-Identifier: GPL-2.0 */
/* From attributes and device limits to a fragment layout. Nothing here allocates. */
#ifndef FRAGBUF_LAYOUT_H
#define FRAGBUF_LAYOUT_H

#include <linux/slab.h>
#include <fragbuf/backing.h>
#include <fragbuf/buffer.h>

#include "../core/dev.h"

/*
 * The fragment length that an automatic layout tries first. It is the most that swiotlb
 * maps, and small enough that rounding up the last fragment wastes little.
 */
#define FRAGBUF_AUTO_FRAG_SIZE	SZ_256K

/**
 * struct fragbuf_layout - checked attributes, apart from the size
 * @backing: where the memory comes from; never NULL
 * @frag_size: the length of a fragment, or 0 for an automatic layout
 * @max_sge: the most fragments, or U32_MAX for any number
 * @head: the bytes of the first fragment that lie before the data
 * @node: the preferred node, or NUMA_NO_NODE
 * @dir: the direction that the client asked for
 * @align_shift: log2 of the alignment, which is at least a cache line
 * @trusted: FRAGBUF_TRUSTED_PEER was given, so nothing is zeroed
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
 * Every fragment is allocated and mapped as a multiple of this length. For several fragments
 * that one MR can hold, it is a page. A shorter last fragment could start in the middle of a
 * page, in the slab or in a bounce buffer, and so leave a gap that the MR cannot span.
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
