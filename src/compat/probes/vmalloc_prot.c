// SPDX-License-Identifier: GPL-2.0
/* Absent if: too many arguments|macro.*passed 3|undeclared */
#include <linux/mm.h>
#include <linux/vmalloc.h>

void *probe(void)
{
	return __vmalloc(1, GFP_KERNEL, PAGE_KERNEL);
}
