/* SPDX-License-Identifier: GPL-2.0 */
/* The tracepoints' arguments. They cannot be in trace.h, which is included several times. */
#ifndef FRAGBUF_EVENT_H
#define FRAGBUF_EVENT_H

#include <linux/types.h>

/* The longest name of a pool, a module or a device, including its NUL. */
#define FRAGBUF_NAME_LEN	32

struct fragbuf_mr_event {
	const char *device;
	const char *pool;
	const void *buf;
	const void *io;
	u64 iova;
	size_t len;
	u32 rkey;
	u32 page_size;
	int access;
};

#endif /* FRAGBUF_EVENT_H */
