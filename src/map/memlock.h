/* SPDX-License-Identifier: GPL-2.0 */
/* Charging a region's user pages to RLIMIT_MEMLOCK. */
#ifndef FRAGBUF_MEMLOCK_H
#define FRAGBUF_MEMLOCK_H

#include "map.h"

/**
 * struct fragbuf_memlock - what one region is charged; starts zeroed
 * @mm: the address space that pays, or NULL
 * @nr_small: the pinned pages that are in no large folio
 * @folios: a struct folio_hold for each large folio
 */
struct fragbuf_memlock {
	struct mm_struct *mm;
	u32 nr_small;
	struct hlist_head folios;
};

int fragbuf_memlock_may_pin(u32 nr_pages);
int fragbuf_memlock_charge(struct fragbuf_memlock *lock, const struct fragbuf_map *map, gfp_t gfp);
void fragbuf_memlock_uncharge(struct fragbuf_memlock *lock);

#endif /* FRAGBUF_MEMLOCK_H */
