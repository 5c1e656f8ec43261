/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_BACKING_H
#define _FRAGBUF_BACKING_H

#include <linux/types.h>
#include <fragbuf/abi.h>

struct fragbuf_backing;

/**
 * struct fragbuf_backing_ops - a source of fragments
 * @alloc: return @size bytes of the kernel's linear mapping, or %NULL. They
 *	must be aligned to the largest power of two that divides @size, up to
 *	%PAGE_SIZE. @size is a multiple of the cache line. Sleeps only if @gfp
 *	allows it.
 * @free: take back what @alloc gave, with the same @size, in any context
 */
struct fragbuf_backing_ops {
	void *(*alloc)(struct fragbuf_backing *backing, size_t size, gfp_t gfp, int node);
	void (*free)(struct fragbuf_backing *backing, void *addr, size_t size);
};

/**
 * struct fragbuf_backing - a source of fragments, which a client embeds in its own struct
 * @ops: its operations
 * @lower: the backing that it draws on, if it stacks on one
 *
 * A backing must outlive every buffer and pool that names it.
 */
struct fragbuf_backing {
	const struct fragbuf_backing_ops *ops;
	struct fragbuf_backing *lower;
};

/**
 * DOC: Built-in backings
 *
 * ``fragbuf_backing_kmalloc`` is the default. ``fragbuf_backing_pages`` gives whole
 * pages, so that a fragment shares none with anything else.
 */
extern struct fragbuf_backing fragbuf_backing_kmalloc;
extern struct fragbuf_backing fragbuf_backing_pages;

/**
 * fragbuf_backing_alloc() - draw on a backing, such as the one below
 * @backing: the backing
 * @size: as passed to the caller's own operation
 * @gfp: as passed to the caller's own operation
 * @node: as passed to the caller's own operation
 *
 * Context: Any context that @gfp allows.
 * Return: The memory, or %NULL.
 */
static inline void *fragbuf_backing_alloc(struct fragbuf_backing *backing, size_t size,
					  gfp_t gfp, int node)
{
	return backing->ops->alloc(backing, size, gfp, node);
}

/**
 * fragbuf_backing_free() - undo fragbuf_backing_alloc()
 * @backing: the same backing
 * @addr: the memory
 * @size: the same size
 *
 * Context: Any context.
 */
static inline void fragbuf_backing_free(struct fragbuf_backing *backing, void *addr, size_t size)
{
	backing->ops->free(backing, addr, size);
}

#endif /* _FRAGBUF_BACKING_H */
