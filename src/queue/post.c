// SPDX-License-Identifier: GPL-2.0
/* The send queue: checking a request, and posting it behind its REG_MRs. */
#include "sq.h"

static bool is_prepared_on(const struct fragbuf_sq *sq, const struct fragbuf_req *req)
{
	return req->state == FRAGBUF_REQ_PREPARED && req->sq_id == sq->id;
}

/*
 * For a request that is neither IDLE nor PREPARED on this queue. It is as good as idle if nobody
 * has asked for its result, or if the queue that had prepared it has been drained since.
 */
int fragbuf_req_check_idle(struct fragbuf_req *req)
{
	if (req->state == FRAGBUF_REQ_PREPARED && !fragbuf_sq_exists(req->sq_id)) {
		if (req->flags & FRAGBUF_REQ_CHAN)
			memset(req->io, 0, sizeof(req->io));
		req->reserved = 0;
	} else if (req->state != FRAGBUF_REQ_FINISHED) {
		return -EBUSY;
	}
	req->state = FRAGBUF_REQ_IDLE;
	req->flags = 0;
	return 0;
}

static inline int check_io(const struct fragbuf_sq *sq, const struct fragbuf_io *io)
{
	if (io->pd != sq->pd || io->state == FRAGBUF_IO_ADDING)
		return -EINVAL;
	if (io->state > FRAGBUF_IO_REGISTERED || io->queued || fragbuf_io_was_posted(io))
		return -EBUSY;
	return 0;
}

static int check_mr(const struct fragbuf_sq *sq, const struct fragbuf_mr *mr)
{
	if (IS_ERR(mr) || !mr->pool || mr->ib->pd != sq->pd)
		return -EINVAL;
	/* cxgb4's REG_MR uses up the page list, so it takes a new get to register an MR again. */
	if (mr->state != FRAGBUF_MR_BOUND || mr->queued || mr->list_consumed)
		return -EBUSY;
	return 0;
}

static int check_buf(const struct fragbuf_sq *sq, const struct fragbuf *buf)
{
	if (IS_ERR(buf) || buf->pd != sq->pd || !fragbuf_device_owns(buf))
		return -EINVAL;
	return buf->queued ? -EBUSY : 0;
}

static noinline int check_mr_and_bufs(const struct fragbuf_sq *sq, const struct fragbuf_req *req)
{
	int err = req->mr ? check_mr(sq, req->mr) : 0;
	u32 i;

	if (req->buf[0] && req->buf[0] == req->buf[1])
		return -EINVAL;
	for (i = 0; i < FRAGBUF_REQ_BUFS && !err; i++)
		if (req->buf[i])
			err = check_buf(sq, req->buf[i]);
	return err;
}

/* Checks a request that is about to be posted, and makes the list of its MRs. */
static __always_inline int check_request(struct fragbuf_sq *sq, struct fragbuf_req *req)
{
	int err;
	u32 i;

	if (unlikely(req->state != FRAGBUF_REQ_IDLE) && !is_prepared_on(sq, req)) {
		err = fragbuf_req_check_idle(req);
		if (err)
			return err;
	}
	if (unlikely(req->flags & FRAGBUF_REQ_CHAN))
		return -EBUSY;
	/* Only on a channel can the client wait for a request that has no done(). */
	if (unlikely((!req->done && !sq->destroy_qp) || (req->io[0] && req->io[0] == req->io[1])))
		return -EINVAL;

	for (i = 0; i < FRAGBUF_REQ_IOS; i++) {
		err = req->io[i] ? check_io(sq, req->io[i]) : 0;
		if (unlikely(err))
			return err;
	}
	err = fragbuf_req_has_mr_or_bufs(req) ? check_mr_and_bufs(sq, req) : 0;
	if (unlikely(err))
		return err;

	fragbuf_req_list_mrs(req);
	return 0;
}

/* After success, @nr_wrs fit for as long as the lock is held. It may have been dropped. */
static noinline int use_reservation_or_wait(struct fragbuf_sq *sq, struct fragbuf_req *req,
					    u32 nr_wrs, gfp_t gfp)
{
	if (req && req->reserved) {
		bool enough = nr_wrs <= req->reserved;

		fragbuf_sq_unreserve(sq, req);
		if (enough && !fragbuf_sq_has_failed(sq))
			return 0;
	}
	if (nr_wrs > sq->max_wrs)
		return -EMSGSIZE;
	return fragbuf_sq_find_room(sq, nr_wrs, gfp);
}

