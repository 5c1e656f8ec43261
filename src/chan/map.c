// SPDX-License-Identifier: GPL-2.0
/* A channel's request before it is sent: giving it I/Os, and registering those for the peer. */
#include "../io/register.h"
#include "chan.h"

/* For a request that is not plainly idle. Returns 0 if it can be made the channel's. */
int fragbuf_chan_prepare_slow(struct fragbuf_req *req)
{
	if (req->state != FRAGBUF_REQ_IDLE) {
		int err = fragbuf_req_check_idle(req);

		if (err)
			return err;
	}
	return fragbuf_req_has_parts(req) ? -EINVAL : 0;
}

/* Gives back the I/O that the request has got last, of which nothing has been posted. */
void fragbuf_chan_put_io(struct fragbuf_req *req)
{
	u32 index = !!req->io[1];

	fragbuf_io_empty(req->io[index]);
	fragbuf_io_pool_put(req->io[index]);
	req->io[index] = NULL;
}

/* Makes a request that has not been sent idle again. */
void fragbuf_chan_unprepare(struct fragbuf_req *req)
{
	while (req->io[0])
		fragbuf_chan_put_io(req);
	req->flags = 0;
	req->state = FRAGBUF_REQ_IDLE;
}

/* Adds an empty I/O to the request, and returns it. */
static __always_inline struct fragbuf_io *try_get_io(struct fragbuf_channel *chan,
						     struct fragbuf_req *req, gfp_t gfp)
{
	u32 index = !!req->io[0];
	struct fragbuf_io *io;

	if (unlikely(fragbuf_sq_has_failed(chan->pub.sq)))
		return ERR_PTR(-ENOTCONN);
	if (unlikely(index && (chan->attr.max_ios == 1 || req->io[1])))
		return ERR_PTR(-E2BIG);
	io = fragbuf_io_pool_get(chan->stages[index].ios, gfp);
	if (!IS_ERR(io))
		req->io[index] = io;
	return io;
}

/* For an I/O that is not registered at once, and that the send therefore has to look at. */
struct fragbuf_io *fragbuf_chan_try_get_io(struct fragbuf_channel *chan, struct fragbuf_req *req,
					   gfp_t gfp)
{
	struct fragbuf_io *io = try_get_io(chan, req, gfp);

	req->nr_unregistered += !IS_ERR(io);
	return io;
}

/*
 * A thread that has just given back the only I/O or MR would take it again before a sleeper has
 * woken. So once a sleeper starves, a request that holds nothing first waits for one event.
 */
static __always_inline bool must_yield(const struct fragbuf_chan_call *call,
				       const struct fragbuf_req *req)
{
	return unlikely(READ_ONCE(call->chan->nr_starving)) && !req->io[0] &&
	       fragbuf_chan_may_wait(call);
}

struct fragbuf_io *fragbuf_chan_get_io(struct fragbuf_chan *pub, struct fragbuf_req *req, gfp_t gfp)
{
	struct fragbuf_channel *chan = to_fragbuf_channel(pub);
	struct fragbuf_chan_call call = fragbuf_chan_start_call(chan, gfp);
	int err = req ? fragbuf_chan_prepare(chan, req) : -EINVAL;
	struct fragbuf_io *io = NULL;

	if (unlikely(err))
		return ERR_PTR(fragbuf_chan_refuse(chan, err));
	if (must_yield(&call, req))
		err = fragbuf_chan_wait_for_io(&call, -ENOMEM);
	while (!err) {
		io = fragbuf_chan_try_get_io(chan, req, call.gfp);
		if (!IS_ERR(io))
			break;
		err = fragbuf_chan_wait_for_io(&call, PTR_ERR(io));
	}

	if (err)
		fragbuf_chan_unprepare(req);
	fragbuf_chan_end_call(&call);
	return err ? ERR_PTR(err) : io;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_chan_get_io);

/* Registers the I/O that the client has just filled and mapped. */
static noinline ssize_t try_register(struct fragbuf_channel *chan, struct fragbuf_req *req,
				     struct fragbuf_seg *segs, u32 *nr, gfp_t gfp)
{
	u32 index = !!req->io[1];
	struct fragbuf_io *io = req->io[index];
	int access = 0;
	ssize_t len;

