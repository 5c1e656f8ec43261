// SPDX-License-Identifier: GPL-2.0
/* The send queue: finding room, and posting a request behind its REG_MRs. */
#include "sq.h"

static inline int keys_of_io(const struct fragbuf_sq *sq, const struct fragbuf_io *io)
{
	if (!io)
		return 0;
	if (unlikely(io->pd != sq->pd || io->state == FRAGBUF_IO_ADDING))
		return -EINVAL;
	if (unlikely(io->state > FRAGBUF_IO_REGISTERED || fragbuf_io_was_posted(io)))
		return -EBUSY;
	return io->nr_mrs;
}

static inline int keys_of_mr(const struct fragbuf_sq *sq, const struct fragbuf_mr *mr)
{
	if (!mr)
		return 0;
	if (IS_ERR(mr) || !mr->pool || mr->ib->pd != sq->pd)
		return -EINVAL;
	return fragbuf_mr_may_be_valid(mr) ? -EBUSY : 1;
}

/* Checks a request that is about to be posted. Returns how many keys it has, or an error. */
static __always_inline int count_keys(const struct fragbuf_sq *sq, const struct fragbuf_req *req)
{
	int first, second, mr;

	if (unlikely(req->sq && (req->sq != sq || !req->reserved)))
		return -EBUSY;
	if (unlikely(!req->done || (req->io[0] && req->io[0] == req->io[1])))
		return -EINVAL;

	first = keys_of_io(sq, req->io[0]);
	second = keys_of_io(sq, req->io[1]);
	mr = keys_of_mr(sq, req->mr);
	return unlikely((first | second | mr) < 0) ? min3(first, second, mr) : first + second + mr;
}

/* After success, @nr_wrs fit for as long as the lock is held. It may have been dropped. */
static noinline int find_room(struct fragbuf_sq *sq, struct fragbuf_req *req, u32 nr_wrs, gfp_t gfp)
	__must_hold(&sq->lock)
{
	if (req && req->reserved) {
		bool enough = nr_wrs <= req->reserved;

		fragbuf_sq_unreserve(sq, req);
		if (enough && !fragbuf_sq_has_failed(sq))
			return 0;
	}
	if (nr_wrs > sq->max_wrs)
		return -EMSGSIZE;

	while (!fragbuf_sq_has_failed(sq)) {
		if (sq->state == FRAGBUF_SQ_OPEN && nr_wrs <= sq->room)
			return 0;
		fragbuf_sq_set_state(sq, FRAGBUF_SQ_FULL);
		sq->wanted = max(sq->wanted, nr_wrs);
		if (!gfpflags_allow_blocking(gfp)) {
			sq->refused = sq->attr.has_room;
			return -EAGAIN;
		}
		if (fragbuf_sq_wait(sq, true))
			return -EINTR;
	}
	return -ENOTCONN;
}

/* A call that fails gives up the room that has been reserved, if find_room() has not. */
static noinline int refuse(struct fragbuf_sq *sq, struct fragbuf_req *req, int err)
{
	if (req && req->sq == sq && req->reserved)
		fragbuf_sq_end(sq, req, NULL);
	return fragbuf_failed(err);
}

int fragbuf_sq_reserve(struct fragbuf_sq *sq, struct fragbuf_req *req, u32 nr_wrs, gfp_t gfp)
{
	int err = count_keys(sq, req);
	unsigned long flags;

	if (err < 0)
		return refuse(sq, req, err);
	nr_wrs = min(nr_wrs, sq->max_wrs + 1) + err;
	if (!nr_wrs)
		return refuse(sq, req, -EINVAL);

	spin_lock_irqsave(&sq->lock, flags);
	err = find_room(sq, req, nr_wrs, gfp);
	if (!err) {
		sq->room -= nr_wrs;
		req->reserved = nr_wrs;
		req->sq = sq;
	}
	spin_unlock_irqrestore(&sq->lock, flags);
	return err ? fragbuf_failed(err) : 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_reserve);

