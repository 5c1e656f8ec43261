// SPDX-License-Identifier: GPL-2.0
/* Requests through a channel: mapping, sending, the reply, and what each call refuses. */
#include <linux/delay.h>

#include "channel.h"

#define PAGE_IO		.io = { .max_len = PAGE_SIZE }

static struct iov_iter *source_of(void *data, size_t len)
{
	struct source {
		struct iov_iter iter;
		struct kvec vec;
	} *source = (struct source *)scratch(sizeof(*source));

	source->vec = (struct kvec){ .iov_base = data, .iov_len = len };
	iov_iter_kvec(&source->iter, WRITE, &source->vec, 1, len);
	return &source->iter;
}

static void read_and_write(struct page_set *set, enum ib_poll_context polling, bool by_cm)
{
	struct test_chan *c = new_unconnected_chan((struct fragbuf_chan_attr){
		.depth = 2, .io = { .max_len = 2 * PAGE_SIZE, .max_segs = CALL_SEGS }, .max_ios = 2,
		.poll_ctx = polling,
	}, by_cm);
	u32 i;

	connect_chan(c);
	for (i = 0; i < 4; i++) {
		struct call *call = new_call(c, 0, i & 1);

		CHECK_EQ(map_range(call, SOURCE, set, 100, 5000, GFP_KERNEL), 5000);
		CHECK_EQ(map_range(call, SINK, set, 2 * PAGE_SIZE + 512, 4608, GFP_KERNEL), 4608);
		CHECK_OK(send_call(call, NULL, 0, GFP_KERNEL));
		serve_call(c, i & 2);
		CHECK_OK(await_call(call));
		CHECK_PAGES(set);
		CHECK(!env.adapter || !keys_reach(call));
	}
	CHECK(!atomic_read(&c->failures));
	close_chan(c);
}

static void every_poll_context(void)
{
	struct page_set *set = new_page_set(4 * PAGE_SIZE, 0);

	read_and_write(set, IB_POLL_SOFTIRQ, true);
	read_and_write(set, IB_POLL_WORKQUEUE, false);
	read_and_write(set, IB_POLL_UNBOUND_WORKQUEUE, false);
	read_and_write(set, IB_POLL_DIRECT, false);
}

/* Behind a bounce buffer the two pages have a gap between them, which mlx5 can bridge. */
static void one_key_covers_what_was_said(void)
{
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 1, .io.max_len = 2 * PAGE_SIZE);
	size_t len = min_t(size_t, c->chan->max_io_len, PAGE_SIZE + 904);
	struct call *call = new_call(c, 0, false);

	if (!strcmp(env.adapter->profile->name, "mlx5"))
		CHECK_EQ(c->chan->max_io_len, 2 * PAGE_SIZE);
	CHECK_EQ(map_range(call, SOURCE, set, 100, len, GFP_KERNEL), len);
	CHECK_OK(send_call(call, NULL, 0, GFP_KERNEL));
	CHECK_OK(await_call(serve_call(c, false)));
	close_chan(c);
}

/* A message above the header's size still goes, and many short ones need no pool. */
static void short_headers_take_no_buffer(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 64, .send_size = SZ_4K, .header_size = HEADER_LEN);
	struct iov_iter *data = source_of(scratch(300), 300);
	long buffers = usage().buffers;
	u32 i;

	far_hold(c->far, true);
	for (i = 0; i < 48; i++)
		start_call(c, i, NULL, false);
	CHECK_EQ(usage().buffers, buffers);
	far_hold(c->far, false);
	for (i = 0; i < 48; i++)
		CHECK_OK(await_call(serve_call(c, false)));

	CHECK_OK(send_call(new_call(c, 0, false), data, 0, GFP_KERNEL));
	CHECK_OK(await_call(serve_call(c, false)));
	CHECK_EQ(c->taken_len, HEADER_LEN + 300);
	close_chan(c);
}

/* A block driver tries again only every few milliseconds, so one more MR each time is too few. */
static void burst_doubles_the_mrs(void)
{
	struct page_set *set = new_page_set(6 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 6, PAGE_IO);
	long mrs = usage().mrs - 1;
	u32 i;

	for (i = 0; i < 3; i++)
		start_call(c, i, set, false);
	EVENTUALLY(usage().mrs == mrs + 4);
	for (; i < 5; i++)
		start_call(c, i, set, false);
	EVENTUALLY(usage().mrs == mrs + 6);
	close_chan(c);
}

static void done_needs_the_reply(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 1, PAGE_IO, .poll_ctx = IB_POLL_DIRECT);
	struct call *call = start_call(c, 0, set, false);

	move_data(take_call(c));
	CHECK_OK(fragbuf_chan_wait(c->chan, NULL, PATIENCE));
	CHECK(!atomic_read(&call->test.dones));

	/* Nor does it come while a key reaches the memory. */
	far_hold(c->far, true);
	send_reply(call, 0);
	AWAIT(c, atomic_read(&call->replies));
	CHECK(!atomic_read(&call->test.dones) && keys_reach(call));
	far_hold(c->far, false);
	CHECK_OK(await_call(call));
	CHECK(!keys_reach(call));
	close_chan(c);
}

