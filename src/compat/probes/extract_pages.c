// SPDX-License-Identifier: GPL-2.0
/* Absent if: iov_iter_extract_pages */
#include <linux/uio.h>

void *probe = iov_iter_extract_pages;
