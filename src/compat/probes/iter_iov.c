// SPDX-License-Identifier: GPL-2.0
/* Absent if: iter_iov|integer */
#include <linux/uio.h>

const void *probe(struct iov_iter *iter)
{
	return iter_iov(iter);
}
