// SPDX-License-Identifier: GPL-2.0
/* The debugfs files through which a person moves data. */
#include <linux/debugfs.h>
#include <linux/module.h>
#include <linux/seq_file.h>
#include <linux/uaccess.h>

#include "compat/selftests.h"
#include "devices.h"
#include "hooks.h"
#include "settings.h"
#include "store.h"

#define SETTING_LEN	128
/* A message through an I/O may end after this many segments of a writev(). */
#define IO_PARTS	4

enum setting { SET_DEVICE, SET_SIZE, SET_FRAG_SIZE, SET_PATH };

static const char * const setting_names[] = { "device", "size", "frag_size", "path" };

/* One lock for all that follows, held for one message or one region at a time. */
static DEFINE_MUTEX(hooks_mutex);

static char device_name[IB_DEVICE_NAME_MAX];
static size_t buf_size = SZ_64K, frag_size = SZ_4K;
static enum transfer_path path;
static char reason[256];

/* Lasts from the first write until a writer closes or a setting changes. */
static struct {
	struct ib_device *dev;
	struct ib_pd *pd;
	struct link *link;
	struct fragbuf *source, *sink;
	/* On the paths that have an I/O, it stands in for one of the buffers. */
	struct fragbuf_io *io;
	struct fragbuf_mr_pool *mrs;
	/* Only within move_region(), which holds the lock throughout. */
	struct fragbuf_region *region;
	size_t region_done, region_len;
} session;

/* What has arrived, and how, since "data" was last truncated. */
static struct {
	size_t bytes;
	u64 messages, regions;
	u32 source_frags, sink_frags;
	size_t first_frag;
	struct transfer_stats stats;
} moved;

static __printf(2, 3) int refuse(int err, const char *fmt, ...)
{
	va_list args;

	va_start(args, fmt);
	vsnprintf(reason, sizeof(reason), fmt, args);
	va_end(args);
	return err;
}

static bool reads_an_io(void)
{
	return path == PATH_IO_READ || path == PATH_REGION_READ;
}

static bool writes_an_io(void)
{
	return path == PATH_IO_WRITE || path == PATH_REGION_WRITE;
}

static void end_session(void)
{
	if (!IS_ERR_OR_NULL(session.link))
		link_close(session.link);
	fragbuf_io_free(session.io);
	fragbuf_region_free(session.region);
	fragbuf_mr_pool_destroy(session.mrs);
	fragbuf_free(session.source);
	fragbuf_free(session.sink);
	if (!IS_ERR_OR_NULL(session.pd))
		ib_dealloc_pd(session.pd);
	if (session.dev)
		ib_device_put(session.dev);
	memset(&session, 0, sizeof(session));
}

static int make_io(void)
{
	/* Nothing else writes to the store while a message is on its way there. */
	struct fragbuf_io_attr attr = {
		.max_len	= min_t(size_t, buf_size, STORE_LIMIT),
		.max_parts	= IO_PARTS,
		.max_segs	= TRANSFER_SEGS,
		.flags		= FRAGBUF_IO_OWNS_EDGES | FRAGBUF_IO_PARTIAL,
	};
	struct fragbuf_mr_pool_attr mr_attr = { .name = "hooks", .count = 1 };
	struct fragbuf_io_limits limits;
	int err;

	err = fragbuf_io_query(session.dev, &attr, NULL, &limits);
	if (err || !limits.max_mrs)
		return err ?: -EOPNOTSUPP;

	mr_attr.max_len = limits.mr_len;
	session.mrs = fragbuf_mr_pool_create(session.pd, &mr_attr);
	session.io = fragbuf_io_alloc(session.pd, &attr, GFP_KERNEL);
	return PTR_ERR_OR_ZERO(session.mrs) ?: PTR_ERR_OR_ZERO(session.io) ?:
	       fragbuf_mr_pool_set_max(session.mrs, TRANSFER_SEGS);
}