static void one_way_call(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 1, .poll_ctx = IB_POLL_DIRECT);
	struct call *call = new_call(c, 0, false);

	far_hold(c->far, true);
	CHECK_OK(send_call(call, NULL, FRAGBUF_SEND_NO_REPLY, GFP_NOWAIT));
	fragbuf_chan_poll(c->chan);
	CHECK(!atomic_read(&call->test.dones));
	CHECK_EQ(fragbuf_chan_reply(c->chan, &call->test.req), -EBUSY);
	far_hold(c->far, false);
	CHECK_OK(await_call(call));
	take_call(c);

	far_hold(c->far, true);
	CHECK_OK(send_call(new_call(c, 0, false), NULL, FRAGBUF_SEND_NO_REPLY, GFP_NOWAIT));
	break_chan(c);
	CHECK_EQ(await_call(call), -ECONNABORTED);
	close_chan(c);
}

/* Each length that is near a power of two, since the channel may treat sizes differently. */
static void messages_alone(void)
{
	size_t longest = SZ_32K + 1, size, len;
	u8 *data = random_data(longest);
	struct test_chan *c = NEW_CHAN(.depth = 1, .send_size = longest, .frag_size = PAGE_SIZE,
				       .max_sge = 3);

	for (size = 1; size <= SZ_32K; size *= size < 64 ? 8 : 2) {
		for (len = size - 1; len <= size + 1; len++) {
			size_t split = random_below(3) * len / 2;
			struct iov_iter *rest = source_of(data + split, len - split);

			CHECK_OK(fragbuf_chan_send(c->chan, NULL, data, split, rest, 0,
						   GFP_KERNEL));
			CHECK_EQ(iov_iter_count(rest), 0);
			CHECK_EQ(far_take(c->far, c->taken, PATIENCE), len);
			CHECK_BYTES(c->taken, data, len);
		}
	}
	CHECK_OK(fragbuf_chan_wait(c->chan, NULL, PATIENCE));
	close_chan(c);
}

/* Returns the last SEND that has been posted. */
static const struct ib_send_wr *last_send(struct adapter_qp *qp)
{
	u32 i = qp->head;

	while (adapter_wqe_at(qp, --i)->wr.opcode != IB_WR_SEND)
		CHECK(i);
	return &adapter_wqe_at(qp, i)->wr;
}

/* The data is in one SEND with its header, and the request is not over before that has run. */
static void send_in_place(bool by_io)
{
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 1, .send_size = 2 * PAGE_SIZE + HEADER_LEN,
				       .io.max_len = 2 * PAGE_SIZE, .poll_ctx = IB_POLL_DIRECT);
	struct call *call = new_call(c, 0, false);
	size_t len = 2 * PAGE_SIZE - 100;
	struct fragbuf_io *io;

	far_hold(c->far, true);
	if (by_io) {
		io = MUST(fragbuf_chan_get_io(c->chan, &call->test.req, GFP_KERNEL));
		CHECK_EQ(fragbuf_io_add_pages(io, set->pages, 100, len), len);
		CHECK_OK(fragbuf_io_map(io, DMA_TO_DEVICE));
		CHECK_OK(send_call(call, NULL, 0, GFP_KERNEL));
	} else {
		CHECK_OK(send_call(call, source_of(set->addr + 100, len), FRAGBUF_SEND_ZERO_COPY,
				   GFP_KERNEL));
	}
	CHECK_EQ(last_send(c->qp)->sg_list[0].length, HEADER_LEN);
	CHECK_OK(fragbuf_chan_cancel(c->chan, &call->test.req));
	usage();
	fragbuf_chan_poll(c->chan);
	CHECK(!atomic_read(&call->test.dones));

	far_hold(c->far, false);
	take_call(c);
	CHECK_EQ(c->taken_len, HEADER_LEN + len);
	CHECK_BYTES(c->taken + HEADER_LEN, set->want + 100, len);
	CHECK_EQ(await_call(call), -ECANCELED);
	close_chan(c);
}

static void header_and_data_in_one_send(void)
{
	send_in_place(false);
	send_in_place(true);
}

