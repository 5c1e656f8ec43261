// SPDX-License-Identifier: GPL-2.0
/* Helpers for threads, interrupts, failing memory and a device that goes away. */
#include <linux/delay.h>
#include <linux/irq_work.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/timer.h>

#include "helpers.h"

#define JOB_TIMEOUT	(120 * HZ)

static int job_thread(void *data)
{
	struct job *job = data;

	allow_signal(SIGKILL);
	job->result = job->fn(job);
	complete_all(&job->done);
	return 0;
}

static void end_job(void *data)
{
	struct job *job = data;

	WRITE_ONCE(job->stop, true);
	while (!wait_for_completion_timeout(&job->done, HZ))
		send_sig(SIGKILL, job->task, 1);
	kthread_stop(job->task);
	put_task_struct(job->task);
}

struct job *start_job(int (*fn)(struct job *job), void *arg, int cpu)
{
	struct job *job = (struct job *)scratch(sizeof(*job));

	job->fn = fn;
	job->arg = arg;
	init_completion(&job->done);
	job->task = MUST(kthread_create(job_thread, job, "fragbuf-job"));
	get_task_struct(job->task);
	if (cpu >= 0)
		kthread_bind(job->task, cpu);
	wake_up_process(job->task);
	return keep(job, end_job);
}

int join_job(struct job *job)
{
	CHECK(wait_for_completion_timeout(&job->done, JOB_TIMEOUT));
	return job->result;
}

void check_job_waits(struct job *job)
{
	unsigned long deadline = jiffies + JOB_TIMEOUT;

	do {
		CHECK(!wait_for_completion_timeout(&job->done, HZ / 20));
		CHECK(time_before(jiffies, deadline));
	} while (task_state_to_char(job->task) != 'D');
}

struct interrupt_call {
	struct irq_work work;
	struct timer_list timer;
	int (*fn)(void *arg);
	void *arg;
	int result;
	struct completion done;
};

static void finish_call(struct interrupt_call *call, bool right_context)
{
	call->result = right_context ? call->fn(call->arg) : -EPROTO;
	complete(&call->done);
}

static void in_hard_interrupt(struct irq_work *work)
{
	finish_call(container_of(work, struct interrupt_call, work), hardirq_count());
}

static void in_soft_interrupt(struct timer_list *timer)
{
	finish_call(container_of(timer, struct interrupt_call, timer), in_serving_softirq());
}

int in_interrupt_do(bool hard, int (*fn)(void *arg), void *arg)
{
	struct interrupt_call *call = kzalloc(sizeof(*call), GFP_KERNEL);
	int result;

	if (!call)
		return -ENOMEM;
	call->fn = fn;
	call->arg = arg;
	init_completion(&call->done);
	init_irq_work(&call->work, in_hard_interrupt);
	timer_setup(&call->timer, in_soft_interrupt, 0);

	if (hard)
		irq_work_queue(&call->work);
	else
		mod_timer(&call->timer, jiffies);
	wait_for_completion(&call->done);
	irq_work_sync(&call->work);
	result = call->result;
	kfree(call);
	return result;
}

int free_errand(void *buf)
{
	fragbuf_free(buf);
	return 0;
}

static void *backing_alloc(struct fragbuf_backing *backing, size_t size, gfp_t gfp, int node)
{
	struct test_backing *test = container_of(backing, struct test_backing, backing);
	void *addr;

	*(size > PAGE_SIZE ? &test->large_gfp : &test->small_gfp) |= gfp;
	test->node = node;
	if (size > test->max_size || atomic_dec_if_positive(&test->budget) < 0)
		return NULL;

	addr = fragbuf_backing_alloc(backing->lower, size, gfp, node);
	if (addr) {
		/* Whatever the allocator does, every byte starts out stale. */
		memset(addr, 0x5a, size);
		atomic_inc(&test->live);
	}
	return addr;
}

static void backing_free(struct fragbuf_backing *backing, void *addr, size_t size)
{
	atomic_dec(&container_of(backing, struct test_backing, backing)->live);
	fragbuf_backing_free(backing->lower, addr, size);
}

struct test_backing *new_backing(struct fragbuf_backing *lower)
{
	static const struct fragbuf_backing_ops ops = {
		.alloc	= backing_alloc,
		.free	= backing_free,
	};
	struct test_backing *test = (struct test_backing *)scratch(sizeof(*test));

	test->backing.ops = &ops;
	test->backing.lower = lower ?: &fragbuf_backing_kmalloc;
	test->max_size = SIZE_MAX;
	atomic_set(&test->budget, INT_MAX);
	return test;
}

static void let_go(struct removable *second)
{
	if (!second->pd)
		return;
	if (!IS_ERR(second->pd))
		ib_dealloc_pd(second->pd);
	second->pd = NULL;
	ib_device_put(&second->adapter->ib);
}

/* Waits to be told, because it must be kept from before whatever uses the device. */
static int remove_adapter(struct job *job)
{
	struct removable *second = job->arg;

	while (!READ_ONCE(job->stop))
		schedule_timeout_idle(1);
	adapter_unplug(second->adapter);
	return 0;
}

static void end_removable(void *second)
{
	let_go(second);
}

struct removable *new_removable(void)
{
	struct removable *second = (struct removable *)scratch(sizeof(*second));

	second->adapter = MUST(adapter_plug(env.adapter->profile));
	second->removal = start_job(remove_adapter, second, -1);
	CHECK(ib_device_try_get(&second->adapter->ib));
	second->pd = ib_alloc_pd(&second->adapter->ib, 0);
	keep(second, end_removable);
	MUST(second->pd);
	return second;
}

void start_removal(struct removable *second)
{
	WRITE_ONCE(second->removal->stop, true);
}

void finish_removal(struct removable *second)
{
	let_go(second);
	CHECK_OK(join_job(second->removal));
}
