// SPDX-License-Identifier: GPL-2.0
/* The far end of a QP that someone else has made, on the test adapter or on a real device. */
#include "far_end.h"

#define STAGE_SIZE	(16 * PAGE_SIZE)

static void close_link(void *link)
{
	link_close(link);
}

struct far_end *new_far_end(size_t longest_message, bool by_cm)
{
	struct far_end *far = (struct far_end *)scratch(sizeof(*far));
	u32 i;

	if (env.adapter) {
		far->adapter.inbox = scratch(FAR_RECVS * longest_message);
		far->adapter.lens = (u32 *)scratch(FAR_RECVS * sizeof(u32));
		far->adapter.slot_size = longest_message;
		far->adapter.nr_slots = FAR_RECVS;
		return far;
	}
	for (i = 0; i < FAR_RECVS; i++)
		far->recvs[i].buf = NEW_BUF(.size = longest_message, .dir = DMA_FROM_DEVICE);
	far->stage = NEW_BUF(.size = STAGE_SIZE);
	far->stage_mr = kept_mr(fragbuf_register(far->stage, 0, STAGE_SIZE, IB_ACCESS_REMOTE_WRITE,
						 GFP_KERNEL));
	far->link = keep(MUST(link_prepare(env.pd, by_cm)), close_link);
	return far;
}

struct rdma_cm_id *far_cm_id(struct far_end *far)
{
	return far->link ? far->link->id[LINK_NEAR] : NULL;
}

static int post_far_recv(struct far_end *far, struct far_recv *recv)
{
	struct ib_recv_wr wr = { .wr_cqe = link_op_init(&recv->op) };
	int err = fragbuf_prep_recv(recv->buf, &wr);

	if (err)
		return err;
	return ib_post_recv(far->link->qp[LINK_FAR], &wr, NULL);
}

void connect_far_end(struct far_end *far, struct ib_qp *qp)
{
	u32 i;

	if (!far->link) {
		CHECK_OK(adapter_qp_connect(to_adapter_qp(qp), &far->adapter));
		far_hold(far, false);
		return;
	}
	CHECK_OK(link_connect(far->link, qp));
	for (i = 0; i < FAR_RECVS; i++)
		CHECK_OK(post_far_recv(far, &far->recvs[i]));
}

void check_qp_kept_the_rules(struct far_end *far)
{
	CHECK(!far->adapter.qp);
	if (far->adapter.fault)
		FAIL("%s", far->adapter.fault);
}

void far_hold(struct far_end *far, bool hold)
{
	mutex_lock(&far->adapter.lock);
	if (far->adapter.qp)
		adapter_qp_run(far->adapter.qp, !hold);
	mutex_unlock(&far->adapter.lock);
}

static ssize_t take_on_adapter(struct adapter_far *far, void *data, unsigned long timeout)
{
	u32 slot = far->taken % far->nr_slots;
	size_t len;

	/* The adapter has written the message before the count. */
	if (!wait_event_timeout(far->wait, smp_load_acquire(&far->arrived) != far->taken, timeout))
		return -ETIMEDOUT;
	len = far->lens[slot];
	memcpy(data, far->inbox + slot * far->slot_size, len);
	WRITE_ONCE(far->taken, far->taken + 1);

	/* A SEND may have been waiting for that slot. */
	mutex_lock(&far->lock);
	if (far->qp)
		adapter_qp_run(far->qp, far->qp->runs);
	mutex_unlock(&far->lock);
	return len;
}

ssize_t far_take(struct far_end *far, void *data, unsigned long timeout)
{
	struct far_recv *recv = &far->recvs[far->taken % FAR_RECVS];
	size_t len;

	if (!far->link)
		return take_on_adapter(&far->adapter, data, timeout);
	if (!wait_for_completion_timeout(&recv->op.done, timeout))
		return -ETIMEDOUT;
	far->taken++;
	if (fragbuf_received_wc(recv->buf, &recv->op.wc))
		return -EIO;
	len = fragbuf_len(recv->buf);
	if (fragbuf_read(recv->buf, 0, data, len) || post_far_recv(far, recv))
		return -EIO;
	return len;
}

static int register_stage(struct far_end *far)
{
	struct ib_reg_wr wr = {};
	int err;

	if (far->stage_is_registered)
		return 0;
	far->stage_is_registered = true;
	err = fragbuf_mr_prep_reg(far->stage_mr, &wr);
	if (err)
		return err;
	return link_post(far->link, LINK_FAR, &wr.wr);
}

/* Posts a SEND or a WRITE of @data, and waits for it. */
static int post_from_stage(struct far_end *far, struct ib_send_wr *wr, const void *data, size_t len)
{
	int err;

	fragbuf_set_len(far->stage, 0);
	if (fragbuf_write(far->stage, 0, data, len) || fragbuf_prep_send(far->stage, wr))
		return -EINVAL;
	err = link_post(far->link, LINK_FAR, wr);
	fragbuf_sent(far->stage);
	return err;
}

static int read_to_stage(struct far_end *far, struct ib_rdma_wr *wr, void *data, size_t len)
{
	int err = register_stage(far);

	if (err)
		return err;
	if (fragbuf_mr_prep_read(far->stage_mr, len, wr))
		return -EINVAL;
	err = link_post(far->link, LINK_FAR, &wr->wr);
	if (fragbuf_received(far->stage, len) || fragbuf_read(far->stage, 0, data, len))
		return -EINVAL;
	return err;
}

int far_send(struct far_end *far, const void *data, size_t len, u32 rkey)
{
	struct ib_send_wr wr = {
		.opcode			= rkey ? IB_WR_SEND_WITH_INV : IB_WR_SEND,
		.ex.invalidate_rkey	= rkey,
	};
	int err = -ENOTCONN;

	if (far->link)
		return post_from_stage(far, &wr, data, len);
	mutex_lock(&far->adapter.lock);
	if (far->adapter.qp)
		err = adapter_qp_deliver(far->adapter.qp, data, len, rkey);
	mutex_unlock(&far->adapter.lock);
	return err;
}

static int access_piece(struct far_end *far, u32 rkey, u64 addr, void *data, size_t len, bool write)
{
	struct ib_rdma_wr wr = {
		.wr.opcode	= write ? IB_WR_RDMA_WRITE : IB_WR_RDMA_READ,
		.remote_addr	= addr,
		.rkey		= rkey,
	};
	int err = -ENOTCONN;

	if (far->link && write)
		return post_from_stage(far, &wr.wr, data, len);
	if (far->link)
		return read_to_stage(far, &wr, data, len);
	mutex_lock(&far->adapter.lock);
	if (far->adapter.qp)
		err = adapter_qp_access(far->adapter.qp, rkey, addr, data, len, write);
	mutex_unlock(&far->adapter.lock);
	return err;
}

int far_access(struct far_end *far, const struct fragbuf_seg *segs, u32 nr, void *data, size_t len,
	       bool write)
{
	size_t at, part;
	int err;

	for (; nr--; segs++) {
		for (at = 0; len && at < segs->len; at += part) {
			part = min3(len, segs->len - at, STAGE_SIZE);
			err = access_piece(far, segs->rkey, segs->addr + at, data, part, write);
			if (err)
				return err;
			data += part;
			len -= part;
		}
	}
	return len ? -EMSGSIZE : 0;
}

void far_hang_up(struct far_end *far)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };

	if (far->link && far->link->qp[LINK_FAR])
		ib_modify_qp(far->link->qp[LINK_FAR], &attr, IB_QP_STATE);
}
