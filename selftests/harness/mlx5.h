/* SPDX-License-Identifier: GPL-2.0 */
/*
 * For the cases that are ON_MODEL: the real mlx5_ib, whose adapter a case can hold, kill and
 * remove. env.model has the model's own calls. After each case the adapter runs and lives again.
 */
#ifndef FRAGBUF_TEST_MLX5_H
#define FRAGBUF_TEST_MLX5_H

#include "helpers.h"
#include "server.h"

/* The adapter dies. The driver refuses posts, and makes up completions when it is polled. */
void kill_model(void);
/* Begins to remove the device, as an unbind does. That ends when the case lets go of it. */
void start_model_removal(void);
/* Frees all that the case has kept, and goes on with a new device: env.dev and env.pd change. */
void revive_model(void);

/* A QP on env.pd with one CQ for both queues, one SGE and SERVER_RECVS RECVs, and its server. */
struct model_conn {
	struct ib_cq *cq;
	struct ib_qp *qp;
	struct server server;
};

struct model_conn *new_model_conn(u32 max_send_wr, enum ib_poll_context polling);

/* For the harness, once it has put env.dev. */
int restore_model(void);

#endif /* FRAGBUF_TEST_MLX5_H */
