/* SPDX-License-Identifier: GPL-2.0 */
/* What the channel's cases are written in: a client that makes calls, and its far end. */
#ifndef FRAGBUF_TEST_CHANNEL_H
#define FRAGBUF_TEST_CHANNEL_H

#include "far_end.h"
#include "queue.h"

#define CALL_SEGS	4

/* What a call and its reply start with. The far end finds the call's keys in the call itself. */
struct call_header {
	u32 index;
	u32 serial;
};

#define HEADER_LEN	sizeof(struct call_header)

enum call_io { SOURCE, SINK };

struct call_memory {
	struct fragbuf_seg segs[CALL_SEGS];
	u32 nr;
	size_t len;
	u8 *want;			/* what a source holds, or a sink is to hold */
};

struct call {
	struct test_req test;
	struct test_chan *c;
	struct call_header header;
	struct call_memory io[2];
	/* Whoever clears this passes the reply on, or cancels. */
	atomic_t open;
	atomic_t replies;
	/* Runs after done() has been counted. */
	void (*on_done)(struct call *call);
};

struct test_chan {
	struct fragbuf_chan *chan;
	struct fragbuf_chan_attr attr;
	struct far_end *far;
	struct adapter_qp *qp;		/* NULL on a real device; valid until the channel fails */
	wait_queue_head_t wait;		/* woken by every callback */
	atomic_t callbacks, rooms, failures, posted, messages;
	const char *why;
	const char *fault;		/* a promise that a callback has seen broken */
	atomic_t receiving;
	bool aborted;
	/* Each may be set. on_message runs in place of passing a reply on. */
	enum fragbuf_rq_action (*on_message)(struct test_chan *c, struct fragbuf *msg);
	void (*on_post)(struct test_chan *c);
	void (*on_room)(struct test_chan *c);
	void (*on_failure)(struct test_chan *c);
	void *arg;
	u8 *taken;			/* the last message that the far end has taken */
	size_t taken_len;
	u32 nr_calls;
	struct call calls[];		/* two more than the depth */
};

/*
 * Sets the callbacks in @attr, and the messages' sizes if they are 0. Make first all that its
 * requests use, so that it ends first. The second leaves an error in ->chan.
 */
struct test_chan *new_chan(struct fragbuf_chan_attr attr);
struct test_chan *new_unconnected_chan(struct fragbuf_chan_attr attr, bool by_cm);
#define NEW_CHAN(...) new_chan((struct fragbuf_chan_attr){ __VA_ARGS__ })
void connect_chan(struct test_chan *c);
/* Destroys the channel, and checks what its callbacks and its QP have seen. Its calls stay. */
void destroy_chan(struct test_chan *c);
/* The same, and frees all that has been kept since. */
void close_chan(struct test_chan *c);
/* As a lost connection does, without a word to the channel. */
void break_chan(struct test_chan *c);

/* As EVENTUALLY(), but it polls the channel, and looks again after each callback. */
#define AWAIT(c, cond) do {						\
	unsigned long since_ = jiffies;					\
	struct test_chan *c_ = (c);					\
	int seen_;							\
									\
	while (seen_ = poll_chan(c_), !(cond))				\
		await_callback(__FILE__, __LINE__, #cond, c_, seen_, since_);	\
} while (0)
/* Returns the count of callbacks. */
int poll_chan(struct test_chan *c);
void await_callback(const char *file, int line, const char *what, struct test_chan *c, int seen,
		    unsigned long since);

/* Readies a call that is over for its next use. With @waited it has no done(). */
struct call *new_call(struct test_chan *c, u32 index, bool waited);
ssize_t map_iter(struct call *call, enum call_io which, struct iov_iter *iter, u8 *want, gfp_t gfp);
ssize_t map_range(struct call *call, enum call_io which, struct page_set *set, size_t offset,
		  size_t len, gfp_t gfp);
/* Sends the header, and @data behind it. */
int send_call(struct call *call, struct iov_iter *data, u32 flags, gfp_t gfp);
/* A call with a sink of one page at that index in @set, or with none if that is NULL; sent. */
struct call *start_call(struct test_chan *c, u32 index, struct page_set *set, bool waited);
/* What received() does by default: it passes the reply on, unless the call has been given up. */
void pass_reply_on(struct test_chan *c, struct fragbuf *msg);
/* Waits until the call is over, by its done() or in fragbuf_chan_wait(), and returns its result. */
int await_call(struct call *call);

/* The far end takes the next message, and returns its call. */
struct call *take_call(struct test_chan *c);
/* It checks a call's source and fills its sink. */
void move_data(struct call *call);
/* It sends a header alone, and invalidates @rkey unless that is 0. */
void send_reply(struct call *call, u32 rkey);
/* All three. It invalidates the call's first key if @invalidate, and if there is one. */
struct call *serve_call(struct test_chan *c, bool invalidate);

/* On the test adapter: whether any of the call's keys reaches memory, without harm to the QP. */
bool keys_reach(struct call *call);
/* On the test adapter: how many of the work requests from @since on have that opcode and key. */
u32 count_wrs(struct adapter_qp *qp, u32 since, enum ib_wr_opcode opcode, u32 rkey);

#endif /* FRAGBUF_TEST_CHANNEL_H */
