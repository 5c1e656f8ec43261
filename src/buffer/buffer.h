/* SPDX-License-Identifier: GPL-2.0 */
/*
 * struct fragbuf, which every kind of buffer uses. A buffer has a table of fragments, and
 * one owner at a time:
 *
 *   NOBODY --- get ---> CPU --- prep ---> DEVICE_READS or DEVICE_WRITES
 *      ^                | ^                 |
 *      +---- free ------+ +--- take-back ---+
 *
 * A prep hands the buffer over to the device, and fragbuf_sent() or fragbuf_received() takes
 * it back. A buffer can be freed in any state. dma.h says what each step does to the bytes.
 */
#ifndef FRAGBUF_BUFFER_H
#define FRAGBUF_BUFFER_H

#include <linux/refcount.h>
#include <fragbuf/buffer.h>

#include "../core/memory.h"
#include "../pool/pool_core.h"
#include "layout.h"

struct fragbuf_map;

/**
 * struct fragbuf_frag - a fragment; its DMA address is in the SGE of the same index
 * @addr: its CPU address, in the linear mapping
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

/**
 * enum fragbuf_kind - whose memory a buffer has
 * @FRAGBUF_KIND_ALLOCATED: its own, whether it belongs to a client, a pool or an arena
 * @FRAGBUF_KIND_WRAP: the caller's
 * @FRAGBUF_KIND_SLICE: part of its parent's
 * @FRAGBUF_KIND_SLOT: part of an arena's
 */
enum fragbuf_kind {
	FRAGBUF_KIND_ALLOCATED,
	FRAGBUF_KIND_WRAP,
	FRAGBUF_KIND_SLICE,
	FRAGBUF_KIND_SLOT,
};

enum fragbuf_owner {
	FRAGBUF_CPU,
	FRAGBUF_NOBODY,
	FRAGBUF_DEVICE_READS,
	FRAGBUF_DEVICE_WRITES,
};

enum {
	FRAGBUF_F_SYNC		= BIT(0),	/* the CPU's and the device's bytes may differ */
	FRAGBUF_F_WRAPPED	= BIT(1),	/* it is a wrap, or a slice of one */
	FRAGBUF_F_POOLED	= BIT(2),	/* it goes back to a pool, and is not released */
	FRAGBUF_F_PUSHED	= BIT(3),	/* the data starts in the headroom */
	FRAGBUF_F_INLINE	= BIT(4),	/* the table is allocated with the struct */
	FRAGBUF_F_GAPLESS	= BIT(5),	/* DMA addresses jump only between pages */
	FRAGBUF_F_WRITE_LEN_UNKNOWN = BIT(6),	/* the device may have written more than is known */
	FRAGBUF_F_OWN_MAX_SGE	= BIT(7),	/* max_sge may not be the layout's */
};

/* Ends or recycles a buffer that has no reference left. Returns a buffer to put next, or NULL. */
typedef struct fragbuf *(*fragbuf_release_fn)(struct fragbuf *buf, enum fragbuf_context ctx);

/**
 * struct fragbuf - a buffer
 * @len: the length of the message. This and the next two match struct __fragbuf_head.
 * @size: the capacity
 * @nr_frags: the entries in @sge and in @frag
 * @zeroed_to: the end of the bytes that are this user's or zero; see dma.h
 * @item: links an idle buffer into its pool or arena. For every kind of buffer, the item's
 *	state detects a second free.
 * @pd: the PD whose local_dma_lkey each prep uses
 * @device_len: how many bytes the last prep gave to the device
 * @stale_to: the end of the bytes that may be an earlier user's; see dma.h
 * @max_sge: the most SGEs that a prep may use
 * @flags: FRAGBUF_F_*
 * @owner: &enum fragbuf_owner
 * @sges_valid: the SGEs describe the whole capacity, and all have the same lkey
 * @frag_shift: log2 of fragbuf_frag_align(); only for %FRAGBUF_KIND_ALLOCATED
 * @dev: the device. An idle buffer has no PD to find it by.
 * @sge: the first half of the table. The DMA addresses are set once, and each prep writes
 *	the lengths and lkeys that it needs.
 * @frag: the second half of the table
 * @refs: one for the user, and one for each slice and each registration
 * @slices: how many slices of this buffer exist
 * @dirty_start: the start of what the next hand-over must sync; see dma.h
 * @dirty_end: the end of that range, or 0 if it is empty
 * @synced_to: the end of the bytes that are synced for the CPU; see dma.h
 * @map_dir: the direction of the mappings, which may be wider than the client's
 * @queued: it is part of a request that a send queue has
 * @kind: &enum fragbuf_kind
 * @release: called when @refs drops to zero, unless the buffer is pooled
 * @core: with FRAGBUF_F_POOLED, the pool
 * @arena: the arena of a slot, or the arena whose memory this buffer is
 * @map: with FRAGBUF_F_WRAPPED, the caller's memory
 * @parent: the buffer that a slice or a slot is part of
 * @layout: the attributes that it was made with
 *
 * Unless it needs syncs, a buffer in use changes only the fields before @dev. They fill 64
 * bytes, so that only one cache line moves when the buffer completes on another CPU.
 */
