// SPDX-License-Identifier: GPL-2.0
/*
 * fragbuf's ib_client, which takes each device's record through the states in dev.h.
 *
 * The RDMA core does not say when the last ib_client has been removed and no QP is left.
 * A managed resource of the device does: it is released at that point, or on older kernels
 * (RHEL up to 9.4) with the device's last reference. So fragbuf holds no such reference.
 */
#include <linux/device.h>
#include <linux/module.h>

#include "object.h"

static struct ib_client client;
static bool unloading;

/* Releases the managed resource, which holds a pointer to the record. */
static void device_gone(struct device *device, void *res)
{
	struct fragbuf_dev *dev = *(struct fragbuf_dev **)res;

	fragbuf_notify_objects(dev, true);
	fragbuf_report_held(dev, false);
	fragbuf_dev_end(dev);
	module_put(THIS_MODULE);
}

static int add_device(struct ib_device *ib)
{
	struct fragbuf_dev *dev, **res;

	/* A move to another namespace removes and adds each client, and releases no resource. */
	devres_release(&ib->dev, device_gone, NULL, NULL);

	res = devres_alloc(device_gone, sizeof(*res), GFP_KERNEL);
	if (!res)
		return -ENOMEM;
	dev = fragbuf_dev_new(ib);
	if (!dev) {
		devres_free(res);
		return -ENOMEM;
	}
	*res = dev;
	dev->gone_devres = res;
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
 * This can run before rdma_cm has told fragbuf's clients of the removal, so it must not
 * wait for them to give anything back.
 */
static void remove_device(struct ib_device *ib, void *data)
{
	struct fragbuf_dev *dev = data;

	fragbuf_notify_objects(dev, false);

	/* While the module is unloading, fragbuf_client_exit() ends the record instead. */
	if (READ_ONCE(unloading) || !try_module_get(THIS_MODULE)) {
		devres_free(dev->gone_devres);
		return;
	}
	dev->watched = true;
	devres_add(&ib->dev, dev->gone_devres);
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
