// SPDX-License-Identifier: GPL-2.0
/* A channel for a case, calls through it, and a far end that serves them. */
#include "channel.h"

#define DEFAULT_SIZE	256

static void end_callback(struct test_chan *c)
{
	atomic_inc_return(&c->callbacks);
	wake_up(&c->wait);
}

void pass_reply_on(struct test_chan *c, struct fragbuf *msg)
{
	struct call_header header;
	struct call *call;

	if (fragbuf_read(msg, 0, &header, sizeof(header)) || header.index >= c->nr_calls ||
	    header.serial != c->calls[header.index].header.serial) {
		c->fault = "a message is not what the far end has sent";
		return;
	}
	call = &c->calls[header.index];
	/* A wait that has timed out has cancelled its request, so this may be refused. */
	if (atomic_xchg(&call->open, 0))
		fragbuf_chan_reply(c->chan, &call->test.req);
	else
		fragbuf_chan_reply(c->chan, NULL);
	atomic_inc_return(&call->replies);
}

static enum fragbuf_rq_action take_message(void *ctx, struct fragbuf *msg, const struct ib_wc *wc)
{
	enum fragbuf_rq_action action = FRAGBUF_RQ_REPOST;
	struct test_chan *c = ctx;

	if (atomic_inc_return(&c->receiving) != 1)
		c->fault = "two calls of received() overlap";
	if (READ_ONCE(c->aborted))
		c->fault = "received() follows a done() that the failure has caused";
	if (wc->byte_len != fragbuf_len(msg))
		c->fault = "a message has another length than its completion";
	if (c->on_message)
		action = c->on_message(c, msg);
	else
		pass_reply_on(c, msg);
	atomic_dec(&c->receiving);
	atomic_inc_return(&c->messages);
	end_callback(c);
	return action;
}

static void posted(void *ctx, u32 count)
{
	struct test_chan *c = ctx;

	if (c->on_post)
		c->on_post(c);
	atomic_add(count, &c->posted);
	end_callback(c);
}

static void has_room(void *ctx)
{
	struct test_chan *c = ctx;

	if (c->on_room)
		c->on_room(c);
	atomic_inc_return(&c->rooms);
	end_callback(c);
}

static void failed(void *ctx, const char *why)
{
	struct test_chan *c = ctx;

	c->why = why;
	if (c->on_failure)
		c->on_failure(c);
	atomic_inc_return(&c->failures);
	end_callback(c);
}

static void call_done(struct fragbuf_req *req, int err)
{
	struct call *call = container_of(req, struct call, test.req);
	void (*on_done)(struct call *call) = call->on_done;
	struct test_chan *c = call->c;

	if (err == -ECONNABORTED)
		WRITE_ONCE(c->aborted, true);
	count_done(req, err);
	if (on_done)
		on_done(call);
	end_callback(c);
}

static void end_chan(void *data)
{
	struct test_chan *c = container_of(data, struct test_chan, attr);

	fragbuf_chan_destroy(c->chan);
	c->chan = NULL;
}

struct test_chan *new_unconnected_chan(struct fragbuf_chan_attr attr, bool by_cm)
{
	u32 nr_calls = min(attr.depth, 1024U) + 2;
	struct test_chan *c = (struct test_chan *)scratch(struct_size(c, calls, nr_calls));

	if (!attr.send_size)
		attr.send_size = DEFAULT_SIZE;
	if (!attr.recv_size)
		attr.recv_size = DEFAULT_SIZE;
	attr.received = take_message;
	attr.posted = posted;
	attr.has_room = has_room;
	attr.failed = failed;
	attr.ctx = c;
	c->attr = attr;
	c->nr_calls = nr_calls;
	init_waitqueue_head(&c->wait);
	c->taken = scratch(attr.send_size);
	c->far = new_far_end(attr.send_size, by_cm);
	/* By an inner address, since the struct itself is kept already. */
	keep(&c->attr, end_chan);
	c->chan = fragbuf_chan_create(env.pd, far_cm_id(c->far), &attr);
	if (env.adapter && !IS_ERR(c->chan))
		c->qp = to_adapter_qp(c->chan->qp);
	return c;
}

void connect_chan(struct test_chan *c)
{
	MUST(c->chan);
	connect_far_end(c->far, c->chan->qp);
}

struct test_chan *new_chan(struct fragbuf_chan_attr attr)
{
	struct test_chan *c = new_unconnected_chan(attr, false);

	connect_chan(c);
	return c;
}

void destroy_chan(struct test_chan *c)
{
	end_chan(&c->attr);
	if (c->fault)
		FAIL("%s", c->fault);
	check_qp_kept_the_rules(c->far);
	CHECK(atomic_read(&c->failures) <= 1);
}

void close_chan(struct test_chan *c)
{
	destroy_chan(c);
	drop_after(c);
	drop(c);
}

void break_chan(struct test_chan *c)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	if (!c->qp) {
		CHECK_OK(ib_modify_qp(c->chan->qp, &attr, IB_QP_STATE));
		return;
	}
	mutex_lock(&c->far->adapter.lock);
	if (c->far->adapter.qp)
		adapter_qp_break(c->qp);
	mutex_unlock(&c->far->adapter.lock);
}

int poll_chan(struct test_chan *c)
{
	if (c->chan && c->attr.poll_ctx == IB_POLL_DIRECT)
		fragbuf_chan_poll(c->chan);
	return atomic_read_acquire(&c->callbacks);
}

