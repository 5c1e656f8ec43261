/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_REGION_H
#define _FRAGBUF_REGION_H

#include <fragbuf/io.h>

struct fragbuf_region;

/**
 * DOC: Regions
 *
 * A region is memory that is pinned and mapped once, for many I/Os on any CPUs and
 * any PDs of its device. Each I/O still has MRs of its own. A pinned
 * region may outlive its device, and can then only be freed.
 */

struct fragbuf_region *__fragbuf_region_pin(struct ib_device *dev, struct iov_iter *iter,
					    size_t max_len, enum dma_data_direction dir, gfp_t gfp,
					    const char *module);
struct fragbuf_region *__fragbuf_region_adopt(struct ib_device *dev, struct scatterlist *sgl,
					      u32 dma_nents, enum dma_data_direction dir, gfp_t gfp,
					      const char *module);

/**
 * fragbuf_region_pin() - pin and map an iterator's memory for the long term
 * @dev: the device
 * @iter: the memory; advanced on success, untouched otherwise
 * @max_len: the most to take. It takes that or all of @iter, whichever is less.
 * @dir: %DMA_TO_DEVICE for a source iterator, either of the others for a
 *	destination. I/Os on a %DMA_BIDIRECTIONAL region can go both ways.
 * @gfp: must allow blocking
 *
 * User pages count against the caller's %RLIMIT_MEMLOCK. A large folio counts in
 * full, and once for all of the caller's regions that lie in it. The caller must
 * keep kernel memory allocated until the region is freed.
 *
 * Context: May sleep.
 * Return: The region; -EINVAL for no bytes, a wrong @dir or @gfp, vmalloc memory on
 * a CPU whose caches alias, or as fragbuf_io_add_iter(); -E2BIG above
 * %FRAGBUF_MAX_SIZE; -ENOMEM, also above the memory-lock limit, or -EPERM if that
 * is 0; -EFAULT, also for a destination in a shared mapping of a file that is
 * written back; -EOPNOTSUPP for DAX; -EREMOTEIO for peer-to-peer pages; -EINTR; or
 * -ENODEV once the device is being removed.
 */
static inline struct fragbuf_region * __must_check
fragbuf_region_pin(struct ib_device *dev, struct iov_iter *iter, size_t max_len,
		   enum dma_data_direction dir, gfp_t gfp)
{
	return __fragbuf_region_pin(dev, iter, max_len, dir, gfp, KBUILD_MODNAME);
}

/**
 * fragbuf_region_adopt() - make a region of a list that is mapped already
 * @dev: the device that it is mapped for
 * @sgl: the list, whose DMA addresses and lengths are copied. The caller syncs it,
 *	and unmaps it once the region is freed.
 * @dma_nents: its entries, as mapped
 * @dir: the direction of the mapping
 * @gfp: must allow blocking
 *
 * Context: May sleep.
 * Return: The region; -EINVAL for no bytes, a list that is shorter, or a wrong @dir
 * or @gfp; -E2BIG above %FRAGBUF_MAX_SIZE; -ENOMEM; or -ENODEV.
 */
static inline struct fragbuf_region * __must_check
fragbuf_region_adopt(struct ib_device *dev, struct scatterlist *sgl, u32 dma_nents,
		     enum dma_data_direction dir, gfp_t gfp)
{
	return __fragbuf_region_adopt(dev, sgl, dma_nents, dir, gfp, KBUILD_MODNAME);
}

/**
 * fragbuf_io_map_region() - give an I/O part of a region, instead of adding and mapping
 * @io: an empty I/O
 * @region: a region of the I/O's device
 * @offset: where the part starts
 * @len: its length, at least 1
 * @dir: the region's direction, or any on a %DMA_BIDIRECTIONAL one
 *
 * The CPU must leave the part alone until the I/O is finished. Finishing such an
 * I/O never sleeps.
 *
 * Context: Any context.
 * Return: 0; -EINVAL for a bad range or @dir, another device's region, or as
 * fragbuf_io_map(); -EMSGSIZE if @len exceeds the I/O's max_len; -ENODEV once the
 * device is being removed; or -EBUSY. Behind a bounce buffer also -ENOMEM, which
 * can be retried, and -EMSGSIZE for more than max_parts parts.
 */
int __must_check fragbuf_io_map_region(struct fragbuf_io *io, struct fragbuf_region *region,
				       size_t offset, size_t len, enum dma_data_direction dir);

/**
 * fragbuf_region_free() - unmap a region, and dirty and unpin its user pages
 * @region: the region, %NULL or an error pointer. The caller keeps new I/Os from
 *	starting on it meanwhile.
 *
 * Context: May sleep, and may lock its pages.
 * Return: 0; or -EBUSY, changing nothing, while an I/O is on it.
 */
int fragbuf_region_free(struct fragbuf_region *region);

#endif /* _FRAGBUF_REGION_H */
