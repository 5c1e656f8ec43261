// SPDX-License-Identifier: GPL-2.0
/* Making an I/O, showing it, and freeing it. */
#include "io.h"

/* An I/O shows no more rkeys than this, so that its line in debugfs stays short. */
#define MAX_RKEYS_SHOWN	64U

/* Returns the name of the state, which for a REGISTERED I/O follows from its MRs' states. */
static const char *state_name(u8 state, u32 mr_states)
{
	static const char * const names[] = {
		"empty", "adding", "mapped", "registered", "stuck", "aborting",
	};

	if (state != FRAGBUF_IO_REGISTERED || !(mr_states & ~BIT(FRAGBUF_MR_BOUND)))
		return names[state];
	return mr_states & BIT(FRAGBUF_MR_INVALIDATING) ? "invalidating" : "posted";
}

/* The I/O's owner may be at work meanwhile, so the line need not be consistent. */
static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	struct fragbuf_io *io = container_of(object, struct fragbuf_io, object);
	u32 nr_mrs, nr_live = 0, mr_states = 0, i;
	u8 state = READ_ONCE(io->state);

	rcu_read_lock();
	/* Pairs with fragbuf_io_set_registered(), so that no slot is an earlier request's. */
	nr_mrs = smp_load_acquire(&io->nr_mrs);
	for (i = 0; i < nr_mrs; i++) {
		const struct fragbuf_mr *mr = READ_ONCE(io->mrs[i].mr);

		if (!mr)
			continue;
		mr_states |= BIT(READ_ONCE(mr->state));
		/* The I/O's owner changes the state without a lock. */
		nr_live += data_race(fragbuf_mr_may_be_valid(mr));
	}
	rcu_read_unlock();

	seq_printf(seq, " id=%p", io);
	fragbuf_show_state(seq, state_name(state, mr_states), READ_ONCE(io->since));
	seq_printf(seq, " len=%u pinned_pages=%u live=%u keys=%s",
		   state < FRAGBUF_IO_MAPPED ? READ_ONCE(io->map.len) : READ_ONCE(io->span.len),
		   READ_ONCE(io->map.nr_pinned), nr_live, nr_mrs ? "" : "-");
	for (i = 0; i < min(nr_mrs, MAX_RKEYS_SHOWN); i++)
		seq_printf(seq, "%s%#x", i ? "," : "", READ_ONCE(io->mrs[i].rkey));
	if (i < nr_mrs)
		seq_puts(seq, ",...");
}

static const struct fragbuf_object_ops io_ops = {
	.kind	= "io",
	.show	= show,
};

static long counted_bytes(const struct fragbuf_io *io)
{
	return fragbuf_io_struct_bytes(io->max_mrs) + fragbuf_map_table_bytes(io->map.max_nents);
}

/* Frees the I/O with its map's last reference, which an MR that could not be destroyed may hold. */
static void release(struct fragbuf_map *map, enum fragbuf_context ctx)
{
	struct fragbuf_io *io = container_of(map, struct fragbuf_io, map);

	if (io->region)
		fragbuf_map_put(&io->region->map, ctx);
	fragbuf_count(FRAGBUF_IOS, -1);
	fragbuf_count(FRAGBUF_BYTES, -counted_bytes(io));
	fragbuf_map_free_table(map);
	fragbuf_kvfree(io, ctx);
}

static struct fragbuf_io *new_io(struct fragbuf_dev *dev, const struct fragbuf_io_attr *attr,
				 gfp_t gfp)
{
	size_t bytes = fragbuf_io_struct_bytes(attr->max_segs);
	struct fragbuf_io *io = fragbuf_kvmalloc(bytes, gfp);

	if (!io)
		return NULL;
	memset(io, 0, bytes);
	fragbuf_map_init(&io->map, dev, release);
	if (fragbuf_map_reserve(&io->map, fragbuf_io_max_runs(attr), gfp)) {
		fragbuf_map_free_table(&io->map);
		fragbuf_kvfree(io, fragbuf_gfp_context(gfp));
		return NULL;
	}

	fragbuf_io_set_state(io, FRAGBUF_IO_EMPTY);
	io->dir = DMA_NONE;
	io->check_edges = dev->noncoherent && !(attr->flags & FRAGBUF_IO_OWNS_EDGES);
	io->partial = attr->flags & FRAGBUF_IO_PARTIAL;
	io->max_len = attr->max_len;
	io->max_mrs = attr->max_segs;
	io->unsignaled_id = attr->unsignaled_id;
	io->map.allow_p2pdma = attr->flags & FRAGBUF_IO_P2PDMA &&
			       ib_dma_pci_p2p_dma_supported(dev->ib);
	INIT_LIST_HEAD(&io->to_dereg);
	INIT_WORK(&io->work, fragbuf_io_end_work);
	return io;
}

struct fragbuf_io *__fragbuf_io_alloc(struct ib_pd *pd, const struct fragbuf_io_attr *given,
				      gfp_t gfp, const char *module)
{
	struct fragbuf_io_attr attr;
	int err = pd ? fragbuf_io_resolve_attr(&attr, given) : -EINVAL;
	struct fragbuf_dev *dev;
	struct fragbuf_io *io;

	if (err)
		return fragbuf_failed_ptr(err);
	dev = fragbuf_dev_of(pd->device);
	if (!dev)
		return fragbuf_failed_ptr(-ENODEV);
	io = new_io(dev, &attr, fragbuf_gfp(gfp));
	if (!io)
		return fragbuf_failed_ptr(-ENOMEM);

	io->pd = pd;
	fragbuf_count(FRAGBUF_IOS, 1);
	fragbuf_count(FRAGBUF_BYTES, counted_bytes(io));
	fragbuf_object_add(&io->object, dev, &io_ops, module);
	return io;
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_io_alloc);

/* Leaves the memory to the MRs that could not be destroyed, and those to their pool or device. */
static void leave_memory_to_mrs(struct fragbuf_io *io, int err)
{
	u32 i;

	if (io->region) {
		fragbuf_map_hold(&io->region->map, io->map.exposed);
		fragbuf_region_leave(io->region);
	}
	for (i = 0; i < io->nr_mrs; i++) {
		struct fragbuf_mr *mr = io->mrs[i].mr;

		if (mr) {
			WRITE_ONCE(io->mrs[i].mr, NULL);
			mr->map = fragbuf_map_hold(&io->map, false);
			fragbuf_mr_retry_or_leak(mr, err);
		}
	}
}

int fragbuf_io_free(struct fragbuf_io *io)
{
	bool idle;
	int err;

	if (IS_ERR_OR_NULL(io))
		return 0;
	if (fragbuf_io_is_lent(io) || io->pool)
		return -EBUSY;

	idle = io->state == FRAGBUF_IO_EMPTY && list_empty(&io->to_dereg);
	err = idle ? 0 : fragbuf_io_abort(io);
	if (err)
		leave_memory_to_mrs(io, err);

	/* If the map lives on, whoever holds it also holds the device's record. */
	fragbuf_object_del(&io->object);
	fragbuf_map_put(&io->map, idle ? FRAGBUF_ATOMIC : FRAGBUF_MAY_SLEEP);
	return err;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_io_free);
