/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A channel: a CQ and a QP, with a send queue, a receive queue and the pools that they need.
 * size.c works out how large each is, and chan.c makes and ends them. A request goes through
 * map.c, send.c and reply.c in that order, and waits for what it lacks in wait.c.
 *
 * The channel has no lock of its own, but uses its send queue's. So a request takes that lock
 * once to be sent and once for its reply. A batch of RECVs takes the receive queue's.
 *
 * No call sleeps inside a pool, where nobody would poll the CQ, ring the doorbell or notice a
 * failure. Each tries to get what it needs, and otherwise waits for the count of events to
 * change. Every pool and queue raises that count when it may have more to give.
 */
#ifndef FRAGBUF_CHAN_H
#define FRAGBUF_CHAN_H

#include <fragbuf/chan.h>

#include "../queue/rq.h"

/* A message of up to this length is copied into a slot, and takes no buffer. */
#define FRAGBUF_CHAN_MAX_SLOT	512
/* A longer one of up to this length takes a small buffer, however long send_size is. */
#define FRAGBUF_CHAN_SMALL	SZ_4K
/* The doorbell is rung once the held-back SENDs have this many SGEs. */
#define FRAGBUF_CHAN_BATCH	32
/* The channel remembers this many rkeys of cancelled requests. */
#define FRAGBUF_CHAN_OLD_RKEYS	32

/**
 * struct fragbuf_chan_sizes - what the attributes come to on one device
 * @cap: of the QP
 * @max_unsignaled: of the send queue
 * @nr_recvs: of the receive queue
 * @slot_size: a power of two
 * @nr_slots: a power of two
 * @max_short: the longest message that is both allowed and fits a slot
 * @io: of each I/O, which also holds the data of a zero-copy send
 * @max_io_len: see &struct fragbuf_chan
 * @mr_len: of the MRs for the peer; 0 if there are none
 * @mr_flags: for their pools
 * @mrs_per_io: the most of them that one I/O takes, unless it has more gaps than was said
 * @sends_use_mrs: a SEND that has too many SGEs goes through an MR
 */
struct fragbuf_chan_sizes {
	struct ib_qp_cap cap;
	u32 max_unsignaled;
	u32 nr_recvs;
	u32 slot_size;
	u32 nr_slots;
	u32 max_short;
	struct fragbuf_io_attr io;
	size_t max_io_len;
	size_t mr_len;
	u32 mr_flags;
	u32 mrs_per_io;
	bool sends_use_mrs;
};

/*
 * What one of a request's two I/Os is taken from. Each has pools of its own, so that no request
 * waits for a pool from which it holds something. That could deadlock with no free memory.
 */
struct fragbuf_chan_stage {
	struct fragbuf_io_pool *ios;
	struct fragbuf_mr_pool *mrs;
};

/**
 * struct fragbuf_chan_slot - room for one short message
 * @sge: its DMA address, and the length of its message
 * @addr: its CPU address
 */
struct fragbuf_chan_slot {
	struct ib_sge sge;
	void *addr;
};

/**
 * struct fragbuf_turn_waiter - a place in the line for a turn
 * @link: in that line, until it has been given a turn
 * @task: a sender that sleeps; NULL for the place that all who got -EAGAIN share
 */
struct fragbuf_turn_waiter {
	struct list_head link;
	struct task_struct *task;
};

