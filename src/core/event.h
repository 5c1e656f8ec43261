/* SPDX-License-Identifier: GPL-2.0 */
/* What tracepoints are given. It is apart from trace.h, which is read several times. */
#ifndef FRAGBUF_EVENT_H
#define FRAGBUF_EVENT_H

#include <linux/types.h>

/* Of a pool, a module or a device, with its NUL. */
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
