// SPDX-License-Identifier: GPL-2.0
/* Absent if: ibdev_to_node */
#include <rdma/ib_verbs.h>

void *probe = ibdev_to_node;
