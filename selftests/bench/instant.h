/* SPDX-License-Identifier: GPL-2.0 */
/* QPs for the test adapter that move no data: each SEND has its reply as soon as it is posted. */
#ifndef FRAGBUF_BENCH_INSTANT_H
#define FRAGBUF_BENCH_INSTANT_H

#include <rdma/ib_verbs.h>

/* Between these two, the core's verbs make such QPs and CQs. A CQ serves one QP. */
void instant_begin(struct ib_device *dev);
void instant_end(struct ib_device *dev);
/* With @invalidates, each reply ends the oldest key that the QP has registered. */
void instant_connect(struct ib_qp *qp, u32 reply_len, bool invalidates);

#endif /* FRAGBUF_BENCH_INSTANT_H */
