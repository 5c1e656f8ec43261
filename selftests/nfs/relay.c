// SPDX-License-Identifier: GPL-2.0
/*
 * An RPC-over-RDMA server for NFS version 3 that can be told to misbehave. It passes each
 * call on to this machine's nfsd over TCP.
 *
 * usage: nfs-relay ADDRESS PORT FAULT-FILE
 *
 * It is as plain as RFC 8166 allows: 1 KiB inline, no remote invalidation, two credits, and
 * 16 segments in a chunk.
 * FAULT-FILE names what to do wrong next; see hold_back(), build_reply() and spoil(). It logs to
 * standard output. It trusts its client, so it is only for a guest that has no way out.
 */
#define _GNU_SOURCE
#include <err.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <arpa/inet.h>
#include <linux/types.h>
#include <netinet/tcp.h>
#include <rdma/rdma_verbs.h>

#define CREDITS		2
/* What it grants while it is to hold back READs. */
#define MANY_CREDITS	32
/* More than it grants, so that a client which sends too many is seen to. */
#define RECVS		40
#define INLINE		1024
#define SLOT_WORDS	2048
#define MAX_SEGS	16
#define MAX_MESSAGE	(1088 * 1024)

/* Words of a transport header, and of a segment. */
enum { XID, VERSION, CREDIT, PROC, LISTS };
enum { HANDLE, LENGTH, OFFSET_HIGH, OFFSET_LOW, SEG_WORDS };
enum { RDMA_MSG, RDMA_NOMSG, RDMA_ERROR = 4, ERR_CHUNK = 2 };
/* In a reply with a Write chunk: its count, and its first segment. */
enum { WRITE_COUNT = LISTS + 2, WRITE_SEG };

enum { NFS_LOOKUP = 3, NFS_READ = 6, NFS_READDIRPLUS = 17 };
/* Bytes of a successful READ's reply in front of the data: RPC's, status, attributes, counts. */
#define READ_HEAD	(24 + 4 + 88 + 12)

struct conn {
	struct rdma_cm_id *id;
	struct ibv_mr *mr;
	int nfsd;
	/* Calls that have come, and calls that have been answered. */
	unsigned int received, answered;
	__u32 credits;
	bool refuses;
	__u32 lens[RECVS];
	__be32 calls[RECVS][SLOT_WORDS];
	__be32 out[SLOT_WORDS];
	/* The call on its way to nfsd, then the reply. */
	__be32 message[MAX_MESSAGE / 4];
};

/* The lists of a call. Each chunk starts with its count. */
struct call {
	__be32 *reads, *write, *reply, *body;
	size_t body_len;
};

static const char *fault_file;

static void read_fault(char fault[32])
{
	FILE *file = fopen(fault_file, "r");

	if (!file || fscanf(file, "%31s", fault) != 1)
		fault[0] = '\0';
	if (file)
		fclose(file);
}

static bool post_recv(struct conn *conn, unsigned int slot)
{
	return !rdma_post_recv(conn->id, NULL, conn->calls[slot], sizeof(conn->calls[0]), conn->mr);
}

static bool note_call(struct conn *conn, const struct ibv_wc *wc)
{
	if (wc->status != IBV_WC_SUCCESS)
		return false;
	if (wc->byte_len > INLINE)
		printf("too long\n");
	conn->lens[conn->received++ % RECVS] = wc->byte_len;
	return true;
}

/* Waits until @count calls are unanswered. */
static bool await_calls(struct conn *conn, unsigned int count)
{
	struct ibv_wc wc;

	while (conn->received - conn->answered < count)
		if (rdma_get_recv_comp(conn->id, &wc) != 1 || !note_call(conn, &wc))
			return false;
	return true;
}

static bool completes(struct conn *conn)
{
	struct ibv_wc wc;

	return rdma_get_send_comp(conn->id, &wc) == 1 && wc.status == IBV_WC_SUCCESS;
}

static bool transfer(struct conn *conn, bool write, const __be32 *seg, void *local, size_t len)
{
	__u64 addr = (__u64)ntohl(seg[OFFSET_HIGH]) << 32 | ntohl(seg[OFFSET_LOW]);

	return !(write ? rdma_post_write : rdma_post_read)(conn->id, NULL, local, len, conn->mr, 0,
							   addr, ntohl(seg[HANDLE])) &&
	       completes(conn);
}

