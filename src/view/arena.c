// SPDX-License-Identifier: GPL-2.0
/* Arenas: equal slices of one buffer, made in advance and kept on a free list. */
#include <linux/slab.h>
#include <fragbuf/arena.h>

#include "../base/memory.h"
#include "../buffer/dma.h"
#include "../compat/fault.h"
#include "arena.h"
#include "slice.h"

static void free_arena(struct kref *refs)
{
	kfree(container_of(refs, struct fragbuf_arena, refs));
}

static struct fragbuf *release_slot(struct fragbuf *slot, enum fragbuf_context ctx)
{
	struct fragbuf_arena *arena = slot->pool;
	unsigned long flags;
	bool kept;

	fragbuf_recycle(slot);
	spin_lock_irqsave(&arena->lock, flags);
	kept = !arena->dead;
	if (kept)
		list_add(&slot->idle, &arena->idle);
	spin_unlock_irqrestore(&arena->lock, flags);
	if (kept)
		return NULL;

	kref_put(&arena->refs, free_arena);
	return fragbuf_view_release(slot, ctx);
}

/* Fragments of one size, so that it is known how many slots each one holds. */
static struct fragbuf *alloc_memory(struct ib_pd *pd, const struct fragbuf_arena_attr *attr,
				    u32 stride, gfp_t gfp)
{
	u32 floor = fragbuf_min_frag(stride, 1);
	u32 step = min_t(u32, rounddown_pow_of_two(fragbuf_max_frag(pd->device)),
			 FRAGBUF_AUTO_FRAG_SIZE);
	struct fragbuf_attr memory = {
		.dir		= attr->dir,
		.flags		= attr->flags,
		.node		= attr->node,
		.backing	= attr->backing,
	};
	struct fragbuf *buf;

	for (step = max(step, floor); ; step /= 2) {
		u32 each = step / stride, last = attr->nr_slots - 1;
		u64 size = (u64)(last / each) * step + (last % each + 1) * stride;

		memory.frag_size = step;
		memory.size = min_t(u64, size, FRAGBUF_MAX_SIZE + 1);
		buf = fragbuf_alloc(pd, &memory, step > floor ? fragbuf_gfp_cheap(gfp) : gfp);
		if (buf != ERR_PTR(-ENOMEM) || step == floor)
			return buf;
	}
}

static int add_slots(struct fragbuf_arena *arena, const struct fragbuf_arena_attr *attr,
		     u32 stride, gfp_t gfp)
{
	u32 step = arena->memory->layout.frag_size, each = step / stride, i;

	fragbuf_clear(arena->memory, arena->memory->size, fragbuf_gfp_context(gfp));
	for (i = 0; i < attr->nr_slots; i++) {
		u32 offset = i / each * step + i % each * stride;
		struct fragbuf *slot = fragbuf_view(arena->memory, offset, attr->slot_size, gfp);

		if (IS_ERR(slot))
			return PTR_ERR(slot);
		slot->pool = arena;
		slot->release = release_slot;
		kref_get(&arena->refs);
		list_add_tail(&slot->idle, &arena->idle);
		fragbuf_cond_resched(i, fragbuf_gfp_context(gfp));
	}
	return 0;
}

static void destroy(struct fragbuf_arena *arena, enum fragbuf_context ctx)
{
	struct fragbuf *slot, *next;
	unsigned long flags;
	u32 i = 0;

	spin_lock_irqsave(&arena->lock, flags);
	arena->dead = true;
	spin_unlock_irqrestore(&arena->lock, flags);

	/* No slot joins the list any more. */
	list_for_each_entry_safe(slot, next, &arena->idle, idle) {
		fragbuf_put(slot, ctx);
		fragbuf_cond_resched(i++, ctx);
	}
	fragbuf_put(arena->memory, ctx);
	kref_put(&arena->refs, free_arena);
}

struct fragbuf_arena *fragbuf_arena_create(struct ib_pd *pd, const struct fragbuf_arena_attr *attr,
					   gfp_t gfp)
{
	struct fragbuf_arena *arena;
	u32 stride;
	int err;

	if (!pd || !attr || !attr->nr_slots || !attr->slot_size ||
	    attr->slot_size > KMALLOC_MAX_SIZE)
		return ERR_PTR(-EINVAL);
	if (attr->nr_slots > FRAGBUF_MAX_FRAGS)
		return ERR_PTR(-E2BIG);

	arena = kzalloc(sizeof(*arena), fragbuf_gfp(gfp));
	if (!arena)
		return ERR_PTR(-ENOMEM);
	kref_init(&arena->refs);
	spin_lock_init(&arena->lock);
	INIT_LIST_HEAD(&arena->idle);

	stride = ALIGN(attr->slot_size, fragbuf_cache_line());
	arena->memory = alloc_memory(pd, attr, stride, gfp);
	if (IS_ERR(arena->memory)) {
		err = PTR_ERR(arena->memory);
		kfree(arena);
		return ERR_PTR(err);
	}

	err = add_slots(arena, attr, stride, gfp);
	if (err) {
		destroy(arena, fragbuf_gfp_context(gfp));
		return ERR_PTR(err);
	}
	return arena;
}
EXPORT_SYMBOL_GPL(fragbuf_arena_create);

struct fragbuf *fragbuf_arena_get(struct fragbuf_arena *arena)
{
	struct fragbuf *slot;
	unsigned long flags;

	if (fragbuf_should_fail_get(GFP_NOWAIT))
		return ERR_PTR(-EAGAIN);

	spin_lock_irqsave(&arena->lock, flags);
	slot = list_first_entry_or_null(&arena->idle, struct fragbuf, idle);
	if (slot)
		list_del(&slot->idle);
	spin_unlock_irqrestore(&arena->lock, flags);
	return slot ?: ERR_PTR(-EAGAIN);
}
EXPORT_SYMBOL_GPL(fragbuf_arena_get);

void fragbuf_arena_destroy(struct fragbuf_arena *arena)
{
	if (!IS_ERR_OR_NULL(arena))
		destroy(arena, fragbuf_free_context(arena->memory));
}
EXPORT_SYMBOL_GPL(fragbuf_arena_destroy);
