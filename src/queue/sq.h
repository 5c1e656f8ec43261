/* SPDX-License-Identifier: GPL-2.0 */
/*
 * The send queue. post.c takes a request as far as the driver, and end.c from its reply to
 * its done(). room.c decides who posts when the queue is full, and flush.c has its failure.
 *
 *   OPEN <---> FULL ---> FAILED ---> FLUSHING ---> FLUSHED
 *     `--------------------^
 *
 * FULL: someone waits for room, so each new post has to take its place in line.
 * FAILED: nothing is posted any more, and the worker is about to flush the QP.
 * FLUSHED: the driver has completed every work request, or the queue has given up on it.
 *
 * The work requests of one post are a chain, and each chain takes a place in a ring. All
 * work requests carry the wr_id @quiet, except that the last one before a doorbell may be
 * signaled and carry @signal. A successful @signal retires the oldest chains, up to the
 * signaled one. A successful @quiet is ignored, so the QP may well signal everything. The
 * unsignaled chains at the end of the ring always leave room for the longest post, so
 * whoever finds no room has a completion to wait for.
 *
 * A request:
 *
 *   IDLE ---> (PREPARED) ---> OPEN ---> ENDED ---> finished: IDLE, and done()
 *                                       |   ^
 *                                    LOCAL_INVs
 *
 * It is RUNNING while a chain in the ring names it, and an ENDED request moves on only when
 * it is not. So a LOCAL_INV never overtakes a work request that uses the MR's lkey, and no MR
 * is destroyed while its REG_MR is in the QP.
 */
#ifndef FRAGBUF_SQ_H
#define FRAGBUF_SQ_H

#include <linux/wait_bit.h>
#include <fragbuf/handover.h>

#include "../buffer/buffer.h"
#include "../io/io_pool.h"
#include "callback.h"
#include "queue.h"

#define FRAGBUF_REQ_IOS		ARRAY_SIZE(((struct fragbuf_req *)NULL)->io)
#define FRAGBUF_REQ_BUFS	ARRAY_SIZE(((struct fragbuf_req *)NULL)->buf)

/* How long an idle queue keeps unsignaled buffers, or room that it has set aside. */
#define FRAGBUF_SQ_IDLE_PERIOD	DIV_ROUND_UP(HZ, 100)

enum fragbuf_sq_state {
	FRAGBUF_SQ_OPEN,
	FRAGBUF_SQ_FULL,
	FRAGBUF_SQ_FAILED,
	FRAGBUF_SQ_FLUSHING,
	FRAGBUF_SQ_FLUSHED,
};

/**
 * enum fragbuf_req_state - where a request is
 * @FRAGBUF_REQ_IDLE: it is the client's
 * @FRAGBUF_REQ_PREPARED: it has reserved room, or a channel's I/Os, and is not posted yet
 * @FRAGBUF_REQ_OPEN: it is posted, and on the queue's open list
 * @FRAGBUF_REQ_ENDED: it has its reply, or gets none
 * @FRAGBUF_REQ_HANDED_OVER: its waiter is to finish it
 * @FRAGBUF_REQ_FINISHED: it has no done(), and keeps its result for fragbuf_chan_wait()
 */
enum fragbuf_req_state {
	FRAGBUF_REQ_IDLE,
	FRAGBUF_REQ_PREPARED,
	FRAGBUF_REQ_OPEN,
	FRAGBUF_REQ_ENDED,
	FRAGBUF_REQ_HANDED_OVER,
	FRAGBUF_REQ_FINISHED,
};

/**
 * enum fragbuf_req_flags - what is known of a request
 * @FRAGBUF_REQ_RUNNING: a chain in the ring names it
 * @FRAGBUF_REQ_COMPLETED: the work requests of its post have completed
 * @FRAGBUF_REQ_REPLIED: its reply has come
 * @FRAGBUF_REQ_DEREG: it has MRs that are to be destroyed, since no LOCAL_INV will do
 * @FRAGBUF_REQ_HELD: the driver has not completed its post, and the QP may still run it
 * @FRAGBUF_REQ_CHAN: a channel has prepared it, and its I/Os are that channel's
 */
