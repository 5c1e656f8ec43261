// SPDX-License-Identifier: GPL-2.0
/* Absent if: dma_coherent */
#include <linux/device.h>

void probe(struct device *dev)
{
	dev->dma_coherent = false;
}
