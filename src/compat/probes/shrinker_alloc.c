// SPDX-License-Identifier: GPL-2.0
/* Absent if: shrinker_alloc */
#include <linux/mm.h>

void *probe = shrinker_alloc;
