/* SPDX-License-Identifier: GPL-2.0 */
/* Runs in-kernel cases. A failed check ends its case, and what that kept is freed. */
#ifndef FRAGBUF_TEST_HARNESS_H
#define FRAGBUF_TEST_HARNESS_H

#include <linux/prandom.h>
#include <rdma/ib_verbs.h>

enum {
	/* Where a case runs. */
	ON_WIRE		= BIT(0),	/* each device of the machine */
	ON_ADAPTER	= BIT(1),	/* the test adapter's default profile */
	ON_PROFILES	= BIT(2),	/* each of its profiles that can register */
	ON_VARIED	= BIT(29),	/* those of them that differ most */
	ON_MODEL	= BIT(27),	/* only the real mlx5 driver on the model; see mlx5.h */
	ON_ANY		= ON_WIRE | ON_ADAPTER,
	ON_EVERY	= ON_WIRE | ON_PROFILES,
	/* What it needs besides; why_left_out() has a row for each. */
	IF_BOUNCE	= BIT(3),
	IF_NO_BOUNCE	= BIT(4),
	IF_IOMMU	= BIT(5),
	IF_FAULTS	= BIT(6),
	IF_PIPE_ITER	= BIT(7),
	IF_REAL_DMA	= BIT(8),
	IF_P2PDMA	= BIT(9),
	/* It is not listed: the test of the same name in the suite's program runs it. */
	DRIVEN		= BIT(28),
	/* Other buffers come and go meanwhile, so its script has to look for leaks. */
	NOT_ALONE	= BIT(30),
};

/* cases/PART/NAME.c ends with a table of these, PART_NAME_cases, whose last entry is empty. */
struct test_case {
	const char *name;
	void (*run)(void);
	unsigned int where;
	const char *profile;		/* one more to run on */
};

#define CASE(fn, ...) { #fn, fn, __VA_ARGS__ }

/* What the running case has been given. */
struct test_env {
	struct ib_device *dev;
	struct ib_pd *pd;
	struct adapter *adapter;	/* NULL on a real device */
	const struct model_control *model;	/* NULL but on the mlx5 model */
	struct peer *peer;		/* see peer() */
	struct rnd_state random;
	u32 calls;			/* for the cases that make random calls */
};

extern struct test_env env;

__printf(1, 2) void test_log(const char *fmt, ...);
/* These are for the case's own thread alone. */
__printf(3, 4) void test_fail(const char *file, int line, const char *fmt, ...);
/* Ends a case that finds the device or kernel to lack something. That is not a pass. */
void test_leave_out(const char *reason);
void test_check_eq(const char *file, int line, const char *what, s64 got, s64 want);
void *test_check_ptr(const char *file, int line, const char *what, const void *ptr);

#define FAIL(...)		test_fail(__FILE__, __LINE__, __VA_ARGS__)
#define CHECK(cond)		test_check_eq(__FILE__, __LINE__, #cond, !!(cond), 1)
#define CHECK_EQ(got, want)	test_check_eq(__FILE__, __LINE__, #got, got, want)
#define CHECK_OK(call)		test_check_eq(__FILE__, __LINE__, #call, call, 0)
#define CHECK_ERR(ptr, err)	test_check_eq(__FILE__, __LINE__, #ptr, PTR_ERR_OR_ZERO(ptr), err)
/* Passes on a pointer that is neither NULL nor an error. */
#define MUST(ptr)		test_check_ptr(__FILE__, __LINE__, #ptr, ptr)

/* What is kept is freed when the case ends, the last first, or by drop() before. */
void *keep(void *ptr, void (*free)(void *ptr));
void drop(const void *ptr);
/* Drops all that was kept later than @ptr. */
void drop_after(const void *ptr);
void forget(const void *ptr);
/* Frees the peer, all that was kept and env.pd. The case fails if anything is left on that. */
void test_free_all(void);

/*
 * Runs a case on env.dev. Returns -EIO if it failed, and -ECANCELED if it left
 * itself out. The caller serialises these three.
 */
int test_run(const struct test_case *test, u64 seed);
void test_clear_log(void);
const char *test_read_log(void);

#endif /* FRAGBUF_TEST_HARNESS_H */
