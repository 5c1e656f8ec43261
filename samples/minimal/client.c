// SPDX-License-Identifier: GPL-2.0
/* The smallest useful client of fragbuf. */
#include "client.h"

static void send_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct message *msg = container_of(wc->wr_cqe, struct message, cqe);

	fragbuf_free(msg->buf);		/* back to its pool, still mapped */
	complete(&msg->done);
}

/* Sends what fits in one buffer, and returns how much that was. */
ssize_t send_message(struct ib_qp *qp, struct fragbuf_pool *pool, struct message *msg,
		     struct iov_iter *from)
{
	struct ib_send_wr wr = { .opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED };
	ssize_t len;
	int err;

	msg->buf = fragbuf_pool_get(pool, qp->pd, GFP_NOFS);
	if (IS_ERR(msg->buf))
		return PTR_ERR(msg->buf);
	msg->cqe.done = send_done;
	wr.wr_cqe = &msg->cqe;

	len = fragbuf_fill(msg->buf, from);
	err = len < 0 ? len : fragbuf_prep_send(msg->buf, &wr);
	if (!err)
		err = ib_post_send(qp, &wr, NULL);
	if (err)
		fragbuf_free(msg->buf);
	return err ?: len;
}
