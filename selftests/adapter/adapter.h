/* SPDX-License-Identifier: GPL-2.0 */
/* An RDMA device with real DMA: QEMU's "edu" function with the ways of a real driver. */
#ifndef FRAGBUF_TEST_ADAPTER_H
#define FRAGBUF_TEST_ADAPTER_H

#include <linux/xarray.h>
#include <rdma/ib_verbs.h>

/**
 * struct adapter_profile - the personality of a driver
 * @name: as in "edu:NAME"
 * @driver_id: the real driver's
 * @varied: one of a few whose limits, between them, cover those of the rest
 * @max_sge: of a SEND or a WRITE
 * @max_recv_sge: of a RECV
 * @max_sge_rd: of a READ
 * @mr_pages: what it says that an MR holds; 0 for no fast registration
 * @sound_mr_pages: an MR allocated for more than this reaches the wrong memory; 0 if none does
 * @swaps_list_above: each REG_MR byte-swaps a page list longer than this, in place; 0 for never
 * @page_sizes: its page_size_cap
 * @fixed_page_size: it takes every MR's pages to be of this size, whatever the MR says; 0 if it
 *	goes by the MR, and takes only a size that it does not offer for 4 KiB
 * @max_seg_size: its DMA segment limit
 * @sg_gaps: it has %IB_MR_TYPE_SG_GAPS, and counts such a list in 16 bits, rounded up to four
 * @iwarp: a READ's sink needs remote write access
 * @noncoherent: its DMA does not snoop the CPU's caches
 * @virt_dma: its DMA addresses are kernel pointers
 * @no_kernel_pd: it serves user space alone
 * @flushes_when_dead: once dead, it makes up a flush error for each work request when polled
 * @no_flush_before_rtr: it flushes nothing on a QP that was never connected
 * @no_posts_in_error: it refuses work requests in the error state
 * @cq_size_less_one: it rounds a CQ up to a power of two, and reports one entry less
 * @no_local_inv: it refuses %IB_WR_LOCAL_INV
 * @inv_overtakes: a LOCAL_INV runs before the SEND that was posted just ahead of it
 * @no_relaxed_ordering: it refuses a REG_MR with %IB_ACCESS_RELAXED_ORDERING
 * @sticky_atomic: no REG_MR takes %IB_ACCESS_REMOTE_ATOMIC away again
 * @maps_page_list: an MR's page list is one streaming DMA mapping
 * @unsynced_page_list: and it is never synced, so no MR works behind a bounce buffer
 * @map_sleeps: map_mr_sg() allocates with %GFP_KERNEL, and returns 0 when it fails
 * @map_counts_pages: map_mr_sg() returns pages, not entries
 * @alloc_fails_einval: every error of alloc_mr() is -EINVAL
 * @random_keys: no index comes again soon. Otherwise a new MR gets the lowest free one, and key 0
 * @counts_keys: or that index, and a key byte that counts the device's MRs
 * @distinct_lkey: an MR's lkey is not its rkey
 * @lkey_keeps_mapped_iova: a local SGE counts from the iova that map_mr_sg() set
 * @offset_from_iova: it takes the iova less the first page's address for the offset in that page
 * @write_outlives_inv: it checks a key only on a WRITE's first packet
 * @list_in_one_piece: an MR's page list is one kmalloc()
 */
struct adapter_profile {
	const char *name;
	enum rdma_driver_id driver_id;
	bool varied;
	u32 max_sge;
	u32 max_recv_sge;
	u32 max_sge_rd;
	u32 mr_pages;
	u32 sound_mr_pages;
	u32 swaps_list_above;
	u64 page_sizes;
	u32 fixed_page_size;
	u32 max_seg_size;
	bool sg_gaps;
	bool iwarp;
	bool noncoherent;
	bool virt_dma;
	bool no_kernel_pd;
	bool flushes_when_dead;
	bool no_flush_before_rtr;
	bool no_posts_in_error;
	bool cq_size_less_one;
	bool no_local_inv;
	bool inv_overtakes;
	bool no_relaxed_ordering;
	bool sticky_atomic;
	bool maps_page_list;
	bool unsynced_page_list;
	bool map_sleeps;
	bool map_counts_pages;
	bool alloc_fails_einval;
	bool random_keys;
	bool counts_keys;
	bool distinct_lkey;
	bool lkey_keeps_mapped_iova;
	bool offset_from_iova;
	bool write_outlives_inv;
	bool list_in_one_piece;
};

