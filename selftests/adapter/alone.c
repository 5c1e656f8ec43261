// SPDX-License-Identifier: GPL-2.0
/* fragbuf_adapter.ko: the test adapter without the cases, for the benchmark. */
#include <linux/debugfs.h>
#include <linux/module.h>

#include "adapter.h"

static struct dentry *dir;

static int __init alone_init(void)
{
	int err;

	dir = debugfs_create_dir(KBUILD_MODNAME, NULL);
	err = adapter_init(dir);
	if (err)
		debugfs_remove_recursive(dir);
	return err;
}
module_init(alone_init);

static void __exit alone_exit(void)
{
	debugfs_remove_recursive(dir);
	adapter_exit();
}
module_exit(alone_exit);

MODULE_DESCRIPTION("fragbuf's test adapter");
MODULE_LICENSE("GPL");
