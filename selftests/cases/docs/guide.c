// SPDX-License-Identifier: GPL-2.0
/* The code of the README and the guide, and cases that run it. */
#include <linux/sched/signal.h>

#include "../../../samples/minimal/client.c"
#include "file_server.h"

struct my_offer {
	struct fragbuf *buf;
	struct fragbuf_mr *mr;
};

/* Copies all of @from into fragments of a page, and lets the peer READ them through one key. */
static int offer_to_peer(struct ib_qp *qp, struct iov_iter *from, struct ib_cqe *done,
			 struct my_offer *offer)
{
	struct ib_reg_wr wr = { .wr.wr_cqe = done, .wr.send_flags = IB_SEND_SIGNALED };
	struct fragbuf_attr attr = { .size = iov_iter_count(from), .frag_size = PAGE_SIZE };
	struct iov_iter rest = *from;
	ssize_t ret;

	offer->buf = fragbuf_alloc(qp->pd, &attr, GFP_NOFS);
	if (IS_ERR(offer->buf))
		return PTR_ERR(offer->buf);
	ret = fragbuf_fill(offer->buf, &rest);
	if (ret < 0)
		goto err_free;
	offer->mr = fragbuf_register(offer->buf, 0, attr.size, IB_ACCESS_REMOTE_READ, GFP_NOFS);
	ret = PTR_ERR_OR_ZERO(offer->mr);
	if (ret)
		goto err_free;

	ret = fragbuf_prep_remote(offer->buf);
	if (!ret)
		ret = fragbuf_mr_prep_reg(offer->mr, &wr);
	if (!ret)
		ret = ib_post_send(qp, &wr.wr, NULL);
	if (ret)
		goto err_deregister;
	*from = rest;
	return 0;	/* Tell the peer fragbuf_mr_rkey() and fragbuf_mr_iova(). */

err_deregister:
	fragbuf_deregister(offer->mr);
err_free:
	fragbuf_free(offer->buf);
	return ret;
}

static void readme(void)
{
	size_t len = 3 * PAGE_SIZE + 100;
	u8 *want = random_data(len);
	struct kvec vec = { .iov_base = want, .iov_len = len };
	struct link_op *op = (struct link_op *)scratch(sizeof(*op));
	struct link *link = new_link();
	struct ib_qp *qp = link->qp[LINK_NEAR];
	struct my_offer offer;
	struct iov_iter iter;

	iov_iter_kvec(&iter, READ, &vec, 1, len);
	CHECK_EQ(offer_to_peer(qp, &iter, NULL, &offer), -EINVAL);
	iov_iter_kvec(&iter, WRITE, &vec, 1, len);
	CHECK_OK(offer_to_peer(qp, &iter, link_op_init(op), &offer));
	kept_buf(offer.buf);
	kept_mr(offer.mr);
	CHECK_OK(link_op_wait(link, op));
	CHECK_EQ(fragbuf_nr_frags(offer.buf), 4);
	CHECK_READS(offer.mr, want, len);

	/* All of the iterator has been taken, and an empty one is refused. */
	CHECK_EQ(offer_to_peer(qp, &iter, NULL, &offer), -EINVAL);
}

/* A QP that is not connected refuses the post. */
static void readme_with_refused_post(void)
{
	struct ib_qp_cap cap = { 2, 2, .max_send_sge = 1, .max_recv_sge = 1 };
	struct kvec vec = { .iov_base = random_data(100), .iov_len = 100 };
	struct my_offer offer;
	struct iov_iter iter;
	struct ib_qp *qp;
	int err;

	new_file_server();
	qp = create_my_qp(env.pd, &cap);
	iov_iter_kvec(&iter, WRITE, &vec, 1, 100);
	err = offer_to_peer(qp, &iter, NULL, &offer);
	destroy_my_qp(qp);
	CHECK(err < 0);
	CHECK_EQ(iov_iter_count(&iter), 100);
}

struct session {
	struct my_client client;
	struct completion noted;
	u8 note[MY_MAX_MESSAGE];
	size_t note_len;
};

