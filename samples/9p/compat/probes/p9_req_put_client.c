// SPDX-License-Identifier: GPL-2.0
/* Absent if: incompatible.*pointer|too many arguments */
#include <linux/module.h>
#include <net/9p/9p.h>
#include <net/9p/client.h>

int probe(struct p9_client *client, struct p9_req_t *req)
{
	return p9_req_put(client, req);
}
