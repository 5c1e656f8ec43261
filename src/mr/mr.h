/* SPDX-License-Identifier: GPL-2.0 */
/*
 * An MR: the driver's struct ib_mr, its state, and a hold on the memory that it reaches.
 * Buffers, I/Os and the send queue share this one life, and only this folder writes the state.
 *
 *   IDLE --- bind ---> BOUND --- build_reg ---> LIVE --- build_inv ---> INVALIDATING
 *     ^                 | ^                     | |                          |
 *     |                 | +--- reg_not_posted --+ | remote_invalidated       | inv_done
 *     +---- recycle ----+                         v                          |
 *     +---- recycle ------------------------ INVALIDATED <-------------------+
 *
 *   any state ---> DEREG_PENDING ---> freed, once the driver has destroyed the MR
 *
 * fragbuf does not see a client's posts, so an rkey counts as valid from the moment that
 * its REG_MR is built, and only a completion shows that it has ended. An MR that may be
 * valid is never reused. It is deregistered, and its memory stays until that has
 * succeeded. dereg.c has what happens when a driver refuses.
 */
#ifndef FRAGBUF_MR_H
#define FRAGBUF_MR_H

#include <fragbuf/mr.h>

#include "../core/memory.h"
#include "../core/trace.h"
#include "../pool/pool_core.h"
#include "fit.h"

#define FRAGBUF_REMOTE_ACCESS \
	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

/*
 * An iova is this base, a count of the MR's uses in its upper half, and the offset within
 * the first page. It is positive and not 0, and no range carries out of the lower half.
 */
#define FRAGBUF_IOVA_BASE	BIT_ULL(62)
#define FRAGBUF_IOVA_PERIOD	BIT(30)

/* Each MR has room for this many scatterlist entries, which still fit a slab object of 512. */
#define FRAGBUF_MR_INLINE_SGS	6

enum fragbuf_mr_state {
	FRAGBUF_MR_IDLE,
	FRAGBUF_MR_BOUND,
	FRAGBUF_MR_INVALIDATED,
	/* In the states from here on, the rkey may be valid. */
	FRAGBUF_MR_LIVE,
	FRAGBUF_MR_INVALIDATING,
	FRAGBUF_MR_DEREG_PENDING,
};

/**
 * struct fragbuf_mr - an MR
 * @ib: the driver's MR; it comes first, for the inline calls of <fragbuf/mr.h>
 * @item: its place in its pool. While the MR is out, its user may use the link.
 * @pool: its pool, or NULL
 * @dev: its device
 * @state: &enum fragbuf_mr_state
 * @list_consumed: a REG_MR may have used up the driver's page list
 * @dereg_failed: it is stuck: the driver has refused to destroy it, or a QP may still name it
 * @replied: fragbuf_mr_invalidated_by() has been given a RECV's completion since the last REG_MR
 * @queued: it is the MR of a request that a send queue has
 * @access: what its REG_MR is given; an IDLE MR keeps that of its last use
 * @len: the length of its range
 * @start: in a buffer, the position at which the range starts
 * @nr_uses: counts its registrations, and those of earlier MRs with its index. It gives
 *	the rkey's low byte and the iova's upper half.
 * @local_addr: the range's address in an SGE under its lkey
 * @io: the I/O that it is bound to, for tracing only
 * @put_buf: takes the place of @io while there is a @buf. It drops the reference on that
 *	buffer, which this folder cannot do itself.
 * @buf: the buffer that it is bound to and holds a reference on, or NULL
 * @wr: for an I/O or a send queue, its REG_MR and later its LOCAL_INV
 * @next: the next MR of the same request in a send queue
 * @sge: for posting @buf through it
 * @rcu: takes the place of @sge at the end, since debugfs reads the states of an I/O's MRs
 * @map: a caller's memory that it holds in place of @buf, until it has been deregistered
 * @shape: what it was made with
 * @index_uses: where @nr_uses is left for the next MR with its index, or NULL. The index is the
 *	rkey's upper 24 bits, which the driver chooses and may give out again.
 * @short_list: room for a scatterlist; see list.h
 * @list: room for a longer one, unless it shares its pool's
 * @node: in its pool's table, until it is about to be destroyed
 * @since: if it has no pool, when its state last changed
 * @object: if it has no pool, its place on the device
 */
struct fragbuf_mr {
	struct ib_mr *ib;
	struct fragbuf_item item;
	struct fragbuf_mr_pool *pool;
	struct fragbuf_dev *dev;
	u8 state;
	bool list_consumed;
	bool dereg_failed;
	bool replied;
	bool queued;
	int access;
	u32 len;
	u32 start;
	u32 nr_uses;
	u64 local_addr;
	union {
		const void *io;
		void (*put_buf)(struct fragbuf_mr *mr);
	};
	struct fragbuf *buf;
	struct ib_reg_wr wr;
	struct fragbuf_mr *next;
	union {
		struct ib_sge sge;
		struct rcu_head rcu;
	};
	struct fragbuf_map *map;
	struct fragbuf_shape shape;
	u32 *index_uses;
	struct scatterlist short_list[FRAGBUF_MR_INLINE_SGS];
	struct sg_table list;
	struct hlist_node node;
	unsigned long since;
	struct fragbuf_object object;
};