/* More pieces than a SEND has SGEs, and memory that cannot be mapped, are sent all the same. */
static void zero_copy_falls_back(void)
{
	static const u8 in_the_image[300] = "not for DMA";
	struct page_set *set = new_page_set(40 * PAGE_SIZE, 0);
	struct kvec *vecs = (struct kvec *)scratch(40 * sizeof(*vecs));
	struct test_chan *c = NEW_CHAN(.depth = 1, .send_size = SZ_16K,
				       .io = { .max_len = SZ_16K, .max_parts = 4, .max_segs = 4 });
	struct iov_iter iter;
	u32 count, i;

	for (i = 0; i < 40; i++)
		vecs[i] = (struct kvec){ set->addr + ISLAND_AT(i), ISLAND_LEN };
	for (count = 1; count <= 40; count += 1 + count / 4) {
		iov_iter_kvec(&iter, WRITE, vecs, count, count * ISLAND_LEN);
		CHECK_OK(send_call(new_call(c, 0, true), &iter, FRAGBUF_SEND_ZERO_COPY,
				   GFP_KERNEL));
		CHECK_EQ(iov_iter_count(&iter), 0);
		CHECK_OK(await_call(serve_call(c, false)));
		CHECK_EQ(c->taken_len, HEADER_LEN + count * ISLAND_LEN);
		for (i = 0; i < count; i++)
			CHECK_BYTES(c->taken + HEADER_LEN + i * ISLAND_LEN, vecs[i].iov_base,
				    ISLAND_LEN);
	}
	CHECK_OK(send_call(new_call(c, 0, true), source_of((void *)in_the_image, 300),
			   FRAGBUF_SEND_ZERO_COPY, GFP_KERNEL));
	CHECK_OK(await_call(serve_call(c, false)));
	CHECK_BYTES(c->taken + HEADER_LEN, in_the_image, 300);
	close_chan(c);
}

/* As a block driver does, which has a list of its own and no iterator. */
/* Sends a header of @header_len bytes from @set, and three parts of it in an unregistered I/O. */
static void send_parts(struct test_chan *c, struct page_set *set, size_t header_len,
		       const struct kvec *parts)
{
	size_t len = parts[0].iov_len + parts[1].iov_len + parts[2].iov_len, at = header_len;
	struct fragbuf_req *req = &new_call(c, 0, true)->test.req;
	struct fragbuf_io *io = MUST(fragbuf_chan_get_io(c->chan, req, GFP_KERNEL));
	struct iov_iter iter;
	u32 i;

	iov_iter_kvec(&iter, WRITE, parts, 3, len);
	CHECK_EQ(fragbuf_io_add_iter(io, &iter, len), len);
	CHECK_OK(fragbuf_io_map(io, DMA_TO_DEVICE));
	CHECK_OK(fragbuf_chan_send(c->chan, req, set->want, header_len, NULL,
				   FRAGBUF_SEND_NO_REPLY, GFP_KERNEL));
	CHECK_OK(fragbuf_chan_wait(c->chan, req, PATIENCE));

	CHECK_EQ(far_take(c->far, c->taken, PATIENCE), header_len + len);
	CHECK_BYTES(c->taken, set->want, header_len);
	for (i = 0; i < 3; at += parts[i++].iov_len)
		CHECK_BYTES(c->taken + at, parts[i].iov_base, parts[i].iov_len);
}

/* Neither the SGEs nor one MR hold these, or the header is too long for one SGE. */
static void unregistered_io_of_any_shape(void)
{
	struct page_set *set = new_page_set(SZ_64K, 0);
	struct test_chan *c = NEW_CHAN(.depth = 1, .send_size = set->size,
				       .io = { .max_len = set->size, .max_parts = 3,
					       .max_segs = CALL_SEGS });
	struct kvec parts[] = {
		{ set->addr + 100, 100 }, { set->addr + 4100, 40000 }, { set->addr + 60000, 50 },
	};

	send_parts(c, set, 16, parts);
	parts[1].iov_len = 100;
	send_parts(c, set, 5000, parts);
	close_chan(c);
}

static void registers_a_filled_io(void)
{
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 1, .io.max_len = 2 * PAGE_SIZE);
	struct call *call = new_call(c, 0, true);
	struct fragbuf_io *io;

	MUST(fragbuf_chan_get_io(c->chan, &call->test.req, GFP_KERNEL));
	CHECK_ERR(fragbuf_chan_get_io(c->chan, &call->test.req, GFP_KERNEL), -E2BIG);
	io = MUST(fragbuf_chan_get_io(c->chan, &call->test.req, GFP_KERNEL));
	CHECK_EQ(fragbuf_io_add_pages(io, set->pages, 0, set->size), set->size);
	CHECK_OK(fragbuf_io_map(io, DMA_FROM_DEVICE));
	CHECK_EQ(map_iter(call, SINK, NULL, set->want, GFP_KERNEL), set->size);
	CHECK_OK(send_call(call, NULL, 0, GFP_KERNEL));
	CHECK_OK(await_call(serve_call(c, false)));
	CHECK_PAGES(set);
	close_chan(c);
}

