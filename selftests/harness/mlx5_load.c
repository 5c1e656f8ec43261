// SPDX-License-Identifier: GPL-2.0
/* A send queue on the mlx5 model, kept full of REG_MRs, SENDs and LOCAL_INVs. */
#include <linux/delay.h>

#include "mlx5_load.h"
#include "request.h"

#define CALLS		64
#define MAX_KEYS	3

struct message {
	u32 call;
	u32 nr;
	struct fragbuf_seg segs[MAX_KEYS];
};

struct call {
	struct fragbuf_req req;
	struct test_io *io;
	struct page_set *set;
	struct message msg;
	atomic_t dones;
	bool is_out;
	int err;
};

struct load {
	struct model_conn *conn;
	struct fragbuf_sq *sq;
	struct fragbuf_pool *messages;
	struct ib_cqe replied;
	/* The server answers in order, so a reply is for the oldest of these calls. */
	u32 answers[CALLS], answers_in, answers_out;
	u32 posted, completed, aborted;
	bool is_broken, is_dead;
	struct call calls[CALLS];
};

static void on_done(struct fragbuf_req *req, int err)
{
	struct call *call = container_of(req, struct call, req);

	call->err = err;
	atomic_inc_return(&call->dones);
}

static void on_reply(struct ib_cq *cq, struct ib_wc *wc)
{
	struct load *load = container_of(wc->wr_cqe, struct load, replied);
	struct call *call;

	if (wc->status != IB_WC_SUCCESS)
		return;
	call = &load->calls[load->answers[load->answers_out++ % CALLS]];
	fragbuf_sq_end(load->sq, &call->req, wc);
}

static void on_room(void *ctx)
{
}

/* Returns false if the queue takes no more. */
static bool start_call(struct load *load, struct call *call)
{
	struct ib_recv_wr recv = { .wr_cqe = &load->replied };
	struct fragbuf *msg = pool_buf(load->messages);
	u32 keys = 1 + random_below(MAX_KEYS), i;
	int err;

	for (i = 0; i < keys; i++)
		memset(call->set->addr + ISLAND_AT(i), 0, ISLAND_LEN);
	add_islands(call->io, call->set, keys);
	CHECK_OK(fragbuf_io_map(call->io->io, DMA_FROM_DEVICE));
	CHECK_EQ(try_register(call->io, IB_ACCESS_REMOTE_WRITE, GFP_KERNEL), keys * ISLAND_LEN);
	call->msg = (struct message){ .call = call - load->calls, .nr = call->io->nr };
	memcpy(call->msg.segs, call->io->segs, sizeof(call->msg.segs));
	CHECK_OK(fragbuf_write(msg, 0, &call->msg, sizeof(call->msg)));

	call->req = (struct fragbuf_req){ .done = on_done, .io = { call->io->io } };
	err = fragbuf_sq_send(load->sq, &call->req, msg, GFP_NOWAIT);
	if (err) {
		CHECK(err == -EAGAIN || (load->is_broken && (err == -ENOTCONN || err == -EIO)));
		CHECK_OK(fragbuf_io_cancel(call->io->io, NULL));
		drop(msg);
		return false;
	}
	forget(msg);
	call->is_out = true;
	load->posted++;
	CHECK_OK(ib_post_recv(load->conn->qp, &recv, NULL));
	return true;
}

static void collect(struct load *load, struct call *call)
{
	u32 i;

	if (!atomic_read_acquire(&call->dones))
		return;
	CHECK(call->is_out && atomic_xchg(&call->dones, 0) == 1);
	call->is_out = false;
	if (call->err) {
		CHECK_EQ(call->err, -ECONNABORTED);
		load->aborted++;
	} else {
		load->completed++;
	}
	for (i = 0; i < call->msg.nr; i++) {
		CHECK(!env.model->reaches(call->msg.segs[i].rkey, call->msg.segs[i].addr, 1));
		if (!call->err)
			CHECK_BYTES(call->set->addr + ISLAND_AT(i), load->conn->server.data,
				    ISLAND_LEN);
	}
}