enum fragbuf_req_flags {
	FRAGBUF_REQ_RUNNING	= BIT(0),
	FRAGBUF_REQ_COMPLETED	= BIT(1),
	FRAGBUF_REQ_REPLIED	= BIT(2),
	FRAGBUF_REQ_DEREG	= BIT(3),
	FRAGBUF_REQ_HELD	= BIT(4),
	FRAGBUF_REQ_CHAN	= BIT(5),
};

/**
 * struct fragbuf_chain - the work requests of one post
 * @msg: a buffer to free when they have completed, or NULL
 * @req: the request that waits for that, or NULL
 * @nr_wrs: how many there are
 * @nr_reads: how many of them are READs, if the queue counts those
 * @signaled: the last one carries the wr_id that retires chains
 * @invalidates: they are the LOCAL_INVs of @req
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
 * struct fragbuf_sq_waiter - a place in the line for room
 * @link: in that line, until it is served
 * @task: a post that sleeps; NULL for the place that all who got -EAGAIN share
 * @nr_wrs: the entries that it needs
 */
struct fragbuf_sq_waiter {
	struct list_head link;
	struct task_struct *task;
	u32 nr_wrs;
};

/**
 * struct fragbuf_sq_flush - how far the driver is in flushing the QP; see flush.c
 * @since: when the queue failed
 * @why: for failed(), or NULL if a drain has come first
 * @counting: completions retire no chain any more, and are only counted
 * @last_posted: the driver has taken the work request that carries the wr_id @last
 * @last_completed: it has completed that
 * @driver_runs: the queue has given up, and the QP may still run its work requests
 * @holds_signal_mr: one of those may name the queue's own MR
 * @nr_out: the work requests that the driver had when counting began
 * @nr_over: how many of those are known to be over
 * @next: the first chain that no @signal has been counted for
 * @nr_before_next: the work requests before that chain
 * @held_bufs: if @driver_runs, the buffers that it may reach, each with a reference
 * @held_ios: and the I/Os, each with a reference on its map
 * @work: takes the queue from FAILED to FLUSHED
 */
struct fragbuf_sq_flush {
	unsigned long since;
	const char *why;
	bool counting;
	bool last_posted;
	bool last_completed;
	bool driver_runs;
	bool holds_signal_mr;
	u32 nr_out;
	u32 nr_over;
	u32 next;
	u32 nr_before_next;
	struct list_head held_bufs;
	struct list_head held_ios;
	struct delayed_work work;
};

