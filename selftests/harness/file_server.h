/* SPDX-License-Identifier: GPL-2.0 */
/* A server for the manual's clients, and the checks that each client's read has to pass. */
#ifndef FRAGBUF_TEST_FILE_SERVER_H
#define FRAGBUF_TEST_FILE_SERVER_H

#include "../../samples/minimal/client.h"
#include "area.h"
#include "far_end.h"

struct file_server {
	struct far_end *far;
	/* The client's read or write, which runs in a job on @iter. */
	ssize_t (*call)(void *client, u64 pos, struct iov_iter *iter);
	void *client;
	struct ib_qp *qp;		/* the client's */
	struct ib_cq *cq;		/* from create_my_qp() */
	struct mm_struct *mm;
	struct iov_iter iter;
	u64 pos;
	struct my_header request;	/* the last one that was taken */
};

/* Make it before the client. A case has one at most. */
struct file_server *new_file_server(void);
void connect_file_server(struct file_server *server, struct ib_qp *qp, void *client,
			 ssize_t (*call)(void *client, u64 pos, struct iov_iter *iter));

/* What the manual leaves to its reader: a CQ and a QP with room for @cap, and their end. */
struct ib_qp *create_my_qp(struct ib_pd *pd, const struct ib_qp_cap *cap);
void destroy_my_qp(struct ib_qp *qp);

/* Starts a call on server->iter, and takes its request. */
struct job *start_file_call(struct file_server *server);
/* Replies to that request that @len bytes have been moved. */
void reply_to_file_call(struct file_server *server, u32 len, bool invalidate);
/* Points server->iter at a page of new memory. */
struct area *aim_at_page(struct file_server *server, int rw);

/* Every kind of iterator, with gaps, and longer than one call takes. The server stops short too. */
void check_whole_transfers(struct file_server *server, int rw);
/* A server that claims more than it was offered, a fault, and an empty iterator. */
void check_bad_reads(struct file_server *server);
/* Each of these two ends the connection. The second needs the test adapter. */
void check_read_on_lost_connection(struct file_server *server);
void check_read_can_be_killed(struct file_server *server);

#endif /* FRAGBUF_TEST_FILE_SERVER_H */