static noinline void unprep_regs(struct fragbuf_req *req)
{
	struct fragbuf_io_mr *slot;
	u32 i;

	for (i = 0; i < FRAGBUF_REQ_IOS; i++)
		if (req->io[i])
			fragbuf_io_for_each_mr(slot, req->io[i])
				fragbuf_mr_reg_not_posted(slot->mr);
	if (req->mr)
		fragbuf_mr_reg_not_posted(req->mr);
}

static __always_inline struct ib_send_wr *prep_regs(struct fragbuf_io *io, struct ib_send_wr *next)
{
	return io && io->nr_mrs ? fragbuf_io_prep_reg(io, next) : next;
}

static __always_inline void open_request(struct fragbuf_sq *sq, struct fragbuf_req *req,
					 bool running, bool bare)
{
	req->sq = sq;
	req->err = 0;
	req->is_open = true;
	req->running = running;
	req->mr_live = !bare && req->mr;
	req->bare = bare;
	hlist_add_head(&req->open, &sq->open);
	sq->entered++;
}

/* Posts the REG_MRs of @req, and @wr behind them. If @bare, @wr is all, and @req may be NULL. */
static __always_inline int post_chain(struct fragbuf_sq *sq, struct fragbuf_req *req,
				      struct ib_send_wr *wr, struct fragbuf_chain chain, bool bare)
{
	int err = 0;

	/* A driver that does not say where it has stopped may have taken some. */
	sq->bad_wr = NULL;
	chain.signaled |= sq->unsignaled + chain.nr_wrs > sq->attr.max_unsignaled;
	if (bare) {
		fragbuf_sq_label_last(sq, wr, chain.signaled);
	} else {
		wr = prep_regs(req->io[1], prep_regs(req->io[0], wr));
		if (req->mr) {
			req->mr->wr.wr.next = wr;
			wr = &req->mr->wr.wr;
			wr->send_flags = 0;
			err = fragbuf_mr_prep_reg(req->mr, &req->mr->wr);
			sq->bad_wr = err ? wr : NULL;
		}
		fragbuf_sq_label(sq, wr, chain.signaled);
	}

	err = err ?: ib_post_send(sq->qp, wr, &sq->bad_wr);
	if (unlikely(err)) {
		if (sq->bad_wr == wr) {
			if (!bare)
				unprep_regs(req);
			return err;
		}
		fragbuf_sq_fail(sq, "the driver refused a work request");
	}

	/* The client's reference is ours now, so that a free of its own is caught. */
	if (chain.msg)
		chain.msg->item.state = FRAGBUF_ITEM_USED;
	fragbuf_sq_push(sq, chain);
	if (req)
		open_request(sq, req, chain.req, bare);
	return 0;
}

static __always_inline int post(struct fragbuf_sq *sq, struct fragbuf_req *req,
				struct ib_send_wr *wr, struct fragbuf_chain chain, gfp_t gfp,
				bool bare)
{
	unsigned long flags;
	int err = 0;

	spin_lock_irqsave(&sq->lock, flags);
	if (unlikely(sq->state != FRAGBUF_SQ_OPEN || chain.nr_wrs > sq->room ||
		     (!bare && (req->reserved || chain.nr_wrs > sq->max_wrs))))
		err = find_room(sq, req, chain.nr_wrs, gfp);
	err = err ?: post_chain(sq, req, wr, chain, bare);
	spin_unlock_irqrestore(&sq->lock, flags);
	return err;
}

/*
 * Unless it is signaled, siw lends a page or more to TCP, which may still be reading
 * that after any later completion.
 */
static noinline void signal_if_long(struct ib_send_wr *wr)
{
	u64 len = 0;
	int i;

	for (i = 0; i < wr->num_sge; i++)
		len += wr->sg_list[i].length;
	if (len >= PAGE_SIZE)
		wr->send_flags |= IB_SEND_SIGNALED;
}

