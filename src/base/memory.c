// SPDX-License-Identifier: GPL-2.0
/* Where memory comes from: the built-in backings, and large bookkeeping. */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <fragbuf/backing.h>

#include "../compat/compat.h"
#include "memory.h"

/* Unless @gfp forbids blocking, this needs no more than single pages. */
void *fragbuf_kvmalloc(size_t size, gfp_t gfp)
{
	gfp_t scoped = GFP_KERNEL | __GFP_NOWARN | (gfp & __GFP_ACCOUNT);
	unsigned int scope;
	void *addr;

	if (size <= PAGE_SIZE || !gfpflags_allow_blocking(gfp))
		return size <= KMALLOC_MAX_SIZE ? kmalloc(size, gfp) : NULL;

	scope = fragbuf_scope_enter(gfp);
	/* kvmalloc() would take a precious block, and round it up to a power of two. */
	if (get_order(size) > PAGE_ALLOC_COSTLY_ORDER)
		addr = __vmalloc(size, scoped);
	else
		addr = kvmalloc(size, scoped);
	fragbuf_scope_exit(gfp, scope);
	return addr;
}

static void *slab_alloc_frag(struct fragbuf_backing *backing, size_t size, gfp_t gfp, int node)
{
	return fragbuf_kmalloc_frag(size, gfp, node);
}

static void slab_free_frag(struct fragbuf_backing *backing, void *addr, size_t size)
{
	kfree(addr);
}

static const struct fragbuf_backing_ops slab_ops = {
	.alloc	= slab_alloc_frag,
	.free	= slab_free_frag,
};

struct fragbuf_backing fragbuf_backing_kmalloc = { .ops = &slab_ops };
EXPORT_SYMBOL_GPL(fragbuf_backing_kmalloc);

static void *pages_alloc_frag(struct fragbuf_backing *backing, size_t size, gfp_t gfp, int node)
{
	/* Compound, because siw takes references on the pages that it sends. */
	struct page *page = alloc_pages_node(node, gfp | __GFP_COMP, get_order(size));

	return page ? page_address(page) : NULL;
}

static void pages_free_frag(struct fragbuf_backing *backing, void *addr, size_t size)
{
	put_page(virt_to_page(addr));
}

static const struct fragbuf_backing_ops pages_ops = {
	.alloc	= pages_alloc_frag,
	.free	= pages_free_frag,
};

struct fragbuf_backing fragbuf_backing_pages = { .ops = &pages_ops };
EXPORT_SYMBOL_GPL(fragbuf_backing_pages);
