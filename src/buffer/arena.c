// SPDX-License-Identifier: GPL-2.0
/* Arenas: equal slices of one buffer, made in advance and kept on a free list. */
#include <linux/slab.h>
#include <fragbuf/arena.h>
#include <fragbuf/mr.h>

#include "../compat/fault.h"
#include "alloc.h"
#include "dma.h"
#include "slice.h"

/* An arena lives as long as @memory, on which its creator and each slot hold a reference. */
struct fragbuf_arena {
	struct fragbuf *memory;
	spinlock_t lock;		/* protects the next four fields */
	bool dead;
	u32 nr_out;
	unsigned long since;		/* when its state in debugfs last changed */
	struct list_head idle;
	u32 nr_slots;
	struct fragbuf_object object;
};

static struct fragbuf_arena *object_arena(struct fragbuf_object *object)
{
	return container_of(object, struct fragbuf_arena, object);
}

static u32 lent(struct fragbuf_object *object)
{
	return READ_ONCE(object_arena(object)->nr_out);
}

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	struct fragbuf_arena *arena = object_arena(object);
	u32 out = lent(object);

	seq_printf(seq, " id=%p", arena);
	fragbuf_show_state(seq, READ_ONCE(arena->dead) ? "destroyed" : out ? "lending" : "idle",
			   READ_ONCE(arena->since));
	seq_printf(seq, " slots=%u out=%u", arena->nr_slots, out);
}

static const struct fragbuf_object_ops arena_ops = {
	.kind	= "arena",
	.show	= show,
	.lends	= "slot",
	.lent	= lent,
};

static struct fragbuf *release_memory(struct fragbuf *memory, enum fragbuf_context ctx)
{
	struct fragbuf_arena *arena = memory->arena;

	fragbuf_destroy(memory, ctx);
	fragbuf_object_del(&arena->object);
	kfree(arena);
	return NULL;
}

static struct fragbuf *release_slot(struct fragbuf *slot, enum fragbuf_context ctx)
{
	struct fragbuf_arena *arena = slot->arena;
	unsigned long flags;
	bool kept;

	if (unlikely(slot->owner == FRAGBUF_DEVICE_WRITES))
		fragbuf_sync_written(slot, 0);
	fragbuf_recycle(slot);

	spin_lock_irqsave(&arena->lock, flags);
	kept = !arena->dead;
	if (kept)
		list_add(&slot->item.link, &arena->idle);
	if (!--arena->nr_out && kept)
		arena->since = jiffies;
	spin_unlock_irqrestore(&arena->lock, flags);
	if (kept)
		return NULL;
	return fragbuf_view_release(slot, ctx);
}

/* All fragments have one length, so that each holds a known number of slots. */
static struct fragbuf *alloc_memory(struct fragbuf_dev *dev, const struct fragbuf_arena_attr *attr,
				    u32 stride, gfp_t gfp)
{
	u32 floor = fragbuf_min_frag(stride, 1);
	u32 step = min_t(u32, rounddown_pow_of_two(dev->max_run), FRAGBUF_AUTO_FRAG_SIZE);
	struct fragbuf_attr memory = {
		.dir		= attr->dir,
		.flags		= attr->flags,
		.node		= attr->node,
		.backing	= attr->backing,
	};
	struct fragbuf_layout layout;
	struct fragbuf *buf;

	if (fragbuf_layout_init(&layout, dev->ib, &memory))
		return ERR_PTR(-EINVAL);

	for (step = max(step, floor); ; step /= 2) {
		u32 each = step / stride, last = attr->nr_slots - 1;
		u64 size = (u64)(last / each) * step + (last % each + 1) * stride;

		layout.frag_size = step;
		buf = fragbuf_create(dev, &layout, min_t(u64, size, FRAGBUF_MAX_SIZE + 1), false,
				     step > floor ? fragbuf_gfp_cheap(gfp) : gfp);
		if (buf != ERR_PTR(-ENOMEM) || step == floor)
			return buf;
	}
}

