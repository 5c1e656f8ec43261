// SPDX-License-Identifier: GPL-2.0
/* The manual's read through a send queue, and cases that play its server. */
#include <linux/sched/signal.h>

#include "hooks/link.h"
#include "queue.h"

#define MAX_SEGS	4

static const struct fragbuf_io_attr io_attr = { .max_len = SZ_1M, .max_segs = MAX_SEGS };

struct my_conn {
	struct ib_pd *pd;
	struct fragbuf_sq *sq;
	struct fragbuf_pool *pool;
	struct fragbuf_mr_pool *mrs;
};

struct my_read {
	struct fragbuf_req req;
	struct completion done;
	int err;
};

static void read_done(struct fragbuf_req *req, int err)
{
	struct my_read *read = container_of(req, struct my_read, req);

	read->err = err;
	complete(&read->done);
}

/* Has the server fill the start of @to, and returns how much that was. */
static ssize_t read_into(struct my_conn *conn, struct my_read *read, struct iov_iter *to)
{
	struct fragbuf_io *io = fragbuf_io_alloc(conn->pd, &io_attr, GFP_NOFS);
	struct fragbuf *msg = fragbuf_pool_get(conn->pool, conn->pd, GFP_NOFS);
	struct fragbuf_seg segs[MAX_SEGS];
	u32 nr = MAX_SEGS;
	ssize_t len;
	int err;

	*read = (struct my_read){ .req = { .done = read_done, .io[0] = io } };
	init_completion(&read->done);
	len = PTR_ERR_OR_ZERO(io) ?: PTR_ERR_OR_ZERO(msg) ?:
	      fragbuf_io_register_iter(io, conn->mrs, to, SIZE_MAX, segs, &nr, GFP_NOFS);
	err = len <= 0 ? len : fragbuf_write(msg, 0, segs, nr * sizeof(*segs)) ?:
			       fragbuf_sq_send(conn->sq, &read->req, msg, GFP_NOFS);
	if (len <= 0 || err) {
		fragbuf_free(msg);
	} else if (wait_for_completion_killable(&read->done)) {
		fragbuf_sq_end(conn->sq, &read->req, NULL);	/* killed: end the keys */
		wait_for_completion(&read->done);
		err = -EINTR;
	}
	fragbuf_io_free(io);
	err = err ?: read->err;
	if (err && len > 0)
		iov_iter_revert(to, len);
	return err ?: len;
}

enum server_habit { SERVER_REPLIES, SERVER_INVALIDATES, SERVER_DIES, SERVER_IS_SILENT };

/* The client is a job, and the case its server and its receive handler. */
struct session {
	struct my_conn conn;
	struct my_read read;
	struct test_queue *q;
	struct mm_struct *mm;
	struct iov_iter to;
	struct fragbuf *far_buf;
	struct link_op far_op;
	struct test_io offer;
};

static int run_client(struct job *job)
{
	struct session *s = job->arg;
	int result;

	kthread_use_mm(s->mm);
	result = read_into(&s->conn, &s->read, &s->to);
	kthread_unuse_mm(s->mm);
	return result;
}

static struct session *new_session(void)
{
	struct session *s = (struct session *)scratch(sizeof(*s));
	struct fragbuf_io_limits limits;

	CHECK_OK(fragbuf_io_query(env.dev, &io_attr, NULL, &limits));
	s->conn.pd = env.pd;
	s->conn.pool = NEW_POOL(.buf = { .size = 256 });
	s->conn.mrs = new_mr_pool(env.pd, limits.max_mrs, limits.mr_len, 0);
	s->far_buf = NEW_BUF(.size = 256);
	s->mm = current->mm;
	s->q = NEW_QUEUE(.max_send_wr = 16);
	s->conn.sq = s->q->sq;
	return s;
}

static struct job *start_read(struct session *s)
{
	struct ib_recv_wr recv = { .wr_cqe = link_op_init(&s->far_op) };
	struct job *job;
	size_t len;

	if (s->q->link) {
		CHECK_OK(fragbuf_prep_recv(s->far_buf, &recv));
		CHECK_OK(ib_post_recv(s->q->link->qp[LINK_FAR], &recv, NULL));
	}
	job = start_job(run_client, s, -1);
	if (s->q->link) {
		CHECK_OK(link_op_wait(s->q->link, &s->far_op));
		CHECK_OK(fragbuf_received_wc(s->far_buf, &s->far_op.wc));
		len = fragbuf_len(s->far_buf);
		CHECK_OK(fragbuf_read(s->far_buf, 0, s->offer.segs, len));
	} else {
		EVENTUALLY(adapter_qp_step(s->q->qp) == IB_WR_SEND);
		len = s->q->qp->message_len;
		memcpy(s->offer.segs, s->q->qp->message, len);
	}
	s->offer.nr = len / sizeof(s->offer.segs[0]);
	return job;
}

