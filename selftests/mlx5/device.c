// SPDX-License-Identifier: GPL-2.0
/* The PCI function, its capabilities and its netdev, and the device that mlx5_ib binds to. */
#include "model.h"

#include <linux/debugfs.h>
#include <linux/etherdevice.h>
#include <linux/kthread.h>

struct model model;

/* QEMU's pci-testdev, which has no driver. The test adapter has "edu" to itself. */
#define TESTDEV_ID	0x0005
#define TESTDEV_MEMBAR	2

static struct mlx5_hca_cap caps[MLX5_CAP_NUM];
static struct mlx5_init_seg init_seg;
static struct mlx5_uars_page uar;
static struct mlx5_adev *child;

/* These are firmware's numbers, so they are assumed. They are meant to be a ConnectX-5's. */
static void set_caps(void)
{
	void *gen = caps[MLX5_CAP_GENERAL].cur, *roce = caps[MLX5_CAP_ROCE].cur;
	int i;

#define CAP(field, value) MLX5_SET(cmd_hca_cap, gen, field, value)
	CAP(port_type, MLX5_CAP_PORT_TYPE_ETH);
	CAP(num_ports, 1);
	CAP(roce, 1);
	CAP(log_pg_sz, 12);
	CAP(log_max_msg, 30);
	CAP(log_max_pd, 23);
	CAP(log_max_mkey, 24);
	CAP(log_max_klm_list_size, 16);
	CAP(log_max_qp, 17);
	CAP(log_max_qp_sz, 15);
	CAP(log_max_cq, 24);
	CAP(log_max_cq_sz, 22);
	CAP(log_max_srq, 23);
	CAP(log_max_srq_sz, 15);
	CAP(log_max_ra_req_qp, 4);
	CAP(log_max_ra_res_qp, 4);
	CAP(log_bf_reg_size, 9);
	CAP(max_wqe_sz_sq, 1024);
	CAP(max_wqe_sz_rq, 512);
	CAP(local_ca_ack_delay, 16);
	CAP(cq_moderation, 1);
	CAP(xrc, 1);
	CAP(imaicl, 1);
	CAP(umr_fence, MLX5_CAP_UMR_FENCE_SMALL);
	CAP(umr_extended_translation_offset, 1);
	CAP(relaxed_ordering_write, 1);
	/* The engine has no atomics, but rdma_cm allows them wherever it allows READs. */
	CAP(atomic, 1);
	MLX5_SET(atomic_caps, caps[MLX5_CAP_ATOMIC].cur, atomic_operations,
		 MLX5_ATOMIC_OPS_CMP_SWAP | MLX5_ATOMIC_OPS_FETCH_ADD);
	MLX5_SET(roce_cap, roce, roce_address_table_size, MODEL_GIDS);
	MLX5_SET(roce_cap, roce, roce_version, MLX5_ROCE_VERSION_2_CAP);
	MLX5_SET(roce_cap, roce, l3_type, MLX5_ROCE_L3_TYPE_IPV4_CAP | MLX5_ROCE_L3_TYPE_IPV6_CAP);
	for (i = 0; i < MLX5_CAP_NUM; i++)
		model.mdev.caps.hca[i] = &caps[i];
}

static void free_child(struct device *dev)
{
	kfree(container_of(dev, struct mlx5_adev, adev.dev));
}

static int add_child(void)
{
	struct mlx5_adev *new = kzalloc(sizeof(*new), GFP_KERNEL);
	int err;

	if (!new)
		return -ENOMEM;
	model.mdev.state = MLX5_DEVICE_STATE_UP;
	new->mdev = &model.mdev;
	new->adev.name = "rdma";
	new->adev.dev.parent = model.mdev.device;
	new->adev.dev.release = free_child;
	err = auxiliary_device_init(&new->adev);
	if (err) {
		kfree(new);
		return err;
	}
	err = __auxiliary_device_add(&new->adev, MLX5_ADEV_NAME);
	if (err)
		auxiliary_device_uninit(&new->adev);
	else
		child = new;
	return err;
}

/* xa_empty() will not do, since a failed xa_alloc() can leave nodes without entries. */
static bool has_entries(struct xarray *xa)
{
	unsigned long index = 0;

	return xa_find(xa, &index, ULONG_MAX, XA_PRESENT);
}

static void remove_child(void)
{
	auxiliary_device_delete(&child->adev);
	auxiliary_device_uninit(&child->adev);
	child = NULL;
	if (has_entries(&model.keys) || has_entries(&model.qps) || has_entries(&model.cqs))
		model_fault("keys, QPs or CQs have outlived the device");
}

