/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A key: a driver's MR, its state, and a hold on the memory that it reaches.
 * Registrations of buffers and I/Os use the same; clients know it as an MR.
 *
 *   IDLE --- bind ---> BOUND --- prep_reg ---> LIVE --- prep_inv ---> ENDING
 *     ^                 |  ^                     |                       |
 *     +------ put ------+  +-- peer invalidates -+                       |
 *     +------ put, once the LOCAL_INV has completed ---------------------+
 *
 *   any ---> DOOMED ---> freed, once its driver has destroyed the MR
 *
 * Only a send queue sees completions, so a key counts as LIVE from the moment that
 * its REG_MR is handed out. One that may be valid is never reused: it is DOOMED, and
 * its memory stays until it is freed. A driver can refuse that; irdma refuses all
 * during a reset. Such a key is stuck, and dereg.c has what becomes of it.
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

/* Where a peer is told that the first page of every MR lies. */
#define FRAGBUF_IOVA_BASE	BIT_ULL(32)

/* Entries of a scatterlist that each key has room for; what its slab object has left. */
#define FRAGBUF_MR_INLINE_SGS	6

enum fragbuf_mr_state {
	FRAGBUF_MR_IDLE,
	FRAGBUF_MR_BOUND,
	FRAGBUF_MR_LIVE,
	FRAGBUF_MR_INVALIDATING,
	FRAGBUF_MR_DEREG_PENDING,
};

/**
 * struct fragbuf_mr - a key
 * @ib: the driver's MR; first, for the inline calls of <fragbuf/mr.h>
 * @item: in its pool's stock. While it is out, the link is its user's.
 * @pool: its pool, or NULL
 * @dev: its device
 * @state: &enum fragbuf_mr_state
 * @had_atomic: it has been used for atomic access, which its driver never takes back
 * @list_consumed: a REG_MR may have used up the driver's page list
 * @dereg_failed: the driver has refused to destroy it
 * @access: as it is registered
 * @len: the length of its range
 * @start: in a buffer, the position of that
 * @local_addr: the range's address in an SGE under its lkey
 * @io: the I/O that it is bound to, for tracing
 * @buf: or the buffer, on which it holds a reference
 * @wr: for an I/O or a send queue: its REG_MR, and later its LOCAL_INV
 * @sge: for posting @buf through it
 * @put_buf: drops the reference on @buf
 * @map: borrowed memory that it holds once it is doomed, in place of @buf
 * @shape: what it was made with
 * @last_rkey_tag: see fragbuf_last_rkey_tag(); NULL if there is no need
 * @short_list: room for a scatterlist; see list.h
 * @list: for a longer one, if it has its own
 * @since: without a pool, when its state last changed
 * @object: without a pool, its place on the device
 */
struct fragbuf_mr {
	struct ib_mr *ib;
	struct fragbuf_item item;
	struct fragbuf_mr_pool *pool;
	struct fragbuf_dev *dev;
	u8 state;
	bool had_atomic;
	bool list_consumed;
	bool dereg_failed;
	int access;
	u32 len;
	u32 start;
	u64 local_addr;
	const void *io;
	struct fragbuf *buf;
	struct ib_reg_wr wr;
	struct ib_sge sge;
	void (*put_buf)(struct fragbuf_mr *mr);
	struct fragbuf_map *map;
	struct fragbuf_shape shape;
	u8 *last_rkey_tag;
	struct scatterlist short_list[FRAGBUF_MR_INLINE_SGS];
	struct sg_table list;
	unsigned long since;
	struct fragbuf_object object;
};

/* mr.c */
size_t fragbuf_mr_footprint(const struct fragbuf_shape *shape);
struct fragbuf_mr *fragbuf_mr_alloc(struct fragbuf_dev *dev, struct ib_pd *pd,
				   const struct fragbuf_shape *shape, u32 list_len, int node,
				   gfp_t gfp);
void fragbuf_mr_track(struct fragbuf_mr *mr, const char *module);
int fragbuf_mr_dereg(struct fragbuf_mr *mr);
void fragbuf_mr_free(struct fragbuf_mr *mr);
void __cold __fragbuf_mr_trace(void (*trace)(const struct fragbuf_mr_event *event, int err),
				const struct fragbuf_mr *mr, int err);

/* dereg.c */
int fragbuf_mr_destroy(struct fragbuf_mr *mr);
void fragbuf_mr_mark_dereg_failed(struct fragbuf_mr *mr, int err);
void fragbuf_mr_retry_or_leak(struct fragbuf_mr *mr, int err);
void fragbuf_mr_queue_dereg(struct fragbuf_mr *mr);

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

