// SPDX-License-Identifier: GPL-2.0
/* Absent if: too few arguments */
#include <linux/mm.h>

/* The vmas argument went in the release that refuses long-term writes to files. */
long probe(struct page **pages)
{
	return pin_user_pages(0, 1, 0, pages);
}