static __always_inline int send(struct fragbuf_sq *sq, struct fragbuf_req *req,
				struct fragbuf *msg, gfp_t gfp, bool bare)
{
	/* A wrap's owner can learn in no other way that its memory is free. */
	struct fragbuf_chain chain = { .msg = msg, .signaled = msg->flags & FRAGBUF_F_WRAPPED };
	struct ib_send_wr wr = { .opcode = IB_WR_SEND };
	int keys = bare ? 0 : count_keys(sq, req);
	int err;

	if (unlikely(keys < 0 || msg->pd != sq->pd))
		return refuse(sq, req, keys < 0 ? keys : -EINVAL);
	err = fragbuf_prep_send(msg, &wr);
	if (unlikely(err))
		return refuse(sq, req, err);
	if (unlikely(sq->signals_long))
		signal_if_long(&wr);

	chain.nr_wrs = keys + 1;
	if (!bare && unlikely(chain.signaled || req->sent || (sq->awaits_regs && keys))) {
		chain.req = req;
		chain.signaled = true;
	}
	err = likely(wr.num_sge <= sq->qp->max_write_sge) ? post(sq, req, &wr, chain, gfp, bare) :
							    -EMSGSIZE;
	if (likely(!err))
		return 0;
	fragbuf_sent(msg);
	return refuse(sq, req, err);
}

static noinline int send_in_full(struct fragbuf_sq *sq, struct fragbuf_req *req,
				 struct fragbuf *msg, gfp_t gfp)
{
	return send(sq, req, msg, gfp, false);
}

static noinline int send_bare(struct fragbuf_sq *sq, struct fragbuf_req *req, struct fragbuf *msg,
			      gfp_t gfp)
{
	return send(sq, req, msg, gfp, true);
}

int fragbuf_sq_send(struct fragbuf_sq *sq, struct fragbuf_req *req, struct fragbuf *msg, gfp_t gfp)
{
	if (req && (req->io[0] || req->io[1] || req->mr || req->buf[0] || req->buf[1] ||
		    req->sent || req->sq || !req->done || (msg->flags & FRAGBUF_F_WRAPPED)))
		return send_in_full(sq, req, msg, gfp);
	return send_bare(sq, req, msg, gfp);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_send);

/* Checks the client's work requests. Returns how many there are, or an error. */
static int count_wrs(const struct fragbuf_sq *sq, struct ib_send_wr *wr, u16 *nr_reads)
{
	u32 count;

	for (count = 0; wr; wr = wr->next) {
		bool reads = wr->opcode == IB_WR_RDMA_READ ||
			     wr->opcode == IB_WR_RDMA_READ_WITH_INV;

		/* A driver would copy from the SGEs' addresses, which are not the CPU's. */
		if (wr->send_flags & IB_SEND_INLINE)
			return -EINVAL;
		if (++count > sq->max_wrs ||
		    wr->num_sge > (reads ? sq->qp->max_read_sge : sq->qp->max_write_sge))
			return -EMSGSIZE;
		if (sq->signals_long)
			signal_if_long(wr);
		if (sq->counts_reads && reads) {
			wr->send_flags |= IB_SEND_SIGNALED;
			++*nr_reads;
		}
	}
	return count;
}

int fragbuf_sq_post(struct fragbuf_sq *sq, struct fragbuf_req *req, struct ib_send_wr *wr,
		    gfp_t gfp)
{
	struct fragbuf_chain chain = { .req = req, .signaled = true };
	int keys = req ? count_keys(sq, req) : -EINVAL;
	int wrs = keys < 0 ? keys : count_wrs(sq, wr, &chain.nr_reads);
	int err;

	if (wrs < 0 || !(keys + wrs))
		return refuse(sq, req, wrs ?: -EINVAL);
	chain.nr_wrs = keys + wrs;
	err = post(sq, req, wr, chain, gfp, false);
	return err ? fragbuf_failed(err) : 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_sq_post);
