// SPDX-License-Identifier: GPL-2.0
/* A server for the manual's clients, and the checks that each client's read has to pass. */
#include <linux/sched/signal.h>

#include "file_server.h"

/* The manual's clients do not know of the server, so create_my_qp() finds it here. */
static struct file_server *the_server;

struct file_server *new_file_server(void)
{
	struct file_server *server = (struct file_server *)scratch(sizeof(*server));

	server->far = new_far_end(MY_MAX_MESSAGE, false);
	server->mm = current->mm;
	the_server = server;
	return server;
}

void connect_file_server(struct file_server *server, struct ib_qp *qp, void *client,
			 ssize_t (*call)(void *client, u64 pos, struct iov_iter *iter))
{
	server->qp = qp;
	server->client = client;
	server->call = call;
	connect_far_end(server->far, qp);
}

/* Leaves the QP in the INIT state, as rdma_create_qp() does. */
static struct ib_qp *create_qp_without_id(struct ib_pd *pd, struct ib_qp_init_attr *init_attr)
{
	struct ib_qp_attr attr = {
		.qp_state		= IB_QPS_INIT,
		.qp_access_flags	= ANY_ACCESS,
		.port_num		= rdma_start_port(pd->device),
	};
	struct ib_qp *qp = MUST(ib_create_qp(pd, init_attr));

	CHECK_OK(ib_modify_qp(qp, &attr,
			      IB_QP_STATE | IB_QP_PKEY_INDEX | IB_QP_PORT | IB_QP_ACCESS_FLAGS));
	return qp;
}

struct ib_qp *create_my_qp(struct ib_pd *pd, const struct ib_qp_cap *cap)
{
	struct rdma_cm_id *id = far_cm_id(the_server->far);
	struct ib_qp_init_attr attr = {
		.cap = *cap, .sq_sig_type = IB_SIGNAL_REQ_WR, .qp_type = IB_QPT_RC,
	};

	the_server->cq = MUST(ib_alloc_cq_any(pd->device, NULL, cap->max_send_wr + cap->max_recv_wr,
					      IB_POLL_WORKQUEUE));
	attr.send_cq = the_server->cq;
	attr.recv_cq = the_server->cq;
	if (!id)
		return create_qp_without_id(pd, &attr);
	CHECK_OK(rdma_create_qp(id, pd, &attr));
	return id->qp;
}

void destroy_my_qp(struct ib_qp *qp)
{
	struct rdma_cm_id *id = far_cm_id(the_server->far);

	if (IS_ERR_OR_NULL(qp))
		return;
	if (id)
		rdma_destroy_qp(id);
	else
		ib_destroy_qp(qp);
	ib_free_cq(the_server->cq);
}

static int run_call(struct job *job)
{
	struct file_server *server = job->arg;
	int result;

	kthread_use_mm(server->mm);
	result = server->call(server->client, server->pos, &server->iter);
	kthread_unuse_mm(server->mm);
	return result;
}

struct job *start_file_call(struct file_server *server)
{
	u32 opcode = iov_iter_rw(&server->iter) == READ ? MY_READ : MY_WRITE;
	struct job *job = start_job(run_call, server, -1);
	u8 message[MY_MAX_MESSAGE];

	CHECK_EQ(far_take(server->far, message, PATIENCE), sizeof(server->request));
	memcpy(&server->request, message, sizeof(server->request));
	CHECK_EQ(le32_to_cpu(server->request.opcode), opcode);
	CHECK_EQ(le64_to_cpu(server->request.pos), server->pos);
	return job;
}

void reply_to_file_call(struct file_server *server, u32 len, bool invalidate)
{
	struct my_header reply = {
		.opcode = cpu_to_le32(MY_REPLY), .id = server->request.id, .len = cpu_to_le32(len),
	};

	CHECK_OK(far_send(server->far, &reply, sizeof(reply),
			  invalidate ? le32_to_cpu(server->request.rkey) : 0));
}

