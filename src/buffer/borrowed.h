/* SPDX-License-Identifier: GPL-2.0 */
/* The caller's memory under a wrap: its mapping, and its return to the caller. */
#ifndef FRAGBUF_BORROWED_H
#define FRAGBUF_BORROWED_H

#include <linux/refcount.h>

#include "../base/pages.h"

/**
 * struct fragbuf_borrowed - the start of a kmalloc object, which the last put frees
 * @refs: the wrap, and each MR that was given up while its key may be valid
 * @returned: the caller has its memory back, though it is still mapped
 * @dev: the device that it is mapped for
 * @tail: the caller's last run, if a page of ours stands in for it in @pages
 * @tail_len: its length, and otherwise 0
 * @deferred: for dirtying pages
 * @pages: the memory
 */
struct fragbuf_borrowed {
	refcount_t refs;
	bool returned;
	struct ib_device *dev;
	struct page *tail;
	u32 tail_len;
	struct fragbuf_deferred deferred;
	struct fragbuf_pages pages;
};

int fragbuf_borrowed_map(struct fragbuf_borrowed *borrowed, struct ib_device *dev,
			 enum dma_data_direction dir, gfp_t gfp);
void fragbuf_borrowed_received(struct fragbuf_borrowed *borrowed, u32 start, u32 len);
void fragbuf_borrowed_return(struct fragbuf_borrowed *borrowed, enum fragbuf_context ctx);
void fragbuf_borrowed_put(struct fragbuf_borrowed *borrowed, enum fragbuf_context ctx);
void fragbuf_borrowed_free(struct fragbuf_borrowed *borrowed, bool dirty, enum fragbuf_context ctx);

#endif /* FRAGBUF_BORROWED_H */
