// SPDX-License-Identifier: GPL-2.0
/* fragbuf_bench.ko: reading one of its debugfs files runs that part on the chosen device. */
#include <linux/debugfs.h>
#include <linux/module.h>

#include "duel.h"

static char device[IB_DEVICE_NAME_MAX];
module_param_string(device, device, sizeof(device), 0600);
MODULE_PARM_DESC(device, "The RDMA device to measure, from when this module is loaded");

static DEFINE_MUTEX(chosen_mutex);
static struct ib_device *chosen;
static struct dentry *dir;

void row(struct bench *b, u64 ours, u64 baseline, u32 target, const char *against,
	 const char *fmt, ...)
{
	u64 permille = DIV64_U64_ROUND_CLOSEST(1000 * ours, baseline ?: 1);
	char name[64];
	va_list args;

	va_start(args, fmt);
	vsnprintf(name, sizeof(name), fmt, args);
	va_end(args);

	if (b->failed) {
		seq_printf(b->seq, "%-44s does not fit this machine's memory or DMA space\n", name);
		b->failed = false;
		return;
	}
	seq_printf(b->seq, "%-44s %9llu %9llu %-13s %4u.%u%%", name, ours, baseline, against,
		   (u32)permille / 10, (u32)permille % 10);
	if (target)
		seq_printf(b->seq, " %4u%% %s", target,
			   100 * ours <= target * baseline ? "met" : "MISSED");
	seq_putc(b->seq, '\n');
}

struct fragbuf *bench_alloc(struct bench *b, size_t size, size_t frag_size,
			    enum dma_data_direction dir)
{
	struct fragbuf_attr attr = { .size = size, .frag_size = frag_size, .dir = dir };
	struct fragbuf *buf = fragbuf_alloc(b->pd, &attr, GFP_KERNEL);

	if (IS_ERR(buf))
		b->failed = true;
	return buf;
}

static void bench_buffers(struct bench *b)
{
	bench_pools(b);
	bench_alloc_free(b);
	bench_copies(b);
	bench_scale(b);
	bench_bookkeeping(b);
}

static void bench_times(struct bench *b)
{
	time_pools(b);
	time_messages(b);
	time_io(b);
}

static int part_show(struct seq_file *seq, void *unused)
{
	void (*part)(struct bench *b) = seq->private;
	struct bench b = { .seq = seq, .pd = ERR_PTR(-ENODEV) };

	mutex_lock(&chosen_mutex);
	if (chosen)
		b.pd = ib_alloc_pd(chosen, 0);
	if (!IS_ERR(b.pd)) {
		part(&b);
		ib_dealloc_pd(b.pd);
	}
	mutex_unlock(&chosen_mutex);
	return PTR_ERR_OR_ZERO(b.pd);
}

static int part_open(struct inode *inode, struct file *file)
{
	/* Large enough at once, or everything would be measured again. */
	return single_open_size(file, part_show, inode->i_private, SZ_16K);
}

static const struct file_operations part_fops = {
	.owner		= THIS_MODULE,
	.open		= part_open,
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
	debugfs_create_file("buffers", 0400, dir, bench_buffers, &part_fops);
	debugfs_create_file("io", 0400, dir, bench_io, &part_fops);
	debugfs_create_file("mrs", 0400, dir, bench_mr_pool, &part_fops);
	debugfs_create_file("times", 0400, dir, bench_times, &part_fops);
	debugfs_create_file("choice", 0400, dir, time_choice, &part_fops);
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
