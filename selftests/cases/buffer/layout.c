// SPDX-License-Identifier: GPL-2.0
/* Alignment, headroom, resizing and backing memory. */
#include <linux/bitmap.h>

#include "helpers.h"

static void alignment(void)
{
	u32 align;

	for (align = 8; align <= PAGE_SIZE; align *= 8) {
		struct fragbuf *buf = NEW_BUF(.size = 150, .align = align, .align_offset = 3,
					      .headroom = 20);
		struct ib_recv_wr wr;

		CHECK_EQ((unsigned long)MUST(fragbuf_poke(buf, 0, 1)) % align, 3);
		CHECK_OK(fragbuf_prep_recv(buf, &wr));
		CHECK_EQ(wr.sg_list->addr & (align - 1), 3);
		fragbuf_sent(buf);
		MUST(fragbuf_push(buf, 20));
	}
}

static void header_in_front(void)
{
	struct fragbuf *buf = NEW_BUF(.size = 2 * PAGE_SIZE, .frag_size = PAGE_SIZE, .headroom = 32,
				      .backing = &new_backing(NULL)->backing);
	struct fragbuf_mr *mr = live_mr(buf, 0, 2 * PAGE_SIZE, 0);
	u8 *want = random_data(5032);
	struct ib_send_wr wr = {};
	const void *payload;

	CHECK_EQ(fill_from(buf, want + 32, 5000), 5000);
	payload = MUST(fragbuf_peek(buf, 0, 1));
	CHECK_ERR(fragbuf_push(buf, 0), -EINVAL);
	CHECK_ERR(fragbuf_push(buf, 33), -ENOSPC);
	memcpy(MUST(fragbuf_push(buf, 20)), want + 12, 20);
	CHECK_BYTES(MUST(fragbuf_push(buf, 12)), NULL, 12);
	CHECK_OK(fragbuf_write(buf, 0, want, 12));
	CHECK(fragbuf_peek(buf, 32, 1) == payload);
	CHECK_EQ(fragbuf_size(buf), 2 * PAGE_SIZE + 32);
	CHECK_EQ(fragbuf_mr_prep_send(mr, &wr), -EMSGSIZE);
	CHECK_SENDS(buf, want, 5032);

	/* A fill gives the headroom back, which must not extend the zeroed range. */
	CHECK_EQ(fill_from(buf, want + 32, 10), 10);
	CHECK_EQ(fragbuf_size(buf), 2 * PAGE_SIZE);
	CHECK_OK(fragbuf_set_len(buf, 5100));
	CHECK_BYTES(MUST(fragbuf_peek(buf, 5000, 100)), NULL, 100);
	CHECK_OK(fragbuf_set_len(buf, 5000));
	CHECK_OK(fragbuf_mr_prep_send(mr, &wr));
	CHECK_TAKEN(&wr, want + 32, 5000);
}

static void resize(void)
{
	struct test_backing *memory = new_backing(NULL);
	struct fragbuf *buf = NEW_BUF(.size = 1000, .frag_size = 1024, .max_sge = 5, .headroom = 8,
				      .backing = &memory->backing);
	u8 *want = scratch(5000);
	struct fragbuf_mr *mr;

	memcpy(want, fill_random(buf, 900), 900);
	mr = live_mr(buf, 0, 10, 0);
	CHECK_EQ(fragbuf_resize(buf, 5000, GFP_KERNEL), -EBUSY);
	drop(mr);
	CHECK_EQ(fragbuf_resize(buf, 0, GFP_KERNEL), -EINVAL);
	CHECK_EQ(fragbuf_resize(buf, 6000, GFP_KERNEL), -EMSGSIZE);
	atomic_set(&memory->budget, 3);
	CHECK_EQ(fragbuf_resize(buf, 5000, GFP_KERNEL), -ENOMEM);
	CHECK(fragbuf_size(buf) == 1000 && atomic_read(&memory->live) == 1);
	CHECK_MESSAGE(buf, want, 900);

	atomic_set(&memory->budget, 100);
	CHECK_OK(fragbuf_resize(buf, 5000, GFP_KERNEL));
	CHECK(fragbuf_size(buf) == 5000 && atomic_read(&memory->live) == 5);
	CHECK_SENDS(buf, want, 900);
	CHECK_OK(fragbuf_set_len(buf, 5000));
	CHECK_SENDS(buf, want, 5000);

	CHECK_OK(fragbuf_resize(buf, 10, GFP_NOWAIT));
	CHECK_SENDS(buf, want, 10);
	MUST(fragbuf_push(buf, 8));
}