/* Serves one call from @file, or into it, and returns how many bytes that was. */
static size_t serve(struct file_server *server, u8 *file, size_t max_len)
{
	bool is_read = iov_iter_rw(&server->iter) == READ;
	size_t left = iov_iter_count(&server->iter), len;
	struct job *job = start_file_call(server);
	struct fragbuf_seg seg = {
		.addr	= le64_to_cpu(server->request.addr),
		.len	= le32_to_cpu(server->request.len),
		.rkey	= le32_to_cpu(server->request.rkey),
	};

	CHECK(seg.len && seg.len <= left);
	len = min_t(size_t, seg.len, max_len);
	CHECK_OK(far_access(server->far, &seg, 1, file + server->pos, len, is_read));
	reply_to_file_call(server, len, random_below(2));
	CHECK_EQ(join_job(job), len);
	drop(job);
	CHECK_EQ(iov_iter_count(&server->iter), left - len);
	return len;
}

static void transfer(struct file_server *server, struct area *area, enum iter_kind kind, int rw,
		     size_t offset, size_t len)
{
	u8 *file = random_data(len), *memory = random_data(len);

	area_put(area, kind, offset, memory, len);
	if (!area_iter(area, &server->iter, kind, rw, offset, len))
		return;
	server->pos = 0;
	CHECK_EQ(serve(server, file, 0), 0);
	server->pos += serve(server, file, 1000);
	while (server->pos < len)
		server->pos += serve(server, file, SIZE_MAX);
	area_get(area, kind, offset, memory, len);
	CHECK_BYTES(memory, file, len);
}

void check_whole_transfers(struct file_server *server, int rw)
{
	struct area *area = new_area(SZ_256K);
	enum iter_kind kind;

	for (kind = 0; kind < NR_KINDS; kind++)
		transfer(server, area, kind, rw, random_below(5000), 1 + random_below(20000));
	transfer(server, area, KIND_BVEC, rw, 512, SZ_128K + 100);
	CHECK_EQ(usage().pinned_pages, 0);
}

struct area *aim_at_page(struct file_server *server, int rw)
{
	struct area *area = new_area(PAGE_SIZE);
	struct iovec *vec = (struct iovec *)scratch(sizeof(*vec));

	*vec = (struct iovec){ .iov_base = area->user, .iov_len = PAGE_SIZE };
	iov_iter_init(&server->iter, rw, vec, 1, PAGE_SIZE);
	return area;
}

static void check_nothing_taken(struct file_server *server)
{
	CHECK_EQ(iov_iter_count(&server->iter), PAGE_SIZE);
	CHECK_EQ(usage().pinned_pages, 0);
}

void check_bad_reads(struct file_server *server)
{
	struct area *area = aim_at_page(server, READ);
	struct job *job = start_file_call(server);

	reply_to_file_call(server, PAGE_SIZE + 1, false);
	CHECK_EQ(join_job(job), -EPROTO);
	check_nothing_taken(server);

	area_punch(area, 0);
	CHECK_EQ(server->call(server->client, 0, &server->iter), -EFAULT);
	check_nothing_taken(server);

	iov_iter_truncate(&server->iter, 0);
	CHECK_EQ(server->call(server->client, 0, &server->iter), 0);
}

void check_read_on_lost_connection(struct file_server *server)
{
	struct ib_qp_attr attr = { .qp_state = IB_QPS_ERR };
	struct job *job;

	aim_at_page(server, READ);
	job = start_file_call(server);
	CHECK_OK(ib_modify_qp(server->qp, &attr, IB_QP_STATE));
	CHECK_EQ(join_job(job), -ECONNABORTED);
	check_nothing_taken(server);
	CHECK_EQ(server->call(server->client, 0, &server->iter), -ENOTCONN);
	check_nothing_taken(server);
}

/* The request's SEND never completes, as when the server posts no RECVs. */
void check_read_can_be_killed(struct file_server *server)
{
	struct adapter_qp *qp = to_adapter_qp(server->qp);
	u32 head = READ_ONCE(qp->head);
	struct job *job;

	aim_at_page(server, READ);
	far_hold(server->far, true);
	job = start_job(run_call, server, -1);
	EVENTUALLY(READ_ONCE(qp->head) != head);
	send_sig(SIGKILL, job->task, 1);
	CHECK_EQ(join_job(job), -EINTR);
	check_nothing_taken(server);
}
