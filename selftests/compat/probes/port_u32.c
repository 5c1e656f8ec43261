// SPDX-License-Identifier: GPL-2.0
/* Absent if: incompatible.*pointer */
#include <rdma/ib_verbs.h>

int query(struct ib_device *dev, u32 port, struct ib_port_attr *attr);

const struct ib_device_ops probe = { .query_port = query };
