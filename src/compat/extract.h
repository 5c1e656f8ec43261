/* SPDX-License-Identifier: GPL-2.0 */
/* Finding, pinning and unpinning the pages behind an iterator. */
#ifndef FRAGBUF_COMPAT_EXTRACT_H
#define FRAGBUF_COMPAT_EXTRACT_H

#include <linux/bvec.h>
#include <linux/mm.h>
#include <linux/pagemap.h>

#include "compat.h"

#ifndef HAVE_UNPIN_RANGE
static inline void unpin_user_page_range_dirty_lock(struct page *page, unsigned long count,
						    bool dirty)
{
	for (; count--; page = nth_page(page, 1))
		unpin_user_pages_dirty_lock(&page, 1, dirty);
}
#endif

/* Whether the struct page of @pfn follows that of the one before, as a scatterlist needs. */
static inline bool fragbuf_page_adjoins(unsigned long pfn)
{
	return !IS_ENABLED(CONFIG_SPARSEMEM) || IS_ENABLED(CONFIG_SPARSEMEM_VMEMMAP) ||
	       pfn_to_page(pfn) == pfn_to_page(pfn - 1) + 1;
}

/* Advances @iter by @len, to a place that is known. iov_iter_advance() would walk there again. */
static inline void fragbuf_bvec_iter_seek(struct iov_iter *iter, const struct bio_vec *bvec,
					  size_t skip, size_t len)
{
	iter->nr_segs -= bvec - iter->bvec;
	iter->bvec = bvec;
	iter->iov_offset = skip;
	iter->count -= len;
}

/*
 * Returns the next @len bytes of @iter and advances it, if they lie within one kvec, and
 * otherwise NULL. For a small message, copy_from_iter()'s walk costs more than the copy.
 */
static inline void *fragbuf_kvec_iter_take(struct iov_iter *iter, size_t len)
{
	size_t skip = iter->iov_offset;
	const struct kvec *kvec;

	if (!iov_iter_is_kvec(iter) || !len)
		return NULL;
	kvec = iter->kvec;
	if (len > kvec->iov_len - skip)
		return NULL;

	iter->count -= len;
	iter->iov_offset += len;
	if (iter->iov_offset == kvec->iov_len) {
		iter->kvec++;
		iter->nr_segs--;
		iter->iov_offset = 0;
	}
	return kvec->iov_base + skip;
}

/* Returns the address of the iterator's next byte, and cuts @len to that byte's segment. */
static inline unsigned long fragbuf_user_segment(const struct iov_iter *iter, size_t *len)
{
	const struct iovec *iov;
	size_t skip = iter->iov_offset;

#ifdef HAVE_ITER_UBUF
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

/* Like iov_iter_extract_pages() for user memory, but takes gup's flags, as FOLL_LONGTERM. */
static inline ssize_t fragbuf_pin_user(struct iov_iter *iter, struct page **pages, size_t len,
				       unsigned int max_pages, unsigned int flags, size_t *offset)
{
	unsigned long addr = fragbuf_user_segment(iter, &len);
	int pinned;

	*offset = offset_in_page(addr);
	if (iov_iter_rw(iter) == READ)
		flags |= FOLL_WRITE;
	pinned = pin_user_pages_fast(addr & PAGE_MASK,
				     min_t(size_t, PFN_UP(*offset + len), max_pages), flags, pages);
	if (pinned <= 0)
		return pinned;
	len = min_t(size_t, len, pinned * PAGE_SIZE - *offset);
	iov_iter_advance(iter, len);
	return len;
}

/*
 * Pins a source for the long term. Before Linux 6.2 a read-only pin could take a page that
 * is shared copy-on-write, and the task's next write then moved the task to a copy. So
 * this breaks the sharing first, wherever the mapping is private.
 */
static inline ssize_t fragbuf_pin_source(struct iov_iter *iter, struct page **pages, size_t len,
					 unsigned int max_pages, size_t *offset)
{
#ifndef HAVE_EXTRACT_PAGES
	ssize_t got = fragbuf_pin_user(iter, pages, len, max_pages,
				       FOLL_LONGTERM | FOLL_WRITE | FOLL_FORCE, offset);

	if (got != -EFAULT)
		return got;
	max_pages = 1;
#endif
	return fragbuf_pin_user(iter, pages, len, max_pages, FOLL_LONGTERM, offset);
}

/*
 * Whether a long-term pin for writing has to be refused although gup has granted it. A
 * filesystem never learns of a device's writes to a page that it has cleaned, and gup
 * itself refuses such pages only from Linux 6.5 on.
 */
static inline bool fragbuf_is_written_back(struct page *page)
{
#ifdef HAVE_GUP_WITHOUT_VMAS
	return false;
#else
	struct address_space *mapping;
	bool written_back;

	page = compound_head(page);
	rcu_read_lock();
	mapping = PageSwapBacked(page) ? NULL : page_mapping(page);
	written_back = mapping && (mapping->a_ops->writepage || mapping->a_ops->writepages);
	rcu_read_unlock();
	return written_back;
#endif
}

static inline ssize_t fragbuf_pin_longterm(struct iov_iter *iter, struct page **pages, size_t len,
					   unsigned int max_pages, size_t *offset)
{
	ssize_t got, i;

	if (iov_iter_rw(iter) == WRITE)
		return fragbuf_pin_source(iter, pages, len, max_pages, offset);

	got = fragbuf_pin_user(iter, pages, len, max_pages, FOLL_LONGTERM, offset);
	for (i = 0; got > 0 && i < PFN_UP(*offset + got); i++) {
		if (fragbuf_is_written_back(pages[i])) {
			unpin_user_pages(pages, PFN_UP(*offset + got));
			return -EFAULT;
		}
	}
	return got;
}

#ifndef HAVE_EXTRACT_PAGES
/* Kernels without iov_iter_extract_pages() pin no peer-to-peer pages. */
#undef ITER_ALLOW_P2PDMA
#define ITER_ALLOW_P2PDMA 0

static inline ssize_t iov_iter_extract_pages(struct iov_iter *iter, struct page ***pages,
					     size_t max_len, unsigned int max_pages,
					     unsigned int flags, size_t *offset)
{
	ssize_t len;
	size_t i;

	max_len = min(max_len, iov_iter_count(iter));
	if (user_backed_iter(iter))
		return fragbuf_pin_user(iter, *pages, max_len, max_pages, 0, offset);

#ifdef HAVE_GET_PAGES2
	len = iov_iter_get_pages2(iter, *pages, max_len, max_pages, offset);
#else
	len = iov_iter_get_pages(iter, *pages, max_len, max_pages, offset);
	if (len > 0)
		iov_iter_advance(iter, len);
#endif
	/* Extraction takes no reference on kernel pages, but iov_iter_get_pages() does. */
	for (i = 0; len > 0 && i < PFN_UP(*offset + len); i++)
		put_page((*pages)[i]);
	return len;
}
#endif

#endif /* FRAGBUF_COMPAT_EXTRACT_H */
