// SPDX-License-Identifier: GPL-2.0
/* Bulk I/O: taking the caller's memory, mapping it, and listing it. */
#include "io.h"

/* How much of @len there is room for. */
static u32 room_for(const struct fragbuf_io *io, size_t len)
{
	return min_t(size_t, len, io->max_len - io->pages.len);
}

ssize_t fragbuf_io_add_iter(struct fragbuf_io *io, struct iov_iter *iter, size_t max_len)
{
	enum dma_data_direction dir = iov_iter_rw(iter) == WRITE ? DMA_TO_DEVICE : DMA_FROM_DEVICE;
	u32 len = room_for(io, min(iov_iter_count(iter), max_len));
	ssize_t added;

	if (io->state != FRAGBUF_IO_ADDING)
		return -EBUSY;
	if (!fragbuf_can_extract(iter) || (io->dir != DMA_NONE && io->dir != dir))
		return -EINVAL;

	added = len ? fragbuf_pages_add_iter(&io->pages, iter, len) : 0;
	if (added > 0)
		io->dir = dir;
	return added;
}
EXPORT_SYMBOL_GPL(fragbuf_io_add_iter);

ssize_t fragbuf_io_add_pages(struct fragbuf_io *io, struct page **pages, size_t offset, size_t len)
{
	if (io->state != FRAGBUF_IO_ADDING)
		return -EBUSY;
	if (!pages && len)
		return -EFAULT;
	return fragbuf_pages_add_array(&io->pages, pages, offset, room_for(io, len));
}
EXPORT_SYMBOL_GPL(fragbuf_io_add_pages);

static void set_mapped(struct fragbuf_io *io, struct fragbuf_cursor start, u32 len,
		       enum dma_data_direction dir)
{
	io->state = FRAGBUF_IO_MAPPED;
	io->dir = dir;
	io->start = start;
	io->len = len;
	io->hint->offset = U32_MAX;
	fragbuf_count(FRAGBUF_IO_MAPS, 1);
	fragbuf_count(FRAGBUF_IO_BYTES, len);
}

/* A source's pages may be read-only, and a destination is there to be written. */
static bool dir_allowed(const struct fragbuf_io *io, enum dma_data_direction dir)
{
	if (!valid_dma_direction(dir))
		return false;
	return io->dir == DMA_NONE || (io->dir == DMA_TO_DEVICE) == (dir == DMA_TO_DEVICE);
}

int fragbuf_io_map(struct fragbuf_io *io, enum dma_data_direction dir)
{
	struct fragbuf_pages *pages = &io->pages;
	bool written = dir != DMA_TO_DEVICE;
	int err;

	if (io->state != FRAGBUF_IO_ADDING)
		return -EBUSY;
	if (!pages->len || !dir_allowed(io, dir) ||
	    (io->check_edges && written && !fragbuf_pages_cache_aligned(pages)))
		return -EINVAL;

	fragbuf_pages_flush_aliases(pages);
	err = fragbuf_pages_map(pages, io->dev,
				io->map_both_ways && written ? DMA_BIDIRECTIONAL : dir);
	trace_fragbuf_io_map(io, pages->len, err ? 0 : pages->dma_nents, err);
	if (unlikely(err)) {
		fragbuf_count(FRAGBUF_FAILURES, 1);
		return err;
	}
	set_mapped(io, (struct fragbuf_cursor){ .sg = pages->sgl }, pages->len, dir);
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_io_map);

int fragbuf_io_adopt(struct fragbuf_io *io, struct scatterlist *sgl, u32 dma_nents, size_t skip,
		     size_t len, enum dma_data_direction dir)
{
	struct fragbuf_cursor start = {};
	struct scatterlist *sg;
	u64 found = 0;
	u32 i;

	if (io->state != FRAGBUF_IO_ADDING || io->pages.len)
		return -EBUSY;
	if (!len || !valid_dma_direction(dir))
		return -EINVAL;
	if (len > io->max_len)
		return -EMSGSIZE;

	for (sg = sgl, i = 0; sg && i < dma_nents && found < len; sg = sg_next(sg), i++) {
		if (start.sg) {
			found += sg_dma_len(sg);
		} else if (skip < sg_dma_len(sg)) {
			start = (struct fragbuf_cursor){ .sg = sg, .skip = skip };
			found = sg_dma_len(sg) - skip;
		} else {
			skip -= sg_dma_len(sg);
		}
	}
	if (found < len)
		return -EINVAL;

	io->adopted = true;
	trace_fragbuf_io_map(io, len, dma_nents, 0);
	set_mapped(io, start, len, dir);
	return 0;
}
EXPORT_SYMBOL_GPL(fragbuf_io_adopt);

static struct fragbuf_cursor seek(const struct fragbuf_io *io, u32 offset)
{
	struct fragbuf_io_hint from = { .cursor = io->start };
	u64 dma;

	if (io->hint->offset <= offset)
		from = *io->hint;
	while (from.offset < offset)
		from.offset += fragbuf_cursor_take(&from.cursor, offset - from.offset, &dma);
	return from.cursor;
}

ssize_t fragbuf_io_sges(const struct fragbuf_io *io, size_t offset, size_t len, struct ib_sge *sge,
			u32 *nr)
{
	struct fragbuf_cursor cursor;
	u32 done = 0, count;

	if (io->state == FRAGBUF_IO_STUCK)
		return -EBUSY;
	if (io->state == FRAGBUF_IO_ADDING || !*nr || !fragbuf_within(offset, len, io->len))
		return -EINVAL;

	cursor = seek(io, offset);
	for (count = 0; done < len && count < *nr; count++, sge++) {
		sge->length = fragbuf_cursor_take(&cursor, len - done, &sge->addr);
		sge->lkey = io->pd->local_dma_lkey;
		done += sge->length;
	}

	*io->hint = (struct fragbuf_io_hint){ .cursor = cursor, .offset = offset + done };
	*nr = count;
	return done;
}
EXPORT_SYMBOL_GPL(fragbuf_io_sges);
