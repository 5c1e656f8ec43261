// SPDX-License-Identifier: GPL-2.0
/* Memory for the cases: behind every type of iterator, or in a known physical layout. */
#include <linux/mm.h>
#include <linux/mman.h>
#include <linux/sort.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "area.h"
#include "helpers.h"

/* Beyond this, segments end only where they must. */
#define ODD_SEGMENTS	16

struct user_mapping {
	unsigned long addr;
	size_t size;
};

static void unmap_user(void *data)
{
	struct user_mapping *mapping = data;

	vm_munmap(mapping->addr, mapping->size);
}

u8 __user *new_user_mapping(struct file *file, size_t size, unsigned long flags)
{
	struct user_mapping *mapping = (struct user_mapping *)scratch(sizeof(*mapping));

	mapping->size = size;
	mapping->addr = vm_mmap(file, 0, size, PROT_READ | PROT_WRITE, flags, 0);
	CHECK(!IS_ERR_VALUE(mapping->addr));
	keep(mapping, unmap_user);
	return (u8 __user *)mapping->addr;
}

static void free_area(void *data)
{
	struct area *area = data;

	xa_destroy(&area->xarray);
	kvfree(area->folioq);
	vfree(area->kernel);
}

struct area *new_area(size_t size)
{
	struct area *area = (struct area *)scratch(sizeof(*area));
	size_t count = PFN_UP(size), i;

	area->size = count * PAGE_SIZE;
	area->pages = (struct page **)scratch(count * sizeof(*area->pages));
	area->segments = scratch((count + ODD_SEGMENTS + 1) * sizeof(struct bio_vec));
	xa_init(&area->xarray);
	keep(area, free_area);

	area->kernel = MUST(vzalloc(area->size));
	for (i = 0; i < count; i++) {
		area->pages[i] = vmalloc_to_page(area->kernel + i * PAGE_SIZE);
		CHECK_OK(xa_err(xa_store(&area->xarray, i, area->pages[i], GFP_KERNEL)));
	}
	area->folioq = MUST(folioq_of_pages(area->pages, count));
	area->user = new_user_mapping(NULL, area->size, MAP_PRIVATE | MAP_ANONYMOUS);
	return area;
}

static size_t cut_segments(struct area *area, enum iter_kind kind, size_t offset, size_t len)
{
	size_t odd = random_below(ODD_SEGMENTS), count, part;

	for (count = 0; len; count++, offset += part, len -= part) {
		struct page *page = area->pages[offset >> PAGE_SHIFT];
		struct bio_vec *bvec = (struct bio_vec *)area->segments + count;
		struct iovec *iovec = (struct iovec *)area->segments + count;
		struct kvec *kvec = (struct kvec *)area->segments + count;

		part = len;
		if (kind == KIND_KVEC || kind == KIND_BVEC)
			part = min_t(size_t, part, PAGE_SIZE - offset_in_page(offset));
		/* An empty bvec is not allowed. */
		if (count < odd)
			part = kind == KIND_BVEC || random_below(4) ? random_below(part) + 1 : 0;

		if (kind == KIND_BVEC)
			*bvec = (struct bio_vec){ page, part, offset_in_page(offset) };
		else if (kind == KIND_IOVEC)
			*iovec = (struct iovec){ area->user + offset, part };
		else if (kind == KIND_KVEC)
			*kvec = (struct kvec){ page_address(page) + offset_in_page(offset), part };
		else
			*kvec = (struct kvec){ area->kernel + offset, part };
	}
	return count;
}

bool area_iter(struct area *area, struct iov_iter *iter, enum iter_kind kind, int rw,
	       size_t offset, size_t len)
{
	size_t count;

	if (kind == KIND_XARRAY)
		return try_iter_xarray(iter, rw, &area->xarray, offset, len);
	if (kind == KIND_FOLIOQ)
		return try_iter_folioq(iter, rw, area->folioq, offset, len);
	if (kind == KIND_UBUF)
		return try_iter_ubuf(iter, rw, area->user + offset, len);

	count = cut_segments(area, kind, offset, len);
	if (kind == KIND_BVEC)
		iov_iter_bvec(iter, rw, area->segments, count, len);
	else if (kind == KIND_IOVEC)
		iov_iter_init(iter, rw, area->segments, count, len);
	else
		iov_iter_kvec(iter, rw, area->segments, count, len);
	return true;
}

void area_put(struct area *area, enum iter_kind kind, size_t offset, const void *data, size_t len)
{
	if (kind >= KIND_IOVEC)
		CHECK_OK(copy_to_user(area->user + offset, data, len));
	else
		memcpy(area->kernel + offset, data, len);
}

void area_get(struct area *area, enum iter_kind kind, size_t offset, void *data, size_t len)
{
	if (kind >= KIND_IOVEC)
		CHECK_OK(copy_from_user(data, area->user + offset, len));
	else
		memcpy(data, area->kernel + offset, len);
}

void area_punch(struct area *area, size_t offset)
{
	CHECK_OK(vm_munmap((unsigned long)area->user + offset, PAGE_SIZE));
}

void area_protect(struct area *area, size_t offset)
{
	unsigned long addr = (unsigned long)area->user + offset;

	CHECK_EQ(vm_mmap(NULL, addr, PAGE_SIZE, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED,
			 0), addr);
}

static void put_user_page(void *page)
{
	put_page(page);
}

struct page *user_page(const u8 __user *addr)
{
	struct page *page;

	CHECK_EQ(get_user_pages_fast((unsigned long)addr, 1, FOLL_WRITE, &page), 1);
	return keep(page, put_user_page);
}

static void free_page_set(void *data)
{
	struct page_set *set = data;
	size_t i;

	if (set->addr)
		vunmap(set->addr);
	for (i = 0; i < PFN_DOWN(set->size) && set->pages[i]; i += 1 << set->order)
		__free_pages(set->pages[i], set->order);
}

static int highest_first(const void *a, const void *b)
{
	return page_to_pfn(*(struct page **)a) < page_to_pfn(*(struct page **)b) ? 1 : -1;
}

struct page_set *new_page_set(size_t size, unsigned int order)
{
	struct page_set *set = (struct page_set *)scratch(sizeof(*set));
	size_t step = 1 << order, count = round_up(PFN_UP(size), step), i;

	set->size = count * PAGE_SIZE;
	set->order = order;
	set->pages = (struct page **)scratch(count * sizeof(*set->pages));
	set->want = random_data(set->size);
	keep(set, free_page_set);

	for (i = 0; i < count; i++)
		set->pages[i] = i % step ? pfn_to_page(page_to_pfn(set->pages[i - 1]) + 1) :
					   MUST(alloc_pages(GFP_KERNEL | __GFP_COMP, order));
	sort(set->pages, count / step, step * sizeof(*set->pages), highest_first, NULL);
	set->addr = MUST(vmap(set->pages, count, VM_MAP, PAGE_KERNEL));
	memcpy(set->addr, set->want, set->size);
	return set;
}
