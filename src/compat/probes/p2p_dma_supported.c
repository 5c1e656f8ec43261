// SPDX-License-Identifier: GPL-2.0
/* Absent if: ib_dma_pci_p2p_dma_supported */
#include <rdma/ib_verbs.h>

void *probe = ib_dma_pci_p2p_dma_supported;
