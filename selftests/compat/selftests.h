/* SPDX-License-Identifier: GPL-2.0 */
/* The differences between kernels that only the tests and benchmarks meet. */
#ifndef FRAGBUF_COMPAT_SELFTESTS_H
#define FRAGBUF_COMPAT_SELFTESTS_H

#include <linux/fs.h>
#include <linux/fs_struct.h>
#include <linux/kthread.h>
#include <linux/mm_types.h>
#include <linux/pipe_fs_i.h>
#include <linux/sched.h>
#include <linux/dma-map-ops.h>

#include "compat/compat.h"
#include "selftests-probes.h"

#ifdef HAVE_PORT_U32
#define ib_port_t u32
#else
#define ib_port_t u8
#endif

#ifndef HAVE_KTHREAD_EXIT
#define kthread_complete_and_exit complete_and_exit
#endif

#ifndef HAVE_COPY_SPLICE_READ
#define copy_splice_read generic_file_splice_read
#endif

#ifndef EMPTY_VMA_FLAGS
#define EMPTY_VMA_FLAGS 0
#endif

/* For where a kernel thread sees no files by itself. */
#ifndef scoped_with_init_fs
#define scoped_with_init_fs()
#endif

static inline void offer_sg_gaps(struct ib_device_attr *attr)
{
#ifdef HAVE_KERNEL_CAP_FLAGS
	attr->kernel_cap_flags |= IBK_SG_GAPS_REG;
#else
	attr->device_cap_flags |= IB_DEVICE_SG_GAPS_REG;
#endif
}

/* Whether the architecture can have a device that does not see the CPU's caches. */
#if defined(CONFIG_ARCH_HAS_SYNC_DMA_FOR_DEVICE) || defined(CONFIG_ARCH_HAS_SYNC_DMA_FOR_CPU) || \
	defined(CONFIG_ARCH_HAS_SYNC_DMA_FOR_CPU_ALL)
#define HAS_NONCOHERENT_DMA 1
#endif

/* Does nothing where the architecture has only coherent DMA. */
static inline void set_dma_coherent(struct device *dev, bool coherent)
{
#if defined(HAS_NONCOHERENT_DMA) && defined(HAVE_DMA_COHERENT_ACCESSORS)
	dev_assign_dma_coherent(dev, coherent);
	dev_clear_dma_skip_sync(dev);
#elif defined(HAS_NONCOHERENT_DMA)
	dev->dma_coherent = coherent;
#ifdef CONFIG_DMA_NEED_SYNC
	dev->dma_skip_sync = false;
#endif
#endif
}

/* Makes this task's @nth fault point from now fail. Returns what the last count had left. */
static inline unsigned int fail_nth(unsigned int nth)
{
#ifdef CONFIG_FAULT_INJECTION
	return xchg(&current->fail_nth, nth);
#else
	return 0;
#endif
}

/* Subjects this task to the fault points that have task-filter set. */
static inline void make_it_fail(bool fail)
{
#ifdef CONFIG_FAULT_INJECTION
	current->make_it_fail = fail;
#endif
}

/* Each of these makes an iterator, or returns false if the kernel has no such type. */
static inline bool try_iter_ubuf(struct iov_iter *iter, int rw, void __user *addr, size_t len)
{
#ifdef HAVE_USER_BACKED_ITER
	iov_iter_ubuf(iter, rw, addr, len);
#endif
	return __is_defined(HAVE_USER_BACKED_ITER);
}

static inline bool try_iter_xarray(struct iov_iter *iter, int rw, struct xarray *pages,
				   loff_t start, size_t len)
{
#ifdef HAVE_ITER_XARRAY
	iov_iter_xarray(iter, rw, pages, start, len);
#endif
	return __is_defined(HAVE_ITER_XARRAY);
}

static inline bool try_iter_pipe(struct iov_iter *iter, struct pipe_inode_info *pipe, size_t len)
{
#ifdef HAVE_ITER_PIPE
	iov_iter_pipe(iter, READ, pipe, len);
#endif
	return __is_defined(HAVE_ITER_PIPE);
}

#ifdef HAVE_ITER_FOLIOQ
#include <linux/folio_queue.h>

/* Returns one allocation, for kvfree(), or NULL. */
static inline void *folioq_of_pages(struct page **pages, size_t count)
{
	struct folio_queue *queue, *tail;
	size_t i;

	queue = kvcalloc(count / folioq_nr_slots(NULL) + 1, sizeof(*queue), GFP_KERNEL);
	for (tail = queue, i = 0; queue && i < count; i++) {
		if (folioq_full(tail)) {
			tail->next = tail + 1;
			tail[1].prev = tail;
			tail++;
		}
		folioq_append(tail, page_folio(pages[i]));
	}
	return queue;
}

static inline bool try_iter_folioq(struct iov_iter *iter, int rw, void *queue, size_t start,
				   size_t len)
{
	iov_iter_folio_queue(iter, rw, queue, 0, 0, start + len);
	iov_iter_advance(iter, start);
	return true;
}
#else
static inline void *folioq_of_pages(struct page **pages, size_t count)
{
	return ZERO_SIZE_PTR;
}

static inline bool try_iter_folioq(struct iov_iter *iter, int rw, void *queue, size_t start,
				   size_t len)
{
	return false;
}
#endif

static inline void set_pipe_slots(struct pipe_inode_info *pipe, unsigned int slots)
{
#ifdef HAVE_PIPE_RING
	pipe->ring_size = slots;
	pipe->max_usage = slots;
#else
	pipe->buffers = slots;
#endif
}

#endif /* FRAGBUF_COMPAT_SELFTESTS_H */
