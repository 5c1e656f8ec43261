/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The receive queue. rq.c makes and ends one, recv.c keeps its RECVs posted, and stream.c
 * reads the messages that the client has left in the stream.
 *
 * The queue has a slot for each entry of the QP that it may use:
 *
 *   empty ---> idle ---> posted ---> in received() ---> in the stream
 *     ^  `--> registering --^           |   |                |
 *     |         idle <------------------+---|----------------'
 *     `------------ the client keeps it ----'
 *
 * An idle slot has a buffer, and its work request is ready. Idle slots are posted together,
 * when the next message would otherwise leave the peer fewer RECVs than it counts on. A
 * buffer with too many fragments first has an MR registered through the send queue.
 *
 * A channel's handlers never overlap. So while enough RECVs are posted, they keep the slots that
 * have delivered on a list of their own, and take the lock only once for a whole batch.
 *
 * A channel may want its RECVs on demand: one for each reply that it expects. A RECV cannot be
 * taken back, and replies arrive at any time, so the queue reads that count anew for each slot.
 */
#ifndef FRAGBUF_RQ_H
#define FRAGBUF_RQ_H

#include <fragbuf/pool.h>
#include <fragbuf/rq.h>

#include "../buffer/handover.h"
#include "setup.h"
#include "sq.h"

/* RECVs go back in batches of up to this many, and of up to this many bytes. */
#define FRAGBUF_RQ_BATCH	16U
#define FRAGBUF_RQ_BATCH_BYTES	SZ_16K

/**
 * struct fragbuf_recv - a slot
 * @wr: its RECV. The pointer to the next one also links the slots that are not posted.
 * @cqe: for @wr
 * @rq: its queue
 * @buf: its buffer; NULL while it is empty
 */
struct fragbuf_recv {
	struct ib_recv_wr wr;
	struct ib_cqe cqe;
	struct fragbuf_rq *rq;
	struct fragbuf *buf;
};

/**
 * struct fragbuf_recv_reg - the registration of a slot's buffer
 * @req: open in the send queue for as long as the slot has that buffer
 * @sge: the buffer under the MR's lkey. It is a copy, since a drain takes the MR away.
 * @slot: the slot, or NULL while it has no registration
 * @ending: the slot has given up its buffer, and is empty once @req is done
 */
struct fragbuf_recv_reg {
	struct fragbuf_req req;
	struct ib_sge sge;
	struct fragbuf_recv *slot;
	bool ending;
};

/**
 * struct fragbuf_rq_config - what a channel asks of its receive queue, beyond the attributes
 * @name: for the pools and the kernel log
 * @module: the client
 * @nr_on_demand: up to this many more RECVs are posted, one for each reply
 * @nr_replies: the channel's count of the replies that it expects
 * @no_reserve: it keeps no spare buffer
 * @refilled: if set, the queue is a channel's. This tells that a fill may now get further.
 * @recv_done: the handler of each RECV's completion
 */
struct fragbuf_rq_config {
	const char *name;
	const char *module;
	u32 nr_on_demand;
	const u32 *nr_replies;
	bool no_reserve;
	void (*refilled)(void *ctx);
	void (*recv_done)(struct ib_cq *cq, struct ib_wc *wc);
};

/**
 * struct fragbuf_rq - a receive queue
 * @idle: the idle slots
 * @empty: the empty ones
 * @used: the slots that a channel's handler has made ready again, and has not made idle yet
 * @nr_used: how many those are; the handler changes both without the lock
 * @nr_idle: how many are idle
 * @nr_posted: how many are posted, in received(), or on @used
 * @nr_coming: how many are being given a buffer, or are registering
 * @nr_in_stream: how many are in the stream
 * @delivering: one is in received(); the handler sets this without the lock
 * @has_kept: the client has kept the latest message; likewise
 * @unmatched: every message is a reply, and the channel has not matched the latest one to its
 *	request yet. So @nr_replies still counts a message that is in received().
 * @nr_refusals: posts in a row that the driver has refused
 * @nr_users: readers, and handlers that are replacing a buffer
 * @stream: the first slot of the stream
 * @stream_end: where to link the next one
 * @stream_offset: the bytes of the first that have been read; under @read_mutex
 * @why: for failed(), until that has been called
 * @stopped: nothing is posted or delivered any more
 * @is_short: a slot that should be posted lacks a buffer, an MR or the driver's consent
 * @primed: all of nr_recvs have been posted once
 * @connected: the send queue can register MRs
 * @low: idle slots are posted when fewer than this are posted or in the stream, besides
 *	those on demand
 * @nr_on_demand: see &struct fragbuf_rq_config
 * @nr_replies: likewise
 * @max_idle: on demand, buffers beyond this many go back to the pool; U32_MAX otherwise
 * @attr: the client's
 * @refilled: see &struct fragbuf_rq_config
 * @pd: the QP's
 * @pool: for buffers
 * @mrs: for registrations; NULL if no buffer can need one
 * @regs: one for each slot, with @mrs
 * @listeners: at @pool and @mrs
 * @read_mutex: makes readers take turns
 * @wait: for the stream, the failure, the readers' end, and the flush
 * @work: tries again where @is_short, and calls failed()
 * @queue: the QP, and the lock for every field that changes. It is held across ib_post_recv().
 * @nr_slots: how many slots there are
 * @slots: the slots
 */
