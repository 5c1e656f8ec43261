/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Knowing that the caller is within a done() or a posted(). Any call of a client's can run those,
 * so only a mark on the CPU tells. Preemption is off meanwhile, which keeps that mark right.
 * PREEMPT_RT can preempt one such callback by another, after which the first goes unrecognized.
 */
#ifndef FRAGBUF_CALLBACK_H
#define FRAGBUF_CALLBACK_H

#include <linux/percpu.h>
#include <linux/preempt.h>
#include <linux/sched.h>

/* The context that is in such a callback on this CPU, or 0. */
DECLARE_PER_CPU(unsigned long, fragbuf_callback_context);

/* Tells a task from every other, and from each kind of interrupt that runs on top of it. */
static inline unsigned long fragbuf_this_context(void)
{
	unsigned long level = preempt_count() & (HARDIRQ_MASK | SOFTIRQ_OFFSET);

	return (unsigned long)current + (level >> SOFTIRQ_SHIFT);
}

static __always_inline bool fragbuf_in_callback(void)
{
	unsigned long context = this_cpu_read(fragbuf_callback_context);

	return unlikely(context) && context == fragbuf_this_context();
}

/* Returns the mark of the callback that this one runs within or has interrupted, or 0. */
static __always_inline unsigned long fragbuf_enter_callback(void)
{
	unsigned long outer;

	if (IS_ENABLED(CONFIG_PREEMPT_RT))
		migrate_disable();
	else
		preempt_disable();
	outer = this_cpu_read(fragbuf_callback_context);
	this_cpu_write(fragbuf_callback_context, fragbuf_this_context());
	return outer;
}

static __always_inline void fragbuf_leave_callback(unsigned long outer)
{
	if (IS_ENABLED(CONFIG_PREEMPT_RT)) {
		/* A callback that this one has preempted may have ended since. */
		if (outer != fragbuf_this_context())
			outer = 0;
		this_cpu_write(fragbuf_callback_context, outer);
		migrate_enable();
	} else {
		this_cpu_write(fragbuf_callback_context, outer);
		preempt_enable();
	}
}

#endif /* FRAGBUF_CALLBACK_H */
