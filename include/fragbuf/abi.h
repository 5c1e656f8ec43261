/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Ties a client to the headers that it was compiled with. Public structs grow,
 * and inline code is part of the client, so it must not load beside a fragbuf.ko
 * that was built from others. The loader's refusal prints one of the names
 * below, which is why they read as they do. Nothing here is for a client to use.
 */
#ifndef _FRAGBUF_ABI_H
#define _FRAGBUF_ABI_H

#include <linux/module.h>

/* client.mk passes a checksum of the headers. Any other build goes by the version. */
#define __FRAGBUF_RELEASE	fragbuf_0_4_0_differs_so_rebuild_client
#ifdef FRAGBUF_HEADERS_SUM
#define __FRAGBUF_ABI	__PASTE(__PASTE(fragbuf_, FRAGBUF_HEADERS_SUM), _differs_so_rebuild_client)
#else
#define __FRAGBUF_ABI	__FRAGBUF_RELEASE
#endif

#ifndef FRAGBUF_VENDORED
extern const char __FRAGBUF_ABI, __FRAGBUF_RELEASE;
static const char *const __fragbuf_abi __used = &__FRAGBUF_ABI;
#endif

#endif /* _FRAGBUF_ABI_H */
