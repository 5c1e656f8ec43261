/* SPDX-License-Identifier: GPL-2.0 */
/* What the send queue's cases are written in: a queue on a QP of the test adapter, or on a link. */
#ifndef FRAGBUF_TEST_QUEUE_H
#define FRAGBUF_TEST_QUEUE_H

#include "adapter/qp.h"
#include "request.h"

struct test_queue {
	struct fragbuf_sq *sq;
	struct adapter_qp *qp;		/* NULL on a real device */
	struct link *link;		/* NULL on the test adapter */
	enum adapter_polling polling;
	atomic_t rooms, failures;
	const char *why;
	/* The index of the MR that a queue with max_unsignaled has for itself, or 0. */
	u32 own_mr;
	/* Each may be set, and then runs within that callback. */
	void (*on_room)(struct test_queue *q);
	void (*on_failure)(struct test_queue *q);
	void (*on_poll)(struct test_queue *q);
	void *arg;
};

/* A request that counts its callbacks. */
struct test_req {
	struct fragbuf_req req;
	atomic_t dones, sents;
	int err, sent_err;
	bool sent_late;
};

/* It sets the callbacks in @attr. Make first all that its requests use, so that it ends first. */
struct test_queue *new_queue(struct ib_pd *pd, enum adapter_polling polling,
			     struct fragbuf_sq_attr attr);
#define NEW_QUEUE(...) new_queue(env.pd, POLLED_BY_CORE, (struct fragbuf_sq_attr){ __VA_ARGS__ })
/* Checks that the QP's rules have been kept, and frees both. */
void close_queue(struct test_queue *q);
/* Passes up to @max completions on, and returns how many. A real device needs no such call. */
u32 poll_queue(struct test_queue *q, u32 max);
/* Runs and polls until the QP is empty. Returns whether it was to begin with. */
bool run_queue(struct test_queue *q);
/* As a lost connection does, without a word to the queue. */
void break_queue(struct test_queue *q);
/* The same, and waits until failed() has come of it. A work request has to be out. */
void fail_queue(struct test_queue *q);
/*
 * An idle queue posts for itself at a time of its choosing. These leave such work requests out:
 * the first runs that many others, and the second counts the others in a QP that has not wrapped.
 */
void step_queue(struct test_queue *q, u32 count);
u32 count_posted(struct test_queue *q);
/* Sends until the queue has no room. */
void fill_queue(struct test_queue *q);
/* Starts fragbuf_sq_drain() beside the case. */
struct job *start_drain(struct test_queue *q);
/* How many objects of that kind debugfs lists for this module. */
u32 nr_listed(const char *kind);
/* Checks that the line of the first such object has all of the words that follow. */
void check_listed(const char *kind, const char *const *words);
#define CHECK_LISTED(kind, ...) check_listed(kind, (const char *[]){ __VA_ARGS__, NULL })
/* The number behind @label in that line, and in the stats file, which waits for no worker. */
long listed_number(const char *kind, const char *label);
long read_counter(const char *label);
bool is_driver(enum rdma_driver_id id);

void count_done(struct fragbuf_req *req, int err);
void count_sent(struct fragbuf_req *req, int err);
/* Either may be NULL. */
struct test_req *new_req(struct test_io *first, struct test_io *second);
/* Registers @count islands of @set anew, each under a key of its own. */
void register_islands(struct test_io *io, struct page_set *set, u32 count,
		      enum dma_data_direction dir);
/* A sink with that many keys, ready to be posted. */
struct test_io *new_sink(u32 keys);
/* Sends a new buffer of 8 bytes, or frees it. */
int send_some(struct test_queue *q, struct test_req *req, gfp_t gfp);
/* Chains @count empty SENDs, and returns the first. */
struct ib_send_wr *empty_sends(u32 count);
/* Polls until done() has come, and returns its error. */
int await_done(struct test_queue *q, struct test_req *req);

#endif /* FRAGBUF_TEST_QUEUE_H */
