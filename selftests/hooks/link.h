/* SPDX-License-Identifier: GPL-2.0 */
/* Two RC QPs of one PD, connected to each other. */
#ifndef FRAGBUF_TEST_LINK_H
#define FRAGBUF_TEST_LINK_H

#include <linux/completion.h>
#include <rdma/ib_verbs.h>

enum link_side { LINK_NEAR, LINK_FAR };

struct link_op {
	struct ib_cqe cqe;
	struct completion done;
	struct ib_wc wc;
};

struct link {
	struct ib_pd *pd;
	struct ib_cq *cq;
	struct ib_qp *qp[2];
	/* A work request has failed; the QPs are drained, and good only for closing. */
	bool broken;
	enum ib_wc_status status;
	/* In jiffies: how long a work request may take before the link is broken. */
	unsigned long patience;

	/* iWARP connects only through rdma_cm. */
	struct rdma_cm_id *listener, *id[2];
	struct completion event;
	int cm_error;
};

struct link *link_open(struct ib_pd *pd);
/*
 * The same in two steps, for a near QP that the caller makes in between, on id[LINK_NEAR] if
 * there is one. That QP is not in qp[], and the caller destroys it before it closes the link.
 */
struct link *link_prepare(struct ib_pd *pd, bool by_cm);
int link_connect(struct link *link, struct ib_qp *near);
void link_close(struct link *link);
void link_break(struct link *link);
/* Connects a QP of InfiniBand or RoCE to the one with that number on its own port. */
int link_connect_qp(struct ib_qp *qp, u32 other);

/* For a request that the caller posts: its wr_cqe, and the wait for it. A failure is -EIO. */
struct ib_cqe *link_op_init(struct link_op *op);
int link_op_wait(struct link *link, struct link_op *op);

/* These post one work request and wait for it. A failed request or connection is -EIO. */
int link_post(struct link *link, enum link_side side, struct ib_send_wr *wr);
/* The other side posts @recv first. @wc, if given, receives its completion. */
int link_send(struct link *link, enum link_side side, struct ib_send_wr *send,
	      struct ib_recv_wr *recv, struct ib_wc *wc);
/* Returns once the data has been placed, which on iWARP a WRITE's completion does not say. */
int link_rdma(struct link *link, enum link_side side, struct ib_rdma_wr *wr,
	      enum ib_wr_opcode opcode, u32 rkey, u64 iova);

#endif /* FRAGBUF_TEST_LINK_H */
