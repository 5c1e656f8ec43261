// SPDX-License-Identifier: GPL-2.0
/* A device that device.sh deletes. */
#include <linux/delay.h>

#include "helpers.h"
#include "hooks/transfer.h"

/* device.sh deletes the device once the pool has had some hits. */
static void link_deleted_under_load(void)
{
	struct fragbuf_pool *pool = NEW_POOL("until-deleted", { 8 * PAGE_SIZE, PAGE_SIZE }, 2);
	struct link *link = new_link();
	unsigned long deadline = jiffies + 120 * HZ;
	u8 *data = random_data(8 * PAGE_SIZE);
	struct transfer_stats stats = {};
	struct fragbuf *bufs[2];
	int err;

	while (!(err = fragbuf_pool_get_bulk(pool, env.pd, bufs, 2, GFP_KERNEL))) {
		kept_buf(bufs[0]);
		kept_buf(bufs[1]);
		CHECK_EQ(fill_from(bufs[0], data, 8 * PAGE_SIZE), 8 * PAGE_SIZE);
		if (transfer(link, stats.requests % 3, bufs[0], bufs[1], &stats))
			msleep(20);
		else
			CHECK_MESSAGE(bufs[1], data, 8 * PAGE_SIZE);
		drop(bufs[0]);
		drop(bufs[1]);
		CHECK(time_before(jiffies, deadline));
	}
	CHECK_EQ(err, -ENODEV);
	CHECK(stats.requests);
}

const struct test_case core_device_cases[] = {
	CASE(link_deleted_under_load, ON_WIRE | NOT_ALONE | DRIVEN),
	{}
};