/**
 * struct fragbuf_sq - a send queue
 * @state: see above
 * @room: entries that are neither posted, reserved nor set aside
 * @in_flight: work requests that have been posted and not retired
 * @unsignaled: work requests since the last signaled one
 * @head: counts the chains that have been posted
 * @tail: counts those that have been retired
 * @mask: the ring's size less 1
 * @must_signal: someone waits for the chains at the end of the ring
 * @timer_armed: @idle_work is pending
 * @batch: the work requests that wait for the doorbell, or NULL
 * @batch_last: the last of them
 * @bad_wr: where the driver has stopped in a batch
 * @open: the OPEN requests, the newest first until the queue is FLUSHED, and then the oldest
 * @nr_entered: counts the requests, and the calls of has_room() from a completion
 * @receiver: the context that is in a channel's received(), or 0
 * @nr_left: counts those that a channel's received() has finished; only its handler changes it
 * @users: less the others that are over, and plus those two once a drain waits for them
 * @reads: READs that have not completed, if @counts_reads
 * @held_signals: completions of @signal that wait for those READs
 * @nr_waiting: tasks that sleep in a call on this queue, for which a drain waits
 * @set_aside: room for those who were told has_room(), while others still wait in line
 * @head_when_armed: @head when @idle_work was queued
 * @since: when @state last changed
 * @ended: requests whose LOCAL_INVs wait for room, or whose MRs wait for the flush
 * @line: posts that wait for room, oldest first
 * @refused: the place in @line of all who got -EAGAIN
 * @to_finish: requests that @finish_work is to finish
 * @id: tells this queue from an earlier one at the same address
 * @pd: the QP's, so that a post after the drain does not look at the QP
 * @max_send_sge: likewise
 * @max_read_sge: likewise
 * @max_wrs: the longest chain
 * @awaits_regs: a request with MRs waits for its REG_MRs in any case
 * @signals_long: a work request for a page or more is always signaled
 * @counts_reads: each READ is signaled, since no later completion tells that it is over
 * @attr: the client's, with max_unsignaled lowered to what leaves room enough
 * @destroy_qp: for a channel's queue, destroys the QP and says whether the driver did; or NULL
 * @signal_mr: gives a work request to signal behind unsignaled ones; see fragbuf_sq_signal()
 * @signal_mr_valid: the next such work request is a LOCAL_INV, and not a REG_MR
 * @signal: see above
 * @quiet: see above
 * @last: the wr_id of the work request behind all others that tells of the flush
 * @wait: woken when chains are retired, when the queue fails or is FLUSHED, and when the last
 *	of @nr_waiting then leaves
 * @mrs_are_back: the MR pool has told @listener so
 * @listener: at the client's MR pool
 * @room_work: hands out room that has come where no callback may run
 * @idle_work: see FRAGBUF_SQ_IDLE_PERIOD
 * @finish_work: finishes requests where the caller cannot
 * @flush: see there
 * @queue: the QP, and the lock for every field that changes, for the ring, and for the private
 *	fields of a request until it is finished. It is held across ib_post_send(), which keeps
 *	the ring in the QP's order.
 * @ring: the chains
 */
struct fragbuf_sq {
	enum fragbuf_sq_state state;
	u32 room;
	u32 in_flight;
	u32 unsignaled;
	u32 head;
	u32 tail;
	u32 mask;
	bool must_signal;
	bool timer_armed;
	struct ib_send_wr *batch;
	struct ib_send_wr *batch_last;
	const struct ib_send_wr *bad_wr;
	struct hlist_head open;
	u32 nr_entered;
	u32 nr_left;
	unsigned long receiver;
	atomic_t users;

	u32 reads;
	u32 held_signals;
	u32 nr_waiting;
	u32 set_aside;
	u32 head_when_armed;
	unsigned long since;
	struct list_head ended;
	struct list_head line;
	struct fragbuf_sq_waiter refused;
	struct list_head to_finish;

	u32 id;
	struct ib_pd *pd;
	u32 max_send_sge;
	u32 max_read_sge;
	u32 max_wrs;
	bool awaits_regs;
	bool signals_long;
	bool counts_reads;
	struct fragbuf_sq_attr attr;
	bool (*destroy_qp)(void *ctx);
	struct fragbuf_mr *signal_mr;
	bool signal_mr_valid;
	struct ib_cqe signal;
	struct ib_cqe quiet;
	struct ib_cqe last;
	wait_queue_head_t wait;
	atomic_t mrs_are_back;
	struct fragbuf_listener listener;
	struct work_struct room_work;
	struct delayed_work idle_work;
	struct work_struct finish_work;
	struct fragbuf_sq_flush flush;
	struct fragbuf_queue queue;
	struct fragbuf_chain ring[];
};

/* sq.c */
bool fragbuf_sq_exists(u32 id);
void fragbuf_sq_forget_id(struct fragbuf_sq *sq);
void fragbuf_sq_exit(void);
bool fragbuf_sq_in_callback(const struct fragbuf_sq *sq);

/* post.c; all but the first two are called with the lock. */
int fragbuf_req_check_idle(struct fragbuf_req *req);
void fragbuf_sq_signal_if_long(struct ib_send_wr *wr);
int fragbuf_sq_post_refused(struct fragbuf_sq *sq, struct fragbuf_req *req, bool whole,
			    u32 unsignaled, int err);
void fragbuf_sq_post_batch(struct fragbuf_sq *sq);
void fragbuf_sq_signal(struct fragbuf_sq *sq);

