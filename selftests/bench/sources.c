// SPDX-License-Identifier: GPL-2.0
/* The caller's memory for timed rows. */
#include <linux/mman.h>
#include <linux/uaccess.h>

#include "sources.h"

#define PAGES		(SOURCE_BYTES / PAGE_SIZE)
#define BLOCK_PAGES	(SZ_1M / PAGE_SIZE)
#define BLOCKS		(PAGES / BLOCK_PAGES)

static struct bio_vec adjacent[PAGES], scattered[PAGES];
static struct page *pages[PAGES];
static struct kvec kvecs[MAX_LANES];
static struct iovec iovecs[MAX_LANES];
static u8 __user *user;

struct page **scattered_pages(u32 lane, size_t len)
{
	return &pages[lane * PFN_UP(len)];
}

struct iov_iter source_iter(enum source_kind kind, int rw, u32 lane, size_t len)
{
	u32 first = lane * PFN_UP(len);
	struct iov_iter iter;

	if (kind == SOURCE_KVEC) {
		kvecs[lane].iov_base = page_address(adjacent[first].bv_page);
		kvecs[lane].iov_len = len;
		iov_iter_kvec(&iter, rw, &kvecs[lane], 1, len);
	} else if (kind == SOURCE_USER) {
		iovecs[lane].iov_base = user + first * PAGE_SIZE;
		iovecs[lane].iov_len = len;
		iov_iter_init(&iter, rw, &iovecs[lane], 1, len);
	} else {
		iov_iter_bvec(&iter, rw, (kind == SOURCE_ADJACENT ? adjacent : scattered) + first,
			      PFN_UP(len), len);
	}
	return iter;
}

/* Each MiB comes from a block of two, so that the scattered pages can be every other one. */
static void describe(u32 nr, struct page *block)
{
	u32 i, at = nr * BLOCK_PAGES;

	for (i = 0; i < BLOCK_PAGES; i++, at++) {
		pages[at] = block + 2 * i;
		scattered[at] = (struct bio_vec){ .bv_page = pages[at], .bv_len = PAGE_SIZE };
		adjacent[at] = (struct bio_vec){ .bv_page = block + i, .bv_len = PAGE_SIZE };
	}
}

void with_sources(struct bench *b, void (*rows)(struct bench *b))
{
	struct page *blocks[BLOCKS];
	unsigned long addr;
	u32 nr;

	addr = vm_mmap(NULL, 0, SOURCE_BYTES, PROT_READ | PROT_WRITE,
		       MAP_PRIVATE | MAP_ANONYMOUS, 0);
	user = (u8 __user *)addr;
	for (nr = 0; nr < BLOCKS; nr++) {
		blocks[nr] = alloc_pages(GFP_KERNEL | __GFP_ZERO | __GFP_COMP, get_order(SZ_2M));
		if (!blocks[nr])
			break;
		describe(nr, blocks[nr]);
	}

	if (nr == BLOCKS && !IS_ERR_VALUE(addr) && !clear_user(user, SOURCE_BYTES))
		rows(b);
	else
		seq_puts(b->seq, "Some rows are left out: there is no memory for them.\n");

	while (nr--)
		put_page(blocks[nr]);
	if (!IS_ERR_VALUE(addr))
		vm_munmap(addr, SOURCE_BYTES);
}
