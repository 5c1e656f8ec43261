// SPDX-License-Identifier: GPL-2.0
/* Absent if: copy_splice_read */
#include <linux/fs.h>

void *probe = copy_splice_read;
