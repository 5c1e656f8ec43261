// SPDX-License-Identifier: GPL-2.0
/* Whole cycles of sending and receiving, and wrapping instead of copying. */
#include <linux/bvec.h>
#include <linux/mman.h>
#include <linux/uaccess.h>

#include "bench.h"

#define PAGES	(SZ_1M / PAGE_SIZE)

/* The caller's memory: 64 KiB in one piece, and 1 MiB of each other kind. */
static struct kvec kernel;
static struct bio_vec adjacent[PAGES], scattered[PAGES];
static struct iovec user;

enum source { KVEC, USER, SCATTERED, ADJACENT };

static struct iov_iter iter_over(enum source memory, int rw, size_t len)
{
	struct iov_iter iter;

	if (memory == USER)
		iov_iter_init(&iter, rw, &user, 1, len);
	else if (memory == KVEC)
		iov_iter_kvec(&iter, rw, &kernel, 1, len);
	else
		iov_iter_bvec(&iter, rw, memory == ADJACENT ? adjacent : scattered, PAGES, len);
	return iter;
}

/* Every cost includes a fresh copy of the iterator. */
#define MEASURE_ON(start, iter, body) MEASURE(20, ({ iter = start; body; }))

static u64 cycle_cost(struct bench *b, size_t size, size_t frag_size, struct iov_iter start)
{
	bool sending = iov_iter_rw(&start) == WRITE;
	size_t len = iov_iter_count(&start);
	struct ib_send_wr send;
	struct ib_recv_wr recv;
	struct iov_iter iter;
	struct fragbuf *buf;
	int err = 0;
	u64 cost;

	buf = bench_alloc(b, size, frag_size, sending ? DMA_TO_DEVICE : DMA_FROM_DEVICE);
	if (IS_ERR(buf))
		return 0;
	if (sending)
		cost = MEASURE_ON(start, iter, ({
			fragbuf_fill(buf, &iter);
			err |= fragbuf_prep_send(buf, &send);
			fragbuf_sent(buf);
		}));
	else
		cost = MEASURE_ON(start, iter, ({
			err |= fragbuf_prep_recv(buf, &recv);
			fragbuf_received(buf, len);
			fragbuf_drain(buf, 0, &iter);
		}));
	b->failed |= err || iov_iter_count(&iter);
	fragbuf_free(buf);
	return cost;
}

static u64 flat_cost(struct bench *b, struct iov_iter start)
{
	size_t len = iov_iter_count(&start), copied = 0;
	void *flat = kzalloc(len, GFP_KERNEL);
	struct iov_iter iter;
	u64 cost = 0;

	if (flat && iov_iter_rw(&start) == WRITE)
		cost = MEASURE_ON(start, iter, copied = copy_from_iter(flat, len, &iter));
	else if (flat)
		cost = MEASURE_ON(start, iter, copied = copy_to_iter(flat, len, &iter));
	b->failed |= copied != len;
	kfree(flat);
	return cost;
}

static u64 plain_cost(struct bench *b, size_t size, struct iov_iter start)
{
	struct iov_iter iter;
	struct plain plain;
	int err = plain_alloc(&plain, b->pd, size);
	u64 cost = 0;

	if (!err && iov_iter_rw(&start) == WRITE)
		cost = MEASURE_ON(start, iter, err = plain_fill(&plain, &iter));
	else if (!err)
		cost = MEASURE_ON(start, iter, err = plain_drain(&plain, &iter));
	b->failed |= !!err;
	plain_free(&plain, b->pd);
	return cost;
}

static void cycle_rows(struct bench *b, enum source memory, int rw)
{
	struct iov_iter large = iter_over(memory, rw, SZ_64K), small = iter_over(memory, rw, 64);
	const char *what = rw == WRITE ? "send" : "receive", *how = memory == USER ? ", user" : "";
	bool target = memory == KVEC;

	row(b, cycle_cost(b, SZ_64K, 0, large), flat_cost(b, large), target * 102, "flat copy",
	    "%s 64 KiB, frag_size 0%s", what, how);
	row(b, cycle_cost(b, SZ_64K, SZ_4K, large), plain_cost(b, SZ_64K, large), target * 100,
	    "plain's copy", "%s 64 KiB in 4 KiB%s", what, how);
	row(b, cycle_cost(b, SZ_8K, SZ_4K, small), plain_cost(b, SZ_8K, small), target * 115,
	    "plain's copy", "%s 64 bytes%s", what, how);
	if (target)
		row(b, cycle_cost(b, SZ_1M, 0, small), cycle_cost(b, SZ_4K, 0, small), 105,
		    "4 KiB buffer", "%s 64 bytes, 1 MiB buffer", what);
}

static void wrap_row(struct bench *b, enum source memory, size_t len)
{
	static const char * const kinds[] = {
		[USER] = "user", [SCATTERED] = "scattered", [ADJACENT] = "adjacent",
	};
	struct fragbuf *buf = bench_alloc(b, len, 0, DMA_TO_DEVICE), *wrap = NULL;
	struct iov_iter start = iter_over(memory, WRITE, len), iter;
	u64 copy = 0, cost;

	if (!IS_ERR(buf))
		copy = MEASURE_ON(start, iter, fragbuf_fill(buf, &iter));
	fragbuf_free(buf);

	cost = MEASURE_ON(start, iter, ({
		wrap = fragbuf_wrap(b->pd, &iter, len, GFP_KERNEL);
		fragbuf_free(wrap);
	}));
	b->failed |= IS_ERR(wrap);
	row(b, cost, copy, memory == ADJACENT && len == SZ_1M ? 15 : 0, "fill",
	    "wrap + free, %zu KiB of %s pages", len / SZ_1K, kinds[memory]);
	if (memory == SCATTERED && len == SZ_1M)
		row(b, plain_map_cost(b, scattered, PAGES), copy, 0, "fill",
		    "  of which the DMA API's map + unmap");
}

static void all_rows(struct bench *b)
{
	static const size_t lengths[] = { SZ_4K, SZ_8K, SZ_16K, SZ_64K, SZ_256K, SZ_512K, SZ_1M };
	enum source memory;
	int i;

	for (memory = KVEC; memory <= USER; memory++) {
		cycle_rows(b, memory, WRITE);
		cycle_rows(b, memory, READ);
	}
	for (memory = ADJACENT; memory >= USER; memory--)
		for (i = 0; i < ARRAY_SIZE(lengths); i++)
			wrap_row(b, memory, lengths[i]);
}

void bench_copies(struct bench *b)
{
	unsigned long addr;
	struct page *pages;
	size_t i;

	addr = vm_mmap(NULL, 0, SZ_1M, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, 0);
	if (IS_ERR_VALUE(addr))
		return;
	user = (struct iovec){ (void __user *)addr, SZ_1M };
	kernel = (struct kvec){ kzalloc(SZ_64K, GFP_KERNEL), SZ_64K };

	/* Every other page, so that no two merge: the worst case for a wrap. */
	pages = alloc_pages(GFP_KERNEL | __GFP_ZERO | __GFP_COMP, get_order(SZ_2M));
	for (i = 0; pages && i < PAGES; i++) {
		adjacent[i] = (struct bio_vec){ pages + i, PAGE_SIZE };
		scattered[i] = (struct bio_vec){ pages + 2 * i, PAGE_SIZE };
	}
	if (kernel.iov_base && pages && !clear_user(user.iov_base, SZ_1M))
		all_rows(b);

	if (pages)
		put_page(pages);
	kfree(kernel.iov_base);
	vm_munmap(addr, SZ_1M);
}
