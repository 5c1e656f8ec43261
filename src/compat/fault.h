/* SPDX-License-Identifier: GPL-2.0 */
/* Fault injection, which is no code at all in a kernel without it. */
#ifndef FRAGBUF_COMPAT_FAULT_H
#define FRAGBUF_COMPAT_FAULT_H

#include <linux/gfp.h>

struct dentry;

enum fragbuf_fault {
	FRAGBUF_FAIL_ALLOC,
	FRAGBUF_FAIL_MAP,
	FRAGBUF_FAIL_MR,
	FRAGBUF_FAIL_GET,
	FRAGBUF_NR_FAULTS
};

#ifdef CONFIG_FAULT_INJECTION_DEBUG_FS
void fragbuf_fault_init(struct dentry *parent);
bool fragbuf_should_fail(enum fragbuf_fault fault, size_t size);
#else
static inline void fragbuf_fault_init(struct dentry *parent)
{
}

static inline bool fragbuf_should_fail(enum fragbuf_fault fault, size_t size)
{
	return false;
}
#endif

/* Only a get that cannot block is made to fail, since any other would wait for an item. */
static inline bool fragbuf_should_fail_get(gfp_t gfp)
{
	return !gfpflags_allow_blocking(gfp) && fragbuf_should_fail(FRAGBUF_FAIL_GET, 1);
}

#endif /* FRAGBUF_COMPAT_FAULT_H */
