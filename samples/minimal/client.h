/* SPDX-License-Identifier: GPL-2.0 */
/* The smallest useful client of fragbuf. */
#ifndef MINIMAL_CLIENT_H
#define MINIMAL_CLIENT_H

#include <linux/completion.h>
#include <fragbuf/fragbuf.h>

struct message {
	struct ib_cqe cqe;
	struct fragbuf *buf;
	struct completion done;
};

ssize_t send_message(struct ib_qp *qp, struct fragbuf_pool *pool, struct message *msg,
		     struct iov_iter *from);

#endif /* MINIMAL_CLIENT_H */
