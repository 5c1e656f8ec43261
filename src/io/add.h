/* SPDX-License-Identifier: GPL-2.0 */
/* The steps that give an I/O its memory. They are inline, since every request takes them. */
#ifndef FRAGBUF_IO_ADD_H
#define FRAGBUF_IO_ADD_H

#include "io.h"

ssize_t fragbuf_io_add_iter_gfp(struct fragbuf_io *io, struct iov_iter *iter, size_t len,
				gfp_t gfp);
int fragbuf_io_map_shorter(struct fragbuf_io *io, enum dma_data_direction dir, int err);

/* Makes an I/O MAPPED whose span has been set. */
static __always_inline void fragbuf_io_set_mapped(struct fragbuf_io *io,
						  enum dma_data_direction dir)
{
	fragbuf_io_set_state(io, FRAGBUF_IO_MAPPED);
	io->dir = dir;
	io->hint_offset = U32_MAX;
	fragbuf_count(FRAGBUF_IO_MAPS, 1);
	fragbuf_count(FRAGBUF_IO_BYTES, io->span.len);
	trace_fragbuf_io_map(io, io->span.len, io->span.nents, 0);
}

/* Maps the memory that has been added, without the public call's checks. */
static __always_inline int __fragbuf_io_map(struct fragbuf_io *io, enum dma_data_direction dir)
{
	struct fragbuf_map *map = &io->map;
	int err;

	if (unlikely(io->check_edges) && dir != DMA_TO_DEVICE && !fragbuf_map_cache_aligned(map))
		return -EINVAL;
	err = fragbuf_map_dma(map, dir, true);
	if (unlikely(err)) {
		err = fragbuf_io_map_shorter(io, dir, err);
		if (err)
			return err;
	}

	io->span.start = (struct fragbuf_cursor){ .sg = map->sgl };
	io->span.len = map->len;
	io->span.nents = map->dma_nents;
	io->span.exact = true;
	fragbuf_io_set_mapped(io, dir);
	return 0;
}

#endif /* FRAGBUF_IO_ADD_H */
