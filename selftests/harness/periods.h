/* SPDX-License-Identifier: GPL-2.0 */
/* Ends a pool's trimming period now, so that no case has to wait for it. */
#ifndef FRAGBUF_TEST_PERIODS_H
#define FRAGBUF_TEST_PERIODS_H

#include <fragbuf/fragbuf.h>

/* These return once what was trimmed is gone. */
void end_period(struct delayed_work *trim);
void end_pool_period(struct fragbuf_pool *pool);
void end_mr_period(struct fragbuf_mr_pool *pool);

#endif /* FRAGBUF_TEST_PERIODS_H */
