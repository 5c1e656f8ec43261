/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An I/O: a span of a mapped list, and as many MRs as that needs. A request takes it through
 * add.c, register.c, post.c and end.c, in that order.
 *
 * The list is that of its own map, of a region, or one that it has adopted. Its states are:
 *
 *   EMPTY, ADDING   its map is FILLING, without runs or with some
 *   MAPPED          it has a span, and no MR
 *   REGISTERED      it has MRs, whose own states say whether their rkeys may be valid
 *   STUCK           the adapter may still reach its memory, and its own map is DETACHED
 *   ABORTING        a worker has it
 *
 * It moves only forward, and finishing or aborting makes it EMPTY again.
 */
#ifndef FRAGBUF_IO_H
#define FRAGBUF_IO_H

#include <fragbuf/io.h>

#include "../mr/mr_pool.h"
#include "../map/dma.h"
#include "../map/region.h"

enum fragbuf_io_state {
	FRAGBUF_IO_EMPTY,
	FRAGBUF_IO_ADDING,
	FRAGBUF_IO_MAPPED,
	FRAGBUF_IO_REGISTERED,
	FRAGBUF_IO_STUCK,
	FRAGBUF_IO_ABORTING,
};

/**
 * struct fragbuf_io_mr - one of an I/O's MRs
 * @mr: the MR; NULL once an abort has returned or destroyed it. debugfs reads its state
 *	under RCU, so this or the I/O's count is cleared before the MR can be freed.
 * @rkey: a copy for debugfs, since the driver's MR may be gone
 * @span: what the MR covers, if the I/O has been split
 */
struct fragbuf_io_mr {
	struct fragbuf_mr *mr;
	u32 rkey;
	struct fragbuf_span span;
};

/**
 * struct fragbuf_io - an I/O
 * @pd: its protection domain
 * @state: &enum fragbuf_io_state
 * @dir: once it is mapped, the caller's direction. Before, the one that its
 *	iterators allow, or DMA_NONE.
 * @check_edges: a destination must be cache-aligned
 * @partial: it has FRAGBUF_IO_PARTIAL
 * @signaled: its last LOCAL_INV is signaled, and carries @inv_id
 * @replied: its client has shown it the peer's reply since the REG_MRs were built
 * @was_stuck: an abort has failed, so the caller has its memory back
 * @queued: a send queue has it, and alone may end it
 * @max_len: from its attributes
 * @max_mrs: max_segs of its attributes
 * @nr_mrs: entries in use in @mrs
 * @reach: how much the segments would have held, once they have run out; see register.c
 * @since: when @state last changed
 * @unsignaled_id: from its attributes
 * @inv_id: see @signaled
 * @span: all of its bytes, once it is mapped
 * @region: the region that it is part of, or NULL
 * @region_offset: where in that it starts
 * @hint_offset: where the last list of SGEs ended, so that going through an I/O
 *	takes linear time; U32_MAX if there was none
 * @hint: that place in the list
 * @map: the memory that was added. Its list is free for other uses otherwise.
 * @to_dereg: MRs whose pool has been destroyed, which have to go before the PD does
 * @pool_link: among all of that pool's I/Os
 * @work: runs an asynchronous abort
 * @done: called when a worker has finished with it
 * @done_ctx: for @done
 * @object: its place on its device
 * @item: in @pool; or on the list of a send queue that holds it for the driver
 * @pool: the channel's pool that it belongs to, or NULL
 * @mrs: @max_mrs entries
 */
struct fragbuf_io {
	struct ib_pd *pd;
	u8 state;
	u8 dir;
	bool check_edges;
	bool partial;
	bool signaled;
	bool replied;
	bool was_stuck;
	bool queued;
	u32 max_len;
	u32 max_mrs;
	u32 nr_mrs;
	u32 reach;
	unsigned long since;
	u64 unsignaled_id;
	u64 inv_id;
	struct fragbuf_span span;
	struct fragbuf_region *region;
	u32 region_offset;
	u32 hint_offset;
	struct fragbuf_cursor hint;
	struct fragbuf_map map;
	struct list_head to_dereg;
	struct list_head pool_link;
	struct work_struct work;
	void (*done)(void *ctx, int err);
	void *done_ctx;
	struct fragbuf_object object;
	struct fragbuf_item item;
	struct fragbuf_io_pool *pool;
	struct fragbuf_io_mr mrs[];
};

/* query.c */
int fragbuf_io_resolve_attr(struct fragbuf_io_attr *attr, const struct fragbuf_io_attr *given);
u32 fragbuf_io_max_runs(const struct fragbuf_io_attr *attr);

/* end.c */
void fragbuf_io_empty(struct fragbuf_io *io);
int fragbuf_io_destroy_valid_mrs(struct fragbuf_io *io);
void fragbuf_io_hold_for_driver(struct fragbuf_io *io);
void fragbuf_io_end_work(struct work_struct *work);

static inline size_t fragbuf_io_struct_bytes(u32 max_mrs)
{
	return sizeof(struct fragbuf_io) + max_mrs * sizeof(struct fragbuf_io_mr);
}

static inline void fragbuf_io_set_state(struct fragbuf_io *io, enum fragbuf_io_state state)
{
	io->state = state;
	io->since = jiffies;
}

/* The error of a call that has come too early or too late for the I/O's state. */
static inline int fragbuf_io_out_of_order(const struct fragbuf_io *io)
{
	return io->state < FRAGBUF_IO_MAPPED ? -EINVAL : -EBUSY;
}

/* Returns BIT(state) for each state that one of its MRs is in. The I/O is at most REGISTERED. */
static inline u32 fragbuf_io_mr_states(const struct fragbuf_io *io)
{
	const struct fragbuf_io_mr *slot;
	u32 states = 0;

	for (slot = io->mrs; slot < io->mrs + io->nr_mrs; slot++)
		states |= BIT(slot->mr->state);
	return states;
}

/* Whether a REG_MR has been built for any of its MRs. The I/O is at most REGISTERED. */
static inline bool fragbuf_io_was_posted(const struct fragbuf_io *io)
{
	return fragbuf_io_mr_states(io) & ~BIT(FRAGBUF_MR_BOUND);
}

/* Whether a worker or a send queue has the I/O, so that its owner cannot end it. */
static inline bool fragbuf_io_is_lent(const struct fragbuf_io *io)
{
	return READ_ONCE(io->state) == FRAGBUF_IO_ABORTING || io->queued;
}

static inline bool fragbuf_io_finish_sleeps(const struct fragbuf_io *io)
{
	return io->map.nr_pinned && io->map.written;
}

/* Returns an MR that is not valid to its pool. */
static inline void fragbuf_io_put_mr(struct fragbuf_io *io, struct fragbuf_mr *mr)
{
	if (unlikely(!fragbuf_mr_try_recycle(mr)))
		list_add(&mr->item.link, &io->to_dereg);
}

#endif /* FRAGBUF_IO_H */
