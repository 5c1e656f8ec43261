// SPDX-License-Identifier: GPL-2.0
/* Absent if: incompatible.*pointer */
#include <rdma/ib_verbs.h>

int create(struct ib_cq *cq, const struct ib_cq_init_attr *attr, struct ib_udata *udata);

const struct ib_device_ops probe = { .create_cq = create };
