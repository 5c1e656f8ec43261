// SPDX-License-Identifier: GPL-2.0
/* Absent if: unpin_user_page_range_dirty_lock */
#include <linux/mm.h>

void *probe = unpin_user_page_range_dirty_lock;
