// SPDX-License-Identifier: GPL-2.0
/* Absent if: user_backed_iter */
#include <linux/uio.h>

void *probe = user_backed_iter;
