// SPDX-License-Identifier: GPL-2.0
/* What only real DMA shows: syncs, bounce buffers and the IOMMU. */
#include <linux/iommu.h>

#include "area.h"
#include "buffer/buffer.h"
#include "helpers.h"

static u64 first_dma(struct fragbuf *buf)
{
	struct ib_recv_wr wr;

	CHECK_OK(fragbuf_prep_recv(buf, &wr));
	fragbuf_sent(buf);
	return wr.sg_list[0].addr;
}

static void syncs_only_what_was_written(void)
{
	struct fragbuf *buf = NEW_BUF(.size = SZ_64K, .frag_size = SZ_64K);
	u8 *data = fill_random(buf, SZ_64K), *mark = random_data(SZ_64K), *got = scratch(SZ_64K);
	u64 dma = first_dma(buf);
	struct ib_recv_wr wr;

	/* Mark the bounce buffer, where a needless sync in either direction would show. */
	CHECK_OK(adapter_dma(dma, mark, SZ_64K, true));
	CHECK_OK(fragbuf_write(buf, 1000, data + 1000, 64));
	CHECK_OK(adapter_dma(dma, got, SZ_64K, false));
	CHECK_BYTES(got, mark, SZ_64K);

	CHECK_OK(fragbuf_prep_recv(buf, &wr));
	memcpy(mark + 1000, data + 1000, 64);
	CHECK_OK(adapter_dma(dma, got, SZ_64K, false));
	CHECK_BYTES(got, mark, SZ_64K);

	/* The rest is synced only when the message grows over it. */
	CHECK_OK(fragbuf_received(buf, 64));
	memcpy(data, mark, 64);
	CHECK_BYTES(MUST(fragbuf_peek(buf, 0, 64)), data, SZ_64K);
	CHECK_OK(fragbuf_set_len(buf, SZ_32K));
	memcpy(data, mark, SZ_32K);
	CHECK_BYTES(MUST(fragbuf_peek(buf, 0, 64)), data, SZ_64K);
}

static void bounce_mapping_limit(void)
{
	CHECK_EQ(fragbuf_contig_len(NEW_BUF(.size = SZ_1M), 0), SZ_256K);
	CHECK_ERR(TRY_ALLOC(.size = SZ_1M, .frag_size = SZ_512K), -EINVAL);
	CHECK_ERR(TRY_ALLOC(.size = SZ_1M, .max_sge = 3), -EMSGSIZE);
}

static void bounce_pool_full(void)
{
	struct area *area = new_area(SZ_1M);
	struct fragbuf *buf, *last = NULL;
	struct fragbuf_usage before;
	struct iov_iter iter;
	int count = 0;

	while (!IS_ERR(buf = TRY_ALLOC(.size = SZ_1M))) {
		last = kept_buf(buf);
		CHECK(++count < 256);
	}
	CHECK_ERR(buf, -ENOMEM);

	before = usage();
	CHECK_ERR(TRY_ALLOC(.size = SZ_4M, .frag_size = PAGE_SIZE), -ENOMEM);
	area_iter(area, &iter, KIND_IOVEC, READ, 0, SZ_1M);
	CHECK_ERR(fragbuf_wrap(env.pd, &iter, SIZE_MAX, GFP_KERNEL), -ENOMEM);
	CHECK_EQ(iov_iter_count(&iter), SZ_1M);
	CHECK_EQ(usage().mappings, before.mappings);
	CHECK_EQ(usage().pinned_pages, before.pinned_pages);

	/* If a failed allocation had kept its bounce buffers, this one would not fit. */
	drop(MUST(last));
	buf = NEW_BUF(.size = SZ_1M);
	CHECK_MESSAGE(buf, deliver(buf, 1000), 1000);
}

/* The last user's bytes are in the bounce buffer as well as in memory. */
static void recycled_is_clean(void)
{
	enum dma_data_direction dir;

	for (dir = DMA_BIDIRECTIONAL; dir <= DMA_FROM_DEVICE; dir++) {
		struct fragbuf_pool *pool = NEW_POOL(.max = 1, .buf = {
			.size = 8192, .frag_size = recv_frag_size(8192, PAGE_SIZE), .dir = dir,
		});
		struct fragbuf *buf = pool_buf(pool);
		u8 *want = scratch(8192), *got = scratch(8192);

		if (dir == DMA_TO_DEVICE)
			CHECK_SENDS(buf, fill_random(buf, 8192), 8192);
		else
			deliver(buf, 8192);
		drop(buf);

		buf = pool_buf(pool);
		if (dir == DMA_FROM_DEVICE) {
			CHECK_OK(fragbuf_prep_remote(buf));
			CHECK_OK(fragbuf_received(buf, 8192));
			CHECK_MESSAGE(buf, NULL, 8192);
			continue;
		}
		randomize(want, 5000);
		CHECK_EQ(fill_from(buf, want, 5000), 5000);
		CHECK_OK(peer_read(live_mr(buf, 0, 8192, IB_ACCESS_REMOTE_READ), 0, got, 8192));
		CHECK_BYTES(got, want, 8192);
	}
}

static void check_unmapped_by_free(struct fragbuf *buf)
{
	u64 dma[3];
	struct ib_recv_wr wr;
	int i, count;
	u8 byte;

	CHECK_OK(fragbuf_prep_recv(buf, &wr));
	count = min_t(int, wr.num_sge, ARRAY_SIZE(dma));
	for (i = 0; i < count; i++) {
		dma[i] = wr.sg_list[i].addr;
		CHECK_OK(adapter_dma(dma[i], &byte, 1, false));
	}
	drop(buf);
	for (i = 0; i < count; i++)
		CHECK_EQ(adapter_dma(dma[i], &byte, 1, false), -EFAULT);
}

