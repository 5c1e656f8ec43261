// SPDX-License-Identifier: GPL-2.0
/* Starting and stopping one copy of fragbuf, in fragbuf.ko or in a client. */
#include <fragbuf/vendor.h>

#include "buffer/pool.h"
#include "core/object.h"
#include "core/stats.h"
#include "core/work.h"
#include "queue/sq.h"

int __fragbuf_init(void)
{
	int err;

	err = fragbuf_work_init();
	if (err)
		return err;
	err = fragbuf_shrinker_init();
	if (err)
		goto err_work;
	err = fragbuf_client_init();
	if (err)
		goto err_shrinker;

	fragbuf_stats_init();
	fragbuf_report_init();
	return 0;

err_shrinker:
	fragbuf_shrinker_exit();
err_work:
	fragbuf_work_exit();
	return err;
}

void __fragbuf_exit(void)
{
	fragbuf_stats_exit();
	fragbuf_client_exit();
	fragbuf_shrinker_exit();
	fragbuf_work_exit();
	fragbuf_sq_exit();
}
