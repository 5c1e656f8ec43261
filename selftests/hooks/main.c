// SPDX-License-Identifier: GPL-2.0
/* fragbuf_test.ko: the debugfs hooks. */
#include <linux/debugfs.h>
#include <linux/module.h>

#include "devices.h"
#include "hooks.h"

static struct dentry *dir;

static int __init fragbuf_test_init(void)
{
	int err;

	err = devices_init(hooks_device_gone);
	if (err)
		return err;

	dir = debugfs_create_dir(KBUILD_MODNAME, NULL);
	hooks_init(dir);
	return 0;
}
module_init(fragbuf_test_init);

static void __exit fragbuf_test_exit(void)
{
	debugfs_remove_recursive(dir);
	devices_exit();
	hooks_exit();
}
module_exit(fragbuf_test_exit);

MODULE_DESCRIPTION("Test hooks for fragbuf");
MODULE_LICENSE("GPL");
MODULE_VERSION(FRAGBUF_VERSION);
