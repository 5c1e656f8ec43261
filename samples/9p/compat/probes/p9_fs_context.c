// SPDX-License-Identifier: GPL-2.0
/* Absent if: incompatible.*pointer */
#include <linux/fs_context.h>
#include <linux/module.h>
#include <net/9p/9p.h>
#include <net/9p/client.h>
#include <net/9p/transport.h>

static int create(struct p9_client *client, struct fs_context *fc)
{
	return 0;
}

struct p9_trans_module probe = { .create = create };