static int start_session(void)
{
	struct fragbuf_attr attr = { .size = buf_size, .frag_size = frag_size };
	gfp_t gfp = GFP_KERNEL | __GFP_RETRY_MAYFAIL;
	struct fragbuf_geometry geo;
	int err;

	session.dev = devices_get(*device_name ? device_name : NULL);
	if (!session.dev)
		return refuse(-ENODEV, "data: there is no RDMA device %s", device_name);
	err = fragbuf_query(session.dev, &attr, &geo);
	if (err)
		return refuse(err, "data: size %zu with frag_size %zu: %s", buf_size, frag_size,
			      fragbuf_limit_text(geo.limit));

	session.pd = ib_alloc_pd(session.dev, 0);
	if (IS_ERR(session.pd))
		return refuse(PTR_ERR(session.pd), "data: cannot allocate a PD");

	attr.dir = DMA_TO_DEVICE;
	if (!reads_an_io())
		session.source = fragbuf_alloc(session.pd, &attr, gfp);
	attr.dir = DMA_FROM_DEVICE;
	if (!writes_an_io())
		session.sink = fragbuf_alloc(session.pd, &attr, gfp);
	err = PTR_ERR_OR_ZERO(session.source) ?: PTR_ERR_OR_ZERO(session.sink);
	if (err)
		return refuse(err, "data: cannot allocate buffers of %zu bytes", buf_size);

	err = session.source && session.sink ? 0 : make_io();
	if (err)
		return refuse(err, "data: cannot make an I/O and its MRs (error %d)", err);

	session.link = link_open(session.pd);
	if (IS_ERR(session.link))
		return refuse(PTR_ERR(session.link), "data: cannot connect on %s; is its port up?",
			      dev_name(&session.dev->dev));
	return 0;
}

/* Makes sure of a session, and of room for the next message. */
static int get_ready(const struct iov_iter *from)
{
	int err;

	if (moved.bytes + min(iov_iter_count(from), buf_size) > STORE_LIMIT)
		return refuse(-ENOSPC, "data: it holds at most 256M; truncate it and go on");
	err = session.link ? 0 : start_session();
	if (err)
		end_session();
	return err;
}

static ssize_t drain_sink(struct iov_iter *to, size_t done)
{
	return fragbuf_drain(session.sink, done, to);
}

static ssize_t add_to_io(struct iov_iter *to, size_t done)
{
	return fragbuf_io_add_iter(session.io, to, SIZE_MAX);
}

/* Takes the next message off @from. */
static ssize_t take(struct iov_iter *from)
{
	size_t len = min(session.region_len - session.region_done, buf_size);

	if (session.source)
		return fragbuf_fill(session.source, from);
	if (!session.region)
		return fragbuf_io_add_iter(session.io, from, SIZE_MAX);
	iov_iter_advance(from, len);
	return len;
}

static int map_io(size_t len)
{
	enum dma_data_direction dir = reads_an_io() ? DMA_TO_DEVICE : DMA_FROM_DEVICE;

	if (session.region)
		return fragbuf_io_map_region(session.io, session.region, session.region_done, len,
					     dir);
	return (writes_an_io() ? store_walk(moved.bytes, len, add_to_io) : 0) ?:
	       fragbuf_io_map(session.io, dir);
}

/* Moves the @len bytes that were taken into the store. An I/O that runs out of keys moves fewer. */
static ssize_t deliver(size_t len)
{
	struct link *link = session.link;
	ssize_t sent;

	if (writes_an_io())
		return map_io(len) ?: transfer_mapped(link, PATH_IO_WRITE, session.io, session.mrs,
						      session.source, &moved.stats);

	if (reads_an_io())
		sent = map_io(len) ?: transfer_mapped(link, PATH_IO_READ, session.io, session.mrs,
						      session.sink, &moved.stats);
	else
		sent = transfer(link, path, session.source, session.sink, &moved.stats) ?: len;
	return sent < 0 ? sent : store_walk(moved.bytes, sent, drain_sink) ?: sent;
}

static int move_message(struct iov_iter *from)
{
	ssize_t taken, len;
	int err;

	err = get_ready(from);
	if (err)
		return err;
	taken = take(from);
	if (taken < 0)
		return refuse(taken, "data: cannot read the memory that was passed");

	len = deliver(taken);
	iov_iter_revert(from, taken - max_t(ssize_t, len, 0));
	if (len < 0) {
		refuse(len, "data: the %s failed with error %zd (last completion: %s)",
		       path_name(path), len, ib_wc_status_msg(session.link->status));
		end_session();
		return len;
	}

	session.region_done += len;
	moved.bytes += len;
	moved.messages++;
	moved.source_frags = session.source ? fragbuf_nr_frags(session.source) : 0;
	moved.sink_frags = session.sink ? fragbuf_nr_frags(session.sink) : 0;
	moved.first_frag = fragbuf_contig_len(session.source ?: session.sink, 0);
	reason[0] = '\0';
	return 0;
}

