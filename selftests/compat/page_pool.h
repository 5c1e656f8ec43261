/* SPDX-License-Identifier: GPL-2.0 */
/* page_pool, which the benchmark compares with. */
#ifndef FRAGBUF_COMPAT_PAGE_POOL_H
#define FRAGBUF_COMPAT_PAGE_POOL_H

#include "selftests-probes.h"

#ifdef HAVE_PAGE_POOL_HELPERS
#include <net/page_pool/helpers.h>
#else
#include <net/page_pool.h>
#endif

#endif /* FRAGBUF_COMPAT_PAGE_POOL_H */
