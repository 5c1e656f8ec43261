// SPDX-License-Identifier: GPL-2.0
/* Allocating and freeing an MR, and showing it in traces and in debugfs. */
#include <linux/module.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "../map/dma.h"
#include "mr_pool.h"

/* Returns the memory that an MR takes, with an estimate for the driver's page list. */
size_t fragbuf_mr_footprint(const struct fragbuf_shape *shape)
{
	return sizeof(struct fragbuf_mr) + (size_t)shape->entries * sizeof(u64);
}

static size_t counted_bytes(const struct fragbuf_mr *mr)
{
	return sizeof(*mr) + mr->list.orig_nents * sizeof(struct scatterlist);
}

/* Continues the count of the last MR with this index, so that no rkey or iova repeats early. */
static int init_nr_uses(struct fragbuf_mr *mr, gfp_t gfp)
{
	if (mr->dev->quirks & FRAGBUF_FRESH_INDICES) {
		mr->nr_uses = get_random_u32() << 8 | (u8)mr->ib->rkey;
		return 0;
	}

	mr->index_uses = fragbuf_dev_index_uses(mr->dev, mr->ib->rkey, gfp);
	if (!mr->index_uses)
		return -ENOMEM;
	mr->nr_uses = READ_ONCE(*mr->index_uses);
	return 0;
}

static int alloc_ib_mr(struct fragbuf_mr *mr, struct ib_pd *pd, gfp_t gfp)
{
	unsigned int scope = fragbuf_scope_enter(gfp);
	int err;

	mr->ib = ib_alloc_mr(pd, mr->shape.type, mr->shape.entries);
	if (IS_ERR(mr->ib)) {
		err = PTR_ERR(mr->ib);
		goto out;
	}
	err = init_nr_uses(mr, gfp);
	if (err)
		ib_dereg_mr(mr->ib);
out:
	fragbuf_scope_exit(gfp, scope);
	return err;
}

/* Makes an IDLE MR with room for a scatterlist of @list_len entries. @gfp allows blocking. */
struct fragbuf_mr *fragbuf_mr_alloc(struct fragbuf_dev *dev, struct ib_pd *pd,
				    const struct fragbuf_shape *shape, u32 list_len, int node,
				    gfp_t gfp)
{
	struct fragbuf_mr *mr;
	int err;

	if (fragbuf_should_fail(FRAGBUF_FAIL_MR, shape->entries))
		return ERR_PTR(-ENOMEM);
	mr = kzalloc_node(sizeof(*mr), gfp, node);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	mr->dev = dev;
	mr->shape = *shape;
	sg_init_marker(mr->short_list, FRAGBUF_MR_INLINE_SGS);

	if (list_len > FRAGBUF_MR_INLINE_SGS) {
		err = sg_alloc_table(&mr->list, list_len, gfp);
		if (err)
			goto err_free_mr;
	}
	err = alloc_ib_mr(mr, pd, gfp);
	if (err)
		goto err_free_list;

	fragbuf_count(FRAGBUF_MRS, 1);
	fragbuf_count(FRAGBUF_BYTES, counted_bytes(mr));
	return mr;

err_free_list:
	sg_free_table(&mr->list);
err_free_mr:
	kfree(mr);
	return ERR_PTR(err);
}

static struct fragbuf_mr_event event_of(const struct fragbuf_mr *mr)
{
	return (struct fragbuf_mr_event){
		.device		= mr->dev->name,
		.pool		= mr->pool ? mr->pool->core.name : "-",
		.buf		= mr->buf,
		.io		= mr->buf ? NULL : mr->io,
		.iova		= mr->access & FRAGBUF_REMOTE_ACCESS ? mr->ib->iova : 0,
		.len		= mr->len,
		.rkey		= mr->ib->rkey,
		.page_size	= mr->ib->page_size,
		.access		= mr->access,
	};
}

void __fragbuf_mr_trace(void (*trace)(const struct fragbuf_mr_event *event, int err),
			const struct fragbuf_mr *mr, int err)
{
	struct fragbuf_mr_event event = event_of(mr);

	trace(&event, err);
}

