// SPDX-License-Identifier: GPL-2.0
/* Whole requests over a pair of QPs, with chains posted as a client posts them. */
#include "hooks/transfer.h"
#include "request.h"

#define NR_KEYS	3
#define PART	(PAGE_SIZE + 256)
#define LEN	(NR_KEYS * PART)
/* Each part starts on a page boundary and ends inside a page, and so needs a key of its own. */
#define PART_AT(i)	((i) * 2 * PAGE_SIZE)

enum step { REQUEST, DATA, REPLY, FINISH, NR_STEPS };

static struct {
	struct area *area;
	struct test_io *req;
	struct fragbuf *server;
	struct link *link;
	u8 *want;
	/* Completes the work requests that fragbuf builds unsignaled. */
	struct ib_cqe unsignaled;
	atomic_t flushed, succeeded;
} s;

static void unsignaled_done(struct ib_cq *cq, struct ib_wc *wc)
{
	atomic_inc(wc->status == IB_WC_SUCCESS ? &s.succeeded : &s.flushed);
}

static struct test_io *another_request(void)
{
	return NEW_REQUEST(NULL, .max_len = LEN, .max_parts = NR_KEYS, .max_segs = 16,
			   .unsignaled_id = fragbuf_io_wr_id(&s.unsignaled));
}

static void set_up(void)
{
	memset(&s, 0, sizeof(s));
	s.unsignaled.done = unsignaled_done;
	s.area = new_area(PART_AT(NR_KEYS + 1));
	s.want = random_data(s.area->size);
	area_put(s.area, KIND_IOVEC, 0, s.want, s.area->size);
	s.server = NEW_BUF(.size = LEN);
	s.req = another_request();
}

/* Takes the user memory as far as its keys, and posts nothing. */
static void prepare(enum transfer_path path)
{
	enum dma_data_direction dir = path == PATH_IO_READ ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
	struct iovec iov[NR_KEYS];
	struct iov_iter iter;
	int i;

	for (i = 0; i < NR_KEYS; i++)
		iov[i] = (struct iovec){ .iov_base = s.area->user + PART_AT(i), .iov_len = PART };
	iov_iter_init(&iter, path == PATH_IO_READ ? WRITE : READ, iov, NR_KEYS, LEN);
	CHECK_EQ(fragbuf_io_add_iter(s.req->io, &iter, SIZE_MAX), LEN);
	CHECK_OK(fragbuf_io_map(s.req->io, dir));
	CHECK_EQ(try_register(s.req, access_for(dir), GFP_KERNEL), LEN);
	CHECK(s.req->nr >= NR_KEYS);
}

static int move_data(enum transfer_path path)
{
	struct transfer_stats stats = {};
	u8 *data = fill_random(s.server, LEN);
	int err, i;

	err = transfer_segs(s.link, path, s.server, s.req->segs, s.req->nr, &stats);
	if (err)
		return err;
	for (i = 0; i < NR_KEYS; i++) {
		if (path == PATH_IO_WRITE)
			memcpy(s.want + PART_AT(i), data + i * PART, PART);
		else
			memcpy(data + i * PART, s.want + PART_AT(i), PART);
	}
	CHECK_MESSAGE(s.server, data, LEN);
	return 0;
}

/* The reply invalidates @rkey, unless that is 0. */
static int take_step(enum step step, enum transfer_path path, u32 rkey)
{
	struct ib_wc wc;
	int err;

	switch (step) {
	case REQUEST:
		return transfer_request(s.link, s.req->io);
	case DATA:
		return move_data(path);
	case REPLY:
		err = transfer_reply(s.link, rkey, &wc);
		if (!err)
			CHECK_EQ(fragbuf_io_invalidated_by(s.req->io, &wc), !!rkey);
		return err;
	default:
		return transfer_finish(s.link, s.req->io);
	}
}

static void check_released(void)
{
	u8 *got = scratch(s.area->size);

	CHECK_EQ(usage().pinned_pages, 0);
	CHECK_EQ(atomic_read(&s.succeeded), 0);
	area_get(s.area, KIND_IOVEC, 0, got, s.area->size);
	CHECK_BYTES(got, s.want, s.area->size);
	drop(got);
}

/* Through another connection of the PD, which the refusal then ends. */
static void check_key_is_dead(u32 index)
{
	CHECK_EQ(remote_touch(&s.req->segs[index], 0, true), -EIO);
}

static void whole_request(enum transfer_path path, bool remote_invalidation)
{
	enum step step;

	prepare(path);
	for (step = REQUEST; step < NR_STEPS; step++)
		CHECK_OK(take_step(step, path, remote_invalidation ? s.req->segs[1].rkey : 0));
	check_released();
}

/* The peer invalidates one of the keys, or none. */
static void one_request_after_another(void)
{
	int i;

	set_up();
	s.link = new_link();
	for (i = 0; i < 4; i++)
		whole_request(i % 2 ? PATH_IO_WRITE : PATH_IO_READ, i / 2);
	CHECK_EQ(atomic_read(&s.flushed), 0);
	check_key_is_dead(0);
}

