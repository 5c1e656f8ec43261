// SPDX-License-Identifier: GPL-2.0
/* Absent if: per_cpu_pageset */
#include <linux/mmzone.h>

size_t probe = offsetof(struct zone, per_cpu_pageset);
