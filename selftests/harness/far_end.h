/* SPDX-License-Identifier: GPL-2.0 */
/* The far end of a QP that someone else has made, on the test adapter or on a real device. */
#ifndef FRAGBUF_TEST_FAR_END_H
#define FRAGBUF_TEST_FAR_END_H

#include <fragbuf/chan.h>

#include "adapter/qp.h"
#include "helpers.h"
#include "hooks/link.h"

/* How many messages it holds until they are taken. */
#define FAR_RECVS	32

struct far_end {
	struct adapter_far adapter;
	struct link *link;		/* NULL on the test adapter */
	struct far_recv {
		struct fragbuf *buf;
		struct link_op op;
	} recvs[FAR_RECVS];
	u32 taken;
	/* What it sends, writes or reads passes through here. */
	struct fragbuf *stage;
	struct fragbuf_mr *stage_mr;
	bool stage_is_registered;
};

/* Make it before the near QP. iWARP always connects through rdma_cm, and the test adapter never. */
struct far_end *new_far_end(size_t longest_message, bool by_cm);
/* The ID for the near QP, or NULL if that needs none. */
struct rdma_cm_id *far_cm_id(struct far_end *far);
/* On the test adapter, @qp then runs its work requests by itself. */
void connect_far_end(struct far_end *far, struct ib_qp *qp);
/* Fails the case if the near QP, which must have been destroyed, has broken a driver's rule. */
void check_qp_kept_the_rules(struct far_end *far);

/* The rest return their errors, and serve one thread at a time, which need not be the case's. */

/* Returns the next message's length; -ETIMEDOUT; or -EIO. */
ssize_t far_take(struct far_end *far, void *data, unsigned long timeout);
/* If no RECV is posted, this is -EAGAIN on the test adapter. A real device waits, or fails. */
int far_send(struct far_end *far, const void *data, size_t len, u32 rkey);
/* Reads or writes through @nr keys, from the start of the first on. */
int far_access(struct far_end *far, const struct fragbuf_seg *segs, u32 nr, void *data, size_t len,
	       bool write);
/* On the test adapter: whether the near QP's work requests wait for adapter_qp_step(). */
void far_hold(struct far_end *far, bool hold);
/* Any thread may call this. It ends what a real far end is waiting for. */
void far_hang_up(struct far_end *far);

#endif /* FRAGBUF_TEST_FAR_END_H */