void await_callback(const char *file, int line, const char *what, struct test_chan *c, int seen,
		    unsigned long since)
{
	if (time_after(jiffies, since + PATIENCE))
		test_fail(file, line, "%s never came true", what);
	wait_event_idle_timeout(c->wait, atomic_read(&c->callbacks) != seen, 1);
}

struct call *new_call(struct test_chan *c, u32 index, bool waited)
{
	struct call *call = &c->calls[index];

	CHECK(index < c->nr_calls && !atomic_read(&call->test.dones));
	call->c = c;
	call->header.index = index;
	call->header.serial++;
	call->test.req.done = waited ? NULL : call_done;
	call->on_done = NULL;
	memset(call->io, 0, sizeof(call->io));
	atomic_set(&call->replies, 0);
	return call;
}

ssize_t map_iter(struct call *call, enum call_io which, struct iov_iter *iter, u8 *want, gfp_t gfp)
{
	struct call_memory *io = &call->io[which];
	u32 nr = CALL_SEGS;
	ssize_t len;

	len = fragbuf_chan_map(call->c->chan, &call->test.req, iter, io->segs, &nr, gfp);
	if (len >= 0) {
		io->nr = nr;
		io->len = len;
		io->want = want;
	}
	return len;
}

ssize_t map_range(struct call *call, enum call_io which, struct page_set *set, size_t offset,
		  size_t len, gfp_t gfp)
{
	struct kvec vec = { .iov_base = set->addr + offset, .iov_len = len };
	struct iov_iter iter;

	iov_iter_kvec(&iter, which == SOURCE ? WRITE : READ, &vec, 1, len);
	return map_iter(call, which, &iter, set->want + offset, gfp);
}

int send_call(struct call *call, struct iov_iter *data, u32 flags, gfp_t gfp)
{
	struct call_header header = call->header;

	atomic_set(&call->open, 1);
	return fragbuf_chan_send(call->c->chan, &call->test.req, &header, sizeof(header), data,
				 flags, gfp);
}

struct call *start_call(struct test_chan *c, u32 index, struct page_set *set, bool waited)
{
	struct call *call = new_call(c, index, waited);

	if (set)
		CHECK_EQ(map_range(call, SINK, set, index * PAGE_SIZE, PAGE_SIZE, GFP_KERNEL),
			 PAGE_SIZE);
	CHECK_OK(send_call(call, NULL, 0, GFP_KERNEL));
	return call;
}

int await_call(struct call *call)
{
	if (!call->test.req.done)
		return fragbuf_chan_wait(call->c->chan, &call->test.req, PATIENCE);
	AWAIT(call->c, atomic_read_acquire(&call->test.dones));
	CHECK_EQ(atomic_xchg(&call->test.dones, 0), 1);
	return call->test.err;
}

struct call *take_call(struct test_chan *c)
{
	struct call_header *header = (struct call_header *)c->taken;
	ssize_t len = far_take(c->far, c->taken, PATIENCE);

	if (len < (ssize_t)HEADER_LEN)
		FAIL("the far end has got %zd in place of a call", len);
	c->taken_len = len;
	CHECK(header->index < c->nr_calls);
	CHECK_EQ(header->serial, c->calls[header->index].header.serial);
	return &c->calls[header->index];
}

void move_data(struct call *call)
{
	struct call_memory *source = &call->io[SOURCE], *sink = &call->io[SINK];
	struct far_end *far = call->c->far;
	u8 *got = scratch(source->len);

	CHECK_OK(far_access(far, source->segs, source->nr, got, source->len, false));
	if (source->len)
		CHECK_BYTES(got, source->want, source->len);
	drop(got);
	randomize(sink->want, sink->len);
	CHECK_OK(far_access(far, sink->segs, sink->nr, sink->want, sink->len, true));
}

void send_reply(struct call *call, u32 rkey)
{
	CHECK_OK(far_send(call->c->far, &call->header, HEADER_LEN, rkey));
}

struct call *serve_call(struct test_chan *c, bool invalidate)
{
	struct call *call = take_call(c);
	struct call_memory *io = &call->io[call->io[SINK].nr ? SINK : SOURCE];

	move_data(call);
	send_reply(call, invalidate && io->nr ? io->segs[0].rkey : 0);
	return call;
}

bool keys_reach(struct call *call)
{
	struct peer *prober = peer();
	struct fragbuf_seg *seg;
	bool reach = false;
	u8 byte;
	u32 i;

	/* The lock keeps a worker from freeing an MR under the probe. A sink gets its own byte. */
	xa_lock_irq(&env.adapter->mrs);
	for (i = SOURCE; i <= SINK; i++) {
		size_t at = 0;

		for (seg = call->io[i].segs; seg < call->io[i].segs + call->io[i].nr; seg++) {
			byte = call->io[i].want[at];
			reach |= !prober->ops->access(prober, seg->rkey, seg->addr, &byte, 1, i);
			at += seg->len;
		}
	}
	xa_unlock_irq(&env.adapter->mrs);
	return reach;
}

u32 count_wrs(struct adapter_qp *qp, u32 since, enum ib_wr_opcode opcode, u32 rkey)
{
	u32 count = 0;

	spin_lock_irq(&qp->lock);
	for (; since != qp->head; since++) {
		const struct ib_send_wr *wr = &adapter_wqe_at(qp, since)->wr;

		count += wr->opcode == opcode && (!rkey || wr->ex.invalidate_rkey == rkey);
	}
	spin_unlock_irq(&qp->lock);
	return count;
}
