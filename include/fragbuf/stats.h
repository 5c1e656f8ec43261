/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_STATS_H
#define _FRAGBUF_STATS_H

#include <linux/types.h>

/**
 * struct fragbuf_usage - what all clients together hold
 * @buffers: buffers of every kind, idle ones included
 * @bytes: memory in fragments, wrapped memory aside
 * @mappings: DMA mappings
 * @mrs: memory regions, idle ones included
 * @pinned_pages: user pages
 */
struct fragbuf_usage {
	long buffers;
	long bytes;
	long mappings;
	long mrs;
	long pinned_pages;
};

/**
 * fragbuf_get_usage() - count what is held, such as for a client's leak test
 * @usage: receives the counts, which are exact while nothing else runs
 *
 * Waits first for what fragbuf_free() has left to the background.
 *
 * Context: May sleep.
 */
void fragbuf_get_usage(struct fragbuf_usage *usage);

#endif /* _FRAGBUF_STATS_H */
