// SPDX-License-Identifier: GPL-2.0
/* Absent if: no member named .xprt_sysfs */
#include <linux/sunrpc/xprt.h>

size_t probe = offsetof(struct rpc_xprt, xprt_sysfs);
