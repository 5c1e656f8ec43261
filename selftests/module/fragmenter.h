/* SPDX-License-Identifier: GPL-2.0 */
/* The "fragment_memory" file: while it holds 1, no block of 16 pages is free. */
#ifndef FRAGBUF_TEST_FRAGMENTER_H
#define FRAGBUF_TEST_FRAGMENTER_H

struct dentry;

void fragmenter_init(struct dentry *dir);
void fragmenter_exit(void);

#endif /* FRAGBUF_TEST_FRAGMENTER_H */
