// SPDX-License-Identifier: GPL-2.0
/* Tries client.c on each InfiniBand or RoCE device, over a QP that is connected to itself. */
#include <linux/completion.h>
#include <linux/module.h>
#include <rdma/ib_cache.h>

#include "client.h"

#define PORT	1
/* In each queue, one entry for the message and one for the drain. */
#define DEPTH	2

struct message {
	struct ib_cqe cqe;
	struct fragbuf *buf;
	struct completion done;
};

static int route_to_self(struct ib_device *dev, struct rdma_ah_attr *ah)
{
	const struct ib_gid_attr *gid;
	struct ib_port_attr port;
	int err;

	err = ib_query_port(dev, PORT, &port);
	if (err)
		return err;
	ah->type = rdma_ah_find_type(dev, PORT);
	rdma_ah_set_port_num(ah, PORT);
	rdma_ah_set_dlid(ah, port.lid);
	if (!rdma_protocol_roce(dev, PORT))
		return 0;

	/* The last GID is the most likely to have an address that routes. */
	do
		gid = rdma_get_gid_attr(dev, PORT, --port.gid_tbl_len);
	while (IS_ERR(gid) && port.gid_tbl_len > 0);
	if (IS_ERR(gid))
		return PTR_ERR(gid);
	rdma_ah_set_grh(ah, (union ib_gid *)&gid->gid, 0, gid->index, 1, 0);
	err = rdma_read_gid_l2_fields(gid, NULL, ah->roce.dmac);
	rdma_put_gid_attr(gid);
	return err;
}

static int connect_to_self(struct ib_qp *qp)
{
	static const int steps[] = {
		[IB_QPS_INIT]	= IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS,
		[IB_QPS_RTR]	= IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN | IB_QP_RQ_PSN |
				  IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER,
		[IB_QPS_RTS]	= IB_QP_TIMEOUT | IB_QP_RETRY_CNT | IB_QP_RNR_RETRY | IB_QP_SQ_PSN |
				  IB_QP_MAX_QP_RD_ATOMIC,
	};
	struct ib_qp_attr attr = {
		.port_num = PORT, .path_mtu = IB_MTU_1024, .dest_qp_num = qp->qp_num,
		.timeout = 18, .retry_cnt = 7,
	};
	int err = route_to_self(qp->device, &attr.ah_attr);

	while (!err && attr.qp_state++ < IB_QPS_RTS)
		err = ib_modify_qp(qp, &attr, IB_QP_STATE | steps[attr.qp_state]);
	return err;
}

static void recv_done(struct ib_cq *cq, struct ib_wc *wc)
{
	struct message *msg = container_of(wc->wr_cqe, struct message, cqe);

	/* A failure leaves an empty message. */
	if (fragbuf_received_wc(msg->buf, wc))
		ibdev_err(cq->device, KBUILD_MODNAME " received nothing: %s\n",
			  ib_wc_status_msg(wc->status));
	complete(&msg->done);
}

static int greet(struct ib_qp *qp, struct fragbuf_pool *pool)
{
	struct message in = { .cqe.done = recv_done };
	struct fragbuf_sq_attr attr = { .max_send_wr = DEPTH };
	struct ib_recv_wr wr = { .wr_cqe = &in.cqe };
	char hello[] = "hello", got[sizeof(hello)];
	struct kvec text = { .iov_base = hello, .iov_len = sizeof(hello) };
	struct fragbuf_sq *sq;
	struct iov_iter from;
	int err;

	init_completion(&in.done);
	iov_iter_kvec(&from, WRITE, &text, 1, text.iov_len);
	in.buf = fragbuf_pool_get(pool, qp->pd, GFP_KERNEL);
	if (IS_ERR(in.buf))
		return PTR_ERR(in.buf);

	sq = fragbuf_sq_create(qp, &attr);
	err = PTR_ERR_OR_ZERO(sq) ?: connect_to_self(qp) ?: fragbuf_prep_recv(in.buf, &wr) ?:
	      ib_post_recv(qp, &wr, NULL);
	if (!err) {
		err = min_t(ssize_t, send_message(sq, pool, qp->pd, &from), 0);
		if (!err && !wait_for_completion_timeout(&in.done, 60 * HZ))
			err = -ETIMEDOUT;
		/* Whatever happened, no RECV is posted after this. */
		ib_drain_rq(qp);
	}
	fragbuf_sq_destroy(sq);

	err = err ?: fragbuf_read(in.buf, 0, got, sizeof(got));
	if (!err)
		ibdev_info(qp->device, KBUILD_MODNAME " received \"%s\"\n", got);
	fragbuf_free(in.buf);
	return err;
}

static int try_device(struct ib_device *dev)
{
	struct fragbuf_pool_attr attr = {
		.name	= KBUILD_MODNAME,
		.buf	= { .size = SZ_8K, .max_sge = 2 },
	};
	struct ib_qp_init_attr qp_attr = {
		.cap = {
			.max_send_wr = DEPTH, .max_recv_wr = DEPTH,
			.max_send_sge = 2, .max_recv_sge = 2,
		},
		.qp_type = IB_QPT_RC,
	};
	struct fragbuf_pool *pool;
	struct ib_pd *pd;
	struct ib_qp *qp;
	int err;

	if (!rdma_ib_or_roce(dev, PORT))
		return -EOPNOTSUPP;
	pool = fragbuf_pool_create(dev, &attr);
	if (IS_ERR(pool))
		return PTR_ERR(pool);

	pd = ib_alloc_pd(dev, 0);
	err = PTR_ERR_OR_ZERO(pd);
	if (err)
		goto out_pool;
	qp_attr.send_cq = ib_alloc_cq_any(dev, NULL, 2 * DEPTH, IB_POLL_WORKQUEUE);
	qp_attr.recv_cq = qp_attr.send_cq;
	err = PTR_ERR_OR_ZERO(qp_attr.send_cq);
	if (err)
		goto out_pd;
	qp = ib_create_qp(pd, &qp_attr);
	err = PTR_ERR_OR_ZERO(qp);
	if (err)
		goto out_cq;

	err = greet(qp, pool);

	ib_destroy_qp(qp);
out_cq:
	ib_free_cq(qp_attr.send_cq);
out_pd:
	ib_dealloc_pd(pd);
out_pool:
	fragbuf_pool_destroy(pool);
	if (err)
		ibdev_err(dev, KBUILD_MODNAME " failed with error %d\n", err);
	return err;
}

static struct ib_client client = { .name = KBUILD_MODNAME, .add = try_device };

static int __init minimal_init(void)
{
	int err = fragbuf_init();

	if (err)
		return err;
	err = ib_register_client(&client);
	if (err)
		fragbuf_exit();
	return err;
}
module_init(minimal_init);

static void __exit minimal_exit(void)
{
	ib_unregister_client(&client);
	fragbuf_exit();
}
module_exit(minimal_exit);

MODULE_DESCRIPTION("A minimal client of fragbuf");
MODULE_LICENSE("GPL");
