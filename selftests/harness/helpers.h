/* SPDX-License-Identifier: GPL-2.0 */
/* What the cases are written in. A helper checks its own steps, and keeps what it makes. */
#ifndef FRAGBUF_TEST_HELPERS_H
#define FRAGBUF_TEST_HELPERS_H

#include <fragbuf/fragbuf.h>

#include "adapter/adapter.h"
#include "adapter/peer.h"
#include "compat/selftests.h"
#include "harness.h"

#define ANY_ACCESS	(IB_ACCESS_REMOTE_READ | IB_ACCESS_REMOTE_WRITE)

/* How long a case waits for something that is sure to happen. */
#define PATIENCE	(120 * HZ)

void poll_again(const char *file, int line, const char *what, unsigned long since);
#define EVENTUALLY(cond) do {						\
	unsigned long since_ = jiffies;					\
									\
	while (!(cond))							\
		poll_again(__FILE__, __LINE__, #cond, since_);		\
} while (0)

u32 random_below(u32 limit);
u8 *scratch(size_t len);
/* Random bytes, none of them zero. */
void randomize(u8 *data, size_t len);
u8 *random_data(size_t len);
/* @want NULL means zeroes. */
void check_bytes(const char *file, int line, const u8 *got, const u8 *want, size_t len);
#define CHECK_BYTES(got, want, len) check_bytes(__FILE__, __LINE__, got, want, len)
struct fragbuf_usage usage(void);

struct fragbuf *kept_buf(struct fragbuf *buf);
struct fragbuf_mr *kept_mr(struct fragbuf_mr *mr);
struct fragbuf_pool *kept_pool(struct fragbuf_pool *pool);
struct fragbuf_mr_pool *kept_mr_pool(struct fragbuf_mr_pool *pool);
struct ib_pd *new_pd(struct ib_device *dev);
struct fragbuf *try_alloc(const struct fragbuf_attr *attr);
#define TRY_ALLOC(...) try_alloc(&(struct fragbuf_attr){ __VA_ARGS__ })
#define NEW_BUF(...) kept_buf(MUST(TRY_ALLOC(__VA_ARGS__)))
struct fragbuf_pool *new_pool(struct ib_device *dev, const struct fragbuf_pool_attr *attr);
#define NEW_POOL(...) new_pool(env.dev, &(struct fragbuf_pool_attr){ __VA_ARGS__ })
struct fragbuf_mr_pool *new_mr_pool(struct ib_pd *pd, u32 count, size_t max_len, u32 flags);
struct fragbuf_arena *new_arena(size_t slot_size, u32 nr_slots, enum dma_data_direction dir);
struct fragbuf *pool_buf(struct fragbuf_pool *pool);
struct fragbuf *new_slice(struct fragbuf *buf, size_t offset, size_t len);
/* Wraps all of @iter. */
struct fragbuf *new_wrap(struct ib_pd *pd, struct iov_iter *iter);
/* These register all of @buf. The second one waits if need be, and keeps the MR. */
struct fragbuf_mr *try_pool_mr(struct fragbuf_mr_pool *pool, struct fragbuf *buf, int access,
			       gfp_t gfp);
struct fragbuf_mr *pool_mr(struct fragbuf_mr_pool *pool, struct fragbuf *buf, int access);
/* For an MR that was kept. */
void put_mr(struct fragbuf_mr *mr);
void discard_mr(struct fragbuf_mr *mr);

ssize_t fill_from(struct fragbuf *buf, const void *data, size_t len);
ssize_t drain_to(struct fragbuf *buf, size_t offset, void *data, size_t len);
/* Fills the buffer with @len random bytes, and returns them. */
u8 *fill_random(struct fragbuf *buf, size_t len);
void check_message(const char *file, int line, struct fragbuf *buf, const u8 *want, size_t len);
#define CHECK_MESSAGE(buf, want, len) check_message(__FILE__, __LINE__, buf, want, len)