/* room.c; all but the workers are called with the lock. */
int fragbuf_sq_find_room(struct fragbuf_sq *sq, u32 nr_wrs, gfp_t gfp);
void fragbuf_sq_return_room(struct fragbuf_sq *sq, u32 nr_wrs);
bool fragbuf_sq_hand_out_room(struct fragbuf_sq *sq);
void fragbuf_sq_arm_timer(struct fragbuf_sq *sq);
void fragbuf_sq_room_work(struct work_struct *work);
void fragbuf_sq_idle_work(struct work_struct *work);

/* end.c; the first three are called with the lock. */
int fragbuf_sq_why_not_open(struct fragbuf_sq *sq, struct fragbuf_req *req);
bool fragbuf_sq_advance_slow(struct fragbuf_sq *sq, struct fragbuf_req *req);
bool fragbuf_sq_post_waiting_invs(struct fragbuf_sq *sq);
void fragbuf_sq_retire(struct fragbuf_sq *sq, int err);
void fragbuf_sq_signal_done(struct ib_cq *cq, struct ib_wc *wc);
void fragbuf_sq_quiet_done(struct ib_cq *cq, struct ib_wc *wc);
void fragbuf_sq_finish(struct fragbuf_sq *sq, struct fragbuf_req *req, enum fragbuf_context ctx);
void fragbuf_sq_finish_work(struct work_struct *work);

/* flush.c; the first two are called with the lock. */
void fragbuf_sq_fail(struct fragbuf_sq *sq, const char *why);
void fragbuf_sq_fail_batch(struct fragbuf_sq *sq);
void fragbuf_sq_count_completion(struct fragbuf_sq *sq, const struct ib_wc *wc);
void fragbuf_sq_hold_memory(struct fragbuf_sq *sq, struct fragbuf_req *req);
void fragbuf_sq_release_held(struct fragbuf_sq *sq);
void fragbuf_sq_last_done(struct ib_cq *cq, struct ib_wc *wc);
void fragbuf_sq_flush_work(struct work_struct *work);

static inline bool fragbuf_sq_has_failed(const struct fragbuf_sq *sq)
{
	return READ_ONCE(sq->state) >= FRAGBUF_SQ_FAILED;
}

static inline void fragbuf_sq_set_state(struct fragbuf_sq *sq, enum fragbuf_sq_state state)
{
	lockdep_assert_held(&sq->queue.lock);

	if (sq->state != state)
		sq->since = jiffies;
	WRITE_ONCE(sq->state, state);
}

static inline struct fragbuf_chain *fragbuf_sq_chain(struct fragbuf_sq *sq, u32 count)
{
	return &sq->ring[count & sq->mask];
}

/* Whether the chain of @req's post is still in the ring. */
static inline bool fragbuf_req_in_ring(const struct fragbuf_sq *sq, const struct fragbuf_req *req)
{
	return req->chain - sq->tail < sq->head - sq->tail;
}

static inline bool fragbuf_sq_has_room(const struct fragbuf_sq *sq, u32 nr_wrs)
{
	return sq->state == FRAGBUF_SQ_OPEN && nr_wrs <= sq->room;
}

/* Notes that a task no longer sleeps in a call. Dropping the lock is its last use of @sq. */
static inline void fragbuf_sq_stop_waiting(struct fragbuf_sq *sq)
{
	lockdep_assert_held(&sq->queue.lock);

	if (!--sq->nr_waiting && sq->state == FRAGBUF_SQ_FLUSHED)
		wake_up_all(&sq->wait);
}

/* The requests that are not over yet. Without the lock, it is an estimate. */
static inline u32 fragbuf_sq_nr_users(const struct fragbuf_sq *sq)
{
	return READ_ONCE(sq->nr_entered) - READ_ONCE(sq->nr_left) + atomic_read(&sq->users);
}

/* Ends one of @sq's users, after which the queue may be freed. */
static inline void fragbuf_sq_leave(struct fragbuf_sq *sq)
{
	if (unlikely(atomic_dec_and_test(&sq->users)))
		wake_up_var(&sq->users);
}

static inline void fragbuf_sq_unreserve(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	fragbuf_sq_return_room(sq, req->reserved);
	req->reserved = 0;
	req->state = FRAGBUF_REQ_IDLE;
}