	if (fragbuf_sq_has_failed(chan->pub.sq))
		return -ENOTCONN;
	if (!io || io->state != FRAGBUF_IO_MAPPED)
		return -EINVAL;
	if (io->dir != DMA_FROM_DEVICE)
		access |= IB_ACCESS_REMOTE_READ;
	if (io->dir != DMA_TO_DEVICE)
		access |= IB_ACCESS_REMOTE_WRITE;
	len = fragbuf_io_register(io, chan->stages[index].mrs, access, segs, nr, gfp);
	if (len >= 0) {
		req->nr_unregistered--;
		fragbuf_req_add_mrs_of(req, io);
	}
	return len;
}

/* Gives back the I/O that could not be registered, and returns the error to report. */
static noinline ssize_t undo_map(struct fragbuf_channel *chan, struct fragbuf_req *req, ssize_t len)
{
	fragbuf_chan_put_io(req);
	/* The mapping may never fit, unless other requests hold the DMA addresses. */
	if (len == -ENOMEM && !fragbuf_sq_nr_users(chan->pub.sq))
		return -ENOSPC;
	return len;
}

/* One attempt. With __GFP_NORETRY, the I/O does not wait for MRs. */
static __always_inline ssize_t try_map(struct fragbuf_channel *chan, struct fragbuf_req *req,
				       struct iov_iter *iter, struct fragbuf_seg *segs, u32 *nr,
				       gfp_t gfp)
{
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_io *io;
	ssize_t len;

	if (unlikely(!iter))
		return try_register(chan, req, segs, nr, gfp | __GFP_NORETRY);

	mrs = chan->stages[!!req->io[0]].mrs;
	io = try_get_io(chan, req, gfp);
	if (IS_ERR(io))
		return PTR_ERR(io);
	if (unlikely(!mrs || !*nr))
		return undo_map(chan, req, fragbuf_failed(-EINVAL));
	len = __fragbuf_io_register_iter(io, mrs, iter, chan->attr.io.max_len, segs, nr,
					 gfp | __GFP_NORETRY);
	if (unlikely(len <= 0))
		return undo_map(chan, req, len);
	fragbuf_req_add_mrs_of(req, io);
	return len;
}

/* Lowers @room to the MRs that exist, if no more can be made. Returns whether it has. */
static bool settle_for_fewer_mrs(const struct fragbuf_mr_pool *mrs, u32 *room)
{
	u32 total = max(mrs->core.min, READ_ONCE(mrs->core.total));

	if (!READ_ONCE(mrs->cannot_grow) || *room <= total)
		return false;
	*room = total;
	return true;
}

static noinline ssize_t map_slow(struct fragbuf_chan_call call, struct fragbuf_req *req,
				 struct iov_iter *iter, struct fragbuf_seg *segs, u32 *nr,
				 ssize_t len)
{
	const struct fragbuf_chan_stage *stage = &call.chan->stages[!!req->io[iter ? 0 : 1]];
	u32 room = *nr;

	while (len < 0) {
		int err = 0;

		if (len != -EAGAIN || !stage->mrs || !settle_for_fewer_mrs(stage->mrs, &room))
			err = fragbuf_chan_wait_for_io(&call, len);
		if (err) {
			fragbuf_chan_unprepare(req);
			len = err == -ENOSPC ? -ENOMEM : err;
			break;
		}
		len = try_map(call.chan, req, iter, segs, &room, call.gfp);
	}
	if (len >= 0)
		*nr = room;
	fragbuf_chan_end_call(&call);
	return len;
}

ssize_t fragbuf_chan_map(struct fragbuf_chan *pub, struct fragbuf_req *req, struct iov_iter *iter,
			 struct fragbuf_seg *segs, u32 *nr, gfp_t gfp)
{
	struct fragbuf_channel *chan = to_fragbuf_channel(pub);
	struct fragbuf_chan_call call = fragbuf_chan_start_call(chan, gfp);
	ssize_t len = req ? fragbuf_chan_prepare(chan, req) : -EINVAL;

	if (unlikely(len))
		return fragbuf_chan_refuse(chan, len);
	if (unlikely(must_yield(&call, req)))
		len = -ENOMEM;
	else
		len = try_map(chan, req, iter, segs, nr, call.gfp);
	return likely(len >= 0) ? len : map_slow(call, req, iter, segs, nr, len);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_chan_map);
