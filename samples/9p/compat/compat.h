/* SPDX-License-Identifier: GPL-2.0 */
/* The differences between kernels' 9P cores. */
#ifndef P9FB_COMPAT_H
#define P9FB_COMPAT_H

#include <linux/fs_context.h>
#include <linux/nsproxy.h>

#include "../p9fb.h"
#include "9p-probes.h"

#ifndef HAVE_P9_REQ_PUT_CLIENT
#define p9_req_put(client, req) ((void)(client), p9_req_put(req))
#endif

/*
 * The iterator to move a payload through. A core from before the advancing
 * iov_iter_get_pages_alloc2() advances @iter itself, so there it is @copy.
 */
static inline struct iov_iter *p9fb_payload(struct iov_iter *iter, struct iov_iter *copy)
{
#ifndef HAVE_GET_PAGES_ALLOC2
	if (iter) {
		*copy = *iter;
		return copy;
	}
#endif
	return iter;
}

#ifdef HAVE_P9_FS_CONTEXT
static inline int p9fb_create(struct p9_client *client, struct fs_context *fc)
{
	const struct v9fs_context *ctx = fc->fs_private;

	return p9fb_connect(client, fc->net_ns, fc->source, ctx->rdma_opts.port);
}
#else
static inline int p9fb_create(struct p9_client *client, const char *source, char *options)
{
	u16 port = P9FB_PORT;

	for (; options; options = strchr(options, ',')) {
		options += *options == ',';
		if (str_has_prefix(options, "port=") && sscanf(options, "port=%hu", &port) != 1)
			return -EINVAL;
	}
	return p9fb_connect(client, current->nsproxy->net_ns, source, port);
}
#endif

#endif /* P9FB_COMPAT_H */