static int plug(bool in)
{
	static DEFINE_MUTEX(child_mutex);
	int err = 0;

	mutex_lock(&child_mutex);
	if (in && !child)
		err = add_child();
	else if (!in && child)
		remove_child();
	mutex_unlock(&child_mutex);
	return err;
}

static void kill(void)
{
	mutex_lock(&model.lock);
	model.mdev.state = MLX5_DEVICE_STATE_INTERNAL_ERROR;
	mutex_unlock(&model.lock);
	atomic_notifier_call_chain(&model.events, MLX5_DEV_EVENT_SYS_ERROR, (void *)1);
}

static bool is_parent(const struct device *dev)
{
	return dev == model.mdev.device;
}

const struct model_control model_control = {
	.is_parent	= is_parent,
	.hold		= model_hold,
	.step		= model_step,
	.reaches	= model_reaches,
	.fetched	= model_fetched,
	.kill		= kill,
	.plug		= plug,
};
EXPORT_SYMBOL_GPL(model_control);

static int set_kill(void *data, u64 value)
{
	kill();
	return 0;
}
DEFINE_DEBUGFS_ATTRIBUTE(kill_fops, NULL, set_kill, "%llu");

static int set_plugged(void *data, u64 value)
{
	return plug(value);
}
DEFINE_DEBUGFS_ATTRIBUTE(plugged_fops, NULL, set_plugged, "%llu");

/* The netdev is there for its addresses, from which the GIDs come. It leads nowhere. */
static netdev_tx_t drop(struct sk_buff *skb, struct net_device *netdev)
{
	dev_kfree_skb_any(skb);
	return NETDEV_TX_OK;
}

static int add_netdev(struct device *parent)
{
	static const struct net_device_ops ops = { .ndo_start_xmit = drop };

	model.netdev = alloc_netdev(0, "d0", NET_NAME_PREDICTABLE, ether_setup);
	if (!model.netdev)
		return -ENOMEM;
	model.netdev->netdev_ops = &ops;
	model.netdev->needs_free_netdev = true;
	model.netdev->max_mtu = 9000;
	model.netdev->mtu = 9000;
	eth_hw_addr_random(model.netdev);
	SET_NETDEV_DEV(model.netdev, parent);
	return register_netdev(model.netdev);
}

/* A failure unwinds nothing: the guest is thrown away. For the same reason there is no exit. */
static int __init model_init(void)
{
	struct pci_dev *pdev = pci_get_device(PCI_VENDOR_ID_REDHAT, TESTDEV_ID, NULL);
	struct mlx5_core_dev *mdev = &model.mdev;
	struct task_struct *engine;
	struct dentry *dir;
	int err;

	if (!pdev)
		return -ENODEV;
	mutex_init(&model.lock);
	xa_init_flags(&model.keys, XA_FLAGS_ALLOC);
	xa_init_flags(&model.cqs, XA_FLAGS_ALLOC);
	xa_init_flags(&model.qps, XA_FLAGS_ALLOC);
	xa_init_flags(&model.numbers, XA_FLAGS_ALLOC);
	ATOMIC_INIT_NOTIFIER_HEAD(&model.events);
	BLOCKING_INIT_NOTIFIER_HEAD(&model.slow_events);
	set_caps();

	/* The kernel rings its doorbells in plain memory, and user space in an empty BAR. */
	uar.map = (void __iomem __force *)get_zeroed_page(GFP_KERNEL);
	if (!uar.map)
		return -ENOMEM;
	mdev->priv.bfreg.up = &uar;
	mdev->priv.numa_node = NUMA_NO_NODE;
	mdev->bar_addr = pci_resource_start(pdev, TESTDEV_MEMBAR);
	mdev->iseg = (void __iomem __force *)&init_seg;
	mdev->pdev = pdev;
	mdev->device = &pdev->dev;
	mdev->issi = 1;
	mdev->roce.roce_en = 1;
	dma_set_max_seg_size(&pdev->dev, SZ_2G);
	err = pci_enable_device(pdev);
	if (!err)
		err = dma_set_mask_and_coherent(&pdev->dev, DMA_BIT_MASK(64));
	if (!err)
		err = add_netdev(&pdev->dev);
	if (err)
		return err;

	engine = kthread_run(model_engine, NULL, "mlx5-engine");
	if (IS_ERR(engine))
		return PTR_ERR(engine);
	dir = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file_unsafe("kill", 0200, dir, NULL, &kill_fops);
	debugfs_create_file_unsafe("plugged", 0200, dir, NULL, &plugged_fops);
	return plug(true);
}
module_init(model_init);

MODULE_DESCRIPTION("A stand-in for mlx5_core and its adapter, for tests in a guest");
MODULE_LICENSE("GPL");
