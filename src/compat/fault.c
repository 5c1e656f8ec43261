// SPDX-License-Identifier: GPL-2.0
/* Fault injection; built only with CONFIG_FAULT_INJECTION_DEBUG_FS. */
#include <linux/fault-inject.h>

#include "fault.h"

static struct fault_attr faults[FRAGBUF_NR_FAULTS] = {
	[0 ... FRAGBUF_NR_FAULTS - 1] = FAULT_ATTR_INITIALIZER,
};

void fragbuf_fault_init(struct dentry *parent)
{
	static const char * const names[FRAGBUF_NR_FAULTS] = {
		[FRAGBUF_FAIL_ALLOC]	= "fail_alloc",
		[FRAGBUF_FAIL_MAP]	= "fail_map",
		[FRAGBUF_FAIL_MR]	= "fail_mr",
		[FRAGBUF_FAIL_GET]	= "fail_get",
	};
	int i;

	for (i = 0; i < FRAGBUF_NR_FAULTS; i++) {
		faults[i].verbose = 0;
		fault_create_debugfs_attr(names[i], parent, &faults[i]);
	}
}

bool fragbuf_should_fail(enum fragbuf_fault fault, size_t size)
{
	/* A pool's reserve must survive failing allocations, so fail-nth alone fails no get. */
	if (fault == FRAGBUF_FAIL_GET && !READ_ONCE(faults[fault].probability))
		return false;
	return should_fail(&faults[fault], size);
}