struct fragbuf_rq {
	struct fragbuf_recv *idle;
	struct fragbuf_recv *empty;
	struct fragbuf_recv *used;
	u32 nr_used;
	u32 nr_idle;
	u32 nr_posted;
	u32 nr_coming;
	u32 nr_in_stream;
	bool delivering;
	bool has_kept;
	bool unmatched;
	u32 nr_refusals;
	u32 nr_users;
	struct fragbuf_recv *stream;
	struct fragbuf_recv *stream_end;
	u32 stream_offset;
	const char *why;

	/* Each send reads these, so they are not in the cache line that each message writes. */
	bool stopped ____cacheline_aligned_in_smp;
	bool is_short;
	bool primed;
	bool connected;
	u32 low;
	u32 nr_on_demand;
	const u32 *nr_replies;
	u32 max_idle;
	struct fragbuf_rq_attr attr;
	void (*refilled)(void *ctx);
	struct ib_pd *pd;
	struct fragbuf_pool *pool;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_recv_reg *regs;
	struct fragbuf_listener listeners[2];
	struct mutex read_mutex;	/* see above */
	wait_queue_head_t wait;
	struct delayed_work work;
	struct fragbuf_queue queue;
	u32 nr_slots;
	struct fragbuf_recv *slots;
};

/* rq.c */
struct fragbuf_rq *fragbuf_rq_alloc(struct ib_qp *qp, const struct fragbuf_rq_attr *attr,
				    const struct fragbuf_rq_config *config);
void fragbuf_rq_quiesce(struct fragbuf_rq *rq);
void fragbuf_rq_free(struct fragbuf_rq *rq, bool qp_has_stopped);

/* recv.c */
void fragbuf_rq_stop(struct fragbuf_rq *rq, const char *why);
bool fragbuf_rq_fill(struct fragbuf_rq *rq, u32 more, gfp_t gfp);
void fragbuf_rq_recycle(struct fragbuf_rq *rq, struct fragbuf_recv *slot);
void fragbuf_rq_drop_message(struct fragbuf_rq *rq, const struct ib_wc *wc);
void fragbuf_rq_end_delivery(struct fragbuf_recv *slot, enum fragbuf_rq_action action);
void fragbuf_rq_recv_done(struct ib_cq *cq, struct ib_wc *wc);
void fragbuf_rq_work(struct work_struct *work);

static inline u32 fragbuf_rq_batch(size_t size)
{
	return clamp_t(size_t, FRAGBUF_RQ_BATCH_BYTES / size, 1, FRAGBUF_RQ_BATCH);
}

static inline bool fragbuf_rq_on_demand(const struct fragbuf_rq *rq)
{
	return rq->nr_on_demand;
}

static inline void fragbuf_recv_push(struct fragbuf_recv **list, struct fragbuf_recv *slot)
{
	slot->wr.next = *list ? &(*list)->wr : NULL;
	*list = slot;
}

static inline struct fragbuf_recv *fragbuf_recv_next(const struct fragbuf_recv *slot)
{
	/* The work request comes first in a slot, so NULL stays NULL. */
	return container_of(slot->wr.next, struct fragbuf_recv, wr);
}

/* Dropping the lock is the caller's last use of @rq. */
static inline void fragbuf_rq_drop_user(struct fragbuf_rq *rq)
{
	lockdep_assert_held(&rq->queue.lock);

	if (!--rq->nr_users && rq->stopped)
		wake_up_all(&rq->wait);
}

