/* SPDX-License-Identifier: GPL-2.0 */
/* The caller's memory: 4 MiB of each kind, which a row divides among its lanes. */
#ifndef FRAGBUF_BENCH_SOURCES_H
#define FRAGBUF_BENCH_SOURCES_H

#include <linux/bvec.h>

#include "bench.h"

#define SOURCE_BYTES	SZ_4M

enum source {
	KVEC,
	ADJACENT,	/* a bvec for each page */
	SCATTERED,	/* the same, and no two pages are adjacent */
	FOLIOS,		/* a bvec for each 64 KiB, and no two are adjacent */
	ONE_FOLIO,
	USER_SMALL,	/* scattered too */
	USER_HUGE,
	NR_SOURCES,
};

extern const char * const source_names[NR_SOURCES];

/* As many lanes as there is memory for. @len is a power of two, up to 1 MiB. */
static inline u32 lanes_for(size_t len)
{
	return min_t(size_t, MAX_LANES, SOURCE_BYTES / PAGE_ALIGN(len));
}

int with_sources(struct bench *b, void (*rows)(struct bench *b));
bool has_source(enum source kind);
struct iov_iter source_iter(enum source kind, int rw, u32 lane, size_t len);
struct page **source_pages(enum source kind, u32 lane, size_t len);
unsigned long source_address(enum source kind, u32 lane, size_t len);

#endif /* FRAGBUF_BENCH_SOURCES_H */
