// SPDX-License-Identifier: GPL-2.0
/* Ends a pool's trimming period now, so that no case has to wait for it. */
#include "buffer/pool.h"
#include "helpers.h"
#include "mr/mr_pool.h"
#include "periods.h"

void end_period(struct delayed_work *trim)
{
	flush_delayed_work(trim);
	usage();
}

void end_pool_period(struct fragbuf_pool *pool)
{
	end_period(&pool->core.trim);
}

void end_mr_period(struct fragbuf_mr_pool *pool)
{
	end_period(&pool->core.trim);
}
