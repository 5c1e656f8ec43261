/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_SQ_H
#define _FRAGBUF_SQ_H

#include <fragbuf/io.h>

struct fragbuf_sq;

/**
 * DOC: Send queue
 *
 * A send queue does all the posting to the send side of a client's QP. It counts
 * entries, registers and invalidates MRs, and cleans up after a flush. A request
 * is posted, then ended, and then its done() runs, once.
 *
 * Callbacks run with no lock of the queue's held, in a completion handler, in a
 * worker, or in fragbuf_sq_end() or fragbuf_sq_drain(). They may post and end, but
 * not sleep, drain or destroy. A post that does not wait calls no callback. One that
 * waits polls the CQ if nobody else does, and any callback can run within that.
 */

/* How long a queue waits for its driver to flush the QP, in jiffies. */
#define FRAGBUF_FLUSH_TIMEOUT	(5 * HZ)

/**
 * struct fragbuf_sq_attr - a send queue; zero means the default
 * @max_send_wr: as the QP was asked for, at least 2; its CQ must have room for as
 *	many. One post may take half of them: its own work requests, and one for
 *	each MR. Requests that await a reply take none, nor does a drain need more.
 * @max_unsignaled: how many work requests in a row fragbuf_sq_send() may leave
 *	unsignaled. A queue that falls idle frees their buffers within about 20 ms.
 *	By default, on ocrdma, and without LOCAL_INV, every SEND is signaled.
 * @mr_pool: a pool whose -EAGAIN is followed by @has_room too, or %NULL
 * @has_room: whoever got -EAGAIN may try again. It can come before that call has
 *	returned, and also comes if the queue fails or is drained. Optional.
 * @failed: a work request has failed, and the QP is being flushed. Called at most
 *	once, and not for a drain. Optional.
 * @poll: polls the send CQ, while a post or a drain waits. Only for a client whose
 *	CQ nobody else would poll meanwhile; %IB_POLL_DIRECT needs none.
 * @ctx: for these three
 */
struct fragbuf_sq_attr {
	u32 max_send_wr;
	u32 max_unsignaled;
	struct fragbuf_mr_pool *mr_pool;
	void (*has_room)(void *ctx);
	void (*failed)(void *ctx, const char *why);
	void (*poll)(void *ctx);
	void *ctx;
};

/**
 * struct fragbuf_req - a request, embedded in the client's own and zeroed at first
 * @done: the request is over, and may be freed or posted again. No work request
 *	names its memory, no key reaches that, @io are empty, @mr is back in its
 *	pool and cleared, and @buf are the CPU's. The error is 0 only if the reply
 *	came, or if the request was ended without one and its work requests have
 *	completed. It is -ECONNABORTED if the queue has failed first; -EPROTO as from
 *	fragbuf_sq_end(); or -EBUSY if the driver will not destroy an MR or flush the
 *	QP. After -EBUSY the adapter may still reach the memory, and @io and @buf
 *	can only be freed.
 * @sent: if set, runs before @done, once the posted work requests have completed;
 *	with 0 or -ECONNABORTED
 * @io: each %NULL, empty, mapped or registered
 * @mr: %NULL, or a pooled MR whose %IB_WR_REG_MR has not been prepared
 * @buf: each %NULL, or a buffer that has been handed over; it stays the client's
 * @received: the bytes that the device has written to the first of @buf, to be set by
 *	the time of fragbuf_sq_end(). If the device could write to that buffer, it is
 *	taken back by fragbuf_received() with this length, or with 0 after an error.
 *
 * From the post to @done, the client leaves all but @received alone. On a channel, the
 * client sets only @done, or leaves it %NULL and calls fragbuf_chan_wait().
 */
struct fragbuf_req {
	void (*done)(struct fragbuf_req *req, int err);
	void (*sent)(struct fragbuf_req *req, int err);
	struct fragbuf_io *io[2];
	struct fragbuf_mr *mr;
	struct fragbuf *buf[2];
	size_t received;
	/* private: */
	struct fragbuf_sq *sq;
	union {
		struct hlist_node node;
		struct list_head link;
	};
	struct fragbuf_mr *mrs;
	struct task_struct *waiter;
	unsigned long since;
	u32 nr_mrs;
	u32 sq_id;
	u32 reserved;
	u32 chain;
	int err;
	u8 state;
	u8 flags;
	u8 nr_unregistered;
};

struct fragbuf_sq *__fragbuf_sq_create(struct ib_qp *qp, const struct fragbuf_sq_attr *attr,
				       const char *module);

/**
 * fragbuf_sq_create() - take over the send side of a QP
 * @qp: a reliable connection of either sq_sig_type, with nothing in its send queue.
 *	It need not be connected yet.
 * @attr: the queue
 *
 * Context: May sleep.
 * Return: The queue; -EINVAL; -ENODEV if the device has gone; -ENOMEM; or, with
 * max_unsignaled, the driver's error for one MR.
 */
static inline struct fragbuf_sq * __must_check
fragbuf_sq_create(struct ib_qp *qp, const struct fragbuf_sq_attr *attr)
{
	return __fragbuf_sq_create(qp, attr, KBUILD_MODNAME);
}