/* The RECVs that are posted or in received(), for debugfs. */
static inline u32 fragbuf_rq_nr_posted(const struct fragbuf_rq *rq)
{
	return max_t(int, READ_ONCE(rq->nr_posted) - READ_ONCE(rq->nr_used), 0);
}

/* The RECVs that the peer has not used yet, or fewer. It needs no lock. */
static inline int fragbuf_rq_nr_unused(const struct fragbuf_rq *rq)
{
	/* The handler counts a slot in its next place before it takes it off the one before. */
	bool delivering = smp_load_acquire(&rq->delivering);
	u32 nr_used = smp_load_acquire(&rq->nr_used);	/* likewise */

	return READ_ONCE(rq->nr_posted) - nr_used - delivering;
}

/* The RECVs that should be posted, with @more replies than the channel expects now. */
static inline int fragbuf_rq_nr_wanted(const struct fragbuf_rq *rq, int more)
{
	if (!fragbuf_rq_on_demand(rq))
		return rq->low;
	/* A sender posts its RECV before it counts its reply, so nr_posted is read after this. */
	return rq->low + min_t(int, smp_load_acquire(rq->nr_replies) + more, rq->nr_on_demand);
}

/*
 * On demand, the RECVs that @more requests would lack. Under the send queue's lock that is never
 * too few. Under this queue's it is never too many, provided that every message is a reply.
 */
static inline int fragbuf_rq_nr_lacking(const struct fragbuf_rq *rq, int more)
{
	/* Ordered as in fragbuf_rq_nr_unused(), but both uses below must see the same value. */
	bool delivering = smp_load_acquire(&rq->delivering);
	int wanted;

	/* Pairs with fragbuf_rq_matched(), and with the end of the delivery. */
	if (smp_load_acquire(&rq->unmatched))
		more -= delivering;
	wanted = fragbuf_rq_nr_wanted(rq, more);
	return wanted - (READ_ONCE(rq->nr_posted) - delivering);
}

/* The channel has taken a reply off its count, perhaps the one that is in received(). */
static inline void fragbuf_rq_matched(struct fragbuf_rq *rq)
{
	/* Pairs with fragbuf_rq_nr_lacking(). */
	smp_store_release(&rq->unmatched, false);
}

/* Returns the slot whose message is to be delivered, or NULL if @wc has ended in another way. */
static __always_inline struct fragbuf_recv *fragbuf_rq_start_delivery(const struct ib_wc *wc)
{
	struct fragbuf_recv *slot = container_of(wc->wr_cqe, struct fragbuf_recv, cqe);
	struct fragbuf_rq *rq = slot->rq;

	if (unlikely(wc->status != IB_WC_SUCCESS || READ_ONCE(rq->stopped) ||
		     fragbuf_take_back(slot->buf, fragbuf_wc_len(wc), true))) {
		fragbuf_rq_drop_message(rq, wc);
		return NULL;
	}
	WRITE_ONCE(rq->delivering, true);
	return slot;
}

/* Hands the buffer of a slot that has delivered its message over again, if that can be done. */
static __always_inline bool fragbuf_recv_prep_again(struct fragbuf_recv *slot)
{
	struct fragbuf *buf = slot->buf;

	/* The client may have left a slice of it alive, or have resized it. */
	if (unlikely(fragbuf_busy(buf) || !(buf->flags & FRAGBUF_F_POOLED)))
		return false;

	/* The work request is as it was, and the first post has zeroed the stale bytes. */
	fragbuf_hand_over(buf, buf->size, true);
	return true;
}

/*
 * Ends a delivery without the lock, and returns true, if nobody needs the slot before the next
 * message. With RECVs on demand, a sender may need it at any time.
 */
static __always_inline bool fragbuf_rq_try_keep_used(struct fragbuf_rq *rq,
						     struct fragbuf_recv *slot)
{
	u32 nr_used = rq->nr_used + 1;

	if (fragbuf_rq_on_demand(rq) || READ_ONCE(rq->nr_posted) - nr_used < rq->low ||
	    unlikely(READ_ONCE(rq->is_short) || !fragbuf_recv_prep_again(slot)))
		return false;

	fragbuf_recv_push(&rq->used, slot);
	WRITE_ONCE(rq->nr_used, nr_used);
	/* Pairs with fragbuf_rq_nr_unused(). */
	smp_store_release(&rq->delivering, false);
	return true;
}

#endif /* FRAGBUF_RQ_H */