/* Records a change for debugfs, which lists a buffer's key and cannot look at its MR. */
static inline void fragbuf_mr_note_change(struct fragbuf_mr *mr)
{
	mr->since = jiffies;
	mr->wr.key = mr->ib->rkey;
}

/* Checks @access against the direction of the memory, and makes it what REG_MR is given. */
static inline int fragbuf_check_access(enum dma_data_direction dir, int *access)
{
	const int write = IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;
	int allowed = dir == DMA_FROM_DEVICE ? write :
		      dir == DMA_TO_DEVICE ? IB_ACCESS_REMOTE_READ : write | FRAGBUF_REMOTE_ACCESS;

	/* A kernel MR has this wherever it can, and asking for it fails on older mlx5. */
	*access &= ~IB_ACCESS_RELAXED_ORDERING;
	if (*access & ~allowed)
		return -EINVAL;
	if (*access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC))
		*access |= IB_ACCESS_LOCAL_WRITE;
	return 0;
}

/* Every registration comes through here. It is -EIO if the driver takes fewer than @len bytes. */
static __always_inline int fragbuf_mr_map_sg(struct fragbuf_mr *mr, struct scatterlist *sgl,
					   u32 nents, u32 len, gfp_t gfp)
{
	bool may_sleep = gfpflags_allow_blocking(gfp);
	u32 page_size = mr->shape.page_size;
	struct ib_mr *ib = mr->ib;
	unsigned int scope = 0;
	int mapped;
	u64 iova;

	if (len > (FRAGBUF_SHORT_LIST - 1) * page_size &&
	    (may_sleep || !(mr->dev->quirks & FRAGBUF_LARGE_MAP_SLEEPS)))
		page_size = fragbuf_choose_page_size(sgl, nents, len, mr->shape.page_sizes);

	if (may_sleep)
		scope = fragbuf_scope_enter(gfp);
	mapped = ib_map_mr_sg(ib, sgl, nents, NULL, page_size);
	if (may_sleep)
		fragbuf_scope_exit(gfp, scope);

	/* Drivers stop short and call that success, and do not all count the same things. */
	if (unlikely(mapped <= 0 || ib->length != len))
		return mapped < 0 ? mapped : -EIO;

	/* A DMA address is a physical one, or a kernel pointer. A peer needs to know neither. */
	iova = FRAGBUF_IOVA_BASE + (ib->iova & (page_size - 1));
	mr->local_addr = mr->dev->quirks & FRAGBUF_LKEY_IGNORES_IOVA ? ib->iova : iova;
	ib->iova = mr->access & FRAGBUF_REMOTE_ACCESS ? iova : mr->local_addr;
	mr->len = len;
	return 0;
}

/* Gives a key that is mapped, and whose owner is set, a new rkey. */
static inline void fragbuf_mr_bind(struct fragbuf_mr *mr)
{
	ib_update_fast_reg_key(mr->ib, ib_inc_rkey(mr->ib->rkey));
	mr->state = FRAGBUF_MR_BOUND;
	fragbuf_mr_trace(fragbuf_register, mr, 0);
}

/* These two leave next, wr_id and send_flags alone, and expect no SGE in @wr. */

static inline void fragbuf_mr_build_reg(struct fragbuf_mr *mr, struct ib_reg_wr *wr)
{
	wr->wr.opcode = IB_WR_REG_MR;
	wr->mr = mr->ib;
	wr->key = mr->ib->rkey;
	wr->access = mr->access;
	mr->state = FRAGBUF_MR_LIVE;
	fragbuf_mr_trace(fragbuf_key_live, mr, 0);
}

static inline void fragbuf_mr_build_inv(struct fragbuf_mr *mr, struct ib_send_wr *wr)
{
	wr->opcode = IB_WR_LOCAL_INV;
	wr->ex.invalidate_rkey = mr->ib->rkey;
	/* A driver that has none will refuse the post. */
	if (likely(!(mr->dev->quirks & FRAGBUF_NO_LOCAL_INV)))
		mr->state = FRAGBUF_MR_INVALIDATING;
	fragbuf_mr_trace(fragbuf_key_ending, mr, 0);
}

static inline bool fragbuf_wc_invalidates(const struct ib_wc *wc)
{
	return wc->status == IB_WC_SUCCESS && wc->wc_flags & IB_WC_WITH_INVALIDATE;
}

/* For a LIVE key that the peer has ended. Its REG_MR's completion may not be polled for long. */
static inline void fragbuf_mr_remote_invalidated(struct fragbuf_mr *mr)
{
	mr->state = FRAGBUF_MR_BOUND;
	if (unlikely(mr->dev->quirks & FRAGBUF_POLL_WRITES_MR))
		mr->item.keep = true;
	fragbuf_mr_trace(fragbuf_key_invalidated, mr, 0);
}

#endif /* FRAGBUF_MR_H */
