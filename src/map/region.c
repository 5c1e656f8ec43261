// SPDX-License-Identifier: GPL-2.0
/* Pinning, adopting and freeing regions. */
#include "../core/memory.h"
#include "dma.h"
#include "region.h"

/* Counts the I/Os on a region. While they come and go, it may count too many but never too few. */
static unsigned long count_ios(const struct fragbuf_region *region)
{
	unsigned long count = 0;
	int cpu;

	for_each_possible_cpu(cpu)
		count -= READ_ONCE(per_cpu_ptr(region->uses, cpu)->ended);
	/* An I/O whose end was counted must have its beginning counted too. */
	smp_mb();
	for_each_possible_cpu(cpu)
		count += READ_ONCE(per_cpu_ptr(region->uses, cpu)->begun);
	return count;
}

static void show(struct fragbuf_object *object, struct seq_file *seq)
{
	struct fragbuf_region *region = container_of(object, struct fragbuf_region, object);
	const char *state = "adopted";

	if (READ_ONCE(region->map.state) == FRAGBUF_MAP_MAPPED)
		state = "mapped";
	else if (region->map.nents)
		state = "pinned";

	seq_printf(seq, " id=%p", region);
	fragbuf_show_state(seq, state, region->since);
	seq_printf(seq, " len=%u pinned_pages=%u ios=%lu", region->len, region->map.nr_pinned,
		   count_ios(region));
}

/* A region often belongs to a process, which a device's removal cannot wait for. */
static void device_gone(struct fragbuf_object *object)
{
	fragbuf_map_unmap(&container_of(object, struct fragbuf_region, object)->map, false);
}

static const struct fragbuf_object_ops region_ops = {
	.kind	= "region",
	.show	= show,
	.gone	= device_gone,
};

static void release(struct fragbuf_map *map, enum fragbuf_context ctx)
{
	struct fragbuf_region *region = container_of(map, struct fragbuf_region, map);

	fragbuf_memlock_uncharge(&region->memlock);
	fragbuf_count(FRAGBUF_BYTES, -(long)region->bytes);
	fragbuf_kvfree(region->segments.marks, ctx);
	fragbuf_kvfree(region->runs.marks, ctx);
	fragbuf_map_free_table(map);
	free_percpu(region->uses);
	kfree(region);
}

static void account(struct fragbuf_region *region, size_t bytes)
{
	region->bytes += bytes;
	fragbuf_count(FRAGBUF_BYTES, bytes);
}

static int make_index(struct fragbuf_region *region, bool of_runs, gfp_t gfp)
{
	struct fragbuf_index *index = of_runs ? &region->runs : &region->segments;
	u32 count = of_runs ? region->map.nents : region->map.dma_nents, start = 0, i;
	size_t bytes = (count + 1) * sizeof(*index->marks);
	struct scatterlist *sg;

	index->marks = fragbuf_kvmalloc(bytes, gfp);
	if (!index->marks)
		return -ENOMEM;
	account(region, bytes);

	for_each_sg(region->map.sgl, sg, count, i) {
		index->marks[i] = (struct fragbuf_mark){ .sg = sg, .start = start };
		start += of_runs ? sg->length : sg_dma_len(sg);
	}
	index->marks[count] = (struct fragbuf_mark){ .start = start };
	index->count = count;
	return 0;
}

static struct fragbuf_region *alloc_region(struct fragbuf_dev *dev, u64 len, u32 nents,
					   enum dma_data_direction dir, gfp_t gfp)
{
	struct fragbuf_region *region;

	if (!dev || READ_ONCE(dev->removed))
		return ERR_PTR(-ENODEV);

