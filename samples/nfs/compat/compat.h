/* SPDX-License-Identifier: GPL-2.0 */
/* The differences between kernels' RPC layers. */
#ifndef RPCFB_COMPAT_H
#define RPCFB_COMPAT_H

#include <linux/sunrpc/svc.h>

#include "../rpcfb.h"
#include "nfs-probes.h"

static inline void rpcfb_set_class(struct rpc_xprt *xprt, const struct xprt_class *class)
{
#ifdef HAVE_XPRT_CLASS
	xprt->xprt_class = class;
#elif defined(HAVE_XPRT_SYSFS)
#error "sysfs reads a transport's class, but this kernel has no xprt_class to set"
#endif
}

static inline void rpcfb_queue_callback(struct svc_serv *serv, struct rpc_rqst *req)
{
#ifdef HAVE_CALLBACK_WAITQ
	spin_lock_bh(&serv->sv_cb_lock);
	list_add_tail(&req->rq_bc_list, &serv->sv_cb_list);
	spin_unlock_bh(&serv->sv_cb_lock);
	wake_up(&serv->sv_cb_waitq);
#else
	lwq_enqueue(&req->rq_bc_list, &serv->sv_cb_list);
	svc_pool_wake_idle_thread(&serv->sv_pools[0]);
#endif
}

#endif /* RPCFB_COMPAT_H */
