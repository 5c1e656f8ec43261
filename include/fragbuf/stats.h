/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_STATS_H
#define _FRAGBUF_STATS_H

#include <linux/types.h>
#include <fragbuf/abi.h>

/**
 * struct fragbuf_usage - what all clients together hold
 * @buffers: buffers of every kind, idle ones included
 * @bytes: fragments, and what I/Os, regions and MRs take for themselves
 * @mappings: DMA mappings
 * @mrs: memory regions, idle ones included
 * @pinned_pages: pinned user pages
 * @ios: I/Os, empty ones included
 * @stuck_mrs: those of @mrs that were given up, and that a driver has refused to
 *	destroy
 * @regions: regions, pinned or adopted
 */
struct fragbuf_usage {
	long buffers;
	long bytes;
	long mappings;
	long mrs;
	long pinned_pages;
	long ios;
	long stuck_mrs;
	long regions;
};

/**
 * fragbuf_get_usage() - count what is held, such as for a client's leak test
 * @usage: receives the counts, which are exact while nothing else runs
 *
 * This first waits for fragbuf's background work. It gives up after a second on
 * dirtying a page that someone keeps locked.
 *
 * Context: May sleep.
 */
void fragbuf_get_usage(struct fragbuf_usage *usage);

#endif /* _FRAGBUF_STATS_H */
