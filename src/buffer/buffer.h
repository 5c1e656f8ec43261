/* SPDX-License-Identifier: GPL-2.0 */
/* The one struct behind every kind of buffer: its table of fragments, and its lifetime. */
#ifndef FRAGBUF_BUFFER_H
#define FRAGBUF_BUFFER_H

#include <linux/refcount.h>
#include <fragbuf/buffer.h>

#include "../base/layout.h"
#include "../base/memory.h"
#include "../base/stats.h"

struct fragbuf_borrowed;

/**
 * struct fragbuf_frag - a fragment; its DMA address is in the SGE of the same index
 * @addr: in the linear mapping
 * @start: its position. Unlike offsets, positions count from the start of the
 *	memory, headroom included, and a slice keeps its parent's. So they stay
 *	the same when a header is pushed.
 * @len: its share of the capacity
 */
struct fragbuf_frag {
	void *addr;
	u32 start;
	u32 len;
};

enum {
	FRAGBUF_F_SYNC		= BIT(0),	/* some mapping needs syncs */
	FRAGBUF_F_NONCOHERENT	= BIT(1),	/* and they are cache maintenance */
	FRAGBUF_F_WRAPPED	= BIT(2),	/* the memory is the caller's */
	FRAGBUF_F_PUSHED	= BIT(3),	/* the data starts in the headroom */
	FRAGBUF_F_INLINE	= BIT(4),	/* the table is allocated with the struct */
	FRAGBUF_F_GAPLESS	= BIT(5),	/* DMA addresses jump only between pages */
};

/* Ends or recycles a buffer that has no reference left. Returns a buffer to put next, or NULL. */
typedef struct fragbuf *(*fragbuf_release_fn)(struct fragbuf *buf, enum fragbuf_context ctx);

/**
 * struct fragbuf - a buffer
 * @pd: gives the lkey, at each prep
 * @idle: on a list of @pool
 * @len: the message
 * @zeroed_to: each byte before this offset is zero, or was put there for the
 *	present user. Those past it may be stale.
 * @device_len: the bytes that the device was last given
 * @dirty_start: where the range starts that the next hand-over must sync
 * @dirty_end: where it ends; 0 if there is none
 * @max_sge: the preps' limit
 * @flags: FRAGBUF_F_*
 * @device_owns: set from a prep to the take-back
 * @sges_valid: the SGEs describe the whole capacity, under the first one's lkey
 * @map_dir: the direction of the mappings, which may be wider than the client's
 * @refs: the user, slices and registrations
 * @slices: live slices
 * @round: for its pool, to tell whether it was handed out lately
 * @dev: its device, which an idle buffer has when it has no PD
 * @sge: the first half of the table. Each address is set for good; a prep writes
 *	the lengths and keys that it needs.
 * @frag: the second half
 * @nr_frags: entries in each
 * @size: the capacity
 * @frag_align: see fragbuf_frag_align(); 0 if the memory is not this buffer's
 * @release: called when @refs runs out
 * @pool: the pool or arena that @release returns it to
 * @borrowed: with FRAGBUF_F_WRAPPED, the caller's memory
 * @parent: of a slice or slot
 * @layout: what it was made from
 *
 * Each use writes only the fields before @dev. They fill 64 bytes, so that one
 * cache line moves when a buffer completes on another CPU.
 */
struct fragbuf {
	struct ib_pd *pd;
	struct list_head idle;
	u32 len;
	u32 zeroed_to;
	u32 device_len;
	u32 dirty_start;
	u32 dirty_end;
	u32 max_sge;
	u8 flags;
	bool device_owns;
	bool sges_valid;
	u8 map_dir;
	refcount_t refs;
	atomic_t slices;
	u32 round;

	struct ib_device *dev;
	struct ib_sge *sge;
	struct fragbuf_frag *frag;
	u32 nr_frags;
	u32 size;
	u32 frag_align;
	fragbuf_release_fn release;
	union {
		void *pool;
		struct fragbuf_borrowed *borrowed;
	};
	struct fragbuf *parent;
	struct fragbuf_layout layout;
};