	region = kzalloc(sizeof(*region), gfp);
	if (!region)
		return ERR_PTR(-ENOMEM);
	region->len = len;
	region->dir = dir;
	fragbuf_map_init(&region->map, dev, release);
	region->uses = alloc_percpu_gfp(struct fragbuf_uses, GFP_KERNEL | (gfp & __GFP_ACCOUNT));
	if (!region->uses || fragbuf_map_reserve(&region->map, nents, gfp)) {
		release(&region->map, FRAGBUF_MAY_SLEEP);
		return ERR_PTR(-ENOMEM);
	}
	account(region, sizeof(*region) + fragbuf_map_table_bytes(nents));
	return region;
}

/* The caller needs no PD, so a reference keeps the device from going until publish(). */
static struct fragbuf_region *new_region(struct ib_device *ib, u64 len, u32 nents,
					 enum dma_data_direction dir, gfp_t gfp)
{
	struct fragbuf_region *region;

	if (!ib || !len || !valid_dma_direction(dir) || !gfpflags_allow_blocking(gfp))
		return ERR_PTR(-EINVAL);
	if (len > FRAGBUF_MAX_SIZE)
		return ERR_PTR(-E2BIG);
	if (!ib_device_try_get(ib))
		return ERR_PTR(-ENODEV);

	region = alloc_region(fragbuf_dev_of(ib), len, nents, dir, gfp);
	if (IS_ERR(region))
		ib_device_put(ib);
	return region;
}

/* Lists a new region on its device. If making it has failed with @err, frees it instead. */
static struct fragbuf_region *publish(struct fragbuf_region *region, const char *module, int err)
{
	struct ib_device *ib = region->map.dev->ib;

	if (err) {
		region->map.written = false;
		fragbuf_map_put_owner(&region->map, FRAGBUF_MAY_SLEEP);
		ib_device_put(ib);
		return ERR_PTR(err);
	}

	region->since = jiffies;
	fragbuf_count(FRAGBUF_REGIONS, 1);
	fragbuf_count(FRAGBUF_REGION_BYTES, region->len);
	fragbuf_object_add(&region->object, region->map.dev, &region_ops, module);
	/* The device cannot have gone yet, so a removal that has begun does no harm. */
	fragbuf_object_watch(&region->object);
	ib_device_put(ib);
	return region;
}

static int map_for_good(struct fragbuf_region *region, gfp_t gfp)
{
	struct fragbuf_map *map = &region->map;
	struct scatterlist *sg;
	int err;
	u32 i;

	err = fragbuf_map_dma(map, region->dir, false);
	if (err)
		return err;
	for_each_sg(map->sgl, sg, map->dma_nents, i)
		region->sync |= fragbuf_needs_sync(map->dev, sg_dma_address(sg));
	return make_index(region, false, gfp);
}

static int fill(struct fragbuf_region *region, struct iov_iter *iter, u32 pages, gfp_t gfp)
{
	struct fragbuf_map *map = &region->map;
	bool user = user_backed_iter(iter);
	ssize_t added;
	int err;

	if (user) {
		err = fragbuf_memlock_may_pin(pages);
		if (err)
			return err;
	}

	map->longterm = true;
	added = fragbuf_map_add_iter(map, iter, region->len, true);
	if (added < 0)
		return added;
	if (user) {
		err = fragbuf_memlock_charge(&region->memlock, map, gfp);
		if (err)
			return err;
	}
	/* Aliases are flushed for the whole map, which would disturb the other I/Os on it. */
	if (map->nr_aliases)
		return -EINVAL;

	map->written = region->dir != DMA_TO_DEVICE;
	if (!map->dev->may_bounce) {
		err = map_for_good(region, gfp);
		if (err || !region->sync)
			return err;
	}
	return make_index(region, true, gfp);
}

