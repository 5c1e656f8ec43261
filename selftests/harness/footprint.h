/* SPDX-License-Identifier: GPL-2.0 */
/* The memory that the machine has in use, for the cases and for the benchmark. */
#ifndef FRAGBUF_TEST_FOOTPRINT_H
#define FRAGBUF_TEST_FOOTPRINT_H

#include <linux/mm.h>
#include <fragbuf/stats.h>

#include "compat/zone.h"

/* Only the difference between two results has a meaning. */
static inline long bytes_in_use(void)
{
	struct fragbuf_usage usage;
	int node, cpu, i;
	long free = 0;

	/* This waits for what fragbuf frees in the background. */
	fragbuf_get_usage(&usage);
	for_each_online_node(node) {
		for (i = 0; i < MAX_NR_ZONES; i++) {
			struct zone *zone = &NODE_DATA(node)->node_zones[i];

			if (!populated_zone(zone))
				continue;
			free += zone_page_state_snapshot(zone, NR_FREE_PAGES);
			for_each_online_cpu(cpu)
				free += zone_cpu_pages(zone, cpu);
		}
	}
	return -free * (long)PAGE_SIZE;
}

#endif /* FRAGBUF_TEST_FOOTPRINT_H */
