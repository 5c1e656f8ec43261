/* SPDX-License-Identifier: GPL-2.0 */
/* Comes before each file of the kernel's rxe driver, and turns four calls to real_dma.c. */
#ifndef FRAGBUF_REAL_DMA_H
#define FRAGBUF_REAL_DMA_H

#include <rdma/ib_umem.h>
#include <rdma/ib_verbs.h>

extern struct ib_device rxe_without_dma;

int rxe_dma_register(struct ib_device *dev, const char *name);
void *rxe_dma_to_ptr(u64 dma);

#define ib_register_device(dev, name, dma_device) rxe_dma_register(dev, name)
#define ib_virt_dma_to_ptr(dma)		rxe_dma_to_ptr(dma)
#define ib_virt_dma_to_page(dma)	virt_to_page(rxe_dma_to_ptr(dma))
#define ib_umem_get(dev, ...)		ib_umem_get(&rxe_without_dma, __VA_ARGS__)

#endif /* FRAGBUF_REAL_DMA_H */
