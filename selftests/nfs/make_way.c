// SPDX-License-Identifier: GPL-2.0
/*
 * Takes rpcrdma's client half out of the RPC layer, so that its server and another client fit in
 * one guest. The server's class for callbacks has no list of netids, and so has to stay the last
 * class. It is out until this module is unloaded.
 */
#include <linux/module.h>
#include <linux/sunrpc/xprt.h>

static struct xprt_class *callbacks;

/* The RPC layer does not export its list, but its head follows the class that joined last. */
static struct xprt_class *take_out(int ident)
{
	struct xprt_class marker = { .ident = -1, .name = KBUILD_MODNAME }, *class, *found = NULL;

	if (xprt_register_transport(&marker))
		return NULL;
	list_for_each_entry(class, marker.list.next, list)
		if (class->ident == ident)
			found = class;
	xprt_unregister_transport(&marker);
	if (found)
		xprt_unregister_transport(found);
	return found;
}

static int __init make_way_init(void)
{
	if (!take_out(XPRT_TRANSPORT_RDMA))
		return -ENOENT;
	callbacks = take_out(XPRT_TRANSPORT_BC_RDMA);
	return 0;
}
module_init(make_way_init);

static void __exit make_way_exit(void)
{
	if (callbacks)
		xprt_register_transport(callbacks);
}
module_exit(make_way_exit);

MODULE_DESCRIPTION("Makes way for another RPC-over-RDMA client, in a test guest");
MODULE_LICENSE("GPL");
