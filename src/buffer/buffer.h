/* SPDX-License-Identifier: GPL-2.0 */
/* The one struct behind every kind of buffer: its table, its lifetime. */
#ifndef FRAGBUF_BUFFER_H
#define FRAGBUF_BUFFER_H

#include <linux/llist.h>
#include <linux/refcount.h>
#include <fragbuf/buffer.h>

#include "../base/geometry.h"
#include "../base/stats.h"

/**
 * struct fragbuf_frag - a fragment; its DMA address is in the SGE of the same index
 * @addr: in the linear mapping
 * @start: its position. Positions count from the start of the memory, headroom
 *	included, and a slice keeps its parent's, so they outlast any push.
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
	FRAGBUF_F_PINNED	= BIT(3),	/* and this buffer has pinned it */
	FRAGBUF_F_PUSHED	= BIT(4),	/* the data starts in the headroom */
	FRAGBUF_F_INLINE	= BIT(5),	/* the table is no allocation of its own */
};

/**
 * struct fragbuf - a buffer
 * @pd: gives the lkey, at each prep
 * @dev: its device, which an idle buffer has when it has no PD
 * @sge: the start of the table. Each address is set for good; a prep writes the
 *	lengths and keys that it needs.
 * @frag: the rest of the table
 * @nr_frags: entries in both
 * @size: the capacity
 * @len: the message
 * @clean: bytes before this offset are this holder's own or zero
 * @granted: how much the device was last given
 * @dirty_start: with @dirty_end, spans what must be synced at the next hand-over
 * @dirty_end: 0 if nothing must
 * @max_sge: the preps' limit
 * @flags: FRAGBUF_F_*
 * @device_owns: set from a prep to the take-back
 * @listed: the SGEs describe the whole capacity, under the first one's key
 * @map_dir: the direction of the mappings, which may be wider than the client's
 * @refs: the holder, slices and registrations
 * @slices: live slices
 * @grain: see fragbuf_grain(); 0 if the memory is not this buffer's
 * @release: called when @refs runs out; returns a buffer to put next, or NULL
 * @home: the pool or arena that @release returns it to
 * @parent: of a slice or slot
 * @idle: on a list of @home
 * @later: on the list for fragbuf_defer()
 * @shape: what it was made from
 * @table: room for a small table
 */
struct fragbuf {
	struct ib_pd *pd;
	struct ib_device *dev;
	struct ib_sge *sge;
	struct fragbuf_frag *frag;
	u32 nr_frags;
	u32 size;
	u32 len;
	u32 clean;
	u32 granted;
	u32 dirty_start;
	u32 dirty_end;
	u32 max_sge;
	u8 flags;
	bool device_owns;
	bool listed;
	u8 map_dir;
	refcount_t refs;
	atomic_t slices;
	u32 grain;
	struct fragbuf *(*release)(struct fragbuf *buf, bool may_sleep);
	void *home;
	struct fragbuf *parent;
	union {
		struct list_head idle;
		struct llist_node later;
	};
	struct fragbuf_shape shape;
	struct ib_sge table[];
};

#define FRAGBUF_SLOT_SIZE	(sizeof(struct ib_sge) + sizeof(struct fragbuf_frag))
/* A table is allocated with its buffer while both fit 256 bytes. */
#define FRAGBUF_INLINE_SLOTS	((u32)((256 - sizeof(struct fragbuf)) / FRAGBUF_SLOT_SIZE))

int fragbuf_grow_table(struct fragbuf *buf, u32 slots, gfp_t gfp);
struct fragbuf *__fragbuf_dispose(struct fragbuf *buf, bool may_sleep);
void fragbuf_put(struct fragbuf *buf, bool may_sleep);
void fragbuf_defer(struct fragbuf *buf, struct fragbuf *(*finish)(struct fragbuf *, bool));
void fragbuf_move_head(struct fragbuf *buf, u32 start);
u32 fragbuf_search(const struct fragbuf *buf, u32 offset);

static inline void fragbuf_set_table(struct fragbuf *buf, struct ib_sge *table, u32 slots)
{
	buf->sge = table;
	buf->frag = (struct fragbuf_frag *)(table + slots);
}

/*
 * A buffer with room for @slots fragments, and none yet. The contents of a
 * @movable one can be moved to another struct, so its table is never inline.
 */
static __always_inline struct fragbuf *
fragbuf_new(struct ib_device *dev, const struct fragbuf_shape *shape, u32 slots, bool movable,
	    gfp_t gfp)
{
	bool joined = !movable && slots <= FRAGBUF_INLINE_SLOTS;
	struct fragbuf *buf;

	/* kmalloc() is faster for a constant size. */
	if (joined && slots > 1)
		buf = kzalloc(sizeof(*buf) + FRAGBUF_INLINE_SLOTS * FRAGBUF_SLOT_SIZE, gfp);
	else
		buf = kzalloc(sizeof(*buf) + FRAGBUF_SLOT_SIZE, gfp);
	if (!buf)
		return NULL;

	buf->dev = dev;
	buf->max_sge = shape->max_sge;
	buf->map_dir = shape->dir;
	buf->shape = *shape;
	refcount_set(&buf->refs, 1);
	if (joined) {
		buf->flags = FRAGBUF_F_INLINE;
		fragbuf_set_table(buf, buf->table, slots);
	} else if (fragbuf_grow_table(buf, slots, gfp)) {
		kfree(buf);
		return NULL;
	}
	fragbuf_count(FRAGBUF_BUFFERS, 1);
	return buf;
}

static inline struct fragbuf *fragbuf_delete(struct fragbuf *buf)
{
	kfree(buf);
	fragbuf_count(FRAGBUF_BUFFERS, -1);
	return NULL;
}

/* Undoes fragbuf_new(): the last step of every release. */
static inline struct fragbuf *fragbuf_dispose(struct fragbuf *buf, bool may_sleep)
{
	if (buf->flags & FRAGBUF_F_INLINE)
		return fragbuf_delete(buf);
	return __fragbuf_dispose(buf, may_sleep);
}

/* Long walks over a table call this with each index. */
static inline void fragbuf_breathe(u32 index, bool may_sleep)
{
	if (unlikely(index % 256 == 255) && may_sleep)
		cond_resched();
}

/* Whether a buffer's last put may sleep: by the caller's leave, or by the API's. */
static inline bool fragbuf_release_sleeps(const struct fragbuf *buf, bool may_sleep)
{
	return may_sleep || buf->nr_frags > FRAGBUF_ATOMIC_FRAGS;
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

/* The part of a range that lies in one fragment. */
struct fragbuf_piece {
	u32 index;
	u32 skip;
	u32 len;
	u32 rest;
};

static __always_inline struct fragbuf_piece
fragbuf_piece_first(const struct fragbuf *buf, u32 offset, u32 len)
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

static __always_inline void fragbuf_piece_next(const struct fragbuf *buf,
					       struct fragbuf_piece *piece)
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
