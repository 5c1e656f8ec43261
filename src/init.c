// SPDX-License-Identifier: GPL-2.0
/* Starting and stopping one copy of fragbuf, in fragbuf.ko or in a client. */
#include <linux/workqueue.h>
#include <fragbuf/vendor.h>

#include "base/registry.h"

/* Replaces MRs for write-back, so it must run without free memory. */
struct workqueue_struct *fragbuf_wq;

int __fragbuf_init(void)
{
	int err;

	fragbuf_wq = alloc_workqueue("%s", WQ_UNBOUND | WQ_MEM_RECLAIM, 0, FRAGBUF_NAME);
	if (!fragbuf_wq)
		return -ENOMEM;

	fragbuf_stats_init();
	err = fragbuf_registry_init();
	if (err) {
		fragbuf_stats_exit();
		destroy_workqueue(fragbuf_wq);
	}
	return err;
}

void __fragbuf_exit(void)
{
	fragbuf_registry_exit();
	fragbuf_stats_exit();
	destroy_workqueue(fragbuf_wq);
}
