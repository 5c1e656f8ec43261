/* SPDX-License-Identifier: GPL-2.0 */
#ifndef FRAGBUF_COMPAT_ZONE_H
#define FRAGBUF_COMPAT_ZONE_H

#include <linux/mmzone.h>

#include "selftests-probes.h"

/* The free pages of @zone that are on the lists of @cpu. */
static inline int zone_cpu_pages(struct zone *zone, int cpu)
{
#ifdef HAVE_PER_CPU_PAGESET
	return per_cpu_ptr(zone->per_cpu_pageset, cpu)->count;
#else
	return per_cpu_ptr(zone->pageset, cpu)->pcp.count;
#endif
}

#endif /* FRAGBUF_COMPAT_ZONE_H */
