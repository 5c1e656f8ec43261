/* SPDX-License-Identifier: GPL-2.0 */
/* The pages that hold what has arrived through the hooks. The caller serialises. */
#ifndef FRAGBUF_TEST_STORE_H
#define FRAGBUF_TEST_STORE_H

#include <fragbuf/fragbuf.h>

#define STORE_LIMIT	SZ_256M

/* The page that holds byte @at, which is made if need be; NULL without memory. */
struct page *store_page(size_t at);
/* Shows @step those bytes, a page at a time. It must take them all. */
int store_walk(size_t start, size_t total, ssize_t (*step)(struct iov_iter *to, size_t done));
/* Those bytes, as a region for the device to write to. */
struct fragbuf_region *store_pin(struct ib_device *dev, size_t start, size_t total);
void store_empty(void);

#endif /* FRAGBUF_TEST_STORE_H */
