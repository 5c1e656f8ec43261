/* SPDX-License-Identifier: GPL-2.0 */
/* The far end of a connection on the mlx5 model, which its user plays by hand. */
#ifndef FRAGBUF_TEST_SERVER_H
#define FRAGBUF_TEST_SERVER_H

#include <linux/sizes.h>

#include "mlx5/control.h"

/* The server's data repeats after this many bytes, which is no multiple of any page size. */
#define SERVER_PERIOD	(SZ_1M - 13)
#define SERVER_RECVS	128
#define SERVER_SLOT	256

struct server {
	const struct model_control *model;
	struct ib_pd *pd;
	struct ib_cq *cq;		/* for ib_poll_cq() */
	struct ib_qp *qp;
	u8 *data;			/* a MiB of data, a MiB for READs, and the RECVs' slots */
	dma_addr_t dma;
};

/* Connects to @client, a QP in the reset state on the model. Close it even if this fails. */
int server_open(struct server *server, const struct model_control *model, struct ib_qp *client);
void server_close(struct server *server);
/* Posts a RECV whose wr_id is @slot. */
int server_recv(struct server *server, u32 slot);
/* Posts a chain whose last work request is signaled, and steps the engine until that completes. */
int server_post(struct server *server, struct ib_send_wr *wr);
/* WRITEs its data from offset @at, or READs and compares: -EILSEQ if the bytes differ. */
int server_move(struct server *server, u32 rkey, u64 addr, u32 len, size_t at, bool read);

static inline void *server_slot(struct server *server, u32 slot)
{
	return server->data + SZ_2M + slot * SERVER_SLOT;
}

static inline struct ib_sge server_sge(struct server *server, const void *from, u32 len)
{
	return (struct ib_sge){
		server->dma + ((const u8 *)from - server->data), len, server->pd->local_dma_lkey
	};
}

#endif /* FRAGBUF_TEST_SERVER_H */
