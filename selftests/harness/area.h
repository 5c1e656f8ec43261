/* SPDX-License-Identifier: GPL-2.0 */
/* Memory for the cases: behind every type of iterator, or in a known physical layout. */
#ifndef FRAGBUF_TEST_AREA_H
#define FRAGBUF_TEST_AREA_H

#include <linux/bvec.h>
#include <linux/uio.h>
#include <linux/xarray.h>

enum iter_kind {
	KIND_KVEC,		/* in the linear mapping */
	KIND_VMALLOC,
	KIND_BVEC,
	KIND_XARRAY,
	KIND_FOLIOQ,
	KIND_IOVEC,		/* user memory from here on */
	KIND_UBUF,
	NR_KINDS
};

/* The kernel kinds show one stretch of memory, and the user kinds another. */
struct area {
	size_t size;
	u8 *kernel;
	u8 __user *user;
	struct page **pages;
	struct xarray xarray;
	void *folioq;
	void *segments;		/* of the latest iterator */
};

struct area *new_area(size_t size);
/* Cuts the range into segments of odd lengths, empty ones too. False if the kernel lacks @kind. */
bool area_iter(struct area *area, struct iov_iter *iter, enum iter_kind kind, int rw,
	       size_t offset, size_t len);
void area_put(struct area *area, enum iter_kind kind, size_t offset, const void *data, size_t len);
void area_get(struct area *area, enum iter_kind kind, size_t offset, void *data, size_t len);
/* Takes one page of the user memory away. */
void area_punch(struct area *area, size_t offset);
/* Replaces one with a read-only page of zeroes. */
void area_protect(struct area *area, size_t offset);

/* Readable and writable. @flags are mmap()'s. */
u8 __user *new_user_mapping(struct file *file, size_t size, unsigned long flags);
/* Faults the page in, and keeps a reference to it. */
struct page *user_page(const u8 __user *addr);

struct page_set {
	size_t size;
	unsigned int order;
	struct page **pages;
	u8 *addr;		/* all of them, in the order of @pages */
	u8 *want;		/* what they should hold */
};

/* Random bytes in folios of @order, none of which is followed in memory by the next. */
struct page_set *new_page_set(size_t size, unsigned int order);
#define CHECK_PAGES(set) ({					\
	const struct page_set *__set = (set);			\
								\
	CHECK_BYTES(__set->addr, __set->want, __set->size);	\
})

#endif /* FRAGBUF_TEST_AREA_H */
