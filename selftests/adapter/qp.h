/* SPDX-License-Identifier: GPL-2.0 */
/* The test adapter's QPs and CQs. A QP runs a work request only when a test says so. */
#ifndef FRAGBUF_TEST_QP_H
#define FRAGBUF_TEST_QP_H

#include "adapter.h"

/* The SGEs of a QP from adapter_qp_open(). */
#define ADAPTER_QP_SGES	4
/* The most entries of a send or a receive queue. */
#define ADAPTER_MAX_WR	16384

enum adapter_polling {
	POLLED_BY_CORE,		/* adapter_qp_dispatch() plays the core; a flush needs no call */
	POLLED_DIRECT,		/* ib_process_cq_direct() */
	POLLED_BY_WR_ID,	/* ib_poll_cq() */
	NR_POLLINGS
};

/* @order tells whether a send queue's or a receive queue's completion came first. */
struct adapter_wqe {
	union {
		struct ib_send_wr wr;
		struct ib_rdma_wr rdma;
		struct ib_reg_wr reg;
	};
	enum ib_wc_status status;
	bool completes;
	u32 order;
};

struct adapter_rwqe {
	struct ib_recv_wr wr;
	struct ib_wc wc;
	u32 order;
};

/* A CQ serves one QP. */
struct adapter_cq {
	struct ib_cq ib;
	struct adapter_qp __rcu *qp;
	u32 capacity;
	u32 unpolled;
	atomic_t armed;
};

/**
 * struct adapter_far - the far end of a QP from ib_create_qp(), which may outlive that
 * @lock: keeps @qp from being destroyed
 * @qp: NULL once it has been
 * @fault: then what that QP has noted
 * @inbox: the far end's RECVs. A SEND that finds none waits in its queue.
 * @lens: the length of the message in each
 * @slot_size: the size of each
 * @nr_slots: how many
 * @arrived: counts the messages
 * @taken: and those whose slots are free again
 * @wait: woken for each message
 */
struct adapter_far {
	struct mutex lock;	/* see above */
	struct adapter_qp *qp;
	const char *fault;
	u8 *inbox;
	u32 *lens;
	size_t slot_size;
	u32 nr_slots;
	u32 arrived, taken;
	wait_queue_head_t wait;
};

/**
 * struct adapter_qp - a QP, from ib_create_qp() or adapter_qp_open()
 * @ib: the core's part
 * @cq: its own, if it is from adapter_qp_open(). The core knows of neither.
 * @peer: the engine
 * @far: see adapter_qp_connect()
 * @depth: its send entries. Each is in use until a completion at or behind it is polled.
 * @recv_depth: its receive entries
 * @max_sge: of a send entry
 * @max_recv_sge: of a receive entry
 * @signal_all: as %IB_SIGNAL_ALL_WR
 * @runs: each work request runs as soon as it can
 * @runs_at_poll: if not 0, one work request runs after each so many polls
 * @dead: nothing runs and verbs are refused, as after a fatal error
 * @refuses_error: it refuses the move to the error state and goes on, as cxgb4 in TERMINATE
 * @refuses_posts: it refuses every work request for the send queue
 * @mute: its CQs show no completion
 * @refuse_at: counts down with each such work request; the one at 1 is refused
 * @refuse_recv_at: the same for RECVs
 * @refuses_recvs: it refuses every RECV
 * @fault: the first rule of a real driver that its user has broken, or NULL
 * @message: what the last SEND carried
 * @message_len: and its length
 * @completions: how many of the send queue's have been polled
 * @polls: calls of ib_poll_cq()
 * @doorbells: calls of ib_post_send()
 * @recv_doorbells: calls of ib_post_recv()
 * @lock: for the rest
 * @state: as for ib_modify_qp()
 * @head: counts the work requests that have been posted
 * @next: those that have run
 * @tail: and those whose entries are free again
 * @recv_head: counts the RECVs that have been posted
 * @recv_next: those that have been used or flushed
 * @recv_tail: and those that have been polled
 * @events: counts the completions of both queues
 * @dispatching: makes one poller of @cq wait for another
 * @wqes: the send entries
 * @rwqes: the receive entries
 * @sges: the SGEs of both
 *
 * If the adapter is measured, each work request completes at once, and does nothing.
 */
struct adapter_qp {
	struct ib_qp ib;
	struct adapter_cq cq;
	struct peer *peer;
	struct adapter_far *far;
	u32 depth, recv_depth;
	u32 max_sge, max_recv_sge;
	bool signal_all;
	bool runs;
	u32 runs_at_poll;
	bool dead;
	bool refuses_error;
	bool refuses_posts;
	bool mute;
	u32 refuse_at;
	u32 refuse_recv_at;
	bool refuses_recvs;
	const char *fault;
	u8 *message;
	size_t message_len;
	u32 completions;
	u32 polls;
	u32 doorbells, recv_doorbells;

