/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_CHAN_H
#define _FRAGBUF_CHAN_H

#include <linux/poll.h>
#include <rdma/rdma_cm.h>
#include <fragbuf/rq.h>

/**
 * DOC: Channel
 *
 * A channel makes, sizes and ends a connection's CQ, QP, send queue, receive queue, pools,
 * MRs and I/Os. The client keeps its PD, its rdma_cm_id, connecting, credits and wire format.
 *
 * A request is a zeroed &struct fragbuf_req. It is mapped, if it has file data; then it is
 * sent; and then the client passes on its reply, or cancels it. It is over when its done()
 * runs, or, if it has none, when fragbuf_chan_wait() returns. Its result is:
 *
 * - 0 if the reply came, or if a message that expects none has completed;
 * - -ECANCELED if it was cancelled;
 * - -ECONNABORTED if the channel failed, or was destroyed, first;
 * - -EBUSY if the driver would not let go, so that the adapter may still reach the memory.
 *
 * Callbacks run with no lock of the channel's held. They may map, send, reply, cancel and fail,
 * but not drain or destroy. A call that would have to wait there returns an error instead,
 * whatever its gfp. Only received() may sleep, and only if a workqueue polls the CQ.
 *
 * With %__GFP_NORETRY a call may sleep, as some drivers do to map an MR, but it does not wait
 * for what the channel lacks. It returns -EAGAIN instead, which has_room() follows.
 */

/* How long fragbuf_chan_wait() waits for a cancelled request's keys to end, in jiffies. */
#define FRAGBUF_CANCEL_TIMEOUT	(5 * HZ)

/**
 * enum fragbuf_chan_flags - options of &struct fragbuf_chan_attr
 * @FRAGBUF_CHAN_RECV_PER_REQUEST: a RECV is posted for each request that expects a reply,
 *	beside the nr_recvs for other messages. An idle channel then holds next to none.
 * @FRAGBUF_CHAN_NO_RESERVE: an idle channel keeps no spare buffer for a message above 4 KiB.
 *	Such a message then has to wait for free memory.
 * @FRAGBUF_CHAN_ON_VECTOR: the CQ uses comp_vector, and not any
 */
enum fragbuf_chan_flags {
	FRAGBUF_CHAN_RECV_PER_REQUEST	= BIT(0),
	FRAGBUF_CHAN_NO_RESERVE		= BIT(1),
	FRAGBUF_CHAN_ON_VECTOR		= BIT(2),
};

/**
 * struct fragbuf_chan_attr - a channel; zero means the default
 * @name: for debugfs and the kernel log; the module's by default
 * @depth: the most requests that await a reply at once; at least 1
 * @send_size: the longest message that the client sends; at least 1
 * @header_size: most messages are no longer than this; @send_size by default. The less it is,
 *	the more of them can be under way before one takes a buffer from a pool.
 * @recv_size: the longest message that the client receives; at least 1
 * @nr_recvs: the RECVs that the peer may count on; @depth by default. With
 *	%FRAGBUF_CHAN_RECV_PER_REQUEST, those for messages that are no reply; none by default.
 * @io: the longest I/O that the peer reads or writes, its parts, segments and flags. If its
 *	max_len is 0, the channel registers nothing for the peer.
 * @max_ios: such I/Os in one request; 1 by default, or 2
 * @mr_len: the most that one key reaches; by default, all that the device allows
 * @frag_size: of the messages' buffers, as in &struct fragbuf_attr
 * @max_sge: the most SGEs of a SEND or a RECV, above which it goes through an MR; 8 by
 *	default. The channel uses fewer if the device has fewer, and more if it lacks such MRs.
 * @flags: &enum fragbuf_chan_flags
 * @poll_ctx: who polls the CQ; a softirq by default. With %IB_POLL_DIRECT the client calls
 *	fragbuf_chan_poll(), and every call that waits polls too.
 * @comp_vector: with %FRAGBUF_CHAN_ON_VECTOR
 * @received: as in &struct fragbuf_rq_attr. Calls of it never overlap, and none follows
 *	a done() that the channel's failure has caused.
 * @posted: as in &struct fragbuf_rq_attr. Optional.
 * @has_room: whoever got -EAGAIN may try again. It can come before that call has returned,
 *	and also comes if the channel fails. Optional.
 * @failed: the channel has failed, and is about to end every request. Called once, from a
 *	worker, and not for the destroy. A rejected connect fails the channel too. Optional.
 * @ctx: for these four
 */
