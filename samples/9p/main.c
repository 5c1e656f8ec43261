// SPDX-License-Identifier: GPL-2.0
/* Offers the transport to the 9P core. */
#include "compat/create.h"
#include "p9fb.h"

/* The request has been sent, so the core has to flush it. */
static int p9fb_cancel(struct p9_client *client, struct p9_req_t *req)
{
	return 1;
}

static struct p9_trans_module p9fb_trans = {
	.name		= "fragbuf",
	.maxsize	= P9FB_MAX_MSIZE,
	.owner		= THIS_MODULE,
	.create		= p9fb_create,
	.close		= p9fb_close,
	.request	= p9fb_request,
	.zc_request	= p9fb_zc_request,
	.cancel		= p9fb_cancel,
};

static int __init p9fb_init(void)
{
	v9fs_register_trans(&p9fb_trans);
	return 0;
}
module_init(p9fb_init);

static void __exit p9fb_exit(void)
{
	v9fs_unregister_trans(&p9fb_trans);
}
module_exit(p9fb_exit);

MODULE_ALIAS("9p-fragbuf");
MODULE_DESCRIPTION("9P over RDMA, on fragbuf");
MODULE_LICENSE("GPL");