	spinlock_t lock;	/* see above */
	enum ib_qp_state state;
	u32 head, next, tail;
	u32 recv_head, recv_next, recv_tail;
	u32 events;
	struct mutex dispatching;	/* see above */
	struct adapter_wqe *wqes;
	struct adapter_rwqe *rwqes;
	struct ib_sge *sges;
};

static inline struct adapter_qp *to_adapter_qp(struct ib_qp *ib)
{
	return container_of(ib, struct adapter_qp, ib);
}

static inline struct adapter_cq *to_adapter_cq(struct ib_cq *ib)
{
	return container_of(ib, struct adapter_cq, ib);
}

static inline const struct adapter_profile *adapter_qp_profile(const struct adapter_qp *qp)
{
	return to_adapter(qp->ib.device)->profile;
}

static inline struct adapter_wqe *adapter_wqe_at(struct adapter_qp *qp, u32 count)
{
	return &qp->wqes[count % qp->depth];
}

static inline struct adapter_rwqe *adapter_rwqe_at(struct adapter_qp *qp, u32 count)
{
	return &qp->rwqes[count % qp->recv_depth];
}

/* qp.c: posting and running */
int adapter_post_send(struct ib_qp *ib, const struct ib_send_wr *wr, const struct ib_send_wr **bad);
int adapter_post_recv(struct ib_qp *ib, const struct ib_recv_wr *wr, const struct ib_recv_wr **bad);
int adapter_modify_qp(struct ib_qp *ib, struct ib_qp_attr *attr, int mask, struct ib_udata *udata);
void adapter_check_mr_is_there(struct adapter_qp *qp, struct adapter_wqe *wqe, const char *fault);
void adapter_check_memory_is_there(struct adapter_qp *qp);
int __adapter_qp_step(struct adapter_qp *qp);
/*
 * Runs the next work request. Returns its opcode; -EIO if it failed; -EAGAIN if the far end has
 * no RECV for it; or -ENOENT for none.
 */
int adapter_qp_step(struct adapter_qp *qp);
/* Sets @runs, and runs what has been waiting for that or for a far RECV. */
void adapter_qp_run(struct adapter_qp *qp, bool runs);
/* The hardware takes the QP to the error state, whatever the driver would refuse. */
void adapter_qp_break(struct adapter_qp *qp);
/*
 * The far end sends, and invalidates @rkey unless that is 0. Returns 0; -EAGAIN if no RECV is
 * posted; -ENOTCONN; or -EIO if the RECV has failed.
 */
int adapter_qp_deliver(struct adapter_qp *qp, const void *data, size_t len, u32 rkey);
/* The far end reads or writes. Returns 0; -ENOTCONN; or -EIO, and the QP has then failed. */
int adapter_qp_access(struct adapter_qp *qp, u32 rkey, u64 iova, void *data, size_t len,
		      bool write);

/* cq.c */
int adapter_poll_cq(struct ib_cq *ib, int max, struct ib_wc *wc);
int adapter_req_notify_cq(struct ib_cq *ib, enum ib_cq_notify_flags flags);
void adapter_cq_init(struct adapter_cq *cq, struct ib_device *dev, u32 entries);
int adapter_cq_init_own(struct adapter_qp *qp, enum adapter_polling polling);
/* Calls the handlers of up to @max completions, with interrupts off. Returns how many. */
u32 adapter_qp_dispatch(struct adapter_qp *qp, u32 max);

/* qp_create.c */
extern const struct ib_device_ops adapter_qp_ops;
int adapter_create_qp(struct adapter_qp *qp, struct ib_pd *pd, struct ib_qp_init_attr *attr);
/* Takes a QP from ib_create_qp() to the RTS state. @far needs its inbox set, and nothing else. */
int adapter_qp_connect(struct adapter_qp *qp, struct adapter_far *far);
/* A connected send queue with a CQ of its own, whose SENDs always find a RECV. */
struct adapter_qp *adapter_qp_open(struct ib_pd *pd, u32 depth, enum adapter_polling polling);
void adapter_qp_close(struct adapter_qp *qp);

/* For the benchmark, which is another module and also loads without this one. */
struct adapter_qps {
	const struct ib_device_ops *ops;
	typeof(adapter_qp_open) *open;
	typeof(adapter_qp_close) *close;
};

extern const struct adapter_qps adapter_qps;

#endif /* FRAGBUF_TEST_QP_H */
