// SPDX-License-Identifier: GPL-2.0
/*
 * Charging a region's user pages to RLIMIT_MEMLOCK.
 *
 * A pin on one page keeps its whole folio in memory, so the whole folio is charged, as in
 * io_uring. An address space pays for a large folio once, however many regions lie in it.
 */
#include <linux/capability.h>
#include <linux/hashtable.h>
#include <linux/sched/mm.h>
#include <linux/sched/signal.h>

#include "memlock.h"

/* One region's hold on one large folio. @head is only compared: a hold outlasts the pin. */
struct folio_hold {
	struct hlist_node in_table;
	struct hlist_node in_region;
	struct mm_struct *mm;
	struct page *head;
	unsigned long nr_pages;
};

/* The holds of all regions, by head page. The last MR on a region may free it in any context. */
static DEFINE_HASHTABLE(holds, 10);
static DEFINE_SPINLOCK(holds_lock);

/* Whether the table has a hold of the same address space on the same folio. */
static bool is_charged(const struct folio_hold *hold)
{
	struct folio_hold *other;

	hash_for_each_possible(holds, other, in_table, (unsigned long)hold->head)
		if (other->head == hold->head && other->mm == hold->mm &&
		    other->nr_pages == hold->nr_pages)
			return true;
	return false;
}

static int hold_folio(struct fragbuf_memlock *lock, struct page *head, gfp_t gfp)
{
	struct folio_hold *hold = kmalloc(sizeof(*hold), gfp);

	if (!hold)
		return -ENOMEM;
	hold->mm = lock->mm;
	hold->head = head;
	hold->nr_pages = compound_nr(head);
	hlist_add_head(&hold->in_region, &lock->folios);

	spin_lock_irq(&holds_lock);
	if (!is_charged(hold))
		atomic64_add(hold->nr_pages, &hold->mm->pinned_vm);
	hash_add(holds, &hold->in_table, (unsigned long)head);
	spin_unlock_irq(&holds_lock);
	return 0;
}

static void release_folio(struct folio_hold *hold)
{
	unsigned long flags;

	spin_lock_irqsave(&holds_lock, flags);
	hash_del(&hold->in_table);
	if (!is_charged(hold))
		atomic64_sub(hold->nr_pages, &hold->mm->pinned_vm);
	spin_unlock_irqrestore(&holds_lock, flags);
	kfree(hold);
}

static bool over_limit(u64 nr_pages)
{
	return nr_pages > PFN_DOWN(rlimit(RLIMIT_MEMLOCK)) && !capable(CAP_IPC_LOCK);
}

/* Only pinning shows the folios. This refuses beforehand what cannot fit in any case. */
int fragbuf_memlock_may_pin(u32 nr_pages)
{
	if (!current->mm)
		return -EFAULT;
	if (!can_do_mlock())
		return -EPERM;
	return over_limit(nr_pages) ? -ENOMEM : 0;
}

/* Charges the pinned pages of @map. Call fragbuf_memlock_uncharge() even if this fails. */
int fragbuf_memlock_charge(struct fragbuf_memlock *lock, const struct fragbuf_map *map, gfp_t gfp)
{
	struct page *last_head = NULL;
	struct scatterlist *sg;
	int err = 0;
	u32 i, j;

	lock->mm = current->mm;
	mmgrab(lock->mm);

	for_each_sg(map->sgl, sg, map->nents, i) {
		for (j = 0; j < fragbuf_run_pages(sg) && !err;) {
			struct page *head = fragbuf_run_next_folio(sg, &j);

			if (!PageCompound(head))
				lock->nr_small++;
			else if (head != last_head)
				err = hold_folio(lock, head, gfp);
			last_head = head;
		}
		fragbuf_cond_resched(i, FRAGBUF_MAY_SLEEP);
	}

	if (over_limit(atomic64_add_return(lock->nr_small, &lock->mm->pinned_vm)))
		return -ENOMEM;
	return err;
}

void fragbuf_memlock_uncharge(struct fragbuf_memlock *lock)
{
	struct hlist_node *next;
	struct folio_hold *hold;

	if (!lock->mm)
		return;
	hlist_for_each_entry_safe(hold, next, &lock->folios, in_region)
		release_folio(hold);
	atomic64_sub(lock->nr_small, &lock->mm->pinned_vm);
	mmdrop(lock->mm);
}
