// SPDX-License-Identifier: GPL-2.0
/* Takes the machine's memory. For guests only. */
#include <linux/mm.h>
#include <linux/oom.h>

#include "fragmenter.h"
#include "helpers.h"
#include "hog.h"

/* Reclaims all that it can, and then fails without calling the OOM killer. */
#define GFP_ORDINARY	(GFP_KERNEL | __GFP_RETRY_MAYFAIL | __GFP_NOMEMALLOC | __GFP_NOWARN)
#define GFP_RESERVES	(__GFP_MEMALLOC | __GFP_NOWARN)
#define LARGEST_ORDER	(ilog2(SZ_4M) - PAGE_SHIFT)

static bool take_block(struct hog *hog, gfp_t gfp, unsigned int order)
{
	struct page *page = alloc_pages(gfp, order);

	if (!page)
		return false;
	set_page_private(page, order);
	spin_lock(&hog->lock);
	list_add_tail(&page->lru, &hog->blocks);
	spin_unlock(&hog->lock);
	return true;
}

void give_back(struct hog *hog, size_t bytes)
{
	struct page *page, *next;
	size_t freed = 0;

	spin_lock(&hog->lock);
	list_for_each_entry_safe(page, next, &hog->blocks, lru) {
		unsigned int order = page_private(page);

		if (freed >= bytes)
			break;
		list_del(&page->lru);
		set_page_private(page, 0);
		__free_pages(page, order);
		freed += PAGE_SIZE << order;
	}
	spin_unlock(&hog->lock);
}

/* Claims to have freed memory, so that any other task just tries again. */
static int instead_of_killing(struct notifier_block *oom, unsigned long unused, void *freed)
{
	struct hog *hog = container_of(oom, struct hog, oom);

	if (current == hog->suspect) {
		hog->killer_called = true;
		give_back(hog, SIZE_MAX);
		release_fragments();
		/* Or a pool of MRs would go on to use up that memory too. */
		atomic_set(&env.adapter->fail_mr_call, 1);
	}
	*(unsigned long *)freed += 1;
	return NOTIFY_OK;
}

static void end_hog(void *data)
{
	struct hog *hog = data;

	give_back(hog, SIZE_MAX);
	unregister_oom_notifier(&hog->oom);
}

struct hog *new_hog(struct task_struct *suspect)
{
	struct hog *hog = (struct hog *)scratch(sizeof(*hog));

	hog->oom.notifier_call = instead_of_killing;
	hog->suspect = suspect;
	spin_lock_init(&hog->lock);
	INIT_LIST_HEAD(&hog->blocks);
	CHECK_OK(register_oom_notifier(&hog->oom));
	return keep(hog, end_hog);
}

static void take_free_memory(struct hog *hog, gfp_t gfp)
{
	int order;

	for (order = LARGEST_ORDER; order >= 0; order--)
		while (take_block(hog, gfp, order))
			cond_resched();
}

void take_ordinary_memory(struct hog *hog)
{
	do {
		take_free_memory(hog, __GFP_NOMEMALLOC | __GFP_NOWARN);
	} while (take_block(hog, GFP_ORDINARY, 0));
}

void take_every_page(struct hog *hog)
{
	take_ordinary_memory(hog);
	take_free_memory(hog, GFP_RESERVES);
}

void take_all_but_some_reserves(struct hog *hog)
{
	struct page *spare = MUST(alloc_pages(GFP_KERNEL, get_order(SZ_1M)));

	take_every_page(hog);
	__free_pages(spare, get_order(SZ_1M));
}
