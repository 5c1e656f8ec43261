// SPDX-License-Identifier: GPL-2.0
/* Memory that can be shown through every type of iterator. */
#include <linux/mm.h>
#include <linux/mman.h>
#include <linux/uaccess.h>
#include <linux/vmalloc.h>

#include "helpers.h"
#include "region.h"

/* Beyond this, segments end only where they must. */
#define ODD_SEGMENTS	16

static void free_region(void *data)
{
	struct region *region = data;

	if (region->user)
		vm_munmap((unsigned long)region->user, region->size);
	xa_destroy(&region->xarray);
	kvfree(region->folioq);
	vfree(region->kernel);
}

struct region *new_region(size_t size)
{
	struct region *region = (struct region *)scratch(sizeof(*region));
	size_t count = PFN_UP(size), i;
	unsigned long user;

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

	user = vm_mmap(NULL, 0, region->size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
		       0);
	CHECK(!IS_ERR_VALUE(user));
	region->user = (u8 __user *)user;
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
