// SPDX-License-Identifier: GPL-2.0
/*
 * The test adapter's personalities, from drivers/infiniband/hw of Linux 6.12, and
 * of 7.3 for ionic. Where firmware sets a limit, the value here is a typical one.
 */
#include "adapter.h"

#define ANY_PAGE	(~0xfffULL)
#define PAGES_UP_TO(n)	(ANY_PAGE & (2ULL * (n) - 1))

/* Older kernels lack these names; the numbers are ABI. */
#define DRIVER_ERDMA	(RDMA_DRIVER_SIW + 1)
#define DRIVER_MANA	(RDMA_DRIVER_SIW + 2)
#define DRIVER_IONIC	(RDMA_DRIVER_SIW + 3)

#define SGES(send, recv, read)	.max_sge = (send), .max_recv_sge = (recv), .max_sge_rd = (read)

/* What the adapters of one driver have in common. */
#define MLX5	.driver_id = RDMA_DRIVER_MLX5, SGES(30, 32, 30), .mr_pages = 65536, \
		.page_sizes = ANY_PAGE, .max_seg_size = SZ_2G, .maps_page_list = true, \
		.no_relaxed_ordering = true, .sticky_atomic = true, .counts_keys = true, \
		.list_in_one_piece = true, .flushes_when_dead = true
#define IRDMA	.driver_id = RDMA_DRIVER_I40IW, .mr_pages = 262144, .sound_mr_pages = 512, \
		.max_seg_size = UINT_MAX, .random_keys = true, .inv_overtakes = true
#define CXGB4	.driver_id = RDMA_DRIVER_CXGB4, SGES(17, 4, 1), .iwarp = true, \
		.page_sizes = PAGES_UP_TO(SZ_128M), .max_seg_size = UINT_MAX, .inv_overtakes = true
#define HNS	.driver_id = RDMA_DRIVER_HNS, SGES(32, 32, 32), .max_seg_size = SZ_2G, \
		.page_sizes = PAGES_UP_TO(SZ_128M), .no_local_inv = true, .map_sleeps = true, \
		.cq_size_less_one = true
#define PVRDMA	.driver_id = RDMA_DRIVER_VMW_PVRDMA, SGES(16, 16, 16), .page_sizes = ANY_PAGE, \
		.fixed_page_size = PAGE_SIZE, .max_seg_size = UINT_MAX, .distinct_lkey = true

const struct adapter_profile adapter_profiles[] = {
	{ .name = "mlx5", MLX5, .sg_gaps = true, .varied = true },
	{ .name = "mlx5-nogaps", MLX5, .varied = true },
	{
		.name = "mlx4", .driver_id = RDMA_DRIVER_MLX4, SGES(32, 32, 30), .mr_pages = 511,
		.page_sizes = ANY_PAGE, .max_seg_size = SZ_1G, .maps_page_list = true,
		.flushes_when_dead = true,
	},
	{ .name = "e810", IRDMA, SGES(13, 13, 13), .page_sizes = SZ_4K | SZ_2M | SZ_1G },
	{
		.name = "x722", IRDMA, SGES(3, 3, 1), .page_sizes = SZ_4K | SZ_2M, .iwarp = true,
		.varied = true,
	},
	{
		.name = "bnxt_re", .driver_id = RDMA_DRIVER_BNXT_RE, SGES(6, 6, 6), .mr_pages = 512,
		.page_sizes = PAGES_UP_TO(SZ_1G), .max_seg_size = UINT_MAX, .inv_overtakes = true,
	},
	{ .name = "cxgb4", CXGB4, .mr_pages = 128, .swaps_list_above = 32 },
	{ .name = "cxgb4-32", CXGB4, .mr_pages = 32, .varied = true },
	{
		.name = "qedr", .driver_id = RDMA_DRIVER_QEDR, SGES(4, 4, 4), .mr_pages = 16383,
		.sound_mr_pages = 8192, .page_sizes = PAGES_UP_TO(SZ_2G), .max_seg_size = UINT_MAX,
		.alloc_fails_einval = true, .no_flush_before_rtr = true,
	},
	{
		.name = "erdma", .driver_id = DRIVER_ERDMA, SGES(6, 1, 1), .mr_pages = 512,
		.page_sizes = PAGES_UP_TO(SZ_1G), .max_seg_size = UINT_MAX, .iwarp = true,
		.maps_page_list = true, .unsynced_page_list = true, .varied = true,
		.fixed_page_size = PAGE_SIZE,
	},
	{
		.name = "ionic", .driver_id = DRIVER_IONIC, SGES(8, 8, 8), .mr_pages = 16384,
		.page_sizes = SZ_4K | SZ_2M | SZ_1G, .max_seg_size = SZ_64K,
		.maps_page_list = true, .counts_keys = true,
	},
	{ .name = "hns", HNS, .mr_pages = 512 },
	/* The driver before Linux 6.10. */
	{ .name = "hns-old", HNS, .mr_pages = 512, .map_counts_pages = true },
	{ .name = "hns-hip08", HNS },
	{
		.name = "hfi1", .driver_id = RDMA_DRIVER_HFI1, SGES(96, 96, 96),
		.mr_pages = UINT_MAX, .page_sizes = PAGE_SIZE, .max_seg_size = UINT_MAX,
		.virt_dma = true, .lkey_keeps_mapped_iova = true, .varied = true,
		.fixed_page_size = PAGE_SIZE, .random_keys = true, .write_outlives_inv = true,
	},
	{
		.name = "ocrdma", .driver_id = RDMA_DRIVER_OCRDMA, SGES(4, 4, 4), .mr_pages = 256,
		.page_sizes = PAGES_UP_TO(SZ_128M), .max_seg_size = UINT_MAX,
		.offset_from_iova = true, .no_posts_in_error = true,
	},
	{ .name = "pvrdma", PVRDMA, .mr_pages = 128 },
	{ .name = "pvrdma-nofr", PVRDMA },
	{
		.name = "efa", .driver_id = RDMA_DRIVER_EFA, SGES(2, 3, 1), .page_sizes = ANY_PAGE,
		.max_seg_size = UINT_MAX, .no_kernel_pd = true,
	},
	{
		.name = "mana", .driver_id = DRIVER_MANA, SGES(30, 15, 15),
		.page_sizes = PAGES_UP_TO(SZ_2M), .max_seg_size = UINT_MAX, .no_kernel_pd = true,
	},

	/* The rest are no driver's. This one has siw's limits, with real DMA. */
	{
		.name = "siw", SGES(6, 6, 1), .mr_pages = 256, .page_sizes = PAGE_SIZE,
		.max_seg_size = SZ_2G, .iwarp = true, .varied = true,
	},
	/* The DMA API's default segment limit, and an MR for the largest buffer. */
	{
		.name = "generic", SGES(6, 6, 6), .mr_pages = 262144, .page_sizes = ANY_PAGE,
		.max_seg_size = SZ_64K, .varied = true,
	},
	{ .name = "no-fastreg", SGES(30, 30, 30), .page_sizes = ANY_PAGE, .max_seg_size = SZ_64K },
	{
		.name = "noncoherent", SGES(30, 30, 30), .mr_pages = 65536, .page_sizes = ANY_PAGE,
		.max_seg_size = SZ_2G, .noncoherent = true, .varied = true,
	},
	{}
};
