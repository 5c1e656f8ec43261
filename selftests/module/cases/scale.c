// SPDX-License-Identifier: GPL-2.0
/* The largest buffers, and the most fragmented memory. For guests only. */
#include <linux/mm.h>

#include "helpers.h"

static void one_gibibyte(void)
{
	struct fragbuf *buf = NEW_BUF(.size = SZ_1G, .frag_size = SZ_4K, .dir = DMA_TO_DEVICE);
	u8 *data = random_data(SZ_1M), *got = scratch(SZ_1M);
	struct kvec *kvec = (struct kvec *)scratch(1024 * sizeof(*kvec));
	size_t offset = SZ_1G - SZ_1M - 4321;
	struct iov_iter iter;
	int i;

	CHECK_EQ(fragbuf_nr_frags(buf), FRAGBUF_MAX_FRAGS);
	for (i = 0; i < 1024; i++)
		kvec[i] = (struct kvec){ data, SZ_1M };
	iov_iter_kvec(&iter, WRITE, kvec, 1024, SZ_1G);
	CHECK_EQ(fragbuf_fill(buf, &iter), SZ_1G);

	CHECK_EQ(drain_to(buf, SZ_1G - SZ_1M, got, SZ_1M), SZ_1M);
	CHECK_BYTES(got, data, SZ_1M);
	CHECK_SENDS(new_slice(buf, offset, 4321), data + SZ_1M - 4321, 4321);

	/* This adapter takes all of it in one MR. */
	CHECK_OK(peer_read(live_mr(buf, 0, SZ_1G, IB_ACCESS_REMOTE_READ), SZ_512M, got, SZ_1M));
	CHECK_BYTES(got, data, SZ_1M);
}

static void fragmented_memory(void)
{
	u8 *data = random_data(SZ_1M);
	struct ib_send_wr wr = {};
	struct fragbuf_mr *mr;
	struct fragbuf *buf;
	void *large;

	/* memory.sh has fragmented it. */
	large = kmalloc(16 * PAGE_SIZE, GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN);
	kfree(large);
	CHECK(!large);

	buf = NEW_BUF(.size = SZ_1M);
	CHECK(fragbuf_contig_len(buf, 0) < 16 * PAGE_SIZE);
	CHECK_EQ(fill_from(buf, data, SZ_1M), SZ_1M);
	mr = live_mr(buf, 0, SZ_1M, 0);
	CHECK_OK(fragbuf_mr_prep_send(mr, &wr));
	CHECK_TAKEN(&wr, data, SZ_1M);

	/* A table of 2 MiB needs no large block either. */
	CHECK_EQ(fragbuf_nr_frags(NEW_BUF(.size = SZ_4M, .frag_size = 64)), SZ_64K);
}

const struct test_case scale_cases[] = {
	CASE(one_gibibyte, IF_NO_BOUNCE, "x722"),
	CASE(fragmented_memory, ON_ANY),
	{}
};
