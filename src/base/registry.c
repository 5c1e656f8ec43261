// SPDX-License-Identifier: GPL-2.0
/*
 * The list of pools of both kinds: for their device's removal, and for debugfs.
 *
 * The mutex is never held while a pool shuts down. That calls the driver, which
 * can take seconds, and would stall every other device.
 */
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

/* The pool that this returns stays until its removal_done is completed. */
static struct fragbuf_pool_common *next_to_remove(struct ib_device *dev)
{
	struct fragbuf_pool_common *common, *found = NULL;

	mutex_lock(&registry_mutex);
	list_for_each_entry(common, &registry, link) {
		if (common->dev == dev && !common->removed) {
			common->removed = true;
			found = common;
			break;
		}
	}
	mutex_unlock(&registry_mutex);
	return found;
}

/*
 * This can run before the client has heard of the removal, which rdma_cm reports
 * later. Waiting here for buffers to come back would then never end.
 */
static void remove_device(struct ib_device *dev, void *data)
{
	struct fragbuf_pool_common *common;

	ib_set_client_data(dev, &client, NULL);
	while ((common = next_to_remove(dev))) {
		common->ops->shut_down(common);
		complete(&common->removal_done);
	}
}

static struct ib_client client = {
	.name		= FRAGBUF_NAME,
	.add		= add_device,
	.remove		= remove_device,
	.no_kverbs_req	= true,
};

void fragbuf_format_name(char name[FRAGBUF_NAME_LEN], const char *given)
{
	strscpy(name, given && *given ? given : "unnamed", FRAGBUF_NAME_LEN);
	for (; *name; name++)
		if (!isgraph(*name))
			*name = '_';
}

int fragbuf_registry_add(struct fragbuf_pool_common *common, struct ib_device *dev,
			 const char *name, const struct fragbuf_pool_ops *ops)
{
	int err = 0;

	common->dev = dev;
	common->ops = ops;
	init_completion(&common->removal_done);
	fragbuf_format_name(common->name, name);

	mutex_lock(&registry_mutex);
	if (ib_get_client_data(dev, &client))
		list_add_tail(&common->link, &registry);
	else
		err = -ENODEV;
	mutex_unlock(&registry_mutex);
	return err;
}

/* The pool stays listed while it shuts down, so that a removal waits for the unmapping. */
void fragbuf_registry_del(struct fragbuf_pool_common *common)
{
	common->ops->shut_down(common);

	mutex_lock(&registry_mutex);
	list_del(&common->link);
	mutex_unlock(&registry_mutex);
	if (common->removed)
		wait_for_completion(&common->removal_done);
}

/* Called under the pool's lock, by a get that has been waiting for @what since then. */
void fragbuf_note_long_wait(struct fragbuf_pool_common *common, unsigned long since,
			    const char *what)
{
	if (common->wait_logged || time_before(jiffies, since + FRAGBUF_LONG_WAIT))
		return;
	common->wait_logged = true;
	pr_warn(FRAGBUF_NAME ": pool %s: %s has waited %u s for %s\n", common->name, current->comm,
		jiffies_to_msecs(jiffies - since) / 1000, what);
}

/* For a pool's show. New keys go behind these, so that the start of a line stays as it was. */
void fragbuf_show_gets(struct fragbuf_pool_common *common, struct seq_file *seq, unsigned long hits)
{
	seq_printf(seq, " hits=%lu misses=%ld waits=%ld failures=%ld", hits,
		   atomic_long_read(&common->misses), atomic_long_read(&common->waits),
		   atomic_long_read(&common->failures));
}

static int pools_show(struct seq_file *seq, void *unused)
{
	struct fragbuf_pool_common *common;

	mutex_lock(&registry_mutex);
	list_for_each_entry(common, &registry, link) {
		seq_printf(seq, "name=%s device=%s", common->name,
			   common->removed ? "-" : dev_name(&common->dev->dev));
		common->ops->show(common, seq);
		seq_putc(seq, '\n');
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
