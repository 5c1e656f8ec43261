/* SPDX-License-Identifier: GPL-2.0 */
/*
 * A whole request: mapping and registering its memory, a command, the reply, posting that RECV
 * again, and the end. Each contender is a client of one connection, whose server answers in order.
 */
#ifndef FRAGBUF_BENCH_REQUEST_H
#define FRAGBUF_BENCH_REQUEST_H

#include <linux/wait_bit.h>

#include "sources.h"

#define SEND_DEPTH	128
#define NR_RECVS	64
#define REPLY_LEN	16

struct command {
	struct fragbuf_seg seg;		/* of the request's memory, if it has any */
	u8 rest[64 - sizeof(struct fragbuf_seg)];
};

/* What the requests of a row are like. */
struct shape {
	const char *name;
	enum source kind;
	size_t len;			/* 0 for a command and its reply alone */
	bool is_write;
	bool local_inv;			/* the server invalidates no key */
	bool on_demand;			/* a channel posts a RECV for each request */
	bool keeps;			/* its client keeps each reply, and then frees it */
};

/* A contender's own structure begins with this one. */
struct client {
	const struct contender *contender;
	const struct shape *shape;
	struct ib_pd *pd;
	/* The memory of each request of a burst. A contender works on copies. */
	struct iov_iter iters[BURST];
	struct command command;

	/* The contender sets these two. The CQ is IB_POLL_DIRECT, and serves both queues. */
	struct ib_qp *qp;
	struct ib_cq *cq;
	/* It copies each reply here, and counts the replies of a burst. */
	u8 reply[REPLY_LEN];
	u32 answered;

	u32 ended, awaited;
	int (*connect)(struct client *client);
};

/**
 * struct contender - one way to make requests
 * @name: for its rows
 * @size: of its structure, which starts out zeroed
 * @open: makes its QP, calls the client's connect(), and posts its RECVs
 * @start: sends the first @count requests of a burst
 * @close: frees what @open has made, even if that has failed; no request is in flight
 */
struct contender {
	const char *name;
	size_t size;
	int (*open)(struct client *client);
	int (*start)(struct client *client, u32 count);
	void (*close)(struct client *client);
};

/* Each is in the file of its name. request.c lists them, with the baseline first. */
extern const struct contender nvme_way, chan_way, sq_way;
extern const struct contender * const contenders[];

/* request.c. A client is for client_free() even if the row is marked as failed. */
struct client *client_alloc(struct bench *b, const struct contender *contender,
			    const struct shape *shape, int (*connect)(struct client *client));
void client_free(struct client *client);
/* For a contender that makes no QP itself. The first also connects it. */
int client_create_qp(struct client *client);
void client_destroy_qp(struct client *client);

/* The instructions of @code, without those of reading the clock. */
#define COUNTED(code) ({						\
	u64 __t0 = ktime_get_ns(), __t1 = ktime_get_ns();		\
									\
	code;								\
	ktime_get_ns() - __t1 - (__t1 - __t0);				\
})

static inline int client_start(struct client *client, u32 count)
{
	client->answered = 0;
	client->ended = 0;
	return client->contender->start(client, count);
}

/* A contender calls this for each request that has ended well. */
static inline void client_count_end(struct client *client)
{
	if (unlikely(++client->ended == client->awaited))
		wake_up_var(&client->ended);
}

static inline bool is_of_user(const struct shape *shape)
{
	return shape->kind >= USER_SMALL;
}

#endif /* FRAGBUF_BENCH_REQUEST_H */
