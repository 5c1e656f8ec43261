// SPDX-License-Identifier: GPL-2.0
/* The engine: watches doorbell records, runs WQEs in order between this adapter's QPs. */
#include "model.h"

#include <linux/delay.h>
#include <linux/ip.h>
#include <linux/kthread.h>
#include <net/ip.h>

#define SYND(name)	MLX5_CQE_SYNDROME_##name
#define LATER		(-1)		/* no syndrome yet: the WQE is tried again */
#define PATIENCE	(2 * HZ)	/* in place of the retry counts and timers */
#define GRH_SIZE	40
#define NAP_US		200		/* of an engine that has just become idle */

static bool held;
static const char *reason;		/* for the latest refusal */

/* One end of a transfer: data segments, or bytes that the engine has. */
struct side {
	struct mlx5_wqe_data_seg *segs;
	u32 count;
	u32 pd;
	u32 perm;
	void *bytes;
	u64 len;
};

static void ring_io(struct model_ring *ring, u32 offset, void *buf, u32 len, bool write)
{
	offset += ring->skip;
	model_dma(ring->pages[offset >> ring->shift] + (offset & (BIT(ring->shift) - 1)), buf, len,
		  write);
}

static u32 doorbell(struct model_ring *ring, int which)
{
	__be32 value = 0;

	model_dma(ring->doorbell + which * sizeof(value), &value, sizeof(value), false);
	/* What it announces is read after it. */
	smp_rmb();
	return be32_to_cpu(value);
}

static void complete_on(u32 cqn, struct mlx5_cqe64 *cqe, u8 opcode)
{
	struct model_cq *cq = xa_load(&model.cqs, cqn);
	u32 offset;

	if (!cq || cq->overrun)
		return;
	if (((cq->produced - doorbell(&cq->ring, 0)) & 0xffffff) >= cq->entries) {
		model_fault("CQ %u of %u entries has overrun", cqn, cq->entries);
		cq->overrun = true;
		cq->owner->event(cq->owner, MLX5_EVENT_TYPE_CQ_ERROR);
		return;
	}
	offset = (cq->produced & (cq->entries - 1)) * sizeof(*cqe);
	cqe->op_own = opcode << 4 | !!(cq->produced++ & cq->entries);
	ring_io(&cq->ring, offset, cqe, sizeof(*cqe) - 1, true);
	/* The last byte hands the entry over. */
	smp_wmb();
	ring_io(&cq->ring, offset + sizeof(*cqe) - 1, &cqe->op_own, 1, true);
}

static void fail(struct model_qp *qp, struct mlx5_cqe64 *cqe, int syndrome)
{
	((struct mlx5_err_cqe *)cqe)->syndrome = syndrome;
	MLX5_SET(qpc, qp->ctx, state, MLX5_QP_STATE_ERR);
	if (syndrome != SYND(WR_FLUSH_ERR))
		pr_info_ratelimited("QP %#x fails with syndrome %#x: %s\n", qp->qpn, syndrome,
				    reason);
}

static void complete_recv(struct model_qp *qp, struct mlx5_cqe64 *cqe, u8 opcode, int syndrome)
{
	cqe->sop_drop_qpn = cpu_to_be32(qp->qpn);
	cqe->wqe_counter = cpu_to_be16(qp->rq_next++);
	if (syndrome)
		fail(qp, cqe, syndrome);
	complete_on(QP(qp, cqn_rcv), cqe, syndrome ? MLX5_CQE_RESP_ERR : opcode);
}

static bool has_recv(struct model_qp *qp)
{
	return qp->sq_offset && (u16)doorbell(&qp->ring, MLX5_RCV_DBR) != qp->rq_next;
}

/* A count of 0 means 2 GiB. */
static u64 seg_len(const struct mlx5_wqe_data_seg *seg)
{
	return be32_to_cpu(seg->byte_count) ?: SZ_2G;
}

static struct side side_of(struct model_qp *qp, void *from, void *end, u32 perm)
{
	struct side side = { .segs = from, .pd = QP(qp, pd), .perm = perm };
	struct mlx5_wqe_data_seg *seg = from;

	if (from < end && be32_to_cpu(seg->byte_count) & MLX5_INLINE_SEG) {
		side.bytes = from + sizeof(struct mlx5_wqe_inline_seg);
		side.len = be32_to_cpu(seg->byte_count) & MLX5_WQE_INLINE_SEG_BYTE_COUNT_MASK;
		return side;
	}
	for (; (void *)seg < end && seg->lkey != MLX5_TERMINATE_SCATTER_LIST_LKEY; seg++) {
		side.len += seg_len(seg);
		side.count++;
	}
	return side;
}

