/* SPDX-License-Identifier: GPL-2.0 */
/* An RDMA device with real DMA: QEMU's "edu" function with the limits of an adapter. */
#ifndef FRAGBUF_TEST_ADAPTER_H
#define FRAGBUF_TEST_ADAPTER_H

#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

struct adapter_profile {
	const char *name;
	u32 max_sge;
	u32 max_sge_rd;
	u32 mr_pages;		/* 0: no fast registration */
	u64 page_sizes;
	u32 max_seg_size;
	bool sg_gaps;
	bool iwarp;
	bool noncoherent;
};

/* The first is the default; a NULL name ends them. */
extern const struct adapter_profile adapter_profiles[];

struct adapter {
	struct ib_device ib;
	const struct adapter_profile *profile;
	struct xarray mrs;		/* by key >> 8 */
	atomic_t nr_mrs;		/* of fast registration */
	atomic_t mr_calls;
	/* Counts down with each alloc_mr, map_mr_sg and dereg_mr; the one at 1 fails. */
	atomic_t fail_mr_call;
	/* Slots that an MR secretly lacks, so that mapping stops short. */
	u32 missing_slots;
	/* Bytes that a mapping secretly lacks, though it reports every entry. */
	u32 missing_bytes;
};

struct adapter_run {
	u64 dma;
	u32 len;
};

struct adapter_mr {
	struct ib_mr ib;
	u32 index;
	bool is_dma;			/* a PD's local_dma_lkey */
	bool valid;
	u32 key;
	int access;
	unsigned int alloc_flags;	/* PF_MEMALLOC_* at its allocation */
	u32 slots, used;
	struct adapter_run runs[];	/* whole pages, unless it is IB_MR_TYPE_SG_GAPS */
};

enum dma_setup { DMA_DIRECT, DMA_BOUNCE, DMA_IOMMU };

static inline struct adapter *to_adapter(struct ib_device *dev)
{
	return container_of(dev, struct adapter, ib);
}

bool adapter_usable(const struct adapter_profile *profile);
enum dma_setup adapter_dma_setup(void);
const struct adapter_profile *adapter_find_profile(const char *name);
struct adapter *adapter_plug(const struct adapter_profile *profile);
void adapter_unplug(struct adapter *adapter);
int adapter_dma(u64 dma, void *data, size_t len, bool write);

int adapter_init(struct dentry *dir);
void adapter_exit(void);

#endif /* FRAGBUF_TEST_ADAPTER_H */
