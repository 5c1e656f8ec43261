// SPDX-License-Identifier: GPL-2.0
/* Memory for the cases: behind every type of iterator, or in a known physical layout. */
#include <linux/mm.h>
#include <linux/mman.h>
#include <linux/sort.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "helpers.h"
#include "region.h"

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

static void free_region(void *data)
{
	struct region *region = data;

	xa_destroy(&region->xarray);
	kvfree(region->folioq);
	vfree(region->kernel);
}

struct region *new_region(size_t size)
{
	struct region *region = (struct region *)scratch(sizeof(*region));
	size_t count = PFN_UP(size), i;

	region->size = count * PAGE_SIZE;
	region->pages = (struct page **)scratch(count * sizeof(*region->pages));
	region->segments = scratch((count + ODD_SEGMENTS + 1) * sizeof(struct bio_vec));
	xa_init(&region->xarray);
	keep(region, free_region);

	region->kernel = MUST(vzalloc(region->size));
	for (i = 0; i < count; i++) {
		region->pages[i] = vmalloc_to_page(region->kernel + i * PAGE_SIZE);
		CHECK_OK(xa_err(xa_store(&region->xarray, i, region->pages[i], GFP_KERNEL)));
	}
	region->folioq = MUST(folioq_of_pages(region->pages, count));
	region->user = new_user_mapping(NULL, region->size, MAP_PRIVATE | MAP_ANONYMOUS);
	return region;
}

static size_t cut_segments(struct region *region, enum iter_kind kind, size_t offset, size_t len)
{
	size_t odd = random_below(ODD_SEGMENTS), count, part;

	for (count = 0; len; count++, offset += part, len -= part) {
		struct page *page = region->pages[offset >> PAGE_SHIFT];
		struct bio_vec *bvec = (struct bio_vec *)region->segments + count;
		struct iovec *iovec = (struct iovec *)region->segments + count;
		struct kvec *kvec = (struct kvec *)region->segments + count;

		part = len;
		if (kind == KIND_KVEC || kind == KIND_BVEC)
			part = min_t(size_t, part, PAGE_SIZE - offset_in_page(offset));
		/* An empty bvec is not allowed. */
		if (count < odd)
			part = kind == KIND_BVEC || random_below(4) ? random_below(part) + 1 : 0;

		if (kind == KIND_BVEC)
			*bvec = (struct bio_vec){ page, part, offset_in_page(offset) };
		else if (kind == KIND_IOVEC)
			*iovec = (struct iovec){ region->user + offset, part };
		else if (kind == KIND_KVEC)
			*kvec = (struct kvec){ page_address(page) + offset_in_page(offset), part };
		else
			*kvec = (struct kvec){ region->kernel + offset, part };
	}
	return count;
}

bool region_iter(struct region *region, struct iov_iter *iter, enum iter_kind kind, int rw,
		 size_t offset, size_t len)
{
	size_t count;

	if (kind == KIND_XARRAY)
		return try_iter_xarray(iter, rw, &region->xarray, offset, len);
	if (kind == KIND_FOLIOQ)
		return try_iter_folioq(iter, rw, region->folioq, offset, len);
	if (kind == KIND_UBUF)
		return try_iter_ubuf(iter, rw, region->user + offset, len);

	count = cut_segments(region, kind, offset, len);
	if (kind == KIND_BVEC)
		iov_iter_bvec(iter, rw, region->segments, count, len);
	else if (kind == KIND_IOVEC)
		iov_iter_init(iter, rw, region->segments, count, len);
	else
		iov_iter_kvec(iter, rw, region->segments, count, len);
	return true;
}

void region_put(struct region *region, enum iter_kind kind, size_t offset, const void *data,
		size_t len)
{
	if (kind >= KIND_IOVEC)
		CHECK_OK(copy_to_user(region->user + offset, data, len));
	else
		memcpy(region->kernel + offset, data, len);
}

void region_get(struct region *region, enum iter_kind kind, size_t offset, void *data, size_t len)
{
	if (kind >= KIND_IOVEC)
		CHECK_OK(copy_from_user(data, region->user + offset, len));
	else
		memcpy(data, region->kernel + offset, len);
}

void region_punch(struct region *region, size_t offset)
{
	CHECK_OK(vm_munmap((unsigned long)region->user + offset, PAGE_SIZE));
}

void region_protect(struct region *region, size_t offset)
{
	unsigned long addr = (unsigned long)region->user + offset;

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
