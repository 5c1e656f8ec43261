// SPDX-License-Identifier: GPL-2.0
/*
 * Lists the cases in debugfs, and runs the one that is asked for.
 *
 * A case names the devices that it is for, and what else it needs. Each pair of
 * a case and one of its devices is in "cases", or in "left_out" with the reason.
 */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <fragbuf/stats.h>

#include "adapter/adapter.h"
#include "compat/selftests.h"
#include "harness.h"
#include "hooks/devices.h"
#include "mlx5.h"
#include "suites.h"

#define ADAPTER_PREFIX	"edu:"
/* The first two profiles are one with SG_GAPS and one without. */
#define MAIN_PROFILES	2

#define DECLARE_TABLES(list)	extern const struct test_case list
#define CASES_OF(part, file)	part##_##file##_cases[]
#define LIST_SUITE(part, file)	{ .name = #part "/" #file, .cases = part##_##file##_cases }

/* Kbuild defines FOR_EACH_SUITE(), as a list with commas. */
DECLARE_TABLES(FOR_EACH_SUITE(CASES_OF));

static const struct {
	const char *name;
	const struct test_case *cases;
} suites[] = {
	FOR_EACH_SUITE(LIST_SUITE)
};

/* One case runs at a time. */
static DEFINE_MUTEX(run_mutex);
static u64 seed_setting = 1;
static u32 calls_setting = 100000;
static bool all_profiles = true;

static bool is_named(const struct test_case *test, const struct adapter_profile *profile)
{
	return test->profile && !strcmp(test->profile, profile->name);
}

static bool is_for_device(const struct test_case *test, struct ib_device *dev)
{
	if (test->where & ON_WIRE)
		return true;
	if (!(test->where & ON_MODEL) || !model_get(dev))
		return false;
	model_put();
	return true;
}

static bool is_for(const struct test_case *test, const struct adapter_profile *profile)
{
	if (is_named(test, profile))
		return true;
	if (test->where & ON_PROFILES || (test->where & ON_VARIED && profile->varied))
		return all_profiles || test->where & (IF_BOUNCE | IF_IOMMU) ||
		       profile < adapter_profiles + MAIN_PROFILES || profile->noncoherent;
	return test->where & ON_ADAPTER && profile == adapter_profiles;
}

/* Returns NULL if the case can run. Either @profile or @dev is NULL. */
static const char *why_left_out(const struct test_case *test,
				const struct adapter_profile *profile, struct ib_device *dev)
{
	bool real_dma = profile ? !profile->virt_dma : !ib_uses_virt_dma(dev);
	bool can_ask = real_dma && adapter_usable(adapter_profiles);
	enum dma_setup dma = can_ask ? adapter_dma_setup() : DMA_DIRECT;
	const struct {
		unsigned int flag;
		bool met;
		const char *reason;
	} conditions[] = {
		{ IF_REAL_DMA, real_dma, "needs a device that uses the DMA API" },
		{ IF_BOUNCE, dma == DMA_BOUNCE, "needs DMA through swiotlb" },
		{ IF_NO_BOUNCE, dma != DMA_BOUNCE, "needs DMA that does not bounce" },
		{ IF_IOMMU, dma == DMA_IOMMU, "needs DMA through an IOMMU" },
		{ IF_FAULTS, IS_ENABLED(CONFIG_FAILSLAB), "needs CONFIG_FAILSLAB" },
		{ IF_PIPE_ITER, __is_defined(HAVE_ITER_PIPE), "needs a kernel with ITER_PIPE" },
		{ IF_P2PDMA, IS_ENABLED(CONFIG_PCI_P2PDMA), "needs CONFIG_PCI_P2PDMA" },
	};
	int i;

	if (profile && !adapter_usable(profile))
		return adapter_why_unusable(profile);
	if (profile && !profile->mr_pages && !is_named(test, profile))
		return "needs fast registration";
	for (i = 0; i < ARRAY_SIZE(conditions); i++)
		if (test->where & conditions[i].flag && !conditions[i].met)
			return conditions[i].reason;
	return NULL;
}

static int run_and_count(const struct test_case *test)
{
	struct fragbuf_usage before, after;
	int err;

	fragbuf_get_usage(&before);
	env.calls = calls_setting;
	err = test_run(test, seed_setting);
	fragbuf_get_usage(&after);
	if (test->where & NOT_ALONE || !memcmp(&before, &after, sizeof(before)))
		return err;

	test_log("leaked %ld buffers, %ld bytes, %ld mappings, %ld MRs, %ld pinned pages",
		 after.buffers - before.buffers, after.bytes - before.bytes,
		 after.mappings - before.mappings, after.mrs - before.mrs,
		 after.pinned_pages - before.pinned_pages);
	test_log("and %ld I/Os, %ld stuck MRs, %ld regions", after.ios - before.ios,
		 after.stuck_mrs - before.stuck_mrs, after.regions - before.regions);
	return -EIO;
}

