// SPDX-License-Identifier: GPL-2.0
/* A channel and its send queue where allocations fail. faults.sh sets the kernel up. */
#include "channel.h"
#include "queue.h"

static const struct fragbuf_chan_attr attrs[] = {
	{ .depth = 1, .send_size = 64, .recv_size = SZ_16K, .poll_ctx = IB_POLL_DIRECT },
	{
		.depth = 1, .send_size = 3 * PAGE_SIZE, .recv_size = 3 * PAGE_SIZE,
		.io = { .max_len = 4 * PAGE_SIZE, .max_segs = 2 }, .max_ios = 2,
		.frag_size = PAGE_SIZE, .max_sge = 2, .poll_ctx = IB_POLL_DIRECT,
	},
};

static void sweep_creation(const struct fragbuf_chan_attr *attr)
{
	struct fragbuf_usage before = usage(), after;
	int users = atomic_read(&env.pd->usecnt);
	unsigned int nth, left = 0, failures = 0;

	for (nth = 1; !left; nth++) {
		struct fragbuf_chan *chan;

		fail_nth(nth);
		chan = fragbuf_chan_create(env.pd, NULL, attr);
		left = fail_nth(0);
		fragbuf_chan_destroy(chan);
		/* Some failures only make it take smaller fragments. */
		if (IS_ERR(chan) && (left || PTR_ERR(chan) != -ENOMEM))
			FAIL("it is %ld at failure point %u", PTR_ERR(chan), nth);
		failures += IS_ERR(chan);
		after = usage();
		if (memcmp(&before, &after, sizeof(before)) ||
		    atomic_read(&env.pd->usecnt) != users)
			FAIL("it leaks at failure point %u", nth);
	}
	CHECK(failures);
	CHECK(!nr_listed("chan"));
}

static void each_allocation_of_the_creation(void)
{
	u32 i;

	for (i = 0; i < ARRAY_SIZE(attrs); i++)
		sweep_creation(&attrs[i]);
}

/* From this ID on, a lone queue needs three levels of xarray nodes. It gets only the upper ones. */
#define DEEP_ID	(XA_CHUNK_SIZE * XA_CHUNK_SIZE)

static void queue_id_lacks_a_node(void)
{
	struct fragbuf_sq_attr attr = { .max_send_wr = 4 };
	struct test_queue *q = new_queue(env.pd, POLLED_BY_CORE, attr);
	struct fragbuf_sq *sq;
	u32 allocations, i;

	fragbuf_sq_drain(q->sq);
	for (i = 0; i < DEEP_ID; i++) {
		fail_nth(UINT_MAX);
		sq = fragbuf_sq_create(&q->qp->ib, &attr);
		allocations = UINT_MAX - fail_nth(0);
		fragbuf_sq_destroy(MUST(sq));
	}

	/* The last allocation is kmemleak's record of the last node. */
	fail_nth(allocations - 1);
	make_it_fail(true);
	sq = fragbuf_sq_create(&q->qp->ib, &attr);
	make_it_fail(false);
	fail_nth(0);
	fragbuf_sq_destroy(sq);
	/* xa_alloc_cyclic() may settle for a low ID instead. */
	CHECK(!IS_ERR(sq) || PTR_ERR(sq) == -ENOMEM);
}

const struct test_case chan_faults_cases[] = {
	CASE(each_allocation_of_the_creation, ON_ADAPTER | IF_FAULTS),
	CASE(queue_id_lacks_a_node, ON_ADAPTER | IF_FAULTS | DRIVEN),
	{}
};