/**
 * struct fragbuf_channel - a channel
 * @pub: what the client sees
 * @nr_turns: requests that await a reply, or have been given their turn to be sent
 * @nr_replies: the replies that may still come, each of which will use up a RECV
 * @nr_cancelled: those of them whose request has been cancelled
 * @nr_sges: entries of @sges that held-back SENDs use
 * @rkey: what the message that is being delivered has invalidated
 * @rkey_pending: that has not been noted in its MR yet
 * @refused: someone has got -EAGAIN, and has not been told has_room() since
 * @events: counts the times that a pool or a queue may have had more to give
 * @nr_starving: calls that have slept for an I/O or MRs too often
 * @line: senders that wait for their turn, oldest first
 * @refused_place: the place in @line of all who got -EAGAIN for want of a turn
 * @nr_set_aside: turns that are kept for them until has_room() is called
 * @nr_offered: turns that any of them may take for a short while after that
 * @slots: for short messages. A chain's place in the ring says which is its slot.
 * @slot_memory: the buffer that they lie in
 * @stages: see there
 * @attr: the client's, with the defaults filled in
 * @sizes: see there
 * @pd: the client's
 * @cq: for both queues
 * @cm: how the QP is made and destroyed
 * @small_bufs: for messages of up to FRAGBUF_CHAN_SMALL bytes
 * @large_bufs: for longer ones; NULL if there are none
 * @send_mrs: for SENDs with too many SGEs; NULL if there are none
 * @own_req: holds such an MR for a message that has no request
 * @own_req_busy: bit 0 is set while it does
 * @listeners: at each pool
 * @nr_listeners: how many are in use
 * @wait: for a change of @events
 * @event_work: raises @events where the lock cannot be taken, or no callback may run
 * @turn_work: takes back the turns that were offered
 * @cancelled_rkeys: a ring of the latest rkeys of cancelled requests
 * @nr_cancelled_rkeys: counts them
 * @oldest: when the oldest request was sent, as debugfs last saw it
 * @name: for the kernel log
 * @object: in debugfs
 * @wrs: the held-back SENDs, each at the index of its first SGE
 * @sges: their SGEs, with room for one more SEND
 */
struct fragbuf_channel {
	struct fragbuf_chan pub;
	u32 nr_turns;
	u32 nr_replies;
	u32 nr_cancelled;
	u32 nr_sges;
	u32 rkey;
	bool rkey_pending;
	bool refused;
	u32 events;
	u32 nr_starving;
	struct list_head line;
	struct fragbuf_turn_waiter refused_place;
	u32 nr_set_aside;
	u32 nr_offered;
	struct fragbuf_chan_slot *slots;
	struct fragbuf *slot_memory;
	struct fragbuf_chan_stage stages[FRAGBUF_REQ_IOS];
	struct fragbuf_chan_attr attr;
	struct fragbuf_chan_sizes sizes;

	struct ib_pd *pd;
	struct ib_cq *cq;
	struct __fragbuf_cm cm;
	struct fragbuf_pool *small_bufs;
	struct fragbuf_pool *large_bufs;
	struct fragbuf_mr_pool *send_mrs;
	struct fragbuf_req own_req;
	unsigned long own_req_busy;
	struct fragbuf_listener listeners[2 * FRAGBUF_REQ_IOS + 3];
	u32 nr_listeners;
	wait_queue_head_t wait;
	struct delayed_work event_work;
	struct delayed_work turn_work;
	u32 cancelled_rkeys[FRAGBUF_CHAN_OLD_RKEYS];
	u64 nr_cancelled_rkeys;
	unsigned long oldest;
	char name[FRAGBUF_NAME_LEN];
	struct fragbuf_object object;
	struct ib_send_wr wrs[FRAGBUF_CHAN_BATCH];
	struct ib_sge sges[];
};

/**
 * struct fragbuf_chan_call - a call on its slow path
 * @chan: the channel
 * @gfp: the caller's
 * @events: the channel's count, from before the last attempt
 * @nr_sleeps: how often it has slept for an I/O or MRs
 * @counted: it is one of the send queue's waiters, so that a destroy waits for it
 */
struct fragbuf_chan_call {
	struct fragbuf_channel *chan;
	gfp_t gfp;
	u32 events;
	u8 nr_sleeps;
	bool counted;
};

/* size.c */
int fragbuf_chan_size(struct fragbuf_chan_sizes *sizes, struct fragbuf_chan_attr *attr,
		      struct fragbuf_dev *dev);

/* map.c */
int fragbuf_chan_prepare_slow(struct fragbuf_req *req);
void fragbuf_chan_unprepare(struct fragbuf_req *req);
struct fragbuf_io *fragbuf_chan_try_get_io(struct fragbuf_channel *chan, struct fragbuf_req *req,
					   gfp_t gfp);
void fragbuf_chan_put_io(struct fragbuf_req *req);

/* send.c */
void fragbuf_chan_ring_doorbell(struct fragbuf_channel *chan);

/* reply.c */
void fragbuf_chan_recv_done(struct ib_cq *cq, struct ib_wc *wc);

