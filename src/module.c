// SPDX-License-Identifier: GPL-2.0
/* What makes fragbuf.ko a module; a client that vendors the sources leaves it out. */
#include <linux/module.h>
#include <fragbuf/vendor.h>

static int __init fragbuf_module_init(void)
{
	return __fragbuf_init();
}
module_init(fragbuf_module_init);

static void __exit fragbuf_module_exit(void)
{
	__fragbuf_exit();
}
module_exit(fragbuf_module_exit);

MODULE_DESCRIPTION("RDMA buffers for in-kernel filesystem clients");
MODULE_LICENSE("GPL");
MODULE_VERSION(FRAGBUF_VERSION);
MODULE_INFO(rdma_stack, FRAGBUF_RDMA_STACK);
