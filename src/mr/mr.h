/* SPDX-License-Identifier: GPL-2.0 */
/* An MR: what registrations of buffers, MR pools and I/Os share. */
#ifndef FRAGBUF_MR_H
#define FRAGBUF_MR_H

#include <fragbuf/mr.h>

#include "../base/memory.h"
#include "../buffer/buffer.h"
#include "fit.h"

#define FRAGBUF_REMOTE_ACCESS \
	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC)

/* Where a peer is told that the first page of every MR lies. */
#define FRAGBUF_IOVA_BASE	BIT_ULL(32)

struct fragbuf_mr_pool;

/**
 * struct fragbuf_mr - a driver's MR, and what it is used for
 * @ib: the driver's MR
 * @next: in a queue of @pool, or in the chain that a caller has just taken
 * @pool: its pool, or NULL
 * @had_atomic: it has been used for atomic access, which mlx5 never takes back
 * @needs_remap: a REG_MR may have used up the driver's page list
 * @stuck: the driver has refused to destroy it
 * @first_key: the low byte of the key that the driver gave it
 * @access: as it will be registered
 * @buf: the buffer, which it holds for as long as its key may be valid
 * @start: the position of its range in @buf, as in struct fragbuf_frag
 * @len: the length of that range
 * @local_addr: the range's address in an SGE under its lkey
 * @sge: for posting @buf through it
 * @sgl: the list that describes the range: @table, or a wrap's own
 * @nents: its entries
 * @table: room for a scatterlist
 * @borrowed: in place of @buf once it has been given up, if that is a wrap
 * @leave_pool: tells @pool that it has to do without this MR. After the driver's
 *	error @err, the pool returns true if it keeps the MR for another attempt.
 * @orphan: for when nobody can make another attempt
 */
struct fragbuf_mr {
	struct ib_mr *ib;
	struct fragbuf_mr *next;
	struct fragbuf_mr_pool *pool;
	bool had_atomic;
	bool needs_remap;
	bool stuck;
	u8 first_key;
	int access;
	struct fragbuf *buf;
	u32 start;
	u32 len;
	u64 local_addr;
	struct ib_sge sge;
	struct scatterlist *sgl;
	u32 nents;
	struct sg_table table;
	struct fragbuf_borrowed *borrowed;
	bool (*leave_pool)(struct fragbuf_mr *mr, int err);
	struct fragbuf_orphan orphan;
};

/* mr.c */
struct fragbuf_mr *fragbuf_mr_new(struct ib_pd *pd, struct fragbuf_mr_size size, u32 nents,
				  gfp_t gfp);
void fragbuf_mr_release_wrap(struct fragbuf_mr *mr);
void fragbuf_mr_mark_stuck(struct fragbuf_mr *mr, int err);
void fragbuf_mr_forget(struct fragbuf_mr *mr);

/* register.c */
int fragbuf_mr_check(const struct fragbuf *buf, size_t offset, size_t len, int *access);
bool fragbuf_range_fits(const struct fragbuf *buf, u32 offset, u32 len,
			const struct fragbuf_mr_size *size);
int fragbuf_mr_bind(struct fragbuf_mr *mr, struct fragbuf *buf, u32 offset, u32 len, int access,
		    gfp_t gfp);

/* Checks @access against the direction of the memory, and makes it what REG_MR is given. */
static inline int fragbuf_check_access(enum dma_data_direction dir, int *access)
{
	int allowed = 0;

	/* A kernel MR has this wherever it can, and asking for it fails on older mlx5. */
	*access &= ~IB_ACCESS_RELAXED_ORDERING;

	if (dir != DMA_FROM_DEVICE)
		allowed |= IB_ACCESS_REMOTE_READ;
	if (dir != DMA_TO_DEVICE)
		allowed |= IB_ACCESS_LOCAL_WRITE | IB_ACCESS_REMOTE_WRITE;
	if (dir == DMA_BIDIRECTIONAL)
		allowed |= IB_ACCESS_REMOTE_ATOMIC;
	if (*access & ~allowed)
		return -EINVAL;

	if (*access & (IB_ACCESS_REMOTE_WRITE | IB_ACCESS_REMOTE_ATOMIC))
		*access |= IB_ACCESS_LOCAL_WRITE;
	return 0;
}

/* Gives the driver a list of @len bytes, for mr->access. It is -EIO if that takes fewer. */
static inline int fragbuf_mr_map(struct fragbuf_mr *mr, struct scatterlist *sgl, u32 nents, u32 len,
				 u32 page_size, gfp_t gfp)
{
	bool may_sleep = gfpflags_allow_blocking(gfp);
	unsigned int scope = may_sleep ? fragbuf_scope_enter(gfp) : 0;
	struct ib_mr *ib = mr->ib;
	int mapped;
	u64 iova;

	mapped = ib_map_mr_sg(ib, sgl, nents, NULL, page_size);
	if (may_sleep)
		fragbuf_scope_exit(gfp, scope);

	/* Drivers stop short and call that success, and do not all count the same things. */
	if (unlikely(mapped <= 0 || ib->length != len))
		return mapped < 0 ? mapped : -EIO;

	/* A DMA address is a physical one, or a kernel pointer. A peer needs to know neither. */
	iova = FRAGBUF_IOVA_BASE + (ib->iova & (page_size - 1));
	mr->local_addr = fragbuf_lkey_ignores_iova(ib->device) ? ib->iova : iova;
	ib->iova = mr->access & FRAGBUF_REMOTE_ACCESS ? iova : mr->local_addr;
	return 0;
}

static inline void fragbuf_mr_next_key(struct fragbuf_mr *mr)
{
	ib_update_fast_reg_key(mr->ib, ib_inc_rkey(mr->ib->rkey));
}

#endif /* FRAGBUF_MR_H */
