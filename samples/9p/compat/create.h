/* SPDX-License-Identifier: GPL-2.0 */
/* How each kernel's 9P core passes a mount's address and options. */
#ifndef P9FB_CREATE_H
#define P9FB_CREATE_H

#include <linux/fs_context.h>
#include <linux/nsproxy.h>

#include "../p9fb.h"
#include "9p-probes.h"

#ifdef HAVE_P9_FS_CONTEXT
static inline int p9fb_create(struct p9_client *client, struct fs_context *fc)
{
	const struct v9fs_context *ctx = fc->fs_private;

	return p9fb_connect(client, fc->net_ns, fc->source, ctx->rdma_opts.port);
}
#else
#define P9FB_PORT	5640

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

#endif /* P9FB_CREATE_H */