struct fragbuf_chan_attr {
	const char *name;
	u32 depth;
	size_t send_size;
	size_t header_size;
	size_t recv_size;
	u32 nr_recvs;
	struct fragbuf_io_attr io;
	u32 max_ios;
	size_t mr_len;
	size_t frag_size;
	u32 max_sge;
	u32 flags;
	enum ib_poll_context poll_ctx;
	int comp_vector;
	enum fragbuf_rq_action (*received)(void *ctx, struct fragbuf *msg, const struct ib_wc *wc);
	void (*posted)(void *ctx, u32 count);
	void (*has_room)(void *ctx);
	void (*failed)(void *ctx, const char *why);
	void *ctx;
};

/**
 * struct fragbuf_chan - a channel, as far as the client may read it
 * @qp: for a client that connects without rdma_cm. It is valid until the channel fails.
 * @sq: for fragbuf_sq_post() and fragbuf_sq_end() of the client's own work requests, one at
 *	a time, such as a lasting key's REG_MR. If such a request has no done(), it can
 *	be waited for with fragbuf_chan_wait().
 * @rq: for fragbuf_rq_read()
 * @max_io_len: fragbuf_chan_map() covers all of an I/O of up to this length, wherever its pages
 *	lie, if it has at most io.max_parts parts. It is io.max_len, unless io.max_segs is too low
 *	for this device. Behind a bounce buffer a part can take three keys, so it can be 0 there.
 */
struct fragbuf_chan {
	struct ib_qp *qp;
	struct fragbuf_sq *sq;
	struct fragbuf_rq *rq;
	size_t max_io_len;
};

/* The client's module links to rdma_cm, so that fragbuf.ko need not. */
struct __fragbuf_cm {
	struct rdma_cm_id *id;
	int (*create_qp)(struct rdma_cm_id *id, struct ib_pd *pd, struct ib_qp_init_attr *attr);
	void (*destroy_qp)(struct rdma_cm_id *id);
};

struct fragbuf_chan *__fragbuf_chan_create(struct ib_pd *pd, const struct __fragbuf_cm *cm,
					   const struct fragbuf_chan_attr *attr,
					   const char *module);

/**
 * fragbuf_chan_create() - make a connection's CQ and QP, and post its RECVs
 * @pd: the protection domain, which must outlive the channel
 * @id: an ID on the same device that has no QP yet, and must outlive the channel. With %NULL,
 *	the QP is in the INIT state on the device's first port, and the client connects it.
 * @attr: the channel
 *
 * What @attr asks for works from then on, even with no free memory. Only a connected QP can
 * register an MR, so a RECV that needs one is posted by the first send or flush.
 *
 * Context: May sleep.
 * Return: The channel; -EINVAL, -E2BIG, -EMSGSIZE or -EOPNOTSUPP, and the kernel log names the
 * limit; -ENODEV if the device has gone; -ENOMEM; or the driver's error.
 */
static __always_inline struct fragbuf_chan * __must_check
fragbuf_chan_create(struct ib_pd *pd, struct rdma_cm_id *id, const struct fragbuf_chan_attr *attr)
{
	struct __fragbuf_cm cm = { .id = id };

	if (id) {
		cm.create_qp = rdma_create_qp;
		cm.destroy_qp = rdma_destroy_qp;
	}
	return __fragbuf_chan_create(pd, &cm, attr, KBUILD_MODNAME);
}

