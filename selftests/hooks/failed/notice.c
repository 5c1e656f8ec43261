// SPDX-License-Identifier: GPL-2.0
/*
 * What fragbuf_test.ko is made of if the hooks do not compile for a kernel. DKMS installs all of
 * a package's modules or none, so there has to be one.
 */
#include <linux/module.h>

static int __init notice_init(void)
{
	pr_err(KBUILD_MODNAME ": the hooks did not compile for this kernel; see DKMS's make.log\n");
	return -ENOPKG;
}
module_init(notice_init);

MODULE_DESCRIPTION("Says that fragbuf's test hooks did not compile");
MODULE_LICENSE("GPL");
MODULE_VERSION(FRAGBUF_VERSION);
