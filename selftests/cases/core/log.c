// SPDX-License-Identifier: GPL-2.0
/* Cases whose messages log.sh looks for in the kernel's log. */
#include <linux/delay.h>

#include "helpers.h"
#include "mr/mr_pool.h"
#include "buffer/pool.h"

/* log.sh counts the messages. */
static void long_wait_is_logged_once(void)
{
	struct fragbuf_pool *pool = NEW_POOL(.name = "long wait", .buf.size = 64, .max = 1);
	struct fragbuf_mr_pool *mrs = new_mr_pool(env.pd, 1, 64, 0);
	struct fragbuf *buf = pool_buf(pool);
	struct fragbuf_mr *mr = pool_mr(mrs, buf, 0);
	unsigned long start = jiffies;
	struct job *jobs[] = {
		start_waiter(pool, env.pd, 1, GFP_KERNEL), start_mr_waiter(mrs, env.pd),
		start_waiter(pool, env.pd, 1, GFP_KERNEL), start_mr_waiter(mrs, env.pd),
	};
	int i;

	EVENTUALLY(READ_ONCE(pool->core.wait_logged) || READ_ONCE(mrs->core.wait_logged));
	CHECK(time_after_eq(jiffies, start + 10 * HZ));
	EVENTUALLY(READ_ONCE(pool->core.wait_logged) && READ_ONCE(mrs->core.wait_logged));
	/* Time for the later waiters, and for a few more attempts of each, to say it again. */
	msleep(700);

	put_mr(mr);
	drop(buf);
	for (i = 0; i < ARRAY_SIZE(jobs); i++)
		CHECK_OK(join_job(jobs[i]));
	/* The next long wait must be logged again. */
	CHECK(!pool->core.wait_logged && !mrs->core.wait_logged);
}

const struct test_case core_log_cases[] = {
	CASE(long_wait_is_logged_once, ON_ADAPTER | DRIVEN),
	{}
};