static void one_doorbell_for_a_burst(void)
{
	struct page_set *set = new_page_set(8 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 8, PAGE_IO, .poll_ctx = IB_POLL_DIRECT);
	u32 doorbells = c->qp->doorbells, i;

	for (i = 0; i < 8; i++) {
		struct call *call = new_call(c, i, false);

		CHECK_EQ(map_range(call, SINK, set, i * PAGE_SIZE, PAGE_SIZE, GFP_KERNEL),
			 PAGE_SIZE);
	}
	for (i = 0; i < 8; i++)
		CHECK_OK(send_call(&c->calls[i], NULL, i < 7 ? FRAGBUF_SEND_MORE : 0, GFP_NOWAIT));
	CHECK_EQ(c->far->adapter.arrived, 8);
	/* The second is that of a queue which has fallen idle meanwhile. */
	CHECK(c->qp->doorbells - doorbells <= 2);
	for (i = 0; i < 8; i++)
		CHECK(serve_call(c, i % 2) == &c->calls[i]);
	for (i = 0; i < 8; i++)
		CHECK_OK(await_call(&c->calls[i]));
	CHECK_PAGES(set);
	close_chan(c);
}

static void nothing_else_is_delayed(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 8, .poll_ctx = IB_POLL_DIRECT);
	struct adapter_far *far = &c->far->adapter;
	u8 *data = scratch(c->attr.send_size + 1);
	struct call *call;

	start_call(c, 0, NULL, false);
	CHECK_EQ(far->arrived, 1);

	CHECK_OK(send_call(new_call(c, 1, false), NULL, FRAGBUF_SEND_MORE, GFP_NOWAIT));
	fragbuf_chan_flush(c->chan);
	CHECK_EQ(far->arrived, 2);

	CHECK_OK(send_call(new_call(c, 2, false), NULL, FRAGBUF_SEND_MORE, GFP_NOWAIT));
	CHECK_EQ(fragbuf_chan_send(c->chan, NULL, data, c->attr.send_size + 1, NULL,
				   FRAGBUF_SEND_MORE, GFP_NOWAIT), -EMSGSIZE);
	CHECK_EQ(far->arrived, 3);

	call = new_call(c, 3, true);
	CHECK_OK(send_call(call, NULL, FRAGBUF_SEND_MORE | FRAGBUF_SEND_NO_REPLY, GFP_NOWAIT));
	CHECK_OK(await_call(call));
	CHECK_EQ(far->arrived, 4);

	CHECK_OK(send_call(new_call(c, 4, false), NULL, FRAGBUF_SEND_MORE, GFP_NOWAIT));
	call = new_call(c, 5, false);
	MUST(fragbuf_chan_get_io(c->chan, &call->test.req, GFP_KERNEL));
	CHECK_ERR(fragbuf_chan_get_io(c->chan, &call->test.req, GFP_KERNEL), -E2BIG);
	CHECK_EQ(far->arrived, 5);

	/* A request that is still held back is ended like any other. */
	call = new_call(c, 6, false);
	CHECK_OK(send_call(call, NULL, FRAGBUF_SEND_MORE, GFP_NOWAIT));
	destroy_chan(c);
	CHECK_EQ(await_call(call), -ECONNABORTED);
}

static void read_rings_the_doorbell(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 1);
	struct kvec vec = { scratch(1), 1 };
	struct iov_iter iter;

	iov_iter_kvec(&iter, READ, &vec, 1, 1);
	CHECK_OK(fragbuf_chan_send(c->chan, NULL, "x", 1, NULL, FRAGBUF_SEND_MORE, GFP_KERNEL));
	CHECK_EQ(fragbuf_rq_read(c->chan->rq, &iter, 1), -ETIMEDOUT);
	CHECK_EQ(c->far->adapter.arrived, 1);
	close_chan(c);
}

/* A burst that is longer than the send queue must not wait for its own doorbell. */
static void endless_burst(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 1);
	u32 sent, taken = 0;

	for (sent = 0; sent < 4 * c->qp->depth; sent++) {
		CHECK_OK(fragbuf_chan_send(c->chan, NULL, &sent, sizeof(sent), NULL,
					   FRAGBUF_SEND_MORE, GFP_KERNEL));
		while (far_take(c->far, c->taken, 0) > 0)
			CHECK_EQ(*(u32 *)c->taken, taken++);
	}
	fragbuf_chan_flush(c->chan);
	while (far_take(c->far, c->taken, 0) > 0)
		CHECK_EQ(*(u32 *)c->taken, taken++);
	CHECK_EQ(taken, sent);
	close_chan(c);
}

/* The adapter reads a message late, so none may be copied over one that has not been sent. */
static void backlog_keeps_its_bytes(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 64);
	u32 count = 80, i;

	far_hold(c->far, true);
	for (i = 0; i < count; i++)
		CHECK_OK(fragbuf_chan_send(c->chan, NULL, &i, sizeof(i), NULL, 0, GFP_KERNEL));
	far_hold(c->far, false);
	for (i = 0; i < count; i++) {
		CHECK_EQ(far_take(c->far, c->taken, PATIENCE), sizeof(i));
		CHECK_EQ(*(u32 *)c->taken, i);
	}
	close_chan(c);
}

