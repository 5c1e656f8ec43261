// SPDX-License-Identifier: GPL-2.0
/* The death and removal of the mlx5 model, and connections on it. */
#include "hooks/devices.h"
#include "mlx5.h"

/* The adapter is dead, or its device is going. */
static bool is_lost;

static void remove_model(struct work_struct *work)
{
	env.model->plug(false);
}

static DECLARE_WORK(removal, remove_model);

void kill_model(void)
{
	CHECK(env.model);
	is_lost = true;
	env.model->kill();
}

void start_model_removal(void)
{
	CHECK(env.model);
	is_lost = true;
	queue_work(system_long_wq, &removal);
}

int restore_model(void)
{
	env.model->hold(false);
	if (!is_lost)
		return 0;
	is_lost = false;
	flush_work(&removal);
	env.model->plug(false);
	return env.model->plug(true);
}

void revive_model(void)
{
	char name[IB_DEVICE_NAME_MAX];

	CHECK(env.model);
	strscpy(name, dev_name(&env.dev->dev), sizeof(name));
	env.model->hold(false);
	test_free_all();
	ib_device_put(env.dev);
	env.dev = NULL;
	CHECK_OK(restore_model());
	env.dev = MUST(devices_get(name));
	env.pd = MUST(ib_alloc_pd(env.dev, 0));
}

static void end_conn(void *data)
{
	struct model_conn *conn = data;

	server_close(&conn->server);
	if (conn->qp)
		ib_destroy_qp(conn->qp);
	if (conn->cq)
		ib_free_cq(conn->cq);
}

static void ignore_interrupt(struct ib_cq *cq, void *context)
{
}

struct model_conn *new_model_conn(u32 max_send_wr, enum ib_poll_context polling)
{
	struct model_conn *conn = (struct model_conn *)scratch(sizeof(*conn));
	struct ib_qp_init_attr attr = {
		.qp_type	= IB_QPT_RC,
		.sq_sig_type	= IB_SIGNAL_REQ_WR,
		.cap		= { max_send_wr, SERVER_RECVS, 1, 1 },
	};

	CHECK(env.model);
	keep(conn, end_conn);
	conn->cq = MUST(ib_alloc_cq(env.dev, NULL, max_send_wr + SERVER_RECVS, 0, polling));
	/* A dying mlx5 calls every CQ's handler, and the core's for a direct CQ only warns. */
	if (polling == IB_POLL_DIRECT)
		conn->cq->comp_handler = ignore_interrupt;
	attr.send_cq = conn->cq;
	attr.recv_cq = conn->cq;
	conn->qp = MUST(ib_create_qp(env.pd, &attr));
	CHECK_OK(server_open(&conn->server, env.model, conn->qp));
	return conn;
}