/* Unsignaled SENDs must not hold so much of a pool with a cap that their sender has to wait. */
static inline bool fragbuf_sq_pool_needs_signal(const struct fragbuf_sq *sq,
						const struct fragbuf *msg)
{
	return msg->flags & FRAGBUF_F_POOLED && sq->unsignaled >= READ_ONCE(msg->core->max) / 2;
}

static inline bool fragbuf_req_has_mr_or_bufs(const struct fragbuf_req *req)
{
	return (uintptr_t)req->mr | (uintptr_t)req->buf[0] | (uintptr_t)req->buf[1];
}

static inline void fragbuf_req_clear_mrs(struct fragbuf_req *req)
{
	req->mrs = NULL;
	req->nr_mrs = 0;
}

static inline void fragbuf_req_add_mr(struct fragbuf_req *req, struct fragbuf_mr *mr)
{
	mr->next = req->mrs;
	req->mrs = mr;
	req->nr_mrs++;
}

static inline void fragbuf_req_add_mrs_of(struct fragbuf_req *req, const struct fragbuf_io *io)
{
	const struct fragbuf_io_mr *slot, *end = io->mrs + io->nr_mrs;

	for (slot = io->mrs; slot < end; slot++)
		fragbuf_req_add_mr(req, slot->mr);
}

/* Makes the list of all of a request's MRs. */
static __always_inline void fragbuf_req_list_mrs(struct fragbuf_req *req)
{
	fragbuf_req_clear_mrs(req);
	if (req->io[0])
		fragbuf_req_add_mrs_of(req, req->io[0]);
	if (req->io[1])
		fragbuf_req_add_mrs_of(req, req->io[1]);
	if (req->mr)
		fragbuf_req_add_mr(req, req->mr);
}

/* Puts a chain in the ring, and its work requests in the batch for the next doorbell. */
static __always_inline void fragbuf_sq_append(struct fragbuf_sq *sq, struct ib_send_wr *first,
					      struct ib_send_wr *last, struct fragbuf_chain chain)
{
	lockdep_assert_held(&sq->queue.lock);

	if (sq->batch)
		sq->batch_last->next = first;
	else
		sq->batch = first;
	sq->batch_last = last;

	*fragbuf_sq_chain(sq, sq->head++) = chain;
	sq->room -= chain.nr_wrs;
	sq->in_flight += chain.nr_wrs;
	sq->unsignaled += chain.nr_wrs;
	sq->reads += chain.nr_reads;
	if (chain.req)
		sq->must_signal = true;
}

/* Gives the driver the batch, which is not empty. After an error, @bad_wr may tell the rest. */
static __always_inline int fragbuf_sq_ring_doorbell(struct fragbuf_sq *sq)
{
	struct ib_send_wr *wr = sq->batch;

	if (sq->must_signal || sq->unsignaled > sq->attr.max_unsignaled) {
		sq->batch_last->wr_id = fragbuf_io_wr_id(&sq->signal);
		sq->batch_last->send_flags |= IB_SEND_SIGNALED;
		fragbuf_sq_chain(sq, sq->head - 1)->signaled = true;
		sq->must_signal = false;
		sq->unsignaled = 0;
	}
	sq->batch = NULL;
	sq->bad_wr = NULL;
	return ib_post_send(sq->queue.qp, wr, &sq->bad_wr);
}

/* Links the REG_MRs of @req in front of @wr, and returns the first. */
static __always_inline struct ib_send_wr *
fragbuf_req_build_regs(struct fragbuf_sq *sq, struct fragbuf_req *req, struct ib_send_wr *wr)
{
	struct fragbuf_mr *mr;

	for (mr = req->mrs; mr; mr = mr->next) {
		mr->wr.wr.next = wr;
		mr->wr.wr.wr_id = fragbuf_io_wr_id(&sq->quiet);
		mr->wr.wr.send_flags = 0;
		fragbuf_mr_build_reg(mr, &mr->wr);
		wr = &mr->wr.wr;
		if (likely(!mr->next))
			break;
	}
	return wr;
}

