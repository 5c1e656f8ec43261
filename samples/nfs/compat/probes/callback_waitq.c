// SPDX-License-Identifier: GPL-2.0
/* Absent if: no member named .sv_cb_waitq */
#include <linux/sunrpc/svc.h>

size_t probe = offsetof(struct svc_serv, sv_cb_waitq);
