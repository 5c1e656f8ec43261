// SPDX-License-Identifier: GPL-2.0
/* Helpers for threads, interrupts, failing memory and a device that goes away. */
#include <linux/delay.h>
#include <linux/irq_work.h>
#include <linux/sched/signal.h>
#include <linux/sched/task.h>
#include <linux/timer.h>

#include "helpers.h"

int stay_on_one_cpu(void)
{
	int cpu = cpumask_first(cpu_online_mask);

	CHECK_OK(set_cpus_allowed_ptr(current, cpumask_of(cpu)));
	return cpu;
}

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
	CHECK(wait_for_completion_timeout(&job->done, PATIENCE));
	return job->result;
}

void check_job_waits(struct job *job)
{
	unsigned long deadline = jiffies + PATIENCE;

	do {
		CHECK(!wait_for_completion_timeout(&job->done, HZ / 20));
		CHECK(time_before(jiffies, deadline));
	} while (task_state_to_char(job->task) != 'D');
}

struct getter {
	struct fragbuf_pool *pool;
	struct ib_pd *pd;
	u32 count;
	gfp_t gfp;
	struct fragbuf *bufs[];
};

static int get_and_free(struct job *job)
{
	struct getter *g = job->arg;
	int err = fragbuf_pool_get_bulk(g->pool, g->pd, g->bufs, g->count, g->gfp);
	u32 i;

	for (i = 0; !err && i < g->count; i++)
		fragbuf_free(g->bufs[i]);
	return err;
}

struct job *start_getter(struct fragbuf_pool *pool, struct ib_pd *pd, u32 count, gfp_t gfp,
			 int cpu)
{
	struct getter *g = (struct getter *)scratch(struct_size(g, bufs, count));

	*g = (struct getter){ .pool = pool, .pd = pd, .count = count, .gfp = gfp };
	return start_job(get_and_free, g, cpu);
}

struct job *start_waiter(struct fragbuf_pool *pool, struct ib_pd *pd, u32 count, gfp_t gfp)
{
	struct job *job = start_getter(pool, pd, count, gfp, -1);

	check_job_waits(job);
	return job;
}

struct mr_getter {
	struct fragbuf_mr_pool *pool;
	struct fragbuf *buf;
};

static int get_and_put_mr(struct job *job)
{
	struct mr_getter *g = job->arg;
	struct fragbuf_mr *mr = try_pool_mr(g->pool, g->buf, IB_ACCESS_REMOTE_READ, GFP_NOFS);

	fragbuf_mr_put(mr);
	fragbuf_free(g->buf);
	return PTR_ERR_OR_ZERO(mr);
}

struct job *start_mr_waiter(struct fragbuf_mr_pool *pool, struct ib_pd *pd)
{
	struct mr_getter *g = (struct mr_getter *)scratch(sizeof(*g));
	struct fragbuf_attr attr = { .size = 64 };
	struct job *job;

	g->pool = pool;
	g->buf = MUST(fragbuf_alloc(pd, &attr, GFP_KERNEL));
	job = start_job(get_and_put_mr, g, -1);
	check_job_waits(job);
	return job;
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
		test->last = addr;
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

static void end_stall(void *stall)
{
	WRITE_ONCE(*(bool *)stall, false);
}

void *stall_deregs(struct adapter *adapter)
{
	WRITE_ONCE(adapter->stall_dereg, true);
	return keep(&adapter->stall_dereg, end_stall);
}

static void end_refusal(void *error)
{
	WRITE_ONCE(*(int *)error, 0);
}

void *refuse_deregs(struct adapter *adapter)
{
	WRITE_ONCE(adapter->dereg_error, -EBUSY);
	return keep(&adapter->dereg_error, end_refusal);
}

static void let_go(struct removable *second)
{
	if (!second->pd)
		return;
	if (!IS_ERR(second->pd)) {
		/* Older kernels warn of MRs on a PD, even those that the driver will not let go. */
		if (second->adapter->dereg_error)
			atomic_set(&second->pd->usecnt, 0);
		ib_dealloc_pd(second->pd);
	}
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

static void end_removable(void *data)
{
	struct removable *second = data;

	let_go(second);
	if (!second->before.dev)
		return;
	if (env.peer)
		env.peer->ops->close(env.peer);
	env.adapter = second->before.adapter;
	env.dev = second->before.dev;
	env.pd = second->before.pd;
	env.peer = NULL;
}

static struct removable *plug_removable(const struct adapter_profile *profile)
{
	struct removable *second = (struct removable *)scratch(sizeof(*second));

	second->adapter = MUST(adapter_plug(profile));
	second->removal = start_job(remove_adapter, second, -1);
	CHECK(ib_device_try_get(&second->adapter->ib));
	second->pd = ib_alloc_pd(&second->adapter->ib, 0);
	keep(second, end_removable);
	MUST(second->pd);
	return second;
}

struct removable *new_removable(void)
{
	return plug_removable(env.adapter->profile);
}

struct removable *move_to_removable(const struct adapter_profile *profile)
{
	struct removable *second = plug_removable(profile);

	if (env.peer)
		env.peer->ops->close(env.peer);
	second->before = env;
	env.adapter = second->adapter;
	env.dev = &second->adapter->ib;
	env.pd = second->pd;
	env.peer = NULL;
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
