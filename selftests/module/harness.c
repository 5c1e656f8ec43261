// SPDX-License-Identifier: GPL-2.0
/* Runs in-kernel cases. A failed check ends its case, and what that kept is freed. */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/seq_file.h>
#include <fragbuf/stats.h>

#include "adapter.h"
#include "compat/selftests.h"
#include "devices.h"
#include "harness.h"
#include "peer.h"

#define ADAPTER_PREFIX	"edu:"

static const struct {
	const char *name;
	const struct test_case *cases;
} suites[] = {
	{ "geometry", geometry_cases }, { "copy", copy_cases }, { "handover", handover_cases },
	{ "mr", mr_cases }, { "dma", dma_cases }, { "context", context_cases },
	{ "pool", pool_cases }, { "mr_pool", mr_pool_cases }, { "view", view_cases },
	{ "arena", arena_cases }, { "shape", shape_cases }, { "parser", parser_cases },
	{ "model", model_cases }, { "flight", flight_cases }, { "faults", faults_cases },
	{ "scale", scale_cases }, { "driven", driven_cases }, { "examples", examples_cases },
};

struct kept {
	struct list_head link;
	void *ptr;
	void (*free)(void *ptr);
};

struct test_env env;

/* For everything below, and env. */
static DEFINE_MUTEX(run_mutex);
static LIST_HEAD(kept);
static DECLARE_COMPLETION(ended);
static struct mm_struct *caller_mm;
static bool failed;
static char log[2048];
static u64 seed_setting;
static u32 calls_setting = 100000;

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
	struct va_format message = { fmt };
	va_list args;

	va_start(args, fmt);
	message.va = &args;
	test_log("%s:%d: %pV", kbasename(file), line, &message);
	va_end(args);
	failed = true;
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