/* WRITEs each segment, and replies. Every other reply invalidates the first key. */
static void answer(struct load *load, const struct message *msg)
{
	struct server *server = &load->conn->server;
	struct ib_sge sge = server_sge(server, server->data, ISLAND_LEN);
	struct ib_rdma_wr write = {
		.wr = { .opcode = IB_WR_RDMA_WRITE, .sg_list = &sge, .num_sge = 1 },
	};
	struct ib_send_wr reply = {
		.opcode			= load->answers_in % 2 ? IB_WR_SEND : IB_WR_SEND_WITH_INV,
		.send_flags		= IB_SEND_SIGNALED,
		.ex.invalidate_rkey	= msg->segs[0].rkey,
	};
	u32 i;

	load->answers[load->answers_in++ % CALLS] = msg->call;
	for (i = 0; i < msg->nr; i++) {
		write.remote_addr = msg->segs[i].addr;
		write.rkey = msg->segs[i].rkey;
		CHECK_OK(ib_post_send(server->qp, &write.wr, NULL));
	}
	CHECK_OK(ib_post_send(server->qp, &reply, NULL));
}

static void serve(struct load *load)
{
	struct server *server = &load->conn->server;
	struct ib_wc wc;

	while (ib_poll_cq(server->cq, 1, &wc) == 1) {
		CHECK(wc.status == IB_WC_SUCCESS || load->is_broken);
		if (wc.status != IB_WC_SUCCESS || wc.opcode != IB_WC_RECV)
			continue;
		CHECK_EQ(wc.byte_len, sizeof(struct message));
		answer(load, server_slot(server, wc.wr_id));
		CHECK_OK(server_recv(server, wc.wr_id));
	}
}

static void turn(struct load *load, u32 steps, bool fill)
{
	struct call *call;

	while (steps--)
		env.model->step();
	serve(load);
	if (load->conn->cq->poll_ctx == IB_POLL_DIRECT)
		ib_process_cq_direct(load->conn->cq, -1);
	else
		usleep_range(20, 50);
	for (call = load->calls; call < load->calls + CALLS; call++) {
		collect(load, call);
		if (fill && !call->is_out)
			fill = start_call(load, call);
	}
}

/* The RECVs are the client's to drain. A direct poller does that last, and the others first. */
static void end_queue(void *data)
{
	struct load *load = data;
	enum ib_poll_context polling = load->conn->cq->poll_ctx;
	bool is_direct = polling == IB_POLL_DIRECT;
	/* A dead mlx5 warns when it is asked to drain into such a CQ. */
	bool cannot_drain = load->is_dead && polling == IB_POLL_UNBOUND_WORKQUEUE;

	env.model->hold(false);
	if (!is_direct && !cannot_drain)
		ib_drain_rq(load->conn->qp);
	fragbuf_sq_destroy(load->sq);
	if (is_direct)
		ib_drain_rq(load->conn->qp);
}

struct load *start_load(enum ib_poll_context polling, u32 depth, u32 max_unsignaled, u32 calls)
{
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, CALLS * MAX_KEYS, ISLAND_LEN, 0);
	struct load *load = (struct load *)scratch(sizeof(*load));
	struct fragbuf_sq_attr attr = {
		.max_send_wr = depth, .max_unsignaled = max_unsignaled, .has_room = on_room,
	};
	unsigned long deadline = jiffies + PATIENCE;
	struct call *call;

	load->replied.done = on_reply;
	load->messages = NEW_POOL(.buf = { .size = sizeof(struct message), .dir = DMA_TO_DEVICE });
	load->conn = new_model_conn(depth, polling);
	for (call = load->calls; call < load->calls + CALLS; call++) {
		call->set = new_page_set(MAX_KEYS * PAGE_SIZE, 0);
		call->io = NEW_REQUEST(mrs, .max_len = PAGE_SIZE, .max_parts = MAX_KEYS,
				       .max_segs = MAX_KEYS);
		CHECK_OK(server_recv(&load->conn->server, call - load->calls));
	}
	load->sq = MUST(fragbuf_sq_create(load->conn->qp, &attr));
	keep(load, end_queue);

	env.model->hold(true);
	while (load->posted < calls) {
		CHECK(time_before(jiffies, deadline));
		turn(load, random_below(2 * depth), true);
	}
	turn(load, 2, true);
	return load;
}

void finish_load(struct load *load)
{
	unsigned long deadline = jiffies + PATIENCE;

	while (load->completed < load->posted) {
		CHECK(time_before(jiffies, deadline));
		turn(load, 8, false);
	}
}

void flush_load(struct load *load)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	load->is_broken = true;
	CHECK_OK(ib_modify_qp(load->conn->qp, &attr, IB_QP_STATE));
	turn(load, 3, true);
}

void kill_load(struct load *load)
{
	load->is_dead = true;
	kill_model();
	msleep(100);
}

u32 end_load(struct load *load)
{
	struct call *call;

	drop(load);
	for (call = load->calls; call < load->calls + CALLS; call++)
		collect(load, call);
	CHECK_EQ(load->completed + load->aborted, load->posted);
	return load->aborted;
}