static void room_and_all_sent(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 2, .poll_ctx = IB_POLL_DIRECT);
	u32 count = 0;
	int err;

	CHECK_EQ(fragbuf_chan_poll(c->chan), EPOLLOUT);
	CHECK_OK(fragbuf_chan_wait(c->chan, NULL, 0));
	far_hold(c->far, true);
	for (;;) {
		bool room = fragbuf_chan_poll(c->chan) & EPOLLOUT;

		err = fragbuf_chan_send(c->chan, NULL, "x", 1, NULL, 0, GFP_NOWAIT);
		if (err) {
			CHECK(!room);
			break;
		}
		count++;
	}
	CHECK_EQ(err, -EAGAIN);
	CHECK_EQ(fragbuf_chan_wait(c->chan, NULL, 2), -ETIMEDOUT);
	CHECK(!atomic_read(&c->rooms));

	far_hold(c->far, false);
	while (count--)
		CHECK_EQ(far_take(c->far, c->taken, PATIENCE), 1);
	CHECK_OK(fragbuf_chan_wait(c->chan, NULL, PATIENCE));
	AWAIT(c, atomic_read(&c->rooms));
	CHECK_EQ(fragbuf_chan_poll(c->chan), EPOLLOUT);

	/* "All has been sent" is never said of a message that was flushed. */
	far_hold(c->far, true);
	CHECK_OK(fragbuf_chan_send(c->chan, NULL, "x", 1, NULL, 0, GFP_NOWAIT));
	break_chan(c);
	CHECK(fragbuf_chan_wait(c->chan, NULL, PATIENCE) < 0);
	CHECK(fragbuf_chan_poll(c->chan) & EPOLLERR);
	close_chan(c);
}

static int send_and_wait(struct job *job)
{
	return send_call(job->arg, NULL, 0, GFP_KERNEL);
}

/* The peer counts on no more replies being owed, so a further request waits for its turn. */
static void more_than_the_depth(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 2);
	struct job *job;

	start_call(c, 0, NULL, false);
	start_call(c, 1, NULL, false);
	CHECK(!(fragbuf_chan_poll(c->chan) & EPOLLOUT));
	CHECK_EQ(send_call(new_call(c, 2, false), NULL, 0, GFP_NOWAIT), -EAGAIN);
	job = start_job(send_and_wait, new_call(c, 3, false), -1);
	check_job_waits(job);

	CHECK_OK(await_call(serve_call(c, false)));
	CHECK_OK(join_job(job));
	CHECK_EQ(send_call(&c->calls[2], NULL, 0, GFP_NOWAIT), -EAGAIN);
	atomic_set(&c->rooms, 0);
	CHECK_OK(await_call(serve_call(c, false)));
	AWAIT(c, atomic_read(&c->rooms));
	CHECK_OK(send_call(&c->calls[2], NULL, 0, GFP_NOWAIT));
	close_chan(c);
}

struct turn_race {
	struct completion in_has_room, go_on;
	int err_in_done;
};

static void send_from_done(struct call *call)
{
	struct turn_race *race = call->c->arg;

	race->err_in_done = send_call(&call->c->calls[0], NULL, 0, GFP_NOWAIT);
}

static void send_from_has_room(struct test_chan *c)
{
	c->on_room = NULL;
	if (send_call(&c->calls[2], NULL, 0, GFP_NOWAIT))
		c->fault = "has_room() found no turn";
}

/* A work item does not run twice at once, so the channel offers no turn until this returns. */
static void hold_the_worker(struct test_chan *c)
{
	struct turn_race *race = c->arg;

	c->on_room = send_from_has_room;
	complete(&race->in_has_room);
	wait_for_completion_timeout(&race->go_on, PATIENCE);
}

/* Otherwise a done() that always sends the next request would keep the turn for ever. */
static void refused_sender_is_not_passed(void)
{
	struct turn_race *race = (struct turn_race *)scratch(sizeof(*race));
	struct test_chan *c = NEW_CHAN(.depth = 1, .poll_ctx = IB_POLL_DIRECT);

	init_completion(&race->in_has_room);
	init_completion(&race->go_on);
	c->arg = race;
	c->on_room = hold_the_worker;
	start_call(c, 0, NULL, false);
	CHECK_EQ(send_call(new_call(c, 1, false), NULL, 0, GFP_NOWAIT), -EAGAIN);
	CHECK_OK(await_call(serve_call(c, false)));
	CHECK(wait_for_completion_timeout(&race->in_has_room, PATIENCE));

	new_call(c, 0, false);
	c->calls[1].on_done = send_from_done;
	CHECK_OK(send_call(&c->calls[1], NULL, 0, GFP_NOWAIT));
	CHECK_EQ(send_call(new_call(c, 2, false), NULL, 0, GFP_NOWAIT), -EAGAIN);
	CHECK_OK(await_call(serve_call(c, false)));
	complete(&race->go_on);
	CHECK_EQ(race->err_in_done, -EAGAIN);
	CHECK(take_call(c) == &c->calls[2]);
	close_chan(c);
}

