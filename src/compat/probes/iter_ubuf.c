// SPDX-License-Identifier: GPL-2.0
/* Absent if: ITER_UBUF */
#include <linux/uio.h>

int probe = ITER_UBUF;
