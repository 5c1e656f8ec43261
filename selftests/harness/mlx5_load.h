/* SPDX-License-Identifier: GPL-2.0 */
/* A send queue on the mlx5 model, kept full of REG_MRs, SENDs and LOCAL_INVs. */
#ifndef FRAGBUF_TEST_MLX5_LOAD_H
#define FRAGBUF_TEST_MLX5_LOAD_H

#include "mlx5.h"

struct load;

/* Runs @calls random calls, and leaves the queue full and the engine held. */
struct load *start_load(enum ib_poll_context polling, u32 depth, u32 max_unsignaled, u32 calls);
/* Lets every call that is out get its reply. */
void finish_load(struct load *load);
/* Moves the QP to the error state, and lets a few of its work requests be flushed. */
void flush_load(struct load *load);
/* Kills the adapter, and waits until the driver has told the CQs. */
void kill_load(struct load *load);
/* Drains and destroys the queue, and checks every call. Returns how many were aborted. */
u32 end_load(struct load *load);

#endif /* FRAGBUF_TEST_MLX5_LOAD_H */
