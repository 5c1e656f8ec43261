// SPDX-License-Identifier: GPL-2.0
/* The test adapter's MR verbs, with the habits of the driver that it imitates. */
#include <linux/dma-mapping.h>
#include <linux/jhash.h>
#include <linux/mm.h>
#include <linux/sched.h>

#include "adapter.h"

#define MAX_INDEX	((ADAPTER_LKEY_BIT >> 8) - 1)

static bool mr_call_fails(struct adapter *adapter)
{
	if (adapter->measured)
		return false;
	atomic_inc(&adapter->mr_calls);
	return atomic_dec_if_positive(&adapter->fail_mr_call) == 0;
}

static unsigned int reclaim_scope(void)
{
	return current->flags & (PF_MEMALLOC_NOFS | PF_MEMALLOC_NOIO);
}

static struct ib_mr *new_mr(struct adapter *adapter, u32 max_runs, bool is_dma)
{
	u32 nr = atomic_inc_return(&adapter->mrs_made);
	u32 random = adapter->profile->random_keys ? jhash_1word(nr, 0) : 0;
	u32 lowest = max(1 + (random >> 8) % (MAX_INDEX / 2), adapter->lowest_index);
	u8 byte = adapter->profile->counts_keys ? nr : random;
	struct adapter_mr *mr;

	mr = kvzalloc(struct_size(mr, runs, max_runs), GFP_KERNEL | __GFP_NOWARN);
	if (!mr)
		return ERR_PTR(-ENOMEM);
	if (xa_alloc_irq(&adapter->mrs, &mr->index, mr, XA_LIMIT(lowest, MAX_INDEX),
			 GFP_KERNEL | __GFP_NOWARN)) {
		kvfree(mr);
		return ERR_PTR(-ENOMEM);
	}
	mr->max_runs = max_runs;
	mr->is_dma = is_dma;
	mr->alloc_flags = reclaim_scope();
	mr->key = mr->index << 8 | byte;
	mr->ib.lkey = mr->key | (adapter->profile->distinct_lkey ? ADAPTER_LKEY_BIT : 0);
	mr->ib.rkey = mr->key;
	atomic_add(!is_dma, &adapter->nr_mrs);
	return &mr->ib;
}

static void delete_mr(struct adapter *adapter, struct adapter_mr *mr)
{
	xa_erase_irq(&adapter->mrs, mr->index);
	atomic_sub(!mr->is_dma, &adapter->nr_mrs);
	cmpxchg(&adapter->being_written, mr, NULL);
	kfree(mr->list);
	kvfree(mr);
}

/* The device offers no key of its own, so every PD has a different local_dma_lkey. */
static struct ib_mr *get_dma_mr(struct ib_pd *pd, int access)
{
	return new_mr(to_adapter(pd->device), 0, true);
}

/* A page takes 8 bytes of the real list, and a run of any length 16. */
static size_t list_bytes(enum ib_mr_type type, u32 max_runs)
{
	return (size_t)max_runs * (type == IB_MR_TYPE_SG_GAPS ? 16 : 8);
}

static struct ib_mr *new_fast_reg_mr(struct adapter *adapter, enum ib_mr_type type, u32 max_runs)
{
	size_t size = list_bytes(type, max_runs);
	void *list = NULL;
	struct ib_mr *mr;

	if (adapter->profile->maps_page_list && size > dma_max_mapping_size(adapter->ib.dma_device))
		return ERR_PTR(-ENOMEM);
	if (adapter->profile->list_in_one_piece) {
		list = kmalloc(size, GFP_KERNEL | __GFP_NOWARN);
		if (!list)
			return ERR_PTR(-ENOMEM);
	}

	mr = new_mr(adapter, max_runs, false);
	if (IS_ERR(mr)) {
		kfree(list);
		return mr;
	}
	to_adapter_mr(mr)->list = list;
	if (current->flags & PF_MEMALLOC)
		atomic_inc(&adapter->mrs_from_reserves);
	return mr;
}

static struct ib_mr *alloc_mr(struct ib_pd *pd, enum ib_mr_type type, u32 max_runs)
{
	struct adapter *adapter = to_adapter(pd->device);
	const struct adapter_profile *profile = adapter->profile;
	struct ib_mr *mr;

	might_sleep();
	if (!max_runs || max_runs > profile->mr_pages ||
	    (type != IB_MR_TYPE_MEM_REG && !profile->sg_gaps))
		return ERR_PTR(-EINVAL);

	if (mr_call_fails(adapter))
		mr = ERR_PTR(-ENOSPC);
	else if (READ_ONCE(adapter->out_of_mrs))
		mr = ERR_PTR(-ENOMEM);
	else
		mr = new_fast_reg_mr(adapter, type, max_runs);
	return IS_ERR(mr) && profile->alloc_fails_einval ? ERR_PTR(-EINVAL) : mr;
}

static int add_run(struct adapter_mr *mr, u64 dma, u32 len)
{
	if (mr->used + to_adapter(mr->ib.device)->missing_entries >= mr->max_runs)
		return -ENOMEM;
	mr->runs[mr->used++] = (struct adapter_run){ .dma = dma, .len = len };
	return 0;
}

static int add_page(struct ib_mr *ib, u64 dma)
{
	return add_run(to_adapter_mr(ib), dma, ib->page_size);
}

static int compare_run(struct adapter_mr *mr, u64 dma, u32 len)
{
	const struct adapter_run *run = &mr->runs[mr->compared];

	if (mr->compared == mr->used || run->dma != dma || run->len != len)
		return -EINVAL;
	mr->compared++;
	return 0;
}

