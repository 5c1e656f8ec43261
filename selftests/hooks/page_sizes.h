/* SPDX-License-Identifier: GPL-2.0 */
/* The "page_sizes" file, which tries each MR page size on a device. */
#ifndef FRAGBUF_TEST_PAGE_SIZES_H
#define FRAGBUF_TEST_PAGE_SIZES_H

struct dentry;

void page_sizes_init(struct dentry *dir);

#endif /* FRAGBUF_TEST_PAGE_SIZES_H */
