// SPDX-License-Identifier: GPL-2.0
/* Absent if: iov_iter_get_pages_alloc2 */
#include <linux/uio.h>

void *probe = iov_iter_get_pages_alloc2;