/* A call that is refused for its arguments gives up the room that its request has reserved. */
static noinline int refuse(struct fragbuf_sq *sq, struct fragbuf_req *req, int err)
{
	if (req && is_prepared_on(sq, req))
		fragbuf_sq_end(sq, req, NULL);
	return fragbuf_failed(err);
}

int fragbuf_sq_reserve(struct fragbuf_sq *sq, struct fragbuf_req *req, u32 nr_wrs, gfp_t gfp)
{
	int err = req ? check_request(sq, req) : -EINVAL;
	unsigned long flags;

	if (err)
		return refuse(sq, req, err);
	nr_wrs = min(nr_wrs, sq->max_wrs + 1) + req->nr_mrs;
	if (!nr_wrs)
		return refuse(sq, req, -EINVAL);

	spin_lock_irqsave(&sq->queue.lock, flags);
	err = use_reservation_or_wait(sq, req, nr_wrs, gfp);
	if (!err) {
		sq->room -= nr_wrs;
		req->reserved = nr_wrs;
		req->sq_id = sq->id;
		req->state = FRAGBUF_REQ_PREPARED;
	}
	spin_unlock_irqrestore(&sq->queue.lock, flags);
	return err ? fragbuf_failed(err) : 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_reserve);

/*
 * The driver has refused a work request of a post. If that was the @whole batch, this undoes
 * the post and returns @err. Otherwise the queue fails, and the post counts as a success.
 */
int fragbuf_sq_post_refused(struct fragbuf_sq *sq, struct fragbuf_req *req, bool whole,
			    u32 unsignaled, int err)
{
	struct fragbuf_chain *chain;
	struct fragbuf_mr *mr;

	if (!whole) {
		fragbuf_sq_fail_batch(sq);
		return 0;
	}

	chain = fragbuf_sq_chain(sq, --sq->head);
	sq->in_flight -= chain->nr_wrs;
	sq->reads -= chain->nr_reads;
	sq->unsignaled = unsignaled;
	/* The doorbell has cleared this, and someone may wait for the chains before. */
	sq->must_signal = unsignaled;
	fragbuf_sq_return_room(sq, chain->nr_wrs);
	for (mr = req ? req->mrs : NULL; mr; mr = mr->next)
		fragbuf_mr_reg_not_posted(mr);
	return err;
}

/* Rings the doorbell for what the callers have held back, if anything. */
void fragbuf_sq_post_batch(struct fragbuf_sq *sq)
{
	lockdep_assert_held(&sq->queue.lock);

	if (sq->batch && fragbuf_sq_ring_doorbell(sq))
		fragbuf_sq_fail_batch(sq);
}

/*
 * Makes sure that a completion will retire every chain in the ring. If the last one has gone
 * to the driver unsignaled, that takes another work request. A WRITE of no bytes would end
 * the connection if the peer's QP allows none, so this registers or invalidates an MR that
 * exists for no other purpose.
 */
void fragbuf_sq_signal(struct fragbuf_sq *sq)
{
	struct fragbuf_mr *mr = sq->signal_mr;
	struct ib_reg_wr wr = {};

	lockdep_assert_held(&sq->queue.lock);

	if (!sq->unsignaled || fragbuf_sq_has_failed(sq))
		return;
	sq->must_signal = true;
	if (!sq->batch && !sq->room) {
		fragbuf_sq_set_state(sq, FRAGBUF_SQ_FULL);
		return;
	}

	if (!sq->batch) {
		if (sq->signal_mr_valid)
			fragbuf_mr_build_inv(mr, &wr.wr);
		else
			fragbuf_mr_build_reg(mr, &wr);
		sq->signal_mr_valid = !sq->signal_mr_valid;
		fragbuf_sq_append(sq, &wr.wr, &wr.wr, (struct fragbuf_chain){ .nr_wrs = 1 });
	}
	fragbuf_sq_post_batch(sq);
}

/*
 * Unless a work request of a page or more is signaled, siw lends its pages to TCP, which
 * may still be reading them after any later completion.
 */
void fragbuf_sq_signal_if_long(struct ib_send_wr *wr)
{
	u64 len = 0;
	int i;

	for (i = 0; i < wr->num_sge; i++)
		len += wr->sg_list[i].length;
	if (len >= PAGE_SIZE)
		wr->send_flags |= IB_SEND_SIGNALED;
}

static noinline void mark_mr_and_bufs_queued(struct fragbuf_req *req)
{
	u32 i;

	if (req->mr)
		req->mr->queued = true;
	for (i = 0; i < FRAGBUF_REQ_BUFS; i++)
		if (req->buf[i])
			req->buf[i]->queued = true;
}

