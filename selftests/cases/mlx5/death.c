// SPDX-License-Identifier: GPL-2.0
/* A full send queue whose adapter dies or is removed, under the real mlx5 driver. */
#include <linux/delay.h>

#include "mlx5_load.h"

static struct load *full_queue(enum ib_poll_context polling)
{
	return start_load(polling, 85, random_below(2) * 32, 100);
}

static void die_under(struct load *load)
{
	kill_load(load);
	CHECK(end_load(load));
	revive_model();
}

static void killed(void)
{
	die_under(full_queue(IB_POLL_SOFTIRQ));
	die_under(full_queue(IB_POLL_WORKQUEUE));
}

/* On a dead adapter, ib_drain_sq() warns of this kind of CQ. */
static void killed_under_an_unbound_poller(void)
{
	die_under(full_queue(IB_POLL_UNBOUND_WORKQUEUE));
}

/* Nothing polls the completions that the driver makes up until the client drains its RECVs. */
static void killed_under_a_direct_poller(void)
{
	die_under(full_queue(IB_POLL_DIRECT));
}

/* After an error that has been polled, ib_drain_sq() on a dead adapter never returns. */
static void killed_after_a_flush(void)
{
	struct load *load = full_queue(IB_POLL_WORKQUEUE);

	flush_load(load);
	msleep(100);
	die_under(load);
}

static void removed(void)
{
	struct load *load = full_queue(IB_POLL_WORKQUEUE);
	struct fragbuf_pool *pool = NEW_POOL(.buf = { .size = 64 });
	struct fragbuf *buf;

	env.model->hold(false);
	start_model_removal();
	EVENTUALLY((buf = fragbuf_pool_get(pool, env.pd, GFP_KERNEL), fragbuf_free(buf),
		    buf == ERR_PTR(-ENODEV)));
	CHECK(end_load(load));

	revive_model();
	load = full_queue(IB_POLL_WORKQUEUE);
	finish_load(load);
	CHECK_EQ(end_load(load), 0);
}

const struct test_case mlx5_death_cases[] = {
	CASE(removed, ON_MODEL),
	CASE(killed, ON_MODEL),
	CASE(killed_under_an_unbound_poller, ON_MODEL),
	CASE(killed_under_a_direct_poller, ON_MODEL),
	CASE(killed_after_a_flush, ON_MODEL),
	{}
};