static void free_unmaps(void)
{
	struct iov_iter iter;

	check_unmapped_by_free(NEW_BUF(2 * PAGE_SIZE, .frag_size = PAGE_SIZE, .headroom = 9));
	area_iter(new_area(3 * PAGE_SIZE), &iter, KIND_IOVEC, READ, 0, 3 * PAGE_SIZE);
	check_unmapped_by_free(kept_buf(fragbuf_wrap(env.pd, &iter, SIZE_MAX, GFP_KERNEL)));
}

/* Translation cannot tell a mapping's direction, so this case reads the struct. */
static void direction_stays_narrow(void)
{
	CHECK_EQ(NEW_BUF(.size = 8192, .dir = DMA_FROM_DEVICE)->map_dir, DMA_FROM_DEVICE);
	CHECK_EQ(NEW_BUF(.size = 8192, .dir = DMA_TO_DEVICE)->map_dir, DMA_TO_DEVICE);
}

/* No guest hands out DMA address 0, so this case moves the fragments there. */
static void address_zero(void)
{
	/* The peer is trusted, so that nothing is zeroed and synced at the false addresses. */
	struct fragbuf *buf = NEW_BUF(.size = 2 * PAGE_SIZE, .frag_size = PAGE_SIZE,
				      .flags = FRAGBUF_TRUSTED_PEER);
	u64 real[] = { buf->sge[0].addr, buf->sge[1].addr };
	struct fragbuf_mr *mr;
	struct ib_recv_wr wr;
	struct ib_reg_wr reg;
	int err;

	buf->sge[0].addr = 0;
	buf->sge[1].addr = 8 * PAGE_SIZE;
	mr = fragbuf_register(buf, 0, 2 * PAGE_SIZE, 0, GFP_KERNEL);
	err = fragbuf_prep_recv(buf, &wr);
	buf->sge[0].addr = real[0];
	buf->sge[1].addr = real[1];
	CHECK_OK(fragbuf_mr_prep_reg(kept_mr(mr), &reg));
	CHECK_EQ(to_adapter_mr(reg.mr)->runs[0].dma, 0);
	CHECK(!err && wr.num_sge == 2);
}

static void address_of_a_byte(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 3000, .frag_size = 1024, .headroom = 24);
	u8 *data = fill_random(buf, 3000), *got = scratch(3000);
	size_t offset, len;
	u64 dma;

	CHECK_OK(fragbuf_prep_remote(buf));
	for (offset = 7; offset < 3000; offset += len) {
		len = fragbuf_contig_len(buf, offset);
		CHECK_OK(fragbuf_dma_addr(buf, offset, &dma));
		CHECK_OK(adapter_dma(dma, got, len, false));
		CHECK_BYTES(got, data + offset, len);
	}
	CHECK_EQ(fragbuf_dma_addr(buf, 3000, &dma), -EINVAL);
	CHECK_EQ(fragbuf_dma_addr(buf, SIZE_MAX, &dma), -EINVAL);
	fragbuf_sent(buf);

	CHECK_OK(fragbuf_dma_addr(new_slice(buf, 1500, 100), 99, &dma));
	CHECK_OK(adapter_dma(dma, got, 1, false));
	CHECK_EQ(*got, data[1599]);
}

static void shared_cache_lines(void)
{
	size_t line = dma_get_cache_alignment();
	struct fragbuf *buf = NEW_BUF(.size = 8 * line);
	struct area *area = new_area(PAGE_SIZE);
	struct kvec kvec = { area->kernel + 1, line };
	struct iov_iter iter;

	CHECK_ERR(fragbuf_slice(buf, 1, line - 1, GFP_KERNEL), -EINVAL);
	CHECK_ERR(fragbuf_slice(buf, line, line + 1, GFP_KERNEL), -EINVAL);
	buf = new_slice(buf, line, 2 * line);
	CHECK_MESSAGE(buf, deliver(buf, 10), 10);
	CHECK_MESSAGE(buf, deliver(buf, 20), 20);
	new_slice(NEW_BUF(.size = 8 * line, .dir = DMA_TO_DEVICE), 1, 1);

	iov_iter_kvec(&iter, READ, &kvec, 1, line);
	CHECK_ERR(fragbuf_wrap(env.pd, &iter, line, GFP_KERNEL), -EINVAL);
	iov_iter_kvec(&iter, WRITE, &kvec, 1, line);
	kept_buf(fragbuf_wrap(env.pd, &iter, line, GFP_KERNEL));
	kvec.iov_base = area->kernel + 4 * line;
	iov_iter_kvec(&iter, READ, &kvec, 1, line);
	kept_buf(fragbuf_wrap(env.pd, &iter, line, GFP_KERNEL));

	CHECK_EQ(NEW_BUF(.size = 100, .dir = DMA_FROM_DEVICE)->map_dir, DMA_BIDIRECTIONAL);
}

const struct test_case buffer_dma_cases[] = {
	CASE(syncs_only_what_was_written, ON_ADAPTER | IF_BOUNCE),
	CASE(bounce_mapping_limit, ON_ADAPTER | IF_BOUNCE),
	CASE(bounce_pool_full, ON_ADAPTER | IF_BOUNCE),
	CASE(recycled_is_clean, ON_WIRE | ON_VARIED),
	CASE(free_unmaps, ON_ADAPTER | IF_IOMMU),
	CASE(direction_stays_narrow, ON_ADAPTER | IF_IOMMU),
	CASE(address_zero, ON_ADAPTER),
	CASE(address_of_a_byte, ON_ADAPTER),
	CASE(shared_cache_lines, 0, "noncoherent"),
	{}
};