static __be32 *skip_chunk(__be32 *p, __be32 **chunk)
{
	*chunk = *p++ ? p : NULL;
	return *chunk ? p + 1 + SEG_WORDS * ntohl(*p) : p;
}

static struct call parse(struct conn *conn, unsigned int nr)
{
	__be32 *start = conn->calls[nr % RECVS], *p = start + LISTS;
	struct call call = { .reads = p };

	while (*p++)
		p += 1 + SEG_WORDS;
	p = skip_chunk(p, &call.write);
	p = skip_chunk(p + !!call.write, &call.reply);
	call.body = p;
	call.body_len = conn->lens[nr % RECVS] - 4 * (p - start);
	return call;
}

/* Puts the whole call together. Returns its length, or 0. */
static size_t gather(struct conn *conn, const struct call *call)
{
	size_t position = call->reads[0] ? ntohl(call->reads[1]) : call->body_len, len = position;
	char *message = (char *)conn->message;
	__be32 *p;

	memcpy(message, call->body, position);
	for (p = call->reads; *p; p += 2 + SEG_WORDS) {
		if (!transfer(conn, false, p + 2, message + len, ntohl(p[2 + LENGTH])))
			return 0;
		len += ntohl(p[2 + LENGTH]);
	}
	while (len % 4)
		message[len++] = 0;
	memcpy(message + len, (char *)call->body + position, call->body_len - position);
	return len + call->body_len - position;
}

/* Replaces the call with its reply, and returns the length of that. */
static size_t ask_nfsd(struct conn *conn, size_t len)
{
	const __u32 last_fragment = 1U << 31;
	__be32 mark = htonl(last_fragment | len);

	if (send(conn->nfsd, &mark, 4, MSG_MORE) != 4 ||
	    send(conn->nfsd, conn->message, len, 0) != len ||
	    recv(conn->nfsd, &mark, 4, MSG_WAITALL) != 4)
		err(1, "nfsd");
	len = ntohl(mark) & ~last_fragment;
	if (len > MAX_MESSAGE || recv(conn->nfsd, conn->message, len, MSG_WAITALL) != len)
		err(1, "nfsd's reply");
	return len;
}

/* Writes @len bytes into @chunk, and describes that at @p. Returns the next word, or NULL. */
static __be32 *scatter(struct conn *conn, __be32 *p, const __be32 *chunk, char *data, size_t len)
{
	__u32 nr = ntohl(*chunk);

	*p++ = htonl(1);
	*p++ = *chunk++;
	for (; nr--; chunk += SEG_WORDS, p += SEG_WORDS) {
		size_t part = len < ntohl(chunk[LENGTH]) ? len : ntohl(chunk[LENGTH]);

		if (part && !transfer(conn, true, chunk, data, part))
			return NULL;
		memcpy(p, chunk, 4 * SEG_WORDS);
		p[LENGTH] = htonl(part);
		data += part;
		len -= part;
	}
	return p;
}

static size_t room_in(const __be32 *chunk)
{
	size_t room = 0;
	__u32 i;

	for (i = 0; i < ntohl(*chunk); i++)
		room += ntohl(chunk[1 + i * SEG_WORDS + LENGTH]);
	return room;
}

static bool has_too_many_segments(const struct call *call)
{
	__u32 reads = 0;

	while (call->reads[reads * (2 + SEG_WORDS)])
		reads++;
	return reads > MAX_SEGS || (call->write && ntohl(*call->write) > MAX_SEGS) ||
	       (call->reply && ntohl(*call->reply) > MAX_SEGS);
}

/* Turns the reply in conn->out into an error, and returns its length. */
static size_t refuse(struct conn *conn)
{
	conn->out[PROC] = htonl(RDMA_ERROR);
	conn->out[LISTS] = htonl(ERR_CHUNK);
	return 4 * (LISTS + 1);
}

