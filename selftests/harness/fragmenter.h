/* SPDX-License-Identifier: GPL-2.0 */
/* The "fragment_memory" file: while it holds 1, no block of 16 pages is free. */
#ifndef FRAGBUF_TEST_FRAGMENTER_H
#define FRAGBUF_TEST_FRAGMENTER_H

struct dentry;

/* Takes the blocks that are free now, in addition to any that it holds. */
void fragment_memory(void);

void fragmenter_init(struct dentry *dir);
void release_fragments(void);

#endif /* FRAGBUF_TEST_FRAGMENTER_H */