static int run_on_adapter(const struct test_case *test, const char *name)
{
	const struct adapter_profile *profile = adapter_find_profile(name);
	int err;

	if (!profile || !is_for(test, profile) || why_left_out(test, profile, NULL))
		return -ENODEV;
	env.adapter = adapter_plug(profile);
	if (IS_ERR(env.adapter))
		return PTR_ERR(env.adapter);
	env.dev = &env.adapter->ib;
	err = run_and_count(test);
	adapter_unplug(env.adapter);
	return err;
}

static int run_on_wire(const struct test_case *test, const char *name)
{
	int err = -ENODEV;

	env.adapter = NULL;
	env.dev = devices_get(name);
	if (!env.dev)
		return -ENODEV;
	env.model = model_get(env.dev);
	if (is_for_device(test, env.dev) && !why_left_out(test, NULL, env.dev))
		err = run_and_count(test);
	/* A case that has failed to revive the model has no device. */
	if (env.dev)
		ib_device_put(env.dev);
	if (env.model) {
		if (restore_model()) {
			test_log("the model does not come back");
			err = -EIO;
		}
		model_put();
		env.model = NULL;
	}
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

/* Takes a line of "cases", and fails if the case fails or leaves itself out. */
static ssize_t run_write(struct file *file, const char __user *user, size_t len, loff_t *pos)
{
	char line[160] = "", suite[32], name[64], device[IB_DEVICE_NAME_MAX];
	const struct test_case *test = NULL;
	int err;

	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (copy_from_user(line, user, min(len, sizeof(line) - 1)))
		return -EFAULT;
	if (sscanf(line, " %31[^.].%63s %63s", suite, name, device) == 3)
		test = find_case(suite, name);

	if (mutex_lock_killable(&run_mutex))
		return -EINTR;
	test_clear_log();
	if (!test)
		err = -EINVAL;
	else if (str_has_prefix(device, ADAPTER_PREFIX))
		err = run_on_adapter(test, device + strlen(ADAPTER_PREFIX));
	else
		err = run_on_wire(test, device);
	if (err && err != -EIO && err != -ECANCELED)
		test_log("cannot run it (error %d); \"cases\" lists what can be run", err);
	mutex_unlock(&run_mutex);
	return err ?: len;
}

static const struct file_operations run_fops = {
	.owner	= THIS_MODULE,
	.write	= run_write,
};

static void show_case(struct seq_file *seq, const char *suite, const struct test_case *test,
		      bool left_out)
{
	const struct adapter_profile *profile;
	struct ib_device *dev;
	const char *reason;
	unsigned int i;

	for (i = 0; (dev = devices_get_nth(i)); i++) {
		reason = why_left_out(test, NULL, dev);
		if (is_for_device(test, dev) && left_out == !!reason)
			seq_printf(seq, "%s.%s %s%s%s\n", suite, test->name, dev_name(&dev->dev),
				   reason ? " " : "", reason ?: "");
		ib_device_put(dev);
	}
	for (profile = adapter_profiles; profile->name; profile++) {
		if (!is_for(test, profile))
			continue;
		reason = why_left_out(test, profile, NULL);
		if (left_out == !!reason)
			seq_printf(seq, "%s.%s %s%s%s%s\n", suite, test->name, ADAPTER_PREFIX,
				   profile->name, reason ? " " : "", reason ?: "");
	}
}

static int show_cases(struct seq_file *seq, bool left_out)
{
	const struct test_case *test;
	int i;

	for (i = 0; i < ARRAY_SIZE(suites); i++)
		for (test = suites[i].cases; test->name; test++)
			if (!(test->where & DRIVEN))
				show_case(seq, suites[i].name, test, left_out);
	return 0;
}

static int cases_show(struct seq_file *seq, void *unused)
{
	return show_cases(seq, false);
}
DEFINE_SHOW_ATTRIBUTE(cases);

static int left_out_show(struct seq_file *seq, void *unused)
{
	return show_cases(seq, true);
}
DEFINE_SHOW_ATTRIBUTE(left_out);

static int log_show(struct seq_file *seq, void *unused)
{
	if (mutex_lock_killable(&run_mutex))
		return -EINTR;
	seq_puts(seq, test_read_log());
	mutex_unlock(&run_mutex);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(log);

void suites_init(struct dentry *dir)
{
	debugfs_create_file("cases", 0400, dir, NULL, &cases_fops);
	debugfs_create_file("left_out", 0400, dir, NULL, &left_out_fops);
	debugfs_create_file("run", 0200, dir, NULL, &run_fops);
	debugfs_create_file("log", 0400, dir, NULL, &log_fops);
	debugfs_create_u64("seed", 0600, dir, &seed_setting);
	debugfs_create_u32("calls", 0600, dir, &calls_setting);
	debugfs_create_bool("all_profiles", 0600, dir, &all_profiles);
}