/* Returns whether a refused sender gets its turn after has_room(), ahead of a later sleeper. */
static bool comes_back_in_time(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 1);
	struct call *first = start_call(c, 0, NULL, false), *refused = new_call(c, 1, false);
	int err;

	CHECK_EQ(send_call(refused, NULL, 0, GFP_NOWAIT), -EAGAIN);
	check_job_waits(start_job(send_and_wait, new_call(c, 2, false), -1));
	CHECK_OK(fragbuf_chan_cancel(c->chan, &first->test.req));
	AWAIT(c, atomic_read(&c->rooms));
	usleep_range(1000, 2000);
	err = send_call(refused, NULL, 0, GFP_NOWAIT);
	CHECK(!err || err == -EAGAIN);
	close_chan(c);
	return !err;
}

/* has_room() may only wake a thread. The turn waits briefly, so a slow guest can miss it. */
static void turn_outlasts_has_room(void)
{
	EVENTUALLY(comes_back_in_time());
}

/* It must not sleep behind the turn that is being kept for it. */
static void refused_sender_comes_back_to_wait(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 1);
	struct call *first = start_call(c, 0, NULL, false), *refused = new_call(c, 1, false);
	unsigned long sleeps;

	CHECK_EQ(send_call(refused, NULL, 0, GFP_NOWAIT), -EAGAIN);
	CHECK_OK(fragbuf_chan_cancel(c->chan, &first->test.req));
	AWAIT(c, atomic_read(&c->rooms));
	sleeps = current->nvcsw;
	CHECK_OK(send_call(refused, NULL, 0, GFP_KERNEL));
	CHECK_EQ(current->nvcsw, sleeps);
	close_chan(c);
}

static enum fragbuf_rq_action ignore_message(struct test_chan *c, struct fragbuf *msg)
{
	return FRAGBUF_RQ_REPOST;
}

/* The client may learn only later which request a reply is for, and keeps no completion. */
static void peer_invalidates(void)
{
	struct page_set *set = new_page_set(3 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 3, PAGE_IO, .poll_ctx = IB_POLL_DIRECT);
	int deregs = atomic_read(&env.adapter->deregs_begun);
	u32 since, i;

	c->on_message = ignore_message;
	for (i = 0; i < 3; i++)
		start_call(c, i, set, false);
	since = c->qp->head;
	for (i = 0; i < 3; i++)
		serve_call(c, true);
	AWAIT(c, atomic_read(&c->messages) == 3);
	for (i = 3; i--;) {
		struct call *call = &c->calls[i];

		CHECK(!atomic_read(&call->test.dones));
		CHECK_OK(fragbuf_chan_reply(c->chan, &call->test.req));
		CHECK_OK(await_call(call));
		CHECK_EQ(count_wrs(c->qp, since, IB_WR_LOCAL_INV, call->io[SINK].segs[0].rkey), 0);
	}
	CHECK_EQ(atomic_read(&env.adapter->deregs_begun), deregs);
	CHECK_PAGES(set);
	close_chan(c);
}

/* Its own key is still valid, though its reply has invalidated one. */
static void peer_invalidates_another_calls_key(void)
{
	struct page_set *set = new_page_set(2 * PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 2, PAGE_IO);
	struct call *first = start_call(c, 0, set, false), *second = start_call(c, 1, set, false);

	move_data(take_call(c));
	move_data(take_call(c));
	send_reply(first, second->io[SINK].segs[0].rkey);
	CHECK_OK(await_call(first));
	CHECK(!keys_reach(first));
	send_reply(second, 0);
	CHECK_OK(await_call(second));
	CHECK_PAGES(set);
	close_chan(c);
}

static void peer_invalidates_a_foreign_key(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct fragbuf_mr *foreign = live_mr(NEW_BUF(.size = 64), 0, 64, ANY_ACCESS);
	struct test_chan *c = NEW_CHAN(.depth = 1, PAGE_IO);
	struct call *call = start_call(c, 0, set, false);

	send_reply(take_call(c), fragbuf_mr_rkey(foreign));
	AWAIT(c, atomic_read(&c->failures));
	/* The reply may have been passed on before the key was checked. */
	if (await_call(call))
		CHECK_EQ(call->test.err, -ECONNABORTED);
	CHECK(!keys_reach(call));
	close_chan(c);
}

static void lasting_key(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 64);
	struct fragbuf_mr *mr = kept_mr(fragbuf_register(buf, 0, 64, ANY_ACCESS, GFP_KERNEL));
	struct fragbuf_seg seg = { fragbuf_mr_iova(mr), 64, fragbuf_mr_rkey(mr) };
	u8 *want = fill_random(buf, 64), *got = scratch(64);
	struct test_chan *c = NEW_CHAN(.depth = 1);
	struct fragbuf_req *req = &c->calls[1].test.req;
	struct ib_reg_wr wr = {};

	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_OK(fragbuf_mr_prep_reg(mr, &wr));
	CHECK_OK(fragbuf_sq_post(c->chan->sq, req, &wr.wr, GFP_KERNEL));
	CHECK_OK(fragbuf_sq_end(c->chan->sq, req, NULL));
	CHECK_OK(fragbuf_chan_wait(c->chan, req, PATIENCE));
	start_call(c, 0, NULL, true);
	CHECK_OK(await_call(serve_call(c, false)));
	CHECK_OK(far_access(c->far, &seg, 1, got, 64, false));
	CHECK_BYTES(got, want, 64);
	close_chan(c);
}