#define FRAGBUF_ENTRY_SIZE	(sizeof(struct ib_sge) + sizeof(struct fragbuf_frag))
/* A table is allocated with its buffer while both fit 256 bytes. */
#define FRAGBUF_INLINE_ENTRIES	((u32)((256 - sizeof(struct fragbuf)) / FRAGBUF_ENTRY_SIZE))

struct fragbuf *fragbuf_new(struct ib_device *dev, const struct fragbuf_layout *layout,
			    u32 entries, bool movable, gfp_t gfp);
int fragbuf_grow_table(struct fragbuf *buf, u32 entries, gfp_t gfp);
void fragbuf_put(struct fragbuf *buf, enum fragbuf_context ctx);
void fragbuf_move_head(struct fragbuf *buf, u32 start);
u32 fragbuf_search(const struct fragbuf *buf, u32 offset);

static inline void fragbuf_set_table(struct fragbuf *buf, void *table, u32 entries)
{
	buf->sge = table;
	buf->frag = (struct fragbuf_frag *)(buf->sge + entries);
}

static inline void fragbuf_free_table(struct fragbuf *buf, enum fragbuf_context ctx)
{
	if (!(buf->flags & FRAGBUF_F_INLINE))
		fragbuf_kvfree(buf->sge, ctx);
}

/* Undoes fragbuf_new(). */
static inline void fragbuf_delete(struct fragbuf *buf, enum fragbuf_context ctx)
{
	fragbuf_free_table(buf, ctx);
	kfree(buf);
	fragbuf_count(FRAGBUF_BUFFERS, -1);
}

/*
 * What fragbuf_free() allows for @buf. It holds for the parents that go with it
 * too, however large: their size is nothing that its caller can know.
 */
static inline enum fragbuf_context fragbuf_free_context(const struct fragbuf *buf)
{
	return buf->nr_frags > FRAGBUF_ATOMIC_FRAGS ? FRAGBUF_MAY_SLEEP : FRAGBUF_ATOMIC;
}

/* The position of offset 0. */
static inline u32 fragbuf_origin(const struct fragbuf *buf)
{
	return buf->frag[0].start;
}

static inline bool fragbuf_within(size_t offset, size_t len, size_t limit)
{
	return offset <= limit && len <= limit - offset;
}

/* Whether the device or a slice has a claim on the bytes. */
static inline bool fragbuf_busy(const struct fragbuf *buf)
{
	/* Pairs with the release of a slice, which syncs its bytes first. */
	return buf->device_owns || atomic_read_acquire(&buf->slices);
}

/* The index of the fragment that holds @offset, which is within the capacity. */
static inline u32 fragbuf_locate(const struct fragbuf *buf, u32 offset)
{
	return offset < buf->frag[0].len ? 0 : fragbuf_search(buf, offset);
}

/* The part of a range that lies in one fragment: @len bytes from @skip on, with @rest to follow. */
struct fragbuf_piece {
	u32 index;
	u32 skip;
	u32 len;
	u32 rest;
};

static inline struct fragbuf_piece fragbuf_piece_first(const struct fragbuf *buf, u32 offset,
						       u32 len)
{
	struct fragbuf_piece piece = {};

	if (len) {
		piece.index = fragbuf_locate(buf, offset);
		piece.skip = fragbuf_origin(buf) + offset - buf->frag[piece.index].start;
		piece.len = min(len, buf->frag[piece.index].len - piece.skip);
		piece.rest = len - piece.len;
	}
	return piece;
}

static inline void fragbuf_piece_next(const struct fragbuf *buf, struct fragbuf_piece *piece)
{
	piece->index++;
	piece->skip = 0;
	piece->len = piece->rest ? min(piece->rest, buf->frag[piece->index].len) : 0;
	piece->rest -= piece->len;
}

static inline void *fragbuf_piece_addr(const struct fragbuf *buf, const struct fragbuf_piece *piece)
{
	return buf->frag[piece->index].addr + piece->skip;
}

static inline u64 fragbuf_piece_dma(const struct fragbuf *buf, const struct fragbuf_piece *piece)
{
	return buf->sge[piece->index].addr + piece->skip;
}

#endif /* FRAGBUF_BUFFER_H */
