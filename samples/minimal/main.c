// SPDX-License-Identifier: GPL-2.0
/* Tries client.c on each InfiniBand or RoCE device, over a QP that is connected to itself. */
#include <linux/completion.h>
#include <linux/module.h>
#include <rdma/ib_cache.h>

#include "client.h"

#define PORT	1
#define HELLO	"hello"

struct greeter {
	struct my_client client;
	struct completion greeted;
	char text[sizeof(HELLO)];
	int err;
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

/* A real client has rdma_connect() do this. The channel has left the QP in the INIT state. */
static int connect_to_self(struct ib_qp *qp)
{
	struct ib_qp_attr attr = {
		.port_num = PORT, .path_mtu = IB_MTU_1024, .dest_qp_num = qp->qp_num,
		.timeout = 18, .retry_cnt = 7,
	};
	int err;

	err = route_to_self(qp->device, &attr.ah_attr);
	if (err)
		return err;

	attr.qp_state = IB_QPS_RTR;
	err = ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_AV | IB_QP_PATH_MTU | IB_QP_DEST_QPN |
			   IB_QP_RQ_PSN | IB_QP_MAX_DEST_RD_ATOMIC | IB_QP_MIN_RNR_TIMER);
	if (err)
		return err;

	attr.qp_state = IB_QPS_RTS;
	return ib_modify_qp(qp, &attr, IB_QP_STATE | IB_QP_TIMEOUT | IB_QP_RETRY_CNT |
			    IB_QP_RNR_RETRY | IB_QP_SQ_PSN | IB_QP_MAX_QP_RD_ATOMIC);
}

static void got_note(struct my_client *client, struct fragbuf *msg)
{
	struct greeter *greeter = container_of(client, struct greeter, client);

	greeter->err = fragbuf_read(msg, sizeof(struct my_header), greeter->text, strlen(HELLO));
	complete(&greeter->greeted);
}

/* Sends a note, and waits until it has come back. */
static int greet(struct greeter *greeter)
{
	char hello[] = HELLO;
	struct kvec vec = { .iov_base = hello, .iov_len = strlen(HELLO) };
	struct iov_iter text;
	int err;

	err = connect_to_self(greeter->client.chan->qp);
	if (err)
		return err;

	iov_iter_kvec(&text, WRITE, &vec, 1, vec.iov_len);
	err = my_send_note(&greeter->client, &text);
	if (err)
		return err;
	if (!wait_for_completion_timeout(&greeter->greeted, 60 * HZ))
		return -ETIMEDOUT;
	return greeter->err;
}

static int try_device(struct ib_device *dev)
{
	struct greeter greeter = {};
	struct ib_pd *pd;
	int err;

	if (!rdma_ib_or_roce(dev, PORT))
		return -EOPNOTSUPP;
	init_completion(&greeter.greeted);
	pd = ib_alloc_pd(dev, 0);
	if (IS_ERR(pd))
		return PTR_ERR(pd);

	err = my_create(&greeter.client, pd, NULL, got_note);
	if (!err) {
		err = greet(&greeter);
		my_destroy(&greeter.client);
	}
	ib_dealloc_pd(pd);

	if (err)
		ibdev_err(dev, KBUILD_MODNAME " failed with error %d\n", err);
	else
		ibdev_info(dev, KBUILD_MODNAME " received \"%s\"\n", greeter.text);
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