void forget(const void *ptr)
{
	end_kept(ptr, false);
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

static int run_on_device(const struct test_case *test)
{
	u64 seed = seed_setting ?: get_random_u32() + 1ULL;
	struct task_struct *thread;

	env.pd = ib_alloc_pd(env.dev, 0);
	if (IS_ERR(env.pd))
		return PTR_ERR(env.pd);
	env.peer = NULL;
	env.calls = calls_setting;
	prandom_seed_state(&env.random, seed);
	caller_mm = current->mm;
	failed = false;

	thread = kthread_run(case_thread, (void *)test, "fragbuf-case");
	/* With time-outs, since a long case is no hung task. */
	while (!IS_ERR(thread) && !wait_for_completion_timeout(&ended, 10 * HZ))
		;

	if (env.peer)
		env.peer->ops->close(env.peer);
	while (!list_empty(&kept))
		end_item(list_first_entry(&kept, struct kept, link), true);
	if (atomic_read(&env.pd->usecnt) || (env.adapter && atomic_read(&env.adapter->nr_mrs))) {
		test_log("an MR or a QP was left on the PD");
		failed = true;
	}
	ib_dealloc_pd(env.pd);

	if (failed)
		test_log("to replay: SEED=%llu", seed);
	return PTR_ERR_OR_ZERO(thread) ?: failed ? -EIO : 0;
}

static bool runs_here(const struct test_case *test, const struct adapter_profile *profile)
{
	bool bounce = profile && adapter_dma_setup() == DMA_BOUNCE;
	bool iommu = profile && adapter_dma_setup() == DMA_IOMMU;
	unsigned int has = bounce ? IF_BOUNCE : IF_NO_BOUNCE;

	has |= iommu ? IF_IOMMU : 0;
	has |= IS_ENABLED(CONFIG_FAILSLAB) ? IF_FAULTS : 0;
	has |= __is_defined(HAVE_ITER_PIPE) ? IF_PIPE_ITER : 0;
	if (test->where & ~(ON_ANY | ON_PROFILES | NOT_ALONE | has))
		return false;

	if (!profile)
		return test->where & ON_WIRE;
	return (test->where & ON_ADAPTER && profile == adapter_profiles) ||
	       (test->where & ON_PROFILES && profile->mr_pages) ||
	       (test->profile && !strcmp(test->profile, profile->name));
}

static int run_case(const struct test_case *test, const char *device)
{
	size_t prefix = str_has_prefix(device, ADAPTER_PREFIX);
	const struct adapter_profile *profile = NULL;
	struct fragbuf_usage before, after;
	int err;

	if (prefix)
		profile = adapter_find_profile(device + prefix);
	if ((prefix && !profile) || !runs_here(test, profile))
		return -ENODEV;

	env.adapter = profile ? adapter_plug(profile) : NULL;
	if (IS_ERR(env.adapter))
		return PTR_ERR(env.adapter);
	env.dev = profile ? &env.adapter->ib : devices_get(device);
	if (!env.dev)
		return -ENODEV;

	fragbuf_get_usage(&before);
	err = run_on_device(test);
	fragbuf_get_usage(&after);
	if (!(test->where & NOT_ALONE) && memcmp(&before, &after, sizeof(before))) {
		test_log("leaked %ld buffers, %ld bytes, %ld mappings, %ld MRs, %ld pinned pages",
			 after.buffers - before.buffers, after.bytes - before.bytes,
			 after.mappings - before.mappings, after.mrs - before.mrs,
			 after.pinned_pages - before.pinned_pages);
		err = -EIO;
	}

	if (profile)
		adapter_unplug(env.adapter);
	else
		ib_device_put(env.dev);
	return err;
}

static const struct test_case *find_case(const char *suite, const char *name)
{
	const struct test_case *test;
	int i;

	for (i = 0; i < ARRAY_SIZE(suites); i++)
		for (test = suites[i].cases; test->name; test++)
			if (!strcmp(suites[i].name, suite) && !strcmp(test->name, name))
				return test;
	return NULL;
}

/* Takes a line of "cases", and fails if the case does. */
static ssize_t run_write(struct file *file, const char __user *user, size_t len, loff_t *pos)
{
	char line[128] = "", suite[16], name[48], device[IB_DEVICE_NAME_MAX];
	const struct test_case *test = NULL;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (copy_from_user(line, user, min(len, sizeof(line) - 1)))
		return -EFAULT;
	if (sscanf(line, " %15[^.].%47s %63s", suite, name, device) == 3)
		test = find_case(suite, name);

	if (mutex_lock_killable(&run_mutex))
		return -EINTR;
	log[0] = '\0';
	err = test ? run_case(test, device) : -EINVAL;
	if (err && err != -EIO)
		test_log("cannot run it (error %d); \"cases\" lists what can be run", err);
	mutex_unlock(&run_mutex);
	return err ?: len;
}

static const struct file_operations run_fops = {
	.owner	= THIS_MODULE,
	.write	= run_write,
};

static void show_case(struct seq_file *seq, const char *suite, const struct test_case *test)
{
	const struct adapter_profile *profile;
	struct ib_device *dev;
	unsigned int i;

	for (i = 0; runs_here(test, NULL) && (dev = devices_get_nth(i)); i++) {
		seq_printf(seq, "%s.%s %s\n", suite, test->name, dev_name(&dev->dev));
		ib_device_put(dev);
	}
	for (profile = adapter_profiles; profile->name; profile++)
		if (adapter_usable(profile) && runs_here(test, profile))
			seq_printf(seq, "%s.%s %s%s\n", suite, test->name, ADAPTER_PREFIX,
				   profile->name);
}

static int cases_show(struct seq_file *seq, void *unused)
{
	const struct test_case *test;
	int i;

	for (i = 0; i < ARRAY_SIZE(suites); i++)
		for (test = suites[i].cases; test->name; test++)
			show_case(seq, suites[i].name, test);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(cases);

static int log_show(struct seq_file *seq, void *unused)
{
	if (mutex_lock_killable(&run_mutex))
		return -EINTR;
	seq_puts(seq, log);
	mutex_unlock(&run_mutex);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(log);

void harness_init(struct dentry *dir)
{
	debugfs_create_file("cases", 0400, dir, NULL, &cases_fops);
	debugfs_create_file("run", 0200, dir, NULL, &run_fops);
	debugfs_create_file("log", 0400, dir, NULL, &log_fops);
	debugfs_create_u64("seed", 0600, dir, &seed_setting);
	debugfs_create_u32("calls", 0600, dir, &calls_setting);
}