/* wait.c; counting a call, and the two for turns, need the lock. */
void fragbuf_chan_event(void *ctx);
void fragbuf_chan_event_soon(void *ctx);
void fragbuf_chan_event_work(struct work_struct *work);
void fragbuf_chan_turn_work(struct work_struct *work);
void fragbuf_chan_count_call(struct fragbuf_chan_call *call);
int fragbuf_chan_wait_for_event(struct fragbuf_chan_call *call, int lack);
int fragbuf_chan_wait_for_io(struct fragbuf_chan_call *call, int lack);
void fragbuf_chan_end_call(struct fragbuf_chan_call *call);
int fragbuf_chan_take_turn(struct fragbuf_chan_call *call);
void fragbuf_chan_pass_turn(struct fragbuf_channel *chan);

static inline struct fragbuf_channel *to_fragbuf_channel(struct fragbuf_chan *chan)
{
	return container_of(chan, struct fragbuf_channel, pub);
}

/* Takes blocking out of @gfp in a callback that must not sleep, so that the call does not. */
static __always_inline gfp_t fragbuf_chan_gfp(const struct fragbuf_channel *chan, gfp_t gfp)
{
	if (unlikely(fragbuf_in_callback() || !in_task() ||
		     READ_ONCE(chan->pub.sq->queue.own_poller.owner) == current))
		return gfp & ~__GFP_DIRECT_RECLAIM;
	return gfp;
}

static inline struct fragbuf_chan_call fragbuf_chan_start_call(struct fragbuf_channel *chan,
							       gfp_t gfp)
{
	struct fragbuf_chan_call call = { .chan = chan, .gfp = fragbuf_chan_gfp(chan, gfp) };

	/* Pairs with the lock's release in fragbuf_chan_event(), which comes after the event. */
	call.events = smp_load_acquire(&chan->events);
	return call;
}

/* Whether the caller may be one of the channel's callbacks, which must not wait for it. */
static inline bool fragbuf_chan_in_callback(const struct fragbuf_channel *chan)
{
	return fragbuf_sq_in_callback(chan->pub.sq) || current_work() == &chan->event_work.work ||
	       current_work() == &chan->pub.rq->work.work;
}

static inline bool fragbuf_chan_may_wait(const struct fragbuf_chan_call *call)
{
	return gfpflags_allow_blocking(call->gfp) && !(call->gfp & __GFP_NORETRY) &&
	       !fragbuf_chan_in_callback(call->chan);
}

/* A call that fails rings the doorbell, since its caller may have said that more follows. */
static inline int fragbuf_chan_refuse(struct fragbuf_channel *chan, int err)
{
	fragbuf_chan_ring_doorbell(chan);
	return err;
}

static inline bool fragbuf_chan_has_prepared(const struct fragbuf_channel *chan,
					     const struct fragbuf_req *req)
{
	return req->state == FRAGBUF_REQ_PREPARED && req->flags == FRAGBUF_REQ_CHAN &&
	       req->sq_id == chan->pub.sq->id;
}

/* Whether a request has anything set that only a send queue's client may set. */
static inline bool fragbuf_req_has_parts(const struct fragbuf_req *req)
{
	return (uintptr_t)req->io[0] | (uintptr_t)req->io[1] | (uintptr_t)req->sent |
	       (uintptr_t)req->mr | (uintptr_t)req->buf[0] | (uintptr_t)req->buf[1];
}

/* Makes a request one of the channel's, unless it is already. */
static __always_inline int fragbuf_chan_prepare(struct fragbuf_channel *chan,
						struct fragbuf_req *req)
{
	if (fragbuf_chan_has_prepared(chan, req))
		return 0;
	if (unlikely(req->state != FRAGBUF_REQ_IDLE || fragbuf_req_has_parts(req))) {
		int err = fragbuf_chan_prepare_slow(req);

		if (err)
			return err;
	}
	req->state = FRAGBUF_REQ_PREPARED;
	req->flags = FRAGBUF_REQ_CHAN;
	req->sq_id = chan->pub.sq->id;
	req->nr_unregistered = 0;
	fragbuf_req_clear_mrs(req);
	return 0;
}

/* The requests that have been sent, and await their reply. It is exact under the lock. */
static inline int fragbuf_chan_nr_awaiting(const struct fragbuf_channel *chan)
{
	return max_t(int, READ_ONCE(chan->nr_replies) - READ_ONCE(chan->nr_cancelled), 0);
}

static inline void fragbuf_chan_end_turn(struct fragbuf_channel *chan)
{
	if (unlikely(chan->refused || !list_empty(&chan->line)))
		fragbuf_chan_pass_turn(chan);
	else
		chan->nr_turns--;
}

#endif /* FRAGBUF_CHAN_H */
