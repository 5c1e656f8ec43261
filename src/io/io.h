/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Bulk I/O: the caller's pages, one mapping, and as many keys as that needs.
 *
 * An I/O only moves forward through its states, and finishing or aborting takes
 * it back to the first. fragbuf posts nothing and sees no completion, so a key
 * counts as valid from the moment that its REG_MR is handed out, until the caller
 * shows a completion that ends it. An MR whose key may be valid is never reused,
 * and the memory is unmapped only when there is none.
 */
#ifndef FRAGBUF_IO_H
#define FRAGBUF_IO_H

#include <fragbuf/io.h>

#include "../base/pages_dma.h"
#include "../mr/mr_pool.h"

enum fragbuf_io_state {
	FRAGBUF_IO_ADDING,
	FRAGBUF_IO_MAPPED,		/* or adopted */
	FRAGBUF_IO_REGISTERED,		/* it has MRs, and no key has been valid */
	FRAGBUF_IO_POSTED,		/* its REG_MRs have been handed out */
	FRAGBUF_IO_INVALIDATING,	/* and so have its LOCAL_INVs */
	FRAGBUF_IO_STUCK,		/* a driver has refused to destroy one of its MRs */
};

/* A place in a mapped list: @skip bytes into the entry @sg, or at its end. */
struct fragbuf_cursor {
	struct scatterlist *sg;
	u32 skip;
};

/**
 * struct fragbuf_io_key - one of an I/O's MRs
 * @mr: the MR; NULL once it has been returned or destroyed
 * @valid: its key may be valid
 * @len: the bytes that it covers
 * @nents: if those are whole entries of the I/O's list, how many; otherwise 0
 * @start: where they start
 * @wr: its REG_MR, and later its LOCAL_INV; fields that neither sets stay zero
 */
struct fragbuf_io_key {
	struct fragbuf_mr *mr;
	bool valid;
	u32 len;
	u32 nents;
	struct fragbuf_cursor start;
	struct ib_reg_wr wr;
};

/* Where the last list of SGEs ended, so that going through an I/O takes linear time. */
struct fragbuf_io_hint {
	struct fragbuf_cursor cursor;
	u32 offset;
};

/**
 * struct fragbuf_io - an I/O
 * @pd: its protection domain
 * @dev: the device of that
 * @state: how far it has come
 * @dir: once it is mapped, the caller's direction. Before, the one that its
 *	iterators allow, or DMA_NONE.
 * @adopted: the list is the caller's, and @pages is empty
 * @check_edges: a destination must be cache-aligned
 * @map_both_ways: a destination is mapped DMA_BIDIRECTIONAL
 * @max_len: from its attributes
 * @max_keys: likewise
 * @unsignaled_id: likewise
 * @start: once it is mapped, its first byte
 * @len: and its length
 * @nr_keys: entries in use in @keys
 * @nr_valid: those whose key may be valid
 * @hint: points to @hint_storage, which a call on a const I/O may change
 * @hint_storage: see @hint
 * @pages: the memory that was added
 * @orphan: for a stuck I/O that is freed
 * @deferred: for dirtying its pages then
 * @keys: @max_keys entries, which the bitmap of pages.pinned follows
 */
struct fragbuf_io {
	struct ib_pd *pd;
	struct ib_device *dev;
	enum fragbuf_io_state state;
	enum dma_data_direction dir;
	bool adopted;
	bool check_edges;
	bool map_both_ways;
	u32 max_len;
	u32 max_keys;
	u64 unsignaled_id;
	struct fragbuf_cursor start;
	u32 len;
	u32 nr_keys;
	u32 nr_valid;
	struct fragbuf_io_hint *hint;
	struct fragbuf_io_hint hint_storage;
	struct fragbuf_pages pages;
	struct fragbuf_orphan orphan;
	struct fragbuf_deferred deferred;
	struct fragbuf_io_key keys[];
};

/* The contiguous bytes at @cursor, up to @max. The caller knows that the list goes on. */
static inline u32 fragbuf_cursor_peek(struct fragbuf_cursor *cursor, u32 max, u64 *dma)
{
	while (cursor->skip == sg_dma_len(cursor->sg)) {
		cursor->sg = fragbuf_sg_next(cursor->sg);
		cursor->skip = 0;
	}
	*dma = sg_dma_address(cursor->sg) + cursor->skip;
	return min(max, sg_dma_len(cursor->sg) - cursor->skip);
}

/* The same, moving past them. */
static inline u32 fragbuf_cursor_take(struct fragbuf_cursor *cursor, u32 max, u64 *dma)
{
	u32 len = fragbuf_cursor_peek(cursor, max, dma);

	cursor->skip += len;
	return len;
}

#endif /* FRAGBUF_IO_H */
