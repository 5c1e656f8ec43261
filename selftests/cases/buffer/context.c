// SPDX-License-Identifier: GPL-2.0
/* Calls from hard and soft interrupts. */
#include "area.h"
#include "helpers.h"

struct errand {
	struct fragbuf_pool *pool;
	struct fragbuf_mr_pool *mrs;
	struct fragbuf_arena *arena;
	struct fragbuf *to_free[3];
	u8 *data, *got;
};

/* Returns the line that failed, since a check cannot end an interrupt. */
static int exercise(struct errand *e, struct fragbuf *buf)
{
	struct fragbuf *slice = NULL;
	struct fragbuf_mr *mr;
	struct ib_send_wr send;
	struct ib_recv_wr recv;
	int line = 0;

	if (IS_ERR(buf))
		return __LINE__;
	if (fill_from(buf, e->data, 200) != 200 || fragbuf_prep_send(buf, &send))
		line = __LINE__;
	fragbuf_sent(buf);
	if (fragbuf_prep_recv(buf, &recv) || fragbuf_received(buf, 200) ||
	    drain_to(buf, 0, e->got, 200) != 200 || memcmp(e->got, e->data, 200))
		line = __LINE__;

	mr = fragbuf_mr_pool_get(e->mrs, buf, 0, 256, ANY_ACCESS, GFP_ATOMIC);
	slice = fragbuf_slice(buf, 0, 128, GFP_ATOMIC);
	if (IS_ERR(mr) || IS_ERR(slice) || fragbuf_prep_remote(slice))
		line = __LINE__;
	fragbuf_free(buf);
	fragbuf_free(slice);
	fragbuf_mr_put(mr);
	return line;
}

static int run_errand(void *arg)
{
	struct fragbuf_attr attr = { .size = 8192, .frag_size = 4096 };
	struct errand *e = arg;
	struct kvec kvec = { e->data, 200 };
	struct iov_iter iter;
	struct fragbuf *wrap;
	int err, i;

	for (i = 0; i < ARRAY_SIZE(e->to_free); i++)
		fragbuf_free(e->to_free[i]);

	iov_iter_kvec(&iter, WRITE, &kvec, 1, 200);
	wrap = fragbuf_wrap(env.pd, &iter, 200, GFP_ATOMIC);
	fragbuf_free(wrap);
	if (IS_ERR(wrap))
		return PTR_ERR(wrap);

	err = exercise(e, fragbuf_alloc(env.pd, &attr, GFP_ATOMIC));
	if (err)
		return err;
	err = exercise(e, fragbuf_pool_get(e->pool, env.pd, GFP_ATOMIC));
	if (err)
		return err;
	return exercise(e, fragbuf_arena_get(e->arena));
}

static void from_interrupt(bool hard)
{
	struct area *area = new_area(4 * PAGE_SIZE);
	struct errand e = {
		.pool	= NEW_POOL(.buf = { 8192, 4096 }),
		.mrs	= new_mr_pool(env.pd, 1, 8192, 0),
		.arena	= new_arena(296, 4, DMA_BIDIRECTIONAL),
		.data	= random_data(200),
		.got	= scratch(200),
	};
	struct iov_iter iter;
	int i;

	/* Freeing these would sleep: one has a table from vmalloc, and one has pages to dirty. */
	e.to_free[0] = NEW_BUF(.size = FRAGBUF_ATOMIC_FRAGS * 64, .frag_size = 64);
	for (i = 0; i < 2; i++) {
		area_iter(area, &iter, KIND_IOVEC, i ? READ : WRITE, i * 2 * PAGE_SIZE,
			  2 * PAGE_SIZE);
		e.to_free[1 + i] = kept_buf(fragbuf_wrap(env.pd, &iter, SIZE_MAX, GFP_KERNEL));
	}
	for (i = 0; i < ARRAY_SIZE(e.to_free); i++)
		forget(e.to_free[i]);
	CHECK_OK(in_interrupt_do(hard, run_errand, &e));
}

static void hard_interrupt(void)
{
	from_interrupt(true);
}

static void soft_interrupt(void)
{
	from_interrupt(false);
}

static void free_under_spinlock(void)
{
	struct fragbuf *buf = NEW_BUF(.size = FRAGBUF_ATOMIC_FRAGS * 64, .frag_size = 64);
	static DEFINE_SPINLOCK(lock);
	long buffers = usage().buffers;

	spin_lock(&lock);
	drop(buf);
	spin_unlock(&lock);
	CHECK_EQ(usage().buffers, buffers - 1);
}

static int put_errand(void *mr)
{
	fragbuf_mr_put(mr);
	return 0;
}

/* The parent is too large to be freed in an interrupt, but its slice and its MR are not. */
static void last_reference_goes_in_a_softirq(void)
{
	struct fragbuf_mr_pool *pool = new_mr_pool(env.pd, 1, 64, 0);
	struct test_backing *memory = new_backing(NULL);
	long buffers = usage().buffers;
	int by_mr;

	for (by_mr = 0; by_mr < 2; by_mr++) {
		struct fragbuf *parent = NEW_BUF(.size = (FRAGBUF_ATOMIC_FRAGS + 1) * 64,
						 .frag_size = 64, .dir = DMA_TO_DEVICE,
						 .backing = &memory->backing);
		void *last = by_mr ? MUST(fragbuf_mr_pool_get(pool, parent, 0, 64, 0, GFP_KERNEL)) :
				     MUST(fragbuf_slice(parent, 0, 64, GFP_KERNEL));

		drop(parent);
		/* A kernel that checks for sleeping in atomic sections would warn here. */
		CHECK_OK(in_interrupt_do(false, by_mr ? put_errand : free_errand, last));
		CHECK_EQ(usage().buffers, buffers);
		CHECK_EQ(atomic_read(&memory->live), 0);
	}
}

const struct test_case buffer_context_cases[] = {
	CASE(hard_interrupt, ON_ANY),
	CASE(soft_interrupt, ON_ANY),
	CASE(free_under_spinlock, ON_ANY),
	CASE(last_reference_goes_in_a_softirq, ON_ADAPTER),
	{}
};
