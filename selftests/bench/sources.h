/* SPDX-License-Identifier: GPL-2.0 */
/* The caller's memory for timed rows: 4 MiB of each kind, which a row divides among its lanes. */
#ifndef FRAGBUF_BENCH_SOURCES_H
#define FRAGBUF_BENCH_SOURCES_H

#include "duel.h"

#define SOURCE_BYTES	SZ_4M

enum source_kind { SOURCE_KVEC, SOURCE_ADJACENT, SOURCE_SCATTERED, SOURCE_USER };

/* As many lanes as there is memory for. @len is a power of two, up to 1 MiB. */
static inline u32 lanes_for(size_t len)
{
	return min_t(size_t, MAX_LANES, SOURCE_BYTES / PAGE_ALIGN(len));
}

void with_sources(struct bench *b, void (*rows)(struct bench *b));
struct iov_iter source_iter(enum source_kind kind, int rw, u32 lane, size_t len);
struct page **scattered_pages(u32 lane, size_t len);

#endif /* FRAGBUF_BENCH_SOURCES_H */
