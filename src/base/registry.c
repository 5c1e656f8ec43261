// SPDX-License-Identifier: GPL-2.0
/* The list of pools: for their device's removal, and for debugfs. */
#include <linux/ctype.h>
#include <linux/debugfs.h>
#include <linux/mutex.h>

#include "registry.h"

static DEFINE_MUTEX(registry_mutex);
static LIST_HEAD(registry);

static struct ib_client client;

/* The client data marks a device as being between its add and its remove. */
static int add_device(struct ib_device *dev)
{
	ib_set_client_data(dev, &client, dev);
	return 0;
}

/*
 * This can run before the client has heard of the removal, which rdma_cm reports
 * later. Waiting here for buffers to come back would then never end.
 */
static void remove_device(struct ib_device *dev, void *data)
{
	struct fragbuf_entry *entry;

	mutex_lock(&registry_mutex);
	ib_set_client_data(dev, &client, NULL);
	list_for_each_entry(entry, &registry, link) {
		if (entry->dev != dev || entry->removed)
			continue;
		entry->removed = true;
		entry->ops->kill(entry);
	}
	mutex_unlock(&registry_mutex);
}

static struct ib_client client = {
	.name		= FRAGBUF_NAME,
	.add		= add_device,
	.remove		= remove_device,
	.no_kverbs_req	= true,
};

int fragbuf_entry_add(struct fragbuf_entry *entry, struct ib_device *dev, const char *name,
		      const struct fragbuf_entry_ops *ops)
{
	int err = 0;
	char *c;

	entry->dev = dev;
	entry->ops = ops;
	strscpy(entry->name, name && *name ? name : "unnamed", sizeof(entry->name));
	for (c = entry->name; *c; c++)
		if (!isgraph(*c))
			*c = '_';

	mutex_lock(&registry_mutex);
	if (ib_get_client_data(dev, &client))
		list_add_tail(&entry->link, &registry);
	else
		err = -ENODEV;
	mutex_unlock(&registry_mutex);
	return err;
}

/* Kills the pool under the mutex, so that a removal waits for the unmapping. */
void fragbuf_entry_del(struct fragbuf_entry *entry)
{
	mutex_lock(&registry_mutex);
	entry->ops->kill(entry);
	list_del(&entry->link);
	mutex_unlock(&registry_mutex);
}

static int pools_show(struct seq_file *seq, void *unused)
{
	struct fragbuf_entry *entry;

	mutex_lock(&registry_mutex);
	list_for_each_entry(entry, &registry, link) {
		seq_printf(seq, "name=%s device=%s", entry->name,
			   entry->removed ? "-" : dev_name(&entry->dev->dev));
		entry->ops->show(entry, seq);
		seq_printf(seq, " misses=%ld waits=%ld failures=%ld\n",
			   atomic_long_read(&entry->misses), atomic_long_read(&entry->waits),
			   atomic_long_read(&entry->failures));
	}
	mutex_unlock(&registry_mutex);
	return 0;
}
DEFINE_SHOW_ATTRIBUTE(pools);

int fragbuf_registry_init(void)
{
	debugfs_create_file("pools", 0444, fragbuf_debugfs, NULL, &pools_fops);
	return ib_register_client(&client);
}

void fragbuf_registry_exit(void)
{
	ib_unregister_client(&client);
}
