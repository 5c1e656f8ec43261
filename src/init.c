// SPDX-License-Identifier: GPL-2.0
/* Starting and stopping one copy of fragbuf, in fragbuf.ko or in a client. */
#include <fragbuf/vendor.h>

#include "base/device.h"
#include "base/registry.h"
#include "base/stats.h"
#include "base/work.h"

int __fragbuf_init(void)
{
	int err;

	err = fragbuf_work_init();
	if (err)
		return err;
	fragbuf_stats_init();

	err = fragbuf_device_init();
	if (err)
		goto err_stats;
	err = fragbuf_registry_init();
	if (err)
		goto err_device;
	return 0;

err_device:
	fragbuf_device_exit();
err_stats:
	fragbuf_stats_exit();
	fragbuf_work_exit();
	return err;
}

void __fragbuf_exit(void)
{
	fragbuf_registry_exit();
	fragbuf_device_exit();
	fragbuf_stats_exit();
	fragbuf_work_exit();
}
