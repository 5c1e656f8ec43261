// SPDX-License-Identifier: GPL-2.0
/* Absent if: dev_assign_dma_coherent */
#include <linux/device.h>

void *probe = dev_assign_dma_coherent;