/**
 * fragbuf_sq_send() - register a request's MRs, and SEND a message behind them
 * @sq: the queue
 * @req: the request, or %NULL for a message alone
 * @msg: a buffer that the CPU owns. After success it is the queue's, which frees it
 *	some time after the SEND. A wrap needs a request, whose done() tells when its
 *	memory is free.
 * @gfp: says whether to wait for room; nothing is allocated
 *
 * Context: Any context that @gfp allows.
 * Return: As fragbuf_sq_post(), or an error of fragbuf_prep_send(); -EINVAL for a wrap
 * without a request.
 */
int __must_check fragbuf_sq_send(struct fragbuf_sq *sq, struct fragbuf_req *req,
				 struct fragbuf *msg, gfp_t gfp);

/**
 * fragbuf_sq_post() - register a request's MRs, and post work requests behind them
 * @sq: the queue
 * @req: the request, whose done() waits for these work requests to complete
 * @wr: a chain of SENDs, READs and WRITEs, or %NULL for the MRs alone. It may also hold
 *	the REG_MR or LOCAL_INV of a lasting key from fragbuf_register(). The queue
 *	sets each wr_id and %IB_SEND_SIGNALED, and needs none of it after the call.
 * @gfp: says whether to wait for room; nothing is allocated
 *
 * If the driver takes only a part, the call succeeds and the queue fails. Posts that wait
 * are served in turn.
 *
 * Context: Any context that @gfp allows.
 * Return: 0, and then @req has to be ended. Otherwise nothing has changed, and
 * fragbuf_io_cancel() with %NULL empties an I/O: -EAGAIN for no room; -EINTR on a
 * fatal signal; -ENOTCONN once the queue has failed; -EMSGSIZE for too long a chain
 * or list of SGEs; -EBUSY if @req or one of its parts is posted already; -EINVAL for
 * nothing to post, %IB_SEND_INLINE, or parts that are not as &struct fragbuf_req
 * says or are another PD's; or the driver's error.
 */
int __must_check fragbuf_sq_post(struct fragbuf_sq *sq, struct fragbuf_req *req,
				 struct ib_send_wr *wr, gfp_t gfp);

/**
 * fragbuf_sq_reserve() - get room ahead of a step that cannot be undone
 * @sq: the queue
 * @req: the request, with its MRs
 * @nr_wrs: the client's own work requests; 1 for fragbuf_sq_send()
 * @gfp: says whether to wait for room
 *
 * The next post of @req, if no longer, neither waits nor is -EAGAIN. Whatever its
 * result, it uses the room up; so does fragbuf_sq_end() with no reply. Wait for
 * nothing else of this queue in between. The reservation ends with the queue.
 *
 * Context: Any context that @gfp allows.
 * Return: 0, or an error as from fragbuf_sq_post().
 */
int __must_check fragbuf_sq_reserve(struct fragbuf_sq *sq, struct fragbuf_req *req, u32 nr_wrs,
				    gfp_t gfp);

/**
 * fragbuf_sq_end() - end a request's keys, give its memory back, and call done()
 * @sq: the queue, which may have failed
 * @req: the request
 * @reply: the completion of the RECV that holds its reply; or %NULL if none is
 *	expected, or the client waits no longer
 *
 * Without a reply, done() waits for the request's own work requests to complete. If
 * nothing is left to wait for, done() runs within the call; but where this is called
 * from another request's done(), it runs in a worker.
 *
 * Context: Any context.
 * Return: 0; or -EPROTO if @reply invalidated a key that is not one of @req, which is
 * ended all the same. It is -EINVAL if @req is not posted and -EBUSY if it has been
 * ended before, and no done() comes of that.
 */
int fragbuf_sq_end(struct fragbuf_sq *sq, struct fragbuf_req *req, const struct ib_wc *reply);

/**
 * fragbuf_sq_completed() - pass on a completion, for a client that polls by wr_id
 * @sq: the queue
 * @wc: any completion from the send CQ, which may serve others too
 *
 * The queue's wr_ids are addresses within itself. A CQ from ib_alloc_cq() needs no
 * such call.
 *
 * Context: Any context but the CQ's comp_handler, which a driver may call in a post.
 * Return: True if the completion was the queue's.
 */
bool fragbuf_sq_completed(struct fragbuf_sq *sq, const struct ib_wc *wc);

/**
 * fragbuf_sq_drain() - flush the QP, and end every request that is left
 * @sq: the queue
 *
 * The QP goes to the error state. Afterwards every callback and every post that was
 * waiting has returned, and the queue touches neither the QP nor the CQ again. Posts
 * are -ENOTCONN.
 *
 * If the driver has neither flushed nor stopped the QP after %FRAGBUF_FLUSH_TIMEOUT, the
 * requests that it still has get -EBUSY. The queue then keeps their memory mapped until
 * the completions come, or the device has gone.
 *
 * Context: May sleep.
 */
void fragbuf_sq_drain(struct fragbuf_sq *sq);

/**
 * fragbuf_sq_destroy() - drain a queue and free it
 * @sq: the queue, %NULL or an error pointer. Unless it has been drained, its QP must
 *	still be there.
 *
 * Context: May sleep.
 */
void fragbuf_sq_destroy(struct fragbuf_sq *sq);

#endif /* _FRAGBUF_SQ_H */
