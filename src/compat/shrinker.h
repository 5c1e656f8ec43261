/* SPDX-License-Identifier: GPL-2.0 */
/* A shrinker with private data, over the three ways to register one. */
#ifndef FRAGBUF_COMPAT_SHRINKER_H
#define FRAGBUF_COMPAT_SHRINKER_H

#include <linux/mm.h>
#include <linux/slab.h>

#include "compat.h"

typedef unsigned long (*fragbuf_shrink_fn)(struct shrinker *shrinker, struct shrink_control *sc);

#ifdef HAVE_SHRINKER_ALLOC
static inline void *fragbuf_shrinker_data(struct shrinker *shrinker)
{
	return shrinker->private_data;
}

static inline struct shrinker *fragbuf_shrinker_create(fragbuf_shrink_fn count,
						       fragbuf_shrink_fn scan, long batch,
						       void *data)
{
	struct shrinker *shrinker = shrinker_alloc(0, "%s", FRAGBUF_NAME);

	if (!shrinker)
		return NULL;
	shrinker->count_objects = count;
	shrinker->scan_objects = scan;
	shrinker->batch = batch;
	shrinker->private_data = data;
	shrinker_register(shrinker);
	return shrinker;
}

static inline void fragbuf_shrinker_destroy(struct shrinker *shrinker)
{
	shrinker_free(shrinker);
}
#else
struct fragbuf_shrinker {
	struct shrinker shrinker;
	void *data;
};

static inline void *fragbuf_shrinker_data(struct shrinker *shrinker)
{
	return container_of(shrinker, struct fragbuf_shrinker, shrinker)->data;
}

static inline struct shrinker *fragbuf_shrinker_create(fragbuf_shrink_fn count,
						       fragbuf_shrink_fn scan, long batch,
						       void *data)
{
	struct fragbuf_shrinker *outer = kzalloc(sizeof(*outer), GFP_KERNEL);
	int err;

	if (!outer)
		return NULL;
	outer->shrinker.count_objects = count;
	outer->shrinker.scan_objects = scan;
	outer->shrinker.seeks = DEFAULT_SEEKS;
	outer->shrinker.batch = batch;
	outer->data = data;
#ifdef HAVE_SHRINKER_NAME
	err = register_shrinker(&outer->shrinker, "%s", FRAGBUF_NAME);
#else
	err = register_shrinker(&outer->shrinker);
#endif
	if (err) {
		kfree(outer);
		return NULL;
	}
	return &outer->shrinker;
}

static inline void fragbuf_shrinker_destroy(struct shrinker *shrinker)
{
	unregister_shrinker(shrinker);
	kfree(container_of(shrinker, struct fragbuf_shrinker, shrinker));
}
#endif

#endif /* FRAGBUF_COMPAT_SHRINKER_H */
