// SPDX-License-Identifier: GPL-2.0
/* Giving an I/O its memory: pages that it maps itself, a mapped list, or part of a region. */
#include <linux/bio.h>

#include "add.h"

/* Returns how much of @len the I/O has room for. */
static u32 room_for(const struct fragbuf_io *io, size_t len)
{
	return min_t(size_t, len, io->max_len - io->map.len);
}

/* Passes on the result of an addition. @dir is the direction of its iterator, or DMA_NONE. */
static inline ssize_t note_added(struct fragbuf_io *io, ssize_t added, enum dma_data_direction dir)
{
	if (likely(added > 0)) {
		fragbuf_io_set_state(io, FRAGBUF_IO_ADDING);
		if (dir != DMA_NONE)
			io->dir = dir;
	}
	return added;
}

ssize_t fragbuf_io_add_iter(struct fragbuf_io *io, struct iov_iter *iter, size_t max_len)
{
	enum dma_data_direction dir = fragbuf_iter_dir(iter);
	u32 len = room_for(io, min(iov_iter_count(iter), max_len));

	if (unlikely(io->state > FRAGBUF_IO_ADDING))
		return -EBUSY;
	if (unlikely(!fragbuf_can_extract(iter) || (io->dir != DMA_NONE && io->dir != dir)))
		return -EINVAL;
	if (unlikely(!len))
		return 0;

	if (fragbuf_map_first_bvec(&io->map, iter, len))
		return note_added(io, len, dir);
	return note_added(io, fragbuf_map_add_iter(&io->map, iter, len, false), dir);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_add_iter);

/* Does what fragbuf_io_add_iter() does, within what @gfp allows. */
ssize_t fragbuf_io_add_iter_gfp(struct fragbuf_io *io, struct iov_iter *iter, size_t len,
				gfp_t gfp)
{
	unsigned int scope;
	ssize_t added;

	if (!user_backed_iter(iter))
		return fragbuf_io_add_iter(io, iter, len);
	if (!gfpflags_allow_blocking(gfp))
		return -EINVAL;

	/* Faulting in user pages allocates, and takes no gfp. */
	scope = fragbuf_scope_enter(gfp);
	added = fragbuf_io_add_iter(io, iter, len);
	fragbuf_scope_exit(gfp, scope);
	return added;
}

ssize_t fragbuf_io_add_pages(struct fragbuf_io *io, struct page **pages, size_t offset, size_t len)
{
	if (unlikely(io->state > FRAGBUF_IO_ADDING))
		return -EBUSY;
	if (unlikely(!pages && len))
		return -EFAULT;

	len = room_for(io, len);
	if (len && fragbuf_within(offset, len, PAGE_SIZE) && *pages &&
	    fragbuf_map_first_run(&io->map, *pages, offset, len))
		return note_added(io, len, DMA_NONE);
	return note_added(io, fragbuf_map_add_array(&io->map, pages, offset, len), DMA_NONE);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_add_pages);

/* Adds all or nothing. The bvecs hold @len bytes from @skip on, which lies within the first. */
static int add_whole(struct fragbuf_io *io, const struct bio_vec *bvecs, u32 skip, size_t len,
		     enum dma_data_direction dir)
{
	struct iov_iter iter;
	ssize_t added;

	if (io->state > FRAGBUF_IO_ADDING)
		return -EBUSY;
	if (dir != DMA_NONE && io->dir != DMA_NONE && io->dir != dir)
		return -EINVAL;
	if (room_for(io, len) < len)
		return -EMSGSIZE;
	if (!len)
		return 0;

	iov_iter_bvec(&iter, WRITE, bvecs, UINT_MAX, skip + len);
	fragbuf_bvec_iter_seek(&iter, bvecs, skip, skip);
	added = note_added(io, fragbuf_map_add_iter(&io->map, &iter, len, true), dir);
	return min_t(ssize_t, added, 0);
}

int fragbuf_io_add_bvecs(struct fragbuf_io *io, const struct bio_vec *bvecs, u32 nr_bvecs,
			 size_t skip, size_t len)
{
	u64 found = 0;
	u32 i;

	for (; nr_bvecs && skip >= bvecs->bv_len; nr_bvecs--)
		skip -= bvecs++->bv_len;
	for (i = 0; i < nr_bvecs && (found < skip || found - skip < len); i++)
		found += bvecs[i].bv_len;
	if (found < skip || found - skip < len)
		return -EINVAL;
	return add_whole(io, bvecs, skip, len, DMA_NONE);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_add_bvecs);