/* mr.c */
size_t fragbuf_mr_footprint(const struct fragbuf_shape *shape);
struct fragbuf_mr *fragbuf_mr_alloc(struct fragbuf_dev *dev, struct ib_pd *pd,
				    const struct fragbuf_shape *shape, u32 list_len, int node,
				    gfp_t gfp);
void fragbuf_mr_track(struct fragbuf_mr *mr, const char *module);
int fragbuf_map_mr_sg_in_scope(struct ib_mr *ib, struct scatterlist *sgl, u32 nents, u32 page_size,
			       gfp_t gfp);
int fragbuf_mr_dereg(struct fragbuf_mr *mr);
void fragbuf_mr_free(struct fragbuf_mr *mr);
void __cold __fragbuf_mr_trace(void (*trace)(const struct fragbuf_mr_event *event, int err),
			       const struct fragbuf_mr *mr, int err);

/* dereg.c */
int fragbuf_mr_destroy(struct fragbuf_mr *mr);
void fragbuf_mr_mark_dereg_failed(struct fragbuf_mr *mr, int err);
void fragbuf_mr_retry_or_leak(struct fragbuf_mr *mr, int err);
void fragbuf_mr_hold_for_driver(struct fragbuf_mr *mr);
void fragbuf_mr_queue_dereg(struct fragbuf_mr *mr);
void __fragbuf_mr_queue_dereg(struct fragbuf_mr *mr);

/* The event is gathered out of line, so that no fast path needs room for one. */
#define fragbuf_mr_trace(event, mr, err) do {					\
	if (trace_##event##_enabled())						\
		__fragbuf_mr_trace(trace_##event, mr, err);			\
} while (0)

static inline struct fragbuf_mr *fragbuf_item_to_mr(struct fragbuf_item *item)
{
	return container_of(item, struct fragbuf_mr, item);
}

static inline bool fragbuf_mr_may_be_valid(const struct fragbuf_mr *mr)
{
	return mr->state >= FRAGBUF_MR_LIVE;
}

/* Records a change for debugfs, which lists the MR and cannot look at the driver's part. */
static inline void fragbuf_mr_note_change(struct fragbuf_mr *mr)
{
	mr->since = jiffies;
	mr->wr.key = mr->ib->rkey;
}

/* Checks @access against the direction of the memory, and makes it what REG_MR is given. */
static inline int fragbuf_check_access(enum dma_data_direction dir, int *access)
{
	const int write = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;
	int allowed = write | FRAGBUF_REMOTE_ACCESS;

	if (dir == DMA_FROM_DEVICE)
		allowed = write;
	else if (dir == DMA_TO_DEVICE)
		allowed = IB_ACCESS_REMOTE_READ;

	/* A kernel MR has relaxed ordering wherever it can, and older mlx5 refuses to be asked. */
	*access &= ~IB_ACCESS_RELAXED_ORDERING;
	if (*access & ~allowed)
		return -EINVAL;
	if (*access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC))
		*access |= IB_ACCESS_LOCAL_WRITE;
	return 0;
}

/* Has the driver write its page list. Returns -EIO if it takes fewer than @len bytes. */
static __always_inline int fragbuf_mr_map_sg(struct fragbuf_mr *mr, struct scatterlist *sgl,
					     u32 nents, u32 len, gfp_t gfp)
{
	u32 sleeps = mr->dev->quirks & (FRAGBUF_MAP_SLEEPS | FRAGBUF_LARGE_MAP_SLEEPS);
	u32 page_size = mr->shape.page_size;
	struct ib_mr *ib = mr->ib;
	int mapped;

	if (len > (FRAGBUF_SHORT_LIST - 1) * page_size && (!sleeps || gfpflags_allow_blocking(gfp)))
		page_size = fragbuf_choose_page_size(sgl, nents, len, mr->shape.page_sizes);
	if (unlikely(sleeps))
		mapped = fragbuf_map_mr_sg_in_scope(ib, sgl, nents, page_size, gfp);
	else
		mapped = ib_map_mr_sg(ib, sgl, nents, NULL, page_size);

	/* Drivers stop short and report success, in differing units, so go by the length. */
	if (unlikely(mapped <= 0 || ib->length != len))
		return mapped < 0 ? mapped : -EIO;

	mr->local_addr = ib->iova;
	mr->len = len;
	return 0;
}

/*
 * Replaces the iova that mapping has left, which is a physical address or a kernel pointer
 * and no business of a peer's. An rkey comes again after 256 uses, so it is the iova that
 * keeps a late WRITE out of another request's memory.
 */
static inline void fragbuf_mr_set_iova(struct fragbuf_mr *mr)
{
	u64 iova = FRAGBUF_IOVA_BASE | (u64)(mr->nr_uses % FRAGBUF_IOVA_PERIOD) << 32;
	u32 quirks = mr->dev->quirks;
	struct ib_mr *ib = mr->ib;

	iova |= ib->iova & (ib->page_size - 1);
	if (likely(!(quirks & (FRAGBUF_LKEY_IGNORES_IOVA | FRAGBUF_IOVA_IS_DMA)))) {
		ib->iova = iova;
		mr->local_addr = iova;
	} else if (mr->access & FRAGBUF_REMOTE_ACCESS && !(quirks & FRAGBUF_IOVA_IS_DMA)) {
		ib->iova = iova;
	}
}