struct fragbuf_region *__fragbuf_region_pin(struct ib_device *dev, struct iov_iter *iter,
					    size_t max_len, enum dma_data_direction dir, gfp_t gfp,
					    const char *module)
{
	size_t count = iov_iter_count(iter), len = min(count, max_len);
	struct fragbuf_region *region;
	struct iov_iter part = *iter;
	unsigned int scope;
	u32 pages;

	if (!fragbuf_can_extract(iter) || !fragbuf_dir_suits(fragbuf_iter_dir(iter), dir))
		return fragbuf_failed_ptr(-EINVAL);

	gfp = fragbuf_gfp(gfp);
	iov_iter_truncate(&part, min_t(size_t, len, FRAGBUF_MAX_SIZE));
	pages = iov_iter_npages(&part, INT_MAX);

	/* Faulting in user pages allocates, and gup takes no gfp, so a scope passes it on. */
	scope = fragbuf_scope_enter(gfp);
	region = new_region(dev, len, pages, dir, gfp);
	if (!IS_ERR(region))
		region = publish(region, module, fill(region, &part, pages, gfp));
	fragbuf_scope_exit(gfp, scope);
	if (IS_ERR(region))
		return fragbuf_failed_ptr(PTR_ERR(region));

	iov_iter_reexpand(&part, count - len);
	*iter = part;
	return region;
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_region_pin);

/* Copies the DMA segments, without any empty ones: a driver must not see those. */
static void copy_list(struct fragbuf_map *map, struct scatterlist *sgl, u32 nents)
{
	struct scatterlist *sg;
	u32 i;

	for_each_sg(sgl, sg, nents, i) {
		if (!sg_dma_len(sg))
			continue;
		map->last = map->dma_nents++ ? fragbuf_sg_next(map->last) : map->sgl;
		fragbuf_sg_set_dma(map->last, sg_dma_address(sg), sg_dma_len(sg));
	}
}

struct fragbuf_region *__fragbuf_region_adopt(struct ib_device *dev, struct scatterlist *sgl,
					      u32 dma_nents, enum dma_data_direction dir, gfp_t gfp,
					      const char *module)
{
	struct fragbuf_region *region;
	struct scatterlist *sg;
	unsigned int scope;
	u64 len = 0;
	u32 i;

	for (sg = sgl, i = 0; sg && i < dma_nents; sg = sg_next(sg), i++)
		len += sg_dma_len(sg);
	if (i < dma_nents)
		return fragbuf_failed_ptr(-EINVAL);

	gfp = fragbuf_gfp(gfp);
	scope = fragbuf_scope_enter(gfp);
	region = new_region(dev, len, dma_nents, dir, gfp);
	fragbuf_scope_exit(gfp, scope);
	if (!IS_ERR(region)) {
		copy_list(&region->map, sgl, dma_nents);
		region = publish(region, module, make_index(region, false, gfp));
	}
	if (IS_ERR(region))
		return fragbuf_failed_ptr(PTR_ERR(region));
	return region;
}
EXPORT_SYMBOL_FRAGBUF(__fragbuf_region_adopt);

int fragbuf_region_free(struct fragbuf_region *region)
{
	struct fragbuf_dev *dev;
	struct fragbuf_map *map;
	bool held;

	if (IS_ERR_OR_NULL(region))
		return 0;
	might_sleep();
	if (count_ios(region))
		return -EBUSY;

	map = &region->map;
	dev = map->dev;
	fragbuf_count(FRAGBUF_REGIONS, -1);
	fragbuf_count(FRAGBUF_REGION_BYTES, -(long)region->len);

	/* The caller need not hold the device, so the removal mutex keeps it during the unmap. */
	kref_get(&dev->refs);
	mutex_lock(&dev->removal);
	fragbuf_object_del(&region->object);
	held = refcount_read(&map->refs) > 1;
	if (held)
		fragbuf_map_put_owner(map, FRAGBUF_MAY_SLEEP);
	else
		fragbuf_map_unmap(map, false);
	mutex_unlock(&dev->removal);
	fragbuf_dev_put(dev);

	/* Dirtying may wait for a page lock, which must not hold up a removal. */
	if (!held)
		fragbuf_map_put_owner(map, FRAGBUF_MAY_LOCK_PAGES);
	return 0;
}
EXPORT_SYMBOL_FRAGBUF(fragbuf_region_free);