static void got_note(struct my_client *client, struct fragbuf *msg)
{
	struct session *session = container_of(client, struct session, client);

	session->note_len = fragbuf_len(msg);
	fragbuf_read(msg, 0, session->note, session->note_len);
	complete(&session->noted);
}

static ssize_t call(void *client, u64 pos, struct iov_iter *iter)
{
	return my_read_write(client, pos, iter);
}

static void end_session(void *noted)
{
	my_destroy(&container_of(noted, struct session, noted)->client);
}

static struct file_server *new_session(void)
{
	struct session *session = (struct session *)scratch(sizeof(*session));
	struct file_server *server = new_file_server();

	init_completion(&session->noted);
	CHECK_OK(my_create(&session->client, env.pd, far_cm_id(server->far), got_note));
	/* By an inner address, since the struct itself is kept already. */
	keep(&session->noted, end_session);
	connect_file_server(server, session->client.chan->qp, &session->client, call);
	return server;
}

/* Sends @len random bytes as a note, and returns the result. */
static int try_note(struct file_server *server, size_t len)
{
	struct kvec vec = { .iov_base = random_data(len), .iov_len = len };
	u8 *got = scratch(MY_MAX_MESSAGE);
	struct iov_iter text;
	int err;

	iov_iter_kvec(&text, WRITE, &vec, 1, len);
	err = my_send_note(server->client, &text);
	CHECK_EQ(iov_iter_count(&text), err ? len : 0);
	if (err)
		return err;
	CHECK_EQ(far_take(server->far, got, PATIENCE), sizeof(struct my_header) + len);
	CHECK_BYTES(got + sizeof(struct my_header), vec.iov_base, len);
	return 0;
}

static void check_notes(struct file_server *server)
{
	struct session *session = container_of(server->client, struct session, client);
	struct my_header *note = (struct my_header *)random_data(MY_MAX_MESSAGE);

	CHECK_OK(try_note(server, MY_MAX_MESSAGE - sizeof(*note)));
	CHECK_EQ(try_note(server, MY_MAX_MESSAGE - sizeof(*note) + 1), -EMSGSIZE);

	note->opcode = cpu_to_le32(MY_NOTE);
	CHECK_OK(far_send(server->far, note, MY_MAX_MESSAGE, 0));
	CHECK(wait_for_completion_timeout(&session->noted, PATIENCE));
	CHECK_EQ(session->note_len, MY_MAX_MESSAGE);
	CHECK_BYTES(session->note, (u8 *)note, MY_MAX_MESSAGE);
}

static void whole_client(void)
{
	struct file_server *server = new_session();

	check_whole_transfers(server, READ);
	check_whole_transfers(server, WRITE);
	check_bad_reads(server);
	check_notes(server);
	check_read_on_lost_connection(server);
	CHECK_EQ(try_note(server, 1), -ENOTCONN);
}

/* The connection outlives a call that was given up, and that call's reply ends no other. */
static void late_reply(void)
{
	struct file_server *server = new_session();
	struct my_header first;
	struct job *job;

	aim_at_page(server, READ);
	job = start_file_call(server);
	first = server->request;
	send_sig(SIGKILL, job->task, 1);
	CHECK_EQ(join_job(job), -EINTR);

	job = start_file_call(server);
	swap(first, server->request);
	reply_to_file_call(server, 7, false);
	swap(first, server->request);
	reply_to_file_call(server, 0, false);
	CHECK_EQ(join_job(job), 0);
}

static void short_message(void)
{
	struct file_server *server = new_session();
	struct job *job;

	aim_at_page(server, READ);
	job = start_file_call(server);
	/* The client may end the connection before this SEND has been acknowledged. */
	far_send(server->far, &server->request, sizeof(server->request) - 1, 0);
	CHECK_EQ(join_job(job), -ECONNABORTED);
}

static void killed(void)
{
	check_read_can_be_killed(new_session());
}

const struct test_case docs_guide_cases[] = {
	CASE(readme, ON_WIRE),
	CASE(readme_with_refused_post, ON_ADAPTER),
	CASE(whole_client, ON_ANY, "hns"),
	CASE(late_reply, ON_ANY),
	CASE(short_message, ON_ADAPTER),
	CASE(killed, ON_ADAPTER),
	{}
};
