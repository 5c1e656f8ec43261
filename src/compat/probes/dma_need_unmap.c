// SPDX-License-Identifier: GPL-2.0
/* Absent if: dma_need_unmap */
#include <linux/dma-mapping.h>

void *probe = dma_need_unmap;