static bool side_io(struct side *side, u64 offset, void *buf, u64 len)
{
	struct mlx5_wqe_data_seg *seg;

	if (side->bytes) {
		memcpy(buf, side->bytes + offset, len);
		return true;
	}
	for (seg = side->segs; len; seg++) {
		u64 skip = min(offset, seg_len(seg)), part = min(len, seg_len(seg) - skip);

		offset -= skip;
		if (!part)
			continue;
		reason = model_key_io(side->pd, be32_to_cpu(seg->lkey), side->perm,
				      be64_to_cpu(seg->addr) + skip, buf, part);
		if (reason)
			return false;
		buf += part;
		len -= part;
	}
	return true;
}

/* Returns the side that has refused, or NULL. */
static struct side *copy(struct side *to, u64 offset, struct side *from)
{
	static u8 chunk[SZ_16K];
	u64 done, part;

	for (done = 0; done < from->len; done += part) {
		part = min_t(u64, from->len - done, sizeof(chunk));
		if (!side_io(from, done, chunk, part))
			return from;
		if (!side_io(to, offset + done, chunk, part))
			return to;
		cond_resched();
	}
	return NULL;
}

static int stall(struct model_qp *qp, const char *why, int syndrome)
{
	if (!qp->stalled)
		qp->stalled = jiffies | 1;
	reason = why;
	return time_after(jiffies, qp->stalled + PATIENCE) ? syndrome : LATER;
}

/* Fills the next RECV of @peer, which has one. Returns the sender's syndrome. */
static int deliver(struct model_qp *peer, struct side *grh, struct side *data,
		   struct mlx5_cqe64 *cqe, u8 opcode)
{
	static u8 wqe[512];
	u32 size = min_t(u32, 16 << QP(peer, log_rq_stride), sizeof(wqe));
	struct side to, *refused;

	ring_io(&peer->ring, (peer->rq_next & (BIT(QP(peer, log_rq_size)) - 1)) * size, wqe, size,
		false);
	peer->fetched += size;
	to = side_of(peer, wqe, wqe + size, MLX5_PERM_LOCAL_WRITE);
	if (grh->len + data->len > to.len) {
		reason = "a message longer than its RECV";
		complete_recv(peer, cqe, 0, SYND(LOCAL_LENGTH_ERR));
		return SYND(REMOTE_INVAL_REQ_ERR);
	}
	refused = copy(&to, 0, grh);
	if (!refused)
		refused = copy(&to, grh->len, data);
	if (refused == data)
		return SYND(LOCAL_PROT_ERR);
	if (!refused && opcode == MLX5_CQE_RESP_SEND_INV)
		reason = model_remote_invalidate(to.pd, be32_to_cpu(cqe->inval_rkey));
	cqe->byte_cnt = cpu_to_be32(grh->len + data->len);
	complete_recv(peer, cqe, opcode, reason ? SYND(LOCAL_PROT_ERR) : 0);
	return reason ? SYND(REMOTE_OP_ERR) : 0;
}

static int no_recv(struct model_qp *qp)
{
	reason = "no RECV";
	if (!QP(qp, rnr_retry))
		return SYND(RNR_RETRY_EXC_ERR);
	return QP(qp, rnr_retry) == 7 ? LATER : stall(qp, reason, SYND(RNR_RETRY_EXC_ERR));
}

static int run_send(struct model_qp *qp, struct model_qp *peer, struct mlx5_wqe_ctrl_seg *ctrl,
		    void *end, u8 opcode)
{
	struct side data = side_of(qp, ctrl + 1, end, MLX5_PERM_LOCAL_READ), none = {};
	struct mlx5_cqe64 cqe = { .immediate = ctrl->imm, .flags_rqpn = cpu_to_be32(qp->qpn) };

	if (!has_recv(peer))
		return no_recv(qp);
	if (!data.bytes)
		qp->fetched += data.len;
	return deliver(peer, &none, &data, &cqe, opcode);
}

static int run_rdma(struct model_qp *qp, struct model_qp *peer, struct mlx5_wqe_raddr_seg *raddr,
		    void *end, bool read, struct mlx5_cqe64 *cqe)
{
	struct side near = side_of(qp, raddr + 1, end,
				   read ? MLX5_PERM_LOCAL_WRITE : MLX5_PERM_LOCAL_READ);
	struct mlx5_wqe_data_seg seg = { cpu_to_be32(near.len), raddr->rkey, raddr->raddr };
	struct side far = {
		.segs = &seg, .pd = QP(peer, pd), .len = near.len,
		.perm = read ? MLX5_PERM_REMOTE_READ : MLX5_PERM_REMOTE_WRITE,
	};
	struct mlx5_eqe event = { .data.qp_srq.qp_srq_n = cpu_to_be32(peer->qpn) };

	cqe->byte_cnt = seg.byte_count;
	if (!(read ? QP(peer, rre) : QP(peer, rwe)))
		reason = "a QP without that access";
	else if (!near.len)
		return 0;
	/* The whole range is checked before a byte moves. */
	if (!reason && side_io(&far, 0, NULL, far.len) &&
	    (read ? copy(&near, 0, &far) : copy(&far, 0, &near)) == &near)
		return SYND(LOCAL_PROT_ERR);
	if (!reason)
		return 0;
	MLX5_SET(qpc, peer->ctx, state, MLX5_QP_STATE_ERR);
	atomic_notifier_call_chain(&model.events, MLX5_EVENT_TYPE_WQ_ACCESS_ERROR, &event);
	return SYND(REMOTE_ACCESS_ERR);
}

