// SPDX-License-Identifier: GPL-2.0
/*
 * Puts diod, which has no RDMA transport, behind one.
 *
 * usage: 9p-relay [-f FAULT-FILE] [-r RECVS] [-s SERVER] ADDRESS EXPORT
 *
 * Each connection gets RECVS receives, and a diod (or SERVER) of its own, whose
 * process ID is printed. So is the number of requests that await a reply, while
 * there are several. While FAULT-FILE exists, the next reply is spoilt in the
 * way that it names (see spoil()), and the file is removed.
 */
#define _GNU_SOURCE
#include <endian.h>
#include <err.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <unistd.h>
#include <linux/types.h>
#include <rdma/rdma_verbs.h>

#define PORT		"5640"
#define MSIZE		65536	/* diod agrees to no more */
#define BUF_LEN		(MSIZE + 4096)
#define HEADER_LEN	7
#define IO_HEADER_LEN	24
#define TLOPEN		12
#define RLOPEN		13
#define TLCREATE	14
#define RLCREATE	15
#define TVERSION	100
#define RVERSION	101
#define TFLUSH		108
#define RFLUSH		109
#define RREAD		117
#define DOTL_DIRECT	040000
#define USAGE		"usage: 9p-relay [-f FAULT-FILE] [-r RECVS] [-s SERVER] ADDRESS EXPORT"

struct conn {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	int server;
	atomic_uint msize;	/* what the client has proposed */
	int outstanding;
	bool unanswered[1 << 16];	/* by tag */
	__u16 flushed[1 << 16];		/* by a Tflush's tag, the tag that it names */
	char bufs[][BUF_LEN];	/* one for each receive, and the last for sending */
};

static const char *fault_file, *exported, *server = "diod";
static int recvs = 40;

static __u32 get_le32(const char *at)
{
	__u32 value;

	memcpy(&value, at, sizeof(value));
	return le32toh(value);
}

static void put_le32(char *at, __u32 value)
{
	value = htole32(value);
	memcpy(at, &value, sizeof(value));
}

/* Returns how many bytes to send; 0 to drop the reply. */
static size_t spoil(char *reply, size_t len)
{
	FILE *file = fault_file ? fopen(fault_file, "r") : NULL;
	char fault[16] = "";
	bool is_read = reply[4] == RREAD;

	if (!file)
		return len;
	if (fscanf(file, "%15s", fault) != 1)
		fault[0] = '\0';
	fclose(file);
	if (!fault[0] || (!strncmp(fault, "read-", 5) && !is_read))
		return len;
	unlink(fault_file);

	if (!strcmp(fault, "tag"))
		reply[5] ^= 0x55;
	else if (!strcmp(fault, "runt"))
		len = 3;
	else if (!strcmp(fault, "cut"))
		return len - 1;
	else if (!strcmp(fault, "long"))
		len = MSIZE / 2;
	else if (!strcmp(fault, "giant"))
		len = BUF_LEN;
	else if (!strcmp(fault, "read-drop"))
		len = 0;
	else if (!strcmp(fault, "read-short"))
		len--;
	else if (!strcmp(fault, "read-long"))
		put_le32(reply + HEADER_LEN, ++len - HEADER_LEN - 4);
	put_le32(reply, len);
	return len;
}

/* O_DIRECT is for the client's cache. The export is a tmpfs, which refuses it before Linux 6.6. */
static void drop_direct_flag(char *request, size_t len)
{
	/* A Tlopen ends with the flags, and a Tlcreate has a mode and a group after them. */
	size_t from_end = request[4] == TLOPEN ? 4 : request[4] == TLCREATE ? 12 : 0;

	if (from_end && len >= HEADER_LEN + from_end) {
		char *flags = request + len - from_end;

		put_le32(flags, get_le32(flags) & ~DOTL_DIRECT);
	}
}

/* Agrees to a larger msize than diod does, and limits the client's I/O through each iounit. */
static void widen_msize(const struct conn *conn, char *reply, size_t len)
{
	if (conn->msize <= MSIZE)
		return;
	if (reply[4] == RVERSION)
		put_le32(reply + HEADER_LEN, conn->msize);
	else if (reply[4] == RLOPEN || reply[4] == RLCREATE)
		put_le32(reply + len - 4, MSIZE - IO_HEADER_LEN);
}

/* Returns how that changes the count of unanswered requests. */
static int set_unanswered(struct conn *conn, __u16 tag, bool unanswered)
{
	int change = unanswered - conn->unanswered[tag];

	conn->unanswered[tag] = unanswered;
	return change;
}

/* A request that has been flushed may get no reply, and then ends with the Rflush. */
static void count_outstanding(struct conn *conn, const char *message, bool is_request)
{
	__u16 tag = get_le32(message + 3) >> 16;
	int change;

	flockfile(stdout);
	change = set_unanswered(conn, tag, is_request);
	if (message[4] == TFLUSH)
		conn->flushed[tag] = get_le32(message + 5) >> 16;
	else if (message[4] == RFLUSH)
		change += set_unanswered(conn, conn->flushed[tag], false);
	conn->outstanding += change;
	if (conn->outstanding > 1 || conn->outstanding - change > 1)
		printf("outstanding %d\n", conn->outstanding);
	funlockfile(stdout);
}