/* Pins a segment of @from, or the store's room for all of it, and moves that message by message. */
static int move_region(struct iov_iter *from)
{
	size_t len = reads_an_io() ? iov_iter_single_seg_count(from) ?: 1 : iov_iter_count(from);
	struct fragbuf_region *region;
	struct iov_iter rest = *from;
	int err;

	err = get_ready(from);
	if (err)
		return err;
	len = min(len, STORE_LIMIT - moved.bytes);
	if (reads_an_io())
		region = fragbuf_region_pin(session.dev, &rest, len, DMA_TO_DEVICE, GFP_KERNEL);
	else
		region = store_pin(session.dev, moved.bytes, len);
	if (IS_ERR(region))
		return refuse(PTR_ERR(region), "data: cannot pin %zu bytes as a region (error %ld)",
			      len, PTR_ERR(region));

	moved.regions++;
	session.region = region;
	session.region_done = 0;
	session.region_len = len;
	while (!err && session.region_done < len)
		err = fatal_signal_pending(current) ? -EINTR : move_message(from);
	fragbuf_region_free(session.region);
	session.region = NULL;
	return err;
}

/*
 * debugfs proxies neither write_iter nor read_iter, so "data" has no proxy. It
 * needs none: the files are removed only at unloading, which an open one bars.
 */
static ssize_t data_write(struct kiocb *iocb, struct iov_iter *from)
{
	ssize_t done = 0;
	size_t before;
	int err = 0;

	while (!err && iov_iter_count(from)) {
		if (fatal_signal_pending(current) || mutex_lock_killable(&hooks_mutex))
			return done ?: -EINTR;
		before = moved.bytes;
		if (path == PATH_REGION_READ || path == PATH_REGION_WRITE)
			err = move_region(from);
		else
			err = move_message(from);
		done += moved.bytes - before;
		mutex_unlock(&hooks_mutex);
	}
	iocb->ki_pos += done;
	return done ?: err;
}

static ssize_t data_read(struct kiocb *iocb, struct iov_iter *to)
{
	ssize_t done = 0, err = 0;

	if (mutex_lock_killable(&hooks_mutex))
		return -EINTR;
	while (!err && iov_iter_count(to) && iocb->ki_pos < moved.bytes) {
		size_t skip = offset_in_page(iocb->ki_pos);
		size_t len = min_t(size_t, moved.bytes - iocb->ki_pos, PAGE_SIZE - skip);
		struct page *page = store_page(iocb->ki_pos);

		len = copy_to_iter(page_address(page) + skip, len, to);
		err = len ? 0 : -EFAULT;
		iocb->ki_pos += len;
		done += len;
	}
	mutex_unlock(&hooks_mutex);
	return done ?: err;
}

static int data_open(struct inode *inode, struct file *file)
{
	if (!capable(CAP_SYS_ADMIN))
		return -EPERM;
	if (!(file->f_mode & FMODE_WRITE) || !(file->f_flags & O_TRUNC))
		return 0;
	if (mutex_lock_killable(&hooks_mutex))
		return -EINTR;
	store_empty();
	memset(&moved, 0, sizeof(moved));
	mutex_unlock(&hooks_mutex);
	return 0;
}

static int data_release(struct inode *inode, struct file *file)
{
	if (file->f_mode & FMODE_WRITE) {
		mutex_lock(&hooks_mutex);
		end_session();
		mutex_unlock(&hooks_mutex);
	}
	return 0;
}

static const struct file_operations data_fops = {
	.owner		= THIS_MODULE,
	.open		= data_open,
	.release	= data_release,
	.write_iter	= data_write,
	.read_iter	= data_read,
	.splice_write	= iter_file_splice_write,
	.splice_read	= copy_splice_read,
	.llseek		= default_llseek,
};

static int apply_setting(enum setting setting, const char *text, const char **why)
{
	struct ib_device *dev;
	size_t value;
	int err;

	switch (setting) {
	case SET_DEVICE:
		dev = devices_get(text);
		*why = "no such RDMA device; \"rdma link\" lists them";
		if (!dev)
			return -ENODEV;
		ib_device_put(dev);
		strscpy(device_name, text, sizeof(device_name));
		return 0;
	case SET_SIZE:
		err = parse_size(text, &value, why);
		if (!err && !value) {
			*why = "the least is 1";
			err = -EINVAL;
		}
		if (!err)
			buf_size = value;
		return err;
	case SET_FRAG_SIZE:
		return parse_size(text, &frag_size, why);
	default:
		return parse_path(text, &path, why);
	}
}

