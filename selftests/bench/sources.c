// SPDX-License-Identifier: GPL-2.0
/* The caller's memory. */
#include <linux/mman.h>
#include <linux/uaccess.h>

#include "sources.h"

#define PAGES		(SOURCE_BYTES / PAGE_SIZE)
#define MIBS		(SOURCE_BYTES / SZ_1M)
#define MIB_PAGES	(SZ_1M / PAGE_SIZE)
/* The small pages with their holes, the huge ones, and room to align those. */
#define USER_BYTES	(3 * SOURCE_BYTES + SZ_2M)

const char * const source_names[NR_SOURCES] = {
	[KVEC]		= "kvec",
	[ADJACENT]	= "adjacent",
	[SCATTERED]	= "scattered",
	[FOLIOS]	= "in 64 KiB folios",
	[ONE_FOLIO]	= "in one folio",
	[USER_SMALL]	= "user, small pages",
	[USER_HUGE]	= "user, huge pages",
};

static struct page *adjacent_pages[PAGES], *scattered_pages[PAGES];
static struct bio_vec adjacent[PAGES], scattered[PAGES], folios[SOURCE_BYTES / SZ_64K];
static struct bio_vec one_folio[MAX_LANES];
static struct kvec kvecs[MAX_LANES];
static struct iovec iovecs[MAX_LANES];
static u8 __user *small, *huge;

bool has_source(enum source kind)
{
	if (kind == USER_SMALL)
		return small;
	return kind != USER_HUGE || huge;
}

/* @kind is ADJACENT or SCATTERED. */
struct page **source_pages(enum source kind, u32 lane, size_t len)
{
	return (kind == SCATTERED ? scattered_pages : adjacent_pages) + lane * PFN_UP(len);
}

static u8 __user *user_address(enum source kind, size_t offset)
{
	return kind == USER_HUGE ? huge + offset : small + offset + round_down(offset, SZ_1M);
}

/* @kind is USER_SMALL or USER_HUGE. */
unsigned long source_address(enum source kind, u32 lane, size_t len)
{
	return (unsigned long)user_address(kind, lane * PAGE_ALIGN(len));
}

/* A lane has one iterator of a kind at a time. */
struct iov_iter source_iter(enum source kind, int rw, u32 lane, size_t len)
{
	u32 first = lane * PFN_UP(len);
	struct iov_iter iter;

	switch (kind) {
	case KVEC:
		kvecs[lane] = (struct kvec){ page_address(adjacent_pages[first]), len };
		iov_iter_kvec(&iter, rw, &kvecs[lane], 1, len);
		break;
	case ADJACENT:
	case SCATTERED:
		iov_iter_bvec(&iter, rw, (kind == ADJACENT ? adjacent : scattered) + first,
			      PFN_UP(len), len);
		break;
	case FOLIOS:
		iov_iter_bvec(&iter, rw, folios + lane * len / SZ_64K, len / SZ_64K, len);
		break;
	case ONE_FOLIO:
		one_folio[lane] = (struct bio_vec){ adjacent_pages[first], len };
		iov_iter_bvec(&iter, rw, &one_folio[lane], 1, len);
		break;
	default:
		iovecs[lane] = (struct iovec){ user_address(kind, first * PAGE_SIZE), len };
		iov_iter_init(&iter, rw, &iovecs[lane], 1, len);
	}
	return iter;
}

/* Each MiB comes from a block of two, so that every other page or folio can be left out. */
static void describe(u32 nr, struct page *block)
{
	u32 i, at = nr * MIB_PAGES;

	for (i = 0; i < MIB_PAGES; i++, at++) {
		adjacent_pages[at] = block + i;
		scattered_pages[at] = block + 2 * i;
		adjacent[at] = (struct bio_vec){ adjacent_pages[at], PAGE_SIZE };
		scattered[at] = (struct bio_vec){ scattered_pages[at], PAGE_SIZE };
		if (IS_ALIGNED(i * PAGE_SIZE, SZ_64K))
			folios[at * PAGE_SIZE / SZ_64K] = (struct bio_vec){ block + 2 * i, SZ_64K };
	}
}

/* With a hole after each MiB no huge page fits, and neighbours are faulted in far apart. */
static u8 __user *small_pages_at(unsigned long addr)
{
	size_t i, first;

	small = (u8 __user *)addr;
	for (i = 0; i < MIBS; i++)
		vm_munmap(addr + (2 * i + 1) * SZ_1M, SZ_1M);
	for (first = 0; first < 2; first++)
		for (i = first; i < PAGES; i += 2)
			if (clear_user(user_address(USER_SMALL, i * PAGE_SIZE), 1))
				return NULL;
	return small;
}

/* NULL unless the kernel gives transparent huge pages unasked. */
static u8 __user *huge_pages_at(unsigned long addr)
{
	struct page *page;
	bool is_huge;

	if (clear_user((u8 __user *)addr, SOURCE_BYTES) ||
	    pin_user_pages_fast(addr, 1, 0, &page) != 1)
		return NULL;
	is_huge = page_size(compound_head(page)) >= SZ_2M;
	unpin_user_page(page);
	return is_huge ? (u8 __user *)addr : NULL;
}

int with_sources(struct bench *b, void (*rows)(struct bench *b))
{
	struct page *blocks[MIBS];
	unsigned long addr, start;
	int err = -ENOMEM;
	u32 nr;

	addr = vm_mmap(NULL, 0, USER_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, 0);
	if (IS_ERR_VALUE(addr))
		return addr;
	/* User-Mode Linux reaches user memory by walking page tables in software. */
	if (!IS_ENABLED(CONFIG_UML)) {
		start = ALIGN(addr, SZ_2M);
		small = small_pages_at(start);
		huge = huge_pages_at(start + 2 * SOURCE_BYTES);
	}

	for (nr = 0; nr < MIBS; nr++) {
		blocks[nr] = alloc_pages(GFP_KERNEL | __GFP_ZERO | __GFP_COMP, get_order(SZ_2M));
		if (!blocks[nr])
			goto out;
		describe(nr, blocks[nr]);
	}
	rows(b);
	err = 0;
out:
	while (nr--)
		put_page(blocks[nr]);
	vm_munmap(addr, USER_BYTES);
	return err;
}
