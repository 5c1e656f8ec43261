// SPDX-License-Identifier: GPL-2.0
/* The code of docs/porting.md, for a client that polls, and a case that runs it. */
#include "file_server.h"

struct my_conn {
	struct fragbuf_chan *chan;
	struct fragbuf *word;		/* the peer may READ it at any time */
	struct fragbuf_mr *word_mr;
};

/* @conn starts zeroed. Call close_conn() after an error too. */
static int open_conn(struct my_conn *conn, struct ib_pd *pd, struct rdma_cm_id *id)
{
	struct fragbuf_attr word = { .size = sizeof(u64), .dir = DMA_TO_DEVICE };
	struct fragbuf_chan_attr attr = {
		.depth = 8, .send_size = SZ_8K, .recv_size = SZ_8K, .poll_ctx = IB_POLL_DIRECT,
	};

	conn->chan = fragbuf_chan_create(pd, id, &attr);
	if (IS_ERR(conn->chan))
		return PTR_ERR(conn->chan);
	conn->word = fragbuf_alloc(pd, &word, GFP_KERNEL);
	if (IS_ERR(conn->word))
		return PTR_ERR(conn->word);
	/* The rkey and the iova are known from here on, and can go into the connect request. */
	conn->word_mr = fragbuf_register(conn->word, 0, word.size, IB_ACCESS_REMOTE_READ,
					 GFP_KERNEL);
	if (IS_ERR(conn->word_mr))
		return PTR_ERR(conn->word_mr);
	return fragbuf_prep_remote(conn->word);
}

/* Makes the lasting key valid, once the QP is connected. */
static int post_lasting_key(struct my_conn *conn)
{
	struct fragbuf_req req = {};
	struct ib_reg_wr wr = {};
	int err;

	err = fragbuf_mr_prep_reg(conn->word_mr, &wr);
	if (err)
		return err;
	err = fragbuf_sq_post(conn->chan->sq, &req, &wr.wr, GFP_KERNEL);
	if (err)
		return err;
	fragbuf_sq_end(conn->chan->sq, &req, NULL);
	return fragbuf_chan_wait(conn->chan, &req, 60 * HZ);
}

/* This works in any context. After -EAGAIN, try again once the poll has said EPOLLOUT. */
static int send_flow_control(struct my_conn *conn, u8 credits)
{
	return fragbuf_chan_send(conn->chan, NULL, &credits, 1, NULL, 0, GFP_ATOMIC);
}

/* The channel goes first, so that the lasting key's REG_MR is in no queue. */
static void close_conn(struct my_conn *conn)
{
	fragbuf_chan_destroy(conn->chan);
	fragbuf_deregister(conn->word_mr);
	fragbuf_free(conn->word);
}

static void end_session(void *word)
{
	close_conn(container_of(word, struct my_conn, word));
}

static int send_seven(void *conn)
{
	return send_flow_control(conn, 7);
}

static void polling_client(void)
{
	struct my_conn *conn = (struct my_conn *)scratch(sizeof(*conn));
	struct far_end *far = new_far_end(SZ_8K, false);
	u8 *got = random_data(SZ_8K), *want = random_data(100);
	struct kvec vec = { .iov_base = got, .iov_len = 100 };
	struct fragbuf_seg seg;
	struct iov_iter to;

	/* By an inner address, since the struct itself is kept already. */
	keep(&conn->word, end_session);
	CHECK_OK(open_conn(conn, env.pd, far_cm_id(far)));
	seg = (struct fragbuf_seg){
		fragbuf_mr_iova(conn->word_mr), sizeof(u64), fragbuf_mr_rkey(conn->word_mr)
	};
	connect_far_end(far, conn->chan->qp);

	CHECK_OK(post_lasting_key(conn));
	CHECK_OK(far_access(far, &seg, 1, got, seg.len, false));
	CHECK_BYTES(got, NULL, seg.len);

	CHECK_OK(in_interrupt_do(false, send_seven, conn));
	CHECK_EQ(far_take(far, got, PATIENCE), 1);
	CHECK_EQ(got[0], 7);

	CHECK_OK(far_send(far, want, 100, 0));
	iov_iter_kvec(&to, READ, &vec, 1, 100);
	CHECK_EQ(fragbuf_rq_read(conn->chan->rq, &to, PATIENCE), 100);
	CHECK_BYTES(got, want, 100);
}

const struct test_case docs_porting_cases[] = {
	CASE(polling_client, ON_ANY),
	{}
};
