// SPDX-License-Identifier: GPL-2.0
/* The pages that hold what has arrived through the hooks. */
#include <linux/bvec.h>
#include <linux/xarray.h>

#include "store.h"

static DEFINE_XARRAY(store);

struct page *store_page(size_t at)
{
	struct page *page = xa_load(&store, at >> PAGE_SHIFT);

	if (page)
		return page;
	/* Zeroed, since a peer is given a key to it. */
	page = alloc_page(GFP_KERNEL | __GFP_ZERO | __GFP_RETRY_MAYFAIL | __GFP_NOWARN);
	if (page && xa_is_err(xa_store(&store, at >> PAGE_SHIFT, page, GFP_KERNEL))) {
		put_page(page);
		return NULL;
	}
	return page;
}

/* Describes the bytes from @at to @end, or to the end of that page. */
static int get_piece(struct bio_vec *bvec, size_t at, size_t end)
{
	bvec->bv_page = store_page(at);
	bvec->bv_offset = offset_in_page(at);
	bvec->bv_len = min_t(size_t, end - at, PAGE_SIZE - bvec->bv_offset);
	return bvec->bv_page ? 0 : -ENOMEM;
}

int store_walk(size_t start, size_t total, ssize_t (*step)(struct iov_iter *to, size_t done))
{
	struct bio_vec bvec;
	struct iov_iter to;
	size_t done;
	ssize_t len;

	for (done = 0; done < total; done += len) {
		if (get_piece(&bvec, start + done, start + total))
			return -ENOMEM;
		iov_iter_bvec(&to, READ, &bvec, 1, bvec.bv_len);
		len = step(&to, done);
		if (len != bvec.bv_len)
			return len < 0 ? len : -EIO;
	}
	return 0;
}

struct fragbuf_region *store_pin(struct ib_device *dev, size_t start, size_t total)
{
	u32 i, nr = DIV_ROUND_UP(offset_in_page(start) + total, PAGE_SIZE);
	struct bio_vec *bvecs = kvcalloc(nr, sizeof(*bvecs), GFP_KERNEL);
	struct fragbuf_region *region = ERR_PTR(-ENOMEM);
	size_t at = start;
	struct iov_iter to;

	for (i = 0; bvecs && i < nr && !get_piece(&bvecs[i], at, start + total); i++)
		at += bvecs[i].bv_len;
	if (i == nr) {
		iov_iter_bvec(&to, READ, bvecs, nr, total);
		region = fragbuf_region_pin(dev, &to, total, DMA_FROM_DEVICE, GFP_KERNEL);
	}
	kvfree(bvecs);
	return region;
}

void store_empty(void)
{
	unsigned long index;
	struct page *page;

	xa_for_each(&store, index, page)
		put_page(page);
	xa_destroy(&store);
}
