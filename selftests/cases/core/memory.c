// SPDX-License-Identifier: GPL-2.0
/* The largest buffer, and the most fragmented memory. For guests only. */
#include <linux/mm.h>

#include "fragmenter.h"
#include "helpers.h"

/* The sanitizers would take ten minutes and three times the memory for all of it. */
#define LARGEST	(IS_ENABLED(CONFIG_KASAN) ? SZ_64M : SZ_1G)

static void one_gibibyte(void)
{
	struct fragbuf *buf = NEW_BUF(.size = LARGEST, .frag_size = PAGE_SIZE,
				      .dir = DMA_TO_DEVICE);
	struct kvec *kvec = (struct kvec *)scratch(LARGEST / SZ_1M * sizeof(*kvec));
	u8 *data = random_data(SZ_1M), *got = scratch(SZ_1M);
	struct fragbuf_mr *mr;
	struct iov_iter iter;
	int i;

	CHECK_EQ(fragbuf_nr_frags(buf), LARGEST / PAGE_SIZE);
	for (i = 0; i < LARGEST / SZ_1M; i++)
		kvec[i] = (struct kvec){ data, SZ_1M };
	iov_iter_kvec(&iter, WRITE, kvec, i, LARGEST);
	CHECK_EQ(fragbuf_fill(buf, &iter), LARGEST);

	CHECK_EQ(drain_to(buf, LARGEST - SZ_1M, got, SZ_1M), SZ_1M);
	CHECK_BYTES(got, data, SZ_1M);
	CHECK_SENDS(new_slice(buf, LARGEST - SZ_1M - 4321, 4321), data + SZ_1M - 4321, 4321);

	/* This adapter takes all of it in one MR. */
	mr = live_mr(buf, 0, LARGEST, IB_ACCESS_REMOTE_READ);
	CHECK_OK(peer_read(mr, LARGEST / 2, got, SZ_1M));
	CHECK_BYTES(got, data, SZ_1M);
}

static bool large_block_is_free(void)
{
	void *block = kmalloc(16 * PAGE_SIZE, GFP_KERNEL | __GFP_NORETRY | __GFP_NOWARN);

	kfree(block);
	return block;
}

static void fragmented_memory(void)
{
	u8 *data = random_data(SZ_1M);
	struct ib_send_wr wr = {};
	struct fragbuf_mr *mr;
	struct fragbuf *buf;
	int tries = 0;

	/* memory.sh has fragmented it, but what has been freed since may form a block. */
	while (large_block_is_free()) {
		CHECK(++tries < 20);
		fragment_memory();
	}

	buf = NEW_BUF(.size = SZ_1M);
	CHECK(fragbuf_contig_len(buf, 0) < 16 * PAGE_SIZE);
	CHECK_EQ(fill_from(buf, data, SZ_1M), SZ_1M);
	mr = live_mr(buf, 0, SZ_1M, 0);
	CHECK_OK(fragbuf_mr_prep_send(mr, &wr));
	CHECK_TAKEN(&wr, data, SZ_1M);

	/* A table of 32 pages needs no large block either. */
	CHECK_EQ(fragbuf_nr_frags(NEW_BUF(.size = 64 * PAGE_SIZE, .frag_size = 64)), PAGE_SIZE);
}

const struct test_case core_memory_cases[] = {
	CASE(one_gibibyte, IF_NO_BOUNCE, "generic"),
	CASE(fragmented_memory, ON_ANY),
	{}
};