/* Once this has dropped the lock, the request may be over and the queue destroyed. */
static __always_inline int post(struct fragbuf_sq *sq, struct fragbuf_req *req,
				struct ib_send_wr *wr, struct ib_send_wr *last,
				struct fragbuf_chain chain, gfp_t gfp)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&sq->queue.lock, flags);
	if (unlikely(!fragbuf_sq_has_room(sq, chain.nr_wrs) || chain.nr_wrs > sq->max_wrs ||
		     (req && req->reserved)))
		err = use_reservation_or_wait(sq, req, chain.nr_wrs, gfp);
	if (likely(!err)) {
		if (chain.msg && fragbuf_sq_pool_needs_signal(sq, chain.msg))
			sq->must_signal = true;
		if (req)
			wr = fragbuf_req_build_regs(sq, req, wr);
		err = fragbuf_sq_post_locked(sq, req, wr, last, chain, false);
	}
	if (req && fragbuf_req_has_mr_or_bufs(req) && !err)
		mark_mr_and_bufs_queued(req);
	spin_unlock_irqrestore(&sq->queue.lock, flags);
	return err;
}

int fragbuf_sq_send(struct fragbuf_sq *sq, struct fragbuf_req *req, struct fragbuf *msg, gfp_t gfp)
{
	struct ib_send_wr wr = { .wr_id = fragbuf_io_wr_id(&sq->quiet), .opcode = IB_WR_SEND };
	struct fragbuf_chain chain = { .msg = msg, .nr_wrs = 1 };
	/* Only done() can tell a wrap's owner that its memory is free. */
	bool wrapped = msg->flags & FRAGBUF_F_WRAPPED;
	int err;

	if (unlikely(msg->pd != sq->pd || (wrapped && !req)))
		return refuse(sq, req, -EINVAL);
	if (req) {
		err = check_request(sq, req);
		if (unlikely(err))
			return refuse(sq, req, err);
		chain.nr_wrs += req->nr_mrs;
		if (unlikely(wrapped || req->sent || (sq->awaits_regs && req->mrs)))
			chain.req = req;
	}

	err = fragbuf_prep_send(msg, &wr);
	if (unlikely(err))
		return refuse(sq, req, err);
	if (unlikely(wr.num_sge > sq->max_send_sge)) {
		fragbuf_sent(msg);
		return refuse(sq, req, -EMSGSIZE);
	}
	if (unlikely(sq->signals_long))
		fragbuf_sq_signal_if_long(&wr);

	err = post(sq, req, &wr, &wr, chain, gfp);
	if (likely(!err))
		return 0;
	fragbuf_sent(msg);
	return fragbuf_failed(err);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_send);

/* Checks the client's work requests, labels them, and counts them in @chain. Returns the last. */
static struct ib_send_wr *take_wrs(struct fragbuf_sq *sq, struct ib_send_wr *wr,
				   struct fragbuf_chain *chain)
{
	for (;; wr = wr->next) {
		bool reads = wr->opcode == IB_WR_RDMA_READ ||
			     wr->opcode == IB_WR_RDMA_READ_WITH_INV;

		/* A driver would copy from the SGEs' addresses, which are not the CPU's. */
		if (wr->send_flags & IB_SEND_INLINE)
			return ERR_PTR(-EINVAL);
		if (++chain->nr_wrs > sq->max_wrs ||
		    wr->num_sge > (reads ? sq->max_read_sge : sq->max_send_sge))
			return ERR_PTR(-EMSGSIZE);

		wr->wr_id = fragbuf_io_wr_id(&sq->quiet);
		if (sq->signals_long)
			fragbuf_sq_signal_if_long(wr);
		if (sq->counts_reads && reads) {
			wr->send_flags |= IB_SEND_SIGNALED;
			chain->nr_reads++;
		}
		if (!wr->next)
			return wr;
	}
}

int fragbuf_sq_post(struct fragbuf_sq *sq, struct fragbuf_req *req, struct ib_send_wr *wr,
		    gfp_t gfp)
{
	int err = req ? check_request(sq, req) : -EINVAL;
	struct fragbuf_chain chain = { .req = req };
	struct ib_send_wr *last;

	if (err)
		return refuse(sq, req, err);
	if (!wr && !req->mrs)
		return refuse(sq, req, -EINVAL);

	chain.nr_wrs = req->nr_mrs;
	last = wr ? take_wrs(sq, wr, &chain) : &req->mrs->wr.wr;
	if (IS_ERR(last))
		return refuse(sq, req, PTR_ERR(last));

	err = post(sq, req, wr, last, chain, gfp);
	return err ? fragbuf_failed(err) : 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_post);