struct fragbuf {
	u32 len;
	u32 size;
	u32 nr_frags;
	u32 zeroed_to;
	struct fragbuf_item item;
	struct ib_pd *pd;
	u32 device_len;
	u32 stale_to;
	u32 max_sge;
	u8 flags;
	u8 owner;
	bool sges_valid;
	u8 frag_shift;

	struct fragbuf_dev *dev;
	struct ib_sge *sge;
	struct fragbuf_frag *frag;
	refcount_t refs;
	atomic_t slices;
	u32 dirty_start;
	u32 dirty_end;
	u32 synced_to;
	u8 map_dir;
	bool queued;
	u8 kind;
	fragbuf_release_fn release;
	union {
		struct fragbuf_pool_core *core;
		struct fragbuf_arena *arena;
		struct fragbuf_map *map;
	};
	struct fragbuf *parent;
	struct fragbuf_layout layout;
};

#define FRAGBUF_ENTRY_SIZE	(sizeof(struct ib_sge) + sizeof(struct fragbuf_frag))
/* A table is allocated with its buffer while both fit 256 bytes. */
#define FRAGBUF_INLINE_ENTRIES	((u32)((256 - sizeof(struct fragbuf)) / FRAGBUF_ENTRY_SIZE))

struct fragbuf *fragbuf_new(struct fragbuf_dev *dev, const struct fragbuf_layout *layout,
			    u32 entries, bool movable, gfp_t gfp);
int fragbuf_grow_table(struct fragbuf *buf, u32 entries, gfp_t gfp);
void fragbuf_move_head(struct fragbuf *buf, u32 start);
u32 fragbuf_search(const struct fragbuf *buf, u32 offset);

/* free.c */
void fragbuf_put(struct fragbuf *buf, enum fragbuf_context ctx);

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
 * The context that fragbuf_free() may assume for @buf. It also applies to any parent that is
 * freed with @buf, however large, because the caller cannot know the parent's size.
 */
static inline enum fragbuf_context fragbuf_free_context(const struct fragbuf *buf)
{
	return buf->nr_frags > FRAGBUF_ATOMIC_FRAGS ? FRAGBUF_MAY_SLEEP : FRAGBUF_ATOMIC;
}

/* The position of offset 0, which is also the headroom that is left. */
static inline u32 fragbuf_origin(const struct fragbuf *buf)
{
	return buf->frag[0].start;
}

static inline struct fragbuf *fragbuf_of_item(struct fragbuf_item *item)
{
	return container_of(item, struct fragbuf, item);
}

static inline bool fragbuf_device_owns(const struct fragbuf *buf)
{
	return buf->owner >= FRAGBUF_DEVICE_READS;
}

/* Whether the CPU must not write the buffer, because it does not own it or a slice exists. */
static inline bool fragbuf_busy(const struct fragbuf *buf)
{
	/* Pairs with fragbuf_view_release(), which syncs the slice's bytes first. */
	return buf->owner != FRAGBUF_CPU || atomic_read_acquire(&buf->slices);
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