static int run_write_imm(struct model_qp *qp, struct model_qp *peer, struct mlx5_wqe_ctrl_seg *ctrl,
			 void *end)
{
	struct mlx5_cqe64 cqe = { .immediate = ctrl->imm };
	int syndrome = has_recv(peer) ? run_rdma(qp, peer, (void *)(ctrl + 1), end, false, &cqe) :
					no_recv(qp);

	if (!syndrome)
		complete_recv(peer, &cqe, MLX5_CQE_RESP_WR_IMM, 0);
	return syndrome;
}

static bool can_receive(struct model_qp *qp)
{
	return qp && (QP(qp, state) == MLX5_QP_STATE_RTR || QP(qp, state) == MLX5_QP_STATE_RTS);
}

/* QP 1 sends to itself, in RoCE v2 over IPv4. That is enough for rdma_cm. */
static int run_mad(struct model_qp *qp, struct mlx5_av *av, void *end)
{
	struct side data = side_of(qp, av + 1, end, MLX5_PERM_LOCAL_READ);
	u8 index = be32_to_cpu(av->grh_gid_fl) >> 20, header[GRH_SIZE] = {};
	struct iphdr *ip = (struct iphdr *)(header + GRH_SIZE) - 1;
	struct side grh = { .bytes = header, .len = GRH_SIZE };
	struct mlx5_cqe64 cqe = {
		.flags_rqpn = cpu_to_be32(1 << 28 | MLX5_CQE_ROCE_L3_HEADER_TYPE_IPV4 << 24 | 1),
		.pkey = cpu_to_be32(0xffff),
	};

	*ip = (struct iphdr){ .version = 4, .ihl = 5, .ttl = 64, .protocol = IPPROTO_UDP };
	memcpy(&ip->saddr, model.gids[index % MODEL_GIDS] + 12, 4);
	memcpy(&ip->daddr, av->rgid + 12, 4);
	ip_send_check(ip);
	return has_recv(qp) ? deliver(qp, &grh, &data, &cqe, MLX5_CQE_RESP_SEND) : 0;
}

static int run(struct model_qp *qp, struct mlx5_wqe_ctrl_seg *ctrl, u32 size, u8 opcode,
	       struct mlx5_cqe64 *cqe)
{
	struct model_qp *peer = xa_load(&model.qps, QP(qp, remote_qpn));
	void *end = (void *)ctrl + size;

	reason = NULL;
	if (opcode == MLX5_OPCODE_NOP)
		return 0;
	if (opcode == MLX5_OPCODE_UMR) {
		reason = model_umr(qp, ctrl, size);
		return reason ? SYND(MW_BIND_ERR) : 0;
	}
	if (QP(qp, st) == MLX5_QP_ST_QP1)
		return run_mad(qp, (void *)(ctrl + 1), end);
	if (!can_receive(peer) || QP(peer, remote_qpn) != qp->qpn)
		return stall(qp, "no peer", SYND(TRANSPORT_RETRY_EXC_ERR));

	switch (opcode) {
	case MLX5_OPCODE_SEND:
		return run_send(qp, peer, ctrl, end, MLX5_CQE_RESP_SEND);
	case MLX5_OPCODE_SEND_IMM:
		return run_send(qp, peer, ctrl, end, MLX5_CQE_RESP_SEND_IMM);
	case MLX5_OPCODE_SEND_INVAL:
		return run_send(qp, peer, ctrl, end, MLX5_CQE_RESP_SEND_INV);
	case MLX5_OPCODE_RDMA_WRITE_IMM:
		return run_write_imm(qp, peer, ctrl, end);
	case MLX5_OPCODE_RDMA_READ:
	case MLX5_OPCODE_RDMA_WRITE:
		return run_rdma(qp, peer, (void *)(ctrl + 1), end, opcode == MLX5_OPCODE_RDMA_READ,
				cqe);
	}
	model_fault("opcode %#x is not modelled", opcode);
	return SYND(LOCAL_QP_OP_ERR);
}

