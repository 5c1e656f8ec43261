// SPDX-License-Identifier: GPL-2.0
/* The "fragment_memory" file: writing 1 breaks up each free block of 16 pages, until 0. */
#include <linux/debugfs.h>
#include <linux/mm.h>
#include <linux/module.h>

#include "fragmenter.h"

#define BLOCK_ORDER	4
/* Of a block's pages, every eighth is kept; blocks of order 2 stay plentiful. */
#define KEEP_EVERY	8

static DEFINE_MUTEX(held_mutex);
static LIST_HEAD(held);

/* From the reserves too, and then whatever compaction can make. */
static struct page *take_block(void)
{
	return alloc_pages(__GFP_MEMALLOC | __GFP_NOWARN, BLOCK_ORDER) ?:
	       alloc_pages(GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOWARN, BLOCK_ORDER);
}

void fragment_memory(void)
{
	struct page *block;
	int i;

	mutex_lock(&held_mutex);
	while ((block = take_block())) {
		split_page(block, BLOCK_ORDER);
		for (i = 0; i < BIT(BLOCK_ORDER); i++) {
			if (i % KEEP_EVERY)
				__free_page(block + i);
			else
				list_add(&block[i].lru, &held);
		}
		cond_resched();
	}
	mutex_unlock(&held_mutex);
}

void release_fragments(void)
{
	struct page *page, *next;

	mutex_lock(&held_mutex);
	list_for_each_entry_safe(page, next, &held, lru) {
		list_del(&page->lru);
		__free_page(page);
		cond_resched();
	}
	mutex_unlock(&held_mutex);
}

static int set_fragmented(void *unused, u64 value)
{
	if (value)
		fragment_memory();
	else
		release_fragments();
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(fragmented_fops, NULL, set_fragmented, "%llu\n");

void fragmenter_init(struct dentry *dir)
{
	debugfs_create_file_unsafe("fragment_memory", 0200, dir, NULL, &fragmented_fops);
}
