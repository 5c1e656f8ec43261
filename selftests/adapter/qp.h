/* SPDX-License-Identifier: GPL-2.0 */
/* The send side of a QP of the test adapter, with its CQ. It runs only when a test says so. */
#ifndef FRAGBUF_TEST_QP_H
#define FRAGBUF_TEST_QP_H

#include "adapter.h"

#define ADAPTER_QP_SGES	4

enum adapter_polling {
	POLLED_BY_CORE,		/* adapter_qp_dispatch() plays the core; a flush needs no call */
	POLLED_DIRECT,		/* ib_process_cq_direct() */
	POLLED_BY_WR_ID,	/* ib_poll_cq() */
	NR_POLLINGS
};

struct adapter_wqe {
	union {
		struct ib_send_wr wr;
		struct ib_rdma_wr rdma;
		struct ib_reg_wr reg;
	};
	struct ib_sge sge[ADAPTER_QP_SGES];
	enum ib_wc_status status;
	bool completes;
};

/**
 * struct adapter_qp - a QP that the core does not know of
 * @ib: for posting, for ib_modify_qp() to the error state, and for ib_drain_sq()
 * @cq: its own
 * @peer: the engine
 * @depth: its entries, each of which is in use until a completion at or behind it is polled
 * @signal_all: as %IB_SIGNAL_ALL_WR
 * @dead: it refuses every verb, as after a fatal error
 * @refuse_at: counts down with each work request; the one at 1 is refused
 * @fault: the first rule of a real driver that its user has broken, or NULL
 * @message: what the last SEND carried
 * @message_len: and its length
 * @completions: how many have been polled
 * @lock: for the rest
 * @in_error: it flushes
 * @head: counts the work requests that have been posted
 * @next: those that have run
 * @tail: and those whose entries are free again
 * @dispatching: makes one poller wait for another
 * @flush_work: dispatches a flush
 * @wqes: the entries
 *
 * If the adapter is measured, each work request completes at once, and does nothing.
 */
struct adapter_qp {
	struct ib_qp ib;
	struct ib_cq cq;
	struct peer *peer;
	u32 depth;
	bool signal_all;
	bool dead;
	u32 refuse_at;
	const char *fault;
	u8 *message;
	size_t message_len;
	u32 completions;

	spinlock_t lock;	/* see above */
	bool in_error;
	u32 head, next, tail;
	struct mutex dispatching;	/* see above */
	struct work_struct flush_work;
	struct adapter_wqe wqes[];
};

extern const struct ib_device_ops adapter_qp_ops;

struct adapter_qp *adapter_qp_open(struct ib_pd *pd, u32 depth, enum adapter_polling polling);
void adapter_qp_close(struct adapter_qp *qp);
/* Runs the next work request. Returns its opcode; -EIO if it failed; or -ENOENT for none. */
int adapter_qp_step(struct adapter_qp *qp);
/* Calls the handlers of up to @max completions, with interrupts off. Returns how many. */
u32 adapter_qp_dispatch(struct adapter_qp *qp, u32 max);

/* For the benchmark, which is another module and also loads without this one. */
struct adapter_qps {
	const struct ib_device_ops *ops;
	typeof(adapter_qp_open) *open;
	typeof(adapter_qp_close) *close;
};

extern const struct adapter_qps adapter_qps;

#endif /* FRAGBUF_TEST_QP_H */