static bool step_sq(struct model_qp *qp)
{
	static u8 wqe[MLX5_SEND_WQE_MAX_SIZE] __aligned(16);
	u16 waiting = doorbell(&qp->ring, MLX5_SND_DBR) - qp->sq_next;
	u32 ring_blocks = BIT(QP(qp, log_sq_size)), blocks = 1, size = 0, head, i;
	struct mlx5_wqe_ctrl_seg *ctrl = (void *)wqe;
	struct mlx5_cqe64 cqe = {};
	int syndrome = SYND(WR_FLUSH_ERR);

	if (!waiting)
		return false;
	for (i = 0; i < blocks; i++) {
		u32 at = qp->sq_offset + (qp->sq_next + i) % ring_blocks * MLX5_SEND_WQE_BB;

		ring_io(&qp->ring, at, wqe + i * MLX5_SEND_WQE_BB, MLX5_SEND_WQE_BB, false);
		size = (be32_to_cpu(ctrl->qpn_ds) & MLX5_WQE_CTRL_DS_MASK) * MLX5_SEND_WQE_DS;
		blocks = DIV_ROUND_UP(size, MLX5_SEND_WQE_BB);
	}
	head = be32_to_cpu(ctrl->opmod_idx_opcode);
	if (waiting > ring_blocks || !blocks || blocks > waiting ||
	    (u16)(head >> 8) != qp->sq_next || be32_to_cpu(ctrl->qpn_ds) >> 8 != qp->qpn) {
		model_fault("the send queue of QP %#x has overflowed, or is garbled", qp->qpn);
		MLX5_SET(qpc, qp->ctx, state, MLX5_QP_STATE_RST);
		return false;
	}
	if (QP(qp, state) != MLX5_QP_STATE_ERR)
		syndrome = run(qp, ctrl, size, head, &cqe);
	if (syndrome == LATER)
		return false;

	qp->fetched += blocks * MLX5_SEND_WQE_BB;
	cqe.sop_drop_qpn = cpu_to_be32(head << 24 | qp->qpn);
	cqe.wqe_counter = cpu_to_be16(qp->sq_next);
	qp->sq_next += blocks;
	qp->stalled = 0;
	if (syndrome)
		fail(qp, &cqe, syndrome);
	if (syndrome || ctrl->fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE)
		complete_on(QP(qp, cqn_snd), &cqe, syndrome ? MLX5_CQE_REQ_ERR : MLX5_CQE_REQ);
	return true;
}

static bool step_qp(struct model_qp *qp)
{
	struct mlx5_cqe64 cqe = {};
	bool failed = QP(qp, state) == MLX5_QP_STATE_ERR, moved = failed && has_recv(qp);

	if (moved)
		complete_recv(qp, &cqe, 0, SYND(WR_FLUSH_ERR));
	if (!QP(qp, no_sq) && (failed || QP(qp, state) == MLX5_QP_STATE_RTS))
		moved |= step_sq(qp);
	return moved;
}

/* A CQ is armed while its record bears the number of its next event. */
static void notify(struct model_cq *cq)
{
	u32 arm = doorbell(&cq->ring, 1);

	if ((arm >> 28 & 3) == (cq->events & 3) && (cq->produced - arm) & 0xffffff) {
		cq->events++;
		irq_work_queue(&cq->irq);
	}
}

bool model_step(void)
{
	struct model_qp *qp;
	struct model_cq *cq;
	unsigned long index;
	bool moved = false;

	mutex_lock(&model.lock);
	if (!model_is_dead()) {
		xa_for_each(&model.qps, index, qp)
			moved |= step_qp(qp);
		xa_for_each(&model.cqs, index, cq)
			notify(cq);
	}
	mutex_unlock(&model.lock);
	return moved;
}

u64 model_fetched(u32 qpn)
{
	struct model_qp *qp;
	u64 fetched;

	mutex_lock(&model.lock);
	qp = xa_load(&model.qps, qpn);
	fetched = qp ? qp->fetched : 0;
	mutex_unlock(&model.lock);
	return fetched;
}

static DECLARE_WAIT_QUEUE_HEAD(released);

void model_hold(bool hold)
{
	WRITE_ONCE(held, hold);
	wake_up(&released);
}

int model_engine(void *unused)
{
	unsigned int idle = 0;

	while (!kthread_should_stop()) {
		wait_event_idle(released, !READ_ONCE(held));
		idle = model_step() ? 0 : min(idle + 1, 200U);
		if (idle)
			usleep_range_state(NAP_US * (1 + idle / 10), NAP_US * (2 + idle / 10),
					   TASK_IDLE);
		cond_resched();
	}
	return 0;
}
