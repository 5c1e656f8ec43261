/* SPDX-License-Identifier: GPL-2.0 */
/* Pinning and unpinning, as far as base/ uses them: for user memory and xarrays. */
#ifndef FRAGBUF_COMPAT_EXTRACT_H
#define FRAGBUF_COMPAT_EXTRACT_H

#include <linux/mm.h>

#include "compat.h"

#ifndef HAVE_UNPIN_RANGE
static inline void unpin_user_page_range_dirty_lock(struct page *page, unsigned long count,
						    bool dirty)
{
	for (; count--; page = nth_page(page, 1))
		unpin_user_pages_dirty_lock(&page, 1, dirty);
}
#endif

#ifndef HAVE_EXTRACT_PAGES
/* These kernels pin no peer-to-peer pages. */
#undef ITER_ALLOW_P2PDMA
#define ITER_ALLOW_P2PDMA 0

/* The first segment that is not empty; the iterator has one. */
static inline unsigned long fragbuf_user_segment(const struct iov_iter *iter, size_t *len)
{
	const struct iovec *iov;
	size_t skip = iter->iov_offset;

#ifdef HAVE_USER_BACKED_ITER
	if (iter_is_ubuf(iter))
		return (unsigned long)iter->ubuf + skip;
#endif
#ifdef HAVE_ITER_IOV
	iov = iter_iov(iter);
#else
	iov = iter->iov;
#endif
	for (; iov->iov_len == skip; iov++)
		skip = 0;
	*len = min(*len, iov->iov_len - skip);
	return (unsigned long)iov->iov_base + skip;
}

static inline ssize_t fragbuf_pin_user(struct iov_iter *iter, struct page **pages, size_t len,
				       unsigned int max_pages, size_t *offset)
{
	unsigned long addr = fragbuf_user_segment(iter, &len);
	int pinned;

	*offset = offset_in_page(addr);
	pinned = pin_user_pages_fast(addr & PAGE_MASK,
				     min_t(size_t, PFN_UP(*offset + len), max_pages),
				     iov_iter_rw(iter) == READ ? FOLL_WRITE : 0, pages);
	if (pinned <= 0)
		return pinned;
	len = min_t(size_t, len, pinned * PAGE_SIZE - *offset);
	iov_iter_advance(iter, len);
	return len;
}

static inline ssize_t iov_iter_extract_pages(struct iov_iter *iter, struct page ***pages,
					     size_t max_len, unsigned int max_pages,
					     unsigned int flags, size_t *offset)
{
	ssize_t len;
	size_t i;

	max_len = min(max_len, iov_iter_count(iter));
	if (user_backed_iter(iter))
		return fragbuf_pin_user(iter, *pages, max_len, max_pages, offset);

#ifdef HAVE_GET_PAGES2
	len = iov_iter_get_pages2(iter, *pages, max_len, max_pages, offset);
#else
	len = iov_iter_get_pages(iter, *pages, max_len, max_pages, offset);
	if (len > 0)
		iov_iter_advance(iter, len);
#endif
	/* Kernel pages are the caller's to keep alive. */
	for (i = 0; len > 0 && i < PFN_UP(*offset + len); i++)
		put_page((*pages)[i]);
	return len;
}
#endif

#endif /* FRAGBUF_COMPAT_EXTRACT_H */
