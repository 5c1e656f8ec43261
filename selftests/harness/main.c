// SPDX-License-Identifier: GPL-2.0
/* fragbuf_cases.ko: the in-kernel cases and the test adapter. */
#include <linux/debugfs.h>
#include <linux/module.h>

#include "adapter/adapter.h"
#include "fragmenter.h"
#include "hooks/devices.h"
#include "suites.h"

static struct dentry *dir;

static int __init fragbuf_cases_init(void)
{
	int err;

	err = devices_init(NULL);
	if (err)
		return err;

	dir = debugfs_create_dir(KBUILD_MODNAME, NULL);
	err = adapter_init(dir);
	if (err) {
		debugfs_remove_recursive(dir);
		devices_exit();
		return err;
	}
	suites_init(dir);
	fragmenter_init(dir);
	return 0;
}
module_init(fragbuf_cases_init);

static void __exit fragbuf_cases_exit(void)
{
	debugfs_remove_recursive(dir);
	adapter_exit();
	devices_exit();
	release_fragments();
	/* A timer's callback may still be on its way out. */
	synchronize_rcu();
}
module_exit(fragbuf_cases_exit);

MODULE_DESCRIPTION("Self-tests for fragbuf");
MODULE_LICENSE("GPL");
MODULE_VERSION(FRAGBUF_VERSION);