/* The first is the default; a NULL name ends them. */
extern const struct adapter_profile adapter_profiles[];

struct adapter {
	struct ib_device ib;
	const struct adapter_profile *profile;
	struct xarray mrs;		/* by key >> 8 */
	atomic_t nr_mrs;		/* of fast registration */
	/* For the benchmark: as in a real driver, mapping an MR writes nothing that is shared. */
	bool measured;
	atomic_t mr_calls;
	atomic_t mrs_made;
	/* A new MR's index is at least this, as if all below were taken. */
	u32 lowest_index;
	/* While this is set, every alloc_mr fails. */
	bool out_of_mrs;
	/* Counts down with each alloc_mr, map_mr_sg and dereg_mr; the one at 1 fails. */
	atomic_t fail_mr_call;
	/* Entries that an MR's list secretly lacks, so that mapping stops short. */
	u32 missing_entries;
	/* Bytes that a mapping secretly lacks, though it reports every entry. */
	u32 missing_bytes;
	/* While this is not 0, every dereg_mr fails with it, as irdma's do during a reset. */
	int dereg_error;
	/* While this is set, every dereg_mr waits, as for slow firmware. */
	bool stall_dereg;
	/* How long each dereg_mr takes, whether or not it fails. */
	unsigned int dereg_ms;
	atomic_t deregs_begun;
	/* MRs that were made with the right to the kernel's emergency reserves. */
	atomic_t mrs_from_reserves;
	/* The target of a WRITE that has begun; see adapter_begin_write(). */
	struct adapter_mr *being_written;
};

struct adapter_run {
	u64 dma;
	u32 len;
};

struct adapter_mr {
	struct ib_mr ib;
	u32 index;
	bool is_dma;			/* a PD's local_dma_lkey */
	bool refused;			/* a dereg_mr has failed */
	unsigned int alloc_flags;	/* PF_MEMALLOC_* at its allocation */
	unsigned int map_flags;		/* and at its last mapping */
	void *list;			/* stands for the real driver's page list */

	/* What the last REG_MR told the hardware. */
	bool valid;
	bool wrong_pages;
	u32 key;
	int access;
	u64 iova;
	u64 length;
	u32 page_size;			/* 0 for IB_MR_TYPE_SG_GAPS */

	/* What the last map_mr_sg left. */
	u64 mapped_iova;
	bool swapped;
	u32 compared;			/* runs that a mapping of a valid MR has repeated */
	u32 max_runs, used;
	struct adapter_run runs[];	/* whole pages, unless it is IB_MR_TYPE_SG_GAPS */
};

/* Sets an lkey apart, where it is not the rkey. */
#define ADAPTER_LKEY_BIT	BIT(31)

enum dma_setup { DMA_DIRECT, DMA_BOUNCE, DMA_IOMMU };

static inline struct adapter *to_adapter(struct ib_device *dev)
{
	return container_of(dev, struct adapter, ib);
}

static inline struct adapter_mr *to_adapter_mr(struct ib_mr *ib)
{
	return container_of(ib, struct adapter_mr, ib);
}

/* dma.c */
extern struct device *edu_dev;		/* the PCI function; NULL on a machine without one */
enum dma_setup adapter_dma_setup(void);
int adapter_dma(u64 dma, void *data, size_t len, bool write);
int adapter_reach(struct adapter *adapter, u64 dma, void *data, size_t len, bool write);

/* mr.c */
extern const struct ib_device_ops adapter_mr_ops;
void adapter_forget_refused_mrs(struct adapter *adapter);
int adapter_begin_write(struct adapter *adapter, u32 rkey);
int adapter_finish_write(struct adapter *adapter, const void *data, size_t len);

/* adapter.c */
const char *adapter_why_unusable(const struct adapter_profile *profile);
const struct adapter_profile *adapter_find_profile(const char *name);
struct adapter *adapter_plug(const struct adapter_profile *profile);
void adapter_unplug(struct adapter *adapter);

static inline bool adapter_usable(const struct adapter_profile *profile)
{
	return !adapter_why_unusable(profile);
}

/* edu.c */
int adapter_init(struct dentry *dir);
void adapter_exit(void);

#endif /* FRAGBUF_TEST_ADAPTER_H */
