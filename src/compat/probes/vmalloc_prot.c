// SPDX-License-Identifier: GPL-2.0
/* Absent if: too many arguments|macro.*passed 3|undeclared */
#include <linux/mm.h>
#include <linux/vmalloc.h>

/* The result is unused: where this is a macro that fails, clang would object to that use too. */
void probe(void)
{
	__vmalloc(1, GFP_KERNEL, PAGE_KERNEL);
}
