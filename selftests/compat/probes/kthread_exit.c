// SPDX-License-Identifier: GPL-2.0
/* Absent if: kthread_complete_and_exit */
#include <linux/kthread.h>

void *probe = kthread_complete_and_exit;