/* Asks the driver once to destroy its MR. After success, only fragbuf_mr_free() may follow. */
int fragbuf_mr_dereg(struct fragbuf_mr *mr)
{
	struct fragbuf_mr_event event = event_of(mr);
	unsigned int scope;
	int err;

	might_sleep();
	fragbuf_mr_unhash(mr);
	/* The count is saved first, since the driver may give the index to another MR at once. */
	if (mr->index_uses)
		WRITE_ONCE(*mr->index_uses, mr->nr_uses);

	/* Drivers allocate to deregister, and the caller may be writing back. */
	scope = memalloc_noio_save();
	err = ib_dereg_mr(mr->ib);
	memalloc_noio_restore(scope);
	if (mr->len)
		trace_fragbuf_deregister(&event, err);
	return err;
}

/* Frees an MR that reaches no memory any more, and that its pool no longer counts. May sleep. */
void fragbuf_mr_free(struct fragbuf_mr *mr)
{
	if (mr->buf)
		mr->put_buf(mr);
	if (mr->map)
		fragbuf_map_put(mr->map, FRAGBUF_MAY_SLEEP);
	if (mr->object.ops)
		fragbuf_object_del(&mr->object);
	if (mr->pool)
		fragbuf_pool_core_unref(&mr->pool->core);

	fragbuf_count(FRAGBUF_STUCK_MRS, -(long)mr->dereg_failed);
	fragbuf_count(FRAGBUF_MRS, -1);
	fragbuf_count(FRAGBUF_BYTES, -(long)counted_bytes(mr));
	sg_free_table(&mr->list);
	kfree_rcu(mr, rcu);
}

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	static const char * const names[] = {
		[FRAGBUF_MR_IDLE]		= "idle",
		[FRAGBUF_MR_BOUND]		= "bound",
		[FRAGBUF_MR_INVALIDATED]	= "bound",
		[FRAGBUF_MR_LIVE]		= "live",
		[FRAGBUF_MR_INVALIDATING]	= "ending",
		[FRAGBUF_MR_DEREG_PENDING]	= "doomed",
	};
	struct fragbuf_mr *mr = container_of(object, struct fragbuf_mr, object);

	/* The driver's MR may be gone already, so the rkey comes from fragbuf_mr_note_change(). */
	seq_printf(seq, " id=%p", mr);
	fragbuf_show_state(seq, mr->dereg_failed ? "stuck" : names[READ_ONCE(mr->state)],
			   mr->since);
	seq_printf(seq, " len=%u keys=%#x", mr->len, mr->wr.key);
}

/* Only a leaked MR watches its device; see dereg.c. */
static void device_gone(struct fragbuf_object *object)
{
	fragbuf_mr_free(container_of(object, struct fragbuf_mr, object));
	module_put(THIS_MODULE);
}

static const struct fragbuf_object_ops mr_ops = {
	.kind	= "mr",
	.show	= show,
	.gone	= device_gone,
};

/* Adds an MR that has no pool to its device's objects, for debugfs and for reports of leaks. */
void fragbuf_mr_track(struct fragbuf_mr *mr, const char *module)
{
	fragbuf_mr_note_change(mr);
	fragbuf_object_add(&mr->object, mr->dev, &mr_ops, module);
}

/* For a driver that allocates to map an MR, and knows nothing of its caller's @gfp. */
int fragbuf_map_mr_sg_in_scope(struct ib_mr *ib, struct scatterlist *sgl, u32 nents, u32 page_size,
			       gfp_t gfp)
{
	unsigned int scope;
	int mapped;

	if (!gfpflags_allow_blocking(gfp))
		return ib_map_mr_sg(ib, sgl, nents, NULL, page_size);
	scope = fragbuf_scope_enter(gfp);
	mapped = ib_map_mr_sg(ib, sgl, nents, NULL, page_size);
	fragbuf_scope_exit(gfp, scope);
	return mapped;
}