static __always_inline void fragbuf_req_open(struct fragbuf_sq *sq, struct fragbuf_req *req,
					     bool running)
{
	req->sq = sq;
	req->chain = sq->head - 1;
	req->since = jiffies;
	req->err = 0;
	req->state = FRAGBUF_REQ_OPEN;
	if (running)
		req->flags |= FRAGBUF_REQ_RUNNING;
	if (req->io[0])
		req->io[0]->queued = true;
	if (unlikely(req->io[1]))
		req->io[1]->queued = true;
	hlist_add_head(&req->node, &sq->open);
	sq->nr_entered++;
}

/**
 * fragbuf_sq_post_locked() - post a chain, and open its request
 * @sq: the queue, which has room for the chain
 * @req: the request, or NULL
 * @first: work requests with the wr_id @quiet, from fragbuf_req_build_regs() if there is a @req
 * @last: the last work request of the chain
 * @chain: for the ring
 * @more: the doorbell can wait, and the caller keeps the work requests until it has been rung
 *
 * Return: 0; or the driver's error, and nothing has changed.
 */
static __always_inline int fragbuf_sq_post_locked(struct fragbuf_sq *sq, struct fragbuf_req *req,
						  struct ib_send_wr *first, struct ib_send_wr *last,
						  struct fragbuf_chain chain, bool more)
{
	fragbuf_sq_append(sq, first, last, chain);
	if (!more) {
		u32 unsignaled = sq->unsignaled - chain.nr_wrs;
		bool alone = sq->batch == first;
		int err = fragbuf_sq_ring_doorbell(sq);

		if (unlikely(err))
			err = fragbuf_sq_post_refused(sq, req, alone && sq->bad_wr == first,
						      unsignaled, err);
		if (unlikely(err))
			return err;
	}

	if (chain.msg) {
		/* The client's reference is the queue's now, so a free of its own is caught. */
		chain.msg->item.state = FRAGBUF_ITEM_USED;
		if (sq->unsignaled && !sq->timer_armed)
			fragbuf_sq_arm_timer(sq);
	}
	if (req)
		fragbuf_req_open(sq, req, chain.req);
	return 0;
}

static inline bool fragbuf_req_is_open(const struct fragbuf_sq *sq, const struct fragbuf_req *req)
{
	return req->state == FRAGBUF_REQ_OPEN && req->sq == sq;
}

/* Notes that the peer has invalidated @rkey. Returns false if that is no valid key of @req. */
static inline bool fragbuf_req_invalidated(struct fragbuf_req *req, u32 rkey)
{
	struct fragbuf_mr *mr;

	for (mr = req->mrs; mr; mr = mr->next)
		if (fragbuf_mr_remote_invalidated(mr, rkey))
			return true;
	return false;
}

static inline bool fragbuf_req_has_valid_mr(const struct fragbuf_req *req)
{
	const struct fragbuf_mr *mr;

	for (mr = req->mrs; mr; mr = mr->next)
		if (fragbuf_mr_may_be_valid(mr))
			return true;
	return false;
}

static inline u32 fragbuf_req_count_valid_mrs(const struct fragbuf_req *req)
{
	const struct fragbuf_mr *mr;
	u32 count = 0;

	for (mr = req->mrs; mr; mr = mr->next)
		count += fragbuf_mr_may_be_valid(mr);
	return count;
}

/*
 * Ends an OPEN request. Returns true if the caller is to call fragbuf_sq_finish(), after it
 * has dropped the lock. The usual request has its reply, which has invalidated its one key.
 */
static __always_inline bool fragbuf_sq_end_locked(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	lockdep_assert_held(&sq->queue.lock);

	req->state = FRAGBUF_REQ_ENDED;
	__hlist_del(&req->node);
	if (likely((req->flags & ~FRAGBUF_REQ_CHAN) == FRAGBUF_REQ_REPLIED && !req->waiter &&
		   !fragbuf_req_has_valid_mr(req)))
		return true;
	return fragbuf_sq_advance_slow(sq, req);
}

#endif /* FRAGBUF_SQ_H */
