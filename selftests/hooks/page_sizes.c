// SPDX-License-Identifier: GPL-2.0
/*
 * The "page_sizes" file. Writing a device's name tries each MR page size that it offers, as far as
 * fragbuf's large_pages parameter allows, and reading gives a line for each.
 *
 * A driver may get a size wrong, so the key only lets the peer read, and all of its pages lie in
 * one block of ours.
 */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/random.h>
#include <linux/seq_file.h>
#include <linux/uaccess.h>

#include "devices.h"
#include "page_sizes.h"
#include "settings.h"

#define BLOCK_LEN	SZ_2M
/* Half the size would take more than the 8 entries that fragbuf aims for. */
#define NR_PAGES	5
/* So that the first page has an offset. */
#define SKIP		256

/* For the results, and one trial at a time. */
static DEFINE_MUTEX(results_mutex);
static const char *results[ilog2(BLOCK_LEN) + 1];

struct trial {
	struct ib_pd *pd;
	struct page *block;
	u32 size;
	size_t len;
	struct bio_vec bvecs[NR_PAGES];
	struct fragbuf_seg seg;

	struct fragbuf_mr_pool *mrs;
	struct fragbuf_io *io;
	struct fragbuf *sink;
	struct link *link;
};

/* The pages run backwards through the block, so that no two are adjacent. */
static void choose_pages(struct trial *trial)
{
	u32 i;

	for (i = 0; i < NR_PAGES; i++) {
		trial->bvecs[i].bv_page = trial->block;
		trial->bvecs[i].bv_offset = (NR_PAGES - i) * trial->size % BLOCK_LEN;
		trial->bvecs[i].bv_len = trial->size;
	}
}

static int set_up(struct trial *trial)
{
	const struct fragbuf_mr_pool_attr mr_attr = {
		.name = "page_sizes", .count = 1, .max_len = trial->len, .max_page_size = trial->size,
	};
	const struct fragbuf_io_attr io_attr = { .max_len = trial->len, .max_parts = NR_PAGES };
	const struct fragbuf_attr attr = { .size = trial->len, .dir = DMA_FROM_DEVICE };
	u32 nr = 1;
	ssize_t len;

	trial->mrs = fragbuf_mr_pool_create(trial->pd, &mr_attr);
	trial->io = fragbuf_io_alloc(trial->pd, &io_attr, GFP_KERNEL);
	trial->sink = fragbuf_alloc(trial->pd, &attr, GFP_KERNEL);
	trial->link = link_open(trial->pd);
	len = PTR_ERR_OR_ZERO(trial->mrs) ?: PTR_ERR_OR_ZERO(trial->io) ?:
	      PTR_ERR_OR_ZERO(trial->sink) ?: PTR_ERR_OR_ZERO(trial->link) ?:
	      fragbuf_io_add_bvecs(trial->io, trial->bvecs, NR_PAGES, SKIP, trial->len) ?:
	      fragbuf_io_map(trial->io, DMA_TO_DEVICE) ?:
	      fragbuf_io_register(trial->io, trial->mrs, IB_ACCESS_REMOTE_READ, &trial->seg, &nr,
				  GFP_KERNEL);
	return min_t(ssize_t, len, 0);
}

static void tear_down(struct trial *trial)
{
	if (!IS_ERR(trial->link))
		link_close(trial->link);
	fragbuf_free(trial->sink);
	fragbuf_io_free(trial->io);
	fragbuf_mr_pool_destroy(trial->mrs);
}

static bool sink_is_right(struct trial *trial)
{
	size_t done, part;

	for (done = 0; done < trial->len; done += part) {
		const struct bio_vec *bvec = &trial->bvecs[(SKIP + done) / trial->size];
		size_t offset = (SKIP + done) % trial->size;
		const void *got;

		part = min(fragbuf_contig_len(trial->sink, done), trial->size - offset);
		got = fragbuf_peek(trial->sink, done, part);
		if (IS_ERR(got) ||
		    memcmp(got, page_address(trial->block) + bvec->bv_offset + offset, part))
			return false;
	}
	return true;
}

static const char *run(struct trial *trial)
{
	struct ib_reg_wr reg = *reg_wr(fragbuf_io_prep_reg(trial->io, NULL));
	struct transfer_stats stats = {};

	if (reg.mr->page_size != trial->size)
		return "not tried: fragbuf chose another size";
	if (link_post(trial->link, LINK_NEAR, &reg.wr))
		return "the REG_MR failed";
	if (transfer_segs(trial->link, PATH_IO_READ, trial->sink, &trial->seg, 1, &stats))
		return "the READ failed";
	return sink_is_right(trial) ? "the right bytes" : "WRONG BYTES";
}

static const char *try_size(struct ib_pd *pd, struct page *block, u32 size)
{
	struct trial trial = { .pd = pd, .block = block, .size = size };
	struct fragbuf_device_limits limits;
	const char *result;

	fragbuf_query_device(pd->device, &limits);
	trial.len = min_t(size_t, NR_PAGES * size - SKIP, limits.max_mr_len - SKIP);
	choose_pages(&trial);
	result = set_up(&trial) ? "not tried: no such key could be made" : run(&trial);
	tear_down(&trial);
	return result;
}

static int try_sizes(struct ib_device *dev)
{
	struct page *block = alloc_pages(GFP_KERNEL | __GFP_COMP | __GFP_NOWARN,
					 get_order(BLOCK_LEN));
	struct ib_pd *pd;
	u32 size;

	if (!block)
		return -ENOMEM;
	get_random_bytes(page_address(block), BLOCK_LEN);
	pd = ib_alloc_pd(dev, 0);
	if (!IS_ERR(pd)) {
		for (size = SZ_4K; size <= BLOCK_LEN; size *= 2)
			if (dev->attrs.page_size_cap & size)
				results[ilog2(size)] = try_size(pd, block, size);
		ib_dealloc_pd(pd);
	}
	__free_pages(block, get_order(BLOCK_LEN));
	return PTR_ERR_OR_ZERO(pd);
}

static ssize_t page_sizes_write(struct file *file, const char __user *user, size_t len, loff_t *pos)
{
	char name[IB_DEVICE_NAME_MAX] = "";
	struct ib_device *dev;
	int err;

	if (copy_from_user(name, user, min(len, sizeof(name) - 1)))
		return -EFAULT;
	if (mutex_lock_killable(&results_mutex))
		return -EINTR;
	memset(results, 0, sizeof(results));
	dev = devices_get(trim_setting(name));
	err = dev ? try_sizes(dev) : -ENODEV;
	if (dev)
		ib_device_put(dev);
	mutex_unlock(&results_mutex);
	return err ?: len;
}

static int page_sizes_show(struct seq_file *seq, void *unused)
{
	int order;

	if (mutex_lock_killable(&results_mutex))
		return -EINTR;
	for (order = 0; order < ARRAY_SIZE(results); order++)
		if (results[order])
			seq_printf(seq, "%5luK     %s\n", BIT(order) / SZ_1K, results[order]);
	mutex_unlock(&results_mutex);
	return 0;
}

static int page_sizes_open(struct inode *inode, struct file *file)
{
	return capable(CAP_SYS_ADMIN) ? single_open(file, page_sizes_show, NULL) : -EPERM;
}

static const struct file_operations page_sizes_fops = {
	.owner		= THIS_MODULE,
	.open		= page_sizes_open,
	.release	= single_release,
	.read		= seq_read,
	.write		= page_sizes_write,
	.llseek		= seq_lseek,
};

void page_sizes_init(struct dentry *dir)
{
	debugfs_create_file("page_sizes", 0600, dir, NULL, &page_sizes_fops);
}