int fragbuf_io_add_bio(struct fragbuf_io *io, const struct bio *bio)
{
	const struct bvec_iter *at = &bio->bi_iter;

	/* The cast is safe, since bio_has_data() only reads the bio. */
	if (at->bi_size && (!bio->bi_io_vec || !bio_has_data((struct bio *)bio)))
		return -EINVAL;
	return add_whole(io, bio->bi_io_vec + at->bi_idx, fragbuf_bvec_done(at), at->bi_size,
			 op_is_write(bio_op(bio)) ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_add_bio);

/* Tries again with shorter runs, for which a bounce buffer may still have space. */
int fragbuf_io_map_shorter(struct fragbuf_io *io, enum dma_data_direction dir, int err)
{
	while (err == -ENOMEM && fragbuf_map_shorten(&io->map))
		err = fragbuf_map_dma(&io->map, dir, true);
	if (err)
		trace_fragbuf_io_map(io, io->map.len, 0, err);
	return err;
}

int fragbuf_io_map(struct fragbuf_io *io, enum dma_data_direction dir)
{
	int err;

	if (unlikely(io->state > FRAGBUF_IO_ADDING))
		err = -EBUSY;
	else if (unlikely(io->state == FRAGBUF_IO_EMPTY || !fragbuf_dir_suits(io->dir, dir)))
		err = -EINVAL;
	else
		err = __fragbuf_io_map(io, dir);
	return unlikely(err) ? fragbuf_failed(err) : 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_map);

static int adopt(struct fragbuf_io *io, struct scatterlist *sgl, u32 dma_nents, size_t skip,
		 size_t len, enum dma_data_direction dir)
{
	struct fragbuf_span span = { .len = len };
	struct scatterlist *sg;
	u64 found = 0;
	u32 i;

	if (io->state != FRAGBUF_IO_EMPTY)
		return -EBUSY;
	if (!len || !valid_dma_direction(dir))
		return -EINVAL;
	if (len > io->max_len)
		return -EMSGSIZE;

	for (sg = sgl, i = 0; sg && i < dma_nents && found < len; sg = sg_next(sg), i++) {
		if (span.nents) {
			found += sg_dma_len(sg);
			span.nents++;
		} else if (skip < sg_dma_len(sg)) {
			span.start = (struct fragbuf_cursor){ .sg = sg, .skip = skip };
			found = sg_dma_len(sg) - skip;
			span.nents = 1;
		} else {
			skip -= sg_dma_len(sg);
		}
	}
	if (found < len)
		return -EINVAL;

	io->span = span;
	fragbuf_io_set_mapped(io, dir);
	return 0;
}

int fragbuf_io_adopt(struct fragbuf_io *io, struct scatterlist *sgl, u32 dma_nents, size_t skip,
		     size_t len, enum dma_data_direction dir)
{
	int err = adopt(io, sgl, dma_nents, skip, len, dir);

	return err ? fragbuf_failed(err) : 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_adopt);

/* Maps part of a region that has no mapping of its own. The pins stay the region's. */
static noinline int map_part(struct fragbuf_io *io, struct fragbuf_region *region, u32 offset,
			     u32 len, enum dma_data_direction dir)
{
	struct fragbuf_cursor run = fragbuf_index_seek(&region->runs, offset);
	int err;

	err = fragbuf_map_add_runs(&io->map, run.sg, run.skip, len);
	if (!err)
		err = __fragbuf_io_map(io, dir);
	if (err)
		fragbuf_map_reset(&io->map);
	return err;
}

static noinline int sync_part(struct fragbuf_io *io, struct fragbuf_region *region, u32 offset,
			      u32 len, enum dma_data_direction dir)
{
	if (io->check_edges && dir != DMA_TO_DEVICE &&
	    !fragbuf_region_cache_aligned(region, offset, len))
		return -EINVAL;
	fragbuf_region_sync(region, offset, len, false);
	return 0;
}

static inline int map_region(struct fragbuf_io *io, struct fragbuf_region *region, size_t offset,
			     size_t len, enum dma_data_direction dir)
{
	struct fragbuf_dev *dev;
	int err;

	if (unlikely(io->state != FRAGBUF_IO_EMPTY))
		return -EBUSY;
	if (IS_ERR_OR_NULL(region))
		return -EINVAL;
	dev = region->map.dev;
	if (unlikely(READ_ONCE(dev->removed)))
		return -ENODEV;
	if (unlikely(dev != io->map.dev || !len || !fragbuf_within(offset, len, region->len) ||
		     (dir != region->dir &&
		      (region->dir != DMA_BIDIRECTIONAL || !valid_dma_direction(dir)))))
		return -EINVAL;
	if (unlikely(len > io->max_len))
		return -EMSGSIZE;

	if (unlikely(!region->segments.count))
		return map_part(io, region, offset, len, dir);
	err = unlikely(region->sync) ? sync_part(io, region, offset, len, dir) : 0;
	if (likely(!err)) {
		fragbuf_region_span(region, offset, len, &io->span);
		fragbuf_io_set_mapped(io, dir);
	}
	return err;
}

int fragbuf_io_map_region(struct fragbuf_io *io, struct fragbuf_region *region, size_t offset,
			  size_t len, enum dma_data_direction dir)
{
	int err = map_region(io, region, offset, len, dir);

	if (unlikely(err))
		return fragbuf_failed(err);
	io->region = region;
	io->region_offset = offset;
	fragbuf_region_enter(region);
	fragbuf_count(FRAGBUF_REGION_MAPS, 1);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_map_region);
