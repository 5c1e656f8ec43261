// SPDX-License-Identifier: GPL-2.0
/* Who holds what: in debugfs, and in the kernel log when it should have been given back. */
#include <linux/debugfs.h>

#include "object.h"
#include "stats.h"

static void show_pool(struct fragbuf_object *object, void *seq)
{
	if (!object->ops->is_pool)
		return;
	object->ops->show(object, seq);
	seq_printf(seq, " module=%s\n", object->module);
}

static void show_other(struct fragbuf_object *object, void *seq)
{
	if (object->ops->is_pool)
		return;
	seq_printf(seq, "kind=%s module=%s device=%s", object->ops->kind, object->module,
		   object->dev->name);
	object->ops->show(object, seq);
	seq_putc(seq, '\n');
}

static int show_all(struct seq_file *seq, void (*show)(struct fragbuf_object *object, void *seq))
{
	struct fragbuf_dev *dev = NULL;

	while ((dev = fragbuf_dev_next(dev)))
		fragbuf_visit_objects(dev, show, seq);
	return 0;
}

static int pools_show(struct seq_file *seq, void *unused)
{
	return show_all(seq, show_pool);
}
DEFINE_SHOW_ATTRIBUTE(pools);

static int objects_show(struct seq_file *seq, void *unused)
{
	return show_all(seq, show_other);
}
DEFINE_SHOW_ATTRIBUTE(objects);

void fragbuf_report_init(void)
{
	debugfs_create_file("pools", 0444, fragbuf_debugfs, NULL, &pools_fops);
	debugfs_create_file("objects", 0444, fragbuf_debugfs, NULL, &objects_fops);
}

/* Counts the objects of one kind that one module holds. The first one found sets both. */
struct tally {
	bool unloading;
	char module[FRAGBUF_NAME_LEN];
	const struct fragbuf_object_ops *ops;
	u32 count;
	u32 lent;
};

static void add_to_tally(struct fragbuf_object *object, void *arg)
{
	const struct fragbuf_object_ops *ops = object->ops;
	struct tally *tally = arg;
	u32 lent;

	if (object->reported || (tally->ops && tally->ops != ops) ||
	    (*tally->module && strcmp(tally->module, object->module)))
		return;
	lent = ops->lent ? ops->lent(object) : 0;
	if (ops->outlives && !lent && !tally->unloading)
		return;

	object->reported = true;
	strscpy(tally->module, object->module, sizeof(tally->module));
	tally->ops = ops;
	tally->count++;
	tally->lent += lent;
}

/* Logs the next module that holds something. Returns false if there is none. */
static bool report_module(struct fragbuf_dev *dev, bool unloading)
{
	struct tally tally = { .unloading = unloading };
	char text[160];
	int len = 0;

	for (;; tally.ops = NULL, tally.count = 0, tally.lent = 0) {
		fragbuf_visit_objects(dev, add_to_tally, &tally);
		if (!tally.ops)
			break;
		len += scnprintf(text + len, sizeof(text) - len, " %s=%u", tally.ops->kind,
				 tally.count);
		if (tally.lent)
			len += scnprintf(text + len, sizeof(text) - len, " %s=%u",
					 tally.ops->lends, tally.lent);
	}
	if (len)
		pr_warn(FRAGBUF_NAME ": %s%s%s, and %s still holds:%s\n",
			unloading ? "unloading from " : "", dev->name, unloading ? "" : " has gone",
			tally.module, text);
	return len;
}

/* Logs what is still held on @dev. The unload does not repeat what a removal has logged. */
void fragbuf_report_held(struct fragbuf_dev *dev, bool unloading)
{
	long nr_unpooled = unloading && dev->watched ? 0 : fragbuf_dev_nr_unpooled(dev);

	while (report_module(dev, unloading))
		;
	if (nr_unpooled)
		pr_warn(FRAGBUF_NAME ": %s%s%s, and %ld buffers or wraps were never freed\n",
			unloading ? "unloading from " : "", dev->name, unloading ? "" : " has gone",
			nr_unpooled);
}