/* Makes both directions, and the wait for events, come to an end. */
static void hang_up(struct conn *conn)
{
	shutdown(conn->server, SHUT_RDWR);
	rdma_disconnect(conn->id);
}

static void *pass_requests(void *arg)
{
	struct conn *conn = arg;
	struct ibv_wc wc;

	while (rdma_get_recv_comp(conn->id, &wc) == 1 && wc.status == IBV_WC_SUCCESS) {
		char *request = (char *)(uintptr_t)wc.wr_id;

		count_outstanding(conn, request, true);
		if (request[4] == TVERSION)
			conn->msize = get_le32(request + HEADER_LEN);
		drop_direct_flag(request, wc.byte_len);
		if (send(conn->server, request, wc.byte_len, MSG_NOSIGNAL) != wc.byte_len ||
		    rdma_post_recv(conn->id, request, request, BUF_LEN, conn->mr))
			break;
	}
	hang_up(conn);
	return NULL;
}

static void *pass_replies(void *arg)
{
	struct conn *conn = arg;
	char *reply = conn->bufs[recvs];
	struct ibv_wc wc;

	while (recv(conn->server, reply, 4, MSG_WAITALL) == 4) {
		size_t len = get_le32(reply);

		if (len < HEADER_LEN || len > MSIZE ||
		    recv(conn->server, reply + 4, len - 4, MSG_WAITALL) != len - 4)
			break;
		count_outstanding(conn, reply, false);
		widen_msize(conn, reply, len);
		len = spoil(reply, len);
		if (len && (rdma_post_send(conn->id, NULL, reply, len, conn->mr, 0) ||
			    rdma_get_send_comp(conn->id, &wc) != 1 || wc.status != IBV_WC_SUCCESS))
			break;
	}
	hang_up(conn);
	return NULL;
}

static int start_diod(void)
{
	const char * const argv[] = {
		server, "-e", exported, "-f", "-n", "-N", "-r0", "-w0", "-t4", "-c/dev/null", NULL
	};
	posix_spawn_file_actions_t actions;
	int pair[2];
	pid_t pid;

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, pair))
		err(1, "socketpair");
	posix_spawn_file_actions_init(&actions);
	posix_spawn_file_actions_adddup2(&actions, pair[1], 0);
	errno = posix_spawnp(&pid, server, &actions, NULL, (char **)argv, environ);
	if (errno)
		err(1, "%s", server);
	posix_spawn_file_actions_destroy(&actions);
	close(pair[1]);
	printf("diod %d\n", pid);
	return pair[0];
}

static void *serve(void *arg)
{
	struct rdma_conn_param param = { .retry_count = 7, .rnr_retry_count = 7 };
	struct conn *conn = calloc(1, sizeof(*conn) + (recvs + 1) * BUF_LEN);
	struct rdma_cm_event *event;
	pthread_t requests, replies;
	int i;

	if (!conn)
		err(1, "calloc");
	conn->id = arg;
	conn->server = start_diod();
	conn->mr = rdma_reg_msgs(conn->id, conn->bufs, (recvs + 1) * BUF_LEN);
	for (i = 0; i < recvs; i++)
		if (!conn->mr ||
		    rdma_post_recv(conn->id, conn->bufs[i], conn->bufs[i], BUF_LEN, conn->mr))
			err(1, "cannot post a receive");

	if (!rdma_accept(conn->id, &param)) {
		if (pthread_create(&requests, NULL, pass_requests, conn) ||
		    pthread_create(&replies, NULL, pass_replies, conn))
			errx(1, "cannot start a thread");
		/* Whichever event comes next, the connection is over. */
		if (!rdma_get_cm_event(conn->id->channel, &event))
			rdma_ack_cm_event(event);
		hang_up(conn);
		pthread_join(requests, NULL);
		pthread_join(replies, NULL);
	}
	close(conn->server);
	rdma_dereg_mr(conn->mr);
	rdma_destroy_ep(conn->id);
	free(conn);
	return NULL;
}

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr qp = {
		.cap		= { .max_send_wr = 1, .max_send_sge = 1, .max_recv_sge = 1 },
		.sq_sig_all	= 1,
	};
	struct rdma_cm_id *listener, *id;
	struct rdma_addrinfo *address;
	pthread_t thread;
	int option;

	while ((option = getopt(argc, argv, "f:r:s:")) != -1) {
		if (option == 'f')
			fault_file = optarg;
		else if (option == 'r')
			recvs = atoi(optarg);
		else if (option == 's')
			server = optarg;
		else
			errx(2, USAGE);
	}
	if (argc - optind != 2 || recvs < 1 || recvs > 1024)
		errx(2, USAGE);
	qp.cap.max_recv_wr = recvs;
	exported = argv[optind + 1];
	setlinebuf(stdout);
	signal(SIGCHLD, SIG_IGN);

	if (rdma_getaddrinfo(argv[optind], PORT, &hints, &address) ||
	    rdma_create_ep(&listener, address, NULL, &qp) || rdma_listen(listener, 8))
		err(1, "cannot listen on %s", argv[optind]);
	puts("listening");

	while (!rdma_get_request(listener, &id)) {
		if (pthread_create(&thread, NULL, serve, id))
			errx(1, "cannot start a thread");
		pthread_detach(thread);
	}
	err(1, "no more connections");
}
