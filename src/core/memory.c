// SPDX-License-Identifier: GPL-2.0
/* Where memory comes from: the built-in backings, and large bookkeeping. */
#include <linux/mm.h>
#include <linux/slab.h>
#include <linux/vmalloc.h>
#include <fragbuf/backing.h>

#include "../compat/compat.h"
#include "memory.h"

/*
 * Allocates bookkeeping of any size, from single pages if @gfp allows blocking. kvmalloc()
 * will not do: it takes a scarce high-order block and rounds it up to a power of two, and
 * on older kernels it never falls back to vmalloc for GFP_NOFS.
 */
void *fragbuf_kvmalloc(size_t size, gfp_t gfp)
{
	gfp_t vmalloc_gfp = GFP_KERNEL | __GFP_NOWARN | (gfp & __GFP_ACCOUNT);
	unsigned int scope;
	void *addr;

	if (size <= PAGE_SIZE || !gfpflags_allow_blocking(gfp)) {
		if (size > KMALLOC_MAX_SIZE)
			return NULL;
		return kmalloc(size, gfp);
	}

	if (get_order(size) <= PAGE_ALLOC_COSTLY_ORDER) {
		addr = kmalloc(size, (gfp & ~__GFP_RETRY_MAYFAIL) | __GFP_NORETRY);
		if (addr)
			return addr;
	}

	/* Both flags ask to fail rather than call the OOM killer, but vmalloc knows only one. */
	if (gfp & (__GFP_NORETRY | __GFP_RETRY_MAYFAIL))
		vmalloc_gfp |= __GFP_NORETRY;
	scope = fragbuf_scope_enter(gfp);
	addr = __vmalloc(size, vmalloc_gfp);
	fragbuf_scope_exit(gfp, scope);
	return addr;
}

static void vfree_work(struct work_struct *work)
{
	vfree(work);
}

/* vfree() may sleep. In atomic context, the memory itself holds the work item that frees it. */
void fragbuf_kvfree(void *addr, enum fragbuf_context ctx)
{
	struct work_struct *work = addr;

	if (!is_vmalloc_addr(addr)) {
		kfree(addr);
	} else if (ctx == FRAGBUF_ATOMIC) {
		INIT_WORK(work, vfree_work);
		queue_work(fragbuf_free_wq, work);
	} else {
		vfree(addr);
	}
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
EXPORT_SYMBOL_FRAGBUF(fragbuf_backing_kmalloc);

static void *pages_alloc_frag(struct fragbuf_backing *backing, size_t size, gfp_t gfp, int node)
{
	/* The block is compound because siw takes references on the pages that it sends. */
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
EXPORT_SYMBOL_FRAGBUF(fragbuf_backing_pages);
