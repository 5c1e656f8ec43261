// SPDX-License-Identifier: GPL-2.0
/*
 * An RDMA device with real DMA: QEMU's "edu" function with the ways of a real
 * driver. It has PDs, MRs, QPs and CQs; peer.c plays the engine.
 */
#include <linux/module.h>
#include <rdma/ib_mad.h>

#include "adapter.h"
#include "compat/selftests.h"
#include "qp.h"

static int query_device(struct ib_device *dev, struct ib_device_attr *attr, struct ib_udata *udata)
{
	const struct adapter_profile *profile = to_adapter(dev)->profile;

	attr->max_send_sge = profile->max_sge;
	attr->max_recv_sge = profile->max_recv_sge;
	attr->max_sge_rd = profile->max_sge_rd;
	attr->max_fast_reg_page_list_len = profile->mr_pages;
	attr->page_size_cap = profile->page_sizes;
	attr->max_mr_size = U64_MAX;
	attr->max_qp_wr = ADAPTER_MAX_WR;
	attr->max_cqe = 4 * ADAPTER_MAX_WR;
	attr->max_mr = SZ_1M;
	if (profile->mr_pages)
		attr->device_cap_flags |= IB_DEVICE_MEM_MGT_EXTENSIONS;
	if (profile->sg_gaps)
		offer_sg_gaps(attr);
	return 0;
}

static int query_port(struct ib_device *dev, ib_port_t port, struct ib_port_attr *attr)
{
	attr->state = IB_PORT_DOWN;
	attr->gid_tbl_len = 1;
	attr->pkey_tbl_len = 1;
	return 0;
}

static int query_pkey(struct ib_device *dev, ib_port_t port, u16 index, u16 *pkey)
{
	*pkey = IB_DEFAULT_PKEY_FULL;
	return 0;
}

static int query_gid(struct ib_device *dev, ib_port_t port, int index, union ib_gid *gid)
{
	memset(gid, 0, sizeof(*gid));
	return 0;
}

static int get_port_immutable(struct ib_device *dev, ib_port_t port, struct ib_port_immutable *info)
{
	info->core_cap_flags = to_adapter(dev)->profile->iwarp ? RDMA_CORE_CAP_PROT_IWARP :
								 RDMA_CORE_CAP_PROT_IB;
	info->gid_tbl_len = 1;
	info->pkey_tbl_len = 1;
	return 0;
}

struct adapter_pd {
	struct ib_pd ib;
};

static int alloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return to_adapter(pd->device)->profile->no_kernel_pd ? -EOPNOTSUPP : 0;
}

static int dealloc_pd(struct ib_pd *pd, struct ib_udata *udata)
{
	return 0;
}

/* It has no user contexts, but without this it could not move to another namespace. */
static void disassociate_ucontext(struct ib_ucontext *context)
{
}

static const struct ib_device_ops adapter_ops = {
	.owner			= THIS_MODULE,
	.query_device		= query_device,
	.query_port		= query_port,
	.query_pkey		= query_pkey,
	.query_gid		= query_gid,
	.get_port_immutable	= get_port_immutable,
	.alloc_pd		= alloc_pd,
	.dealloc_pd		= dealloc_pd,
	.disassociate_ucontext	= disassociate_ucontext,
	INIT_RDMA_OBJ_SIZE(ib_pd, adapter_pd, ib),
};

/* Returns NULL if this machine can have that personality. */
const char *adapter_why_unusable(const struct adapter_profile *profile)
{
	if (!edu_dev)
		return "needs QEMU's edu device";
	if (profile->noncoherent && !__is_defined(HAS_NONCOHERENT_DMA))
		return "needs a machine that has non-coherent DMA";
	if (profile->virt_dma && adapter_dma_setup() != DMA_DIRECT)
		return "its virtual DMA would bypass the bounce buffer or IOMMU";
	if (profile->unsynced_page_list && adapter_dma_setup() == DMA_BOUNCE)
		return "its driver's MRs do not work behind swiotlb";
	return NULL;
}

const struct adapter_profile *adapter_find_profile(const char *name)
{
	const struct adapter_profile *profile;

	for (profile = adapter_profiles; profile->name; profile++)
		if (sysfs_streq(profile->name, name) && adapter_usable(profile))
			return profile;
	return NULL;
}

/* Adapters that are plugged at the same time share the function, and so its DMA limits. */
struct adapter *adapter_plug(const struct adapter_profile *profile)
{
	struct adapter *adapter = ib_alloc_device(adapter, ib);
	int err = 0;

	if (!adapter)
		return ERR_PTR(-ENOMEM);
	adapter->profile = profile;
	xa_init_flags(&adapter->mrs, XA_FLAGS_ALLOC | XA_FLAGS_LOCK_IRQ);
	dma_set_max_seg_size(edu_dev, profile->max_seg_size);
	if (profile->noncoherent)
		set_dma_coherent(edu_dev, false);

	adapter->ib.node_type = profile->iwarp ? RDMA_NODE_RNIC : RDMA_NODE_IB_CA;
	adapter->ib.phys_port_cnt = 1;
	adapter->ib.num_comp_vectors = 1;
	adapter->ib.dev.parent = edu_dev;
	ib_set_device_ops(&adapter->ib, &adapter_ops);
	ib_set_device_ops(&adapter->ib, &adapter_mr_ops);
	ib_set_device_ops(&adapter->ib, &adapter_qp_ops);
	adapter->ib.ops.driver_id = profile->driver_id;
	/* The core asks an iWARP port's network device for its state. */
	if (profile->iwarp)
		err = ib_device_set_netdev(&adapter->ib, init_net.loopback_dev, 1);
	err = err ?: ib_register_device(&adapter->ib, "edu%d", profile->virt_dma ? NULL : edu_dev);
	if (err) {
		ib_dealloc_device(&adapter->ib);
		return ERR_PTR(err);
	}
	return adapter;
}

void adapter_unplug(struct adapter *adapter)
{
	unsigned long index = 0;

	ib_unregister_device(&adapter->ib);
	adapter_forget_refused_mrs(adapter);
	/* A PD or an MR has outlived the device. xa_empty() would count a failed xa_alloc() too. */
	WARN_ON(xa_find(&adapter->mrs, &index, ULONG_MAX, XA_PRESENT));
	if (adapter->profile->noncoherent)
		set_dma_coherent(edu_dev, true);
	xa_destroy(&adapter->mrs);
	ib_dealloc_device(&adapter->ib);
}
