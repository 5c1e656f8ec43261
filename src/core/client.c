// SPDX-License-Identifier: GPL-2.0
/* The one ib_client, which takes each device's record through its states. */
#include <linux/module.h>

#include "../compat/verbs.h"
#include "object.h"

static struct ib_client client;
static bool unloading;

static void device_gone(void *data)
{
	struct fragbuf_dev *dev = data;

	fragbuf_notify_objects(dev, true);
	fragbuf_report_held(dev, false);
	fragbuf_dev_end(dev);
	module_put(THIS_MODULE);
}

static int add_device(struct ib_device *ib)
{
	struct fragbuf_dev *dev = fragbuf_dev_of(ib);

	if (dev && dev->watched)
		fragbuf_device_returns(ib, device_gone, dev);
	dev = fragbuf_dev_new(ib);
	if (!dev)
		return -ENOMEM;
	ib_set_client_data(ib, &client, dev);
	return 0;
}

static void rename_device(struct ib_device *ib, void *data)
{
	struct fragbuf_dev *dev = data;

	spin_lock_irq(&dev->lock);
	strscpy(dev->name, dev_name(&ib->dev), sizeof(dev->name));
	spin_unlock_irq(&dev->lock);
}

/*
 * This can run before a client has heard of the removal, which rdma_cm reports
 * later. Waiting here for anything to come back would then never end. If no word
 * of the end can be arranged, the record stays until the unload, which is safe.
 */
static void remove_device(struct ib_device *ib, void *data)
{
	struct fragbuf_dev *dev = data;

	fragbuf_notify_objects(dev, false);
	if (READ_ONCE(unloading) || !try_module_get(THIS_MODULE))
		return;
	dev->watched = !fragbuf_after_last_client(ib, device_gone, dev);
	if (!dev->watched)
		module_put(THIS_MODULE);
}

static struct ib_client client = {
	.name		= FRAGBUF_NAME,
	.add		= add_device,
	.remove		= remove_device,
	.rename		= rename_device,
	.no_kverbs_req	= true,
};

int fragbuf_client_init(void)
{
	unloading = false;
	return ib_register_client(&client);
}

void fragbuf_client_exit(void)
{
	struct fragbuf_dev *dev = NULL;

	WRITE_ONCE(unloading, true);
	ib_unregister_client(&client);
	while ((dev = fragbuf_dev_next(dev))) {
		fragbuf_report_held(dev, true);
		if (!dev->watched)
			fragbuf_dev_end(dev);
	}
}
