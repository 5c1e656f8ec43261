/* SPDX-License-Identifier: GPL-2.0 */
#ifndef _FRAGBUF_VENDOR_H
#define _FRAGBUF_VENDOR_H

#include <linux/kconfig.h>
#include <fragbuf/abi.h>

int __fragbuf_init(void);
void __fragbuf_exit(void);

/**
 * fragbuf_init() - start a copy of fragbuf that is compiled into this module
 *
 * Call it before any other function, and before registering an ib_client. It
 * does nothing in a client of fragbuf.ko, so one source serves both ways.
 *
 * Context: May sleep.
 * Return: 0, or a negative errno.
 */
static inline int fragbuf_init(void)
{
	return __is_defined(FRAGBUF_VENDORED) ? __fragbuf_init() : 0;
}

/**
 * fragbuf_exit() - undo fragbuf_init(), once everything has been freed
 *
 * Context: May sleep.
 */
static inline void fragbuf_exit(void)
{
	if (__is_defined(FRAGBUF_VENDORED))
		__fragbuf_exit();
}

#endif /* _FRAGBUF_VENDOR_H */
