// SPDX-License-Identifier: GPL-2.0
/* Absent if: ib_verbs.h|ib_uses_virt_dma */
#include <rdma/ib_verbs.h>

/* Required: this kernel is too old: fragbuf needs Linux 5.10 or a backport of its DMA API */
void *probe = ib_uses_virt_dma;