static int add_slots(struct fragbuf_arena *arena, const struct fragbuf_arena_attr *attr,
		     u32 stride, gfp_t gfp)
{
	u32 step = arena->memory->layout.frag_size, each = step / stride, i;

	fragbuf_zero_for_device(arena->memory, arena->memory->size, fragbuf_gfp_context(gfp));
	for (i = 0; i < attr->nr_slots; i++) {
		u32 offset = i / each * step + i % each * stride;
		struct fragbuf *slot = fragbuf_view(arena->memory, offset, attr->slot_size, gfp);

		if (IS_ERR(slot))
			return PTR_ERR(slot);
		slot->kind = FRAGBUF_KIND_SLOT;
		slot->arena = arena;
		slot->release = release_slot;
		list_add_tail(&slot->item.link, &arena->idle);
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
	arena->since = jiffies;
	spin_unlock_irqrestore(&arena->lock, flags);

	/* No slot joins the list of a dead arena, so the walk needs no lock. */
	list_for_each_entry_safe(slot, next, &arena->idle, item.link) {
		fragbuf_put(fragbuf_view_release(slot, ctx), ctx);
		fragbuf_cond_resched(i++, ctx);
	}
	fragbuf_put(arena->memory, ctx);
}

static struct fragbuf_arena *create(struct ib_pd *pd, const struct fragbuf_arena_attr *attr,
				    gfp_t gfp, const char *module)
{
	u32 stride = ALIGN(attr->slot_size, fragbuf_cache_line());
	struct fragbuf_dev *dev = fragbuf_dev_of(pd->device);
	struct fragbuf_arena *arena;
	struct fragbuf *memory;
	int err;

	if (!dev)
		return ERR_PTR(-ENODEV);
	arena = kzalloc(sizeof(*arena), fragbuf_gfp(gfp));
	if (!arena)
		return ERR_PTR(-ENOMEM);
	memory = alloc_memory(dev, attr, stride, gfp);
	if (IS_ERR(memory)) {
		kfree(arena);
		return ERR_CAST(memory);
	}

	memory->pd = pd;
	memory->arena = arena;
	memory->release = release_memory;
	arena->memory = memory;
	arena->nr_slots = attr->nr_slots;
	arena->since = jiffies;
	spin_lock_init(&arena->lock);
	INIT_LIST_HEAD(&arena->idle);
	fragbuf_object_add(&arena->object, dev, &arena_ops, module);

	err = add_slots(arena, attr, stride, gfp);
	if (err) {
		destroy(arena, fragbuf_gfp_context(gfp));
		return ERR_PTR(err);
	}
	return arena;
}

struct fragbuf_arena *__fragbuf_arena_create(struct ib_pd *pd,
					     const struct fragbuf_arena_attr *attr, gfp_t gfp,
					     const char *module)
{
	struct fragbuf_arena *arena;

	if (!pd || !attr || !attr->nr_slots || !attr->slot_size ||
	    attr->slot_size > KMALLOC_MAX_SIZE)
		return fragbuf_failed_ptr(-EINVAL);
	if (attr->nr_slots > FRAGBUF_MAX_FRAGS)
		return fragbuf_failed_ptr(-E2BIG);

	arena = create(pd, attr, gfp, module);
	if (IS_ERR(arena))
		return fragbuf_failed_ptr(PTR_ERR(arena));
	return arena;
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_arena_create);

struct fragbuf *fragbuf_arena_get(struct fragbuf_arena *arena)
{
	struct fragbuf *slot;
	unsigned long flags;

	if (fragbuf_should_fail_get(GFP_NOWAIT))
		return fragbuf_failed_ptr(-EAGAIN);

	spin_lock_irqsave(&arena->lock, flags);
	slot = list_first_entry_or_null(&arena->idle, struct fragbuf, item.link);
	if (slot) {
		list_del(&slot->item.link);
		if (!arena->nr_out++)
			arena->since = jiffies;
	}
	spin_unlock_irqrestore(&arena->lock, flags);
	if (!slot)
		return fragbuf_failed_ptr(-EAGAIN);

	slot->item.state = FRAGBUF_ITEM_OUT;
	slot->owner = FRAGBUF_CPU;
	return slot;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_arena_get);

struct fragbuf_mr *__fragbuf_arena_register(struct fragbuf_arena *arena, int access, gfp_t gfp,
					    const char *module)
{
	return __fragbuf_register(arena->memory, 0, arena->memory->size, access, gfp, module);
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_arena_register);

void fragbuf_arena_destroy(struct fragbuf_arena *arena)
{
	if (!IS_ERR_OR_NULL(arena))
		destroy(arena, fragbuf_free_context(arena->memory));
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_arena_destroy);
