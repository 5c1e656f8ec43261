// SPDX-License-Identifier: GPL-2.0
/* A key and its driver's MR: making and destroying them. */
#include <linux/module.h>
#include <linux/slab.h>

#include "../map/dma.h"
#include "mr_pool.h"

/* With an estimate for the driver's page list. */
size_t fragbuf_key_bytes(const struct fragbuf_shape *shape)
{
	return sizeof(struct fragbuf_mr) + (size_t)shape->entries * sizeof(u64);
}

static size_t counted_bytes(const struct fragbuf_mr *key)
{
	return sizeof(*key) + key->list.orig_nents * sizeof(struct scatterlist);
}

static int alloc_mr(struct fragbuf_mr *key, struct ib_pd *pd, gfp_t gfp)
{
	unsigned int scope = fragbuf_scope_enter(gfp);
	int err = 0;

	key->ib = ib_alloc_mr(pd, key->shape.type, key->shape.entries);
	if (IS_ERR(key->ib)) {
		err = PTR_ERR(key->ib);
	} else if (!(key->dev->quirks & FRAGBUF_FRESH_INDICES)) {
		key->last_byte = fragbuf_key_byte(key->dev, key->ib->rkey, gfp);
		if (key->last_byte) {
			ib_update_fast_reg_key(key->ib, READ_ONCE(*key->last_byte));
		} else {
			ib_dereg_mr(key->ib);
			err = -ENOMEM;
		}
	}
	fragbuf_scope_exit(gfp, scope);
	return err;
}

/* An IDLE key, for lists of up to @list_len pieces without a pool's help. @gfp allows blocking. */
struct fragbuf_mr *fragbuf_key_new(struct fragbuf_dev *dev, struct ib_pd *pd,
				   const struct fragbuf_shape *shape, u32 list_len, int node,
				   gfp_t gfp)
{
	struct fragbuf_mr *key;
	int err;

	if (fragbuf_should_fail(FRAGBUF_FAIL_MR, shape->entries))
		return ERR_PTR(-ENOMEM);
	key = kzalloc_node(sizeof(*key), gfp, node);
	if (!key)
		return ERR_PTR(-ENOMEM);
	key->dev = dev;
	key->shape = *shape;
	sg_init_marker(key->short_list, FRAGBUF_KEY_LIST);

	err = list_len > FRAGBUF_KEY_LIST ? sg_alloc_table(&key->list, list_len, gfp) : 0;
	if (!err) {
		err = alloc_mr(key, pd, gfp);
		if (err)
			sg_free_table(&key->list);
	}
	if (err) {
		kfree(key);
		return ERR_PTR(err);
	}

	fragbuf_count(FRAGBUF_MRS, 1);
	fragbuf_count(FRAGBUF_BYTES, counted_bytes(key));
	return key;
}

static struct fragbuf_key_event event_of(const struct fragbuf_mr *key)
{
	return (struct fragbuf_key_event){
		.device		= key->dev->name,
		.pool		= key->pool ? key->pool->stock.name : "-",
		.buf		= key->buf,
		.io		= key->buf ? NULL : key->io,
		.iova		= key->access & FRAGBUF_REMOTE_ACCESS ? key->ib->iova : 0,
		.len		= key->len,
		.rkey		= key->ib->rkey,
		.page_size	= key->ib->page_size,
		.access		= key->access,
	};
}

void __fragbuf_key_trace(void (*trace)(const struct fragbuf_key_event *event, int err),
			 const struct fragbuf_mr *key, int err)
{
	struct fragbuf_key_event event = event_of(key);

	trace(&event, err);
}

/* One attempt to destroy the MR. After success, only fragbuf_key_free() is left. */
int fragbuf_key_dereg(struct fragbuf_mr *key)
{
	struct fragbuf_key_event event = event_of(key);
	unsigned int scope;
	int err;

	might_sleep();
	/* First, since the driver may give the index to another MR at once. */
	if (key->last_byte)
		WRITE_ONCE(*key->last_byte, event.rkey);

	/* Drivers allocate to deregister, and the caller may be writing back. */
	scope = memalloc_noio_save();
	err = ib_dereg_mr(key->ib);
	memalloc_noio_restore(scope);
	if (key->len)
		trace_fragbuf_deregister(&event, err);
	return err;
}

/* The end of a key that is dead, and off its pool's books. May sleep. */
void fragbuf_key_free(struct fragbuf_mr *key)
{
	if (key->buf)
		key->put_buf(key);
	if (key->map)
		fragbuf_map_put(key->map, FRAGBUF_MAY_SLEEP);
	if (key->object.ops)
		fragbuf_object_del(&key->object);
	if (key->pool)
		fragbuf_stock_unref(&key->pool->stock);

	fragbuf_count(FRAGBUF_STUCK_MRS, -(long)key->stuck);
	fragbuf_count(FRAGBUF_MRS, -1);
	fragbuf_count(FRAGBUF_BYTES, -(long)counted_bytes(key));
	sg_free_table(&key->list);
	kfree(key);
}

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	static const char * const names[] = { "idle", "bound", "live", "ending", "doomed" };
	struct fragbuf_mr *key = container_of(object, struct fragbuf_mr, object);

	/* The driver's MR may be gone already. */
	seq_printf(seq, " id=%p", key);
	fragbuf_show_state(seq, key->stuck ? "stuck" : names[READ_ONCE(key->state)], key->since);
	seq_printf(seq, " len=%u keys=%#x", key->len, key->wr.key);
}

/* Only an orphan watches; see doom.c. */
static void device_gone(struct fragbuf_object *object)
{
	fragbuf_key_free(container_of(object, struct fragbuf_mr, object));
	module_put(THIS_MODULE);
}

static const struct fragbuf_object_ops key_ops = {
	.kind	= "mr",
	.show	= show,
	.gone	= device_gone,
};

/* Lists a key that has no pool to answer for it. */
void fragbuf_key_list(struct fragbuf_mr *key, const char *module)
{
	fragbuf_key_note(key);
	fragbuf_object_add(&key->object, key->dev, &key_ops, module);
}
