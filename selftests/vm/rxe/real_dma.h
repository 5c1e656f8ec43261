/* SPDX-License-Identifier: GPL-2.0 */
/* Comes before each file of the kernel's rxe driver, and turns five calls to real_dma.c. */
#ifndef FRAGBUF_REAL_DMA_H
#define FRAGBUF_REAL_DMA_H

#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

int rxe_dma_register(struct ib_device *dev, const char *name, struct device *none);
void *rxe_dma_to_ptr(u64 dma);
struct ib_umem *rxe_dma_umem_get(struct ib_device *dev, unsigned long addr, size_t size,
				 int access);
struct ib_device *rxe_dma_by_netdev(struct net_device *ndev, enum rdma_driver_id id);

#define ib_register_device		rxe_dma_register
#define ib_virt_dma_to_ptr		rxe_dma_to_ptr
#define ib_virt_dma_to_page(dma)	virt_to_page(rxe_dma_to_ptr(dma))
#define ib_umem_get			rxe_dma_umem_get
#define ib_device_get_by_netdev		rxe_dma_by_netdev

#endif /* FRAGBUF_REAL_DMA_H */