/* Places the reply, and leaves what is to be sent in conn->out. Returns its length, or 0. */
static size_t build_reply(struct conn *conn, const struct call *call, size_t len, const char *fault)
{
	char *message = (char *)conn->message;
	/* A Reply chunk need not be used. */
	bool in_chunk = call->reply && len > INLINE - 28;
	__be32 *p = conn->out;

	*p++ = conn->message[0];
	*p++ = htonl(1);
	*p++ = htonl(conn->credits);
	*p++ = htonl(in_chunk ? RDMA_NOMSG : RDMA_MSG);
	*p++ = 0;
	if (conn->refuses || has_too_many_segments(call))
		return refuse(conn);
	if (call->write) {
		size_t count = len > READ_HEAD ? ntohl(conn->message[READ_HEAD / 4 - 1]) : 0;

		if (!strcmp(fault, "short-chunk")) {
			count = 100;
		} else if (!strcmp(fault, "pad") && count % 4) {
			count += 4 - count % 4;
			if (count > room_in(call->write))
				return refuse(conn);
			printf("padded\n");
		} else if (*fault && strcmp(fault, "pad") && strcmp(fault, "no-credit")) {
			memset(message + READ_HEAD, 0xbd, count);
		}
		p = scatter(conn, p, call->write, message + READ_HEAD, count);
		if (!p)
			return 0;
		len = count ? READ_HEAD : len;
	}
	*p++ = 0;
	if (in_chunk) {
		p = scatter(conn, p, call->reply, message, len);
		return p ? 4 * (p - conn->out) : 0;
	}
	*p++ = 0;
	memcpy(p, message, len);
	return 4 * (p - conn->out) + len;
}

/* Spoils the reply to a READ, which has @len bytes and one segment. Returns its new length. */
static size_t spoil(struct conn *conn, const char *fault, size_t len, struct ibv_send_wr *wr)
{
	__be32 *out = conn->out, *seg = out + WRITE_SEG, *body = seg + SEG_WORDS + 2;

	printf("spoilt %s\n", fault);
	if (!strcmp(fault, "error"))
		return refuse(conn);
	if (!strcmp(fault, "pad"))
		return len;

	/* The rest happen once. */
	unlink(fault_file);
	if (!strcmp(fault, "empty")) {
		return 0;
	} else if (!strcmp(fault, "short")) {
		return 12;
	} else if (!strcmp(fault, "cut")) {
		return 4 * (WRITE_SEG + 2);
	} else if (!strcmp(fault, "long-inline")) {
		return 4096;
	} else if (!strcmp(fault, "giant")) {
		return sizeof(conn->out);
	} else if (!strcmp(fault, "version")) {
		out[VERSION] = htonl(2);
	} else if (!strcmp(fault, "xid")) {
		out[XID] = ~out[XID];
		body[0] = out[XID];
	} else if (!strcmp(fault, "no-credit")) {
		out[CREDIT] = 0;
	} else if (!strcmp(fault, "long-segment")) {
		seg[LENGTH] = htonl(ntohl(seg[LENGTH]) + 4096);
	} else if (!strcmp(fault, "handle")) {
		seg[HANDLE] = ~seg[HANDLE];
	} else if (!strcmp(fault, "more-segments")) {
		out[WRITE_COUNT] = htonl(2);
		memmove(seg + SEG_WORDS, seg, len);
		return len + 4 * SEG_WORDS;
	} else if (!strcmp(fault, "callback")) {
		memset(out + LISTS, 0, 64);
		out[LISTS + 3] = out[XID];
	} else if (!strcmp(fault, "no-such-key")) {
		wr->opcode = IBV_WR_SEND_WITH_INV;
		wr->invalidate_rkey = ntohl(seg[HANDLE]) ^ 0x800000;
	} else if (!strcmp(fault, "other-key") && await_calls(conn, 2)) {
		wr->opcode = IBV_WR_SEND_WITH_INV;
		wr->invalidate_rkey = ntohl(parse(conn, conn->answered + 1).write[1 + HANDLE]);
	}
	return len;
}

/* Holds back a call of the kind that the fault names, for as long as the file is there. */
static bool hold_back(const char *fault, __u32 proc)
{
	if (strcmp(fault, proc == NFS_LOOKUP ? "stall-lookup" :
			  proc == NFS_READ ? "stall-read" :
			  proc == NFS_READDIRPLUS ? "stall-readdir" : "none") &&
	    !(proc == NFS_READDIRPLUS && !strcmp(fault, "stall-and-refuse")))
		return false;
	printf("stalled\n");
	while (!access(fault_file, F_OK))
		usleep(50000);
	return true;
}

