/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The send queue.
 *
 *   OPEN <---> FULL ---> FAILED ---> FLUSHING ---> FLUSHED
 *     `--------------------^
 *
 * FULL: a post or a LOCAL_INV has found no room. Until there is enough for all of
 * those, nothing new is let in, so that short posts cannot starve a long one.
 * FAILED: nothing is posted any more, and the worker is about to flush the QP.
 * FLUSHED: the QP holds none of our work requests, and its CQ no completion of one.
 *
 * Each chain of work requests takes a place in a ring. Its last one carries either
 * the id @signal or, like all the others, @quiet. A successful @signal retires the
 * oldest chains, up to a signaled one; a @quiet counts only if it fails, so it does
 * not matter whether the QP signals everything. Chains are retired no other way until
 * FLUSHED. The unsignaled ones at the end of the ring always leave room for the
 * longest post, so whoever is refused has a completion to wait for.
 *
 * A request:
 *
 *   idle ---> (reserved) ---> open ---> ended ---> finishing ---> idle, and done()
 *                                       |   ^
 *                                    LOCAL_INVs
 *
 * Besides, it is running while the ring has a chain that it must wait for. An ended
 * one moves on whenever it is not. It finishes if it has no live key, or none that a
 * LOCAL_INV could end; finishing destroys those. Otherwise it posts its LOCAL_INVs, or
 * is in @ended until there is room for them or the queue is FLUSHED.
 *
 * So a LOCAL_INV never follows a work request that uses the key and has not completed,
 * and an MR is never destroyed while the QP or its CQ still knows of the REG_MR.
 * A bare request has nothing to wait for or to give back, and skips all that.
 */
#ifndef FRAGBUF_SQ_H
#define FRAGBUF_SQ_H

#include <linux/wait_bit.h>
#include <fragbuf/handover.h>
#include <fragbuf/sq.h>

#include "../buffer/buffer.h"
#include "../io/io.h"

#define FRAGBUF_REQ_IOS	ARRAY_SIZE(((struct fragbuf_req *)NULL)->io)

enum fragbuf_sq_state {
	FRAGBUF_SQ_OPEN,
	FRAGBUF_SQ_FULL,
	FRAGBUF_SQ_FAILED,
	FRAGBUF_SQ_FLUSHING,
	FRAGBUF_SQ_FLUSHED,
};

/**
 * struct fragbuf_chain - work requests that were posted together
 * @msg: a buffer to free afterwards, or NULL
 * @req: the request that waits for them, or NULL; they are then signaled
 * @nr_wrs: how many
 * @nr_reads: how many of those are READs, if the queue counts them
 * @signaled: the last one carries the id that retires them
 * @invalidates: they are the LOCAL_INVs of @req, which has been ended
 */
struct fragbuf_chain {
	struct fragbuf *msg;
	struct fragbuf_req *req;
	u32 nr_wrs;
	u16 nr_reads;
	bool signaled;
	bool invalidates;
};

/**
 * struct fragbuf_sq - a send queue
 * @lock: for the fields up to @qp, the ring, and the private fields of a request
 *	until it finishes. Held across ib_post_send(), which keeps the ring in order.
 * @state: see above
 * @room: entries that are neither posted nor reserved
 * @unsignaled: work requests since the last signaled one
 * @head: counts the chains that have been posted
 * @tail: and those that have been retired
 * @reads: READs that have not completed, if @counts_reads
 * @held: completions of @signal that wait for those
 * @entered: counts the requests, and the calls of has_room() from a completion
 * @users: less those that are over, and plus @entered once a drain waits for them
 * @open: the requests that have not been ended
 * @ended: see above
 * @doomed: finishing requests whose MR is to be destroyed
 * @wanted: while FULL, the longest post that has been refused
 * @refused: has_room() is owed
 * @changes: counts the changes of @state
 * @since: the time of the last one
 * @bad_wr: where the driver has stopped in a chain
 * @why: for failed(), or NULL if a drain has come first
 * @qp: the client's
 * @pd: that one's
 * @mask: the ring's size less 1
 * @max_wrs: the longest chain
 * @awaits_regs: a request with keys waits for its REG_MRs in any case
 * @signals_long: a work request for a page or more is always signaled
 * @counts_reads: each READ is signaled, since no later completion tells that it is over
 * @attr: the client's, with max_unsignaled lowered to what leaves room enough
 * @signal: see above
 * @quiet: see above
 * @flushed: the id of the last work request, where the core does not poll the CQ
 * @wait: for a change of @state
 * @mrs_are_back: the MR pool has told @listener so
 * @listener: at the MR pool
 * @room_work: tells of room that has come where no callback may run
 * @flush_work: takes the queue from FAILED on
 * @doom_work: for @doomed
 * @object: in debugfs
 * @ring: the chains
 */
struct fragbuf_sq {
	spinlock_t lock;	/* see above */
	enum fragbuf_sq_state state;
	u32 room;
	u32 unsignaled;
	u32 head;
	u32 tail;
	u32 reads;
	u32 held;
	u32 entered;
	atomic_t users;
	struct hlist_head open;
	struct list_head ended;
	struct list_head doomed;
	u32 wanted;
	bool refused;
	u32 changes;
	unsigned long since;
	const struct ib_send_wr *bad_wr;
	const char *why;

	struct ib_qp *qp;
	struct ib_pd *pd;
	u32 mask;
	u32 max_wrs;
	bool awaits_regs;
	bool signals_long;
	bool counts_reads;
	struct fragbuf_sq_attr attr;
	struct ib_cqe signal;
	struct ib_cqe quiet;
	struct ib_cqe flushed;
	wait_queue_head_t wait;
	atomic_t mrs_are_back;
	struct fragbuf_listener listener;
	struct work_struct room_work;
	struct work_struct flush_work;
	struct work_struct doom_work;
	struct fragbuf_object object;
	struct fragbuf_chain ring[];
};

/* Each file calls only those that come before it here. */

/* state.c */
void fragbuf_sq_set_state(struct fragbuf_sq *sq, enum fragbuf_sq_state state);
void fragbuf_sq_fail(struct fragbuf_sq *sq, const char *why);
int fragbuf_sq_wait(struct fragbuf_sq *sq, bool killable);

/* finish.c */
void __fragbuf_sq_finish(struct fragbuf_req *req);
void fragbuf_sq_destroy_mrs(struct work_struct *work);

/* end.c */
bool fragbuf_sq_advance(struct fragbuf_sq *sq, struct fragbuf_req *req);
bool fragbuf_sq_reopen(struct fragbuf_sq *sq);

/* complete.c */
void fragbuf_sq_sweep(struct fragbuf_sq *sq);
void fragbuf_sq_init_completions(struct fragbuf_sq *sq);

static inline bool fragbuf_sq_has_failed(const struct fragbuf_sq *sq)
{
	return sq->state >= FRAGBUF_SQ_FAILED;
}

/* Notes a chain that the driver has been given, in whole or in part. */
static inline void fragbuf_sq_push(struct fragbuf_sq *sq, struct fragbuf_chain chain)
{
	lockdep_assert_held(&sq->lock);
	sq->ring[sq->head++ & sq->mask] = chain;
	sq->room -= chain.nr_wrs;
	sq->reads += chain.nr_reads;
	sq->unsignaled = chain.signaled ? 0 : sq->unsignaled + chain.nr_wrs;
}

static inline void fragbuf_sq_label_last(struct fragbuf_sq *sq, struct ib_send_wr *wr,
					 bool signaled)
{
	wr->wr_id = fragbuf_io_wr_id(signaled ? &sq->signal : &sq->quiet);
	if (signaled)
		wr->send_flags |= IB_SEND_SIGNALED;
}

/* Gives every work request its id. */
static inline void fragbuf_sq_label(struct fragbuf_sq *sq, struct ib_send_wr *wr, bool signaled)
{
	for (; wr->next; wr = wr->next)
		wr->wr_id = fragbuf_io_wr_id(&sq->quiet);
	fragbuf_sq_label_last(sq, wr, signaled);
}

static inline void fragbuf_req_close(struct fragbuf_req *req)
{
	req->is_open = false;
	__hlist_del(&req->open);
}

/* Ends one of @sq's users, after which it may be freed. */
static inline void fragbuf_sq_leave(struct fragbuf_sq *sq)
{
	if (unlikely(atomic_dec_and_test(&sq->users)))
		wake_up_var(&sq->users);
}

static inline void fragbuf_sq_call_done(struct fragbuf_sq *sq, struct fragbuf_req *req, int err)
{
	/* A second end may be looking at this. */
	WRITE_ONCE(req->sq, NULL);
	req->done(req, err);
	fragbuf_sq_leave(sq);
}

/* False if that takes a worker. An I/O that is empty already stays so. */
static __always_inline bool fragbuf_sq_finish_io(struct fragbuf_io *io)
{
	return !fragbuf_io_finish_sleeps(io) && !fragbuf_io_finish(io, NULL);
}

/* Most requests have only I/Os, of kernel memory. */
static __always_inline void fragbuf_sq_finish(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	if (likely((!req->io[0] || fragbuf_sq_finish_io(req->io[0])) &&
		   (!req->io[1] || fragbuf_sq_finish_io(req->io[1])) &&
		   !((uintptr_t)req->mr | (uintptr_t)req->buf[0] | (uintptr_t)req->buf[1])))
		fragbuf_sq_call_done(sq, req, req->err);
	else
		__fragbuf_sq_finish(req);
}

static inline void fragbuf_sq_unreserve(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	lockdep_assert_held(&sq->lock);
	sq->room += req->reserved;
	req->reserved = 0;
	req->sq = NULL;
	if (sq->state == FRAGBUF_SQ_FULL)
		queue_work(fragbuf_free_wq, &sq->room_work);
}

#endif /* FRAGBUF_SQ_H */