static void resize_leaves_its_pool(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.buf = { 100, .dir = DMA_FROM_DEVICE }, .max = 1);
	struct fragbuf *buf = pool_buf(pool), *next;
	u8 *data = deliver(buf, 100);

	CHECK_OK(fragbuf_resize(buf, 9000, GFP_KERNEL));
	next = kept_buf(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT));
	CHECK_EQ(fragbuf_size(next), 100);
	CHECK_MESSAGE(next, deliver(next, 50), 50);

	CHECK_OK(fragbuf_prep_remote(buf));
	CHECK_OK(fragbuf_received(buf, 100));
	CHECK_MESSAGE(buf, data, 100);
	drop(buf);
	CHECK_ERR(fragbuf_pool_get(pool, env.pd, GFP_NOWAIT), -EAGAIN);
}

static void whole_pages(void)
{
	struct test_backing *counter = new_backing(&fragbuf_backing_pages);
	struct fragbuf *buf = NEW_BUF(.size = 300, .frag_size = 100, .backing = &counter->backing);
	const void *addr = MUST(fragbuf_poke(buf, 100, 1));

	CHECK(PAGE_ALIGNED(addr) && !PageSlab(virt_to_head_page(addr)));
	CHECK_EQ(atomic_read(&counter->live), 3);
	CHECK_SENDS(buf, fill_random(buf, 300), 300);

	buf = NEW_BUF(.size = 5 * PAGE_SIZE, .backing = &fragbuf_backing_pages);
	CHECK_SENDS(buf, fill_random(buf, 5 * PAGE_SIZE), 5 * PAGE_SIZE);
}

#define RESERVED_PAGES	8

struct reserved {
	struct fragbuf_backing backing;
	void *base;
	size_t skew;
	unsigned long used;
};

static void *reserved_alloc(struct fragbuf_backing *backing, size_t size, gfp_t gfp, int node)
{
	struct reserved *r = container_of(backing, struct reserved, backing);
	int page = bitmap_find_free_region(&r->used, RESERVED_PAGES, get_order(size));

	return page < 0 ? NULL : r->base + page * PAGE_SIZE + r->skew;
}

static void reserved_free(struct fragbuf_backing *backing, void *addr, size_t size)
{
	struct reserved *r = container_of(backing, struct reserved, backing);

	bitmap_release_region(&r->used, (addr - r->base) / PAGE_SIZE, get_order(size));
}

static void free_base(void *base)
{
	kfree(base);
}

static void reserved_memory(void)
{
	static const struct fragbuf_backing_ops ops = {
		.alloc	= reserved_alloc,
		.free	= reserved_free,
	};
	struct reserved *r = (struct reserved *)scratch(sizeof(*r));
	struct fragbuf_attr attr = { 4 * PAGE_SIZE, PAGE_SIZE, .backing = &r->backing };
	struct fragbuf *buf;
	u8 *data;

	r->backing.ops = &ops;
	r->base = keep(MUST(kmalloc(RESERVED_PAGES * PAGE_SIZE, GFP_KERNEL)), free_base);
	buf = kept_buf(try_alloc(&attr));
	data = deliver(buf, attr.size);
	CHECK_BYTES(r->base, data, attr.size);
	live_mr(buf, 0, attr.size, 0);

	attr.size = 5 * PAGE_SIZE;
	CHECK_ERR(try_alloc(&attr), -ENOMEM);
	r->skew = 8;
	CHECK_ERR(try_alloc(&attr), -EINVAL);
	CHECK_ERR(fragbuf_pool_get(NEW_POOL(.buf = attr), env.pd, GFP_KERNEL), -EINVAL);
	CHECK_EQ(r->used, 0xf);
}

const struct test_case buffer_layout_cases[] = {
	CASE(alignment, ON_ANY),
	CASE(header_in_front, ON_ANY),
	CASE(resize, ON_ANY),
	CASE(resize_leaves_its_pool, ON_ANY),
	CASE(whole_pages, ON_ANY),
	CASE(reserved_memory, ON_ANY),
	{}
};