static void fail_qp(void)
{
	struct ib_qp_attr error = { .qp_state = IB_QPS_ERR };

	CHECK_OK(ib_modify_qp(s.link->qp[LINK_NEAR], &error, IB_QP_STATE));
}

/* What a client does on any error. */
static void recover(void)
{
	link_break(s.link);
	CHECK_OK(fragbuf_io_abort(s.req->io));
	check_released();
	check_key_is_dead(0);
	drop(s.link);
	s.link = new_link();
}

static void qp_fails_at_each_step(void)
{
	enum step failing, step;

	set_up();
	s.link = new_link();
	for (failing = REQUEST; failing < NR_STEPS; failing++) {
		prepare(PATH_IO_WRITE);
		for (step = REQUEST; step < failing; step++)
			CHECK_OK(take_step(step, PATH_IO_WRITE, s.req->segs[1].rkey));
		fail_qp();
		/* rxe retries for ever, so the far side has to give up. */
		if (failing == DATA || failing == REPLY)
			s.link->patience = HZ / 4;
		CHECK_EQ(take_step(failing, PATH_IO_WRITE, 0), -EIO);
		if (failing != REQUEST)
			CHECK_EQ(fragbuf_io_finish(s.req->io, NULL), -EBUSY);
		recover();
	}
	whole_request(PATH_IO_WRITE, true);
}

/* The REG_MRs are queued, and the SEND behind them is rejected. */
static void post_fails_midway(void)
{
	struct ib_send_wr send = {
		.opcode		= IB_WR_SEND,
		.num_sge	= env.dev->attrs.max_send_sge + 1,
	};
	const struct ib_send_wr *bad = NULL;

	set_up();
	send.sg_list = (struct ib_sge *)scratch(send.num_sge * sizeof(*send.sg_list));
	s.link = new_link();
	prepare(PATH_IO_WRITE);
	CHECK(ib_post_send(s.link->qp[LINK_NEAR], MUST(fragbuf_io_prep_reg(s.req->io, &send)),
			   &bad));
	CHECK(bad == &send);
	recover();
	whole_request(PATH_IO_READ, false);
}

/* The reply to one request names the key of another that is in flight. */
static void peer_invalidates_the_wrong_key(void)
{
	struct page_set *set = new_page_set(PAGE_SIZE, 0);
	struct test_io *other;
	struct ib_wc wc;

	set_up();
	other = another_request();
	s.link = new_link();
	add_islands(other, set, 1);
	CHECK_OK(fragbuf_io_map(other->io, DMA_TO_DEVICE));
	CHECK_EQ(try_register(other, IB_ACCESS_REMOTE_READ, GFP_KERNEL), ISLAND_LEN);
	CHECK_OK(transfer_request(s.link, other->io));
	prepare(PATH_IO_WRITE);
	CHECK_OK(transfer_request(s.link, s.req->io));

	CHECK_OK(transfer_reply(s.link, other->segs[0].rkey, &wc));
	CHECK(!fragbuf_io_invalidated_by(s.req->io, &wc));
	CHECK_EQ(fragbuf_io_finish(s.req->io, NULL), -EBUSY);
	CHECK_OK(move_data(PATH_IO_WRITE));
	CHECK_OK(transfer_finish(s.link, s.req->io));
	check_released();
	check_key_is_dead(NR_KEYS - 1);

	CHECK(fragbuf_io_invalidated_by(other->io, &wc));
	CHECK_OK(fragbuf_io_finish(other->io, NULL));
}

/* The LOCAL_INVs ride in front of a later SEND, whose completion ends the I/O. */
static void invalidation_before_the_next_send(void)
{
	struct ib_send_wr send = { .opcode = IB_WR_SEND, .send_flags = IB_SEND_SIGNALED };
	struct link_op *ops = (struct link_op *)scratch(2 * sizeof(*ops));
	struct ib_recv_wr recv = { .wr_cqe = link_op_init(&ops[1]) };
	enum step step;

	set_up();
	s.link = new_link();
	prepare(PATH_IO_WRITE);
	for (step = REQUEST; step < FINISH; step++)
		CHECK_OK(take_step(step, PATH_IO_WRITE, 0));

	send.wr_cqe = link_op_init(&ops[0]);
	CHECK_OK(ib_post_recv(s.link->qp[LINK_FAR], &recv, NULL));
	CHECK_OK(ib_post_send(s.link->qp[LINK_NEAR], MUST(fragbuf_io_prep_inv(s.req->io, &send, 0)),
			      NULL));
	CHECK_OK(link_op_wait(s.link, &ops[0]));
	CHECK_OK(fragbuf_io_finish(s.req->io, &ops[0].wc));
	check_released();
	check_key_is_dead(NR_KEYS - 1);
}

const struct test_case io_wire_cases[] = {
	CASE(one_request_after_another, ON_WIRE),
	CASE(qp_fails_at_each_step, ON_WIRE),
	CASE(post_fails_midway, ON_WIRE),
	CASE(peer_invalidates_the_wrong_key, ON_WIRE),
	CASE(invalidation_before_the_next_send, ON_WIRE),
	{}
};
