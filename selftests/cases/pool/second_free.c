// SPDX-License-Identifier: GPL-2.0
/* What is returned twice is still lent only once. */
#include "helpers.h"
#include "pool/pool_core.h"

/* More than a CPU's cache holds. */
#define COUNT	(FRAGBUF_CACHE_SLOTS + 2)

/* Takes COUNT things, which must all differ, and no more must be left. */
static void take_all(void **things, void *(*take)(void *from), void *from)
{
	int i, j;

	for (i = 0; i < COUNT; i++) {
		things[i] = MUST(take(from));
		for (j = 0; j < i; j++)
			CHECK(things[j] != things[i]);
	}
	CHECK_ERR(take(from), -EAGAIN);
}

static void check_second_return(void *(*take)(void *from), void (*give)(void *thing), void *from)
{
	void *things[COUNT];
	int twice, i;

	for (twice = 0; twice <= COUNT; twice++) {
		take_all(things, take, from);
		for (i = 0; i < COUNT; i++)
			give(things[i]);
		if (twice < COUNT)
			give(things[twice]);
	}
}

static void *take_buffer(void *pool)
{
	return fragbuf_pool_get(pool, env.pd, GFP_NOWAIT);
}

static void give_buffer(void *buf)
{
	fragbuf_free(buf);
}

static void give_buffer_sync(void *buf)
{
	fragbuf_free_sync(buf);
}

static void pool_buffer(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .min = COUNT, .max = COUNT);

	check_second_return(take_buffer, give_buffer, pool);
	check_second_return(take_buffer, give_buffer_sync, pool);
}

static void idle_buffer_is_busy(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf.size = 64, .min = 1, .max = 1);
	struct fragbuf *buf = MUST(take_buffer(pool));
	struct ib_recv_wr wr;

	fragbuf_free(buf);
	CHECK_EQ(fragbuf_write(buf, 0, "x", 1), -EBUSY);
	CHECK_EQ(fragbuf_set_len(buf, 1), -EBUSY);
	CHECK_EQ(fragbuf_prep_recv(buf, &wr), -EBUSY);
	CHECK_ERR(fragbuf_slice(buf, 0, 1, GFP_KERNEL), -EBUSY);
	CHECK_ERR(fragbuf_register(buf, 0, 1, 0, GFP_KERNEL), -EBUSY);
	CHECK_EQ(fragbuf_resize(buf, 1, GFP_KERNEL), -EBUSY);
	/* Nor does a late completion wake it up. */
	fragbuf_sent(buf);
	CHECK_EQ(fragbuf_received(buf, 1), -EINVAL);
	fragbuf_free(buf);

	CHECK_MESSAGE(pool_buf(pool), NULL, 0);
	CHECK_ERR(take_buffer(pool), -EAGAIN);
}

static void *take_slot(void *arena)
{
	return fragbuf_arena_get(arena);
}

static void slot(void)
{
	check_second_return(take_slot, give_buffer, new_arena(64, COUNT, DMA_BIDIRECTIONAL));
}

struct mr_source {
	struct fragbuf_mr_pool *pool;
	struct fragbuf *buf;
};

static void *take_mr(void *data)
{
	struct mr_source *source = data;

	return try_pool_mr(source->pool, source->buf, 0, GFP_NOWAIT);
}

static void give_mr(void *mr)
{
	fragbuf_mr_put(mr);
}

static void pooled_mr(void)
{
	struct mr_source source = {
		.pool	= new_mr_pool(env.pd, COUNT, 64, 0),
		.buf	= NEW_BUF(.size = 64),
	};
	struct fragbuf_mr *mr;

	check_second_return(take_mr, give_mr, &source);

	mr = MUST(take_mr(&source));
	fragbuf_mr_put(mr);
	fragbuf_mr_discard(mr);
	CHECK_OK(fragbuf_mr_pool_flush(source.pool));
	CHECK_EQ(atomic_read(&env.adapter->deregs_begun), 0);
}

const struct test_case pool_second_free_cases[] = {
	CASE(pool_buffer, ON_ADAPTER),
	CASE(idle_buffer_is_busy, ON_ADAPTER),
	CASE(slot, ON_ADAPTER),
	CASE(pooled_mr, ON_ADAPTER),
	{}
};
