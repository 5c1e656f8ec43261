/* SPDX-License-Identifier: GPL-2.0 */
/* Registering a shrinker, which supported kernels do in three different ways. */
#ifndef FRAGBUF_COMPAT_SHRINKER_H
#define FRAGBUF_COMPAT_SHRINKER_H

#include <linux/mm.h>
#include <linux/slab.h>

#include "compat.h"

#ifndef HAVE_SHRINKER_ALLOC
#define shrinker_alloc(...) fragbuf_shrinker_alloc()
#define shrinker_free(shrinker) fragbuf_shrinker_free(shrinker)

static inline struct shrinker *fragbuf_shrinker_alloc(void)
{
	struct shrinker *shrinker = kzalloc(sizeof(*shrinker), GFP_KERNEL);

	if (shrinker)
		shrinker->seeks = DEFAULT_SEEKS;
	return shrinker;
}

static inline void fragbuf_shrinker_free(struct shrinker *shrinker)
{
	unregister_shrinker(shrinker);
	kfree(shrinker);
}
#endif

typedef unsigned long (*fragbuf_shrink_fn)(struct shrinker *shrinker, struct shrink_control *sc);

/* shrinker_free() undoes this. Up to Linux 6.6, both calls wait for any reclaim in progress. */
static inline struct shrinker *fragbuf_shrinker_create(fragbuf_shrink_fn count,
						       fragbuf_shrink_fn scan)
{
	struct shrinker *shrinker = shrinker_alloc(0, "%s", FRAGBUF_NAME);
	int err = 0;

	if (!shrinker)
		return NULL;
	shrinker->count_objects = count;
	shrinker->scan_objects = scan;
#if defined(HAVE_SHRINKER_ALLOC)
	shrinker_register(shrinker);
#elif defined(HAVE_SHRINKER_NAME)
	err = register_shrinker(shrinker, "%s", FRAGBUF_NAME);
#else
	err = register_shrinker(shrinker);
#endif
	if (err) {
		shrinker_free(shrinker);
		return NULL;
	}
	return shrinker;
}

#endif /* FRAGBUF_COMPAT_SHRINKER_H */
