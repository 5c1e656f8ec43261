// SPDX-License-Identifier: GPL-2.0
/* The RDMA devices of the machine, by name. */
#include <linux/slab.h>

#include "devices.h"

struct known_device {
	struct list_head link;
	struct ib_device *dev;
};

static DEFINE_MUTEX(devices_mutex);
static LIST_HEAD(devices);
static struct ib_client client;
static void (*device_gone)(struct ib_device *dev);

static int add_device(struct ib_device *dev)
{
	struct known_device *known = kmalloc(sizeof(*known), GFP_KERNEL);

	if (!known)
		return -ENOMEM;
	known->dev = dev;
	ib_set_client_data(dev, &client, known);
	mutex_lock(&devices_mutex);
	list_add_tail(&known->link, &devices);
	mutex_unlock(&devices_mutex);
	return 0;
}

static void remove_device(struct ib_device *dev, void *data)
{
	struct known_device *known = data;

	mutex_lock(&devices_mutex);
	list_del(&known->link);
	mutex_unlock(&devices_mutex);
	kfree(known);
	if (device_gone)
		device_gone(dev);
}

static struct ib_client client = {
	.name	= KBUILD_MODNAME,
	.add	= add_device,
	.remove	= remove_device,
};

static struct ib_device *find(const char *name, unsigned int skip)
{
	struct known_device *known;
	struct ib_device *dev = NULL;

	mutex_lock(&devices_mutex);
	list_for_each_entry(known, &devices, link) {
		if ((name && strcmp(name, dev_name(&known->dev->dev))) || skip--)
			continue;
		if (ib_device_try_get(known->dev))
			dev = known->dev;
		break;
	}
	mutex_unlock(&devices_mutex);
	return dev;
}

struct ib_device *devices_get(const char *name)
{
	return find(name, 0);
}

struct ib_device *devices_get_nth(unsigned int index)
{
	return find(NULL, index);
}

int devices_init(void (*gone)(struct ib_device *dev))
{
	device_gone = gone;
	return ib_register_client(&client);
}

void devices_exit(void)
{
	ib_unregister_client(&client);
}
