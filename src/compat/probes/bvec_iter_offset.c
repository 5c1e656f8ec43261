// SPDX-License-Identifier: GPL-2.0
/* Absent if: bi_offset */
#include <linux/bvec.h>

struct bvec_iter probe = { .bi_offset = 1 };
