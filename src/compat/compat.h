/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Makes every supported kernel look like the newest. The HAVE_* macros come from probes/.
 *
 * A probe also fails on a future kernel that renames the thing. So the code for "absent"
 * must be safe on any kernel, or use something that only older kernels have, or #error.
 */
#ifndef FRAGBUF_COMPAT_COMPAT_H
#define FRAGBUF_COMPAT_COMPAT_H

#include <linux/dma-mapping.h>
#include <linux/export.h>
#include <linux/highmem.h>
#include <linux/moduleparam.h>
#include <linux/stringify.h>
#include <linux/uio.h>
#include <linux/vmalloc.h>
#include <rdma/ib_verbs.h>
#include <fragbuf/abi.h>

#include "fragbuf-probes.h"

/* A copy inside a client exports nothing, and goes by a name of its own. */
#ifdef FRAGBUF_VENDORED
#define EXPORT_SYMBOL_FRAGBUF(symbol) static_assert(sizeof(#symbol))
#undef MODULE_PARAM_PREFIX
#define MODULE_PARAM_PREFIX "fragbuf_"
#else
#define EXPORT_SYMBOL_FRAGBUF(symbol) EXPORT_SYMBOL_GPL(symbol)
#define FRAGBUF_INSTANCE fragbuf
#endif
#define FRAGBUF_NAME __stringify(FRAGBUF_INSTANCE)

/* Older kernels lack RDMA_DRIVER_IONIC, but its number is ABI. */
#define FRAGBUF_DRIVER_IONIC (RDMA_DRIVER_SIW + 3)

#ifndef HAVE_BVEC_ITER_OFFSET
#define fragbuf_bvec_done(iter) ((iter)->bi_bvec_done)
#else
#define fragbuf_bvec_done(iter) ((iter)->bi_offset)
#endif

#ifdef HAVE_VMALLOC_PROT
#define __vmalloc(size, gfp) __vmalloc(size, gfp, PAGE_KERNEL)
#endif

#ifndef HAVE_USER_BACKED_ITER
#ifdef HAVE_ITER_UBUF
#error "this kernel has ITER_UBUF but no user_backed_iter(), so user memory cannot be told"
#endif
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

/* Whether the CPU caches a vmalloc address apart from the page behind it. */
static inline bool fragbuf_vmap_aliases(void)
{
#if defined(ARCH_IMPLEMENTS_FLUSH_KERNEL_VMAP_RANGE) || defined(ARCH_HAS_FLUSH_KERNEL_DCACHE_PAGE)
	return true;
#elif defined(CONFIG_ARM) || defined(CONFIG_MIPS) || defined(CONFIG_PARISC)
#error "this architecture's caches can alias, but the kernel no longer says so"
#else
	return false;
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
