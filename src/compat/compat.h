/* SPDX-License-Identifier: GPL-2.0 */
/* Makes every supported kernel look like the newest. HAVE_* come from probes/. */
#ifndef FRAGBUF_COMPAT_COMPAT_H
#define FRAGBUF_COMPAT_COMPAT_H

#include <linux/dma-mapping.h>
#include <linux/export.h>
#include <linux/highmem.h>
#include <linux/stringify.h>
#include <linux/uio.h>
#include <linux/vmalloc.h>
#include <rdma/ib_verbs.h>
#include <fragbuf/abi.h>

#include "fragbuf-probes.h"

/* A copy inside a client exports nothing, and goes by a name of its own. */
#ifdef FRAGBUF_VENDORED
#undef EXPORT_SYMBOL_GPL
#define EXPORT_SYMBOL_GPL(symbol) static_assert(sizeof(#symbol))
#else
#define FRAGBUF_INSTANCE fragbuf
#endif
#define FRAGBUF_NAME __stringify(FRAGBUF_INSTANCE)

/* See <fragbuf/abi.h>. No kernel without namespaces has had a client of 0.1.0. */
#if defined(EXPORT_SYMBOL_NS_GPL) && !defined(FRAGBUF_VENDORED)
#ifdef HAVE_BARE_NAMESPACE
#define fragbuf_export(symbol, space) EXPORT_SYMBOL_NS_GPL(symbol, space)
#else
#define fragbuf_export(symbol, space) EXPORT_SYMBOL_NS_GPL(symbol, __stringify(space))
#endif
#undef EXPORT_SYMBOL_GPL
#define EXPORT_SYMBOL_GPL(symbol) fragbuf_export(symbol, __FRAGBUF_NAMESPACE)
#endif

#ifdef HAVE_VMALLOC_PROT
#define __vmalloc(size, gfp) __vmalloc(size, gfp, PAGE_KERNEL)
#endif

#ifndef HAVE_USER_BACKED_ITER
#define user_backed_iter(iter) iter_is_iovec(iter)
#endif

#ifndef HAVE_ITER_PIPE
#define iov_iter_is_pipe(iter) ((void)(iter), false)
#endif

#ifndef HAVE_ITER_XARRAY
#define iov_iter_is_xarray(iter) ((void)(iter), false)
#endif

#ifndef HAVE_ITER_FOLIOQ
#define iov_iter_is_folioq(iter) ((void)(iter), false)
#endif

#ifndef HAVE_IBDEV_TO_NODE
static inline int ibdev_to_node(struct ib_device *dev)
{
	return dev->dev.parent ? dev_to_node(dev->dev.parent) : NUMA_NO_NODE;
}
#endif

/*
 * dma_need_sync() does not tell cache maintenance from a copy to a bounce buffer,
 * and only the first minds who shares a cache line. The flag exists wherever the
 * architecture has any.
 */
static inline bool fragbuf_dma_coherent(const struct device *dev)
{
#ifdef HAVE_DMA_COHERENT_FLAG
	return dev->dma_coherent;
#else
	return true;
#endif
}

/* Whether the CPU caches a vmalloc address apart from the page behind it. */
static inline bool fragbuf_vmap_aliases(void)
{
#ifdef ARCH_IMPLEMENTS_FLUSH_KERNEL_VMAP_RANGE
	return true;
#else
	return false;
#endif
}

/* An IOMMU marks the first entry of a list that it bounces, and unmapping leaves that mark. */
static inline void fragbuf_sg_clear_dma_flags(struct scatterlist *sg)
{
#ifdef CONFIG_NEED_SG_DMA_FLAGS
	sg->dma_flags = 0;
#endif
}

#ifndef HAVE_P2P_DMA_SUPPORTED
#define ib_dma_pci_p2p_dma_supported(dev) ((void)(dev), false)
#endif

static inline bool fragbuf_has_sg_gaps(const struct ib_device *dev)
{
#ifdef HAVE_KERNEL_CAP_FLAGS
	return dev->attrs.kernel_cap_flags & IBK_SG_GAPS_REG;
#else
	return dev->attrs.device_cap_flags & IB_DEVICE_SG_GAPS_REG;
#endif
}

#endif /* FRAGBUF_COMPAT_COMPAT_H */