/* Serves one read_into() from @file, and returns its result. */
static int serve(struct session *s, u8 *file, enum server_habit habit)
{
	struct ib_wc wc = { .status = IB_WC_WR_FLUSH_ERR };
	struct job *job = start_read(s);
	size_t len = 0;
	int result;
	u32 i;

	for (i = 0; i < s->offer.nr; i++)
		len += s->offer.segs[i].len;
	if (habit == SERVER_IS_SILENT) {
		send_sig(SIGKILL, job->task, 1);
	} else {
		if (habit == SERVER_DIES) {
			break_queue(s->q);
		} else {
			remote_move(&s->offer, 0, file, len, true);
			remote_reply(habit == SERVER_INVALIDATES ? s->offer.segs[0].rkey : 0, &wc);
		}
		CHECK_OK(fragbuf_sq_end(s->conn.sq, &s->read.req, &wc));
	}
	EVENTUALLY((run_queue(s->q), completion_done(&job->done)));
	result = join_job(job);
	drop(job);
	CHECK(result < 0 || result == len);
	return result;
}

static void read_range(struct session *s, struct area *area, enum iter_kind kind, size_t offset,
		       size_t len)
{
	u8 *file = random_data(len), *got = scratch(len);
	size_t done;
	int part;

	if (!area_iter(area, &s->to, kind, READ, offset, len))
		return;
	for (done = 0; done < len; done += part) {
		part = serve(s, file + done, random_below(2));
		CHECK(part > 0);
		CHECK_EQ(iov_iter_count(&s->to), len - done - part);
	}
	CHECK_EQ(read_into(&s->conn, &s->read, &s->to), 0);
	area_get(area, kind, offset, got, len);
	CHECK_BYTES(got, file, len);
}

/* Two ranges that share no key, the second longer than an I/O. */
static void long_read(void)
{
	struct area *area = new_area(SZ_2M + 2 * PAGE_SIZE);
	struct iovec vec[] = { { area->user + 512, 512 }, { area->user + PAGE_SIZE + 512, SZ_2M } };
	u8 *file = random_data(512 + SZ_2M), *got = scratch(512 + SZ_2M);
	struct session *s = new_session();
	size_t done;
	int part;

	iov_iter_init(&s->to, READ, vec, 2, 512 + SZ_2M);
	for (done = 0; iov_iter_count(&s->to); done += part) {
		part = serve(s, file + done, random_below(2));
		CHECK(part > 0);
	}
	CHECK_EQ(done, 512 + SZ_2M);
	area_get(area, KIND_IOVEC, 512, got, 512);
	area_get(area, KIND_IOVEC, PAGE_SIZE + 512, got + 512, SZ_2M);
	CHECK_BYTES(got, file, done);
	close_queue(s->q);
}

static void every_iterator(void)
{
	struct area *area = new_area(SZ_32K);
	struct session *s = new_session();
	enum iter_kind kind;

	for (kind = 0; kind < NR_KINDS; kind++)
		read_range(s, area, kind, random_below(5000), 1 + random_below(20000));
	close_queue(s->q);
}

/* Each leaves the iterator where it was, and the keys dead. */
static void failed_reads(void)
{
	struct area *area = new_area(2 * PAGE_SIZE);
	struct iovec vec = { area->user, PAGE_SIZE };
	struct session *s = new_session();

	iov_iter_init(&s->to, READ, &vec, 1, PAGE_SIZE);
	CHECK_EQ(serve(s, NULL, SERVER_IS_SILENT), -EINTR);
	CHECK_EQ(remote_touch(s->offer.segs, 0, true), -EIO);
	CHECK_EQ(serve(s, NULL, SERVER_DIES), -ECONNABORTED);
	CHECK_EQ(remote_touch(s->offer.segs, 0, true), -EIO);
	fragbuf_sq_drain(s->conn.sq);
	CHECK_EQ(read_into(&s->conn, &s->read, &s->to), -ENOTCONN);
	area_punch(area, 0);
	CHECK_EQ(read_into(&s->conn, &s->read, &s->to), -EFAULT);
	CHECK_EQ(iov_iter_count(&s->to), PAGE_SIZE);
	CHECK_EQ(usage().pinned_pages, 0);
	close_queue(s->q);
}

const struct test_case docs_queue_cases[] = {
	CASE(long_read, ON_ANY, "cxgb4-32"),
	CASE(every_iterator, ON_ADAPTER, "hns"),
	CASE(failed_reads, ON_ANY, "hns"),
	{}
};
