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
 * during a reset. Such a key is stuck, and doom.c has what becomes of it.
 */
#ifndef FRAGBUF_KEY_H
#define FRAGBUF_KEY_H

#include <fragbuf/mr.h>

#include "../core/memory.h"
#include "../core/trace.h"
#include "../pool/stock.h"
#include "fit.h"

#define FRAGBUF_REMOTE_ACCESS \
	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

/* Where a peer is told that the first page of every MR lies. */
#define FRAGBUF_IOVA_BASE	BIT_ULL(32)

/* Entries of a scatterlist that each key has room for; what its slab object has left. */
#define FRAGBUF_KEY_LIST	6

enum fragbuf_key_state {
	FRAGBUF_KEY_IDLE,
	FRAGBUF_KEY_BOUND,
	FRAGBUF_KEY_LIVE,
	FRAGBUF_KEY_ENDING,
	FRAGBUF_KEY_DOOMED,
};

/**
 * struct fragbuf_mr - a key
 * @ib: the driver's MR; first, for the inline calls of <fragbuf/mr.h>
 * @item: in its pool's stock. While it is out, the link is its user's.
 * @pool: its pool, or NULL
 * @dev: its device
 * @state: &enum fragbuf_key_state
 * @had_atomic: it has been used for atomic access, which its driver never takes back
 * @list_spent: a REG_MR may have used up the driver's page list
 * @stuck: the driver has refused to destroy it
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
 * @last_byte: see fragbuf_key_byte(); NULL if there is no need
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
	bool list_spent;
	bool stuck;
	int access;
	u32 len;
	u32 start;
	u64 local_addr;
	const void *io;
	struct fragbuf *buf;
	struct ib_reg_wr wr;
	struct ib_sge sge;
	void (*put_buf)(struct fragbuf_mr *key);
	struct fragbuf_map *map;
	struct fragbuf_shape shape;
	u8 *last_byte;
	struct scatterlist short_list[FRAGBUF_KEY_LIST];
	struct sg_table list;
	unsigned long since;
	struct fragbuf_object object;
};

/* key.c */
size_t fragbuf_key_bytes(const struct fragbuf_shape *shape);
struct fragbuf_mr *fragbuf_key_new(struct fragbuf_dev *dev, struct ib_pd *pd,
				   const struct fragbuf_shape *shape, u32 list_len, int node,
				   gfp_t gfp);
void fragbuf_key_list(struct fragbuf_mr *key, const char *module);
int fragbuf_key_dereg(struct fragbuf_mr *key);
void fragbuf_key_free(struct fragbuf_mr *key);
void __cold __fragbuf_key_trace(void (*trace)(const struct fragbuf_key_event *event, int err),
				const struct fragbuf_mr *key, int err);

/* doom.c */
int fragbuf_key_destroy(struct fragbuf_mr *key);
void fragbuf_key_mark_stuck(struct fragbuf_mr *key, int err);
void fragbuf_key_abandon(struct fragbuf_mr *key, int err);
void fragbuf_key_discard(struct fragbuf_mr *key);

/* The event is gathered out of line, so that no fast path needs room for one. */
#define fragbuf_key_trace(event, key, err) do {					\
	if (trace_##event##_enabled())						\
		__fragbuf_key_trace(trace_##event, key, err);			\
} while (0)

static inline struct fragbuf_mr *fragbuf_item_key(struct fragbuf_item *item)
{
	return container_of(item, struct fragbuf_mr, item);
}

static inline bool fragbuf_key_may_be_valid(const struct fragbuf_mr *key)
{
	return key->state >= FRAGBUF_KEY_LIVE;
}

/* Records a change for debugfs, which lists a buffer's key and cannot look at its MR. */
static inline void fragbuf_key_note(struct fragbuf_mr *key)
{
	key->since = jiffies;
	key->wr.key = key->ib->rkey;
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
static __always_inline int fragbuf_key_map(struct fragbuf_mr *key, struct scatterlist *sgl,
					   u32 nents, u32 len, gfp_t gfp)
{
	bool may_sleep = gfpflags_allow_blocking(gfp);
	u32 page_size = key->shape.page_size;
	struct ib_mr *ib = key->ib;
	unsigned int scope = 0;
	int mapped;
	u64 iova;

	if (len > (FRAGBUF_SHORT_LIST - 1) * page_size &&
	    (may_sleep || !(key->dev->quirks & FRAGBUF_LARGE_MAP_SLEEPS)))
		page_size = fragbuf_choose_page_size(sgl, nents, len, key->shape.page_sizes);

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
	key->local_addr = key->dev->quirks & FRAGBUF_LKEY_IGNORES_IOVA ? ib->iova : iova;
	ib->iova = key->access & FRAGBUF_REMOTE_ACCESS ? iova : key->local_addr;
	key->len = len;
	return 0;
}

/* Gives a key that is mapped, and whose owner is set, a new rkey. */
static inline void fragbuf_key_bind(struct fragbuf_mr *key)
{
	ib_update_fast_reg_key(key->ib, ib_inc_rkey(key->ib->rkey));
	key->state = FRAGBUF_KEY_BOUND;
	fragbuf_key_trace(fragbuf_register, key, 0);
}

/* These two leave next, wr_id and send_flags alone, and expect no SGE in @wr. */

static inline void fragbuf_key_prep_reg(struct fragbuf_mr *key, struct ib_reg_wr *wr)
{
	wr->wr.opcode = IB_WR_REG_MR;
	wr->mr = key->ib;
	wr->key = key->ib->rkey;
	wr->access = key->access;
	key->state = FRAGBUF_KEY_LIVE;
	fragbuf_key_trace(fragbuf_key_live, key, 0);
}

static inline void fragbuf_key_prep_inv(struct fragbuf_mr *key, struct ib_send_wr *wr)
{
	wr->opcode = IB_WR_LOCAL_INV;
	wr->ex.invalidate_rkey = key->ib->rkey;
	/* A driver that has none will refuse the post. */
	if (likely(!(key->dev->quirks & FRAGBUF_NO_LOCAL_INV)))
		key->state = FRAGBUF_KEY_ENDING;
	fragbuf_key_trace(fragbuf_key_ending, key, 0);
}

static inline bool fragbuf_wc_invalidates(const struct ib_wc *wc)
{
	return wc->status == IB_WC_SUCCESS && wc->wc_flags & IB_WC_WITH_INVALIDATE;
}

/* For a LIVE key that the peer has ended. Its REG_MR's completion may not be polled for long. */
static inline void fragbuf_key_invalidated(struct fragbuf_mr *key)
{
	key->state = FRAGBUF_KEY_BOUND;
	if (unlikely(key->dev->quirks & FRAGBUF_POLL_WRITES_MR))
		key->item.keep = true;
	fragbuf_key_trace(fragbuf_key_invalidated, key, 0);
}

#endif /* FRAGBUF_KEY_H */