static int compare_page(struct ib_mr *ib, u64 dma)
{
	return compare_run(to_adapter_mr(ib), dma, ib->page_size);
}

static int map_with_gaps(struct adapter_mr *mr, struct scatterlist *list, u16 entries,
			 unsigned int *offset)
{
	unsigned int skip = offset ? *offset : 0;
	struct scatterlist *sg;
	int i;

	mr->ib.iova = sg_dma_address(list) + skip;
	mr->ib.length = 0;
	for_each_sg(list, sg, entries, i) {
		u64 dma = sg_dma_address(sg) + skip;
		u32 len = sg_dma_len(sg) - skip;

		if (mr->valid ? compare_run(mr, dma, len) : add_run(mr, dma, len))
			break;
		mr->ib.length += len;
		skip = 0;
	}
	if (offset)
		*offset = skip;
	return i;
}

/* The hardware may be using a valid MR's list, which can only be written as it is. */
static int map_again(struct adapter_mr *mr, struct scatterlist *sg, int entries,
		     unsigned int *offset)
{
	int mapped;

	mr->compared = 0;
	if (mr->ib.type == IB_MR_TYPE_SG_GAPS)
		mapped = map_with_gaps(mr, sg, entries, offset);
	else
		mapped = ib_sg_to_pages(&mr->ib, sg, entries, offset, compare_page);
	return mr->compared == mr->used && mr->ib.length == mr->length ? mapped : -EINVAL;
}

static int map_afresh(struct adapter_mr *mr, struct scatterlist *sg, int entries,
		      unsigned int *offset)
{
	mr->used = 0;
	if (mr->ib.type == IB_MR_TYPE_SG_GAPS)
		return map_with_gaps(mr, sg, entries, offset);
	return ib_sg_to_pages(&mr->ib, sg, entries, offset, add_page);
}

static int map_mr_sg(struct ib_mr *ib, struct scatterlist *sg, int entries, unsigned int *offset)
{
	struct adapter *adapter = to_adapter(ib->device);
	const struct adapter_profile *profile = adapter->profile;
	struct adapter_mr *mr = to_adapter_mr(ib);
	int mapped;

	if (profile->map_sleeps) {
		might_sleep();
		mr->map_flags = reclaim_scope();
	}
	/* With virtual DMA, mapping rewrites the live translation, iova and all. */
	if ((mr->valid && profile->virt_dma) || entries > mr->max_runs)
		return -EINVAL;
	if (mr_call_fails(adapter))
		return profile->map_sleeps ? 0 : -ENOSPC;

	mapped = (mr->valid ? map_again : map_afresh)(mr, sg, entries, offset);
	mr->swapped = false;
	mr->mapped_iova = ib->iova;
	ib->length -= adapter->missing_bytes;
	return profile->map_counts_pages && mapped > 0 ? mr->used : mapped;
}

static int dereg_mr(struct ib_mr *ib, struct ib_udata *udata)
{
	struct adapter *adapter = to_adapter(ib->device);
	struct adapter_mr *mr = to_adapter_mr(ib);
	int err;
	u8 byte;

	might_sleep();
	if (!mr->is_dma) {
		atomic_inc(&adapter->deregs_begun);
		while (READ_ONCE(adapter->stall_dereg))
			schedule_timeout_idle(1);
		if (adapter->dereg_ms)
			schedule_timeout_idle(msecs_to_jiffies(adapter->dereg_ms));
		err = mr_call_fails(adapter) ? -ENOSPC : READ_ONCE(adapter->dereg_error);
		if (err) {
			mr->refused = true;
			return err;
		}
	}
	/*
	 * Behind an IOMMU, this catches memory that was unmapped while a key reached it. That is
	 * right only for a key that would not die.
	 */
	WARN_ON(mr->valid && !mr->refused &&
		adapter_reach(adapter, mr->mapped_iova, &byte, 1, false));
	delete_mr(adapter, mr);
	return 0;
}

/* As a driver does when its device goes: the hardware has forgotten them. */
void adapter_forget_refused_mrs(struct adapter *adapter)
{
	struct adapter_mr *mr;
	unsigned long index;

	xa_for_each(&adapter->mrs, index, mr)
		if (mr->refused)
			delete_mr(adapter, mr);
}

/* The first packet of a peer's WRITE to the start of an MR arrives, and its rkey is checked. */
int adapter_begin_write(struct adapter *adapter, u32 rkey)
{
	struct adapter_mr *mr = xa_load(&adapter->mrs, rkey >> 8);

	if (!mr || !mr->valid || mr->key != rkey || !(mr->access & IB_ACCESS_REMOTE_WRITE))
		return -EIO;
	WRITE_ONCE(adapter->being_written, mr);
	return 0;
}

/* The rest of that WRITE arrives, which must fit the MR's first page. Deregistering stops it. */
int adapter_finish_write(struct adapter *adapter, const void *data, size_t len)
{
	struct adapter_mr *mr = xchg(&adapter->being_written, NULL);

	if (!mr || (!mr->valid && !adapter->profile->write_outlives_inv))
		return -EIO;
	return adapter_reach(adapter, mr->mapped_iova, (void *)data, len, true);
}

const struct ib_device_ops adapter_mr_ops = {
	.get_dma_mr	= get_dma_mr,
	.alloc_mr	= alloc_mr,
	.map_mr_sg	= map_mr_sg,
	.dereg_mr	= dereg_mr,
};
