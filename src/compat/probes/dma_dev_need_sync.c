// SPDX-License-Identifier: GPL-2.0
/* Absent if: dma_dev_need_sync */
#include <linux/dma-mapping.h>

void *probe = dma_dev_need_sync;
