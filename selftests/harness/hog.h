/* SPDX-License-Identifier: GPL-2.0 */
/* Takes the machine's memory. For guests only. */
#ifndef FRAGBUF_TEST_HOG_H
#define FRAGBUF_TEST_HOG_H

#include <linux/notifier.h>
#include <linux/sched.h>

/**
 * struct hog - takes the machine's memory, and stands in for the OOM killer
 * @oom: keeps the killer from running
 * @lock: for @blocks
 * @blocks: the pages, with their order in page_private()
 * @suspect: the task that must not call the killer
 * @killer_called: it has done so
 */
struct hog {
	struct notifier_block oom;
	spinlock_t lock;		/* see above */
	struct list_head blocks;
	struct task_struct *suspect;
	bool killer_called;
};

/* Make it last, so that a failed check brings the memory back before anything else. */
struct hog *new_hog(struct task_struct *suspect);
/* Leaves the reserves that the kernel keeps for emergencies, and nothing to reclaim. */
void take_ordinary_memory(struct hog *hog);
void take_every_page(struct hog *hog);
/* Leaves a part of those reserves, too small for any ordinary allocation to succeed. */
void take_all_but_some_reserves(struct hog *hog);
/* Frees at least @bytes, the largest blocks first. */
void give_back(struct hog *hog, size_t bytes);

#endif /* FRAGBUF_TEST_HOG_H */
