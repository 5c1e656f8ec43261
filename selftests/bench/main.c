// SPDX-License-Identifier: GPL-2.0
/* fragbuf_bench.ko: reading its debugfs file measures the chosen device. */
#include <linux/debugfs.h>
#include <linux/module.h>

#include "sources.h"

static char device[IB_DEVICE_NAME_MAX];
module_param_string(device, device, sizeof(device), 0600);
MODULE_PARM_DESC(device, "The RDMA device to measure, from when this module is loaded");

static DEFINE_MUTEX(chosen_mutex);
static struct ib_device *chosen;
static struct dentry *dir;

struct fragbuf *bench_alloc(struct bench *b, size_t size, size_t frag_size,
			    enum dma_data_direction dir)
{
	struct fragbuf_attr attr = { .size = size, .frag_size = frag_size, .dir = dir };
	struct fragbuf *buf = fragbuf_alloc(b->pd, &attr, GFP_KERNEL);

	if (IS_ERR(buf))
		b->failed = true;
	return buf;
}

static void all_rows(struct bench *b)
{
	b->table = "Whole requests";
	if (IS_ENABLED(CONFIG_INFINIBAND_ADDR_TRANS) && clock_counts_instructions())
		bench_counted_requests(b);
	if (IS_ENABLED(CONFIG_UML))
		bench_timed_requests(b);

	b->table = "Channels at scale";
	if (IS_ENABLED(CONFIG_INFINIBAND_ADDR_TRANS) && clock_counts_instructions())
		bench_scale(b);

	b->table = "Their parts";
	bench_io(b);
	bench_mr_pools(b);
	bench_pools(b);
	bench_buffers(b);
	bench_messages(b);
	bench_footprint(b);

	b->table = "One use of fragbuf beside another";
	bench_long_ios(b);
	bench_large_pool_buffers(b);
	bench_large_buffers(b);
	bench_wraps(b);
}

static int rows_show(struct seq_file *seq, void *unused)
{
	struct bench b = { .seq = seq, .pd = ERR_PTR(-ENODEV) };
	int err;

	mutex_lock(&chosen_mutex);
	if (chosen)
		b.pd = ib_alloc_pd(chosen, 0);
	err = PTR_ERR_OR_ZERO(b.pd);
	if (!err) {
		err = with_sources(&b, all_rows);
		ib_dealloc_pd(b.pd);
	}
	mutex_unlock(&chosen_mutex);
	return err;
}

static int rows_open(struct inode *inode, struct file *file)
{
	/* Large enough at once, or everything would be measured again. */
	return single_open_size(file, rows_show, NULL, SZ_64K);
}

static const struct file_operations rows_fops = {
	.owner		= THIS_MODULE,
	.open		= rows_open,
	.read		= seq_read,
	.release	= single_release,
};

static void choose(struct ib_device *dev)
{
	mutex_lock(&chosen_mutex);
	chosen = dev;
	mutex_unlock(&chosen_mutex);
}

static int add_device(struct ib_device *dev)
{
	if (strcmp(dev_name(&dev->dev), device))
		return -ENODEV;
	choose(dev);
	return 0;
}

static void remove_device(struct ib_device *dev, void *data)
{
	choose(NULL);
}

static struct ib_client client = {
	.name		= KBUILD_MODNAME,
	.add		= add_device,
	.remove		= remove_device,
	.no_kverbs_req	= true,
};

static int __init bench_init(void)
{
	int err = ib_register_client(&client);

	if (err)
		return err;
	if (!chosen)
		pr_err(KBUILD_MODNAME ": device=\"%s\" names no RDMA device\n", device);
	err = chosen ? duels_begin() : -ENODEV;
	if (err) {
		ib_unregister_client(&client);
		return err;
	}
	dir = debugfs_create_dir(KBUILD_MODNAME, NULL);
	debugfs_create_file("rows", 0400, dir, NULL, &rows_fops);
	return 0;
}
module_init(bench_init);

static void __exit bench_exit(void)
{
	debugfs_remove_recursive(dir);
	ib_unregister_client(&client);
	duels_end();
}
module_exit(bench_exit);

MODULE_DESCRIPTION("Benchmarks of fragbuf");
MODULE_LICENSE("GPL");
