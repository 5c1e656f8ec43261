// SPDX-License-Identifier: GPL-2.0
/* Runs in-kernel cases. A failed check ends its case, and what that kept is freed. */
#include "adapter/adapter.h"
#include "adapter/peer.h"
#include "compat/selftests.h"
#include "harness.h"
#include "mlx5/control.h"

struct kept {
	struct list_head link;
	void *ptr;
	void (*free)(void *ptr);
};

struct test_env env;

static LIST_HEAD(kept);
static DECLARE_COMPLETION(ended);
static struct mm_struct *caller_mm;
static bool failed, left_out;
static char log[2048];

void test_clear_log(void)
{
	log[0] = '\0';
}

const char *test_read_log(void)
{
	return log;
}

static void log_va(const char *fmt, va_list args)
{
	size_t used = strlen(log);

	vsnprintf(log + used, sizeof(log) - used, fmt, args);
	strlcat(log, "\n", sizeof(log));
}

void test_log(const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	log_va(fmt, args);
	va_end(args);
}

static void end_thread(void)
{
	/* Through a pointer, because objtool does not know that this never returns. */
	void (*exit_thread)(struct completion *, long) = kthread_complete_and_exit;

	OPTIMIZER_HIDE_VAR(exit_thread);
	fail_nth(0);
	make_it_fail(false);
	kthread_unuse_mm(caller_mm);
	exit_thread(&ended, 0);
}

void test_fail(const char *file, int line, const char *fmt, ...)
{
	struct va_format message = { .fmt = fmt };
	va_list args;

	va_start(args, fmt);
	message.va = &args;
	test_log("%s:%d: %pV", kbasename(file), line, &message);
	va_end(args);
	failed = true;
	end_thread();
}

void test_leave_out(const char *reason)
{
	test_clear_log();
	test_log("left out: %s", reason);
	left_out = true;
	end_thread();
}

void test_check_eq(const char *file, int line, const char *what, s64 got, s64 want)
{
	if (got != want)
		test_fail(file, line, "%s is %lld, not %lld", what, got, want);
}

void *test_check_ptr(const char *file, int line, const char *what, const void *ptr)
{
	if (IS_ERR_OR_NULL(ptr))
		test_fail(file, line, "%s failed with %ld", what, PTR_ERR(ptr));
	return (void *)ptr;
}

void *keep(void *ptr, void (*free)(void *ptr))
{
	struct kept *item = kmalloc(sizeof(*item), GFP_KERNEL);

	if (!item) {
		free(ptr);
		FAIL("out of memory");
	}
	item->ptr = ptr;
	item->free = free;
	list_add(&item->link, &kept);
	return ptr;
}

static void end_item(struct kept *item, bool free)
{
	list_del(&item->link);
	if (free)
		item->free(item->ptr);
	kfree(item);
}

static void end_kept(const void *ptr, bool free)
{
	struct kept *item;

	list_for_each_entry(item, &kept, link) {
		if (item->ptr == ptr) {
			end_item(item, free);
			return;
		}
	}
	FAIL("that was never kept");
}

void drop(const void *ptr)
{
	end_kept(ptr, true);
}

void drop_after(const void *ptr)
{
	struct kept *item;

	while ((item = list_first_entry_or_null(&kept, struct kept, link)) && item->ptr != ptr)
		end_item(item, true);
	if (!item)
		FAIL("that was never kept");
}

void forget(const void *ptr)
{
	end_kept(ptr, false);
}

void test_free_all(void)
{
	if (env.peer)
		env.peer->ops->close(env.peer);
	env.peer = NULL;
	while (!list_empty(&kept))
		end_item(list_first_entry(&kept, struct kept, link), true);
	if (!env.pd)
		return;
	if (atomic_read(&env.pd->usecnt) || (env.adapter && atomic_read(&env.adapter->nr_mrs))) {
		test_log("an MR or a QP was left on the PD");
		failed = true;
	}
	ib_dealloc_pd(env.pd);
	env.pd = NULL;
}

/* A thread of its own, so that a check can end it; it borrows the caller's user memory. */
static int case_thread(void *data)
{
	const struct test_case *test = data;

	kthread_use_mm(caller_mm);
	test->run();
	end_thread();
	return 0;
}

int test_run(const struct test_case *test, u64 seed)
{
	struct task_struct *thread;

	env.pd = ib_alloc_pd(env.dev, 0);
	if (IS_ERR(env.pd))
		return PTR_ERR(env.pd);
	env.peer = NULL;
	prandom_seed_state(&env.random, seed);
	caller_mm = current->mm;
	failed = false;
	left_out = false;

	thread = kthread_run(case_thread, (void *)test, "fragbuf-case");
	/* With time-outs, since a long case is no hung task. */
	while (!IS_ERR(thread) && !wait_for_completion_timeout(&ended, 10 * HZ))
		;

	/* What is freed may wait for a flush. */
	if (env.model)
		env.model->hold(false);
	test_free_all();

	if (failed) {
		test_log("to replay: SEED=%llu", seed);
		return -EIO;
	}
	return left_out ? -ECANCELED : PTR_ERR_OR_ZERO(thread);
}