struct link *new_link(void);
/* Connects at the first call. */
struct peer *peer(void);
int post_reg(struct fragbuf_mr *mr);
int post_inv(struct fragbuf_mr *mr);
/* Successful completions: of a RECV that invalidates nothing, and of a LOCAL_INV with wr_id 1. */
extern const struct ib_wc plain_reply, inv_completion;
/* Invalidates the key: by the peer's SEND, where the device has no LOCAL_INV. */
void end_key(struct fragbuf_mr *mr);
/* @pages in bytes, or less if the device says that an MR holds less, or a peer moves less. */
size_t mr_bytes(u32 pages);
/* @frag_size, or all of @size if the device has too few SGEs to receive into such fragments. */
size_t recv_frag_size(size_t size, size_t frag_size);
/* Registers, and posts the registration. */
struct fragbuf_mr *live_mr(struct fragbuf *buf, size_t offset, size_t len, int access);
int peer_read(struct fragbuf_mr *mr, s64 offset, void *data, size_t len);
int peer_write(struct fragbuf_mr *mr, s64 offset, const void *data, size_t len);
void check_taken(const char *file, int line, struct ib_send_wr *wr, const u8 *want, size_t len);
#define CHECK_TAKEN(wr, want, len) check_taken(__FILE__, __LINE__, wr, want, len)
/* A whole cycle: the peer receives the buffer's message, which must be @want. */
void check_sends(const char *file, int line, struct fragbuf *buf, const u8 *want, size_t len);
#define CHECK_SENDS(buf, want, len) check_sends(__FILE__, __LINE__, buf, want, len)
/* The peer reads @want from the start of the key. */
void check_reads(const char *file, int line, struct fragbuf_mr *mr, const u8 *want, size_t len);
#define CHECK_READS(mr, want, len) check_reads(__FILE__, __LINE__, mr, want, len)
/* A whole cycle: the peer sends @len random bytes, which are returned. */
u8 *deliver(struct fragbuf *buf, size_t len);

/* A thread beside the case. It must not use the checks. */
struct job {
	int (*fn)(struct job *job);
	void *arg;
	int result;
	bool stop;			/* set when the case ends */
	struct task_struct *task;
	struct completion done;
};

/* Binds the case to a CPU, and returns which. */
int stay_on_one_cpu(void);
/* @cpu -1 means any. */
struct job *start_job(int (*fn)(struct job *job), void *arg, int cpu);
/* Returns its result, once it has ended by itself. */
int join_job(struct job *job);
/* Checks that it is asleep and has not ended. */
void check_job_waits(struct job *job);

/* Jobs that take buffers and return them at once; the second is asleep in its get. */
struct job *start_getter(struct fragbuf_pool *pool, struct ib_pd *pd, u32 count, gfp_t gfp,
			 int cpu);
struct job *start_waiter(struct fragbuf_pool *pool, struct ib_pd *pd, u32 count, gfp_t gfp);
/* The same for an MR. */
struct job *start_mr_waiter(struct fragbuf_mr_pool *pool, struct ib_pd *pd);

/* Runs @fn in a hard or a soft interrupt, and returns its result. */
int in_interrupt_do(bool hard, int (*fn)(void *arg), void *arg);
/* Such a function: fragbuf_free(). */
int free_errand(void *buf);

/* A backing over kmalloc that counts, and fails on request. */
struct test_backing {
	struct fragbuf_backing backing;
	size_t max_size;		/* anything longer fails */
	atomic_t budget;		/* allocations that may still succeed */
	atomic_t live;
	gfp_t large_gfp;		/* all flags seen above a page, and at or below one */
	gfp_t small_gfp;
	int node;
	void *last;			/* the latest fragment */
};

struct test_backing *new_backing(struct fragbuf_backing *lower);

/* Until the result is dropped, the driver's dereg_mr waits, or fails with -EBUSY. */
void *stall_deregs(struct adapter *adapter);
void *refuse_deregs(struct adapter *adapter);

/* A second adapter that is removed while the case holds it, as under an rdma_cm client. */
struct removable {
	struct adapter *adapter;
	struct ib_pd *pd;
	struct job *removal;
	struct test_env before;
};

struct removable *new_removable(void);
/* The same with any personality. Until it is dropped, env and peer() are about this one. */
struct removable *move_to_removable(const struct adapter_profile *profile);
void start_removal(struct removable *second);
/* Frees the PD, lets go of the device, and waits until it has gone. */
void finish_removal(struct removable *second);

#endif /* FRAGBUF_TEST_HELPERS_H */