static void bad_maps(void)
{
	struct area *area = new_area(4 * PAGE_SIZE);
	struct page_set *set = new_page_set(4 * PAGE_SIZE, 0);
	struct iovec vec = { .iov_base = area->user, .iov_len = PAGE_SIZE };
	struct test_chan *c = NEW_CHAN(.depth = 1, PAGE_IO, .max_ios = 2);
	struct call *call = new_call(c, 0, false);
	struct fragbuf_req *req = &call->test.req;
	long mappings = usage().mappings;
	struct iov_iter iter;

	CHECK_EQ(map_range(call, SOURCE, set, 0, 0, GFP_KERNEL), 0);
	CHECK_EQ(call->io[SOURCE].nr, 0);
	fragbuf_chan_cancel(c->chan, req);
	CHECK_EQ(map_iter(call, SOURCE, NULL, NULL, GFP_KERNEL), -EINVAL);

	/* It takes what fits. A failure loses what was mapped before. */
	CHECK_EQ(map_range(call, SOURCE, set, 0, set->size, GFP_KERNEL), PAGE_SIZE);
	CHECK_EQ(map_range(call, SINK, set, PAGE_SIZE, PAGE_SIZE, GFP_KERNEL), PAGE_SIZE);
	CHECK_EQ(map_range(call, SINK, set, 0, 1, GFP_KERNEL), -E2BIG);
	CHECK_EQ(fragbuf_chan_cancel(c->chan, req), -EINVAL);

	CHECK_EQ(map_range(call, SOURCE, set, 0, 8, GFP_KERNEL), 8);
	area_punch(area, 0);
	iov_iter_init(&iter, READ, &vec, 1, PAGE_SIZE);
	CHECK_EQ(map_iter(call, SINK, &iter, NULL, GFP_KERNEL), -EFAULT);
	CHECK_EQ(iov_iter_count(&iter), PAGE_SIZE);
	CHECK_EQ(fragbuf_chan_cancel(c->chan, req), -EINVAL);

	/* A request that was only mapped is neither waited for nor answered, and has no done(). */
	CHECK_EQ(map_range(call, SINK, set, 0, PAGE_SIZE, GFP_KERNEL), PAGE_SIZE);
	CHECK_EQ(fragbuf_chan_reply(c->chan, req), -EINVAL);
	CHECK_EQ(fragbuf_chan_wait(c->chan, req, 0), -EINVAL);
	CHECK_OK(fragbuf_chan_cancel(c->chan, req));
	CHECK_EQ(usage().mappings, mappings);
	CHECK(!atomic_read(&call->test.dones) && !c->qp->head);

	start_call(c, 0, set, false);
	CHECK_EQ(map_range(call, SOURCE, set, 0, 8, GFP_KERNEL), -EBUSY);
	CHECK_ERR(fragbuf_chan_get_io(c->chan, req, GFP_KERNEL), -EBUSY);
	CHECK_EQ(send_call(call, NULL, 0, GFP_KERNEL), -EBUSY);
	CHECK_EQ(fragbuf_chan_wait(c->chan, req, 0), -EINVAL);
	CHECK_OK(await_call(serve_call(c, false)));
	CHECK_EQ(fragbuf_chan_reply(c->chan, req), -EINVAL);
	CHECK_PAGES(set);
	close_chan(c);
}

static void channel_without_keys(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_chan *c = NEW_CHAN(.depth = 1);
	struct call *call = new_call(c, 0, false);
	struct fragbuf_io *io;

	CHECK_EQ(map_range(call, SOURCE, set, 0, 8, GFP_KERNEL), -EINVAL);
	io = MUST(fragbuf_chan_get_io(c->chan, &call->test.req, GFP_KERNEL));
	CHECK_EQ(fragbuf_io_add_pages(io, set->pages, 0, 8), 8);
	CHECK_OK(fragbuf_io_map(io, DMA_TO_DEVICE));
	CHECK_EQ(map_iter(call, SOURCE, NULL, NULL, GFP_KERNEL), -EINVAL);
	close_chan(c);
}