static ssize_t setting_write(struct file *file, const char __user *user, size_t len, loff_t *pos)
{
	enum setting setting = (uintptr_t)file_inode(file)->i_private;
	char raw[SETTING_LEN] = "", *text;
	const char *why = "not one short line of text";
	bool is_text;
	int err;

	if (copy_from_user(raw, user, min(len, sizeof(raw) - 1)))
		return -EFAULT;
	is_text = strlen(raw) == len;
	text = trim_setting(raw);
	/* Some programs write the end of the line by itself. */
	if (*pos && is_text && !*text)
		return len;

	if (mutex_lock_killable(&hooks_mutex))
		return -EINTR;
	err = is_text && !*pos ? apply_setting(setting, text, &why) : -EINVAL;
	if (err) {
		refuse(err, "%s: \"%*pE\": %s", setting_names[setting],
		       (int)strnlen(text, 32), text, why);
	} else {
		reason[0] = '\0';
		end_session();
		*pos += len;
	}
	mutex_unlock(&hooks_mutex);
	return err ?: len;
}

static int setting_show(struct seq_file *seq, void *unused)
{
	enum setting setting = (uintptr_t)seq->private;
	struct ib_device *dev;

	if (mutex_lock_killable(&hooks_mutex))
		return -EINTR;
	if (setting == SET_PATH) {
		seq_puts(seq, path_name(path));
	} else if (setting != SET_DEVICE) {
		seq_printf(seq, "%zu", setting == SET_SIZE ? buf_size : frag_size);
	} else {
		dev = *device_name ? NULL : devices_get(NULL);
		seq_puts(seq, dev ? dev_name(&dev->dev) : device_name);
		if (dev)
			ib_device_put(dev);
	}
	mutex_unlock(&hooks_mutex);
	seq_putc(seq, '\n');
	return 0;
}

static int setting_open(struct inode *inode, struct file *file)
{
	return capable(CAP_SYS_ADMIN) ? single_open(file, setting_show, inode->i_private) : -EPERM;
}

static const struct file_operations setting_fops = {
	.owner		= THIS_MODULE,
	.open		= setting_open,
	.release	= single_release,
	.read		= seq_read,
	.write		= setting_write,
	.llseek		= seq_lseek,
};

static int geometry_show(struct seq_file *seq, void *unused)
{
	if (mutex_lock_killable(&hooks_mutex))
		return -EINTR;
	seq_printf(seq, "bytes %zu\nmessages %llu\nwork_requests %llu\nregistrations %llu\n",
		   moved.bytes, moved.messages, moved.stats.requests, moved.stats.registrations);
	seq_printf(seq, "frag_size %zu\nsource_frags %u\nsink_frags %u\n",
		   moved.first_frag, moved.source_frags, moved.sink_frags);
	seq_printf(seq, "source_sges %u\nsink_sges %u\n",
		   moved.stats.source_sges, moved.stats.sink_sges);
	seq_printf(seq, "regions %llu\npage_size %u\n", moved.regions, moved.stats.page_size);
	mutex_unlock(&hooks_mutex);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(geometry);

static int error_show(struct seq_file *seq, void *unused)
{
	if (mutex_lock_killable(&hooks_mutex))
		return -EINTR;
	if (*reason)
		seq_printf(seq, "%s\n", reason);
	mutex_unlock(&hooks_mutex);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(error);

void hooks_device_gone(struct ib_device *dev)
{
	mutex_lock(&hooks_mutex);
	if (session.dev == dev)
		end_session();
	mutex_unlock(&hooks_mutex);
}

void hooks_init(struct dentry *dir)
{
	uintptr_t i;

	for (i = 0; i < ARRAY_SIZE(setting_names); i++)
		debugfs_create_file(setting_names[i], 0600, dir, (void *)i, &setting_fops);
	debugfs_create_file_unsafe("data", 0600, dir, NULL, &data_fops);
	debugfs_create_file("geometry", 0400, dir, NULL, &geometry_fops);
	debugfs_create_file("error", 0400, dir, NULL, &error_fops);
}

void hooks_exit(void)
{
	store_empty();
}
