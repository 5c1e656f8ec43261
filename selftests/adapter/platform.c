// SPDX-License-Identifier: GPL-2.0
/* fragbuf_adapter.ko: the test adapter on a platform device, for User-Mode Linux. */
#include <linux/module.h>
#include <linux/platform_device.h>

#include "adapter.h"

static struct platform_device *parent;
static struct adapter *adapter;

static int __init platform_init(void)
{
	struct platform_device_info info = {
		.name		= KBUILD_MODNAME,
		.id		= PLATFORM_DEVID_NONE,
		.dma_mask	= DMA_BIT_MASK(64),
	};

	parent = platform_device_register_full(&info);
	if (IS_ERR(parent))
		return PTR_ERR(parent);
	edu_dev = &parent->dev;
	adapter = adapter_plug(adapter_profiles);
	if (IS_ERR(adapter))
		platform_device_unregister(parent);
	else
		adapter->measured = true;
	return PTR_ERR_OR_ZERO(adapter);
}
module_init(platform_init);

static void __exit platform_exit(void)
{
	adapter_unplug(adapter);
	platform_device_unregister(parent);
}
module_exit(platform_exit);

MODULE_DESCRIPTION("fragbuf's test adapter, without a PCI function");
MODULE_LICENSE("GPL");
