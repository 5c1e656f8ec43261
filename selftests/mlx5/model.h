/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A software adapter below the real mlx5_ib, in place of mlx5_core. It is only for a guest. The
 * driver writes every WQE and command, and reads every CQE. docs/testing.md lists what the model
 * assumes. One mutex covers the commands and the engine.
 */
#ifndef FRAGBUF_MLX5_MODEL_H
#define FRAGBUF_MLX5_MODEL_H

#define pr_fmt(fmt) KBUILD_MODNAME ": " fmt

#include <linux/irq_work.h>
#include <linux/mlx5/cq.h>
#include <linux/mlx5/qp.h>
#include <linux/module.h>

#include "control.h"

#define MODEL_GIDS	16
#define MODEL_GUID	0x0200000000000001ULL

/* A queue in host memory, known by DMA address alone. */
struct model_ring {
	u64 *pages;
	u32 shift;
	u32 skip;
	u64 doorbell;
};

struct model_cq {
	struct model_ring ring;
	struct mlx5_core_cq *owner;
	struct irq_work irq;
	u32 entries;
	u32 produced;
	u32 events;
	bool overrun;
};

struct model_qp {
	struct model_ring ring;
	u32 ctx[MLX5_ST_SZ_DW(qpc)];
	u32 qpn;
	u32 sq_offset;
	u16 sq_next;
	u16 rq_next;
	u64 fetched;			/* see struct model_control */
	unsigned long stalled;		/* since when the next WQE has had no answer, or 0 */
};

#define QP(qp, field)	MLX5_GET(qpc, (qp)->ctx, field)

struct model_key {
	u32 ctx[MLX5_ST_SZ_DW(mkc)];
	u32 room;			/* of the list, in bytes */
	u32 filled;
	u32 hint;			/* a KLM entry, and the offset at which it starts */
	u64 hint_offset;
	u8 list[] __aligned(8);
};

#define KEY(key, field)	MLX5_GET(mkc, (key)->ctx, field)

struct model {
	struct mlx5_core_dev mdev;
	struct mutex lock;		/* see above */
	struct xarray keys, cqs, qps, numbers;
	struct atomic_notifier_head events;
	struct blocking_notifier_head slow_events;
	struct net_device *netdev;
	u8 gids[MODEL_GIDS][16];
};

extern struct model model;

/* For what no adapter would put up with, and for what is not modelled. It fails the run. */
#define model_fault(fmt, ...)	WARN_ONCE(1, pr_fmt(fmt) "\n", ##__VA_ARGS__)

static inline bool model_is_dead(void)
{
	return READ_ONCE(model.mdev.state) == MLX5_DEVICE_STATE_INTERNAL_ERROR;
}

/* keys.c; a const char * is the reason for a refusal, or NULL. */
const char *model_dma(u64 dma, void *buf, size_t len, bool write);
const char *model_key_io(u32 pd, u32 mkey, u32 perm, u64 va, void *buf, u64 len);
const char *model_umr(struct model_qp *qp, void *wqe, u32 size);
const char *model_remote_invalidate(u32 pd, u32 mkey);
bool model_reaches(u32 mkey, u64 va, u64 len);

/* engine.c */
int model_engine(void *unused);
void model_hold(bool hold);
bool model_step(void);
u64 model_fetched(u32 qpn);

#endif /* FRAGBUF_MLX5_MODEL_H */
