/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_ARENA_H
#define _FRAGBUF_ARENA_H

#include <fragbuf/buffer.h>

struct fragbuf_arena;
struct fragbuf_mr;

/**
 * struct fragbuf_arena_attr - many small equal slots; zero means the default
 * @slot_size: a slot's capacity, exact
 * @nr_slots: how many, up to %FRAGBUF_MAX_FRAGS
 * @dir: the way that data will flow
 * @flags: &enum fragbuf_flags
 * @node: with %FRAGBUF_ON_NODE, the preferred NUMA node
 * @backing: where the memory comes from; kmalloc by default
 */
struct fragbuf_arena_attr {
	size_t slot_size;
	u32 nr_slots;
	enum dma_data_direction dir;
	u32 flags;
	int node;
	struct fragbuf_backing *backing;
};

struct fragbuf_arena *__fragbuf_arena_create(struct ib_pd *pd,
					     const struct fragbuf_arena_attr *attr, gfp_t gfp,
					     const char *module);
struct fragbuf_mr *__fragbuf_arena_register(struct fragbuf_arena *arena, int access, gfp_t gfp,
					    const char *module);

/**
 * fragbuf_arena_create() - carve slots from a few fragments
 * @pd: the protection domain
 * @attr: the slots
 * @gfp: as for fragbuf_alloc()
 *
 * Each slot is cache-aligned and lies in one fragment. All slots have one
 * user, so the memory is zeroed once, now, and not when a slot is reused.
 *
 * Context: Any context that @gfp allows.
 * Return: The arena, or an error of fragbuf_alloc().
 */
static inline struct fragbuf_arena *
fragbuf_arena_create(struct ib_pd *pd, const struct fragbuf_arena_attr *attr, gfp_t gfp)
{
	return __fragbuf_arena_create(pd, attr, gfp, KBUILD_MODNAME);
}

/**
 * fragbuf_arena_get() - take a slot in constant time; fragbuf_free() returns it
 * @arena: the arena
 *
 * Context: Any context.
 * Return: An empty buffer that the CPU owns, or -EAGAIN if all are out.
 */
struct fragbuf *fragbuf_arena_get(struct fragbuf_arena *arena);

/**
 * fragbuf_arena_register() - make one registration over all slots
 * @arena: the arena
 * @access: as for fragbuf_register()
 * @gfp: as for fragbuf_register()
 *
 * The rkey reaches every slot, whoever is using it. fragbuf_mr_iova_of() gives a
 * slot's address, and fragbuf_prep_remote() hands a slot over.
 *
 * Context: May sleep.
 * Return: As fragbuf_register().
 */
static inline struct fragbuf_mr *fragbuf_arena_register(struct fragbuf_arena *arena, int access,
							gfp_t gfp)
{
	return __fragbuf_arena_register(arena, access, gfp, KBUILD_MODNAME);
}

/**
 * fragbuf_arena_destroy() - give up an arena
 * @arena: the arena, %NULL or an error pointer
 *
 * The memory is freed once the last slot is freed and the last MR is deregistered.
 *
 * Context: As for fragbuf_free().
 */
void fragbuf_arena_destroy(struct fragbuf_arena *arena);

#endif /* _FRAGBUF_ARENA_H */
