// SPDX-License-Identifier: GPL-2.0
/* Threads on the other CPUs, for the rows that need several. */
#include <linux/cpu.h>
#include <linux/kthread.h>

#include "duel.h"

struct partner partners[MAX_PARTNERS];
u32 nr_partners;

struct call {
	struct bench *b;
	void (*rows)(struct bench *b);
};

static int partner_loop(void *data)
{
	struct partner *partner = data;
	u32 idle = 0;

	while (++idle % 1024 || (cond_resched(), !kthread_should_stop())) {
		/* Pairs with partner_start(). */
		void (*work)(void *data) = smp_load_acquire(&partner->work);

		if (!work) {
			cpu_relax();
			continue;
		}
		work(partner->data);
		/* Pairs with partner_wait(). */
		smp_store_release(&partner->work, NULL);
	}
	return 0;
}

static long run_pinned(void *data)
{
	struct call *call = data;
	int cpu;

	for_each_online_cpu(cpu) {
		struct task_struct *task;

		if (cpu == raw_smp_processor_id() || nr_partners == MAX_PARTNERS)
			continue;
		task = kthread_create(partner_loop, &partners[nr_partners], "partner/%d", cpu);
		if (IS_ERR(task))
			break;
		kthread_bind(task, cpu);
		partners[nr_partners++].task = task;
		wake_up_process(task);
	}

	if (nr_partners)
		call->rows(call->b);
	else
		seq_puts(call->b->seq, "The rows for several CPUs are left out: there is only one.\n");
	while (nr_partners)
		kthread_stop(partners[--nr_partners].task);
	return 0;
}

/* Calls @rows on one CPU, while each of the others has a partner. */
void with_partners(struct bench *b, void (*rows)(struct bench *b))
{
	struct call call = { .b = b, .rows = rows };

	work_on_cpu(cpumask_first(cpu_online_mask), run_pinned, &call);
}
