/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_RQ_H
#define _FRAGBUF_RQ_H

#include <fragbuf/sq.h>

struct fragbuf_rq;

/**
 * DOC: Receive queue
 *
 * A receive queue keeps RECVs posted to a QP, and shows each message to its client, in
 * order. A channel has one; it can also be used alone.
 */

/**
 * enum fragbuf_rq_action - what received() wants done with a message's buffer
 * @FRAGBUF_RQ_REPOST: the client has finished with it, and it is posted again
 * @FRAGBUF_RQ_KEEP: the client keeps it until its fragbuf_free(), and the queue posts another
 * @FRAGBUF_RQ_STREAM: its bytes join the stream that fragbuf_rq_read() drains. It is
 *	posted again once they have all been read.
 */
enum fragbuf_rq_action {
	FRAGBUF_RQ_REPOST,
	FRAGBUF_RQ_KEEP,
	FRAGBUF_RQ_STREAM,
};

/**
 * struct fragbuf_rq_attr - a receive queue; zero means the default
 * @nr_recvs: how many RECVs the peer may count on. Whenever @received is called, this many
 *	others are posted, unless they are in the stream or have yet to be replaced.
 * @max_recv_wr: as the QP was asked for; more than @nr_recvs. Up to 16 of the extra
 *	entries let RECVs go back in batches.
 * @max_recv_sge: as the QP was asked for; 1 by default
 * @size: the longest message
 * @frag_size: as in &struct fragbuf_attr
 * @sq: %NULL, or the send queue of the same QP. With it, a buffer that has more than
 *	@max_recv_sge fragments is posted through an MR; without it, fragments are made
 *	large enough. Drain @sq before you destroy the receive queue.
 * @received: a message has come in @msg, which the CPU owns. It is called from the CQ's
 *	handler. By default every message joins the stream.
 * @posted: @count more RECVs have been posted, for the client's credits. It can be called
 *	from any context, and within fragbuf_rq_create(). Optional.
 * @failed: a RECV has failed or could not be posted, and no message is delivered from
 *	now on. Called at most once, and not for the destroy. Optional.
 * @poll: polls the receive CQ, while a read or the destroy waits; as for a send queue
 * @ctx: for these four
 */
struct fragbuf_rq_attr {
	u32 nr_recvs;
	u32 max_recv_wr;
	u32 max_recv_sge;
	size_t size;
	size_t frag_size;
	struct fragbuf_sq *sq;
	enum fragbuf_rq_action (*received)(void *ctx, struct fragbuf *msg, const struct ib_wc *wc);
	void (*posted)(void *ctx, u32 count);
	void (*failed)(void *ctx, const char *why);
	void (*poll)(void *ctx);
	void *ctx;
};

struct fragbuf_rq *__fragbuf_rq_create(struct ib_qp *qp, const struct fragbuf_rq_attr *attr,
				       const char *module);

/**
 * fragbuf_rq_create() - take over the receive side of a QP, and post its RECVs
 * @qp: a reliable connection with no SRQ and no RECV. It need not be connected yet, unless
 *	a RECV goes through an MR.
 * @attr: the queue
 *
 * Context: May sleep.
 * Return: The queue; -EINVAL, -E2BIG or -EMSGSIZE, and the kernel log names the limit;
 * -ENODEV if the device has gone; or -ENOMEM. After an error nothing has been posted.
 */
static inline struct fragbuf_rq * __must_check
fragbuf_rq_create(struct ib_qp *qp, const struct fragbuf_rq_attr *attr)
{
	return __fragbuf_rq_create(qp, attr, KBUILD_MODNAME);
}

/**
 * fragbuf_rq_read() - take bytes from the stream
 * @rq: the queue
 * @to: receives as many as there are and as fit, and is advanced by them
 * @timeout: how long to wait for the first byte, in jiffies; 0 for not at all
 *
 * The bytes that came before a failure can still be read after it. Readers take turns.
 *
 * Context: May sleep.
 * Return: The bytes read, which is 0 only if @to is full; or, with none read, -EAGAIN if
 * @timeout is 0; -ETIMEDOUT; -EINTR on a fatal signal; -ENOTCONN once the queue has
 * failed; -EDEADLK in a callback; or an error of fragbuf_drain().
 */
ssize_t __must_check fragbuf_rq_read(struct fragbuf_rq *rq, struct iov_iter *to,
				     unsigned long timeout);

/**
 * fragbuf_rq_completed() - pass on a completion, for a client that polls by wr_id
 * @rq: the queue
 * @wc: any completion from the receive CQ
 *
 * Context: As fragbuf_sq_completed().
 * Return: True if the completion was the queue's.
 */
bool fragbuf_rq_completed(struct fragbuf_rq *rq, const struct ib_wc *wc);

/**
 * fragbuf_rq_destroy() - flush the QP, and free the queue and its buffers
 * @rq: a queue from fragbuf_rq_create(), %NULL or an error pointer. Its QP must still be there.
 *
 * The QP goes to the error state. Afterwards every callback and every read has returned.
 * If the driver has not flushed the QP after %FRAGBUF_FLUSH_TIMEOUT, what it may still
 * reach is kept until the completions come, or the device has gone.
 *
 * Context: May sleep.
 */
void fragbuf_rq_destroy(struct fragbuf_rq *rq);

#endif /* _FRAGBUF_RQ_H */