static bool send_reply(struct conn *conn, const struct call *call, size_t len, const char *fault)
{
	struct ibv_sge sge = { .addr = (uintptr_t)conn->out, .lkey = conn->mr->lkey };
	struct ibv_send_wr wr = { .sg_list = &sge, .opcode = IBV_WR_SEND }, *bad;
	struct ibv_wc wc;

	len = build_reply(conn, call, len, fault);
	if (!len)
		return false;
	sge.length = *fault ? spoil(conn, fault, len, &wr) : len;
	wr.num_sge = !!sge.length;

	while (ibv_poll_cq(conn->id->recv_cq, 1, &wc) == 1)
		if (!note_call(conn, &wc))
			return false;
	if (conn->received - conn->answered > 1)
		printf("outstanding %u\n", conn->received - conn->answered);

	return post_recv(conn, conn->answered++ % RECVS) &&
	       !ibv_post_send(conn->id->qp, &wr, &bad) && completes(conn);
}

static void *serve(void *arg)
{
	struct conn *conn = arg;
	bool works = true;

	while (works && await_calls(conn, 1)) {
		struct call call = parse(conn, conn->answered);
		size_t len = gather(conn, &call);
		__u32 proc = ntohl(conn->message[5]);
		char fault[32];
		bool late;

		if (!len)
			break;
		read_fault(fault);
		late = hold_back(fault, proc);
		conn->credits = strcmp(fault, "stall-read") ? CREDITS : MANY_CREDITS;
		conn->refuses = late && !strcmp(fault, "stall-and-refuse");
		works = send_reply(conn, &call, ask_nfsd(conn, len),
				   proc == NFS_READ && call.write && !late ? fault : "");
		if (late)
			printf("late reply %s\n", works ? "sent" : "failed");
	}
	rdma_disconnect(conn->id);
	return NULL;
}

static void *run_connection(void *id)
{
	struct sockaddr_in nfsd = {
		.sin_family	= AF_INET,
		.sin_port	= htons(2049),
		.sin_addr	= { htonl(INADDR_LOOPBACK) },
	};
	struct rdma_conn_param param = { .initiator_depth = 1, .retry_count = 7 };
	struct conn *conn = calloc(1, sizeof(*conn));
	pthread_t server;
	unsigned int i;

	if (!conn)
		err(1, "calloc");
	conn->id = id;
	conn->mr = rdma_reg_msgs(id, conn, sizeof(*conn));
	conn->nfsd = socket(AF_INET, SOCK_STREAM, 0);
	if (!conn->mr || connect(conn->nfsd, (struct sockaddr *)&nfsd, sizeof(nfsd)))
		err(1, "a new connection");
	for (i = 0; i < RECVS; i++)
		post_recv(conn, i);

	if (!rdma_accept(id, &param) && !pthread_create(&server, NULL, serve, conn)) {
		struct rdma_cm_event *event;
		struct ibv_qp_attr error = { .qp_state = IBV_QPS_ERR };

		/* Any event now is the end, and flushing the queues tells the other thread. */
		if (!rdma_get_cm_event(conn->id->channel, &event))
			rdma_ack_cm_event(event);
		ibv_modify_qp(conn->id->qp, &error, IBV_QP_STATE);
		pthread_join(server, NULL);
	}
	close(conn->nfsd);
	rdma_destroy_qp(id);
	rdma_dereg_mr(conn->mr);
	rdma_destroy_id(id);
	free(conn);
	return NULL;
}

int main(int argc, char **argv)
{
	struct rdma_addrinfo hints = { .ai_flags = RAI_PASSIVE, .ai_port_space = RDMA_PS_TCP };
	struct ibv_qp_init_attr attr = {
		.cap = {
			.max_send_wr	= 2,
			.max_recv_wr	= RECVS,
			.max_send_sge	= 1,
			.max_recv_sge	= 1,
		},
		.sq_sig_all = 1,
	};
	struct rdma_addrinfo *info;
	struct rdma_cm_id *listener, *id;
	pthread_t thread;

	if (argc != 4)
		errx(2, "usage: nfs-relay ADDRESS PORT FAULT-FILE");
	fault_file = argv[3];
	setlinebuf(stdout);
	if (rdma_getaddrinfo(argv[1], argv[2], &hints, &info) ||
	    rdma_create_ep(&listener, info, NULL, &attr) || rdma_listen(listener, 8))
		err(1, "listening");

	for (;;) {
		if (rdma_get_request(listener, &id))
			warn("a request");
		else if (pthread_create(&thread, NULL, run_connection, id) ||
			 pthread_detach(thread))
			errx(1, "no thread");
	}
}