static void bad_sends(void)
{
	struct area *area = new_area(2 * PAGE_SIZE);
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct iovec vec = { .iov_base = area->user + PAGE_SIZE - 50, .iov_len = 100 };
	struct kvec kvec = { .iov_base = set->addr, .iov_len = 8 };
	struct test_chan *c = NEW_CHAN(.depth = 1, PAGE_IO, .max_ios = 2);
	struct iov_iter faulty, sink, *fits = source_of(set->addr, 8);
	struct call *call = new_call(c, 0, false);
	const struct {
		struct iov_iter *data;
		u32 flags;
		int err;
	} sends[] = {
		{ source_of(set->addr, c->attr.send_size - HEADER_LEN + 1), 0, -EMSGSIZE },
		{ source_of(set->addr, c->attr.send_size), FRAGBUF_SEND_ZERO_COPY, -EMSGSIZE },
		{ &faulty, 0, -EFAULT },
		{ &faulty, FRAGBUF_SEND_ZERO_COPY, -EFAULT },
		{ &sink, 0, -EINVAL },
		{ fits, BIT(20), -EINVAL },
	};
	u32 i;

	area_punch(area, PAGE_SIZE);
	iov_iter_init(&faulty, WRITE, &vec, 1, 100);
	iov_iter_kvec(&sink, READ, &kvec, 1, 8);
	for (i = 0; i < ARRAY_SIZE(sends); i++) {
		size_t count = iov_iter_count(sends[i].data);

		CHECK_EQ(map_range(call, SINK, set, 0, PAGE_SIZE, GFP_KERNEL), PAGE_SIZE);
		CHECK_EQ(send_call(call, sends[i].data, sends[i].flags, GFP_KERNEL), sends[i].err);
		CHECK_EQ(iov_iter_count(sends[i].data), count);
		CHECK_EQ(fragbuf_chan_cancel(c->chan, &call->test.req), -EINVAL);
	}
	CHECK_EQ(fragbuf_chan_send(c->chan, NULL, "x", SIZE_MAX, fits, 0, GFP_KERNEL), -EMSGSIZE);
	CHECK(!atomic_read(&call->test.dones) && !c->qp->head && !usage().pinned_pages);

	/* After the driver's refusal too, the request is idle and the channel is whole. */
	c->qp->refuses_posts = true;
	CHECK_EQ(map_range(call, SINK, set, 0, PAGE_SIZE, GFP_KERNEL), PAGE_SIZE);
	CHECK_EQ(send_call(call, fits, 0, GFP_KERNEL), -ENOMEM);
	CHECK_EQ(iov_iter_count(fits), 8);
	c->qp->refuses_posts = false;
	start_call(c, 0, set, false);
	CHECK_OK(await_call(serve_call(c, true)));
	close_chan(c);
}

/* ocrdma refuses a post to a broken QP, which can be before the channel has heard of that. */
static void send_before_the_failure_is_known(void)
{
	struct test_chan *c = NEW_CHAN(.depth = 1, .poll_ctx = IB_POLL_DIRECT);
	struct call *call = new_call(c, 0, false);

	break_chan(c);
	CHECK_EQ(send_call(call, NULL, 0, GFP_NOWAIT), -EINVAL);
	AWAIT(c, atomic_read(&c->failures));
	CHECK_EQ(send_call(call, NULL, 0, GFP_NOWAIT), -ENOTCONN);
	close_chan(c);
}

const struct test_case chan_calls_cases[] = {
	CASE(every_poll_context, ON_ANY, "hns"),
	CASE(one_key_covers_what_was_said, ON_ADAPTER, "mlx4"),
	CASE(short_headers_take_no_buffer, ON_ADAPTER),
	CASE(burst_doubles_the_mrs, ON_ADAPTER),
	CASE(done_needs_the_reply, ON_ADAPTER),
	CASE(one_way_call, ON_ADAPTER, "hns"),
	CASE(messages_alone, ON_WIRE | ON_VARIED, "no-fastreg"),
	CASE(header_and_data_in_one_send, ON_ADAPTER),
	CASE(zero_copy_falls_back, ON_ANY, "x722"),
	CASE(unregistered_io_of_any_shape, ON_ANY),
	CASE(registers_a_filled_io, ON_ANY),
	CASE(one_doorbell_for_a_burst, ON_ADAPTER),
	CASE(nothing_else_is_delayed, ON_ADAPTER),
	CASE(read_rings_the_doorbell, ON_ADAPTER),
	CASE(endless_burst, ON_ADAPTER),
	CASE(backlog_keeps_its_bytes, ON_ADAPTER),
	CASE(room_and_all_sent, ON_ADAPTER, "hns"),
	CASE(more_than_the_depth, ON_ADAPTER),
	CASE(refused_sender_is_not_passed, ON_ADAPTER),
	CASE(turn_outlasts_has_room, ON_ADAPTER),
	CASE(refused_sender_comes_back_to_wait, ON_ADAPTER),
	CASE(peer_invalidates, ON_ADAPTER, "hns"),
	CASE(peer_invalidates_another_calls_key, ON_ADAPTER),
	CASE(peer_invalidates_a_foreign_key, ON_ADAPTER),
	CASE(lasting_key, ON_ANY, "hns"),
	CASE(bad_maps, ON_ADAPTER),
	CASE(channel_without_keys, ON_ADAPTER),
	CASE(bad_sends, ON_ADAPTER),
	CASE(send_before_the_failure_is_known, 0, "ocrdma"),
	{}
};
