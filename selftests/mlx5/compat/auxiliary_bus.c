// SPDX-License-Identifier: GPL-2.0
/* The kernel's auxiliary bus as a module, for a kernel that was built without it. */
#include <base/auxiliary.c>

static int __init bus_init(void)
{
	auxiliary_bus_init();
	return 0;
}
module_init(bus_init);

MODULE_DESCRIPTION("The auxiliary bus, for mlx5_ib in a test guest");
MODULE_LICENSE("GPL");