/**
 * fragbuf_chan_map() - open memory to the peer, for a request that is about to be sent
 * @chan: the channel
 * @req: the request. It can be mapped max_ios times.
 * @iter: a source, which the peer may read, or a destination, which it may write. The call
 *	takes as much as the channel's I/O and segments hold, and advances @iter by that.
 *	%NULL stands for all of the I/O that fragbuf_chan_get_io() has just returned, which
 *	the client has filled and mapped.
 * @segs: receives the keys, for the request's header
 * @nr: the room in @segs going in, and the count coming out
 * @gfp: says whether to wait for an I/O and MRs; must allow blocking if @iter is user memory
 *
 * If it fails, the request is idle again: it has lost what it had mapped before.
 *
 * Context: Any context that @gfp allows.
 * Return: The bytes covered, which is 0 only if @iter is empty; -EAGAIN, which has_room()
 * follows; -EINTR on a fatal signal; -ENOTCONN once the channel has failed; -E2BIG if @req
 * has all its I/Os; -EBUSY, with nothing changed, if @req has been sent; or an error of
 * fragbuf_io_register_iter(). After an error, @iter is where it was.
 */
ssize_t __must_check fragbuf_chan_map(struct fragbuf_chan *chan, struct fragbuf_req *req,
				      struct iov_iter *iter, struct fragbuf_seg *segs, u32 *nr,
				      gfp_t gfp);

/**
 * fragbuf_chan_get_io() - give a request an empty I/O, for memory that is no iterator
 * @chan: the channel
 * @req: the request, as for fragbuf_chan_map()
 * @gfp: says whether to wait for one
 *
 * The client adds to the I/O and maps it, or has it adopt a list or use a region. Then
 * fragbuf_chan_map() registers it. A source that is not registered follows the header in
 * the request's SEND. If it has too many gaps for that, or the header is above 4 KiB, it is
 * copied; but an adopted list, a region or an I/O with %FRAGBUF_IO_P2PDMA cannot be, and
 * the send then returns -EMSGSIZE. The I/O stays the channel's; fragbuf_chan_cancel() gives
 * it back.
 *
 * Context: Any context that @gfp allows.
 * Return: The I/O, or an error as from fragbuf_chan_map().
 */
struct fragbuf_io * __must_check fragbuf_chan_get_io(struct fragbuf_chan *chan,
						     struct fragbuf_req *req, gfp_t gfp);

/**
 * enum fragbuf_send_flags - options of fragbuf_chan_send()
 * @FRAGBUF_SEND_MORE: another send or a fragbuf_chan_flush() follows at once, so the
 *	doorbell may wait for that. A call that fails or waits rings it too.
 * @FRAGBUF_SEND_NO_REPLY: the request is over once its SEND has completed
 * @FRAGBUF_SEND_ZERO_COPY: the data is sent from where it lies, if it can be, and must then
 *	stay until the request is over. It needs a request with an I/O to spare.
 */
enum fragbuf_send_flags {
	FRAGBUF_SEND_MORE	= BIT(0),
	FRAGBUF_SEND_NO_REPLY	= BIT(1),
	FRAGBUF_SEND_ZERO_COPY	= BIT(2),
};

/**
 * fragbuf_chan_send() - SEND a message, behind the REG_MRs of its request
 * @chan: the channel
 * @req: the request, or %NULL for a message alone, which expects no reply
 * @header: the start of the message, which is copied; it may be on the stack
 * @len: its length, which may be 0
 * @data: %NULL, or a source with the rest of the message. All of it is taken.
 * @flags: &enum fragbuf_send_flags
 * @gfp: says whether to wait for room; must allow blocking if @data is user memory
 *
 * The reply can come before the call has returned. If the call fails, nothing has been sent,
 * @data is where it was, and the request is idle again: it has lost what it had mapped, and
 * no done() comes.
 *
 * Context: Any context that @gfp allows.
 * Return: 0; -EAGAIN, which has_room() follows; -EINTR on a fatal signal; -ENOTCONN once the
 * channel has failed; -EMSGSIZE if the message is longer than send_size; -EFAULT; -EINVAL;
 * -EBUSY, with nothing changed, if @req has been sent already; or the driver's error.
 */
int __must_check fragbuf_chan_send(struct fragbuf_chan *chan, struct fragbuf_req *req,
				   const void *header, size_t len, struct iov_iter *data,
				   u32 flags, gfp_t gfp);

/**
 * fragbuf_chan_flush() - post what %FRAGBUF_SEND_MORE has held back
 * @chan: the channel, which must be connected or have failed
 *
 * Context: Any context.
 */
