// SPDX-License-Identifier: GPL-2.0
/* Absent if: IBK_SG_GAPS_REG */
#include <rdma/ib_verbs.h>

u64 probe = IBK_SG_GAPS_REG;
