// SPDX-License-Identifier: GPL-2.0
/* The largest buffers, the most fragmented memory and the longest waits. For guests only. */
#include <linux/delay.h>
#include <linux/mm.h>

#include "fragmenter.h"
#include "helpers.h"
#include "mr/mr_pool.h"
#include "pool/pool.h"

/* The sanitizers would take ten minutes and three times the memory for all of it. */
#define LARGEST	(IS_ENABLED(CONFIG_KASAN) ? SZ_64M : SZ_1G)

static void one_gibibyte(void)
{
	struct fragbuf *buf = NEW_BUF(.size = LARGEST, .frag_size = SZ_4K, .dir = DMA_TO_DEVICE);
	struct kvec *kvec = (struct kvec *)scratch(LARGEST / SZ_1M * sizeof(*kvec));
	u8 *data = random_data(SZ_1M), *got = scratch(SZ_1M);
	struct fragbuf_mr *mr;
	struct iov_iter iter;
	int i;

	CHECK_EQ(fragbuf_nr_frags(buf), LARGEST / SZ_4K);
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

/* log.sh counts the messages. */
static void long_waits(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.name = "long wait", .buf.size = 64, .max = 1);
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf *buf = pool_buf(pool);
	struct fragbuf_mr *mr = pool_mr(mrs, buf, 0);
	unsigned long start = jiffies;
	struct job *jobs[] = {
		start_waiter(pool, env.pd, 1, GFP_KERNEL), start_mr_waiter(mrs, env.pd),
		start_waiter(pool, env.pd, 1, GFP_KERNEL), start_mr_waiter(mrs, env.pd),
	};
	int i;

	EVENTUALLY(READ_ONCE(pool->common.wait_logged) || READ_ONCE(mrs->common.wait_logged));
	CHECK(time_after_eq(jiffies, start + 10 * HZ));
	EVENTUALLY(READ_ONCE(pool->common.wait_logged) && READ_ONCE(mrs->common.wait_logged));
	/* Time for the later waiters, and for a few more attempts of each, to say it again. */
	msleep(700);

	put_mr(mr);
	drop(buf);
	for (i = 0; i < ARRAY_SIZE(jobs); i++)
		CHECK_OK(join_job(jobs[i]));
	/* The next long wait is news again. */
	CHECK(!pool->common.wait_logged && !mrs->common.wait_logged);
}

const struct test_case scale_cases[] = {
	CASE(one_gibibyte, IF_NO_BOUNCE, "generic"),
	CASE(fragmented_memory, ON_ANY),
	CASE(long_waits, ON_ADAPTER),
	{}
};