void fragbuf_chan_flush(struct fragbuf_chan *chan);

/**
 * fragbuf_chan_reply() - say that a request's reply has come
 * @chan: the channel
 * @req: the request. %NULL stands for a cancelled one whose reply has come after all, or never
 *	will; that only spares a RECV with %FRAGBUF_CHAN_RECV_PER_REQUEST. A call that fails
 *	counts as such a reply too.
 *
 * Call it from received(), or later. The channel knows which keys the peer has invalidated,
 * and ends the others. If nothing is left to wait for, done() runs within the call.
 *
 * Context: Any context.
 * Return: 0; -EINVAL if @req is not under way; or -EBUSY if it has been ended before.
 */
int fragbuf_chan_reply(struct fragbuf_chan *chan, struct fragbuf_req *req);

/**
 * fragbuf_chan_cancel() - give up a request
 * @chan: the channel
 * @req: a request that has been sent, whose result is then -ECANCELED once its keys have
 *	ended; or one that has only been mapped, which is idle again at once, with no done()
 *
 * The connection lives on, unless the peer then reads or writes through one of the keys.
 *
 * Context: Any context.
 * Return: 0; -EINVAL if @req is idle; or -EBUSY if it has been ended, or expects no reply.
 */
int fragbuf_chan_cancel(struct fragbuf_chan *chan, struct fragbuf_req *req);

/**
 * fragbuf_chan_wait() - wait until a request is over
 * @chan: the channel
 * @req: a request without done() that has been sent; or %NULL, to wait until every message
 *	that has been sent so far has completed
 * @timeout: in jiffies, or %MAX_SCHEDULE_TIMEOUT
 *
 * At the timeout or a fatal signal, the request is cancelled. If its keys have not ended
 * %FRAGBUF_CANCEL_TIMEOUT later, the channel fails. So the request is over when this returns,
 * and its memory is the caller's again. If the caller is waiting when the reply comes, it dirties
 * and unpins user pages itself.
 *
 * Context: May sleep.
 * Return: The request's result; -ETIMEDOUT; -EINTR; or, with nothing changed, -EINVAL for
 * a request that has done() or has not been sent, and -EDEADLK in a callback.
 */
int fragbuf_chan_wait(struct fragbuf_chan *chan, struct fragbuf_req *req, unsigned long timeout);

/**
 * fragbuf_chan_poll() - handle completions, and tell what can be done without waiting
 * @chan: the channel. It is polled only with %IB_POLL_DIRECT, and by one caller at a time.
 *
 * Context: Any context.
 * Return: %EPOLLIN if the stream has bytes; %EPOLLOUT if the send queue has room for one more
 * request; and %EPOLLERR once the channel has failed.
 */
__poll_t fragbuf_chan_poll(struct fragbuf_chan *chan);

/**
 * fragbuf_chan_fail() - end the connection, as after a bad message or a disconnect
 * @chan: the channel. Nothing happens if it has failed already.
 * @why: a lasting string, for failed()
 *
 * No more messages are delivered, and every wait ends. Each request that is under way gets
 * -ECONNABORTED, unless the client passes its reply on first.
 *
 * Context: Any context.
 */
void fragbuf_chan_fail(struct fragbuf_chan *chan, const char *why);

/**
 * fragbuf_chan_drain() - end the connection, and wait until every request is over
 * @chan: the channel, in any state
 *
 * Other calls may run meanwhile and afterwards, and find that the channel has failed. Unless it
 * had failed before, failed() is not called. A destroy needs no drain.
 *
 * Context: May sleep.
 */
void fragbuf_chan_drain(struct fragbuf_chan *chan);

/**
 * fragbuf_chan_destroy() - end a channel in any state, and free all that it has made
 * @chan: the channel, %NULL or an error pointer
 *
 * Every request is over when this returns, every callback has returned, and so has every call
 * that was waiting. No other call may be running or begin, except from a callback. A request
 * that was mapped and not sent has lost its I/Os, and is idle.
 *
 * Context: May sleep.
 */
void fragbuf_chan_destroy(struct fragbuf_chan *chan);

#endif /* _FRAGBUF_CHAN_H */