static inline void fragbuf_mr_next_rkey(struct fragbuf_mr *mr)
{
	mr->nr_uses++;
	ib_update_fast_reg_key(mr->ib, mr->nr_uses);
	fragbuf_mr_set_iova(mr);
	fragbuf_mr_trace(fragbuf_register, mr, 0);
}

/* Gives an MR that has been mapped, and whose owner is set, a new rkey. */
static inline void fragbuf_mr_bind(struct fragbuf_mr *mr)
{
	mr->state = FRAGBUF_MR_BOUND;
	fragbuf_mr_next_rkey(mr);
}

/* Gives the same range a new rkey. If no completion has ended the old one, it still counts. */
static inline void fragbuf_mr_rebind(struct fragbuf_mr *mr)
{
	if (!fragbuf_mr_may_be_valid(mr)) {
		fragbuf_mr_trace(fragbuf_deregister, mr, 0);
		mr->state = FRAGBUF_MR_BOUND;
	}
	fragbuf_mr_next_rkey(mr);
}

/* Fills in the REG_MR. The caller sets next, wr_id and send_flags, and lists no SGE. */
static inline void fragbuf_mr_build_reg(struct fragbuf_mr *mr, struct ib_reg_wr *wr)
{
	wr->wr.opcode = IB_WR_REG_MR;
	wr->mr = mr->ib;
	wr->key = mr->ib->rkey;
	wr->access = mr->access;
	mr->state = FRAGBUF_MR_LIVE;
	fragbuf_mr_trace(fragbuf_key_live, mr, 0);
}

/* Undoes fragbuf_mr_build_reg() on an MR that was BOUND, if the driver never took the REG_MR. */
static inline void fragbuf_mr_reg_not_posted(struct fragbuf_mr *mr)
{
	if (mr->state == FRAGBUF_MR_LIVE)
		mr->state = FRAGBUF_MR_BOUND;
}

/*
 * Whether a LOCAL_INV ends all access through @mr. If not, only deregistering does.
 * hns has no LOCAL_INV. hfi1 and qib check an rkey only on the first packet of a WRITE
 * or READ, which then goes on; the peer's reply shows that none is under way.
 */
static inline bool fragbuf_mr_inv_suffices(const struct fragbuf_mr *mr, bool replied)
{
	u32 quirks = mr->dev->quirks;

	if (likely(!(quirks & (FRAGBUF_NO_LOCAL_INV | FRAGBUF_ACCESS_OUTLIVES_INV))))
		return true;
	if (quirks & FRAGBUF_NO_LOCAL_INV)
		return false;
	return replied || !(mr->access & FRAGBUF_REMOTE_ACCESS);
}

/* Fills in the LOCAL_INV. The caller sets next, wr_id and send_flags, and lists no SGE. */
static inline void fragbuf_mr_build_inv(struct fragbuf_mr *mr, struct ib_send_wr *wr)
{
	wr->opcode = IB_WR_LOCAL_INV;
	wr->ex.invalidate_rkey = mr->ib->rkey;
	mr->state = FRAGBUF_MR_INVALIDATING;
	fragbuf_mr_trace(fragbuf_key_ending, mr, 0);
}

/* Records that the LOCAL_INV has succeeded. The caller has asked fragbuf_mr_inv_suffices(). */
static inline void fragbuf_mr_inv_done(struct fragbuf_mr *mr)
{
	if (mr->state == FRAGBUF_MR_INVALIDATING)
		mr->state = FRAGBUF_MR_INVALIDATED;
}

static inline bool fragbuf_wc_is_reply(const struct ib_wc *wc)
{
	return wc->status == IB_WC_SUCCESS && wc->opcode & IB_WC_RECV;
}

static inline bool fragbuf_wc_invalidates(const struct ib_wc *wc)
{
	return wc->status == IB_WC_SUCCESS && wc->wc_flags & IB_WC_WITH_INVALIDATE;
}

/*
 * Records that the peer has invalidated @rkey, and returns whether that has ended @mr.
 * Once a LOCAL_INV names an MR, only the completion of that one makes it reusable.
 */
static inline bool fragbuf_mr_remote_invalidated(struct fragbuf_mr *mr, u32 rkey)
{
	if (mr->state != FRAGBUF_MR_LIVE || mr->ib->rkey != rkey)
		return false;

	mr->state = FRAGBUF_MR_INVALIDATED;
	/* qedr writes to the MR when it polls past the REG_MR, which may be much later. */
	if (unlikely(mr->dev->quirks & FRAGBUF_POLL_WRITES_MR))
		mr->item.keep = true;
	fragbuf_mr_trace(fragbuf_key_invalidated, mr, 0);
	return true;
}

#endif /* FRAGBUF_MR_H */
